"""Each row's cumulative hazard: raw, from the learner, and calibrated."""

import math
from typing import NamedTuple

import numpy as np

from sksurvurc._checks import Float64Array
from sksurvurc._compiled import compile_kernel

# Rows are ranked by the time at which their raw cumulative hazard reaches this value.
_RANKING_HAZARD = 0.01
# The quantile at this raw cumulative hazard gets half of its row's `log_stretch`.
_HALF_STRETCH_HAZARD = 0.07


class HazardCurves(NamedTuple):
    """For each row, the raw `hazards` of the intervals between `times`, in the row's `unit`.

    Where the level-change time is uncertain, `unit` is its lower bound, which suits low quantiles.
    Higher quantiles are longer, by a factor that approaches ``exp(log_stretch)``.
    """

    times: Float64Array
    hazards: Float64Array
    unit: Float64Array
    log_stretch: Float64Array


class HazardCorrection(NamedTuple):
    """For each group of rows, a piecewise linear map from raw to calibrated cumulative hazard."""

    boundaries: Float64Array
    raw_hazard: Float64Array
    calibrated_hazard: Float64Array


@compile_kernel(inner=True)
def _stretch_time(time: float, raw_hazard: float, log_stretch: float) -> float:
    if not log_stretch:
        return time
    return time * math.exp(log_stretch / (1 + (_HALF_STRETCH_HAZARD / raw_hazard) ** 2))


@compile_kernel(inner=True)
def _compute_raw_hazard(curves: HazardCurves, row: int, time: float) -> float:
    """`time` is in the row's unit. After the last interval, the hazard grows linearly."""
    total = 0.0
    start = 0.0
    for k in range(len(curves.times) - 1):
        hazard = curves.hazards[row, k]
        stop = _stretch_time(curves.times[k + 1], total + hazard, curves.log_stretch[row])
        if time <= stop:
            return float(total + hazard * (time - start) / (stop - start))
        total += hazard
        start = stop
    return float(max(total, 1) * (time / start - 1) + total)


@compile_kernel(inner=True)
def _invert_raw_hazard(curves: HazardCurves, row: int, raw_hazard: float) -> float:
    log_stretch = curves.log_stretch[row]
    total = 0.0
    for k in range(len(curves.times) - 1):
        hazard = curves.hazards[row, k]
        if raw_hazard <= total + hazard:
            start = _stretch_time(curves.times[k], total, log_stretch)
            stop = _stretch_time(curves.times[k + 1], total + hazard, log_stretch)
            return float(start + (stop - start) * (raw_hazard - total) / hazard)
        total += hazard
    start = _stretch_time(curves.times[-1], total, log_stretch)
    return float(start * (1 + (raw_hazard - total) / max(total, 1)))


@compile_kernel(inner=True)
def _interpolate_linear(x: float, knots: Float64Array, values: Float64Array) -> float:
    """The function is constant before its first knot, and proportional to `x` after its last."""
    for k, knot in enumerate(knots):
        if x <= knot:
            share = (knot - x) / (knot - knots[k - 1]) if k else 0.0
            return float(values[k] - share * (values[k] - values[k - 1]))
    return float(values[-1] * (x / knots[-1]))


@compile_kernel(inner=True)
def _find_group(curves: HazardCurves, row: int, correction: HazardCorrection) -> int:
    rank = _invert_raw_hazard(curves, row, _RANKING_HAZARD)
    group = 0
    for boundary in correction.boundaries:
        group += rank > boundary
    return group


@compile_kernel(inner=True)
def _compute_row_hazard(
    curves: HazardCurves, row: int, correction: HazardCorrection, time: float
) -> float:
    group = _find_group(curves, row, correction)
    time = time / curves.unit[row]
    knots = correction.raw_hazard[group]
    # There are no calibration data before the first knot, so the hazard rate is constant there.
    share = min(time / _invert_raw_hazard(curves, row, knots[0]), 1)
    raw_hazard = _compute_raw_hazard(curves, row, time)
    return float(
        share * _interpolate_linear(raw_hazard, knots, correction.calibrated_hazard[group])
    )


@compile_kernel(inner=True)
def compute_row_horizon(
    curves: HazardCurves, row: int, correction: HazardCorrection, hazard: float, elapsed: float
) -> float:
    """Return the time after `elapsed` in which the row's calibrated hazard grows by `hazard`."""
    if elapsed:
        hazard += _compute_row_hazard(curves, row, correction, elapsed)
    group = _find_group(curves, row, correction)
    knots = correction.calibrated_hazard[group]
    raw_hazard = _interpolate_linear(hazard, knots, correction.raw_hazard[group])
    time = _invert_raw_hazard(curves, row, raw_hazard)
    return float(max(time * min(hazard / knots[0], 1) * curves.unit[row] - elapsed, 0))


@compile_kernel
def compute_horizons(
    curves: HazardCurves, correction: HazardCorrection, hazard: Float64Array, elapsed: Float64Array
) -> Float64Array:
    """`hazard`, `elapsed` and the result have one column for each row of `curves`."""
    result = np.empty(hazard.shape)
    for k, row in np.ndindex(*hazard.shape):
        result[k, row] = compute_row_horizon(
            curves, row, correction, hazard[k, row], elapsed[k, row]
        )
    return result


@compile_kernel
def compute_cumulative_hazards(
    curves: HazardCurves, correction: HazardCorrection, time: Float64Array
) -> Float64Array:
    """`time` and the result have one column for each row of `curves`."""
    result = np.empty(time.shape)
    for k, row in np.ndindex(*time.shape):
        result[k, row] = _compute_row_hazard(curves, row, correction, time[k, row])
    return result


@compile_kernel
def compute_ranks_and_residuals(curves: HazardCurves, time: Float64Array) -> Float64Array:
    """Return the value by which each row is grouped, and its raw cumulative hazard at `time`."""
    result = np.empty((2, len(time)))
    for row in range(len(time)):
        result[0, row] = _invert_raw_hazard(curves, row, _RANKING_HAZARD)
        result[1, row] = _compute_raw_hazard(curves, row, time[row] / curves.unit[row])
    return result


@compile_kernel
def compute_mean_raw_times(curves: HazardCurves, raw_hazards: Float64Array) -> Float64Array:
    """Return the time at which each of `raw_hazards` is reached, averaged over the rows."""
    total = np.zeros(len(raw_hazards))
    for row, k in np.ndindex(len(curves.unit), len(raw_hazards)):
        time = _invert_raw_hazard(curves, row, raw_hazards[k])
        total[k] += time * curves.unit[row]
    return total / len(curves.unit)
