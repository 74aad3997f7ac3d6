import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy.io import savemat

from sksurvurc.traces import read_trace
from sksurvurc.traces._io import _table

LEVELS = np.array([-80.5, np.nan, -79.25, -90])
SECONDS = np.array([0, 0.5, 1, 9])
TIMESTAMPS = pd.Timestamp("2024-03-04", tz="Europe/Vienna") + pd.to_timedelta(SECONDS, "s")


@pytest.fixture
def read(tmp_path):
    def write_and_read(content, *args, **options):
        if isinstance(content, dict):
            savemat(path := tmp_path / "trace.MAT", content, appendmat=False, do_compression=True)
        elif isinstance(content, pd.DataFrame):
            pytest.importorskip("pyarrow")
            content.to_parquet(path := tmp_path / "trace.parquet")
        else:
            np.save(path := tmp_path / "trace.npy", content)
        return read_trace(path, *args, **options)

    return write_and_read


@pytest.mark.parametrize(
    "content",
    [
        LEVELS,
        LEVELS[None],
        LEVELS[:, None].astype(">f4"),
        LEVELS.astype(np.float16),
        {"rss": LEVELS, "fs": 1000, "note": "corridor"},
        {"log": {"rss": LEVELS[:, None], "fs": 1000}},
        pd.DataFrame({"cell": list("abab"), "rss": LEVELS}, index=[3, 5, 8, 9]),
        pd.DataFrame({"rss": pd.array(LEVELS, "Float32")}),
        pd.DataFrame({"rss": ["-80.5", "-", "-79.25", "-90"]}),
    ],
)
def test_read_series_is_format_independent(read, content):
    assert_array_equal(read(content), LEVELS)


@pytest.mark.parametrize(
    "content",
    [
        np.rec.fromarrays([SECONDS, LEVELS, LEVELS + 1], names="t,RSS,snr"),
        {"time_ms": 1000 * SECONDS, "RSS": LEVELS, "channels": [1, 6, 11]},
        pd.DataFrame({"RSS": LEVELS}, TIMESTAMPS),
        pd.DataFrame({"when": TIMESTAMPS - TIMESTAMPS[0], "RSS": LEVELS}),
        pd.DataFrame({"when": TIMESTAMPS.strftime("%Y-%m-%d %H:%M:%S.%f"), "RSS": LEVELS}),
    ],
)
def test_read_timestamps_become_index(read, content):
    trace = read(content, "rss")
    assert_array_equal([trace, trace.index.total_seconds()], [LEVELS, SECONDS])


def test_read_matrix_as_column_or_frames(read):
    matrix = np.column_stack([SECONDS, LEVELS])
    assert_array_equal(read(matrix, time_column=0).index.total_seconds(), SECONDS)
    assert_array_equal(read({"m": matrix}, 1), LEVELS)
    assert_array_equal(read({"m": LEVELS.reshape(2, 2)}, frames=True), LEVELS)
    assert_array_equal(read({"m": LEVELS.reshape(2, 2), "x": [1, 2, 3]}, "m", frames=True), LEVELS)


def test_read_duplicate_field_names_use_struct_prefix(read):
    content = {"a": {"rss": LEVELS}, "b": {"rss": [-1, -2]}}
    assert_array_equal(read(content, "a.rss"), LEVELS)
    with pytest.raises(ValueError, match=r"'a\.rss', 'b\.rss'"):
        read(content, "rss")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (np.ones((4, 2)), "2 columns are numeric"),
        (np.ones((2, 2, 2)), "shape"),
        (np.array([]), "no samples"),
        (np.array([{"level": 1}]), "Python objects"),
        (np.array([-80, 127, -81], np.int8), "'127' in row 2 looks like"),
        (LEVELS * 1j, "is complex"),
        ({"a": LEVELS, "b": LEVELS}, "'a', 'b'. Pass one as column"),
        ({"a": LEVELS, "b": [1, 2]}, "differ in length: 'a', 'b'"),
        ({"fs": 1000}, "no numeric series"),
        ({"t": 739_000 + SECONDS / 86400, "rss": LEVELS}, "Pass time_unit"),
    ],
)
def test_read_ambiguous_or_invalid_data_raises(read, content, message):
    with pytest.raises(ValueError, match=message):
        read(content)


@pytest.mark.parametrize("content", [LEVELS, {"rss": LEVELS}, pd.DataFrame({"rss": LEVELS})])
def test_read_truncated_or_oversized_file_raises(read, content, tmp_path, monkeypatch):
    read(content)
    [path] = tmp_path.iterdir()
    file_bytes = path.read_bytes()
    for length in 0, 20, len(file_bytes) - 9:
        path.write_bytes(file_bytes[:length])
        with pytest.raises(ValueError, match="Cannot read"):
            read_trace(path)
    monkeypatch.setattr(_table, "MAX_VALUES", 3)
    with pytest.raises(ValueError, match="limit of 3 values"):
        read(content)
