"""The channel model's records and kernels: from reports to a condition, and on to quantiles."""

from typing import NamedTuple

import numpy as np

from sksurvurc._checks import Float64Array
from sksurvurc._compiled import compile_kernel
from sksurvurc.allocation._channel import _cross_fitting, _network, _residual_histogram
from sksurvurc.allocation._channel._network import STATE_COUNT
from sksurvurc.allocation._channel._residual_histogram import CONDITION_DTYPE, transform_scalar
from sksurvurc.allocation._policy import Float32Array, RecordArray, SlotBatch, define_record

CHANNEL_PARAMETERS_DTYPE = define_record(
    features=_network.FEATURE_PARAMETERS_DTYPE,
    histogram=_residual_histogram.HISTOGRAM_PARAMETERS_DTYPE,
    # The default forecaster. With no lags, the slots carry an external forecast.
    lag_count="i8",
    exponent="f8",
    intercept="f8",
    coefficients=("f8", _cross_fitting.MAX_AUTOREGRESSION_LAGS),
    # Its limits: the highest possible SINR and the lowest in training, both transformed.
    limits=("f8", 2),
    # The lower bound of the external uncertainty, or 0 if that does not scale the residuals.
    min_scale="f8",
)
#: The part of the model that keeps learning from exact SINRs.
LEARNER_DTYPE = define_record(
    network=_network.NETWORK_DTYPE,
    histograms=(_residual_histogram.HISTOGRAM_DTYPE, STATE_COUNT + 1),
    report_count="i8",
)
PREDICTION_DTYPE = define_record(activation=_network.ACTIVATION_DTYPE, condition=CONDITION_DTYPE)


class ChannelState(NamedTuple):
    """The report history of a batch of links, oldest first, and the learner that they share."""

    #: Each link's inputs of the autoregression, and its two rows of inputs of the network.
    transformed: Float64Array
    amplitudes: Float32Array
    learner: RecordArray
    #: Each link's ring of predictions that await their true SINR. Empty if the model is frozen.
    pending: RecordArray


class ChannelModel(NamedTuple):
    """The result of a fit: one parameter record, and the initial learner of every stream."""

    parameters: RecordArray
    learner: RecordArray
    history_length: int

    def create_state(self, link_count: int, pending_count: int) -> ChannelState:
        return ChannelState(
            np.ones((link_count, self.history_length)),
            np.ones((link_count, 2, self.history_length), np.float32),
            np.array(self.learner),
            np.zeros((link_count, pending_count), PREDICTION_DTYPE),
        )


_inner = compile_kernel(inner=True, fastmath={"reassoc", "contract", "nsz"}, _nrt=False)
_invert_scalar = _inner(_cross_fitting.invert_power_transform)


@_inner
def _append_reports(
    parameters: np.void, transformed: Float64Array, amplitudes: Float32Array, reports: Float64Array
) -> None:
    """Shift one report, or a whole history, into a link's. A NaN repeats the report before it."""
    start = len(transformed) - len(reports)
    if start:
        for i in range(len(transformed) - 1):
            transformed[i] = transformed[i + 1]
        for row in range(2):
            for i in range(len(transformed) - 1):
                amplitudes[row, i] = amplitudes[row, i + 1]
    clip_sinr = parameters["features"]["clip_sinr"]
    exponent = parameters["exponent"]
    is_missing = not reports[-1] > 0
    for i in range(len(reports) - is_missing):
        transformed[np.uint64(start + i)] = transform_scalar(1 / reports[i], exponent)
    for i in range(len(reports) - is_missing):
        amplitude = np.sqrt(min(np.float32(clip_sinr / reports[i]), np.float32(1)))
        amplitudes[0, np.uint64(start + i)] = amplitude
        amplitudes[1, np.uint64(start + i)] = np.sqrt(np.sqrt(amplitude))
    if is_missing and len(reports) > 1:
        transformed[-1] = transformed[-2]
        for row in range(2):
            amplitudes[row, -1] = amplitudes[row, -2]


@_inner
def _compute_forecast(parameters: np.void, transformed: Float64Array, external: float) -> float:
    lags = transformed[len(transformed) - parameters["lag_count"] :]
    forecast = parameters["intercept"] if len(lags) else 1 / external
    for i in range(len(lags)):
        forecast += parameters["coefficients"][i] * lags[i]
    # After a spike, a forecaster extrapolates below any SINR in training or in the history.
    upper_limit = parameters["limits"][1]
    for i in range(len(transformed) if forecast > upper_limit else 0):
        upper_limit = max(upper_limit, transformed[i])
    forecast = min(max(forecast, parameters["limits"][0]), upper_limit)
    sinr = np.float32(1 / _invert_scalar(forecast, parameters["exponent"]))
    # Rounded to 10 mantissa bits (0.002 dB), conditions repeat, which `predict` exploits.
    return float(np.int32((sinr.view(np.int32) + (1 << 12)) >> 13 << 13).view(np.float32))


@compile_kernel(inner=True, inline="always")
def predict_condition(
    parameters: np.void, state: ChannelState, batch: SlotBatch, row: int, prediction: np.void
) -> None:
    """Append the slot's reports to its link's history, and overwrite `prediction`.

    If the model learns, `prediction` enters as that of the slot whose true SINR has just arrived.
    """
    slot = batch.slots[row]
    learner = state.learner[0]
    condition = prediction["condition"]
    activation = prediction["activation"]
    features = parameters["features"]
    sinr = slot["true_sinr"]
    if state.pending.size and sinr > 0 and condition["scale"]:
        _network.update_network(features, learner["network"], activation, sinr)
        _residual_histogram.add_residuals(parameters["histogram"], learner, condition, sinr)

    transformed = state.transformed[row % len(state.transformed)]
    amplitudes = state.amplitudes[row % len(state.transformed)]
    reports = batch.reports[slot["report_start"] : slot["report_stop"]]
    _append_reports(parameters, transformed, amplitudes, reports)
    condition["state"] = _network.classify_state(
        features, learner["network"], amplitudes, activation
    )
    condition["forecast"] = _compute_forecast(parameters, transformed, slot["forecast"])
    min_scale = parameters["min_scale"]
    condition["scale"] = max(slot["uncertainty"], min_scale) if min_scale else 1.0
    if not reports[-1] > 0:
        prediction["condition"] = parameters["histogram"]["unconditional"]


@compile_kernel(_nrt=False)
def predict_conditions(
    parameters: np.void,
    state: ChannelState,
    batch: SlotBatch,
    prediction: np.void,
    out: RecordArray,
) -> None:
    """Write each slot's condition to `out`, for fitting and `predict`. Feedback has no delay."""
    for row in range(len(out)):
        predict_condition(parameters, state, batch, row, prediction)
        out[row] = prediction["condition"]
