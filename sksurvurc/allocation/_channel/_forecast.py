"""The output of any regressor on windows, as a forecast of the SINR."""

from math import inf, isfinite
from typing import Any, NamedTuple

import numpy as np

from sksurvurc._checks import Float64Array, check_finite
from sksurvurc.allocation._config import ReportFormat
from sksurvurc.allocation._windows import Windows, map_windows
from sksurvurc.forecasting._base import iter_window_batches, predict_unchecked


class Forecasts(NamedTuple):
    """Forecast SINRs, and their uncertainty in 1 / SINR, which is 0 if the regressor has none."""

    sinr: Float64Array
    uncertainty: Float64Array


class SinrForecaster(NamedTuple):
    """A fitted regressor. The default one `is_compiled`: the engine's step evaluates it."""

    regressor: Any
    report_format: ReportFormat
    uses_std: bool = False
    is_compiled: bool = False

    def predict(self, windows: Windows) -> Forecasts:
        convert = self.report_format.to_forecaster_input
        inputs = (map_windows(convert, windows[rows]) for rows in iter_window_batches(windows))
        batches = map(self._predict_batch, inputs)
        outputs = np.hstack([np.broadcast_arrays(*batch) for batch in batches])
        inverse_sinr = self.report_format.to_inverse_sinr(check_finite(outputs[0], "The forecast"))
        uncertainty = check_finite(outputs[1], "The forecast's uncertainty")
        sinr = 1 / np.maximum(inverse_sinr, 1 / self.report_format.max_sinr)
        return Forecasts(sinr, uncertainty / self.report_format.noise_power)

    def predict_one(self, window: Windows) -> tuple[float, float]:
        """As `predict` for one row, in floats, which is several times faster."""
        report_format = self.report_format
        values, uncertainty = self._predict_batch(report_format.to_forecaster_input(window))
        inverse_sinr = report_format.to_inverse_sinr(values.item())
        uncertainty = uncertainty if type(uncertainty) is float else uncertainty.item()
        if not isfinite(inverse_sinr + uncertainty):
            check_finite(inverse_sinr + uncertainty, "The forecast")
        sinr = 1 / inverse_sinr if inverse_sinr > 0 else inf
        return min(sinr, report_format.max_sinr), uncertainty / report_format.noise_power

    def _predict_batch(self, inputs: Windows) -> tuple[Float64Array, Any]:
        """Several outputs are quantiles, whose median and range are returned."""
        if self.uses_std:
            values, std = self.regressor.predict(inputs, return_std=True)
            return np.ravel(values), np.ravel(std)
        outputs = predict_unchecked(self.regressor, inputs)
        if len(outputs) == len(inputs):
            return outputs, 0.0
        quantiles = outputs.reshape(len(inputs), -1)
        return np.median(quantiles, axis=1), np.ptp(quantiles, axis=1)
