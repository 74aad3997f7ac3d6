"""Parts of a confidence interval on tau* that apply to any model: refits and small samples."""

from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri, stdtrit

from sksurvurc._checks import Float64Array
from sksurvurc._warnings import suppress_thread_warnings
from sksurvurc.survival._numerics import fit_whitening
from sksurvurc.traces import Durations

_HALF_SAMPLE_COUNT = 30
_MIN_REFIT_COUNT = 20


class TrainingData(NamedTuple):
    """The validated rows of a fit."""

    X: Float64Array | None
    durations: Durations
    weight: Float64Array


def compute_half_sample_interval(
    estimate: Float64Array,
    compute_refit_estimate: Callable[[TrainingData], Float64Array],
    training: TrainingData,
    confidence: float,
) -> Float64Array:
    """Bound a positive `estimate` by refits to random halves. Return shape (2, n_queries).

    A half-sample estimate varies about the full-sample one as that varies about the true value.
    Unlike bootstrap samples, halves have no repeated rows, which a flexible model would overfit.
    If too few halves can be fitted, the bounds are zero and infinity.
    """
    X, durations, weight = training
    # A fixed seed gives every call the same halves.
    rng = np.random.default_rng(0)
    # A weight counts as that many rows, each of which is selected independently.
    copy_count = np.ceil(weight).astype(int)
    log_ratios = []
    for _ in range(_HALF_SAMPLE_COUNT):
        half_weight = rng.binomial(copy_count, 0.5) * weight / copy_count
        rows = half_weight > 0
        half = TrainingData(
            None if X is None else X[rows], durations.select(rows), half_weight[rows]
        )
        with suppress(ValueError), suppress_thread_warnings():
            if rows.sum() > 1 and half.durations.event.any():
                log_ratios.append(np.log(compute_refit_estimate(half) / estimate))
    unknown_bounds = np.tile([[0.0], [np.inf]], len(estimate))
    if len(log_ratios) < _MIN_REFIT_COUNT:
        return unknown_bounds
    # The variance has the error of the random halves, and that of a sample of half the failures.
    degrees_of_freedom = 1 / (1 / len(log_ratios) + 2 / (weight @ durations.event))
    quantile = stdtrit(degrees_of_freedom, (1 + confidence) / 2)
    with np.errstate(over="ignore", invalid="ignore"):
        log_half_width = quantile * np.sqrt(np.mean(np.square(log_ratios), axis=0))
        # A bias of order 1 / n doubles in the halves. The bound on the opposite side allows for it.
        bias = np.mean(log_ratios, axis=0)
        log_bounds = [-log_half_width - bias.clip(min=0), log_half_width - bias.clip(max=0)]
        bounds = estimate * np.exp(log_bounds)
    return np.where(np.isfinite(log_half_width), bounds, unknown_bounds)


def count_degrees_of_freedom(failure_count: float, covariate_count: int) -> float:
    """Return the degrees of freedom that the location parameters leave to estimate the shape."""
    return max(failure_count - 1 - covariate_count, 0.5)


def compute_shape_ratio(training: TrainingData, confidence: float) -> float:
    """Return the ratio of an asymptotic interval's width to that of Student's exact one.

    A fit to few failures underestimates the dispersion of log time, and ignores the error of that
    estimate. Multiplying the Weibull shape by this ratio allows for both.
    """
    X, durations, weight = training
    failure_count = float(weight @ durations.event)
    covariate_count = 0 if X is None else fit_whitening(X, weight).basis.shape[1]
    degrees_of_freedom = count_degrees_of_freedom(failure_count, covariate_count)
    level = (1 + confidence) / 2
    bias = np.sqrt(min(degrees_of_freedom / failure_count, 1))
    return float(bias * ndtri(level) / stdtrit(degrees_of_freedom, level))


def flatten_hazard(
    hazard: Float64Array, past_hazard: Float64Array, shape_ratio: float, training: TrainingData
) -> Float64Array:
    """Return the model's hazard over the horizon in which a flatter model accumulates `hazard`.

    The flatter model is ``pivot * (H / pivot)**shape_ratio``, and `past_hazard` is ``H(elapsed)``.
    The pivot is where the data determine ``H`` best: the median, or the end of observation if
    fewer than half of the periods failed.
    """
    failed_share = np.average(training.durations.event, weights=training.weight)
    pivot = -np.log1p(-min(failed_share, 0.5))
    with np.errstate(all="ignore"):
        flat_past_hazard = pivot * (past_hazard / pivot) ** shape_ratio
        log_end_hazard = np.log(pivot) + np.log((flat_past_hazard + hazard) / pivot) / shape_ratio
        # The share of H(end) that accumulates after elapsed, in a form that does not cancel.
        share = -np.expm1(-np.log1p(hazard / flat_past_hazard) / shape_ratio)
        return np.clip(np.exp(log_end_hazard) * share, 1e-300, 700)
