"""Forecasters, which are scikit-learn regressors on windows, and their backtest."""

from typing import TYPE_CHECKING, Any

from sksurvurc.forecasting._arima._estimator import ARIMA
from sksurvurc.forecasting._baselines import (
    IIRForecaster,
    LastValueForecaster,
    MarkovChainForecaster,
)
from sksurvurc.forecasting._emd._estimator import EMDForecaster
from sksurvurc.forecasting._lstm._estimator import LSTM
from sksurvurc.forecasting._multi_step import forecast_ahead
from sksurvurc.forecasting._sktime._regressor import SktimeRegressor
from sksurvurc.forecasting._template import make_forecaster
from sksurvurc.forecasting._walk_forward import WalkForwardResult, walk_forward

if TYPE_CHECKING:
    from sksurvurc.forecasting._sktime._forecaster import SktimeForecaster as SktimeForecaster

__all__ = [
    "ARIMA",
    "LSTM",
    "EMDForecaster",
    "IIRForecaster",
    "LastValueForecaster",
    "MarkovChainForecaster",
    "SktimeRegressor",
    "WalkForwardResult",
    "forecast_ahead",
    "make_forecaster",
    "walk_forward",
]


def __getattr__(name: str) -> Any:
    # It subclasses one of sktime's classes, so it cannot load without that optional package.
    if name == "SktimeForecaster":
        from sksurvurc.forecasting._sktime._forecaster import SktimeForecaster

        return SktimeForecaster
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
