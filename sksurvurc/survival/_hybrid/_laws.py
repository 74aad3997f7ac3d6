"""Hazard laws from the spline's posterior: the predictive one, and random draws for intervals."""

from typing import NamedTuple

import numpy as np

from sksurvurc._checks import Float64Array
from sksurvurc.survival._hybrid._hazard_curve import HazardCurve, HazardLaw
from sksurvurc.survival._hybrid._posterior import Posterior
from sksurvurc.survival._weibull._likelihood import WeibullFit

_MIN_LEFT_SLOPE = 0.02
# Distances before the first failure, in positions, at which the predictive tail has nodes.
_TAIL_DISTANCES = np.geomspace(100, 0.1, 24)
# The predictive tail flattens towards this Weibull shape, which keeps tau* from underflowing.
_MIN_TAIL_SHAPE = 0.2
# The data do not show the slopes of the tails, so each draw multiplies them by log-normal errors.
# The left one has a further variance, divided by the degrees of freedom.
_TAIL_SLOPE_VARIANCE = 0.16
_SMALL_SAMPLE_SLOPE_VARIANCE = 4.0


class SplineGrid(NamedTuple):
    """Maps spline parameters to hazard laws.

    Attributes
    ----------
    weibull : WeibullFit
        The fit that defines the positions.
    nodes : ndarray of shape (n_nodes,)
    basis : ndarray of shape (n_nodes, n_coefficients)
    degrees_of_freedom : float
        Those of the Weibull shape.
    """

    weibull: WeibullFit
    nodes: Float64Array
    basis: Float64Array
    degrees_of_freedom: float

    def build_predictive_law(self, posterior: Posterior, weibull: WeibullFit) -> HazardLaw:
        """Average the hazard over `posterior`, on the positions of `weibull`."""
        coefficient_count = self.basis.shape[1]
        mode = self.basis @ posterior.mean[:coefficient_count]
        root = self.basis @ posterior.root[:coefficient_count]
        # The mean of the uncentred rates of `draw_laws`.
        log_rate = mode + np.log1p(np.vecdot(root, root) / 2)
        left_slope, right_slope = self._compute_tail_slopes(mode, log_rate, weibull)

        # The data determine the cumulative hazard at the first failure, but not the slope before
        # it. The mean of exp(-slope * distance) over a gamma-distributed slope is a power law. The
        # shape is half of the chi-squared one, as the local slope is less certain than Weibull's.
        gamma_shape = self.degrees_of_freedom / 4
        min_slope = np.minimum(left_slope, _MIN_TAIL_SHAPE / weibull.theta[1])
        base = 1 + (left_slope - min_slope) * _TAIL_DISTANCES / gamma_shape
        log_decay = -gamma_shape * np.log(base) - min_slope * _TAIL_DISTANCES
        tail_slopes = min_slope + (left_slope - min_slope) / base
        curve = HazardCurve(
            np.append(self.nodes[0] - _TAIL_DISTANCES, self.nodes),
            np.append(log_rate[0] + log_decay + np.log(tail_slopes / left_slope), log_rate),
            min_slope,
            right_slope,
        )
        shift, gain = np.split(posterior.mean[coefficient_count:], 2)
        return HazardLaw(weibull, curve, shift * weibull.theta[1] / self.weibull.theta[1], gain)

    def draw_laws(
        self, posterior: Posterior, rng: np.random.Generator, draw_count: int, *, centered: bool
    ) -> HazardLaw:
        """Draw a batch of laws. If `centered`, the mean of their rates is the posterior's mode."""
        noise = rng.standard_normal((draw_count // 2, posterior.root.shape[1] + 2))
        noise = np.vstack([noise, -noise])
        coefficient_count = self.basis.shape[1]
        errors = noise[:, 2:] @ posterior.root.T
        mode = self.basis @ posterior.mean[:coefficient_count]
        log_error = errors[:, :coefficient_count] @ self.basis.T
        offset = centered * np.log1p(np.mean(log_error**2, axis=0) / 2)
        # Where no failure was observed, the likelihood excludes a high rate much faster than a
        # Gaussian in the log rate does. Three terms of the exponential allow z**2 / 2 failures.
        log_error = np.where(log_error > 0, np.log1p(log_error + log_error**2 / 2), log_error)
        log_rate = mode + log_error - offset
        left_slope, right_slope = self._compute_tail_slopes(mode, log_rate, self.weibull)

        variance = _TAIL_SLOPE_VARIANCE + _SMALL_SAMPLE_SLOPE_VARIANCE / self.degrees_of_freedom
        left_error = np.sqrt(variance) * noise[:, :1]
        right_error = np.sqrt(_TAIL_SLOPE_VARIANCE) * noise[:, 1:2]
        # The data do bound the total hazard of the left tail, so a step in the rate preserves it.
        curve = HazardCurve(
            np.append(self.nodes[0] - 1e-6, self.nodes),
            np.hstack([log_rate[:, :1] + left_error, log_rate]),
            left_slope * np.exp(left_error),
            right_slope * np.exp(right_error),
        )
        effects = (posterior.mean + errors)[:, None, coefficient_count:]
        return HazardLaw(self.weibull, curve, *np.split(effects, 2, axis=-1))

    def _compute_tail_slopes(
        self, mode: Float64Array, log_rate: Float64Array, weibull: WeibullFit
    ) -> tuple[Float64Array, Float64Array]:
        widths = np.diff(self.nodes)
        mode_slope = (mode[1] - mode[0]) / widths[0]
        slopes = np.diff(log_rate) / widths
        # A flat left tail has an infinite integral, so its slope varies on a log scale.
        left_slope = max(mode_slope, _MIN_LEFT_SLOPE)
        left_slope *= np.exp(np.clip((slopes[..., :1] - mode_slope) / left_slope, -2, 2))
        # The minimum right slope is that of a hazard that is constant in time.
        return left_slope, np.maximum(slopes[..., -1:], 1 / weibull.theta[1])
