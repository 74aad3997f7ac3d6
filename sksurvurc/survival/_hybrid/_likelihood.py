"""The hybrid's likelihood.

On the position ``r = log H(t | x)`` of a Weibull fit, the hazard rate is

    dH / dr = exp(g(r + x @ shift) + x @ gain),

where ``g`` is a spline. ``g(r) = r`` with no shift or gain is that Weibull model. The shift
stretches time, as a Doppler frequency does. The gain multiplies the hazard, as a fade margin does.
The parameters are the coefficients of ``g``, then the shift, then the gain.
"""

import numpy as np

from sksurvurc._batches import iter_row_batches
from sksurvurc._checks import Float64Array
from sksurvurc.survival._hybrid._basis import GridPoints, SplineBasis
from sksurvurc.survival._numerics import QuadraticExpansion
from sksurvurc.survival._weibull._likelihood import WeibullFit
from sksurvurc.traces import Durations


class SplineLikelihood:
    """Every period subtracts the hazard that it survived, and each failure adds one term.

    The terms are evaluated at these times, in order: the last time that each link was known to be
    up, the end of each resolution interval that holds a failure, and each late entry.
    """

    def __init__(
        self,
        weibull: WeibullFit,
        covariates: Float64Array,
        durations: Durations,
        weight: Float64Array,
    ) -> None:
        start = durations.known_up_until()
        row_count = len(weight)
        # A narrower interval counts as an exact time, because its two hazards would cancel.
        is_interval = start < durations.time * (1 - 1e-6 / weibull.theta[1])
        entry = durations.seen_from()
        self.interval_starts = np.flatnonzero(is_interval)
        late_rows = np.flatnonzero(entry)
        self.interval_ends = row_count + np.arange(len(self.interval_starts))

        rows = np.concatenate([np.arange(row_count), self.interval_starts, late_rows])
        self.covariates = covariates[rows]
        time = np.concatenate([start, durations.time[is_interval], entry[late_rows]])
        self.position = weibull.compute_position(time, self.covariates)
        self.survival_weight = np.concatenate(
            [weight, np.zeros(is_interval.sum()), -weight[late_rows]]
        )
        self.exact_weight = np.zeros(len(rows))
        self.interval_weight = weight[is_interval]
        self.exact_weight[:row_count] = weight * (durations.event & ~is_interval)

    def build_basis(self, shift: Float64Array) -> SplineBasis:
        position = self.position + self.covariates @ shift
        failure_weight = self.exact_weight.copy()
        failure_weight[self.interval_starts] = failure_weight[self.interval_ends] = (
            self.interval_weight / 2
        )
        return SplineBasis(position, failure_weight)

    def __call__(self, basis: SplineBasis, parameters: Float64Array) -> QuadraticExpansion:
        """Return the log likelihood, its gradient and the information.

        The information is the negated Hessian, except for the shift, where it is Fisher's
        expectation. The observed value there is often negative, and favours overfitting the spline.
        """
        x = self.covariates
        design = basis.values
        coefficient_count = basis.values.shape[1]
        spline, shift, gain = np.split(
            parameters, [coefficient_count, coefficient_count + x.shape[1]]
        )
        points = GridPoints(basis.nodes, self.position + x @ shift)
        log_factor = x @ gain
        log_rate = design @ spline
        factor = np.exp(log_factor)
        # The far end of a steep tail can overflow, though no period reaches it.
        rate = np.exp(np.minimum(log_rate, 300))
        hazard = factor * points.integrate(rate)
        point_rate = factor * (points.interpolation @ rate)
        failures = points.interpolation.T @ self.exact_weight
        value = failures @ log_rate + self.exact_weight @ log_factor - self.survival_weight @ hazard

        # The negated derivative of the log likelihood with respect to each point's hazard.
        hazard_weight = self.survival_weight.copy()
        information = np.zeros((len(parameters),) * 2)
        for batch in iter_row_batches(len(self.interval_weight), len(parameters), min_rows=8192):
            start = self.interval_starts[batch]
            end = self.interval_ends[batch]
            weight = self.interval_weight[batch]
            interval_hazard = hazard[end] - hazard[start]
            odds = 1 / np.expm1(interval_hazard)
            rate_jacobian = design * rate[:, None]
            value += weight @ np.log(-np.expm1(-interval_hazard))
            hazard_weight[start] += weight * odds
            hazard_weight[end] -= weight * odds
            increment = points.integrate(rate_jacobian, end) - points.integrate(
                rate_jacobian, start
            )
            rate_increment = point_rate[end] - point_rate[start]
            increment = np.hstack(
                [
                    increment * factor[end, None],
                    x[end] * rate_increment[:, None],
                    x[end] * interval_hazard[:, None],
                ]
            )
            information += (increment.T * (weight * odds * (1 + odds))) @ increment

        weighted_design = (hazard_weight * factor)[:, None] * np.column_stack([np.ones(len(x)), x])
        expected = points.compute_exposure(weighted_design) * rate[:, None]
        gradient = design.T @ (failures - expected[:, 0])
        spline_block = (design.T * expected[:, 0]) @ design
        if not x.size:
            return value, gradient, information + spline_block

        slope = basis.slopes @ spline
        shift_gradient = (
            self.exact_weight * (points.interpolation @ slope) - hazard_weight * point_rate
        ) @ x
        gain_gradient = (self.exact_weight - hazard_weight * hazard) @ x
        spline_shift = (design.T * slope) @ expected[:, 1:]
        spline_gain = design.T @ expected[:, 1:]
        gain_block, shift_gain, shift_block = (
            (x.T * (hazard_weight * factor * points.integrate(rate * slope**power))) @ x
            for power in range(3)
        )
        information += np.block(
            [
                [spline_block, spline_shift, spline_gain],
                [spline_shift.T, shift_block, shift_gain],
                [spline_gain.T, shift_gain, gain_block],
            ]
        )
        return value, np.concatenate([gradient, shift_gradient, gain_gradient]), information
