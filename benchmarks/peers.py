"""Speed comparisons with other libraries, on equal work whose results are checked to agree."""

from copy import deepcopy
from functools import partial
from importlib import import_module
from timeit import Timer

import numpy as np
import pandas as pd
from numpy.testing import assert_allclose
from scipy.optimize import brentq
from scipy.stats import CensoredData, weibull_min

from sksurvurc import ARIMA, EMDTransformer, HybridSurvivalEstimator, WeibullSurvivalEstimator
from sksurvurc.datasets import make_fading, make_interference
from sksurvurc.traces import make_target, make_windows

from .scale import select_size


def import_peer(module):
    try:
        return import_module(module)
    except ImportError as error:
        # asv shows this exception, raised in setup, as a skipped benchmark.
        raise NotImplementedError(f"{module} is not installed") from error


def measure_speedup(jobs, rounds=5):
    """Return the fastest peer's time divided by ours. Interleaved runs see the same load."""
    timers = {library: Timer(job) for library, job in jobs.items()}
    call_counts = {
        library: select_size(timer.autorange, lambda: [1])()[0] for library, timer in timers.items()
    }
    seconds = {library: [] for library in jobs}
    for _ in range(select_size(rounds, 1)):
        for library, timer in timers.items():
            seconds[library].append(timer.timeit(call_counts[library]) / call_counts[library])
    sksurvurc_seconds = np.median(seconds.pop("sksurvurc"))
    return min(map(np.median, seconds.values())) / sksurvurc_seconds


def simulate_censored_weibull(n_durations, coef=()):
    rng = np.random.default_rng(n_durations)
    lifetime = rng.weibull(0.9, n_durations)
    censoring_time = 2.5 * rng.weibull(0.9, n_durations)
    X = rng.normal(size=(n_durations, len(coef)))
    lifetime *= np.exp(X @ coef)
    return X, np.minimum(lifetime, censoring_time), lifetime <= censoring_time


def build_weibull_jobs(n_durations):
    """Fit scale and shape to two arrays, 30% censored. Our time includes input validation."""
    surpyval = import_peer("surpyval")
    _, time, event = simulate_censored_weibull(n_durations)

    def run_sksurvurc():
        model = WeibullSurvivalEstimator().fit(make_target(time, event))
        return model.scale_, model.shape_

    def run_scipy():
        shape, _, scale = weibull_min.fit(CensoredData.right_censored(time, ~event), floc=0)
        return scale, shape

    return {
        "sksurvurc": run_sksurvurc,
        "scipy": run_scipy,
        "surpyval": lambda: surpyval.Weibull.fit(time, c=(~event).astype(int)).params,
    }


def build_interval_jobs(n_durations, method):
    """The 95% likelihood-ratio bounds on tau* at epsilon 1e-3, from a fitted model."""
    _, time, event = simulate_censored_weibull(n_durations)
    model = WeibullSurvivalEstimator().fit(make_target(time, event))
    fitted = import_peer("surpyval").Weibull.fit(time, c=(~event).astype(int))
    tau = fitted.qf(1e-3)

    # surpyval caches intermediate results on the model, so each call gets an unused copy.
    def invert_confidence_band():
        reference = deepcopy(fitted)

        def compute_log_ratio(time, bound_index):
            return np.log(np.ravel(reference.cb(time, on="ff", method="lr"))[bound_index] / 1e-3)

        return brentq(compute_log_ratio, tau / 10, tau, 1, rtol=1e-4), brentq(
            compute_log_ratio, tau, tau * 10, 0, rtol=1e-4
        )

    def compute_quantile_bounds():
        return np.ravel(deepcopy(fitted).quantile_cb(1e-3, method="lr"))

    methods = {"cb, inverted": invert_confidence_band, "quantile_cb": compute_quantile_bounds}
    return {"sksurvurc": model.reliable_duration_interval, "surpyval": methods[method]}


def build_covariate_jobs(n_durations):
    """The coefficients of five covariates, with 30% censored."""
    fitter = import_peer("lifelines").WeibullAFTFitter()
    X, time, event = simulate_censored_weibull(n_durations, coef=[0.5, -0.3, 0.2, 0.1, 0])
    frame = pd.DataFrame(X, columns=list("abcde")).assign(time=time, event=event)
    return {
        "sksurvurc": lambda: WeibullSurvivalEstimator().fit(X, make_target(time, event)).coef_,
        "lifelines": lambda: fitter.fit(frame, "time", "event").params_["lambda_"][list("abcde")],
    }


def build_spline_jobs(n_durations):
    """Fit a smooth hazard, 30% censored, and return its quartiles. lifelines uses five knots."""
    lifelines = import_peer("lifelines")
    levels = np.array([0.25, 0.5, 0.75])
    _, time, event = simulate_censored_weibull(n_durations)
    fitter = lifelines.SplineFitter(np.quantile(time[event], np.linspace(0.05, 0.95, 5)))
    return {
        "sksurvurc": lambda: (
            HybridSurvivalEstimator()
            .fit(make_target(time, event))
            .reliable_duration(epsilon=levels)
        ),
        "lifelines": lambda: list(map(fitter.fit(time, event).percentile, 1 - levels)),
    }


def decompose_with_emd_signal(emd, row):
    emd.emd(row, max_imf=4)
    imfs, residue = emd.get_imfs_and_residue()
    return np.vstack([imfs, np.zeros((4 - len(imfs), len(row))), residue])


def make_modewise_sift():
    emd = import_peer("modewise").emd
    # modewise returns the residue first.
    return lambda row: (
        emd(row[None], 1.0, stop="fixed", siftings=10, max_imfs=4).modes[::-1].squeeze()
    )


def make_emd_signal_sift():
    return partial(decompose_with_emd_signal, import_peer("PyEMD").EMD(FIXE=10))


def build_sift_jobs(n_samples, library):
    """Four IMFs at ten sifts each, one call for each standardised window."""
    reference = {"modewise": make_modewise_sift, "EMD-signal": make_emd_signal_sift}[library]()
    # Many short windows, so that the branch predictor cannot memorize one window.
    rows = make_interference(max(n_samples, 8192), random_state=0).reshape(-1, n_samples)
    rows = (rows - rows.mean(axis=1, keepdims=True)) / rows.std(axis=1, keepdims=True)
    transformer = EMDTransformer(n_imfs=4, n_sifts=10)

    return {
        "sksurvurc": lambda: [transformer.decompose(row) for row in rows],
        library: lambda: [reference(row) for row in rows],
    }


def build_autoregression_jobs(n_samples):
    """The coefficients of ARIMA(30, 1, 0)."""
    auto_reg = import_peer("statsmodels.tsa.ar_model").AutoReg
    power = make_interference(n_samples, random_state=0)
    return {
        "sksurvurc": lambda: ARIMA((30, 1, 0)).fit(*make_windows(power, 31)).ar_,
        "statsmodels": lambda: auto_reg(np.diff(power), 30, trend="n").fit().params,
    }


def measure_verified_speedup(jobs, rounds=5, **tolerance):
    expected = jobs["sksurvurc"]()
    for library, job in jobs.items():
        assert_allclose(job(), expected, err_msg=library, **tolerance)
    return measure_speedup(jobs, rounds)


class WeibullFit:
    params = ([10_000, 1_000_000], ["sksurvurc", "scipy", "surpyval"])
    param_names = ("durations", "library")

    def setup(self, n_durations, library):
        self.job = build_weibull_jobs(n_durations)[library]

    def time_fit(self, n_durations, library):
        self.job()


class WeibullSpeedup:
    params = (100, 10_000, 1_000_000)
    param_names = ("durations",)
    unit = "times faster"

    def setup(self, n_durations):
        self.jobs = build_weibull_jobs(n_durations)

    def track_speedup(self, n_durations):
        return measure_verified_speedup(self.jobs, rtol=1e-3)


class IntervalSpeedup:
    # Below about 170 failures, our bounds have a small-sample correction that surpyval lacks.
    params = ([1000, 10_000], ["cb, inverted", "quantile_cb"])
    param_names = ("durations", "surpyval")
    unit = "times faster"

    def setup(self, n_durations, method):
        self.jobs = build_interval_jobs(n_durations, method)

    def track_speedup(self, n_durations, method):
        return measure_verified_speedup(self.jobs, rtol=1e-3)


class CovariateSpeedup:
    params = (1000, 100_000)
    param_names = ("durations",)
    unit = "times faster"

    def setup(self, n_durations):
        self.jobs = build_covariate_jobs(n_durations)

    def track_speedup(self, n_durations):
        return measure_verified_speedup(self.jobs, atol=1e-3)


class HybridSpeedup:
    params = (1000, 10_000)
    param_names = ("durations",)
    unit = "times faster"

    def setup(self, n_durations):
        self.jobs = build_spline_jobs(n_durations)

    def track_speedup(self, n_durations):
        return measure_verified_speedup(self.jobs, rtol=0.1)


class Sift:
    params = ("sksurvurc", "EMD-signal")
    param_names = ("library",)

    def setup(self, library):
        self.job = build_sift_jobs(256, "EMD-signal")[library]
        self.job()

    def time_32_windows_of_256(self, library):
        self.job()


class SiftSpeedup:
    params = ([256, 100_000], ["modewise", "EMD-signal"])
    param_names = ("samples", "peer")
    unit = "times faster"

    def setup(self, n_samples, library):
        self.jobs = build_sift_jobs(n_samples, library)

    def track_speedup(self, n_samples, library):
        return measure_verified_speedup(self.jobs, rtol=0, atol=1e-8)


class AutoregressionSpeedup:
    params = (10_000, 100_000)
    param_names = ("samples",)
    unit = "times faster"

    def setup(self, n_samples):
        self.jobs = build_autoregression_jobs(n_samples)

    def track_speedup(self, n_samples):
        return measure_verified_speedup(self.jobs, rtol=0, atol=1e-8)


def simulate_sum_of_sinusoids(n_samples, cycles_per_sample):
    rng = np.random.default_rng(0)
    shifts = 2 * np.pi * cycles_per_sample * np.cos(np.pi * (np.arange(20) + 0.25) / 20)
    time = np.arange(n_samples)
    gain = np.zeros(n_samples, complex)
    for shift, phase in zip(shifts, rng.uniform(0, 2 * np.pi, 20), strict=True):
        gain += np.exp(1j * (shift * time + phase))
    return 10 * np.log10((gain.real**2 + gain.imag**2) / 20)


class FadingSpeedup:
    """Slow fading, in decibels. The outage probabilities and level crossing rates must agree."""

    params = (1_000_000, 10_000_000)
    param_names = ("samples",)
    unit = "times faster"

    def track_speedup(self, n_samples):
        jobs = {
            "sksurvurc": lambda: make_fading(n_samples, random_state=0),
            "NumPy": lambda: simulate_sum_of_sinusoids(n_samples, 2 / 4000),
        }
        outages = [job() < -8 for job in jobs.values()]
        assert_allclose(
            *([is_down.mean(), np.diff(is_down).mean()] for is_down in outages), rtol=0.15
        )
        return measure_speedup(jobs, rounds=1)
