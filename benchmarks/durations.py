"""Accuracy and interval coverage of the survival models on held-out periods."""

from functools import partial
from importlib.util import find_spec
from itertools import cycle, product

import numpy as np
from numpy.testing import assert_allclose
from scipy.stats import gmean
from sklearn.base import clone

from sksurvurc import (
    GPRSurvivalBaseline,
    HybridSurvivalEstimator,
    LifelinesSurvivalEstimator,
    MLPConditionalFailureRegressor,
    WeibullSurvivalEstimator,
)
from sksurvurc.datasets import make_fading, make_level_db
from sksurvurc.metrics import blocking_f1_score, violation_rate
from sksurvurc.traces import link_durations, make_target

from .peers import import_peer, measure_speedup
from .scale import select_size

TRAINING_SET_COUNT = select_size(20, 1)
HELD_OUT_COUNT = select_size(1_000_000, 1000)
EPSILONS = [1e-2, 1e-3]
SIZES = select_size([100, 1000, 10_000], [100])
MODELS = {
    "hybrid": HybridSurvivalEstimator(),
    "Weibull": WeibullSurvivalEstimator(),
    "MLP": MLPConditionalFailureRegressor(random_state=0),
    "MLP, ecdf": MLPConditionalFailureRegressor(objective="ecdf", random_state=0),
    "Kaplan-Meier": LifelinesSurvivalEstimator(),
    "GPR": GPRSurvivalBaseline(),
}
REQUIRED_PACKAGES = {"MLP": "skorch", "MLP, ecdf": "skorch", "Kaplan-Meier": "lifelines"}
LAWS = {
    "fading": lambda rng, size: simulate_slow_fading(),
    "log-normal": lambda rng, size: rng.lognormal(0, 0.8, size),
    "bathtub": lambda rng, size: np.minimum(10 * rng.weibull(0.5, size), rng.weibull(4, size)),
    "two modes": lambda rng, size: rng.lognormal(
        np.log(rng.choice([0.1, 1], size, p=[0.4, 0.6])), 0.3
    ),
}


def simulate_slow_fading(run_count=71):
    """About 21,000 complete periods for each run."""
    sample_count, run_count = select_size((50_000_000, run_count), (5_000_000, 1))
    traces = (make_fading(sample_count, random_state=2000 + run) for run in range(run_count))
    runs = [link_durations(rss_db, -8, 4000) for rss_db in traces]
    return np.concatenate([run.time[run.event] for run in runs])


def split_durations(time, set_count, duration_count):
    """Training sets, and a million other durations."""
    training_count = set_count * duration_count
    assert len(time) >= training_count + HELD_OUT_COUNT
    return time[:training_count].reshape(set_count, duration_count), time[-HELD_OUT_COUNT:]


def apply_censoring(time, share):
    """Censor this share of the periods, at exponential times."""
    cutoff = np.random.default_rng(time.view(np.uint32)[:8]).exponential(size=len(time))
    cutoff *= np.quantile(time / cutoff, 1 - share)
    return make_target(np.minimum(time, cutoff), time <= cutoff)


def score_predictions(model, training_sets, held_out, elapsed):
    """Mean F1, and mean violations over epsilon, for each epsilon."""
    if isinstance(model, GPRSurvivalBaseline):
        # It predicts each period from the periods before it, which is slow.
        rows = held_out = held_out[:100_000]
    else:
        # Sorting once saves each metric from doing it.
        rows = None
        held_out = np.sort(held_out)
    scores = {epsilon: [] for epsilon in EPSILONS}
    for y in training_sets:
        fitted = clone(model).set_params(elapsed=elapsed).fit(y)
        taus = fitted.reliable_duration(rows, epsilon=np.reshape(EPSILONS, (-1, 1)))
        for epsilon, tau in zip(EPSILONS, np.squeeze(taus), strict=True):
            f1 = blocking_f1_score(held_out, tau, epsilon=epsilon, elapsed=elapsed)
            scores[epsilon].append((f1, violation_rate(held_out, tau, elapsed=elapsed) / epsilon))
    return {epsilon: np.mean(pairs, axis=0) for epsilon, pairs in scores.items()}


class SlowFading:
    params = (list(MODELS), [0.3, 0.01], SIZES, EPSILONS)
    param_names = ("model", "elapsed", "durations", "epsilon")
    unit = "ratio"

    def setup_cache(self):
        fading = simulate_slow_fading()
        return {
            (name, elapsed, size): score_predictions(
                model, *split_durations(fading, TRAINING_SET_COUNT, size), elapsed
            )
            for name, model in MODELS.items()
            if find_spec(REQUIRED_PACKAGES.get(name, "sklearn"))
            for elapsed in self.params[1]
            for size in SIZES
        }

    setup_cache.timeout = 3600

    def setup(self, scores, *settings):
        if settings[:-1] not in scores:
            raise NotImplementedError(f"{REQUIRED_PACKAGES[settings[0]]} is not installed")

    def track_f1(self, scores, *settings):
        return scores[settings[:-1]][settings[-1]][0]

    def track_violations_over_epsilon(self, scores, *settings):
        return scores[settings[:-1]][settings[-1]][1]


class HybridOnOtherLaws:
    params = (list(LAWS), [0, 0.3], [0, 0.25], SIZES, EPSILONS)
    param_names = ("law", "censored share", "share failed by elapsed", "durations", "epsilon")
    unit = "ratio"

    def setup_cache(self):
        scores = {}
        for law, simulate in LAWS.items():
            time = simulate(np.random.default_rng(2000), 2 * HELD_OUT_COUNT)
            for censored, failed, size in product(*self.params[1:4]):
                training_sets, held_out = split_durations(time, TRAINING_SET_COUNT, size)
                training_sets = [
                    apply_censoring(durations, censored) if censored else durations
                    for durations in training_sets
                ]
                elapsed = np.quantile(held_out, failed) if failed else 0
                scores[law, censored, failed, size] = score_predictions(
                    MODELS["hybrid"], training_sets, held_out, elapsed
                )
        return scores

    setup_cache.timeout = 3600
    track_f1 = SlowFading.track_f1
    track_violations_over_epsilon = SlowFading.track_violations_over_epsilon


def compute_coverage(model, training_sets, truth):
    intervals = [model.fit(y).reliable_duration_interval() for y in training_sets]
    return np.mean([lower <= truth <= upper for lower, upper in intervals])


class Coverage:
    """The share of 95% intervals that contain the true tau*."""

    params = ([0.3, 0.01], EPSILONS)
    param_names = ("elapsed", "epsilon")
    unit = "share"

    def setup_cache(self):
        return simulate_slow_fading()

    def track_weibull_on_100_weibull_durations(self, fading, elapsed, epsilon):
        training_sets = np.random.default_rng(2000).weibull(1.5, (select_size(4000, 1), 100))
        truth = (elapsed**1.5 - np.log1p(-epsilon)) ** (1 / 1.5) - elapsed
        return compute_coverage(WeibullSurvivalEstimator(epsilon, elapsed), training_sets, truth)

    def track_hybrid_on_1000_fading_durations(self, fading, elapsed, epsilon):
        training_sets, held_out = split_durations(fading, select_size(400, 1), 1000)
        truth = np.quantile(held_out[held_out > elapsed], epsilon) - elapsed
        return compute_coverage(HybridSurvivalEstimator(epsilon, elapsed), training_sets, truth)

    def track_mlp_on_1000_fading_durations(self, fading, elapsed, epsilon):
        import_peer("skorch")
        training_sets, held_out = split_durations(fading, *select_size((50, 1000), (1, 200)))
        truth = np.quantile(held_out[held_out > elapsed], epsilon) - elapsed
        model = MLPConditionalFailureRegressor(epsilon, elapsed, random_state=0)
        return compute_coverage(model, training_sets, truth)


class FewPeriods:
    """Intervals and estimates from a few periods, at elapsed 0 and at the median duration."""

    params = (["hybrid", "Weibull"], ["exponential", *LAWS], [3, 10, 30])
    param_names = ("model", "law", "durations")
    unit = "ratio"
    timeout = 600
    epsilons = np.array([0.1, 1e-2, 1e-3])

    def setup_cache(self):
        rng = np.random.default_rng(4000)
        samples = {law: simulate(rng, 2 * HELD_OUT_COUNT) for law, simulate in LAWS.items()}
        return samples | {"exponential": rng.exponential(size=2 * HELD_OUT_COUNT)}

    setup_cache.timeout = 3600

    def setup(self, samples, model_name, law, duration_count):
        training_sets, held_out = split_durations(samples[law], select_size(200, 1), duration_count)
        held_out = np.sort(held_out)
        failed_share = np.array([[0], [0.5]])
        elapsed = np.array([[0], [np.median(held_out)]])
        query = {"epsilon": self.epsilons, "elapsed": elapsed}
        models = [clone(MODELS[model_name]).fit(y) for y in training_sets]
        end_times = [elapsed + model.reliable_duration(**query) for model in models]
        end_share = held_out.searchsorted(end_times) / len(held_out)
        self.violation_rate = np.mean((end_share - failed_share) / (1 - failed_share), axis=0)
        intervals = [model.reliable_duration_interval(**query) for model in models]
        self.lower, self.upper = np.moveaxis(intervals, 1, 0)
        level = failed_share + (1 - failed_share) * self.epsilons
        self.truth = np.quantile(held_out, level) - elapsed

    def track_min_coverage(self, *params):
        return np.mean((self.lower <= self.truth) & (self.truth <= self.upper), axis=0).min()

    def track_max_violations_over_epsilon(self, *params):
        return (self.violation_rate / self.epsilons).max()

    def track_median_upper_over_lower(self, *params):
        """At epsilon 0.1 and elapsed 0."""
        return np.median(self.upper[:, 0, 0] / self.lower[:, 0, 0])


def simulate_five_minute_runs(channel, run_count):
    """The periods of each run, and the complete ones of all runs together."""
    seeds = range(3000, 3000 + select_size(run_count, 1))
    traces = (make_level_db(300_000, channel, random_state=seed) for seed in seeds)
    runs = [link_durations(level_db, -8, 1000) for level_db in traces]
    return runs, np.concatenate([run.time[run.event] for run in runs])


class HardChannels:
    """The hybrid after 0.1 s, fitted to each of 100 runs, against the periods of them all."""

    params = (["rayleigh", "shadowed", "held"], [0.1, 1e-2])
    param_names = ("channel", "epsilon")
    unit = "ratio"
    timeout = 600

    def setup(self, channel, epsilon):
        self.model = HybridSurvivalEstimator(epsilon, elapsed=0.1)
        self.runs, time = simulate_five_minute_runs(channel, 100)
        self.remaining = time[time > 0.1] - 0.1

    def track_coverage(self, channel, epsilon):
        return compute_coverage(self.model, self.runs, np.quantile(self.remaining, epsilon))

    def track_violations_over_epsilon(self, channel, epsilon):
        rates = [np.mean(self.remaining < self.model.fit(y).predict()) for y in self.runs]
        return np.mean(rates) / epsilon


class OnlineOnSlowFading:
    """The hybrid fits 1,000 periods and runs online over the next 5,000, twenty times."""

    params = ([0, 0.3], [0.1, 1e-2])
    param_names = ("elapsed", "epsilon")
    unit = "ratio"

    def setup_cache(self):
        set_count, size = select_size((20, 6000), (1, 1500))
        return simulate_slow_fading(6)[: set_count * size].reshape(set_count, size)

    setup_cache.timeout = 600

    def setup(self, sets, elapsed, epsilon):
        models = [HybridSurvivalEstimator(epsilon, elapsed).fit(time[:1000]) for time in sets]
        self.later = sets[:, 1000:]
        self.fixed = np.array([model.predict() for model in models])
        self.online = np.array(
            [model.predict_online(y) for model, y in zip(models, self.later, strict=True)]
        )

    def track_median_over_fixed(self, sets, elapsed, epsilon):
        return gmean(np.median(self.online, axis=1) / self.fixed)

    def track_violations_over_epsilon(self, sets, elapsed, epsilon):
        return violation_rate(self.later.ravel(), self.online.ravel(), elapsed=elapsed) / epsilon


class OnlineSpeedup:
    """Adaptive conformal inference as a plain loop on lifelines' Weibull fit, against ours.

    The two rules differ in detail, so they are checked to agree on the median prediction.
    """

    params = (["predict_online", "stream"], select_size([1000, 10_000], [1000]))
    param_names = ("interface", "periods")
    unit = "times faster"

    def track_speedup(self, interface, period_count):
        training, later = np.split(np.random.default_rng(0).weibull(1.5, 2 * period_count), 2)
        model = WeibullSurvivalEstimator(epsilon=0.1).fit(training)
        fitter = import_peer("lifelines").WeibullFitter().fit(training)

        def run_lifelines_loop():
            level = 0.1
            taus = []
            for time in later:
                taus.append(fitter.percentile(1 - min(max(level, 1e-9), 0.999)))
                level += 0.005 * (0.1 - (time < taus[-1]))
            return taus

        def run_stream():
            stream = model.stream()
            taus = []
            for time in later:
                taus.append(stream.promise())
                stream.update(time)
            return taus

        ours = run_stream if interface == "stream" else partial(model.predict_online, later)
        assert_allclose(np.median(ours()), np.median(run_lifelines_loop()), rtol=0.1)
        return measure_speedup({"sksurvurc": ours, "lifelines": run_lifelines_loop})


def fit_stock_network(time, elapsed, epsilon):
    """The paper's method at order 10, with every skorch setting but `verbose` at its default."""
    nn = import_peer("torch.nn")
    skorch = import_peer("skorch")
    remaining = time[time > elapsed] - elapsed
    cdf = (remaining.argsort().argsort() + 1) / len(remaining)

    def compute_powers(horizon):
        # Unscaled tenth powers overflow the first steps.
        return np.float32((horizon[:, None] / remaining.max()) ** np.arange(1, 11))

    layers = nn.Linear(10, 10), nn.ReLU(), nn.Linear(10, 6), nn.ReLU(), nn.Linear(6, 1)
    net = skorch.NeuralNetRegressor(nn.Sequential(*layers, nn.Hardtanh()), verbose=0)
    net.fit(compute_powers(remaining), np.float32(cdf[:, None]))

    def predict_tau():
        horizons = remaining.max() * np.geomspace(1e-6, 1, 1000)
        return horizons[
            np.maximum.accumulate(net.predict(compute_powers(horizons))[:, 0]) <= epsilon
        ].max(initial=0)

    return predict_tau


class MLPAgainstStockSkorch:
    """Training on 10,000 durations, for an elapsed time of 0.3 s and an epsilon of 1e-2."""

    def setup_cache(self):
        return simulate_slow_fading()

    def setup(self, fading):
        import_peer("skorch")
        import_peer("torch").manual_seed(0)
        self.training_sets, self.held_out = split_durations(fading, TRAINING_SET_COUNT, SIZES[-1])

    def track_speedup(self, fading):
        ours = cycle(self.training_sets)
        stock = cycle(self.training_sets)
        jobs = {
            "sksurvurc": lambda: MODELS["MLP"].fit(next(ours)),
            "skorch": lambda: fit_stock_network(next(stock), 0.3, 1e-2),
        }
        return measure_speedup(jobs, rounds=10)

    track_speedup.unit = "times faster"

    def track_stock_f1(self, fading):
        taus = [fit_stock_network(time, 0.3, 1e-2)() for time in self.training_sets]
        return np.mean(
            [blocking_f1_score(self.held_out, tau, epsilon=1e-2, elapsed=0.3) for tau in taus]
        )

    track_stock_f1.unit = "ratio"
