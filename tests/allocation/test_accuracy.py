"""The target holds on test slots, at little cost."""

import numpy as np
import pytest
from scipy import stats
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.frozen import FrozenEstimator
from sklearn.neighbors import KNeighborsRegressor

from sksurvurc import ARIMA, FBLResourceAllocator
from sksurvurc.blocklength import RandomCodingBound, channel_uses, error_probability
from sksurvurc.datasets import make_harsh_interference, make_interference
from sksurvurc.nr import NRCode
from sksurvurc.traces import make_windows

POWERS = np.linspace(0, 300, 30_001)
MEANS = 10 ** (np.array([5, 3, 0, -2, -5]) / 10)
# The hypoexponential density of the independent scenario.
DENSITY = sum(
    np.exp(-POWERS / a) / a * np.prod([a / (a - b) for b in MEANS if b != a]) for a in MEANS
)


def simulate_rows(scenario, slot_count, seed):
    return make_windows(make_interference(slot_count, scenario, random_state=seed), window=32)


def compute_exact_error(uses, density=DENSITY):
    """Return the error of an allocation that is independent of the slot's interference."""
    values, counts = np.unique(uses, return_counts=True)
    errors = error_probability(100 / (1 + POWERS), values[:, None], 50) @ density / density.sum()
    return np.average(errors, weights=counts)


def compute_exact_results(slot_count, seed_count, **settings):
    X, _ = simulate_rows("independent", 500, seed=1000)
    allocator = FBLResourceAllocator(**settings)
    uses = [
        allocator.fit(*simulate_rows("independent", slot_count, s)).predict(X)
        for s in range(seed_count)
    ]
    genie = np.ceil(channel_uses(100 / (1 + POWERS), 50, allocator.target_error))
    errors = np.array([compute_exact_error(each) for each in uses])
    return errors / allocator.target_error, np.mean(uses) / np.average(genie, weights=DENSITY)


def test_independent_slots_cost_near_best_constant():
    errors, cost = compute_exact_results(20_000, 5)
    assert errors.mean() <= 1
    assert cost <= 1.72


@pytest.mark.parametrize(
    ("scenario", "target", "max_cost"),
    [("fast", 1e-3, 1.07), ("fast", 1e-5, 1.12), ("smooth", 1e-5, 1.04), ("smooth", 1e-7, 1.05)],
)
def test_predictable_slots_cost_near_genie(scenario, target, max_cost):
    test_data = simulate_rows(scenario, 400_000, seed=1000)
    allocator = FBLResourceAllocator(target_error=target)
    reports = [
        allocator.fit(*simulate_rows(scenario, 20_000, s)).evaluate(*test_data) for s in range(3)
    ]
    error, uses, genie = np.mean(reports, axis=0)
    assert error <= target
    assert uses <= max_cost * genie


def test_very_low_target_ignores_unlikely_heavy_tail():
    X, y = simulate_rows("fast", 20_000, seed=0)
    assert FBLResourceAllocator(target_error=1e-12).fit(X, y).evaluate(X, y).uses_over_genie < 1.5


def test_short_training_meets_target():
    errors, cost = compute_exact_results(800, 30)
    assert errors.mean() <= 1
    assert cost <= 2.5


def test_confidence_covers_fitted_tail():
    errors, cost = compute_exact_results(800, 60, target_error=1e-3, confidence=0.95)
    default_errors, default_cost = compute_exact_results(800, 60, target_error=1e-3)
    assert np.mean(errors <= 1) >= 0.95
    assert errors.max() < default_errors.max()
    assert default_cost < cost < 1.2 * default_cost


def test_confidence_holds_without_rounding_slack():
    def compute_error(seed, confidence):
        X, y = make_windows(stats.expon.rvs(scale=7, size=10_000, random_state=seed), window=2)
        allocator = FBLResourceAllocator(None, 10**5, 1e-2, confidence=confidence).fit(X, y)
        return stats.expon.sf(
            100 / (2 ** (10**5 / allocator.predict(X[:9])) - 1) - 1, scale=7
        ).mean()

    assert np.mean([compute_error(seed, 0.95) <= 1e-2 for seed in range(60)]) >= 0.92
    assert np.mean([compute_error(seed, None) for seed in range(60)]) == pytest.approx(
        0.0095, abs=0.001
    )


@pytest.mark.parametrize("distribution", [stats.expon(scale=7), stats.lognorm(0.5, scale=3)])
def test_other_distributions_cost_near_best_constant(distribution):
    def fit_and_predict(seed):
        X, y = make_windows(distribution.rvs(20_000, random_state=seed), window=8)
        return FBLResourceAllocator(target_error=1e-4).fit(X, y).predict(X[:500])

    uses = np.concatenate([fit_and_predict(seed) for seed in range(40)])
    density = distribution.pdf(POWERS)
    best = next(n for n in range(10, 200) if compute_exact_error([n], density) <= 1e-4)
    assert compute_exact_error(uses, density) <= 1e-4
    assert uses.mean() <= 1.1 * best


def test_rare_training_spikes_are_covered():
    power = np.random.default_rng(0).exponential(2, 20_000)
    power[[3000, 9000, 15_000]] = 150, 200, 120
    X, y = make_windows(power, window=8)
    uses = FBLResourceAllocator().fit(X, y).predict(X)
    assert error_probability(100 / 201, uses.min(), 50) / 20_000 < 1e-5


def test_heavy_tail_meets_target():
    edges = np.exp(np.linspace(0, -22, 3001))
    powers = np.sqrt(edges[1:] * edges[:-1]) ** (-1 / 1.5) - 1
    weights = -np.diff(edges)

    def compute_error(seed, confidence):
        X, y = make_windows(make_harsh_interference(20_000, "pareto", random_state=seed), 2)
        uses = FBLResourceAllocator(confidence=confidence).fit(X, y).predict(X[:50])
        return np.mean(error_probability(100 / (1 + powers), uses[:, None], 50) @ weights) / 1e-5

    assert np.mean([compute_error(seed, None) for seed in range(20)]) <= 1.3
    assert sum(compute_error(seed, 0.95) > 1 for seed in range(20)) <= 3


@pytest.mark.parametrize("name", ["slow_on_off", "held"])
def test_rare_jumps_are_covered(name):
    X, y = make_windows(make_harsh_interference(2_000_000, name, random_state=1000), 16)
    # Nearly all the error lies in the few slots that jump.
    has_jumped = y > 3 * X[:, -4:].mean(axis=1)
    is_sampled = has_jumped | (np.arange(len(y)) % 100 == 0)
    test_data = {
        "X": X[is_sampled],
        "y": y[is_sampled],
        "sample_weight": np.where(has_jumped, 1, 100)[is_sampled],
    }
    training = (make_harsh_interference(20_000, name, random_state=seed) for seed in range(20))
    fits = (FBLResourceAllocator().fit(*make_windows(power, 16)) for power in training)
    assert np.mean([fit.evaluate(**test_data).achieved_error for fit in fits]) <= 1.3e-5


class ConstantForecaster(RegressorMixin, BaseEstimator):
    """The last digit of the latest power encodes the next slot's standard deviation."""

    def fit(self, X, y):
        self.is_fitted_ = True
        return self

    def predict(self, X):
        return np.full(len(X), 20.0)

    def compute_std(self, X):
        return np.where(np.rint(X[:, -1] * 1000) % 2, 5.0, 0.1)


class WithStd(ConstantForecaster):
    def predict(self, X, return_std=False):
        return (super().predict(X), self.compute_std(X)) if return_std else super().predict(X)


class WithQuantiles(ConstantForecaster):
    def predict(self, X):
        return super().predict(X)[:, None] + np.outer(self.compute_std(X), [-1, 0, 1])


@pytest.mark.parametrize("forecaster", [WithStd, WithQuantiles])
def test_forecaster_uncertainty_reduces_cost(forecaster):
    rng = np.random.default_rng(0)
    is_wide = rng.random(40_001) < 0.1
    power = np.abs(20 + np.where(is_wide[:-1], 5, 0.1) * rng.normal(size=40_000))
    X, y = make_windows(power.round(2) + is_wide[1:] / 1000, 4)
    fits = (
        FBLResourceAllocator(each, target_error=1e-4) for each in (forecaster, ConstantForecaster)
    )
    with_uncertainty, without_uncertainty = (fit.fit(X[:10_000], y[:10_000]) for fit in fits)
    report = with_uncertainty.evaluate(X[10_000:], y[10_000:])
    assert report.achieved_error <= 1e-4
    assert report.channel_uses < 0.97 * without_uncertainty.predict(X).mean()
    assert (
        list(map(with_uncertainty.stream(X[0]).step, y[:99]))
        == with_uncertainty.predict_online(X, y)[1:100].tolist()
    )


def test_frozen_forecaster_is_not_refitted():
    X, y = simulate_rows("fast", 5000, seed=0)
    frozen = FrozenEstimator(ARIMA().fit(X[:1000], y[:1000]))
    before = frozen.predict(X)
    for policy in "risk", "point":
        allocator = FBLResourceAllocator(frozen, policy=policy).fit(X, y)
        assert np.array_equal(allocator.forecaster_.predict(X), before)
        assert allocator.stream(X[0]).channel_uses == allocator.predict(X[:1])[0]


@pytest.mark.parametrize("forecaster", [None, ARIMA])
def test_set_params_instantiates_default_forecaster(forecaster):
    allocator = FBLResourceAllocator(forecaster).set_params(forecaster__order=(2, 0, 0))
    assert allocator.fit(*simulate_rows("fast", 500, seed=0)).forecaster_.order == (2, 0, 0)


@pytest.mark.parametrize("model", [RandomCodingBound(), NRCode()])
def test_link_model_determines_sizes_and_genie(model):
    X, y = simulate_rows("fast", 60_000, seed=0)
    allocator = FBLResourceAllocator(None, 256, 1e-3, link_model=model).fit(X[:9000], y[:9000])
    uses = allocator.predict_online(X[9000:], y[9000:])
    sinr = 100 / (1 + y[9000:])
    error, _, genie = allocator.evaluate(X[9000:], y[9000:], online=True)
    assert error == pytest.approx(model.combined_error(sinr[:, None], uses[:, None], 256).mean())
    assert 0.7e-3 < error < 1.05e-3
    assert genie == pytest.approx(model.fewest_channel_uses(sinr, 256, 1e-3).mean())
    assert np.isin(uses, model.options(256)["channel_uses"]).all()


def test_memorizing_forecaster_is_validated_out_of_sample():
    allocator = FBLResourceAllocator(KNeighborsRegressor(1), target_error=1e-3)
    allocator.fit(*simulate_rows("independent", 5000, seed=0))
    assert (
        compute_exact_error(allocator.predict(simulate_rows("independent", 3000, seed=1)[0]))
        <= 1e-3
    )


def test_on_off_interferers_cost_below_constant():
    rng = np.random.default_rng(0)
    is_on = np.repeat(rng.random(20_000) < 0.2, rng.geometric(0.05, 20_000))
    X, y = make_windows(rng.exponential(np.where(is_on, 30, 0.3)), window=16)
    allocator = FBLResourceAllocator(target_error=1e-2).fit(X[:20_000], y[:20_000])
    error, uses, _ = allocator.evaluate(X[20_000:], y[20_000:])
    assert error <= 1e-2
    assert error_probability(100 / (1 + y), 1.5 * uses, 50).mean() > 1e-2


@pytest.mark.parametrize("online", [False, True])
@pytest.mark.parametrize("delay", [0, 3])
def test_varying_signal_and_delay_meet_target(online, delay):
    X, y = simulate_rows("fast", 100_000, seed=1)
    signal = 10 ** np.random.default_rng(0).uniform(1, 4, len(y))
    allocator = FBLResourceAllocator(target_error=1e-3, feedback_delay=delay)
    report = allocator.fit(*simulate_rows("fast", 20_000, seed=0)).evaluate(
        X, y, signal, online=online
    )
    assert 0.3e-3 < report.achieved_error <= 1.05e-3


def test_link_model_set_params_after_fit():
    X, y = simulate_rows("fast", 2000, seed=0)
    allocator = FBLResourceAllocator(None, 256, 1e-2, link_model=NRCode()).fit(X, y)
    uses = allocator.set_params(link_model__symbols=14).predict(X)
    assert np.isin(uses, NRCode(symbols=14).options(256)["channel_uses"]).all()
