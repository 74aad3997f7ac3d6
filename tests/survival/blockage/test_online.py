import pickle
from copy import copy

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import Ridge

from sksurvurc import BlockagePredictor
from sksurvurc.datasets import make_fading
from sksurvurc.traces import link_states, make_target

RATE = 500
RSS_DB = make_fading(40_000, doppler=10, sample_rate=RATE, noise_db=-40, random_state=0)
X, Y = link_states(RSS_DB, -8, RATE)
LEVELS = st.sampled_from([-np.inf, -12.3, -8.6, -8, -7.4, -3.1, 2.2, np.nan])


@pytest.fixture(scope="module")
def model():
    return BlockagePredictor(0.05).fit(X, Y)


@pytest.fixture(scope="module")
def any_rule_model():
    """A target without the rule's fields restricts no later rule."""
    return BlockagePredictor(0.05).fit(X, Y[["event", "time", "period", "run"]])


def predict_per_sample(model, rss_db, *rate, **options):
    X, y = link_states(rss_db, -8, *rate, **options, as_frame=True)
    tau = np.zeros(len(rss_db))
    tau[X.index] = model.predict_online(X.to_numpy(), y)
    return tau, y, tau[X.index]


@pytest.mark.parametrize(("epsilon", "elapsed"), [(0.1, 0), (0.002, 0), (0.02, 0.011)])
@pytest.mark.parametrize("warm_up_samples", [0, 5000])
def test_error_budget_bounds_adversarial_link(model, epsilon, elapsed, warm_up_samples):
    model = copy(model).set_params(epsilon=epsilon, elapsed=elapsed)
    stream = model.stream(-8)
    levels = []
    durations = []
    connected_db = RSS_DB.clip(-6)
    for k in range(12_000):
        # After the warm-up, the link fails whenever ten consecutive durations exceed a step.
        should_fail = k > max(warm_up_samples, 10) and min(durations[-10:]) > 1 / RATE
        levels.append(-np.inf if should_fail else connected_db[k])
        durations.append(stream.step(levels[-1]))
    _, y = link_states(levels, -8, RATE)
    tau = np.array(durations)[np.isfinite(levels)]
    is_violated = y.event & (y.time > elapsed) & (y.time < elapsed + tau)
    max_violations = 1.1 * epsilon * np.arange(1, len(y) + 1) + model.reserve_
    assert (is_violated.cumsum() <= max_violations).all()
    assert is_violated.sum() == stream.n_broken > 0.2 * epsilon * len(y)


def test_outer_loop_converges_to_epsilon(model):
    rng = np.random.default_rng(0)
    rss_db = make_fading(150_000, doppler=10, sample_rate=RATE, noise_db=-40, random_state=1)
    X, y = link_states(rss_db, -8, RATE)
    # The outcomes change while the rows do not, so only the outer loop can correct.
    for time_scale, is_miscalibrated in (
        (0.8, lambda rate: rate > 0.1),
        (1.08, lambda rate: rate < 0.03),
    ):
        y_changed = y.copy()
        y_changed.time *= time_scale * rng.uniform(0.99, 1.01)
        assert is_miscalibrated((y_changed.time < model.predict(X)).mean())
        tau = model.predict_online(X, y_changed)
        assert (y_changed.time < tau).mean() == pytest.approx(0.05, rel=0.12)


@settings(max_examples=30)
@given(st.integers(200, 3000), st.lists(LEVELS, min_size=1, max_size=30))
def test_predict_online_causal(any_rule_model, n_past, future):
    model = any_rule_model
    options = {"lost": "unknown", "survival_time": 0.005}
    past, _, _ = predict_per_sample(model, RSS_DB[:n_past], RATE, **options)
    extended, _, _ = predict_per_sample(model, np.append(RSS_DB[:n_past], future), RATE, **options)
    assert_allclose(extended[:n_past], past, rtol=1e-9)


@settings(max_examples=150)
@given(
    st.lists(LEVELS, max_size=50),
    st.sampled_from(["down", "unknown"]),
    st.sampled_from([0, 1]),
    st.sampled_from([0, 1.37 / RATE, 3.37 / RATE]),
    st.sampled_from([1, -1]),
)
def test_stream_matches_predict_online(
    any_rule_model, levels, lost, hysteresis_db, survival_time, sign
):
    rss_db = np.concatenate([RSS_DB[:150].clip(-6), levels, [0, 0, 0, *[-20] * 6]])
    if sign < 0:
        rss_db = -16 - np.maximum(rss_db, -99)
    rule = {"lost": lost, "hysteresis_db": hysteresis_db, "survival_time": survival_time}
    rule["fails"] = "below" if sign > 0 else "above"
    model = copy(any_rule_model).set_params(epsilon=0.5)
    expected, y, tau = predict_per_sample(model, rss_db, RATE, **rule)
    stream = model.stream(-8, **rule)
    assert_allclose([stream.step(level) for level in rss_db], expected, rtol=1e-9)
    assert stream.n_broken == (y.event & (y.time < tau)).sum()
    assert stream.n_promises == (y.event | (y.time >= tau)).sum()


@pytest.mark.parametrize("learner", [None, Ridge()])
def test_stream_with_extra_pickles_in_constant_memory(learner):
    rss_db = RSS_DB[:10_000].copy()
    rss_db[[700, 1300, 1301]] = np.nan
    extra = np.random.default_rng(0).normal(size=(len(rss_db), 2))
    model = BlockagePredictor(0.05, learner=learner)
    model.fit(*link_states(rss_db, -8, RATE, extra=extra))
    expected, _, _ = predict_per_sample(model, rss_db, RATE, extra=extra)

    stream = model.stream(-8)
    model.fit(X[:300], Y[:300])
    sizes = []
    for start in range(0, 3000, 1000):
        steps = [stream.step(rss_db[k], extra[k]) for k in range(start, start + 1000)]
        assert_allclose(steps, expected[start : start + 1000], rtol=1e-9)
        for invalid_arguments in (
            (np.inf, extra[0]),
            (0.0, [1.0]),
            (0.0, [np.nan, 1]),
            ("weak", extra[0]),
        ):
            with pytest.raises(ValueError, match=r"extra|rss_db"):
                stream.step(*invalid_arguments)
        stream = pickle.loads(pickle.dumps(stream))
        sizes.append(sum(len(pickle.dumps(part)) for part in vars(stream).values()))
    assert np.ptp(sizes) < 1000


def test_stream_uneven_times_match_predict_online():
    times = np.random.default_rng(0).uniform(0.8, 1.2, 10_000).cumsum()
    model = BlockagePredictor(0.05).fit(*link_states(RSS_DB[:10_000], -8, times=times, max_gap=2))
    expected, _, _ = predict_per_sample(model, RSS_DB[:2000], times=times[:2000], max_gap=2)
    stream = model.stream(-8)
    steps = [stream.step(RSS_DB[k], time=times[k]) for k in range(2000)]
    assert_allclose(steps, expected, rtol=1e-9)
    for time, message in (5.0, "backwards"), (None, "every step"):
        with pytest.raises(ValueError, match=message):
            stream.step(0.0, time=time)


def test_stream_history_matches_predict(model):
    start = round(Y.timestamp[5000] * RATE)
    stream = model.stream(-8, RSS_DB[:start])
    with pytest.raises(ValueError, match="first step"):
        stream.risk(0.02)
    steps = np.array([(stream.step(level), stream.risk(0.02)) for level in RSS_DB[start:][:300]])
    is_up = RSS_DB[start:][:300] >= -8
    rows = slice(5000, 5000 + is_up.sum())
    tau, risk = model.predict_online(X[rows], Y[rows], horizon=0.02)
    assert steps[0, 0] == pytest.approx(model.predict(X[rows])[0], rel=1e-9)
    assert_allclose(steps[is_up], np.column_stack([tau, risk]), rtol=1e-9)
    assert_allclose(risk, model.failure_probability(0.02, X[rows]), rtol=1e-9)
    assert_array_equal(np.unique(steps[~is_up], axis=0), [[0, 1]])


def test_predict_online_preserves_model(model):
    before = pickle.dumps(model)
    model.predict_online(X, Y)
    assert pickle.dumps(model) == before


def test_predict_online_unordered_rows_raise(model):
    order = np.random.default_rng(0).permutation(len(X))
    for rows, y in (X[order], Y[order]), (X, make_target(Y.time, Y.event)):
        with pytest.raises(ValueError, match="time order"):
            model.predict_online(rows, y)


def test_denser_timed_samples_raise(model):
    times = np.arange(1000) / (2 * RATE)
    with pytest.raises(ValueError, match="one sample rate"):
        model.predict_online(*link_states(RSS_DB[:1000], -8, times=times))
    stream = model.stream(-8)
    for index in range(50):
        stream.step(RSS_DB[index], time=times[index])
    with pytest.raises(ValueError, match="one sample rate"):
        stream.step(RSS_DB[50], time=times[50])
