import json
import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from matplotlib.image import imread
from numpy.testing import assert_allclose, assert_array_equal
from typer.testing import CliRunner

from sksurvurc import FBLResourceAllocator
from sksurvurc.allocation import LinkAdapter, close_loop
from sksurvurc.blocklength import channel_uses, error_probability
from sksurvurc.cli import app
from sksurvurc.datasets import make_interference, make_sinr_db
from sksurvurc.nr import NRCode
from sksurvurc.traces import make_windows

POWER = make_interference(6016, "fast", random_state=0)
LEVELS_DBM = 10 * np.log10(POWER) - 90
ALLOCATE = "allocate a.npy --signal -70 --noise -90 --target 0.01 --window 16"


@pytest.fixture(autouse=True)
def trace_file(run):
    np.save("a.npy", LEVELS_DBM)


def test_results_match_predict_online(run):
    X, y = make_windows(POWER, 16)
    allocator = FBLResourceAllocator(payload_bits=80, target_error=0.01).fit(X[:3000], y[:3000])
    error, uses, genie = allocator.evaluate(X[3000:], y[3000:], online=True)
    result = run.json(f"{ALLOCATE} --bits 80 --output uses.csv --plot p.png")
    metrics = [result[name] for name in ("achieved_error", "channel_uses", "genie_channel_uses")]
    assert_allclose(metrics, [error, uses, genie], rtol=1e-6)
    assert list(result["baselines"]) == ["IIR", "Markov", "OLLA", "genie"]
    assert result["can_check"]
    assert not result["notes"]
    slots = pd.read_csv("uses.csv")
    assert_array_equal(slots.slot, range(3016, 6016))
    assert_array_equal(slots.channel_uses, allocator.predict_online(X[3000:], y[3000:]))
    assert imread("p.png").std() > 0
    assert sorted(os.listdir()) == ["a.npy", "p.png", "uses.csv"]
    assert f"{uses:.1f}" in run(f"{ALLOCATE} --bits 80")


def test_default_noise_is_negligible_in_any_unit(run):
    result = run.json("allocate a.npy --signal -70")
    genie = np.ceil(channel_uses(100 / POWER[-result["n_test_slots"] :], 50, 1e-5))
    assert result["genie_channel_uses"] == pytest.approx(genie.mean(), rel=1e-3)
    np.save("a.npy", POWER * 1e-12)
    in_watts = run.json("allocate a.npy --signal -70 --unit W")
    assert in_watts["channel_uses"] == pytest.approx(result["channel_uses"])


def test_allocation_continues_after_missing_sample_and_gap(run):
    table = pd.DataFrame({"time": np.arange(6016.0), "level": LEVELS_DBM})
    table.loc[4000, "level"] = np.nan
    table.loc[5000:, "time"] = table.time + 50
    table.to_csv("a.csv", index=False)
    result = run.json(f"{ALLOCATE.replace('npy', 'csv')} --time-unit s --output uses.csv")
    slots = pd.read_csv("uses.csv")
    assert {*range(slots.slot[0], 6016)} - {*slots.slot} == {4000}
    assert result["n_slots_skipped"] == 16 + 1
    assert_array_equal(slots.time_s, table.time[slots.slot])
    genie = np.ceil(channel_uses(100 / (1 + POWER[slots.slot]), 50, 0.01))
    assert_array_equal(slots.genie_channel_uses, genie)


@pytest.mark.parametrize("name", ["SINR(dB)", "ul_snr", "ssRsrp", "CQI"])
def test_non_interference_column_requires_holds(run, name):
    pd.DataFrame({name: np.arange(100) % 5 + 5}).to_csv("a.csv", index=False)
    for options in "", "--signal -70":
        assert "--holds" in run.error(f"allocate a.csv {options}")
    assert run.json("allocate a.csv --holds interference --unit dBm --signal 20")


def test_sinr_log_channel_uses(run):
    sinr = 100 / (1 + POWER)
    pd.DataFrame({"sinr": 10 * np.log10(sinr)}).to_csv("a.csv", index=False)
    result = run.json("allocate a.csv --holds sinr --target 0.01 --output uses.csv")
    slots = pd.read_csv("uses.csv")
    assert_array_equal(slots.genie_channel_uses, np.ceil(channel_uses(sinr[slots.slot], 50, 0.01)))
    error = error_probability(sinr[slots.slot], slots.channel_uses, 50).mean()
    assert result["achieved_error"] == pytest.approx(error)
    assert error < 0.012
    assert result["uses_over_genie"] < 1.1


def test_cqi_log_uses_interval_midpoints(run):
    code = NRCode()
    cqi = code.db_to_cqi(10 * np.log10(20 / (1 + POWER)))
    pd.DataFrame({"cqi": cqi.astype(int)}).to_csv("a.csv", index=False)
    assert "cannot show the true error" in run("allocate a.csv --holds cqi --output uses.csv")
    slots = pd.read_csv("uses.csv")
    genie = np.ceil(channel_uses(10 ** (code.cqi_to_db(cqi[slots.slot]) / 10), 50, 1e-5))
    assert_array_equal(slots.genie_channel_uses, genie)
    assert "--holds cqi" in run.error("allocate a.csv --holds sinr")


def test_by_creates_one_run_per_link(run):
    levels = np.column_stack([LEVELS_DBM[:3000], LEVELS_DBM[3000:6000] + 10])
    table = {"time_ms": np.arange(6000) // 2, "rnti": [1, 2] * 3000, "level": levels.ravel()}
    pd.DataFrame(table).to_csv("a.csv", index=False)
    run(f"{ALLOCATE.replace('npy', 'csv')} --column level --by rnti --output uses.csv")
    slots = pd.read_csv("uses.csv")
    assert slots.groupby("run").slot.agg(["min", "max"]).to_numpy().tolist() == [[1508, 2999]] * 2
    assert_allclose(slots.time_s, slots.slot / 1000)
    sinr = 100 / (1 + 10 ** (levels[slots.slot, slots.run] / 10 + 9))
    assert_array_equal(slots.genie_channel_uses, np.ceil(channel_uses(sinr, 50, 0.01)))


def test_max_uses_applies_to_baselines_and_warns_if_infeasible(run):
    result = run.json(f"{ALLOCATE} --max-uses 15")
    assert max(row["peak_load"] for row in [result, *result["baselines"].values()]) == 15
    error_floor = error_probability(100 / (1 + POWER[3016:]), 15, 50).mean()
    assert "out of reach: even with 15 channel uses" in result["notes"][0]
    assert f"{error_floor:.2g}" in result["notes"][0]


def test_retransmissions_match_predict_online(run):
    X, y = make_windows(POWER, 16)
    allocator = FBLResourceAllocator(target_error=0.01, feedback_delay=2, max_attempts=2)
    report = allocator.fit(X[:3000], y[:3000]).evaluate(X[3000:], y[3000:], online=True)
    command = f"{ALLOCATE} --delay 2 --attempts 2"
    result = run.json(f"{command} --output uses.csv")
    uses = pd.read_csv("uses.csv")[["channel_uses", "channel_uses_2"]]
    assert_array_equal(uses, allocator.predict_online(X[3000:], y[3000:])[:-3])
    for name in "achieved_error", "first_attempt_error", "peak_load":
        assert result[name] == pytest.approx(getattr(report, name))
    assert result["latency_shares"]["4"] == pytest.approx(report.latency_shares[4])
    output = run(command)
    assert "one-shot genie" in output
    assert "Arrive in 4 slots" in output


def test_follow_matches_stream(run):
    allocator = FBLResourceAllocator(target_error=0.01).fit(*make_windows(POWER, 16))
    stream = allocator.stream(POWER)
    expected = [stream.step(power) for power in (10.0, np.nan, np.nan, 100.0)]
    feed_result = CliRunner().invoke(app, f"{ALLOCATE} --follow", input="-80\nx\n127\n-70\n")
    assert list(map(int, feed_result.stdout.splitlines())) == expected
    assert feed_result.stderr.count("counts as a missing sample") == 2
    feed_result = CliRunner().invoke(app, f"{ALLOCATE} --follow --json --attempts 2", input="-80\n")
    assert list(json.loads(feed_result.stdout)) == ["channel_uses", "channel_uses_2", "unmet"]


def test_follow_sinr_tracks_genie(run):
    np.save("a.npy", 20 - 10 * np.log10(1 + POWER))
    command = "allocate a.npy --holds sinr --target 0.01 --follow"
    uses = CliRunner().invoke(app, command, input="8\n" * 30 + "16\n" * 30).stdout.split()
    genie = channel_uses(10 ** np.array([0.8, 1.6]), 50, 0.01)
    assert_allclose([int(uses[29]), int(uses[59])], genie, rtol=0.25)


@pytest.mark.parametrize(
    ("levels", "note"),
    [(LEVELS_DBM, "1,000,000 test slots"), (np.rint(LEVELS_DBM), "steps of 1 dB")],
)
def test_unverifiable_target_note(run, levels, note):
    np.save("a.npy", levels)
    assert note in run("allocate a.npy --signal -70")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--output a.npy", "writes CSV"),
        ("--output soft.csv", "is an input"),
        ("--plot hard.png", "is an input"),
        ("--output twin.csv --plot x.png", "different files"),
        ("--output absent/x.csv", "No such file or directory: 'absent/x.csv'"),
        ("--output .", "not a regular file"),
        ("--plot x.doc", "--plot must end in"),
        ("--output x.csv --window 7000", "too short"),
        ("--target 1", "--target must lie"),
        ("--signal nan", "--signal must be finite"),
        ("--holds sinr", "not allowed with --holds sinr"),
        ("--attempts 5 --output x.csv", "--attempts must be at most 4"),
        ("--follow --output x.csv", "not allowed with --follow"),
    ],
)
def test_error_preserves_files(run, options, message):
    Path("soft.csv").symlink_to("a.npy")
    Path("hard.png").hardlink_to("a.npy")
    Path("twin.csv").symlink_to("x.png")
    signal = "" if "--signal" in options else "--signal -70"
    assert message in run.error(f"allocate a.npy {signal} {options}")
    assert sorted(os.listdir()) == ["a.npy", "hard.png", "soft.csv", "twin.csv"]
    assert_array_equal(np.load("a.npy"), LEVELS_DBM)


def test_write_failure_preserves_existing_outputs(run, monkeypatch):
    def raise_disk_full(figure, path):
        path.write_text("half")
        raise OSError(28, "No space left on device")

    Path("uses.csv").write_text("previous")
    monkeypatch.setattr(Figure, "savefig", raise_disk_full)
    assert "No space" in run.error(f"{ALLOCATE} --output uses.csv --plot p.png")
    assert sorted(os.listdir()) == ["a.npy", "uses.csv"]
    assert Path("uses.csv").read_text() == "previous"


@pytest.mark.parametrize("command", ["", "link", "allocate", "reproduce", "demo"])
def test_help_shows_example(run, command):
    assert f"Example: sksurvurc {command}" in run(f"{command} --help")


NR = "allocate a.csv --nr --bits 256 --target 0.01 --delay 3 --window 16"
SINR_DB = make_sinr_db(4016, "factory", random_state=0)


def test_nr_matches_close_loop(run):
    code = NRCode(symbols=7)
    pd.DataFrame({"sinr": SINR_DB}).to_csv("a.csv", index=False)
    result = run.json(f"{NR} --holds sinr --symbols 7 --scs 15 --output grants.csv")
    slots = pd.read_csv("grants.csv")
    adapter = LinkAdapter(code, 256, 0.01, 3).fit(*make_windows(SINR_DB[:2016], 16))
    expected = close_loop(adapter, SINR_DB[2000:], random_state=0).slots
    assert_array_equal(slots[["mcs", "prbs"]], expected[["mcs", "prbs"]])
    errors = code.error_probability(10 ** (SINR_DB[slots.slot] / 10), slots.mcs, slots.prbs)
    assert result["achieved_error"] == pytest.approx(errors.mean())
    assert result["prbs"] == pytest.approx(slots.prbs.mean())
    assert result["prbs"] == pytest.approx(sum(g["prbs"] * g["share"] for g in result["grants"]))
    assert result["latency_ms"] == [0.5]
    assert list(result["baselines"]) == ["OLLA", "genie"]
    assert any("cannot show the true error" in note for note in result["notes"])


def test_nr_cqi_with_missing_reports_and_retransmissions(run):
    cqi = np.where(np.arange(4016) % 30, NRCode().db_to_cqi(SINR_DB), np.nan)
    pd.DataFrame({"time_ms": np.arange(4016), "cqi": cqi}).to_csv("a.csv", index=False)
    output = run(f"{NR} --holds cqi --attempts 2 --max-uses 720 --output grants.csv --plot p.png")
    for phrase in "Arrive in 0.714 ms", "one-shot genie", "CQI cannot show", "1 ms apart":
        assert phrase in output
    assert pd.read_csv("grants.csv")[["prbs", "prbs_2"]].max(axis=None) <= 20


def test_follow_cqi_returns_grants(run):
    pd.DataFrame({"cqi": NRCode().db_to_cqi(SINR_DB)}).to_csv("a.csv", index=False)
    lines = "2\n" * 20 + "16\n" + "14\n" * 20
    feed_result = CliRunner().invoke(app, f"{NR} --holds cqi --follow --json", input=lines)
    grants = list(map(json.loads, feed_result.stdout.splitlines()))
    assert grants[19]["prbs"] > grants[40]["prbs"]
    assert grants[19]["mcs"] < grants[40]["mcs"]
    assert "Line 21" in feed_result.stderr
    assert "no acknowledgements" in feed_result.stderr


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--nr", "--holds sinr"),
        ("--holds sinr --scs 60", "require --nr"),
        ("--holds sinr --nr --scs 20", "--scs must be one of"),
        ("--holds sinr --nr --attempts 5", "--attempts must be at most 4"),
        ("--holds sinr --nr --bits 9000", "--bits is 9000"),
        ("--holds sinr --nr --symbols 15", "--symbols"),
        ("--holds sinr --nr --max-prbs 0", "--max-prbs"),
        ("--holds sinr --nr --attempts 2 --follow", "--attempts is not allowed"),
        ("--holds cqi", "0 to 15"),
    ],
)
def test_nr_invalid_options_raise(run, options, message):
    pd.DataFrame({"sinr": SINR_DB[:200]}).to_csv("a.csv", index=False)
    assert message in run.error(f"allocate a.csv {options}")


def test_fractional_cqi_interpolates_sinr(run):
    cqi = np.random.default_rng(0).integers(6, 9, 400)
    pd.DataFrame({"cqi": cqi + 0.25}).to_csv("a.csv", index=False)
    run("allocate a.csv --holds cqi --output uses.csv")
    slots = pd.read_csv("uses.csv")
    sinr_db = 0.75 * NRCode().cqi_to_db(cqi) + 0.25 * NRCode().cqi_to_db(cqi + 1)
    expected = np.ceil(channel_uses(10 ** (sinr_db[slots.slot] / 10), 50, 1e-5))
    assert_array_equal(slots.genie_channel_uses, expected)


def test_output_names_mcs_and_cqi_tables(run):
    pd.DataFrame({"cqi": np.arange(400) % 3 + 7}).to_csv("a.csv", index=False)
    assert "MCS table 3 and CQI table 3" in run(f"{NR} --holds cqi")
    result = run.json(f"{NR} --holds cqi --mcs-table 2")
    assert (result["mcs_table"], result["cqi_table"]) == (2, 2)
    assert "Using CQI table 1" in run("allocate a.csv --holds cqi --mcs-table 1")
