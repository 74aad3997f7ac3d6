"""Maximum likelihood for the Weibull accelerated failure time model.

The log cumulative hazard is linear: ``log H = theta @ z`` with ``z = (1, log t, x)``, and
``theta[1]`` is the shape. In these terms the censored likelihood is concave, so Newton's method
finds its maximum in a few passes over the data. Time and covariates are standardised first, which
makes every step, and so the result, independent of their units.
"""

import warnings
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from sksurvurc._batches import iter_row_batches
from sksurvurc._checks import Float64Array
from sksurvurc.survival._numerics import (
    QuadraticExpansion,
    Whitening,
    compute_covariance_root,
    fit_whitening,
    search_line,
)
from sksurvurc.traces import Durations

_MAX_STEPS = 200
# Convergence is quadratic, so a last step of this size leaves an error near its square.
_STEP_TOLERANCE = 1e-4
_MIN_CURVATURE = 1e-12
_PILOT_STRIDE = 17
_MIN_PILOT_ROWS = 2000


class NoFiniteFitError(ValueError):
    """The likelihood increases without bound as a parameter diverges."""


class WeibullFit(NamedTuple):
    """The parameters, and the standardisation that they refer to."""

    theta: Float64Array
    unit: float
    whitening: Whitening

    def whiten(self, X: Float64Array | None) -> Float64Array:
        """Return uncorrelated covariates of unit variance, along the last axis."""
        return np.zeros(len(self.theta) - 2) if X is None else self.whitening(X)

    def whiten_rows(self, X: Float64Array | None, row_count: int) -> Float64Array:
        """As :meth:`whiten`, but always with `row_count` rows, even if there are no covariates."""
        return np.empty((row_count, 0)) if X is None else self.whiten(X)

    def compute_position(self, time: Float64Array, covariates: Float64Array) -> Float64Array:
        """Return ``log H(time)``: the dimensionless time axis on which other models are built."""
        with np.errstate(divide="ignore"):
            log_time = np.log(time / self.unit)
        return self.theta[0] + self.theta[1] * log_time + covariates @ self.theta[2:]


def fit_weibull(X: Float64Array | None, durations: Durations, weight: Float64Array) -> WeibullFit:
    max_time = durations.time.max()
    row_count = len(weight)
    X = np.empty((row_count, 0)) if X is None else X
    mean, basis = fit_whitening(X, weight) if X.size else (np.empty(0), np.empty((0, 0)))
    # The line search rejects any step that overflows.
    with np.errstate(all="ignore"):
        try:
            theta = _estimate_theta(basis.T @ (X - mean).T, durations, weight, max_time)
        except NoFiniteFitError:
            if not X.size or not _explains_every_failure(X, durations):
                raise
            # scikit-learn requires a fit to such data. They support only the model without
            # covariates.
            basis = basis[:, :0]
            theta = _estimate_theta(np.empty((0, row_count)), durations, weight, max_time)
            warnings.warn(
                f"There are too few distinct failures for {X.shape[1]} covariates, which predict "
                "every failure time exactly. The covariates are ignored.",
                stacklevel=4,
            )
    return WeibullFit(theta, float(max_time), Whitening(mean, basis))


def _explains_every_failure(X: Float64Array, durations: Durations) -> bool:
    covariates = X[durations.event]
    time = durations.time[durations.event]
    covariates = covariates - covariates[0]
    log_time = np.log(time / time[0])
    covariates /= np.maximum(np.abs(covariates).max(axis=0), np.finfo(float).tiny)
    explained = covariates @ np.linalg.lstsq(covariates, log_time)[0]
    return bool(np.abs(log_time - explained).max() < 1e-9)


def _estimate_theta(
    covariates: Float64Array, durations: Durations, weight: Float64Array, unit: float
) -> Float64Array:
    likelihood = LogLikelihood(covariates, durations, weight, unit)
    if len(weight) >= _PILOT_STRIDE * _MIN_PILOT_ROWS:
        # A fit to a subsample is about two Newton steps from the full solution.
        rows = slice(None, None, _PILOT_STRIDE)
        with suppress(NoFiniteFitError):
            pilot = _estimate_theta(covariates[:, rows], durations.select(rows), weight[rows], unit)
            return _maximize_likelihood(likelihood, pilot)
    return _maximize_likelihood(likelihood, likelihood.compute_initial_estimate())


class LogLikelihood:
    """The log likelihood for each unit of failure weight, up to a constant.

    Every period subtracts the hazard that it survived, ``H(last known up) - H(entry)``. An exact
    failure adds ``log h(t)``, and a rounded one adds ``log(1 - exp(H(start) - H(end)))``.
    """

    def __init__(
        self, covariates: Float64Array, durations: Durations, weight: Float64Array, unit: float
    ) -> None:
        def build_design(
            time: Float64Array, rows: slice | np.ndarray = slice(None)
        ) -> Float64Array:
            z = np.empty((2 + len(covariates), len(time[rows])))
            z[0] = 1
            z[2:] = covariates[:, rows]
            np.log(np.divide(time[rows], unit, out=z[1]), out=z[1])
            return z

        self.ends = build_design(durations.time)
        self.failure_weight = weight * durations.event
        self.total = self.failure_weight.sum()
        exact_weight = self.failure_weight
        self.exposure_terms = [(self.ends, weight)]
        self.interval_terms = None
        if durations.resolution is not None:
            start = durations.known_up_until()
            is_interval = start < durations.time
            has_start = start > 0
            exact_weight = np.where(is_interval, 0, exact_weight)
            # H(0) is zero, which has no logarithm: such starts get a dummy time and a mask.
            starts = build_design(np.where(has_start, start, unit))
            self.exposure_terms = [(starts, weight * has_start)]
            self.interval_terms = (
                starts[:, is_interval],
                has_start[is_interval],
                self.ends[:, is_interval],
                weight[is_interval],
            )
        if durations.entry is not None:
            is_late = durations.entry > 0
            self.exposure_terms.append((build_design(durations.entry, is_late), -weight[is_late]))
        self.exact_sum = self.ends @ exact_weight

    def compute_initial_estimate(self) -> Float64Array:
        log_time = self.ends[1]
        mean = log_time @ self.failure_weight / self.total
        log_time_margin = log_time.max() - mean
        if not log_time_margin > 1e-10:
            raise NoFiniteFitError(
                "There is no finite fit: every failure is at the longest duration, so the shape "
                "grows without bound. Pass durations with at least one earlier failure."
            )
        deviation = np.sqrt((log_time - mean) ** 2 @ self.failure_weight / self.total)
        theta = np.zeros(len(self.ends))
        # The moment estimate, capped near 1 / headroom, the minimum shape that exact times allow.
        theta[1] = min(np.pi / np.sqrt(6) / deviation, 4 / log_time_margin)
        hazard = sum((np.exp(theta[1] * z[1]) * weight).sum() for z, weight in self.exposure_terms)
        theta[0] = np.log(
            self.total / (hazard if self.interval_terms is None else hazard + self.total)
        )
        return theta

    def __call__(self, theta: Float64Array) -> QuadraticExpansion:
        information = np.zeros((len(theta), len(theta)))
        if theta[1] <= 0:
            return -np.inf, information[0], information
        for z, weight in self.exposure_terms:
            for rows in iter_row_batches(len(weight), 2 * len(theta)):
                batch = z[:, rows]
                hazard = np.exp(theta @ batch)
                hazard *= weight[rows]
                information += (batch * hazard) @ batch.T
        # z[0] is 1, so the first row of the second moments holds the sum and the first moments.
        exact_count = self.exact_sum[0]
        shape = theta[1]
        value = exact_count * np.log(shape) + theta @ self.exact_sum - information[0, 0]
        gradient = self.exact_sum - information[0]
        gradient[1] += exact_count / shape
        information[1, 1] += exact_count / shape**2

        if self.interval_terms is not None:
            starts, has_start, ends, weight = self.interval_terms
            at_start = starts * (np.exp(theta @ starts) * has_start)
            at_end = ends * np.exp(theta @ ends)
            increment = at_end - at_start
            odds = 1 / np.expm1(increment[0])
            slope = weight * odds
            value += weight @ np.log(-np.expm1(-increment[0]))
            gradient += increment @ slope
            information += (increment * (slope * (1 + odds))) @ increment.T
            information -= (at_end * slope) @ ends.T - (at_start * slope) @ starts.T
        return value / self.total, gradient / self.total, information / self.total


def _maximize_likelihood(likelihood: LogLikelihood, theta: Float64Array) -> Float64Array:
    # Measuring the shape against its first estimate puts all curvatures on one scale.
    parameter_scale = np.ones(len(theta))
    parameter_scale[1] = theta[1]
    expansion = likelihood(theta)
    for _ in range(_MAX_STEPS):
        value, gradient, information = expansion
        if not np.isfinite(information).all():
            break
        information = information * parameter_scale * parameter_scale[:, None]
        root = compute_covariance_root(information)
        if not np.vdot(root, root) * max(information.max(), 1) < 1 / _MIN_CURVATURE:
            break
        step = parameter_scale * (root @ (root.T @ (gradient * parameter_scale)))
        if (
            np.abs(step / parameter_scale).max() < _STEP_TOLERANCE
            and abs(step[1]) < _STEP_TOLERANCE * theta[1]
        ):
            return theta + step
        accepted_step = search_line(likelihood, theta, step, value - 1e-10)
        if accepted_step is None:
            break
        theta, expansion = accepted_step
    raise NoFiniteFitError(
        "There is no finite fit: the likelihood increases as a parameter diverges. Either the "
        "failures occupy too few resolution intervals or come too soon after entry, or a covariate "
        "separates rows that never fail. Pass more failures, or fewer covariates."
    )
