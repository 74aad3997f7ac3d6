"""The state machine that finds failures and recoveries, for whole traces and streams alike.

Each sample is up, down or unknown. The *link* is down only in an outage that exceeds the survival
time, so the transition into an outage stays pending until the outage is known to be that long.
Importing this module loads Numba.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sksurvurc._batches import iter_row_batches
from sksurvurc._checks import BoolArray, Float64Array
from sksurvurc._compiled import compile_kernel
from sksurvurc.traces._rule import DOWN, UNKNOWN, UP, FailureRule
from sksurvurc.traces._runs import TimeBase

# One sample can end an unknown stretch, confirm an outage and end it.
_MAX_TRANSITIONS_PER_SAMPLE = 3

#: The link enters `state` at sample `index`. The interpolated crossing lies `trail` after the
#: previous sample, whose time is `previous_time`, and `lead` before this one. `hold_time` is the
#: time of the transition if each sample holds until the next.
TRANSITION_DTYPE = np.dtype(
    [
        *((name, np.int64) for name in ("state", "index")),
        *((name, float) for name in ("previous_time", "trail", "lead", "hold_time")),
    ]
)
_DETECTOR_DTYPE = np.dtype(
    [
        # Parameters. Levels are multiplied by `sign`, so that higher is always better.
        *((name, float) for name in ("sign", "threshold", "recovery", "max_outage", "step")),
        ("missing_is_down", np.int64),
        # The latest sample, and the latest one that was not missing.
        *((name, np.int64) for name in ("sample_count", "sample_state", "reading_count")),
        *((name, float) for name in ("time", "reading_time", "level")),
        *((name, np.int64) for name in ("link_state", "is_pending", "transition_count")),
        ("pending", TRANSITION_DTYPE),
    ]
)


class PeriodEnd(NamedTuple):
    """The end of a connected period: a failure, or else censoring."""

    time: float
    failed: bool


class OutageDetector:
    """The state machine for one stream, whose samples are nominally `step` seconds apart."""

    def __init__(self, rule: FailureRule, step: float) -> None:
        self._states = _create_detector(rule, step, ticks_per_second=1.0)
        self._transitions = np.zeros(_MAX_TRANSITIONS_PER_SAMPLE, TRANSITION_DTYPE)
        self._is_in_period = False

    def process_sample(self, level_db: float, time: float) -> tuple[bool, PeriodEnd | None]:
        """Return whether the sample is up, and the end of a period if the sample reveals one."""
        is_up, count = _process_stream_sample(self._states, self._transitions, level_db, time)
        end = None
        for transition in self._transitions[:count] if count else ():
            if self._is_in_period:
                crossing_time = float(transition["previous_time"] + transition["trail"])
                end = PeriodEnd(crossing_time, bool(transition["state"] == DOWN))
            self._is_in_period = bool(transition["state"] == UP)
        return is_up, end

    def is_connected(self, level_db: float, time: float) -> bool:
        """Return whether this sample would be up, without processing it."""
        states = self._states.copy()
        return bool(_process_stream_sample(states, self._transitions, level_db, time)[0])

    def __setstate__(self, state: dict[str, Any]) -> None:
        # joblib and Dask may pass read-only arrays.
        writable = {name: np.array(state[name]) for name in ("_states", "_transitions")}
        vars(self).update(state, **writable)


def find_transitions(
    levels_db: Float64Array, rule: FailureRule, time_base: TimeBase
) -> tuple[NDArray[np.void], BoolArray]:
    """Return a run's transitions, timed in ticks, and whether each sample is up.

    The last transition, if there is any, enters the unknown state.
    """
    states = _create_detector(rule, time_base.compute_median_step(), time_base.ticks_per_second)
    is_up = np.empty(len(levels_db), bool)
    batches = list(iter_row_batches(len(levels_db), 1))
    buffer = np.empty(_MAX_TRANSITIONS_PER_SAMPLE * (batches[0].stop + 1), TRANSITION_DTYPE)
    transitions = []
    for rows in batches:
        ticks = np.array(time_base.get_ticks(np.arange(rows.start, rows.stop)), float)
        levels = np.array(levels_db[rows])
        is_last = rows.stop == len(levels_db)
        count = _process_batch(states, buffer, levels, ticks, is_up[rows], is_last)
        transitions.append(buffer[:count].copy())
    return np.concatenate(transitions), is_up


def _create_detector(rule: FailureRule, step: float, ticks_per_second: float) -> NDArray[np.void]:
    states = np.zeros(1, _DETECTOR_DTYPE)
    states["sign"] = rule.sign
    states["threshold"] = rule.sign * rule.threshold_db
    states["recovery"] = rule.sign * rule.recovery_db
    # A run whose times never advance has no step.
    states["step"] = step = np.nan_to_num(step)
    states["max_outage"] = rule.compute_max_outage(step, ticks_per_second)
    states["missing_is_down"] = rule.lost == "down"
    return states


@compile_kernel
def _process_stream_sample(
    states: NDArray[np.void], transitions: NDArray[np.void], level_db: float, time: float
) -> tuple[bool, int]:
    state = states[0]
    state["transition_count"] = 0
    is_up = _process_sample(state, transitions, level_db, time)
    return is_up, state["transition_count"]


@compile_kernel
def _process_batch(
    states: NDArray[np.void],
    transitions: NDArray[np.void],
    levels_db: Float64Array,
    times: Float64Array,
    is_up: BoolArray,
    is_last: bool,
) -> int:
    state = states[0]
    state["transition_count"] = 0
    for index in range(len(levels_db)):
        is_up[index] = _process_sample(state, transitions, levels_db[index], times[index])
    if is_last:
        _enter_unknown_state(state, transitions)
    return int(state["transition_count"])


@compile_kernel(inner=True)
def _process_sample(
    state: np.void, transitions: NDArray[np.void], level_db: float, time: float
) -> bool:
    level = state["sign"] * level_db
    is_reading = state["missing_is_down"] or not math.isnan(level)
    if is_reading:
        # Missing samples that are too few to hide a failure repeat the previous reading.
        follows_missing = state["sample_count"] > state["reading_count"]
        if follows_missing and time - state["reading_time"] > state["max_outage"]:
            _enter_unknown_state(state, transitions)
        _process_reading(state, transitions, level, time)
        state["level"] = level
        state["reading_time"] = time
        state["reading_count"] = state["sample_count"] + 1
    state["time"] = time
    state["sample_count"] += 1
    return bool(is_reading and state["sample_state"] == UP)


@compile_kernel(inner=True)
def _process_reading(
    state: np.void, transitions: NDArray[np.void], level: float, time: float
) -> None:
    # Inside the hysteresis band, a sample keeps the previous sample's state.
    if level >= state["recovery"] and state["sample_state"] != UP:
        if state["is_pending"] and time - state["pending"]["hold_time"] > state["max_outage"]:
            _commit_pending(state, transitions)
        _set_pending(state, UP, level, time)
        if state["link_state"] != UP:
            _commit_pending(state, transitions)
        state["is_pending"] = False
    elif not level >= state["threshold"] and state["sample_state"] != DOWN:
        _set_pending(state, DOWN, level, time)
    if state["is_pending"]:
        # A down sample accounts for one nominal step of the outage.
        outage = time + state["step"] - state["pending"]["hold_time"]
        if outage > state["max_outage"]:
            _commit_pending(state, transitions)


@compile_kernel(inner=True)
def _set_pending(state: np.void, sample_state: int, level: float, time: float) -> None:
    """Record the transition from the previous sample to this one."""
    pending = state["pending"]
    pending["state"] = sample_state
    pending["index"] = state["sample_count"]
    pending["previous_time"] = state["time"]
    pending["hold_time"] = time
    pending["lead"] = pending["trail"] = 0.0
    if state["sample_state"] != UNKNOWN:
        step = time - state["time"]
        is_recovery = sample_state == UP
        up_level, down_level = (level, state["level"]) if is_recovery else (state["level"], level)
        if math.isnan(down_level):
            # There is no level to interpolate. One NaN stands for a whole gap, at its middle.
            up_time = min(step, state["step"]) / 2
            pending["hold_time"] = time if is_recovery else state["time"] + 2 * up_time
        else:
            crossed = state["recovery"] if is_recovery else state["threshold"]
            # Measuring from the up sample keeps the result finite for a level of -inf dB.
            up_time = step * np.fmin((up_level - crossed) / (up_level - down_level), 1)
        pending["lead"] = up_time if is_recovery else step - up_time
        pending["trail"] = step - up_time if is_recovery else up_time
    state["sample_state"] = sample_state
    state["is_pending"] = True


@compile_kernel(inner=True)
def _enter_unknown_state(state: np.void, transitions: NDArray[np.void]) -> None:
    """A pending outage may have exceeded the survival time, so it censors its period."""
    pending = state["pending"]
    if not state["is_pending"]:
        pending["index"] = state["reading_count"]
        pending["previous_time"] = pending["hold_time"] = state["reading_time"]
        pending["lead"] = pending["trail"] = 0.0
    pending["state"] = state["sample_state"] = UNKNOWN
    if state["link_state"] != UNKNOWN:
        _commit_pending(state, transitions)
    state["is_pending"] = False


@compile_kernel(inner=True)
def _commit_pending(state: np.void, transitions: NDArray[np.void]) -> None:
    transitions[state["transition_count"]] = state["pending"]
    state["transition_count"] += 1
    state["link_state"] = state["pending"]["state"]
    state["is_pending"] = False
