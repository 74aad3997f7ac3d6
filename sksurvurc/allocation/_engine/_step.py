"""The engine's step, compiled whole. It neither allocates nor raises."""

import numpy as np

from sksurvurc._compiled import compile_kernel
from sksurvurc.allocation._channel._distribution import predict_condition
from sksurvurc.allocation._channel._residual_histogram import compute_quantiles
from sksurvurc.allocation._engine._harq import advance_processes, apply_feedback
from sksurvurc.allocation._engine._outer_loop import update_outer_loop
from sksurvurc.allocation._engine._selection import select_attempts
from sksurvurc.allocation._engine._state import LinkState, Parameters
from sksurvurc.allocation._policy import RecordArray, SlotBatch

# Inlined before typing, these are not optimised on their own, which shortens the compilation.
_inline = compile_kernel(inner=True, inline="always")


@_inline
def _select_grant(
    parameters: Parameters,
    state: LinkState,
    workspace: np.void,
    batch: SlotBatch,
    row: int,
    condition: np.void,
) -> None:
    """Apply the slot's feedback to its link's packets and outer loop, and select its grant."""
    settings = parameters.settings[0]
    link = state.links[row % len(state.links)]
    ring = state.harq_processes[row % len(state.links)]
    processes = ring[link["slot_index"] % len(ring)]
    link["slot_index"] += 1
    count, losses, min_losses = apply_feedback(
        settings, parameters.table, processes, batch.slots[row]
    )
    if count:
        update_outer_loop(link, count * settings["target_error"], losses, min_losses)
    advance_processes(processes, batch.slots[row]["signal_gain"])
    histogram = parameters.channel[0]["histogram"]
    compute_quantiles(histogram, state.channel.learner[0], condition, workspace["sinr_quantiles"])
    select_attempts(parameters, link, processes, workspace, batch.grants[row])


@_inline
def step_link(
    parameters: Parameters, state: LinkState, workspace: np.void, batch: SlotBatch, row: int
) -> None:
    """Take one link's reports and feedback in one slot, and fill its grant."""
    pending = state.channel.pending[row % len(state.links)]
    prediction = workspace["prediction"]
    if len(pending):
        prediction = pending[state.links[row % len(state.links)]["slot_index"] % len(pending)]
    predict_condition(parameters.channel[0], state.channel, batch, row, prediction)
    _select_grant(parameters, state, workspace, batch, row, prediction["condition"])


@compile_kernel(_nrt=False)
def step_links(
    parameters: Parameters, state: LinkState, workspace: RecordArray, batch: SlotBatch
) -> None:
    for row in range(len(batch.slots)):
        step_link(parameters, state, workspace[0], batch, row)


@compile_kernel(_nrt=False)
def select_grants(
    parameters: Parameters,
    state: LinkState,
    workspace: RecordArray,
    batch: SlotBatch,
    conditions: RecordArray,
) -> None:
    """Run the second half of `step_links` on known `conditions`, for fitting and `predict`."""
    for row in range(len(batch.slots)):
        _select_grant(parameters, state, workspace[0], batch, row, conditions[row])
