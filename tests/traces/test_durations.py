import numpy as np
import pandas as pd
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.pipeline import make_pipeline

from sksurvurc import WeibullSurvivalEstimator
from sksurvurc.traces import DurationExtractor, link_durations

NAN = np.nan


def test_crossings_interpolated_within_sample():
    t = np.arange(0, 10, 0.01)
    y = link_durations(np.sin(2 * np.pi * t - 1), threshold_db=0.5, sample_rate=100)
    assert y.event.all()
    assert_allclose(y.time, np.full(10, 1 / 3), atol=2e-4)


@pytest.mark.parametrize(
    ("levels", "expected"),
    [
        ([1, 1, -1, 1, 1, -1], [(True, 2.0)]),
        ([-1, 1, 1, 1], [(False, 2.5)]),
        ([-1, 1, 1, NAN, 1, 1, -1, 3, -3], [(False, 1.5), (True, 1.25)]),
        ([-1, NAN, 1, -1, 1, -1], [(True, 1.0)]),
        ([-1, 0, -1, 0, 0, -1], [(True, 1.0)]),
        ([-np.inf, 1, 1, -np.inf], [(True, 1.0)]),
    ],
)
def test_unobserved_starts_dropped_and_ends_censored(levels, expected):
    assert link_durations(levels, 0, 1).tolist() == expected


def test_hysteresis_delays_only_recovery():
    levels = [-1, 1, -1, 1, 3, 1, 3, 1, -1]
    assert link_durations(levels, 0, 1, hysteresis_db=2).tolist() == [(True, 4.0)]


@given(st.lists(st.sampled_from([-3, -1, 0.5, 2, 4, NAN]), min_size=3), st.sampled_from([0, 1]))
def test_periods_match_reference_loop(levels, hysteresis):
    expected = []
    start = None
    is_down = False
    for i, level in enumerate([*levels, NAN]):
        before = levels[i - 1]
        if start is not None and not level >= 0:
            end = i - 1 + (before / (before - level) if level < 0 else 0)
            expected.append((level < 0, end - start))
            start = None
        if is_down and level >= hysteresis:
            start = i - (level - hysteresis) / (level - before)
        is_down = level < 0 or (is_down and level < hysteresis)
    assume(expected)
    y = link_durations(levels, 0, 1, hysteresis_db=hysteresis)
    assert_allclose(y.tolist(), expected)


@pytest.mark.parametrize(
    ("convert_times", "unit"),
    [
        (lambda t: t, 1),
        (lambda t: t * 1e-9, 1e-9),
        (lambda t: (t * 1000).astype("timedelta64[ms]"), 1),
        (lambda t: pd.Timestamp("2024-01-01", tz="UTC") + pd.to_timedelta(t, "s"), 1),
    ],
)
def test_gap_censors_in_any_time_unit(convert_times, unit):
    times = convert_times(np.array([0, 1, 2, 3, 5, 6, 7, 8]))
    y = link_durations([-1, 1, 1, 1, 1, -1, 1, -1], 0, times=times)
    assert_array_equal(y.event, [False, True])
    assert_allclose(y.time, np.array([2.5, 1]) * unit)


def test_max_gap_bridges_shorter_steps():
    y = link_durations([-1, 1, 1, 1, -1], 0, times=[0, 1, 2, 5, 6], max_gap=3)
    assert y.tolist() == [(True, 5.0)]


@pytest.mark.parametrize("distort", [np.floor, np.sort])
def test_coarse_or_jittery_timestamps_no_false_gaps(distort):
    times = distort(np.arange(2000) + np.random.default_rng(0).uniform(-0.45, 0.45, 2000))
    times[1000:] += 5
    y = link_durations(np.tile([-1] + [1] * 38 + [-1], 51)[20:2020], 0, times=times)
    assert np.count_nonzero(~y.event[:-1]) == 1


def test_period_within_one_timestamp_gets_fraction():
    levels = [-1, -1, 1, -1, -1, -1, -1, -1]
    times = [0, 1, 1, 1, 2, 3, 4, 5]
    assert_allclose(link_durations(levels, 0, times=times).time, [1 / 3])
    assert link_durations(levels, 0, sample_rate=4, times=times).tolist() == [(True, 0.25)]


def test_runs_not_joined():
    y = link_durations([[-1, 1, 1], [1, 1, 1], np.array([1, -1, 1, -1])], 0, 1)
    assert y.tolist() == [(False, 1.5), (True, 1.0)]


def test_containers_match_float64(container):
    assert link_durations(container([-120, 120, 120, -120]), 0, 1).tolist() == [(True, 2.0)]


@pytest.mark.parametrize(
    ("levels", "options", "message"),
    [
        ([-5, -2, -3], {"sample_rate": 1}, "never crosses .* from -5 to -2 dB"),
        ([5, 2, 3], {"sample_rate": 1}, "never crosses .* from 2 to 5 dB"),
        ([5, 2, -3], {"sample_rate": 1}, "No period is seen to start"),
        ([[5, 2], [-3, -4]], {"sample_rate": 1}, "No run crosses"),
        ([NAN, NAN], {"sample_rate": 1}, "missing"),
        ([], {"sample_rate": 1}, r"shape \(0,\)"),
        (np.ones((5, 2)), {"sample_rate": 1}, "one series"),
        ([-1, np.inf], {"sample_rate": 1}, "row 1 is inf"),
        ([-1, 1, -1], {}, "give sample_rate"),
        ([-1, 1, -1], {"sample_rate": 0}, "sample_rate must be positive"),
        ([-1, 1, -1], {"times": [0, 2, 1]}, "backwards; row 2"),
        ([-1, 1, -1], {"times": [3, 3, 3]}, "never advance"),
        ([-1, 1, -1], {"sample_rate": 1, "lost": "up"}, "lost must be one of"),
        ([-1, 1, -1], {"sample_rate": 1, "fails": "under"}, "fails must be one of"),
        ([-1, 1, -1], {"sample_rate": 1, "survival_time": -1}, "survival_time must be"),
        ([1, -1, 1], {"sample_rate": 1, "survival_time": 5}, "longer than survival_time=5"),
        ([1, NAN, 1], {"sample_rate": 1}, "never crosses .* lost='down'"),
        ([-1, 1, -1], {"times": [0, 2]}, "each of the 3 samples"),
    ],
)
def test_invalid_trace_error_message(levels, options, message):
    with pytest.raises(ValueError, match=message):
        link_durations(levels, 0, **options)


def test_extractor_accepts_column_and_forwards_settings():
    levels = np.random.default_rng(0).normal(size=200)
    levels[::17] = NAN
    rule = {"hysteresis_db": 0.3, "lost": "down", "survival_time": 0.03, "fails": "above"}
    extractor = DurationExtractor(threshold_db=0.1, sample_rate=50, **rule)
    expected = link_durations(levels, 0.1, 50, **rule)
    assert_array_equal(extractor.fit_transform(levels[:, None]), expected)


def test_extractor_set_output_in_pipeline():
    levels = np.random.default_rng(0).normal(size=500)
    pipeline = make_pipeline(DurationExtractor(0, 1), WeibullSurvivalEstimator())
    expected = pipeline.fit(levels).score(levels)
    assert pipeline.set_output(transform="pandas").fit(levels).score(levels) == expected


LEVELS = st.lists(st.sampled_from([-3, -1, 0.5, 2, 4, NAN, NAN]), min_size=3)


def extract_durations_or_empty(*args, **options):
    try:
        return link_durations(*args, **options).tolist()
    except ValueError:
        return []


@given(LEVELS, st.sampled_from([0, 1]), st.sampled_from(["down", "unknown"]), st.floats(0, 3))
def test_fails_above_mirrors_fails_below(levels, hysteresis, lost, survival_time):
    rule = {"hysteresis_db": hysteresis, "lost": lost, "survival_time": survival_time}
    mirrored = extract_durations_or_empty(-7 - np.array(levels), -7, 1, fails="above", **rule)
    assert mirrored == extract_durations_or_empty(levels, 0, 1, **rule)


def test_fails_above_zero_power_is_up():
    y = link_durations([1, -np.inf, -np.inf, 1], 0, 1, fails="above")
    assert y.tolist() == [(True, 3.0)]


@pytest.mark.parametrize(
    ("levels", "survival_time", "expected"),
    [
        ("--++-+++--", 0.9, [(True, 2), (True, 3)]),
        ("--++-+++--", 1, [(True, 6)]),
        ("--++-+++--", 1.2, [(True, 6)]),
        ("--++-+++-", 1.2, [(False, 6)]),
        ("-++---++--", 1.2, [(True, 2)]),
        ("--++?+++--", 1.2, [(False, 1.5)]),
        ("---++?+++---", 2, [(True, 6)]),
        ("---++-?-++---", 2, [(True, 2), (True, 2)]),
        ("---++-????++---", 2, [(False, 2)]),
    ],
)
def test_survival_time_only_longer_outages_fail(levels, survival_time, expected):
    levels = [{"+": 1, "-": -1, "?": NAN}[sign] for sign in levels]
    assert link_durations(levels, 0, 1, survival_time=survival_time).tolist() == expected
    scaled = link_durations(levels, 0, 1e3 / 3, survival_time=survival_time * 3e-3)
    assert_allclose(scaled.time, [3e-3 * time for _, time in expected])


@given(LEVELS, st.sampled_from(["down", "unknown"]), st.sampled_from([0, 1.7, 2.3]))
def test_missing_rows_match_nan_values(levels, lost, survival_time):
    # The steady start sets the median step.
    levels = np.array([-1] * (len(levels) + 5) + levels + [1])
    present = np.flatnonzero(~np.isnan(levels))
    rule = {"lost": lost, "survival_time": survival_time}
    expected = extract_durations_or_empty(
        levels, 0, 4, **rule | {"survival_time": survival_time / 4}
    )
    for rate in None, 4:
        options = rule | {"survival_time": survival_time / 4, "times": present / 4}
        assert_allclose(extract_durations_or_empty(levels[present], 0, rate, **options), expected)
