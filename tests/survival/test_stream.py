import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

from sksurvurc import GPRSurvivalBaseline, HybridSurvivalEstimator, WeibullSurvivalEstimator
from sksurvurc.traces import link_durations, make_target, read_trace

TRAINING = np.random.default_rng(0).weibull(1.5, 2000)


def fit_weibull_model(epsilon=0.1, elapsed=0.0):
    return WeibullSurvivalEstimator(epsilon, elapsed).fit(TRAINING)


def assert_within_bound(y, taus, epsilon, elapsed=0.0):
    is_at_risk = y.time > elapsed
    is_violated = (y.event & (y.time - elapsed < taus))[is_at_risk]
    assert (is_violated.cumsum() <= 1.1 * epsilon * np.arange(1, len(is_violated) + 1) + 5).all()


@pytest.mark.parametrize("epsilon", [0.3, 0.01, 1e-6])
@pytest.mark.parametrize("elapsed", [0, 0.5])
@pytest.mark.parametrize("initial_period_count", [0, 500])
def test_adversarial_link_respects_error_budget(epsilon, elapsed, initial_period_count):
    model = fit_weibull_model(epsilon, elapsed)
    stream = model.stream()
    times = []
    for period_index in range(initial_period_count + 300):
        times.append(
            1e6
            if period_index < initial_period_count
            else elapsed + (stream.promise() / 2 or 1e-12)
        )
        stream.update(times[-1])
    y = make_target(times)
    taus = model.predict_online(y)
    assert_within_bound(y, taus, epsilon, elapsed)
    # The adversary can use all but the last violations of the error budget.
    assert np.sum(y.time - elapsed < taus) >= 1.1 * epsilon * len(y) + 3


@given(
    st.sampled_from([0.5, 0.1, 0.01]),
    st.sampled_from([0, 1e-3, 2]),
    st.lists(st.tuples(st.floats(-30, 30), st.booleans(), st.integers(1, 200)), min_size=1),
)
def test_arbitrary_sequence_respects_error_budget(epsilon, elapsed, segments):
    log_time, event, count = zip(*segments, strict=True)
    y = make_target(np.repeat(elapsed / 2 + np.exp(log_time), count), np.repeat(event, count))
    assert_within_bound(y, fit_weibull_model(epsilon, elapsed).predict_online(y), epsilon, elapsed)


@pytest.mark.parametrize("stretch", [0.1, 10])
def test_predict_online_converges_after_change(stretch):
    time = stretch * np.random.default_rng(1).weibull(1.5, 8000)
    taus = fit_weibull_model().predict_online(time)
    assert np.median(taus[4000:]) == pytest.approx(stretch * 0.10536 ** (2 / 3), rel=0.1)


@pytest.mark.parametrize("observation", ["censored", "late entry", "rounded"])
def test_predict_online_unbiased_with_partial_observation(observation):
    rng = np.random.default_rng(1)
    time = rng.weibull(1.5, 60_000)
    cutoff = rng.exponential(0.3, 60_000)
    y = {
        "censored": make_target(np.minimum(time, cutoff), time <= cutoff),
        "late entry": make_target(time[time > cutoff / 3], entry=cutoff[time > cutoff / 3] / 3),
        "rounded": make_target(np.ceil(time * 8) / 8, resolution=1 / 8),
    }[observation]
    tau = np.median(fit_weibull_model(0.2, elapsed=0.05).predict_online(y))
    assert 1 - np.exp(0.05**1.5 - (0.05 + tau) ** 1.5) == pytest.approx(0.2, rel=0.05)


def test_predict_online_ignores_periods_ending_by_elapsed():
    model = fit_weibull_model(elapsed=1)
    assert_allclose(model.predict_online([0.5, 1, 0.1, 2]), model.predict())


def test_predict_online_is_causal():
    time = TRAINING[:200].copy()
    for model in fit_weibull_model(), GPRSurvivalBaseline(0.1, max_rows=30).fit(time):
        changed = np.append(time[:100], time[100:] / 100)
        before = model.predict_online(time)
        after = model.predict_online(changed)
        assert_array_equal(before[:101], after[:101])
        assert (after[102:] < before[102:]).all()


def test_update_accepts_target_rows():
    model = fit_weibull_model(0.5, elapsed=0.15)
    y = make_target([0.2, 0.4, 0.5, 3, 1], [1, 0, 1, 1, 1], [0, 0.2, 0.3, 0, 0], resolution=0.1)
    stream = model.stream()
    for row in y[:3]:
        stream.update(row.time, row.event, row.entry, row.resolution)
    stream.update(np.timedelta64(3000, "ms"))
    assert stream.promise() == model.predict_online(y)[-1]
    with pytest.raises(ValueError, match="event"):
        stream.update(1.0, event=2)


def test_stream_unaffected_by_refit():
    model = fit_weibull_model()
    stream = model.stream()
    tau = model.predict()
    model.set_params(epsilon=0.5).fit(10 * TRAINING)
    assert pickle.loads(pickle.dumps(stream)).promise() == pytest.approx(tau)


def test_stream_validates_covariate_rows():
    X = pd.DataFrame({"margin": np.log(TRAINING) + np.sin(np.arange(2000)), "lane": 1.0})
    model = WeibullSurvivalEstimator(0.1).fit(X, TRAINING)
    stream = model.stream()
    with pytest.raises(ValueError, match=r"promise\(x\)"):
        stream.update(1.0)
    with pytest.raises(ValueError, match="needs X"):
        stream.promise()
    with pytest.raises(ValueError, match="one period"):
        stream.promise(X[:2])
    assert_allclose([stream.promise(X.iloc[3]), stream.promise(X[3:4])], model.predict(X)[3])
    with pytest.raises(ValueError, match="positive"):
        stream.update(np.nan)
    with pytest.raises(NotFittedError):
        clone(model).stream()


@pytest.mark.parametrize("epsilon", [0.1, 0.01])
def test_predict_online_on_measured_trace_is_valid_and_efficient(data_directory, epsilon):
    halves = np.array_split(read_trace(data_directory / "meyer-heavy.txt").to_numpy(), 2)
    periods = [link_durations(-45 - half, 19.5, sample_rate=1) for half in halves]
    shares = []
    for train, test in periods, periods[::-1]:
        taus = HybridSurvivalEstimator(epsilon).fit(train).predict_online(test)
        assert_within_bound(test, taus, epsilon)
        shares.append(np.median(taus) / np.quantile(test.time, epsilon))
    assert np.sqrt(np.prod(shares)) > 0.85
