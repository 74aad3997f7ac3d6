from datetime import timedelta

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from sksurvurc.traces import check_target, make_target


@pytest.mark.parametrize("invalid_time", [0, -1, np.nan, np.inf])
def test_invalid_time_error_names_row(invalid_time):
    with pytest.raises(ValueError, match="row 1 is"):
        make_target([1, invalid_time, invalid_time])
    edited = make_target([1, 2, 3])
    edited.time[2] = invalid_time
    with pytest.raises(ValueError, match="row 2 is"):
        check_target(edited)


@pytest.mark.parametrize("event", [[1, 2], [1, -1], [1, np.nan], [True, None], [1, 0.5]])
def test_invalid_event_codes_raise(event):
    with pytest.raises(ValueError, match=r"1 or True for a failure.*row 1"):
        make_target([1, 2], event)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"time": [1, 2], "entry": [0, 3]}, "entry must come before.*row 1"),
        ({"time": [1, 2], "entry": [0, -1]}, "entry.*row 1"),
        ({"time": [1, 2], "resolution": -1}, "resolution"),
        ({"time": [1, 2], "event": [1, 0, 1]}, "each of the 2 rows"),
        ({"time": []}, "no durations"),
        ({"time": [[1, 2], [3, 1]]}, "one-dimensional"),
        ({"time": np.array(["2024-01-01"], "datetime64[D]")}, "real numbers"),
        ({"time": np.ma.array([1, 2], mask=[0, 1])}, "row 1 is nan"),
    ],
)
def test_inconsistent_arguments_raise(arguments, message):
    with pytest.raises(ValueError, match=message):
        make_target(**arguments)


@pytest.mark.parametrize(
    "time",
    [
        np.array([250, 1500], "timedelta64[ms]"),
        pd.Series(pd.to_timedelta([250, 1500], "ms")),
        [timedelta(milliseconds=250), timedelta(seconds=1.5)],
    ],
)
def test_timedeltas_convert_to_seconds(time):
    assert_array_equal(make_target(time).time, [0.25, 1.5])
    assert_array_equal(check_target(time).time, [0.25, 1.5])


@pytest.mark.parametrize(
    "y",
    [
        make_target([1, 2], [1, 0]),
        np.array([(True, 1), (False, 2)], dtype=[("status", bool), ("days", float)]),
        pd.DataFrame({"time": [1, 2], "event": [1, 0]}),
    ],
)
def test_check_target_accepts_standard_layouts(y):
    durations = check_target(y)
    assert (durations.time.tolist(), durations.event.tolist()) == ([1, 2], [True, False])


def test_ambiguous_fields_raise():
    with pytest.raises(ValueError, match="make_target"):
        check_target(pd.DataFrame({"a": [1, 1], "b": [1, 2]}))


def test_fields_match_scikit_survival():
    y = make_target([2, 3], entry=[0, 1], resolution=0.5)
    assert y.dtype.names == ("event", "time", "entry", "resolution")
    assert y.tolist() == [(True, 2, 0, 0.5), (True, 3, 1, 0.5)]


def test_timedelta_list_preserves_nanoseconds():
    assert make_target([pd.Timedelta(1500, "ns")]).time[0] == pytest.approx(1.5e-6, rel=1e-9)


def test_series_align_by_label():
    time = pd.Series([1.0, 2.0, 3.0], list("abc"))
    y = make_target(time, pd.Series([0, 1, 1], list("cab")), entry=(time / 2)[::-1])
    assert y.tolist() == [(True, 1, 0.5), (True, 2, 1), (False, 3, 1.5)]


@pytest.mark.parametrize("labels", ["abd", "aab"])
def test_mismatched_series_labels_raise(labels):
    with pytest.raises(ValueError, match="labels"):
        make_target(pd.Series([1, 2, 3], list("abc")), pd.Series([0, 1, 1], list(labels)))


@pytest.mark.parametrize("event", [["0", "1"], pd.Series(["0", "1"]), np.array([b"0", b"1"])])
def test_text_events_raise(event):
    with pytest.raises(ValueError, match="text"):
        make_target([1, 2], event)


@pytest.mark.parametrize("field", ["time", "event", "entry"])
def test_masked_value_raises(field):
    y = np.ma.array(np.asarray(make_target([2, 3, 4], entry=1)))
    assert check_target(y).time.tolist() == [2, 3, 4]
    y[field][1] = np.ma.masked
    with pytest.raises(ValueError, match="row 1"):
        check_target(y)
