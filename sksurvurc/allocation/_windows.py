"""Windows of past reports, oldest first, in which reports may be late or missing.

Windows are usually a sliding view of one series. A copy would be `window` times its size, so these
functions work on the series where they can.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from sksurvurc._checks import Float64Array
from sksurvurc.forecasting._base import Windows as Windows
from sksurvurc.traces._windows import find_horizon


def is_sliding_view(windows: Windows) -> bool:
    return windows.strides[0] == windows.strides[1]


def join_windows(windows: Windows) -> Windows:
    """Return the series of which `windows` are consecutive windows."""
    return np.concatenate([windows[0], windows[1:, -1]])


def map_windows(function: Callable[[Any], Any], windows: Windows) -> Windows:
    """Apply an elementwise `function`. A sliding view stays a view."""
    if is_sliding_view(windows):
        return sliding_window_view(function(join_windows(windows)), windows.shape[1])
    return function(windows)


def has_missing_values(windows: Windows) -> bool:
    return bool(np.isnan((join_windows(windows) if is_sliding_view(windows) else windows).min()))


def forward_fill(values: Any) -> Any:
    """Along the last axis, replace each NaN by the value before it, or at the start after it."""
    is_missing = np.isnan(values)
    if not is_missing.any():
        return values
    index = np.maximum.accumulate(np.where(is_missing, 0, np.arange(values.shape[-1])), axis=-1)
    index = np.maximum(index, is_missing.argmin(axis=-1)[..., None])
    return np.nan_to_num(np.take_along_axis(values, index, axis=-1))


def fill_windows(windows: Windows) -> Windows:
    """Replace each NaN in consecutive windows by the latest report before it."""
    if not has_missing_values(windows):
        return windows
    first_window = forward_fill(windows[0])
    if is_sliding_view(windows):
        return slide_window(first_window, windows[1:, -1])
    oldest = forward_fill(np.append(first_window[0], windows[1:, 0]))
    return forward_fill(np.column_stack([oldest, windows[:, 1:]]))


def slide_window(window: Windows, reports: Windows) -> Windows:
    """Return `window`, and then the forward-filled window after each of the later `reports`."""
    return sliding_window_view(forward_fill(np.append(window, reports)), len(window))


def infer_feedback_delay(
    windows: Windows, targets: Float64Array, feedback_delay: int
) -> tuple[int, int]:
    """Return the effective delay, and the number of a window's reports that arrive in time."""
    if has_missing_values(windows):
        windows = map_windows(np.nan_to_num, windows)
    row_delay = find_horizon(windows, np.nan_to_num(targets), 1) - 1
    delay = max(feedback_delay, row_delay)
    history_length = windows.shape[1] - (delay - row_delay)
    if history_length < 1:
        raise ValueError(
            f"With feedback_delay={feedback_delay}, none of a window's {windows.shape[1]} samples "
            "arrives in time. Use a longer window."
        )
    return delay, history_length


def apply_feedback_delay(values: Float64Array, round_trip_slots: int) -> Float64Array:
    """Return the value that arrives just before each slot is scheduled."""
    return np.append(np.full(round_trip_slots, np.nan), values)[: len(values)]
