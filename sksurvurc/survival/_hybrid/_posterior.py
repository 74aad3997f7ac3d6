"""The Laplace approximation to the posterior of the hybrid's spline, with empirical Bayes priors.

The prior makes the spline's slope a random walk. Its variance has a uniform component, and one
that follows the squared density of failures, so that the hazard can have fine structure where data
are dense without noisy tails. These two variances, and those of the covariates' gain and shift,
maximise the evidence, by the updates of MacKay and of Fellner and Schall. An unpenalised shift
would align the rows with the noise of the spline.
"""

from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.linalg import block_diag

from sksurvurc._checks import Float64Array
from sksurvurc.survival._hybrid._basis import SplineBasis
from sksurvurc.survival._hybrid._likelihood import SplineLikelihood
from sksurvurc.survival._numerics import QuadraticExpansion, compute_covariance_root, search_line

_MAX_STEPS = 60
# After this many steps the variances are fixed, in case they oscillate.
_MAX_VARIANCE_UPDATE_STEPS = 25
_UPDATES_PER_STEP = 3
_DIFFUSE_VARIANCE = 100.0
# A weak prior on each variance. It adds this many degrees of freedom, since no sample proves the
# Weibull form exact, and its scale limits a variance that a few rows would inflate.
_PRIOR_DEGREES_OF_FREEDOM = 0.25
_VARIANCE_PRIOR_SCALES = np.array([10.0, 100.0, 1.0, 1.0])
# Smoothing biases the peaks of the hazard by about one standard error. Intervals therefore come
# from a fit with this much more variance in its curvature, whose bias is small against its noise.
_UNDERSMOOTHING_FACTOR = 50.0


class Posterior(NamedTuple):
    """A Gaussian: ``mean + root @ z``, for standard normal ``z``."""

    mean: Float64Array
    root: Float64Array


class SplineFit(NamedTuple):
    """`smooth` gives the estimate. The intervals also use `undersmoothed`.

    `degrees_of_freedom` is the effective number of parameters in the spline's curvature.
    """

    basis: SplineBasis
    smooth: Posterior
    undersmoothed: Posterior
    degrees_of_freedom: float


class _Prior(NamedTuple):
    """Independent Gaussians, of variance ``fixed + variances @ parts``."""

    mean: Float64Array
    fixed_variance: Float64Array
    components: Float64Array
    variances: Float64Array

    def compute_variance(self) -> Float64Array:
        return self.fixed_variance + self.variances @ self.components


def fit_spline(likelihood: SplineLikelihood) -> SplineFit:
    covariate_count = likelihood.covariates.shape[1]
    basis = likelihood.build_basis(np.zeros(covariate_count))
    coefficient_count = basis.values.shape[1]
    prior = _build_prior(basis, covariate_count, np.array([0.1, 1.0, 0.01, 0.001]))
    with np.errstate(all="ignore"):
        smooth, prior = _maximize_posterior(
            likelihood, basis, prior, prior.mean, _MAX_VARIANCE_UPDATE_STEPS
        )
        if covariate_count:
            # The shift has moved the positions, so the basis is rebuilt.
            previous_basis = basis
            spline, effects = np.split(smooth.mean, [coefficient_count])
            basis = likelihood.build_basis(effects[:covariate_count])
            curve = np.interp(
                basis.nodes[basis.inner], previous_basis.nodes, previous_basis.values @ spline
            )
            start = np.concatenate([np.linalg.lstsq(basis.values[basis.inner], curve)[0], effects])
            prior = _build_prior(basis, covariate_count, prior.variances)
            smooth, prior = _maximize_posterior(
                likelihood, basis, prior, start, _MAX_VARIANCE_UPDATE_STEPS
            )
            # The prior mean of the shift is itself an estimate, so it must not reduce the errors.
            diffuse_prior = prior._replace(
                fixed_variance=prior.fixed_variance + _DIFFUSE_VARIANCE * prior.components[3]
            )
            diffuse_root, _ = _compute_newton_step(
                likelihood(basis, smooth.mean), diffuse_prior, smooth.mean
            )
            smooth = smooth._replace(root=diffuse_root)
        # The covariates' effects would overfit an undersmoothed curve, so they keep the values and
        # the errors of the smooth fit.
        is_effect = np.arange(len(prior.mean)) >= coefficient_count
        undersmoothed_prior = _Prior(
            mean=np.where(is_effect, smooth.mean, prior.mean),
            fixed_variance=np.where(is_effect, 1e-12, prior.fixed_variance),
            components=prior.components,
            variances=prior.variances * [_UNDERSMOOTHING_FACTOR, _UNDERSMOOTHING_FACTOR, 0, 0],
        )
        undersmoothed, _ = _maximize_posterior(
            likelihood, basis, undersmoothed_prior, smooth.mean, 0
        )
    undersmoothed = undersmoothed._replace(
        root=block_diag(undersmoothed.root[:coefficient_count], smooth.root[coefficient_count:])
    )
    return SplineFit(
        basis,
        smooth,
        undersmoothed,
        float(_compute_degrees_of_freedom(smooth.root, prior)[2:coefficient_count].sum()),
    )


def _build_prior(basis: SplineBasis, covariate_count: int, variances: Float64Array) -> _Prior:
    """The prior mean is the Weibull fit: a slope of 1, and zero for all other parameters."""
    coefficient_count = basis.values.shape[1]
    components = np.zeros((4, coefficient_count + 2 * covariate_count))
    components[0, 2:coefficient_count] = 1 / basis.widths
    components[1, 2:coefficient_count] = basis.density**2 / basis.widths
    components[2, coefficient_count + covariate_count :] = 1
    components[3, coefficient_count : coefficient_count + covariate_count] = 1
    fixed_variance = np.where(components.any(axis=0), 0, _DIFFUSE_VARIANCE)
    return _Prior(np.eye(len(fixed_variance))[1], fixed_variance, components, variances)


def _maximize_posterior(
    likelihood: SplineLikelihood,
    basis: SplineBasis,
    prior: _Prior,
    parameters: Float64Array,
    variance_update_steps: int,
) -> tuple[Posterior, _Prior]:
    expansion = likelihood(basis, parameters)
    for step_index in range(_MAX_STEPS):
        previous_variances = prior.variances
        root, scaled_step = _compute_newton_step(expansion, prior, parameters)
        for _ in range(_UPDATES_PER_STEP * (0 < step_index < variance_update_steps)):
            prior = _update_variances(prior, Posterior(parameters + root @ scaled_step, root))
            root, scaled_step = _compute_newton_step(expansion, prior, parameters)
        if (
            step_index
            and scaled_step @ scaled_step < 0.01
            and np.allclose(prior.variances, previous_variances, 0.1, 0)
        ):
            break
        penalty = partial(_compute_penalty, prior)
        accepted_step = search_line(
            partial(likelihood, basis), parameters, root @ scaled_step, expansion[0] - 1e-3, penalty
        )
        if accepted_step is None:
            break
        parameters, expansion = accepted_step
    return Posterior(parameters, root), prior


def _compute_penalty(prior: _Prior, parameters: Float64Array) -> float:
    return float(np.sum((parameters - prior.mean) ** 2 / prior.compute_variance()) / 2)


def _compute_newton_step(
    expansion: QuadraticExpansion, prior: _Prior, parameters: Float64Array
) -> tuple[Float64Array, Float64Array]:
    """Return the root of the posterior covariance, and Newton's step in standard errors."""
    _, gradient, information = expansion
    variance = prior.compute_variance()
    deviation = np.sqrt(variance)
    root = deviation[:, None] * compute_covariance_root(
        information * deviation * deviation[:, None], 1
    )
    return root, root.T @ (gradient - (parameters - prior.mean) / variance)


def _compute_degrees_of_freedom(root: Float64Array, prior: _Prior) -> Float64Array:
    """Return the share of each parameter that the data determine, from 0 to 1."""
    return 1 - np.vecdot(root, root) / prior.compute_variance()


def _update_variances(prior: _Prior, posterior: Posterior) -> _Prior:
    variance = prior.compute_variance()
    share = prior.variances[:, None] * prior.components / variance
    squared_norm = (
        share @ ((posterior.mean - prior.mean) ** 2 / variance) + _PRIOR_DEGREES_OF_FREEDOM
    )
    expected_squared_norm = share @ np.maximum(
        _compute_degrees_of_freedom(posterior.root, prior), 0
    )
    expected_squared_norm += prior.variances / _VARIANCE_PRIOR_SCALES
    return prior._replace(
        variances=prior.variances * np.clip(squared_norm / expected_squared_norm, 0.25, 4)
    )
