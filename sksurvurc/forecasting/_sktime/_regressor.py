"""An sktime forecaster as a regressor on windows."""

from typing import Any, Self

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from sklearn.utils import Tags

from sksurvurc._checks import Float64Array, check_count
from sksurvurc._extras import require_extra
from sksurvurc._nested import instantiate_nested_estimator
from sksurvurc._workers import count_workers
from sksurvurc.forecasting._base import UpdatingForecaster, Windows, compute_scale
from sksurvurc.traces._windows import find_horizon


class SktimeRegressor(UpdatingForecaster):
    """Forecast by fitting an sktime forecaster to each window, as a separate series.

    An sktime forecaster learns from one series, and rows are independent. So ``fit`` only
    validates, and ``predict`` costs one sktime fit per row. Each window is divided by its standard
    deviation first, and a constant window is forecast as that constant. The forecast is in the unit
    of `X`, so no scaler may precede this estimator. Needs the extra ``sktime``.

    Parameters
    ----------
    forecaster : sktime forecaster
    horizon : int, default=1
        As given to ``make_windows``.
    n_jobs : int, optional
        Number of processes over which the rows are distributed.

    Examples
    --------
    >>> from sktime.forecasting.trend import TrendForecaster
    >>> SktimeRegressor(TrendForecaster()).fit([[1, 2, 3]], [4]).predict([[2, 4, 6]]).round(6)
    array([8.])
    """

    def __init__(self, forecaster: Any, horizon: int = 1, *, n_jobs: int | None = None) -> None:
        self.forecaster = forecaster
        self.horizon = horizon
        self.n_jobs = n_jobs

    def set_params(self, **params: Any) -> Self:
        """Set parameters. ``forecaster__sp`` also applies to a forecaster given as a class."""
        return super().set_params(**instantiate_nested_estimator(self, params, "forecaster"))

    def _fit(self, windows: Windows, targets: Float64Array) -> None:
        require_extra("sktime", type(self).__name__)
        if not is_sktime_forecaster(self.forecaster):
            raise ValueError(f"forecaster must be an sktime forecaster; got {self.forecaster!r}.")
        detected_horizon = find_horizon(windows, targets, check_count(self.horizon, "horizon"))
        if detected_horizon != self.horizon:
            raise ValueError(
                f"y is {detected_horizon} slots ahead of X, but horizon={self.horizon}. "
                f"Use SktimeRegressor(forecaster, horizon={detected_horizon})."
            )

    def _update(self, windows: Windows, targets: Float64Array) -> None:
        """Do nothing: the model has no fitted parameters."""

    def _predict(self, windows: Windows) -> Float64Array:
        chunks = np.array_split(windows, count_workers(self.n_jobs, len(windows)))
        jobs = (delayed(_forecast_windows)(self.forecaster, self.horizon, rows) for rows in chunks)
        return np.concatenate(Parallel(len(chunks))(jobs))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.regressor_tags.poor_score = True
        return tags


def is_sktime_forecaster(value: Any) -> bool:
    """Check the base classes by name, because sktime is optional and slow to import."""
    return any(
        cls.__name__ == "BaseForecaster" and cls.__module__.startswith("sktime.")
        for cls in type(value).__mro__
    )


def _forecast_windows(forecaster: Any, horizon: int, windows: Windows) -> Float64Array:
    forecasts = windows[:, -1].astype(np.float64)
    model = forecaster.clone()
    for row, window in enumerate(windows):
        if window.min() < window.max():
            series = pd.Series(window, dtype=np.float64)
            unit = compute_scale(series.to_numpy())
            forecasts[row] = unit * model.fit(series / unit, fh=[horizon]).predict().iloc[0]
    return forecasts
