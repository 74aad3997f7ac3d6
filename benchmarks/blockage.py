"""The live predictor: its reliable durations, violation rates and speed.

Usage: python -m benchmarks.blockage [TABLE ...]
TABLE is changes, drives, fixed, missing or speed.
"""

import sys
from functools import cache
from itertools import product
from time import perf_counter_ns

import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

from sksurvurc import BlockagePredictor, HybridSurvivalEstimator
from sksurvurc.datasets import make_fading, make_level_db
from sksurvurc.survival import PeriodSplit
from sksurvurc.traces import link_durations, link_states, read_trace

from .allocation_accuracy import MEASURED
from .peers import measure_speedup
from .scale import select_size

SEEDS = range(1000, select_size(1005, 1001))
EPSILONS = (1e-2, 1e-3)
RATE = 1000
THRESHOLD_DB = -8


def simulate_fading(minutes, seed, doppler=10, **settings):
    n_samples = int(minutes * 60 * RATE * select_size(1, 0.01)) + select_size(0, 300)
    return make_fading(
        n_samples, doppler=doppler, sample_rate=RATE, noise_db=-40, random_state=seed, **settings
    )


def simulate_runs(dopplers, minutes, seed):
    return [
        simulate_fading(minutes / len(dopplers), (*seed, k), doppler)
        for k, doppler in enumerate(dopplers)
    ]


def train_and_test_on(simulate, minutes=20):
    return lambda seed: (simulate(minutes, (seed, 0)), simulate(30, (seed, 1)))


def train_on_rayleigh(simulate):
    return lambda seed: (simulate_fading(20, (seed, 0)), simulate(30, (seed, 1)))


# Each returns a training trace and a test trace.
SCENARIOS = {
    "live fading": train_and_test_on(simulate_fading),
    "Rician": train_and_test_on(lambda minutes, seed: simulate_fading(minutes, seed, k_factor=3)),
    "whole dB": train_and_test_on(lambda minutes, seed: np.rint(simulate_fading(minutes, seed))),
    "5, 10 and 20 Hz": train_and_test_on(
        lambda minutes, seed: simulate_runs([5, 10, 20], minutes, seed)
    ),
    "tested at 5 Hz": train_on_rayleigh(lambda minutes, seed: simulate_fading(minutes, seed, 5)),
    "tested at 12 Hz": train_on_rayleigh(lambda minutes, seed: simulate_fading(minutes, seed, 12)),
    "tested at 20 Hz": train_on_rayleigh(lambda minutes, seed: simulate_fading(minutes, seed, 20)),
    "tested on 3 s runs": train_on_rayleigh(
        lambda minutes, seed: simulate_runs([10] * 600, minutes, seed)
    ),
    "tested on jumps": train_on_rayleigh(
        lambda minutes, seed: np.concatenate(simulate_runs([10, 20, 5] * 10, minutes, seed))
    ),
    "trained on 2 min": train_and_test_on(simulate_fading, 2),
    "trained on 5 s": train_and_test_on(simulate_fading, 5 / 60),
    "boosting": train_and_test_on(simulate_fading),
    "hybrid": train_and_test_on(simulate_fading),
}
FIGURES = (
    "mean duration, ms",
    "violations",
    "violations, worst seed",
    "worst quintile, worst seed",
)


def predict_durations(scenario, training, X):
    epsilon = np.array(EPSILONS)[:, None]
    if scenario == "hybrid":
        model = HybridSurvivalEstimator().fit(link_durations(training, THRESHOLD_DB, RATE))
        # On average, a period began half a step before its first sample.
        elapsed = (np.exp(X["log_samples_up"].to_numpy()) - 0.5) / RATE
        return model.reliable_duration(epsilon=epsilon, elapsed=elapsed)
    learner = HistGradientBoostingRegressor() if scenario == "boosting" else None
    states = link_states(training, THRESHOLD_DB, RATE, as_frame=True)
    return BlockagePredictor(learner=learner).fit(*states).reliable_duration(X, epsilon=epsilon)


def evaluate_durations(tau, y, epsilon):
    violations = y.event & (y.time < tau)
    quintiles = np.array_split(violations[np.argsort(tau, kind="stable")], 5)
    return 1e3 * tau.mean(), violations.mean() / epsilon, max(map(np.mean, quintiles)) / epsilon


class LiveDurations:
    """Five seeds. Violations are over epsilon."""

    params = (list(SCENARIOS), EPSILONS, FIGURES)
    param_names = ("scenario", "epsilon", "figure")
    unit = "ms or ratio"
    timeout = 3600

    def setup_cache(self):
        figures = {}
        for scenario, simulate in SCENARIOS.items():
            results = []
            for seed in SEEDS:
                training, held_out = simulate(seed)
                X, y = link_states(held_out, THRESHOLD_DB, RATE, as_frame=True)
                pairs = zip(predict_durations(scenario, training, X), EPSILONS, strict=True)
                results.append([evaluate_durations(tau, y, epsilon) for tau, epsilon in pairs])
            rows = np.column_stack(
                [np.mean(results, axis=0)[:, :2], np.max(results, axis=0)[:, 1:]]
            )
            figures[scenario] = dict(zip(EPSILONS, rows, strict=True))
        return figures

    def track_duration(self, figures, scenario, epsilon, figure):
        return figures[scenario][epsilon][FIGURES.index(figure)]


def compute_violation_ratio(epsilon, tau, y):
    return (y.event & (y.time < tau)).mean() / epsilon


def measure_changed_signals():
    """Trained on 15 minutes of Rayleigh fading, and tested on 10 of each channel."""

    def build_states(channel, minutes, seed):
        rss_db = make_level_db(select_size(minutes * 60 * RATE, 9000), channel, random_state=seed)
        return link_states(rss_db, THRESHOLD_DB, RATE)

    rows = []
    for seed in SEEDS:
        model = BlockagePredictor().fit(*build_states("rayleigh", 15, (seed, 0)))
        for channel in "noisier", "whole_db", "swinging", "shadowed", "rayleigh":
            X, y = build_states(channel, 10, (seed, 1))
            for epsilon in EPSILONS:
                durations = model.set_params(epsilon=epsilon).predict(X), model.predict_online(X, y)
                violations = [compute_violation_ratio(epsilon, tau, y) for tau in durations]
                rows.append(
                    [channel, epsilon, *violations, *(1e3 * tau.mean() for tau in durations)]
                )
    figures = ["fixed violations", "online violations", "fixed ms", "online ms"]
    results = pd.DataFrame(rows, columns=["channel", "epsilon", *figures])
    aggregations = dict(zip(figures, (["mean", "max"],) * 2 + (["mean", "min"],) * 2, strict=True))
    return results.groupby(["channel", "epsilon"], sort=False).agg(aggregations)


def measure_drives():
    """Half of the drives to train and half to test. The peer is rescaled in hindsight."""
    paths = sorted(MEASURED.glob("ucc-drives/*.csv"))
    if not paths:
        raise NotImplementedError(f"The drives are not in {MEASURED}.")
    runs = [
        read_trace(path, "RSRP", missing_values=[-200]) for path in select_size(paths, paths[:4])
    ]
    halves = {"first": runs[: len(runs) // 2], "second": runs[len(runs) // 2 :]}
    rows = {}
    for (trained, tested), threshold_db in product(
        [("first", "second"), ("second", "first")], select_size([-100.5, -90.5, -80.5], [-90.5])
    ):
        (X_train, y_train), (X, y) = (
            link_states(halves[half], threshold_db, 1, max_gap=2.5) for half in (trained, tested)
        )
        model = BlockagePredictor().fit(X_train, y_train)
        # Rows that are censored at once have no meaningful logarithm, and would handicap the peer.
        has_duration = y_train.time > 1e-3
        for epsilon in 0.1, 0.01:
            peer = HistGradientBoostingRegressor(
                loss="quantile",
                quantile=epsilon,
                max_depth=3,
                max_iter=60,
                min_samples_leaf=500,
                early_stopping=False,
            )
            peer_tau = np.exp(
                peer.fit(X_train[has_duration], np.log(y_train.time[has_duration])).predict(X)
            )
            peer_tau *= np.quantile(
                np.where(y.event, y.time / peer_tau, np.inf), epsilon, method="lower"
            )
            durations = model.set_params(epsilon=epsilon).predict(X), model.predict_online(X, y)
            violations = [compute_violation_ratio(epsilon, tau, y) for tau in durations]
            ratios = [np.median(tau) / np.median(peer_tau) for tau in durations]
            rows[trained, threshold_db, epsilon] = [*violations, np.median(durations[1]), *ratios]
    figures = [
        "fixed violations",
        "online violations",
        "online median",
        "fixed / peer",
        "online / peer",
    ]
    table = pd.DataFrame(rows, figures).T.rename_axis(["trained on", "dBm", "epsilon"])
    table = table.reset_index()
    table.loc["geometric mean"] = np.exp(np.log(table[figures].clip(1e-9)).mean())
    return table


def drop_samples(rss_db, share, burst_length, seed):
    starts = np.random.default_rng(seed).random(len(rss_db)) < share / burst_length
    return np.where(np.convolve(starts, np.ones(burst_length))[: len(rss_db)], np.nan, rss_db)


def measure_missing_samples():
    """A stream that was trained on a complete trace. Violations are on the complete test trace."""
    channels = {"rayleigh": (THRESHOLD_DB, RATE, -12), "body_blockage": (-95, 20, -100)}
    rows = []
    for seed, (channel, (threshold_db, rate, floor_db)) in product(SEEDS, channels.items()):
        training = make_level_db(select_size(600_000, 3000), channel, random_state=(seed, 0))
        model = BlockagePredictor(0.01).fit(*link_states(training, threshold_db, rate))
        complete = make_level_db(select_size(100_000, 1000), channel, random_state=(seed, 1))
        _, y = link_states(complete, threshold_db, rate)
        feeds = {
            "none": complete,
            "1% at random": drop_samples(complete, 0.01, 1, seed),
            "1% in bursts of 4": drop_samples(complete, 0.01, 4, seed),
            f"all below {floor_db}": np.where(complete < floor_db, np.nan, complete),
        }
        for name, feed in feeds.items():
            stream = model.stream(threshold_db)
            tau = np.array([stream.step(level) for level in feed.tolist()])[feed >= threshold_db]
            is_received = ~np.isnan(feed[complete >= threshold_db])
            violations = compute_violation_ratio(0.01, tau, y[is_received])
            rows.append([channel, name, 1e3 * tau.mean(), violations])
    results = pd.DataFrame(rows, columns=["channel", "missing", "ms", "violations"])
    return results.groupby(["channel", "missing"], sort=False).agg(["mean", "max"])


class ChangedSignals:
    """Violations are over epsilon."""

    unit = "ratio"
    timeout = 600

    def track_worst_online_violations(self):
        return measure_changed_signals()["online violations", "max"].max()


class Drives:
    unit = "ratio"
    timeout = 600

    def setup(self):
        self.table = measure_drives()

    def track_median_duration_over_boosting(self):
        return self.table["online / peer"].iloc[-1]


@cache
def load_states(minutes):
    return link_states(simulate_fading(minutes, SEEDS[0]), THRESHOLD_DB, RATE)


class LiveInterfaces:
    params = (2, 20, 200)
    param_names = ("minutes",)
    number = 1
    repeat = 1
    rounds = 1
    warmup_time = 0

    def setup(self, minutes):
        BlockagePredictor().fit(*load_states(0.2)).predict(load_states(0.2)[0])
        self.rss_db = simulate_fading(minutes, SEEDS[0])

    def build_states(self):
        return link_states(self.rss_db, THRESHOLD_DB, RATE)

    def time_link_states(self, minutes):
        self.build_states()

    def time_states_fit_predict(self, minutes):
        X, y = self.build_states()
        BlockagePredictor().fit(X, y).predict(X)

    def peakmem_states_fit_predict(self, minutes):
        self.time_states_fit_predict(minutes)

    def time_states_fit_predict_online(self, minutes):
        X, y = self.build_states()
        BlockagePredictor().fit(X, y).predict_online(X, y)

    def time_pipeline(self, minutes):
        X, y = self.build_states()
        make_pipeline(BlockagePredictor()).fit(X, y).predict(X)

    def time_search(self, minutes):
        grid = {"random_state": [0, 1]}
        GridSearchCV(BlockagePredictor(), grid, cv=PeriodSplit(3)).fit(*self.build_states())


class LiveLatency:
    """The connected steps among 30,000."""

    params = (50, 99.9)
    param_names = ("percentile",)
    unit = "microseconds"

    def setup(self, percentile):
        history, self.levels = np.split(simulate_fading(1, 1001), 2)
        self.stream = BlockagePredictor().fit(*load_states(2)).stream(THRESHOLD_DB, history)

    def track_step(self, percentile):
        nanoseconds = []
        for level in self.levels.tolist():
            start = perf_counter_ns()
            if self.stream.step(level):
                nanoseconds.append(perf_counter_ns() - start)
        return np.percentile(nanoseconds, percentile) / 1000


class LiveSpeedup:
    """No library does this job. The nearest is an uncalibrated quantile by gradient boosting."""

    unit = "times faster"

    def track_over_boosting(self):
        X, y = load_states(20)
        BlockagePredictor().fit(*load_states(0.2)).predict(X[:1])
        boosting = HistGradientBoostingRegressor(loss="quantile", quantile=0.01)
        jobs = {
            "sksurvurc": lambda: BlockagePredictor(0.01).fit(X, y).predict(X),
            "scikit-learn": lambda: boosting.fit(X[:, :7], y.time).predict(X[:, :7]),
        }
        return measure_speedup(jobs, rounds=1)


class LiveStepSpeedup:
    """A connected step, learning included, against a one-row predict of that boosting."""

    unit = "times faster"

    def track_over_boosting(self):
        X, y = load_states(2)
        boosting = HistGradientBoostingRegressor(loss="quantile", quantile=0.01)
        boosting.fit(X[:, :7], y.time)
        levels = simulate_fading(1, 1001)[:2000].tolist()
        stream = BlockagePredictor(0.01).fit(X, y).stream(THRESHOLD_DB, simulate_fading(1, 1002))
        n_connected = sum(level >= THRESHOLD_DB for level in levels)
        stream.step(0.0), stream.step(-20.0)
        jobs = {
            "sksurvurc": lambda: [stream.step(level) for level in levels],
            "scikit-learn": lambda: boosting.predict(X[:1, :7]),
        }
        return measure_speedup(jobs) * n_connected


def measure_fixed_models():
    figures = LiveDurations().setup_cache()
    rows = {(name, epsilon): row[epsilon] for name, row in figures.items() for epsilon in EPSILONS}
    return pd.DataFrame(rows, FIGURES).T


def measure_speed():
    import resource

    interfaces = LiveInterfaces()
    interfaces.setup(200)
    interfaces.peakmem_states_fit_predict(200)
    # Linux counts in kilobytes.
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
    return pd.Series(
        {
            "peak memory of this process after 200 minutes, GB": peak,
            "a step, times faster than boosting": LiveStepSpeedup().track_over_boosting(),
            "fit and predict, times faster than boosting": LiveSpeedup().track_over_boosting(),
        }
    )


TABLES = {
    "speed": measure_speed,
    "changes": measure_changed_signals,
    "drives": measure_drives,
    "fixed": measure_fixed_models,
    "missing": measure_missing_samples,
}

if __name__ == "__main__":
    for name in sys.argv[1:] or TABLES:
        try:
            text = TABLES[name]().round(2).to_string(na_rep="")
        except NotImplementedError as error:
            text = f"Skipped: {error}"
        print(name, text, sep="\n", end="\n\n", flush=True)
