"""The compiled step, and the BLER table behind it."""

import re

import numpy as np
import pytest
from numba import njit, typeof
from numpy.testing import assert_allclose, assert_array_equal

from sksurvurc import FBLResourceAllocator, LastValueForecaster, LinkAdapter
from sksurvurc.allocation import close_loop
from sksurvurc.allocation._engine._step import step_links
from sksurvurc.allocation._training import train_model
from sksurvurc.datasets import make_interference, make_sinr_db
from sksurvurc.nr import NRCode
from sksurvurc.traces import make_windows

CODE = NRCode(max_prbs=50)
X, y = make_windows(make_interference(30_000, random_state=0), 16)
SINR_DB = make_sinr_db(40_000, "factory", random_state=0)


def inspect_kernel(function, *arguments, **options):
    """Return the external functions that the compiled code reaches, and whether it raises."""
    # Code from the cache cannot be inspected, so this compiles it afresh.
    kernel = njit(function, no_cpython_wrapper=True, no_cfunc_wrapper=True, **options)
    signature = tuple(map(typeof, arguments))
    kernel.compile(signature)
    pattern = r'^define [^\n@]*@"?([\w.$]+)(.*?)^}'
    bodies = dict(re.findall(pattern, kernel.inspect_llvm(signature), re.MULTILINE | re.DOTALL))
    reachable = [name for name in bodies if function.__name__ in name]
    for name in reachable:
        callees = re.findall(r'call [^\n@]*@"?([\w.$]+)', bodies.get(name, ""))
        reachable += set(callees) - set(reachable)
    external = {name for name in reachable if name not in bodies and not name.startswith("llvm.")}
    code = "".join(bodies.get(name, "") for name in reachable)
    # Numba raises by returning a pointer to the pickled exception.
    return external, "picklebuf" in code


def test_inspect_kernel_detects_allocation_and_raise():
    def allocate_or_raise(count):
        if count > 9:
            raise ValueError
        return np.zeros(count)

    external, raises = inspect_kernel(allocate_or_raise, 1)
    assert raises
    assert any("NRT" in name for name in external)


def test_step_neither_allocates_nor_raises():
    stream = FBLResourceAllocator().fit(X[:500], y[:500]).stream(X[0])
    engine = stream._policy
    arguments = engine.parameters, engine.state, engine.workspace, stream._batch
    external, raises = inspect_kernel(
        step_links.py_func, *arguments, _nrt=False, error_model="numpy"
    )
    assert not raises
    assert {"asinh"} <= external <= {"asinh", "sinh", "exp", "log", "logf", "log2", "sqrt", "sqrtf"}


def test_step_leaves_parameters_unchanged():
    stream = FBLResourceAllocator(max_attempts=2).fit(X[:2000], y[:2000]).stream(X[0])
    channel, settings, table = stream._policy.parameters
    before = [array.tobytes() for array in (channel, settings, *table)]
    stream.run(y[:2000])
    assert [array.tobytes() for array in (channel, settings, *table)] == before


def test_predict_independent_of_row_layout_and_repetition():
    allocator = FBLResourceAllocator(target_error=1e-3).fit(X[:5000], y[:5000])
    expected = allocator.predict(X)
    order = np.random.default_rng(0).permutation(len(X))
    assert_array_equal(allocator.predict(X.copy()), expected)
    assert_array_equal(allocator.predict(X[order]), expected[order])
    # A varying signal disables the reuse of grants for equal conditions.
    signal = np.append(200.0, np.full(len(X) - 1, 100.0))
    assert_array_equal(allocator.predict(X, signal)[1:], expected[1:])


@pytest.mark.parametrize("max_attempts", [2, 3])
def test_nr_retransmissions_meet_target_in_allocator(max_attempts):
    single, multiple = (
        FBLResourceAllocator(
            None, 256, 1e-2, link_model=CODE, feedback_delay=3, max_attempts=count
        ).fit(X[:5000], y[:5000])
        for count in (1, max_attempts)
    )
    report = multiple.evaluate(X[5000:], y[5000:], online=True)
    assert report.achieved_error <= 1.1e-2
    assert report.channel_uses < single.evaluate(X[5000:], y[5000:], online=True).channel_uses
    assert multiple.evaluate(X[5000:], y[5000:]).achieved_error <= 1e-2
    assert not (multiple.predict_online(X[:500], y[:500]) % CODE.uses_per_prb).any()


def test_adapter_retransmits_until_ack_or_last_attempt():
    adapter = LinkAdapter(CODE, target_error=1e-3, feedback_delay=0, max_attempts=4)
    stream = adapter.fit(*make_windows(SINR_DB[:5000], 8)).stream(SINR_DB[:8])
    feedback = [
        (False, None, [True, False, False]),
        (False, [False, None, None], [True, True, False]),
        (True, [True, False, None], [False, False, True]),
        (True, [None, None, False], [False, False, False]),
    ]
    for ack, retry_ack, expected in feedback:
        stream.step(15.0, ack, retry_ack)
        assert_array_equal(stream.retry_prbs > 0, expected)
    assert stream._policy.state.links["losses"].item() == 1
    with pytest.raises(ValueError, match=r"retry_ack must have shape \(3,\)"):
        stream.step(15.0, True, True)


@pytest.mark.parametrize("max_attempts", [1, 3])
def test_simulator_matches_stream_with_exact_acks(max_attempts):
    """Far from every waterfall, each ACK is certain, so the loop can be closed by hand."""
    adapter = LinkAdapter(CODE, target_error=1e-2, feedback_delay=0, max_attempts=max_attempts)
    adapter.fit(*make_windows(SINR_DB[:5000], 8))
    reports_db = SINR_DB[:600]
    is_decoded = np.random.default_rng(0).random(600) < 0.7
    slots = close_loop(adapter, np.where(is_decoded, 60.0, -60.0), reports_db, 0).slots
    stream = adapter.stream(reports_db[:8])
    for slot, expected in slots.iterrows():
        assert adapter.options_.prbs[stream.option] == expected.prbs
        ack = is_decoded[slot]
        stream.step(reports_db[slot], ack, [ack, ack] if max_attempts > 1 else None)
        if max_attempts > 1:
            assert stream.retry_uses[0] == (0 if ack else expected.retry_uses)


def test_olla_meets_target_from_simulated_acks():
    adapter = LinkAdapter(CODE, target_error=1e-2).fit(*make_windows(SINR_DB[:2000], 8))
    config = adapter._model.config._replace(
        policy="olla", forecaster=LastValueForecaster(), same_size=True
    )
    adapter._model = train_model(config, *make_windows(SINR_DB[:2000], 8)).calibrate(1e-2)
    report = close_loop(adapter, SINR_DB, SINR_DB + 3, random_state=0).report
    assert_allclose(report.achieved_error, 1e-2, rtol=0.1)
