"""A histogram of forecast residuals for each interference state, and its quantiles.

A residual is ``(g(SINR) - g(forecast)) / scale``, with the power transform g. Its bins are uniform
near the median residual, and 5% wide far from it.
"""

import math
from typing import Any

import numpy as np
from scipy.special import expit, logit

from sksurvurc._checks import Float64Array
from sksurvurc._compiled import compile_kernel
from sksurvurc.allocation._channel import _tail
from sksurvurc.allocation._channel._cross_fitting import apply_power_transform
from sksurvurc.allocation._channel._network import STATE_COUNT
from sksurvurc.allocation._policy import Float32Array, RecordArray, define_record

#: A distribution is this many quantiles of the SINR, highest first, each with a fixed weight.
QUANTILE_COUNT = 48
_BIN_COUNT = 1024
_BIN_WIDTH = 0.05
# Past this many of its largest residuals, a state's tail has the shape of the pooled tail.
_TAIL_ANCHOR_COUNT = 4.0
# Quantiles are updated after this many residuals, or after one that is this rare.
_UPDATE_INTERVAL = 64

#: What a slot's distribution is conditional on. A slot whose latest report is missing has the
#: extra state `STATE_COUNT`, whose histogram holds every SINR's residual from the median.
CONDITION_DTYPE = define_record(forecast="f8", scale="f8", state="i8")
HISTOGRAM_PARAMETERS_DTYPE = define_record(
    exponent="f8",
    median_residual="f8",
    residual_width="f8",
    min_inverse_sinr="f8",
    unconditional=CONDITION_DTYPE,
    pooled_survival=("f8", _BIN_COUNT + 1),
    cluster_size="f8",
    memory_slots="f8",
    tail_probabilities=("f8", QUANTILE_COUNT),
    quantile_weights=("f4", QUANTILE_COUNT),
)
#: One state's histogram. `quantiles` are residuals, or for exponent 0 their exponentials.
HISTOGRAM_DTYPE = define_record(
    counts=("f8", _BIN_COUNT),
    quantiles=("f4", QUANTILE_COUNT),
    max_common_bin="i8",
    additions_since_update="i8",
    update_time="i8",
)


def _compute_bin_position(parameters: np.void, residual: Any) -> Any:
    standardized = (residual - parameters["median_residual"]) / parameters["residual_width"]
    return np.arcsinh(standardized) / _BIN_WIDTH + _BIN_COUNT // 2


_inner = compile_kernel(inner=True, _nrt=False)
_compute_scalar_position = _inner(_compute_bin_position)
transform_scalar = _inner(apply_power_transform)


def fit_histograms(sinr: Float64Array, conditions: RecordArray, exponent: float) -> tuple[Any, Any]:
    """Return the parameters and histograms of the true `sinr` under these `conditions`."""

    def compute_residuals(condition: Any) -> Float64Array:
        forecast = apply_power_transform(1 / condition["forecast"], exponent)
        return (apply_power_transform(1 / sinr, exponent) - forecast) / condition["scale"]

    def find_bins(residuals: Float64Array) -> Any:
        return _compute_bin_position(parameters, residuals).clip(0, _BIN_COUNT - 1).astype(np.intp)

    residuals = compute_residuals(conditions)
    median_sinr = 1 / np.median(1 / sinr)
    median_scale = np.median(conditions["scale"])
    deviations = residuals - np.median(residuals)
    min_width = 0.01 * median_sinr**-exponent / median_scale
    parameters = np.zeros(1, HISTOGRAM_PARAMETERS_DTYPE)[0]
    parameters["exponent"] = exponent
    parameters["unconditional"] = (median_sinr, median_scale, STATE_COUNT)
    parameters["median_residual"] = np.median(residuals)
    parameters["residual_width"] = max(np.median(np.abs(deviations)), min_width)

    bins = find_bins(residuals)
    histograms = np.zeros(STATE_COUNT + 1, HISTOGRAM_DTYPE)
    np.add.at(histograms["counts"], (conditions["state"], bins), 1)
    unconditional_bins = find_bins(compute_residuals(parameters["unconditional"]))
    histograms["counts"][STATE_COUNT] = np.bincount(unconditional_bins, minlength=_BIN_COUNT)
    histograms["additions_since_update"] = _UPDATE_INTERVAL

    standardized = deviations / parameters["residual_width"]
    threshold = _tail.select_tail_threshold(standardized) + _BIN_WIDTH
    is_excess = standardized > threshold
    parameters["cluster_size"] = is_excess.sum() / max(_tail.count_clusters(is_excess), 1)
    survival = 1 - np.append(0, np.bincount(bins, minlength=_BIN_COUNT).cumsum()) / len(bins)
    if is_excess.sum() > 2:
        points = np.sinh(_BIN_WIDTH * (np.arange(_BIN_COUNT + 1) - _BIN_COUNT // 2)) - threshold
        in_tail = points > 0
        excesses = standardized[is_excess] - threshold
        tail = is_excess.mean() * _tail.compute_tail_survival(
            excesses, parameters["cluster_size"], exponent, points[in_tail]
        )
        # Residuals far above the fitted tail are real, and raise it from there on. Halving their
        # share leaves an ordinary maximum without effect.
        correction = np.maximum.accumulate(survival[in_tail] / 2 / (tail + 1e-300))
        survival[in_tail] = tail * np.maximum(correction, 1)
    parameters["pooled_survival"] = np.minimum.accumulate(survival)
    return parameters, histograms


def set_quantile_grid(parameters: np.void, target_error: float) -> None:
    """Space the quantiles evenly in log-odds, down to a hundredth of `target_error`."""
    edges = np.linspace(3, logit(target_error / 100), QUANTILE_COUNT + 1)
    parameters["tail_probabilities"] = expit((edges[:-1] + edges[1:]) / 2)
    parameters["quantile_weights"] = -np.diff([1, *expit(edges[1:-1]), 0])
    # Counts decay over the time in which the target allows 20 losses.
    parameters["memory_slots"] = max(20 / target_error, 1e5)


@_inner
def add_residuals(parameters: np.void, learner: np.void, predicted: np.void, sinr: float) -> None:
    """Count `sinr` in the unconditional histogram, and in that of the `predicted` state."""
    learner["report_count"] += 1
    transformed = transform_scalar(1 / sinr, parameters["exponent"])
    for index in range(1 + (predicted["state"] != STATE_COUNT)):
        condition = predicted if index else parameters["unconditional"]
        forecast = transform_scalar(1 / condition["forecast"], parameters["exponent"])
        position = _compute_scalar_position(
            parameters, (transformed - forecast) / condition["scale"]
        )
        bin_index = int(min(max(position, 0.0), _BIN_COUNT - 1.0))
        histogram = learner["histograms"][condition["state"]]
        histogram["counts"][bin_index] += 1
        is_rare = bin_index > histogram["max_common_bin"]
        histogram["additions_since_update"] += _UPDATE_INTERVAL if is_rare else 1


@compile_kernel(_nrt=False)
def update_quantiles(parameters: np.void, histogram: np.void, time: int) -> None:
    """Decay the counts, and invert the survival function from the top. `time` counts reports."""
    counts = histogram["counts"]
    pooled = parameters["pooled_survival"]
    tail_probabilities = parameters["tail_probabilities"]
    decay = math.exp((histogram["update_time"] - time) / parameters["memory_slots"])
    histogram["update_time"] = time
    histogram["additions_since_update"] = 0
    total = 0.0
    anchor = 0
    for bin_index in range(_BIN_COUNT - 1, -1, -1):
        counts[bin_index] = counts[bin_index] * decay if counts[bin_index] > 1e-9 else 0.0
        if total < _TAIL_ANCHOR_COUNT <= total + counts[bin_index]:
            anchor = bin_index + 1
        total += counts[bin_index]
    sample_size = max(total, _TAIL_ANCHOR_COUNT) + 1
    anchor_survival = _TAIL_ANCHOR_COUNT / sample_size if anchor else 1.0

    count_above = 0.0
    previous_survival = 0.0
    index = QUANTILE_COUNT - 1
    for bin_index in range(_BIN_COUNT - 1, -1, -1):
        count_above += counts[bin_index]
        survival = (count_above + (count_above >= _TAIL_ANCHOR_COUNT)) / sample_size
        if bin_index >= anchor and pooled[anchor]:
            survival = max(survival, anchor_survival * pooled[bin_index] / pooled[anchor])
        if previous_survival < 1 / _UPDATE_INTERVAL:
            histogram["max_common_bin"] = bin_index
        while index >= 0 and tail_probabilities[index] <= survival:
            fraction = (survival - tail_probabilities[index]) / (survival - previous_survival)
            edge = math.sinh(_BIN_WIDTH * (bin_index + fraction - _BIN_COUNT // 2))
            residual = parameters["median_residual"] + parameters["residual_width"] * edge
            quantile = residual if parameters["exponent"] else math.exp(min(residual, 80.0))
            histogram["quantiles"][index] = quantile
            index -= 1
        if index < 0:
            return
        previous_survival = survival


@compile_kernel(inner=True, inline="always")
def compute_quantiles(
    parameters: np.void, learner: np.void, condition: np.void, out: Float32Array
) -> None:
    """Write the quantiles of the reference signal's SINR under `condition`, highest first."""
    histogram = learner["histograms"][condition["state"]]
    if histogram["additions_since_update"] >= _UPDATE_INTERVAL:
        update_quantiles(parameters, histogram, learner["report_count"])
    exponent = parameters["exponent"]
    forecast = np.float32(1 / condition["forecast"])
    scale = np.float32(condition["scale"])
    minimum = np.float32(parameters["min_inverse_sinr"])
    residuals = histogram["quantiles"]
    for i in range(QUANTILE_COUNT):
        if exponent == 1:
            inverse_sinr = forecast + scale * residuals[i]
        elif exponent:
            amplitude = np.sqrt(forecast) + residuals[i]
            inverse_sinr = amplitude * abs(amplitude)
        else:
            inverse_sinr = forecast * residuals[i]
        out[i] = np.float32(1) / (inverse_sinr if inverse_sinr > minimum else minimum)
