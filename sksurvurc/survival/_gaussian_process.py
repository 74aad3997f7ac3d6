"""The survival paper's baseline: Gaussian process regression on consecutive durations."""

import warnings
from typing import Any, Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.special import log_ndtr, ndtri_exp
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF, ConstantKernel, WhiteKernel
from sklearn.utils.validation import check_is_fitted

from sksurvurc._batches import iter_row_batches
from sksurvurc._checks import BoolArray, Float64Array, check_count
from sksurvurc._warnings import suppress_thread_warnings
from sksurvurc.survival._base import BaseSurvivalEstimator
from sksurvurc.survival._numerics import fit_whitening
from sksurvurc.survival._weibull._likelihood import fit_weibull
from sksurvurc.traces import Durations, check_target

_DEFAULT_LAG_COUNT = 3
_IMPUTATION_ITERATIONS = 20


class GPRSurvivalBaseline(BaseSurvivalEstimator):
    """Predicts each log duration from the ones before it, with a Gaussian process.

    The predictive distribution is log-normal, and the queries are computed from it. After
    ``fit(durations)``, ``predict(durations)`` predicts each period from the periods before it
    alone, and a query without ``X`` is about the period that follows the training data.
    ``fit(X, y)`` regresses on other inputs instead.

    It is a baseline, and exceeds epsilon on fading. Regression needs exact times, so a censored
    duration is imputed from a linear regression on the same inputs. Late entry, a resolution and
    mostly censored periods are rejected, and there are no sample weights.

    Parameters
    ----------
    epsilon : float, default=1e-3
        The target failure probability.
    elapsed : float, default=0.0
        How long the link has been up, in the unit of the durations.
    n_lags : int, default=3
        The number of earlier durations that are inputs. Missing ones are set to the training mean.
    max_rows : int, default=300
        The cost is cubic, so the process is fitted to this many rows, evenly spaced.

    Attributes
    ----------
    process_ : GaussianProcessRegressor
        A radial basis function plus white noise, fitted to standardised values.

    Examples
    --------
    >>> alternating = np.tile([1.0, 10.0], 50) * np.random.default_rng(0).lognormal(0, 0.01, 100)
    >>> GPRSurvivalBaseline(epsilon=0.5).fit(alternating).predict(alternating)[-4:].round()
    array([ 1., 10.,  1., 10.])
    """

    def __init__(
        self,
        epsilon: float = 1e-3,
        elapsed: float = 0.0,
        *,
        n_lags: int = _DEFAULT_LAG_COUNT,
        max_rows: int = 300,
    ) -> None:
        super().__init__(epsilon, elapsed)
        self.n_lags = n_lags
        self.max_rows = max_rows

    _next_inputs: Float64Array | None

    def fit(self, X: Any, y: Any = None) -> Self:  # type: ignore[override]
        """Fit to durations in time order, as ``fit(y)``, or to other inputs, as ``fit(X, y)``."""
        if y is not None:
            if self.n_lags != _DEFAULT_LAG_COUNT:
                warnings.warn(
                    f"n_lags={self.n_lags!r} is only used by fit(y); fit(X, y) regresses on X.",
                    stacklevel=2,
                )
            super().fit(X, y)
            self._next_inputs = None
            self._lag_count = 0
            return self
        log_time = np.log(self._split_target(X, None)[1].time)
        padding = np.full(check_count(self.n_lags, "n_lags"), log_time.mean())
        inputs = _build_lags(padding, log_time)
        super().fit(inputs[:-1], X)
        self._padding = padding
        self._next_inputs = inputs[-1]
        self._lag_count = len(padding)
        del self.n_features_in_
        return self

    def _check_query(self, X: Any, elapsed: Any) -> tuple[Float64Array | None, Float64Array]:
        check_is_fitted(self)
        if self._next_inputs is None:
            return super()._check_query(X, elapsed)
        inputs = (
            None if X is None else _build_lags(self._padding, np.log(check_target(X).time))[:-1]
        )
        return inputs, self._check_elapsed(elapsed)

    def _build_next_covariates(
        self, past_durations: Float64Array, X: Any, period_count: int
    ) -> Float64Array | None:
        if self._next_inputs is None:
            return super()._build_next_covariates(past_durations, X, period_count)
        return _build_lags(self._padding, np.log(past_durations))[-period_count:]

    def predict(self, X: Any = None) -> Float64Array:
        """Return tau* for each period of `X`, at the constructor's `epsilon` and `elapsed`."""
        return self.reliable_duration(X)

    def _fit(self, X: Float64Array | None, durations: Durations, weight: Float64Array) -> None:
        # Data that admit no Weibull fit support no other distribution either.
        fit_weibull(None, durations, weight)
        is_inexact = any(field is not None and field.any() for field in durations[2:])
        if is_inexact or durations.event.mean() < 0.5:
            raise ValueError(
                "GPRSurvivalBaseline regresses on exact times, so it cannot take late entry, a "
                "resolution or mostly censored periods. Use HybridSurvivalEstimator for these."
            )
        columns = np.column_stack([np.log(durations.time), weight * 0 if X is None else X])
        columns[:, 0] = _impute_censored(columns[:, 0], durations.event, columns[:, 1:])
        self._mean = columns.mean(axis=0)
        scale = columns.std(axis=0)
        self._scale = np.where(scale > 1e-13 * np.abs(self._mean), scale, np.inf)
        stride = -(-len(weight) // check_count(self.max_rows, "max_rows", 2))
        rows = ((columns - self._mean) / self._scale)[::-stride]
        kernel = ConstantKernel(0.5, (1e-4, 10)) * RBF(2, (0.3, 100)) + WhiteKernel(0.5, (1e-4, 10))
        # Durations that do not depend on the earlier ones drive the kernel to a bound.
        with suppress_thread_warnings():
            self.process_ = GaussianProcessRegressor(kernel).fit(rows[:, 1:], rows[:, 0])

    def _predict_log_normal(self, X: Float64Array | None) -> tuple[Float64Array, Float64Array]:
        if X is None:
            X = self._mean[1:] if self._next_inputs is None else self._next_inputs
        inputs = np.atleast_2d((X - self._mean[1:]) / self._scale[1:])
        predicted = np.empty((2, len(inputs)))
        for rows in iter_row_batches(len(inputs), len(self.process_.alpha_), min_rows=1024):
            predicted[:, rows] = self.process_.predict(inputs[rows], return_std=True)
        mean, deviation = predicted.reshape(2, *X.shape[:-1]) * self._scale[0]
        return self._mean[0] + mean, deviation

    def _cumulative_hazard(self, time: Float64Array, X: Float64Array | None) -> Float64Array:
        mean, deviation = self._predict_log_normal(X)
        with np.errstate(divide="ignore"):
            return -log_ndtr((mean - np.log(time)) / deviation)

    def _horizon_for(
        self, hazard: Float64Array, elapsed: Float64Array, X: Float64Array | None
    ) -> Float64Array:
        mean, deviation = self._predict_log_normal(X)
        with np.errstate(divide="ignore", over="ignore"):
            log_survival = log_ndtr((mean - np.log(elapsed)) / deviation) - hazard
            return np.maximum(np.exp(mean - deviation * ndtri_exp(log_survival)) - elapsed, 0)


def _impute_censored(log_time: Float64Array, event: BoolArray, X: Float64Array) -> Float64Array:
    """Draw each censored log time from a normal linear model, given that it is longer.

    This is stochastic EM with fixed quantiles, so the imputed times keep the residual variance.
    """
    if event.all():
        return log_time
    design = np.column_stack([np.ones(len(X)), fit_whitening(X)(X)])
    projection = np.linalg.pinv(design)
    log_quantile = -np.random.default_rng(0).exponential(size=len(X))
    imputed = log_time
    for _ in range(_IMPUTATION_ITERATIONS):
        mean = design @ (projection @ imputed)
        deviation = np.std(imputed - mean) + 1e-12
        log_survival = log_ndtr((mean - log_time) / deviation) + log_quantile
        imputed = np.where(event, log_time, mean - deviation * ndtri_exp(log_survival))
    return imputed


def _build_lags(padding: Float64Array, log_time: Float64Array) -> Float64Array:
    """Return the inputs of each period, and of the one after the last."""
    return sliding_window_view(np.append(padding, log_time), len(padding))
