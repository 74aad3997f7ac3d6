"""The grid on which the hybrid's log hazard rate is a spline, and sums over points on it."""

from typing import Any

import numpy as np
from scipy.integrate import cumulative_trapezoid
from scipy.sparse import csr_array

from sksurvurc._checks import Float64Array
from sksurvurc.survival._weibull._initial_fit import compute_nodes

_PIECE_COUNT = 64
_NODES_PER_PIECE = 6
_NODES_PER_TAIL = 64
# In positions, so that the Weibull hazard beyond the left end is only exp(-50).
_TAIL_LENGTH = 50


class SplineBasis:
    """Quadratic pieces from the first failure to the last period, and a straight line beyond.

    The coefficients are a height, a slope and the curvature of each piece. Pieces are shorter
    where failures are denser.

    Attributes
    ----------
    nodes : ndarray of shape (n_nodes,)
    inner : slice
        The nodes within the data, after one that gives the slope of the left tail.
    values, slopes : ndarray of shape (n_nodes, 2 + n_pieces)
    widths, density : ndarray of shape (n_pieces,)
        The density of failures peaks at 1.
    """

    def __init__(self, position: Float64Array, failure_weight: Float64Array) -> None:
        inner, density = compute_nodes(position, failure_weight, _PIECE_COUNT * _NODES_PER_PIECE)
        min_position = inner[0]
        max_position = inner[-1]
        knots = inner[::_NODES_PER_PIECE]
        self.widths = np.diff(knots)
        self.density = density[_NODES_PER_PIECE // 2 :: _NODES_PER_PIECE]

        tail = (_TAIL_LENGTH + max_position - min_position) * np.sinh(
            np.linspace(0, 5, _NODES_PER_TAIL + 1)[1:]
        )
        tail /= np.sinh(5)
        self.nodes = np.concatenate([min_position - tail[::-1], inner, max_position + tail])
        self.inner = slice(_NODES_PER_TAIL - 1, -_NODES_PER_TAIL)

        # Each piece's curvature acts on its side away from the densest piece, to keep values small.
        nodes = self.nodes[:, None]
        is_left = np.arange(_PIECE_COUNT) < self.density.argmax()
        inner_knots = np.where(is_left, knots[1:], knots[:-1])
        slopes = np.clip(nodes, knots[:-1], knots[1:]) - inner_knots
        one = np.ones_like(nodes)
        zero = np.zeros_like(nodes)
        self.values = np.hstack([one, nodes, slopes * (nodes - inner_knots - slopes / 2)])
        self.slopes = np.hstack([zero, one, slopes])


class GridPoints:
    """Points on a grid, between whose nodes every function is taken as linear."""

    def __init__(self, nodes: Float64Array, position: Float64Array) -> None:
        self.nodes = nodes
        index = np.interp(position, nodes, np.arange(len(nodes)))
        cell = np.minimum(index.astype(np.int32), len(nodes) - 2)
        fraction = index - cell
        width = np.diff(nodes)[cell]
        columns = np.column_stack([cell, cell + 1]).ravel()
        row_starts = np.arange(0, len(columns) + 1, 2, dtype=np.int32)

        def build_matrix(left: Float64Array, right: Float64Array) -> Any:
            entries = np.column_stack([left, right]).ravel()
            return csr_array((entries, columns, row_starts), (len(cell), len(nodes)))

        #: ``interpolation @ f`` interpolates `f`. Its transpose distributes weights to nodes.
        self.interpolation = build_matrix(1 - fraction, fraction)
        # Linear interpolation of an integral errs by this multiple of the integrand's increment.
        error_factor = width * fraction * (1 - fraction) / 2
        self._correction = build_matrix(error_factor, -error_factor)

    def integrate(self, values: Float64Array, rows: Any = None) -> Float64Array:
        """Integrate the columns of `values` from the first node to each point."""
        interpolation = self.interpolation
        correction = self._correction
        if rows is not None:
            interpolation = interpolation[rows]
            correction = correction[rows]
        return (
            interpolation @ cumulative_trapezoid(values, self.nodes, axis=0, initial=0)
            + correction @ values
        )

    def compute_exposure(self, weight: Float64Array) -> Float64Array:
        """Apply the transpose of :meth:`integrate`: each node's weight in a sum of integrals."""
        weight_after = np.cumsum((self.interpolation.T @ weight)[:0:-1], axis=0)[::-1]
        half_cells = weight_after * np.diff(self.nodes)[:, None] / 2
        exposure = self._correction.T @ weight
        exposure[:-1] += half_cells
        exposure[1:] += half_cells
        return exposure
