"""The experiments of the EMD paper. Each returns some rows of a figure's table."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from sklearn.metrics import root_mean_squared_error

from sksurvurc._checks import Float64Array
from sksurvurc.allocation import FBLResourceAllocator, target_sweep
from sksurvurc.blocklength import channel_uses
from sksurvurc.datasets import make_interference
from sksurvurc.decomposition import EMDTransformer
from sksurvurc.forecasting import ARIMA, LSTM, EMDForecaster, walk_forward
from sksurvurc.metrics import allocation_report
from sksurvurc.traces import make_windows

SCENARIOS = ("independent", "fast", "smooth")
LOOK_AHEAD = "EMD-{}, whole trace (sees the future)"
CAUSAL = "EMD-{}, causal"
DEFAULT = "EMDForecaster (default)"
ACTUAL = "Actual"

_WINDOW = 128
_N_IMFS = 4
_TRAINING_FRACTION = 0.8
_TARGETS = (1e-1, 1e-2, 1e-3, 1e-4, 1e-5)
_SIGNAL_POWER = 100.0
_NOISE_POWER = 1.0
_PAYLOAD_BITS = 50


class Experiments:
    def __init__(self, quick: bool, seed: int) -> None:
        self._seed = seed
        self._n_slots = 500 if quick else 5000
        self._n_test = round((1 - _TRAINING_FRACTION) * self._n_slots)
        self._forecasts: dict[str, dict[str, Float64Array]] = {
            scenario: {} for scenario in SCENARIOS
        }
        lstm = LSTM(max_epochs=1 if quick else 100, random_state=seed)
        self.methods: dict[str, Callable[[Float64Array], Float64Array]] = {}
        # An LSTM's update costs as much for one slot as for twenty.
        for name, base, refit_every in ("ARIMA", ARIMA((30, 1, 0)), 1), ("LSTM", lstm, 20):
            refit_every = self._n_test // 2 if quick else refit_every
            summed = EMDForecaster(base, n_imfs=_N_IMFS, combine="sum")
            self.methods[name] = partial(self._run_backtest, base, refit_every)
            self.methods[LOOK_AHEAD.format(name)] = partial(
                self._run_noncausal_backtest, base, refit_every
            )
            self.methods[CAUSAL.format(name)] = partial(self._run_backtest, summed, refit_every)
        self.methods[DEFAULT] = partial(self._run_backtest, EMDForecaster(), 20)

    def compute_rmse(self, scenario: str, method: str) -> pd.DataFrame:
        """Return one cell of Table III, and store the forecasts for the other experiments."""
        power = self._simulate_power(scenario)
        forecast = self.methods[method](power)
        self._forecasts[scenario][method] = forecast
        rmse = root_mean_squared_error(power[-self._n_test :], forecast)
        return pd.DataFrame([{"scenario": scenario, "method": method, "rmse": rmse}])

    def tabulate_forecasts(self, scenario: str) -> pd.DataFrame:
        """Fig. 4 and 5."""
        columns = {"scenario": scenario, ACTUAL: self._simulate_power(scenario)[-self._n_test :]}
        return pd.DataFrame(columns | self._forecasts[scenario]).rename_axis("slot").reset_index()

    def evaluate_allocations(self, scenario: str) -> pd.DataFrame:
        """Fig. 6 and 7: the paper's rule on each forecast, and the default allocator."""
        X, y = make_windows(self._simulate_power(scenario), _WINDOW)
        split = -self._n_test
        link: dict[str, Any] = {
            "payload_bits": _PAYLOAD_BITS,
            "signal_power": _SIGNAL_POWER,
            "noise_power": _NOISE_POWER,
        }
        default = {"FBLResourceAllocator (default)": FBLResourceAllocator(**link)}
        default_results = target_sweep(
            default, X[:split], y[:split], X[split:], y[split:], _TARGETS, online=True
        )
        rows = []
        for method, forecast in self._forecasts[scenario].items():
            for target in () if method == DEFAULT else _TARGETS:
                uses = np.ceil(channel_uses(_compute_sinr(forecast), _PAYLOAD_BITS, target))
                report = allocation_report(
                    _compute_sinr(y[split:]), uses, payload_bits=_PAYLOAD_BITS, target_error=target
                )
                rows.append({"allocator": method} | report.to_dict())
        table = pd.concat(
            [pd.DataFrame(rows), default_results.drop(["Markov", "OLLA"]).reset_index()]
        )
        return table.assign(scenario=scenario)

    def _simulate_power(self, scenario: str) -> Float64Array:
        return make_interference(self._n_slots, scenario, random_state=self._seed)

    def _run_backtest(
        self, forecaster: Any, refit_every: int, series: Float64Array
    ) -> Float64Array:
        n_rows = len(series) - _WINDOW - self._n_test
        return walk_forward(
            forecaster, series, _WINDOW, train_size=n_rows, refit_every=refit_every
        ).forecast

    def _run_noncausal_backtest(
        self, forecaster: Any, refit_every: int, power: Float64Array
    ) -> Float64Array:
        """Run the protocol that the paper appears to use, which no receiver can implement.

        The decomposition includes the test slots, so each component leaks future samples.
        """
        components = EMDTransformer(_N_IMFS).decompose(power)
        return np.sum(
            [self._run_backtest(forecaster, refit_every, component) for component in components],
            axis=0,
        )


def _compute_sinr(interference: Float64Array) -> Float64Array:
    return _SIGNAL_POWER / (np.maximum(interference, 0) + _NOISE_POWER)
