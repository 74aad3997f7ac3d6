"""Segmenting traces into periods and outages. Run as a module, it prints the accuracy tables."""

import numpy as np

from sksurvurc import HybridSurvivalEstimator
from sksurvurc.datasets import make_level_db
from sksurvurc.metrics import dependability, violation_rate
from sksurvurc.traces import link_durations

from .scale import select_size

METRICS = "availability", "mean_time_between_failures", "mean_outage"


class Segmentation:
    params = ([10_000, 1_000_000, 10_000_000], [0.0, 0.01], [0.0, 0.005])
    param_names = ("samples", "loss rate", "survival time")

    def setup(self, n_samples, loss_rate, survival_time):
        self.levels = make_level_db(n_samples, "rayleigh", random_state=0)
        self.levels[np.random.default_rng(0).random(n_samples) < loss_rate] = np.nan

    def time_link_durations(self, n_samples, loss_rate, survival_time):
        link_durations(self.levels, -8, 1000, survival_time=survival_time)

    def time_dependability(self, n_samples, loss_rate, survival_time):
        dependability(self.levels, -8, 1000, survival_time)


def simulate_on_off(n_samples, rng, sigma):
    """Log-normal periods and outages with means of 200 and 20 samples, well after their start."""
    count = n_samples // 50 + 200
    lengths = np.array([200, 20]) * rng.lognormal(-(sigma**2) / 2, sigma, (count, 2))
    interval = lengths.cumsum().searchsorted(np.arange(n_samples) + rng.uniform(5000, 10_000))
    return 1.0 - 2 * (interval % 2)


def print_coverage_row(name, traces, threshold_db, truth=None):
    """Without `truth`, the pooled traces give it."""
    if truth is None:
        pooled = dependability(traces, threshold_db, 1)
        truth = [getattr(pooled, metric) for metric in METRICS]
    results = [dependability(trace, threshold_db, 1) for trace in traces]
    bounds = np.array(
        [[getattr(result, f"{metric}_interval") for metric in METRICS] for result in results]
    )
    coverage = ((bounds[..., 0] <= truth) & (truth <= bounds[..., 1])).mean(axis=0)
    lower, upper = bounds[:, METRICS.index("mean_time_between_failures")].T
    print(
        f"{name:32} coverage {(100 * coverage).round(1)}; time between failures: upper bound "
        f"unknown {np.isinf(upper).mean():.0%}, median upper / lower {np.median(upper / lower):.3g}"
    )


def print_coverage():
    rng = np.random.default_rng(0)
    n_traces = select_size(400, 3)
    print("Coverage in percent, of", ", ".join(METRICS))
    for sigma in 0.8, 1.5:
        for n_failures in 5, 30, 200:
            traces = [simulate_on_off(220 * n_failures, rng, sigma) for _ in range(n_traces)]
            name = f"log-normal {sigma}, {n_failures} failures"
            print_coverage_row(name, traces, 0, (10 / 11, 200, 20))
    for channel, seconds, rate, threshold_db in [
        ("rayleigh", 20, 1000, -8),
        ("body_blockage", 600, 20, -95),
        ("shadowed", 300, 1000, -8),
        ("shadowed", 100, 1000, -8),
    ]:
        seeds = range(n_traces)
        traces = [make_level_db(seconds * rate, channel, random_state=seed) for seed in seeds]
        print_coverage_row(f"{channel}, {seconds} s", traces, threshold_db)


def print_violations_after_losses():
    """Fit to logs of an hour, at epsilon 0.01 after 1 s, and evaluate on a complete trace."""
    complete_db = make_level_db(select_size(4_000_000, 72_000), "body_blockage", random_state=99)
    complete = link_durations(complete_db, -95, 20)
    logs = [
        make_level_db(72_000, "body_blockage", random_state=seed)
        for seed in range(select_size(10, 1))
    ]
    rng = np.random.default_rng(0)
    for name, lost, is_missing in [
        ("complete", None, lambda log: False),
        ("1% missing at random", None, lambda log: rng.random(len(log)) < 0.01),
        ("5% missing at random", None, lambda log: rng.random(len(log)) < 0.05),
        ("missing below -100 dBm, as down", "down", lambda log: log < -100),
        ("missing below -100 dBm, as unknown", "unknown", lambda log: log < -100),
    ]:
        rates = []
        for log in logs:
            y = link_durations(np.where(is_missing(log), np.nan, log), -95, 20, lost=lost)
            tau = HybridSurvivalEstimator(0.01, 1).fit(y).reliable_duration()
            rates.append(violation_rate(complete, tau, elapsed=1))
        print(f"{name:36} violation rate over epsilon: {np.mean(rates) / 0.01:.2f}")


if __name__ == "__main__":
    print_violations_after_losses()
    print_coverage()
