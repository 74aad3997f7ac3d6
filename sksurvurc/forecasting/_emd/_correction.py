"""A cross-validated linear correction of the base forecast by the component forecasts."""

from typing import NamedTuple

import numpy as np

from sksurvurc._checks import Float64Array

_N_BLOCKS = 10
MIN_ROWS = 30 * _N_BLOCKS
_MIN_T_STATISTIC = 3.0


class Correction(NamedTuple):
    """Weights on the centred forecasts, and the maximum magnitude of the correction."""

    forecast_means: Float64Array
    weights: Float64Array
    max_change: float

    def apply(self, base_forecast: Float64Array, component_forecasts: Float64Array) -> Float64Array:
        change = (
            (np.column_stack([base_forecast, component_forecasts]) - self.forecast_means)
            * self.weights
        ).sum(axis=1)
        # Spline envelopes can overshoot on a window outside the training distribution.
        return base_forecast + np.clip(change, -self.max_change, self.max_change)


def fit_correction(
    base_forecast: Float64Array, component_forecasts: Float64Array, truth: Float64Array
) -> Correction | None:
    """Fit to at least `MIN_ROWS` held-out forecasts. Return None if the gain is not significant.

    Each block of consecutive rows is evaluated with a correction fitted to the other blocks. The
    errors of adjacent rows are dependent, so the t statistic is computed over blocks.
    """
    error = truth - base_forecast
    unit = np.abs(error).max()
    if unit <= 1e-9 * np.abs(truth).max():
        return None
    block_indices = np.arange(len(truth)) * _N_BLOCKS // len(truth)
    gains = np.empty(_N_BLOCKS)
    for block in range(_N_BLOCKS):
        is_held_out = block_indices == block
        correction = _fit_least_squares(
            base_forecast[~is_held_out], component_forecasts[~is_held_out], error[~is_held_out]
        )
        corrected_error = truth[is_held_out] - correction.apply(
            base_forecast[is_held_out], component_forecasts[is_held_out]
        )
        gains[block] = np.mean((error[is_held_out] / unit) ** 2 - (corrected_error / unit) ** 2)
    if gains.mean() <= _MIN_T_STATISTIC * gains.std(ddof=1) / np.sqrt(_N_BLOCKS):
        return None
    return _fit_least_squares(base_forecast, component_forecasts, error)


def _fit_least_squares(
    base_forecast: Float64Array, component_forecasts: Float64Array, error: Float64Array
) -> Correction:
    forecasts = np.column_stack([base_forecast, component_forecasts])
    forecast_means = forecasts.mean(axis=0)
    # No intercept: the mean error of the latest rows is drift, which may not persist.
    weights = np.linalg.lstsq(forecasts - forecast_means, error, rcond=1e-6)[0]
    max_change = np.quantile(np.abs((forecasts - forecast_means) @ weights), 0.999)
    return Correction(forecast_means, weights, float(max_change))
