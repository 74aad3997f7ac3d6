"""Building and validating the survival target."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.utils import column_or_1d

from sksurvurc._checks import (
    BoolArray,
    Float64Array,
    broadcast_to_rows,
    check_elements,
    check_non_negative,
    check_positive,
    to_float_array,
)
from sksurvurc.traces._rule_fields import RULE_FIELDS

_EVENTS_AS_TIMES_HINT = "If these are events, join them to the times with make_target(time, event)."


class Durations(NamedTuple):
    """A validated target, as one array for each field of :func:`make_target`."""

    event: BoolArray
    time: Float64Array
    entry: Float64Array | None = None
    resolution: Float64Array | None = None

    def select(self, rows: Any) -> Durations:
        """Return the same fields for the selected rows."""
        return Durations._make(None if field is None else field[rows] for field in self)

    def seen_from(self) -> Float64Array:
        """Return the age of each period when observation began."""
        return np.zeros(len(self.time)) if self.entry is None else self.entry

    def known_up_until(self) -> Float64Array:
        """Return the last time at which each link is known to have been up.

        This is `time`, or for a rounded failure time, the start of its resolution interval.
        """
        if self.resolution is None:
            return self.time
        start = self.time - self.event * self.resolution
        # The first interval starts at zero, whatever the subtraction's rounding error.
        start[start < 1e-9 * self.time] = 0
        return start if self.entry is None else np.maximum(start, self.entry)


_KNOWN_FIELDS = {*Durations._fields, "period", "run", "timestamp", *RULE_FIELDS}


def make_target(
    time: ArrayLike,
    event: ArrayLike | None = None,
    entry: ArrayLike | None = None,
    resolution: ArrayLike | None = None,
) -> np.recarray:
    """Build the target of the survival estimators and metrics.

    Parameters
    ----------
    time : array-like of shape (n_periods,)
        Length of each connected period, in any one unit. Time spans become seconds.
    event : array-like of shape (n_periods,), optional
        True or 1 where the period ended in a failure, False or 0 where it was still connected
        when observation stopped. By default every period failed.
    entry : float or array-like of shape (n_periods,), optional
        Age of each period when observation began.
    resolution : float or array-like of shape (n_periods,), optional
        Length of the resolution interval, if failure times were rounded up: the failure happened
        after ``time - resolution`` and by ``time``. Censored times are not affected.

    Notes
    -----
    If `time` and another argument are both pandas Series, their rows are matched by label.

    Returns
    -------
    record array of shape (n_periods,)
        With the fields ``event`` and ``time``, as in scikit-survival, and then ``entry`` and
        ``resolution`` if they were given.

    Examples
    --------
    >>> y = make_target([0.4, 1.2], event=[True, False])
    >>> y.time, y.event
    (array([0.4, 1.2]), array([ True, False]))
    """
    durations = _check_durations(
        time, *(_align_series(field, time) for field in (event, entry, resolution))
    )
    fields = {name: field for name, field in durations._asdict().items() if field is not None}
    target = np.empty(len(durations.time), [(name, field.dtype) for name, field in fields.items()])
    for name, field in fields.items():
        target[name] = field
    return target.view(np.recarray)


def check_target(y: Any) -> Durations:
    """Validate a survival target and unpack it.

    Parameters
    ----------
    y : array-like of shape (n_periods,)
        Plain durations, which all count as failures; a result of :func:`make_target` or
        :func:`link_states`, or a data frame with its fields; or scikit-survival's structured array
        of a boolean event and a time, under any names.

    Returns
    -------
    Durations
    """
    if isinstance(y, pd.DataFrame) and y.shape[1] > 1:
        y = y.to_records(index=False)
    array = y if np.ma.isMaskedArray(y) else np.asarray(y)
    names = array.dtype.names
    if names is None:
        is_column = array.shape[1:] == (1,)
        if is_column:
            array = column_or_1d(to_float_array(array, "Durations"), warn=True)
        return _check_durations(array)
    if "time" in names and set(names) <= _KNOWN_FIELDS:
        return _check_durations(
            **{name: array[name] for name in names if name in Durations._fields}
        )
    if len(names) == 2 and array.dtype[0].kind == "b":
        return _check_durations(time=array[names[1]], event=array[names[0]])
    raise ValueError(
        f"Cannot identify the event and the time among the fields of y, {names}. "
        "Build it with make_target(time, event)."
    )


def _align_series(field: Any, time: Any) -> Any:
    """Reindex `field` by the labels of `time`, if both are Series."""
    both_series = isinstance(field, pd.Series) and isinstance(time, pd.Series)
    if not both_series or len(field) != len(time) or field.index.equals(time.index):
        return field
    if not (field.index.is_unique and time.index.is_unique and time.index.isin(field.index).all()):
        raise ValueError(
            "time and another Series have different or duplicate labels, so cannot be aligned. "
            "Give them one index, or pass .to_numpy() of each to match rows by position."
        )
    return field.reindex(time.index)


def _check_durations(
    time: Any, event: Any = None, entry: Any = None, resolution: Any = None
) -> Durations:
    time = np.asanyarray(time)
    if time.ndim != 1:
        raise ValueError(
            f"Durations must be one-dimensional; got shape {time.shape}. "
            "Join times and events with make_target(time, event)."
        )
    n_rows = len(time)
    if n_rows == 0:
        raise ValueError("There are no durations: got 0 samples.")
    if time.dtype.kind in "biuf" and time.min() == 0 and np.isin(time, [0, 1]).all():
        check_elements(time > 0, time, "Durations must be positive", _EVENTS_AS_TIMES_HINT)
    # A record array's fields are unaligned, which slows every later pass over them.
    time = check_positive(np.require(time, requirements=["C", "A"]), "Durations")

    if np.ma.is_masked(event):
        check_elements(~event.mask, "masked", "Every event must be known")
    event = broadcast_to_rows(np.asarray(True if event is None else event), n_rows, "event")
    if event.dtype != bool:
        if event.dtype.kind in "OSU" and any(isinstance(code, str | bytes) for code in event):
            raise ValueError(
                f"event holds text, such as {event[:1].tolist()[0]!r}, and must hold numbers or "
                'booleans. Convert it, as in event.astype(int) or event == "failed".'
            )
        requirement = "event must be 1 or True for a failure, 0 or False for a censored period"
        check_elements(
            pd.Index(event).isin([0, 1]), event, requirement, "Recode it, as in event == 2."
        )
    event = np.ascontiguousarray(event, dtype=bool)

    if entry is not None:
        entry = broadcast_to_rows(check_non_negative(entry, "entry"), n_rows, "entry")
        check_elements(entry < time, entry, "entry must come before the period's end, time")
    if resolution is not None:
        resolution = broadcast_to_rows(
            check_non_negative(resolution, "resolution"), n_rows, "resolution"
        )
    return Durations(event, time, entry, resolution)
