"""Recursive multi-step forecasts from a one-step forecaster."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.utils import check_array

from sksurvurc._checks import Float64Array, check_count
from sksurvurc.forecasting._base import iter_window_batches


def forecast_ahead(forecaster: Any, X: ArrayLike, n_steps: int) -> Float64Array:
    """Forecast the next `n_steps` slots recursively, feeding each forecast back as a sample.

    For a single horizon, training on ``make_windows(..., horizon=h)`` is faster, and does not
    accumulate errors.

    Parameters
    ----------
    forecaster : regressor, fitted to a horizon of one slot
    X : array-like of shape (n_rows, window)
    n_steps : int

    Returns
    -------
    ndarray of shape (n_rows, n_steps)

    Examples
    --------
    >>> from sksurvurc import ARIMA
    >>> model = ARIMA((1, 1, 0)).fit([[1, 2], [2, 3]], [3, 4])
    >>> forecast_ahead(model, [[10, 12]], n_steps=3).round(6)
    array([[14., 16., 18.]])
    """
    windows = check_array(X, input_name="X")
    paths = np.empty((len(windows), check_count(n_steps, "n_steps")))
    for rows in iter_window_batches(windows):
        series = np.hstack([windows[rows], paths[rows]])
        for step in range(n_steps):
            inputs: Any = series[:, step : step + windows.shape[1]]
            if isinstance(X, pd.DataFrame):
                inputs = pd.DataFrame(inputs, columns=X.columns)
            series[:, step + windows.shape[1]] = np.ravel(forecaster.predict(inputs))
        paths[rows] = series[:, windows.shape[1] :]
    return paths
