"""Learning from each slot, in a back-test and in a stream."""

import pickle

import joblib
import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_array_equal
from sklearn.linear_model import Ridge

from sksurvurc import ARIMA, EMDForecaster, FBLResourceAllocator, LastValueForecaster
from sksurvurc.blocklength import channel_uses, error_probability
from sksurvurc.datasets import (
    INTERFERENCE_CHANNELS,
    make_harsh_interference,
    make_interference,
    make_sinr_db,
)
from sksurvurc.forecasting._emd import _cache
from sksurvurc.traces import db_to_linear, make_windows, read_trace

WINDOW = 24
FAST = make_interference(7000, random_state=0)
_rng = np.random.default_rng(0)
BURSTY = _rng.exponential(np.repeat(np.where(_rng.random(700) < 0.2, 100, 0.3), 10))
MEASURED_LINK = {"signal_power": db_to_linear(-45), "noise_power": db_to_linear(-120)}

CASES = {
    "default": (FAST, {}),
    "bursty": (BURSTY, {}),
    "late": (FAST, {"feedback_delay": 2}),
    "bursty and late": (BURSTY, {"feedback_delay": 1}),
    "ARIMA": (FAST, {"forecaster": ARIMA((2, 1, 1))}),
    "EMD": (FAST, {"forecaster": EMDForecaster(ARIMA((4, 0, 0)), combine="sum")}),
    "Ridge": (FAST, {"forecaster": Ridge()}),
    "point": (FAST, {"policy": "point"}),
    "OLLA": (FAST, {"policy": "olla", "feedback_delay": 1}),
}
parametrize_cases = pytest.mark.parametrize("case", CASES)


def fit_case(case, unit=1.0):
    power, settings = CASES[case]
    X, y = make_windows(unit * power, WINDOW)
    link = {"target_error": 1e-2, "signal_power": 100 * unit, "noise_power": unit}
    allocator = FBLResourceAllocator(**link, **settings).fit(X[:5000], y[:5000])
    return allocator, X[5000:], y[5000:]


def find_best_constant(sinr, target):
    values, counts = np.unique(sinr, return_counts=True)
    errors = (error_probability(values, n, 50) @ counts / len(sinr) for n in range(1, 10_000))
    return 1 + next(i for i, error in enumerate(errors) if error <= target)


@parametrize_cases
def test_stream_matches_predict_online_across_pickle(case):
    allocator, X, y = fit_case(case)
    signal = np.resize([100.0, 100.0, 30.0], len(y))
    reports = X[:, WINDOW - 1 - allocator.feedback_delay]
    stream = allocator.stream(X[0, : WINDOW - 1 - allocator.feedback_delay])
    assert stream.channel_uses is None
    uses = []
    for slot, arguments in enumerate(zip(reports, signal, strict=True)):
        if slot == 777:
            stream = pickle.loads(pickle.dumps(stream))
        uses.append(stream.step(*arguments))
    assert_array_equal(uses, allocator.predict_online(X, y, signal))


@pytest.mark.parametrize("case", ["default", "bursty and late", "OLLA"])
def test_step_and_run_match_predict_online_with_missing_reports(case):
    allocator, X, y = fit_case(case)
    trace = np.append(X[0], y)
    trace[WINDOW:][np.random.default_rng(0).random(len(y)) < 0.05] = trace[500:600] = np.nan
    history_length = WINDOW - allocator.feedback_delay
    rows = sliding_window_view(trace, WINDOW + 1)
    expected = allocator.predict_online(rows[:, :-1], rows[:, -1])[1:]
    stepped, bulk = (allocator.stream(trace[:history_length]) for _ in range(2))
    reports = trace[history_length:][: len(expected)]
    assert_array_equal(list(map(stepped.step, reports)), expected)
    parts = [bulk.run(part)[0][:, 0] for part in np.split(reports, [1, 520, 1000])]
    assert_array_equal(np.concatenate(parts), expected)


def test_report_gap_uses_unconditional_distribution():
    power = make_interference(60_000, "smooth", random_state=0)
    allocator = FBLResourceAllocator(target_error=1e-3).fit(*make_windows(power[:20_000], 16))
    is_missing = np.arange(40_000) % 1000 >= 500
    reports = np.where(is_missing, np.nan, power[20_000:])
    uses = allocator.stream(power[:20_000]).run(reports)[0][:-1, 0]
    assert error_probability(100 / (1 + power[20_001:]), uses, 50)[is_missing[1:]].mean() < 3e-3


def test_measured_trace_with_missing_reports_meets_target(data_directory):
    first, second = np.array_split(
        db_to_linear(read_trace(data_directory / "meyer-heavy.txt").values), 2
    )
    allocator = FBLResourceAllocator(target_error=1e-3, **MEASURED_LINK)
    stream = allocator.fit(*make_windows(first, 320)).stream(first)
    reports = np.where(np.random.default_rng(0).random(len(second)) < 0.01, np.nan, second)
    sinr = allocator.signal_power / (second[1:] + allocator.noise_power)
    assert error_probability(sinr, stream.run(reports)[0][:-1, 0], 50).mean() <= 1.2e-3


@pytest.mark.parametrize("name", INTERFERENCE_CHANNELS)
@pytest.mark.parametrize("max_attempts", [1, 2])
def test_harsh_channels_meet_target(name, max_attempts):
    X, y = make_windows(make_harsh_interference(120_000, name, random_state=0), 128)
    link = {"max_attempts": max_attempts, "feedback_delay": 3 * (max_attempts - 1)}
    allocator = FBLResourceAllocator(target_error=1e-3, **link).fit(X[:20_000], y[:20_000])
    assert allocator.evaluate(X[20_000:], y[20_000:], online=True).achieved_error <= 1.1e-3


@pytest.mark.parametrize("seed", range(3))
def test_quantized_sinr_cost_near_genie(seed):
    X, y = make_windows(1 / db_to_linear(make_sinr_db(80_000, "rounded", random_state=seed)), 128)
    allocator = FBLResourceAllocator(None, 256, 1e-3, 1, 1e-9).fit(X[:20_000], y[:20_000])
    report = allocator.evaluate(X[20_000:], y[20_000:], online=True)
    assert report.achieved_error <= 1.1e-3
    assert report.uses_over_genie <= 1.1


@pytest.mark.parametrize("target", [1e-3, 1e-5])
@pytest.mark.parametrize("slot", [10_000, 25_000])
@pytest.mark.filterwarnings("ignore:.*cannot meet")
def test_spike_bounds_max_size(target, slot):
    power = make_interference(40_000, "smooth", random_state=0)
    power[slot] = 1000
    X, y = make_windows(power, 128)
    allocator = FBLResourceAllocator(target_error=target).fit(X[:20_000], y[:20_000])
    uses = allocator.predict_online(X[20_000:], y[20_000:])
    assert uses.max() <= 2.5 * channel_uses(100 / 1001, 50, target)


def test_stream_loads_from_memory_map(tmp_path):
    allocator, X, y = fit_case("bursty")
    joblib.dump(allocator.stream(X[0]), tmp_path / "stream")
    stream = joblib.load(tmp_path / "stream", mmap_mode="r")
    assert_array_equal(list(map(stream.step, y[:-1])), allocator.predict_online(X, y)[1:])


def test_stream_full_history_allocates_first_slot():
    allocator, X, y = fit_case("default")
    stream = allocator.stream(np.append([5, 6, 7], X[0]))
    uses = [stream.channel_uses, *map(stream.step, y[:-1])]
    assert_array_equal(uses, allocator.predict_online(X, y))


@pytest.mark.parametrize("case", [c for c in CASES if c != "point"])
@pytest.mark.filterwarnings("ignore:.*cannot meet")
def test_predict_online_is_causal(case):
    allocator, X, y = fit_case(case)
    before = allocator.predict(X)
    uses = allocator.predict_online(X, y)
    changed = allocator.predict_online(X, np.append(y[:1000], 50 + 10 * y[1000:]))
    arrival = 1001 + allocator.feedback_delay
    assert_array_equal(changed[:arrival], uses[:arrival])
    assert changed[arrival:].mean() > 2 * uses[arrival:].mean()
    assert_array_equal(allocator.predict_online(X, y), uses)
    assert_array_equal(allocator.predict(X), before)


@pytest.mark.parametrize("case", ["default", "bursty", "OLLA"])
def test_predict_online_power_unit_invariance(case):
    plain, watts = (fit_case(case, unit) for unit in (1.0, 1e-13))
    assert_array_equal(watts[0].predict_online(*watts[1:]), plain[0].predict_online(*plain[1:]))


@pytest.mark.parametrize("case", ["default", "bursty", "EMD"])
def test_stream_memory_is_constant(case):
    allocator, X, y = fit_case(case)
    _cache._CACHES.clear()
    stream = allocator.stream(X[0])
    stream.step(1.0)
    size = len(pickle.dumps(stream))
    for power in y:
        stream.step(power)
    assert len(pickle.dumps(stream)) <= size + 2
    assert not _cache._CACHES


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([np.inf], "finite"),
        ([-90.0], "db_to_linear"),
        ([[1, 2]], "one number"),
        ([1e40], "one unit"),
        ([1.0, -45.0], "signal_power.*db_to_linear"),
    ],
)
def test_step_invalid_input_preserves_state(arguments, message):
    allocator, X, y = fit_case("default")
    stream = allocator.stream(X[0])
    with pytest.raises(ValueError, match=message):
        stream.step(*arguments)
    assert_array_equal(list(map(stream.step, y[:-1])), allocator.predict_online(X, y)[1:])


@pytest.mark.parametrize("history", [np.ones(WINDOW - 2), np.ones((2, WINDOW)), 3.0])
def test_stream_short_history_raises(history):
    with pytest.raises(ValueError, match=f"latest {WINDOW - 1} or more"):
        fit_case("default")[0].stream(history)


def test_stream_flags_unmet_slots():
    allocator, X, y = fit_case("default")
    _, unmet = allocator.set_params(max_channel_uses=20).predict_online(X, y, return_unmet=True)
    stream = allocator.stream(X[0, :-1])
    with pytest.warns(UserWarning, match="cannot meet the target") as records:
        flags = [stream.step(power) <= 20 and stream.unmet for power in X[:, -1]]
    assert_array_equal(flags, unmet)
    assert stream.n_unmet == unmet.sum() > len(records) == 1


@pytest.mark.parametrize("scenario", ["independent", "fast"])
@pytest.mark.parametrize("factor", [10, 0.1])
def test_predict_online_recovers_after_level_change(scenario, factor):
    power = make_interference(60_000, scenario, random_state=0)
    X, y = make_windows(power * np.where(np.arange(60_000) < 25_000, 1, factor), WINDOW)
    allocator = FBLResourceAllocator(target_error=1e-3)
    uses = allocator.fit(X[:20_000], y[:20_000]).predict_online(X[20_000:], y[20_000:])
    errors = error_probability(100 / (1 + y[20_000:]), uses, 50)
    refitted = allocator.fit(X[25_000:], y[25_000:]).predict(X[27_000:])
    assert errors[4900:5200].sum() < 20
    assert errors[5200:].mean() <= 1.1e-3
    assert uses[7000:].mean() <= 1.1 * refitted.mean()


@pytest.mark.parametrize("target", [1e-2, 1e-3])
@pytest.mark.parametrize("level_dbm", [-98, -65])
def test_unpredictable_trace_cost_within_best_constant(target, level_dbm):
    power = db_to_linear(np.rint(np.random.default_rng(0).normal(level_dbm, 1.5, 60_000)))
    allocator = FBLResourceAllocator(target_error=target, **MEASURED_LINK)
    X, y = make_windows(power[30_000:], 320)
    error, uses, _ = allocator.fit(*make_windows(power[:30_000], 320)).evaluate(X, y, online=True)
    assert error <= 1.1 * target
    assert uses <= find_best_constant(allocator.signal_power / (y + allocator.noise_power), target)


@pytest.mark.parametrize(
    ("name", "target", "max_cost"),
    [
        ("meyer-heavy", 1e-2, 0.40),
        ("meyer-heavy", 1e-3, 1.0),
        ("insectt-periodic", 1e-2, 0.15),
        ("insectt-periodic", 1e-3, 0.30),
    ],
)
def test_measured_traces_meet_target_and_cost(data_directory, name, target, max_cost):
    first, second = np.array_split(
        db_to_linear(read_trace(data_directory / f"{name}.txt").values), 2
    )
    allocator = FBLResourceAllocator(target_error=target, **MEASURED_LINK)
    X, y = make_windows(second, 320)
    error, uses, _ = allocator.fit(*make_windows(first, 320)).evaluate(X, y, online=True)
    assert error <= 1.1 * target
    sinr = allocator.signal_power / (y + allocator.noise_power)
    assert uses <= max_cost * find_best_constant(sinr, target)


def test_spike_cost_is_transient():
    power = make_interference(60_000, random_state=0)
    allocator = FBLResourceAllocator(target_error=1e-3).fit(*make_windows(power[:20_000], 32))
    baseline = allocator.predict_online(*make_windows(power[20_000:], 32))
    power[21_000] = 300
    uses = allocator.predict_online(*make_windows(power[20_000:], 32))
    assert uses[1100:].max() <= channel_uses(100 / 301, 50, 1e-3)
    assert uses[3000:].mean() < 1.02 * baseline[3000:].mean()


def test_periodic_bursts_are_predicted():
    power = make_interference(60_000, random_state=0) + 200 * (np.arange(60_000) % 300 == 0)
    allocator = FBLResourceAllocator(target_error=1e-3).fit(*make_windows(power[:30_000], 320))
    report = allocator.evaluate(*make_windows(power[30_000:], 320), online=True)
    assert report.achieved_error <= 1.1e-3
    assert report.uses_over_genie < 1.5


@pytest.mark.parametrize(("n_slots", "limit"), [(1800, None), (98_304, 170)])
def test_measured_trace_short_training_and_limit(data_directory, n_slots, limit):
    power = db_to_linear(read_trace(data_directory / "meyer-heavy.txt").values)
    allocator = FBLResourceAllocator(target_error=1e-3, max_channel_uses=limit, **MEASURED_LINK)
    X, y = make_windows(power[n_slots:], 320)
    error, uses, _ = allocator.fit(*make_windows(power[:n_slots], 320)).evaluate(X, y, online=True)
    assert error <= 1.1e-3
    assert uses <= find_best_constant(allocator.signal_power / (y + allocator.noise_power), 1e-3)


def test_olla_matches_reference_rule():
    X, y = make_windows(FAST[:1000], 1)
    allocator = FBLResourceAllocator(LastValueForecaster(), target_error=0.05, policy="olla")
    uses = allocator.set_params(olla_step_db=0.5).fit(X[:500], y[:500]).predict_online(X, y)
    margin_db = 0
    expected = []
    for rows in slice(500), slice(None):
        expected = []
        for (latest,), truth in zip(X[rows], y[rows], strict=True):
            applied_db = margin_db
            sinr = 100 / (1 + latest) / db_to_linear(margin_db)
            expected.append(np.ceil(channel_uses(sinr, 50, 0.05)))
            failure = error_probability(100 / (1 + truth), expected[-1], 50)
            margin_db += 0.5 * failure - 0.5 * (1 - failure) * 0.05 / 0.95
        # The last report of a run never arrives.
        margin_db = applied_db
    assert_array_equal(uses, expected)
