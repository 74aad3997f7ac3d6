import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from sksurvurc.traces import link_durations, read_trace

LEVELS = [-80.5, -81.0, -79.25, -90.0]


@pytest.mark.parametrize(
    "content",
    [
        "-80.5\n-81\n-79.25\n-90",
        "-80.5 \r\n\r\n-81\r\n  \r\n-79.25\r\n-90\r\n\r\n",
        "\ufeff-80.5\n-81\n-79.25\n-90\n",
        "-80.5\r-81\r-79.25\r-90\r",
        "\N{MINUS SIGN}80.5\n-8.1e1\n-79.25\n-90\n",
        "Corridor walk, day 2\n\nRSSI (dBm)\n-80.5\n-81\n-79.25\n-90\n",
        'Report\n""\nrssi\n-80.5\n-81\n-79.25\n-90\n',
        "# rssi\n-80.5\n-81\n-79.25\n-90\n",
        "rssi\n-80,5\n-81\n-79,25\n-90\n",
        "rssi\n-80,5\n-81,0\n-79,25\n-90,0\n",
        '"-80,5"\n"-81,0"\n"-79,25"\n"-90,0"\n',
        "-80.5,-81,-79.25,-90",
        "-80.5, -81, -79.25, -90,\n",
        "-80,5;-81;-79,25;-90\n",
        "-80.5 -81  -79.25 -90\n",
        "# Exported: 2025-04-28\n# Rate: 1000\n-80.5,-81,-79.25,-90,\n",
        "cell,rssi\na,-80.5\nb,-81\n,\nc,-79.25\nd,-90\n,\n",
        ",rssi\n0,-80.5\n1,-81\n2,-79.25\n3,-90\n",
        "Pegel µ\n-80.5\n-81\n-79.25\n-90\n",
    ],
)
def test_read_series_is_layout_independent(read, content):
    assert_array_equal(read(content), LEVELS)


@pytest.mark.parametrize("delimiter", [",", ";", "\t", "|", " ", ", "])
@pytest.mark.parametrize("preamble", ["", "sep=,\n", "A 2 h drive{0}{0}\n\n", "Rate{0}1000\n"])
@pytest.mark.parametrize("header", ["time{0}RSSI{0}snr", "TimeMs{0}rssi(dBm){0}SNR"])
def test_read_table_is_layout_independent(read, delimiter, preamble, header):
    rows = [f"{t}{{0}}{level}{{0}}7" for t, level in enumerate(LEVELS)]
    trace = read((preamble + "\n".join([header, *rows])).format(delimiter), "Rssi")
    assert_array_equal(trace, LEVELS)
    assert_allclose(trace.index.total_seconds(), np.arange(4) / (1000 if "Ms" in header else 1))


@pytest.mark.parametrize("unit", ["ms", "milliseconds"])
def test_read_time_unit_from_units_row(read, unit):
    trace = read(f"Time;Level\n{unit};dBm\n0;-80,5\n0,5;-81\n1;-79,25\n1,5;-90\n")
    assert_array_equal(trace, LEVELS)
    assert trace.index[-1] == pd.Timedelta(1500, "us")


@given(
    st.lists(st.integers(-120, -30) | st.none(), min_size=3).filter(lambda xs: xs[-1]), st.data()
)
def test_read_missing_values_preserve_positions(tmp_path_factory, values, data):
    spelling = data.draw(st.sampled_from(["nan", "NaN", "-", "n/a", '""']))
    delimiter = data.draw(st.sampled_from(["\n", ";", "\t"]))
    path = tmp_path_factory.mktemp("trace") / "trace.txt"
    path.write_text(delimiter.join(spelling if v is None else str(v) for v in values))
    assert_array_equal(read_trace(path), np.array(values, dtype=float))


def test_read_empty_field_is_missing(read):
    assert_array_equal(read("-80,,-82,-83"), [-80, np.nan, -82, -83])
    assert_array_equal(read("t,rssi\n0,\n1,-81\n2,\n3,-83"), [np.nan, -81, np.nan, -83])


@pytest.mark.parametrize(
    "time_format",
    [
        "%Y-%m-%dT%H:%M:%SZ",
        "%Y-%m-%d %H:%M:%S.%f+05:30",
        "%Y/%m/%d %H:%M:%S",
        "%Y.%m.%d_%H.%M.%S",
        "%d.%m.%Y %H:%M:%S",
        "%m/%d/%Y %H:%M:%S",
        "%d %b %Y %H:%M:%S",
        "%H:%M:%S",
        "%I:%M:%S.%f %p",
        "%m/%d/%Y %I:%M:%S %p",
        "%d/%m/%y %H:%M:%S",
        '"%d.%m.%Y %H:%M:%S,%f"',
        "%Y%m%d_%H%M%S",
    ],
)
def test_read_datetime_formats(read, time_format):
    timestamps = pd.Timestamp("2024-03-04 07:00:58") + pd.to_timedelta([0, 1, 1, 5], "s")
    rows = [
        f"{timestamp},{level}"
        for timestamp, level in zip(timestamps.strftime(time_format), LEVELS, strict=True)
    ]
    assert_array_equal(read("\n".join(["when,rssi", *rows])).index.total_seconds(), [0, 1, 1, 5])


def test_read_ambiguous_date_requires_time_format(read):
    content = "time,rssi\n04/03/2024 23:59:59,-80\n05/03/2024 00:00:00,-81\n"
    with pytest.raises(ValueError, match=r"line 3 may put the day or the month first"):
        read(content)
    assert read(content, time_format="%d/%m/%Y %H:%M:%S").index[1] == pd.Timedelta(1, "s")


def test_read_time_of_day_across_midnight(read):
    rows = ["13.03.2024,23:59:59,-80", "14.03.2024,00:00:00,-81", "16.03.2024,00:00:01,-82"]
    dated = read("\n".join(["Date,Time,rssi", *rows]))
    assert_array_equal(dated.index.total_seconds(), [0, 1, 2 + 2 * 86400])
    undated = read("\n".join(["Time,rssi", *(row[11:] for row in rows)]))
    assert_array_equal(undated.index.total_seconds(), [0, 1, 2])


@pytest.mark.parametrize("sentinel", ["99", "-1", "-255", "-999.9", "-2147483648", "9.91e+37"])
def test_read_partially_declared_sentinels_raises(read, sentinel):
    content = f"-80\n127\n{sentinel}\n-82\n"
    with pytest.raises(ValueError, match=r"line 3 looks like .*=\[[^,]+, [^,]+\]"):
        read(content, missing_values=[127])
    assert read(content, missing_values=[127, float(sentinel)]).count() == 2


def test_read_gap_censors_period(read):
    trace = read("time,rssi\n0,-90\n1,-70\n2,-70\n3,-70\n60,-70\n61,-90\n")
    assert link_durations(trace, -80).tolist() == [(False, 2.5)]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "empty"),
        ("time,rssi\n", "no numeric rows"),
        ("rssi\n-80\n\n-8O\n-82\n-83\n", r"'-8O' in line 4 is not a number"),
        ("rssi\n#DIV/0!\n-81\n-82\n-83\n", r"'#DIV/0!' in line 2 is not a number"),
        ("t,rssi\n0,low\n1,-81\n2,-82\n3,-83\n", r"'low' in line 2 is not a number"),
        ("-80,-81,x,-83", "field 3 of line 1"),
        (
            "t,rssi\n0,-80\n1,-81\n2,-82,5\n3,-83\n4,-84\n5,-85\n",
            "line 4 has more than 2 fields",
        ),
        ("rsrp,snr\n-80,3\n-81,4\n", r"'rsrp', 'snr'. Pass one as column"),
        ("-80,5\n-81,5\n-82,5\n", "decimal=','"),
        ("# rssi and snr\n-80,5\n-81,5\n-82,5\n", "decimal=','"),
        ("0\n1.5\n2.5\n", "header that pandas writes"),
        ("time rssi snr\n0 -80 20\n1     20\n2 -82 20\n3 -81 20\n", "line 3 lacks a field"),
        ("rssi,snr\n" + ",3\n" * 600 + "-80,3\n", "2 columns are numeric"),
        ("t\tpower\n0\t1,234\n1\t2,345\n", "decimals or thousands"),
        ("time,rssi\n0,-80\n2,-81\n1,-82\n", "line 4 is earlier"),
        ("time,rssi\n0,-80\n,-81\n1,-82\n", "line 3 is not a time"),
        ("time,rssi\n0 ms,-80\n1 s,-81\n", "line 3 is not a time"),
        ("-80\n" * 50 + "-8\0\n", "line 51 contains the byte 0x00"),
        ("time,rssi\n1700000000000,-80\n1700000000100,-81\n", "Pass time_unit"),
        ("id,rssi\na,-80\nb,-81\nTotal,-161\n", "line 4 is a summary row"),
        ("-80\n127\n-82\n-200\n", r"line 2 looks like .* missing_values=\[-200, 127\]"),
        ("12\n-200\n15\n", "line 2 looks like"),
        ("12\n-2\n127\n15\n", "line 3 looks like"),
        ("-80\n-81\n".encode("utf-16"), "pass encoding"),
        ("-80\n-81\n".encode("utf-16-le"), "pass encoding"),
        ("time_ms\n" + "\n".join(map(str, range(20))), "Pass the levels as column"),
    ],
)
def test_read_invalid_text_names_cause(read, content, message):
    with pytest.raises(ValueError, match=message):
        read(content)


def test_read_options_resolve_ambiguity(read):
    assert_array_equal(read("-80,5\n-81,5\n", decimal=","), [-80.5, -81.5])
    assert_array_equal(read("-80,5\n-81,6\n", 1), [5, 6])
    assert_array_equal(read("-80\n127\n", missing_values=[127]), [-80, np.nan])
    assert_array_equal(read("-80\n127\n", missing_values=[]), [-80, 127])
    assert_array_equal(read("-80\n-81\n".encode("utf-16"), encoding="utf-16"), [-80, -81])
    epoch = "time,rssi\n1700000000000000001,-80\n1700000000000000004,-81\n"
    assert read(epoch, time_unit="ns").index[1] == pd.Timedelta(3, "ns")
    assert isinstance(read(epoch, "rssi", time_column=None).index, pd.RangeIndex)


def test_read_unknown_column_lists_escaped_names(read):
    with pytest.raises(ValueError, match=r"no column 'rsrp'.*'rssi', '\\x1b\[2Jsnr'"):
        read("rssi,\x1b[2Jsnr\n-80,3\n-81,4\n", "rsrp")


def test_read_oversized_file_raises(tmp_path):
    path = tmp_path / "sparse.csv"
    with path.open("wb") as file:
        file.truncate(2**30 + 1)
    with pytest.raises(ValueError, match="limit of 1 GiB"):
        read_trace(path)


def test_read_measured_traces_match_numpy_and_pandas(data_directory):
    for name in "meyer-heavy.txt", "insectt-periodic.txt":
        assert_array_equal(read_trace(data_directory / name), np.loadtxt(data_directory / name))
    runs = sorted((data_directory / "immerse_vehicle").glob("run*.csv"))
    assert len(runs) == 71
    for path in runs:
        assert_array_equal(read_trace(path), np.loadtxt(path, delimiter=","))
    drive = read_trace(data_directory / "ucc-drive.csv", "RSRP")
    assert_array_equal(drive, pd.read_csv(data_directory / "ucc-drive.csv")["RSRP"])
    assert drive.index[-1] == pd.Timedelta(4815, "s")


@pytest.mark.parametrize(
    ("content", "column", "expected"),
    [
        ("time,rssi\n0,-80\n1,-81\n2,-82\n3", "rssi", [-80, -81, -82, np.nan]),
        ("time,rssi\n0,55\n1,56\n2,57\n3", "rssi", [55, 56, 57, np.nan]),
        ("t,rssi,snr\n0,-80\n1,-81\n2,-82,3\n3,-83,3\n4,-84,3", "rssi", range(-80, -85, -1)),
        ("0,1A,-80\n1,1A,-81\n2,20,-82\n3,20,-83\n4,20,-84", 2, range(-80, -85, -1)),
        (",0\n0,1.5\n1,2.5\n", 1, [1.5, 2.5]),
        ("cell,rssi\na,\nb,-81\nc,-82\n", "rssi", [np.nan, -81, -82]),
        ("when,rssi\n-,-\n07:00:00,-81\n07:00:01,-82\n", "rssi", [-81, -82]),
        ("0.5\n127\n1e4\n", 0, [0.5, 127, 1e4]),
        ("-900\n-800\n-3\n700\n800\n-700\n", 0, [-900, -800, -3, 700, 800, -700]),
        ("0\n1\n2\n", 0, [0, 1, 2]),
        ("nan\n" * 600 + "-80\n", None, [np.nan] * 600 + [-80]),
    ],
)
def test_read_irregular_rows_preserve_samples(read, content, column, expected):
    assert_array_equal(read(content, column), expected)


FRAMES = "SF,0,1,2\n3,-80,,-82\n4,-83,,-85\n5,-86,,-88\n7,-89,,-91\n"


def test_read_frames_concatenates_rows_and_marks_gaps(read):
    with pytest.raises(ValueError, match="frames=True if each row is a frame"):
        read(FRAMES)
    expected = np.insert(np.arange(-80.0, -92, -1).reshape(4, 3), 3, np.nan, axis=0)
    expected[:, 1] = np.nan
    assert_array_equal(read(FRAMES, frames=True), expected.ravel())
    assert_array_equal(read(FRAMES.replace("SF", "time"), frames=True), expected.ravel())
    assert_array_equal(read("-1;-2;\n-3;-4;\n-5;-6;\n", frames=True), -np.arange(1, 7))
    with pytest.raises(ValueError, match="several numbers for each frame"):
        read("-80\n-81\n", frames=True)


def test_read_measured_frames_match_flattened_trace(data_directory):
    trace = read_trace(data_directory / "insectt-periodic-frames.csv", frames=True)
    assert len(trace) == 75_400
    assert_array_equal(trace.dropna(), np.loadtxt(data_directory / "insectt-periodic.txt"))


def test_read_coarse_timestamps_preserve_durations(read):
    levels = np.round(10 * np.sin(np.arange(3, 205) * 0.7) - 80, 1)
    coarse = "\n".join(f"{k // 10},{level}" for k, level in enumerate(levels, 3))
    assert_allclose(
        link_durations(read(f"time,rssi\n{coarse}"), -82).time, link_durations(levels, -82, 10).time
    )


@pytest.mark.parametrize("row", [2**18 - 1, 2**18])
def test_read_validates_rows_at_chunk_boundary(read, row):
    lines = ["a;-80,5"] * (2**18 + 9)
    lines[row] = "a;NA "
    assert_array_equal(np.unique(read("\n".join(lines))), [-80.5, np.nan])
    lines[row] = "a;-80;5"
    with pytest.raises(ValueError, match=f"line {row + 1} has more"):
        read("\n".join(lines))


@pytest.mark.parametrize("rows", [(1000, 3000), (1000, 1001), (3990,), (2,)])
def test_read_unterminated_quote_names_line(read, rows):
    lines = [f"{k},-80,{chr(34) * (k in rows)}a note of some length to fill" for k in range(4000)]
    with pytest.raises(ValueError, match=f"line {rows[0] + 2} has an unterminated quote"):
        read("\n".join(["t,rssi,note", *lines]))


def test_read_quoted_cell_spans_lines(read):
    assert_array_equal(read('t,rssi,note\n0,-80,\n1,-81,"a\nb"\n2,-82,5" mast\n'), [-80, -81, -82])


CONSOLE = "---Cell---|--DL--\n pci  rsrp | mcs snr\n" + "   1   -91 |  10   9\n" * 4


def test_read_mismatched_header_names_cause(read):
    assert_array_equal(read(CONSOLE, "rsrp"), [-91] * 4)
    with pytest.raises(ValueError, match=r"line 7 is a repeated header.*DataFrame"):
        read(CONSOLE * 2, "rsrp")
    with pytest.raises(ValueError, match="line 5 is a repeated header"):
        read("t,rssi\n0,-80\n1,-81\n2,-82\n" * 2)
    with pytest.raises(ValueError, match=r"2 names over 3 columns.*DataFrame"):
        read("step level\n0 -80 0\n1 -81 0\n2 -82 0\n", "level")
