from functools import partial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import d2_pinball_score, f1_score

from sksurvurc.metrics import blocking_f1_score, pinball_skill_score, violation_rate
from sksurvurc.traces import make_target

METRICS = [
    violation_rate,
    partial(blocking_f1_score, epsilon=0.2),
    partial(pinball_skill_score, epsilon=0.2),
]


def test_uncensored_metrics_match_scikit_learn():
    rng = np.random.default_rng(0)
    remaining = rng.exponential(size=1000)
    tau = rng.uniform(0, 0.2, 1000)
    # Periods that ended before elapsed must be ignored.
    y = np.append(remaining + 2, [0.5, 2])
    all_tau = np.append(tau, [9, 9])
    shortest = remaining <= np.sort(remaining)[99]
    assert violation_rate(y, all_tau, elapsed=2) == pytest.approx(np.mean(remaining < tau))
    assert blocking_f1_score(y, all_tau, epsilon=0.1, elapsed=2) == pytest.approx(
        f1_score(shortest, remaining < tau)
    )
    assert pinball_skill_score(y, all_tau, epsilon=0.1, elapsed=2) == pytest.approx(
        d2_pinball_score(remaining, tau, alpha=0.1)
    )


def test_f1_equal_at_double_and_half_violation_rate():
    y = np.arange(1, 1001)
    assert blocking_f1_score(y, 10.5, epsilon=0.01) == 1
    assert blocking_f1_score(y, 0, epsilon=0.01) == 0
    for tau in 5.5, 20.5:
        assert blocking_f1_score(y, tau, epsilon=0.01) == pytest.approx(2 / 3)


def test_f1_shares_ties_and_violation_is_strict():
    y = [1] * 30 + [2] * 70
    assert blocking_f1_score(y, 1.5, epsilon=0.1) == pytest.approx(2 * 10 / (30 + 10))
    assert violation_rate(y, 1) == 0


def test_censored_weight_is_redistributed():
    y = make_target([1, 2, 3, 4], [0, 1, 1, 1])
    assert violation_rate(y, 1.5) == 0
    assert violation_rate(y, 2.5) == pytest.approx(1 / 3)
    assert blocking_f1_score(y, 2.5, epsilon=1 / 3) == pytest.approx(1)


@pytest.mark.parametrize("late_entry", [False, True])
def test_violation_rate_matches_kaplan_meier(late_entry):
    rng = np.random.default_rng(1)
    time = rng.integers(1, 30, 500)
    event = rng.random(500) < 0.6
    entry = rng.integers(0, time) * (rng.random(500) < 0.5) if late_entry else None
    survival = (
        pytest.importorskip("lifelines")
        .KaplanMeierFitter()
        .fit(time, event, entry=entry)
        .predict([4, 10])
        .to_numpy()
    )
    rate = violation_rate(make_target(time, event, entry), 6.5, elapsed=4)
    assert rate == pytest.approx(1 - survival[1] / survival[0])


def test_rounded_failures_are_uniform_over_resolution():
    time = np.random.default_rng(0).uniform(0, 10, 100_000)
    y = make_target(np.ceil(time), resolution=1)
    for metric in METRICS:
        assert metric(y, 1.2, elapsed=0.5) == pytest.approx(
            metric(time, 1.2, elapsed=0.5), abs=0.01
        )


def test_pinball_skill_maximal_at_true_quantile_under_censoring():
    rng = np.random.default_rng(2)
    scale = rng.choice([0.3, 3], 100_000)
    time = rng.exponential(scale)
    cutoff = np.minimum(rng.exponential(2, 100_000), 4)
    y = make_target(np.minimum(time, cutoff), time <= cutoff)
    true_tau = -scale * np.log(0.9)
    skills = [pinball_skill_score(y, true_tau * k, epsilon=0.1) for k in (1, 0.7, 1.4, 1000)]
    assert skills[0] > max(0, *skills[1:])
    assert violation_rate(y, true_tau) == pytest.approx(0.1, rel=0.05)


@pytest.mark.filterwarnings("ignore:Observation ends")
@pytest.mark.parametrize("metric", METRICS)
@given(st.lists(st.tuples(st.integers(1, 6), st.booleans(), st.integers(1, 3)), min_size=1))
def test_metrics_invariant_to_weights_order_and_unit(metric, rows):
    time, event, weight = np.array(rows).T
    repeated = np.repeat(make_target(time * 1e-9, event), weight)[::-1]
    weighted = metric(make_target(time, event), 2.5, sample_weight=weight)
    assert weighted == pytest.approx(metric(repeated, 2.5e-9), abs=1e-9)


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize(
    ("tau", "elapsed", "message"),
    [(1, 3, "No period outlasts"), ([1, 2], 0, "each of the 3 rows"), (np.nan, 0, "tau")],
)
def test_invalid_input_raises(metric, tau, elapsed, message):
    with pytest.raises(ValueError, match=message):
        metric([1, 2, 3], tau, elapsed=elapsed)


def test_tau_past_end_of_observation_warns_without_penalty():
    rng = np.random.default_rng(3)
    scale = rng.choice([1, 20], 100_000)
    time = rng.exponential(scale)
    true_tau = -scale * np.log(0.9)
    y = make_target(np.minimum(time, 1), time < 1)
    skills = [pinball_skill_score(y, true_tau * k, epsilon=0.1) for k in (1, 0.5, 2)]
    assert skills[0] > max(0, *skills[1:])
    with pytest.warns(UserWarning, match="may be higher"):
        violation_rate(y, true_tau)


def test_violation_rate_extrapolates_past_end_of_observation():
    time = np.random.default_rng(0).exponential(size=100_000)
    y = make_target(np.minimum(time, 0.05), time < 0.05)
    with pytest.warns(UserWarning, match="extrapolated"):
        assert violation_rate(y, 0.2) == pytest.approx(-np.expm1(-0.2), rel=0.04)
