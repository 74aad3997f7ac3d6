import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from sksurvurc.datasets import make_fading
from sksurvurc.traces import read_trace
from sksurvurc.traces._io._units import convert_to_dbm

RNG = np.random.default_rng(0)


def insert_values(levels, values):
    levels = np.array(levels, float)
    levels[5 : 5 + 4 * len(values) : 4] = values
    return levels


@pytest.mark.parametrize(
    ("name", "levels", "outliers"),
    [
        ("ul_sinr (dB)", RNG.integers(31, 36, 50), [0]),
        ("level", RNG.integers(31, 36, 50), [0]),
        ("snr", RNG.integers(8, 25, 50), [0] * 4),
        ("snr", RNG.normal(3, 5, 200).round(2), [0] * 40),
        ("snr", RNG.integers(2, 25, 50), [255]),
        ("rssi", RNG.integers(-127, -108, 50), [124, 121, 125]),
        ("rssi", RNG.integers(-90, -70, 50), [42]),
        ("rssi", RNG.integers(-60, -40, 50), [8]),
        ("rssi", RNG.integers(-90, -70, 50), [-240]),
        ("rssi", RNG.integers(-90, -70, 50), [3001, 4002, 5003, 6004, 7005, 8006]),
    ],
)
def test_read_undeclared_sentinel_raises(name, levels, outliers):
    log = pd.Series(insert_values(levels, outliers), name=name)
    sentinels = sorted({*outliers})
    with pytest.raises(ValueError, match="row 6 looks like") as error:
        read_trace(log)
    assert error.value.parameters[0] == ("missing_values", sentinels)
    assert read_trace(log, missing_values=sentinels).isna().sum() == len(outliers)
    assert_array_equal(read_trace(log, missing_values=[]), log)


def test_read_long_idle_interval_raises():
    sinr = pd.Series([*range(15, 30), *[0] * 40, *range(15, 30)], name="sinr")
    with pytest.raises(ValueError, match="row 16 looks like"):
        read_trace(sinr)


@pytest.mark.parametrize(
    ("levels", "outliers"), [([124, 121, 125, 122, -126], [121, 122, 124, 125]), ([-80], [-999])]
)
def test_read_majority_sentinels_raises(levels, outliers):
    with pytest.raises(ValueError, match="looks like") as error:
        read_trace(pd.Series([*levels, *outliers * 5]))
    assert error.value.parameters[0].value == outliers


@pytest.mark.parametrize(
    ("name", "levels"),
    [
        ("snr", RNG.normal(3, 5, 5000).round()),
        ("snr", np.repeat(RNG.normal(3, 5, 50).round(), 100)),
        ("rss (dB)", make_fading(100_000, random_state=0).round()),
        ("rssi", insert_values(RNG.integers(-100, -97, 50), [-35, -38])),
        ("over the noise (dB)", insert_values(RNG.normal(-2, 1, 50), [40, 45])),
        ("power", insert_values(RNG.exponential(1, 50), [0, 127, 5000])),
        ("sinr", RNG.exponential(300, 500)),
    ],
)
def test_read_bursts_fades_and_linear_powers_are_levels(name, levels):
    assert_array_equal(read_trace(pd.Series(levels, name=name)), levels)


@pytest.mark.parametrize(
    ("content", "column", "word"),
    [
        ("0.0 100 -70\n1.0 *\n2.0 108 -72\n3.0 112 -73\n", 2, "*"),
        ("t,level\n0,-70\n1,-nan(ind)\n2,-72\n3,-73\n", None, "-nan(ind)"),
        ("rssi\n-70\nno signal\n-72\n-73\n", None, "no signal"),
    ],
)
def test_read_text_sentinel(read, content, column, word):
    with pytest.raises(ValueError, match="pass missing_values") as error:
        read(content, column)
    assert error.value.parameters[0].value == [word]
    assert_array_equal(read(content, column, missing_values=[word]), [-70, np.nan, -72, -73])


def test_read_text_sentinel_first_and_most_frequent(read):
    trace = read("LOST\n-70\nlost\nLOST\nLOST\n", missing_values=["LOST"])
    assert_array_equal(trace, [np.nan, -70, np.nan, np.nan, np.nan])


@pytest.mark.parametrize("name", ["dl_snr", "SINR", "ulSnr", "snr1", "level_dB", "leveldBm"])
def test_convert_to_dbm_infers_decibels_from_header(name):
    trace = read_trace(pd.Series([4, 23, 2], name=name))
    assert trace.name == name
    assert_array_equal(convert_to_dbm(trace, None), [4, 23, 2])


@pytest.mark.parametrize(("name", "maximum"), [("sinr", 160), ("snr_linear", 23), ("powerMW", 23)])
def test_convert_to_dbm_possibly_linear_raises(name, maximum):
    with pytest.raises(ValueError, match="Pass unit"):
        convert_to_dbm(read_trace(pd.Series([4, maximum, maximum / 2], name=name)), None)


@pytest.mark.parametrize("row", ["{t},{v} {u}", "{t};{v}{u}", "{t} {v} {u}", "{v} {u}"])
def test_read_unit_from_cells(read, row):
    def build_text(*units):
        return "\n".join(row.format(t=t, v=-70 - t, u=unit) for t, unit in enumerate(units))

    column = row.count("{t}")
    assert_array_equal(
        convert_to_dbm(read(build_text("dBm", "dBm", "dBm"), column), None), [-70, -71, -72]
    )
    with pytest.raises(ValueError, match="unit other than dBm"):
        convert_to_dbm(read(build_text("dBW", "dBW", "dBW"), column), None)
    with pytest.raises(ValueError, match="line 3 is not a number"):
        read(build_text("dBm", "dBm", "dBW"), column)


@pytest.mark.parametrize("sentinel", [-125, -99])
def test_read_sentinel_shared_by_columns_raises(sentinel):
    rng = np.random.default_rng(0)
    log = pd.DataFrame({"rsrp": rng.integers(-115, -85, 400), "rsrq": rng.integers(-14, -9, 400)})
    log.iloc[10::40] = sentinel
    with pytest.raises(ValueError, match="looks like") as error:
        read_trace(log, "rsrp")
    assert error.value.parameters[0] == ("missing_values", [sentinel])
    trace = read_trace(log, "rsrp", missing_values=[sentinel])
    assert_array_equal(trace.isna(), log["rsrp"] == sentinel)


def test_read_coincident_columns_are_not_sentinels():
    rng = np.random.default_rng(0)
    log = pd.DataFrame(
        {"snr": rng.integers(-3, 12, 400), "bytes": rng.choice([0, 1500, 1500], 400)}
    )
    log["time_ms"] = 100 * np.arange(400) + log["snr"].min()
    log.loc[0, "snr"] = log["snr"].min()
    log["antenna_1"] = log["antenna_2"] = np.where(np.arange(400) % 20, -90, -120)
    for column in "snr", "antenna_1":
        assert_array_equal(read_trace(log, column), log[column])


@pytest.mark.parametrize("sentinel", [0, -200])
def test_read_rsrp_interpolated_toward_sentinel_raises(sentinel):
    ramp = np.linspace(-100, sentinel, 9)
    log = pd.Series([*np.linspace(-90, -100, 50), *ramp, *ramp[-2::-1]], name="RSRP")
    with pytest.raises(ValueError, match=r"outside the range of RSRP, -156 to -31 dBm \([46] "):
        read_trace(log, missing_values=[sentinel])
    assert_array_equal(read_trace(log, missing_values=[]), log)
