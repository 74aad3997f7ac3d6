"""What the engine and the baselines share: the records of a step, and runs over rows."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sksurvurc._batches import iter_row_batches
from sksurvurc._checks import BoolArray, Float64Array
from sksurvurc.allocation._channel._forecast import Forecasts
from sksurvurc.allocation._config import MAX_ATTEMPTS, AllocatorConfig, ReportFormat
from sksurvurc.allocation._windows import Windows, is_sliding_view, join_windows

Float32Array = NDArray[np.float32]
Int64Array = NDArray[np.int64]
RecordArray = NDArray[np.void]


def define_record(**fields: Any) -> np.dtype[np.void]:
    return np.dtype(list(fields.items()))


#: One link's input in one slot. SINRs are linear, and are those of the reference signal.
SLOT_DTYPE = define_record(
    # The reports to append to the link's history. Only the last may be NaN.
    report_start="i4",
    report_stop="i4",
    # For the slot to schedule: an external forecast, its uncertainty in 1 / SINR, and the gain.
    forecast="f8",
    uncertainty="f8",
    signal_gain="f8",
    # Feedback on the slot one round trip earlier: its SINR, or each attempt's ACK (1) or NACK (0).
    true_sinr="f8",
    acks=("f4", MAX_ATTEMPTS),
)
#: One link's output in one slot, which can carry one packet for each attempt number.
GRANT_DTYPE = define_record(
    option="i8",  # The new packet's row of ``LinkModel.options``.
    sizes=("i8", MAX_ATTEMPTS),  # Channel uses, or 0 without a packet.
    send_probabilities=("f8", MAX_ATTEMPTS),
    error="f8",  # The expected loss of the packet with the highest attempt number.
    is_unmet="i8",  # Whether the new packet would miss the target even at the maximum sizes.
)


class SlotBatch(NamedTuple):
    """The input and the output of a step. Slots and grants are ordered by time, then by link."""

    reports: Float64Array
    slots: RecordArray
    grants: RecordArray


def create_batch(reports: Float64Array, count: int, width: int = 1) -> SlotBatch:
    """Create `count` slots of `width` reports each, with unit gain and no feedback."""
    slots = np.array([(0, 0, 1.0, 1.0, 1.0, np.nan, np.nan)], SLOT_DTYPE).repeat(count)
    slots["report_stop"] = np.arange(len(reports) - (count - 1) * width, len(reports) + 1, width)
    slots["report_start"][1:] = slots["report_stop"][:-1]
    return SlotBatch(reports, slots, np.zeros(count, GRANT_DTYPE))


def pack_windows(windows: Windows, report_format: ReportFormat) -> SlotBatch:
    """Return the batch that makes each window one link's history in turn."""
    is_sliding = is_sliding_view(windows) or np.array_equal(windows[1:, :-1], windows[:-1, 1:])
    values = join_windows(windows) if is_sliding else windows.ravel()
    reports = report_format.to_sinr(values.astype(np.float64, copy=False))
    return create_batch(reports, len(windows), 1 if is_sliding else windows.shape[1])


class Rows(NamedTuple):
    """The slots to schedule, each with its forward-filled window of reports."""

    windows: Windows
    #: Whether the window's latest report is missing.
    is_missing: BoolArray
    signal_gain: Float64Array
    #: None for the default forecaster, which runs inside the compiled step.
    forecasts: Forecasts | None = None

    def iter_batches(self, report_format: ReportFormat) -> Iterator[tuple[slice, SlotBatch]]:
        values_per_row = 16 if is_sliding_view(self.windows) else self.windows.shape[1]
        for rows in iter_row_batches(len(self.windows), values_per_row, min_rows=1024):
            batch = pack_windows(self.windows[rows], report_format)
            batch.reports[batch.slots["report_stop"][self.is_missing[rows]] - 1] = np.nan
            batch.slots["signal_gain"] = self.signal_gain[rows]
            if self.forecasts is not None:
                batch.slots["forecast"] = self.forecasts.sinr[rows]
                batch.slots["uncertainty"] = self.forecasts.uncertainty[rows]
            yield rows, batch


class Allocation(NamedTuple):
    """Channel uses, with a column for each attempt, and whether each new packet is unmet."""

    sizes: Int64Array
    is_unmet: BoolArray


class Policy:
    """The running state of a rule that schedules a batch of links."""

    config: AllocatorConfig

    def step(self, batch: SlotBatch) -> None:
        """Fill the batch's grants."""
        raise NotImplementedError

    def bind_step(self, batch: SlotBatch) -> Callable[[], None]:
        """Return a function that repeats `step` on the arrays of `batch`."""
        return partial(self.step, batch)

    def load_history(self, batch: SlotBatch) -> None:
        """Append the batch's reports to each link's history, before the first step."""

    def prepare_gains(self, min_gain: float, max_gain: float) -> None:
        """Prepare for slots whose signal gain lies in this range."""

    def run(self, rows: Rows, true_sinr: Float64Array) -> Allocation:
        """Step one link through `rows`. `true_sinr` is the feedback that arrives with each."""
        sizes = np.empty((len(rows.windows), self.config.max_attempts), np.int64)
        is_unmet = np.empty(len(sizes), bool)
        self.prepare_gains(rows.signal_gain.min(), rows.signal_gain.max())
        for indices, batch in rows.iter_batches(self.config.report_format):
            batch.slots["true_sinr"] = true_sinr[indices]
            self.step(batch)
            sizes[indices] = batch.grants["sizes"][:, : sizes.shape[1]]
            is_unmet[indices] = batch.grants["is_unmet"]
        return Allocation(sizes, is_unmet)

    def predict(self, rows: Rows) -> Allocation:
        """Return each row's first attempt, without feedback."""
        sizes, is_unmet = self.run(rows, np.full(len(rows.windows), np.nan))
        return Allocation(sizes[:, :1], is_unmet)
