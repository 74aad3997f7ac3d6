"""ARIMA as a regressor on windows."""

import warnings
from contextlib import suppress

import numpy as np
from sklearn.utils import Tags

from sksurvurc._checks import Float64Array, check_count
from sksurvurc.forecasting._arima._least_squares import fit_arma
from sksurvurc.forecasting._arima._sufficient_statistics import (
    SufficientStatistics,
    compute_statistics,
)
from sksurvurc.forecasting._base import UpdatingForecaster, Windows, iter_window_batches

# This truncation raises the RMSE by 0.2% with one MA root on the unit circle, and 0.8% with two.
_MAX_MA_LAGS = 256


class ARIMA(UpdatingForecaster):
    """One-step ARIMA(p, d, q) forecasts, each from its own window.

    With ``z`` the series differenced ``d`` times and ``e`` white noise,
    ``z[t] = c + ar[0] z[t-1] + ... + ar[p-1] z[t-p] + e[t] + ma[0] e[t-1] + ... + ma[q-1] e[t-q]``.
    The constant ``c`` is fitted only if ``d`` is zero. The fit minimises the squared one-step
    error. MA terms use up to 256 further samples, so they need a long window.

    Rows may come in any order. ``partial_fit`` is equivalent to a fit to all rows so far.

    Parameters
    ----------
    order : tuple (p, d, q), default=(16, 0, 0)
        If the windows are shorter than ``p + d + q``, the order is reduced, with a warning.

    Attributes
    ----------
    order_ : tuple
        The order that was fitted.
    ar_, ma_ : ndarray of shape (p,) and (q,)
        Latest lag first. The MA polynomial is the invertible one.
    coef_ : ndarray of shape (n_lags,)
    intercept_ : float
        The forecast is ``X[:, -n_lags:] @ coef_ + intercept_``.

    Examples
    --------
    >>> from sksurvurc.traces import make_windows
    >>> X, y = make_windows([1, 3, 5, 7, 9, 11], window=2)
    >>> ARIMA(order=(1, 1, 0)).fit(X, y).predict([[20, 23]]).round(6)
    array([26.])
    """

    def __init__(self, order: tuple[int, int, int] = (16, 0, 0)) -> None:
        self.order = order

    def lags_needed(self) -> int:
        """Return the number of latest samples that a forecast can use."""
        p, d, q = self._check_order()
        return p + d + q + (_MAX_MA_LAGS if q else 0)

    def _fit(self, windows: Windows, targets: Float64Array) -> None:
        window = windows.shape[1]
        p, d, q = self._check_order()
        if p + d + q > window:
            d = min(d, window)
            p = min(p, window - d)
            q = window - d - p
            warnings.warn(
                f"Windows of {window} samples are too short for order={self.order}; "
                f"fitting order={(p, d, q)}.",
                stacklevel=3,
            )
        lags = windows[:, max(window - self.lags_needed(), 0) :]
        self.order_ = (p, d, q)
        self._solve_coefficients(compute_statistics(lags, targets, d))

    def _update(self, windows: Windows, targets: Float64Array) -> None:
        lags = windows[:, windows.shape[1] - len(self.coef_) :]
        self._solve_coefficients(
            self._statistics.merge(compute_statistics(lags, targets, self.order_[1]))
        )

    def _solve_coefficients(self, statistics: SufficientStatistics) -> None:
        p, d, q = self.order_
        gram_root = statistics.gram_root / (np.abs(statistics.gram_root).max() or 1.0)
        self.ar_, self.ma_, error_filter = fit_arma(gram_root, statistics.n_rows, p, q)
        self.intercept_ = float(error_filter @ statistics.mean)
        for _ in range(d):
            error_filter = np.convolve(error_filter, [-1, 1])
        self.coef_ = -error_filter[:-1]
        self._statistics = statistics

    def _predict(self, windows: Windows) -> Float64Array:
        lags = windows[:, windows.shape[1] - len(self.coef_) :]
        if lags.dtype != np.float64:
            batches = (lags[rows].astype(np.float64) for rows in iter_window_batches(windows))
            return np.concatenate([self._predict(batch) for batch in batches])
        # vecdot reads overlapping windows in place, where matmul may copy them.
        return np.vecdot(lags, self.coef_) + self.intercept_

    def _check_order(self) -> tuple[int, int, int]:
        if np.shape(self.order) != (3,):
            raise ValueError(f"order must be three integers (p, d, q); got {self.order!r}.")
        p, d, q = (check_count(term, "Each term of order", minimum=0) for term in self.order)
        return p, d, q

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        # The estimator checks score a regression on ten unordered columns, which ARIMA can
        # express only with a free weight on each.
        with suppress(ValueError):
            p, d, _ = self._check_order()
            tags.regressor_tags.poor_score = p < 10 or d > 0
        return tags
