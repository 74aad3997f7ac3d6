"""Saddlepoint approximations of the two bounds, which avoid the underflow of ``2**-k``.

Each distribution function is ``Phi(w + ln(v / w) / w)`` (Barndorff-Nielsen, 1986), with ``w`` and
``v`` in closed form. The argument of ``Phi`` is called the deviate.
"""

import numpy as np
from scipy.special import ndtr, ndtri_exp, roots_laguerre

from sksurvurc._checks import Float64Array

_NEWTON_STEPS = 6
_NODES, _WEIGHTS = roots_laguerre(16)
# The deviate is 0 / 0 at the mean, so it is evaluated at least this far from the mean.
_MIN_DEVIATE = 1e-4
# Phi(_MAX_DEVIATE) rounds to 1 in float64.
_MAX_DEVIATE = 8.3


def _compute_deviate(w: Float64Array, v: Float64Array) -> Float64Array:
    return w + np.log(v / w) / w


def _clip_magnitude(value: Float64Array, min_magnitude: Float64Array) -> Float64Array:
    return np.copysign(np.maximum(abs(value), min_magnitude), value)


def _compute_chi_squared_deviate(
    log_u: Float64Array, uses: Float64Array, offset: Float64Array
) -> tuple[Float64Array, Float64Array]:
    """Return the deviate of non-central chi-squared, and its approximate derivative in `log_u`.

    There are ``2 uses`` degrees of freedom and a non-centrality of ``2 uses offset``. The value
    is ``2 uses (u + offset u**2)``, which is the mean where ``u`` is 1.
    """
    log_u = _clip_magnitude(log_u, _MIN_DEVIATE / np.sqrt(uses * (1 + 2 * offset)))
    excess = np.expm1(log_u)
    curvature = uses * (1 + 2 * offset * (1 + excess))
    w = np.copysign(np.sqrt(2 * uses * (excess - log_u + offset * excess**2)), excess)
    return _compute_deviate(w, excess * np.sqrt(curvature)), excess * curvature / w


def compute_converse_error(
    sinr: Float64Array, uses: Float64Array, bits: Float64Array
) -> Float64Array:
    target_deviate = ndtri_exp(-bits * np.log(2))
    offset = 1 + 1 / sinr
    # The second variable's u is the first one's times 1 + sinr. Below min_log_u the BLER is 1.
    min_log_u = -np.log1p(sinr) - _MAX_DEVIATE**2
    log_u = np.maximum(target_deviate / np.sqrt(uses * (1 + 2 * offset)), min_log_u)
    for _ in range(_NEWTON_STEPS):
        deviate, slope = _compute_chi_squared_deviate(log_u, uses, offset)
        log_u = np.maximum(log_u + (target_deviate - deviate) / slope, min_log_u)
    return ndtr(-_compute_chi_squared_deviate(log_u + np.log1p(sinr), uses, 1 / sinr)[0])


def _compute_student_quantile(log_tail: Float64Array, degrees: Float64Array) -> Float64Array:
    """Return the value that Student's t exceeds with probability ``exp(log_tail) < 0.5``."""
    target_deviate = -ndtri_exp(log_tail)
    w = target_deviate
    for _ in range(_NEWTON_STEPS):
        w = (
            w
            + target_deviate
            - _compute_deviate(w, np.sqrt(-degrees * np.expm1(-(w**2) / degrees)))
        )
    return np.sqrt(degrees * np.expm1(np.minimum(w**2 / degrees, 200)))


def _compute_noncentral_t_deviate(
    t: Float64Array, degrees: Float64Array, noncentrality: Float64Array
) -> Float64Array:
    """Return the deviate of non-central t at a positive `t` (Broda and Paolella, 2007)."""
    t = np.minimum(t, 1e9 * (1 + noncentrality))
    quadratic_coefficient = t**2 + degrees
    # At the saddlepoint, the statistic is (noncentrality + noise) / y.
    y = (
        t * noncentrality + np.sqrt((t * noncentrality) ** 2 + 4 * degrees * quadratic_coefficient)
    ) / (2 * quadratic_coefficient)
    y_complement = _clip_magnitude(
        1 - y, _MIN_DEVIATE / np.sqrt(2 * degrees + (2 * degrees / t) ** 2)
    )
    y = 1 - y_complement
    y_squared_complement = y_complement * (2 - y_complement)
    noise = degrees * y_squared_complement / (t * y)
    w = np.copysign(
        np.sqrt(noise**2 - degrees * (y_squared_complement + 2 * np.log1p(-y_complement))),
        y_complement,
    )
    return _compute_deviate(w, noise * np.sqrt((1 + y**2 * quadratic_coefficient / degrees) / 2))


def compute_random_coding_error(
    sinr: Float64Array, uses: Float64Array, bits: Float64Array
) -> Float64Array:
    """Integrate by parts: the bound is ``E[P(S(T) > 2**-k exp(-e))]`` for exponential ``e``."""
    unique_sizes, size_index = np.unique(uses + 1j * bits, return_inverse=True)
    quantiles = _compute_student_quantile(
        -unique_sizes.imag * np.log(2) - _NODES[:, None], 2 * unique_sizes.real - 1
    )
    size_index, degrees, noncentrality = np.broadcast_arrays(
        size_index, 2 * uses - 1, np.sqrt(2 * uses * sinr)
    )
    # Most entries round to 1 or 0, which the first or the last quadrature node detects.
    first_deviate, last_deviate = (
        _compute_noncentral_t_deviate(quantiles[node, size_index], degrees, noncentrality)
        for node in (0, -1)
    )
    error = np.where(first_deviate > 0, 1.0, 0.0)
    needs_quadrature = (first_deviate < _MAX_DEVIATE) & (last_deviate > -_MAX_DEVIATE)
    size_index = size_index[needs_quadrature]
    degrees = degrees[needs_quadrature]
    noncentrality = noncentrality[needs_quadrature]
    error[needs_quadrature] = sum(
        weight * ndtr(_compute_noncentral_t_deviate(quantile[size_index], degrees, noncentrality))
        for weight, quantile in zip(_WEIGHTS, quantiles, strict=True)
    )
    return np.minimum(error, 1)
