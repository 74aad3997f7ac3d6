"""A test of observed against expected failures, within the reliable duration."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import gammainc, gammaincc

from sksurvurc._checks import Float64Array
from sksurvurc.survival._protocols import HazardModel
from sksurvurc.traces import Durations

# This many failures detect an error of 50% in the hazard.
_MIN_EXPECTED_FAILURES = 30


class GoodnessOfFit(NamedTuple):
    """A one-sample log-rank test, confined to the span of the reliable duration.

    Attributes
    ----------
    ratio : float
        `observed` over `expected`: near 1 for a good fit, and above 1 if tau* is too long.
    p_value : float
        The two-sided Poisson probability of a count this far from `expected`.
    observed, expected : float
        Failures within the span. A resolution interval that crosses its edge counts in part.
    epsilon : float
        The failure probability whose span was tested: the requested one, or a larger one.
    """

    ratio: float
    p_value: float
    observed: float
    expected: float
    epsilon: float


def compute_goodness_of_fit(
    model: HazardModel,
    X: Float64Array | None,
    durations: Durations,
    weight: Float64Array,
    hazard: float,
    elapsed: float,
    period_indices: NDArray[np.intp] | None,
) -> GoodnessOfFit:
    entry = durations.seen_from()
    at_risk = float(weight @ ((durations.time > elapsed) & (entry <= elapsed)))
    hazard = max(hazard, min(_MIN_EXPECTED_FAILURES / max(at_risk, 1), 1))
    age = np.asarray(elapsed)
    end = elapsed + model._horizon_for(np.asarray(hazard), age, X)

    def compute_hazard_until(time: Float64Array) -> Float64Array:
        return model._hazard_within(np.clip(time, elapsed, end) - elapsed, age, X)

    start = durations.known_up_until()
    time = durations.time
    exposure = compute_hazard_until(start) - compute_hazard_until(entry)
    failures = 1.0 * (durations.event & (time > elapsed) & (time <= end))
    if durations.resolution is not None:
        # Within its resolution interval, a failure follows the model's distribution.
        with np.errstate(all="ignore"):
            start = np.minimum(start, end)
            interval_hazard = model._hazard_within(time - start, start, X)
            hazard_before = model._hazard_within(np.clip(elapsed, start, time) - start, start, X)
            hazard_inside = compute_hazard_until(time) - compute_hazard_until(start)
            share = np.exp(-hazard_before) * np.expm1(-hazard_inside) / np.expm1(-interval_hazard)
            failures = np.where(interval_hazard > 0, share, failures)
            exposure += np.where(
                interval_hazard > 0, share - hazard_inside / np.expm1(interval_hazard), 0
            )

    observed = float(weight @ failures)
    expected = float(weight @ exposure)
    if not expected > 0:
        raise ValueError(
            f"No period is under observation just after elapsed={elapsed:g}; the longest is "
            f"{time.max():g}. Pass more periods, or another elapsed."
        )
    dispersion = (
        1
        if period_indices is None
        else _estimate_dispersion(period_indices, weight * failures, weight * exposure)
    )
    count = observed / dispersion
    mean = expected / dispersion
    tail_probability = min(gammainc(count, mean), gammaincc(count + 1, mean))
    epsilon = float(-np.expm1(-hazard))
    return GoodnessOfFit(
        observed / expected, min(2 * float(tail_probability), 1), observed, expected, epsilon
    )


def _estimate_dispersion(
    period_indices: NDArray[np.intp], observed: Float64Array, expected: Float64Array
) -> float:
    """Return the count's variance over its mean. The rows of one period fail together."""
    if not observed.any():
        return len(period_indices) / (period_indices.max() + 1)
    residual = np.bincount(period_indices, observed - expected * (observed.sum() / expected.sum()))
    return max(float(residual @ residual / observed.sum()), 1)
