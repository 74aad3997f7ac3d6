"""Dispatch from a path or a DataFrame to a table. A file's extension selects its format."""

import importlib
import re
import zipfile
from pathlib import Path
from typing import IO

import numpy as np
import pandas as pd

from sksurvurc._errors import InputError, Parameter
from sksurvurc.traces._io import _formats, _table
from sksurvurc.traces._io._columns import FRAMES, match_columns
from sksurvurc.traces._io._config import ReaderConfig
from sksurvurc.traces._io._matlab import read_matlab
from sksurvurc.traces._io._messages import DATA_FRAME_HINT, build_error, format_list
from sksurvurc.traces._io._table import Columns, FileTable
from sksurvurc.traces._io._text import TextTable

_BINARY_READERS = {
    ".npy": _formats.read_npy,
    ".mat": read_matlab,
    ".parquet": _formats.read_parquet,
    ".pq": _formats.read_parquet,
}
_COMPRESSION_MODULES = {".gz": "gzip", ".bz2": "bz2", ".xz": "lzma", ".zst": "zstd"}
_JSON_START = re.compile(r'\s*(\[\s*)?\{\s*"')
_PARSER_MEMORY_RATIO = 3  # Bytes that parsing allocates for each byte of text.


def read_table(
    source: Path | pd.DataFrame, column: str | int | None, config: ReaderConfig
) -> FileTable:
    if isinstance(source, pd.DataFrame):
        columns = _formats.split_data_frame(source)
    elif source.is_dir():
        columns = _formats.read_parquet(source)
    else:
        _table.check_size(source.stat().st_size)
        suffix = source.suffix.lower()
        if suffix in _BINARY_READERS:
            columns = _BINARY_READERS[suffix](source)
        else:
            is_excel = suffix in (".xlsx", ".xlsm")
            text = _formats.read_excel(source) if is_excel else _read_text(source, config.encoding)
            if _JSON_START.match(text):
                columns = _formats.read_json(text)
            elif config.frames and column is not None:
                raise build_error(
                    t"{FRAMES} and {Parameter('column')} are mutually exclusive here."
                )
            else:
                return TextTable(text, config)
    table = FileTable(_select_aligned_columns(columns, column, config.frames), config)
    table.is_borrowed = isinstance(source, pd.DataFrame)
    return table


def _select_aligned_columns(columns: Columns, key: str | int | None, frames: bool) -> Columns:
    """Among variables of different lengths, keep those that are as long as the one named `key`."""
    matches = [] if key is None else match_columns([labels for labels, _ in columns], key)
    if frames and key is not None:
        columns = [columns[k] for k in matches]
    elif len({len(values) for _, values in columns}) > 1:
        lengths = {len(columns[k][1]) for k in matches}
        if len(lengths) != 1 or str(key).isdecimal():
            names = format_list(dict.fromkeys(labels[-1] for labels, _ in columns))
            option = Parameter("column")
            raise build_error(t"the variables differ in length: {names}. Name one as {option}.")
        columns = [(labels, values) for labels, values in columns if len(values) in lengths]
    if not columns:
        raise ValueError(f"there is no numeric series{'' if key is None else f' {key!r}'}.")
    return columns


def _read_text(path: Path, encoding: str) -> str:
    try:
        text = _read_bytes(path).decode(encoding).removeprefix("\ufeff")
    except LookupError:
        raise build_error(t"{Parameter('encoding', encoding)} is not a known encoding.") from None
    except UnicodeDecodeError as error:
        line_number = error.object.count(b"\n", 0, error.start) + 1
        raise _build_not_text_error(line_number, error.object[error.start], encoding) from None
    if "\0" in text:
        raise _build_not_text_error(text.count("\n", 0, text.index("\0")) + 1, 0, encoding)
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text


def _build_not_text_error(line_number: int, byte: int, encoding: str) -> InputError:
    encoding = encoding.removesuffix("-sig")
    return build_error(
        t"the file is not text in {encoding}: line {line_number} contains the byte {byte:#04x}. If "
        t"it has another encoding, pass {Parameter('encoding')}. If it is binary, the extension "
        t"selects the format: .xlsx, .npy, .mat, .parquet, or CSV or JSON text compressed as .gz, "
        t".bz2, .xz, .zst or .zip. {DATA_FRAME_HINT}"
    )


def _read_bytes(path: Path) -> bytes:
    suffix = path.suffix.lower()
    with path.open("rb") as file, _formats.convert_parser_errors(suffix):
        stream = _open_zip_member(file) if suffix == ".zip" else file
        if module := _COMPRESSION_MODULES.get(suffix):
            # Imported late, because Python can be built without some of these modules.
            stream = importlib.import_module(f"compression.{module}").open(file)
        content = stream.read(_table.MAX_BYTES + 1)
    _table.check_size(len(content))
    # If parsing cannot fit in memory, fail now. The pages of this array are never touched.
    np.empty(_PARSER_MEMORY_RATIO * len(content), np.uint8)
    return content


def _open_zip_member(file: IO[bytes]) -> IO[bytes]:
    archive = zipfile.ZipFile(file)
    names = [name for name in archive.namelist() if not re.search(r"/$|^__MACOSX/", name)]
    if len(names) != 1:
        raise InputError(f"the archive has {len(names)} files, not one: {format_list(names)}.")
    return archive.open(names[0])
