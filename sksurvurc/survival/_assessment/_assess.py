"""Fitting a model to a trace, and predicting the next reliable duration."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import clone

from sksurvurc._checks import Float64Array
from sksurvurc._errors import InputError, Parameter
from sksurvurc.metrics._dependability import compute_dependability
from sksurvurc.survival._assessment._notes import (
    iter_sample_rate_notes,
    iter_trace_notes,
    iter_validation_notes,
)
from sksurvurc.survival._assessment._result import HeldOutPeriods, LinkAssessment
from sksurvurc.survival._assessment._validation import validate_predictions
from sksurvurc.survival._blockage._estimator import BlockagePredictor
from sksurvurc.survival._hybrid._estimator import HybridSurvivalEstimator
from sksurvurc.traces import link_states
from sksurvurc.traces._durations import extract_durations
from sksurvurc.traces._periods import SegmentedTrace, compute_sample_period, segment_trace
from sksurvurc.traces._rule import check_rule

_HELD_OUT_SHARE = 0.3
_MAX_ROWS_FOR_INTERVAL = 20_000
# A lower bound below this share of the estimate is reported as unknown.
_MIN_RELATIVE_BOUND = 1e-4


def assess_link(
    rss_db: Any,
    threshold_db: float,
    sample_rate: float | None = None,
    *,
    epsilon: float = 1e-3,
    elapsed: float = 0.0,
    live: bool = False,
    hysteresis_db: float = 0.0,
    max_gap: float | None = None,
    lost: str | None = None,
    survival_time: float = 0.0,
    fails: str = "below",
) -> LinkAssessment:
    """Fit to the first 70% of a trace's periods, run online over the rest, and predict the next.

    Parameters
    ----------
    rss_db, threshold_db, sample_rate, hysteresis_db, max_gap, lost, survival_time, fails
        As in ``link_durations``.
    epsilon, elapsed : float
    live : bool, default=False
        Predict at each sample with ``BlockagePredictor``, and not once for each period with
        ``HybridSurvivalEstimator``.

    Returns
    -------
    LinkAssessment

    Examples
    --------
    >>> from sksurvurc.datasets import make_fading
    >>> rss_db = make_fading(4_000_000, random_state=0)
    >>> result = assess_link(rss_db, -8, 4000, epsilon=0.1, elapsed=0.3)
    >>> print(f"{result.reliable_duration:.2f} s, violation rate {result.violation_rate:.1f}")
    0.03 s, violation rate 0.1
    """
    rule = check_rule(threshold_db, hysteresis_db, lost, survival_time, fails)
    segments = segment_trace(rss_db, rule, sample_rate, max_gap=max_gap, causal=live)
    if live:
        settings = {"sample_rate": sample_rate, "max_gap": max_gap, **rule._asdict()}
        X, y = link_states(rss_db, **settings, as_frame=True)
        period = y.period
        held_out = _fit_earlier_periods(BlockagePredictor(epsilon, elapsed), X, y, period)
        model, rows, _ = held_out or (BlockagePredictor(epsilon, elapsed).fit(X, y), X, y)
        query_rows = rows[:: len(rows) // _MAX_ROWS_FOR_INTERVAL + 1]
    else:
        X = query_rows = None
        y = extract_durations(segments)
        _check_complete_periods(y, segments)
        period = np.arange(len(y))
        model = HybridSurvivalEstimator(epsilon, elapsed).fit(y)
        held_out = _fit_earlier_periods(clone(model), None, y, period)

    sample_period = compute_sample_period(segments)
    durations = fitted_durations = model.reliable_duration(query_rows)
    validation = None
    if held_out is not None:
        predictions = held_out.predict_online(epsilon)
        validation = validate_predictions(held_out, predictions, sample_period)
        if live:
            durations = predictions
        elif _is_outer_loop_informed(held_out.y, predictions, epsilon, elapsed):
            durations = held_out.model.stream(held_out.y).promise()
    # The trace has no information about durations longer than itself.
    span = sum(map(_compute_span, segments))
    duration = min(float(np.mean(durations)), span)
    fitted_duration = min(float(np.mean(fitted_durations)), span)
    lower, upper = (float(np.mean(bound)) for bound in model.reliable_duration_interval(query_rows))
    lower = lower if lower > _MIN_RELATIVE_BOUND * fitted_duration else 0
    upper = upper if upper < span else np.inf
    result = LinkAssessment(
        reliable_duration=duration,
        reliable_readings=float(np.mean(np.minimum(durations, span) // sample_period)),
        fitted_duration=fitted_duration,
        interval=(min(lower, duration), max(upper, duration)),
        epsilon=epsilon,
        elapsed=elapsed,
        n_samples=sum(segment.run.n_samples for segment in segments),
        n_breaks=sum(map(_count_missing_stretches, segments)),
        sample_period=sample_period,
        n_periods=int(period[-1]) + 1,
        n_censored=len(np.unique(period[~y.event])),
        dependability=compute_dependability(segments),
        model=model,
        target=y,
        held_out=held_out,
        _segments=segments,
        _states=X,
    )
    if lower > 0 and upper < np.inf:
        growth = 2 ** (1 / model._narrowing_rate)
        result.more_periods_needed = int(np.ceil(result.n_periods * (growth - 1)))
    if validation is not None:
        result.n_held_out = validation.n_periods
        result.violation_rate = validation.violation_rate
        result.can_check = bool(validation.length_shortfall <= 1)
    result.cautions += iter_validation_notes(result, validation)
    result.cautions += iter_trace_notes(result, segments)
    if sample_rate is not None:
        result.cautions += iter_sample_rate_notes(result, segments)
    return result


def _check_complete_periods(y: np.recarray, segments: list[SegmentedTrace]) -> None:
    if not y.event.any() and any(segment.n_interrupted for segment in segments):
        raise InputError(
            "Missing samples interrupt every period, so none is observed from start to failure. "
            "Set ",
            Parameter("survival_time"),
            " to the longest step between two readings that cannot hide a failure, or pass ",
            Parameter("lost", "down"),
            " if the link was down whenever a sample is missing.",
        )


def _fit_earlier_periods(
    model: Any, X: Any, y: np.recarray, period: NDArray[np.intp]
) -> HeldOutPeriods | None:
    split = int(period.searchsorted((1 - _HELD_OUT_SHARE) * (period[-1] + 1)))
    if not (y.time[split:] > model.elapsed).any():
        return None
    try:
        if X is None:
            return HeldOutPeriods(model.fit(y[:split]), None, y[split:])
        return HeldOutPeriods(model.fit(X[:split], y[:split]), X[split:], y[split:])
    except ValueError:
        # The earlier periods alone may have no fit. The fit to all periods raises any real error.
        return None


def _is_outer_loop_informed(
    y: np.recarray, predictions: Float64Array, epsilon: float, elapsed: float
) -> bool:
    """Whether a violation occurred or was expected. If not, the fit to all periods is better."""
    at_risk = y.time > elapsed
    has_violation = (at_risk & y.event & (y.time <= elapsed + predictions)).any()
    return bool(has_violation or epsilon * at_risk.sum() >= 1)


def _compute_span(segment: SegmentedTrace) -> float:
    return float(np.ptp(segment.get_seconds(np.array([0, len(segment.run.values) - 1]))))


def _count_missing_stretches(segment: SegmentedTrace) -> int:
    is_missing = np.isnan(segment.run.values)
    return int(np.count_nonzero(is_missing[1:] > is_missing[:-1]) + is_missing[0])
