import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone

from sksurvurc import HybridSurvivalEstimator, MLPConditionalFailureRegressor
from sksurvurc.datasets import make_level_db
from sksurvurc.metrics import violation_rate
from sksurvurc.survival._heaping import fit_heaping
from sksurvurc.traces import check_target, link_durations, make_target

RNG = np.random.default_rng(0)


def simulate_heaped_durations(row_count, step=0.1, offset=0.0):
    rng = np.random.default_rng(1)
    return step * (
        np.ceil(rng.exponential(12, row_count)) + offset + rng.triangular(-0.1, 0, 0.1, row_count)
    )


def fit_unweighted_heaping(time):
    return fit_heaping(check_target(time), np.ones(len(time)))


@pytest.fixture(scope="module")
def held_periods():
    return link_durations(make_level_db(4_000_000, "held", random_state=0), -8, 1000)


@pytest.mark.parametrize(
    "model", [HybridSurvivalEstimator(0.01), MLPConditionalFailureRegressor(0.01, random_state=0)]
)
def test_violation_rate_within_and_between_heaps(held_periods, model):
    fitted = clone(model).fit(held_periods[:2200])
    for elapsed in 0.099, 0.1, 0.105, 0.2:
        rate = violation_rate(
            held_periods[2200:], fitted.reliable_duration(elapsed=elapsed), elapsed=elapsed
        )
        assert 0.005 < rate < 0.015


@pytest.mark.parametrize(("step", "offset"), [(1e-9, 0), (0.37, -0.3), (1e6, 0.45)])
@pytest.mark.parametrize("row_count", [100, 20_000])
def test_fit_heaping_finds_step_at_any_unit_and_offset(step, offset, row_count):
    assert fit_unweighted_heaping(
        simulate_heaped_durations(row_count, step, offset)
    ).step == pytest.approx(step, rel=2e-3)


@pytest.mark.parametrize(
    "time",
    [
        RNG.weibull(1.5, 12),
        RNG.weibull(30, 5000),
        RNG.lognormal(np.log(RNG.choice([1, 2, 3], 5000)), 0.01),
        np.append(RNG.normal(1, 1e-3, 4000), RNG.exponential(3, 1000)),
        np.ceil(RNG.exponential(12, 5000)),
        make_target(simulate_heaped_durations(5000), resolution=0),
    ],
    ids=["few", "narrow", "three modes", "time-out", "ties", "declared exact"],
)
def test_fit_heaping_rejects_other_distributions(time):
    assert fit_unweighted_heaping(time).step == 0


def test_heaping_queries_with_covariates_censoring_and_entry():
    rng = np.random.default_rng(0)
    X = rng.integers(2, size=(12_000, 1))
    time = np.ceil(rng.exponential(10 * 2 ** X[:, 0])) + rng.uniform(-0.1, 0.1, len(X))
    cutoff = rng.exponential(40, len(X))
    entry = rng.uniform(-10, 10, len(X)).clip(0)
    is_observed = np.minimum(time, cutoff) > entry
    y = make_target(
        np.minimum(time, cutoff)[is_observed], (time <= cutoff)[is_observed], entry[is_observed]
    )
    model = HybridSurvivalEstimator(0.01, elapsed=4.95).fit(X[is_observed], y)
    rows = [[0], [1]]
    # Three quarters of the heap at 5 come after elapsed, uniformly over 0.15.
    failure_probability = -np.expm1(-1 / np.array([10, 20]))
    tau = model.predict(rows)
    lower, upper = model.reliable_duration_interval(rows)
    assert_allclose(
        tau, 0.01 * (1 - failure_probability / 4) / (failure_probability / 0.2), rtol=0.15
    )
    assert_allclose(model.failure_probability(tau, rows), 0.01)
    assert ((lower < tau) & (tau < upper) & (upper < 2 * lower)).all()
    assert_allclose(model.remaining_moment(1, rows, elapsed=0), 1 / failure_probability, rtol=0.06)


def test_interval_includes_sampling_error_of_phase_distribution():
    rng = np.random.default_rng(0)
    time = np.ceil(rng.exponential(10, (40, 1000))) + rng.uniform(-0.1, 0.1, (40, 1000))
    failure_probability = -np.expm1(-0.1)
    expected = 1e-3 * (1 - failure_probability / 2) / (failure_probability / 0.2)
    model = HybridSurvivalEstimator(1e-3, elapsed=5)
    lower, upper = np.transpose([model.fit(y).reliable_duration_interval() for y in time])
    assert np.mean((lower <= expected) & (expected <= upper)) >= 0.9
