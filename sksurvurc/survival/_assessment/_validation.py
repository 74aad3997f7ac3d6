"""Scoring online predictions on the held-out periods."""

import warnings
from typing import NamedTuple

import numpy as np
from scipy.special import gammainc

from sksurvurc._checks import Float64Array
from sksurvurc.metrics import violation_rate
from sksurvurc.survival._assessment._result import HeldOutPeriods

_MIN_EXPECTED_VIOLATIONS = 10
_SIGNIFICANCE = 0.01


class Validation(NamedTuple):
    """`length_shortfall` is how many times longer the trace must be to validate epsilon."""

    n_periods: int
    violation_rate: float
    length_shortfall: float
    exceeds_epsilon: bool
    metric_warnings: list[str]


def validate_predictions(
    held_out: HeldOutPeriods, predictions: Float64Array, sample_period: float
) -> Validation:
    # Importing the outer loop loads Numba.
    from sksurvurc._outer_loop import BUDGET_RATE

    model, X, y = held_out
    with warnings.catch_warnings(record=True, action="always") as caught:
        rate = violation_rate(y, predictions, elapsed=model.elapsed)
    n_trials = float(np.count_nonzero(y.time > model.elapsed))
    if X is not None:
        # One failure violates the predictions of all the samples within one duration before it.
        n_trials *= sample_period / max(predictions.mean(), sample_period)
    expected_violations = n_trials * model.epsilon
    p_value = gammainc(rate * n_trials, BUDGET_RATE * expected_violations)
    return Validation(
        n_periods=len(y if X is None else np.unique(y.period)),
        violation_rate=rate,
        length_shortfall=_MIN_EXPECTED_VIOLATIONS / expected_violations,
        exceeds_epsilon=bool(rate > model.epsilon and p_value < _SIGNIFICANCE),
        metric_warnings=[str(warning.message) for warning in caught or ()],
    )
