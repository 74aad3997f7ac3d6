"""One call from a logged trace to an online back-test, beside the baselines."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from sksurvurc._checks import check_probability
from sksurvurc._workers import track_progress
from sksurvurc.allocation._base import BaseAllocator, check_allocator
from sksurvurc.allocation._config import check_target_error
from sksurvurc.allocation._evaluation import _diagnostics, _replay
from sksurvurc.allocation._evaluation._sweep import create_baseline_configs, get_genie_name
from sksurvurc.allocation._evaluation._train_test_split import split_runs, validate_trace
from sksurvurc.metrics import AllocationReport

_MAX_TRAINING_SLOTS = 20_000


@dataclass
class BackTest:
    """The result of :func:`back_test`.

    Attributes
    ----------
    table : DataFrame
        As from ``target_sweep``. The allocator's name in it is "sksurvurc". The genie has the
        same limit on channel uses as the others.
    reports : dict
        Each method's ``AllocationReport`` at the allocator's own target.
    max_channel_uses : int
        That limit.
    window, n_training_slots, n_test_slots : int
    n_slots_skipped : int
        Slots in the first window of a run, and those whose packet met a slot without a value.
    can_check : bool
        Whether the test slots are enough to hold ten failures at the target.
    notes : list of str
        Caveats on the result.
    slots : DataFrame or None
        For each test slot, indexed by its position in its run: ``channel_uses``,
        ``genie_channel_uses`` and ``block_error``. With retransmissions also ``channel_uses_2``
        and so on, and with several runs ``run``. An ``NRCode`` adds ``mcs``, ``prbs`` and ``tbs``.
    """

    table: pd.DataFrame = field(repr=False)
    reports: dict[str, AllocationReport] = field(repr=False)
    max_channel_uses: int
    window: int
    n_training_slots: int
    n_test_slots: int
    n_slots_skipped: int
    can_check: bool
    notes: list[str]
    slots: pd.DataFrame | None = field(repr=False)


def back_test(
    allocator: BaseAllocator,
    power: Any,
    *,
    holds: str | None = None,
    window: int | None = None,
    other_targets: ArrayLike = (),
    max_gap: float | None = None,
    return_slots: bool = False,
    on_slots: Callable[[pd.DataFrame], None] | None = None,
    verbose: bool = False,
) -> BackTest:
    """Train on the first half of a trace, up to 20,000 slots, and allocate the rest online.

    A slot without a value is allocated as on a running link whose report is missing. Its error is
    not known, and is not counted.

    Parameters
    ----------
    allocator : FBLResourceAllocator or LinkAdapter
        It is left unchanged. A forecaster that has no seed gets one. A ``LinkAdapter`` needs
        ``holds="sinr"``. It runs as in ``close_loop``, beside an OLLA that sends each packet once.
    power : array-like of shape (n_samples,), or a list of them
        Linear, with NaN where it is missing. Each run of a list gives its start to training, and
        then gets a stream of its own.
    holds : {"interference", "sinr"}, optional
        By default interference, but a Series named like SINR, SNR, RSRP or CQI is then rejected.
        With "sinr", the allocator's signal and noise are not used.
    window : int, optional
        By default the longest, up to 320 beyond the feedback delay, that the runs leave room for.
    other_targets : array-like of float, optional
        More rows for the table.
    max_gap : float, optional
        As in ``make_windows``. A gap counts as one missing report.
    return_slots : bool, default=False
    on_slots : callable, optional
        Is called with each batch of the table of slots, so that it need not fit in memory.
    verbose : bool, default=False
        Show a progress bar on standard error.

    Returns
    -------
    BackTest

    Examples
    --------
    >>> from sksurvurc import FBLResourceAllocator
    >>> from sksurvurc.datasets import make_interference
    >>> power = make_interference(20_000, "fast", random_state=0)
    >>> result = back_test(FBLResourceAllocator(target_error=1e-2), power)
    >>> result.reports["sksurvurc"].channel_uses < result.reports["Markov"].channel_uses
    True
    """
    from sksurvurc.allocation._training import train_model

    config, runs = validate_trace(check_allocator(allocator, "allocator"), power, holds, max_gap)
    baselines = create_baseline_configs(config)
    if config.uses_acks:
        baselines = {"OLLA": baselines["OLLA"]._replace(max_attempts=1)}
    methods = {"sksurvurc": config} | baselines
    split = split_runs(runs, window, config.feedback_delay, 0.5, _MAX_TRAINING_SLOTS)
    targets = np.union1d(check_probability(other_targets, "other_targets"), [config.target_error])
    target_errors = [check_target_error(target) for target in targets[::-1]]
    X, y = split.get_training_rows()
    slot_tables: list[pd.DataFrame] = []
    callbacks = [each for each in (on_slots, return_slots and slot_tables.append) if each]

    reports: dict[tuple[str, float], AllocationReport] = {}
    for name, method in track_progress(methods.items(), "Allocating", verbose):
        training = train_model(method, X, y)
        for target in target_errors:
            model = training.calibrate(target)
            batches = _replay.replay_model(model, split)
            if callbacks and method is config and target == config.target_error:
                batches = _replay.emit_slot_tables(batches, callbacks, split, config)
            reports[name, target] = _replay.evaluate_batches(batches, model.config)
    genie = get_genie_name(config)
    for target in target_errors:
        genie_config = config._replace(target_error=target)
        batches = _replay.replay_genie(split, genie_config)
        reports[genie, target] = _replay.evaluate_batches(batches, genie_config)

    main_reports = {name: reports[name, config.target_error] for name in (*methods, genie)}
    report = main_reports["sksurvurc"]
    min_error = 0.0
    if report.achieved_error > config.target_error:
        batches = _replay.replay_max_size(split, config)
        min_error = _replay.evaluate_batches(batches, config).achieved_error
    max_size = config.compute_max_size()
    notes = _diagnostics.diagnose_target(main_reports, report, min_error, max_size)
    notes += _diagnostics.diagnose_receiver(split.get_test_reports(), config)
    return BackTest(
        table=_tabulate_reports(reports, genie),
        reports=main_reports,
        max_channel_uses=max_size,
        window=split.window,
        n_training_slots=len(y),
        n_test_slots=report.n_slots,
        n_slots_skipped=sum(run.n_samples for run in runs) - len(y) - report.n_slots,
        can_check=report.n_slots * config.target_error >= _diagnostics.MIN_EXPECTED_FAILURES,
        notes=notes,
        slots=pd.concat(slot_tables) if return_slots else None,
    )


def _tabulate_reports(
    reports: dict[tuple[str, float], AllocationReport], genie: str
) -> pd.DataFrame:
    """The genie's columns are replaced by those of the genie with the same size limit."""
    rows = []
    for (name, target), report in reports.items():
        row = {"allocator": name} | report.to_dict()
        row["genie_channel_uses"] = reports[genie, target].channel_uses
        row["uses_over_genie"] = report.channel_uses / reports[genie, target].channel_uses
        rows.append(row)
    return pd.DataFrame(rows).set_index(["allocator", "target_error"])
