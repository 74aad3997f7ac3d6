"""Speed comparisons of the forecasters with other libraries, on equal work with equal results."""

import warnings
from itertools import cycle
from time import perf_counter

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_allclose
from sklearn.metrics import root_mean_squared_error

from sksurvurc import ARIMA, LSTM, EMDForecaster, EMDTransformer, FBLResourceAllocator
from sksurvurc.datasets import make_interference
from sksurvurc.forecasting import walk_forward
from sksurvurc.traces import make_windows

from .allocation_accuracy import SCENARIOS, SEEDS
from .peers import decompose_with_emd_signal, import_peer, measure_speedup, measure_verified_speedup
from .scale import select_size


class ARMASpeedup:
    """ARIMA(2, 1, 2) on 1e4 samples. Our in-sample error must be within 1% of the peer's."""

    params = (SCENARIOS, [128, 256])
    param_names = ("scenario", "window")
    unit = "times faster"

    def setup(self, scenario, window):
        self.reference = import_peer("statsforecast.models").ARIMA

    def track_speedup(self, scenario, window):
        power = make_interference(10_000, scenario, random_state=SEEDS[0])
        jobs = {
            "sksurvurc": lambda: ARIMA((2, 1, 2)).fit(*make_windows(power, window)),
            "statsforecast": lambda: self.reference((2, 1, 2)).fit(power),
        }
        with warnings.catch_warnings(action="ignore"):
            sksurvurc_forecast = jobs["sksurvurc"]().predict(make_windows(power, window)[0])
            statsforecast_forecast = jobs["statsforecast"]().predict_in_sample()["fitted"][window:]
            assert np.std(power[window:] - sksurvurc_forecast) < 1.01 * np.std(
                power[window:] - statsforecast_forecast
            )
            return measure_speedup(jobs)


class BackTestSpeedup:
    """The paper's EMD-ARIMA on 1,000 slots: windows of 128, four IMFs at ten sifts, AR(8).

    The peer sifts each window once, and fits with OLS, the fastest method in statsmodels.
    Our cache is off, because the timer repeats the job.
    """

    params = ([None, 20, 1],)
    param_names = ("refit_every",)
    unit = "times faster"

    def setup(self, refit_every):
        self.emd = import_peer("PyEMD").EMD(FIXE=10)
        self.ols = import_peer("statsmodels.api").OLS

    def track_speedup(self, refit_every):
        power = make_interference(select_size(1000, 190), random_state=SEEDS[0])
        n_train = select_size(700, 50)
        model = EMDForecaster(ARIMA((8, 0, 0)), n_sifts=10, combine="sum", cache_size=0)

        def run_sksurvurc():
            return walk_forward(model, power, train_size=n_train, refit_every=refit_every).rmse

        def run_peers():
            windows = sliding_window_view(power, 128)
            components = np.array(
                [
                    window.std() * decompose_with_emd_signal(self.emd, window / window.std())
                    for window in windows
                ]
            )
            inputs = np.concatenate(
                [components[:-1, :, -8:], np.ones((len(components) - 1, 5, 1))], axis=2
            )
            forecast = np.zeros(len(inputs))
            stride = refit_every or len(inputs)
            for start in range(n_train, len(inputs), stride):
                for k in range(5):
                    fit = self.ols(components[1 : start + 1, k, -1], inputs[:start, k]).fit()
                    forecast[start : start + stride] += fit.predict(
                        inputs[start : start + stride, k]
                    )
            return np.sqrt(np.mean((forecast - power[128:])[n_train:] ** 2))

        # On few rows, the two treat nearly collinear lags differently.
        jobs = {"sksurvurc": run_sksurvurc, "peers": run_peers}
        tolerance = select_size(0.03, 0.2)
        return measure_verified_speedup(jobs, rounds=3, rtol=tolerance)


class EnsembleSpeedup:
    """Four IMFs of one window of 128, at 100 trials of ten sifts, on one core."""

    params = (["EEMD", "CEEMDAN"],)
    param_names = ("decomposer",)
    unit = "times faster"

    def setup(self, name):
        self.ensemble_class = getattr(import_peer("PyEMD"), name)

    def track_speedup(self, name):
        window = make_interference(128, random_state=SEEDS[0])
        window = (window - window.mean()) / window.std()

        def run_emd_signal():
            reference = self.ensemble_class(parallel=False, FIXE=10)
            reference.noise_seed(0)
            return reference(window, max_imf=4)

        transformer = EMDTransformer(n_sifts=10, decomposer=name)
        jobs = {"sksurvurc": lambda: transformer.decompose(window), "EMD-signal": run_emd_signal}
        # The libraries differ on trials with fewer IMFs, which affects only the slow IMFs.
        assert_allclose(*(job()[:2] for job in jobs.values()), atol=1e-6)
        return measure_speedup(jobs, rounds=3)


class LSTMSpeedup:
    """The time to reach an RMSE that both reach, on 6,000 slots of the fast scenario.

    The peer is two layers of 100 units in skorch, on standardised windows of 32, with Adam's
    default learning rate and skorch's other defaults. It is timed to the first epoch that reaches
    the target RMSE, which requires the held-out slots. Ours is timed over a complete fit, with the
    smallest `max_epochs` that reaches it.
    """

    unit = "times faster"
    timeout = 1800

    def setup(self):
        self.torch = import_peer("torch")
        self.skorch = import_peer("skorch")

    def iter_skorch_progress(self, training, held_out):
        torch = self.torch
        X, y = training
        mean = y.mean()
        scale = y.std()

        class Network(torch.nn.Module):
            def __init__(self):
                super().__init__()
                self.recurrent = torch.nn.LSTM(1, 100, num_layers=2, batch_first=True)
                self.output = torch.nn.Linear(100, 1)

            def forward(self, lags):
                return self.output(self.recurrent(lags[..., None])[0][:, -1])

        def standardize(power):
            return np.float32((power - mean) / scale)

        torch.manual_seed(0)
        options = {"optimizer": torch.optim.Adam, "lr": 1e-3, "max_epochs": 1, "verbose": 0}
        net = self.skorch.NeuralNetRegressor(Network, **options).initialize()
        seconds = 0
        for _ in range(select_size(40, 1)):
            start = perf_counter()
            net.partial_fit(standardize(X), standardize(y[:, None]))
            seconds += perf_counter() - start
            forecast = mean + scale * net.predict(standardize(held_out[0]))[:, 0]
            yield seconds, root_mean_squared_error(held_out[1], forecast)

    def iter_sksurvurc_progress(self, training, held_out):
        LSTM(max_epochs=1).fit(training[0][:10], training[1][:10])
        for max_epochs in select_size([1, 2, 3, 4, 6, 8, 12, 16, 24, 100], [1]):
            start = perf_counter()
            model = LSTM(max_epochs=max_epochs, random_state=0).fit(*training)
            seconds = perf_counter() - start
            yield seconds, root_mean_squared_error(held_out[1], model.predict(held_out[0]))

    def track_speedup(self):
        power = make_interference(select_size(10_000, 500), "fast", random_state=SEEDS[0])
        data = [make_windows(part, 32) for part in np.split(power, [select_size(6000, 300)])]
        runs = (
            np.array([*self.iter_skorch_progress(*data)]),
            np.array([*self.iter_sksurvurc_progress(*data)]),
        )
        # The target is 1% above the larger of the two minimum RMSEs.
        target_rmse = 1.01 * max(run[:, 1].min() for run in runs)
        skorch_seconds, sksurvurc_seconds = (run[run[:, 1] <= target_rmse, 0].min() for run in runs)
        return skorch_seconds / sksurvurc_seconds


class LSTMStep:
    """A complete stream step, against one float32 pass of ``torch.nn.LSTM(1, 32)`` on 32 slots."""

    params = (["LSTM", "EMD-LSTM"],)
    param_names = ("forecaster",)
    unit = "times faster"

    def setup(self, name):
        self.torch = import_peer("torch")
        _ = import_peer("skorch")

    def track_speedup(self, name):
        torch = self.torch
        lstm = LSTM(max_epochs=1, random_state=0)
        torch.set_num_threads(1)
        forecaster = lstm if name == "LSTM" else EMDForecaster(lstm, combine="sum")
        power = make_interference(select_size(10_000, 1000), random_state=SEEDS[0])
        stream = FBLResourceAllocator(forecaster).fit(*make_windows(power, 128)).stream(power)
        reports = cycle(power.tolist())
        network = torch.nn.LSTM(1, 32)
        samples = torch.ones(32, 1, 1)
        jobs = {"sksurvurc": lambda: stream.step(next(reports)), "torch": lambda: network(samples)}
        with torch.inference_mode():
            return measure_speedup(jobs)


class ManyWindowsSpeedup:
    """Four IMFs at ten sifts of 20,000 standardised windows of 256, in one call on one thread."""

    unit = "times faster"

    def setup(self):
        self.emd = import_peer("modewise").emd

    def track_speedup(self):
        rows = make_interference(256 * select_size(20_000, 10), random_state=0).reshape(-1, 256)
        rows = (rows - rows.mean(axis=1, keepdims=True)) / rows.std(axis=1, keepdims=True)
        transformer = EMDTransformer(n_imfs=4, n_sifts=10)

        def run_modewise(rows):
            return self.emd(rows, 1.0, stop="fixed", siftings=10, max_imfs=4).modes

        # modewise returns the residue first.
        expected = np.concatenate(
            [run_modewise(row[None])[::-1].reshape(1, -1) for row in rows[:10]]
        )
        assert_allclose(transformer.transform(rows[:10]), expected, rtol=0, atol=1e-8)
        jobs = {
            "sksurvurc": lambda: transformer.transform(rows),
            "modewise": lambda: run_modewise(rows),
        }
        return measure_speedup(jobs, rounds=3)
