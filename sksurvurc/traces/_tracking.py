"""The recursive filters that compute the columns of ``link_states``. Importing this loads Numba.

Fading has the same statistics at any Doppler once time is measured in level-change times. So that
time is estimated first, and the power passes through a cascade of one-pole filters whose delays are
proportional to it. Fading power is band-limited, so their outputs predict it well.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sksurvurc._checks import BoolArray, Float64Array
from sksurvurc._compiled import compile_kernel
from sksurvurc.traces._state_columns import (
    CHANGE_COUNT,
    CHANGE_TIME,
    CURVATURE,
    LEVEL_AGES,
    MARGIN,
    MAX_FADING_LOG_CURVATURE,
    MAX_POWER,
    N_COLUMNS,
    NOISE,
    POWER_AGES,
    POWER_DELAYS,
    SAMPLES_UP,
    STEP,
)

# In one level-change time the level moves this far, or by this share of its range if that is less.
_LEVEL_CHANGE_DB = 1.5
_LEVEL_CHANGE_SHARE = 0.45
# The windows of the moving averages: two in level-change times, and one in samples.
_LONG_WINDOW = 3000.0
_SHORT_WINDOW = 200.0
_STEP_WINDOW = 16.0
# A log curvature this far from its long-term mean indicates a change of Doppler.
_DOPPLER_CHANGE_THRESHOLD = 0.35
# A longer gap, in level-change times, exceeds the cascade's memory and resets the filters.
_MAX_GAP = float(POWER_AGES[-1])
# The slope before a gap is informative for about this many level-change times.
_SLOPE_TIME = 4.0
# Interpolation over a gap of g level-change times adds _ERROR_PER_GAP * g**2 to the relative error
# n**-0.5 of the state. That decays with this time constant, in level-change times.
_ERROR_PER_GAP = 0.02
_ERROR_DECAY_TIME = 4.0
# Above this error, the filters' transient would bias the curvature and the noise.
_MAX_ERROR_FOR_STATISTICS = 0.02
# Clipping keeps deep fades from dominating the averages.
_MIN_MARGIN_DB = -40.0
_MAX_MARGIN_DB = 1000.0
_MAX_DEVIATION_DB = 5.0
# Training amplifies rounding errors, so quantisation removes those that a change of unit leaves.
_QUANTUM_DB = 2.0**-16
# A constant signal has no step, slope or noise. These keep their logarithms finite.
_MIN_STEP_DB = 0.1
_MIN_POWER = 1e-6
# Weights that give the third divided difference of the power at four recent ages.
_THIRD_DIFFERENCE = np.linalg.inv(np.vander(POWER_AGES[1:5]))[0]
# The last filter's derivative of this order is a band-pass just above the fading's spectrum.
_BAND_ORDER = 18
# The filter whose delay matches that of the band-pass.
_BAND_DELAY_FILTER = 7
# The noise density in that band, over that of white noise. Rounding to 1 dB reaches this ratio.
# Any excess extends into the fading's spectrum, and adds to the relative error of the state.
_MAX_WHITE_RATIO = 2.5
_ERROR_PER_LOG_EXCESS = 0.06


def _compute_band_weights() -> Float64Array:
    """Return weights on the cascade whose output variance for white noise is 1 / change time."""
    identity = np.eye(len(POWER_DELAYS) + 1)
    # The derivative of a one-pole filter's output is its input minus its output, over its delay.
    derivative = np.vstack([0 * identity[0], -np.diff(identity, axis=0) / POWER_DELAYS[:, None]])
    weights = np.linalg.matrix_power(derivative, _BAND_ORDER)[-1]
    frequencies, spacing = np.linspace(0, 100, 2000, retstep=True)
    attenuation = np.prod(1 + np.outer(frequencies, POWER_DELAYS) ** 2, axis=1)
    response = frequencies ** (2 * _BAND_ORDER) / attenuation
    return np.array(weights / math.sqrt(response.sum() * spacing / math.pi))


_BAND_WEIGHTS = _compute_band_weights()

_TRACKER_DTYPE = np.dtype(
    [
        # Samples since the link came up, since the last reset, and since the Doppler changed.
        *((name, float) for name in ("up_count", "sample_count", "stationary_count")),
        # NaNs since the latest reading, its time, and the steps between consecutive readings.
        *((name, float) for name in ("missing_count", "reading_time", "step_sum", "step_count")),
        *((name, float) for name in ("change_time", "step_db", "gap_error")),
        *((name, float) for name in ("noise_variance", "band_variance")),
        *((name, float) for name in ("slope", "third_derivative", "curvature", "mean_curvature")),
        ("differences", float, 3),
        ("levels", float, LEVEL_AGES.shape),
        ("deviations", float, LEVEL_AGES.shape),
        ("powers", float, len(POWER_DELAYS) + 1),
    ]
)


class StateTracker:
    """The filter state of one link, in constant memory."""

    def __init__(self) -> None:
        self._states = np.zeros(1, _TRACKER_DTYPE)

    def process_samples(
        self,
        margins_db: Float64Array,
        times: Float64Array,
        connected: BoolArray,
        missing_is_down: bool,
        rows: Any,
    ) -> None:
        """Write the next of `rows` at each connected sample, except for its `sample_rate`.

        `times` may be in any unit. They only measure how many samples a NaN stands for.
        """
        _process_samples(self._states, margins_db, times, connected, missing_is_down, rows)

    def process_sample(
        self, margin_db: float, time: float, connected: bool, missing_is_down: bool, rows: Any
    ) -> None:
        """As `process_samples`, for a single sample."""
        _process_sample(self._states, margin_db, time, connected, missing_is_down, rows)

    def __setstate__(self, state: dict[str, Any]) -> None:
        # joblib and Dask may pass read-only arrays.
        self._states = np.array(state["_states"])


@compile_kernel
def _process_samples(
    states: NDArray[np.void],
    margins_db: Float64Array,
    times: Float64Array,
    connected: BoolArray,
    missing_is_down: bool,
    rows: Float64Array,
) -> None:
    state = states[0]
    levels = state["levels"]
    row_count = 0
    for index, reading_db in enumerate(margins_db):
        if math.isnan(reading_db):
            state["missing_count"] += 1
            state["up_count"] *= not missing_is_down
            continue
        reading_db = min(max(reading_db, _MIN_MARGIN_DB), _MAX_MARGIN_DB)
        reading_db = np.rint(reading_db / _QUANTUM_DB) * _QUANTUM_DB
        reading_power = 1 / (math.exp(-math.log(10) / 10 * reading_db) + 1 / MAX_POWER)
        gap = _measure_gap(state, times[index])
        change_time = max(state["change_time"], 1)
        max_gap = min(_MAX_GAP * change_time, state["sample_count"])
        if gap > max_gap or not state["sample_count"]:
            _reset_filters(state, reading_db, reading_power)
            gap = 0
        if state["up_count"]:
            state["up_count"] += gap
        state["up_count"] = (state["up_count"] + 1) * connected[index]
        # Subnormal numbers are slow, so a negligible error becomes zero.
        decay = (1 - 1 / (_ERROR_DECAY_TIME * change_time)) * (state["gap_error"] > 1e-12)
        state["gap_error"] *= decay
        state["gap_error"] += min(_ERROR_PER_GAP * (gap / change_time) ** 2, 1)

        # Missing samples are interpolated when the next reading arrives, so rows remain causal.
        for remaining in range(int(gap), -1, -1):
            margin_db = reading_db
            power = reading_power
            if remaining:
                margin_db, power = _interpolate_sample(state, remaining, reading_db, reading_power)
            state["sample_count"] += 1
            max_count = _count_window_samples(state, _LONG_WINDOW)
            state["stationary_count"] = min(state["stationary_count"] + 1, max_count)
            _update_change_time(state, margin_db)
            _filter_power(state, power)
            _update_curvature_and_noise(state, power)
            if connected[index] and not remaining:
                _write_row(state, margin_db, rows[row_count])
                row_count += 1
            for k in range(len(levels)):
                levels[k] += (margin_db - levels[k]) * (1 / LEVEL_AGES[k])


@compile_kernel
def _process_sample(
    states: NDArray[np.void],
    margin_db: float,
    time: float,
    connected: bool,
    missing_is_down: bool,
    rows: Float64Array,
) -> None:
    margins_db = np.full(1, margin_db)
    _process_samples(
        states, margins_db, np.full(1, time), np.full(1, connected), missing_is_down, rows
    )


@compile_kernel(inner=True)
def _measure_gap(state: np.void, time: float) -> float:
    """Return the number of samples that are missing before the reading at `time`."""
    interval = time - state["reading_time"]
    gap = state["missing_count"]
    if gap and state["step_sum"]:
        gap = max(gap, np.rint(interval * state["step_count"] / state["step_sum"]) - 1)
    elif not gap and state["sample_count"]:
        state["step_sum"] += interval
        state["step_count"] += 1
    state["reading_time"] = time
    state["missing_count"] = 0
    return float(gap)


@compile_kernel(inner=True)
def _interpolate_sample(
    state: np.void, distance: int, reading_db: float, reading_power: float
) -> tuple[float, float]:
    """Return the margin and power of the next sample, given a reading `distance` samples later.

    A band-limited power follows the parabola that has its current slope and reaches the reading.
    In a long gap that fades to a straight line, which the level of any other signal follows.
    """
    previous_db = state["levels"][0]
    previous_power = state["powers"][0]
    chord_slope = (reading_power - previous_power) / (distance + 1)
    power = previous_power + chord_slope
    if state["curvature"] > MAX_FADING_LOG_CURVATURE:
        return previous_db + (reading_db - previous_db) / (distance + 1), power
    slope = (previous_power - state["powers"][1]) / (POWER_DELAYS[0] * state["change_time"])
    weight = math.exp(-distance / (_SLOPE_TIME * state["change_time"]) ** 2)
    power = max(power + weight * (slope - chord_slope) * distance / (distance + 2), power / 4)
    return -10 * math.log10(1 / min(power, 0.99 * MAX_POWER) - 1 / MAX_POWER), power


@compile_kernel(inner=True)
def _reset_filters(state: np.void, margin_db: float, power: float) -> None:
    state["up_count"] = state["sample_count"] = state["stationary_count"] = 0
    state["change_time"] = 1
    state["gap_error"] = state["band_variance"] = 0
    for k in range(len(LEVEL_AGES)):
        state["levels"][k] = margin_db
    for k in range(len(state["powers"])):
        state["powers"][k] = power
    state["differences"][0] = power
    state["differences"][1] = 0
    state["differences"][2] = 0


@compile_kernel(inner=True)
def _count_window_samples(state: np.void, window: float) -> float:
    """Return the number of samples so far in an average over `window` level-change times."""
    return float(min(state["sample_count"], window * max(state["change_time"], 1)))


@compile_kernel(inner=True)
def _update_change_time(state: np.void, margin_db: float) -> None:
    """Find the age of the moving average whose mean deviation from the level is the target."""
    levels = state["levels"]
    deviations = state["deviations"]
    step_db = abs(margin_db - levels[0])
    state["step_db"] += (step_db - state["step_db"]) / min(state["sample_count"], _STEP_WINDOW)

    gain = max(1 - state["gap_error"], 0) / state["stationary_count"]
    max_deviation = 0.0
    for k in range(len(levels)):
        deviations[k] += gain * (min(abs(margin_db - levels[k]), _MAX_DEVIATION_DB) - deviations[k])
        max_deviation = max(max_deviation, deviations[k])
    target = min(_LEVEL_CHANGE_DB, _LEVEL_CHANGE_SHARE * max_deviation)
    age = 0.0
    deviation = 0.0
    for k in range(len(levels)):
        if deviations[k] > target:
            age += (LEVEL_AGES[k] - age) * (target - deviation) / (deviations[k] - deviation)
            break
        age = LEVEL_AGES[k]
        deviation = deviations[k]
    state["change_time"] = min(age, state["sample_count"])


@compile_kernel(inner=True)
def _filter_power(state: np.void, power: float) -> None:
    """The trapezoidal rule gives each filter the same response at any sample rate."""
    powers = state["powers"]
    current_input = power
    previous_input = powers[0]
    powers[0] = power
    for k in range(1, len(powers)):
        gain = 1 / (POWER_DELAYS[k - 1] * state["change_time"] + 0.5)
        change = gain * ((current_input + previous_input) / 2 - powers[k])
        previous_input = powers[k]
        powers[k] = current_input = previous_input + change


@compile_kernel(inner=True)
def _update_curvature_and_noise(state: np.void, power: float) -> None:
    """Third differences along the cascade measure the fading, and between samples, the noise."""
    powers = state["powers"]
    is_settled = state["gap_error"] < _MAX_ERROR_FOR_STATISTICS
    gain = is_settled / _count_window_samples(state, _SHORT_WINDOW)
    derivative = 0.0
    for k in range(len(_THIRD_DIFFERENCE)):
        derivative += _THIRD_DIFFERENCE[k] * (powers[2 * k + 2] - power)
    state["third_derivative"] += gain * (abs(derivative) - state["third_derivative"])
    state["slope"] += gain * (abs(powers[2] - powers[8]) - state["slope"])
    ratio = (state["third_derivative"] + _MIN_POWER) / (state["slope"] + _MIN_POWER)
    state["curvature"] = math.log(ratio)
    change = state["curvature"] - state["mean_curvature"]
    state["mean_curvature"] += change / _count_window_samples(state, _LONG_WINDOW)
    if abs(change) > _DOPPLER_CHANGE_THRESHOLD:
        max_count = _count_window_samples(state, _SHORT_WINDOW)
        state["stationary_count"] = min(state["stationary_count"], max_count)

    difference = power
    for k in range(3):
        previous = state["differences"][k]
        state["differences"][k] = difference
        difference -= previous
    # Noise of variance v in the amplitude gives that difference a variance of 20 * 4 * power * v.
    variance = difference**2 / (80 * (power + 1))
    state["noise_variance"] += gain * (variance - state["noise_variance"])

    # Noise that is not white, such as shadowing, is strongest just above the fading's spectrum.
    band_power = 0.0
    for k in range(len(_BAND_WEIGHTS)):
        band_power += _BAND_WEIGHTS[k] * powers[k]
    variance = band_power**2 / (4 * (abs(powers[_BAND_DELAY_FILTER]) + 1))
    # The transient after a reset lasts longer than the cascade's memory.
    gain *= state["sample_count"] > 3 * _MAX_GAP * max(state["change_time"], 1)
    state["band_variance"] += gain * (variance - state["band_variance"])


@compile_kernel(inner=True)
def _write_row(state: np.void, margin_db: float, row: Float64Array) -> None:
    row[MARGIN] = margin_db
    for k in range(SAMPLES_UP - 1):
        row[1 + k] = margin_db - state["levels"][2 * k]
    row[SAMPLES_UP] = math.log(state["up_count"])
    row[STEP] = math.log(state["step_db"] + _MIN_STEP_DB)
    row[CHANGE_TIME] = math.log(state["change_time"])
    white_variance = (state["noise_variance"] + _MIN_POWER) / state["change_time"]
    log_excess = math.log(max(state["band_variance"] / white_variance / _MAX_WHITE_RATIO, 1))
    error = state["gap_error"] + _ERROR_PER_LOG_EXCESS * log_excess
    count = state["stationary_count"] / state["change_time"]
    row[CHANGE_COUNT] = math.log(count / (1 + error * math.sqrt(count)) ** 2)
    row[CURVATURE] = state["curvature"]
    row[NOISE] = math.log(white_variance) / 2
    for k in range(len(POWER_AGES)):
        row[N_COLUMNS - 1 - k] = state["powers"][2 * k]
