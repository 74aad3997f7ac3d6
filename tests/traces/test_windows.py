import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from sksurvurc.traces import db_to_linear, linear_to_db, make_windows


@given(st.integers(1, 20), st.integers(1, 20))
def test_rows_are_view_oldest_first(window, n_rows):
    power = np.arange(window + n_rows, dtype=float)
    X, y = make_windows(power, window)
    assert_array_equal(X, np.arange(n_rows)[:, None] + np.arange(window))
    assert_array_equal(y, power[window:])
    assert np.shares_memory(X, power)
    assert not X.flags.writeable


def test_missing_values_drop_windows_with_warning():
    with pytest.warns(UserWarning, match="Left out 3 windows"):
        X, y = make_windows([0, 1, 2, np.nan, 4, 5, 6, 7], window=2)
    assert (X.tolist(), y.tolist()) == ([[0, 1], [4, 5], [5, 6]], [2, 6, 7])


def test_gap_splits_windows_after_db_conversion():
    trace = pd.Series([0, 10, 20, 30, 40], pd.to_timedelta([0, 1, 2, 9, 10], "s"))
    with pytest.warns(UserWarning, match="Left out 1 windows"):
        _, y = make_windows(db_to_linear(trace), window=1)
    assert_allclose(linear_to_db(y), [10, 20, 40])


def test_windows_stay_within_runs():
    X, y = make_windows([[1, 2, 3], [7, 8, 9]], window=2)
    assert (X.tolist(), y.tolist()) == ([[1, 2], [7, 8]], [3, 9])


def test_containers_match_float64(container):
    X, y = make_windows(container([1, 2, 3]), window=2)
    assert (X.dtype, X.tolist(), y.tolist()) == (np.float64, [[1, 2]], [3])
    assert_allclose(db_to_linear(container([-120, 120])), [1e-12, 1e12], rtol=1e-14)


@pytest.mark.parametrize(
    ("power", "window", "message"),
    [
        ([1, 2, 3], 3, "needs 4 consecutive samples"),
        ([1, 2, np.nan, 3, 4], 2, "longest unbroken stretch has 2"),
        ([1, 2, 3], 0, "window must be an integer"),
        ([1, 2, 3], 1.5, "window must be an integer"),
        ([1, np.inf, 3], 1, "row 1 is inf"),
        (np.r_[np.ones(99_999), np.nan, np.ones(99_999)], 20_000, "limit of 8 GiB"),
    ],
)
def test_invalid_arguments_error_message(power, window, message):
    with pytest.raises(ValueError, match=message):
        make_windows(power, window)


def test_linear_to_db_negative_power_raises():
    with pytest.raises(ValueError, match="decibels already"):
        linear_to_db([1, -80])


def test_db_to_linear_converts_each_run():
    _, y = make_windows(db_to_linear([np.array([0, 10]), pd.Series([0, 20, 30])]), window=1)
    assert_allclose(y, [10, 100, 1000])


def test_horizon_shifts_target_within_runs():
    series = np.where(np.arange(20) == 8, np.nan, np.arange(20))
    with pytest.warns(UserWarning, match="Left out 6 windows"):
        X, y = make_windows(series, 3, horizon=3)
    assert X[:, -1].tolist() == [2, 3, 4, 11, 12, 13, 14, 15, 16]
    assert (y == X[:, -1] + 3).all()
