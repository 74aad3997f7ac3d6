"""A hazard that is Weibull between each pair of nodes, and so integrates in closed form."""

from typing import NamedTuple

import numpy as np
from scipy.special import exprel

from sksurvurc._checks import Float64Array
from sksurvurc.survival._weibull._likelihood import WeibullFit


class HazardCurve:
    """A log hazard rate that is linear between `nodes`, and past them has the two given slopes.

    A span is given by its start and length, so that a short one keeps its precision at any age.
    `log_rate` of shape (n_draws, n_nodes) gives a batch of curves, whose results have the shape
    (n_draws, n_queries). The two slopes have the shape of `log_rate` with a last axis of 1.
    """

    def __init__(
        self,
        nodes: Float64Array,
        log_rate: Float64Array,
        left_slope: Float64Array,
        right_slope: Float64Array,
    ) -> None:
        log_rate = np.clip(log_rate, -600, 300)
        widths = np.diff(nodes)
        increments = np.diff(log_rate)
        piece_hazards = np.exp(log_rate[..., :-1]) * widths * exprel(increments)
        tail_hazard = np.exp(log_rate[..., :1]) / left_slope
        self.nodes = nodes
        self.node_hazard = np.cumsum(np.concat([tail_hazard, piece_hazards], axis=-1), axis=-1)
        # Piece i ends at node i. Its anchor is its start, or node 0 for the unbounded first piece.
        anchor_index = np.append(0, np.arange(len(nodes)))
        self.anchor = nodes[anchor_index]
        self.end = np.append(nodes, np.inf)
        self.slope = np.concat([left_slope, increments / widths, right_slope], axis=-1)
        self.anchor_log_rate = log_rate[..., anchor_index]
        self.anchor_hazard = self.node_hazard[..., anchor_index]

    def _evaluate(self, position: Float64Array) -> tuple[np.ndarray, Float64Array, Float64Array]:
        """Return the piece index, the rate and the cumulative hazard."""
        piece = np.searchsorted(self.nodes, position)
        slope = _select_pieces(self.slope, piece)
        log_rate = _select_pieces(self.anchor_log_rate, piece)
        offset = position - self.anchor[piece]
        rate = np.exp(log_rate + slope * offset)
        since_anchor = np.exp(log_rate) * offset * exprel(slope * offset)
        hazard = np.where(
            piece > 0, _select_pieces(self.anchor_hazard, piece) + since_anchor, rate / slope
        )
        return piece, rate, hazard

    def compute_hazard(self, position: Float64Array) -> Float64Array:
        return self._evaluate(position)[2]

    def compute_span_hazard(
        self, start: Float64Array, length: Float64Array, stop: Float64Array
    ) -> Float64Array:
        """Return the hazard from `start` to `stop`, which lie `length` apart."""
        piece, rate, past_hazard = self._evaluate(start)
        within_piece = rate * length * exprel(_select_pieces(self.slope, piece) * length)
        is_short = (stop <= self.end[piece]) & (within_piece < np.inf)
        hazard = np.where(is_short, within_piece, self.compute_hazard(stop) - past_hazard)
        # Where the hazard has overflowed, so has any part of it.
        return np.where(length > 0, np.where(np.isnan(hazard), np.inf, np.maximum(hazard, 0)), 0)

    def find_span(
        self, start: Float64Array, hazard: Float64Array
    ) -> tuple[Float64Array, Float64Array]:
        """Return the length and the stop of the span from `start` that holds `hazard`."""
        piece, rate, past_hazard = self._evaluate(start)
        total = past_hazard + hazard
        if self.node_hazard.ndim == 1:
            last_piece = np.searchsorted(self.node_hazard, total)
        else:
            last_piece = np.array(list(map(np.searchsorted, self.node_hazard, total, strict=True)))
        slope = _select_pieces(self.slope, last_piece)
        anchor_rate = np.exp(_select_pieces(self.anchor_log_rate, last_piece))
        since_anchor = total - _select_pieces(self.anchor_hazard, last_piece)
        stop = self.anchor[last_piece] + np.where(
            last_piece > 0,
            _compute_span_length(since_anchor, anchor_rate, slope),
            np.log(total * slope / anchor_rate) / slope,
        )
        within_piece = _compute_span_length(hazard, rate, _select_pieces(self.slope, piece))
        return np.where(start + within_piece <= self.end[piece], within_piece, stop - start), stop


class HazardLaw(NamedTuple):
    """A curve over a Weibull fit's positions, which whitened covariates `x` shift and scale."""

    weibull: WeibullFit
    curve: HazardCurve
    shift: Float64Array
    gain: Float64Array

    def _compute_position(self, time: Float64Array, x: Float64Array) -> Float64Array:
        return self.weibull.compute_position(time, x) + np.vecdot(x, self.shift)

    def compute_hazard_within(
        self, horizon: Float64Array, elapsed: Float64Array, x: Float64Array
    ) -> Float64Array:
        with np.errstate(all="ignore"):
            start = self._compute_position(elapsed, x)
            stop = self._compute_position(elapsed + horizon, x)
            length = self.weibull.theta[1] * np.log1p(horizon / elapsed)
            return np.exp(np.vecdot(x, self.gain)) * self.curve.compute_span_hazard(
                start, length, stop
            )

    def compute_horizon(
        self, hazard: Float64Array, elapsed: Float64Array, x: Float64Array
    ) -> Float64Array:
        shape = self.weibull.theta[1]
        unit = np.asarray(self.weibull.unit)
        with np.errstate(all="ignore"):
            baseline_hazard = hazard / np.exp(np.vecdot(x, self.gain))
            length, stop = self.curve.find_span(self._compute_position(elapsed, x), baseline_hazard)
            end = unit * np.exp((stop - self._compute_position(unit, x)) / shape)
            return np.where(length < shape, elapsed * np.expm1(length / shape), end - elapsed)


def _compute_span_length(
    hazard: Float64Array, rate: Float64Array, slope: Float64Array
) -> Float64Array:
    return np.where(slope == 0, hazard / rate, np.log1p(slope * hazard / rate) / slope)


def _select_pieces(values: Float64Array, piece: np.ndarray) -> Float64Array:
    return values[piece] if values.ndim == 1 else np.take_along_axis(values, piece, axis=-1)
