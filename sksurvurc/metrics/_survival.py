"""Metrics of reliable durations on held-out periods.

Every metric uses the time that remained after `elapsed`, in the periods that outlived it.
A failure strictly before `tau` is a violation. Censoring and late entry are assumed
to be independent of the covariates, as well as of the durations.
"""

import warnings
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from sksurvurc._checks import Float64Array, check_finite, check_probability, to_scalar
from sksurvurc.metrics._gamma import compute_block_interval
from sksurvurc.metrics._outcomes import Outcomes

_BLOCK_COUNT = 32


def violation_rate(
    y_true: Any, tau: ArrayLike, *, elapsed: float = 0.0, sample_weight: ArrayLike | None = None
) -> float:
    """Return the share of periods that failed before `tau`, for comparison with epsilon.

    The weight of a censored period passes to the periods that outlast it, as in the Kaplan-Meier
    estimate. Where `tau` extends past the end of all observation, its violations are extrapolated
    at the mean hazard rate, with a warning.

    Parameters
    ----------
    y_true : array-like of shape (n_periods,)
        Total durations, or a target from ``make_target`` or ``link_durations``.
    tau : float or array-like of shape (n_periods,)
        The reliable duration after `elapsed`.
    elapsed : float, default=0.0
    sample_weight : array-like of shape (n_periods,), optional

    Returns
    -------
    float

    Examples
    --------
    >>> violation_rate([1, 2, 3, 4, 5], tau=1.5, elapsed=1)
    0.25
    """
    outcomes = Outcomes(y_true, tau, elapsed, sample_weight)
    if outcomes.tau.max() > outcomes.observed_until:
        warnings.warn(
            f"Observation ends {outcomes.observed_until:g} after elapsed, with links still up, "
            "and tau extends past it. Violations there are extrapolated at a constant "
            "hazard rate, so the true rate may be higher or lower.",
            stacklevel=2,
        )
    return float(outcomes.compute_violated_mass().sum() / outcomes.total)


def compute_violation_interval(
    y_true: Any, tau: ArrayLike, *, elapsed: float = 0.0
) -> tuple[float, float]:
    """Return 95% bounds on :func:`violation_rate`. Consecutive rows may be correlated."""
    outcomes = Outcomes(y_true, tau, elapsed, None)
    row_count = len(outcomes.rows)
    block = outcomes.rows.argsort().argsort() * _BLOCK_COUNT // row_count
    failures = outcomes.compute_violated_mass() * row_count / outcomes.total
    failed, sizes = (np.bincount(block, weights).astype(float) for weights in (failures, None))
    return compute_block_interval(failed, sizes, 0.95)


def blocking_f1_score(
    y_true: Any,
    tau: ArrayLike,
    *,
    epsilon: float,
    elapsed: float = 0.0,
    sample_weight: ArrayLike | None = None,
) -> float:
    """Return the survival paper's F1 score between violations and the shortest periods.

    The positives are the shortest `epsilon` of the remaining times, and a period is detected
    if it fails before `tau`. ``F1 = 2 TP / (2 TP + FP + FN)``.

    - Ties: the positives are exactly `epsilon` of the weight. Periods tied at the boundary
      share the remaining weight, so the order of the rows never matters.
    - Censoring: a censored period is neither positive nor detected. Its weight passes to the
      periods that outlast it, as in the Kaplan-Meier estimate.

    F1 scores twice the target outage the same as half of it. Use it with
    :func:`violation_rate`, whose parameters it shares.

    Parameters
    ----------
    y_true : array-like of shape (n_periods,)
    tau : float or array-like of shape (n_periods,)
    epsilon : float
    elapsed : float, default=0.0
    sample_weight : array-like of shape (n_periods,), optional

    Returns
    -------
    float
        From 0 to 1, the best.

    Examples
    --------
    >>> blocking_f1_score(range(1, 101), tau=30.5, epsilon=0.1)
    0.5
    """
    epsilon = to_scalar(check_probability(epsilon, "epsilon"), "epsilon")
    outcomes = Outcomes(y_true, tau, elapsed, sample_weight)
    detected = outcomes.compute_violated_share(outcomes.tau)
    true_positives = outcomes.mass @ np.minimum(
        detected, outcomes.compute_share_below_quantile(epsilon)
    )
    return float(2 * true_positives / (outcomes.mass @ detected + epsilon * outcomes.total))


def pinball_skill_score(
    y_true: Any,
    tau: ArrayLike,
    *,
    epsilon: float,
    elapsed: float = 0.0,
    sample_weight: ArrayLike | None = None,
) -> float:
    """``1 - loss(tau) / loss(best constant)``, for the pinball loss at level `epsilon`.

    The true quantile has the best expected score, and the unit of time cancels. Without
    censoring this is scikit-learn's ``d2_pinball_score`` on the remaining times. The parameters
    are those of :func:`blocking_f1_score`.

    Returns
    -------
    float
        At most 1. Zero equals the best constant in hindsight, so a model without covariates
        scores at or just below zero.

    Examples
    --------
    >>> pinball_skill_score([1, 2, 3, 4], tau=[1, 2, 3, 4], epsilon=0.25)
    1.0
    """
    epsilon = to_scalar(check_probability(epsilon, "epsilon"), "epsilon")
    outcomes = Outcomes(y_true, check_finite(tau, "tau"), elapsed, sample_weight)
    remaining = outcomes.remaining
    resolution = outcomes.resolution
    mass = outcomes.mass / outcomes.total
    max_remaining = remaining[-1]
    mean_remaining = mass @ (remaining - resolution / 2) + (1 - mass.sum()) * max_remaining

    def compute_loss(tau: Float64Array) -> float:
        # Past the end of observation tau and the durations are both truncated. The true quantile,
        # truncated likewise, still has the minimum loss.
        tau = np.minimum(tau, outcomes.observed_until)
        # The pinball loss is epsilon (R - tau) + max(tau - R, 0).
        overshoot = (
            np.maximum(tau - remaining, 0)
            + outcomes.compute_violated_share(tau) ** 2 * resolution / 2
        )
        mean_tau = np.average(tau, weights=outcomes.weight)
        return float(epsilon * (mean_remaining - mean_tau) + mass @ overshoot)

    share = outcomes.compute_share_below_quantile(epsilon)
    quantile = (
        (remaining - (1 - share) * resolution)[share > 0].max()
        if mass.sum() >= epsilon
        else max_remaining
    )
    achieved_loss = compute_loss(outcomes.tau)
    reference_loss = compute_loss(np.full(len(remaining), quantile))
    # Where every period is equally long the best constant is perfect: scale by that length.
    if reference_loss <= 1e-12 * epsilon * max_remaining:
        return -achieved_loss / float(epsilon * max_remaining)
    return 1 - achieved_loss / reference_loss
