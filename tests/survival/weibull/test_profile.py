import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import minimize
from scipy.stats import chi2

from sksurvurc import WeibullSurvivalEstimator
from sksurvurc.traces import make_target


def compute_log_likelihood(log_scale, shape, y):
    def compute_hazard(time):
        return (time / np.exp(log_scale)) ** shape

    failure_term = np.log(shape * compute_hazard(y.time))
    start = y.time - y.event * y.resolution
    if y.resolution.any():
        failure_term = np.log1p(
            -np.exp(compute_hazard(y.time - y.resolution) - compute_hazard(y.time))
        )
    return failure_term @ y.event - (compute_hazard(start) - compute_hazard(y.entry)).sum()


def compute_deviance(model, X, y, free_to_parameters, start):
    """Return the deviance of a constraint, from a general-purpose optimiser."""

    def compute_loss(free):
        intercept, coef, shape = free_to_parameters(*free)
        return -compute_log_likelihood(intercept + X[:, 0] * coef, shape, y)

    best = minimize(
        compute_loss, start, method="Nelder-Mead", options={"xatol": 1e-8, "fatol": 1e-9}
    )
    return 2 * (
        best.fun + compute_log_likelihood(model.intercept_ + X @ model.coef_, model.shape_, y)
    )


def test_median_bounds_match_reliasoft_example():
    model = WeibullSurvivalEstimator(epsilon=0.5).fit([10, 20, 30, 40, 50])
    bounds = model.reliable_duration_interval(confidence=0.9)
    assert_allclose(bounds, [17.374015, 41.714668], rtol=1e-7)


# The larger sample uses the cubic approximation to the likelihood.
@pytest.mark.parametrize(("row_count", "resolution"), [(40, 0), (300, 0.25), (30_000, 0)])
def test_bounds_have_chi_squared_deviance(row_count, resolution):
    rng = np.random.default_rng(0)
    X = rng.normal(2, 1, size=(row_count, 1))
    time = np.exp(0.3 * X[:, 0]) * rng.weibull(1.5, row_count)
    time = np.ceil(time / resolution) * resolution if resolution else time
    y = make_target(
        time,
        rng.random(row_count) < 0.8,
        np.where(time > 1, rng.choice([0, 0.5], row_count), 0),
        resolution,
    )
    model = WeibullSurvivalEstimator(epsilon=0.01, elapsed=0.7).fit(X, y)
    intercept = model.intercept_
    coef = model.coef_[0]
    shape = model.shape_
    bounds = model.parameter_intervals()

    def constrain_tau(tau):
        def get_parameters(coef, shape):
            log_scale = np.log(((0.7 + tau) ** shape - 0.7**shape) / -np.log(0.99)) / shape
            return log_scale - 3 * coef, coef, shape

        return get_parameters

    for end in 0, 1:
        tau = model.reliable_duration_interval([[3]])[end][0]
        constraints = [
            (constrain_tau(tau), [coef, shape]),
            (
                lambda coef, shape, fixed=bounds["scale"][end]: (np.log(fixed), coef, shape),
                [coef, shape],
            ),
            (
                lambda intercept, shape, fixed=bounds["coef"][end][0]: (intercept, fixed, shape),
                [intercept, shape],
            ),
            (
                lambda intercept, coef, fixed=bounds["shape"][end]: (intercept, coef, fixed),
                [intercept, coef],
            ),
        ]
        excess = [
            compute_deviance(model, X, y, *constraint) - chi2.ppf(0.95, 1)
            for constraint in constraints
        ]
        assert_allclose(excess[1:], 0, atol=3e-3)
        # The bounds on tau* have a small-sample correction.
        assert -3e-3 < excess[0] < (2 if row_count == 40 else 3e-3)
    assert bounds["shape"][0] < shape < bounds["shape"][1]
    assert bounds["coef"][0] < coef < bounds["coef"][1]


def test_interval_coverage_is_nominal():
    true_tau = (0.3**1.5 - np.log(0.999)) ** (1 / 1.5) - 0.3
    model = WeibullSurvivalEstimator(1e-3, 0.3)
    samples = np.random.default_rng(0).weibull(1.5, 10**5)
    bounds = [model.fit(time).reliable_duration_interval() for time in samples.reshape(-1, 100)]
    lower, upper = np.transpose(bounds)
    assert 0.93 <= np.mean((lower <= true_tau) & (true_tau <= upper)) <= 0.97


def test_bounds_scale_with_unit_and_treat_weights_as_repeats():
    time = np.random.default_rng(0).weibull(0.8, 30)
    weighted = WeibullSurvivalEstimator(elapsed=1).fit(time, sample_weight=3)
    repeated = WeibullSurvivalEstimator(elapsed=1e-9).fit(np.repeat(time, 3) * 1e-9)
    expected = np.multiply(weighted.reliable_duration_interval(), 1e-9)
    assert_allclose(repeated.reliable_duration_interval(), expected, rtol=1e-7)


def test_unidentified_shape_bound_is_zero():
    y = make_target([2, 3, 5, 4], entry=[1, 1.5, 2, 3.5])
    lower, upper = WeibullSurvivalEstimator().fit(y).parameter_intervals(0.999)["shape"]
    assert lower == 0
    assert upper < 20
