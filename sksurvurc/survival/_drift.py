"""The margin that an interval needs when consecutive training periods are correlated."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray
from scipy.special import chdtrc, stdtrit

from sksurvurc._checks import Float64Array
from sksurvurc.survival._intervals import TrainingData
from sksurvurc.traces import Durations

# Many short blocks detect drift best, and a few long ones measure its size best.
_LONG_BLOCK_COUNT = 5
_MAX_BLOCKS_PER_LONG_BLOCK = 4
_MIN_FAILURES_PER_BLOCK = 12
_AGE_BIN_COUNT = 16
# Each column sums the age bins that hold half of all failures. None includes the last bin, in
# which every period ends.
_AGE_WINDOWS = np.tri(_AGE_BIN_COUNT, _AGE_BIN_COUNT // 2) - np.tri(
    _AGE_BIN_COUNT, _AGE_BIN_COUNT // 2, -_AGE_BIN_COUNT // 2
)
_SIGNIFICANCE = 0.001


def compute_drift_margin(
    cumulative_hazard: Callable[[Float64Array, Float64Array | None], Float64Array],
    training: TrainingData,
    elapsed: Float64Array,
    X: Float64Array | None,
    confidence: float,
) -> Float64Array:
    """Bound the error that drift causes in the log hazard after `elapsed`.

    A log-rank test compares blocks of consecutive training periods. If they differ, the margin is
    the batch-means bound on their mean, less the variance that independent periods would have.
    """
    covariates, durations, weight = training
    failure_count = int(np.count_nonzero(durations.event))
    split_count = failure_count // (_MIN_FAILURES_PER_BLOCK * _LONG_BLOCK_COUNT)
    block_count = _LONG_BLOCK_COUNT * min(split_count, _MAX_BLOCKS_PER_LONG_BLOCK)
    differences = np.diff(durations.time)
    # Sorted durations are not in time order.
    if not block_count or differences.min() >= 0 or differences.max() <= 0:
        return np.zeros(len(elapsed))
    if covariates is not None:
        # On the scale of its cumulative hazard, every row has the same distribution.
        ages = np.array([durations.seen_from(), durations.time])
        entry, end = cumulative_hazard(ages, covariates)
        durations = Durations(durations.event, end, entry)
        elapsed = cumulative_hazard(elapsed, X)

    edges, failed, at_risk = _build_life_tables(durations, weight, block_count)
    probability = failed.sum(axis=0) / np.maximum(at_risk.sum(axis=0), 1e-300)
    # A repeated or heavily weighted row increases the variance, and is no evidence of drift.
    cluster_weight = weight
    if not differences.all():
        cluster_weight = np.add.reduceat(weight, np.append(1, differences).nonzero()[0])
    design_effect = np.square(cluster_weight).sum() / weight.sum()
    variance = at_risk * (probability * (1 - probability) * design_effect) @ _AGE_WINDOWS
    residual = (failed - at_risk * probability) @ _AGE_WINDOWS
    statistic = np.divide(residual**2, variance, out=np.zeros_like(variance), where=variance > 1e-9)
    has_drift = chdtrc(block_count - 1, statistic.sum(axis=0)) < _SIGNIFICANCE

    long_residual = residual.reshape(_LONG_BLOCK_COUNT, -1, len(has_drift)).sum(axis=1)
    excess_variance = _LONG_BLOCK_COUNT * long_residual.var(axis=0, ddof=1) - variance.sum(axis=0)
    window_failures = np.maximum(failed.sum(axis=0) @ _AGE_WINDOWS, 1e-300)
    standard_error = np.sqrt(excess_variance.clip(0)) * has_drift / window_failures
    window_index = np.minimum(edges.searchsorted(elapsed), len(standard_error) - 1)
    return stdtrit(_LONG_BLOCK_COUNT - 1, (1 + confidence) / 2) * standard_error[window_index]


def _build_life_tables(
    durations: Durations, weight: Float64Array, block_count: int
) -> tuple[Float64Array, ...]:
    """Return the edges of the age bins, and the weights failed and at risk by block and bin."""
    failure_times = durations.time.compress(durations.event)
    edges = np.sort(failure_times[:: len(failure_times) // 10_000 + 1])
    edges = edges[np.arange(1, _AGE_BIN_COUNT) * len(edges) // _AGE_BIN_COUNT]
    block_sizes = np.diff(np.arange(block_count + 1) * len(weight) // block_count)
    first_cell = np.repeat(np.arange(block_count) * _AGE_BIN_COUNT, block_sizes)

    def find_cells(age: Float64Array) -> NDArray[np.intp]:
        # With so few edges, this is four times as fast as a binary search.
        return first_cell + (edges[:, None] < age).sum(axis=0, dtype=np.int8)

    def sum_by_cell(cell: NDArray[np.intp], weight: Float64Array) -> Float64Array:
        sums = np.bincount(cell, weight, block_count * _AGE_BIN_COUNT)
        return sums.reshape(-1, _AGE_BIN_COUNT).astype(float)

    cell = find_cells(durations.time)
    exits = sum_by_cell(cell, weight)
    at_risk = exits[:, ::-1].cumsum(axis=1)[:, ::-1]
    if durations.entry is not None:
        entries = sum_by_cell(find_cells(durations.entry), weight)
        at_risk = at_risk - entries[:, ::-1].cumsum(axis=1)[:, ::-1] + entries
    return edges, sum_by_cell(cell, weight * durations.event), at_risk.clip(0)
