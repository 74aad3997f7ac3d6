"""Confidence intervals on ratios of times and counts, from their sums over consecutive batches.

Each is the exact interval for independent exponential lengths, taken at an effective number of
events. That number is smaller than the count if the lengths are heavy-tailed or correlated.
"""

import numpy as np
from scipy.special import betaincinv, gammaincinv, ndtri, stdtrit

from sksurvurc._checks import Float64Array

type Interval = tuple[float, float]

BATCH_COUNT = 48
# A jackknife block spans four correlation times, so that the blocks are nearly independent.
_MAX_BLOCK_COUNT = BATCH_COUNT // 4
_MIN_BLOCK_COUNT = 3
# A few events cannot reveal a heavy tail. So the dispersion has a floor, which starts at this value
# and falls towards 1 once the events number more than this count.
_INITIAL_DISPERSION = 5.0
_EVENTS_TO_REVEAL_TAIL = 15


def choose_block_count(up: Float64Array, down: Float64Array, failures: Float64Array) -> int:
    """Return the number of jackknife blocks, from the autocorrelation of the batches."""
    correlation = 0.0
    for totals in down / (up + down), failures:
        # Rounding removes the errors that a change of unit leaves in a constant series.
        residuals = (totals - totals.mean()).round(9)
        if residuals.any():
            lag_1 = float(residuals[1:] @ residuals[:-1] / (residuals @ residuals))
            correlation = max(correlation, lag_1)
    correlation_time = (1 + correlation) / (1 - correlation)
    return max(int(_MAX_BLOCK_COUNT / correlation_time), _MIN_BLOCK_COUNT)


def estimate_mean_length(
    time: Float64Array, events: Float64Array, block_count: int, tail: float
) -> tuple[float, Interval]:
    """Return the time per event, and its gamma interval with probability `tail` on each side."""
    count = events.sum()
    dispersion = _bound_dispersion(count, _estimate_log_variance(time, events, block_count, tail))
    shape = count / dispersion
    scale = time.sum() / dispersion
    lower = scale / gammaincinv(shape + 1, 1 - tail)
    upper = scale / gammaincinv(shape, tail) if shape >= 1 else np.inf
    with np.errstate(divide="ignore", invalid="ignore"):
        return float(time.sum() / count), (float(lower), float(upper))


def estimate_odds_interval(
    down: Float64Array, up: Float64Array, cycle_count: float, block_count: int, tail: float
) -> Interval:
    """Bound down time over up time: for exponential lengths, a multiple of an F variable."""
    # The up and the down lengths each contribute half of the variance.
    log_variance = _estimate_log_variance(down, up, block_count, tail) / 2
    shape = cycle_count / _bound_dispersion(cycle_count, log_variance)
    if shape < 1 or not (down.any() and up.any()):
        return 0.0, np.inf
    quantile = betaincinv(shape, shape, tail)
    odds = down.sum() / up.sum()
    return float(odds * quantile / (1 - quantile)), float(odds * (1 - quantile) / quantile)


def _bound_dispersion(count: float, log_variance: float) -> float:
    """Return the variance of the count divided by that of a Poisson count."""
    floor = 1 + (_INITIAL_DISPERSION - 1) / (1 + (count / _EVENTS_TO_REVEAL_TAIL) ** 2)
    return float(np.fmax(count * log_variance, floor))


def _estimate_log_variance(
    numerator: Float64Array, denominator: Float64Array, block_count: int, tail: float
) -> float:
    """Jackknife the log of the ratio of sums. The result is NaN if one block holds a whole sum.

    A few blocks can agree by chance, so the largest variance from `block_count` or more blocks is
    used. Each is inflated so that its normal quantile equals Student's.
    """
    variances = []
    for count in range(block_count, _MAX_BLOCK_COUNT + 1):
        is_included = np.arange(BATCH_COUNT) * count // BATCH_COUNT != np.arange(count)[:, None]
        with np.errstate(divide="ignore", invalid="ignore"):
            variance = np.log(is_included @ numerator / (is_included @ denominator)).var()
        variances.append((count - 1) * variance * (stdtrit(count - 1, tail) / ndtri(tail)) ** 2)
    return float(np.fmax.reduce(variances))
