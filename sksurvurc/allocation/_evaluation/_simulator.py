"""The closed-loop simulator: a receiver that draws each ACK at the slot's true SINR."""

from typing import Any, NamedTuple

import numpy as np

from sksurvurc._checks import Float64Array, RandomStateLike, create_generator
from sksurvurc._compiled import compile_kernel
from sksurvurc.allocation._baselines._olla import select_olla_attempts, step_olla_link
from sksurvurc.allocation._channel._fitting import create_untrained_model
from sksurvurc.allocation._engine import _harq, _selection, _state, _step
from sksurvurc.allocation._engine._state import LinkState, Parameters
from sksurvurc.allocation._model import AllocatorModel
from sksurvurc.allocation._policy import Policy, RecordArray, Rows, SlotBatch
from sksurvurc.metrics._allocation import AllocationStatistics, compute_statistics


class Receiver(NamedTuple):
    """It combines attempts at their true SINR, and follows every packet to its last attempt."""

    parameters: Parameters
    harq_processes: RecordArray
    #: One uniform draw for each packet, from the oldest in flight. It decides all its attempts.
    draws: Float64Array
    #: Whether the transmitter runs OLLA, and not the engine.
    is_olla: bool


class ClosedLoopSimulator(Policy):
    """Runs a policy on one link, and turns each slot's `true_sinr` into the ACKs that it sees."""

    def __init__(self, policy: _state.CompiledPolicy, random_state: RandomStateLike) -> None:
        self.config = config = policy.config
        self.policy = policy
        unused_channel = create_untrained_model(history_length=0)
        parameters = _state.create_parameters(unused_channel, config._replace(uses_acks=False))
        processes = np.zeros_like(policy.state.harq_processes[0])
        draws = np.zeros(processes.size)
        self.receiver = Receiver(parameters, processes, draws, config.policy == "olla")
        self.rng = create_generator(random_state)
        # Each slot after the history has a draw. The first `feedback_delay` carry no packet.
        self.rng.random(config.feedback_delay)

    def step(self, batch: SlotBatch) -> None:
        policy = self.policy
        draws = np.append(self.receiver.draws, self.rng.random(len(batch.slots)))
        receiver = self.receiver._replace(draws=draws)
        _simulate_link(policy.parameters, policy.state, policy.workspace[0], batch, receiver)
        self.receiver = receiver._replace(draws=draws[len(batch.slots) :])


@compile_kernel(_nrt=False)
def _simulate_link(
    parameters: Parameters,
    state: LinkState,
    workspace: np.void,
    batch: SlotBatch,
    receiver: Receiver,
) -> None:
    link = state.links[0]
    round_trip_slots, max_attempts = receiver.harq_processes.shape
    for row in range(len(batch.slots)):
        slot = batch.slots[row]
        processes = receiver.harq_processes[link["slot_index"] % round_trip_slots]
        settings = receiver.parameters.settings[0]
        _harq.apply_feedback(settings, receiver.parameters.table, processes, slot)
        for attempt in range(max_attempts):
            if processes[attempt]["is_observed"]:
                draw = receiver.draws[row + (max_attempts - 1 - attempt) * round_trip_slots]
                slot["acks"][attempt] = draw >= processes[attempt]["failure_probability"]
        slot["true_sinr"] = np.nan
        _harq.advance_processes(processes, slot["signal_gain"])

        if receiver.is_olla:
            step_olla_link(parameters, state, batch, row)
        else:
            _step.step_link(parameters, state, workspace, batch, row)
        # The expected error needs the size of every retransmission, also after an ACK. So the
        # selection is repeated on the receiver's processes.
        grant = batch.grants[row]
        if max_attempts == 1:
            processes[0]["option"] = grant["option"]
            processes[0]["size"] = grant["sizes"][0]
        elif receiver.is_olla:
            select_olla_attempts(parameters, link, processes, slot, grant)
        else:
            _selection.select_attempts(parameters, link, processes, workspace, grant)


def create_closed_loop(model: AllocatorModel, random_state: RandomStateLike) -> Policy:
    """Return the model's policy, in the simulator if its feedback is ACKs and not the SINR."""
    policy = model.create_policy()
    return ClosedLoopSimulator(policy, random_state) if model.config.uses_acks else policy


def evaluate_model(
    model: AllocatorModel,
    rows: Rows,
    reports: Float64Array,
    *,
    online: bool,
    sample_weight: Any = None,
    random_state: RandomStateLike = 0,
) -> AllocationStatistics:
    """Allocate for `rows`, and take the `reports` of their slots for the true SINR."""
    if online:
        sizes, is_unmet = model.allocate_online(
            create_closed_loop(model, random_state), rows, reports
        )
    elif model.config.uses_acks and model.config.max_attempts > 1:
        # Retransmissions are sized from the later rows, with the outer loop open.
        engine = model.create_policy()
        engine.state.links["outer_loop"]["max_offset"] = 0
        sizes, is_unmet = model.allocate_online(engine, rows, reports)
    else:
        sizes, is_unmet = model.allocate_fixed(rows)
    sinr = rows.signal_gain * model.config.report_format.to_sinr(reports)
    config = model.config.to_evaluation_config()
    return compute_statistics(sinr, sizes, config, is_unmet, sample_weight)
