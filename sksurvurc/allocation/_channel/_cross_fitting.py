"""The forecaster, and its out-of-sample forecasts of the training rows."""

import inspect
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline

from sksurvurc._checks import Float64Array
from sksurvurc.allocation._channel._forecast import Forecasts, SinrForecaster
from sksurvurc.allocation._config import AllocatorConfig, ReportFormat
from sksurvurc.allocation._windows import Windows, map_windows
from sksurvurc.forecasting import ARIMA, make_forecaster
from sksurvurc.forecasting._base import BaseForecaster

#: Exponent 1 suits forecast errors of constant power, and 0 errors of constant size in decibels.
EXPONENTS = (1.0, 0.5, 0.0)
MAX_AUTOREGRESSION_LAGS = 64
MAX_TRAINING_ROWS = 200_000


def apply_power_transform(inverse_sinr: Any, exponent: float) -> Any:
    if exponent == 1:
        return inverse_sinr
    return np.sqrt(inverse_sinr) if exponent else np.log(inverse_sinr)


def invert_power_transform(transformed: Any, exponent: float) -> Any:
    if exponent == 1:
        return transformed
    return transformed * np.abs(transformed) if exponent else np.exp(transformed)


class PowerAutoregression(BaseForecaster):
    """The default forecaster: an autoregression on a power transform of 1 / SINR."""

    def __init__(self, report_format: ReportFormat, lag_count: int, exponent: float) -> None:
        self.report_format = report_format
        self.lag_count = lag_count
        self.exponent = exponent

    def __sklearn_clone__(self) -> PowerAutoregression:
        return PowerAutoregression(**self.get_params())

    def _fit(self, windows: Windows, targets: Float64Array) -> None:
        lags = map_windows(self._transform_values, windows[:, -self.lag_count :])
        self.model_ = ARIMA((lags.shape[1], 0, 0)).fit(lags, self._transform_values(targets))

    def _predict(self, windows: Windows) -> Float64Array:
        lags = map_windows(self._transform_values, windows[:, -self.lag_count :])
        inverse_sinr = invert_power_transform(self.model_.predict(lags), self.exponent)
        return self.report_format.noise_power * (inverse_sinr - self.report_format.is_interference)

    def _transform_values(self, values: Windows) -> Float64Array:
        inverse_sinr = self.report_format.to_inverse_sinr(values.astype(np.float64))
        return apply_power_transform(inverse_sinr, self.exponent)


def fit_forecaster(
    regressor: Any, config: AllocatorConfig, windows: Windows, y: Float64Array
) -> SinrForecaster:
    """Fit `regressor` in place to windows of reports and the report `y` that followed each."""
    convert = config.report_format.to_forecaster_input
    regressor.fit(map_windows(convert, windows), convert(y))
    return SinrForecaster(regressor, config.report_format)


def cross_fit_forecaster(
    config: AllocatorConfig, windows: Windows, y: Float64Array
) -> tuple[SinrForecaster, Forecasts]:
    """Return the fitted forecaster, and out-of-sample forecasts of the last training rows."""
    is_default = config.forecaster is None
    if is_default:
        windows = windows[-MAX_TRAINING_ROWS:]
        y = y[-MAX_TRAINING_ROWS:]
        lag_count = min(MAX_AUTOREGRESSION_LAGS, 1 + len(y) // 200)
        candidates = [PowerAutoregression(config.report_format, lag_count, p) for p in EXPONENTS]
    else:
        candidates = [make_forecaster(config.forecaster)]
    if not is_default and not isinstance(candidates[0], ARIMA):
        # A refit of an arbitrary model may have other errors, so the validated fit is final.
        split = len(y) - int(0.6 * len(y))
        forecaster = fit_forecaster(candidates[0], config, windows[:split], y[:split])
        forecaster = forecaster._replace(uses_std=_supports_return_std(candidates[0]))
        return forecaster, forecaster.predict(windows[split:])

    halves = slice(len(y) // 2), slice(len(y) // 2, None)
    sinr = np.empty((len(candidates), len(y)))
    for candidate, forecasts in zip(candidates, sinr, strict=True):
        for test, train in halves, halves[::-1]:
            fold = fit_forecaster(clone(candidate), config, windows[train], y[train])
            forecasts[test] = fold.predict(windows[test]).sinr
    best = np.log(sinr / config.report_format.to_sinr(y)).var(axis=1).argmin()
    forecaster = fit_forecaster(candidates[best], config, windows, y)
    return forecaster._replace(is_compiled=is_default), Forecasts(sinr[best], np.zeros(len(y)))


def _supports_return_std(regressor: Any) -> bool:
    while isinstance(regressor, FrozenEstimator | Pipeline):
        regressor = regressor[-1] if isinstance(regressor, Pipeline) else regressor.estimator
    return "return_std" in inspect.signature(regressor.predict).parameters
