"""Link models of optimal codes on the complex Gaussian channel: an approximation and two bounds."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from sksurvurc._checks import Float64Array, check_elements, check_non_negative, check_positive
from sksurvurc.blocklength import _formulas, _saddlepoint
from sksurvurc.blocklength._link_model import LinkModel, Segment, check_max_channel_uses


class NormalApproximation(LinkModel):
    """The BLER ``Q((R C - D) / sqrt(R V))`` of :func:`error_probability`, as a link model.

    Over several attempts, ``R C`` and ``R V`` are each summed.

    Examples
    --------
    >>> model = NormalApproximation()
    >>> print(model.fewest_channel_uses(10, 50, 1e-5))
    23.0
    >>> print(f"{model.combined_error([10, 1], [16, 20], 50):.1e}")
    7.8e-04
    """

    def error_probability(
        self, sinr: ArrayLike, channel_uses: ArrayLike, payload_bits: ArrayLike
    ) -> Float64Array:
        return _formulas.error_probability(sinr, channel_uses, payload_bits)

    def fewest_channel_uses(
        self,
        sinr: ArrayLike,
        payload_bits: ArrayLike,
        target_error: ArrayLike,
        max_channel_uses: float | None = None,
    ) -> Float64Array:
        uses = np.ceil(_formulas.channel_uses(sinr, payload_bits, target_error))
        return np.minimum(uses, check_max_channel_uses(max_channel_uses))

    def _compute_joint_bler(
        self, segments: list[Segment], first_uses: Float64Array, bits: Float64Array
    ) -> Float64Array:
        information = np.zeros(())
        variance = np.zeros(())
        for sinr, uses in segments:
            capacity, dispersion = _formulas.compute_capacity_and_dispersion(sinr)
            information = information + uses * capacity
            variance = variance + uses * dispersion
        return _formulas.compute_normal_error(information, variance, bits)


class RandomCodingBound(LinkModel):
    """Achievable BLER: the random-coding union bound for codewords of equal power.

    With ``n`` channel uses, ``k`` bits and SINR ``r`` it is the mean of ``min(1, 2**k S(T))``.
    ``S`` is the survival function of Student's t with ``2n - 1`` degrees of freedom, and ``T`` is
    non-central t with non-centrality ``sqrt(2 n r)``. Errors under 1e-15 are not resolved.

    References
    ----------
    Polyanskiy, Poor and Verdú, "Channel coding rate in the finite blocklength regime", 2010.

    Examples
    --------
    >>> print(RandomCodingBound().fewest_channel_uses(1, 50, 1e-5))
    94.0
    """

    def error_probability(
        self, sinr: ArrayLike, channel_uses: ArrayLike, payload_bits: ArrayLike
    ) -> Float64Array:
        return _evaluate_bound(
            _saddlepoint.compute_random_coding_error, sinr, channel_uses, payload_bits
        )


class ConverseBound(LinkModel):
    """Lower bound on the BLER of any code: the meta-converse for codewords of equal power.

    With ``n`` channel uses, ``k`` bits and SINR ``r``, let ``x`` be the ``2**-k`` quantile of
    chi-squared with ``2n`` degrees of freedom and non-centrality ``2n (1 + r) / r``. The bound is
    the probability that such a variable with non-centrality ``2n / r`` exceeds ``x (1 + r)``.
    Over several attempts it is an estimate, and no longer a bound.

    References
    ----------
    Polyanskiy, Poor and Verdú, "Channel coding rate in the finite blocklength regime", 2010.

    Examples
    --------
    >>> print(ConverseBound().fewest_channel_uses(1, 50, 1e-5))
    89.0
    """

    def error_probability(
        self, sinr: ArrayLike, channel_uses: ArrayLike, payload_bits: ArrayLike
    ) -> Float64Array:
        return _evaluate_bound(
            _saddlepoint.compute_converse_error, sinr, channel_uses, payload_bits
        )


def _evaluate_bound(
    compute_bound: Callable[[Float64Array, Float64Array, Float64Array], Float64Array],
    sinr: ArrayLike,
    channel_uses: ArrayLike,
    payload_bits: ArrayLike,
) -> Float64Array:
    linear_sinr = _formulas.check_sinr(sinr)
    uses = check_non_negative(channel_uses, "channel_uses")
    bits = check_positive(payload_bits, "payload_bits")
    check_elements(bits >= 1, bits, "payload_bits must be at least 1 for a bound")
    # Clipping to [-300, 300] dB keeps squares and reciprocals finite.
    errors = compute_bound(linear_sinr.clip(1e-30, 1e30), np.maximum(uses, 1), bits)
    return np.where((linear_sinr > 0) & (uses >= 1), errors, 1.0)[()]
