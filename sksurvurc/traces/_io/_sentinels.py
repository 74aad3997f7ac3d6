"""Detection of values that are not levels: sentinel values, glitches and wrapped bytes."""

from collections.abc import Iterator

import numpy as np

from sksurvurc._checks import Float64Array
from sksurvurc._errors import Parameter
from sksurvurc.traces._io import _cells
from sksurvurc.traces._io._config import ReaderConfig, split_sentinels
from sksurvurc.traces._io._table import FileTable
from sksurvurc.traces._io._units import are_decibels, get_unit_scale

_COMMON_SENTINELS = (-200, -128, -1, 0, 99, 127, 255)
_SENTINEL_DISTANCE_DB = 25
_GLITCH_DISTANCE_DB = 100
_MIN_LEVEL_DB = -250
_MAX_LEVEL_DB = 100
# A median below this indicates received powers, and no receiver reports over 0 dBm.
_MAX_MEDIAN_POWER_DBM = -30
# The reporting range of SS-RSRP in TS 38.133, which includes that of LTE.
_MIN_RSRP_DBM = -156
_MAX_RSRP_DBM = -31
_NEIGHBOUR_DISTANCE_DB = 3
_ISOLATION_DISTANCE_DB = 10
_MAX_LISTED_SENTINELS = 40
_KEEP_ALL = Parameter("missing_values", [])


def read_levels(table: FileTable, columns: list[int], config: ReaderConfig) -> Float64Array:
    """Return a matrix with NaN for declared sentinels. Raise an InputError for undeclared ones."""
    parts = [table.parse_numbers(column) for column in columns]
    values = np.column_stack(parts) if len(parts) > 1 else parts[0][:, None]
    numbers, words = split_sentinels(config.missing_values)
    if numbers.size:
        values = np.where(np.isin(values, numbers), np.nan, values)
    elif config.missing_values is not None and not words:
        return values
    header = f"{table.get_header(columns[0])} {table.find_unit(columns[0])}"
    if (unit := config.level_unit) is not None and unit.lower() == "dbm":
        header = f"{_cells.NON_DBM_HEADER.sub('', header)} dbm"
    elif unit is not None:
        header = "linear" if get_unit_scale(unit)[0] else "db"
    shared = (
        () if config.frames else _find_shared_sentinels(table, columns[0], values[:, 0], header)
    )
    outliers = np.union1d(_find_outliers(values.ravel(), header), [*shared])
    if outliers.size:
        is_outlier = np.isin(values, outliers)
        first = is_outlier[is_outlier.any(axis=1).argmax()].argmax()
        sentinels = np.union1d(outliers[:_MAX_LISTED_SENTINELS], numbers).tolist()
        sentinels = [int(x) if x.is_integer() and abs(x) < 1e15 else x for x in sentinels]
        message = (
            t"looks like a sentinel value for a missing sample, a glitch or a wrapped byte. Pass "
            t"{Parameter('missing_values', [*sentinels, *words])} to treat it as missing, or "
            t"{_KEEP_ALL} to keep it as a level."
        )
        table.check_cells(~is_outlier[:, first], columns[first], message)
    if "rsrp" in header.split() and not _cells.NON_DBM_HEADER.search(header):
        _check_rsrp_range(table, columns[0], values[:, 0], numbers)
    return values


def _find_shared_sentinels(
    table: FileTable, level_column: int, levels: Float64Array, header: str
) -> Iterator[float]:
    """Yield each level that another quantity's column repeats in the same rows, as an outlier."""
    numeric_columns = {k for k, dtype in enumerate(table.cells.dtypes) if dtype.kind in "fiu"}
    for column in numeric_columns - {level_column}:
        values = table.parse_numbers(column)
        shared = values[values == levels]
        gap = abs(_estimate_median(values) - _estimate_median(levels)) if shared.size else 0
        # A timestamp or a counter passes through every value, so it may equal a level by chance.
        is_distinct = gap > _SENTINEL_DISTANCE_DB and not (np.diff(values) >= 0).all()
        if is_distinct and are_decibels(header, np.nanmin(levels), np.nanmax(levels)):
            for value in {shared.min(), shared.max()}:
                near_count = np.count_nonzero(np.abs(values - value) <= _SENTINEL_DISTANCE_DB)
                if 2 * np.count_nonzero(shared == value) > near_count:
                    yield value


def _check_rsrp_range(
    table: FileTable, column: int, rsrp: Float64Array, sentinels: Float64Array
) -> None:
    """Reject the impossible values that an export leaves if it interpolates toward a sentinel."""
    # A simulated fade may be below the range, and an uncalibrated receiver above it throughout.
    is_outside = (rsrp > _MAX_RSRP_DBM) | ((rsrp < _MIN_RSRP_DBM) & any(sentinels < _MIN_RSRP_DBM))
    if is_outside.any() and _estimate_median(rsrp) < _MAX_RSRP_DBM - _SENTINEL_DISTANCE_DB:
        outside = rsrp[is_outside]
        message = (
            t"is outside the range of RSRP, {_MIN_RSRP_DBM} to {_MAX_RSRP_DBM} dBm ({len(outside)} "
            t"values, from {outside.min():g} to {outside.max():g}). Export the log without "
            t"interpolation across missing samples, or pass {_KEEP_ALL} to keep them."
        )
        table.check_cells(~is_outside, column, message)


def _find_outliers(values: Float64Array, header: str) -> Float64Array:
    minimum = np.fmin.reduce(values)
    maximum = np.fmax.reduce(values)
    idle_zero = np.zeros(int(minimum <= 0 <= maximum and _is_zero_a_sentinel(values, header)))
    is_power = maximum > 0 and _estimate_median(values) < _MAX_MEDIAN_POWER_DBM
    # For most traces, the extremes alone rule out outliers, which saves sorting.
    has_extreme_sentinel = np.isin([minimum, maximum], _COMMON_SENTINELS).any()
    if not (is_power or has_extreme_sentinel or maximum > minimum + _GLITCH_DISTANCE_DB):
        return idle_zero

    distinct, counts = np.unique(values[np.isfinite(values)], return_counts=True)
    is_sentinel = np.isin(distinct, _COMMON_SENTINELS)
    levels = _find_main_cluster(distinct[~is_sentinel], counts[~is_sentinel], is_power)
    if not levels.size:
        return idle_zero
    distance = np.maximum(levels[0] - distinct, distinct - levels[-1])
    is_outlier = distance > np.where(is_sentinel, _SENTINEL_DISTANCE_DB, 0)
    # Linear powers can have any positive magnitude.
    is_outlier &= are_decibels(header, levels[0], levels[-1]) | (distinct < 0)
    return np.union1d(distinct[is_outlier], idle_zero)


def _estimate_median(values: Float64Array) -> float:
    sample = values[:: len(values) // 1000 + 1]
    sample = sample[np.isfinite(sample)]
    return float(np.median(sample)) if sample.size else np.nan


def _find_main_cluster(distinct: Float64Array, counts: np.ndarray, is_power: bool) -> Float64Array:
    """Split sorted levels at implausible gaps, and return the most populated plausible cluster."""
    gaps = np.diff(distinct)
    is_boundary = gaps > _GLITCH_DISTANCE_DB
    is_boundary |= is_power & (gaps > _SENTINEL_DISTANCE_DB) & (distinct[1:] > 0)
    weights = counts * ((distinct >= _MIN_LEVEL_DB) & (distinct <= _MAX_LEVEL_DB))
    # Values that are mostly out of range, and vary, are not in decibels.
    is_varied = np.count_nonzero(np.abs(distinct) > -_MIN_LEVEL_DB) > 4
    if not weights.any() or (is_varied and counts.sum() > 2 * weights.sum()):
        return distinct
    cluster = np.append(0, is_boundary.cumsum())
    return distinct[cluster == np.bincount(cluster, weights).argmax()]


def _is_zero_a_sentinel(values: Float64Array, header: str) -> bool:
    """Return whether 0 dB is far more frequent than the levels near it, or has none near it."""
    patterns = _cells.DECIBEL_HEADER, _cells.RECEIVED_POWER_HEADER, _cells.SNR_HEADER
    if not any(pattern.search(header) for pattern in patterns) or np.sum(values == 0) < 3:
        return False
    # A logger may hold each level for many rows, so consecutive repeats count once.
    distinct, counts = np.unique(
        values[np.append(True, values[1:] != values[:-1])], return_counts=True
    )
    near_count = counts[(np.abs(distinct) <= _NEIGHBOUR_DISTANCE_DB) & (distinct != 0)].max(
        initial=0
    )
    is_measured = len(distinct) > 5 and are_decibels(header, distinct[0], np.nanmax(distinct))
    is_isolated = np.count_nonzero(np.abs(distinct) <= _ISOLATION_DISTANCE_DB) == 1
    return bool(is_measured and (is_isolated or counts[distinct == 0][0] >= 3 + 5 * near_count))
