"""Filtering, splitting and detection of tables that contain several links."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from sksurvurc._checks import BoolArray, Float64Array
from sksurvurc._errors import InputError, Parameter
from sksurvurc.traces._io import _cells
from sksurvurc.traces._io._messages import build_error, format_list
from sksurvurc.traces._io._table import FileTable

_MAX_LINKS = 10_000
_MAX_WINDOWS = 16
_WINDOW_LENGTH = 2000
# Thresholds on the fraction of rows in which a column reverts to an earlier value.
_POLLING_REVISIT_RATE = 0.02
_INTERLEAVING_REVISIT_RATE = 0.1
_SCANNING_REVISIT_RATE = 1 / 3

type Indices = NDArray[np.intp]


def filter_rows(table: FileTable, conditions: Mapping[int, Any]) -> FileTable:
    """Keep the rows in which each column has the value, or one of the values, given for it."""
    for column, expected in conditions.items():
        codes, keys = _encode_keys(table.get_identifiers(column))
        is_collection = isinstance(expected, list | tuple | set | range | np.ndarray)
        values = expected if is_collection else [expected]
        matches = [
            k for k, key in enumerate(keys) if any(_is_equal(key, value) for value in values)
        ]
        if not matches:
            cause = f"no row has {format_list(values)} in column {table.get_key(column)!r}"
            raise ValueError(f"{cause}, which contains {format_list(keys)}.")
        table = table.select_rows(np.flatnonzero(np.isin(codes, matches)))
    return table


def _is_equal(key: Any, expected: Any) -> bool:
    # On a command line, every value is a string.
    if isinstance(key, int | float) and isinstance(expected, str):
        return str(key) == expected or key == pd.to_numeric(expected, errors="coerce")
    return str(key) == str(_normalize_key(expected)) or key == expected


def _encode_keys(cells: pd.Series) -> tuple[Indices, list[Any]]:
    """Return each row's index among the distinct values (-1 if it is empty), and those values."""
    try:
        codes, spellings = pd.factorize(cells)
    except TypeError:  # JSON may contain lists, which are not hashable.
        codes, spellings = pd.factorize(cells.astype(str).mask(cells.isna()))
    normalized = pd.Series([*map(_normalize_key, spellings.tolist()), None], dtype=object)
    merged_codes, keys = pd.factorize(normalized)
    return merged_codes[codes], keys.tolist()


def _normalize_key(key: Any) -> Any:
    if isinstance(key, str):
        return " ".join(key.split()) or None
    # One empty cell converts a column of integers to floats.
    return int(key) if isinstance(key, float) and key.is_integer() else key


def split_links(table: FileTable, by: list[int], levels: Float64Array | None) -> dict[Any, Indices]:
    """Return the rows of each link, in order of first appearance."""
    codes, keys = zip(*(_encode_keys(table.get_identifiers(column)) for column in by), strict=True)
    is_missing = False if levels is None else np.isnan(levels)
    for column, code in zip(by, codes, strict=True):
        message = t"leaves a sample without a link ID in column {table.get_key(column)!r}."
        table.check_cells((code >= 0) | is_missing, column, message)
    groups = pd.DataFrame(dict(enumerate(codes))).groupby([*range(len(by))], sort=False)
    if groups.ngroups > _MAX_LINKS:
        cause = f"gives {groups.ngroups:,} links, which exceeds the limit of {_MAX_LINKS:,}."
        raise build_error(t"{Parameter('by')} {cause}")
    return {
        tuple(names[code[rows[0]]] for code, names in zip(codes, keys, strict=True)): rows
        for rows in sorted(map(np.asarray, groups.indices.values()), key=lambda rows: rows[0])
        if all(code[rows[0]] >= 0 for code in codes)
    }


def check_not_interleaved(
    table: FileTable, levels: Float64Array, excluded: Collection[Any]
) -> None:
    """Raise an InputError if some column shows that the rows alternate between links."""
    headers = {k: table.get_header(k) for k in range(len(table.types)) if k not in excluded}
    id_patterns = _cells.DEVICE_HEADER, _cells.BASE_STATION_HEADER
    id_columns = [k for k in headers if any(pattern.search(headers[k]) for pattern in id_patterns)]
    for column in dict.fromkeys([*id_columns, *headers]):
        cells = table.cells[column]
        starts = np.arange(0, len(levels), _WINDOW_LENGTH)
        if column in id_columns:
            codes, keys = _encode_keys(cells)
            if _cells.TERMINAL_HEADER.fullmatch(headers[column]) and len(keys) > 1:
                raise _build_multiple_links_error(table, column)
            # Testing only the windows in which the ID changes finds a link that appears briefly.
            changes = np.flatnonzero(codes >= 0)[1:][np.diff(codes[codes >= 0]) != 0]
            starts = starts[np.unique(changes // _WINDOW_LENGTH)]
        starts = np.minimum(starts, max(len(levels) - _WINDOW_LENGTH, 0))
        for start in starts[::-1][:: len(starts) // _MAX_WINDOWS + 1]:
            rows = slice(start, start + _WINDOW_LENGTH)
            if _is_link_id_column(headers[column], cells.iloc[rows], levels[rows]):
                raise _build_multiple_links_error(table, column)


def check_not_stacked(table: FileTable, is_restart: BoolArray, excluded: Collection[Any]) -> None:
    """Raise an InputError if the timestamps restart only where some column takes a new value."""
    for column in (k for k in range(len(table.types)) if k not in excluded):
        codes, keys = _encode_keys(table.cells[column])
        is_change = np.diff(codes) != 0
        if is_change[is_restart].all() and is_change.sum() == len(keys) - 1 < len(codes) // 2:
            raise _build_multiple_links_error(table, column)


def _build_multiple_links_error(table: FileTable, column: int) -> InputError:
    _, keys = _encode_keys(table.get_identifiers(column))
    name = table.get_key(column)
    return build_error(
        t"column {name!r} identifies {len(keys):,} links, such as {format_list(keys[:3])}. Select "
        t"one with {Parameter('where', {name: keys[0]})}, or make each a run with "
        t"{Parameter('by', name)} (in Python, with read_traces). If the rows are one link, pass "
        t"{Parameter('by', [])}."
    )


def _is_link_id_column(header: str, cells: pd.Series, levels: Float64Array) -> bool:
    codes, keys = _encode_keys(cells)
    levels = levels[codes >= 0]
    codes = codes[codes >= 0]
    revisit_count = np.count_nonzero(np.diff(codes)) - (len(keys) - 1)
    if revisit_count < 3:
        return False
    revisit_rate = revisit_count / len(codes)
    # A sequence number that wraps around may also be named "id", but has hundreds of values.
    is_device = _cells.DEVICE_HEADER.search(header) and len(keys) < 200
    if _cells.BASE_STATION_HEADER.search(header):
        if revisit_rate > _SCANNING_REVISIT_RATE:
            return True
    elif is_device or _cells.ADDRESS.fullmatch(str(keys[0])):
        is_polled = revisit_rate > _POLLING_REVISIT_RATE and _is_round_robin(codes)
        return bool(revisit_rate > _INTERLEAVING_REVISIT_RATE or is_polled or not _is_slow(codes))
    if _cells.LINK_METRIC_HEADER.search(header) or revisit_rate < _INTERLEAVING_REVISIT_RATE:
        return False
    codes = codes[np.isfinite(levels)]
    levels = levels[np.isfinite(levels)]
    if not _predicts_level_jumps(codes, levels):
        return _is_round_robin(codes) and _have_different_means(codes, levels)
    # An MCS is monotonic in the level. So are the IDs of a few links, by chance.
    is_ordinal = cells.dtype.kind in "fiu" and len(keys) > 4
    is_derived = is_ordinal and _is_monotonic_in_level(np.array(keys, float)[codes], levels)
    return _is_round_robin(codes) or not (_is_slow(codes) or is_derived)


def _pair_with_previous(codes: Indices) -> tuple[Indices, Indices]:
    """Return the rows that repeat a code, sorted by code, and the previous row with each code."""
    order = np.argsort(codes, kind="stable")
    is_repeat = np.diff(codes[order]) == 0
    return order[1:][is_repeat], order[:-1][is_repeat]


def _predicts_level_jumps(codes: Indices, levels: Float64Array) -> bool:
    """Return whether levels are closer to the last level with their code than to the row above."""
    rows, previous = _pair_with_previous(codes)
    gain = 0.85 * np.abs(levels[rows] - levels[rows - 1]) - np.abs(levels[rows] - levels[previous])
    gain = gain[rows - previous > 1]
    return len(gain) > 3 and bool(gain.mean() > 3 * gain.std() / np.sqrt(len(gain)))


def _have_different_means(codes: Indices, levels: Float64Array) -> bool:
    """Return whether the codes explain over 2% of the variance, and far more than chance does."""
    means = pd.Series(levels - levels[0]).groupby(codes).transform("mean")
    chance_fraction = (len(np.unique(codes)) + 5) / len(codes)
    return bool(np.var(means) > max(0.02, 5 * chance_fraction) * levels.var())


def _is_round_robin(codes: Indices) -> bool:
    """Return whether each code recurs at regular intervals."""
    starts = np.flatnonzero(np.diff(codes, prepend=-1))
    visits, previous = _pair_with_previous(codes[starts])
    intervals = starts[visits] - starts[previous]
    is_regular = (np.abs(np.diff(intervals)) <= 0.25 * intervals[1:])[visits[:-1] == previous[1:]]
    return len(is_regular) > 3 and bool(is_regular.mean() > 0.6)


def _is_slow(codes: Indices) -> bool:
    """Return whether the code changes less often than if it were shuffled, as a state does."""
    frequencies = np.bincount(codes) / len(codes)
    return bool(np.mean(np.diff(codes) != 0) < 0.8 * (1 - frequencies @ frequencies))


def _is_monotonic_in_level(values: Float64Array, levels: Float64Array) -> bool:
    means = pd.Series(levels).groupby(values).transform("mean")
    correlations = pd.DataFrame({"value": values, "mean": means}).corr("spearman")
    return bool(abs(correlations.to_numpy()[0, 1]) > 0.92)
