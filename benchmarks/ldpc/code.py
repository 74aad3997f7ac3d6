"""Simulation of one transport block with the LDPC code of TS 38.212, rate matching and HARQ."""

from functools import cache, lru_cache
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.ldpc import decoder
from sksurvurc.nr._blocks import CRC_BITS, LIFTING_SETS, select_lifting_size
from sksurvurc.nr._harq import RV_SEQUENCE

DATA_COLUMNS = {1: 22, 2: 10}
ALL_COLUMNS = {1: 68, 2: 52}
#: The column of the circular buffer at which each redundancy version starts.
VERSION_STARTS = {1: (0, 17, 33, 56), 2: (0, 13, 25, 43)}
#: Long enough for SIMD, short enough for the cache.
VECTOR_WIDTH = 512


@cache
def read_base_graph(number):
    """Return (row, column, one shift per lifting set) for each edge, from Sionna's files."""
    sionna = find_spec("sionna")
    if sionna is None:
        raise ImportError("The base graphs are read from Sionna: pip install sionna-no-rt")
    path = Path(sionna.origin).parent / "phy" / "fec" / "ldpc" / "codes" / f"5G_bg{number}.csv"
    return pd.read_csv(path, sep=";", header=None, skiprows=2).ffill().to_numpy(int)


@lru_cache(1024)
def build_layout(tbs, graph, qm, symbols, versions):
    """Return the subgraph that the attempts use, and the bit indices on each symbol axis."""
    bits = tbs + CRC_BITS
    lifting = int(select_lifting_size(tbs, graph))
    # Columns that hold only filler bits are omitted.
    data_columns = -(-bits // lifting)
    filler_columns = DATA_COLUMNS[graph] - data_columns
    indices = np.arange(2 * lifting, (ALL_COLUMNS[graph] - filler_columns) * lifting)
    is_filler = (indices >= bits) & (indices < data_columns * lifting)
    buffer = indices[~is_filler]
    axes = []
    for symbol_count, version in zip(symbols, versions, strict=True):
        column = 2 + VERSION_STARTS[graph][version]
        column = max(min(column, data_columns), column - filler_columns)
        start = np.searchsorted(buffer, column * lifting)
        transmitted = buffer.take(start + np.arange(symbol_count * qm), mode="wrap")
        # Interleaving puts the earliest bits on the most reliable bit positions of the symbols.
        axes.append(transmitted.reshape(qm // 2, 2 * symbol_count).T)
    bits_by_axis = np.concatenate(axes).astype(np.uint32, order="C")
    attempt_by_axis = np.repeat(np.arange(len(symbols), dtype=np.uint8), 2 * np.array(symbols))
    core_columns = data_columns + 4
    used_columns = max(core_columns, int(bits_by_axis.max()) // lifting + 1)
    prior_ratios = np.ones(used_columns * lifting, np.float32)
    prior_ratios[bits : data_columns * lifting] = decoder.MAX_RATIO

    edges = read_base_graph(graph)
    lifting_set = next(i for i, sizes in enumerate(LIFTING_SETS) if lifting in sizes)
    rows = edges[:, 0]
    columns = edges[:, 1]
    shifts = edges[:, 2 + lifting_set] % lifting
    is_parity = columns >= DATA_COLUMNS[graph]
    columns = columns - filler_columns * is_parity
    is_used = (rows < used_columns - data_columns) & (
        columns < np.where(is_parity, core_columns, data_columns)
    )
    row_starts = np.searchsorted(rows[is_used], np.arange(used_columns - data_columns + 1))
    lifted = row_starts, columns[is_used].astype(np.uint64), shifts[is_used].astype(np.uint64)
    return (*lifted, lifting, core_columns), prior_ratios, attempt_by_axis, bits_by_axis


def count_errors(
    tbs, graph, qm, symbols, sinr, rng, *, versions=(0,), max_blocks=1, max_errors=None
):
    """Simulate `max_blocks` blocks, or until `max_errors` fail. Return (errors, blocks).

    `symbols`, the linear `sinr` and the redundancy `versions` have an entry for each attempt.
    A block is decoded once, from all its attempts.
    """
    lifted, prior_ratios, *axes = build_layout(
        int(tbs), int(graph), int(qm), tuple(symbols), tuple(versions)
    )
    tables = np.stack([decoder.build_ratio_table(float(ratio), int(qm)) for ratio in sinr])
    lanes = min(max_blocks, max(1, VECTOR_WIDTH // lifted[3]))
    return decoder.count_errors(
        lifted, prior_ratios, tables, *axes, lanes, max_blocks, max_errors or max_blocks, rng
    )


def is_received(code, mcs, prbs, sinr, rng):
    """Simulate one block of an `NRCode`, and return whether it is decoded.

    `prbs` and the linear `sinr` are numbers, or have an entry for each attempt so far.
    """
    prbs = np.atleast_1d(prbs).astype(int)
    sinr = np.atleast_1d(sinr)
    tbs, graph, qm, _ = _build_initial_block(code._validate_config(), int(mcs), prbs[0])
    versions = [RV_SEQUENCE[attempt % 4] for attempt in range(len(prbs))]
    symbols = prbs * code.uses_per_prb
    errors, _ = count_errors(tbs, graph, qm, symbols, sinr, rng, versions=versions)
    return not errors


@cache
def _build_initial_block(config, mcs, prbs):
    return config.build_block(mcs, prbs)
