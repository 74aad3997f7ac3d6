"""From a trace to the rows that forecasters learn from."""

import warnings
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import ArrayLike

from sksurvurc._checks import BoolArray, Float64Array, check_count, check_elements
from sksurvurc._errors import InputError, Parameter
from sksurvurc.traces._runs import check_runs

_MAX_COPIED_BYTES = 8 * 2**30
_MIN_MATCHES = 10
_ROWS_CHECKED = 1000


def make_windows(
    power: Any,
    window: int = 128,
    *,
    horizon: int = 1,
    times: ArrayLike | None = None,
    max_gap: float | None = None,
) -> tuple[Float64Array, Float64Array]:
    """Pair every `window` consecutive samples with the sample `horizon` slots after them.

    Windows that touch a missing value or a gap are left out, and a warning says how many.

    Parameters
    ----------
    power : array-like of shape (n_samples,), or a list of them
        One sample a slot. A list holds separate runs, and no window spans two of them.
    window : int, default=128
    horizon : int, default=1
        Slots from a window's last sample to its target. Feedback that is two slots late needs 3.
    times, max_gap : optional
        Used only to find gaps, as in :func:`link_durations`.

    Returns
    -------
    X : ndarray of shape (n_rows, window)
        Each row is the past, oldest first. For one unbroken run this is a read-only view of
        the trace. Otherwise it is a copy, of at most 8 GiB.
    y : ndarray of shape (n_rows,)
        The target of each row.

    Examples
    --------
    >>> X, y = make_windows([1, 2, 3, 4], window=2)
    >>> X.tolist(), y.tolist()
    ([[1.0, 2.0], [2.0, 3.0]], [3.0, 4.0])
    """
    span = check_count(window, "window") + check_count(horizon, "horizon")
    runs = check_runs(power, "power", times, max_gap)
    series = runs[0].values
    if len(runs) > 1:
        series = np.concatenate([np.append(run.values, np.nan) for run in runs])
    check_elements(
        ~np.isinf(series), series, "power must not be infinite", "Mark a missing sample as NaN."
    )

    boundaries = np.concatenate([[-1], np.flatnonzero(np.isnan(series)), [len(series)]])
    lengths = np.diff(boundaries) - 1
    usable = np.flatnonzero(lengths >= span)
    if not usable.size:
        raise InputError(
            Parameter("window", window),
            f" needs {span} consecutive samples at horizon={horizon}, but the "
            f"longest unbroken stretch has {lengths.max()}. Use a shorter window.",
        )
    n_rows = int((lengths[usable] - span + 1).sum())
    if len(usable) > 1 and n_rows * span * series.itemsize > _MAX_COPIED_BYTES:
        raise ValueError(
            f"The trace has gaps, so its {n_rows} windows need a copy that exceeds the limit of "
            f"{_MAX_COPIED_BYTES >> 30} GiB. Use a shorter window, or one stretch at a time."
        )
    n_dropped = sum(max(run.n_samples - span + 1, 0) for run in runs) - n_rows
    if n_dropped:
        message = f"Left out {n_dropped} windows that touch a missing value or a gap."
        warnings.warn(message, stacklevel=2)

    views = [
        sliding_window_view(series[boundaries[i] + 1 : boundaries[i + 1]], span) for i in usable
    ]
    rows = views[0] if len(views) == 1 else np.concatenate(views)
    return rows[:, :window], rows[:, -1]


def find_horizon(windows: Float64Array, targets: Float64Array, assumed: int) -> int:
    """Return the horizon of the targets: `assumed`, unless consecutive rows show otherwise."""
    # A constant stretch fits every horizon.
    start = max(int(np.argmax(targets != targets[0])) - _ROWS_CHECKED // 10, 0)
    rows = slice(start, start + _ROWS_CHECKED)
    windows = windows[rows]
    targets = targets[rows]
    run = np.cumsum([0, *(windows[1:, :-1] != windows[:-1, 1:]).any(axis=1)])

    def compare_targets(ahead: int) -> BoolArray:
        return (targets[:-ahead] == windows[ahead:, -1])[run[:-ahead] == run[ahead:]]

    if compare_targets(assumed).all():
        return assumed
    candidates = (
        ahead
        for ahead in range(1, len(windows))
        if (matches := compare_targets(ahead)).size >= _MIN_MATCHES and matches.all()
    )
    return next(candidates, assumed)
