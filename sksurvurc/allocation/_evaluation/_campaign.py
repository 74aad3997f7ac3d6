"""A back-test on more simulated slots than memory holds."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.utils.parallel import delayed

from sksurvurc._checks import (
    Float64Array,
    RandomStateLike,
    check_count,
    check_finite,
    create_generator,
)
from sksurvurc._workers import run_jobs
from sksurvurc.allocation._base import BaseAllocator, check_allocator
from sksurvurc.allocation._config import AllocatorConfig
from sksurvurc.datasets import SINR_CHANNELS, make_interference, make_sinr_db
from sksurvurc.metrics import AllocationReport
from sksurvurc.metrics._allocation import AllocationStatistics, merge_statistics
from sksurvurc.traces import make_windows


def run_campaign(
    allocator: BaseAllocator,
    n_slots: float,
    scenario: str | Callable[..., ArrayLike] = "fast",
    *,
    online: bool = False,
    chunk_size: int = 1_000_000,
    random_state: RandomStateLike = None,
    n_jobs: int | None = None,
    verbose: bool = False,
) -> AllocationReport:
    """Evaluate a fitted allocator on a simulated channel, in chunks, through joblib.

    Each chunk is a separate trace with a seed of its own. So the result depends on
    `random_state` and `chunk_size`, but not on the workers or the back end.

    Parameters
    ----------
    allocator : FBLResourceAllocator or LinkAdapter
        Fitted.
    n_slots : int, or an integral float such as 1e8
    scenario : str or callable, default="fast"
        A scenario of ``make_interference`` or a channel of ``make_sinr_db``. A ``LinkAdapter``
        sees interference as the SINR of a signal 20 dB above the noise. Or a function
        ``(n_samples, random_state)`` that returns what ``fit`` takes: linear interference, or SINR
        in dB. It gets an integer seed, by keyword.
    online : bool, default=False
        As in ``evaluate``. Every chunk starts from the fitted state.
    chunk_size : int, default=1_000_000
        A worker holds one chunk at a time, at about 150 bytes a slot.
    random_state : int, Generator or RandomState, optional
    n_jobs : int, optional
        Workers. Under ``joblib.parallel_config(backend="dask")``, the cluster's.
    verbose : bool, default=False
        Show a progress bar on standard error.

    Returns
    -------
    AllocationReport

    Examples
    --------
    >>> from sksurvurc import FBLResourceAllocator
    >>> training = make_windows(make_interference(20_000, "smooth", random_state=0), window=16)
    >>> allocator = FBLResourceAllocator(target_error=1e-3).fit(*training)
    >>> report = run_campaign(allocator, 200_000, "smooth", chunk_size=50_000, random_state=1)
    >>> report.error_interval()[1] < 1e-3
    True
    """
    config = check_allocator(allocator, "allocator")._get_model().config
    is_integral = isinstance(n_slots, float) and n_slots.is_integer()
    slot_count = check_count(int(n_slots) if is_integral else n_slots, "n_slots")
    starts = range(0, slot_count, check_count(chunk_size, "chunk_size"))
    simulate = scenario if callable(scenario) else partial(_simulate_reports, config, scenario)
    entropy = int(create_generator(random_state).integers(2**63))
    # Dask scatters large arguments, which are then lost with their worker. A function is not.
    chunk = _Chunk(allocator, simulate, online, entropy)
    jobs = (delayed(chunk.run)(start, min(starts.step, slot_count - start)) for start in starts)
    return merge_statistics(run_jobs(jobs, len(starts), n_jobs, "Simulating", verbose)).to_report()


def _simulate_reports(
    config: AllocatorConfig, scenario: str, sample_count: int, random_state: int
) -> Float64Array:
    if scenario in SINR_CHANNELS:
        sinr_db = make_sinr_db(sample_count, scenario, random_state=random_state)
        return config.to_reports(sinr_db)
    interference = make_interference(sample_count, scenario, random_state=random_state)
    return 20 - 10 * np.log10(1 + interference) if config.uses_acks else interference


@dataclass(frozen=True)
class _Chunk:
    allocator: BaseAllocator
    simulate: Callable[..., ArrayLike]
    online: bool
    entropy: int

    def run(self, start: int, slot_count: int) -> AllocationStatistics:
        allocator = self.allocator
        window = allocator.n_features_in_
        late_count = window - allocator._get_model().history_length
        horizon = 1 + allocator.feedback_delay_ - late_count
        sample_count = slot_count + window + horizon - 1
        seed = np.random.SeedSequence([self.entropy, start]).generate_state(1, np.uint64).item()
        trace = check_finite(self.simulate(sample_count, random_state=seed), "The scenario's trace")
        if trace.shape != (sample_count,):
            raise ValueError(f"scenario was asked for {sample_count} samples; got {trace.shape}.")
        X: Any
        X, y = make_windows(trace, window, horizon=horizon)
        if hasattr(allocator, "feature_names_in_"):
            X = pd.DataFrame(X, columns=allocator.feature_names_in_, copy=False)
        return allocator._evaluate(X, y, None, online=self.online, random_state=seed + 1)
