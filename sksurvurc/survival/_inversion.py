"""Queries that invert or integrate a cumulative hazard numerically."""

from collections.abc import Callable

import numpy as np

from sksurvurc._batches import iter_row_batches
from sksurvurc._checks import Float64Array, check_elements
from sksurvurc.survival._protocols import HazardModel

CumulativeHazard = Callable[[Float64Array], Float64Array]

_ELAPSED_ERROR_MESSAGE = (
    "elapsed is too far past the training data for this model",
    "Pass a smaller elapsed, or use HybridSurvivalEstimator.",
)
# A moment's integral is split where these hazards have accumulated, so that its pieces follow the
# mass of the distribution in any unit. Before the first, the survival probability counts as 1.
_SPLIT_HAZARDS = np.concatenate([np.geomspace(1e-9, 0.05, 12, False), np.geomspace(0.05, 700, 53)])
_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(8)


def compute_hazard_increment(
    cumulative_hazard: CumulativeHazard, horizon: Float64Array, elapsed: Float64Array
) -> Float64Array:
    past_hazard = cumulative_hazard(elapsed)
    check_elements(past_hazard < 1e12, elapsed, *_ELAPSED_ERROR_MESSAGE)
    return np.maximum(cumulative_hazard(elapsed + horizon) - past_hazard, 0)


def find_max_horizon(
    cumulative_hazard: CumulativeHazard, hazard: Float64Array, elapsed: Float64Array
) -> Float64Array:
    with np.errstate(over="ignore", invalid="ignore"):
        past_hazard = cumulative_hazard(elapsed)
        # Beyond this limit, the target hazard is below the rounding error of the sum.
        check_elements(
            past_hazard * 1e-14 < np.maximum(hazard, 1e-12), elapsed, *_ELAPSED_ERROR_MESSAGE
        )
        # Positive floats sort as their bits do. Choosing the bits from the top is therefore a
        # bisection that needs no bracket, and so no knowledge of the unit of time.
        bits = np.zeros((), np.int64)
        for bit_index in range(62, -1, -1):
            trial = np.asarray(bits | (1 << bit_index))
            is_within = cumulative_hazard(elapsed + trial.view(np.float64)) - past_hazard <= hazard
            bits = np.where(is_within, trial, bits)
    # Remove the part of the horizon that rounding loses in the sum.
    return elapsed + bits.view(np.float64) - elapsed


def compute_remaining_moment(
    model: HazardModel, order: Float64Array, elapsed: Float64Array, X: Float64Array | None
) -> Float64Array:
    """``E[tau**N | t] = N * integral of tau**(N - 1) (1 - Z_t(tau))``.

    That is eq. 10 with its missing factor ``N``. For the Weibull model it equals the expansion of
    eq. 9, whose terms overflow and cancel at large ``t``. Here nothing is subtracted.
    """
    moment = np.empty(len(order))
    for rows in iter_row_batches(len(order), len(_SPLIT_HAZARDS) * len(_NODES)):
        power = order[rows]
        age = elapsed[rows]
        covariates = None if X is None else X[rows]
        split_times = model._horizon_for(_SPLIT_HAZARDS[:, None], age, covariates)
        with np.errstate(over="ignore", invalid="ignore"):
            log_split_times = np.log(np.clip(split_times, 1e-300, 1e300))
            half_width = np.diff(log_split_times, axis=0) / 2
            log_tau = log_split_times[:-1] + half_width * (1 + _NODES[:, None, None])
            hazard = model._hazard_within(np.exp(log_tau), age, covariates)
            pieces = (
                power * half_width * np.tensordot(_WEIGHTS, np.exp(power * log_tau - hazard), 1)
            )
            total = split_times[0] ** power + pieces.sum(axis=0)
        # If the last piece still contributes, the tail is too heavy for the moment to exist.
        last_piece = pieces[(half_width > 0).cumsum(axis=0).argmax(axis=0), np.arange(len(total))]
        is_infinite = (
            (last_piece > 1e-3 * total)
            & (split_times[-1] > split_times[-2])
            & (hazard[-1, -1] > 30)
        )
        is_infinite |= ~np.isfinite(total) | np.isinf(split_times[_SPLIT_HAZARDS < 30][-1])
        moment[rows] = np.where(is_infinite, np.inf, total)
    return moment
