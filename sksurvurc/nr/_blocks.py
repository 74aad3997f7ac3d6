"""Transport block sizes (TS 38.214) and LDPC code parameters (TS 38.212)."""

import numpy as np
from numpy.typing import ArrayLike

from sksurvurc._checks import Float64Array, check_count
from sksurvurc.nr._tables import Int64Array, check_integers, get_modulation_and_rate

# fmt: off
#: Table 5.1.3.2-1.
TBS_TABLE = np.array([
    *range(24, 193, 8),
    208, 224, 240, 256, 272, 288, 304, 320, 336, 352, 368, 384, 408, 432, 456, 480, 504, 528, 552,
    576, 608, 640, 672, 704, 736, 768, 808, 848, 888, 928, 984, 1032, 1064, 1128, 1160, 1192, 1224,
    1256, 1288, 1320, 1352, 1416, 1480, 1544, 1608, 1672, 1736, 1800, 1864, 1928, 2024, 2088, 2152,
    2216, 2280, 2408, 2472, 2536, 2600, 2664, 2728, 2792, 2856, 2976, 3104, 3240, 3368, 3496, 3624,
    3752, 3824,
])
# fmt: on
#: CRC length of a transport block whose size is in `TBS_TABLE`.
CRC_BITS = 16
MAX_PRBS = 275
LIFTING_SETS = [
    [base << doublings for doublings in range(8) if base << doublings <= 384]
    for base in (2, 3, 5, 7, 9, 11, 13, 15)
]
_LIFTING_SIZES = np.sort(np.concatenate(LIFTING_SETS))


def count_data_resource_elements(symbols: int, dmrs_re_per_prb: int, x_overhead: int) -> int:
    """Return the number of resource elements per PRB that carry data."""
    check_integers(check_count(symbols, "symbols"), "symbols", 1, 14)
    overhead = check_count(dmrs_re_per_prb, "dmrs_re_per_prb", 0)
    overhead += check_count(x_overhead, "x_overhead", 0)
    if overhead >= 12 * symbols:
        raise ValueError(
            f"No resource elements remain for data: dmrs_re_per_prb + x_overhead = {overhead}, "
            f"and symbols={symbols} gives {12 * symbols} per PRB."
        )
    return int(12 * symbols - overhead)


def transport_block_size(
    mcs: ArrayLike,
    prbs: ArrayLike,
    *,
    mcs_table: int,
    symbols: int,
    dmrs_re_per_prb: int,
    x_overhead: int = 0,
    layers: int = 1,
) -> Int64Array:
    """Transport block size in bits, without the CRC, by clause 5.1.3.2 of TS 38.214.

    Parameters
    ----------
    mcs : array-like of int
    prbs : array-like of int
        Physical resource blocks, of 12 subcarriers each.
    mcs_table : {1, 2, 3}
    symbols : int
        OFDM symbols, from 1 to 14.
    dmrs_re_per_prb : int
        Resource elements of each PRB that hold reference signals.
    x_overhead : int, default=0
        Further resource elements of each PRB that hold no data.
    layers : int, default=1
        From 1 to 4.

    Returns
    -------
    int or ndarray, of the broadcast shape of `mcs` and `prbs`

    Examples
    --------
    >>> print(transport_block_size(10, 12, mcs_table=3, symbols=4, dmrs_re_per_prb=12))
    256
    """
    qm, rate = get_modulation_and_rate(mcs, mcs_table)
    resource_elements = min(count_data_resource_elements(symbols, dmrs_re_per_prb, x_overhead), 156)
    resource_elements *= int(check_integers(check_count(layers, "layers"), "layers", 1, 4))
    bits = resource_elements * check_integers(prbs, "prbs", 1, MAX_PRBS) * rate * qm
    max_table_tbs = TBS_TABLE[-1]
    small = _quantize_small_tbs(np.minimum(bits, max_table_tbs))
    large = _quantize_large_tbs(np.maximum(bits, max_table_tbs), rate)
    return np.where(bits <= max_table_tbs, small, large).astype(np.int64)[()]


def _quantize_small_tbs(bits: Float64Array) -> Int64Array:
    step = 2 ** np.maximum(3, np.floor(np.log2(bits)) - 6)
    return TBS_TABLE[np.searchsorted(TBS_TABLE, bits // step * step)]


def _quantize_large_tbs(bits: Float64Array, rate: Float64Array) -> Float64Array:
    step = 2 ** (np.floor(np.log2(bits - 24)) - 5)
    rounded = np.maximum(3840, np.floor((bits - 24) / step + 0.5) * step)
    at_high_rate = np.where(rounded > 8424, np.ceil((rounded + 24) / 8424), 1)
    code_blocks = np.where(rate <= 1 / 4, np.ceil((rounded + 24) / 3816), at_high_rate)
    return 8 * code_blocks * np.ceil((rounded + 24) / (8 * code_blocks)) - 24


def select_base_graph(tbs: Int64Array, rate: Float64Array) -> Int64Array:
    """Return the LDPC base graph, 1 or 2, for a `tbs` in `TBS_TABLE`."""
    return np.where((tbs <= 292) | (rate <= 0.67), 2, 1)


def select_lifting_size(tbs: Int64Array, graph: Int64Array) -> Int64Array:
    """Return the lifting size: the number of bits per column of the base graph."""
    bits = tbs + CRC_BITS
    columns = np.where(graph == 1, 22, 6 + 2 * (bits > 192) + (bits > 560) + (bits > 640))
    return _LIFTING_SIZES[np.searchsorted(_LIFTING_SIZES, bits / columns)]


def count_buffer_bits(tbs: Int64Array, graph: Int64Array) -> Int64Array:
    """Return the circular buffer's length, without the two punctured columns and filler bits."""
    return tbs + CRC_BITS + (np.where(graph == 1, 46, 42) - 2) * select_lifting_size(tbs, graph)


def get_rv_start(tbs: Int64Array, graph: Int64Array, rv: int) -> Int64Array:
    """Return the buffer index at which redundancy version `rv` starts (table 5.4.2.1-2)."""
    lifting = select_lifting_size(tbs, graph)
    column = np.where(graph == 1, (0, 17, 33, 56)[rv], (0, 13, 25, 43)[rv])
    # Filler bits complete the data columns. The table counts them, but they are skipped.
    parity_columns = column + 2 - np.where(graph == 1, 22, 10)
    return (
        np.minimum(column * lifting, count_systematic_bits(tbs, graph))
        + parity_columns.clip(0) * lifting
    )


def count_systematic_bits(tbs: Int64Array, graph: Int64Array) -> Int64Array:
    """Return the number of unpunctured systematic bits, which start the circular buffer."""
    return tbs + CRC_BITS - 2 * select_lifting_size(tbs, graph)
