"""Segmenting a trace into connected periods and outages."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sksurvurc._checks import BoolArray, Float64Array, check_elements, check_positive, to_scalar
from sksurvurc._errors import InputError, Message, Parameter
from sksurvurc.traces._missing import (
    LOST_HINT,
    check_dropouts,
    check_regular_times,
    count_dropouts,
)
from sksurvurc.traces._rule import UNKNOWN, UP, FailureRule
from sksurvurc.traces._runs import Run, TimeBase, check_runs, compute_median_step

# Below this lag-1 autocorrelation of the up/down state, most outages last one sample or less.
_MIN_RESOLVED_CORRELATION = 1 / 3
_MIN_SAMPLES_FOR_CORRELATION = 30


class StateIntervals(NamedTuple):
    """The periods and outages of a run, in time order. Time in an unknown state is left out."""

    is_up: BoolArray
    first_index: NDArray[np.intp]
    last_index: NDArray[np.intp]
    start_observed: BoolArray
    end_observed: BoolArray
    trail: Float64Array  # Ticks from the last sample to the interpolated end.
    length: Float64Array  # Seconds between the interpolated crossings.
    hold_length: Float64Array  # Seconds, if each sample holds until the next.

    def select_rows(self, mask: BoolArray) -> StateIntervals:
        rows = np.flatnonzero(mask)
        return StateIntervals._make(field[rows] for field in self)


class SegmentedTrace(NamedTuple):
    """One run with its intervals. Indices refer to ``run.values``.

    `connected` says whether each sample is a reading that is up. It depends on no later sample.
    """

    run: Run
    rule: FailureRule
    time_base: TimeBase
    intervals: StateIntervals
    connected: BoolArray

    @property
    def periods(self) -> StateIntervals:
        return self.intervals.select_rows(self.intervals.is_up)

    @property
    def margin_db(self) -> Float64Array:
        return self.rule.compute_margin_db(self.run.values)

    @property
    def n_interrupted(self) -> int:
        """The number of periods, before the last, that missing samples censor."""
        return int(np.count_nonzero(~self.periods.end_observed[:-1]))

    def get_seconds(self, indices: NDArray[np.intp]) -> Float64Array:
        return self.time_base.get_ticks(indices) / self.time_base.ticks_per_second

    def compute_remaining_times(
        self, indices: NDArray[np.intp]
    ) -> tuple[NDArray[np.intp], BoolArray, Float64Array]:
        """For connected samples: the period's index, whether it fails, and the seconds left."""
        periods = self.periods
        get_ticks = self.time_base.get_ticks
        period = periods.last_index.searchsorted(indices)
        ticks = get_ticks(periods.last_index)[period] - get_ticks(indices) + periods.trail[period]
        return period, periods.end_observed[period], ticks / self.time_base.ticks_per_second


def segment_trace(
    rss_db: Any,
    rule: FailureRule,
    sample_rate: Any = None,
    times: Any = None,
    max_gap: Any = None,
    causal: bool = False,
) -> list[SegmentedTrace]:
    """Segment each run. If ``rule.lost`` is None, the missing samples are tested to decide it."""
    runs = check_runs(rss_db, "rss_db", times, max_gap, causal)
    if sample_rate is not None:
        sample_rate = to_scalar(check_positive(sample_rate, "sample_rate"), "sample_rate")
    time_bases = [run.build_time_base(sample_rate) for run in runs]
    if all(base.ticks is not None and base.ticks[0] == base.ticks[-1] for base in time_bases):
        raise InputError("The times never advance. Give ", Parameter("sample_rate"), ".")
    for run in runs:
        message: Message = [Parameter("rss_db"), " must not be +inf"]
        check_elements(run.values != np.inf, run.values, message, "Mark a missing sample as NaN.")

    segments = _segment_runs(runs, time_bases, rule)
    if rule.lost is None and any(np.isnan(run.values).any() for run in runs):
        n_failures = sum(int(segment.periods.end_observed.sum()) for segment in segments)
        if max_gap is None and sum(segment.n_interrupted for segment in segments) > n_failures:
            check_regular_times(runs)
        has_gaps = any(run.n_gaps for run in runs)
        if check_dropouts(count_dropouts(runs, time_bases, rule), n_failures, has_gaps):
            return _segment_runs(runs, time_bases, rule._replace(lost="down"))
    return segments


def _segment_runs(
    runs: list[Run], time_bases: list[TimeBase], rule: FailureRule
) -> list[SegmentedTrace]:
    from sksurvurc.traces._segmentation import find_transitions

    segments = []
    for run, time_base in zip(runs, time_bases, strict=True):
        transitions, connected = find_transitions(run.values, rule, time_base)
        intervals = _build_intervals(transitions, time_base)
        segments.append(SegmentedTrace(run, rule, time_base, intervals, connected))
    return segments


def _build_intervals(transitions: NDArray[np.void], time_base: TimeBase) -> StateIntervals:
    is_known = transitions["state"] != UNKNOWN
    rows = np.flatnonzero(is_known)
    first_index = transitions["index"][rows]
    last_index = transitions["index"][rows + 1] - 1
    trail = transitions["trail"][rows + 1]
    ticks = time_base.get_ticks(last_index) - time_base.get_ticks(first_index)
    return StateIntervals(
        is_up=transitions["state"][rows] == UP,
        first_index=first_index,
        last_index=last_index,
        # Before row 0, the index wraps round to the last transition, which enters UNKNOWN.
        start_observed=is_known[rows - 1],
        end_observed=is_known[rows + 1],
        trail=trail,
        length=(ticks + transitions["lead"][rows] + trail) / time_base.ticks_per_second,
        hold_length=np.diff(transitions["hold_time"])[rows] / time_base.ticks_per_second,
    )


def compute_sample_period(segments: list[SegmentedTrace]) -> float:
    """Return the median number of seconds between two samples."""
    time_bases = (segment.time_base for segment in segments)
    steps = [base.compute_median_step() / base.ticks_per_second for base in time_bases]
    return compute_median_step(np.array(steps))


def is_fading_resolved(segments: list[SegmentedTrace]) -> bool:
    """Return False if the up/down states of consecutive samples are nearly independent.

    The link can then fail and recover between two samples. The lag-1 autocorrelation of the state
    is ``P(up | previous up) - P(up | previous down)``.
    """
    # The numbers of pairs, of pairs that start up, that end up, and that are up throughout.
    counts = np.zeros(4, int)
    for segment in segments:
        is_known = ~np.isnan(segment.run.values) | (segment.rule.lost == "down")
        is_pair = is_known[:-1] & is_known[1:]
        starts_up = is_pair & segment.connected[:-1]
        ends_up = is_pair & segment.connected[1:]
        counts += [*map(np.count_nonzero, (is_pair, starts_up, ends_up, starts_up & ends_up))]
    n_pairs, n_start_up, n_end_up, n_stay_up = counts.tolist()
    if n_pairs < _MIN_SAMPLES_FOR_CORRELATION or n_start_up in (0, n_pairs):
        return True
    correlation = n_stay_up / n_start_up - (n_end_up - n_stay_up) / (n_pairs - n_start_up)
    return bool(correlation >= _MIN_RESOLVED_CORRELATION)


def build_no_periods_error(segments: list[SegmentedTrace]) -> InputError:
    rule = segments[0].rule
    levels = np.concatenate([segment.run.values for segment in segments])
    is_missing = np.isnan(levels)
    if is_missing.all():
        return InputError("Every sample of ", Parameter("rss_db"), " is missing.")
    min_db = np.nanmin(levels)
    max_db = np.nanmax(levels)
    min_margin_db, max_margin_db = sorted(rule.compute_margin_db(np.array([min_db, max_db])))
    cause: list[str | Parameter]
    if min_margin_db >= 0 or max_margin_db < rule.hysteresis_db:
        recovery = f" (recovery at {rule.recovery_db:g} dB)" if rule.hysteresis_db else ""
        cause = [f"The trace never crosses the threshold of {rule.threshold_db:g} dB{recovery}"]
    elif rule.survival_time:
        cause = ["No period is seen to start after an outage longer than "]
        cause += [Parameter("survival_time", rule.survival_time)]
    elif len(segments) > 1 and not any(segment.periods.end_observed.any() for segment in segments):
        cause = [f"No run crosses the threshold of {rule.threshold_db:g} dB"]
    else:
        direction = "rises" if rule.fails == "below" else "falls"
        cause = [f"No period is seen to start: the level never {direction} through "]
        cause += [f"{rule.recovery_db:g} dB"]
    cause += [f". Its levels range from {min_db:g} to {max_db:g} dB. "]
    cause += ["Choose another threshold in that range, or a longer trace."]
    if min_db >= 0 > rule.threshold_db:
        cause += [" If they are linear powers, convert them to decibels."]
    if rule.lost is None and is_missing.any():
        cause += [" It has missing samples. ", *LOST_HINT]
    return InputError(*cause)
