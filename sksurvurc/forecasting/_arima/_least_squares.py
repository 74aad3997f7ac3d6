"""Least-squares ARMA coefficients from a square root of the windows' Gram matrix.

A one-step error is a fixed linear filter of ``[window, target]``, so its sum of squares is
``|gram_root @ filter|**2``, and the optimizer never reads the rows. Given the MA terms, the AR
terms solve a linear problem, so only the MA terms are optimized iteratively.

Filter taps are ordered oldest first and end in 1, the weight of the target.
"""

from math import sqrt

import numpy as np
from scipy.linalg.lapack import dpbsv
from scipy.optimize import leastsq

from sksurvurc._checks import Float64Array

_ROOT_PRECISION = 1e-12
_MAX_STANDARD_ERROR = 1.0
# Relative tolerances on the squared error: for each starting point, and for refining the best.
_COARSE_TOLERANCE = 1e-5
_FINE_TOLERANCE = 1e-7


def fit_arma(
    gram_root: Float64Array, n_rows: int, p: int, q: int
) -> tuple[Float64Array, Float64Array, Float64Array]:
    """Return the AR terms, the MA terms, and the filter that gives the one-step error."""

    if not q:
        ar_filter = _fit_prediction_filter(gram_root, n_rows)
        return -ar_filter[-2::-1], np.zeros(0), ar_filter

    def fit_filters(ma: Float64Array) -> tuple[Float64Array, Float64Array]:
        shifted = _build_convolution_matrix(
            _compute_innovation_filter(ma, len(gram_root) - 1 - p), p + 1
        )
        ar_filter = _fit_prediction_filter(gram_root @ shifted, n_rows)
        return ar_filter, shifted @ ar_filter

    def compute_residuals(ma: Float64Array) -> Float64Array:
        return gram_root @ fit_filters(ma)[1]

    # The objective has several local minima, so it is started from an estimate, an
    # over-differenced series and a very smooth series. full_output suppresses convergence warnings.
    over_differenced = np.poly(0.95 * (np.arange(q) < 2))
    smooth = np.poly([-0.7] * q)
    starts = [_estimate_initial_ma(gram_root, n_rows, p, q), over_differenced[1:], smooth[1:]]
    local_minima = [
        leastsq(compute_residuals, start, ftol=_COARSE_TOLERANCE, full_output=True)[0]
        for start in starts
    ]
    best = min(local_minima, key=lambda candidate: np.sum(compute_residuals(candidate) ** 2))
    ma = _make_invertible(
        leastsq(compute_residuals, best, ftol=_FINE_TOLERANCE, full_output=True)[0]
    )
    ar_filter, error_filter = fit_filters(ma)
    return -ar_filter[-2::-1], ma, error_filter


def _build_convolution_matrix(taps: Float64Array, n_shifts: int) -> Float64Array:
    """Equivalent to SciPy's ``convolution_matrix``, whose overhead would dominate an iteration."""
    matrix = np.zeros((n_shifts, len(taps) + n_shifts - 1))
    for shift, row in enumerate(matrix):
        row[shift : shift + len(taps)] = taps
    return matrix.T


def _fit_prediction_filter(columns: Float64Array, n_rows: float) -> Float64Array:
    """Return the least-squares filter that predicts the last column from the others."""
    left_vectors, singular_values, right_vectors = np.linalg.svd(
        columns[:, :-1], full_matrices=False
    )
    projection = columns[:, -1] @ left_vectors
    residual = columns[:, -1] - left_vectors @ projection
    noise_std = sqrt(residual @ residual / n_rows)
    # Truncated SVD: directions with little variance relative to the noise, as in a slow IMF, would
    # get weights in the thousands, and an unstable forecast on the first window that excites them.
    is_identifiable = singular_values > max(
        noise_std / _MAX_STANDARD_ERROR, _ROOT_PRECISION * singular_values.max(initial=0)
    )
    return np.concatenate(
        (
            -(projection[is_identifiable] / singular_values[is_identifiable])
            @ right_vectors[is_identifiable],
            [1],
        )
    )


def _compute_innovation_filter(ma: Float64Array, n_lags: int) -> Float64Array:
    """Return the error filter of the best linear forecast of an MA process from `n_lags` values.

    Starting the standard recursion from zeros would need a far longer window near a unit root.
    """
    polynomial = np.concatenate(([1], ma))
    autocovariance = np.correlate(polynomial, polynomial, "full")[len(ma) :]
    autocovariance[0] *= 1 + 1e-12
    cross_covariance = np.zeros(n_lags)
    cross_covariance[-len(ma) :] = autocovariance[:0:-1]
    bands = autocovariance[None, :n_lags].repeat(n_lags, axis=0).T
    # Diagonal loading keeps the banded Toeplitz matrix positive definite.
    return np.concatenate((-dpbsv(bands, cross_covariance, lower=True)[1], [1]))


def _estimate_initial_ma(gram_root: Float64Array, n_rows: int, p: int, q: int) -> Float64Array:
    """Estimate the MA polynomial that cancels a long AR polynomial beyond lag `p`."""
    long_ar = _fit_prediction_filter(gram_root[:, -(p + q + 31) :], n_rows)[::-1]
    products = _build_convolution_matrix(long_ar, q + 1)[p + 1 : len(long_ar)]
    return _fit_prediction_filter(products[:, ::-1], np.inf)[-2::-1]


def _make_invertible(ma: Float64Array) -> Float64Array:
    """Return the MA terms with the same autocorrelation and an invertible polynomial."""
    roots = np.roots(np.append(1, ma))
    is_outside = np.abs(roots) > 1
    roots[is_outside] = 1 / roots[is_outside].conj()
    return np.poly(roots).real[1:].astype(np.float64)
