import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from matplotlib.image import imread
from numpy.testing import assert_allclose
from sklearn.base import clone

from sksurvurc import HybridSurvivalEstimator
from sksurvurc.datasets import make_fading, make_level_db
from sksurvurc.metrics import dependability
from sksurvurc.traces import link_durations, link_states

RSS_DB = make_fading(100_000, doppler=10, sample_rate=500, noise_db=-40, random_state=0)
LINK = "link a.npy --threshold -8 --rate 500"


@pytest.fixture(autouse=True)
def trace_file(run):
    np.save("a.npy", RSS_DB)


def test_reliable_duration_is_next_online_prediction(run):
    y = link_durations(RSS_DB, -8, 500)
    model = HybridSurvivalEstimator(0.1, 0.02).fit(y)
    answer = run.json(f"{LINK} --epsilon 0.1 --elapsed 0.02")
    earlier = y[: -answer["n_held_out"]]
    later = y[-answer["n_held_out"] :]
    duration = clone(model).fit(earlier).stream(later).promise()
    lower, upper = model.reliable_duration_interval()
    assert answer["reliable_duration"] == pytest.approx(duration)
    assert answer["fitted_duration"] == pytest.approx(model.reliable_duration())
    assert answer["interval"] == pytest.approx([min(lower, duration), max(upper, duration)])
    assert (answer["n_periods"], answer["n_censored"]) == (len(y), (~y.event).sum())
    assert answer["n_held_out"] == pytest.approx(0.3 * len(y), abs=1)
    assert answer["violation_rate"] == pytest.approx(0.1, rel=0.3)
    half_width = (upper - lower) / answer["fitted_duration"] / 2
    needed = answer["more_periods_needed"] + len(y)
    assert needed == pytest.approx(model.durations_needed(half_width), rel=0.1)
    assert answer["can_check"]
    assert answer["resolves_fading"]
    assert not answer["notes"]
    assert f"{answer['reliable_duration']:.3g} s" in run(f"{LINK} --epsilon 0.1 --elapsed 0.02")


def test_reliable_duration_short_validation_uses_full_fit(run):
    np.save("a.npy", RSS_DB[:2000])
    answer = run.json(f"{LINK} --epsilon 0.001")
    model = HybridSurvivalEstimator(0.001).fit(link_durations(RSS_DB[:2000], -8, 500))
    assert (answer["n_held_out"] > 0, answer["violation_rate"]) == (True, 0)
    assert answer["reliable_duration"] == pytest.approx(model.reliable_duration())


def test_live_duration_and_violation_rate(run):
    live = run.json(f"{LINK} --epsilon 0.01 --live --plot p.png")
    assert 0.015 < live["interval"][0] <= live["reliable_duration"] <= live["interval"][1]
    assert live["violation_rate"] < 0.015
    assert imread("p.png").std() > 0


def test_files_are_separate_runs(run):
    np.save("b.npy", [-9, 0, 0])
    np.save("c.npy", [0, -9, 0, 0])
    one = run.json(LINK)
    three = run.json(LINK.replace("a.npy", "a.npy b.npy c.npy"))
    assert three["n_periods"] == one["n_periods"] + 2
    assert three["n_censored"] == one["n_censored"] + 2


@pytest.mark.parametrize(
    ("levels", "options"),
    [
        (RSS_DB + 100, "--threshold 92 --unit db"),
        (10 ** (RSS_DB / 10 - 12), "--threshold -98 --unit W"),
        (10 ** (RSS_DB / 10), "--threshold -8 --unit mw"),
    ],
)
def test_result_invariant_to_units_and_time_column(run, levels, options):
    pd.DataFrame({"ticks": 2 * np.arange(len(levels)), "a": levels, "b": 1}).to_csv("a.csv")
    answer = run.json(f"link a.csv --column A --time-column ticks --time-unit ms {options}")
    assert answer["reliable_duration"] == pytest.approx(run.json(LINK)["reliable_duration"], 1e-4)


@pytest.mark.parametrize(
    ("levels", "options", "note"),
    [
        (RSS_DB, "--epsilon 1e-3", "too short to check epsilon 0.001"),
        (RSS_DB, "--epsilon 1e-3", "too coarse to check"),
        (np.rint(RSS_DB), "", "exactly on the threshold"),
        (RSS_DB, "--elapsed 5", "too short to check the answer"),
        ([-9, 0, 0, -9, 0, -9], "", "too short to check the answer"),
        ([-9, 0, 0, -9, 0, -9], "--live", "too short to check the answer"),
        (np.append(RSS_DB, RSS_DB[:40_000:20]), "--epsilon 0.1", "outer loop has shortened"),
        (np.append(RSS_DB, [-9, -7.999999, -9] * 4), "--epsilon 0.0001", "Do not rely"),
        ([-9, 0, -9, *[0] * 9, np.nan, -9, *[0] * 19], "--epsilon 0.9", "is extrapolated"),
        ([-9, 0, -9, *[0] * 9, np.nan, -9, *[0] * 19], "", "pass --lost down"),
        ([-9, 0, -9, *[0] * 9, np.nan, -9, *[0] * 19], "--epsilon 0.5", "upper bound is unknown"),
    ],
)
def test_notes_report_unreliable_answer(run, levels, options, note):
    np.save("a.npy", levels)
    assert note in run(f"{LINK} {options} --plot p.svg")
    assert Path("p.svg").read_text().rstrip().endswith("</svg>")


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("-7\n-9\n-7\n", "", "give --rate or --time-column"),
        ("-7\n-6\n", "--rate 1", "range from -7 to -6"),
        ("-7\n-9\n", "./a.csv", "given twice"),
        ("-7\n-9\n", "--plot a.doc", "one of .png .pdf"),
        ("-7\n-9\n", "--rate 0", "--rate must be positive"),
        ("-7\n-9\n", "--rate fast", "Invalid value for '--rate'"),
        ("-7\n-9\n", "--live --elapsed 1", "mutually exclusive"),
        ("-9\n-7\n-9\n", "--rate 1 --epsilon 2", "--epsilon must lie"),
        ("-7\n-9\n", "--follow", "require --live"),
        ("-7\n-9\n", "--output b.csv", "require --live"),
        ("-7\n-9\n", "--live --follow --plot p.png", "with --output or --plot"),
        ("-7\n-9\n", "--live --horizon 1", "--output or --follow"),
        ("-7\n-9\n", "--live --follow --horizon 0", "--horizon must be positive"),
        ("-7\n-9\n", "--live --output a.csv", "is an input"),
        ("-7\n-9\n", "--rate 1 --survival-time -1", "--survival-time must be"),
        ("-7\n-9\n", "--lost up", "Invalid value for '--lost'"),
    ],
)
def test_invalid_options_error_message(run, content, options, message):
    Path("a.csv").write_text(content)
    assert message in run.error(f"link a.csv --threshold -8 {options}")


def test_rate_contradicting_timestamps_adds_note(run):
    pd.DataFrame({"t": np.arange(9000) / 100, "rss": RSS_DB[:9000]}).to_csv("a.csv")
    for rate, is_noted in (100, False), (500, True):
        assert ("0.01 s apart, but" in run(f"link a.csv --threshold -8 --rate {rate}")) == is_noted


def test_declared_sentinel_censors_periods(run):
    np.save("a.npy", np.where(np.arange(len(RSS_DB)) % 1000, RSS_DB, 127))
    answer = run.json(f"{LINK} --missing=-200,127")
    assert (answer["n_samples"], answer["n_breaks"]) == (100_000, 100)
    assert answer["n_censored"] > 50
    assert run.json(f"{LINK} --missing none")["n_censored"] <= 1


def test_measured_traces_period_counts(run, data_directory):
    Path("data").symlink_to(data_directory)
    assert run.json("link data/ucc-drive.csv --column rsrp --threshold -100")["n_periods"] == 43
    runs = " ".join(map(str, Path("data/immerse_vehicle").glob("*.csv")))
    assert run.json(f"link {runs} --threshold -88.5 --rate 1")["n_periods"] == 165


def test_drifting_measured_trace_violation_rate(run, data_directory):
    Path("data").symlink_to(data_directory)
    answer = run.json("link data/meyer-heavy.txt --threshold -90.5 --rate 1000 --epsilon 0.01")
    assert answer["violation_rate"] < 0.012
    assert not any("Do not rely" in note for note in answer["notes"])


def test_dependability_uses_failure_rule_options(run):
    np.save("a.npy", -100 - RSS_DB)
    line = "link a.npy --threshold -92 --rate 500 --fails above --survival-time 0.01"
    answer = run.json(line)
    expected = dependability(RSS_DB, -8, 500, 0.01)
    assert answer["availability_interval"] == pytest.approx(expected.availability_interval)
    assert answer["mean_outage"] == pytest.approx(expected.mean_outage)
    assert answer["n_periods"] == len(link_durations(RSS_DB, -8, 500, survival_time=0.01))
    assert f"{expected.availability:.1%} (95%: " in run(line)


def test_by_splits_links_into_runs(run):
    halves = RSS_DB[:20_000].reshape(2, -1)
    pd.DataFrame({"rnti": [1, 2] * 10_000, "rss": halves.T.ravel()}).to_csv("a.csv", index=False)
    answer = run.json("link a.csv --column rss --by rnti --threshold -8 --rate 500")
    assert (answer["n_runs"], answer["n_periods"]) == (2, len(link_durations([*halves], -8, 500)))


def test_live_silent_outages_violation_rate(run):
    complete = make_level_db(60_000, "body_blockage", random_state=0)
    np.save("a.npy", np.where(complete < -100, np.nan, complete))
    line = "link a.npy --threshold -95 --rate 20 --epsilon 0.05 --live"
    assert "Pass --lost down if" in run.error(line)
    run(f"{line} --lost down --output risk.csv")
    table = pd.read_csv("risk.csv")
    assert (table.risk[table.connected == 0] == 1).all()
    _, truth = link_states(complete, -95, 20)
    rows = table[table.connected == 1]
    is_violated = (truth.event & (truth.time < rows.promise_s))[rows.held_out == 1]
    assert 0.02 < is_violated.mean() < 1.5 * 0.05


def test_output_per_sample_columns(run):
    log = pd.DataFrame({"time_ms": 2 * np.arange(len(RSS_DB)), "rss": RSS_DB.round(3)})
    log.loc[500, "rss"] = np.nan
    log = log.drop(range(1000, 1050))
    log.to_csv("a.csv", index=False)
    answer = run.json("link a.csv --threshold -8 --epsilon 0.01 --live --output b.csv")
    table = pd.read_csv("b.csv")
    assert_allclose(table[["time_s", "level_db"]], log / [1000, 1])
    assert (table.connected == (table.level_db >= -8)).all()
    assert not table.promise_s[table.connected == 0].any()
    assert table.risk.isna().to_numpy().nonzero()[0].tolist() == [500]

    is_held_out = table[table.connected == 1].held_out.to_numpy(bool)
    rows = table[table.connected == 1][is_held_out]
    y = link_states(log.rss, -8, 500)[1][is_held_out]
    assert rows.promise_s.mean() == pytest.approx(answer["reliable_duration"], rel=1e-4)
    fails = y.event & (y.time < answer["horizon"])
    assert rows.risk.mean() == pytest.approx(fails.mean(), rel=0.2)
    assert rows.risk[fails].mean() > 3 * rows.risk[~fails].mean()


@pytest.mark.parametrize("option", ["", "--live"])
def test_undersampled_trace_answer_in_readings(run, option):
    # Samples of 10 Hz fading that are one second apart are independent.
    np.save("a.npy", 10 * np.log10(np.random.default_rng(0).exponential(size=30_000)))
    line = f"link a.npy --threshold -13 --rate 1 --epsilon 0.1 {option}"
    answer = run.json(line)
    up_probability = np.exp(-(10**-1.3))
    # A period's first reading is up by definition.
    n_uncertain = answer["reliable_readings"] - (not option)
    assert answer["resolves_fading"] is False
    assert 0.89 < up_probability**n_uncertain < 0.96
    [samples_line, *other_lines] = run(line).splitlines()
    assert "1 s apart" in samples_line
    assert not any(re.search(r"\d s\b", text) for text in other_lines)
    assert f"{answer['reliable_readings']:.3g} readings" in other_lines[1]
    assert f"{answer['mean_time_between_failures']:.3g} readings" in "".join(other_lines)


def test_single_period_interval_is_wide(run):
    np.save("a.npy", np.repeat([-80, -99, -80, -99, -80], [15, 5, 20, 5, 21]))
    lower, upper = run.json("link a.npy --threshold -90 --rate 1 --epsilon 0.1")["interval"]
    assert upper is None or upper > 3 * lower


def test_all_periods_interrupted_error_names_survival_time(run):
    np.save("a.npy", np.tile([*[0] * 9, np.nan, *[0] * 9, *[-20] * 4], 5))
    line = "link a.npy --threshold -8 --rate 1 --lost unknown"
    assert "Set --survival-time" in run.error(line)
    np.save("a.npy", np.append(np.load("a.npy"), [0, 0, -20, -20, -20, 0]))
    assert run.json(f"{line} --survival-time 2")["n_failures"] == 6
