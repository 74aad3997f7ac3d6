"""Reading measured series from a file or a DataFrame."""

from collections.abc import Collection, Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from sksurvurc._checks import check_choice
from sksurvurc._errors import InputError
from sksurvurc.traces._io import _links
from sksurvurc.traces._io._columns import find_column, infer_level_column, infer_time_column
from sksurvurc.traces._io._config import ReaderConfig
from sksurvurc.traces._io._frames import join_frames
from sksurvurc.traces._io._sentinels import read_levels
from sksurvurc.traces._io._source import read_table
from sksurvurc.traces._io._table import FileTable
from sksurvurc.traces._io._timestamps import IGNORE_TIMES_HINT, parse_timestamps

Source = str | PathLike[str] | pd.DataFrame | pd.Series
Key = str | int


def read_trace(
    path: Source,
    column: Key | None = None,
    *,
    where: Mapping[Any, Any] | None = None,
    frames: bool = False,
    time_column: Key | None = "auto",
    time_unit: str | None = None,
    time_format: str | None = None,
    missing_values: Collection[float | str] | None = None,
    decimal: str | None = None,
    encoding: str = "utf-8-sig",
) -> pd.Series:
    """Read one link's levels from a file or a DataFrame.

    Text contains one value a line, one long row, or a table. The delimiter, decimal separator and
    header are inferred from the first lines. Empty rows are skipped. An empty field, ``-`` or
    ``nan`` is a missing sample. A table of several links requires `where` or `read_traces`.

    Parameters
    ----------
    path : str, path, DataFrame or Series
        Delimited text or JSON, optionally in a ``.gz``, ``.bz2``, ``.xz``, ``.zst`` or ``.zip``;
        or ``.xlsx``, ``.npy``, ``.mat`` or Parquet. At most 1 GiB of text or 2**28 binary values
        after decompression. Pass a DataFrame for any other layout.
    column : str or int, optional
        A name, in any letter case, or a position from 0. Required if several columns are numeric.
        MATLAB variables and the fields of structs count as columns.
    where : dict, optional
        Keep the rows in which each of these columns has its value, or one of a list of values.
    frames : bool, default=False
        Concatenate the rows of a matrix, each a frame of consecutive slots. An increasing column
        contains the frame numbers or times. In a MATLAB file, `column` names the matrix.
    time_column : str, int or None, default="auto"
        By default, any column that contains datetimes or is named like a time. None ignores it.
    time_unit : {"D", "h", "min", "s", "ms", "us", "ns"}, optional
        The unit of numeric timestamps. By default the header's, or else seconds if unambiguous.
    time_format : str, optional
        A ``strptime`` format, for unusual or ambiguous datetimes.
    missing_values : collection of float or str, optional
        The sentinel values that the logger writes for a missing sample. Any other value far from
        every level, such as 127 among dBm, is an error. ``[]`` keeps every number as a level.
    decimal : {".", ","}, optional
    encoding : str, default="utf-8-sig"

    Returns
    -------
    pandas.Series
        One float for each sample, NaN where it is missing, named as its column. If the file has
        timestamps, the index is the time since the first sample. ``attrs["header"]`` is the
        column's name and unit.

    Examples
    --------
    >>> log = pd.DataFrame({"rnti": [1, 2, 1, 2], "rsrp": [-70, -95, -72, -96]})
    >>> read_trace(log, where={"rnti": 2}).tolist()
    [-95.0, -96.0]
    """
    options = where, frames, time_column, time_unit, time_format, missing_values, decimal, encoding
    return read_links(path, column, None, ReaderConfig(*options))[()]


def read_traces(
    path: Source, column: Key | None = None, *, by: Key | Sequence[Key], **options: Any
) -> dict[Any, pd.Series]:
    """Read the levels of each link in a table.

    Parameters
    ----------
    path, column
        As in `read_trace`.
    by : str, int or list of these
        The columns that identify a link. ``[]`` declares that all the rows are one link.
    **options
        The keyword arguments of `read_trace`.

    Returns
    -------
    dict of pandas.Series
        Each as `read_trace` returns it, in order of first appearance. A key is the value in the
        column `by`, or a tuple if `by` is a list. ``list(traces.values())`` is a list of runs.

    Examples
    --------
    >>> log = pd.DataFrame({"rnti": [1, 2, 1, 2], "rsrp": [-70, -95, -72, -96]})
    >>> {rnti: trace.tolist() for rnti, trace in read_traces(log, by="rnti").items()}
    {1: [-70.0, -72.0], 2: [-95.0, -96.0]}
    """
    config = ReaderConfig(**options)
    if isinstance(by, Sequence) and not isinstance(by, str):
        return read_links(path, column, by, config)
    return {key: trace for [key], trace in read_links(path, column, [by], config).items()}


def read_links(
    path: Source, column: Key | None, by: Sequence[Key] | None, config: ReaderConfig
) -> dict[Any, pd.Series]:
    """Return a trace for each tuple of values in `by`. If `by` is None, verify a single link."""
    if config.decimal is not None:
        check_choice(config.decimal, "decimal", (".", ","))
    if not isinstance(config.where, Mapping | None):
        raise ValueError(f"where must be a dict such as {{'rnti': 1}}; got {config.where!r}.")
    source = (
        pd.DataFrame(path)
        if isinstance(path, pd.DataFrame | pd.Series)
        else Path(path).expanduser()
    )
    prefix = f"Cannot read {repr(str(source)) if isinstance(source, Path) else 'the DataFrame'}: "
    try:
        return _extract_traces(read_table(source, column, config), column, by, config)
    except MemoryError:
        raise InputError(f"{prefix}memory limit exceeded. Split the file into runs.") from None
    except (ValueError, RecursionError) as error:
        raise InputError.from_cause(prefix, error) from None


def _extract_traces(
    table: FileTable, column: Key | None, by: Sequence[Key] | None, config: ReaderConfig
) -> dict[Any, pd.Series]:
    conditions = {find_column(table, key): value for key, value in (config.where or {}).items()}
    table = _links.filter_rows(table, conditions)
    id_columns = [find_column(table, key) for key in by or []]
    level_column = None if column is None or config.frames else find_column(table, column)
    if config.time_column == "auto":
        time_column = infer_time_column(table, {level_column, *id_columns})
    else:
        time_column = None if config.time_column is None else find_column(table, config.time_column)
    if time_column is not None and time_column == level_column:
        raise ValueError(f"{table.get_key(time_column)!r} is both the level and the time column.")

    levels = None
    labels = []
    unit = ""
    if not config.frames:
        if level_column is None:
            level_column = infer_level_column(table, {time_column, *id_columns, *conditions})
        levels = read_levels(table, [level_column], config)[:, 0]
        labels = table.labels[level_column]
        unit = table.find_unit(level_column)
        if by is None:
            _links.check_not_interleaved(table, levels, {level_column, time_column})

    traces = {}
    links: Any = _links.split_links(table, id_columns, levels) if by else {(): slice(None)}
    for key, rows in links.items():
        link = table.select_rows(rows) if by else table
        index = None
        if time_column is not None:
            elapsed = parse_timestamps(link, time_column, config.time_unit, config.time_format)
            is_restart = elapsed.view(np.int64)[1:] < elapsed.view(np.int64)[:-1]
            if is_restart.any():
                if by is None:
                    _links.check_not_stacked(link, is_restart, {level_column, time_column})
                message = t"is earlier than the previous time. Sort the rows or split the runs. "
                link.check_cells(
                    np.append(True, ~is_restart), time_column, message + IGNORE_TIMES_HINT
                )
            index = pd.TimedeltaIndex(elapsed, name="time", copy=False)
        if levels is None:
            values = join_frames(link, {time_column, *id_columns, *conditions}, index, config)
            index = None
        else:
            values = levels[rows]
        must_copy = table.is_borrowed or not values.flags.writeable
        traces[key] = pd.Series(values, index, name=next(iter(labels), None), copy=must_copy)
        traces[key].attrs["header"] = " ".join([*labels, unit]).strip()
    if not any(pd.notna(trace.iloc[0]) or trace.count() for trace in traces.values()):
        location = "" if level_column is None else f" in column {table.get_key(level_column)!r}"
        raise ValueError(f"every value{location} is missing.")
    return traces
