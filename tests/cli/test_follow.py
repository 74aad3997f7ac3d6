import json
import signal
import subprocess
import sys
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose
from typer.testing import CliRunner

from sksurvurc import BlockagePredictor
from sksurvurc.cli import app
from sksurvurc.cli._follow import follow_stdin
from sksurvurc.cli._read_options import ReadOptions
from sksurvurc.datasets import make_level_db
from sksurvurc.traces import link_states

TRAINING_DB, FEED_DB = np.split(make_level_db(22_000, "rayleigh", random_state=0) - 80, [20_000])
LINK = "link a.npy --threshold -88 --rate 1000 --epsilon 0.05 --live --follow"
ECHO = (
    "from sksurvurc.cli._follow import ReadOptions, follow_stdin;"
    "follow_stdin(lambda level: {'level': level}, ReadOptions(), False)"
)


def run_feed(options, lines):
    np.save("a.npy", TRAINING_DB)
    feed = b"\n".join(line if isinstance(line, bytes) else str(line).encode() for line in lines)
    result = CliRunner().invoke(app, f"{LINK} {options}".split(), feed, catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout.splitlines(), result.stderr.splitlines()


@pytest.mark.usefixtures("run")
def test_follow_matches_predict_online():
    results, [ready] = run_feed("--horizon 0.02", FEED_DB)
    model = BlockagePredictor(0.05).fit(*link_states(TRAINING_DB, -88, 1000))
    expected = np.tile([0.0, 1.0], (len(FEED_DB), 1))
    expected[FEED_DB >= -88] = np.transpose(
        model.predict_online(*link_states(FEED_DB, -88, 1000), 0.02)
    )
    assert_allclose(np.loadtxt(results), expected, rtol=1e-3, atol=1e-6)
    assert "within 0.02 s" in ready


@pytest.mark.usefixtures("run")
@pytest.mark.parametrize(("options", "risk"), [("", None), ("--lost down", 1)])
def test_follow_invalid_line_is_missing_sample(options, risk):
    invalid_lines = [
        "",
        "-80 dBW",
        "-80,-81",
        "inf",
        "127",
        "-8_0",
        b"\xff\x1b[2J",
        "-" + "8" * 5000,
    ]
    lines = ["\ufeff-80\r", *invalid_lines, "nan", "-200", "-80"]
    results, [_, *messages] = run_feed(f"--json --missing=-200 {options}", lines)
    first, *missing, last = map(json.loads, results)
    assert (first["connected"], last["connected"]) == (True, True)
    assert missing == [{"promise_s": 0, "risk": risk, "connected": False}] * (
        len(invalid_lines) + 2
    )
    assert [message.split(",")[0] for message in messages] == [f"Line {k}" for k in range(2, 10)]
    assert all(message.isprintable() and len(message) < 200 for message in messages)


def follow_file(path, text, read_options, monkeypatch):
    path.write_text(text)
    with path.open() as feed:
        monkeypatch.setattr(sys, "stdin", feed)
        tracemalloc.start()
        follow_stdin(lambda level: {"level": level}, read_options, False)
        _, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()
    return peak


def test_follow_converts_unit(tmp_path, monkeypatch, capsys):
    follow_file(
        tmp_path / "feed", "0,001\n0\n-1\n", ReadOptions(unit="w", decimal=","), monkeypatch
    )
    assert capsys.readouterr().out.split() == ["0", "-inf", "nan"]


def test_follow_memory_is_bounded(tmp_path, monkeypatch, capfd):
    text = "-80\n" * 20_000 + "8" * 2_000_000
    assert follow_file(tmp_path / "feed", text, ReadOptions(), monkeypatch) < 200_000
    assert len(capfd.readouterr().out.split()) == 20_001


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has neither SIGINT nor broken pipes.")
@pytest.mark.parametrize("termination", ["closed pipe", "Ctrl-C"])
def test_follow_flushes_results_and_exits_cleanly(termination):
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    # A background process may inherit an ignored SIGINT.
    enable_sigint = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler);"
    with subprocess.Popen(
        [sys.executable, "-c", enable_sigint + ECHO], bufsize=0, **pipes
    ) as process:
        process.stdin.write(b"-80\n")
        assert process.stdout.readline() == b"-80\n"
        if termination == "Ctrl-C":
            process.send_signal(signal.SIGINT)
        else:
            process.stdout.close()
            process.stdin.write(b"-81\n")
        assert (process.wait(60), process.stderr.read()) == (0, b"")


def test_follow_parses_lines_as_file_cells(tmp_path, monkeypatch, capsys):
    text = "-78 dBm\n-79dbm\n\N{MINUS SIGN}80 dBm\nn/a\nLOST\n127 dBm\n-8.1e1\n"
    read_options = ReadOptions(missing=["lost", "127"])
    follow_file(tmp_path / "feed", text, read_options, monkeypatch)
    captured = capsys.readouterr()
    [trace] = read_options.read_traces(tmp_path / "feed")
    expected = [-78, -79, -80, np.nan, np.nan, np.nan, -81]
    assert_allclose([trace, np.array(captured.out.split(), float)], [expected] * 2)
    assert not captured.err


def test_follow_closed_stdin_returns(monkeypatch, capsys):
    monkeypatch.setattr(sys, "stdin", None)
    follow_stdin(lambda level: {"level": level}, ReadOptions(), False)
    assert capsys.readouterr() == ("", "")


def test_follow_silent_outages_after_complete_log_meet_epsilon():
    training_db, feed_db = np.split(
        make_level_db(60_000, "body_blockage", random_state=1), [40_000]
    )
    np.save("a.npy", training_db)
    command = "link a.npy --threshold -95 --rate 20 --epsilon 0.01 --live --follow"
    lines = "".join(f"{level}\n" for level in np.where(feed_db < -100, np.nan, feed_db))
    output = CliRunner().invoke(app, command, input=lines).stdout
    durations, risks = np.loadtxt(output.splitlines()).T
    _, truth = link_states(feed_db, -95, 20)
    assert (truth.event & (truth.time < durations[feed_db >= -95])).mean() < 1.5 * 0.01
    assert risks[feed_db < -100][-1] == 1
