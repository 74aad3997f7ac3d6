"""Inference of a text table's delimiter, header and first data row from its first lines.

``csv.Sniffer`` fails on a title above the header and on decimal commas.
"""

import csv
import re
from collections import Counter
from itertools import islice
from typing import NamedTuple

from sksurvurc._errors import Parameter
from sksurvurc.traces._io._cells import (
    CELL_UNIT,
    NUMBER,
    TIME_UNIT_SPELLINGS,
    classify_cell,
    classify_column,
)
from sksurvurc.traces._io._messages import DATA_FRAME_HINT, build_error
from sksurvurc.traces._io._table import HEAD_ROW_COUNT

NO_DELIMITER = "\x1f"

_MAX_LINE_LENGTH = 20_000
_NON_EMPTY_LINE = re.compile(r"^[ \t,;|]*[^\s,;|].*", re.MULTILINE)
_MALFORMED_NUMBER = re.compile(r"^#\w.*[!?]$|(^|\s)[-\N{FULLWIDTH HYPHEN-MINUS}]\d")
_SINGLE_NAME = re.compile(r"(# )?\w+( ?[(\[]\w+[)\]])?")
_TIME_UNIT = "|".join(TIME_UNIT_SPELLINGS.values())
_UNIT = re.compile(rf"(?i)[(\[].*[)\]]|[kmg]?hz|[-%]?|{CELL_UNIT}|{_TIME_UNIT}")

type Row = list[str]


class Layout(NamedTuple):
    data_offset: int  # Of the first data row, in characters.
    delimiter: str
    decimal: str
    types: list[str]
    labels: list[list[str]]
    is_single_row: bool
    header_hint: str  # Why the line above the data is not their header.


def infer_layout(text: str, decimal: str | None, missing_words: list[str]) -> Layout:
    matches = list(islice(_NON_EMPTY_LINE.finditer(text), HEAD_ROW_COUNT))
    lines = [match[0][:_MAX_LINE_LENGTH] for match in matches]
    if not lines:
        raise ValueError("the file is empty.")
    for word in filter(None, missing_words):
        sentinel = re.compile(rf'(?i)(?<![^\s,;|"]){re.escape(word)}(?![^\s,;|"])')
        lines = [sentinel.sub("nan", line) for line in lines]
    delimiter = _infer_delimiter(lines, decimal)
    rows = [_split_line(line, delimiter) for line in lines]

    # Titles and headers come first, so the second half of the rows is representative of the data.
    body = [row for row in rows[len(rows) // 2 :] if {"number", "datetime"} & _get_types(row)]
    body = body or [row for row in rows if "number" in _get_types(row)]
    body = body or [row for row in rows[1:] if _get_types(row) == {"missing"}]
    if not body:
        raise ValueError(f"no numeric rows; the first line is {lines[0][:60]!r}. {DATA_FRAME_HINT}")
    # Rows are weighted by their length, so that one long data row outweighs the lines above it.
    length_counts = Counter(map(len, reversed(body)))
    width = max(length_counts, key=lambda length: length * length_counts[length])
    types = [classify_column(row[k] for row in body if k < len(row)) for k in range(width)]
    types = ["number"] * width if {*types} == {"missing"} else types
    first_valid = next(
        (k for k, row in enumerate(rows) if _is_data(row, types)), rows.index(body[0])
    )
    first = _find_first_data_row(rows, first_valid, types)

    header = _find_header_rows(rows[:first], types)
    labels = [[row[k] for row in header if k < len(row) and row[k]] for k in range(width)]
    is_single_row = first == len(rows) - 1 and width > 1 and sum(map(bool, labels)) < 2
    if not is_single_row and any(len(match[0]) >= _MAX_LINE_LENGTH for match in matches[first:]):
        raise ValueError("there are several very long rows. Save one series as one row or column.")
    decimal = decimal or _infer_decimal(rows[first:], types, delimiter)
    hint = ""
    if first and not header and len(rows[first - 1]) != width:
        hint = (
            f" The header {lines[first - 1][:60]!r} has {len(rows[first - 1])} names over {width} "
            f"columns, so pass a position. {DATA_FRAME_HINT}"
        )
    return Layout(matches[first].start(), delimiter, decimal, types, labels, is_single_row, hint)


def _get_types(row: Row) -> set[str]:
    return {*map(classify_cell, row)}


def _split_line(line: str, delimiter: str) -> Row:
    line = line.removeprefix("# ")
    line = " ".join(line.split()) if delimiter == " " else line
    cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
    return [cell.strip() for cell in cells]


def _infer_delimiter(lines: list[str], decimal: str | None) -> str:
    body = lines[len(lines) // 2 :]
    for delimiter in "\t;| " if _has_decimal_commas(lines, decimal) else "\t;|, ":
        rows = [(_split_line(line, delimiter), len(line)) for line in body]
        # Spaces between words, and bars between groups of columns, yield only text cells.
        split_length = sum(size for row, size in rows if row[1:] and _get_types(row) != {"text"})
        if 2 * split_length > sum(map(len, body)):
            return delimiter
    return NO_DELIMITER


def _has_decimal_commas(lines: list[str], decimal: str | None) -> bool:
    """Return whether lines such as ``-80,5`` contain one number each, rather than two."""
    lines = [line.strip() for line in lines]
    first = next((k for k, line in enumerate(lines) if NUMBER.fullmatch(line)), len(lines))
    data = [line for line in lines[first:] if classify_cell(line) != "missing"]
    if not data or not all(map(NUMBER.fullmatch, data)):
        return False
    if decimal is not None:
        return decimal == ","
    header = lines[first - 1] if first else ""
    is_single_column = _SINGLE_NAME.fullmatch(header) or not all("," in line for line in data)
    return bool(is_single_column and "," not in header)


def _infer_decimal(rows: list[Row], types: list[str], delimiter: str) -> str:
    typed_cells = (pair for row in rows for pair in zip(row, types, strict=False))
    numbers = [cell for cell, type_ in typed_cells if type_ == "number" and NUMBER.fullmatch(cell)]
    with_comma = [cell for cell in numbers if "," in cell]
    if len(with_comma) <= sum("." in cell for cell in numbers):
        return "."
    if delimiter != ";" and all(re.fullmatch(r"[1-9]\d{0,2},\d{3}", cell) for cell in with_comma):
        raise build_error(
            t"the comma in {with_comma[0]!r} may separate decimals or thousands. Pass "
            t"{Parameter('decimal', ',')}, or save the numbers without thousands separators."
        )
    return ","


def _has_full_width(row: Row, types: list[str]) -> bool:
    # A trailing delimiter creates an empty last column, which a row may lack.
    return len(row) >= len(types) - (types[-1] == "missing")


def _get_typed_cells(row: Row, types: list[str]) -> list[tuple[str, str]]:
    """Return each cell in a number or datetime column, with that column's type."""
    return [pair for pair in zip(row, types, strict=False) if pair[1] in ("number", "datetime")]


def _is_blank(row: Row, types: list[str]) -> bool:
    return all(classify_cell(cell) == "missing" for cell, _ in _get_typed_cells(row, types))


def _is_data(row: Row, types: list[str]) -> bool:
    cells = _get_typed_cells(row, types)
    has_column_types = all(classify_cell(cell) in (type_, "missing") for cell, type_ in cells)
    return has_column_types and _has_full_width(row, types) and not _is_blank(row, types)


def _find_first_data_row(rows: list[Row], first_valid: int, types: list[str]) -> int:
    """Extend the data upward from the first valid row, over blank, short or malformed rows."""

    def match_cells(row: Row) -> list[object]:
        if len(row) < min(len(types), 2):
            return []
        if _is_blank(row, types):
            # A missing sample still has a timestamp, so a row of only dashes contains units.
            return [] if "datetime" in types else [classify_cell(row[0]) == "missing", True]
        cells = _get_typed_cells(row, types)
        return [
            classify_cell(cell) == type_ or _MALFORMED_NUMBER.search(cell) for cell, type_ in cells
        ]

    first = first_valid
    while first and any(match_cells(rows[first - 1])):
        first -= 1
    if not _find_header_rows(rows[:first], types):
        # Without a header, the first cell decides: "Rate,1000" and "frame,0,1" are not data.
        while first < first_valid and not match_cells(rows[first])[0]:
            first += 1
    return first + _has_numbered_header(rows[first:])


def _has_numbered_header(rows: list[Row]) -> bool:
    """Return whether the first row is the ",0,1" that pandas writes above unnamed columns."""
    names = rows[0] if rows[0][0] else rows[0][1:]
    if len(rows) < 2 or not names or names != [str(k) for k in range(len(names))]:
        return False
    if rows[0][0] and not any(row[-1].isdigit() for row in rows[1:]):
        raise ValueError(
            f"the first row, {rows[0][:5]}, may be samples or the header that pandas writes for "
            "unnamed columns. Delete it, or write its 0 as 0.0 if it is a sample."
        )
    return not rows[0][0]


def _find_header_rows(preamble: list[Row], types: list[str]) -> list[Row]:
    """Return the row of names, and any row of units below it."""
    rows = [row for row in preamble if _has_full_width(row, types) and not any(row[len(types) :])]
    has_units = len(rows) > 1 and all(map(_UNIT.fullmatch, rows[-1]))
    header = rows[-2:] if has_units else rows[-1:]
    # A title padded to the table's width leaves columns unnamed. A header omits only the first
    # name, where pandas writes its index.
    is_complete = header and all(cell for cell, _ in _get_typed_cells(header[0], types)[1:])
    return header if is_complete else []
