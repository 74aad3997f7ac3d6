"""The queries that every survival model answers, derived from its cumulative hazard."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from copy import copy
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils import Tags, check_consistent_length
from sklearn.utils.validation import check_is_fitted, validate_data

from sksurvurc._checks import (
    Float64Array,
    check_non_negative,
    check_positive,
    check_probability,
    check_weights,
    to_float_array,
    to_scalar,
)
from sksurvurc.metrics import pinball_skill_score
from sksurvurc.survival._functions import build_time_functions
from sksurvurc.survival._goodness_of_fit import GoodnessOfFit, compute_goodness_of_fit
from sksurvurc.survival._heaping import infer_tie_resolution
from sksurvurc.survival._inversion import (
    compute_hazard_increment,
    compute_remaining_moment,
    find_max_horizon,
)
from sksurvurc.traces import Durations, check_target


class SurvivalQueries(RegressorMixin, BaseEstimator, ABC):
    """Queries on a fitted cumulative hazard. See ``BaseSurvivalEstimator``."""

    n_durations_: float
    uses_covariates_: bool
    # The width of an interval is proportional to n_durations_ ** -_narrowing_rate.
    _narrowing_rate = 0.5
    # The number of earlier durations that the model uses as covariates.
    _lag_count = 0
    # Whether the fit applies infer_tie_resolution to its target.
    _corrects_heaping = False
    _covariate_dtype: Any = np.float64

    def __init__(self, epsilon: float = 1e-3, elapsed: float = 0.0) -> None:
        self.epsilon = epsilon
        self.elapsed = elapsed

    @abstractmethod
    def _cumulative_hazard(self, time: Float64Array, X: Float64Array | None) -> Float64Array:
        """Return H(time)."""

    def _hazard_within(
        self, horizon: Float64Array, elapsed: Float64Array, X: Float64Array | None
    ) -> Float64Array:
        """Return H(elapsed + horizon) - H(elapsed)."""
        return compute_hazard_increment(
            lambda time: self._cumulative_hazard(time, X), horizon, elapsed
        )

    def _horizon_for(
        self, hazard: Float64Array, elapsed: Float64Array, X: Float64Array | None
    ) -> Float64Array:
        """Return the largest horizon within which at most `hazard` accumulates."""
        return find_max_horizon(lambda time: self._cumulative_hazard(time, X), hazard, elapsed)

    @abstractmethod
    def _horizon_interval(
        self, hazard: Float64Array, elapsed: Float64Array, X: Float64Array | None, confidence: float
    ) -> Float64Array:
        """Return bounds on ``_horizon_for``, of shape (2, n), for arguments of n rows each."""

    def _compute_interval(
        self, hazard: Float64Array, elapsed: Float64Array, X: Float64Array | None, confidence: float
    ) -> Float64Array:
        """Return ``_horizon_interval``, with any margins that a subclass adds."""
        return self._horizon_interval(hazard, elapsed, X, confidence)

    def _get_period_indices(self, y: Any, durations: Durations) -> NDArray[np.intp] | None:
        """Return the period index of each row, or None if each row is one period."""
        return None

    def _build_next_covariates(
        self, past_durations: Float64Array, X: Any, period_count: int
    ) -> Float64Array | None:
        """Return the covariates of consecutive periods. The last one follows `past_durations`."""
        return self._check_query(X, None)[0]

    def _prepare_fit(
        self, X: Any, y: Any, sample_weight: Any
    ) -> tuple[Any, Durations, Float64Array]:
        """Delete any earlier fit, and return the validated rows of positive weight."""
        self._get_default_query()
        X, durations = self._split_target(X, y)
        # If this fit fails, no attribute of an earlier one may remain.
        for attribute in [name for name in vars(self) if name.endswith("_")]:
            delattr(self, attribute)
        if X is not None:
            X = self._check_covariates(X, reset=True)
            check_consistent_length(X, durations.time)

        weight = check_weights(sample_weight, len(durations.time))
        if sample_weight is not None:
            has_weight = weight > 0
            durations = durations.select(has_weight)
            weight = weight[has_weight]
            X = None if X is None else X[has_weight]
        if len(weight) < 2:
            raise ValueError("Cannot fit a distribution to 1 sample: y needs at least 2 durations.")
        if not durations.event.any():
            raise ValueError(
                f"All {len(weight)} durations are censored, so the likelihood has no maximum. "
                "Measure for longer, or raise the threshold until the link fails."
            )
        return X, durations, weight

    def predict(self, X: Any = None) -> Float64Array:
        """Return tau* for each row of `X`, at the constructor's `epsilon` and `elapsed`."""
        if hasattr(self, "n_features_in_") or np.ndim(X) == 0:
            return self.reliable_duration(X)
        # Pipelines and searches pass the durations themselves as X.
        return _broadcast_to_rows(self.reliable_duration(), X)

    def reliable_duration(
        self, X: Any = None, *, epsilon: ArrayLike | None = None, elapsed: ArrayLike | None = None
    ) -> Float64Array:
        """Return tau*: the further time that the link stays up with probability ``1 - epsilon``.

        Parameters
        ----------
        X : array-like of shape (n_rows, n_features), optional
            Needed if the model was fitted with covariates.
        epsilon, elapsed : array-like, optional
            By default, the constructor's.

        Returns
        -------
        float or ndarray
            The arguments broadcast together, with the rows of `X` along the last axis.
        """
        covariates, elapsed = self._check_query(X, elapsed)
        return _broadcast_to_rows(
            self._horizon_for(self._compute_target_hazard(epsilon), elapsed, covariates), X
        )

    def reliable_duration_interval(
        self,
        X: Any = None,
        *,
        epsilon: ArrayLike | None = None,
        elapsed: ArrayLike | None = None,
        confidence: float = 0.95,
    ) -> tuple[Float64Array, Float64Array]:
        """Return the bounds ``(lower, upper)`` of a confidence interval on tau*.

        The arguments broadcast as in :meth:`reliable_duration`. The interval is wider if the
        training periods, in the order given, are serially correlated. A bound of zero or infinity
        means that the data do not determine it.
        """
        covariates, elapsed = self._check_query(X, elapsed)
        confidence = to_scalar(check_probability(confidence, "confidence"), "confidence")
        lower, upper = _apply_elementwise(
            lambda hazard, age, rows: self._compute_interval(hazard, age, rows, confidence),
            self._compute_target_hazard(epsilon),
            elapsed,
            covariates,
        )
        return _broadcast_to_rows(lower, X), _broadcast_to_rows(upper, X)

    def durations_needed(
        self,
        relative_width: ArrayLike,
        X: Any = None,
        *,
        epsilon: ArrayLike | None = None,
        elapsed: ArrayLike | None = None,
        confidence: float = 0.95,
    ) -> Float64Array:
        """Estimate the sample size at which ``(upper - lower) / tau*`` is `relative_width`.

        The sample is sufficient if the result is at most ``n_durations_``. The result extrapolates
        from the current interval to more periods of the same distribution. It is infinite where
        that interval is unbounded.

        The arguments broadcast as in :meth:`reliable_duration`.
        """
        # An interval that is symmetric in logs has this log width.
        target_log_width = 2 * np.arcsinh(check_positive(relative_width, "relative_width") / 2)
        lower, upper = self.reliable_duration_interval(
            X, epsilon=epsilon, elapsed=elapsed, confidence=confidence
        )
        with np.errstate(divide="ignore", invalid="ignore"):
            log_width = np.where(lower > 0, np.log(upper) - np.log(lower), np.inf)
        sample_size = self.n_durations_ * (log_width / target_log_width) ** (
            1 / self._narrowing_rate
        )
        return np.maximum(np.ceil(sample_size), 2)

    def remaining_moment(
        self, order: ArrayLike, X: Any = None, *, elapsed: ArrayLike | None = None
    ) -> Float64Array:
        """Return ``E[tau**order | elapsed]`` of the remaining time (eq. 9 and 10).

        The arguments broadcast as in :meth:`reliable_duration`.
        """
        covariates, elapsed = self._check_query(X, elapsed)
        moment = _apply_elementwise(
            lambda power, age, rows: compute_remaining_moment(self, power, age, rows),
            check_positive(order, "order"),
            elapsed,
            covariates,
        )
        return _broadcast_to_rows(moment, X)

    def failure_probability(
        self, horizon: ArrayLike, X: Any = None, *, elapsed: ArrayLike | None = None
    ) -> Float64Array:
        """Probability ``Z_t(horizon)`` that a link, up for `elapsed`, fails within `horizon`.

        The arguments broadcast as in :meth:`reliable_duration`.
        """
        covariates, elapsed = self._check_query(X, elapsed)
        hazard = self._hazard_within(check_non_negative(horizon, "horizon"), elapsed, covariates)
        return _broadcast_to_rows(-np.expm1(-hazard), X)

    def cumulative_hazard(self, time: ArrayLike, X: Any = None) -> Float64Array:
        """Return ``H(time)``, counted from the start of the period.

        The arguments broadcast as in :meth:`reliable_duration`.
        """
        covariates, _ = self._check_query(X, 0)
        hazard = self._cumulative_hazard(check_non_negative(time, "time"), covariates)
        return _broadcast_to_rows(hazard, X)

    @property
    @abstractmethod
    def unique_times_(self) -> Float64Array:
        """The times at which curves are tabulated."""

    def predict_survival_function(self, X: Any = None, return_array: bool = False) -> NDArray[Any]:
        """``S(time)`` for each row, counted from the start of the period, as in scikit-survival.

        Parameters
        ----------
        X : array-like of shape (n_rows, n_features), optional
            Without it, a model that has no covariates returns one row.
        return_array : bool, default=False

        Returns
        -------
        ndarray of shape (n_rows,) or (n_rows, n_unique_times)
            Functions of time, whose attributes ``x`` and ``y`` hold `unique_times_` and the
            values there. With `return_array`, those values alone.
        """
        return self._predict_functions(X, return_array, is_survival=True)

    def predict_cumulative_hazard_function(
        self, X: Any = None, return_array: bool = False
    ) -> NDArray[Any]:
        """``H(time)`` for each row, in the form of :meth:`predict_survival_function`."""
        return self._predict_functions(X, return_array, is_survival=False)

    def _predict_functions(self, X: Any, return_array: bool, is_survival: bool) -> NDArray[Any]:
        covariates, _ = self._check_query(X, 0)
        row_count = 1 if X is None else len(np.asarray(X))
        # The copy keeps the functions as they are if this model is fitted again.
        return build_time_functions(
            copy(self), self.unique_times_, covariates, row_count, is_survival, return_array
        )

    def goodness_of_fit(
        self,
        X: Any,
        y: Any = None,
        *,
        epsilon: float | None = None,
        elapsed: float | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> GoodnessOfFit:
        """Compare observed and expected failures at the ages that determine tau*.

        These ages run from `elapsed` to ``elapsed + tau*``, or further if that range holds fewer
        than about 30 failures. Call it as ``fit`` was called. Held-out periods give the more
        powerful test, because a model is biased towards its training data.

        Returns
        -------
        GoodnessOfFit
            A `ratio` above 1 means that links fail more often than the model predicts.
        """
        X, durations = self._split_target(X, y)
        covariates, ages = self._check_query(X, elapsed)
        check_consistent_length(X, durations.time)
        weight = check_weights(sample_weight, len(durations.time))
        if self._corrects_heaping:
            durations = infer_tie_resolution(durations, weight)
        hazard = to_scalar(self._compute_target_hazard(epsilon), "epsilon")
        age = to_scalar(ages, "elapsed")
        period_indices = self._get_period_indices(y, durations)
        return compute_goodness_of_fit(
            self, covariates, durations, weight, hazard, age, period_indices
        )

    def score(self, X: Any, y: Any = None, sample_weight: ArrayLike | None = None) -> float:
        """Pinball skill of tau*, called as ``score(y)`` or ``score(X, y)``. Higher is better.

        Zero equals the best constant duration in hindsight. See ``pinball_skill_score``.
        """
        return pinball_skill_score(
            X if y is None else y,
            self.predict(None if y is None and hasattr(self, "n_features_in_") else X),
            epsilon=self.epsilon,
            elapsed=self.elapsed,
            sample_weight=sample_weight,
        )

    def _split_target(self, X: Any, y: Any) -> tuple[Any, Durations]:
        if y is not None:
            is_flat = isinstance(X, list | tuple | np.ndarray | pd.Series) and np.ndim(X) == 1
            if is_flat and np.asarray(X).dtype.names is None:
                raise ValueError(
                    "X is one-dimensional, but y was passed. For times and events, pass "
                    "make_target(time, event) alone. For one covariate, reshape it to a column."
                )
            return X, check_target(y)
        if np.ndim(X) != 1 and "time" not in getattr(X, "columns", ()):
            raise ValueError(
                f"{type(self).__name__} requires y to be passed, but the target y is None. "
                "Call fit(X, y) with covariates, or fit(y) with one-dimensional durations."
            )
        return None, check_target(X)

    def _check_covariates(self, X: Any, reset: bool) -> Any:
        # validate_data would drop a mask, and read the values under it.
        X = to_float_array(X, "X") if np.ma.is_masked(X) else X
        return validate_data(self, X, dtype=self._covariate_dtype, reset=reset)

    def _get_default_query(self) -> tuple[float, float]:
        """Return the target hazard ``-log(1 - epsilon)`` and `elapsed` of the constructor."""
        hazard = self._compute_target_hazard(None)
        elapsed = self._check_elapsed(None)
        return to_scalar(hazard, "epsilon"), to_scalar(elapsed, "elapsed")

    def _compute_target_hazard(self, epsilon: ArrayLike | None) -> Float64Array:
        epsilon = check_probability(self.epsilon if epsilon is None else epsilon, "epsilon")
        return -np.log1p(-epsilon)

    def _check_elapsed(self, elapsed: ArrayLike | None) -> Float64Array:
        return check_non_negative(self.elapsed if elapsed is None else elapsed, "elapsed")

    def _check_query(
        self, X: Any, elapsed: ArrayLike | None
    ) -> tuple[Float64Array | None, Float64Array]:
        check_is_fitted(self)
        if X is None:
            if self.uses_covariates_:
                raise ValueError("This model was fitted with covariates, so the query needs X.")
        elif hasattr(self, "n_features_in_"):
            X = self._check_covariates(X, reset=False)
        elif np.ndim(X) < 2 and np.asarray(X).dtype.names is None:
            raise ValueError(
                "X must hold rows of covariates, and this model was fitted without any. "
                "Pass epsilon and elapsed by name."
            )
        return (X if self.uses_covariates_ else None), self._check_elapsed(elapsed)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "uses_covariates_")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.positive_only = True
        # predict gives a low quantile, not the mean that the estimator checks score.
        tags.regressor_tags.poor_score = True
        return tags


def _broadcast_to_rows(result: Float64Array, X: Any) -> Float64Array:
    return result[()] if X is None else result + np.zeros(len(np.asarray(X)))


def _apply_elementwise(
    query: Callable[[Float64Array, Float64Array, Float64Array | None], Float64Array],
    argument: Float64Array,
    elapsed: Float64Array,
    X: Float64Array | None,
) -> Float64Array:
    """Broadcast the arguments, for a query that needs one row of each for each result."""
    row_index = np.zeros((), int) if X is None else np.arange(len(X))
    argument, elapsed, row_index = np.broadcast_arrays(argument, elapsed, row_index)
    result = query(argument.ravel(), elapsed.ravel(), None if X is None else X[row_index.ravel()])
    return result.reshape(result.shape[:-1] + argument.shape)
