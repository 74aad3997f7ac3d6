"""Held-out periods, weighted so that censoring and late entry bias no metric."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from sksurvurc._checks import (
    Float64Array,
    broadcast_to_rows,
    check_elements,
    check_non_negative,
    check_weights,
    to_float_array,
    to_scalar,
)
from sksurvurc.metrics._kaplan_meier import fit_kaplan_meier
from sksurvurc.traces import check_target


class Outcomes:
    """The periods that outlived `elapsed`, in order of the time that then remained.

    Attributes
    ----------
    rows : ndarray of shape (n_periods,)
        Their indices in `y_true`.
    tau, remaining, weight : ndarray of shape (n_periods,)
    resolution : ndarray of shape (n_periods,)
        A failure is uniform over this time before `remaining`. Zero for an exact time.
    mass : ndarray of shape (n_periods,)
        The Kaplan-Meier weight of each failure: a censored period has none, because its
        weight passes to the periods that outlast it.
    total : float
        The mass of the entire distribution, including what outlasts every period.
    observed_until : float
        The longest remaining time if a link was still up then, and otherwise infinity.
    """

    def __init__(
        self, y_true: Any, tau: ArrayLike, elapsed: float, sample_weight: ArrayLike | None
    ) -> None:
        durations = check_target(y_true)
        row_count = len(durations.time)
        tau = broadcast_to_rows(to_float_array(tau, "tau"), row_count, "tau")
        check_elements(tau >= 0, tau, "tau must not be negative or NaN")
        elapsed = to_scalar(check_non_negative(elapsed, "elapsed"), "elapsed")
        weight = check_weights(sample_weight, row_count)

        rows = np.flatnonzero((durations.time > elapsed) & (weight > 0))
        if not rows.size:
            raise ValueError(
                f"No period outlasts elapsed={elapsed:g}; the longest is "
                f"{durations.time.max():g}. Pass more periods, or a smaller elapsed."
            )
        rows = rows[np.argsort(durations.time[rows])]
        durations = durations.select(rows)
        weight = weight[rows]
        self.rows = rows
        self.tau = tau[rows]
        self.remaining = durations.time - elapsed
        full_resolution = durations.time - durations.known_up_until()
        self.resolution = np.minimum(full_resolution, self.remaining)
        # Of a resolution interval that contains elapsed, only the later part counts.
        is_truncated = self.resolution < full_resolution
        weight[is_truncated] *= self.resolution[is_truncated] / full_resolution[is_truncated]
        self.weight = weight

        is_new_time = np.diff(durations.time, prepend=0) > 0
        self._tie_index = np.cumsum(is_new_time) - 1
        estimate = fit_kaplan_meier(durations, weight)
        failed = durations.event
        self.mass = weight * failed
        failure_time_index = np.cumsum(np.diff(durations.time[failed], prepend=0) > 0) - 1
        self.mass[failed] *= estimate.compute_censoring_weights()[failure_time_index]
        self.total = float(estimate.at_risk[0]) if failed.any() else 1.0
        all_failed = durations.event[self._tie_index == self._tie_index[-1]].all()
        self.observed_until = np.inf if all_failed else float(self.remaining[-1])

    def compute_violated_share(self, tau: Float64Array) -> Float64Array:
        """Return the share of each failure that comes strictly before `tau`."""
        overshoot = tau - self.remaining
        share = np.divide(
            overshoot,
            self.resolution,
            out=np.zeros(len(self.resolution)),
            where=self.resolution > 0,
        )
        return np.where(self.resolution > 0, np.clip(1 + share, 0, 1), overshoot > 0)

    def compute_violated_mass(self) -> Float64Array:
        """Return each period's expected mass of violations of `tau`.

        The periods that are censored at the end of observation hold the mass that outlasts it. From
        there on, they fail at the mean hazard rate (Brown, Hollander and Korwar, 1974).
        """
        violated_mass = self.mass * self.compute_violated_share(self.tau)
        survival = 1 - self.mass.sum() / self.total
        if self.observed_until < np.inf and 0 < survival < 1:
            final_weight = self.weight * (self._tie_index == self._tie_index[-1]) * (self.mass == 0)
            excess = np.maximum(self.tau / self.observed_until - 1, 0)
            tail_mass = self.total * survival * final_weight / final_weight.sum()
            violated_mass += tail_mass * (1 - survival**excess)
        return violated_mass

    def compute_share_below_quantile(self, epsilon: float) -> Float64Array:
        """Return the share of each failure that lies below the `epsilon` quantile."""
        tied_mass = np.bincount(self._tie_index, self.mass)
        mass_below = np.clip(
            epsilon * self.total - (np.cumsum(tied_mass) - tied_mass), 0, tied_mass
        )
        return np.divide(mass_below, tied_mass, out=np.zeros_like(mass_below), where=tied_mass > 0)[
            self._tie_index
        ]
