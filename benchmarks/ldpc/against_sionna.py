"""Comparison of our simulator with Sionna's encoder, mapper, demapper and decoder."""

import numpy as np
import pandas as pd
from scipy.stats import fisher_exact

from benchmarks.ldpc.code import count_errors
from benchmarks.scale import select_size
from sksurvurc.nr._blocks import CRC_BITS

#: TBS, base graph, bits per symbol, symbols per attempt, SINR in dB, redundancy versions.
CASES = [
    (24, 2, 2, 64, -1.0, (0,)),
    (56, 2, 6, 17, 14.0, (0,)),
    (256, 2, 2, 523, -2.2, (0,)),
    (256, 2, 4, 134, 6.6, (0,)),
    (504, 1, 8, 80, 21.8, (0,)),
    (256, 2, 4, 107, 2.5, (0, 2)),
    (504, 1, 6, 110, 6.5, (0, 2, 3)),
]


def count_sionna_errors(tbs, graph, qm, symbols, sinr_db, versions, blocks):
    from sionna.phy import config
    from sionna.phy.channel import AWGN
    from sionna.phy.fec.ldpc import LDPC5GDecoder, LDPC5GEncoder
    from sionna.phy.mapping import BinarySource, Demapper, Mapper

    config.seed = 0
    encoder = LDPC5GEncoder(tbs + CRC_BITS, symbols * qm, num_bits_per_symbol=qm, bg=f"bg{graph}")
    harq = {"rv": list(versions)} if len(versions) > 1 else {}
    decode = LDPC5GDecoder(encoder, num_iter=20, **({"harq_mode": True} if harq else {}))
    noise = 10 ** (-sinr_db / 10)
    bits = BinarySource()([blocks, tbs + CRC_BITS])
    coded = encoder(bits, **harq)
    scrambling = BinarySource()(list(coded.shape))
    received = AWGN()(Mapper("qam", qm)((coded + scrambling) % 2), noise)
    decoded = decode(Demapper("app", "qam", qm)(received, noise) * (1 - 2 * scrambling), **harq)
    return int((decoded != bits).any(dim=1).sum())


def compare_simulators():
    """Return both simulators' BLERs for each case, and the p-value of their equality."""
    rng = np.random.default_rng(0)
    blocks = select_size(600, 5)
    rows = []
    for case in select_size(CASES, CASES[-1:]):
        tbs, graph, qm, symbols, sinr_db, versions = case
        attempts = len(versions) * [symbols], len(versions) * [10 ** (sinr_db / 10)]
        error_count, block_count = count_errors(
            tbs, graph, qm, *attempts, rng, versions=versions, max_blocks=select_size(5000, 5)
        )
        sionna_error_count = count_sionna_errors(*case, blocks)
        p_value = fisher_exact(
            [
                [error_count, block_count - error_count],
                [sionna_error_count, blocks - sionna_error_count],
            ]
        ).pvalue
        rows.append([*case, error_count / block_count, sionna_error_count / blocks, p_value])
    names = "tbs graph qm symbols sinr_db versions ours sionna p_value"
    return pd.DataFrame(rows, columns=names.split())
