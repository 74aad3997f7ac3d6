"""The normal approximation ``D = R C - Qinv(eps) sqrt(R V)``, solved for each of its terms.

``D`` bits are sent in ``R`` complex channel uses with BLER ``eps``. At SINR ``g`` the
capacity is ``C = log2(1 + g)`` and the dispersion ``V = (1 - (1 + g)**-2) / ln(2)**2``.
There is no ``log R`` term.
"""

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtr, ndtri

from sksurvurc._checks import Float64Array, check_non_negative, check_positive, check_probability


def check_sinr(sinr: ArrayLike) -> Float64Array:
    advice = "SINR is a linear ratio; convert decibels with db_to_linear."
    return check_non_negative(sinr, "sinr", advice)


def compute_capacity_and_dispersion(sinr: Float64Array) -> tuple[Float64Array, Float64Array]:
    signal_fraction = sinr / (1 + sinr)
    return np.log1p(sinr) / np.log(2), signal_fraction * (2 - signal_fraction) / np.log(2) ** 2


def compute_normal_error(
    information: Float64Array, variance: Float64Array, bits: Float64Array
) -> Float64Array:
    """Return the probability that a codeword's mutual information is below `bits`."""
    with np.errstate(divide="ignore"):
        return ndtr((bits - information) / np.sqrt(variance))


def _invert_q_function(target_error: ArrayLike) -> Float64Array:
    # ndtri(1 - eps) would be infinite below 1e-16.
    return -ndtri(check_probability(target_error, "target_error"))


def channel_uses(sinr: ArrayLike, payload_bits: ArrayLike, target_error: ArrayLike) -> Float64Array:
    """Channel uses required for a payload at a target block error rate (BLER), not rounded.

    ``R = D/C + q**2 V / (2 C**2) * (1 + sqrt(1 + 4 D C / (q**2 V)))`` with ``q = Qinv(eps)``.

    Parameters
    ----------
    sinr : array-like
        Linear signal to interference and noise ratio. Zero needs infinitely many uses.
    payload_bits : array-like
    target_error : array-like
        Target BLER, between 0 and 1.

    Returns
    -------
    float or ndarray, of the arguments' broadcast shape

    Examples
    --------
    >>> print(f"{channel_uses(10, 50, 1e-5):.6f}")
    22.935937
    """
    capacity, dispersion = compute_capacity_and_dispersion(check_sinr(sinr))
    bits = check_positive(payload_bits, "payload_bits")
    backoff = _invert_q_function(target_error) * np.sqrt(dispersion)
    # Solving the quadratic in sqrt(R) gives the published formula, and also holds for q <= 0.
    with np.errstate(divide="ignore"):
        return (2 * bits / (np.sqrt(backoff**2 + 4 * bits * capacity) - backoff)) ** 2


def error_probability(
    sinr: ArrayLike, channel_uses: ArrayLike, payload_bits: ArrayLike
) -> Float64Array:
    """Block error rate (BLER) ``Q((R C - D) / sqrt(R V))`` at the true SINR.

    Parameters
    ----------
    sinr : array-like
        Linear signal to interference and noise ratio.
    channel_uses : array-like
    payload_bits : array-like

    Returns
    -------
    float or ndarray, of the arguments' broadcast shape

    Examples
    --------
    >>> print(f"{error_probability(10, 23, 50):.2e}")
    8.89e-06
    """
    capacity, dispersion = compute_capacity_and_dispersion(check_sinr(sinr))
    uses = check_non_negative(channel_uses, "channel_uses")
    bits = check_positive(payload_bits, "payload_bits")
    return compute_normal_error(uses * capacity, uses * dispersion, bits)


def largest_payload(
    sinr: ArrayLike, channel_uses: ArrayLike, target_error: ArrayLike
) -> Float64Array:
    """Maximum payload ``D = R C - Qinv(eps) sqrt(R V)`` in bits at a target BLER, not rounded.

    Parameters
    ----------
    sinr : array-like
        Linear signal to interference and noise ratio.
    channel_uses : array-like
    target_error : array-like

    Returns
    -------
    float or ndarray, of the arguments' broadcast shape
        Zero where no payload meets the target.

    Examples
    --------
    >>> print(f"{largest_payload(10, 23, 1e-5):.1f}")
    50.2
    """
    capacity, dispersion = compute_capacity_and_dispersion(check_sinr(sinr))
    uses = check_non_negative(channel_uses, "channel_uses")
    return np.maximum(
        uses * capacity - _invert_q_function(target_error) * np.sqrt(uses * dispersion), 0
    )
