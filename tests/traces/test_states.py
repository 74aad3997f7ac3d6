import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from sksurvurc.datasets import make_fading
from sksurvurc.traces import _states, link_durations, link_states
from sksurvurc.traces._state_columns import NOISE, POWERS, add_receiver_noise

RSS_DB = make_fading(20_000, doppler=10, sample_rate=1000, noise_db=-40, random_state=0)
LEVELS = st.lists(st.sampled_from([-np.inf, -12, -8.5, -8, -7.5, -3, 40, np.nan]), max_size=60)


@given(LEVELS, LEVELS, st.sampled_from([0, 1]))
def test_rows_independent_of_later_levels(past, future, hysteresis_db):
    X, y = link_states([0, *past], -8, 1, hysteresis_db=hysteresis_db)
    X_extended, y_extended = link_states([0, *past, *future], -8, 1, hysteresis_db=hysteresis_db)
    assert np.isfinite(X_extended).all()
    assert_array_equal(X, X_extended[: len(X)])
    assert_array_equal(y[y.event], y_extended[: len(y)][y.event])
    assert (y.time <= y_extended.time[: len(y)]).all()


@given(st.lists(st.sampled_from([0, 1, 1, 2, 3, 50]), min_size=2, max_size=80), st.data())
def test_rows_independent_of_later_times(steps, data):
    times = np.cumsum([0, 1, *steps])
    n_past = data.draw(st.integers(2, len(times)))
    X, _ = link_states(RSS_DB[:n_past], -30, times=times[:n_past], lost="unknown")
    X_extended, _ = link_states(RSS_DB[: len(times)], -30, times=times, lost="unknown")
    assert_array_equal(X, X_extended[: len(X)])


def test_long_trace_rows_causal():
    X, _ = link_states(RSS_DB[:12_345], -8, 1000)
    assert_array_equal(X, link_states(RSS_DB, -8, 1000)[0][: len(X)])


@pytest.mark.parametrize("hysteresis_db", [0, 2])
def test_remaining_times_match_link_durations(hysteresis_db):
    rss_db = np.append(-20, RSS_DB)
    _, y = link_states(rss_db, -8, 1000, hysteresis_db=hysteresis_db)
    periods = link_durations(rss_db, -8, 1000, hysteresis_db=hysteresis_db)
    is_first = np.diff(y.period, prepend=-1) > 0
    assert_array_equal(y.event[is_first], periods.event)
    assert_allclose(periods.time - y.time[is_first], 0.5e-3, atol=0.501e-3)
    assert_allclose(np.diff(y.time)[~is_first[1:]], -1e-3, atol=1e-8)


def test_gap_censors_earlier_rows():
    first = [-5, -6, -7]
    second = [-4, -6, -10, -3]
    _, y = link_states([*first, np.nan, *second], -8, 1)
    assert y.event.tolist() == [False, False, False, True, True, False]
    assert_allclose(y.time, [2, 1, 0, 1.5, 0.5, 0], atol=1e-5)
    assert y.period.tolist() == [0, 0, 0, 1, 1, 2]

    X_gap, y_gap = link_states(first + second, -8, 1, times=[0, 1, 2, 10, 11, 12, 13])
    X_runs, y_runs = link_states([first, second], -8, 1)
    assert_array_equal(X_gap, X_runs)
    assert_array_equal(X_gap[3:], link_states(second, -8, 1)[0])
    assert_array_equal(
        y_gap[["event", "time", "period", "run"]], y[["event", "time", "period", "run"]]
    )
    assert_array_equal(y_runs[["event", "time", "period"]], y[["event", "time", "period"]])
    assert y_runs.run.tolist() == [0, 0, 0, 1, 1, 1]


@pytest.mark.parametrize("n_missing", [1, 3])
def test_short_gap_preserves_features(n_missing):
    complete, _ = link_states(RSS_DB, -40, 1000, as_frame=True)
    rss_db = RSS_DB.copy()
    rss_db[10_000 : 10_000 + n_missing] = np.nan
    X, _ = link_states(rss_db, -40, 1000, as_frame=True)
    columns = ["log_samples_up", "log_coherence_time", "log_curvature", "log_noise", "trend_db_64"]
    assert_allclose(X.loc[10_005, columns], complete.loc[10_005, columns], atol=0.02)
    X, _ = link_states(rss_db, -40, 1000, lost="down", as_frame=True)
    assert X.loc[10_000 + n_missing, "log_samples_up"] == 0


def test_long_gap_resets_features():
    X, _ = link_states([*RSS_DB[:5000], *[np.nan] * 200, *RSS_DB[5000:]], -8, 1000, lost="unknown")
    assert_array_equal(X, link_states([RSS_DB[:5000], RSS_DB[5000:]], -8, 1000)[0])


def test_extra_columns_align_across_gaps():
    index = pd.to_timedelta([0, 1, 2, 10, 11, 12], "s")
    rss_db = pd.Series([-5, -9, -7, -4, np.nan, -3], index)
    extra = pd.DataFrame({"speed": [0, np.nan, 2, 3, np.nan, 5]})
    X, _ = link_states([rss_db, rss_db], -8, extra=[extra, extra + 10], as_frame=True)
    assert X["speed"].tolist() == [0, 2, 3, 5, 10, 12, 13, 15]
    assert X.index.tolist() == [0, 2, 3, 5] * 2
    assert X["margin_db"].tolist() == [3, 1, 4, 5] * 2
    assert X.columns.is_unique


def test_timestamp_field_matches_input():
    levels = [-5, -9, -7, -4, -3]
    seconds = np.array([100, 101, 102, 110, 111])
    rows = [0, 2, 3, 4]
    dates = pd.Timestamp("2024-06-01 12:00", tz="Europe/Dublin") + pd.to_timedelta(seconds, "s")
    in_utc = dates.tz_convert(None)[rows]
    options = {"max_gap": 2, "lost": "unknown"}
    assert link_states(levels, -8, 2)[1].timestamp.tolist() == [0, 1, 1.5, 2]
    for rate in None, 1:
        assert_array_equal(
            link_states(levels, -8, rate, times=seconds, **options)[1].timestamp, seconds[rows]
        )
    assert_array_equal(link_states(levels, -8, times=dates, **options)[1].timestamp, in_utc)
    _, y = link_states([pd.Series(levels, dates)] * 2, -8, **options)
    assert_array_equal(y.timestamp, np.tile(in_utc, 2))


def test_fails_above_mirrors_fails_below():
    options = {"hysteresis_db": 1, "survival_time": 0.01}
    above = link_states(-RSS_DB, 8, 1000, fails="above", **options)
    below = link_states(RSS_DB, -8, 1000, **options)
    assert_array_equal(above[0], below[0])
    fields = [name for name in below[1].dtype.names if name != "fails_above"]
    assert_array_equal(above[1][fields], below[1][fields])


def test_noise_column_and_augmentation_track_noise():
    clean, noisy = (
        link_states(
            make_fading(60_000, doppler=10, sample_rate=1000, noise_db=noise_db, random_state=0),
            -8,
            1000,
        )[0]
        for noise_db in (-40, -30)
    )
    assert np.exp(noisy[:, NOISE].mean() - clean[:, NOISE].mean()) == pytest.approx(
        10**0.5, rel=0.1
    )
    augmented = add_receiver_noise(clean, np.full(len(clean), 10**0.5), 1, np.random.default_rng(0))

    # Along the axes where the clean powers vary least, there is nothing but noise.
    axes = np.linalg.eigh(np.cov(clean[:, POWERS:].T))[1][:, :2]
    deviations = [np.median(abs(X[X[:, 0] < 3, POWERS:] @ axes)) for X in (clean, noisy, augmented)]
    assert deviations[0] < deviations[1] / 2
    assert deviations[1] < deviations[2] < 3 * deviations[1]


def test_rows_invariant_to_units():
    X, y = link_states(RSS_DB, -8, times=np.arange(len(RSS_DB)) / 1000)
    X_other, y_other = link_states(RSS_DB - 113.7, -121.7, times=np.arange(len(RSS_DB)) * 1e6)
    assert_array_equal(X_other, X)
    assert_allclose(y_other.time, y.time * 1e9)


def test_change_time_inverse_to_doppler():
    def measure_change_time_in_cycles(doppler):
        rss_db = make_fading(
            1_500_000 // doppler, doppler=doppler, sample_rate=1000, random_state=1
        )
        return doppler * np.exp(
            link_states(rss_db, -8, 1000, as_frame=True)[0].log_coherence_time.median()
        )

    assert_allclose(
        [measure_change_time_in_cycles(2), measure_change_time_in_cycles(20)],
        measure_change_time_in_cycles(6),
        rtol=0.1,
    )


def test_array_types_give_equal_rows(container):
    levels = [-5, -9, -7, -4, -10]
    assert_array_equal(link_states(container(levels), -8, 1)[0], link_states(levels, -8, 1)[0])


@pytest.mark.parametrize(
    ("rss_db", "options", "message"),
    [
        ([-20, -12], {}, "range from -20 to -12"),
        ([np.nan] * 2, {}, "missing"),
        ([0, np.inf], {}, "row 1"),
        ([0, 0], {"sample_rate": None}, "give sample_rate"),
        ([0, 0], {"sample_rate": None, "times": [3, 3]}, "never advance"),
        ([0, 0], {"extra": [1]}, "each of the 2 samples"),
        ([0, 0], {"extra": [1, np.nan]}, "row 1 is nan"),
        ([0, 0], {"extra": [1, 1e39]}, "row 1"),
        ([0, 0], {"extra": ["slow", "fast"]}, "real numbers"),
        ([[0, 0], [0, 0]], {"extra": np.ones((2, 2))}, "one array for each"),
        ([[0, 0], [0, 0]], {"extra": [np.ones(2), np.ones((2, 2))]}, "same columns"),
    ],
)
def test_invalid_input_raises(rss_db, options, message):
    with pytest.raises(ValueError, match=message):
        link_states(rss_db, -8, **{"sample_rate": 1, **options})


def test_size_limit_raises(monkeypatch):
    monkeypatch.setattr(_states, "_MAX_BYTES", 2**20)
    with pytest.raises(ValueError, match="exceed the limit"):
        link_states(RSS_DB, -8, 1000)
