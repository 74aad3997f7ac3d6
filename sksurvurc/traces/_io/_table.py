"""The table that every format is read into. Its errors name the row of the offending cell."""

import copy
from string.templatelib import Template
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from sksurvurc._checks import Float64Array
from sksurvurc._errors import InputError, Parameter
from sksurvurc.traces._io import _cells
from sksurvurc.traces._io._config import ReaderConfig, split_sentinels
from sksurvurc.traces._io._messages import build_error

#: Limits on a file's size after decompression.
MAX_BYTES = 2**30
MAX_VALUES = 2**28
#: The number of leading rows from which types and layouts are inferred.
HEAD_ROW_COUNT = 500

#: The labels and the values of each column.
type Columns = list[tuple[list[str], Any]]


def check_size(byte_count: int = 0, value_count: float = 0) -> None:
    if byte_count > MAX_BYTES or value_count > MAX_VALUES:
        limit = f"{MAX_BYTES / 2**30:g} GiB" if byte_count else f"{MAX_VALUES:,} values"
        raise InputError(f"the data exceed the limit of {limit}. Split the file into runs.")


class FileTable:
    """Cells in numbered columns. The index of `cells` is the row number in the file, from 0."""

    #: The name and then the unit of each column, where the file has them.
    labels: list[list[str]]
    #: The result of `classify_column` for each column.
    types: list[str]
    #: Appended to errors about the choice of a column.
    header_hint = ""
    #: Whether `cells` shares memory with the caller's DataFrame.
    is_borrowed = False

    def __init__(self, columns: Columns, config: ReaderConfig) -> None:
        self.cells = pd.DataFrame(dict(enumerate(values for _, values in columns)), copy=False)
        if self.cells.empty:
            raise ValueError("there are no samples.")
        self.labels = [labels for labels, _ in columns]
        self.decimal = config.decimal or "."
        _, self.missing_words = split_sentinels(config.missing_values)
        self.types = [self._infer_type(column) for column in range(len(columns))]

    def _infer_type(self, column: int) -> str:
        cells = self.cells[column]
        if cells.dtype.kind in "mM":
            return "datetime"
        if cells.dtype.kind in "fiuc":
            return "number" if pd.notna(cells.iloc[0]) or cells.count() else "missing"
        sentinels = {word.lower() for word in self.missing_words}
        head = self.get_head(column)
        return _cells.classify_column(cell for cell in head if cell.lower() not in sentinels)

    def select_rows(self, rows: ArrayLike) -> Self:
        selection = copy.copy(self)
        selection.cells = self.cells.iloc[np.asarray(rows)]
        return selection

    def get_head(self, column: int) -> list[str]:
        """Return the first non-empty cells, as text."""
        head = self.cells[column].iloc[:HEAD_ROW_COUNT].dropna()
        head = self.cells[column].dropna().iloc[:HEAD_ROW_COUNT] if head.empty else head
        return [str(cell).strip() for cell in head]

    def get_key(self, column: int) -> str | int:
        """Return the argument that selects a column: its name, or else its position."""
        return self.labels[column][0][:40] if self.labels[column] else column

    def get_header(self, column: int) -> str:
        return _cells.normalize_header(" ".join(self.labels[column]))

    def get_text(self, column: int) -> pd.Series:
        return self.cells[column].astype(str)

    def get_identifiers(self, column: int) -> pd.Series:
        return self.cells[column]

    def find_unit(self, column: int) -> str:
        """Return the lowercase unit of the first cell that has one, as in ``-80 dBm``."""
        head = [] if self.cells[column].dtype.kind in "fiu" else self.get_head(column)
        return next(filter(None, map(_cells.find_cell_unit, head)), "")

    def parse_numbers(self, column: int, message: Template | None = None) -> Float64Array:
        """Return a column as float64, with NaN for missing values. The result may be a view."""
        cells = self.cells[column]
        if isinstance(cells.dtype, np.dtype) and cells.dtype.kind in "fiu":
            return cells.to_numpy(np.float64)
        if cells.dtype.kind in "fiu":
            return cells.to_numpy(np.float64, na_value=np.nan)
        if cells.dtype.kind == "c":
            raise ValueError(f"column {self.get_key(column)!r} is complex. Save 20 log10(abs(x)).")
        # Levels repeat, so each distinct cell is parsed once.
        codes, spellings = pd.factorize(cells.astype(str).mask(cells.isna(), ""))
        notation = self.find_unit(column), self.decimal, self.missing_words
        values = [_cells.parse_number(spelling, *notation) for spelling in spellings.tolist()]
        is_valid = np.array([value is not None for value in values])[codes]
        word = str(cells.iloc[is_valid.argmin()]).strip()[:40]
        sentinels = Parameter("missing_values", [*self.missing_words, word])
        hint = t"Correct it, or if it marks a missing sample, pass {sentinels}."
        if word.lstrip("+-").replace(".", "").replace(",", "").isdecimal():
            hint = t"Remove thousands separators, or set {Parameter('decimal')}."
        self.check_cells(is_valid, column, message or t"is not a number. " + hint)
        return np.array(values, np.float64)[codes]

    def check_cells(self, is_valid: ArrayLike, column: int, message: Template) -> None:
        """Raise an InputError that quotes the first invalid cell of `column`, then `message`."""
        if not np.all(is_valid):
            row = int(np.asarray(is_valid).argmin())
            cell = self.cells[column].iloc[row]
            quoted = "a missing value" if pd.isna(cell) is True else repr(str(cell)[:40])
            raise build_error(t"{quoted} in {self._locate_row(self.cells.index[row])} " + message)

    def _locate_row(self, row: int) -> str:
        return f"row {row + 1}"
