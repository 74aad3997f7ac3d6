import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.dummy import DummyRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from sksurvurc import ARIMA, EMDForecaster, EMDTransformer, FBLResourceAllocator
from sksurvurc.blocklength import channel_uses, error_probability
from sksurvurc.datasets import make_interference
from sksurvurc.traces import make_windows


def simulate_rows(scenario="fast", slot_count=5000, seed=0):
    return make_windows(make_interference(slot_count, scenario, random_state=seed), window=16)


def test_point_policy_matches_paper_formula():
    X, y = simulate_rows("independent")
    X_new, y_new = simulate_rows("independent", seed=1)
    allocator = FBLResourceAllocator(policy="point").fit(X, y)
    forecast = ARIMA().fit(X, y).predict(X_new)
    expected = np.ceil(channel_uses(100 / (forecast + 1), 50, 1e-5))
    assert_array_equal(allocator.predict(X_new), expected)
    assert allocator.evaluate(X_new, y_new).achieved_error > 100 * 1e-5


@pytest.mark.parametrize("policy", ["risk", "point", "olla"])
def test_predict_rows_are_independent(policy):
    X, y = simulate_rows()
    allocator = FBLResourceAllocator(policy=policy).fit(X, y)
    signal = np.geomspace(1, 1e4, 12)
    expected = [allocator.predict(X[[i]], signal_power=signal[i])[0] for i in range(12)]
    assert_array_equal(allocator.predict(X[:12], signal_power=signal), expected)


@pytest.mark.parametrize("policy", ["risk", "point"])
@pytest.mark.parametrize("forecaster", [None, EMDForecaster])
def test_predict_power_unit_invariance(policy, forecaster):
    X, y = simulate_rows()

    def allocate(unit):
        allocator = FBLResourceAllocator(
            forecaster, signal_power=100 * unit, noise_power=unit, policy=policy
        )
        return allocator.fit(X * unit, y * unit).predict(X * unit)

    assert_array_equal(allocate(1e-13), allocate(1))


@pytest.mark.parametrize("level", [0, 9])
def test_constant_interference_matches_genie(level):
    X, y = make_windows(np.full(200, level), window=16)
    report = FBLResourceAllocator().fit(X, y).evaluate(X, y)
    genie = np.ceil(channel_uses(100 / (level + 1), 50, 1e-5))
    assert_allclose(report, [error_probability(100 / (level + 1), genie, 50), genie, genie])


@pytest.mark.parametrize("policy", ["risk", "point"])
def test_negative_forecast_clipped_to_zero(policy):
    X, y = simulate_rows("independent")
    below, zero = (
        FBLResourceAllocator(DummyRegressor(strategy="constant", constant=c), policy=policy)
        .fit(X, y)
        .predict(X)
        for c in (-5, 0)
    )
    assert_array_equal(below, zero)
    assert np.all((below > np.ceil(channel_uses(100, 50, 1e-5))) == (policy == "risk"))


def test_input_containers_match_float64(container):
    X, y = make_windows(np.random.default_rng(0).integers(0, 128, 300), window=16)
    uses = FBLResourceAllocator().fit(container(X), container(y)).predict(container(X))
    assert_array_equal(uses, FBLResourceAllocator().fit(X, y).predict(X))


@pytest.mark.parametrize("change", [{"signal_power": 1e4}, {"payload_bits": 300}])
def test_set_params_after_fit_matches_refit(change):
    X, y = simulate_rows()
    expected = FBLResourceAllocator(**change).fit(X, y).predict(X)
    assert_array_equal(FBLResourceAllocator().fit(X, y).set_params(**change).predict(X), expected)


def test_size_limit_flags_unmet_slots():
    X, y = simulate_rows()
    allocator = FBLResourceAllocator().fit(X, y)
    unlimited = allocator.predict(X)
    limit = int(np.median(unlimited))
    uses, unmet = allocator.set_params(max_channel_uses=limit).predict(X, return_unmet=True)
    assert uses.max() == limit
    assert unmet[unlimited > limit + 1].all()
    assert not unmet[unlimited < limit - 1].any()
    assert allocator.evaluate(X, y).share_unmet == unmet.mean() > 0.2
    for call in lambda: allocator.predict(X), lambda: allocator.predict_online(X, y):
        with pytest.warns(UserWarning, match=rf"\d+ of {len(y)} slots cannot meet"):
            call()


@pytest.mark.parametrize("online", [False, True])
def test_infeasible_limit_approaches_error_floor(online):
    X, y = simulate_rows(slot_count=60_000)
    allocator = FBLResourceAllocator(max_channel_uses=24).fit(X[:10_000], y[:10_000])
    report = allocator.evaluate(X[10_000:], y[10_000:], online=online)
    error_floor = error_probability(100 / (1 + y[10_000:]), 24, 50).mean()
    assert 100 * 1e-5 < error_floor < report.achieved_error < 1.15 * error_floor
    assert report.channel_uses < 0.85 * 24
    assert report.score < 0 < report.share_unmet


def test_feedback_delay_masks_late_samples():
    power = make_interference(5000, random_state=0)
    X, y = make_windows(power, window=16)
    explicit = FBLResourceAllocator(feedback_delay=2).fit(X, y)
    late_rows = make_windows(power, window=14, horizon=3)
    for delay in 0, 2:
        inferred = FBLResourceAllocator(feedback_delay=delay).fit(*late_rows)
        assert inferred.feedback_delay_ == explicit.feedback_delay_ == 2
        assert_array_equal(inferred.predict_online(*late_rows), explicit.predict_online(X, y))
    assert explicit.predict(X).mean() > 1.1 * FBLResourceAllocator().fit(X, y).predict(X).mean()


def test_feedback_delay_inferred_after_constant_prefix():
    power = np.append(np.zeros(3000), make_interference(500, random_state=0))
    assert FBLResourceAllocator().fit(*make_windows(power, 8, horizon=3)).feedback_delay_ == 2


@settings(max_examples=40)
@given(
    st.lists(st.sampled_from([0, 1e-9, 1, 2, 1e3]) | st.floats(0, 1e4), min_size=13, max_size=80),
    st.sampled_from(["risk", "point", "olla"]),
    st.sampled_from([0.4, 1e-3, 1e-9]),
)
def test_predict_online_sizes_within_limit(power, policy, target):
    X, y = make_windows(power, window=3)
    link = {"signal_power": 200, "noise_power": 2, "max_channel_uses": 10**6}
    allocator = FBLResourceAllocator(target_error=target, policy=policy, **link)
    uses, _ = allocator.fit(X, y).predict_online(X, y, return_unmet=True)
    assert uses.dtype == np.int64
    assert np.all((uses >= 1) & (uses <= 10**6))


def test_score_ranks_target_before_cost():
    train = simulate_rows(slot_count=20_000)
    test = simulate_rows(slot_count=100_000, seed=1)
    efficient, wasteful, near_miss, far_miss = (
        FBLResourceAllocator(forecaster, target_error=1e-3, policy=policy).fit(*train).score(*test)
        for policy in ("risk", "point")
        for forecaster in (ARIMA(), ARIMA((1, 0, 0)))
    )
    assert 1 > efficient > wasteful > 0 > near_miss > far_miss


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda a, X, y: a.fit(X - 90, y), "Negative.*db_to_linear"),
        (lambda a, X, y: a.fit(X, -y), "db_to_linear"),
        (lambda a, X, y: a.fit(X, y).predict(-X), "db_to_linear"),
        (lambda a, X, y: a.fit(X, y).predict(X, signal_power=-45), "db_to_linear"),
        (lambda a, X, y: a.fit(X, y).predict(X, signal_power=[1, 2]), "one for each"),
        (lambda a, X, y: a.fit(X, y).predict(X, signal_power=1e-30), "one unit"),
        (lambda a, X, y: a.set_params(noise_power=-120).fit(X, y), "db_to_linear"),
        (lambda a, X, y: a.set_params(target_error=0).fit(X, y), "target_error"),
        (lambda a, X, y: a.set_params(policy="safe").fit(X, y), "policy"),
        (lambda a, X, y: a.fit(X, y).set_params(target_error=1e-9).predict(X), "fit again"),
        (lambda a, X, y: a.fit(X, y).set_params(noise_power=2).predict(X), "fit again"),
        (lambda a, X, y: a.fit(X, y).set_params(confidence=0.9).stream(X[0]), "fit again"),
        (lambda a, X, y: a.set_params(confidence=95).fit(X, y), "confidence"),
        (lambda a, X, y: a.set_params(confidence=0.9, policy="point").fit(X, y), "risk"),
        (lambda a, X, y: a.set_params(feedback_delay=-1).fit(X, y), "feedback_delay"),
        (lambda a, X, y: a.set_params(feedback_delay=16).fit(X, y), "longer window"),
        (lambda a, X, y: a.set_params(max_channel_uses=0).fit(X, y), "max_channel_uses"),
        (lambda a, X, y: a.set_params(noise_power=1e-40).fit(X, y), "one unit"),
        (lambda a, X, y: a.fit(X, y).predict_online(X, y[1:]), "one for each"),
        (lambda a, X, y: a.fit(X, y).predict_online(X, y - 90), "db_to_linear"),
        (lambda a, X, y: a.fit(X * 1e-9, y * 1e-9), "default of 1.*mW"),
        (lambda a, X, y: a.set_params(signal_power=3e-5).fit(X * 1e-9, y * 1e-9), "mW"),
        (lambda a, X, y: a.set_params(noise_power=1e-10).fit(X * 1e-9, y * 1e-9), "of 100"),
        (lambda a, X, y: a.set_params(signal_power=3e-5).fit(X, y), "one unit"),
        (lambda a, X, y: make_pipeline(StandardScaler(), a).fit(X, y), "inside forecaster="),
        (lambda a, X, y: make_pipeline(EMDTransformer(), a).fit(X, y), "inside forecaster="),
        (lambda a, X, y: a.set_params(max_attempts=5).fit(X, y), "at most 4"),
        (lambda a, X, y: a.set_params(combining="soft").fit(X, y), "combining"),
        (lambda a, X, y: a.set_params(link_model="nr").fit(X, y), "LinkModel"),
        (lambda a, X, y: a.fit(X[:3], y[:3]), "minimum of 10"),
    ],
)
def test_invalid_input_raises(call, message):
    with pytest.raises(ValueError, match=message):
        call(FBLResourceAllocator(), *simulate_rows(slot_count=300))
