"""Ties and heaping: failures at exactly one time, or near the multiples of one step."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from sksurvurc._checks import Float64Array
from sksurvurc.traces import Durations

# These are relative to the time. Failures this close are tied, unless they form a wider chain.
_TIE_TOLERANCE = 1e-4
_MAX_TIE_WIDTH = 1e-3
# A smaller resolution has no effect on the fit.
_MIN_RESOLUTION = 1e-2
_MIN_TIED_ROWS = 3

_BIN_COUNT = 4096
_PADDING = 4
# The mean cosine of the failures' phases. Above this, the times between the heaps are near empty.
_MIN_CONCENTRATION = 0.5
# Rayleigh's statistic. Over all candidate steps, its false positive rate is about 1e-5.
_MIN_RAYLEIGH_STATISTIC = 20
# A tau* that ends just past a large tie is violated by all of it, so ties get a resolution instead.
_MAX_TIED_PAIR_SHARE = 0.04


def infer_tie_resolution(durations: Durations, weight: Float64Array) -> Durations:
    """Treat tied failures as rounded up, from the time of the preceding failures.

    As exact times, they would give a flexible hazard a spike, and tau* would extend up to that
    spike. A given resolution, even zero, is not changed.
    """
    if durations.resolution is not None:
        return durations
    rows = np.flatnonzero(durations.event)
    rows = rows[durations.time[rows].argsort()]
    time = durations.time[rows]
    cumulative_weight = np.append(0, np.cumsum(weight[rows]))
    edges = np.append(np.flatnonzero(np.diff(time, prepend=0) > _TIE_TOLERANCE * time), len(time))
    first_time = time[edges[:-1]]
    last_time = time[edges[1:] - 1]
    tie_weight = np.diff(cumulative_weight[edges])
    # The resolution extends back to the previous tie, past isolated failures of far less weight.
    preceding_count = np.searchsorted(
        cumulative_weight, cumulative_weight[edges[:-1]] - tie_weight / 10 * (1 - 1e-9), "right"
    )
    tie_resolution = first_time - np.append(0, time)[preceding_count]
    is_tie = (tie_weight > _MIN_TIED_ROWS - 1e-6) & (
        last_time - first_time < _MAX_TIE_WIDTH * first_time
    )
    is_tie &= tie_resolution > _MIN_RESOLUTION * first_time
    if not is_tie.any():
        return durations
    resolution = np.zeros(len(weight))
    resolution[rows] = np.repeat(tie_resolution * is_tie, np.diff(edges))
    return durations._replace(resolution=resolution)


class Heaping(NamedTuple):
    """Heaps of failures `step` apart, as when a receiver holds each reading for a fixed time.

    A smooth hazard cannot follow them, and within a heap its violation rate would be several times
    epsilon. So time is flattened: within each step from `start` on, it advances as the empirical
    CDF of the failures' phases does. `cdf` holds its values at `phases`, both from 0 to 1, and it
    is estimated from `failure_count` failures. A `step` of zero is the identity map.
    """

    step: float = 0.0
    start: float = 0.0
    phases: Float64Array = np.array([0.0, 1.0])
    cdf: Float64Array = np.array([0.0, 1.0])
    failure_count: float = np.inf

    def flatten(self, time: Float64Array) -> Float64Array:
        origin = self._map_phases(np.zeros(()), self.phases, self.cdf)
        return self._map_phases(time, self.phases, self.cdf) - origin

    def compute_hazard_within(
        self,
        flat_query: Callable[[Float64Array, Float64Array], Float64Array],
        horizon: Float64Array,
        elapsed: Float64Array,
    ) -> Float64Array:
        """Query a model of flattened time for the hazard within a horizon in true time."""
        if not self.step:
            return flat_query(horizon, elapsed)
        age = self.flatten(elapsed)
        return flat_query(np.maximum(self.flatten(elapsed + horizon) - age, 0), age)

    def compute_horizon(
        self, flat_query: Callable[[Float64Array], Float64Array], elapsed: Float64Array
    ) -> Float64Array:
        """Query a model of flattened time for a horizon, and convert it to true time."""
        if not self.step:
            return flat_query(elapsed)
        end = self._map_phases(elapsed, self.phases, self.cdf) + flat_query(self.flatten(elapsed))
        return np.maximum(self._map_phases(end, self.cdf, self.phases) - elapsed, 0)

    def perturb_horizon(
        self, flat_horizon: Float64Array, flat_elapsed: Float64Array, noise: Float64Array
    ) -> Float64Array:
        """Add the sampling error of `cdf`, given standard normal `noise`."""
        if not self.step:
            return flat_horizon
        origin = self._map_phases(np.zeros(()), self.phases, self.cdf)
        start_share = (flat_elapsed + origin - self.start) / self.step % 1
        cell = self.cdf[1:-1].searchsorted(start_share, "right")
        step_count = flat_horizon / self.step
        share = step_count % 1
        # The share is binomial. Within one cell, it has the relative error of that cell.
        variance = share * (1 - share) * np.minimum(share / np.diff(self.cdf)[cell], 1)
        relative_error = np.nan_to_num(np.sqrt(variance / self.failure_count) / step_count)
        return flat_horizon * np.exp(np.minimum(relative_error, 1) * noise)

    def _map_phases(
        self, time: Float64Array, source_knots: Float64Array, target_knots: Float64Array
    ) -> Float64Array:
        phase, step_count = np.modf((time - self.start) / self.step)
        mapped = self.start + self.step * (
            step_count + np.interp(phase, source_knots, target_knots)
        )
        return np.where(time > self.start, mapped, time)


def fit_heaping(durations: Durations, weight: Float64Array) -> Heaping:
    """Detect and estimate heaping. Durations with a resolution, even zero, have none."""
    time = durations.time[durations.event]
    weight = weight[durations.event]
    max_time = 8 * np.exp(np.average(np.log(time), weights=weight))
    weight = weight[time < max_time]
    time = time[time < max_time]
    if durations.resolution is not None or not (
        step := max_time * _estimate_step(time / max_time, weight)
    ):
        return Heaping()
    steps = time / step
    steps -= np.angle(weight @ np.exp(2j * np.pi * steps)) / (2 * np.pi)
    if not _has_heaping(steps, weight):
        return Heaping()

    heap_index = np.rint(steps)
    step, offset = np.polyfit(heap_index, time / max_time, 1, w=np.sqrt(weight)) * max_time
    start = offset + step * (heap_index.min() - 0.5)
    # The knots are densest at the edges of a heap, where the CDF's curvature is highest.
    failure_count = weight.sum()
    cdf = np.sin(np.linspace(0, np.pi / 2, min(int(np.sqrt(failure_count) / 2), 64))) ** 2
    phases = np.quantile((time - start) / step % 1, cdf, weights=weight, method="inverted_cdf")
    # The gap between heaps gets the probability of one failure, and tied phases a nonzero width.
    cdf = np.concatenate([[0], (0.5 + cdf * failure_count) / (failure_count + 1), [1]])
    phases = np.concatenate([[0], phases, [1]])
    return Heaping(step, start, phases + 1e-6 * (cdf - phases), cdf, failure_count)


def _estimate_step(time: Float64Array, weight: Float64Array) -> float:
    """Estimate the step from the periodogram of times in [0, 1). Return 0 if it has no peak."""
    counts = np.bincount((time * _BIN_COUNT).astype(int), weight)
    spectrum = np.abs(np.fft.rfft(counts, _PADDING * _BIN_COUNT)) / weight.sum()
    inner = spectrum[1:-1]
    peaks = np.where((inner > spectrum[:-2]) & (inner >= spectrum[2:]), inner, 0)
    if peaks.max() < _MIN_CONCENTRATION:
        return 0.0
    # With narrow heaps, the harmonics are about as high as the fundamental.
    return _PADDING / (1 + int(np.argmax(peaks > 0.9 * peaks.max())))


def _has_heaping(steps: Float64Array, weight: Float64Array) -> bool:
    """Return whether these times concentrate near the integers, other than as exact ties."""
    heap_index = np.unique(np.rint(steps), return_inverse=True)[1]
    sizes = np.bincount(heap_index, weight)
    cosines = np.bincount(heap_index, weight * np.cos(2 * np.pi * steps))
    # Any two or three narrow modes lie near multiples of some step, so the others must show it.
    other_heaps = np.argsort(cosines)[:-3]
    other_weight = sizes[other_heaps].sum()
    resultant = cosines[other_heaps].sum()
    if resultant <= max(
        _MIN_CONCENTRATION * other_weight, np.sqrt(_MIN_RAYLEIGH_STATISTIC * other_weight)
    ):
        return False
    ties = np.bincount(np.unique(steps.round(4), return_inverse=True)[1], weight)
    tied_pair_count, pair_count = (size @ np.maximum(size - 1, 0) for size in (ties, sizes))
    return bool(tied_pair_count < _MAX_TIED_PAIR_SHARE * pair_count)
