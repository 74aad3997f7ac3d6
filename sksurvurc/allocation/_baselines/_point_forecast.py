"""The paper's rule, which takes the forecast for the true SINR."""

import numpy as np

from sksurvurc.allocation._config import AllocatorConfig
from sksurvurc.allocation._policy import Policy, SlotBatch


class PointPolicy(Policy):
    """It calls the link model, not a table, and so gives the paper's sizes exactly.

    With k attempts, each has the size that meets the kth root of the target.
    """

    def __init__(self, config: AllocatorConfig, link_count: int) -> None:
        self.config = config
        self.max_size = config.compute_max_size()
        self.retry_lag = config.round_trip_slots * link_count
        self.recent_sizes = np.zeros((config.max_attempts - 1) * self.retry_lag)

    def step(self, batch: SlotBatch) -> None:
        _, slots, grants = batch
        config = self.config
        required = config.link_model.fewest_channel_uses(
            slots["signal_gain"] * slots["forecast"],
            config.payload_bits,
            config.target_error ** (1 / config.max_attempts),
        )
        sizes = np.append(self.recent_sizes, np.minimum(required, self.max_size))
        for attempt in range(config.max_attempts):
            start = len(self.recent_sizes) - attempt * self.retry_lag
            grants["sizes"][:, attempt] = sizes[start : start + len(slots)]
        grants["is_unmet"] = required > self.max_size
        self.recent_sizes = sizes[len(slots) :]
