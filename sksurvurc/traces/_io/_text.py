"""Parsing of delimited text."""

import csv
import io
import re
import warnings
from contextlib import suppress
from itertools import chain, islice
from typing import Any

import pandas as pd

from sksurvurc._errors import Parameter
from sksurvurc.traces._io._cells import CELL_UNIT, MISSING_SPELLINGS, classify_cell
from sksurvurc.traces._io._config import ReaderConfig, split_sentinels
from sksurvurc.traces._io._layout import NO_DELIMITER, infer_layout
from sksurvurc.traces._io._messages import DATA_FRAME_HINT, build_error
from sksurvurc.traces._io._table import FileTable

_DELIMITER_ONLY_LINE = re.compile(r"\n[ \t,;|]+(?=\n|$)")
_EMPTY_LINE = re.compile(r"\n[ \t]*(?=\n)")
_SPACE_BEFORE_UNIT = re.compile(rf"(?i)(?<=\d) (?=({CELL_UNIT})\b)")
_SUMMARY_ROW = re.compile(r'(?i)[\s",;|]*(total|sum|mean|average)\b')
_PROBE_LENGTH = 20_000
_CHUNK_LENGTH = 2**18  # The size of each read by pandas.


class TextTable(FileTable):
    """The data rows of a text, without its titles, header and empty rows."""

    def __init__(self, text: str, config: ReaderConfig) -> None:
        text = text.replace("\N{MINUS SIGN}", "-")
        if _SPACE_BEFORE_UNIT.search(text, 0, _PROBE_LENGTH):
            text = _SPACE_BEFORE_UNIT.sub("", text)
        _, self.missing_words = split_sentinels(config.missing_values)
        layout = infer_layout(text, config.decimal, self.missing_words)
        self.types = layout.types
        self.labels = layout.labels
        self.decimal = layout.decimal
        self.header_hint = layout.header_hint
        self._preamble = text[: layout.data_offset].split("\n")[:-1]
        self._body = text[layout.data_offset :]
        self._delimiter = layout.delimiter
        self._is_single_row = layout.is_single_row
        if self._is_single_row:
            self._body = _transpose_row(self._body.partition("\n")[0], self._delimiter)
            self.types = ["number"]
            self.labels = [[]]
            self._delimiter = NO_DELIMITER
        self.cells = self._read_cells()
        self._text_cache: dict[int, pd.Series] = {}  # Shared with each selection of rows.
        # A numeric column may be empty in all the rows from which the types were inferred.
        for k, type_ in enumerate(self.types):
            if type_ == "missing" and self.cells[k].dtype.kind == "f" and self.cells[k].count():
                self.types[k] = "number"
        if self._delimiter == " " and self.cells.iloc[:, -1].hasnans:
            self._check_row_widths()
        if _SUMMARY_ROW.match(self._body[-_PROBE_LENGTH:].rstrip().rpartition("\n")[2]):
            raise ValueError(
                f"{self._locate_row(len(self.cells) - 1)} is a summary row. Delete it."
            )

    def get_text(self, column: int) -> pd.Series:
        if self.types[column] in ("datetime", "text"):
            return self.cells[column]
        # Parsed as numbers, timestamps lose their leading zeros and their last digits.
        if column not in self._text_cache:
            self._text_cache[column] = self._parse_body(usecols=[column], dtype=str)[column]
        return self._text_cache[column].loc[self.cells.index]

    def get_identifiers(self, column: int) -> pd.Series:
        cells = self.cells[column]
        if cells.dtype.kind != "f":
            return cells
        # As numbers, the hexadecimal 46e1 would be 460, and the addresses 1.1 and 1.10 equal.
        text = self.get_text(column)
        names = text.dropna().unique()
        return (
            cells if len(names) == cells.nunique() and "e" not in "".join(names).lower() else text
        )

    def _read_cells(self) -> pd.DataFrame:
        dtypes = {k: str for k, type_ in enumerate(self.types) if type_ in ("datetime", "text")}
        # Chunked parsing is faster, but infers dtypes per chunk and truncates a chunk's first row
        # silently. Its result is therefore used only if the rows are regular.
        with warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning):
            cells = self._parse_body(dtype=dtypes, low_memory=True)
        is_typed = all(k in dtypes or cells[k].dtype.kind in "fiu" for k in cells)
        if is_typed and self._is_regular(cells):
            return cells
        self._check_quotes()
        if self._delimiter not in (NO_DELIMITER, " "):
            self._body = _DELIMITER_ONLY_LINE.sub("\n", self._body)
        return self._parse_body(dtype=dtypes, low_memory=False)

    def _is_regular(self, cells: pd.DataFrame) -> bool:
        """Return whether all rows have the same number of delimiters, and none has only those."""
        if len(self.types) == 1:
            return NO_DELIMITER not in self._body
        if cells[0].hasnans and cells.isna().all(axis=1).any():
            return False
        return self._body.count(self._delimiter) == len(cells) * (len(self.types) - 1)

    def _parse_body(self, **options: Any) -> pd.DataFrame:
        # After a full first row, pandas rejects longer rows instead of using the surplus as index.
        padding_row = self._delimiter.join(["0"] * len(self.types)) + "\n"
        try:
            cells = pd.read_csv(
                _ChunkedText(padding_row, self._body),
                sep=r"\s+" if self._delimiter == " " else self._delimiter,
                header=None,
                decimal=self.decimal,
                na_values=[*MISSING_SPELLINGS, *self.missing_words],
                skipinitialspace=True,
                **options,
            ).iloc[1:]
        except pd.errors.ParserError as error:
            self._check_quotes()
            if (match := re.search(r"in line (\d+)", str(error))) is None:
                raise ValueError(f"the rows cannot be split: {error} {DATA_FRAME_HINT}") from error
            number, line = next(islice(self._enumerate_lines(), int(match[1]) - 2, None))
            if re.fullmatch(r"[ \t,;|]+", line):
                self._body = _DELIMITER_ONLY_LINE.sub("\n", self._body)
                return self._parse_body(**options)
            cause = f"{self._locate_line(number, line)} has more than {len(self.types)} fields."
            raise ValueError(f"{cause} {DATA_FRAME_HINT}") from error
        cells.index = pd.RangeIndex(len(cells))
        return cells

    def _check_quotes(self) -> None:
        """Allow a quoted cell to span lines, unless it contains a full row of delimiters."""
        if '"' not in self._body:
            return
        rows = csv.reader(io.StringIO(self._body), delimiter=self._delimiter, skipinitialspace=True)
        line_count = 0
        with suppress(csv.Error):  # An unterminated cell can exceed the csv module's size limit.
            for row in rows:
                cells = (
                    [cell for cell in row if "\n" in cell] if rows.line_num > line_count + 1 else ()
                )
                if any(cell.count(self._delimiter) >= len(self.types) - 1 for cell in cells):
                    break
                line_count = rows.line_num
            else:
                return
        number = len(self._preamble) + line_count + 1
        raise ValueError(f"line {number} has an unterminated quote. Delete the quote.")

    def _check_row_widths(self) -> None:
        sentinels = {word.lower() for word in self.missing_words}
        for number, line in self._enumerate_lines():
            fields = line.split()
            # A sentinel at the end of a row stands for all remaining fields.
            if 0 < len(fields) < len(self.types) and fields[-1].lower() not in sentinels:
                hint = t"Write nan for it. {DATA_FRAME_HINT}"
                if classify_cell(fields[-1]) in ("text", "missing"):
                    option = Parameter("missing_values", [*self.missing_words, fields[-1][:40]])
                    hint = t"If the sample is missing, pass {option}."
                raise build_error(t"{self._locate_line(number, line)} lacks a field. " + hint)

    def _enumerate_lines(self) -> enumerate[str]:
        return enumerate(self._body.split("\n"), len(self._preamble) + 1)

    def _locate_row(self, row: int) -> str:
        if self._is_single_row:
            return f"field {row + 1} of line {len(self._preamble) + 1}"
        lines = (pair for pair in self._enumerate_lines() if pair[1].strip())
        return self._locate_line(*next(islice(lines, row, None), (len(self._preamble) + 1, "")))

    def _locate_line(self, number: int, line: str) -> str:
        """Name an invalid line, or raise a more specific error if it repeats the header."""
        if line.lstrip("\ufeff") in self._preamble:
            raise ValueError(
                f"line {number} is a repeated header. Delete the repeats, or split the file there "
                f"if a new run begins. {DATA_FRAME_HINT}"
            )
        return f"line {number}"


class _ChunkedText(io.TextIOBase):
    """A file that yields `first_line` and then `text`, without copying all of `text`."""

    def __init__(self, first_line: str, text: str) -> None:
        starts = range(0, len(text), _CHUNK_LENGTH)
        self._chunks = chain([first_line], (text[k : k + _CHUNK_LENGTH] for k in starts))

    def read(self, size: int | None = -1) -> str:
        return next(self._chunks, "")


def _transpose_row(row: str, delimiter: str) -> str:
    if delimiter == " ":
        return "\n".join(row.split())
    # A trailing delimiter ends the last field, but an empty field elsewhere is a missing sample.
    lines = row.rstrip().removesuffix(delimiter).replace(delimiter, "\n")
    return _EMPTY_LINE.sub("\nnan", f"\n{lines}\n")[1:-1]
