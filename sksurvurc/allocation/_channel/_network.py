"""A one-hidden-layer network that classifies slots into interference states.

It predicts the next slot's amplitude ``sqrt(min(clip_sinr / SINR, 1))``, and the state is the
rounded logit. It is written out here because a library call takes longer than a whole step.
"""

import math
from typing import Any

import numpy as np

from sksurvurc._batches import iter_row_batches
from sksurvurc._checks import Float64Array
from sksurvurc._compiled import compile_kernel
from sksurvurc.allocation._config import ReportFormat
from sksurvurc.allocation._policy import Float32Array, define_record
from sksurvurc.allocation._windows import Windows, map_windows

STATE_COUNT = 24
_MAX_LAGS = 56
# A constant and the means of the last 4, 16, 64 and all slots, padded to 16, and two for each lag.
_FEATURE_COUNT = 16 + 2 * _MAX_LAGS
_HIDDEN_COUNT = 16
_CLIP_QUANTILE = 0.999
_LEARNING_RATE = 0.1
# Without this decay the RMSprop steps would shrink until the network no longer tracked drift.
_GRADIENT_DECAY = 1 - 1 / 30_000

#: `means` are those of the amplitude and of its fourth root in training.
FEATURE_PARAMETERS_DTYPE = define_record(
    lags=("i8", _MAX_LAGS), lag_count="i8", clip_sinr="f8", means=("f4", 2)
)
#: The last row of each array is the output layer.
NETWORK_DTYPE = define_record(
    weights=("f4", (_HIDDEN_COUNT + 1, _FEATURE_COUNT)),
    squared_gradient_sums=("f4", (_HIDDEN_COUNT + 1, _FEATURE_COUNT)),
)
ACTIVATION_DTYPE = define_record(
    features=("f4", _FEATURE_COUNT), hidden=("f4", _HIDDEN_COUNT), logit="f8"
)


def fit_feature_parameters(
    windows: Windows, sinr: Float64Array, report_format: ReportFormat
) -> Any:
    """Select the latest 16 lags, and then those with the highest covariance with the target."""
    clip_sinr = -np.quantile(-sinr, _CLIP_QUANTILE, method="higher")

    def compute_amplitudes(values: Float64Array) -> Float32Array:
        amplitude = np.sqrt(np.minimum(clip_sinr / values, 1).astype(np.float32))
        return np.array([amplitude, np.sqrt(np.sqrt(amplitude))])

    targets = compute_amplitudes(sinr)
    means = targets.mean(axis=1, dtype=float)
    lags = np.arange(min(windows.shape[1], _MAX_LAGS))
    if windows.shape[1] > _MAX_LAGS:
        deviations = (targets - means[:, None]).astype(np.float32)[:, None]
        covariances = np.zeros((2, 1, windows.shape[1]), np.float32)
        for rows in iter_row_batches(*windows.shape):
            past = map_windows(lambda x: report_format.to_sinr(x.astype(float)), windows[rows])
            covariances += deviations[..., rows] @ compute_amplitudes(past)
        ranks = np.argsort(np.argsort(-covariances[:, 0, ::-1])).min(axis=0)
        ranks[:16] = -1
        lags = np.sort(np.argsort(ranks, kind="stable")[:_MAX_LAGS])
    return np.resize(lags, _MAX_LAGS), len(lags), clip_sinr, means


def initialize_weights(weights: Float32Array) -> None:
    """The random weights only break symmetry, so their seed is fixed and a fit is repeatable."""
    draws = np.random.default_rng(0).normal(size=(_HIDDEN_COUNT - 1, _FEATURE_COUNT))
    weights[1:-1] = 0.3 / np.sqrt(_FEATURE_COUNT) * draws
    weights[-1, :_HIDDEN_COUNT] = [1, *np.resize([0.25, -0.25], _HIDDEN_COUNT - 1)]


_inner = compile_kernel(inner=True, fastmath=True, _nrt=False)


@_inner
def classify_state(
    parameters: np.void, network: np.void, amplitudes: Float32Array, activation: np.void
) -> int:
    """Run the forward pass into `activation`, and return the state.

    `amplitudes` has two rows: the history's amplitudes, and their fourth roots, which resemble dB.
    """
    features = activation["features"]
    features[0] = 1
    width = amplitudes.shape[1]
    means = parameters["means"]
    for i in range(parameters["lag_count"]):
        index = np.uint64(width - 1 - parameters["lags"][i])
        features[16 + i] = amplitudes[0, index] - means[0]
        features[16 + _MAX_LAGS + i] = amplitudes[1, index] - means[1]
    amplitude_sum = np.float32(0)
    root_sum = np.float32(0)
    stop = width
    for i in range(4):
        span = min(4 << 2 * i, width) if i < 3 else width
        for column in range(np.uint64(width - span), np.uint64(stop)):
            amplitude_sum += amplitudes[0, column]
            root_sum += amplitudes[1, column]
        stop = width - span
        features[2 * i + 2] = (
            np.log(amplitude_sum / np.float32(span) / means[0] + np.float32(0.1)) / 2
        )
        features[2 * i + 3] = np.log(root_sum / np.float32(span) / means[1])

    weights = network["weights"]
    hidden = activation["hidden"]
    for unit in range(0, _HIDDEN_COUNT, 4):
        # Four units at a time share each load of the features.
        first = second = third = fourth = np.float32(0)
        for i in range(_FEATURE_COUNT):
            first += weights[unit, i] * features[i]
            second += weights[unit + 1, i] * features[i]
            third += weights[unit + 2, i] * features[i]
            fourth += weights[unit + 3, i] * features[i]
        hidden[unit] = first
        hidden[unit + 1] = second
        hidden[unit + 2] = third
        hidden[unit + 3] = fourth
    logit = np.float32(0)
    for unit in range(_HIDDEN_COUNT):
        # The first unit is linear, and the others are rectified.
        hidden[unit] = hidden[unit] if hidden[unit] > 0 or not unit else np.float32(0)
        logit += weights[_HIDDEN_COUNT, unit] * hidden[unit]
    # The logit is relative to that of the mean amplitude. States are half a logit wide.
    activation["logit"] = logit
    return int(min(max(2 * float(logit) + (STATE_COUNT + 1) / 2, 0.0), STATE_COUNT - 1.0))


@_inner
def update_network(parameters: np.void, network: np.void, activation: np.void, sinr: float) -> None:
    """Take one RMSprop step on the cross-entropy between the predicted and the true amplitude."""
    odds_against = (1 / parameters["means"][0] - 1) * math.exp(-max(activation["logit"], -30.0))
    amplitude = math.sqrt(min(parameters["clip_sinr"] / sinr, 1.0))
    output_error = np.float32(1 / (1 + odds_against) - amplitude)
    hidden = activation["hidden"]
    # The linear unit's output weight stays 1.
    hidden[0] = 0
    for unit in range(_HIDDEN_COUNT + 1):
        if unit == _HIDDEN_COUNT:
            error = output_error
            inputs = hidden[:]
        elif unit == 0 or hidden[unit]:
            error = output_error * network["weights"][_HIDDEN_COUNT, unit]
            inputs = activation["features"][:]
        else:
            continue
        weights = network["weights"][unit]
        sums = network["squared_gradient_sums"][unit]
        for i in range(len(inputs)):
            gradient = error * inputs[i]
            sums[i] = np.float32(_GRADIENT_DECAY) * sums[i] + gradient * gradient
            step = np.float32(_LEARNING_RATE) / np.sqrt(sums[i] + np.float32(0.01))
            weights[i] -= step * gradient
