"""Properties that every survival model must have."""

import pickle

import numpy as np
import pytest
from lifelines import (
    CoxPHFitter,
    GeneralizedGammaFitter,
    KaplanMeierFitter,
    WeibullAFTFitter,
    WeibullFitter,
)
from numpy.testing import assert_allclose, assert_array_equal
from scipy.integrate import trapezoid
from sklearn.base import clone

from sksurvurc import (
    GPRSurvivalBaseline,
    HybridSurvivalEstimator,
    LifelinesSurvivalEstimator,
    MLPConditionalFailureRegressor,
    WeibullSurvivalEstimator,
)
from sksurvurc.traces import make_target

MODELS = {
    "weibull": WeibullSurvivalEstimator(),
    "hybrid": HybridSurvivalEstimator(),
    "mlp": MLPConditionalFailureRegressor(max_iter=20, random_state=0),
    "ecdf": MLPConditionalFailureRegressor(objective="ecdf", max_iter=20, random_state=0),
    "kaplan-meier": LifelinesSurvivalEstimator(KaplanMeierFitter()),
    "lifelines weibull": LifelinesSurvivalEstimator(WeibullFitter()),
    "gamma": LifelinesSurvivalEstimator(GeneralizedGammaFitter()),
    "aft": LifelinesSurvivalEstimator(WeibullAFTFitter()),
    "cox": LifelinesSurvivalEstimator(CoxPHFitter()),
    "gpr": GPRSurvivalBaseline(max_rows=100),
}
LIKELIHOOD_MODELS = ["weibull", "hybrid", "mlp", "kaplan-meier", "lifelines weibull", "aft", "cox"]
COVARIATE_MODELS = ["weibull", "hybrid", "mlp", "aft", "cox"]


def parametrize_models(names=MODELS):
    return pytest.mark.parametrize("model", [MODELS[name] for name in names], ids=list(names))


def simulate_periods(row_count, shape=1.5, coef=(), seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(row_count, len(coef)))
    time = np.exp(X @ coef) * rng.weibull(shape, row_count)
    cutoff = 1.8 * rng.weibull(shape, row_count)
    return X, make_target(np.minimum(time, cutoff), time <= cutoff)


@parametrize_models()
@pytest.mark.parametrize("censored", [False, True])
def test_queries_scale_with_time_unit(model, censored):
    _, y = simulate_periods(200, shape=0.81)
    results = []
    for unit in 1, 1e-12, 1e9:
        fitted = clone(model).fit(make_target(y.time * unit, y.event if censored else None))
        tau = fitted.reliable_duration(epsilon=[0.05, 0.3], elapsed=[[0], [0.3 * unit]])
        results.append(np.append(tau, fitted.remaining_moment(1)) / unit)
    assert_allclose(results[1:], [results[0]] * 2, rtol=1e-5)


@parametrize_models()
@pytest.mark.parametrize(
    ("y", "message"),
    [
        ([4] * 6, "no finite fit"),
        (make_target([2, 3, 5, 9], [0, 0, 0, 1]), "no finite fit"),
        (make_target([1, 2, 3], [0, 0, 0]), "censored"),
        ([5], "1 sample"),
        ([], "no durations"),
        ([1, 2, 0], "row 2"),
        ([1, np.nan, 3], "row 1"),
    ],
)
def test_fit_degenerate_data_raises(model, y, message):
    with pytest.raises(ValueError, match=message):
        clone(model).fit(y)


@parametrize_models(LIKELIHOOD_MODELS)
def test_fit_heavy_censoring(model):
    y = make_target([2, 5, 9] + [10] * 2000, np.arange(2003) < 3)
    fitted = clone(model).fit(y)
    assert fitted.failure_probability(10) == pytest.approx(3 / 2003, rel=0.4)
    assert 3 < fitted.reliable_duration(epsilon=1e-3) < 10


@parametrize_models(LIKELIHOOD_MODELS)
def test_fit_corrects_for_resolution(model):
    time = np.ceil(2 * np.random.default_rng(0).weibull(0.8, 5000)) / 2
    fitted = clone(model).fit(make_target(time, resolution=0.5))
    horizon = np.array([0.25, 0.5, 1, 2])
    assert_allclose(fitted.failure_probability(horizon), -np.expm1(-(horizon**0.8)), rtol=0.13)


@parametrize_models(["hybrid", "mlp"])
@pytest.mark.parametrize(
    "round_times",
    [
        lambda time: np.append(np.ceil(2 * time) / 2, [0.49, 1.185]),
        lambda time: np.ceil(2 * time) / 2 * (1 + 1e-5 * np.sin(np.arange(len(time)))),
        lambda time: np.ceil(10 * time) / 10 - 0.05,
    ],
    ids=["outliers", "jitter", "midpoints"],
)
def test_undeclared_resolution_limits_violations(model, round_times):
    time = round_times(np.random.default_rng(0).weibull(0.8, 5000))
    assert clone(model).fit(time).reliable_duration(epsilon=0.01) ** 0.8 < 0.025


@parametrize_models(["hybrid", "mlp"])
def test_irrelevant_covariates_limit_violations(model):
    rng = np.random.default_rng(0)
    failure_probability = []
    default_iterations = {"max_iter": None} if hasattr(model, "max_iter") else {}
    for _ in range(4):
        X = rng.normal(size=(600, 30))
        time = rng.weibull(1.5, 300)
        fitted = clone(model).set_params(**default_iterations).fit(X[:300], time)
        failure_probability.append(np.mean(fitted.predict(X[300:]) ** 1.5))
    assert np.mean(failure_probability) < 3e-3


@parametrize_models(LIKELIHOOD_MODELS)
def test_fit_unbiased_with_censoring_and_late_entry(model):
    _, y = simulate_periods(12_000)
    entry = np.random.default_rng(1).uniform(-0.3, 1, len(y)).clip(0)
    is_observed = y.time > entry
    fitted = clone(model).fit(
        make_target(y.time[is_observed], y.event[is_observed], entry[is_observed])
    )
    time = np.array([0.3, 0.7, 1.4])
    assert_allclose(fitted.cumulative_hazard(time), time**1.5, rtol=0.1)


@parametrize_models(COVARIATE_MODELS)
def test_predict_with_rescaled_and_redundant_covariates(model):
    X, y = simulate_periods(3000, coef=[0.5, -0.3])
    redundant_X = np.column_stack([X * [1e-13, 1e3] + [0, 1e6], np.full(len(X), 0.1), X[:, 0]])
    fitted = clone(model).set_params(epsilon=0.1).fit(redundant_X, y)
    failure_probability = 1 - np.exp(
        -((fitted.predict(redundant_X) / np.exp(X @ [0.5, -0.3])) ** 1.5)
    )
    assert_allclose(np.quantile(failure_probability, [0.1, 0.9]), 0.1, rtol=0.2)
    grid = fitted.reliable_duration(redundant_X[:5], epsilon=[[0.05], [0.1]], elapsed=np.zeros(5))
    assert_allclose(grid[1], fitted.predict(redundant_X)[:5])


@parametrize_models()
def test_queries_are_consistent(model):
    fitted = clone(model).fit(simulate_periods(400)[1].time)
    horizon = np.linspace(0, 12, 60_000)
    probability = fitted.failure_probability(horizon, elapsed=0.2)
    assert probability[0] == 0
    assert (np.diff(probability) >= 0).all()
    assert probability[-1] > 0.99
    tau = fitted.reliable_duration(epsilon=0.3, elapsed=0.2)
    below, above = fitted.failure_probability([tau, tau * (1 + 1e-6)], elapsed=0.2)
    assert below <= 0.3 + 1e-12 < above
    hazard = np.diff(fitted.cumulative_hazard([0.2, 0.7]))
    assert_allclose(fitted.failure_probability(0.5, elapsed=0.2), -np.expm1(-hazard))
    mean = trapezoid(1 - probability, horizon)
    assert fitted.remaining_moment(1, elapsed=0.2) == pytest.approx(mean, rel=0.01)


@parametrize_models(["weibull", "hybrid", "mlp", "kaplan-meier", "lifelines weibull", "gpr"])
def test_interval_contains_estimate_and_widens_with_confidence(model):
    fitted = clone(model).set_params(epsilon=0.1, elapsed=0.2).fit(simulate_periods(150)[1])
    lower, upper = fitted.reliable_duration_interval(confidence=0.8)
    wide_bounds = fitted.reliable_duration_interval(epsilon=[0.1, 0.1], confidence=0.99)
    assert (
        0
        < wide_bounds[0][0]
        < lower
        < fitted.reliable_duration()
        < upper
        < wide_bounds[1][1]
        < np.inf
    )
    assert isinstance(lower, float)


@parametrize_models(["weibull", "hybrid", "mlp", "lifelines weibull"])
def test_extrapolation_is_finite_with_wider_interval(model):
    y = simulate_periods(200)[1]
    fitted = clone(model).fit(y)
    elapsed = [0.5, 10 * y.time.max()]
    tau = fitted.reliable_duration(elapsed=elapsed)
    lower, upper = fitted.reliable_duration_interval(elapsed=elapsed)
    assert ((lower > 0) & (lower < tau) & (tau < upper) & (upper < np.inf)).all()
    within, past = np.log(upper / lower)
    assert past > 2 * within


@parametrize_models(["ecdf", "kaplan-meier", "cox"])
def test_nonparametric_extrapolation_raises(model):
    y = simulate_periods(200)[1]
    fitted = clone(model).fit(y)
    with pytest.raises(ValueError, match="elapsed"):
        fitted.reliable_duration(elapsed=2 * y.time.max())
    with pytest.raises(ValueError, match="elapsed"):
        fitted.failure_probability(0.1, elapsed=2 * y.time.max())


@parametrize_models(["hybrid", "mlp"])
def test_reliable_duration_positive_at_large_elapsed(model):
    fitted = clone(model).fit(simulate_periods(2000, shape=2)[1])
    tau = fitted.reliable_duration(epsilon=1e-9, elapsed=1e4)
    assert 0 < tau < 1e-10
    assert fitted.failure_probability(tau, elapsed=1e4) == pytest.approx(1e-9, rel=1e-9)


@parametrize_models(["hybrid", "mlp", "kaplan-meier", "gpr"])
def test_fit_accepts_any_container(model, container):
    time = [10, 20, 30, 35, 40, 50, 90]
    expected = clone(model).fit(np.array(time, float)).reliable_duration()
    assert clone(model).fit(container(time)).reliable_duration() == expected


@parametrize_models(["weibull", "hybrid", "kaplan-meier"])
def test_interval_unaffected_by_mutated_training_data(model):
    time = np.random.default_rng(0).weibull(2, 60)
    fitted = clone(model).fit(time)
    before = fitted.reliable_duration_interval(epsilon=0.2)
    time *= np.arange(1, 61)
    assert_array_equal(fitted.reliable_duration_interval(epsilon=0.2), before)


@parametrize_models(COVARIATE_MODELS)
def test_survival_functions_follow_scikit_survival(model):
    X, y = simulate_periods(150, coef=[0.5])
    fitted = clone(model).fit(X, y)
    functions = fitted.predict_survival_function(X[:3])
    table = fitted.predict_survival_function(X[:3], return_array=True)
    assert functions.shape == (3,)
    assert_array_equal(functions[0].x, np.unique(y.time))
    assert_allclose([function.y for function in functions], table)
    at_half = [function(0.5) for function in functions]
    assert_allclose(at_half, 1 - fitted.failure_probability(0.5, X[:3]))
    assert_allclose(np.exp(-fitted.predict_cumulative_hazard_function(X[:3], True)), table)
    fitted.fit(X, y.time * 2)
    assert functions[0](0.5) == at_half[0]


@parametrize_models()
def test_stream_matches_predict_online(model):
    has_covariates = any(model is MODELS[name] for name in COVARIATE_MODELS)
    X, y = simulate_periods(230, coef=[0.5])
    y.time[200:] /= 2

    def get_arguments(rows):
        return (X[rows], y[rows]) if has_covariates else (y[rows],)

    fitted = clone(model).set_params(epsilon=0.3, elapsed=0.05).fit(*get_arguments(slice(200)))
    test_arguments = get_arguments(slice(200, None))
    fixed = fitted.predict(test_arguments[0])
    online = fitted.predict_online(*test_arguments)
    assert online[0] == pytest.approx(fixed[0])
    assert online[-1] != pytest.approx(fixed[-1])
    assert_array_equal(fitted.predict(test_arguments[0]), fixed)

    stream = fitted.stream(*get_arguments(slice(200, 220)))
    for row in range(220, 230):
        assert stream.promise(X[row] if has_covariates else None) == pytest.approx(
            online[row - 200]
        )
        stream = pickle.loads(pickle.dumps(stream))
        stream.update(y.time[row], y.event[row])
