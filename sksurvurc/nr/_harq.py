"""HARQ with incremental redundancy: each attempt reads a range of one circular buffer."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from sksurvurc._checks import Float64Array
from sksurvurc.nr._blocks import count_buffer_bits, count_systematic_bits, get_rv_start
from sksurvurc.nr._ldpc import Block, compute_weighted_sum
from sksurvurc.nr._modulation import compute_bit_information, compute_limit_sinr_db, convert_to_db

#: The default order of redundancy versions.
RV_SEQUENCE = (0, 2, 3, 1)


class CombinedAttempts(NamedTuple):
    """The single attempt of equal mutual information, and the regression terms of the HARQ loss."""

    block: Block
    sinr_db: Float64Array
    loss_terms: list[Float64Array]


def combine_attempts(
    first: Block, attempts: Sequence[tuple[Float64Array, Float64Array]]
) -> CombinedAttempts:
    """Combine (linear SINR, symbol count) attempts, which all use the modulation of `first`."""
    buffer_length = count_buffer_bits(first.tbs, first.graph)
    systematic_count = count_systematic_bits(first.tbs, first.graph)
    starts = [
        get_rv_start(first.tbs, first.graph, RV_SEQUENCE[i % 4]) for i in range(len(attempts))
    ]
    lengths = [symbols * first.qm for _, symbols in attempts]
    stops = [
        (start + length) % buffer_length for start, length in zip(starts, lengths, strict=True)
    ]
    distinct_bits = np.zeros(())
    information = np.zeros(())
    systematic_information = np.zeros(())
    for segment_start, segment_stop in pairwise(
        np.sort(np.broadcast_arrays(*starts, *stops, buffer_length), axis=0)
    ):
        copy_counts = [
            np.ceil((length - (segment_start - start) % buffer_length) / buffer_length)
            for start, length in zip(starts, lengths, strict=True)
        ]
        sinr = compute_weighted_sum(copy_counts, [attempt_sinr for attempt_sinr, _ in attempts])
        bit_information = compute_bit_information(convert_to_db(sinr), first.qm)
        distinct_bits = distinct_bits + (segment_stop - segment_start) * (sum(copy_counts) > 0)
        information = information + (segment_stop - segment_start) * bit_information
        systematic_information = (
            systematic_information
            + (np.minimum(segment_stop, systematic_count) - segment_start).clip(0) * bit_information
        )
    mean_information = information / distinct_bits
    modulation_term = (first.qm - 2) / 6
    loss_terms = [
        # Iterative decoding needs systematic bits to converge; parity does not fully replace them.
        np.maximum(mean_information - systematic_information / systematic_count, 0),
        # In a retransmission the most reliable bit positions of a QAM symbol carry parity.
        modulation_term * np.maximum(1 - first.coded_bits / distinct_bits, 0),
        # A repeated bit is likely to occupy a reliable position at least once.
        modulation_term * (1 - distinct_bits / sum(lengths)),
    ]
    return CombinedAttempts(
        first._replace(coded_bits=distinct_bits),
        compute_limit_sinr_db(mean_information, first.qm),
        loss_terms,
    )
