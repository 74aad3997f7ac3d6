"""Outer-loop link adaptation (OLLA): the point forecast, shifted by the outer loop's offset in dB.

A lost packet lowers the offset by one step, and every other packet raises it so that the two
balance at the target. With k attempts, each has the size that meets the kth root of the target.
"""

import numpy as np

from sksurvurc._compiled import compile_kernel
from sksurvurc._outer_loop import create_outer_loop_states, update_error_budget
from sksurvurc.allocation._channel._fitting import create_untrained_model
from sksurvurc.allocation._config import AllocatorConfig
from sksurvurc.allocation._engine import _harq, _state, _table
from sksurvurc.allocation._engine._state import LinkState, Parameters
from sksurvurc.allocation._policy import RecordArray, SlotBatch

_MAX_OFFSET_DB = 60.0


@compile_kernel(inner=True, _nrt=False)
def select_olla_attempts(
    parameters: Parameters, link: np.void, processes: RecordArray, slot: np.void, grant: np.void
) -> None:
    """Give the new packet the cheapest option that meets one attempt's target."""
    table = parameters.table
    sinr = slot["signal_gain"] * slot["forecast"] * 10 ** (link["outer_loop"]["offset"] / 10)
    attempt_target = parameters.settings[0]["target_error"] ** (1 / len(processes))
    low = 0
    high = len(table.options)
    while low < high:
        middle = (low + high) >> 1
        if _table.interpolate_bler(table.bler[middle], sinr) <= attempt_target:
            high = middle
        else:
            low = middle + 1
    grant["is_unmet"] = low == len(table.options)
    grant["option"] = processes[0]["option"] = low - grant["is_unmet"]
    processes[0]["size"] = table.costs[grant["option"]]
    for attempt in range(len(processes)):
        grant["sizes"][attempt] = processes[attempt]["size"]


@compile_kernel(inner=True, inline="always")
def step_olla_link(parameters: Parameters, state: LinkState, batch: SlotBatch, row: int) -> None:
    settings = parameters.settings[0]
    slot = batch.slots[row]
    link = state.links[row % len(state.links)]
    ring = state.harq_processes[row % len(state.links)]
    processes = ring[link["slot_index"] % len(ring)]
    link["slot_index"] += 1
    count, losses, _ = _harq.apply_feedback(settings, parameters.table, processes, slot)
    update_error_budget(link["outer_loop"], count * settings["target_error"], losses)
    _harq.advance_processes(processes, slot["signal_gain"])
    select_olla_attempts(parameters, link, processes, slot, batch.grants[row])


@compile_kernel(_nrt=False)
def _step_links(parameters: Parameters, state: LinkState, _: RecordArray, batch: SlotBatch) -> None:
    for row in range(len(batch.slots)):
        step_olla_link(parameters, state, batch, row)


class OllaPolicy(_state.CompiledPolicy):
    """It shares the engine's records, BLER table and HARQ, and leaves the channel model unused."""

    kernel = staticmethod(_step_links)

    def __init__(self, config: AllocatorConfig, link_count: int, offset_db: float = 0.0) -> None:
        channel = create_untrained_model(history_length=0)
        state = _state.create_link_state(channel, config, link_count)
        gain = config.olla_step_db / (1 - config.target_error)
        state.links["outer_loop"] = create_outer_loop_states(1, gain, _MAX_OFFSET_DB)
        state.links["outer_loop"]["offset"] = offset_db
        super().__init__(config, _state.create_parameters(channel, config), state)
