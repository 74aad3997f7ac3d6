"""Fitting the channel model to windows of reports."""

from typing import NamedTuple

import numpy as np

from sksurvurc._batches import iter_row_batches
from sksurvurc._checks import Float64Array
from sksurvurc.allocation._channel import _cross_fitting, _distribution, _network
from sksurvurc.allocation._channel import _residual_histogram as _histogram
from sksurvurc.allocation._channel._distribution import ChannelModel
from sksurvurc.allocation._channel._forecast import Forecasts, SinrForecaster
from sksurvurc.allocation._config import ReportFormat
from sksurvurc.allocation._policy import Int64Array, RecordArray, pack_windows
from sksurvurc.allocation._windows import Windows

#: The number of training rows on which fits are compared and multipliers are searched.
SAMPLE_SIZE = 2048
# Among fits that nearly tie, the most optimistic one most often has too light a tail.
_TIE_TOLERANCE_DB = 0.15


class ChannelFit(NamedTuple):
    """A model, and the out-of-sample condition and the true SINR of some training rows."""

    model: ChannelModel
    conditions: RecordArray
    sinr: Float64Array


def create_untrained_model(history_length: int) -> ChannelModel:
    """Create a valid model with an external forecaster, zero weights and empty histograms."""
    parameters = np.zeros(1, _distribution.CHANNEL_PARAMETERS_DTYPE)
    parameters[["exponent", "limits"]] = 1
    parameters["histogram"][["exponent", "residual_width", "unconditional"]] = 1
    return ChannelModel(parameters, np.zeros(1, _distribution.LEARNER_DTYPE), history_length)


def fit_channel_models(
    forecaster: SinrForecaster, forecasts: Forecasts, windows: Windows, sinr: Float64Array
) -> list[ChannelFit]:
    """Return one fit for each residual scale. `forecasts` are those of the last rows."""
    rows = slice(-min(len(forecasts.sinr), _cross_fitting.MAX_TRAINING_ROWS), None)
    sinr = sinr[rows]
    base, states = train_network(windows[rows], sinr, forecaster.report_format)
    parameters = base.parameters[0]
    if forecaster.is_compiled:
        autoregression = forecaster.regressor.model_
        parameters["exponent"] = forecaster.regressor.exponent
        parameters["intercept"] = autoregression.intercept_
        parameters["lag_count"] = len(autoregression.coef_)
        parameters["coefficients"][: len(autoregression.coef_)] = autoregression.coef_
    limits = 1 / np.array([forecaster.report_format.max_sinr, sinr.min()])
    parameters["limits"] = _cross_fitting.apply_power_transform(limits, parameters["exponent"])

    candidates = [(exponent, 0.0) for exponent in _cross_fitting.EXPONENTS]
    if (median_uncertainty := np.median(forecasts.uncertainty[rows])) > 0:
        candidates.append((1.0, 0.01 * median_uncertainty))
    fits = []
    for exponent, min_scale in candidates:
        conditions = np.empty(len(sinr), _histogram.CONDITION_DTYPE)
        conditions["forecast"] = np.maximum(forecasts.sinr[rows], sinr.min())
        conditions["scale"] = np.maximum(forecasts.uncertainty[rows], min_scale) if min_scale else 1
        conditions["state"] = states
        model = ChannelModel(base.parameters.copy(), base.learner.copy(), base.history_length)
        histograms = _histogram.fit_histograms(sinr, conditions, exponent)
        model.parameters["histogram"], model.learner["histograms"] = histograms
        model.parameters["histogram"]["min_inverse_sinr"] = limits[0]
        model.parameters["min_scale"] = min_scale
        fits.append(ChannelFit(model, conditions, sinr))
    return fits


def train_network(
    windows: Windows, sinr: Float64Array, report_format: ReportFormat
) -> tuple[ChannelModel, Int64Array]:
    """Return a model with only its network fitted, and each row's out-of-sample state.

    The first epoch, in time order, classifies each row before it learns from it. The second,
    shuffled, restores what the latest rows had overwritten.
    """
    model = create_untrained_model(windows.shape[1])
    model.parameters["features"] = _network.fit_feature_parameters(windows, sinr, report_format)
    _network.initialize_weights(model.learner[0]["network"]["weights"])
    state = model.create_state(link_count=1, pending_count=1)
    conditions = np.empty((2, len(windows)), _histogram.CONDITION_DTYPE)
    orders = np.arange(len(windows)), np.random.default_rng(0).permutation(len(windows))
    for order, out in zip(orders, conditions, strict=True):
        feedback = np.append(np.nan, sinr[order])
        for rows in iter_row_batches(*windows.shape):
            batch = pack_windows(windows[order[rows]], report_format)
            batch.slots["true_sinr"] = feedback[rows]
            arguments = model.parameters[0], state, batch, state.pending[0, 0], out[rows]
            _distribution.predict_conditions(*arguments)
    model.learner["network"] = state.learner["network"]
    return model, conditions[0]["state"]


def select_channel_fit(fits: list[ChannelFit], target_error: float) -> ChannelFit:
    """Return the first fit whose mean 1 / SINR at the target's quantile is about the least."""
    models = [fit.model._replace(parameters=fit.model.parameters.copy()) for fit in fits]
    levels_db = np.empty(len(fits))
    for index, (fit, model) in enumerate(zip(fits, models, strict=True)):
        parameters = model.parameters[0]["histogram"]
        _histogram.set_quantile_grid(parameters, target_error)
        histograms = model.learner["histograms"][0].copy()
        for histogram in histograms:
            _histogram.update_quantiles(parameters, histogram, 0)
        column = np.abs(np.log(parameters["tail_probabilities"] / target_error)).argmin()
        sample = fit.conditions[:: 1 + len(fit.conditions) // SAMPLE_SIZE]
        quantiles = histograms["quantiles"][sample["state"], column] * sample["scale"]
        exponent = parameters["exponent"]
        forecast = _cross_fitting.apply_power_transform(1 / sample["forecast"], exponent)
        transformed = forecast + (quantiles if exponent else np.log(quantiles))
        inverse_sinr = _cross_fitting.invert_power_transform(transformed, exponent)
        levels_db[index] = 10 * np.log10(inverse_sinr.clip(parameters["min_inverse_sinr"]).mean())
    best = np.argmax(levels_db <= levels_db.min() + _TIE_TOLERANCE_DB)
    return fits[best]._replace(model=models[best])
