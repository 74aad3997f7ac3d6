"""Hazards that are known only at the observed failures."""

import numpy as np
from scipy.stats import poisson

from sksurvurc._checks import Float64Array, check_elements
from sksurvurc.metrics._kaplan_meier import KaplanMeier
from sksurvurc.survival._inversion import find_max_horizon
from sksurvurc.traces import Durations


class StepHazard:
    """A cumulative hazard that jumps to `hazards` at the failure times.

    Where failures are rounded up, each jump is linear over its resolution interval. The hazard is
    unknown past the longest period, so the link counts as failed there.
    """

    def __init__(
        self, kaplan_meier: KaplanMeier, hazards: Float64Array, durations: Durations
    ) -> None:
        times = kaplan_meier.times
        self._min_entry = durations.seen_from().min()
        self._at_risk = np.append(kaplan_meier.at_risk, kaplan_meier.at_risk[-1])
        starts = np.nextafter(times, 0)
        failed = durations.select(durations.event)
        np.minimum.at(starts, np.searchsorted(times, failed.time), failed.known_up_until())
        starts = np.maximum(starts, np.append(0, times[:-1]))
        # A Kaplan-Meier curve may end at zero. The hazard of that last interval is the largest that
        # a floating-point probability can represent.
        hazards = np.minimum(hazards, np.append(0, hazards[:-1]) + 40)
        self.times = np.append(times, durations.time.max())
        self._knots = np.append(np.column_stack([starts, times]), self.times[-1])
        self._values = np.repeat(np.append(0, hazards), 2)[1:]

    def __call__(self, time: Float64Array) -> Float64Array:
        return np.interp(time, self._knots, self._values, right=np.inf)

    def compute_horizon(self, hazard: Float64Array, elapsed: Float64Array) -> Float64Array:
        min_entry = self._min_entry
        end = self.times[-1]
        rule = f"elapsed must be an observed age, from {min_entry:g} to below {end:g}"
        hint = "Or use HybridSurvivalEstimator."
        check_elements((min_entry <= elapsed) & (elapsed < end), elapsed, rule, hint)
        # If the next jump alone exceeds the target hazard, tau* would extend up to it, and the
        # violation rate would far exceed epsilon. So tau* is the proportional share of that time.
        next_failure_time = self.times[np.searchsorted(self.times, elapsed, "right")]
        jump = np.maximum(self(next_failure_time) - self(elapsed), hazard)
        proportional_horizon = np.where(
            hazard < jump, (next_failure_time - elapsed) * hazard / jump, np.inf
        )
        return np.minimum(find_max_horizon(self, hazard, elapsed), proportional_horizon)

    def compute_count_interval(
        self, hazard: Float64Array, elapsed: Float64Array, confidence: float
    ) -> Float64Array:
        """Return the failure times that bound the true tau*, if their count is Poisson.

        If few failures are expected within tau*, the lower bound is zero. Resampling misses that.
        """
        at_risk = self._at_risk[np.searchsorted(self.times, elapsed, "right")]
        min_count, max_count = poisson.interval(confidence, hazard * at_risk)
        hazards = np.maximum([min_count - 0.5, max_count + 0.5], 0) / at_risk
        lower, upper = np.where(hazards > 0, find_max_horizon(self, hazards, elapsed), 0)
        # An upper bound that reaches the last failure needs more failures than were observed.
        is_bounded = elapsed + upper < self.times[-2] * (1 - 1e-9)
        return np.array([lower, np.where(is_bounded, upper, np.inf)])
