"""The recommended model: a penalised spline hazard that shrinks towards a Weibull hazard."""

from functools import partial

import numpy as np
from scipy.special import ndtri

from sksurvurc._batches import iter_row_batches
from sksurvurc._checks import Float64Array
from sksurvurc.survival._base import BaseSurvivalEstimator
from sksurvurc.survival._hybrid._laws import SplineGrid
from sksurvurc.survival._hybrid._likelihood import SplineLikelihood
from sksurvurc.survival._hybrid._posterior import fit_spline
from sksurvurc.survival._intervals import count_degrees_of_freedom
from sksurvurc.survival._weibull._initial_fit import (
    compress_rows,
    correct_shape_for_covariates,
    fit_initial_weibull,
)
from sksurvurc.traces import Durations

_DRAW_COUNT = 500
# The draws resolve at most this confidence. Beyond it, the interval is scaled as a normal one.
_MAX_DRAW_CONFIDENCE = 0.95


class HybridSurvivalEstimator(BaseSurvivalEstimator):
    """A smooth hazard that follows the data where they are dense, and is Weibull elsewhere.

    The log hazard is a spline in log time, on which a Weibull hazard is a straight line. A
    penalty on its curvature sets its flexibility, and is chosen by the marginal
    likelihood. Each covariate may stretch time, multiply the hazard, or both. The fit supports
    right censoring, late entry, a resolution and sample weights.

    The hazard is averaged over its uncertainty, so sparse data shorten tau*. Past the longest
    period, it is assumed not to decrease. Three or more failures at one time count as rounded up
    to it, unless the target has a `resolution`; one of zero means exact. Heaping near the
    multiples of one step gives a hazard that repeats with that step.

    Parameters
    ----------
    epsilon : float, default=1e-3
        The target failure probability.
    elapsed : float, default=0.0
        How long the link has been up, in the unit of the durations.

    Attributes
    ----------
    flexibility_ : float
        The effective number of parameters beyond Weibull's two. About 1 on Weibull data.
    uses_covariates_ : bool
        Whether any covariate varied in training, so that queries need ``X``.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> two_modes = rng.lognormal(rng.choice([-2, 0], 5000), 0.3)
    >>> model = HybridSurvivalEstimator(epsilon=0.01).fit(two_modes)
    >>> print(f"{model.reliable_duration():.3f} {np.quantile(two_modes, 0.01):.3f}")
    0.073 0.074
    """

    # The flexibility grows with the sample, so intervals narrow more slowly than 1 / sqrt(n).
    _narrowing_rate = 0.35
    _corrects_heaping = True

    def _fit(self, X: Float64Array | None, durations: Durations, weight: Float64Array) -> None:
        weibull, durations, self._heaping = fit_initial_weibull(X, durations, weight)
        rows = compress_rows(weibull, X, durations, weight)
        fit = fit_spline(SplineLikelihood(weibull, *rows))
        self._weibull = weibull
        self.flexibility_ = fit.degrees_of_freedom
        self._smooth = fit.smooth
        self._undersmoothed = fit.undersmoothed
        self._grid = SplineGrid(
            weibull,
            fit.basis.nodes[fit.basis.inner],
            fit.basis.values[fit.basis.inner],
            count_degrees_of_freedom(float(weight @ durations.event), rows[0].shape[1]),
        )
        self._law = self._grid.build_predictive_law(
            fit.smooth, correct_shape_for_covariates(weibull, *rows)
        )

    def _compute_plugin_hazard(self, time: Float64Array, X: Float64Array | None) -> Float64Array:
        return np.exp(self._weibull.compute_position(time, self._weibull.whiten(X)))

    def _cumulative_hazard(self, time: Float64Array, X: Float64Array | None) -> Float64Array:
        return self._hazard_within(time, np.zeros(()), X)

    def _hazard_within(
        self, horizon: Float64Array, elapsed: Float64Array, X: Float64Array | None
    ) -> Float64Array:
        query = partial(self._law.compute_hazard_within, x=self._weibull.whiten(X))
        return self._heaping.compute_hazard_within(query, horizon, elapsed)

    def _horizon_for(
        self, hazard: Float64Array, elapsed: Float64Array, X: Float64Array | None
    ) -> Float64Array:
        query = partial(self._law.compute_horizon, hazard, x=self._weibull.whiten(X))
        return self._heaping.compute_horizon(query, elapsed)

    def _horizon_interval(
        self, hazard: Float64Array, elapsed: Float64Array, X: Float64Array | None, confidence: float
    ) -> Float64Array:
        query = partial(self._compute_draw_quantiles, hazard, X=X, confidence=confidence)
        lower, upper = self._heaping.compute_horizon(query, elapsed)
        # The estimate averages over the uncertainty, and must lie inside too.
        estimate = self._horizon_for(hazard, elapsed, X)
        return np.array([np.fmin(lower, estimate), np.fmax(upper, estimate)])

    def _compute_draw_quantiles(
        self, hazard: Float64Array, elapsed: Float64Array, X: Float64Array | None, confidence: float
    ) -> Float64Array:
        draw_confidence = min(confidence, _MAX_DRAW_CONFIDENCE)
        width_factor = ndtri((1 - confidence) / 2) / ndtri((1 - draw_confidence) / 2)
        levels = (1 - draw_confidence) / 2, 0.5, (1 + draw_confidence) / 2
        bounds = np.full((2, len(hazard)), np.nan)
        # The interval is the union of three. The smooth fit flattens true peaks, and the
        # undersmoothed one follows noise. Uncentred draws are unbiased for the log rate at one age,
        # and centred draws for the integral of the rate.
        for posterior, centered in (
            (self._smooth, False),
            (self._undersmoothed, False),
            (self._undersmoothed, True),
        ):
            # A fixed seed makes the interval a function of the fit.
            rng = np.random.default_rng(0)
            with np.errstate(all="ignore"):
                laws = self._grid.draw_laws(posterior, rng, _DRAW_COUNT, centered=centered)
                heaping_noise = rng.standard_normal((_DRAW_COUNT, 1))
                for rows in iter_row_batches(len(hazard), _DRAW_COUNT):
                    x = self._weibull.whiten(None if X is None else X[rows])
                    draws = laws.compute_horizon(hazard[rows], elapsed[rows], x)
                    draws = self._heaping.perturb_horizon(draws, elapsed[rows], heaping_noise)
                    lower, median, upper = np.quantile(draws, levels, axis=0, method="nearest")
                    # This is NaN where the median is zero or infinite.
                    scaled_bounds = median * (np.array([lower, upper]) / median) ** width_factor
                    bounds[0, rows] = np.fmin(bounds[0, rows], np.fmin(lower, scaled_bounds[0]))
                    bounds[1, rows] = np.fmax(bounds[1, rows], np.fmax(upper, scaled_bounds[1]))
        return bounds
