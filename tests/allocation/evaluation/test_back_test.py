import tracemalloc

import numpy as np
import pandas as pd
import pytest

from sksurvurc import FBLResourceAllocator
from sksurvurc.allocation import back_test
from sksurvurc.allocation._evaluation import _diagnostics, _replay
from sksurvurc.allocation._policy import Policy
from sksurvurc.datasets import make_interference
from sksurvurc.traces import db_to_linear, linear_to_db

POWER = make_interference(12_000, "fast", random_state=0)
ALLOCATOR = FBLResourceAllocator(target_error=1e-2)


@pytest.mark.parametrize(("delay", "attempts"), [(0, 1), (3, 3)])
def test_batch_size_invariance(monkeypatch, delay, attempts):
    allocator = FBLResourceAllocator(target_error=1e-2, feedback_delay=delay, max_attempts=attempts)
    power = np.where(np.arange(3000) % 97 == 5, np.nan, POWER[:3000])
    unbatched = back_test(allocator, power, window=8, return_slots=True)
    monkeypatch.setattr(_replay, "_SLOTS_PER_BATCH", 298)
    batched = back_test(allocator, power, window=8, return_slots=True)
    pd.testing.assert_frame_equal(batched.slots, unbatched.slots)
    columns = ["achieved_error", "channel_uses", "n_slots"]
    pd.testing.assert_frame_equal(batched.table[columns], unbatched.table[columns])
    assert unbatched.slots.block_error.mean() == pytest.approx(
        unbatched.table.achieved_error.iloc[0]
    )


def test_memory_growth_below_trace_copy(monkeypatch):
    def measure_peak_bytes(n_slots):
        power = np.resize(POWER, n_slots)
        tracemalloc.start()
        back_test(FBLResourceAllocator(policy="point"), power, window=1, on_slots=len)
        peak_bytes = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return peak_bytes

    monkeypatch.setattr(_replay, "_SLOTS_PER_BATCH", 20_000)
    monkeypatch.setattr(_diagnostics, "_MAX_DIAGNOSED_SLOTS", 20_000)
    measure_peak_bytes(1000)
    assert measure_peak_bytes(500_000) - measure_peak_bytes(100_000) < 8 * 400_000


def test_slot_table_requires_no_second_run(monkeypatch):
    def run_and_count(policy, rows, true_sinr):
        step_counts.append(len(true_sinr))
        return run(policy, rows, true_sinr)

    step_counts = []
    run = Policy.run
    monkeypatch.setattr(Policy, "run", run_and_count)
    result = back_test(ALLOCATOR, POWER[:1001], return_slots=True)
    assert step_counts.count(result.n_test_slots) == 4


def test_missing_reports_keep_window_and_target():
    is_missing = np.random.default_rng(0).random(len(POWER)) < 0.05
    result = back_test(ALLOCATOR, np.where(is_missing, np.nan, POWER))
    assert result.window == 320
    assert result.n_slots_skipped == 320 + is_missing[320:].sum()
    assert result.reports["sksurvurc"].achieved_error < 1.2e-2


@pytest.mark.parametrize("rounded", [False, True])
@pytest.mark.parametrize("clipped", [False, True])
def test_clipping_note(clipped, rounded):
    level_db = linear_to_db(POWER)
    level_db = np.minimum(level_db, np.quantile(level_db, 0.99 if clipped else 1))
    power = db_to_linear(np.rint(level_db) if rounded else level_db)
    notes = back_test(ALLOCATOR, power, window=4).notes
    assert any("clipped" in note for note in notes) == clipped


def test_sinr_column_name_requires_holds():
    sinr = db_to_linear(pd.Series(np.repeat([3.0, 25, 3, 25], 50), name="pusch_snr"))
    with pytest.raises(ValueError, match="holds='sinr'"):
        back_test(ALLOCATOR, sinr)
    result = back_test(
        FBLResourceAllocator(target_error=0.1), sinr, holds="sinr", return_slots=True
    )
    assert result.slots.genie_channel_uses.unique().tolist() == [39, 7]


def test_baseline_limit_note():
    bursts = np.where(np.random.default_rng(0).random(6000) < 0.05, 300, 1) * POWER[:6000]
    notes = back_test(FBLResourceAllocator(target_error=1e-3), bursts, window=4).notes
    assert any(note.startswith("OLLA asks for more than the limit") for note in notes)


def test_infeasible_sinr_note():
    notes = back_test(ALLOCATOR, 1e-8 / POWER[:200], holds="sinr").notes
    assert "out of reach" in notes[0]
