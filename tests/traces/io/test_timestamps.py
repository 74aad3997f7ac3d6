import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from sksurvurc.traces import read_trace


def build_csv(header, cells):
    return "\n".join([header, *(f"{cell},{-70 - k}" for k, cell in enumerate(cells))])


def get_seconds(trace):
    return trace.index.total_seconds()


@pytest.mark.parametrize(
    ("name", "first", "step", "unit"),
    [
        ("time", 0, 250, "ms"),
        ("time", 0.0, 10, "ms"),
        ("time", 0.25, 250.125, "ms"),
        ("local_timestamp", 20_000, 10_000, "us"),
        ("timestamp", 1_500_000_000, 10_000, "us"),
    ],
)
def test_read_large_steps_require_time_unit(read, name, first, step, unit):
    text = build_csv(f"{name},rssi", first + step * np.arange(5))
    with pytest.raises(ValueError, match=r"may not be in seconds\. Pass time_unit"):
        read(text)
    expected = pd.to_timedelta(step * np.arange(5), unit)
    assert_array_equal(read(text, time_unit=unit).index, expected)
    assert_array_equal(read(text.replace(name, f"{name}_{unit}")).index, expected)


@pytest.mark.parametrize("cells", [["0 ms", "250 ms"], ["+0ns", "+2.5e+08ns"], ["0s", "0.25s"]])
def test_read_time_unit_from_cells(read, cells):
    assert_array_equal(get_seconds(read(build_csv("time,rssi", cells))), [0, 0.25])


@pytest.mark.parametrize(("first", "step"), [(0, 1), (0, 0.25), (0.5, 10), (1_700_000_000, 600)])
def test_read_unambiguous_times_default_to_seconds(read, first, step):
    assert_allclose(
        np.diff(get_seconds(read(build_csv("time,rssi", first + step * np.arange(5))))), step
    )


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("x", ["02:00:00:11:22:33"] * 4),
        ("x", ["02-00-00-11-22-33"] * 4),
        ("x", ["192.0.2.1:5000"] * 4),
        ("x", ["2001:db8::1:23"] * 4),
        ("node", ["12:34"] * 4),
        ("air_time", [41, 62, 41, 120]),
    ],
)
def test_read_addresses_and_durations_are_not_timestamps(read, name, cells):
    assert isinstance(read(build_csv(f"{name},rssi", cells), "rssi").index, pd.RangeIndex)


@pytest.mark.parametrize(
    "time_format",
    [
        "%Y-%m-%d, %H:%M:%S, -70",
        "[%Y-%m-%d %H:%M:%S.%f] -70",
        "[%Y-%m-%dT%H:%M:%S];-70",
        "%y-%m-%d %H:%M:%S,-70",
        "%y/%m/%d,%H:%M:%S,-70",
        "%d-%m-%y %H:%M:%S,-70",
    ],
)
def test_read_headerless_datetimes_across_midnight(read, time_format):
    timestamps = pd.Timestamp("2024-01-14 23:59:58") + pd.to_timedelta([0, 1, 2, 3], "s")
    assert_array_equal(get_seconds(read("\n".join(timestamps.strftime(time_format)))), [0, 1, 2, 3])


def test_read_ambiguous_day_month_order_raises(read):
    text = build_csv("time,rssi", ["24-01-01 23:59:59", "24-01-02 00:00:00"])
    assert_array_equal(get_seconds(read(text)), [0, 1])
    text = build_csv("date,time,rssi", ["04/03/2024,23:59:59", "05/03/2024,00:00:00"])
    with pytest.raises(ValueError, match="day or the month") as error:
        read(text)
    assert_array_equal(get_seconds(read(text, time_format=error.value.parameters[0].value)), [0, 1])


@pytest.mark.parametrize(
    ("cells", "time_format", "step"),
    [
        (["011058", "011059", "011100"], "%H%M%S", 1),
        (["11058", "11059", "11100"], "%H%M%S", 1),
        (["235959", "000000", "000001"], "%H%M%S", 1),
        (["011059.5", "011100", "011100.50"], "%H%M%S.%f", 0.5),
        ([f"20240101120000.00{k}" for k in range(3)], "%Y%m%d%H%M%S.%f", 0.001),
        ([f"2024010112000000{k}" for k in range(3)], "%Y%m%d%H%M%S%f", 0.001),
    ],
)
def test_read_digit_timestamps_preserve_all_digits(read, cells, time_format, step):
    assert_allclose(
        np.diff(get_seconds(read(build_csv("time,rssi", cells), time_format=time_format))), step
    )


def test_read_numeric_digit_timestamps_restores_zeros_or_raises():
    log = pd.DataFrame({"time": [11058, 11059, 11100], "rssi": -70})
    assert_array_equal(get_seconds(read_trace(log, time_format="%H%M%S")), [0, 1, 2])
    log["time"] = 20240101120000 + np.arange(3) / 1000
    with pytest.raises(ValueError, match="lost its last digits"):
        read_trace(log, time_format="%Y%m%d%H%M%S.%f")


@pytest.mark.parametrize(
    ("time", "message"), [(np.nan, "not a time"), (np.inf, "not a time"), (1e300, "out of range")]
)
@pytest.mark.parametrize("row", [1, 40_000])
def test_read_invalid_time_names_row(time, message, row):
    log = pd.DataFrame({"time_s": np.arange(50_000.0), "rssi": -70})
    log.loc[row, "time_s"] = time
    with pytest.raises(ValueError, match=f"row {row + 1} is {message}"):
        read_trace(log)


def test_read_counter_is_not_level_column(read):
    text = "\n".join(f"{1000 + 7 * k},RSSI=-7{k % 3}" for k in range(20))
    with pytest.raises(ValueError, match="increases like a timestamp"):
        read(text)


@pytest.mark.parametrize("position", [0, 1, 3])
@pytest.mark.parametrize(("levels", "frame_count"), [(-70, 4), (20, 30)])
def test_read_frames_excludes_timestamp_column(position, levels, frame_count):
    matrix = levels + np.random.default_rng(0).normal(size=(frame_count, 3))
    log = pd.DataFrame(np.insert(matrix, position, 1000.5 + 630 * np.arange(frame_count), axis=1))
    assert_array_equal(read_trace(log, frames=True), matrix.ravel())


def test_read_frames_wrapping_frame_number_raises():
    log = pd.DataFrame({"a": -70, "b": -71, "sfn": np.arange(1020, 1030) % 1024})
    with pytest.raises(ValueError, match="'1020' in row 1 looks like"):
        read_trace(log, frames=True)


@pytest.mark.parametrize("start", ["01:10:55", "09:59:55", "23:59:55"])
@pytest.mark.parametrize(("time_format", "step"), [("%H%M%S", 1), ("%H%M%S.%f", 0.002)])
def test_read_hhmmss_requires_time_format(read, start, time_format, step):
    expected = np.arange(0, 10, step)
    cells = (pd.Timestamp(f"2024-01-01 {start}") + pd.to_timedelta(expected, "s")).round("ms")
    text = "time,rssi\n" + "\n".join(cells.strftime(f"{time_format},-70"))
    with pytest.raises(ValueError, match="time_format='%H%M%S'"):
        read(text)
    assert_allclose(get_seconds(read(text, time_format=time_format)), expected)


def test_read_seconds_with_gap_is_not_hhmmss(read):
    times = [0, 1, 2, 3, 100, 101]
    assert_array_equal(get_seconds(read(build_csv("time,rssi", times))), times)


def test_read_two_timestamp_columns_names_both(read):
    text = build_csv("pub_time(ms),sub_time(ms),rsrp", [f"{k}00,{k}20" for k in range(1, 5)])
    with pytest.raises(ValueError, match=r"'pub_time\(ms\)', 'sub_time\(ms\)'.*time_column"):
        read(text, "rsrp")
    assert_allclose(get_seconds(read(text, "rsrp", time_column="sub_time")), [0, 0.1, 0.2, 0.3])
