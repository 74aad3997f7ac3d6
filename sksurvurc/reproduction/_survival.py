"""The experiments of the survival paper. Each returns some rows of a figure's table."""

from itertools import count, product
from typing import Any

import numpy as np
import pandas as pd

from sksurvurc._checks import Float64Array
from sksurvurc.datasets import make_fading
from sksurvurc.metrics import blocking_f1_score, violation_rate
from sksurvurc.survival import (
    GPRSurvivalBaseline,
    HybridSurvivalEstimator,
    MLPConditionalFailureRegressor,
    WeibullSurvivalEstimator,
)
from sksurvurc.traces import link_durations

SIZES = (100, 1000, 10_000)
THRESHOLDS_DB = (-8, -11, -14)
WEIBULL = "Weibull (paper)"
MLP_1 = "MLP, n = 1 (paper)"
MLP_10 = "MLP, n = 10 (paper)"
GPR = "GPR"
HYBRID = "Hybrid (default)"
OBSERVED = "Observed"

_SAMPLE_RATE = 4000
_SAMPLES_PER_RUN = 10_000_000
_N_TEST = 30_000
_ELAPSED = 0.3
_EPSILONS = np.array([1e-3, 3e-3, 1e-2, 3e-2, 5e-2, 0.1, 0.3])
_HORIZONS = np.geomspace(1e-4, 2, 44)


class Experiments:
    def __init__(self, quick: bool, seed: int) -> None:
        self.n_training_sets = 1 if quick else 10
        self._quick = quick
        self._seed = seed
        self._durations: dict[int, Float64Array] = {}

    def compute_failure_curves(self, size: int) -> pd.DataFrame:
        """Fig. 2."""
        (training, *_), test = self._load_durations()
        remaining = np.sort(test[test > _ELAPSED]) - _ELAPSED
        curves = {OBSERVED: remaining.searchsorted(_HORIZONS) / len(remaining)}
        for name in WEIBULL, MLP_1, MLP_10, HYBRID:
            curves[name] = self._fit_model(name, training[:size]).failure_probability(_HORIZONS)
        table = pd.DataFrame(curves).assign(horizon=_HORIZONS, M=size)
        return table.melt(["M", "horizon"], var_name="model", value_name="failure_probability")

    def compute_detection_scores(self, training_set: int) -> pd.DataFrame:
        """Fig. 3, with the violation rate that F1 does not show."""
        training_sets, test = self._load_durations()
        rows = []
        for name, size in product((WEIBULL, MLP_10, GPR, HYBRID), SIZES):
            model = self._fit_model(name, training_sets[training_set][:size])
            # The GPR baseline predicts each duration from the preceding ones.
            history = test if name == GPR else None
            reliable_durations = model.reliable_duration(
                history, epsilon=_EPSILONS[:, None]
            ).squeeze()
            for epsilon, tau in zip(_EPSILONS, reliable_durations, strict=True):
                f1 = blocking_f1_score(test, tau, epsilon=epsilon, elapsed=_ELAPSED)
                ratio = violation_rate(test, tau, elapsed=_ELAPSED) / epsilon
                rows.append((training_set, name, size, epsilon, f1, ratio))
        names = ["training_set", "model", "M", "epsilon", "f1", "violations_over_epsilon"]
        return pd.DataFrame(rows, columns=names)

    def compute_intervals(self, size: int) -> pd.DataFrame:
        """Fig. 4."""
        (training, *_), test = self._load_durations()
        tables = []
        for name, elapsed in product((WEIBULL, HYBRID), (0.01, 1.0)):
            model = self._fit_model(name, training[:size], elapsed)
            lower, upper = model.reliable_duration_interval(epsilon=_EPSILONS)
            columns = {"model": name, "M": size, "elapsed": elapsed, "epsilon": _EPSILONS}
            columns |= {"reliable_duration": model.reliable_duration(epsilon=_EPSILONS)}
            observed = np.quantile(test[test > elapsed], _EPSILONS) - elapsed
            tables.append(pd.DataFrame(columns).assign(lower=lower, upper=upper, observed=observed))
        return pd.concat(tables)

    def sweep_threshold(self, threshold_db: int) -> pd.DataFrame:
        """Fig. 5, at epsilon 1e-2."""
        (training, *_), test = self._load_durations(threshold_db)
        rows = []
        for elapsed in (0.01, 0.3, 1.5) if self._quick else (0.01, 0.1, 0.2, 0.3, 0.5, 1, 1.5, 2):
            remaining = test[test > elapsed] - elapsed
            rows.append(
                (OBSERVED, elapsed, np.quantile(remaining, 0.01), remaining.mean(), remaining.var())
            )
            for name in WEIBULL, MLP_10, HYBRID:
                model = self._fit_model(name, training, elapsed)
                mean, second_moment = model.remaining_moment([1, 2])
                tau = model.reliable_duration(epsilon=0.01)
                rows.append((name, elapsed, tau, mean, second_moment - mean**2))
        names = ["model", "elapsed", "reliable_duration", "mean", "variance"]
        return pd.DataFrame(rows, columns=names).assign(threshold_db=threshold_db)

    def _fit_model(self, name: str, durations: Float64Array, elapsed: float = _ELAPSED) -> Any:
        mlp_params: dict[str, Any] = {"objective": "ecdf", "random_state": self._seed}
        mlp_params |= {"max_iter": 10} if self._quick else {}
        models = {
            WEIBULL: WeibullSurvivalEstimator(),
            MLP_1: MLPConditionalFailureRegressor(order=1, **mlp_params),
            MLP_10: MLPConditionalFailureRegressor(order=10, **mlp_params),
            GPR: GPRSurvivalBaseline(max_rows=100) if self._quick else GPRSurvivalBaseline(),
            HYBRID: HybridSurvivalEstimator(),
        }
        return models[name].set_params(elapsed=elapsed).fit(durations)

    def _load_durations(
        self, threshold_db: int = THRESHOLDS_DB[0]
    ) -> tuple[Float64Array, Float64Array]:
        """Return the largest training sets and the test durations, simulated on first use."""
        n_sets = self.n_training_sets if threshold_db == THRESHOLDS_DB[0] else 1
        n_required = _N_TEST + n_sets * SIZES[-1]
        if threshold_db not in self._durations:
            durations_by_run: list[Float64Array] = []
            for run in count():
                rng = np.random.default_rng([self._seed, run])
                rss_db = make_fading(_SAMPLES_PER_RUN, sample_rate=_SAMPLE_RATE, random_state=rng)
                periods = link_durations(rss_db, threshold_db, _SAMPLE_RATE)
                durations_by_run.append(periods.time[periods.event])
                if sum(map(len, durations_by_run)) >= n_required:
                    break
            self._durations[threshold_db] = np.concatenate(durations_by_run)[:n_required]
        test, training = np.split(self._durations[threshold_db], [_N_TEST])
        return training.reshape(n_sets, -1), test
