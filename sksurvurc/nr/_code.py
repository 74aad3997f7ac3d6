"""The link model of 5G NR, whose options are an MCS on a number of PRBs."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from sksurvurc._checks import (
    Float64Array,
    check_count,
    check_elements,
    check_probability,
    to_float_array,
)
from sksurvurc._errors import InputError, Parameter
from sksurvurc.blocklength import LinkModel
from sksurvurc.blocklength._formulas import check_sinr
from sksurvurc.blocklength._link_model import Segment
from sksurvurc.nr import _fitted
from sksurvurc.nr._blocks import (
    CRC_BITS,
    MAX_PRBS,
    TBS_TABLE,
    count_data_resource_elements,
    select_base_graph,
    transport_block_size,
)
from sksurvurc.nr._harq import combine_attempts
from sksurvurc.nr._ldpc import Block, Waterfall, compute_waterfall, compute_weighted_sum
from sksurvurc.nr._modulation import compute_bit_information, compute_limit_sinr_db, convert_to_db
from sksurvurc.nr._tables import (
    Int64Array,
    check_integers,
    cqi_table,
    get_modulation_and_rate,
    mcs_table,
)

_MAX_TBS = TBS_TABLE[-1]
# The curves of similar blocks rarely cross, so grants are ranked at one intermediate BLER.
_RANKING_ERROR = 1e-3
# The standard's CQI reference block depends on the bandwidth, so its URLLC packet size is used.
_CQI_BLOCK_BITS = 256


class _GridConfig(NamedTuple):
    mcs_table: int
    symbols: int
    dmrs_re_per_prb: int
    x_overhead: int
    max_prbs: int
    uses_per_prb: int

    def build_block(self, mcs: ArrayLike, prbs: Int64Array) -> Block:
        qm, rate = get_modulation_and_rate(mcs, self.mcs_table)
        tbs = transport_block_size(
            mcs,
            prbs,
            mcs_table=self.mcs_table,
            symbols=self.symbols,
            dmrs_re_per_prb=self.dmrs_re_per_prb,
            x_overhead=self.x_overhead,
        )
        return Block(tbs, select_base_graph(tbs, rate), qm, 1.0 * qm * prbs * self.uses_per_prb)


class NRCode(LinkModel):
    """The 5G NR shared data channel on one layer: its MCS table, block sizes and LDPC code.

    A channel use is a resource element that carries data. Where a method takes `channel_uses`,
    they are rounded down to one of :meth:`options`, or for a retransmission to a multiple of a PRB.
    Retransmissions use redundancy versions 2, 3 and 1, with the first attempt's modulation.

    Parameters
    ----------
    mcs_table : {1, 2, 3}, default=3
    symbols : int, default=4
        OFDM symbols: 2, 4 or 7 for a mini-slot, and up to 14.
    dmrs_re_per_prb : int, default=12
        Resource elements of each PRB that hold reference signals.
    max_prbs : int, default=273
    x_overhead : int, default=0
        Further resource elements of each PRB that hold no data.

    Examples
    --------
    32 bytes at 1e-5, where the SINR is known to be 10 dB:

    >>> code = NRCode()
    >>> options = code.options(256)
    >>> errors = code.option_errors(10, options, 256)
    >>> print(options[errors <= 1e-5].head(1).to_string(index=False))
     mcs  prbs  tbs  channel_uses
      18     4  272           144
    """

    def __init__(
        self,
        mcs_table: int = 3,
        symbols: int = 4,
        dmrs_re_per_prb: int = 12,
        max_prbs: int = 273,
        x_overhead: int = 0,
    ) -> None:
        self.mcs_table = mcs_table
        self.symbols = symbols
        self.dmrs_re_per_prb = dmrs_re_per_prb
        self.max_prbs = max_prbs
        self.x_overhead = x_overhead

    @property
    def uses_per_prb(self) -> int:
        """The number of resource elements per PRB that carry data."""
        return count_data_resource_elements(self.symbols, self.dmrs_re_per_prb, self.x_overhead)

    def error_probability(self, sinr: ArrayLike, mcs: ArrayLike, prbs: ArrayLike) -> Float64Array:
        """Return the BLER of an initial transmission with `mcs` on `prbs` PRBs.

        A grant of more than 3,824 bits lies outside the fitted range, and raises a ValueError.
        """
        return self._compute_grant_waterfall(mcs, prbs).compute_error(
            convert_to_db(check_sinr(sinr))
        )

    def required_sinr_db(
        self, mcs: ArrayLike, prbs: ArrayLike, target_error: ArrayLike
    ) -> Float64Array:
        """Return the SINR at which :meth:`error_probability` equals `target_error`."""
        return self._compute_grant_waterfall(mcs, prbs).compute_sinr_db(
            check_probability(target_error, "target_error")
        )

    def cqi_thresholds_db(self) -> Float64Array:
        """Return the minimum SINRs at which a terminal reports CQI 1 to 15.

        At its threshold, a 256-bit block with the CQI's modulation and rate meets the table's
        target BLER. The standard sets no thresholds, and real terminals differ by several decibels.
        """
        table = cqi_table(self._validate_config().mcs_table)
        tbs = np.asarray(_CQI_BLOCK_BITS)
        rate = table["rate"].to_numpy()
        block = Block(
            tbs, select_base_graph(tbs, rate), table["qm"].to_numpy(), (tbs + CRC_BITS) / rate
        )
        return compute_waterfall(block).compute_sinr_db(table["target_error"].to_numpy())

    def cqi_to_db(self, cqi: ArrayLike) -> Float64Array:
        """Return the midpoint of each CQI's SINR interval. NaN, a missing report, stays NaN.

        The intervals of CQI 0 and 15 are unbounded, and are given the width of the adjacent one.
        A fractional CQI, which is an average of reports, is interpolated.
        """
        reports = to_float_array(cqi, "cqi")
        check_elements(~((reports < 0) | (reports > 15)), reports, "A CQI must be from 0 to 15")
        edges = np.pad(self.cqi_thresholds_db(), 1, "reflect", reflect_type="odd")
        return np.interp(reports, np.arange(16), (edges[:-1] + edges[1:]) / 2)

    def db_to_cqi(self, sinr_db: ArrayLike) -> Float64Array:
        """Return the CQI that a terminal reports at each SINR. NaN stays NaN."""
        values_db = to_float_array(sinr_db, "sinr_db")
        cqi = np.searchsorted(self.cqi_thresholds_db(), values_db, side="right")
        return np.where(np.isnan(values_db), np.nan, cqi)[()]

    def _validate_config(self) -> _GridConfig:
        get_modulation_and_rate(0, self.mcs_table)
        check_integers(check_count(self.max_prbs, "max_prbs"), "max_prbs", 1, MAX_PRBS)
        grid = self.symbols, self.dmrs_re_per_prb, self.x_overhead
        return _GridConfig(self.mcs_table, *grid, self.max_prbs, self.uses_per_prb)

    def _compute_grant_waterfall(self, mcs: ArrayLike, prbs: ArrayLike) -> Waterfall:
        config = self._validate_config()
        block = config.build_block(mcs, check_integers(prbs, "prbs", 1, config.max_prbs))
        rule = f"The TBS of mcs and prbs must be at most {_MAX_TBS:,} bits, the largest fitted"
        check_elements(block.tbs <= _MAX_TBS, block.tbs, rule)
        return compute_waterfall(block)

    def _build_options(self, bits: float, max_uses: float) -> pd.DataFrame:
        config = self._validate_config()
        mcs, prbs, block = _select_efficient_grants(config, bits)
        uses = prbs * config.uses_per_prb
        return pd.DataFrame({"mcs": mcs, "prbs": prbs, "tbs": block.tbs, "channel_uses": uses})

    def _build_retry_options(self, bits: float, max_uses: float) -> pd.DataFrame:
        config = self._validate_config()
        prbs = np.arange(1, config.max_prbs + 1)
        return pd.DataFrame({"prbs": prbs, "channel_uses": prbs * config.uses_per_prb})

    def _find_initial_option(
        self, uses: Float64Array, bits: Float64Array
    ) -> tuple[Block, Int64Array]:
        """Return the payloads' options, and the index of the largest within `uses`, or -1."""
        config = self._validate_config()
        blocks = []
        option_index = np.full((), -1)
        row_offset = 0
        for payload in np.unique(bits) if bits.size else [1]:
            _, prbs, block = _select_efficient_grants(config, payload)
            option_count = np.searchsorted(prbs * config.uses_per_prb, uses, side="right")
            option_index = np.where(
                (bits == payload) & (option_count > 0), row_offset + option_count - 1, option_index
            )
            blocks.append(block)
            row_offset += len(prbs)
        return Block(*map(np.concatenate, zip(*blocks, strict=True))), option_index

    def _compute_bler(
        self, sinr: Float64Array, uses: Float64Array, bits: Float64Array
    ) -> Float64Array:
        blocks, option_index = self._find_initial_option(uses, bits)
        midpoint_sinr_db, width_db, tail_curvature = compute_waterfall(blocks)
        curve = Waterfall(
            np.where(option_index < 0, np.inf, midpoint_sinr_db[option_index]),
            width_db[option_index],
            tail_curvature,
        )
        return curve.compute_error(convert_to_db(sinr))

    def _compute_information(
        self, sinr: Float64Array, first_uses: float, bits: float
    ) -> Float64Array:
        blocks, option_index = self._find_initial_option(np.asarray(first_uses), np.asarray(bits))
        qm = blocks.qm[option_index]
        return np.log(2) * qm * compute_bit_information(convert_to_db(sinr), qm)

    def _compute_incremental_bler(
        self, attempts: list[Segment], bits: Float64Array
    ) -> Float64Array:
        blocks, option_index = self._find_initial_option(attempts[0].uses, bits)
        first_block = Block._make(column[option_index] for column in blocks)
        config = self._validate_config()
        transmissions = [(attempts[0].sinr, first_block.coded_bits / first_block.qm)]
        for sinr, uses in attempts[1:]:
            prbs = np.minimum(uses // config.uses_per_prb, config.max_prbs)
            transmissions.append((sinr, prbs * config.uses_per_prb))
        block, sinr_db, loss_terms = combine_attempts(first_block, transmissions)
        error = compute_waterfall(block).compute_error(
            sinr_db - compute_weighted_sum(_fitted.HARQ_LOSS_WEIGHTS, loss_terms)
        )
        return np.where(option_index < 0, 1, error)

    def _compute_joint_bler(
        self, segments: list[Segment], first_uses: Float64Array, bits: Float64Array
    ) -> Float64Array:
        blocks, option_index = self._find_initial_option(first_uses, bits)
        qm = blocks.qm[option_index]
        mutual_information = sum(
            uses * compute_bit_information(convert_to_db(sinr), qm) for sinr, uses in segments
        )
        sinr_db = compute_limit_sinr_db(mutual_information / np.maximum(first_uses, 1), qm)
        return self._compute_bler(10 ** (sinr_db / 10), first_uses, bits)


@lru_cache(64)
def _select_efficient_grants(
    config: _GridConfig, bits: float
) -> tuple[Int64Array, Int64Array, Block]:
    """Return each PRB count's lowest-SINR MCS, if it needs less SINR than every smaller grant."""
    if bits > _MAX_TBS:
        raise InputError(
            Parameter("payload_bits"),
            f" is {bits:g}, but the model of the NR code was fitted only up to {_MAX_TBS:,} bits.",
        )
    prbs = np.arange(1, config.max_prbs + 1)
    block = config.build_block(mcs_table(config.mcs_table).index.to_numpy()[:, None], prbs)
    required_db = compute_waterfall(
        block._replace(tbs=np.minimum(block.tbs, _MAX_TBS))
    ).compute_sinr_db(_RANKING_ERROR)
    required_db[(block.tbs < bits) | (block.tbs > _MAX_TBS)] = np.inf
    best_db = np.minimum.accumulate(np.append(np.inf, required_db.min(axis=0)))
    is_better = best_db[1:] < best_db[:-1]
    if not is_better.any():
        raise InputError(
            Parameter("payload_bits"),
            f" is {bits:g}, and no MCS gives a TBS between that and {_MAX_TBS:,} bits with ",
            Parameter("max_prbs", config.max_prbs),
            ".",
        )
    mcs = required_db.argmin(axis=0)[is_better]
    return mcs, prbs[is_better], config.build_block(mcs, prbs[is_better])
