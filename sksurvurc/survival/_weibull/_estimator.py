"""The Weibull model of connected periods."""

import numpy as np
from scipy.special import exprel
from sklearn.utils.validation import check_is_fitted

from sksurvurc._checks import Float64Array, check_probability, to_scalar
from sksurvurc.survival._base import BaseSurvivalEstimator
from sksurvurc.survival._weibull._likelihood import WeibullFit, fit_weibull
from sksurvurc.survival._weibull._profile import LikelihoodRegion
from sksurvurc.traces import Durations


class WeibullSurvivalEstimator(BaseSurvivalEstimator):
    """Weibull durations, fitted by maximum likelihood.

    ``F(t) = 1 - exp(-(t / scale)**shape)`` (eq. 4 of the survival paper). Covariates stretch
    time: ``log(scale) = intercept_ + X @ coef_``, an accelerated failure time model. The fit
    supports right censoring, late entry, a resolution and sample weights.

    Intervals are profile-likelihood bounds (eq. 7 and 8, with one degree of freedom). With few
    failures, those on tau* are widened on either side of the median. Estimates and intervals
    assume the Weibull form, so check it with ``goodness_of_fit``.

    Parameters
    ----------
    epsilon : float, default=1e-3
        The target failure probability.
    elapsed : float, default=0.0
        How long the link has been up, in the unit of the durations.

    Attributes
    ----------
    scale_ : float
        The scale where every covariate is zero, ``exp(intercept_)``.
    shape_ : float
    intercept_ : float
    coef_ : ndarray of shape (n_features,)
        Zero for a constant column. Empty without covariates.
    uses_covariates_ : bool
        Whether any covariate varied in training, so that queries need ``X``.

    Examples
    --------
    >>> model = WeibullSurvivalEstimator(epsilon=0.01, elapsed=5).fit([10, 20, 30, 40, 50])
    >>> print(f"{model.scale_:.4f} {model.shape_:.4f} {model.reliable_duration():.3f}")
    33.9429 2.2938 1.481
    >>> median = model.reliable_duration_interval(epsilon=0.5, elapsed=0, confidence=0.9)
    >>> print("{:.3f} {:.3f}".format(*median))
    17.374 41.715
    """

    def _fit(self, X: Float64Array | None, durations: Durations, weight: Float64Array) -> None:
        self._set_parameters_from_fit(fit_weibull(X, durations, weight))

    def _set_parameters_from_fit(self, fit: WeibullFit) -> None:
        self._weibull = fit
        self.shape_ = float(fit.theta[1])
        coef = fit.whitening.basis @ fit.theta[2:] / -self.shape_
        self.intercept_ = float(
            np.log(fit.unit) - fit.theta[0] / self.shape_ - fit.whitening.mean @ coef
        )
        self.coef_ = coef if coef.size else np.zeros(getattr(self, "n_features_in_", 0))
        with np.errstate(over="ignore"):
            self.scale_ = float(np.exp(self.intercept_))

    def parameter_intervals(
        self, confidence: float = 0.95
    ) -> dict[str, tuple[Float64Array, Float64Array]]:
        """Profile-likelihood bounds on `scale_`, `shape_` and `coef_`.

        Returns
        -------
        dict
            ``(lower, upper)`` under the keys "scale", "shape" and "coef". Only the combined
            effect of redundant columns is known, and their bounds are on an equal share of it.
        """
        check_is_fitted(self)
        confidence = to_scalar(check_probability(confidence, "confidence"), "confidence")
        fit = self._weibull
        region = self._build_region(confidence)

        def evaluate_log_shape(
            theta: Float64Array, rows: Float64Array
        ) -> tuple[Float64Array, Float64Array]:
            return np.log(theta[:, 1]), np.eye(theta.shape[1])[np.ones(len(theta), int)]

        def evaluate_coef(
            theta: Float64Array, rows: Float64Array
        ) -> tuple[Float64Array, Float64Array]:
            value = np.vecdot(rows, theta[:, 2:]) / -theta[:, 1]
            return value, -np.column_stack([np.zeros(len(theta)), value, rows])

        coef_bounds = np.zeros((2, len(self.coef_)))
        active_columns = np.flatnonzero(fit.whitening.basis.any(axis=1))
        coef_bounds[:, active_columns] = region.find_extremes(
            evaluate_coef, fit.whitening.basis[active_columns]
        )
        origin = np.zeros((1, len(fit.whitening.mean)))
        # The scale is the time by which a hazard of 1 has accumulated.
        scale = self._compute_horizon_bounds(region, np.ones(1), np.zeros(1), origin)
        return {
            "scale": tuple(scale[:, 0]),
            "shape": tuple(
                np.exp(region.find_extremes(evaluate_log_shape, np.empty((1, 0)))[:, 0])
            ),
            "coef": tuple(coef_bounds),
        }

    def _build_region(self, confidence: float) -> LikelihoodRegion:
        return LikelihoodRegion(self._weibull, *self._training, confidence)

    def _compute_log_scale(self, X: Float64Array | None) -> Float64Array:
        return np.log(self.scale_) if X is None else self.intercept_ + X @ self.coef_

    def _cumulative_hazard(self, time: Float64Array, X: Float64Array | None) -> Float64Array:
        with np.errstate(divide="ignore", over="ignore"):
            return np.exp(self.shape_ * (np.log(time) - self._compute_log_scale(X)))

    def _hazard_within(
        self, horizon: Float64Array, elapsed: Float64Array, X: Float64Array | None
    ) -> Float64Array:
        # Eq. 5 as H(t + tau) (1 - (t / (t + tau))**shape), which does not cancel at large t.
        with np.errstate(all="ignore"):
            share = -np.expm1(-self.shape_ * np.log1p(horizon / elapsed))
            return np.where(share > 0, self._cumulative_hazard(elapsed + horizon, X) * share, 0)

    def _horizon_for(
        self, hazard: Float64Array, elapsed: Float64Array, X: Float64Array | None
    ) -> Float64Array:
        with np.errstate(all="ignore"):
            log_initial_horizon = self._compute_log_scale(X) + np.log(hazard) / self.shape_
            return np.exp(_compute_log_horizon(log_initial_horizon, np.log(elapsed), self.shape_))

    def _horizon_interval(
        self, hazard: Float64Array, elapsed: Float64Array, X: Float64Array | None, confidence: float
    ) -> Float64Array:
        return self._compute_horizon_bounds(self._build_region(confidence), hazard, elapsed, X)

    def _compute_horizon_bounds(
        self,
        region: LikelihoodRegion,
        hazard: Float64Array,
        elapsed: Float64Array,
        X: Float64Array | None,
    ) -> Float64Array:
        fit = self._weibull
        covariates = fit.whiten_rows(X, len(hazard))

        def evaluate_log_horizon(
            theta: Float64Array, rows: Float64Array
        ) -> tuple[Float64Array, Float64Array]:
            log_hazard = rows[:, 0]
            log_age = rows[:, 1]
            x = rows[:, 2:]
            shape = theta[:, 1]
            log_initial_horizon = (log_hazard - theta[:, 0] - np.vecdot(x, theta[:, 2:])) / shape
            # The hazard between t and T = t + tau moves with the shape as log H does at this
            # log time: (T**shape log T - t**shape log t) / (T**shape - t**shape).
            growth = np.logaddexp(0, shape * (log_initial_horizon - log_age))
            conditional_value = log_age + 1 / (shape * exprel(-growth))
            log_time = np.where(np.isfinite(log_age), conditional_value, log_initial_horizon)
            ascent_direction = -np.column_stack([np.ones(len(theta)), log_time, x])
            return _compute_log_horizon(log_initial_horizon, log_age, shape), ascent_direction

        with np.errstate(all="ignore"):
            queries = np.column_stack([np.log(hazard), np.log(elapsed / fit.unit), covariates])
            return fit.unit * np.exp(region.find_extremes(evaluate_log_horizon, queries))


def _compute_log_horizon(
    log_initial_horizon: Float64Array, log_age: Float64Array, shape: Float64Array | float
) -> Float64Array:
    """Compute eq. 6 from tau* at age zero, as ``t ((1 + hazard / H(t))**(1 / shape) - 1)``."""
    log_growth = np.logaddexp(0, shape * (log_initial_horizon - log_age)) / shape
    conditional_value = log_age + log_growth + np.log(-np.expm1(-log_growth))
    return np.where(np.isfinite(log_age), conditional_value, log_initial_horizon)
