import numpy as np
import pytest

from sksurvurc import HybridSurvivalEstimator, WeibullSurvivalEstimator
from sksurvurc.datasets import make_level_db
from sksurvurc.survival import BaseSurvivalEstimator, assess_link
from sksurvurc.survival._intervals import TrainingData, compute_half_sample_interval
from sksurvurc.traces import check_target, link_durations, make_target


def compute_coverage(bounds, true_tau):
    lower, upper = np.transpose(bounds)
    return np.mean((lower <= true_tau) & (true_tau <= upper))


def compute_log_width(model, *rows):
    lower, upper = model.reliable_duration_interval(*rows)
    return np.log(upper / lower)


def test_interval_coverage_under_shadowing():
    traces = (make_level_db(300_000, "shadowed", random_state=seed) for seed in range(30))
    runs = [link_durations(level_db, -8, 1000) for level_db in traces]
    time = np.concatenate([run.time for run in runs])
    bounds = [HybridSurvivalEstimator(0.1, 0.1).fit(y).reliable_duration_interval() for y in runs]
    assert compute_coverage(bounds, np.quantile(time[time > 0.1], 0.1) - 0.1) >= 0.85


def test_interval_coverage_with_drift_and_covariates():
    rng = np.random.default_rng(0)
    bounds = []
    for _ in range(60):
        X = rng.normal(size=(2000, 1))
        drift = np.repeat(rng.normal(0, 0.2, 10), 200)
        model = WeibullSurvivalEstimator(0.1).fit(X, rng.exponential(np.exp(X[:, 0] + drift)))
        bounds.append(np.ravel(model.reliable_duration_interval([[0]])))
    true_tau = np.quantile(rng.exponential(np.exp(rng.normal(0, 0.2, 10**6))), 0.1)
    assert compute_coverage(bounds, true_tau) >= 0.9


@pytest.mark.parametrize("order", ["as drawn", "time", "covariate", "late entry", "weight"])
def test_interval_without_drift_ignores_row_order(order):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(3000, 1)) * (order == "covariate")
    time = np.exp(X[:, 0]) * rng.weibull(1.5, 3000)
    entry = np.linspace(0, 1, 3000) * (order == "late entry")
    weight = rng.integers(1, 50, 3000) if order == "weight" else np.ones(3000)
    rows = np.argsort({"time": time, "covariate": X[:, 0]}.get(order, entry), kind="stable")
    rows = rows[time[rows] > entry[rows]]
    widths = []
    for row_order in rows, rng.permutation(rows):
        y = make_target(time[row_order], entry=entry[row_order])
        widths.append(
            compute_log_width(
                WeibullSurvivalEstimator(0.1).fit(X[row_order], y, weight[row_order]), [[0]]
            )
        )
    assert widths[0] == pytest.approx(widths[1], rel=1e-3)
    assert widths[0] < 0.25


class RefitWeibull(WeibullSurvivalEstimator):
    """A fast stand-in for the models whose intervals come from refits."""

    _horizon_interval = BaseSurvivalEstimator._horizon_interval


@pytest.mark.parametrize(
    ("model", "shape", "period_count", "max_log_width"),
    [
        (HybridSurvivalEstimator(), 1, 3, np.inf),
        (HybridSurvivalEstimator(), 3, 10, 2.5),
        (HybridSurvivalEstimator(), 1, 30, 3),
        (WeibullSurvivalEstimator(), 1, 3, 15),
        (WeibullSurvivalEstimator(), 3, 10, 1.4),
        (RefitWeibull(), 1, 10, 5),
    ],
)
def test_interval_coverage_with_few_periods(model, shape, period_count, max_log_width):
    epsilon = np.array([0.1, 1e-2, 1e-3])
    elapsed = np.array([[0], [0.5]])
    expected = (elapsed**shape - np.log1p(-epsilon)) ** (1 / shape) - elapsed
    samples = np.random.default_rng(0).weibull(shape, (100, period_count))
    intervals = [
        model.fit(y).reliable_duration_interval(epsilon=epsilon, elapsed=elapsed) for y in samples
    ]
    lower, upper = np.moveaxis(intervals, 1, 0)
    assert np.mean((lower <= expected) & (expected <= upper), axis=0).min() >= 0.93
    assert np.median(upper[:, 0, 0] / lower[:, 0, 0]) <= np.exp(max_log_width)


@pytest.mark.parametrize("period_count", [3, 10, 30])
def test_assess_link_interval_coverage_with_few_periods(period_count):
    rng = np.random.default_rng(0)
    intervals = []
    for _ in range(30):
        sample_counts = np.full((period_count, 2), 20)
        sample_counts[:, 1] = np.ceil(rng.exponential(1000, period_count))
        level_db = np.repeat(np.tile([-10.0, 10.0], period_count), sample_counts.ravel())
        result = assess_link(np.append(level_db, -10), 0, 1000, epsilon=0.1)
        intervals.append(result.interval)
    assert compute_coverage(intervals, -np.log(0.9)) >= 0.93
    lower, upper = np.transpose(intervals)
    assert period_count < 30 or np.median(lower / upper) > 1 / 30


def test_interval_single_failure_is_wide():
    model = HybridSurvivalEstimator(0.1).fit(make_target([20, 21], [True, False]))
    lower, upper = model.reliable_duration_interval()
    assert lower < 0.2
    assert upper > 20


def test_interval_coverage_with_ten_failures_per_covariate():
    rng = np.random.default_rng(0)
    is_covered = []
    for _ in range(10):
        X = rng.normal(size=(340, 30))
        scale = np.exp(0.5 * X[:, 0])
        model = HybridSurvivalEstimator(0.1).fit(X[:300], scale[:300] * rng.weibull(1.5, 300))
        lower, upper = model.reliable_duration_interval(X[300:])
        expected = scale[300:] * (-np.log(0.9)) ** (1 / 1.5)
        is_covered.append((lower <= expected) & (expected <= upper))
    assert np.mean(is_covered) >= 0.9


def test_half_sample_interval_extends_against_bias():
    training = TrainingData(None, check_target(np.arange(1, 101)), np.ones(100))
    bounds = compute_half_sample_interval(np.ones(1), lambda half: np.exp([0.1]), training, 0.95)
    assert np.log(bounds).sum() == pytest.approx(-0.1)
