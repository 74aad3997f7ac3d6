"""Several attempts: the residual target holds, for fewer channel uses."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy.special import ndtr

from sksurvurc import FBLResourceAllocator
from sksurvurc.allocation import run_campaign, target_sweep
from sksurvurc.datasets import make_interference
from sksurvurc.metrics import allocation_report
from sksurvurc.traces import db_to_linear, make_windows, read_trace

DELAY = 3
VARIANTS = {
    "two": {},
    "four": {"max_attempts": 4},
    "same size": {"same_size": True},
    "chase": {"combining": "chase"},
    "capped": {"max_attempts": 3, "max_channel_uses": 14},
    "OLLA": {"policy": "olla"},
    "point": {"policy": "point"},
}


def fit_allocator(scenario="fast", test_count=30_000, training_count=5000, **settings):
    X, y = make_windows(
        make_interference(training_count + test_count, scenario, random_state=0), 32
    )
    settings = {"target_error": 1e-2, "feedback_delay": DELAY, "max_attempts": 2} | settings
    allocator = FBLResourceAllocator(**settings).fit(X[:training_count], y[:training_count])
    return allocator, X[training_count:], y[training_count:]


@pytest.mark.parametrize(
    ("scenario", "max_uses"), [("independent", 17.7), ("fast", 17.9), ("smooth", 17.9)]
)
def test_two_attempts_meet_target_below_one_shot_genie(scenario, max_uses):
    allocator, X, y = fit_allocator(scenario, 300_000, 20_000, target_error=1e-5)
    online, fixed = (allocator.evaluate(X, y, online=online) for online in (True, False))
    assert online.achieved_error <= 1.1e-5
    assert online.channel_uses <= max_uses
    assert fixed.achieved_error <= 1e-5
    assert fixed.uses_over_genie < 1


@pytest.mark.parametrize(("name", "best_pair"), [("meyer-heavy", 9.6), ("insectt-periodic", 6.8)])
def test_measured_traces_cost_below_best_constant_pair(data_directory, name, best_pair):
    first, second = np.array_split(
        db_to_linear(read_trace(data_directory / f"{name}.txt").values), 2
    )
    link = 50, 1e-3, db_to_linear(-45), db_to_linear(-120)
    allocator = FBLResourceAllocator(None, *link, feedback_delay=DELAY, max_attempts=2)
    allocator.fit(*make_windows(first, 320))
    error, uses, _ = allocator.evaluate(*make_windows(second, 320), online=True)
    assert error <= 1.1e-3
    assert uses < best_pair


@pytest.mark.parametrize("variant", ["two", "four", "same size", "chase", "capped"])
@pytest.mark.filterwarnings("ignore:.*cannot meet")
def test_variants_meet_target_and_constraints(variant):
    allocator, X, y = fit_allocator(**VARIANTS[variant])
    for online, uses in (True, allocator.predict_online(X, y)), (False, allocator.predict(X)):
        assert allocator.evaluate(X, y, online=online).achieved_error <= 1.05e-2
        assert uses.shape == (len(y), allocator.max_attempts)
        assert 1 <= uses.min() <= uses.max() <= (allocator.max_channel_uses or np.inf)
        assert (uses == uses[:, :1]).all() == (variant in ("same size", "chase"))


@pytest.mark.filterwarnings("ignore:.*cannot meet")
def test_first_attempt_compensates_for_capped_retransmissions():
    allocator, X, y = fit_allocator(
        max_attempts=3, max_channel_uses=8, target_error=1e-3, feedback_delay=0
    )
    link = {"payload_bits": 50, "target_error": 1e-3}
    error_floor = allocation_report(100 / (1 + y), np.full((len(y), 3), 8), **link).achieved_error
    assert allocator.evaluate(X, y, online=True).achieved_error <= 1.2 * max(error_floor, 1e-3)


def test_predict_accounts_for_varying_signal():
    allocator, X, y = fit_allocator(test_count=10_000)
    signal = 100 * 2.0 ** np.random.default_rng(0).integers(-1, 2, len(y))
    assert allocator.evaluate(X, y, signal).achieved_error <= 1e-2


def test_cost_decreases_with_attempts():
    fits = (fit_allocator(max_attempts=count, target_error=1e-3) for count in range(1, 5))
    costs = [allocator.evaluate(X, y, online=True).channel_uses for allocator, X, y in fits]
    assert costs == sorted(costs, reverse=True)


def test_report_matches_monte_carlo():
    allocator, X, y = fit_allocator(test_count=200_000)
    report = allocator.evaluate(X, y, online=True)
    uses = allocator.predict_online(X, y)[:-4]
    sinr = 100 / (1 + np.column_stack([y[:-4], y[4:]]))
    bits = uses * np.log2(1 + sinr)
    variance = uses * (1 - (1 + sinr) ** -2) / np.log(2) ** 2
    draws = np.random.default_rng(0).random((len(uses), 1))
    fails = draws < ndtr((50 - bits.cumsum(axis=1)) / np.sqrt(variance.cumsum(axis=1)))
    retries = fails[:, 0] * uses[:, 1]
    assert fails.all(axis=1).mean() == pytest.approx(report.achieved_error, rel=0.06)
    assert fails[:, 0].mean() == pytest.approx(report.first_attempt_error, rel=0.02)
    assert (uses[:, 0] + retries).mean() == pytest.approx(report.channel_uses, rel=0.002)
    assert np.quantile(uses[4:, 0] + retries[:-4], 0.999) == pytest.approx(report.peak_load, abs=1)
    arrivals = {1: np.mean(~fails[:, 0]), 5: np.mean(fails[:, 0] & ~fails[:, 1])}
    assert report.latency_shares == pytest.approx(arrivals, abs=0.003)


def test_retransmission_is_causal():
    allocator, X, y = fit_allocator(test_count=1000, target_error=1e-4)
    higher_power_rows = make_windows(np.concatenate([X[0], y[:500], 30 + y[500:]]), 32)
    before = allocator.predict_online(X, y)
    after = allocator.predict_online(*higher_power_rows)
    assert_array_equal(after[:500, 1], before[:500, 1])
    assert after[500, 1] > before[500, 1]
    assert_array_equal(after[: 501 + DELAY, 0], before[: 501 + DELAY, 0])
    assert_array_equal(allocator.predict_online(X[:300], y[:300]), before[:300])


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.filterwarnings("ignore:.*cannot meet")
def test_stream_matches_predict_online(variant):
    allocator, X, y = fit_allocator(test_count=400, **VARIANTS[variant])
    stream = allocator.stream(X[0, : 31 - DELAY])
    expected = allocator.predict_online(X, y)
    by_slot = np.array([[stream.step(power), *stream.retry_uses] for power in X[:, 31 - DELAY]])
    for attempt in range(allocator.max_attempts):
        sizes = by_slot[attempt * (DELAY + 1) :, attempt]
        assert_array_equal(sizes, expected[: len(sizes), attempt])


def test_sweep_and_campaign_count_all_attempts():
    allocator, X, y = fit_allocator()
    table = target_sweep(allocator, X[:5000], y[:5000], X[5000:], y[5000:], [1e-2], online=True)
    costs = table.xs(1e-2, level=1).channel_uses
    assert costs["allocator"] < min(costs["OLLA"], costs["one-shot genie"])
    report = run_campaign(allocator, 40_000, online=True, chunk_size=20_000, random_state=0)
    assert report.channel_uses == pytest.approx(costs["allocator"], rel=0.03)
    assert sum(report.latency_shares.values()) == pytest.approx(1 - report.achieved_error)


def test_report_excludes_packets_with_unknown_sinr():
    link = {"payload_bits": 50, "target_error": 1e-5, "feedback_delay": 1}
    report = allocation_report([0, 1e3, 1e3, np.nan, 1e3], np.full((5, 2), 20), **link)
    assert (report.n_slots, report.first_attempt_error) == (2, pytest.approx(0.5))
    assert report.channel_uses == pytest.approx(30)
