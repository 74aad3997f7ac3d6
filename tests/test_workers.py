import time
import warnings
from concurrent.futures import ThreadPoolExecutor

import pytest
from joblib import Parallel, delayed, parallel_config
from sklearn.linear_model import Ridge

from sksurvurc import EMDForecaster, FBLResourceAllocator
from sksurvurc._warnings import suppress_thread_warnings
from sksurvurc._workers import count_workers
from sksurvurc.allocation import run_campaign, target_sweep
from sksurvurc.datasets import make_interference
from sksurvurc.traces import make_windows

X, y = make_windows(make_interference(1000, random_state=0), 16)


@pytest.mark.parametrize("prefer", ["processes", "threads"])
def test_count_workers_is_one_in_nested_job(prefer):
    def count_nested_workers(n_jobs):
        return Parallel(n_jobs, prefer=prefer)([delayed(count_workers)(2, 10)] * 2)

    assert count_workers(2, 10) == 2
    assert count_nested_workers(2) == [1, 1]
    assert count_nested_workers(None) == [2, 2]


def test_count_workers_is_one_in_dask_task():
    distributed = pytest.importorskip("distributed")
    settings = {"processes": False, "threads_per_worker": 2, "dashboard_address": None}
    with distributed.Client(n_workers=1, **settings), parallel_config(backend="dask"):
        assert count_workers(2, 10) == 2
        assert Parallel()([delayed(count_workers)(2, 10)] * 2) == [1, 1]


@pytest.mark.parametrize("backend", ["multiprocessing", "threading"])
def test_parallel_results_independent_of_backend(backend):
    allocator = FBLResourceAllocator(target_error=1e-2).fit(X, y)

    def compute_results(n_jobs):
        campaign = run_campaign(allocator, 2000, chunk_size=1000, random_state=0, n_jobs=n_jobs)
        sweep = target_sweep(allocator, X, y, X, y, [1e-2], n_jobs=n_jobs)
        forecaster = EMDForecaster(n_imfs=1, combine="sum", n_jobs=n_jobs).fit(X, y)
        return [*campaign, *sweep.channel_uses, *forecaster.predict(X[:3])]

    expected = compute_results(None)
    with parallel_config(backend=backend):
        assert compute_results(2) == pytest.approx(expected)


@pytest.mark.parametrize(("n_threads", "n_jobs"), [(4, None), (1, 3)])
def test_threaded_fits_preserve_warning_filters(n_threads, n_jobs):
    class SlowRidge(Ridge):
        def fit(self, X, y):
            # Many libraries use catch_warnings in fit. The sleep makes the threads overlap.
            with warnings.catch_warnings(action="ignore"):
                time.sleep(0.01)
                return super().fit(X, y)

    def fit_forecaster(_):
        EMDForecaster(SlowRidge(), n_imfs=2, n_jobs=n_jobs).fit(X[:100], y[:100])

    fit_forecaster(0)
    original_filters = list(warnings.filters)
    with ThreadPoolExecutor(n_threads) as pool:
        list(pool.map(fit_forecaster, range(4)))
    assert warnings.filters == original_filters


def test_suppress_thread_warnings_is_thread_local():
    with (
        warnings.catch_warnings(record=True, action="always") as caught,
        suppress_thread_warnings(),
    ):
        warnings.warn("hidden", stacklevel=1)
        with ThreadPoolExecutor(1) as pool:
            pool.submit(warnings.warn, "shown")
    assert [str(warning.message) for warning in caught] == ["shown"]
