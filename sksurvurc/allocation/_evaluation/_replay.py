"""The packets of a trace's test slots, in batches, as each kind of method would send them."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from sksurvurc._checks import Float64Array
from sksurvurc.allocation._config import AllocatorConfig
from sksurvurc.allocation._evaluation._closed_loop import tabulate_first_attempts
from sksurvurc.allocation._evaluation._train_test_split import Split
from sksurvurc.allocation._model import AllocatorModel
from sksurvurc.allocation._windows import forward_fill
from sksurvurc.metrics import AllocationReport, _allocation

_SLOTS_PER_BATCH = 2**19


class PacketBatch(NamedTuple):
    """Packets of one run, from slot `start`. `sinr` extends to their last retransmission."""

    run_index: int
    start: int
    sinr: Float64Array
    sizes: Any
    is_unmet: Any = False

    def get_evaluation_mask(self, config: AllocatorConfig) -> Any:
        """Return whether each packet has an SINR in the slot of every attempt."""
        packet_count, max_attempts = self.sizes.shape
        sinr = _allocation.gather_attempt_slots(self.sinr, max_attempts, config.feedback_delay)
        return ~np.isnan(sinr[:packet_count]).any(axis=1)


def _iter_test_ranges(split: Split) -> Iterator[tuple[int, int, int]]:
    for run_index, (run, test_start) in enumerate(zip(split.runs, split.test_starts, strict=True)):
        for start in range(test_start, len(run.values), _SLOTS_PER_BATCH):
            yield run_index, start, min(start + _SLOTS_PER_BATCH, len(run.values))


def replay_model(model: AllocatorModel, split: Split) -> Iterator[PacketBatch]:
    """Run each run's test slots online, from the fitted state."""
    from sksurvurc.allocation._evaluation._simulator import create_closed_loop

    config = model.config
    lag = config.round_trip_slots
    for run_index, start, stop in _iter_test_ranges(split):
        values = split.runs[run_index].values
        if start == split.test_starts[run_index]:
            policy = create_closed_loop(model, run_index)
            window = np.append(0, forward_fill(values[:start])[start - split.window : start - lag])
            sizes = np.empty((0, config.max_attempts), np.int64)
            is_unmet = np.empty(0, bool)
        reports = values[start - lag : stop - lag]
        rows = model.slide_rows(window, reports, config.signal_gain)
        allocation = policy.run(rows, config.report_format.to_sinr(reports))
        window = rows.windows[-1]
        sizes = np.vstack([sizes, allocation.sizes])
        is_unmet = np.append(is_unmet, allocation.is_unmet)
        packets = _allocation.group_by_packet(sizes, lag)
        sinr = config.to_data_sinr(values[stop - len(sizes) : stop])
        yield PacketBatch(run_index, stop - len(sizes), sinr, packets, is_unmet[: len(packets)])
        # The last packets wait for the slots of their retransmissions, in the next batch.
        sizes = sizes[len(packets) :]
        is_unmet = is_unmet[len(packets) :]


def replay_genie(split: Split, config: AllocatorConfig) -> Iterator[PacketBatch]:
    for run_index, start, stop in _iter_test_ranges(split):
        sinr = config.to_data_sinr(split.runs[run_index].values[start:stop])
        sinr = sinr[~np.isnan(sinr)]
        yield PacketBatch(run_index, start, sinr, _compute_limited_genie(sinr, config)[:, None])


def replay_max_size(split: Split, config: AllocatorConfig) -> Iterator[PacketBatch]:
    for run_index, start, stop in _iter_test_ranges(split):
        sinr = config.to_data_sinr(split.runs[run_index].values[start:stop])
        sizes = np.full((len(sinr), config.max_attempts), config.compute_max_size())
        yield PacketBatch(run_index, start, sinr, sizes)


def _compute_limited_genie(sinr: Float64Array, config: AllocatorConfig) -> Any:
    sizes = _allocation.compute_genie_sizes(sinr, config.to_evaluation_config())
    return np.minimum(sizes, config.compute_max_size()).astype(np.int64)


def evaluate_batches(batches: Iterator[PacketBatch], config: AllocatorConfig) -> AllocationReport:
    link = config.to_evaluation_config()
    statistics = [
        _allocation.compute_statistics(batch.sinr, batch.sizes, link, batch.is_unmet)
        for batch in batches
        if batch.get_evaluation_mask(config).any()
    ]
    return _allocation.merge_statistics(statistics).to_report()


def emit_slot_tables(
    batches: Iterator[PacketBatch], callbacks: list[Any], split: Split, config: AllocatorConfig
) -> Iterator[PacketBatch]:
    """Pass the batches through, and call the `callbacks` with each one's table of slots."""
    link = config.to_evaluation_config()
    run_positions = [None if run.times is None else run.source_indices for run in split.runs]
    for batch in batches:
        rows = np.flatnonzero(batch.get_evaluation_mask(config))
        if rows.size:
            errors = _allocation.compute_packet_errors(batch.sinr, batch.sizes, link)
            first_sizes, *retry_sizes = batch.sizes[rows].T
            columns = tabulate_first_attempts(config, first_sizes)
            for attempt, sizes in enumerate(retry_sizes, 2):
                columns[f"channel_uses_{attempt}"] = sizes
            columns["genie_channel_uses"] = _compute_limited_genie(batch.sinr[rows], config)
            columns["block_error"] = errors[rows, -1]
            if len(split.runs) > 1:
                columns["run"] = batch.run_index
            positions = run_positions[batch.run_index]
            slots = batch.start + rows if positions is None else positions[batch.start + rows]
            table = pd.DataFrame(columns, pd.Index(slots, name="slot"))
            for callback in callbacks:
                callback(table)
        yield batch
