"""Tests of whether missing samples are independent of the link's state.

Censoring at a missing sample is unbiased only if they are. A receiver that reports nothing during
an outage violates that assumption, and hides failures.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import bdtrc

from sksurvurc._errors import InputError, Parameter
from sksurvurc.traces._rule import FailureRule
from sksurvurc.traces._runs import Run, TimeBase

LOST_HINT = (
    "Pass ",
    Parameter("lost", "down"),
    " if the link was down whenever a sample is missing, or ",
    Parameter("lost", "unknown"),
    " if missing samples are unrelated to the link's state.",
)
_MAX_GAP_HINT = (
    "If the logger skips rows while the link is up, set ",
    Parameter("max_gap"),
    " to the longest such step. ",
)
_SIGNIFICANCE = 1e-3
# Hidden failures per observed failure: too few to change a reliable duration; too many to ignore.
_NEGLIGIBLE_HIDDEN_RATIO = 0.1
_MAX_HIDDEN_RATIO = 0.5
# Random loss rarely drops more consecutive samples, and a logger rarely pauses more often.
_MAX_RANDOM_DROPOUT_SAMPLES = 5
_MAX_LOGGER_PAUSES = 5
_MAX_GAP_SHARE = 0.1
# A stream's failure count is compatible with the training rate within this factor.
_MAX_RATE_RATIO = 2


class DropoutCounts(NamedTuple):
    """A dropout is a stretch of missing samples, between two readings, that can hide a failure."""

    total: int
    adjacent_to_down: int
    after_up: int
    long_after_up: int
    down_readings: int
    readings: int


def count_dropouts(runs: list[Run], time_bases: list[TimeBase], rule: FailureRule) -> DropoutCounts:
    counts = np.zeros(len(DropoutCounts._fields), int)
    for run, time_base in zip(runs, time_bases, strict=True):
        margin_db = rule.compute_margin_db(run.values)
        is_missing = np.isnan(margin_db)
        is_down = margin_db < 0
        # Missing samples at the start have no reading before them, and at the end none after.
        edges = np.flatnonzero(is_missing[1:] != is_missing[:-1])[int(is_missing[0]) :]
        before = edges[:-1:2]
        after = edges[1::2] + 1
        step = time_base.compute_median_step()
        ticks = time_base.get_ticks(after) - time_base.get_ticks(before)
        is_dropout = ticks > rule.compute_max_outage(step, time_base.ticks_per_second)
        adjacent_to_down = is_dropout & (is_down[before] | is_down[after])
        after_up = is_dropout & ~is_down[before]
        long_after_up = after_up & (ticks > (_MAX_RANDOM_DROPOUT_SAMPLES + 0.5) * step)
        flags = is_dropout, adjacent_to_down, after_up, long_after_up, is_down, ~is_missing
        counts += [np.count_nonzero(flag) for flag in flags]
    return DropoutCounts._make(counts.tolist())


def check_dropouts(counts: DropoutCounts, n_failures: int, has_gaps: bool) -> bool:
    """Return whether the dropouts lie inside outages. Raise if they may hide many failures."""
    if _is_adjacent_to_outages(counts):
        n_hidden = counts.after_up
        if n_hidden <= _NEGLIGIBLE_HIDDEN_RATIO * n_failures:
            return True
        cause = (
            f"Samples seem to be missing when the link is down: {counts.adjacent_to_down:,} of "
            f"{counts.total:,} dropouts are next to a down reading, but only "
            f"{counts.down_readings / counts.readings:.2%} of readings are down."
        )
    else:
        n_hidden = counts.long_after_up
        if n_hidden <= max(_MAX_HIDDEN_RATIO * n_failures, _MAX_LOGGER_PAUSES):
            return False
        cause = "Samples are missing in long stretches, as when a receiver is silent in an outage."
    raise InputError(
        f"{cause} They may hide {n_hidden:,} failures; {n_failures:,} were observed. ",
        *(_MAX_GAP_HINT if has_gaps else ()),
        *LOST_HINT,
    )


def _is_adjacent_to_outages(counts: DropoutCounts) -> bool:
    """Return whether significantly more dropouts than by chance are next to a down reading."""
    down_share = counts.down_readings / max(counts.readings, 1)
    # Under random loss, each of a dropout's two neighbours is down with probability down_share.
    # The test allows twice that, so that a slight dependence in a long trace is accepted.
    null_probability = min(2 * 2 * down_share, 1)
    n_adjacent = counts.adjacent_to_down
    p_value = bdtrc(n_adjacent - 1, counts.total, null_probability) if n_adjacent else 1
    return bool(p_value < _SIGNIFICANCE)


class DropoutMonitor:
    """The tests of `check_dropouts` on a stream, whose samples are nominally `step` seconds apart.

    `failure_rate` is the number of failures per connected second in training.
    """

    def __init__(self, rule: FailureRule, step: float, failure_rate: float) -> None:
        self._step = step
        self._max_outage = rule.compute_max_outage(step, 1.0)
        self._failure_probability = failure_rate * step
        self._counts = dict.fromkeys(DropoutCounts._fields, 0)
        self._failure_count = 0
        self._reading_time = math.nan
        self._was_down = False
        self._was_missing = False

    def process_sample(self, margin_db: float, time: float, failed: bool) -> bool:
        """Count a sample, which may reveal a failure. Return whether there is new evidence."""
        if math.isnan(margin_db):
            self._was_missing = True
            return False
        counts = self._counts
        is_down = margin_db < 0
        interval = time - self._reading_time
        is_dropout = self._was_missing and interval > self._max_outage
        if is_dropout:
            is_long = interval > (_MAX_RANDOM_DROPOUT_SAMPLES + 0.5) * self._step
            counts["total"] += 1
            counts["adjacent_to_down"] += is_down or self._was_down
            counts["after_up"] += not self._was_down
            counts["long_after_up"] += is_long and not self._was_down
        counts["readings"] += 1
        counts["down_readings"] += is_down
        self._failure_count += failed
        self._reading_time = time
        self._was_down = is_down
        self._was_missing = False
        return is_dropout or failed

    def suspects_outages(self) -> bool:
        """Return whether the dropouts so far look like outages."""
        counts = DropoutCounts(**self._counts)
        n_failures = self._failure_count
        # The verdict is revised with each dropout, so a short stream need not wait for certainty.
        max_pauses = min(_MAX_LOGGER_PAUSES, _NEGLIGIBLE_HIDDEN_RATIO * counts.after_up)
        if counts.long_after_up > max(_MAX_HIDDEN_RATIO * n_failures, max_pauses):
            return True
        # Short outages look like random loss, except that they replace the expected failures.
        expected = self._failure_probability * (counts.readings - counts.down_readings)
        n_total = n_failures + counts.after_up
        is_deficit = n_failures + 1 < expected / _MAX_RATE_RATIO**2
        is_explained = expected / _MAX_RATE_RATIO < n_total < expected * _MAX_RATE_RATIO
        return (is_deficit and is_explained) or _is_adjacent_to_outages(counts)


def check_regular_times(runs: list[Run]) -> None:
    """Raise if too many steps are gaps for the logger to have had a constant sample rate."""
    n_gaps = sum(run.n_gaps for run in runs)
    n_steps = sum(run.n_samples - 1 for run in runs)
    if n_gaps > max(_MAX_GAP_SHARE * n_steps, 2):
        raise InputError(
            f"The times are irregular: {n_gaps:,} of {n_steps:,} steps count as gaps, and they "
            "censor most periods. ",
            *_MAX_GAP_HINT,
            *LOST_HINT,
        )
