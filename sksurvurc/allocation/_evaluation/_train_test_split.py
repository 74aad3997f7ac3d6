"""A logged trace, prepared for an allocator: its quantity, its window and its training rows."""

import re
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from sklearn.base import clone

from sksurvurc._checks import BoolArray, Float64Array, check_choice, check_count
from sksurvurc._errors import InputError, Parameter
from sksurvurc._nested import set_missing_seeds
from sksurvurc.allocation._base import BaseAllocator
from sksurvurc.allocation._config import MIN_TRAINING_ROWS, AllocatorConfig, ReportFormat
from sksurvurc.allocation._stream import AllocationStream
from sksurvurc.allocation._windows import forward_fill
from sksurvurc.traces._runs import Run, check_runs

_MAX_STREAM_TRAINING_SLOTS = 100_000


def check_column_is_interference(trace: Any) -> None:
    """Taken for interference, an SINR would get the most channel uses where it needs the fewest."""
    for run in trace if isinstance(trace, list | tuple) else [trace]:
        name = str(getattr(run, "attrs", {}).get("header") or getattr(run, "name", ""))
        if match := re.search(
            r"sinr|snir|snr|cinr|(?<![a-z])sir(?![a-z])|rsr[pq]|cqi", name.lower()
        ):
            hint = "Pass "
            if match[0].startswith("rsr"):
                hint = "It measures the desired signal. Pick a column of SINR, and pass "
            raise InputError(
                f"The column {name[:40]!r} does not look like interference. {hint}",
                Parameter("holds", "cqi" if match[0] == "cqi" else "sinr"),
                ", or ",
                Parameter("holds", "interference"),
                " if it is.",
            )


def validate_trace(
    allocator: BaseAllocator, trace: Any, holds: str | None, max_gap: float | None
) -> tuple[AllocatorConfig, list[Run]]:
    """Return the allocator's seeded configuration for the trace's quantity, and the runs."""
    config = set_missing_seeds(clone(allocator), 0)._validate_config()
    if config.uses_acks and holds != "sinr":
        raise InputError("LinkAdapter requires an SINR: pass ", Parameter("holds", "sinr"), ".")
    if holds is None:
        check_column_is_interference(trace)
    else:
        check_choice(holds, "holds", ("interference", "sinr"))
    runs = check_runs(trace, "power", max_gap=max_gap)
    if any((run.values < 0).any() for run in runs):
        raise InputError(Parameter("power"), " must be linear; convert decibels with db_to_linear.")
    if holds == "sinr":
        config = config._replace(report_format=ReportFormat(), signal_gain=1.0)
        runs = [run._replace(values=10 * np.log10(run.values.clip(1e-9, 1e9))) for run in runs]
        if not config.uses_acks:
            # With a limit, an infeasible SINR is reported as that, and not as a wrong unit.
            config = config._replace(max_channel_uses=config.compute_max_size())
    for run in runs:
        config.report_format.check_values(np.fmax.reduce(run.values, initial=0), "power")
    return config, runs


class Split(NamedTuple):
    """In each run, the slots from `window` to its entry of `test_starts` train. The rest test."""

    runs: list[Run]
    window: int
    test_starts: list[int]

    def get_training_rows(self) -> tuple[Float64Array, Float64Array]:
        """Return forward-filled windows, and the targets that are not missing."""
        windows = []
        targets = []
        for run, stop in zip(self.runs, self.test_starts, strict=True):
            if stop > self.window:
                run_targets = run.values[self.window : stop]
                is_known = ~np.isnan(run_targets)
                rows = slice(None) if is_known.all() else is_known
                filled = forward_fill(run.values[: stop - 1])
                windows.append(sliding_window_view(filled, self.window)[rows])
                targets.append(run_targets[rows])
        return windows[0] if len(windows) == 1 else np.vstack(windows), np.concatenate(targets)

    def get_test_reports(self) -> list[Float64Array]:
        return [run.values[start:] for run, start in zip(self.runs, self.test_starts, strict=True)]


def split_runs(
    runs: list[Run], window: int | None, feedback_delay: int, train_share: float, max_rows: int
) -> Split:
    """Train on the first `train_share` of each run's slots, and on at most `max_rows` in all."""
    masks = [~np.isnan(run.values) for run in runs]
    if window is None:
        window = _select_window(masks) + feedback_delay
    counts = _count_rows(masks, check_count(window, "window"))
    if counts.sum() < 2 * MIN_TRAINING_ROWS:
        raise ValueError(
            f"The trace is too short: only {counts.sum()} slots with a value follow the first "
            f"window of {window:,}, and {2 * MIN_TRAINING_ROWS} are required."
        )
    row_count = min(int(train_share * counts.sum()), max_rows)
    run_row_counts = np.diff(counts.cumsum() * row_count // counts.sum(), prepend=0)
    test_starts = [
        window + int(mask[window:].cumsum(dtype=np.int32).searchsorted(np.int32(count), "right"))
        for mask, count in zip(masks, run_row_counts, strict=True)
    ]
    return Split(runs, window, test_starts)


def _count_rows(masks: list[BoolArray], window: int) -> Any:
    return np.array([np.count_nonzero(mask[window:]) for mask in masks], np.int64)


def _select_window(masks: list[BoolArray]) -> int:
    """Return the longest window that keeps 80% of the slots, and 20 rows for each of its lags."""
    min_rows = 0.8 * _count_rows(masks, 0).sum()
    for window in 320, 128, 64, 32, 16, 8, 4, 2:
        if _count_rows(masks, window).sum() >= max(min_rows, 20 * window):
            return window
    return 1


def _split_latest_slots(runs: list[Run], window: int | None, feedback_delay: int) -> Any:
    """Return training rows from the end of each run, and those ends as one history."""
    share = _MAX_STREAM_TRAINING_SLOTS / sum(len(run.values) for run in runs)
    ends = [run.values[-int(np.ceil(share * len(run.values))) :] for run in runs]
    latest_runs = [Run(values, None, len(values)) for values in ends]
    split = split_runs(latest_runs, window, feedback_delay, 1.0, sum(map(len, ends)))
    return split.get_training_rows(), np.concatenate(ends)


def create_adapter_stream(adapter: Any, sinr_db: Any, *, window: Any, max_gap: Any) -> Any:
    """Fit a ``LinkAdapter`` to `sinr_db`, and start a stream where its last run ends."""
    runs = check_runs(sinr_db, "sinr_db", None, max_gap)
    rows, history = _split_latest_slots(runs, window, adapter.feedback_delay)
    return adapter.fit(*rows).stream(history)


def create_allocator_stream(
    allocator: Any, trace: Any, *, holds: Any, window: Any, max_gap: Any
) -> AllocationStream:
    """As above for an allocator and a linear `trace`. A stream of SINRs takes them in dB."""
    config, runs = validate_trace(allocator, trace, holds, max_gap)
    rows, history = _split_latest_slots(runs, window, config.feedback_delay)
    training = clone(allocator)._train(*rows, config)
    return AllocationStream(training.calibrate(config.target_error), history)
