import numpy as np
import pytest

from sksurvurc import HybridSurvivalEstimator, WeibullSurvivalEstimator
from sksurvurc.metrics import violation_rate
from sksurvurc.traces import make_target


def test_ratio_matches_violation_rate_over_epsilon():
    training, held_out = np.random.default_rng(0).lognormal(size=(2, 50_000))
    model = WeibullSurvivalEstimator(epsilon=0.01, elapsed=0.3).fit(training)
    fit = model.goodness_of_fit(held_out)
    achieved_rate = violation_rate(held_out, model.reliable_duration(), elapsed=0.3)
    assert fit.ratio == pytest.approx(achieved_rate / 0.01, rel=0.01)
    assert fit.epsilon == pytest.approx(0.01)
    assert fit.p_value < 1e-3
    hybrid = HybridSurvivalEstimator(epsilon=0.01, elapsed=0.3).fit(training)
    assert hybrid.goodness_of_fit(held_out).p_value > 0.05


@pytest.mark.parametrize("resolution", [0, 0.2])
def test_true_model_has_nominal_rejection_rate(resolution):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300_000, 1))
    time = np.exp(0.5 * X[:, 0]) * rng.weibull(1.5, len(X))
    entry = rng.choice([0, 0.4], len(X))
    X, time, entry = (values[time > entry] for values in (X, time, entry))
    cutoff = rng.choice([0.6, 1, 100], len(X))
    rounded_time = np.ceil(time / resolution) * resolution if resolution else time
    y = make_target(np.where(time < cutoff, rounded_time, cutoff), time < cutoff, entry, resolution)
    model = WeibullSurvivalEstimator(epsilon=0.3, elapsed=0.3).fit(X, y)
    fits = [model.goodness_of_fit(X[part::200], y[part::200]) for part in range(200)]
    assert np.mean([fit.ratio for fit in fits]) == pytest.approx(1, abs=0.01)
    assert 0.01 <= np.mean([fit.p_value < 0.1 for fit in fits]) <= 0.15


def test_short_span_is_extended():
    time = np.random.default_rng(0).weibull(2, 1000)
    fit = WeibullSurvivalEstimator(epsilon=1e-6).fit(time).goodness_of_fit(time)
    assert fit.expected == pytest.approx(30, rel=0.05)
    assert fit.epsilon == pytest.approx(0.03, rel=0.05)


def test_unobserved_elapsed_raises():
    with pytest.raises(ValueError, match="No period is under observation"):
        WeibullSurvivalEstimator(elapsed=9).fit([1, 2, 3]).goodness_of_fit([1, 2, 3])
