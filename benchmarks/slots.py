"""One slot of a running link, from the report to the channel uses."""

import warnings
from itertools import cycle
from time import perf_counter_ns

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_allclose

from sksurvurc import (
    ARIMA,
    LSTM,
    EMDForecaster,
    FBLResourceAllocator,
    IIRForecaster,
    LastValueForecaster,
    LinkAdapter,
    MarkovChainForecaster,
)
from sksurvurc.datasets import make_interference, make_sinr_db
from sksurvurc.nr import NRCode
from sksurvurc.traces import make_windows

from .allocation_accuracy import MEASURED_LINK, SEEDS, TRAINING_SLOTS, load_measured_power
from .peers import decompose_with_emd_signal, import_peer, measure_speedup
from .sionna_olla import create_olla_step

FORECASTERS = {
    "default": None,
    "default, bursty": None,
    "ARIMA": ARIMA(),
    "ARIMA(2,1,2)": ARIMA((2, 1, 2)),
    "last value": LastValueForecaster(),
    "IIR": IIRForecaster(),
    "Markov": MarkovChainForecaster(),
    "EMD-ARIMA": EMDForecaster(combine="sum"),
    "LSTM": LSTM(max_epochs=1),
    "EMD-LSTM": EMDForecaster(LSTM(max_epochs=1), combine="sum"),
}


def create_stream(allocator, power, window=128):
    """Return a stream trained on the start of `power`, and the reports that follow."""
    training = power[:TRAINING_SLOTS]
    stream = allocator.fit(*make_windows(training, window)).stream(training)
    return stream, power[TRAINING_SLOTS:].tolist()


class Latency:
    """20,000 steps on the fast scenario, or on meyer-heavy with windows of 320 where bursty."""

    params = (list(FORECASTERS), [50, 99.9])
    param_names = ("forecaster", "percentile")
    unit = "microseconds"

    def setup(self, name, percentile):
        if "LSTM" in name:
            import_peer("skorch")
        if "bursty" in name:
            allocator = FBLResourceAllocator(target_error=1e-3, **MEASURED_LINK)
            self.stream, self.reports = create_stream(
                allocator, load_measured_power("meyer-heavy"), 320
            )
        else:
            power = make_interference(2 * TRAINING_SLOTS, random_state=SEEDS[0])
            self.stream, self.reports = create_stream(
                FBLResourceAllocator(FORECASTERS[name]), power
            )

    def track_step(self, name, percentile):
        nanoseconds = []
        for report in self.reports[:20_000]:
            start = perf_counter_ns()
            self.stream.step(report)
            nanoseconds.append(perf_counter_ns() - start)
        return np.percentile(nanoseconds, percentile) / 1000


class StepSpeedup:
    """A complete step against a peer's forecast alone, from the latest 128 slots."""

    params = ([(1, 0, 0), (16, 0, 0), (2, 1, 2)],)
    param_names = ("order",)
    unit = "times faster"

    def setup(self, order):
        self.reference = import_peer("statsforecast.models").ARIMA

    def track_over_statsforecast(self, order):
        power = make_interference(10 * TRAINING_SLOTS, random_state=SEEDS[0])
        allocator = FBLResourceAllocator(ARIMA(order))
        stream, reports = create_stream(allocator, power)
        with warnings.catch_warnings(action="ignore"):
            fitted = self.reference(order).fit(power[:TRAINING_SLOTS])
        windows = sliding_window_view(power[TRAINING_SLOTS:], 128)
        expected = [fitted.forward(window, h=1)["mean"][0] for window in windows[:100]]
        assert_allclose(
            allocator.forecaster_.predict(windows[:100]), expected, atol=0.1 * power.std()
        )
        reports = cycle(reports)
        windows = cycle(windows)
        return measure_speedup(
            {
                "sksurvurc": lambda: stream.step(next(reports)),
                "statsforecast": lambda: fitted.forward(next(windows), h=1),
            }
        )


class EMDStepSpeedup:
    """Four IMFs at ten sifts and AR(8). The peer forecasts by OLS, statsmodels' quickest way."""

    unit = "times faster"

    def setup(self):
        self.emd = import_peer("PyEMD").EMD(FIXE=10)
        self.ols = import_peer("statsmodels.api").OLS

    def track_over_emd_signal_and_statsmodels(self):
        power = make_interference(10 * TRAINING_SLOTS, random_state=SEEDS[0])
        allocator = FBLResourceAllocator(EMDForecaster(ARIMA((8, 0, 0)), n_sifts=10, combine="sum"))
        stream, reports = create_stream(allocator, power)
        # The peer's models are fitted to our models' forecasts, so that the two must agree.
        lags = np.random.default_rng(0).normal(size=(100, 8))
        fits = [
            self.ols(model.predict(lags), np.column_stack([lags, np.ones(100)])).fit()
            for model in allocator.forecaster_.estimators_
        ]

        def predict_with_peers(window):
            components = window.std() * decompose_with_emd_signal(self.emd, window / window.std())
            pairs = zip(fits, components, strict=True)
            return sum(fit.predict(np.append(component[-8:], 1))[0] for fit, component in pairs)

        windows = sliding_window_view(power[TRAINING_SLOTS:], 128)[::100]
        actual = allocator.forecaster_.predict(windows[:20])
        assert_allclose(actual, list(map(predict_with_peers, windows[:20])), atol=1e-5)
        reports = cycle(reports)
        windows = cycle(windows)
        return measure_speedup(
            {
                "sksurvurc": lambda: stream.step(next(reports)),
                "peers": lambda: predict_with_peers(next(windows)),
            }
        )


class AttemptsStep:
    """A step with two attempts, over one with one."""

    unit = "times as long"

    def track_two_over_one(self):
        power = make_interference(10 * TRAINING_SLOTS, random_state=SEEDS[0])

        def create_step(max_attempts):
            allocator = FBLResourceAllocator(feedback_delay=3, max_attempts=max_attempts)
            stream, reports = create_stream(allocator, power)
            reports = cycle(reports)
            return lambda: stream.step(next(reports))

        return measure_speedup({"sksurvurc": create_step(1), "two attempts": create_step(2)})


class Cell:
    """A link adapter's step, with reports and acknowledgements for so many links."""

    params = ([1, 1000, 10_000],)
    param_names = ("links",)
    unit = "times faster"

    def setup(self, link_count):
        sinr_db = make_sinr_db(TRAINING_SLOTS + 200 * link_count, "factory", random_state=SEEDS[0])
        adapter = LinkAdapter(NRCode()).fit(*make_windows(sinr_db[:TRAINING_SLOTS].round(), 32))
        reports = sinr_db[TRAINING_SLOTS:].round().reshape(link_count, 200)
        stream = adapter.stream(reports if link_count > 1 else reports[0])
        slots = cycle(reports.T.copy() if link_count > 1 else reports[0].tolist())
        acks = np.ones(link_count, bool) if link_count > 1 else True
        self.step = lambda: stream.step(next(slots), acks)

    def time_step(self, link_count):
        self.step()

    def track_over_sionna(self, link_count):
        return measure_speedup({"sksurvurc": self.step, "Sionna": create_olla_step(link_count)})
