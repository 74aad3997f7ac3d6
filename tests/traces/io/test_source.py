import bz2
import gzip
import io
import json
import lzma
import struct
import subprocess
import sys
import zipfile
from compression import zstd

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from pandas.testing import assert_frame_equal, assert_series_equal
from scipy.io import savemat

from sksurvurc.traces import read_trace, read_traces
from sksurvurc.traces._io import _table

LOG = pd.DataFrame({"time": [0, 0.5, 1, 9], "rssi": [-80.5, np.nan, -79.25, -90], "pci": 7})
CSV = LOG.to_csv(index=False).encode()
JSON_LINES = LOG.to_json(orient="records", lines=True).encode()


def build_zip(*contents, method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", method) as archive:
        archive.writestr("__MACOSX/._0.csv", b"\0")
        for k, content in enumerate(contents):
            archive.writestr(f"logs/{k}.csv", content)
    return buffer.getvalue()


COMPRESSORS = {
    ".gz": gzip.compress,
    ".bz2": bz2.compress,
    ".xz": lzma.compress,
    ".zst": zstd.compress,
    ".ZIP": build_zip,
}


def assert_matches_log(trace):
    assert trace.name == "rssi"
    assert_array_equal([trace.index.total_seconds(), trace], [LOG.time, LOG.rssi])


@pytest.mark.parametrize("suffix", COMPRESSORS)
@pytest.mark.parametrize("content", [CSV, JSON_LINES])
def test_read_compressed_text(read, suffix, content):
    assert_matches_log(read(COMPRESSORS[suffix](content), "rssi", name=f"log{suffix}"))


@pytest.mark.parametrize("suffix", COMPRESSORS)
def test_read_corrupt_or_oversized_archive_raises(read, suffix, monkeypatch):
    compressed = COMPRESSORS[suffix](b"-80\n" * 10_000)
    for corrupt in compressed[:-9], b"-80\n":
        with pytest.raises(ValueError, match="invalid or truncated"):
            read(corrupt, name=f"log{suffix}")
    monkeypatch.setattr(_table, "MAX_BYTES", 10 * len(compressed))
    with pytest.raises(ValueError, match="the limit"):
        read(compressed, name=f"log{suffix}")


def test_read_multi_file_archive_lists_members(read):
    with pytest.raises(ValueError, match=r"2 files, not one: 'logs/0\.csv', 'logs/1\.csv'"):
        read(build_zip(CSV, CSV), name="log.zip")


def test_read_json_array_nested_and_invalid(read):
    assert_matches_log(read(LOG.to_json(orient="records", indent=1), "rssi"))
    nested = [{"time": t, "radio": {"rssi": -80 - t}} for t in range(3)]
    assert_array_equal(read("\n".join(map(json.dumps, nested)), "radio.rssi"), [-80, -81, -82])
    with pytest.raises(ValueError, match="line 4 is invalid JSON"):
        read(JSON_LINES[:-5], "rssi")


@pytest.mark.parametrize("min_byte", [0, 1])
def test_read_binary_file_names_formats(read, min_byte):
    content = np.random.default_rng(0).integers(min_byte, 256, 512, np.uint8).tobytes()
    with pytest.raises(ValueError, match=r"it is binary.*\.parquet.*DataFrame") as error:
        read(content, name="iq.cf32")
    assert "\\x" not in str(error.value)


def test_read_data_frame_matches_file_and_copies():
    frame = LOG.copy()
    trace = read_trace(frame, "rssi")
    assert_matches_log(trace)
    assert_series_equal(read_trace(trace), trace)
    assert_matches_log(read_trace(frame.set_index(["pci", "time"]), "rssi"))
    read_trace(frame, "rssi", missing_values=[-90])
    trace.iloc[:] = 0
    assert_frame_equal(frame, LOG)


def test_read_data_frame_label_precedes_position():
    assert read_trace(pd.DataFrame({1: [-70], 2: [-80], 5: [-90]}), 2).tolist() == [-80]


def build_workbook(**sheets):
    workbook = pytest.importorskip("openpyxl").Workbook()
    for name, rows in sheets.items():
        sheet = workbook.create_sheet(name)
        for row in rows:
            sheet.append(row)
    workbook.save(buffer := io.BytesIO())
    return buffer.getvalue()


def test_read_workbook_matches_csv(read, monkeypatch):
    timestamps = pd.Timestamp("2024-03-04 23:59:59") + pd.to_timedelta(LOG.time, "s")
    levels = [-80.5, None, -79.25, -90]
    rows = [["Drive 3"], [], ["when", "rssi"], *zip(timestamps, levels, strict=True)]
    assert_matches_log(read(build_workbook(notes=[["By tram"]], log=rows), name="a.xlsx"))
    split_rows = [
        ["day", "at", "rssi"],
        *zip(timestamps.dt.date, timestamps.dt.time, levels, strict=True),
    ]
    assert_matches_log(read(build_workbook(log=split_rows), name="a.xlsx"))
    with pytest.raises(ValueError, match="'#DIV/0!' in line 8"):
        read(build_workbook(log=[*rows, [timestamps[3], "#DIV/0!"]]), name="a.xlsx")
    with pytest.raises(ValueError, match="2 numeric sheets, not one: 'a', 'b'"):
        read(build_workbook(a=rows, b=rows), name="a.xlsx")
    for corrupt in build_workbook(a=rows)[:-9], build_zip(CSV):
        with pytest.raises(ValueError, match="invalid or truncated Excel"):
            read(corrupt, name="a.xlsx")
    large = build_workbook(a=[[-80]] * 2000)
    monkeypatch.setattr(_table, "MAX_BYTES", len(large))
    with pytest.raises(ValueError, match="the limit"):
        read(large, name="a.xlsx")


TIMESTAMPS = pd.Series(
    pd.to_datetime(["2024-03-04 23:59:59", "2024-03-05", "2024-03-07"], format="mixed")
)


@pytest.mark.parametrize(
    "time",
    [
        TIMESTAMPS.dt.time,
        TIMESTAMPS.dt.strftime("%H:%M:%S"),
        TIMESTAMPS - TIMESTAMPS.dt.normalize(),
    ],
)
@pytest.mark.parametrize("date", [TIMESTAMPS.dt.normalize(), TIMESTAMPS.dt.date])
def test_read_parquet_index_and_dates(tmp_path, date, time):
    pytest.importorskip("pyarrow")
    log = pd.DataFrame({"cell": "a", "date": date, "time": time, "rssi": -70})
    log.set_index(["cell", "time"]).to_parquet(tmp_path / "a.parquet")
    assert_array_equal(read_trace(tmp_path / "a.parquet").index, TIMESTAMPS - TIMESTAMPS[0])


def test_read_parquet_directory(tmp_path):
    pytest.importorskip("pyarrow")
    with pytest.raises(ValueError, match=r"directory contains no \.parquet"):
        read_trace(tmp_path)
    (tmp_path / "parts").mkdir()
    (tmp_path / "parts" / "_SUCCESS").touch()
    for k in range(4):
        LOG[k : k + 1].set_index("time").to_parquet(tmp_path / "parts" / f"part.{8 + k}.parquet")
    assert_matches_log(read_trace(tmp_path / "parts", "rssi"))
    pd.concat([LOG, LOG.assign(pci=8)]).to_parquet(tmp_path / "cells", partition_cols=["pci"])
    assert_matches_log(read_trace(tmp_path / "cells", where={"pci": 8}))


def pack_matlab_element(kind, content):
    return struct.pack("<II", kind, len(content)) + content + bytes(-len(content) % 8)


def pack_matlab_string(name):
    """Pack a string as MATLAB does: an opaque object that points into the workspace."""
    pointer = [(6, struct.pack("<II", 13, 0)), (5, struct.pack("<ii", 6, 1)), (1, b"")]
    pointer += [(6, struct.pack("<6I", 0xDD000000, 2, 1, 1, 1, 1))]
    parts = [(6, struct.pack("<II", 17, 0)), (1, name), (1, b"MCOS"), (1, b"string")]
    parts += [(14, b"".join(pack_matlab_element(*part) for part in pointer))]
    return pack_matlab_element(14, b"".join(pack_matlab_element(*part) for part in parts))


def build_matlab_file(variables):
    savemat(buffer := io.BytesIO(), variables, do_compression=True)
    return buffer.getvalue()


def test_read_matlab_skips_strings(read):
    content = build_matlab_file({name: LOG[name].to_numpy() for name in ("time", "rssi")})
    assert_matches_log(
        read(content + pack_matlab_string(b"a") + pack_matlab_string(b"b"), name="a.mat")
    )


def test_read_oversized_matlab_struct_raises(read, monkeypatch):
    monkeypatch.setattr(_table, "MAX_VALUES", 1000)
    with pytest.raises(ValueError, match="limit of 1,000 values"):
        read(build_matlab_file({"log": {"rss": np.arange(2000.0)}})[:-99], name="a.mat")


def test_read_wide_matlab_matrix_error_is_short(read):
    with pytest.raises(ValueError, match=r"3,000 columns match 'rss'.*frames=True") as error:
        read(build_matlab_file({"rss": np.ones((3, 3000))}), "rss", name="a.mat")
    assert len(str(error.value)) < 400


def test_read_matlab_73(tmp_path, monkeypatch):
    h5py = pytest.importorskip("h5py")
    path = tmp_path / "a.mat"
    variables = {
        "log/time": (LOG[["time"]].T, "double"),
        "log/rssi": (LOG[["rssi"]], "double"),
        "frames": (-np.arange(1, 7).reshape(2, 3).T, "int64"),
        "note": ([[104, 105, 106, 107]], "char"),
        "#refs#/a": ([[1, 2, 3]], "double"),
    }
    with h5py.File(path, "w", userblock_size=512) as file:
        for name, (values, kind) in variables.items():
            file.create_dataset(name, data=values).attrs["MATLAB_class"] = np.bytes_(kind)
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM")
    assert_matches_log(read_trace(path, "rssi"))
    assert_array_equal(read_trace(path, "frames", frames=True), -np.arange(1, 7))
    with pytest.raises(ValueError, match=r"differ in length: 'frames', 'rssi', 'time'\."):
        read_trace(path)
    monkeypatch.setattr(_table, "MAX_VALUES", 13)
    with pytest.raises(ValueError, match="the limit"):
        read_trace(path, "rssi")


@pytest.mark.parametrize(
    ("name", "package", "extra"),
    [("a.xlsx", "openpyxl", "excel"), ("a.mat", "h5py", "matlab"), ("a.pq", "pyarrow", "parquet")],
)
def test_read_missing_extra_names_install_command(read, monkeypatch, name, package, extra):
    monkeypatch.setitem(sys.modules, package, None)
    with pytest.raises(ImportError, match=rf"\[{extra}\]"):
        read(b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM", name=name)


def test_read_corrupt_zstd_zip_names_file(read):
    archive = bytearray(build_zip(CSV, method=zipfile.ZIP_ZSTANDARD))
    assert_matches_log(read(bytes(archive), "rssi", name="log.zip"))
    archive[archive.rindex(zstd.compress(b"")[:4])] ^= 0xFF
    with pytest.raises(ValueError, match=r"log\.zip': invalid or truncated"):
        read(bytes(archive), name="log.zip")


def test_read_cp1252_requires_encoding(read, tmp_path):
    content = "time (µs),node,rssi\n0,Tör,-70\n1,Tür,-90\n2,Tör,-71\n".encode("cp1252")
    with pytest.raises(ValueError, match=r"line 1 contains the byte 0xb5.*pass encoding"):
        read(content)
    traces = read_traces(tmp_path / "trace.csv", by="node", encoding="cp1252")
    assert list(traces) == ["Tör", "Tür"]
    assert traces["Tör"].index[1] == pd.Timedelta(2, "us")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be"])
def test_read_byte_order_mark_preserves_first_sample(read, encoding):
    content = "\ufeff-80\n-81\n-82\n".encode(encoding)
    assert read(content, encoding=encoding).tolist() == [-80, -81, -82]


def test_read_workbook_with_csv_extension_names_cause(read):
    with pytest.raises(ValueError, match=r"not text.*extension selects the format") as error:
        read(build_workbook(log=[[-80], [-81]]), name="log.csv")
    assert "utf-16" not in str(error.value)


def test_read_json_late_nested_key(read):
    records = [{"time": k} | ({"radio": {"rssi": -80}} if k >= 1500 else {}) for k in range(1502)]
    trace = read("\n".join(map(json.dumps, records)), "radio.rssi")
    assert_array_equal(trace, [np.nan] * 1500 + [-80] * 2)


READ_WITH_MEMORY_LIMIT = """
import resource, sys, pandas
from sksurvurc.traces import read_trace
page_count = int(open("/proc/self/statm").read().split()[0])
resource.setrlimit(resource.RLIMIT_AS, (page_count * resource.getpagesize() + 200 * 2**20,) * 2)
sys.modules["sksurvurc.traces._io._table"].MAX_BYTES = 2**26
pandas.read_csv = None  # The error must precede parsing.
read_trace(sys.argv[1])
"""


@pytest.mark.skipif(sys.platform != "linux", reason="Requires RLIMIT_AS and /proc.")
def test_read_insufficient_memory_fails_before_parsing(tmp_path):
    path = tmp_path / "log.gz"
    path.write_bytes(gzip.compress(b"-80\n" * (2**24 - 1), 1))
    command = [sys.executable, "-c", READ_WITH_MEMORY_LIMIT, path]
    assert b"memory limit exceeded" in subprocess.run(command, capture_output=True).stderr
