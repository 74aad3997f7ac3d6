"""Forecast error on unseen data, and whether causal EMD lowers it."""

import warnings

import numpy as np
from sklearn.base import clone
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.linear_model import RidgeCV
from sklearn.metrics import root_mean_squared_error

from sksurvurc import ARIMA, LSTM, EMDForecaster, EMDTransformer, LastValueForecaster
from sksurvurc.datasets import make_interference
from sksurvurc.decomposition import FastSift
from sksurvurc.forecasting import forecast_ahead, walk_forward
from sksurvurc.traces import db_to_linear, make_windows, read_trace

from .allocation_accuracy import MEASURED, SCENARIOS, SEEDS, TRAINING_SLOTS, split_windows
from .peers import import_peer
from .scale import select_size

FILES = {
    "meyer-heavy": "meyer-heavy.txt",
    "InSecTT": "insectt-periodic.txt",
    "UCC": "ucc-drive.csv",
    "IMMERSE": "immerse_vehicle/*",
}
SIMULATED = [*SCENARIOS, "nonstationary"]
BOOSTING = HistGradientBoostingRegressor(min_samples_leaf=40, early_stopping=False, random_state=0)
BASES = {"ARIMA": ARIMA(), "LSTM": LSTM(random_state=0), "boosting": BOOSTING}


def load_split(series, window=128, seed=SEEDS[0], convert=lambda runs: runs):
    """Return training and held-out rows: 20,000 slots each, or a measured trace's halves in dBm."""
    if series in SIMULATED:
        return split_windows(series, TRAINING_SLOTS, window, seed)[1:]
    column = "RSRP" if series == "UCC" else None
    runs = [read_trace(path, column) for path in sorted(MEASURED.glob(FILES[series]))]
    if not runs:
        raise NotImplementedError("The measured traces are missing from ../shared/data.")
    with warnings.catch_warnings(action="ignore"):
        X, y = make_windows(convert(runs), window)
    half = len(y) // 2
    return (X[:half], y[:half]), (X[half:], y[half:])


def compute_rmse(model, training, held_out):
    return root_mean_squared_error(held_out[1], clone(model).fit(*training).predict(held_out[0]))


class WithAndWithoutEMD:
    params = ([*SIMULATED, *FILES], list(BASES), ["alone", "stack", "sum"])
    param_names = ("series", "base", "EMD")
    unit = "RMSE"
    timeout = 1800

    def setup(self, series, base, combine):
        if base == "LSTM":
            import_peer("skorch")
        self.split = load_split(series)

    def track_rmse(self, series, base, combine):
        model = BASES[base] if combine == "alone" else EMDForecaster(BASES[base], combine=combine)
        return compute_rmse(model, *self.split)


class LastValue:
    params = ([*SIMULATED, *FILES],)
    param_names = ("series",)
    unit = "RMSE"

    def setup(self, series):
        self.split = load_split(series)

    def track_rmse(self, series):
        return compute_rmse(LastValueForecaster(), *self.split)


class DefaultOverItsBase:
    """The worst of ten seeds, or of a measured trace in dBm and in milliwatts."""

    params = ([*SIMULATED, *FILES], [1, 16])
    param_names = ("series", "AR order")
    unit = "ratio"

    def setup(self, series, order):
        cases = (
            [{"seed": seed} for seed in SEEDS]
            if series in SIMULATED
            else [{}, {"convert": db_to_linear}]
        )
        base = ARIMA((order, 0, 0))
        splits = (load_split(series, **case) for case in cases)
        self.ratios = [
            compute_rmse(EMDForecaster(base), *split) / compute_rmse(base, *split)
            for split in splits
        ]

    def track_worst(self, series, order):
        return max(self.ratios)

    def track_best(self, series, order):
        return min(self.ratios)


class LongWindow:
    params = (["AR(30)", "AR(320)", "boosting"],)
    param_names = ("model",)
    unit = "RMSE"

    def setup(self, model):
        self.split = load_split("InSecTT", window=320)

    def track_rmse_on_periodic_interference(self, model):
        models = {"AR(30)": ARIMA((30, 0, 0)), "AR(320)": ARIMA((320, 0, 0)), "boosting": BOOSTING}
        return compute_rmse(models[model], *self.split)


class LSTMOnFast:
    """The worst of five seeds, with 6,000 slots to train and 20,000 held out."""

    params = ([1.0, 1e-13],)
    param_names = ("unit",)
    unit = "ratio"
    timeout = 1800

    def setup(self, unit):
        import_peer("skorch")

    def compute_max_rmse_ratio(self, unit, model, reference):
        def compute_test_rmse(forecaster, seed):
            power = unit * make_interference(select_size(26_000, 300), "fast", random_state=seed)
            return walk_forward(forecaster, power, train_size=select_size(6000, 200) - 128).rmse

        return max(
            compute_test_rmse(model(seed), seed) / compute_test_rmse(reference(seed), seed)
            for seed in SEEDS[:5]
        )

    def track_over_ar_16(self, unit):
        return self.compute_max_rmse_ratio(
            unit, lambda seed: LSTM(random_state=seed), lambda seed: ARIMA()
        )

    def track_emd_over_its_base(self, unit):
        return self.compute_max_rmse_ratio(
            unit,
            lambda seed: EMDForecaster(LSTM(), random_state=seed),
            lambda seed: LSTM(random_state=seed),
        )


class EndEffectMitigation:
    """The RMSE with each mitigation of end effects, relative to the same model without EMD.

    Training and test sets have up to 20,000 rows each. Every model reads 16 lags of a component.
    """

    params = (
        [*SIMULATED, *FILES],
        ["linear", "boosting"],
        ["sum", "joint"],
        ["mirrored", "forecast", "EEMD", "CEEMDAN"],
    )
    param_names = ("series", "model", "combination", "ends")
    unit = "ratio"

    def setup(self, series, model, combination, ends):
        if ends.isupper() and (model, combination) == ("boosting", "sum"):
            raise NotImplementedError("Omitted to limit the run time.")
        ensemble = (
            getattr(import_peer("PyEMD"), ends)(10, ext_EMD=FastSift()) if ends.isupper() else None
        )
        self.decomposer = EMDTransformer(decomposer=ensemble, random_state=0)
        (X, y), (X_test, y_test) = load_split(series)
        recent = slice(-TRAINING_SLOTS, None)
        next_rows = slice(TRAINING_SLOTS)
        self.split = (X[recent], y[recent]), (X_test[next_rows], y_test[next_rows])
        self.linear = ARIMA().fit(*self.split[0])
        self.n_ahead = 16 * (ends == "forecast")

    def decompose_windows(self, X):
        if self.n_ahead:
            X = np.hstack([X, forecast_ahead(self.linear, X, self.n_ahead)])
        self.decomposer.set_params(n_lags=16 + self.n_ahead)
        return self.decomposer.transform(X).reshape(len(X), 5, -1)[:, :, :16]

    def track_rmse_over_no_emd(self, series, model, combination, ends):
        (X, y), (X_test, y_test) = self.split
        base = ARIMA() if model == "linear" else BOOSTING
        components = self.decompose_windows(X)
        test_components = self.decompose_windows(X_test)
        if combination == "sum":
            targets = self.decompose_windows(np.column_stack([X[:, 1:], y]))[:, :, -1]
            fits = (clone(base).fit(components[:, k], targets[:, k]) for k in range(5))
            forecast = sum(fit.predict(test_components[:, k]) for k, fit in enumerate(fits))
        elif model == "linear":
            errors = y - self.linear.predict(X)
            ridge = RidgeCV(y.var() * np.logspace(0, 5, 6)).fit(
                components.reshape(len(X), -1), errors
            )
            forecast = self.linear.predict(X_test) + ridge.predict(test_components.reshape(-1, 80))
        else:
            fit = clone(base).fit(np.hstack([X[:, -16:], components.reshape(-1, 80)]), y)
            forecast = fit.predict(np.hstack([X_test[:, -16:], test_components.reshape(-1, 80)]))
        baseline_rmse = compute_rmse(base, (X[:, -16:], y), (X_test[:, -16:], y_test))
        return root_mean_squared_error(y_test, forecast) / baseline_rmse


class ARIMAForecast:
    params = (SCENARIOS, [(8, 0, 0), (1, 0, 1), (2, 1, 2)])
    param_names = ("scenario", "order")
    unit = "ratio"

    def setup(self, scenario, order):
        self.reference = import_peer("statsmodels.tsa.arima.model").ARIMA

    def track_rmse_over_statsmodels(self, scenario, order):
        power, training, held_out = split_windows(scenario, 20_000, 128, SEEDS[0])
        with warnings.catch_warnings(action="ignore"):
            fitted = self.reference(power[:TRAINING_SLOTS], order=order).fit().apply(power)
        reference = root_mean_squared_error(held_out[1], fitted.fittedvalues[TRAINING_SLOTS:])
        return compute_rmse(ARIMA(order), training, held_out) / reference
