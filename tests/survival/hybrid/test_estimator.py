import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.optimize import approx_fprime
from scipy.stats import lognorm

from sksurvurc import HybridSurvivalEstimator, WeibullSurvivalEstimator
from sksurvurc.datasets import make_fading
from sksurvurc.metrics import blocking_f1_score, violation_rate
from sksurvurc.survival._hybrid._likelihood import SplineLikelihood
from sksurvurc.survival._weibull._likelihood import fit_weibull
from sksurvurc.traces import check_target, link_durations, make_target

# Cumulative hazards, and elapsed times at which a Weibull fit is wrong.
LAWS = {
    "log-normal": (lambda t: -lognorm(0.8).logsf(t), [0, 0.3, 2]),
    "bathtub": (lambda t: np.sqrt(t / 10) + t**4, [0.01, 0.2, 1]),
    "two modes": (
        lambda t: -np.log(0.4 * lognorm(0.35, scale=0.1).sf(t) + 0.6 * lognorm(0.3).sf(t)),
        [0, 0.1, 0.7],
    ),
}


def sample_durations(hazard, rng, row_count, factor=1):
    grid = np.geomspace(1e-12, 100, 50_000)
    return np.interp(rng.exponential(size=row_count) / factor, hazard(grid), grid)


def apply_censoring(time, rng):
    cutoff = rng.exponential(2.5 * time.mean(), len(time))
    return make_target(np.minimum(time, cutoff), time <= cutoff)


@pytest.fixture(scope="module")
def fading():
    rss_db = make_fading(30_000_000, doppler=2, sample_rate=200, random_state=0)
    return link_durations(rss_db, -8, 200)


@pytest.mark.parametrize(("row_count", "min_f1"), [(100, 0.8), (1000, 0.9), (10_000, 0.95)])
def test_f1_on_slow_fading(fading, row_count, min_f1):
    training = fading[: 10 * row_count].reshape(10, row_count)
    held_out = fading[100_000:]
    taus = [HybridSurvivalEstimator(0.01, 0.3).fit(y).reliable_duration() for y in training]
    scores = [blocking_f1_score(held_out, tau, epsilon=0.01, elapsed=0.3) for tau in taus]
    assert np.mean(scores) >= min_f1


def test_violation_rate_at_small_elapsed_beats_weibull(fading):
    rates = [
        violation_rate(fading[10_000:], model.fit(fading[:10_000]).predict(), elapsed=0.01)
        for model in (HybridSurvivalEstimator(0.01, 0.01), WeibullSurvivalEstimator(0.01, 0.01))
    ]
    assert rates[0] == pytest.approx(0.01, rel=0.2)
    assert rates[1] < 0.003


@pytest.mark.parametrize("law", LAWS)
@pytest.mark.parametrize("censored", [False, True])
def test_violation_rate_on_non_weibull_laws(law, censored):
    hazard, elapsed = LAWS[law]
    rng = np.random.default_rng(0)
    rates = []
    for _ in range(5):
        time = sample_durations(hazard, rng, 5000)
        model = HybridSurvivalEstimator(0.01).fit(apply_censoring(time, rng) if censored else time)
        tau = model.reliable_duration(elapsed=elapsed)
        rates.append(-np.expm1(hazard(np.array(elapsed)) - hazard(elapsed + tau)))
    assert_allclose(np.mean(rates, axis=0), 0.01, rtol=0.15)


def test_flexibility_is_low_on_weibull_data():
    rng = np.random.default_rng(0)
    time = rng.weibull(1.5, 3000)
    model = HybridSurvivalEstimator(0.01, 0.5).fit(time)
    expected = WeibullSurvivalEstimator(0.01, 0.5).fit(time).reliable_duration()
    assert model.reliable_duration() == pytest.approx(expected, rel=0.03)
    assert model.flexibility_ < 2.5
    assert model.fit(sample_durations(LAWS["two modes"][0], rng, 3000)).flexibility_ > 10


def test_interval_coverage_on_fading(fading):
    remaining = fading.time[fading.time > 0.3] - 0.3
    model = HybridSurvivalEstimator(0.01, 0.3)
    true_tau = np.quantile(remaining, 0.01)
    bounds = [model.fit(y).reliable_duration_interval() for y in fading[:60_000].reshape(60, -1)]
    lower, upper = np.transpose(bounds)
    assert np.mean((lower <= true_tau) & (true_tau <= upper)) >= 0.9
    assert np.median(upper / lower) < 2


def test_covariates_stretch_time_and_scale_hazard():
    hazard = LAWS["two modes"][0]
    rng = np.random.default_rng(0)
    X = rng.uniform(-1, 1, size=(5000, 2))
    stretch, factor = np.exp(0.8 * X.T)
    y = apply_censoring(stretch * sample_durations(hazard, rng, len(X), factor), rng)
    model = HybridSurvivalEstimator(0.05).fit(X, y)
    assert_allclose(-np.expm1(-factor * hazard(model.predict(X) / stretch)), 0.05, rtol=0.2)
    lower, upper = model.reliable_duration_interval(X[:50])
    assert ((lower < model.predict(X[:50])) & (upper < 1.3 * lower)).all()


def test_integer_durations_imply_resolution():
    rounded_times = np.ceil(5 * np.random.default_rng(0).weibull(1.5, 3000))
    declared = HybridSurvivalEstimator(0.1, 2).fit(make_target(rounded_times, resolution=1))
    inferred = HybridSurvivalEstimator(0.1, 2e-3).fit(rounded_times * 1e-3)
    assert inferred.predict() == pytest.approx(declared.predict() * 1e-3, rel=0.01)
    assert inferred.goodness_of_fit(rounded_times * 1e-3).p_value > 0.05
    exact = HybridSurvivalEstimator(0.01).fit(make_target(rounded_times, resolution=0))
    assert exact.reliable_duration() > 0.7


def test_mixed_undeclared_resolutions_limit_violations():
    resolution = np.tile([0.2, 0.5], 2500)
    time = np.ceil(np.random.default_rng(0).weibull(0.8, 5000) / resolution) * resolution
    assert HybridSurvivalEstimator(0.01).fit(time).predict() ** 0.8 < 0.025


def test_normalized_weights_warn():
    with pytest.warns(UserWarning, match="add up to only 1,"):
        HybridSurvivalEstimator().fit(np.arange(1, 101), sample_weight=0.01)


def test_hazard_is_nondecreasing_past_longest_period():
    time = np.random.default_rng(0).pareto(1, 2000)
    tau = HybridSurvivalEstimator().fit(time).reliable_duration(elapsed=time.max() * np.r_[2, 200])
    assert tau[1] == pytest.approx(tau[0])


def test_likelihood_derivatives_match_finite_differences():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2000, 2))
    time = rng.lognormal(size=2000)
    entry = time * rng.choice([0, 0.3], 2000)
    resolution = time * rng.choice([0, 0.5], 2000)
    y = check_target(make_target(time, rng.random(2000) < 0.7, entry, resolution))
    weight = rng.uniform(0.5, 2, 2000)
    weibull = fit_weibull(X, y, weight)
    likelihood = SplineLikelihood(weibull, weibull.whiten(X), y, weight)
    basis = likelihood.build_basis(np.zeros(2))
    point = np.concatenate([[0, 1], np.full(len(basis.widths), -0.1), [0.2, -0.1, 0.1, 0.3]])
    _, gradient, information = likelihood(basis, point)
    numeric = approx_fprime(point, lambda p: likelihood(basis, p)[0], 1e-6)
    assert_allclose(gradient, numeric, atol=2e-3 * np.abs(gradient).max())
    numeric = approx_fprime(point, lambda p: -likelihood(basis, p)[1], 1e-6)
    scale = np.sqrt(np.abs(np.diag(information)))
    error = (information - numeric) / scale / scale[:, None]
    assert_allclose(np.delete(np.delete(error, [-4, -3], 0), [-4, -3], 1), 0, atol=1e-3)


@settings(max_examples=25)
@given(st.integers(0, 2**32), st.sampled_from([3, 20, 500]), st.floats(0.05, 3), st.floats(-9, -1))
def test_failure_probability_inverts_reliable_duration(seed, row_count, sigma, log_epsilon):
    time = np.random.default_rng(seed).lognormal(0, sigma, row_count)
    model = HybridSurvivalEstimator(10**log_epsilon).fit(time)
    elapsed = [0, *time[:3], time.max()]
    tau = model.reliable_duration(elapsed=elapsed)
    assert_allclose(model.failure_probability(tau, elapsed=elapsed), 10**log_epsilon, atol=1e-12)


@pytest.mark.parametrize("period_count", [3, 10])
def test_violation_rate_with_few_periods(period_count):
    samples = np.random.default_rng(0).exponential(size=(200, period_count))
    epsilon = np.array([0.1, 1e-2, 1e-3])
    tau = [HybridSurvivalEstimator().fit(y).reliable_duration(epsilon=epsilon) for y in samples]
    # With a Weibull tail of the estimated shape, the last ratio is 50 for 3 periods, and 10 for 10.
    assert (np.mean(-np.expm1(-np.array(tau)), axis=0) / epsilon < [2, 2.5, 3]).all()


def test_tail_averaging_preserves_estimate_near_first_failure():
    durations = [0.26, 0.48, 0.77, 1.0]
    hybrid, weibull = (
        model(0.1).fit(durations).reliable_duration()
        for model in (HybridSurvivalEstimator, WeibullSurvivalEstimator)
    )
    assert 0.7 * weibull < hybrid < weibull
