"""The fitted network's forward pass, compiled with Numba.

On one row, torch spends far longer on dispatch than on arithmetic.
"""

import numpy as np

from sksurvurc._checks import Float64Array
from sksurvurc._compiled import compile_kernel

# 1 / k! from the highest power down, for an exponential that the compiler can vectorise.
_TAYLOR_COEFFICIENTS = tuple(1 / np.cumprod(np.arange(1.0, 13))[::-1])
_SQUARINGS = 7
# Beyond this, the logistic function is 0 or 1 to double precision.
_MAX_LOGIT = 40.0

_kernel = compile_kernel(inner=True, fastmath={"contract"})


@compile_kernel(fastmath={"contract"})
def run_layer(inputs: Float64Array, weights: Float64Array) -> Float64Array:
    """Return the layer's output at every step, for inputs of shape (n_steps, n_rows, n_inputs).

    `weights` maps ``[previous output, input, 1]`` to the gates, in torch's order: input, forget,
    candidate and output.
    """
    n_steps, n_rows, n_inputs = inputs.shape
    n_units = weights.shape[1] // 4
    outputs = np.empty((n_steps, n_rows, n_units))
    cells = np.zeros((n_rows, n_units))
    layer_inputs = np.zeros((n_rows, len(weights)))
    gates = np.empty((n_rows, 4 * n_units))
    for step in range(n_steps):
        for row in range(n_rows):
            for k in range(n_inputs):
                layer_inputs[row, n_units + k] = inputs[step, row, k]
            layer_inputs[row, -1] = 1
        if n_rows == 1:
            # BLAS would copy the weights for a product of matrices.
            np.dot(layer_inputs[0], weights, gates[0])
        else:
            np.dot(layer_inputs, weights, gates)
        for row in range(n_rows):
            _update_cell(gates[row], cells[row], outputs[step, row])
            for k in range(n_units):
                layer_inputs[row, k] = outputs[step, row, k]
    return outputs


@_kernel
def _update_cell(gates: Float64Array, cell: Float64Array, output: Float64Array) -> None:
    # tanh(x) = 2 logistic(2 x) - 1
    n_units = len(cell)
    candidate = gates[2 * n_units : 3 * n_units]
    for k in range(n_units):
        candidate[k] *= 2
    for k in range(len(gates)):
        gates[k] = _compute_logistic(gates[k])
    forget_gate = gates[n_units : 2 * n_units]
    output_gate = gates[3 * n_units :]
    for k in range(n_units):
        cell[k] = forget_gate[k] * cell[k] + gates[k] * (2 * candidate[k] - 1)
    for k in range(n_units):
        output[k] = output_gate[k] * (2 * _compute_logistic(2 * cell[k]) - 1)


@_kernel
def _compute_logistic(x: float) -> float:
    reduced_argument = min(max(-x, -_MAX_LOGIT), _MAX_LOGIT) / 2**_SQUARINGS
    exponential = 0.0
    for coefficient in _TAYLOR_COEFFICIENTS:
        exponential = (exponential + coefficient) * reduced_argument
    exponential += 1
    for _ in range(_SQUARINGS):
        exponential *= exponential
    return 1 / (1 + exponential)
