"""Selection of the level column and the timestamp column."""

import re
from collections.abc import Collection

import numpy as np

from sksurvurc._checks import Float64Array
from sksurvurc._errors import Parameter
from sksurvurc.traces._io._cells import DEVICE_HEADER, TIME_HEADER
from sksurvurc.traces._io._messages import DATA_FRAME_HINT, build_error, format_list
from sksurvurc.traces._io._table import HEAD_ROW_COUNT, FileTable
from sksurvurc.traces._io._text import TextTable
from sksurvurc.traces._io._timestamps import has_only_dates

FRAMES = Parameter("frames", True)
# Levels increase this many times without decreasing in far fewer than one file in a million.
_MIN_COUNTER_INCREMENTS = 11


def match_columns(labels: list[list[str]], column_key: str | int) -> list[int]:
    """Return the columns whose name matches most closely, or else the one at that position."""
    columns = range(len(labels))
    if not isinstance(column_key, str):
        return [int(column_key)] if column_key in columns else []
    for normalize in (str, _strip_punctuation, _strip_unit):
        if matches := [k for k in columns if normalize(column_key) in map(normalize, labels[k])]:
            return matches
    return match_columns(labels, int(column_key)) if column_key.isdecimal() else []


def find_column(table: FileTable, column_key: str | int) -> int:
    # A DataFrame's labels may be numbers, which take precedence over positions.
    is_label = table.is_borrowed and [str(column_key)] in table.labels
    matches = match_columns(table.labels, str(column_key) if is_label else column_key)
    if len(matches) > 1:
        raise build_error(
            t"{len(matches):,} columns match {column_key!r}, at positions {matches[0]} to "
            t"{matches[-1]}. Pass one position, or {FRAMES} if each row is a frame of consecutive "
            t"slots. If each row is a series, transpose the table."
        )
    if not matches:
        names = format_list([*map(table.get_key, range(len(table.types)))])
        raise ValueError(f"no column {column_key!r}. The columns are {names}.{table.header_hint}")
    return matches[0]


def _strip_punctuation(label: str) -> str:
    return re.sub(r"[\W_]", "", label.casefold())


def _strip_unit(label: str) -> str:
    return _strip_punctuation(re.sub(r"\s*[(\[].*", "", label))


def infer_time_column(table: FileTable, excluded: Collection[int | None]) -> int | None:
    types = table.types
    if len(types) == 1:
        return None
    columns = [k for k in range(len(types)) if k not in excluded and types[k] != "missing"]
    headers = {k: table.get_header(k) for k in columns}
    datetimes = [
        k for k in columns if types[k] == "datetime" and not DEVICE_HEADER.search(headers[k])
    ]
    matches = [k for k in columns if TIME_HEADER.match(headers[k]) or k in datetimes]
    # A column of dates or of time zones only supplements a time of day.
    matches = [k for k in matches if types[k] != "text" and not has_only_dates(table, k)] or matches
    matches = [k for k in matches if headers[k] != "date"] or matches
    # Among names that only end in "time", rx_time increases, whereas air_time does not.
    if not matches:
        matches = [
            k for k in columns if TIME_HEADER.search(headers[k]) and _is_increasing(table, k)
        ]
    if len(matches) > 1:
        raise build_error(
            t"columns {format_list([*map(table.get_key, matches)])} look like timestamps. Pass one "
            t"as {Parameter('time_column')}, or {Parameter('time_column', None)}."
        )
    return matches[0] if matches else None


def _is_increasing(table: FileTable, column: int) -> bool:
    cells = table.cells[column].iloc[:HEAD_ROW_COUNT]
    return cells.dtype.kind in "fiu" and cells.is_monotonic_increasing and cells.nunique() > 2


def is_counter(values: Float64Array, min_increments: int = _MIN_COUNTER_INCREMENTS) -> bool:
    """Return whether `values` are non-negative, never decrease and increase often enough."""
    if not values[0] >= 0:
        return False
    steps = np.diff(values)
    return bool((steps >= 0).all() and np.count_nonzero(steps) >= min_increments)


def infer_level_column(table: FileTable, excluded: Collection[int | None]) -> int:
    """Return the only numeric column that is not `excluded`."""
    matches = [k for k, type_ in enumerate(table.types) if type_ == "number" and k not in excluded]
    if len(matches) == 2 and matches[0] == 0 and not table.labels[0] and table.labels[matches[1]]:
        # pandas writes its row numbers there.
        matches = matches[1:] if (np.diff(table.parse_numbers(0)) == 1).all() else matches
    if not matches:
        row = str([str(cell) for cell in table.cells.iloc[0, :30]])[:200]
        raise ValueError(f"no level column is numeric; the first row is {row}. {DATA_FRAME_HINT}")
    if len(matches) > 1:
        hint = t"{FRAMES} if each row is a frame of consecutive slots.{table.header_hint}"
        if len(table.types) == 2 and isinstance(table, TextTable):
            hint = t"{Parameter('decimal', ',')} if each line is one number.{table.header_hint}"
        cause = f"{len(matches)} columns are numeric: {format_list([*map(table.get_key, matches)])}"
        raise build_error(t"{cause}. Pass one as {Parameter('column')}, or " + hint)
    [column] = matches
    has_alternative = len(table.types) > 1 + len({*excluded} - {None})
    is_doubtful = has_alternative or TIME_HEADER.match(table.get_header(column))
    if is_doubtful and is_counter(table.parse_numbers(column)):
        raise build_error(
            t"the only numeric column, {table.get_key(column)!r}, increases like a timestamp. "
            t"Pass the levels as {Parameter('column')}. {DATA_FRAME_HINT}"
        )
    return column
