"""The default learner of ``BlockagePredictor``: a small network on the censored likelihood.

It gives the hazard in each of up to 24 time intervals. scikit-learn's networks have no such loss.
"""

from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sksurvurc._checks import BoolArray, Float64Array
from sksurvurc._compiled import compile_kernel
from sksurvurc.survival._blockage._inputs import InputTransform, transform_rows

_WIDTHS = 64, 32
# Intervals end at these quantiles of the remaining time. Reliable durations are low quantiles.
_INTERVAL_QUANTILES = np.append(0.5 * np.linspace(0, 1, 22)[1:] ** 1.5, [0.65, 0.8, 0.97])
_BATCH_ROWS = 512
_LEARNING_RATE = 0.01
_WARM_UP_STEPS = 30
# Rows of one period are correlated, so the failure count sets the steps and the weight decay.
_MIN_STEPS = 100
_MAX_STEPS = 1800
_MAX_WEIGHT_DECAY = 3.5
_FAILURES_TO_HALVE_DECAY = 500
# An interval's loss has half the weight after this cumulative hazard, since epsilon is small.
_HALF_WEIGHT_HAZARD = 0.05


class Network(NamedTuple):
    """The last row of each matrix is its bias."""

    weights: tuple[Float64Array, ...]

    def predict_hazards(self, X: Float64Array, inputs: InputTransform) -> Any:
        """Return the hazard of each row in each interval, and its unit and log stretch."""
        return _predict_hazards(X, *self.weights, *inputs)


def fit_network(
    X: Float64Array, time: Float64Array, event: BoolArray, n_failures: int, rng: np.random.Generator
) -> tuple[Network, Float64Array]:
    """Run Adam on whitened rows in random order. Also return the bounds of the intervals."""
    times = np.unique(np.append(0, np.quantile(time, _INTERVAL_QUANTILES)))
    interval = times.searchsorted(time) - 1
    X = X.astype(np.float32)
    # A failure is exposed for half of its interval, which bounds the maximum-likelihood hazard.
    position = np.interp(time, times, np.arange(len(times)))
    position = np.where(event, interval + 0.5, position).astype(np.float32)
    intervals = np.arange(len(times) - 1, dtype=np.float32)
    exposure = (position[:, None] - intervals).clip(0, 1)
    failed = (interval[:, None] == intervals) & event[:, None]

    shapes = [
        (n_inputs + 1, n_outputs)
        for n_inputs, n_outputs in pairwise([X.shape[1], *_WIDTHS, len(intervals)])
    ]
    offsets = np.cumsum([n_inputs * n_outputs for n_inputs, n_outputs in shapes])
    parameters, gradient, first_moment, second_moment, decay = buffers = np.zeros(
        (5, offsets[-1]), np.float32
    )
    weights, gradients, _, _, decays = (
        [
            part.reshape(shape)
            for part, shape in zip(np.split(row, offsets[:-1]), shapes, strict=True)
        ]
        for row in buffers
    )
    for matrix in weights[:-1]:
        matrix[:-1] = rng.standard_normal(matrix[:-1].shape) / np.sqrt(len(matrix))
    for matrix in decays:
        matrix[:-1] = _MAX_WEIGHT_DECAY / (1 + (n_failures / _FAILURES_TO_HALVE_DECAY) ** 2)
    # The initial prediction is the marginal hazard.
    weights[-1][-1] = np.log((failed.sum(axis=0) + 1) / (exposure.sum(axis=0) + 1))
    preceding_weights = np.triu(
        np.full((len(intervals),) * 2, 1 / _HALF_WEIGHT_HAZARD, np.float32), 1
    )

    n_steps = min(max(n_failures, _MIN_STEPS), _MAX_STEPS)
    for step, start in enumerate(rng.integers(max(len(X) - _BATCH_ROWS, 1), size=n_steps)):
        batch = slice(start, start + _BATCH_ROWS)
        first, second, log_hazards = _run_forward_pass(X[batch], *weights)
        hazards = np.exp(log_hazards)
        output_error = (hazards * exposure[batch] - failed[batch]) / (
            1 + hazards @ preceding_weights
        )
        _back_propagate(output_error, (X[batch], first, second), tuple(weights), tuple(gradients))
        learning_rate = (
            _LEARNING_RATE * min((step + 1) / _WARM_UP_STEPS, 1.0) * (1 - step / n_steps)
        )
        # The warm-up replaces Adam's bias correction.
        first_moment += 0.1 * (gradient - first_moment)
        second_moment += 0.01 * (gradient * gradient - second_moment)
        parameters -= learning_rate * (
            first_moment / (np.sqrt(second_moment) + 1e-6) + decay * parameters
        )
    # In single precision, a row's prediction would depend on the size of its batch.
    return Network(tuple(matrix.astype(float) for matrix in weights)), times


@compile_kernel
def _predict_hazards(
    X: Float64Array, first: Float64Array, second: Float64Array, last: Float64Array, *inputs: Any
) -> Any:
    """One call, because entering compiled code takes most of a stream's step."""
    whitened, unit, log_stretch = transform_rows(X, *inputs)
    return np.exp(_run_forward_pass(whitened, first, second, last)[2]), unit, log_stretch


@compile_kernel
def _run_forward_pass(X: Any, first: Any, second: Any, last: Any) -> tuple[Any, Any, Any]:
    """Return the activations of the two ReLU layers, and the log hazards."""
    first_hidden = _apply_layer(X, first, 0, np.inf)
    second_hidden = _apply_layer(first_hidden, second, 0, np.inf)
    return first_hidden, second_hidden, _apply_layer(second_hidden, last, -30, 3)


@compile_kernel(inner=True)
def _apply_layer(X: Any, weights: Any, min_output: float, max_output: float) -> Any:
    output = X @ weights[:-1]
    bias = weights[-1]
    low = X.dtype.type(min_output)
    high = X.dtype.type(max_output)
    for i in range(len(output)):
        for j in range(len(bias)):
            output[i, j] = min(max(output[i, j] + bias[j], low), high)
    return output


def _back_propagate(output_error: NDArray[Any], layers: Any, weights: Any, gradients: Any) -> None:
    ones = np.ones(len(output_error), np.float32)
    for k in reversed(range(len(layers))):
        np.matmul(layers[k].T, output_error, out=gradients[k][:-1])
        np.matmul(ones, output_error, out=gradients[k][-1])
        if k:
            output_error = output_error @ weights[k][:-1].T
            output_error *= layers[k] > 0
