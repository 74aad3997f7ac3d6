"""The base class of the models that take one row for each connected period."""

from abc import abstractmethod
from copy import copy
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted

from sksurvurc._checks import Float64Array
from sksurvurc.survival._drift import compute_drift_margin
from sksurvurc.survival._intervals import (
    TrainingData,
    compute_half_sample_interval,
    compute_shape_ratio,
    flatten_hazard,
)
from sksurvurc.survival._queries import SurvivalQueries
from sksurvurc.traces import Durations

if TYPE_CHECKING:
    from sksurvurc.survival._stream import DurationStream

# Above this, at about 170 failures, the small-sample correction is too small to be worth its cost.
_MAX_SHAPE_RATIO = 0.99


class BaseSurvivalEstimator(SurvivalQueries):
    """Base class for models of the duration of a connected period.

    With cumulative hazard ``H``, a link that has been up for ``t`` fails within the next
    ``tau`` with probability ``Z_t(tau) = 1 - exp(H(t) - H(t + tau))`` (eq. 1 of the survival
    paper). The reliable duration ``tau*`` is the largest ``tau`` with ``Z_t(tau) <= epsilon``
    (eq. 2).

    A model implements ``_fit`` and ``_cumulative_hazard``. It overrides ``_hazard_within`` and
    ``_horizon_for`` where it has closed forms. In all of them ``X`` is None when the model
    uses no covariates, and otherwise its rows broadcast along the last axis of the other arguments.
    Intervals come from refits to halves of the data, unless it overrides ``_horizon_interval``.

    Parameters
    ----------
    epsilon : float, default=1e-3
        The target failure probability.
    elapsed : float, default=0.0
        How long the link has been up, in the unit of the durations.
    """

    @abstractmethod
    def _fit(self, X: Float64Array | None, durations: Durations, weight: Float64Array) -> None:
        """Fit to two or more rows of positive weight, of which at least one failed."""

    def _supports_covariates(self) -> bool:
        return True

    def _horizon_interval(
        self, hazard: Float64Array, elapsed: Float64Array, X: Float64Array | None, confidence: float
    ) -> Float64Array:
        def compute_refit_estimate(half: TrainingData) -> Float64Array:
            model = copy(self)
            model.set_params(**self._fit_params)
            model._fit(*half)
            return model._horizon_for(hazard, elapsed, X)

        estimate = self._horizon_for(hazard, elapsed, X)
        return compute_half_sample_interval(
            estimate, compute_refit_estimate, self._training, confidence
        )

    def _compute_plugin_hazard(self, time: Float64Array, X: Float64Array | None) -> Float64Array:
        """H(time) at the estimated parameters, not averaged over their uncertainty."""
        return self._cumulative_hazard(time, X)

    def _compute_interval(
        self, hazard: Float64Array, elapsed: Float64Array, X: Float64Array | None, confidence: float
    ) -> Float64Array:
        """Widen ``_horizon_interval`` for drift, and for the error of a small sample's shape."""
        margin = compute_drift_margin(
            self._cumulative_hazard, self._training, elapsed, X, confidence
        )
        flattened_hazard = hazard
        if (shape_ratio := compute_shape_ratio(self._training, confidence)) < _MAX_SHAPE_RATIO:
            past_hazard = self._compute_plugin_hazard(elapsed, X)
            flattened_hazard = flatten_hazard(hazard, past_hazard, shape_ratio, self._training)
        elif not margin.any():
            return self._horizon_interval(hazard, elapsed, X, confidence)
        min_hazard = np.fmin(hazard, flattened_hazard) * np.exp(-margin)
        max_hazard = np.fmax(hazard, flattened_hazard) * np.exp(margin)
        hazards = np.concatenate([min_hazard, max_hazard])
        repeated_X = None if X is None else np.vstack([X, X])
        lower, upper = self._horizon_interval(hazards, np.tile(elapsed, 2), repeated_X, confidence)
        return np.array([lower[: len(hazard)], upper[len(hazard) :]])

    def fit(self, X: Any, y: Any = None, sample_weight: ArrayLike | None = None) -> Self:
        """Fit to durations alone, as ``fit(y)``, or with covariates, as ``fit(X, y)``.

        Parameters
        ----------
        X : array-like of shape (n_periods, n_features), or (n_periods,)
            Covariates; or the target, when it is the only argument.
        y : array-like of shape (n_periods,), optional
            Plain durations, or a target from ``make_target`` or ``link_durations``.
        sample_weight : array-like of shape (n_periods,), optional
            A weight of 2 counts as the row repeated.

        Returns
        -------
        self
        """
        X, durations, weight = self._prepare_fit(X, y, sample_weight)
        if X is not None and ((X[0] == X).all() or not self._supports_covariates()):
            X = None
        self._fit(X, durations, weight)
        # Intervals need the data and the parameters of this fit, even if they change later.
        self._training = TrainingData(copy(X), Durations._make(map(copy, durations)), weight)
        self._fit_params = self.get_params(deep=False)
        self.n_durations_ = float(weight.sum())
        self.uses_covariates_ = X is not None
        return self

    def predict_online(self, X: Any, y: Any = None) -> Float64Array:
        """Predict each period's reliable duration, given the outcomes of the periods before it.

        The outer loop counts violations, and shortens or lengthens the next prediction. At most
        ``1.1 * epsilon * n + 5`` of the first ``n`` predictions are violated, however the link
        drifts. A period that ends by `elapsed` is not counted. The model is not modified.

        Parameters
        ----------
        X, y
            As in ``fit``: ``predict_online(y)`` or ``predict_online(X, y)``, in time order.

        Returns
        -------
        ndarray of shape (n_periods,)
            The reliable duration after the constructor's `elapsed`, at its `epsilon`.
        """
        return self.stream()._replay(X, y)

    def stream(self, X: Any = None, y: Any = None) -> DurationStream:
        """Start a stream that computes :meth:`predict_online` one period at a time.

        Parameters
        ----------
        X, y : optional
            Periods that have passed since the fit, given as in ``fit``. The stream starts after
            them.

        Returns
        -------
        DurationStream
        """
        from sksurvurc.survival._stream import DurationStream

        stream = DurationStream(self)
        if X is not None or y is not None:
            stream._replay(X, y)
        return stream

    @property
    def unique_times_(self) -> Float64Array:
        """The distinct training durations, in order."""
        check_is_fitted(self)
        return np.unique(self._training.durations.time)
