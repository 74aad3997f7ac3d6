"""The outer loop for reliable durations whose outcomes arrive late.

A prediction is pending until its duration elapses or its period ends. One failure can violate all
pending predictions, so a new one is positive only if the error budget covers them and it. Hence at
most ``1.1 * epsilon * n + initial_budget`` of the first `n` predictions are violated.

Two outer loops run on the same predictions. The second counts each dropout (a stretch of missing
samples) as a failure. So a stream can change the meaning of dropouts, for past ones too.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sksurvurc._checks import BoolArray, Float64Array
from sksurvurc._compiled import compile_kernel
from sksurvurc._outer_loop import (
    INITIAL_BUDGET,
    compute_bounded_scale,
    create_outer_loop_states,
    update_error_budget,
)
from sksurvurc.survival._blockage._curves import (
    HazardCorrection,
    HazardCurves,
    compute_row_horizon,
)

# A failure that violates the mean number of pending predictions lowers the offset by this much.
_GAIN = 0.25
_MAX_OFFSET = 3.0
# The initial budget, over the largest pending count. With this ratio it seldom limits a duration.
_BUDGET_PER_PENDING = 3
_MIN_CAPACITY = 1024

# The pending predictions are the rows `first` to `stop` of the queue: a start and an end time each.
_QUEUE_STATE_DTYPE = np.dtype(
    [
        *((name, float) for name in ("epsilon", "elapsed", "step")),
        *((name, np.int64) for name in ("first", "stop", "active_loop")),
        *((name, np.int64, 2) for name in ("outcome_counts", "violation_counts")),
    ]
)


def compute_initial_budget(pending_samples: Float64Array) -> float:
    """`pending_samples` holds the number of samples for which reference predictions are pending."""
    return float(INITIAL_BUDGET + _BUDGET_PER_PENDING * pending_samples.max())


class PendingPredictionQueue:
    """The pending predictions of one link, and the outer loop that their outcomes update."""

    def __init__(
        self,
        correction: HazardCorrection,
        epsilon: float,
        elapsed: float,
        step: float,
        pending_samples: Float64Array,
    ) -> None:
        self._correction = correction
        self._queue = np.zeros((0, 2))
        self._free_rows = 0
        gain = _GAIN / (1 + pending_samples.mean())
        initial_budget = compute_initial_budget(pending_samples)
        self._outer_loops = create_outer_loop_states(2, gain, _MAX_OFFSET, initial_budget)
        self._states = np.array([(epsilon, elapsed, step, 0, 0, 0, 0, 0)], _QUEUE_STATE_DTYPE)

    @property
    def outcome_count(self) -> int:
        return int(self._states["outcome_counts"][0, self._states["active_loop"][0]])

    @property
    def violation_count(self) -> int:
        return int(self._states["violation_counts"][0, self._states["active_loop"][0]])

    def select_outer_loop(self, missing_is_down: bool) -> None:
        self._states["active_loop"] = missing_is_down

    def enqueue_prediction(self, curves: HazardCurves, time: float) -> float:
        """Return the reliable duration of one row, given that the link stayed up until `time`."""
        self._ensure_capacity(1)
        arrays = self._outer_loops, self._states, self._queue
        return float(_enqueue_prediction(*arrays, *curves, *self._correction, 0, time))

    def end_period(self, time: float, failed: bool) -> None:
        _end_period(self._outer_loops, self._states, self._queue, time, failed)

    def replay_rows(
        self, curves: HazardCurves, remaining: Float64Array, is_last: BoolArray, failed: BoolArray
    ) -> Float64Array:
        """Return the reliable durations of rows in time order, given their `remaining` times."""
        self._ensure_capacity(len(remaining))
        arrays = self._outer_loops, self._states, self._queue
        tau: Float64Array = _replay_rows(
            *arrays, curves, self._correction, remaining, is_last, failed
        )
        return tau

    def _ensure_capacity(self, n_rows: int) -> None:
        if self._free_rows < n_rows:
            state = self._states[0]
            pending = self._queue[state["first"] : state["stop"]]
            capacity = max(2 * (len(pending) + n_rows), _MIN_CAPACITY)
            self._free_rows = capacity - len(pending)
            self._queue = np.concatenate([pending, np.zeros((self._free_rows, 2))])
            state["first"] = 0
            state["stop"] = len(pending)
        self._free_rows -= n_rows

    def __setstate__(self, state: dict[str, Any]) -> None:
        # joblib and Dask may pass read-only arrays.
        writable = {name: np.array(state[name]) for name in ("_outer_loops", "_states", "_queue")}
        vars(self).update(state, **writable)


@compile_kernel(inner=True)
def _record_outcome(
    outer_loops: NDArray[np.void], state: np.void, index: int, is_violated: bool
) -> None:
    update_error_budget(outer_loops[index], state["epsilon"], 1.0 * is_violated)
    state["outcome_counts"][index] += 1
    state["violation_counts"][index] += is_violated


@compile_kernel
def _enqueue_prediction(
    outer_loops: NDArray[np.void],
    states: NDArray[np.void],
    queue: Float64Array,
    times: Float64Array,
    hazards: Float64Array,
    unit: Float64Array,
    log_stretch: Float64Array,
    boundaries: Float64Array,
    raw_hazard: Float64Array,
    calibrated_hazard: Float64Array,
    row: int,
    time: float,
) -> float:
    # Numba unboxes separate arrays several times faster than the named tuples that hold them.
    curves = HazardCurves(times, hazards, unit, log_stretch)
    correction = HazardCorrection(boundaries, raw_hazard, calibrated_hazard)
    state = states[0]
    while state["first"] < state["stop"] and queue[state["first"], 1] <= time:
        for index in range(len(outer_loops)):
            _record_outcome(outer_loops, state, index, False)
        state["first"] += 1
    outer_loop = outer_loops[state["active_loop"]]
    scale = compute_bounded_scale(outer_loop, state["stop"] - state["first"] + 1.0)
    hazard = -math.log1p(-state["epsilon"]) * scale
    tau = compute_row_horizon(curves, row, correction, hazard, state["elapsed"]) if scale else 0.0
    queue[state["stop"], 0] = time + state["elapsed"]
    queue[state["stop"], 1] = time + state["elapsed"] + tau
    state["stop"] += 1
    return tau


@compile_kernel
def _end_period(
    outer_loops: NDArray[np.void],
    states: NDArray[np.void],
    queue: Float64Array,
    time: float,
    failed: bool,
) -> None:
    """A prediction that has not started, or that is censored, has no outcome."""
    state = states[0]
    for index in range(len(outer_loops)):
        if index and not failed:
            # As with lost="down", the failure is half a step after the last reading.
            time += state["step"] / 2
            failed = True
        for k in range(state["first"], state["stop"]):
            start = queue[k, 0]
            end = queue[k, 1]
            if end <= time:
                _record_outcome(outer_loops, state, index, False)
            elif failed and (start < time or not state["elapsed"]):
                _record_outcome(outer_loops, state, index, True)
    state["first"] = state["stop"]


@compile_kernel
def _replay_rows(
    outer_loops: NDArray[np.void],
    states: NDArray[np.void],
    queue: Float64Array,
    curves: HazardCurves,
    correction: HazardCorrection,
    remaining: Float64Array,
    is_last: BoolArray,
    failed: BoolArray,
) -> Float64Array:
    """Each period ends at time zero. Before that, only differences between times are used."""
    tau = np.empty(len(remaining))
    arrays = (outer_loops, states, queue, *curves[:], *correction[:])
    for row in range(len(remaining)):
        tau[row] = _enqueue_prediction(*arrays, row, -remaining[row])
        if is_last[row]:
            _end_period(outer_loops, states, queue, 0.0, failed[row])
    return tau
