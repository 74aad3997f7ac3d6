"""Walk-forward backtest: forecast a slot, observe it, optionally refit, and advance."""

from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from sklearn.metrics import root_mean_squared_error

from sksurvurc._checks import Float64Array, check_count, check_probability, to_scalar
from sksurvurc._workers import track_progress
from sksurvurc.forecasting._sktime._regressor import SktimeRegressor, is_sktime_forecaster
from sksurvurc.forecasting._template import can_update, instantiate_template, make_forecaster
from sksurvurc.traces import make_windows


class WalkForwardResult(NamedTuple):
    """The forecasts and true values of the test rows, and the last fitted forecaster."""

    forecast: Float64Array
    truth: Float64Array
    forecaster: Any

    @property
    def rmse(self) -> float:
        return float(root_mean_squared_error(self.truth, self.forecast))


def walk_forward(
    forecaster: Any,
    power: Any,
    window: int = 128,
    *,
    horizon: int = 1,
    train_size: float = 0.8,
    refit_every: int | None = None,
    max_train_size: int | None = None,
    incremental: bool = True,
    verbose: bool = False,
) -> WalkForwardResult:
    """Backtest a forecaster in time order, using only the samples observed before each forecast.

    A row is used for training only once its target is observed, `horizon` slots after its window.

    Parameters
    ----------
    forecaster : scikit-learn regressor, sktime forecaster, or the class of either
        It is cloned, and not modified.
    power : array-like of shape (n_samples,), or a list of them
    window, horizon : int
        As in ``make_windows``.
    train_size : float or int, default=0.8
        The fraction, or the number, of rows that come before the first forecast.
    refit_every : int, optional
        Slots between refits. 1 is the paper's protocol. By default, never.
    max_train_size : int, optional
        Refit from scratch each time, on at most this many of the latest rows.
    incremental : bool, default=True
        Pass only the new rows to ``partial_fit``, if the forecaster has one.
    verbose : bool, default=False
        Show a progress bar on standard error.

    Returns
    -------
    WalkForwardResult
        With ``forecast``, ``truth``, ``rmse`` and the last fitted ``forecaster``.

    Examples
    --------
    >>> from sksurvurc import ARIMA
    >>> result = walk_forward(ARIMA((1, 1, 0)), np.arange(12), window=2, refit_every=1)
    >>> result.forecast.round(6), result.truth
    (array([10., 11.]), array([10., 11.]))
    """
    X, y = make_windows(power, window, horizon=horizon)
    first_test_row = _find_first_test_row(train_size, len(y), horizon)
    stride = len(y) if refit_every is None else check_count(refit_every, "refit_every")
    max_train_rows = (
        len(y) if max_train_size is None else check_count(max_train_size, "max_train_size")
    )
    forecaster = instantiate_template(forecaster)
    if is_sktime_forecaster(forecaster):
        forecaster = SktimeRegressor(forecaster, horizon)
    model = make_forecaster(forecaster)
    uses_partial_fit = incremental and max_train_size is None and can_update(model)

    forecast = np.empty(len(y))
    for start in track_progress(range(first_test_row, len(y), stride), "Walking forward", verbose):
        train_stop = start - horizon + 1
        if uses_partial_fit and start > first_test_row:
            model.partial_fit(
                X[train_stop - stride : train_stop], y[train_stop - stride : train_stop]
            )
        else:
            train_rows = slice(max(train_stop - max_train_rows, 0), train_stop)
            model = make_forecaster(forecaster).fit(X[train_rows], y[train_rows])
        forecast[start : start + stride] = np.ravel(model.predict(X[start : start + stride]))
    return WalkForwardResult(forecast[first_test_row:], y[first_test_row:].copy(), model)


def _find_first_test_row(train_size: float, n_rows: int, horizon: int) -> int:
    if isinstance(train_size, Integral):
        first_test_row = check_count(train_size, "train_size")
    else:
        first_test_row = int(
            n_rows * to_scalar(check_probability(train_size, "train_size"), "train_size")
        )
    if not horizon <= first_test_row < n_rows:
        raise ValueError(
            f"train_size={train_size} gives {first_test_row} training rows out of {n_rows}; at "
            f"least horizon={horizon} training rows and one test row are required."
        )
    return first_test_row
