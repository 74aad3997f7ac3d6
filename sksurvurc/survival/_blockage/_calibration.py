"""Calibrating a learner's raw hazard on later periods.

A row's Cox-Snell residual is its raw cumulative hazard at the end of its period. In each group of
rows, the Kaplan-Meier estimate of the residuals maps raw to calibrated cumulative hazard. Its
variance comes from blocks of consecutive periods, since their rows are correlated.

Bounds are those of a weighted sum of Poisson counts: a gamma distribution with the estimate's mean
and variance. The upper bound includes a pseudo-event: one more period, which fails abruptly. It
dominates when periods are few, and so shortens the reliable duration.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, logit, ndtr, ndtri

from sksurvurc._batches import iter_row_batches
from sksurvurc._checks import BoolArray, Float64Array
from sksurvurc.metrics._gamma import compute_gamma_quantile
from sksurvurc.metrics._kaplan_meier import fit_kaplan_meier
from sksurvurc.survival._blockage._curves import (
    HazardCorrection,
    compute_mean_raw_times,
    compute_ranks_and_residuals,
)
from sksurvurc.survival._blockage._learners import UncalibratedModel
from sksurvurc.traces import Durations

_PERIODS_PER_GROUP = 200
_MAX_GROUPS = 5
_CONFIDENCE = 0.95
_MAX_BLOCKS = 200
_N_KNOTS = 60
_MAX_KNOT_QUANTILE = 0.98
_ROWS_FOR_MEAN_TIME = 200


class Calibration(NamedTuple):
    """For each group and knot: the estimate, its variance, and the hazard of a pseudo-event."""

    boundaries: Float64Array
    raw_hazard: Float64Array
    hazard: Float64Array
    variance: Float64Array
    pseudo_event_hazard: Float64Array

    def compute_correction(self, pool_groups: bool) -> HazardCorrection:
        """Return an upper confidence bound over all groups, whose errors are independent.

        `pool_groups` means that raw hazards are comparable between groups.
        """
        n_groups = len(self.raw_hazard)
        bound = self.compute_upper_bound(ndtr(ndtri(_CONFIDENCE) / np.sqrt(n_groups)), 1 / n_groups)
        if not pool_groups:
            return bound
        # A hazard far below the other groups' does not survive a small change in the signal.
        tables = zip(self.raw_hazard, self.hazard, strict=True)
        pooled = np.mean([np.interp(self.raw_hazard, *table, left=0) for table in tables], axis=0)
        return bound._replace(calibrated_hazard=np.maximum(bound.calibrated_hazard, pooled / 2))

    def compute_upper_bound(
        self, confidence: float, n_pseudo_events: float = 1
    ) -> HazardCorrection:
        added_hazard = n_pseudo_events * self.pseudo_event_hazard
        return self._compute_bound(
            self.hazard + added_hazard, self.variance + added_hazard**2, confidence
        )

    def compute_lower_bound(self, confidence: float) -> HazardCorrection:
        return self._compute_bound(self.hazard, self.variance, 1 - confidence)

    def _compute_bound(
        self, mean: Float64Array, variance: Float64Array, probability: float
    ) -> HazardCorrection:
        hazards = compute_gamma_quantile(mean, variance, probability).clip(1e-100)
        return HazardCorrection(
            self.boundaries, self.raw_hazard, np.maximum.accumulate(hazards, axis=1)
        )


def fit_calibration(
    model: UncalibratedModel,
    X: Float64Array,
    rows: NDArray[np.intp],
    durations: Durations,
    period: NDArray[np.intp],
) -> Calibration:
    """Calibrate on ``X[rows]``. `durations` and `period` describe only those rows."""
    time = durations.time
    event = durations.event
    rank, residual = result = np.empty((2, len(rows)))
    for batch in iter_row_batches(len(rows), X.shape[1]):
        result[:, batch] = compute_ranks_and_residuals(
            model.predict_curves(X[rows[batch]]), time[batch]
        )

    period = (np.bincount(period) > 0).cumsum()[period] - 1
    lengths = np.zeros(period.max() + 1)
    np.maximum.at(lengths, period, time)
    block = period * min(len(lengths), _MAX_BLOCKS) // len(lengths)
    boundaries = _find_group_boundaries(
        rank, np.clip(len(lengths) // _PERIODS_PER_GROUP, 1, _MAX_GROUPS)
    )
    group = boundaries.searchsorted(rank)
    tables = []
    for group_index in range(len(boundaries) + 1):
        members = np.flatnonzero(group == group_index)
        raw_hazard, hazard, variance = _estimate_hazard(
            residual[members], event[members], block[members]
        )
        sampled_rows = rows[members[:: len(members) // _ROWS_FOR_MEAN_TIME + 1]]
        # An abrupt failure violates the reliable duration of every row that extends past it.
        n_violations = (
            1
            + len(rows)
            * compute_mean_raw_times(model.predict_curves(X[sampled_rows]), raw_hazard)
            / lengths.sum()
        )
        tables.append([raw_hazard, hazard, variance, n_violations / len(members)])
    return Calibration(boundaries, *np.stack(tables, axis=1))


def _find_group_boundaries(rank: Float64Array, n_groups: int) -> Float64Array:
    """Return quantiles, placed between two ranks so that rounding changes no row's group."""
    quantiles = np.unique(np.quantile(rank, np.arange(1, n_groups) / n_groups, method="lower"))
    above = [rank[rank > quantile * (1 + 1e-6)] for quantile in quantiles]
    return np.unique([ranks.min() * (1 - 5e-7) for ranks in above if ranks.size])


def _estimate_hazard(
    residual: Float64Array, event: BoolArray, block: NDArray[np.intp]
) -> tuple[Float64Array, Float64Array, Float64Array]:
    """Return knots, dense among low residuals, and the cumulative hazard and variance there."""
    probabilities = expit(
        np.linspace(-np.log(len(residual)) - 1, logit(_MAX_KNOT_QUANTILE), _N_KNOTS)
    )
    order = residual.argsort()
    residual = residual[order]
    event = event[order]
    block = block[order]
    # Rows that are censored at once carry no information about the first failure.
    first_failure = residual[event].min(initial=residual[len(residual) // 2])
    knots = np.maximum(residual[(probabilities * len(residual)).astype(int)], first_failure)
    # A last row that never fails keeps the hazard finite.
    padded = Durations(np.append(event, False), np.append(residual, np.inf))
    limits = knots * (1 + 1e-9)
    hazard = fit_kaplan_meier(padded).cumulative_hazard(limits)

    # One more cell holds the rows that outlast every knot.
    shape = int(block.max()) + 1, _N_KNOTS + 1
    cell = block * shape[1] + limits.searchsorted(residual)
    ended, failed = (np.bincount(cell, w, math.prod(shape)).reshape(shape) for w in (None, event))
    at_risk = ended[:, ::-1].cumsum(axis=1)[:, :0:-1]
    failed = failed[:, :-1]
    # Each block's share of a cell's failures, less its share of the rows at risk there.
    excess = failed / failed.sum(axis=0).clip(1) - at_risk / at_risk.sum(axis=0).clip(1)
    influence = (excess * np.diff(hazard, prepend=0)).cumsum(axis=1)
    return knots, hazard, (influence**2).sum(axis=0)
