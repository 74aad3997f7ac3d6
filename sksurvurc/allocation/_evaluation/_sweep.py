"""Several allocators, and the standard baselines, over a range of targets."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import joblib
import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import clone
from sklearn.utils.parallel import delayed

from sksurvurc._checks import Float64Array, check_probability
from sksurvurc._workers import run_jobs
from sksurvurc.allocation._adapter import LinkAdapter
from sksurvurc.allocation._allocator import FBLResourceAllocator
from sksurvurc.allocation._base import BaseAllocator, validate_targets
from sksurvurc.allocation._config import AllocatorConfig, check_target_error
from sksurvurc.blocklength import NormalApproximation
from sksurvurc.forecasting import IIRForecaster, LastValueForecaster, MarkovChainForecaster
from sksurvurc.metrics import AllocationReport
from sksurvurc.metrics._allocation import compute_genie_sizes, compute_statistics
from sksurvurc.metrics._allocator_protocol import evaluate_allocator, get_link_settings
from sksurvurc.metrics._scorers import unwrap_final_estimator


def target_sweep(
    allocators: Any,
    X_train: ArrayLike,
    y_train: ArrayLike,
    X_test: ArrayLike,
    y_test: ArrayLike,
    targets: ArrayLike = (1e-1, 1e-2, 1e-3, 1e-4, 1e-5),
    *,
    signal_power: ArrayLike | None = None,
    online: bool = False,
    baselines: bool = True,
    n_jobs: int | None = None,
    verbose: bool = False,
) -> pd.DataFrame:
    """Fit and back-test each allocator at each target. Each forecaster is trained once.

    Parameters
    ----------
    allocators : estimator, or a dict of them by name
        They are cloned, and must agree in payload, signal power, noise power and link model. They
        share the data, so ``FBLResourceAllocator`` and ``LinkAdapter`` cannot be mixed. Any other
        estimator whose ``predict`` gives channel uses is fitted for each target, which is set as
        its parameter `target_error`. Settings that it lacks are those of the first estimator of
        this package, or else the defaults of ``FBLResourceAllocator``.
    X_train, y_train, X_test, y_test : array-like
        From ``make_windows``: interference, or for a ``LinkAdapter`` SINR in dB.
    targets : array-like of float
    signal_power : float or array-like of shape (n_test_rows,), optional
    online : bool, default=False
        Let the allocators learn from the test slots, as in ``evaluate``. OLLA always does.
    baselines : bool, default=True
        Add "IIR", "Markov", "OLLA" (on the last value) and "genie". The first three take the
        first allocator's delay, limit and attempts. With several attempts, the last is named
        "one-shot genie".
    n_jobs : int, optional
        Workers that share the allocators.
    verbose : bool, default=False
        Show a progress bar on standard error.

    Returns
    -------
    DataFrame
        Indexed by `allocator` and `target_error`, with the columns of
        ``AllocationReport.to_dict``.
    """
    estimators = dict(allocators) if isinstance(allocators, Mapping) else {"allocator": allocators}
    if not estimators or not all(hasattr(each, "predict") for each in estimators.values()):
        raise ValueError("allocators must be an estimator with predict, or a dict of them by name.")
    target_errors = list(map(check_target_error, check_probability(targets, "targets").ravel()))
    if not target_errors:
        raise ValueError("targets is empty; give at least one target error.")
    reference = _select_reference([_get_final_estimator(each) for each in estimators.values()])
    config = reference._validate_config()
    sweep = _Sweep(reference, target_errors, online, X_train, y_train, X_test, y_test, signal_power)
    jobs = {name: delayed(sweep.evaluate_estimator)(each) for name, each in estimators.items()}
    if baselines:
        configs = create_baseline_configs(config)
        if clashes := sorted(jobs.keys() & {*configs, get_genie_name(config)}):
            raise ValueError(f"{clashes[0]!r} names a baseline. Rename it, or set baselines=False.")
        jobs |= {name: delayed(sweep.evaluate_config)(reference, configs[name]) for name in configs}
        jobs[get_genie_name(config)] = delayed(sweep.evaluate_genie)()

    results = run_jobs(iter(jobs.values()), len(jobs), n_jobs, "Allocators", verbose)
    rows = [
        {"allocator": name} | report.to_dict()
        for name, reports in zip(jobs, results, strict=True)
        for report in reports
    ]
    return pd.DataFrame(rows).set_index(["allocator", "target_error"])


def create_baseline_configs(config: AllocatorConfig) -> dict[str, AllocatorConfig]:
    """Return the standard methods on the same link. They take each report for the exact SINR."""
    config = config._replace(uses_acks=False, confidence=None, same_size=True)
    return {
        "IIR": config._replace(policy="point", forecaster=IIRForecaster()),
        "Markov": config._replace(policy="point", forecaster=MarkovChainForecaster()),
        "OLLA": config._replace(policy="olla", forecaster=LastValueForecaster()),
    }


def get_genie_name(config: AllocatorConfig) -> str:
    return "genie" if config.max_attempts == 1 else "one-shot genie"


def _get_final_estimator(estimator: Any) -> Any:
    return unwrap_final_estimator(estimator, None)[0]


def _select_reference(estimators: list[Any]) -> BaseAllocator:
    """Return an estimator of this package with the settings that all `estimators` share."""
    native = [each for each in estimators if isinstance(each, BaseAllocator)]
    reference = native[0] if native else FBLResourceAllocator(**get_link_settings(estimators[0]))
    if len({isinstance(each, LinkAdapter) for each in native}) > 1:
        raise ValueError(
            "allocators mixes FBLResourceAllocator, which takes interference, with LinkAdapter, "
            "which takes SINR in dB. Sweep them separately."
        )
    settings = [get_link_settings(each, get_link_settings(reference)) for each in estimators]
    for name in "payload_bits", "signal_power", "noise_power", "link_model":
        values = [each[name] or NormalApproximation() for each in settings]
        if len({each if np.isscalar(each) else joblib.hash(each) for each in values}) > 1:
            raise ValueError(f"The allocators differ in {name}, so they cannot be compared.")
    return reference


@dataclass(frozen=True)
class _Sweep:
    """The data of a sweep. Each method returns the evaluation results for each target."""

    reference: BaseAllocator
    target_errors: list[float]
    online: bool
    X_train: Any
    y_train: Any
    X_test: Any
    y_test: Any
    signal_power: Any

    def evaluate_estimator(self, template: Any) -> list[AllocationReport]:
        if type(template) in (FBLResourceAllocator, LinkAdapter):
            return self.evaluate_config(template, template._validate_config())
        estimator = clone(template, safe=False)
        reports = []
        for target_error in self.target_errors:
            if hasattr(_get_final_estimator(estimator), "target_error"):
                _get_final_estimator(estimator).target_error = target_error
            estimator.fit(self.X_train, self.y_train)
            final, X = unwrap_final_estimator(estimator, self.X_test)
            if isinstance(final, LinkAdapter) or type(final) is FBLResourceAllocator:
                statistics = final._evaluate(X, self.y_test, self.signal_power, online=self.online)
                reports.append(statistics.to_report())
                continue
            link = get_link_settings(final, get_link_settings(self.reference))
            link["target_error"] = target_error
            sinr = self._compute_test_sinr()
            report = evaluate_allocator(final, X, self.y_test, link, online=self.online, sinr=sinr)
            reports.append(report)
        return reports

    def evaluate_config(
        self, template: BaseAllocator, config: AllocatorConfig
    ) -> list[AllocationReport]:
        """Train once for all targets. `template` validates the data."""
        from sksurvurc.allocation._evaluation._simulator import evaluate_model

        estimator = clone(template)
        training = estimator._train(self.X_train, self.y_train, config)
        online = self.online or config.policy == "olla"
        windows = estimator._validate_windows(self.X_test, config, online=online)
        rows = training.model.prepare_rows(windows, self.signal_power)
        reports = validate_targets(self.y_test, config, len(windows))
        models = (training.calibrate(target_error) for target_error in self.target_errors)
        return [evaluate_model(model, rows, reports, online=online).to_report() for model in models]

    def evaluate_genie(self) -> list[AllocationReport]:
        sinr = self._compute_test_sinr()
        sinr = sinr[~np.isnan(sinr)]
        base = self.reference._validate_config().to_evaluation_config()
        configs = (base._replace(target_error=each) for each in self.target_errors)
        return [
            compute_statistics(sinr, compute_genie_sizes(sinr, config)[:, None], config).to_report()
            for config in configs
        ]

    def _compute_test_sinr(self) -> Float64Array:
        config = self.reference._validate_config()
        reports = validate_targets(self.y_test, config, len(self.y_test))
        gain = config.check_signal_gain(self.signal_power, len(reports))
        return gain * config.report_format.to_sinr(reports)
