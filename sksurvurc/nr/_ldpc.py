"""The BLER of the NR LDPC code: a waterfall curve with a fitted midpoint and width."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtr, ndtri

from sksurvurc._checks import Float64Array, check_elements, to_float_array
from sksurvurc.blocklength._formulas import check_sinr
from sksurvurc.nr import _fitted
from sksurvurc.nr._blocks import (
    CRC_BITS,
    TBS_TABLE,
    count_buffer_bits,
    select_base_graph,
    select_lifting_size,
)
from sksurvurc.nr._modulation import MODULATION_ORDERS, compute_limit_sinr_db, convert_to_db
from sksurvurc.nr._tables import Int64Array, check_integers

#: Above this, clause 5.1.3 of TS 38.214 lets a terminal skip decoding a first attempt.
MAX_CODE_RATE = 0.95


class Block(NamedTuple):
    """A transport block, its base graph, its modulation, and the coded bits sent."""

    tbs: Int64Array
    graph: Int64Array
    qm: Int64Array
    coded_bits: Float64Array

    @property
    def rate(self) -> Float64Array:
        return (self.tbs + CRC_BITS) / self.coded_bits


class Waterfall(NamedTuple):
    """A BLER curve that is 0.5 at `midpoint_sinr_db`, where Qinv(BLER) has slope ``1 / width_db``.

    The slope decays by the factor ``exp(-tail_curvature)`` for each further `width_db`.
    """

    midpoint_sinr_db: Float64Array
    width_db: Float64Array
    tail_curvature: float

    def compute_error(self, sinr_db: Float64Array) -> Float64Array:
        normalized_sinr = np.maximum((sinr_db - self.midpoint_sinr_db) / self.width_db, -10)
        return ndtr(np.expm1(-self.tail_curvature * normalized_sinr) / self.tail_curvature)

    def compute_sinr_db(self, error: ArrayLike) -> Float64Array:
        # The curve's asymptote, Q(1 / tail_curvature), is far below any simulated BLER.
        with np.errstate(divide="ignore"):
            normalized_sinr = (
                -np.log1p(np.maximum(self.tail_curvature * ndtri(error), -1)) / self.tail_curvature
            )
        return self.midpoint_sinr_db + self.width_db * normalized_sinr


def compute_regression_terms(block: Block) -> tuple[list[Float64Array], list[Float64Array]]:
    """Return the terms of the gap to the BICM limit in dB, and those of the log width."""
    bits = block.tbs + CRC_BITS
    rate = block.rate
    one = np.ones(())
    length_term = np.sqrt(40 / bits)
    modulation_term = (block.qm - 2) / 6
    is_graph_1 = 1.0 * (block.graph == 1)
    # Near rate 1, few parity columns remain to recover the two punctured columns.
    puncturing_term = rate**2 / (
        1 + (block.coded_bits - bits) / select_lifting_size(block.tbs, block.graph)
    )
    shared_terms = [
        one,
        rate,
        length_term,
        modulation_term,
        puncturing_term,
        rate**2 * modulation_term,
    ]
    return (
        [*shared_terms, np.log(bits), rate * modulation_term],
        [
            *shared_terms,
            rate**2 * length_term,
            modulation_term**2,
            length_term * is_graph_1,
            rate**2 * is_graph_1,
        ],
    )


def compute_weighted_sum(weights: Iterable[Any], values: list[Float64Array]) -> Float64Array:
    return sum(
        (weight * value for weight, value in zip(weights, values, strict=True)), np.zeros(())
    )


def compute_waterfall(
    block: Block,
    gap_weights: Iterable[float] = _fitted.GAP_WEIGHTS,
    width_weights: Iterable[float] = _fitted.WIDTH_WEIGHTS,
    tail_curvature: float = _fitted.TAIL_CURVATURE,
) -> Waterfall:
    min_coded_bits = (block.tbs + CRC_BITS) / MAX_CODE_RATE
    distinct_bits = np.clip(
        block.coded_bits, min_coded_bits, count_buffer_bits(block.tbs, block.graph)
    )
    unrepeated = block._replace(coded_bits=distinct_bits)
    gap_terms, width_terms = compute_regression_terms(unrepeated)
    # Past the end of the buffer the coded bits repeat, which adds energy and no coding gain.
    midpoint_sinr_db = compute_limit_sinr_db(unrepeated.rate, block.qm) - convert_to_db(
        block.coded_bits / distinct_bits
    )
    # An ideal code's width comes from the variance of the noise power and of its signal projection.
    ideal_width_db = (
        10 / np.log(10) * np.sqrt(block.qm / distinct_bits + 2 / (block.tbs + CRC_BITS))
    )
    return Waterfall(
        np.where(
            block.coded_bits < min_coded_bits,
            np.inf,
            midpoint_sinr_db + compute_weighted_sum(gap_weights, gap_terms),
        ),
        ideal_width_db * np.exp(compute_weighted_sum(width_weights, width_terms)),
        tail_curvature,
    )


def ldpc_error_probability(
    sinr: ArrayLike, tbs: ArrayLike, symbols: ArrayLike, qm: ArrayLike
) -> Float64Array:
    """The BLER of the 5G NR LDPC code on an initial transmission, in white Gaussian noise.

    It was fitted to simulations of 20 sum-product iterations, down to errors of 1e-5, and is an
    extrapolation below that. The base graph is the one for the rate ``tbs / (symbols qm)``.

    Parameters
    ----------
    sinr : array-like
        Linear signal to interference and noise ratio.
    tbs : array-like of int
        Bits of the transport block, from 24 to 3,824. Its CRC of 16 bits is added here.
    symbols : array-like of int
        QAM symbols of the block.
    qm : array-like of {2, 4, 6, 8}
        Bits per symbol.

    Returns
    -------
    float or ndarray, of the arguments' broadcast shape
        1 where the rate, with the CRC, is above 0.95: a terminal need not decode such a block.

    Examples
    --------
    >>> print(f"{ldpc_error_probability(1.5, 256, 292, 2):.2f}")
    0.01
    """
    size = check_integers(tbs, "tbs", TBS_TABLE[0], TBS_TABLE[-1])
    bits_per_symbol = to_float_array(qm, "qm")
    check_elements(
        np.isin(bits_per_symbol, MODULATION_ORDERS), bits_per_symbol, "qm must be 2, 4, 6 or 8"
    )
    coded_bits = bits_per_symbol * check_integers(symbols, "symbols", 1, 10**6)
    graph = select_base_graph(size, size / coded_bits)
    block = Block(size, graph, bits_per_symbol.astype(np.int64), coded_bits)
    return compute_waterfall(block).compute_error(convert_to_db(check_sinr(sinr)))
