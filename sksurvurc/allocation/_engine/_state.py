"""The engine's three kinds of data: parameters, link state and workspace."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numba import typeof

from sksurvurc.allocation._channel._distribution import PREDICTION_DTYPE, ChannelModel, ChannelState
from sksurvurc.allocation._channel._residual_histogram import QUANTILE_COUNT
from sksurvurc.allocation._config import MAX_ATTEMPTS, AllocatorConfig
from sksurvurc.allocation._engine._harq import HARQ_PROCESS_DTYPE
from sksurvurc.allocation._engine._outer_loop import create_links
from sksurvurc.allocation._engine._table import BlerTable, get_bler_table, get_retry_sizes
from sksurvurc.allocation._policy import Policy, RecordArray, SlotBatch, define_record

#: Multipliers are stored for signal gains up to this many doublings from the nominal one.
MAX_OCTAVES = 40

SETTINGS_DTYPE = define_record(
    target_error="f8",
    nominal_gain="f8",
    max_retry_size="f8",
    combines_attempts="i8",
    is_chase="i8",
    same_size="i8",
    # For each octave and attempt: the cost of the later attempts, or for the last that of a loss.
    log_multipliers=("f8", (2 * MAX_OCTAVES + 2, MAX_ATTEMPTS)),
)
#: Scratch space for one link in one slot. Nothing in it outlives a step.
WORKSPACE_DTYPE = define_record(
    prediction=PREDICTION_DTYPE,
    sinr_quantiles=("f4", QUANTILE_COUNT),
    columns=("u4", QUANTILE_COUNT),
    search_stack=("f8", (32, 3)),
)


class Parameters(NamedTuple):
    """What a fit determines. No step changes it. `channel` and `settings` hold one record each."""

    channel: RecordArray
    settings: RecordArray
    table: BlerTable


class LinkState(NamedTuple):
    """What each step changes, for a batch of links."""

    channel: ChannelState
    links: RecordArray
    #: Shape (link_count, round_trip_slots, max_attempts): a ring of every packet in flight.
    harq_processes: RecordArray


def create_parameters(channel: ChannelModel, config: AllocatorConfig) -> Parameters:
    """The multipliers are left at 1. An ACK does not tell how much arrived, so nothing combines."""
    settings = np.zeros(1, SETTINGS_DTYPE)
    settings["target_error"] = config.target_error
    settings["nominal_gain"] = config.signal_gain
    settings["max_retry_size"] = get_retry_sizes(config)[-1]
    settings["combines_attempts"] = not config.uses_acks
    settings["is_chase"] = config.combining == "chase"
    settings["same_size"] = config.same_size
    return Parameters(np.array(channel.parameters), settings, get_bler_table(config))


def create_link_state(
    channel: ChannelModel, config: AllocatorConfig, link_count: int, *, learns: bool = False
) -> LinkState:
    """If the state `learns`, the channel model keeps training on each true SINR."""
    processes = np.zeros(
        (link_count, config.round_trip_slots, config.max_attempts), HARQ_PROCESS_DTYPE
    )
    channel_state = channel.create_state(link_count, config.round_trip_slots * learns)
    return LinkState(channel_state, create_links(link_count), processes)


class CompiledPolicy(Policy):
    """A policy whose step is ``kernel(parameters, state, workspace, batch)``."""

    kernel: Any

    def __init__(self, config: AllocatorConfig, parameters: Parameters, state: LinkState) -> None:
        self.config = config
        self.parameters = parameters
        self.state = state
        self.workspace = np.zeros(1, WORKSPACE_DTYPE)

    def step(self, batch: SlotBatch) -> None:
        self.kernel(self.parameters, self.state, self.workspace, batch)

    def bind_step(self, batch: SlotBatch) -> Callable[[], None]:
        """Resolving the argument types in each call would take longer than one link's step."""
        arguments = self.parameters, self.state, self.workspace, batch
        return partial(self.kernel.compile(tuple(map(typeof, arguments))), *arguments)
