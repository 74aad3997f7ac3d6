"""The BLER table: each option's cost and its BLER at each SINR. No kernel knows a formula."""

import math
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, NamedTuple

import joblib
import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr, ndtri

from sksurvurc._checks import Float64Array
from sksurvurc._compiled import compile_kernel
from sksurvurc.allocation._config import AllocatorConfig
from sksurvurc.allocation._policy import Float32Array, Int64Array, RecordArray, define_record

# The columns' SINRs are the float32 values with six mantissa bits, 0.03 to 0.07 dB apart, from
# -48 to 96 dB. A float's leading bits are then its column index, which takes no logarithm.
_DROPPED_BITS = 17
_FIRST_KEY = int(np.float32(2.0**-16).view(np.int32)) >> _DROPPED_BITS
_COLUMN_COUNT = 48 * 64 + 1
# Smaller values would give subnormal products, which are slow.
_MIN_BLER = 1e-33

#: The rows for retransmissions after this option, and the index of its information curve.
OPTION_DTYPE = define_record(start="i8", stop="i8", curve="i8")


class BlerTable(NamedTuple):
    """Rows in groups of ascending cost. The first group holds the options for a first attempt.

    In a retransmission's row, the cost and the SINR are those of all combined attempts: the total
    channel uses, at the one *effective SINR* that gives the same mutual information. With ACKs,
    earlier attempts count for nothing, and both are the attempt's own. With equal attempts, the
    last group holds each option's BLER after all of them at one SINR.
    """

    costs: Float64Array
    #: Shape (row_count, column_count). The last row is the most robust.
    bler: Float32Array
    options: RecordArray
    #: Shape (curve_count, column_count): the mutual information per channel use, in nats.
    information: Float64Array
    #: Its inverse: the SINR column for the information whose value is that of each column.
    information_columns: NDArray[np.uint32]


def _get_column_sinr(column: Any) -> Any:
    return np.float64(np.int32((column + _FIRST_KEY) << _DROPPED_BITS).view(np.float32))


@dataclass(frozen=True)
class _CacheKey:
    values: tuple[Any, ...]
    config: AllocatorConfig = field(compare=False)


def get_table_key(config: AllocatorConfig) -> _CacheKey:
    """Return what determines a table. A link model can change in place, so it is hashed."""
    model = type(config.link_model), joblib.hash(config.link_model)
    sizes = config.payload_bits, config.max_channel_uses, config.same_size and config.policy
    harq = (config.max_attempts, config.combining, config.uses_acks) * (config.max_attempts > 1)
    return _CacheKey((model, sizes, harq), config)


def get_bler_table(config: AllocatorConfig) -> BlerTable:
    """The result is cached and shared, and must not be modified."""
    return _build_bler_table(get_table_key(config))


@lru_cache(maxsize=4)
def _build_bler_table(key: _CacheKey) -> BlerTable:
    config = key.config
    model = config.link_model
    bits = config.payload_bits
    sinr = _get_column_sinr(np.arange(_COLUMN_COUNT))
    frame = model.options(bits, config.max_channel_uses)
    sizes = frame["channel_uses"].to_numpy()
    groups = [(sizes, model.option_errors(sinr, frame, bits))]
    options = np.array([(0, len(sizes), 0)] * len(sizes), OPTION_DTYPE)
    curve_sizes = sizes[:1]
    if config.max_attempts > 1 and not is_rateless(config):
        curve_sizes = _thin_sizes(sizes)
        groups += [_tabulate_retransmissions(config, size, sinr) for size in curve_sizes]
        boundaries = np.cumsum([len(costs) for costs, _ in groups])
        options["curve"] = curve_sizes.searchsorted(sizes, side="right") - 1
        options["start"] = boundaries[options["curve"]]
        options["stop"] = boundaries[options["curve"] + 1]
    elif config.max_attempts > 1 and not config.uses_acks:
        longer = model.options(bits, config.max_attempts * sizes[-1])
        longer = longer[longer["channel_uses"] > sizes[-1]]
        groups.append((longer["channel_uses"].to_numpy(), model.option_errors(sinr, longer, bits)))
        options["stop"] += len(longer)
    if config.max_attempts > 1 and config.same_size and config.policy == "risk":
        attempts = np.repeat(sizes[:, None], config.max_attempts, axis=1)
        bler = model.combined_error(sinr[:, None, None], attempts, bits, config.combining)
        groups.append((sizes, bler))

    costs = np.concatenate([costs for costs, _ in groups], dtype=np.float64)
    rows = np.empty((len(costs), _COLUMN_COUNT), np.float32)
    np.concatenate([np.maximum(bler.T, _MIN_BLER) for _, bler in groups], out=rows)
    # Every lower SINR is looked up in the first column too.
    rows[:, 0] = 1
    information = np.array([model._compute_information(sinr, size, bits) for size in curve_sizes])
    columns = [np.sqrt(curve[1:] * curve[:-1]).searchsorted(sinr) for curve in information]
    return BlerTable(costs, rows, options, information, np.array(columns, np.uint32))


def get_retry_sizes(config: AllocatorConfig) -> Int64Array:
    options = config.link_model.retry_options(config.payload_bits, config.max_channel_uses)
    return options["channel_uses"].to_numpy()


def is_rateless(config: AllocatorConfig) -> bool:
    """Return whether several attempts are one longer block, so that all options share rows."""
    sizes = config.link_model.options(config.payload_bits, config.max_channel_uses)["channel_uses"]
    max_total = config.max_attempts * sizes.iloc[-1]
    is_extensible = config.link_model.most_channel_uses(config.payload_bits, max_total) == max_total
    return bool(is_extensible) and np.array_equal(get_retry_sizes(config), sizes)


def _thin_sizes(sizes: Int64Array) -> Int64Array:
    """Return sizes about 10% apart, with the first and the last."""
    steps = np.log(sizes) // math.log(1.1)
    return sizes[np.union1d(np.unique(steps, return_index=True)[1], len(sizes) - 1)]


def _tabulate_retransmissions(
    config: AllocatorConfig, first_size: int, sinr: Float64Array
) -> tuple[Int64Array, Float64Array]:
    """Return the costs and the BLER of retransmissions, from the model at every eighth SINR."""
    retry_sizes = get_retry_sizes(config)
    offsets = retry_sizes[-1] * np.arange(1 if config.uses_acks else config.max_attempts - 1)
    totals = _thin_sizes(np.add.outer(offsets, retry_sizes).ravel())
    retries = (totals[:, None] - offsets).clip(0, retry_sizes[-1])
    attempt_sinr = sinr[::8, None, None] * np.append(not config.uses_acks, np.ones(len(offsets)))
    bler = np.zeros(())
    # Redundancy versions differ, so a row holds the worst of the attempts that could carry it.
    for shift in range(len(offsets)):
        attempts = np.insert(np.roll(retries, shift, axis=1), 0, first_size, axis=1)
        errors = config.link_model.combined_error(attempt_sinr, attempts, config.payload_bits)
        bler = np.maximum(bler, errors)
    # A waterfall curve is nearly linear in the probit of the BLER.
    probits = [np.interp(sinr, sinr[::8], row) for row in ndtri(bler.clip(_MIN_BLER, 1 - 1e-9)).T]
    return totals + (0 if config.uses_acks else first_size), ndtr(probits).T


def merge_attempts(table: BlerTable, config: AllocatorConfig) -> BlerTable:
    """Return a one-attempt table of all attempts at one SINR, by their equal or total size."""
    rows = slice(-len(table.options) if config.same_size else 0, None)
    options = np.zeros(len(table.costs[rows]), OPTION_DTYPE)
    return table._replace(costs=table.costs[rows], bler=table.bler[rows], options=options)


_inner = compile_kernel(inner=True, fastmath=True, _nrt=False)
_get_scalar_sinr = _inner(_get_column_sinr)


@_inner
def find_column(sinr: np.float32) -> np.uint32:
    """Return the column with the nearest SINR."""
    key = (np.float32(sinr).view(np.int32) + (1 << _DROPPED_BITS - 1)) >> _DROPPED_BITS
    return np.uint32(min(max(int(key) - _FIRST_KEY, 0), _COLUMN_COUNT - 1))


@_inner
def find_last_within(values: Float64Array, start: int, stop: int, limit: float) -> int:
    """Return the last index in the ascending range whose value is at most `limit`, or `start`."""
    while stop - start > 1:
        middle = (start + stop) >> 1
        if values[middle] <= limit:
            start = middle
        else:
            stop = middle
    return start


@_inner
def find_combined_row(table: BlerTable, option: int, symbol_count: float) -> int:
    entry = table.options[option]
    return find_last_within(table.costs, entry["start"], entry["stop"], symbol_count)


@_inner
def interpolate_bler(row: Float32Array, sinr: float) -> float:
    """Return a row's BLER at any SINR, from a parabola through the nearest three logarithms."""
    column = min(max(int(np.int64(find_column(np.float32(sinr)))), 1), _COLUMN_COUNT - 2)
    below = _get_scalar_sinr(column - 1)
    centre = _get_scalar_sinr(column)
    above = _get_scalar_sinr(column + 1)
    sinr = min(max(sinr, below), above)
    lower_slope = math.log(row[column] / row[column - 1]) / (centre - below)
    upper_slope = math.log(row[column + 1] / row[column]) / (above - centre)
    slope = lower_slope + (upper_slope - lower_slope) * (sinr - below) / (above - below)
    bler = row[column] * math.exp(slope * (sinr - centre))
    return min(max(bler, float(row[column + 1])), float(row[column - 1]))


@_inner
def interpolate_information(curve: Float64Array, sinr: float) -> float:
    column = min(int(np.int64(find_column(np.float32(sinr)))), _COLUMN_COUNT - 2)
    below = _get_scalar_sinr(column)
    fraction = min((sinr - below) / (_get_scalar_sinr(column + 1) - below), 1.0)
    return (1 - fraction) * curve[column] + fraction * curve[column + 1]


@_inner
def invert_information(curve: Float64Array, information: float) -> float:
    """Return the effective SINR for this mutual information per channel use."""
    column = find_last_within(curve, np.int64(0), len(curve) - 1, information)
    fraction = min(
        (information - curve[column]) / max(curve[column + 1] - curve[column], 1e-30), 1.0
    )
    return (1 - fraction) * _get_scalar_sinr(column) + fraction * _get_scalar_sinr(column + 1)
