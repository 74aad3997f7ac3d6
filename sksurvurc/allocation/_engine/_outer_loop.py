"""The engine's use of the outer loop, whose offset divides the multiplier of a lost packet."""

import numpy as np

from sksurvurc._compiled import compile_kernel
from sksurvurc._outer_loop import OUTER_LOOP_DTYPE, create_outer_loop_states, update_error_budget
from sksurvurc.allocation._policy import RecordArray, define_record

#: The share of the target to aim at, so that sampling noise rarely takes a long run past it.
TARGET_BACKOFF = 0.97
#: If the size limit puts the target out of reach, the aim is this factor above the least error.
ERROR_FLOOR_MARGIN = 1.1
# A short run must correct a wrong multiplier within a few losses, and a long one is cheapest with
# a steady one. So the gain decays, and returns to its maximum while the link is over its target.
_MAX_GAIN = 0.3
_MIN_GAIN = 0.05
_GAIN_HALVING_LOSSES = 50
_MAX_OFFSET = 12.0

#: A link's time, its outer loop, its losses, and those that the target and the error floor allow.
LINK_DTYPE = define_record(
    slot_index="i8", outer_loop=OUTER_LOOP_DTYPE, losses="f8", target_losses="f8", floor_losses="f8"
)


def create_links(count: int) -> RecordArray:
    links = np.zeros(count, LINK_DTYPE)
    links["outer_loop"] = create_outer_loop_states(1, _MAX_GAIN, _MAX_OFFSET)
    return links


@compile_kernel(inner=True, _nrt=False)
def update_outer_loop(link: np.void, target: float, losses: float, min_losses: float) -> None:
    """Account for finished packets: the losses allowed, observed, and of the largest grants."""
    allowed_before = max(link["target_losses"], link["floor_losses"])
    link["target_losses"] += TARGET_BACKOFF * target
    link["floor_losses"] += ERROR_FLOOR_MARGIN * min_losses
    link["losses"] += losses
    allowed = max(link["target_losses"], link["floor_losses"])
    gain = max(_MAX_GAIN / (1 + link["target_losses"] / _GAIN_HALVING_LOSSES), _MIN_GAIN)
    link["outer_loop"]["gain"] = _MAX_GAIN if TARGET_BACKOFF * link["losses"] > allowed else gain
    update_error_budget(link["outer_loop"], allowed - allowed_before, losses)
