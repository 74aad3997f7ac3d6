"""Runs of measurement, with their sample times and gaps."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from sksurvurc._checks import (
    Float64Array,
    check_elements,
    check_finite,
    check_positive,
    to_float_array,
)
from sksurvurc._errors import InputError, Parameter

# Above this share of repeated timestamps, their resolution is coarser than the sample period.
_MAX_REPEATED_SHARE = 1 / 3
# The causal gap limit is updated at each of these first steps, and then whenever the count doubles.
_GAP_LIMIT_WARM_UP_STEPS = 16
_MAX_STEPS_FOR_MEDIAN = 100_000


class TimeBase(NamedTuple):
    """The time of each sample of a run, in ticks. Without `ticks`, each sample is one tick."""

    ticks: Float64Array | None
    ticks_per_second: float

    def get_ticks(self, indices: NDArray[np.intp]) -> Any:
        return indices if self.ticks is None else self.ticks[indices]

    def compute_median_step(self) -> float:
        if self.ticks is None:
            return 1.0
        return compute_median_step(np.diff(self.ticks[:_MAX_STEPS_FOR_MEDIAN]))


class Run(NamedTuple):
    """Samples in time order. A NaN value stands for a missing sample or for a whole gap."""

    values: Float64Array
    times: Float64Array | None
    n_samples: int

    @property
    def source_indices(self) -> NDArray[np.intp]:
        """The index of each of `values` in the input series, which had no NaN for a gap."""
        if self.times is None:
            return np.arange(self.n_samples)
        return np.cumsum(~np.isnan(self.times)) - 1

    @property
    def n_gaps(self) -> int:
        return len(self.values) - self.n_samples

    def build_time_base(self, sample_rate: float | None) -> TimeBase:
        """A gap is timed at its middle. With `sample_rate`, `times` give only the gaps' lengths."""
        if sample_rate is not None and not self.n_gaps:
            return TimeBase(None, sample_rate)
        if self.times is None:
            raise InputError("The samples have no times: give ", Parameter("sample_rate"), ".")
        times = self.times.copy()
        gaps = np.flatnonzero(np.isnan(self.times))
        times[gaps] = (times[gaps - 1] + times[gaps + 1]) / 2
        if sample_rate is None:
            return TimeBase(_separate_tied_times(times), 1.0)
        median_step = TimeBase(self.times, 1).compute_median_step()
        gap_steps = np.rint((times[gaps + 1] - times[gaps - 1]) / median_step)
        steps = np.ones(len(times))
        steps[0] = 0
        steps[gaps] = steps[gaps + 1] = np.fmax(gap_steps / 2, 1)
        return TimeBase(steps.cumsum(), sample_rate)


def compute_median_step(steps: Float64Array) -> float:
    """Return the median of the positive steps, or NaN if there is none."""
    return float(np.median(steps[steps > 0])) if (steps > 0).any() else np.nan


def _separate_tied_times(times: Float64Array) -> Float64Array:
    """Space out three or more samples with one timestamp, which could contain a whole period."""
    if times[0] == times[-1] or not (times[2:] == times[:-2]).any():
        return times
    ticks, first, counts = np.unique(times, return_index=True, return_counts=True)
    lengths = np.minimum(np.diff(ticks, append=np.inf), compute_median_step(np.diff(ticks)))
    steps = np.where(counts > 2, lengths / counts, 0)
    return times + (np.arange(len(times)) - first.repeat(counts)) * steps.repeat(counts)


def is_run_list(trace: Any) -> bool:
    return isinstance(trace, list | tuple) and any(np.size(run) > 1 for run in trace[:100])


def check_runs(
    trace: Any, name: str, times: Any = None, max_gap: Any = None, causal: bool = False
) -> list[Run]:
    """Validate one trace, or a list of separate runs, and insert a NaN at each gap.

    With `causal`, whether a step is a gap does not depend on any later step.
    """
    if not is_run_list(trace):
        return [_check_run(trace, name, times, max_gap, causal)]
    if times is None:
        times = [None] * len(trace)
    if len(times) != len(trace):
        raise ValueError(f"{name} holds {len(trace)} runs, so times must hold one array for each.")
    return [
        _check_run(run, name, run_times, max_gap, causal)
        for run, run_times in zip(trace, times, strict=True)
    ]


def _check_run(trace: Any, name: str, times: Any, max_gap: Any, causal: bool) -> Run:
    values = to_float_array(trace, name)
    if values.shape[1:] == (1,):
        values = values[:, 0]
    if values.ndim != 1 or not values.size:
        raise ValueError(
            f"{name} must be one series of samples, or a list with one series for each run; "
            f"got shape {values.shape}."
        )
    index = getattr(trace, "index", None)
    if times is None and isinstance(index, pd.DatetimeIndex | pd.TimedeltaIndex):
        times = index
    if times is None:
        return Run(values, None, len(values))

    seconds = _check_times(times, len(values))
    steps = np.diff(seconds)
    limit: Any
    if max_gap is not None:
        limit = check_positive(max_gap, "max_gap")
    else:
        limit = _compute_causal_gap_limits(steps) if causal else _compute_gap_limit(steps)
    # Rounding in the times must not turn a step of exactly max_gap into a gap.
    after_gap = np.flatnonzero(steps > limit * (1 + 1e-6)) + 1
    if np.count_nonzero(steps == 0) > _MAX_REPEATED_SHARE * len(steps):
        seconds = _interpolate_coarse_times(seconds, after_gap)
    return Run(
        np.insert(values, after_gap, np.nan), np.insert(seconds, after_gap, np.nan), len(values)
    )


def _check_times(times: Any, n_samples: int) -> Float64Array:
    if np.shape(times) != (n_samples,):
        raise ValueError(
            f"times must hold one value for each of the {n_samples} samples; "
            f"got shape {np.shape(times)}."
        )
    timestamps = pd.Index(times)
    if isinstance(timestamps, pd.DatetimeIndex):
        timestamps = timestamps - timestamps[0]
    seconds = check_finite(timestamps, "times")
    is_ordered = np.diff(seconds, prepend=seconds[0]) >= 0
    check_elements(is_ordered, seconds, "times must not run backwards")
    return seconds


def _interpolate_coarse_times(seconds: Float64Array, after_gap: NDArray[np.intp]) -> Float64Array:
    """Space evenly the samples that share one coarse timestamp."""
    ticks, first, counts = np.unique(seconds, return_index=True, return_counts=True)
    if len(ticks) < 2:
        return seconds
    lengths = np.diff(ticks, append=np.inf)
    lengths[np.isin(first + counts, [*after_gap, len(seconds)])] = np.median(lengths[:-1])
    # Samples fill only the end of the first tick, and only the start of the last.
    steps = np.minimum(lengths / counts, lengths / np.median(counts))
    ticks[0] += lengths[0] - steps[0] * counts[0]
    tick_index = np.repeat(np.arange(len(ticks)), counts)
    return ticks[tick_index] + (np.arange(len(seconds)) - first[tick_index]) * steps[tick_index]


def _compute_causal_gap_limits(steps: Float64Array) -> Float64Array:
    limits = np.empty(len(steps))
    start = 0
    while start < len(steps):
        # A new limit at every step would take quadratic time.
        stop = 2 * start if start > _GAP_LIMIT_WARM_UP_STEPS else start + 1
        limits[start:stop] = _compute_gap_limit(steps[: start + 1])
        start = stop
    return limits


def _compute_gap_limit(steps: Float64Array) -> float:
    """Return the longest step that does not indicate a missing sample."""
    if np.isnan(median_step := compute_median_step(steps)):
        return np.inf
    # Missing samples only lengthen steps, so the short steps show the jitter and rounding alone.
    jitter = median_step - np.quantile(steps, 0.01)
    return float(1.5 * median_step + jitter)
