"""The Kaplan-Meier estimate: ``S(t)`` is the product of ``1 - failed / at risk`` up to `t`."""

from typing import NamedTuple

import numpy as np

from sksurvurc._checks import Float64Array
from sksurvurc.traces import Durations


class KaplanMeier(NamedTuple):
    """At each distinct failure time: the weight that failed, and the weight at risk."""

    times: Float64Array
    failed: Float64Array
    at_risk: Float64Array

    def compute_failure_probability(self) -> Float64Array:
        return np.minimum(self.failed / self.at_risk, 1)

    def compute_censoring_weights(self) -> Float64Array:
        """Return the inverse probability of censoring weight at each failure time.

        A censored period passes its weight to those that outlast it. In this form the product is
        exactly 1 without censoring.
        """
        return np.cumprod(np.append(1, self._count_survivors()[:-1] / self.at_risk[1:]))

    def compute_survival(self) -> Float64Array:
        """Return `S` before the first failure time, and then after each."""
        return np.append(
            1, self.compute_censoring_weights() * self._count_survivors() / self.at_risk[:1]
        )

    def _count_survivors(self) -> Float64Array:
        return np.maximum(self.at_risk - self.failed, 0)

    def cumulative_hazard(self, time: Float64Array) -> Float64Array:
        """Return ``-log S(time)``, which is infinite once the last periods at risk have failed."""
        with np.errstate(divide="ignore"):
            return -np.log(self.compute_survival()[self.times.searchsorted(time, "right")])


def fit_kaplan_meier(durations: Durations, weight: Float64Array | None = None) -> KaplanMeier:
    """Allow for censoring and late entry. A rounded failure counts at its interval's end."""
    weight = np.ones(len(durations.time)) if weight is None else weight
    times = np.unique(durations.time[durations.event])

    def sum_by_time_index(time_index: np.ndarray, weight: Float64Array) -> Float64Array:
        return np.bincount(time_index, weight, len(times) + 1)[1:].astype(float)

    time_index = times.searchsorted(durations.time, "right")
    exits = sum_by_time_index(time_index, weight)
    if durations.entry is not None:
        exits -= sum_by_time_index(times.searchsorted(durations.entry, "right"), weight)
    failed = sum_by_time_index(time_index, weight * durations.event)
    return KaplanMeier(times, failed, exits[::-1].cumsum()[::-1])
