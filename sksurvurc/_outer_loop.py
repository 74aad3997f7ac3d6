"""The outer loop, which corrects a model from its outcomes, and the error budget.

With a target `epsilon`, after each outcome, where `error` is 1, 0 or a probability::

    offset <- clip(offset + gain * (epsilon - error), -max_offset, max_offset)      starts at 0
    budget <- budget + BUDGET_RATE * epsilon - error                    starts at initial_budget
    scale         = exp(offset)
    bounded scale = scale * clip((budget - pending) / (initial_budget - pending), 0, 1)

A decision targets ``epsilon * scale``, which brings the long-run error rate to `epsilon`. The
bounded scale is zero before the budget can become negative. So if a decision that targets zero
cannot fail, any first `n` outcomes hold at most ``BUDGET_RATE * epsilon * n + initial_budget``
errors.
"""

import math

import numpy as np
from numpy.typing import NDArray

from sksurvurc._compiled import compile_kernel

BUDGET_RATE = 1.1
INITIAL_BUDGET = 5.0

OUTER_LOOP_DTYPE = np.dtype(
    [(name, float) for name in ("gain", "max_offset", "initial_budget", "offset", "budget")]
)


def create_outer_loop_states(
    count: int, gain: float, max_offset: float, initial_budget: float = INITIAL_BUDGET
) -> NDArray[np.void]:
    """Create `count` independent states. The kernels below take one element at a time."""
    state = (gain, max_offset, initial_budget, 0.0, initial_budget)
    return np.array([state] * count, OUTER_LOOP_DTYPE)


@compile_kernel
def update_error_budget(state: np.void, allowed_errors: float, observed_errors: float) -> None:
    """Update the offset and the budget with outcomes whose target was `allowed_errors`."""
    offset = state["offset"] + state["gain"] * (allowed_errors - observed_errors)
    state["offset"] = min(max(offset, -state["max_offset"]), state["max_offset"])
    state["budget"] += BUDGET_RATE * allowed_errors - observed_errors


@compile_kernel
def compute_scale(state: np.void) -> float:
    """Return the factor on the target error probability."""
    return math.exp(state["offset"])


@compile_kernel
def compute_bounded_scale(state: np.void, pending_count: float) -> float:
    """`pending_count` is the number of decisions that can still fail, including the next one."""
    surplus = state["budget"] - pending_count
    if surplus <= 0:
        return 0.0
    return compute_scale(state) * surplus / max(state["initial_budget"] - pending_count, surplus)
