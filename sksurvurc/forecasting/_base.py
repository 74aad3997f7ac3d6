"""Base classes and helpers of the forecasters."""

from collections.abc import Iterator
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from sksurvurc._batches import iter_row_batches
from sksurvurc._checks import Float64Array

Windows = NDArray[Any]

_MIN_ROWS_PER_BATCH = 4096
_MAX_FAST_CHECK_SIZE = 2**18


class BaseForecaster(RegressorMixin, BaseEstimator):
    """A regressor on windows whose forecasts scale with the unit of the series.

    A subclass implements ``_fit`` and ``_predict``, which receive validated arrays. The windows
    keep their dtype and strides, because a copy takes `window` times the memory of the trace.
    """

    def lags_needed(self) -> int | None:
        """Return the number of latest samples that a forecast can use, or None for all."""
        return None

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Fit to windows and the values that followed them.

        Parameters
        ----------
        X : array-like of shape (n_rows, window)
            Past samples, oldest first. Rows must be in time order, for validation splits.
        y : array-like of shape (n_rows,)

        Returns
        -------
        self
        """
        rows = self._check_rows(X, y, reset=True)
        self._is_fitted = False
        self._fit(*rows)
        self._is_fitted = True
        return self

    def predict(self, X: ArrayLike) -> Float64Array:
        """Forecast from each window of `X`, of shape (n_rows, window)."""
        return self._predict(self._check_windows(X))

    def _fit(self, windows: Windows, targets: Float64Array) -> None:
        raise NotImplementedError

    def _predict(self, windows: Windows) -> Float64Array:
        raise NotImplementedError

    def _check_rows(self, X: Any, y: Any, reset: bool) -> tuple[Windows, Float64Array]:
        if (
            not reset
            and self._can_skip_validation(X)
            and _is_finite_array(y)
            and y.shape == X.shape[:1]
        ):
            return X, y
        windows, targets = validate_data(self, X, y, y_numeric=True, reset=reset)
        return windows, targets.astype(np.float64, copy=False)

    def _check_windows(self, X: Any) -> Windows:
        if self._can_skip_validation(X):
            return X
        check_is_fitted(self)
        return validate_data(self, X, reset=False)

    def _can_skip_validation(self, X: Any) -> bool:
        """Check `X` cheaply: on one row, ``validate_data`` takes far longer than the forecast."""
        if not self.__sklearn_is_fitted__() or hasattr(self, "feature_names_in_"):
            return False
        return _is_finite_array(X) and X.shape[1:] == (self.n_features_in_,)

    def __sklearn_is_fitted__(self) -> bool:
        return getattr(self, "_is_fitted", False)


class UpdatingForecaster(BaseForecaster):
    """A forecaster with incremental updates, which a subclass implements in ``_update``."""

    def partial_fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Update the model with new rows only. The first call is a ``fit``."""
        if not self.__sklearn_is_fitted__():
            return self.fit(X, y)
        self._update(*self._check_rows(X, y, reset=False))
        return self

    def _update(self, windows: Windows, targets: Float64Array) -> None:
        raise NotImplementedError


def predict_unchecked(forecaster: Any, windows: Windows) -> Float64Array:
    """Return any regressor's forecast for validated windows, skipping validation if possible."""
    if getattr(type(forecaster), "predict", None) is BaseForecaster.predict:
        return forecaster._predict(windows)
    return np.ravel(forecaster.predict(windows))


def _is_finite_array(values: Any) -> bool:
    is_small = type(values) is np.ndarray and 0 < values.size <= _MAX_FAST_CHECK_SIZE
    return is_small and values.dtype == np.float64 and bool(np.isfinite(values).all())


def iter_window_batches(windows: Windows) -> Iterator[slice]:
    """Yield row slices that are small enough to copy, and large enough to amortize a call."""
    return iter_row_batches(len(windows), windows.shape[1], min_rows=_MIN_ROWS_PER_BATCH)


def compute_scale(values: Float64Array) -> float:
    """Return the standard deviation, the magnitude for a constant, or 1 for all zeros."""
    magnitude = float(np.abs(values).max())
    if not magnitude:
        return 1.0
    # Normalizing first prevents overflow. A relative deviation below 1e-12 is rounding error.
    relative_std = float(np.std(values / magnitude))
    return magnitude * (relative_std if relative_std > 1e-12 else 1)
