"""The evaluation results of an allocation."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from sksurvurc._checks import (
    Float64Array,
    broadcast_to_rows,
    check_count,
    check_probability,
    check_weights,
    to_float_array,
    to_scalar,
)
from sksurvurc.blocklength import LinkModel, NormalApproximation
from sksurvurc.metrics._gamma import compute_block_interval

_NO_EVALUABLE_PACKET = "The SINR is NaN in at least one transmission slot of every packet."
_BLOCK_COUNT = 32
_FAILURE_THRESHOLD = 0.5
_PEAK_QUANTILE = 0.999


class EvaluationConfig(NamedTuple):
    """The link on which an allocation is evaluated."""

    payload_bits: float
    target_error: float
    link_model: LinkModel
    feedback_delay: int = 0
    combining: str = "incremental"


@dataclass(frozen=True)
class AllocationReport(Sequence[float]):
    """The evaluation results of a back-test. As a sequence, it holds the first three.

    Attributes
    ----------
    achieved_error : float
        The share of packets lost after their last attempt.
    channel_uses : float
        A packet's mean, over all the attempts that it needs.
    genie_channel_uses : float
        The same for the one-shot genie, which knows each slot's SINR, also rounds up, and has no
        limit. It never retransmits, so with several attempts it is no lower bound.
    uses_over_genie : float
    share_above_target : float
        Of slots whose own BLER is above the target.
    longest_failure_run : int
        The most consecutive slots with a BLER above one half.
    share_unmet : float
        Of slots that the allocator said its limit on channel uses kept from the target.
    first_attempt_error : float
    latency_shares : dict
        For each latency in slots, the share of packets that arrive with it.
    peak_load : float
        The 99.9th percentile of a slot's channel uses, retransmissions included.
    score : float
        The genie's channel uses over ours if the target is met, and otherwise
        ``-log10(achieved_error / target_error)``.
    target_error : float
    n_slots : int
    """

    achieved_error: float
    channel_uses: float
    genie_channel_uses: float
    uses_over_genie: float = field(repr=False)
    share_above_target: float = field(repr=False)
    longest_failure_run: int = field(repr=False)
    share_unmet: float = field(repr=False)
    first_attempt_error: float = field(repr=False)
    latency_shares: dict[int, float] = field(repr=False, hash=False)
    peak_load: float = field(repr=False)
    score: float = field(repr=False)
    target_error: float = field(repr=False)
    n_slots: int = field(repr=False)
    _block_sums: Float64Array = field(repr=False, compare=False)

    def __len__(self) -> int:
        return 3

    def __getitem__(self, index: Any) -> Any:
        return (self.achieved_error, self.channel_uses, self.genie_channel_uses)[index]

    def error_interval(self, confidence: float = 0.95) -> tuple[float, float]:
        """Return bounds on the long-run mean BLER.

        The variance is that between 32 blocks of consecutive slots, so failures may cluster
        over any span well short of a block. The bounds are quantiles of a gamma distribution,
        and the upper one allows for one more cluster than was seen (Fay and Feuer, 1997). So
        it is never below ``3.7 / n_slots`` at 95%, however clean the run.
        """
        level = to_scalar(check_probability(confidence, "confidence"), "confidence")
        return compute_block_interval(self._block_sums[0], self._block_sums[1], level)

    def to_dict(self) -> dict[str, float]:
        """Return every scalar by name, with the 95% interval as `error_lower` and `error_upper`."""
        bounds = dict(zip(("error_lower", "error_upper"), self.error_interval(), strict=True))
        scalars = {
            name: value for name, value in vars(self).items() if isinstance(value, int | float)
        }
        return {"achieved_error": self.achieved_error} | bounds | scalars


class AllocationStatistics(NamedTuple):
    """Weighted sums over packets, which can be merged across runs."""

    target_error: float
    packet_count: int
    #: Two rows: the errors and the weight of each block of consecutive packets.
    block_sums: Float64Array
    #: Channel uses, the genie's channel uses, packets above the target, and unmet packets.
    totals: Float64Array
    longest_failure_run: int
    #: The packets not yet decoded after each attempt, indexed by its latency.
    failures_by_latency: pd.Series
    #: The weight of slots, indexed by their total channel uses.
    load_histogram: pd.Series

    def to_report(self) -> AllocationReport:
        error_sum, weight = self.block_sums.sum(axis=1)
        error = float(error_sum / weight)
        mean_size, genie_size, share_above_target, share_unmet = (self.totals / weight).tolist()
        failure_rates = self.failures_by_latency.to_numpy() / weight
        latencies = self.failures_by_latency.index.tolist()
        arrival_shares = (-np.diff(failure_rates, prepend=1)).tolist()
        load_cdf = self.load_histogram.cumsum()
        is_met = error <= self.target_error
        return AllocationReport(
            achieved_error=error,
            channel_uses=mean_size,
            genie_channel_uses=genie_size,
            uses_over_genie=mean_size / genie_size,
            share_above_target=share_above_target,
            longest_failure_run=self.longest_failure_run,
            share_unmet=share_unmet,
            first_attempt_error=float(failure_rates[0]),
            latency_shares=dict(zip(latencies, arrival_shares, strict=True)),
            peak_load=float(load_cdf.index[load_cdf >= _PEAK_QUANTILE * load_cdf.iloc[-1]][0]),
            score=genie_size / mean_size if is_met else float(-np.log10(error / self.target_error)),
            target_error=self.target_error,
            n_slots=self.packet_count,
            _block_sums=self.block_sums,
        )


def compute_genie_sizes(sinr: Float64Array, config: EvaluationConfig) -> Float64Array:
    """Return the channel uses of an allocator that knows each slot's SINR, rounded up.

    Where no size meets the target, it takes the link model's largest option.
    """
    model = config.link_model
    sizes = model.fewest_channel_uses(sinr, config.payload_bits, config.target_error)
    is_met = np.isfinite(sizes)
    if is_met.all():
        return sizes
    return np.where(is_met, sizes, model.most_channel_uses(config.payload_bits))


def gather_attempt_slots(values: Float64Array, max_attempts: int, delay: int) -> Float64Array:
    """Return a column of `values` for each attempt of each slot's packet, or NaN past the end."""
    offsets = (delay + 1) * np.arange(max_attempts)
    padded = np.append(values, np.full(offsets[-1], np.nan))
    return np.column_stack([padded[offset : offset + len(values)] for offset in offsets])


def group_by_packet(sizes: Any, round_trip_slots: int) -> Any:
    """Convert a row for each slot to a row for each packet whose attempts are all included."""
    packet_count = max(len(sizes) - (sizes.shape[1] - 1) * round_trip_slots, 0)
    columns = (column[attempt * round_trip_slots :] for attempt, column in enumerate(sizes.T))
    return np.column_stack([column[:packet_count] for column in columns])


def compute_packet_errors(sinr: Float64Array, sizes: Any, config: EvaluationConfig) -> Float64Array:
    """Return each packet's error after each attempt, or NaN where one of its slots has no SINR."""
    packet_count, max_attempts = sizes.shape
    attempt_sinr = gather_attempt_slots(sinr, max_attempts, config.feedback_delay)[:packet_count]
    is_known = ~np.isnan(attempt_sinr).any(axis=1)
    rows = slice(None) if is_known.all() else is_known
    errors = np.full(sizes.shape, np.nan)
    for count in range(1, max_attempts + 1):
        errors[rows, count - 1] = config.link_model.combined_error(
            attempt_sinr[rows, :count], sizes[rows, :count], config.payload_bits, config.combining
        )
    return errors


def compute_statistics(
    sinr: Float64Array,
    sizes: Any,
    config: EvaluationConfig,
    is_unmet: Any = False,
    sample_weight: Any = None,
) -> AllocationStatistics:
    """`sizes` has a row for each packet, and a column for each attempt. A NaN SINR is unknown."""
    errors = compute_packet_errors(sinr, sizes, config)
    return summarize_packet_errors(errors, sinr, sizes, config, is_unmet, sample_weight)


def summarize_packet_errors(
    errors: Float64Array,
    sinr: Float64Array,
    sizes: Any,
    config: EvaluationConfig,
    is_unmet: Any = False,
    sample_weight: Any = None,
) -> AllocationStatistics:
    """As `compute_statistics`, for the result of `compute_packet_errors`, which it overwrites."""
    round_trip_slots = config.feedback_delay + 1
    weight = check_weights(sample_weight, len(errors))
    is_known = ~np.isnan(errors[:, 0])
    if not weight[is_known].any():
        raise ValueError(_NO_EVALUABLE_PACKET)
    weight = np.where(is_known, weight / weight[is_known].mean(), 0)
    errors[~is_known] = 0
    send_probabilities = np.column_stack([np.ones(len(errors)), errors[:, :-1]])
    load_histogram = _compute_load_histogram(sizes, send_probabilities, weight, round_trip_slots)

    rows = slice(None) if is_known.all() else is_known
    errors = errors[rows]
    weight = weight[rows]
    losses = errors[:, -1]
    summands = (
        (send_probabilities * sizes).sum(axis=1)[rows],
        compute_genie_sizes(sinr[: len(sizes)][rows], config),
        losses > config.target_error,
        np.broadcast_to(is_unmet, len(sizes))[rows],
    )
    run_edges = np.flatnonzero(np.diff(losses > _FAILURE_THRESHOLD, prepend=False, append=False))
    latencies = 1 + round_trip_slots * np.arange(sizes.shape[1])
    return AllocationStatistics(
        target_error=config.target_error,
        packet_count=len(losses),
        block_sums=np.array([_sum_blocks(weight * losses), _sum_blocks(weight)]),
        totals=np.array([(weight * values).sum() for values in summands]),
        longest_failure_run=int((run_edges[1::2] - run_edges[::2]).max(initial=0)),
        failures_by_latency=pd.Series(weight @ errors, latencies),
        load_histogram=load_histogram,
    )


def _compute_load_histogram(
    sizes: Any, send_probabilities: Float64Array, weight: Float64Array, round_trip_slots: int
) -> pd.Series:
    """Return the weight of each slot load, over the sets of retransmissions that a slot carries."""

    def shift_to_slots(values: Any, attempt: int) -> Any:
        return np.append(np.zeros(attempt * round_trip_slots), values[:, attempt])[: len(values)]

    histograms = []
    for sent_flags in product((False, True), repeat=sizes.shape[1] - 1):
        load = sizes[:, 0].astype(np.float64)
        probability = weight
        for attempt, is_sent in enumerate(sent_flags, start=1):
            send_probability = shift_to_slots(send_probabilities, attempt)
            load = load + is_sent * shift_to_slots(sizes, attempt)
            probability = probability * (send_probability if is_sent else 1 - send_probability)
        histograms.append(pd.Series(probability).groupby(np.ceil(load)).sum())
    return _sum_by_index(histograms)


def _sum_by_index(series: list[pd.Series]) -> pd.Series:
    return pd.concat(series).groupby(level=0).sum()


def merge_statistics(runs: Sequence[AllocationStatistics]) -> AllocationStatistics:
    """Return the statistics of separate runs together."""
    if not runs:
        raise ValueError(_NO_EVALUABLE_PACKET)
    block_sums = np.hstack([run.block_sums for run in runs])
    return AllocationStatistics(
        target_error=runs[0].target_error,
        packet_count=sum(run.packet_count for run in runs),
        block_sums=np.array([_sum_blocks(row) for row in block_sums]),
        totals=np.sum([run.totals for run in runs], axis=0),
        longest_failure_run=max(run.longest_failure_run for run in runs),
        failures_by_latency=_sum_by_index([run.failures_by_latency for run in runs]),
        load_histogram=_sum_by_index([run.load_histogram for run in runs]),
    )


def _sum_blocks(values: Float64Array) -> Float64Array:
    block_count = min(_BLOCK_COUNT, len(values))
    return np.add.reduceat(values, np.arange(block_count) * len(values) // block_count)


def allocation_report(
    sinr: ArrayLike,
    channel_uses: ArrayLike,
    *,
    payload_bits: float,
    target_error: float,
    sample_weight: ArrayLike | None = None,
    link_model: LinkModel | None = None,
    feedback_delay: int = 0,
    combining: str = "incremental",
) -> AllocationReport:
    """Measure any allocation against the true SINR.

    Parameters
    ----------
    sinr : array-like of shape (n_slots,)
        Linear, and in time order. A packet that meets a NaN, or the end, is left out.
    channel_uses : float or array-like of shape (n_slots,) or (n_slots, n_attempts)
    payload_bits, target_error : float
    sample_weight : array-like of shape (n_slots,), optional
        For every figure but the longest run.
    link_model : LinkModel, optional
        By default ``NormalApproximation()``.
    feedback_delay : int, default=0
        Attempts are ``feedback_delay + 1`` slots apart.
    combining : {"incremental", "chase"}, default="incremental"

    Examples
    --------
    >>> report = allocation_report([10, 1, 1, 10], 23, payload_bits=50, target_error=1e-5)
    >>> round(report.achieved_error, 3), report.share_above_target, report.longest_failure_run
    (0.5, 0.5, 2)
    """
    sinr_values = to_float_array(sinr, "sinr")
    if sinr_values.ndim != 1 or not sinr_values.size:
        raise ValueError(f"sinr must hold one value for each slot; got shape {sinr_values.shape}.")
    sizes = to_float_array(channel_uses, "channel_uses")
    if sizes.ndim != 2 or len(sizes) != len(sinr_values) or not sizes.size:
        sizes = broadcast_to_rows(sizes, len(sinr_values), "channel_uses")[:, None]
    config = EvaluationConfig(
        to_scalar(to_float_array(payload_bits, "payload_bits"), "payload_bits"),
        to_scalar(to_float_array(target_error, "target_error"), "target_error"),
        NormalApproximation() if link_model is None else link_model,
        check_count(feedback_delay, "feedback_delay", minimum=0),
        combining,
    )
    return compute_statistics(sinr_values, sizes, config, sample_weight=sample_weight).to_report()
