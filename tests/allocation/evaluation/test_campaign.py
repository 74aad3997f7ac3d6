import os
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster, get_worker
from joblib import parallel_config
from numpy.testing import assert_allclose
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, TimeSeriesSplit

from sksurvurc import FBLResourceAllocator
from sksurvurc.allocation import run_campaign
from sksurvurc.datasets import make_interference
from sksurvurc.metrics import AllocationScorer
from sksurvurc.traces import make_windows

POWER = make_interference(10_000, random_state=0)
X, y = make_windows(POWER, window=16)
CAMPAIGN = {"n_slots": 115_000, "chunk_size": 10_000, "random_state": 0}


@pytest.fixture(scope="module")
def allocator():
    return FBLResourceAllocator(target_error=1e-3).fit(X, y)


@pytest.fixture(scope="module")
def cluster():
    settings = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=2, **settings) as local, Client(local) as client:
        yield client


def inject_worker_crash(function, directory):
    """Wrap `function` so that the worker that makes the fourth call exits."""

    def call_or_crash(*args, **kwargs):
        get_worker()
        for call in range(4):
            try:
                (directory / str(call)).touch(exist_ok=False)
            except FileExistsError:
                continue
            if call == 3:
                os._exit(1)
            break
        return function(*args, **kwargs)

    return call_or_crash


@pytest.mark.parametrize("online", [False, True])
@pytest.mark.parametrize(("horizon", "delay"), [(1, 0), (3, 0), (2, 3)])
def test_campaign_equals_mean_of_chunks(online, horizon, delay):
    allocator = FBLResourceAllocator(target_error=1e-3, feedback_delay=delay)
    allocator.fit(*make_windows(POWER, 16, horizon=horizon))
    traces = []

    def simulate_trace(n_samples, random_state):
        traces.append(make_interference(n_samples, random_state=random_state))
        return traces[-1]

    report = run_campaign(allocator, 25e3, simulate_trace, chunk_size=10_000, online=online)
    chunks = [
        allocator.evaluate(*make_windows(trace, 16, horizon=horizon), online=online)
        for trace in traces
    ]
    assert [chunk.n_slots for chunk in chunks] == [10_000, 10_000, 5000]
    assert len({trace[0] for trace in traces}) == 3
    assert_allclose(report, np.average(chunks, axis=0, weights=[2, 2, 1]))
    assert report.n_slots == 25_000


def test_campaign_depends_on_seed_not_workers(allocator, capsys):
    expected = run_campaign(allocator, **CAMPAIGN).to_dict()
    assert not capsys.readouterr().err
    assert run_campaign(allocator, **CAMPAIGN, n_jobs=2, verbose=True).to_dict() == expected
    assert "100%" in capsys.readouterr().err
    with parallel_config(backend="threading"):
        assert run_campaign(allocator, **CAMPAIGN, n_jobs=3).to_dict() == expected
    assert run_campaign(allocator, **CAMPAIGN | {"random_state": 1}).to_dict() != expected


def test_campaign_memory_is_constant(allocator):
    def measure_peak_bytes(n_slots):
        tracemalloc.start()
        run_campaign(allocator, n_slots, "independent", chunk_size=50_000)
        peak_bytes = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return peak_bytes

    assert measure_peak_bytes(2_000_000) < 1.2 * measure_peak_bytes(100_000)


def test_campaign_accepts_feature_names(allocator):
    named = FBLResourceAllocator(target_error=1e-3).fit(pd.DataFrame(X).add_prefix("lag"), y)
    assert run_campaign(named, **CAMPAIGN) == run_campaign(allocator, **CAMPAIGN)


def test_campaign_survives_dask_worker_loss(allocator, cluster, tmp_path):
    scenario = inject_worker_crash(make_interference, tmp_path)
    with parallel_config(backend="dask"):
        report = run_campaign(allocator, scenario=scenario, **CAMPAIGN)
    assert (tmp_path / "3").exists()
    assert report.to_dict() == run_campaign(allocator, **CAMPAIGN).to_dict()


def test_grid_search_survives_dask_worker_loss(cluster, tmp_path):
    def run_search(scorer):
        grid = {"policy": ["risk", "point", "olla"], "feedback_delay": [0, 1]}
        allocator = FBLResourceAllocator(target_error=1e-2)
        return GridSearchCV(allocator, grid, scoring=scorer, cv=TimeSeriesSplit(2)).fit(X, y)

    scorer = AllocationScorer("score", online=True)
    cluster.wait_for_workers(2)
    with parallel_config(backend="dask"):
        scores = run_search(inject_worker_crash(scorer, tmp_path)).cv_results_["mean_test_score"]
    assert (tmp_path / "3").exists()
    assert_allclose(scores, run_search(scorer).cv_results_["mean_test_score"], equal_nan=False)


def test_invalid_input_raises(allocator):
    with pytest.raises(NotFittedError):
        run_campaign(FBLResourceAllocator(), 100)
    for arguments, message in [
        ((GridSearchCV(allocator, {}), 100), "best_estimator_"),
        ((allocator, 0), "n_slots"),
        ((allocator, 100, "slow"), "scenario must be one of"),
        ((allocator, 100, lambda n, random_state: np.ones(n - 1)), "asked for 116"),
        ((allocator, 100, lambda n, random_state: np.full(n, np.nan)), "must be finite"),
    ]:
        with pytest.raises(ValueError, match=message):
            run_campaign(*arguments)
