import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sksurvurc._outer_loop import (
    compute_bounded_scale,
    compute_scale,
    create_outer_loop_states,
    update_error_budget,
)

EPSILONS = st.sampled_from([0.5, 0.1, 0.01, 1e-5])


@given(EPSILONS, st.floats(0, 2), st.integers(0, 3), st.lists(st.floats(0, 1), max_size=300))
def test_bounded_scale_enforces_error_bound_with_delay(epsilon, gain, delay, outcomes):
    state = create_outer_loop_states(1, gain, max_offset=5)[0]
    pending = []
    n_failed = 0
    for n_decisions, failure in enumerate([*outcomes, *[1.0] * 50], 1):
        # A decision can fail only if its target is above zero.
        pending.append(failure * (compute_bounded_scale(state, len(pending) + 1.0) > 0))
        n_failed += pending[-1]
        assert n_failed <= 1.1 * epsilon * n_decisions + 5
        if len(pending) > delay:
            update_error_budget(state, epsilon, pending.pop(0))


@pytest.mark.parametrize("model_bias", [0.1, 10])
def test_scale_converges_to_inverse_model_bias(model_bias):
    state = create_outer_loop_states(1, gain=0.5, max_offset=5)[0]
    for _ in range(3000):
        update_error_budget(state, 0.01, 0.01 * model_bias * compute_scale(state))
    assert compute_scale(state) == pytest.approx(1 / model_bias, rel=1e-3)


def test_offset_is_clipped_at_max_offset():
    state = create_outer_loop_states(1, gain=0.5, max_offset=2)[0]
    update_error_budget(state, 1e6, 0.0)
    update_error_budget(state, 0.0, 1.0)
    assert compute_scale(state) == pytest.approx(math.exp(1.5))


def test_bounded_scale_decreases_linearly_with_budget():
    state = create_outer_loop_states(1, gain=0, max_offset=1)[0]
    scales = []
    for _ in range(6):
        scales.append(compute_bounded_scale(state, 1.0))
        update_error_budget(state, 0.0, 1.0)
    np.testing.assert_allclose(scales, [1, 0.75, 0.5, 0.25, 0, 0])
