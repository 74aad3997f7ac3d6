"""Parallel jobs, through joblib, and their progress."""

import sys
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from typing import Any, TypeVar

import joblib
from joblib.parallel import get_active_backend
from sklearn import config_context, get_config
from sklearn.utils.parallel import Parallel

from sksurvurc._warnings import preserve_warning_filters

Step = TypeVar("Step")


def count_workers(n_jobs: int | None, n_tasks: int) -> int:
    """Return 1 inside another parallel job, such as a search, which already uses the cores."""
    if n_tasks < 2 or get_active_backend()[0].nesting_level or _is_dask_task():
        return 1
    return min(joblib.effective_n_jobs(n_jobs), n_tasks)


def run_jobs(
    jobs: Iterable[Any], n_tasks: int, n_jobs: int | None, description: str, verbose: bool
) -> list[Any]:
    """Return the results of scikit-learn's ``delayed`` jobs, on the active joblib back end."""
    return_as = "generator" if get_active_backend()[0].supports_return_generator else "list"
    with preserve_warning_filters():
        results = Parallel(count_workers(n_jobs, n_tasks), return_as=return_as, batch_size=1)(jobs)
        return list(track_progress(results, description, verbose, n_tasks))


def map_on_threads(
    function: Callable[[Any], Any], tasks: Sequence[Any], n_jobs: int | None
) -> list:
    """Return ``function(task)`` for each task, on threads whatever the back end."""
    n_threads = count_workers(n_jobs, len(tasks))
    if n_threads == 1:
        return [function(task) for task in tasks]
    config = get_config()

    # scikit-learn's own Parallel would also reset the warning filters, which threads share.
    def run_with_config(task: Any) -> Any:
        with config_context(**config):
            return function(task)

    with preserve_warning_filters():
        threads = joblib.Parallel(n_threads, require="sharedmem")
        return threads(map(joblib.delayed(run_with_config), tasks))


def _is_dask_task() -> bool:
    """joblib's Dask back end does not count how deeply it is nested."""
    if "distributed" in sys.modules:
        with suppress(ValueError):
            return sys.modules["distributed"].get_worker() is not None
    return False


def track_progress[Step](
    steps: Iterable[Step], description: str, verbose: bool, total: int | None = None
) -> Iterable[Step]:
    """Return the `steps`, with a progress bar on standard error if `verbose`."""
    if not verbose:
        return steps
    from rich.console import Console
    from rich.progress import track

    return track(steps, description, total, console=Console(stderr=True))
