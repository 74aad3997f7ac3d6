"""Whitening, and the matrix root and line search of a damped Newton method."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from sksurvurc._checks import Float64Array

#: A log likelihood's value, its gradient, and the information: the negated Hessian.
QuadraticExpansion = tuple[float, Float64Array, Float64Array]

_MAX_HALVINGS = 60


class Whitening(NamedTuple):
    """A map to uncorrelated columns of unit variance, along the last axis."""

    mean: Float64Array
    basis: Float64Array

    def __call__(self, X: Float64Array) -> Float64Array:
        return (X - self.mean) @ self.basis


def fit_whitening(
    X: Float64Array, weight: Float64Array | None = None, floor: float = 0.0
) -> Whitening:
    """Fit a whitening map, which drops constant and redundant columns.

    `floor` is added to the variance along each axis of the standardised columns, so that the
    axes with less variance are not amplified.
    """
    normalized_weight = np.full(len(X), 1 / len(X)) if weight is None else weight / weight.sum()
    mean = normalized_weight @ X
    column_range = np.ptp(X, axis=0).astype(float)
    # Dividing by the extent first keeps the squares of any unit in range.
    scale = np.divide(
        1, column_range, out=np.zeros_like(column_range), where=column_range > 1e-13 * np.abs(mean)
    )
    scaled = (X - mean) * scale
    covariance = (scaled.T * normalized_weight) @ scaled
    deviation = np.where(scale > 0, np.sqrt(covariance.diagonal()), 1)
    variance, axes = np.linalg.eigh(covariance / deviation / deviation[:, None])
    is_significant = variance > 1e-12 * variance.max(initial=0)
    basis = (
        (scale / deviation)[:, None]
        * axes[:, is_significant]
        / np.sqrt(variance[is_significant] + floor)
    )
    return Whitening(mean, basis)


def compute_covariance_root(
    information: Float64Array, prior_precision: float = 0.0
) -> Float64Array:
    """Return `R` such that ``R @ R.T`` inverts the information plus a prior's precision."""
    try:
        # SciPy's BLAS threads can contend with NumPy's, which makes a fit 20 times slower.
        precision = information + prior_precision * np.eye(len(information))
        return np.linalg.inv(np.linalg.cholesky(precision, upper=True))
    except np.linalg.LinAlgError:
        # Interval censoring and late entry can make the likelihood locally convex.
        curvature, axes = np.linalg.eigh(information)
        return axes / np.sqrt(np.abs(curvature) + prior_precision)


def search_line(
    likelihood: Callable[[Float64Array], QuadraticExpansion],
    start: Float64Array,
    step: Float64Array,
    min_value: float,
    penalty: Callable[[Float64Array], float] = lambda parameters: 0.0,
) -> tuple[Float64Array, QuadraticExpansion] | None:
    """Halve `step` until the likelihood, less the increase in `penalty`, is at least `min_value`.

    Return the new parameters and the likelihood there, or None if no step qualifies. A step that
    overflows does not qualify.
    """
    min_value -= penalty(start)
    for _ in range(_MAX_HALVINGS):
        trial = likelihood(start + step)
        if trial[0] - penalty(start + step) >= min_value and np.isfinite(trial[2]).all():
            return start + step, trial
        step = step / 2
    return None
