"""Converting a trace of received levels to one row for each connected sample."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from sksurvurc._checks import Float64Array, check_elements, to_float_array
from sksurvurc.traces._periods import (
    SegmentedTrace,
    build_no_periods_error,
    compute_sample_period,
    segment_trace,
)
from sksurvurc.traces._rule import check_rule
from sksurvurc.traces._rule_fields import RULE_FIELDS, write_rule_fields
from sksurvurc.traces._runs import Run, is_run_list
from sksurvurc.traces._state_columns import COLUMNS, N_COLUMNS, SAMPLE_RATE

_TARGET_FIELDS = [("event", bool), ("time", float), ("period", np.int32), ("run", np.int32)]
_MAX_BYTES = 8 * 2**30
# Durations must be positive. This share of a step represents a remaining time of zero.
_MIN_REMAINING_STEPS = 1e-6


def link_states(
    rss_db: Any,
    threshold_db: float,
    sample_rate: float | None = None,
    *,
    times: ArrayLike | None = None,
    extra: Any = None,
    hysteresis_db: float = 0.0,
    max_gap: float | None = None,
    lost: str | None = None,
    survival_time: float = 0.0,
    fails: str = "below",
    as_frame: bool = False,
) -> tuple[Any, np.recarray]:
    """Compute features of each connected sample from its past, and its remaining connected time.

    The features interpolate over a short stretch of missing samples. A long one, or a new run,
    resets them. Remaining times are censored at an unknown sample and at the end of a run. Unlike
    :func:`link_durations`, this keeps the periods whose start was not observed.

    Parameters
    ----------
    rss_db, threshold_db, sample_rate, times, hysteresis_db, max_gap, lost, survival_time, fails
        As in :func:`link_durations`, but the default `max_gap` comes from the steps so far.
    extra : array-like of shape (n_samples,) or (n_samples, n_extra), optional
        Other measurements, such as speed, that were known at each sample. For several runs, a
        list with one array for each. They become the last columns.
    as_frame : bool, default=False
        Return `X` as a data frame, with names for its columns and each row's index in its run
        as the index.

    Returns
    -------
    X : float32 ndarray of shape (n_connected_samples, 27 + n_extra)
        At most 8 GiB. Levels are relative to the threshold and ages are in samples, so a model
        holds only for the sample rate that it was fitted at. One column records `sample_rate`.
    y : record array of shape (n_connected_samples,)
        ``event`` and ``time`` as in :func:`make_target`, the number of each row's ``period``
        and ``run``, and its sample's ``timestamp``: a date if every run has dates (in UTC, if they
        have a time zone), and otherwise seconds. Further fields record the failure rule, which
        ``BlockagePredictor`` reads.

    Examples
    --------
    >>> X, y = link_states([-5, -7, -9, -6, -6, -6], threshold_db=-8, sample_rate=1)
    >>> X[:, 0]
    array([3., 1., 2., 2., 2.], dtype=float32)
    >>> y.timestamp
    array([0., 1., 3., 4., 5.])
    >>> y.time.round(2), y.event
    (array([1.5, 0.5, 2. , 1. , 0. ]), array([ True,  True, False, False, False]))
    """
    from sksurvurc.traces._tracking import StateTracker

    rule = check_rule(threshold_db, hysteresis_db, lost, survival_time, fails)
    segments = segment_trace(rss_db, rule, sample_rate, times, max_gap, causal=True)
    extras = _check_extra(extra, [segment.run for segment in segments], is_run_list(rss_db))
    n_rows = sum(int(np.count_nonzero(segment.connected)) for segment in segments)
    names = [*COLUMNS, *extras[0].columns]
    if as_frame and len(set(names)) < len(names):
        raise ValueError(f"extra has duplicate column names, or one of {COLUMNS}. Rename it.")
    if not n_rows:
        raise build_no_periods_error(segments)
    if n_rows * len(names) * 4 > _MAX_BYTES:
        raise ValueError(
            f"{n_rows:,} connected samples exceed the limit of {_MAX_BYTES >> 30} GiB for X. "
            "Use a part of the trace, or a lower sample rate."
        )

    y = _build_target(segments, n_rows, _get_dates(rss_db, times))
    write_rule_fields(y, segments[0].rule, max_gap)
    X = np.empty((n_rows, len(names)), np.float32)
    stop = 0
    for segment, columns in zip(segments, extras, strict=True):
        connected = segment.connected
        rows = X[stop : (stop := stop + int(np.count_nonzero(connected)))]
        run = segment.run
        sample_times = np.arange(run.n_samples, dtype=float) if run.times is None else run.times
        is_down = segment.rule.lost == "down"
        StateTracker().process_samples(segment.margin_db, sample_times, connected, is_down, rows)
        if columns.shape[1]:
            rows[:, N_COLUMNS:] = _select_extra_values(columns, run.source_indices[connected])
    X[:, SAMPLE_RATE] = sample_rate or 0
    if not as_frame:
        return X, y
    indices = [segment.run.source_indices[segment.connected] for segment in segments]
    return pd.DataFrame(X, np.concatenate(indices), names, copy=False), y


def _get_dates(rss_db: Any, times: Any) -> list[NDArray[Any]] | None:
    """Return the date and time of each sample of each run, or None unless all runs have them."""
    if not is_run_list(rss_db):
        rss_db = [rss_db]
        times = [times]
    dates = []
    for run, source in zip(rss_db, [None] * len(rss_db) if times is None else times, strict=True):
        index = getattr(run, "index", None) if source is None else pd.Index(source)
        if not isinstance(index, pd.DatetimeIndex):
            return None
        dates.append(index.to_numpy("M8[ns]"))
    return dates


def _build_target(
    segments: list[SegmentedTrace], n_rows: int, dates: list[NDArray[Any]] | None
) -> np.recarray:
    fields = [
        *_TARGET_FIELDS,
        ("timestamp", float if dates is None else "M8[ns]"),
        *RULE_FIELDS.items(),
    ]
    y = np.recarray(n_rows, fields)
    min_time = _MIN_REMAINING_STEPS * compute_sample_period(segments)
    stop = 0
    n_periods = 0
    for run_index, segment in enumerate(segments):
        indices = np.flatnonzero(segment.connected)
        run = segment.run
        rows = y[stop : (stop := stop + len(indices))]
        period, rows["event"], remaining = segment.compute_remaining_times(indices)
        rows["time"] = remaining.clip(min_time)
        rows["period"] = n_periods + period
        rows["run"] = run_index
        n_periods += len(segment.periods.first_index)
        if dates is not None:
            rows["timestamp"] = dates[run_index][run.source_indices[indices]]
        else:
            rows["timestamp"] = (
                segment.get_seconds(indices) if run.times is None else run.times[indices]
            )
    return y


def _check_extra(extra: Any, runs: list[Run], is_list: bool) -> list[pd.DataFrame]:
    if extra is None:
        return [pd.DataFrame(index=range(run.n_samples)) for run in runs]
    if is_list and (not isinstance(extra, list | tuple) or len(extra) != len(runs)):
        raise ValueError(f"rss_db holds {len(runs)} runs, so extra must list one array for each.")
    tables = []
    for run, source in zip(runs, extra if is_list else [extra], strict=True):
        if np.ndim(source) not in (1, 2) or len(source) != run.n_samples:
            raise ValueError(
                f"extra must hold a value or a row for each of the {run.n_samples} samples; "
                f"got shape {np.shape(source)}."
            )
        table = pd.DataFrame(source)
        tables.append(table.rename(columns=lambda k: k if isinstance(k, str) else f"extra_{k}"))
        if not tables[-1].columns.equals(tables[0].columns):
            raise ValueError(
                f"extra must have the same columns in every run; got {[*tables[0].columns]} and "
                f"{[*tables[-1].columns]}."
            )
    return tables


def _select_extra_values(extra: pd.DataFrame, indices: NDArray[np.intp]) -> Float64Array:
    values = to_float_array(extra, "extra")
    is_valid = np.ones(values.shape, bool)
    is_valid[indices] = np.abs(values[indices]) <= np.finfo(np.float32).max
    hint = "Fill it from the past alone, as pandas' ffill does, or set rss_db to NaN there."
    check_elements(is_valid, values, "extra must be finite wherever the link is connected", hint)
    return values[indices]
