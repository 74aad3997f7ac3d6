import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from lifelines import WeibullAFTFitter, WeibullFitter
from lifelines.datasets import load_lung
from numpy.testing import assert_allclose
from scipy.stats import CensoredData, weibull_min

from sksurvurc import WeibullSurvivalEstimator
from sksurvurc.metrics import violation_rate
from sksurvurc.traces import make_target


def fit_scale_and_shape(*arguments, **options):
    model = WeibullSurvivalEstimator().fit(*arguments, **options)
    return model.scale_, model.shape_


def simulate_periods(row_count, shape=1.4, coef=(), seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(row_count, len(coef)))
    time = np.exp(X @ coef) * rng.weibull(shape, row_count)
    cutoff = 2 * rng.weibull(shape, row_count)
    return X, make_target(np.minimum(time, cutoff), time <= cutoff)


def make_weibull(scale, shape):
    model = WeibullSurvivalEstimator().fit([1, 2])
    model.scale_ = scale
    model.shape_ = shape
    return model


def test_fit_matches_reliasoft_example(container):
    assert_allclose(
        fit_scale_and_shape(container([10, 20, 30, 40, 50])), [33.9428, 2.2938], rtol=5e-6
    )


def test_fit_matches_survreg_on_lung_data():
    lung = load_lung()
    y = make_target(lung["time"], lung["status"])
    assert_allclose(fit_scale_and_shape(y), [417.758665, 1.31684017], rtol=1e-7)


@given(st.integers(0, 2**32), st.sampled_from([30, 500, 50_000]), st.floats(0.1, 50))
def test_fit_solves_likelihood_equations(seed, row_count, true_shape):
    _, y = simulate_periods(row_count, true_shape, seed=seed)
    scale, shape = fit_scale_and_shape(y)
    log_hazard = shape * np.log(y.time / scale)
    assert np.exp(log_hazard).sum() == pytest.approx(y.event.sum(), rel=1e-7)
    assert np.exp(log_hazard) @ log_hazard == pytest.approx(
        (1 + log_hazard[y.event]).sum(), abs=1e-7 * row_count
    )


@pytest.mark.parametrize("unit", [1e-12, 1e-6, 1e9])
@pytest.mark.parametrize("censored", [False, True])
def test_fit_scales_with_time_unit(unit, censored):
    _, y = simulate_periods(300, shape=0.81)
    event = y.event if censored else None
    unscaled = WeibullSurvivalEstimator(elapsed=0.3).fit(make_target(y.time, event))
    scaled = WeibullSurvivalEstimator(elapsed=0.3 * unit).fit(make_target(y.time * unit, event))
    assert_allclose(scaled.shape_, unscaled.shape_, rtol=1e-12)
    assert_allclose(scaled.reliable_duration(), unscaled.reliable_duration() * unit, rtol=1e-12)


def test_heavy_censoring_matches_scipy():
    time = np.array([2, 5, 9] + [10] * 2000)
    event = np.arange(2003) < 3
    shape, _, scale = weibull_min.fit(CensoredData.right_censored(time, ~event), floc=0)
    assert_allclose(fit_scale_and_shape(make_target(time, event)), [scale, shape], rtol=1e-3)


def test_fit_succeeds_when_pilot_fit_fails():
    time = np.full(50_000, 10.0)
    event = np.zeros(50_000, bool)
    time[1:4] = [2, 5, 9]
    event[1:4] = True
    expected = fit_scale_and_shape(
        make_target(time[:4], event[:4]), sample_weight=[49_997, 1, 1, 1]
    )
    assert_allclose(fit_scale_and_shape(make_target(time, event)), expected, rtol=1e-6)


def test_fit_corrects_for_resolution():
    time = np.ceil(2 * np.random.default_rng(0).weibull(0.8, 5000)) / 2
    shape, _, scale = weibull_min.fit(CensoredData.interval_censored(time - 0.5, time), floc=0)
    fitted = fit_scale_and_shape(make_target(time, resolution=0.5))
    assert_allclose(fitted, [scale, shape], rtol=1e-3)
    assert_allclose(fitted, [1, 0.8], rtol=0.04)


def test_late_entry_matches_lifelines():
    _, y = simulate_periods(3000)
    entry = np.random.default_rng(1).uniform(-0.2, 1, 3000).clip(0)
    is_observed = y.time > entry
    y = y[is_observed]
    entry = entry[is_observed]
    reference = WeibullFitter().fit(y.time, y.event, entry=entry)
    fitted = fit_scale_and_shape(make_target(y.time, y.event, entry))
    assert_allclose(fitted, [reference.lambda_, reference.rho_], rtol=1e-4)


def test_covariates_and_weights_match_lifelines():
    X, y = simulate_periods(1500, coef=[0.5, -0.3])
    weight = np.random.default_rng(1).integers(1, 4, 1500)
    frame = pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "t": y.time, "e": y.event, "w": weight})
    reference = WeibullAFTFitter().fit(frame, "t", "e", weights_col="w")
    model = WeibullSurvivalEstimator(epsilon=0.01).fit(X, y, sample_weight=weight)
    assert_allclose(model.coef_, reference.params_["lambda_"][["a", "b"]], atol=1e-4)
    assert_allclose(model.predict(X), reference.predict_percentile(frame, p=0.99), rtol=1e-3)


def test_fit_ignores_constant_repeated_and_rescaled_columns():
    X, y = simulate_periods(400, coef=[0.5, -0.3])
    redundant_X = np.column_stack([X * [1e-13, 1e3] + [0, 1e9], np.full(400, 0.1), X[:, 0]])
    expected = WeibullSurvivalEstimator().fit(X, y).predict(X)
    assert_allclose(
        WeibullSurvivalEstimator().fit(redundant_X, y).predict(redundant_X), expected, rtol=1e-7
    )
    constant = WeibullSurvivalEstimator().fit(np.full((400, 1), 7), y)
    assert constant.reliable_duration() == WeibullSurvivalEstimator().fit(y).reliable_duration()


def test_violation_rate_on_held_out_periods():
    X, y = simulate_periods(300_000, coef=[0.5])
    model = WeibullSurvivalEstimator(epsilon=0.01, elapsed=0.3).fit(X[:20_000], y[:20_000])
    rate = violation_rate(y[20_000:], model.predict(X[20_000:]), elapsed=0.3)
    assert rate == pytest.approx(0.01, rel=0.1)


@pytest.mark.parametrize(
    ("y", "message"),
    [
        ([4] * 6, "no finite fit"),
        ([0.3, 0.1 + 0.2], "no finite fit"),
        (make_target([2, 3, 5, 9], [0, 0, 0, 1]), "no finite fit"),
        (make_target([1, 2, 2, 1], resolution=1), "no finite fit"),
        (make_target([1, 2, 3], [0, 0, 0]), "censored"),
        ([5], "1 sample"),
        ([], "no durations"),
        ([1, 2, 0], "row 2"),
    ],
)
def test_fit_degenerate_data_raises(y, message):
    with pytest.raises(ValueError, match=message):
        fit_scale_and_shape(y)


def test_fit_separating_covariate_raises():
    _, y = simulate_periods(200)
    with pytest.raises(ValueError, match="rows that never fail"):
        fit_scale_and_shape((~y.event & (np.arange(200) < 50))[:, None], y)


def test_fit_saturated_covariates_warns():
    X, y = simulate_periods(6, coef=np.zeros(8))
    with pytest.warns(UserWarning, match="covariates are ignored"):
        assert fit_scale_and_shape(X, y) == fit_scale_and_shape(y)


def test_closed_forms_match_equations_5_and_6():
    model = make_weibull(2, 0.7)
    t = np.array([[0], [0.3], [5]])
    epsilon = np.array([1e-3, 0.5])
    tau = 2 * ((t / 2) ** 0.7 - np.log(1 - epsilon)) ** (1 / 0.7) - t
    assert_allclose(model.reliable_duration(epsilon=epsilon, elapsed=t), tau, rtol=1e-10)
    assert_allclose(model.failure_probability(tau, elapsed=t), epsilon + 0 * t, rtol=1e-10)
    assert_allclose(model.cumulative_hazard(t), (t / 2) ** 0.7)
    assert not model.failure_probability(0, elapsed=t).any()


def test_reliable_duration_positive_at_large_elapsed():
    tau = make_weibull(1, 2).reliable_duration(epsilon=1e-9, elapsed=1e4)
    assert_allclose(tau, 5e-14, rtol=1e-8)


@given(st.floats(0.2, 8), st.floats(-12, -0.1), st.just(-np.inf) | st.floats(-12, 6))
def test_failure_probability_inverts_reliable_duration(shape, log_epsilon, log_elapsed):
    model = make_weibull(1, shape)
    epsilon = 10**log_epsilon
    elapsed = 10**log_elapsed
    tau = model.reliable_duration(epsilon=epsilon, elapsed=elapsed)
    assert_allclose(model.failure_probability(tau, elapsed=elapsed), epsilon, rtol=1e-9)
