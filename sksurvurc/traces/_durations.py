"""From a trace of received levels to the lengths of its connected periods."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags

from sksurvurc.traces._periods import SegmentedTrace, build_no_periods_error, segment_trace
from sksurvurc.traces._rule import check_rule
from sksurvurc.traces._target import make_target


def link_durations(
    rss_db: Any,
    threshold_db: float,
    sample_rate: float | None = None,
    *,
    times: ArrayLike | None = None,
    hysteresis_db: float = 0.0,
    max_gap: float | None = None,
    lost: str | None = None,
    survival_time: float = 0.0,
    fails: str = "below",
) -> np.recarray:
    """Measure the periods in which the level stays at or above a threshold.

    Each crossing is interpolated, linearly in decibels, between the samples on either side. A
    period whose start was not observed is dropped. One that a missing sample or the end of the
    trace interrupts is censored at its last sample. A single sample exactly on the threshold has
    zero length, and is not a period.

    Parameters
    ----------
    rss_db : array-like of shape (n_samples,), or a list of them
        Received level, with NaN where it is missing. A list holds separate runs.
    threshold_db : float
        The link fails when the level falls below this.
    sample_rate : float, optional
        Samples a second. Needed unless the samples have times.
    times : array-like of shape (n_samples,), or a list of them, optional
        Time of each sample: numbers in any one unit, date-times or time spans. By default, the
        time index of a pandas Series, such as :func:`read_trace` returns. Given together with
        `sample_rate`, times serve only to find gaps.
    hysteresis_db : float, default=0.0
        A failed link recovers only at ``threshold_db + hysteresis_db``.
    max_gap : float, optional
        A longer step between two times is a gap. By default 1.5 times the median step, plus the
        timestamps' jitter: the distance from the median step down to the first percentile.
    lost : {"down", "unknown"}, optional
        The state of the link at a missing sample, which is a NaN or a gap. By default it is
        unknown, but a ValueError is raised if the missing samples look like outages and could
        hide many failures.
    survival_time : float, default=0.0
        The longest outage that does not end a period. A longer one ends it at the outage's start.
        Here each down sample counts until the next sample, without interpolation.
    fails : {"below", "above"}, default="below"
        "above" suits noise or interference: the link fails when the level rises past the
        threshold, and recovers at ``threshold_db - hysteresis_db``.

    Returns
    -------
    record array of shape (n_periods,)
        A target as from :func:`make_target`, in time order: in seconds, or in the unit of
        numeric `times`.

    Examples
    --------
    >>> y = link_durations([-9, -7, -7, -11, -5, -5], threshold_db=-8, sample_rate=1)
    >>> y.time, y.event
    (array([1.75, 1.5 ]), array([ True, False]))
    """
    rule = check_rule(threshold_db, hysteresis_db, lost, survival_time, fails)
    return extract_durations(segment_trace(rss_db, rule, sample_rate, times, max_gap))


def extract_durations(segments: list[SegmentedTrace]) -> np.recarray:
    """Return the periods whose start was observed, as a survival target."""
    times = []
    events = []
    for segment in segments:
        intervals = segment.intervals
        rows = intervals.is_up & intervals.start_observed & (intervals.length > 0)
        times.append(intervals.length[rows])
        events.append(intervals.end_observed[rows])
    if not any(map(len, times)):
        raise build_no_periods_error(segments)
    return make_target(np.concatenate(times), np.concatenate(events))


class DurationExtractor(TransformerMixin, BaseEstimator):
    """:func:`link_durations` as the first step of a Pipeline.

    It turns samples into periods, so the number of rows changes. Cross-validate it with
    unshuffled splits, and score it with ``blocking_f1_scorer`` or the last step's ``score``.

    Parameters
    ----------
    threshold_db : float, default=-8.0
    sample_rate : float, optional
        Needed unless the trace is a pandas Series with a time index.
    hysteresis_db : float, default=0.0
    max_gap : float, optional
    lost : {"down", "unknown"}, optional
    survival_time : float, default=0.0
    fails : {"below", "above"}, default="below"

    Examples
    --------
    >>> DurationExtractor(threshold_db=-8, sample_rate=1).fit_transform([-9, -7, -9]).time
    array([1.])
    """

    def __init__(
        self,
        threshold_db: float = -8.0,
        sample_rate: float | None = None,
        *,
        hysteresis_db: float = 0.0,
        max_gap: float | None = None,
        lost: str | None = None,
        survival_time: float = 0.0,
        fails: str = "below",
    ) -> None:
        self.threshold_db = threshold_db
        self.sample_rate = sample_rate
        self.hysteresis_db = hysteresis_db
        self.max_gap = max_gap
        self.lost = lost
        self.survival_time = survival_time
        self.fails = fails

    def fit(self, X: Any, y: None = None) -> Self:
        """Do nothing: there is nothing to learn."""
        return self

    def transform(self, X: Any) -> np.recarray:
        """Return the periods in `X`, which is a trace, one column or a list of runs."""
        return link_durations(X, **self.get_params())

    def set_output(self, *, transform: str | None = None) -> Self:
        """Do nothing: the periods are the next step's target, so they stay a record array."""
        return self

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.requires_fit = False
        tags.input_tags.one_d_array = True
        tags.input_tags.two_d_array = False
        tags.input_tags.allow_nan = True
        return tags
