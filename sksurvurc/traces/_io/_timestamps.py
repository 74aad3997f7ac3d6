"""Conversion of a timestamp column to the time elapsed since its first sample."""

import re

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pandas.tseries.api import guess_datetime_format

from sksurvurc._checks import Float64Array, check_choice
from sksurvurc._errors import Parameter
from sksurvurc._warnings import suppress_thread_warnings
from sksurvurc.traces._io._cells import find_time_unit
from sksurvurc.traces._io._table import HEAD_ROW_COUNT, FileTable
from sksurvurc.traces._io._text import TextTable

type Offsets = NDArray[np.timedelta64]

IGNORE_TIMES_HINT = t"To ignore the timestamps, pass {Parameter('time_column', None)}."
_NOT_A_TIME = t"is not a time. " + IGNORE_TIMES_HINT
_NS_PER_UNIT = {"D": 86400e9, "h": 3600e9, "min": 60e9, "s": 1e9, "ms": 1e6, "us": 1e3, "ns": 1.0}
# G-NetTrack writes the second format in its drive-test logs.
_YEAR_FIRST_FORMATS = ("ISO8601", "%Y.%m.%d_%H.%M.%S", "%Y%m%d_%H%M%S")
# pandas infers neither two-digit years nor every 12-hour time.
_TIME_FORMATS = ("%H:%M:%S", "%H:%M:%S.%f", "%H:%M", "%I:%M:%S %p", "%I:%M:%S.%f %p", "%I:%M %p")
_DATE_ORDERS = ("%d %m %y", "%m %d %y", "%y %m %d", "%d %m %Y", "%m %d %Y")
_DATE_FORMATS = [order.replace(" ", separator) for separator in "/.-" for order in _DATE_ORDERS]
_TIME_OF_DAY = re.compile(r"(?i)\[?(0 days )?\d\d?:[\d:.,]+( ?[ap]m)?\]?")
_DATE_DIRECTIVE = re.compile("%[dj]|ISO8601|mixed")
_DAY = np.timedelta64(24, "h")
_BLOCK_LENGTH = 2**15  # Fits in the CPU cache.


def parse_timestamps(
    table: FileTable, column: int, unit: str | None, time_format: str | None
) -> Offsets:
    """Parse numbers in `unit`, or dates and times in `time_format`."""
    cells = table.cells[column]
    if table.types[column] == "number" and time_format is None:
        return _parse_numeric_times(table, column, unit)
    table.check_cells(cells.notna(), column, _NOT_A_TIME)
    if cells.dtype.kind == "M":
        return _subtract_first(cells)

    other_columns = (k for k in range(len(table.types)) if k != column)
    date_column = next((k for k in other_columns if has_only_dates(table, k)), None)
    is_time_of_day = bool(_TIME_OF_DAY.fullmatch(str(cells.iloc[0]).strip()))
    if cells.dtype.kind == "m":
        elapsed = _subtract_first(cells)
        is_time_of_day = cells.max() < _DAY
    else:
        text = _normalize_text(table, column, time_format)
        if time_format is not None:
            has_date = _DATE_DIRECTIVE.search(time_format)
            if is_time_of_day and date_column is not None and has_date:
                text = _normalize_text(table, date_column) + " " + text
            is_time_of_day = not has_date and bool(re.search("%[HI]", time_format))
        elapsed = _parse_text_times(table, column, text, time_format)
    return elapsed + _count_days(table, date_column, elapsed) if is_time_of_day else elapsed


def has_only_dates(table: FileTable, column: int) -> bool:
    """Return whether a column contains dates without times of day."""
    if table.types[column] != "datetime" and table.get_header(column) != "date":
        return False
    cells = {re.sub(r"[ T]00:00:00([-+][\d:]+)?$", "", cell) for cell in table.get_head(column)}
    if table.types[column] != "datetime":
        return bool(cells) and all(re.fullmatch(r"(19|20)\d{6}", cell) for cell in cells)
    return all(":" not in cell and sum(map(str.isdigit, cell)) <= 8 for cell in cells)


def _subtract_first(times: pd.Series) -> Offsets:
    values = times.to_numpy("timedelta64[ns]" if times.dtype.kind == "m" else "datetime64[ns]")
    return values - values[0]


def _count_days(table: FileTable, date_column: int | None, time_of_day: Offsets) -> Offsets:
    """Return the elapsed days, from `date_column` or else from the wraparounds at midnight."""
    if date_column is None:
        return (np.diff(time_of_day, prepend=time_of_day[0]) < -_DAY / 2).cumsum() * _DAY
    cells = table.cells[date_column]
    table.check_cells(cells.notna(), date_column, t"is not a date. " + IGNORE_TIMES_HINT)
    if cells.dtype.kind == "M":
        return _subtract_first(cells.dt.tz_localize(None))
    text = _normalize_text(table, date_column)
    return _parse_text_times(table, date_column, text, None, hint_suffix=" %H:%M:%S")


def _parse_numeric_times(table: FileTable, column: int, unit: str | None) -> Offsets:
    cells = table.cells[column]
    # Unix time in nanoseconds has more digits than a float.
    is_integer = cells.dtype.kind in "iu" and not cells.hasnans
    values = cells.to_numpy(np.int64) if is_integer else table.parse_numbers(column, _NOT_A_TIME)
    table.check_cells(np.isfinite(values[:HEAD_ROW_COUNT]), column, _NOT_A_TIME)
    unit = unit or table.find_unit(column) or find_time_unit(table.get_header(column))
    if unit is None and not _are_seconds(values):
        hint = t"Pass {Parameter('time_unit')}, one of {', '.join(_NS_PER_UNIT)}"
        hint += t", or a format such as {Parameter('time_format', '%H%M%S')}."
        table.check_cells([True, False][-len(cells) :], column, t"may not be in seconds. " + hint)
    check_choice(unit or "s", "time_unit", _NS_PER_UNIT)
    scale = _NS_PER_UNIT[unit or "s"]
    elapsed = np.empty(len(values), np.int64)
    try:
        with np.errstate(invalid="raise", over="raise"):
            for start in range(0, len(values), _BLOCK_LENGTH):
                rows = slice(start, start + _BLOCK_LENGTH)
                np.rint((values[rows] - values[0]) * scale, out=elapsed[rows], casting="unsafe")
    except FloatingPointError:
        table.check_cells(np.isfinite(values), column, _NOT_A_TIME)
        is_valid = np.abs(values - values[0]) < 2.0**62 / scale
        table.check_cells(is_valid, column, t"is out of range. Check {Parameter('time_unit')}.")
    return elapsed.view("timedelta64[ns]")


def _are_seconds(times: Float64Array) -> bool:
    """Return whether seconds are the only plausible unit of `times`."""
    first = times[0]
    head = times[:HEAD_ROW_COUNT]
    # Spreadsheets count days from 1900, and MATLAB from the year 0.
    if (3e4 < first < 8e4 or 7.2e5 < first < 7.8e5) and 0 < np.ptp(times) < 0.01 * len(times):
        return False
    steps = np.abs(np.diff(head if head[-1] > first else times))
    step = np.quantile(steps[steps > 0], 0.5, method="lower") if (steps > 0).any() else 0
    # HHMMSS jumps from 59 to 100 at the end of each minute.
    if step < 20 and (times[:: len(times) // HEAD_ROW_COUNT + 1] % 100 < 60).all():
        seconds_before_jumps = times[:-1][np.abs(np.diff(times)) > 40] % 100
        if (seconds_before_jumps >= 60 - 3 * step).any() and (times % 100 < 60).all():
            return False
    if 1e9 < first < 2.2e9:  # Unix time, unless a microsecond counter has reached this range.
        return bool(step < 1000)
    # A millisecond counter has large steps, which are usually integers.
    return bool(first < 1e11 and step <= (1 if (head % 1 == 0).all() else 90))


def _normalize_text(table: FileTable, column: int, time_format: str | None = None) -> pd.Series:
    cells = table.cells[column]
    text = table.get_text(column)
    padding = " \t" if time_format and "[" in time_format else " \t[]"
    # A logger pads every row or none, and stripping is slower than parsing.
    if any(cell != cell.strip(padding) for cell in text.iloc[:HEAD_ROW_COUNT]):
        text = text.str.strip(padding)
    if time_format is None:
        return text.str.replace(",", ".") if re.search(r":\d\d,\d", text.iloc[0]) else text
    digit_format = re.fullmatch(r"((?:%[YymdjHMS])+)(\.%f)?", time_format)
    if digit_format is None:
        return text
    if digit_format[2] and cells.dtype.kind == "f" and not isinstance(table, TextTable):
        message = t"has lost its last digits as a float. Store the timestamps as text."
        table.check_cells(np.spacing(cells.to_numpy()) < 1e-6, column, message)
    # Stored as a number, 011058 loses its leading zero, and would be parsed as 11:05:08.
    integer, _, fraction = (part for _, part in text.str.partition(".").items())
    integer = integer.str.zfill(len(pd.Timestamp(2000, 1, 1).strftime(digit_format[1])))
    fraction = fraction.str.rstrip("0")
    return integer + "." + fraction + "0" if digit_format[2] else integer.mask(fraction != "", text)


def _parse_text_times(
    table: FileTable, column: int, text: pd.Series, time_format: str | None, hint_suffix: str = ""
) -> Offsets:
    example = Parameter("time_format", "%d/%m/%Y %H:%M:%S")
    message = t"is not a time. Pass its format, such as {example}. " + IGNORE_TIMES_HINT
    if time_format is None and re.fullmatch(r"(\d+ days )?\d+:\d\d:\d\d(\.\d+)?", text.iloc[0]):
        durations = pd.to_timedelta(text, errors="coerce")
        table.check_cells(durations.notna(), column, message)
        return _subtract_first(durations)

    formats = [time_format] if time_format else _infer_formats(text.iloc[0])
    parsed = {key: pd.to_datetime(text, format=key, errors="coerce", utc=True) for key in formats}
    table.check_cells(max(parsed.values(), key=pd.Series.count).notna(), column, message)
    elapsed = {key: _subtract_first(times) for key, times in parsed.items() if not times.hasnans}
    if len(elapsed) > 1:
        # If the day is parsed as a two-digit year, the step across each midnight lasts a year.
        plausible = [key for key in elapsed if (abs(np.diff(elapsed[key])) < 360 * _DAY).all()]
        elapsed = {key: elapsed[key] for key in plausible} or elapsed
    first, *alternatives = elapsed
    # The order of day and month matters only if it changes the time between samples.
    for other in alternatives:
        option = Parameter("time_format", first + hint_suffix)
        message = t"may put the day or the month first. Pass {option} or {other + hint_suffix!r}."
        table.check_cells(elapsed[first] == elapsed[other], column, message)
    return elapsed[first]


def _infer_formats(example: str) -> list[str]:
    def is_match(time_format: str, text: str = example) -> bool:
        return pd.notna(pd.to_datetime(text, format=time_format, errors="coerce"))

    if unambiguous := next(filter(is_match, (*_YEAR_FIRST_FORMATS, *_TIME_FORMATS)), None):
        return [unambiguous]
    dates = [date for date in _DATE_FORMATS if is_match(date, example.partition(" ")[0])]
    formats = [f"{date} {time}".strip() for date in dates for time in (*_TIME_FORMATS, "")]
    with suppress_thread_warnings():
        guesses = [guess_datetime_format(example, dayfirst=dayfirst) for dayfirst in (True, False)]
    return [*filter(is_match, formats)] or [*filter(None, dict.fromkeys(guesses))] or ["ISO8601"]
