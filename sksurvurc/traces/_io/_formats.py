"""Readers of arrays, DataFrames, Parquet, JSON and Excel. None executes code, as pickle does."""

import csv
import io
import json
import re
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from sksurvurc._errors import InputError
from sksurvurc._extras import require_extra
from sksurvurc._warnings import suppress_thread_warnings
from sksurvurc.traces._io._messages import DATA_FRAME_HINT, format_list
from sksurvurc.traces._io._table import Columns, check_size

_MAX_COLUMNS = 10_000


@contextmanager
def convert_parser_errors(format_name: str) -> Iterator[None]:
    """Report a corrupt file, for which parsers raise many undocumented exception types."""
    try:
        yield
    except InputError, ImportError, MemoryError, PermissionError:
        raise
    except Exception as error:
        raise InputError(f"invalid or truncated {format_name} file: {error}") from error


def split_array(array: np.ndarray, name: str | None = None) -> Columns:
    if fields := array.dtype.names:
        return [column for field in fields for column in split_array(array[field], field)]
    # pandas supports only the native byte order.
    array = np.atleast_1d(array.squeeze()).astype(array.dtype.newbyteorder("="), copy=False)
    if array.ndim == 1:
        return [([name] if name else [], array.astype(str) if array.dtype.kind == "S" else array)]
    if array.ndim > 2 or array.shape[1] > _MAX_COLUMNS:
        raise ValueError(f"{name or 'array'!r} has shape {array.shape}; expected one row a sample.")
    return [([f"{name}_{k}", name] if name else [], values) for k, values in enumerate(array.T)]


def split_data_frame(frame: pd.DataFrame) -> Columns:
    """Return the index levels that are named or contain times, and then the columns."""
    levels = [frame.index.get_level_values(k) for k in range(frame.index.nlevels)]
    # set_index(drop=False) leaves a copy of the index among the columns.
    levels = [level for level in levels if level.name is None or level.name not in frame.columns]
    levels = [level for level in levels if level.name is not None or level.dtype.kind in "mM"]
    return [
        ([str(part) for part in (name if isinstance(name, tuple) else [name])], values.array)
        for name, values in [*((level.name or "index", level) for level in levels), *frame.items()]
    ]


def read_npy(path: Path) -> Columns:
    with convert_parser_errors("NumPy"):
        # A memory map gives the array's size without reading it.
        check_size(value_count=np.lib.format.open_memmap(path, "r").size)
    return split_array(np.load(path, allow_pickle=False))


def read_parquet(path: Path) -> Columns:
    """Read one file, or a directory of parts."""
    parts = [str(path)]
    if path.is_dir():
        files = [file for file in path.rglob("[!._]*") if file.suffix in (".parquet", ".pq")]
        parts = [str(file) for file in files if file.is_file()]
        # Natural order: Dask writes part.10 after part.9.
        parts.sort(key=lambda part: re.sub(r"\d+", lambda number: number[0].zfill(20), part))
    if not parts:
        raise ValueError("the directory contains no .parquet files. Name a file.")
    require_extra("parquet", "Reading Parquet")
    from pyarrow.dataset import dataset

    with convert_parser_errors("Parquet"):
        data = dataset(parts, format="parquet", partitioning="hive", partition_base_dir=str(path))
        check_size(value_count=data.count_rows() * len(data.schema))
        return split_data_frame(data.to_table().to_pandas(split_blocks=True))


def read_json(text: str) -> Columns:
    """Read JSON Lines or an array of objects. The keys of nested objects are joined by dots."""
    if text.lstrip()[0] == "[":
        records = _parse_json(text, 1)
    else:
        lines = enumerate(text.split("\n"), 1)
        records = [_parse_json(line, number) for number, line in lines if line.strip()]
    if not all(isinstance(record, dict) for record in records):
        raise ValueError(f"each sample must be a JSON object. {DATA_FRAME_HINT}")
    check_size(value_count=len(records) * len(set().union(*records)))
    frame = pd.DataFrame(records)
    is_nested = any(dict in map(type, cells) for _, cells in frame.items() if cells.dtype == object)
    return split_data_frame(pd.json_normalize(records) if is_nested else frame)


def _parse_json(text: str, first_line_number: int) -> Any:
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        number = first_line_number + error.lineno - 1
        raise ValueError(f"line {number} is invalid JSON: {error.msg}. {DATA_FRAME_HINT}") from None


def read_excel(path: Path) -> str:
    """Convert a workbook's only numeric sheet to text, so that its layout is inferred as CSV's."""
    require_extra("excel", "Reading Excel")
    from openpyxl import load_workbook

    # openpyxl warns about the styles and extensions that it drops, but only values matter here.
    with path.open("rb") as file, suppress_thread_warnings(), convert_parser_errors("Excel"):
        check_size(sum(part.file_size for part in zipfile.ZipFile(file).infolist()))
        workbook = load_workbook(file, read_only=True, data_only=True)
        sheets = {sheet.title: _read_sheet(sheet) for sheet in workbook.worksheets}
    names = [name for name in sheets if _has_numbers(sheets[name])] or [*filter(sheets.get, sheets)]
    if len(names) != 1:
        raise ValueError(
            f"the workbook has {len(names)} numeric sheets, not one: {format_list(names)}. Pass "
            "pandas.read_excel(path, sheet_name) to read_trace, or save one sheet alone."
        )
    rows = sheets[names[0]]
    width = max(map(len, rows))
    check_size(value_count=width * len(rows))
    text = io.StringIO()
    writer = csv.writer(text, delimiter="\t", lineterminator="\n")
    writer.writerows(row + [None] * (width - len(row)) for row in rows)
    return text.getvalue()


def _read_sheet(sheet: Any) -> list[list[Any]]:
    # A sheet's declared size may be wrong, and includes cells that have only a style.
    sheet.reset_dimensions()
    rows = [
        _trim_end([" ".join(cell.split()) if isinstance(cell, str) else cell for cell in row])
        for row in sheet.iter_rows(values_only=True)
    ]
    return _trim_end(rows)


def _trim_end(entries: list[Any]) -> list[Any]:
    while entries and entries[-1] in (None, "", []):
        entries.pop()
    return entries


def _has_numbers(rows: list[list[Any]]) -> bool:
    return any(isinstance(cell, int | float) for row in rows for cell in row)
