"""Profile-likelihood bounds for the Weibull model.

The bounds on a quantity are its extremes over the parameters whose log likelihood is within
``chi2 / 2`` of the maximum. One quantity takes one degree of freedom: with the ``M`` of the
paper's eq. 7, the bounds would never narrow.
"""

from collections.abc import Callable

import numpy as np
from scipy.special import ndtri

from sksurvurc._batches import iter_row_batches
from sksurvurc._checks import Float64Array
from sksurvurc.survival._numerics import compute_covariance_root
from sksurvurc.survival._weibull._likelihood import LogLikelihood, WeibullFit
from sksurvurc.traces import Durations

#: Maps rows of parameters and of queries to values and their directions of steepest ascent.
Quantity = Callable[[Float64Array, Float64Array], tuple[Float64Array, Float64Array]]

_MAX_STEPS = 300
# In standard errors. The bound is an extreme, so its error is near the square of this.
_STEP_TOLERANCE = 1e-4
# In log likelihood. It moves a bound by at most 1/4000 of its distance from the estimate.
_CUBIC_TOLERANCE = 1e-3


class LikelihoodRegion:
    """The parameters that a likelihood-ratio test does not reject.

    Points are offsets from the maximum in standard errors, so that the region is near a ball.
    """

    def __init__(
        self,
        fit: WeibullFit,
        X: Float64Array | None,
        durations: Durations,
        weight: Float64Array,
        confidence: float,
    ) -> None:
        covariates = fit.whiten_rows(X, len(weight)).T
        self.likelihood = LogLikelihood(covariates, durations, weight, fit.unit)
        self.theta = fit.theta
        self.radius = -ndtri((1 - confidence) / 2)
        self.max_value, _, information = self.likelihood(fit.theta)
        self.axes = compute_covariance_root(information * self.likelihood.total)

        # With thousands of failures the likelihood is a cubic throughout the region, and no
        # further query needs a pass over the data.
        self.third_derivative: Float64Array | None = None
        boundary_points = self.radius * np.vstack([np.eye(len(self.axes)), -np.eye(len(self.axes))])
        with np.errstate(all="ignore"):
            value, _, information = self._evaluate(boundary_points)
            positive_side, negative_side = np.split(information, 2)
            self.third_derivative = (positive_side - negative_side) / (2 * self.radius)
            if not np.abs(self._evaluate(boundary_points)[0] - value).max() < _CUBIC_TOLERANCE:
                self.third_derivative = None

    def _evaluate(self, points: Float64Array) -> tuple[Float64Array, Float64Array, Float64Array]:
        """Return the log likelihood less its maximum, its gradient and its negated Hessian."""
        if self.third_derivative is not None:
            curvature_change = np.tensordot(points, self.third_derivative, 1)
            cubic_gradient = np.vecdot(curvature_change, points[:, None])
            value = -np.vecdot(points, points / 2 + cubic_gradient / 6)
            return value, -points - cubic_gradient / 2, np.eye(len(self.theta)) + curvature_change
        results = [self.likelihood(theta) for theta in self.theta + points @ self.axes.T]
        value, gradient, information = map(np.array, zip(*results, strict=True))
        total = self.likelihood.total
        return (
            total * (value - self.max_value),
            total * gradient @ self.axes,
            total * self.axes.T @ information @ self.axes,
        )

    def find_extremes(self, quantity: Quantity, queries: Float64Array) -> Float64Array:
        """Return the minimum and maximum for each row of `queries`, in shape (2, n_rows)."""
        bounds = np.empty((2, len(queries)))
        with np.errstate(all="ignore"):
            for rows in iter_row_batches(len(queries), len(self.theta) ** 2):
                paired_queries = np.vstack([queries[rows]] * 2)
                sign = np.repeat([-1.0, 1.0], len(paired_queries) // 2)
                bounds[:, rows] = self._search_boundary(quantity, paired_queries, sign).reshape(
                    2, -1
                )
        return bounds

    def _search_boundary(
        self, quantity: Quantity, queries: Float64Array, sign: Float64Array
    ) -> Float64Array:
        """Step to the extreme of the local quadratic's region, until it converges."""
        min_value = -(self.radius**2) / 2
        # If a search does not converge, the region is unbounded in its direction.
        bounds = sign * np.inf
        active = np.arange(len(sign))
        point, step = np.zeros((2, len(sign), len(self.theta)))
        damping = np.ones(len(sign))
        for _ in range(_MAX_STEPS):
            trial = point + step
            value, gradient, information = self._evaluate(trial)
            theta = self.theta + trial @ self.axes.T
            is_valid = (value > 2 * min_value - 1) & (theta[:, 1] > 0)
            is_valid &= np.isfinite(information).all(axis=(1, 2))
            ascent_direction = quantity(theta, queries[active])[1] @ self.axes * sign[active, None]
            information[~is_valid] = np.eye(len(self.theta))
            right_hand_sides = np.stack([gradient, ascent_direction], axis=-1)
            if self.third_derivative is None:
                # Late entry can make the likelihood convex, and the quadratic region unbounded.
                curvature, axes = np.linalg.eigh(information)
                solved = axes @ (
                    axes.mT @ right_hand_sides / np.maximum(np.abs(curvature), 1e-12)[..., None]
                )
            else:
                solved = np.linalg.solve(information, right_hand_sides)
            newton_step = solved[..., 0]
            ascent_step = solved[..., 1]
            squared_radius = np.maximum(
                2 * (value - min_value) + np.vecdot(gradient, newton_step), 0
            )
            full_step = (
                newton_step
                + ascent_step
                * np.sqrt(squared_radius / np.vecdot(ascent_direction, ascent_step))[:, None]
            )

            has_converged = is_valid & (np.abs(full_step).max(axis=1) < _STEP_TOLERANCE)
            has_converged &= np.abs(full_step @ self.axes[1]) < 1e-3 * theta[:, 1]
            final = theta[has_converged] + full_step[has_converged] @ self.axes.T
            bounds[active[has_converged]] = quantity(final, queries[active[has_converged]])[0]
            # A quantity that curves more than the region makes the full steps overshoot.
            has_overshot = np.vecdot(full_step, step) < -0.5 * np.vecdot(step, step) / damping
            damping = np.where(is_valid & has_overshot, damping / 2, damping)
            point = np.where(is_valid[:, None], trial, point)
            step = np.where(is_valid[:, None], damping[:, None] * full_step, step / 2)
            active = active[~has_converged]
            point = point[~has_converged]
            step = step[~has_converged]
            damping = damping[~has_converged]
            if not active.size:
                break
        return bounds
