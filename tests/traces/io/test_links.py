from contextlib import nullcontext

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from pandas.testing import assert_series_equal
from scipy.signal import lfilter

from sksurvurc.traces import read_trace, read_traces

TWO_LINK_CSV = "time_s,rnti,rsrp\n" + "".join(
    f"{k / 10},{17 + k % 2},{-70 - 25 * (k % 2) - k % 3}\n" for k in range(12)
)


def simulate_ar1_levels(rng, sample_count, correlation):
    """Return levels with a standard deviation of 5 dB and this lag-1 correlation."""
    return lfilter(
        [5 * np.sqrt(1 - correlation**2)], [1, -correlation], rng.normal(size=sample_count)
    )


def simulate_interleaved_levels(rng, order, mean_range_db, correlation):
    levels = np.empty(len(order))
    for link in np.unique(order):
        mean = -75 + mean_range_db * np.sin(2.4 * link)
        levels[order == link] = mean + simulate_ar1_levels(rng, np.sum(order == link), correlation)
    return levels.round()


ORDERS = {
    "round robin": lambda rng, link_count: np.arange(3000) % link_count,
    "round robin with losses": lambda rng, link_count: (np.arange(3000) % link_count)[
        rng.random(3000) > 0.1
    ],
    "bursts": lambda rng, link_count: np.arange(3000) // 4 % link_count,
    "random": lambda rng, link_count: rng.integers(link_count, size=3000),
}


@pytest.mark.parametrize("order", ORDERS)
@pytest.mark.parametrize("link_count", [2, 12])
@pytest.mark.parametrize(("mean_range_db", "correlation"), [(25, 0), (0, 0.9)])
def test_read_trace_detects_links_from_levels(order, link_count, mean_range_db, correlation):
    rng = np.random.default_rng(0)
    links = ORDERS[order](rng, link_count)
    log = pd.DataFrame(
        {"x": links, "level": simulate_interleaved_levels(rng, links, mean_range_db, correlation)}
    )
    with pytest.raises(ValueError, match=f"column 'x' identifies {link_count} links.*by='x'"):
        read_trace(log, "level")
    for link, trace in read_traces(log, by="x").items():
        assert_array_equal(trace, log.level[links == link])


@pytest.mark.parametrize(
    ("name", "keys"),
    [
        ("RNTI", [70, 71]),
        ("srcNodeId", [1, 2]),
        ("cell_id", [1, 2]),
        ("x", ["02:00:00:00:00:01", "02:00:00:00:00:02"]),
        ("x", ["192.0.2.1", "192.0.2.2"]),
    ],
)
def test_read_trace_detects_links_from_name_or_address(name, keys):
    rng = np.random.default_rng(0)
    log = pd.DataFrame({name: rng.choice(keys, 200), "level": rng.normal(-75, 5, 200)})
    with pytest.raises(ValueError, match=f"column '{name}' identifies 2 links"):
        read_trace(log, "level")
    [trace] = read_traces(log, "level", by=[]).values()
    assert_array_equal(trace, log.level)


@pytest.mark.parametrize(
    ("nodes", "is_one_link"),
    [
        (np.arange(2000) % 500 == 9, False),
        (np.arange(2000) // 30 % 2, False),
        ((np.random.default_rng(0).random(2000) < 0.05).cumsum() % 2, True),
    ],
    ids=["stray packets", "polling", "handovers"],
)
def test_read_trace_distinguishes_handover_from_multiple_links(nodes, is_one_link):
    expectation = nullcontext() if is_one_link else pytest.raises(ValueError, match="2 links")
    with expectation:
        assert len(read_trace(pd.DataFrame({"node": nodes, "level": -70}), "level")) == 2000


@pytest.mark.parametrize("block_length", [100, 20_000])
@pytest.mark.parametrize("name", ["ue", "IMSI", "device_id", "DevEUI"])
def test_read_trace_terminal_change_is_not_handover(name, block_length):
    log = pd.DataFrame({name: np.arange(40_000) // block_length % 2, "level": -70})
    with pytest.raises(ValueError, match=f"column '{name}' identifies 2 links"):
        read_trace(log, "level")
    assert len(read_trace(log, "level", where={name: 1})) == 20_000
    assert len(read_trace(log.rename(columns={name: "nof_ue"}), "level")) == 40_000


@pytest.mark.parametrize("names", [["4601", "46e1"], ["1.1", "1.10"]])
def test_read_numeric_link_ids_preserve_spelling(read, tmp_path, names):
    text = f"node,rssi\n{names[0]},-70\n{names[1]},-90\n"
    assert read(text, where={"node": names[1]}).tolist() == [-90]
    assert [*read_traces(tmp_path / "trace.csv", by="node")] == names
    with pytest.raises(ValueError, match="where must be a dict"):
        read(text, where="node=1")


def test_read_traces_normalizes_whitespace_in_ids():
    log = pd.DataFrame({"node": ["a b", "a\N{NO-BREAK SPACE}b", " a  b "], "rssi": -70})
    assert [*read_traces(log, by="node")] == ["a b"]


def test_read_trace_detects_late_link():
    rng = np.random.default_rng(0)
    links = np.where(np.arange(100_000) > 90_000, np.arange(100_000) % 2, 0)
    with pytest.raises(ValueError, match="identifies 2 links"):
        read_trace(
            pd.DataFrame({"x": links, "level": simulate_interleaved_levels(rng, links, 25, 0)}),
            "level",
        )


@pytest.mark.parametrize("correlation", [0, 0.5, 0.9, 0.99])
def test_read_trace_link_metrics_are_not_link_ids(correlation):
    rng = np.random.default_rng(0)
    level = simulate_ar1_levels(rng, 3000, correlation) - 75
    quantized = np.clip((level + 90) // 2, 0, 28)
    log = {
        "level": level,
        "mcs": quantized,
        "unnamed grade": quantized,
        "noisy grade": quantized + rng.integers(-1, 2, 3000),
        "modulation": np.where(level > -75, "64QAM", "QPSK"),
        "unrelated": rng.integers(4, size=3000),
        "counter": np.arange(3000) % 10,
        "id": np.arange(3000) % 256,
        "pci": np.arange(3000) // 20 % 3,
        "mac": np.arange(3000) // 300 % 2,
    }
    if correlation > 0.5:
        log["unnamed flag"] = level > -75
    assert_array_equal(read_trace(pd.DataFrame(log), "level"), level)


def test_read_traces_matches_separate_files(read, tmp_path):
    with pytest.raises(ValueError, match=r"'rnti' identifies 2 .*where={'rnti': 17}.*by='rnti'"):
        read(TWO_LINK_CSV, "rsrp")
    traces = read_traces(tmp_path / "trace.csv", by="RNTI")
    assert list(traces) == [17, 18]
    header, *rows = TWO_LINK_CSV.splitlines()
    for k, rnti in enumerate(traces):
        expected = read("\n".join([header, *rows[k::2]]), "rsrp")
        assert_series_equal(traces[rnti], expected)
        for value in rnti, str(rnti), float(rnti), [rnti, 99]:
            assert_series_equal(read(TWO_LINK_CSV, where={"rnti": value}), expected)


def test_read_headerless_links_selected_by_position(read):
    text = "".join(f"Node {'AB'[k % 2]}: {-70 - 25 * (k % 2) - k % 3}\n" for k in range(12))
    with pytest.raises(ValueError, match=r"column 1 identifies 2 links.*by=1"):
        read(text)
    assert_array_equal(read(text, where={1: "B:"}), [-96, -95, -97] * 2)
    sweep = "".join(
        f"2031-05-06, 08:00:0{k // 3}, {868 + k % 3}000000, 16, {(-50, -20, -22)[k % 3] - k / 10}\n"
        for k in range(12)
    )
    with pytest.raises(ValueError, match="column 2 identifies 3 links"):
        read(sweep, 4)


def test_read_traces_by_two_columns():
    rows = np.arange(40)
    log = pd.DataFrame({"sender": rows % 2, "receiver": rows // 2 % 2, "rssi": -60.0 - rows})
    assert list(read_traces(log, "rssi", by="sender")) == [0, 1]
    traces = read_traces(log, by=["sender", "receiver"])
    assert list(traces) == [(0, 0), (1, 0), (0, 1), (1, 1)]
    assert_array_equal(traces[1, 0], log.rssi[1::4])


def test_read_trace_detects_stacked_links():
    log = pd.DataFrame({"t": [*range(5)] * 2, "x": [*"aaaaabbbbb"], "rssi": -60 - np.arange(10)})
    with pytest.raises(ValueError, match="by='x'"):
        read_trace(log)
    assert_array_equal(read_traces(log, by="x")["b"].index.total_seconds(), range(5))


def test_read_where_preserves_line_numbers(read, tmp_path):
    text = "node,rssi\na,-70\nb,broken\n\na,-71\nb,-80\na,oops\n,-72\nb,-81\n"
    with pytest.raises(ValueError, match="'oops' in line 7"):
        read(text, where={"node": "a"})
    with pytest.raises(
        ValueError, match="no row has 'c' in column 'node', which contains 'a', 'b'"
    ):
        read(text, where={"node": "c"})
    with pytest.raises(ValueError, match="line 8 leaves a sample without a link ID"):
        read_traces(tmp_path / "trace.csv", by="node", missing_values=["oops", "broken"])


def test_read_traces_too_many_links_raises():
    with pytest.raises(ValueError, match="the limit of 10,000"):
        read_traces(pd.DataFrame({"n": range(10_001), "rssi": -70}), by="n")


def test_read_traces_by_disables_link_detection():
    rng = np.random.default_rng(0)
    log = pd.DataFrame({"rnti": [11, 12] * 300, "size": rng.choice([40, 90, 160], 600)})
    log["sinr_db"] = 9 * (log["rnti"] - 7) - 10 * np.log10(log["size"])
    traces = read_traces(log, "sinr_db", by="rnti")
    assert_array_equal(list(traces.values()), log["sinr_db"].to_numpy().reshape(-1, 2).T)


@pytest.mark.parametrize("order", list(ORDERS)[:3])
def test_read_trace_rejects_round_robin_links_with_close_means(order):
    rng = np.random.default_rng(0)
    link_ids = ORDERS[order](rng, 2)
    log = pd.DataFrame({"x": link_ids, "level": rng.normal(-75 + 2.5 * link_ids, 5)})
    with pytest.raises(ValueError, match="by='x'"):
        read_trace(log, "level")


@pytest.mark.parametrize("start", [5000, 101_000, 199_000])
def test_read_trace_rejects_briefly_present_link(start):
    node_ids = np.zeros(200_000, int)
    node_ids[start : start + 400 : 2] = 1
    with pytest.raises(ValueError, match="by='node'"):
        read_trace(pd.DataFrame({"node": node_ids, "level": -70}), "level")
