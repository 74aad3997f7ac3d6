"""Baseline forecasters."""

import numpy as np
from sklearn.utils import Tags

from sksurvurc._checks import (
    Float64Array,
    check_count,
    check_elements,
    check_finite,
    check_probability,
    to_scalar,
)
from sksurvurc.forecasting._base import UpdatingForecaster, Windows

_MAX_STATES = 1000


class _Baseline(UpdatingForecaster):
    def _update(self, windows: Windows, targets: Float64Array) -> None:
        """Do nothing by default."""

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.regressor_tags.poor_score = True
        return tags


class LastValueForecaster(_Baseline):
    """Forecast the latest sample of each window.

    Examples
    --------
    >>> LastValueForecaster().fit([[1, 2]], [3]).predict([[5, 7]])
    array([7.])
    """

    def lags_needed(self) -> int:
        """Return the number of latest samples that a forecast can use."""
        return 1

    def _fit(self, windows: Windows, targets: Float64Array) -> None:
        """Do nothing: the model has no fitted parameters."""

    def _predict(self, windows: Windows) -> Float64Array:
        return windows[:, -1].astype(np.float64)


class IIRForecaster(_Baseline):
    """The first-order filter ``estimate = alpha * latest + (1 - alpha) * estimate``.

    The filter sees only the window, and the weights of its samples are scaled to sum to 1. With
    a window of ``7 / alpha``, the truncation drops under 0.1% of the recursive filter's weight.

    Parameters
    ----------
    alpha : float, default=0.01
        The weight of the latest sample, above 0 and at most 1.

    Attributes
    ----------
    coef_ : ndarray of shape (window,)
        The forecast is ``X @ coef_``.

    Examples
    --------
    >>> IIRForecaster(alpha=0.5).fit([[1, 2]], [3]).predict([[3, 6]])
    array([5.])
    """

    def __init__(self, alpha: float = 0.01) -> None:
        self.alpha = alpha

    def _fit(self, windows: Windows, targets: Float64Array) -> None:
        alpha = to_scalar(check_finite(self.alpha, "alpha"), "alpha")
        check_elements(0 < alpha <= 1, alpha, "alpha must be above 0 and at most 1")
        weights = (1 - alpha) ** np.arange(windows.shape[1])[::-1]
        self.coef_ = weights / weights.sum()

    def _predict(self, windows: Windows) -> Float64Array:
        return np.einsum("ij,j->i", windows, self.coef_, dtype=np.float64, casting="same_kind")


class MarkovChainForecaster(_Baseline):
    """An upper quantile of the next power, from a Markov chain (Mahmood et al., 2020).

    The states have equal widths in squared power, and span the training range. The forecast is
    the upper edge of the state at the `quantile` of the transition distribution from the latest
    sample's state. A state with no observed transition forecasts the highest edge. The forecast is
    an upper bound by design, so its RMSE is poor.

    ``partial_fit`` is equivalent to a fit to all rows so far. The model stores two values per row
    for it, because a new minimum or maximum changes the state edges.

    Parameters
    ----------
    n_states : int, default=15
        At most 1,000.
    quantile : float, default=0.95

    Attributes
    ----------
    edges_ : ndarray of shape (n_states + 1,)
        A state includes its upper edge. Values out of range belong to the first or last state.
    counts_ : ndarray of shape (n_states, n_states)
        Transitions from the row's state to the column's.

    Examples
    --------
    >>> from sksurvurc.traces import make_windows
    >>> X, y = make_windows([1, 7, 1, 7, 1], window=1)
    >>> MarkovChainForecaster(n_states=2).fit(X, y).predict([[1], [7]]).round(6)
    array([7., 5.])
    """

    def __init__(self, n_states: int = 15, quantile: float = 0.95) -> None:
        self.n_states = n_states
        self.quantile = quantile

    def lags_needed(self) -> int:
        """Return the number of latest samples that a forecast can use."""
        return 1

    def _fit(self, windows: Windows, targets: Float64Array) -> None:
        n_states = check_count(self.n_states, "n_states")
        check_elements(n_states <= _MAX_STATES, n_states, f"n_states must be at most {_MAX_STATES}")
        self.counts_ = np.zeros((n_states, n_states), np.int64)
        self._transitions: list[Float64Array] = []
        self._range = np.inf, -np.inf
        self._update(windows, targets)

    def _update(self, windows: Windows, targets: Float64Array) -> None:
        quantile = to_scalar(check_probability(self.quantile, "quantile"), "quantile")
        transitions = np.array([windows[:, -1], targets])
        self._transitions.append(transitions)
        new_range = min(self._range[0], transitions.min()), max(self._range[1], transitions.max())
        if new_range != self._range:
            transitions = np.hstack(self._transitions)
            self._transitions = [transitions]
            self._range = new_range
            self.edges_ = _compute_state_edges(np.array(new_range), len(self.counts_))
            self.counts_[:] = 0
        np.add.at(self.counts_, tuple(self._find_states(transitions)), 1)
        cumulative_counts = self.counts_.cumsum(axis=1)
        quantile_states = (
            cumulative_counts / np.maximum(cumulative_counts[:, -1:], 1) < quantile
        ).sum(axis=1)
        self._forecast_by_state = self.edges_[np.minimum(quantile_states + 1, len(self.counts_))]

    def _predict(self, windows: Windows) -> Float64Array:
        return self._forecast_by_state[self._find_states(windows[:, -1])]

    def _find_states(self, values: Windows) -> Windows:
        # The tolerance makes the state of a value on an edge independent of rounding and unit.
        inner_edges = self.edges_[1:-1]
        return np.searchsorted(inner_edges + 1e-12 * np.abs(inner_edges), values)


def _compute_state_edges(value_range: Float64Array, n_states: int) -> Float64Array:
    unit = np.abs(value_range).max() or 1.0
    # Signed squares support negative inputs, such as an IMF.
    min_square, max_square = value_range / unit * np.abs(value_range / unit)
    squares = np.linspace(min_square, max_square, n_states + 1)
    return unit * np.sign(squares) * np.sqrt(np.abs(squares))
