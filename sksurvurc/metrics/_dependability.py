"""Availability, mean time between failures and outage lengths, as in 3GPP TS 22.104."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from sksurvurc._checks import Float64Array, check_probability, to_scalar
from sksurvurc.metrics._ratio_intervals import (
    BATCH_COUNT,
    Interval,
    choose_block_count,
    estimate_mean_length,
    estimate_odds_interval,
)
from sksurvurc.traces._periods import (
    SegmentedTrace,
    StateIntervals,
    build_no_periods_error,
    is_fading_resolved,
    segment_trace,
)
from sksurvurc.traces._rule import check_rule

_OUTAGE_DTYPE = [("event", bool), ("time", float)]


@dataclass(frozen=True)
class Dependability:
    """The result of :func:`dependability`. Times are in seconds.

    Attributes
    ----------
    availability : float
        The share of the observed time for which the link was up.
    mean_time_between_failures : float
        Up time per failure. Infinite if there was none.
    mean_outage : float
        Down time per recovery. Infinite if there was none, and NaN if the link was never down.
    availability_interval, mean_time_between_failures_interval, mean_outage_interval : tuple
        A bound that the trace cannot give is the widest possible: 0, 1 or infinity.
    n_failures : int
    longest_outage : float
        The longest down time, as far as it was observed.
    resolves_fading : bool
        False if consecutive samples are nearly independent, so that the link may fail and recover
        between two of them. Each time is then a number of readings, multiplied by the sample
        period. Without a survival time, the availability is unaffected.
    outage_lengths : record array of shape (n_outages,)
        The down time of each outage whose start was observed, as a target for a survival model:
        ``event`` is False if its end was not observed.
    """

    availability: float
    availability_interval: Interval
    mean_time_between_failures: float
    mean_time_between_failures_interval: Interval
    mean_outage: float
    mean_outage_interval: Interval
    n_failures: int
    longest_outage: float
    resolves_fading: bool
    outage_lengths: np.recarray = field(repr=False, compare=False)


def dependability(
    rss_db: Any,
    threshold_db: float,
    sample_rate: float | None = None,
    survival_time: float = 0.0,
    *,
    confidence: float = 0.95,
    times: ArrayLike | None = None,
    hysteresis_db: float = 0.0,
    max_gap: float | None = None,
    lost: str | None = None,
    fails: str = "below",
) -> Dependability:
    """Measure how much of the time a link is up, how often it fails, and for how long.

    With an up time ``U``, a down time ``D``, ``F`` failures and ``R`` recoveries::

        availability = U / (U + D)     mean time between failures = U / F     mean outage = D / R

    Each sample holds until the next, which makes the availability unbiased at any sample rate. The
    intervals allow for few failures, heavy-tailed lengths and slow changes such as shadowing.

    Parameters
    ----------
    rss_db, threshold_db, sample_rate, times, hysteresis_db, max_gap, lost, fails
        As in ``link_durations``. Time in which the link's state is unknown is left out.
    survival_time : float, default=0.0
        The first `survival_time` seconds of each outage count as up time. Only a longer outage is
        a failure.
    confidence : float, default=0.95

    Returns
    -------
    Dependability

    Examples
    --------
    >>> result = dependability([0, 0, 0, -16, 0, 0, -16, -16, -16, 0, 0], -8, sample_rate=1)
    >>> result.availability, result.mean_time_between_failures, result.outage_lengths.time
    (0.6, 3.0, array([1., 3.]))
    """
    confidence = to_scalar(check_probability(confidence, "confidence"), "confidence")
    rule = check_rule(threshold_db, hysteresis_db, lost, survival_time, fails)
    segments = segment_trace(rss_db, rule, sample_rate, times, max_gap)
    return compute_dependability(segments, confidence)


def compute_dependability(
    segments: list[SegmentedTrace], confidence: float = 0.95
) -> Dependability:
    fields = zip(*(segment.intervals for segment in segments), strict=True)
    intervals = StateIntervals._make(map(np.concatenate, fields))
    is_up = intervals.is_up
    length = intervals.hold_length
    down_time = np.where(is_up, 0, np.maximum(length - segments[0].rule.survival_time, 0))
    # If an outage's start was not observed, its survival time may have expired earlier.
    up_time = np.where(is_up | intervals.start_observed, length - down_time, 0)
    if not (up_time + down_time).any():
        raise build_no_periods_error(segments)
    # As in link_durations, a single sample on the threshold is neither a recovery nor a failure.
    is_complete = intervals.start_observed & intervals.end_observed
    is_period = is_up & ((intervals.length > 0) | ~is_complete)
    events = is_period & intervals.end_observed, is_period & intervals.start_observed
    up, down, failures, recoveries = _sum_in_batches(up_time, down_time, *events)

    tail = (1 - confidence) / 2
    block_count = choose_block_count(up, down, failures)
    mean_up_time, up_time_interval = estimate_mean_length(up, failures, block_count, tail)
    mean_outage, outage_interval = estimate_mean_length(down, recoveries, block_count, tail)
    cycle_count = min(failures.sum(), recoveries.sum())
    min_odds, max_odds = estimate_odds_interval(down, up, cycle_count, block_count, tail)
    outages = intervals.start_observed & (down_time > 0)
    return Dependability(
        availability=float(up_time.sum() / (up_time.sum() + down_time.sum())),
        availability_interval=(1 / (1 + max_odds), 1 / (1 + min_odds)),
        mean_time_between_failures=mean_up_time,
        mean_time_between_failures_interval=up_time_interval,
        mean_outage=mean_outage,
        mean_outage_interval=outage_interval,
        n_failures=int(failures.sum()),
        longest_outage=float(down_time.max()),
        resolves_fading=is_fading_resolved(segments),
        outage_lengths=np.rec.fromarrays(
            [intervals.end_observed[outages], down_time[outages]], dtype=_OUTAGE_DTYPE
        ),
    )


def _sum_in_batches(
    up_time: Float64Array, down_time: Float64Array, *events: Any
) -> list[Float64Array]:
    """Sum over batches of equal observed time. An interval that spans two divides its time."""
    time = up_time + down_time
    # Rounding keeps an event on a batch's edge in the same batch, in any unit of time.
    ends = np.append(0, time.cumsum() / time.sum()).round(12)
    edges = np.linspace(0, 1, BATCH_COUNT + 1).round(12)
    times = [
        np.diff(np.interp(edges, ends, np.append(0, state_time.cumsum())))
        for state_time in (up_time, down_time)
    ]
    return times + [np.histogram(ends[1:][is_event], edges)[0] * 1.0 for is_event in events]
