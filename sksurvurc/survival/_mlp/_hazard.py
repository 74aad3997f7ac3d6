"""The MLP's default objective: a network that corrects a Weibull hazard, cell by cell in time.

The correction is a positive factor, so the failure probability starts at zero and only rises.
"""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from sksurvurc._batches import iter_row_batches
from sksurvurc._checks import Float64Array
from sksurvurc._neural import evaluate
from sksurvurc.survival._heaping import Heaping
from sksurvurc.survival._mlp._networks import CensoredLoss, HazardNetwork, train_by_lbfgs
from sksurvurc.survival._weibull._estimator import WeibullSurvivalEstimator
from sksurvurc.survival._weibull._initial_fit import (
    compress_rows,
    compute_nodes,
    correct_shape_for_covariates,
    fit_initial_weibull,
)
from sksurvurc.traces import Durations

_CELL_COUNT = 52
# Further cells, this far before the first failure, let the network extrapolate its trend.
_LEFT_TAIL_DISTANCES = np.geomspace(12, 0.25, 12)
# An exact failure is an interval with this hazard, since log(1 - exp(-u)) is then log(u).
_EXACT_INTERVAL_HAZARD = 1e-14


class CorrectedWeibull(NamedTuple):
    """A trained network. Its cells are spans of the Weibull model's cumulative hazard."""

    module: Any
    n_iter: int
    weibull: WeibullSurvivalEstimator
    edges: Float64Array
    heaping: Heaping

    def _iter_remaining_cells(self, elapsed: Float64Array, X: Float64Array | None) -> Any:
        """Yield each cell's factor, and the Weibull hazard that remains in it after `elapsed`."""
        covariates = self.weibull._weibull.whiten(X)
        factors = np.exp(evaluate(self.module, np.atleast_2d(covariates))).T
        past_hazard = np.minimum(self.weibull._cumulative_hazard(elapsed, X), 1e300)
        for factor, start, stop in zip(factors, self.edges, self.edges[1:], strict=False):
            cell_hazard = np.maximum(stop - np.maximum(start, past_hazard), 0)
            yield factor[0] if X is None else factor, cell_hazard

    def compute_hazard_within(
        self, horizon: Float64Array, elapsed: Float64Array, X: Float64Array | None
    ) -> Float64Array:
        return self.heaping.compute_hazard_within(
            partial(self._compute_flat_hazard, X=X), horizon, elapsed
        )

    def compute_horizon(
        self, hazard: Float64Array, elapsed: Float64Array, X: Float64Array | None
    ) -> Float64Array:
        return self.heaping.compute_horizon(
            partial(self._compute_flat_horizon, hazard, X=X), elapsed
        )

    def _compute_flat_hazard(
        self, horizon: Float64Array, elapsed: Float64Array, X: Float64Array | None
    ) -> Float64Array:
        remaining_hazard = np.minimum(self.weibull._hazard_within(horizon, elapsed, X), 1e290)
        hazard = 0.0
        for factor, cell_hazard in self._iter_remaining_cells(elapsed, X):
            consumed_hazard = np.minimum(remaining_hazard, cell_hazard)
            remaining_hazard = remaining_hazard - consumed_hazard
            hazard = hazard + factor * consumed_hazard
        return np.asarray(hazard)

    def _compute_flat_horizon(
        self, hazard: Float64Array, elapsed: Float64Array, X: Float64Array | None
    ) -> Float64Array:
        weibull_hazard = np.zeros(())
        for factor, cell_hazard in self._iter_remaining_cells(elapsed, X):
            consumed_hazard = np.minimum(hazard, factor * cell_hazard)
            hazard = hazard - consumed_hazard
            weibull_hazard = weibull_hazard + consumed_hazard / factor
        return self.weibull._horizon_for(weibull_hazard, elapsed, X)


def fit_corrected_weibull(
    X: Float64Array | None,
    durations: Durations,
    weight: Float64Array,
    hidden_sizes: Any,
    **options: Any,
) -> CorrectedWeibull:
    fit, durations, heaping = fit_initial_weibull(X, durations, weight)
    covariates, durations, weight = compress_rows(fit, X, durations, weight)
    weibull = WeibullSurvivalEstimator()
    weibull._set_parameters_from_fit(
        correct_shape_for_covariates(fit, covariates, durations, weight)
    )
    times = durations.seen_from(), durations.known_up_until(), durations.time
    position = fit.compute_position(np.array(times), covariates)
    failure_weight = weight * durations.event

    nodes, _ = compute_nodes(position[1:].ravel(), np.tile(failure_weight, 2), _CELL_COUNT)
    edges = np.concatenate([nodes[0] - _LEFT_TAIL_DISTANCES, nodes])
    midpoints = (edges[1:] + edges[:-1]) / 2
    bounds = np.concatenate([[0], np.exp(edges[1:-1]), [np.inf]])
    # A cell's rank resolves the dense range, and its position gives the trend of each tail.
    rank = np.clip(np.arange(len(midpoints)) - len(_LEFT_TAIL_DISTANCES), 0, None) / _CELL_COUNT
    cells = np.column_stack([8 * rank - 4, (midpoints - np.median(midpoints)) / 2, rank**0])

    target = np.empty((len(weight), 2 * len(cells) + 3), np.float32)
    for rows in iter_row_batches(len(weight), len(cells)):
        entry_hazard, start_hazard, end_hazard = np.exp(position[:, rows, None])
        interval_hazard = np.diff(np.clip(bounds, start_hazard, end_hazard))
        contains_end = (bounds[:-1] <= end_hazard) & (end_hazard < bounds[1:])
        interval_hazard = np.where(
            end_hazard - start_hazard > _EXACT_INTERVAL_HAZARD,
            interval_hazard,
            _EXACT_INTERVAL_HAZARD * contains_end,
        )
        totals = weight[rows], failure_weight[rows], interval_hazard.sum(axis=1)
        past_hazard = np.diff(np.clip(bounds, entry_hazard, start_hazard))
        target[rows] = np.column_stack([past_hazard, interval_hazard, *totals])
    module, n_iter = train_by_lbfgs(
        HazardNetwork,
        covariates,
        target,
        criterion=CensoredLoss,
        module__cells=cells,
        module__covariate_count=covariates.shape[1],
        module__hidden_sizes=hidden_sizes,
        **options,
    )
    return CorrectedWeibull(module, n_iter, weibull, bounds, heaping)
