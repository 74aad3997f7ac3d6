import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sksurvurc.datasets import make_fading, make_level_db
from sksurvurc.metrics import dependability
from sksurvurc.traces import link_durations

METRICS = "availability", "mean_time_between_failures", "mean_outage"
# Rice's formulas for Rayleigh fading, at -8 dB and a Doppler of 10 Hz.
UP_PROBABILITY = np.exp(-(10**-0.8))
CROSSING_RATE = np.sqrt(2 * np.pi) * 10 * 10**-0.4 * UP_PROBABILITY
RICE_METRICS = UP_PROBABILITY, UP_PROBABILITY / CROSSING_RATE, (1 - UP_PROBABILITY) / CROSSING_RATE


def get_metrics(result):
    return np.array([getattr(result, name) for name in METRICS])


def get_bounds(result):
    return np.array([getattr(result, f"{name}_interval") for name in METRICS]).T


def compute_coverage(results, truth):
    bounds = map(get_bounds, results)
    return np.mean([(lower <= truth) & (truth <= upper) for lower, upper in bounds], axis=0)


def simulate_on_off(lengths, start, n_samples):
    return 1.0 - 2 * (lengths.cumsum().searchsorted(start + np.arange(n_samples)) % 2)


@pytest.mark.parametrize(("loss_rate", "floor_db"), [(0, -np.inf), (0.05, -np.inf), (0, -20)])
def test_rayleigh_fading_matches_rice_formulas(loss_rate, floor_db):
    levels = make_fading(1_000_000, doppler=10, sample_rate=1000, random_state=0)
    is_missing = (np.random.default_rng(0).random(len(levels)) < loss_rate) | (levels < floor_db)
    result = dependability(np.where(is_missing, np.nan, levels), -8, 1000)
    lower, upper = get_bounds(result)
    assert get_metrics(result) == pytest.approx(RICE_METRICS, rel=0.03)
    assert 1 - result.availability == pytest.approx(1 - UP_PROBABILITY, rel=0.03)
    assert (upper < 1.08 * lower).all()
    assert result.resolves_fading


@pytest.mark.parametrize("threshold_db", [-3, -13, -20, -30])
def test_availability_independent_samples_unbiased(threshold_db):
    levels = 10 * np.log10(np.random.default_rng(0).exponential(size=1_000_000))
    expected = np.exp(-(10 ** (threshold_db / 10)))
    result = dependability(levels, threshold_db, 1)
    lower, upper = result.availability_interval
    assert 1 - result.availability == pytest.approx(np.mean(levels[:-1] < threshold_db))
    assert lower < expected < upper < lower + 0.4 * (1 - expected)
    assert not result.resolves_fading


def test_availability_event_driven_log_holds_each_level():
    result = dependability([0, -20, 0, -20, 0], -8, times=[0, 90, 100, 190, 200], max_gap=100)
    assert get_metrics(result) == pytest.approx([0.9, 90, 10])


@pytest.mark.parametrize(
    ("channel", "decimation", "expected"),
    [("rayleigh", 5, True), ("rayleigh", 30, False), ("shadowed", 100, False), ("held", 1, True)],
)
def test_resolves_fading_depends_on_sample_rate(channel, decimation, expected):
    levels = make_level_db(300_000, channel, random_state=0)[::decimation]
    assert dependability(levels, -13, 1000 / decimation).resolves_fading == expected


@pytest.mark.parametrize(("n_failures", "max_coverage"), [(3, 1), (100, 0.995)])
def test_intervals_markov_link_coverage(n_failures, max_coverage):
    rng = np.random.default_rng(0)
    results = []
    for _ in range(400):
        lengths = rng.geometric([1 / 90, 1 / 10], (2 * n_failures + 30, 2))
        results.append(dependability(simulate_on_off(lengths, 500, 100 * n_failures), 0, 1))
    coverage = compute_coverage(results, np.array([0.9, 90, 10]))
    assert ((coverage >= 0.93) & (coverage <= max_coverage)).all()


@pytest.mark.parametrize("n_failures", [5, 15, 50])
def test_intervals_heavy_tailed_lengths_coverage(n_failures):
    rng = np.random.default_rng(0)
    results = []
    for _ in range(300):
        lengths = [200, 20] * rng.lognormal(-(1.5**2) / 2, 1.5, (5 * n_failures + 200, 2))
        results.append(dependability(simulate_on_off(lengths, 7000, 220 * n_failures), 0, 1))
    assert (compute_coverage(results, np.array([10 / 11, 200, 20])) >= 0.93).all()


def test_intervals_shadowing_coverage():
    traces = [make_level_db(300_000, "shadowed", random_state=seed) for seed in range(40)]
    truth = get_metrics(dependability(traces, -8, 1000))
    results = [dependability(trace, -8, 1000) for trace in traces]
    assert (compute_coverage(results, truth) >= 0.9).all()


def test_survival_time_counts_as_up_time():
    levels = np.repeat([1, -1, 1, -1] * 10 + [1], [40, 2, 48, 10] * 10 + [1])
    assert get_metrics(dependability(levels, 0, 100)) == pytest.approx([0.88, 0.44, 0.06])
    result = dependability(levels, 0, 100, 0.03)
    assert get_metrics(result) == pytest.approx([0.93, 0.93, 0.07])
    assert result.outage_lengths.time == pytest.approx([0.07] * 10)
    assert (result.n_failures, result.longest_outage) == (10, pytest.approx(0.07))


@pytest.mark.parametrize("encoding", ["nan", "low level", "missing rows", "epoch times"])
@pytest.mark.parametrize(
    ("burst_length", "survival_time", "n_failures", "availability"),
    [(1, 1e-3, 0, 1), (2, 2e-3, 0, 1), (3, 2e-3, 100, 0.99), (1, 0, 100, 0.99)],
)
def test_survival_time_lost_messages(
    encoding, burst_length, survival_time, n_failures, availability
):
    index = np.arange(10_001)
    is_lost = (index - 50) % 100 < burst_length
    trace = {"rss_db": np.where(is_lost, np.nan, 0), "sample_rate": 1000}
    if encoding == "low level":
        trace["rss_db"] = np.where(is_lost, -60, 0)
    elif encoding != "nan":
        times = index[~is_lost] / 1000 + (1.8e9 if encoding == "epoch times" else 0)
        trace = {"rss_db": np.zeros(len(times)), "times": times}
    settings = {**trace, "threshold_db": -8, "survival_time": survival_time, "lost": "down"}
    result = dependability(**settings)
    assert result.n_failures == n_failures
    assert result.availability == pytest.approx(availability, abs=1e-5)
    if n_failures:
        assert len(link_durations(**settings)) == n_failures


def test_no_failures_gives_only_lower_bound():
    result = dependability(np.zeros(101), -8, 1, confidence=0.9)
    assert (result.availability, result.availability_interval) == (1, (0, 1))
    # The Poisson bound, at the dispersion of 5 that applies without data.
    expected = (100 / (5 * np.log(20)), np.inf)
    assert result.mean_time_between_failures_interval == pytest.approx(expected)
    assert np.isnan(result.mean_outage)


def test_silent_outages_require_lost():
    levels = make_level_db(100_000, "body_blockage", random_state=0)
    logged = np.where(levels < -100, np.nan, levels)
    with pytest.raises(ValueError, match="lost="):
        dependability(logged, -95, 20)
    expected = get_metrics(dependability(levels, -95, 20))
    assert get_metrics(dependability(logged, -95, 20, lost="down")) == pytest.approx(expected)


@given(st.lists(st.sampled_from([-2, 0, 1, np.nan]), max_size=60), st.sampled_from([1e-9, 1e9]))
def test_intervals_contain_estimates_in_any_time_unit(levels, rate):
    result, scaled = (dependability([1, 1, *levels], 0, r, lost="unknown") for r in (1, rate))
    lower, upper = get_bounds(result)
    assert not ((get_metrics(result) < lower) | (get_metrics(result) > upper)).any()
    assert get_bounds(scaled) * [1, rate, rate] == pytest.approx(get_bounds(result), rel=1e-6)
