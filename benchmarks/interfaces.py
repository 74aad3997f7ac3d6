"""Time and memory of each feature, at a typical size and at ten times that."""

from functools import partial
from io import BytesIO

import numpy as np
from matplotlib.figure import Figure
from numpy.testing import assert_array_equal
from sklearn.model_selection import GridSearchCV, TimeSeriesSplit
from sklearn.pipeline import make_pipeline

from sksurvurc import (
    ARIMA,
    LSTM,
    DurationExtractor,
    EMDForecaster,
    EMDTransformer,
    FBLResourceAllocator,
    HybridSurvivalEstimator,
    IIRForecaster,
    MarkovChainForecaster,
    MLPConditionalFailureRegressor,
    WeibullSurvivalEstimator,
)
from sksurvurc.datasets import iter_fading, iter_interference, make_fading, make_interference
from sksurvurc.forecasting import walk_forward
from sksurvurc.forecasting._emd import _cache
from sksurvurc.metrics import blocking_f1_scorer, rmse_scorer
from sksurvurc.plotting import TraceDisplay
from sksurvurc.survival import threshold_sweep
from sksurvurc.traces import make_target, make_windows

from .peers import import_peer, measure_speedup, simulate_censored_weibull
from .scale import select_size

MODELS = {
    "ARIMA": ARIMA(),
    "ARIMA(2,1,2)": ARIMA((2, 1, 2)),
    "EMDForecaster": EMDForecaster(),
    "EMD search": GridSearchCV(
        EMDForecaster(),
        {"base__order": [(p, 0, 0) for p in range(2, 18, 2)]},
        scoring=rmse_scorer,
        cv=TimeSeriesSplit(3),
    ),
    "IIR": IIRForecaster(),
    "Markov": MarkovChainForecaster(),
    "allocator": FBLResourceAllocator(),
    "AR search": GridSearchCV(
        ARIMA(), {"order": [(4, 0, 0), (16, 0, 0)]}, scoring=rmse_scorer, cv=TimeSeriesSplit(3)
    ),
}


class Windows:
    params = (list(MODELS), [20_000, 200_000])
    param_names = ("model", "slots")

    def setup(self, model, n_slots):
        self.X, self.y = make_windows(make_interference(n_slots, random_state=0), window=128)
        EMDTransformer().decompose(self.y[:100])
        if model == "allocator":
            MODELS[model].fit(self.X[:100], self.y[:100]).predict(self.X[:1])

    def time_fit_predict(self, model, n_slots):
        # The timer repeats this call, so the cache is cleared to measure a first call.
        _cache._CACHES.clear()
        MODELS[model].fit(self.X, self.y).predict(self.X)

    def peakmem_fit_predict(self, model, n_slots):
        self.time_fit_predict(model, n_slots)


class Allocator:
    params = (["fast", "bursty"], select_size([100_000, 1_000_000], [1000]))
    param_names = ("trace", "slots")

    def setup(self, trace, n_slots):
        power = make_interference(n_slots, random_state=0)
        if trace == "bursty":
            power *= np.repeat(
                1 + 100 * (np.random.default_rng(0).random(n_slots // 10) < 0.05), 10
            )
        self.X, self.y = make_windows(power, window=128)
        self.allocator = FBLResourceAllocator(target_error=1e-3).fit(self.X, self.y)

    def time_fit(self, trace, n_slots):
        self.allocator.fit(self.X, self.y)

    def time_predict(self, trace, n_slots):
        self.allocator.predict(self.X)

    def time_predict_online(self, trace, n_slots):
        self.allocator.predict_online(self.X, self.y)

    def time_predict_varying_signal(self, trace, n_slots):
        self.allocator.predict(self.X, signal_power=100 + self.X[:, 0])

    def peakmem_fit_evaluate(self, trace, n_slots):
        self.allocator.fit(self.X, self.y).evaluate(self.X, self.y, online=True)


class LSTMTraining:
    params = (["LSTM", "EMD", "EMD, 2 threads"], select_size([6000, 60_000], [200]))
    param_names = ("model", "slots")
    number = 1
    repeat = 1
    rounds = 1
    warmup_time = 0
    timeout = 1800

    def setup(self, model, n_slots):
        import_peer("skorch")
        self.X, self.y = make_windows(make_interference(n_slots, random_state=0), window=128)
        EMDForecaster(LSTM(max_epochs=1)).fit(self.X[:10], self.y[:10])

    def time_fit(self, model, n_slots):
        lstm = LSTM(random_state=0)
        n_jobs = 2 if "threads" in model else 1
        (lstm if model == "LSTM" else EMDForecaster(lstm, n_jobs=n_jobs)).fit(self.X, self.y)


class MillionWindows:
    """1e6 windows of 256. More epochs would take longer, but no more memory."""

    models = (
        ARIMA(),
        ARIMA((2, 1, 2)),
        LSTM(max_epochs=2),
        EMDForecaster(),
        EMDForecaster(combine="sum"),
        EMDForecaster(ARIMA((2, 1, 2))),
        EMDForecaster(LSTM(max_epochs=2)),
    )
    params = (["AR", "ARMA", "LSTM", "EMD, AR", "EMD, AR, sum", "EMD, ARMA", "EMD, LSTM"],)
    timeout = 1800
    param_names = ("model",)

    def peakmem_fit_predict(self, name):
        X, y = make_windows(
            make_interference(select_size(1_000_256, 1000), random_state=0), window=256
        )
        self.models[self.params[0].index(name)].fit(X, y).predict(X)


class WalkForward:
    params = (["ARIMA", "EMD, sum", "LSTM"], [2000, 20_000])
    param_names = ("model", "training rows")
    number = 1
    warmup_time = 0

    def setup(self, model, n_rows):
        if model == "LSTM":
            import_peer("skorch")
        self.power = make_interference(n_rows + 1128, random_state=0)
        self.model = {
            "ARIMA": ARIMA(),
            "EMD, sum": EMDForecaster(combine="sum", cache_size=0),
            "LSTM": LSTM(max_epochs=1),
        }[model]
        walk_forward(self.model, self.power[:200])

    def time_1000_slots_with_updates(self, model, n_rows):
        walk_forward(self.model, self.power, train_size=n_rows, refit_every=1)


class Durations:
    params = (["Weibull", "hybrid", "MLP"], [0, 5], [10_000, 100_000])
    param_names = ("model", "covariates", "durations")

    def setup(self, model, n_covariates, n_durations):
        if model == "MLP":
            import_peer("skorch")
        X, time, event = simulate_censored_weibull(n_durations, coef=[0.3] * n_covariates)
        self.rows = X if n_covariates else None
        self.data = (X, make_target(time, event))[not n_covariates :]
        self.model = {
            "Weibull": WeibullSurvivalEstimator(),
            "hybrid": HybridSurvivalEstimator(),
            "MLP": MLPConditionalFailureRegressor(random_state=0),
        }[model].fit(*(array[:100] for array in self.data))

    def time_fit_predict(self, model, n_covariates, n_durations):
        self.model.fit(*self.data).predict(self.rows)

    def peakmem_fit_predict(self, model, n_covariates, n_durations):
        self.time_fit_predict(model, n_covariates, n_durations)


class IntervalForEachRow:
    params = (["Weibull", "hybrid"], [1000, 10_000, 100_000])
    param_names = ("model", "rows")

    def setup(self, model, n_rows):
        self.X, time, event = simulate_censored_weibull(n_rows, coef=[0.3] * 5)
        estimator_class = (
            WeibullSurvivalEstimator if model == "Weibull" else HybridSurvivalEstimator
        )
        self.model = estimator_class(elapsed=0.3).fit(self.X, make_target(time, event))

    def time_interval(self, model, n_rows):
        self.model.reliable_duration_interval(self.X)


class SiftRows:
    params = (1, 2)
    param_names = ("n_jobs",)

    def setup(self, n_jobs):
        self.X, _ = make_windows(make_interference(10_256, random_state=0), window=256)
        EMDTransformer().decompose(self.X[0])

    def time_10000_windows_of_256(self, n_jobs):
        EMDTransformer(n_sifts=10, n_lags=16, n_jobs=n_jobs).transform(self.X)


class SecondCore:
    unit = "times faster"

    def track_speedup(self):
        X, _ = make_windows(
            make_interference(select_size(20_256, 1000), random_state=0), window=256
        )
        two_threads, one_thread = (
            partial(EMDTransformer(n_lags=16, n_jobs=n).transform, X) for n in (2, 1)
        )
        assert_array_equal(two_threads(), one_thread())
        return measure_speedup({"sksurvurc": two_threads, "one core": one_thread})


class NestedSearch:
    """A search on two workers must take no longer when its estimator also requests every core."""

    params = (1, -1)
    param_names = ("n_jobs",)

    def setup(self, n_jobs):
        self.X, self.y = make_windows(
            make_interference(select_size(20_000, 300), random_state=0), 128
        )
        grid = {"n_imfs": [3, 4]}
        model = EMDForecaster(n_jobs=n_jobs, cache_size=0)
        self.search = GridSearchCV(model, grid, cv=TimeSeriesSplit(3), n_jobs=2, refit=False)
        self.time_search(n_jobs)

    def time_search(self, n_jobs):
        self.search.fit(self.X, self.y)


class Trace:
    params = (1_000_000, 10_000_000)
    param_names = ("samples",)

    def setup(self, n_samples):
        self.rss_db = make_fading(n_samples, random_state=0)
        self.pipeline = make_pipeline(
            DurationExtractor(sample_rate=4000), HybridSurvivalEstimator(epsilon=0.1)
        )

    def time_simulate(self, n_samples):
        make_fading(n_samples, random_state=0)

    def time_pipeline(self, n_samples):
        self.pipeline.fit(self.rss_db)

    def peakmem_pipeline(self, n_samples):
        self.time_pipeline(n_samples)

    def time_plot(self, n_samples):
        ax = Figure().subplots()
        TraceDisplay.from_trace(self.rss_db, -8, 4000, ax=ax).figure_.savefig(BytesIO())

    def time_sweep(self, n_samples):
        threshold_sweep(self.rss_db, [-8, -11, -14], sample_rate=4000)

    def time_search(self, n_samples):
        grid = {"durationextractor__hysteresis_db": [0, 1]}
        search = GridSearchCV(
            self.pipeline, grid, scoring=blocking_f1_scorer, cv=TimeSeriesSplit(3)
        )
        search.fit(self.rss_db)


class LongSimulation:
    def peakmem_1e8_fading_samples_in_one_array(self):
        make_fading(select_size(10**8, 1000), random_state=0)

    def peakmem_1e8_fading_samples_in_chunks(self):
        sum(chunk.sum() for chunk in iter_fading(select_size(10**8, 1000), random_state=0))

    def peakmem_1e8_interference_slots_in_chunks(self):
        sum(chunk.sum() for chunk in iter_interference(select_size(10**8, 1000), random_state=0))
