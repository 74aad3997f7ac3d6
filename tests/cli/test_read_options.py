from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from sksurvurc.cli._read_options import ReadOptions
from sksurvurc.datasets import make_fading

LINKS = "node id,rssi\n" + "a b,-7\nc,-9\n" * 4


@pytest.mark.parametrize("command", ["link a.csv --threshold -8", "allocate a.csv --signal 0"])
@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("0.1\n2.5\n0.3\n", "", "linear powers. Pass --unit, one of dBm"),
        ("t;P\ns;dBW\n0;-7\n1;-9\n", "", "'P dBW' names a unit other than dBm. Pass --unit"),
        ("feedback\n0.1\n2.5\n", "", "may be linear"),
        ("-7\n-9\n", "--unit furlong", "--unit must be one of"),
        ("t,epoch,x\n0,0,-7\n1,1,-9\n", "", "Pass one as --time-column, or --time-column none."),
        ("t,x\n0,-7\n250,-9\n", "", "Pass --time-unit, one of"),
        ("-7\n-9\n", "--encoding klingon", "--encoding klingon is not"),
        ("-7\nµ\n", "--encoding ascii", "another encoding, pass --encoding."),
        (
            "-7\n127\n-200\n",
            "",
            "Pass --missing=-200,127 to treat it as missing, or --missing none",
        ),
        ("-7\n*\n127\n-9\n", "--missing 127", "pass --missing='*'"),
        ("-7\n*\n127\n-9\n", "--missing *", "Pass --missing='127,*'"),
        ("max_gap,\x1b[2J\n-7,1\n-9,2\n", "", r"'max_gap', '\x1b[2J'. Pass one as --column"),
        (LINKS, "", "--where 'node id=a b', or make each a run with --by 'node id'"),
        (LINKS, "--where node", "--where takes NAME=VALUE"),
        (
            "time,rssi\n04/03/2024 23:59:59,-7\n05/03/2024 00:00:00,-9\n",
            "",
            "Pass --time-format '%d/%m/%Y %H:%M:%S' or",
        ),
    ],
)
def test_read_error_names_option(run, command, content, options, message):
    Path("a.csv").write_text(content)
    assert message in run.error(f"{command} {options}")


def test_by_and_where_match_separate_files(run):
    levels = make_fading(9000, doppler=10, sample_rate=500, random_state=0).reshape(3, -1)
    for k, link in enumerate(levels):
        np.save(f"{k}.npy", link)
    pd.DataFrame({"ue": [0, 1, 2] * 3000, "rss": levels.T.ravel()}).to_csv("a.csv", index=False)

    def run_link(arguments):
        result = run.json(f"link {arguments} --threshold -8 --rate 500 --epsilon 0.1")
        return [result[key] for key in ("n_runs", "n_periods", "reliable_duration")]

    assert run_link("a.csv --by ue") == pytest.approx(run_link("0.npy 1.npy 2.npy"))
    assert run_link("a.csv --where ue=1") == pytest.approx(run_link("1.npy"))
    expected = run_link("0.npy 2.npy")
    assert run_link("a.csv --by ue --where ue=0 --where ue=2") == pytest.approx(expected)
    assert run_link("a.csv --by none --column rss")[0] == 1


@pytest.mark.parametrize(
    ("arguments", "option"),
    [
        ("link a.csv --threshold -8 --column a --column b", "--column"),
        ("link a.csv --threshold -8 --threshold=-9", "--threshold"),
        ("allocate a.csv --bits 8 --json --bits 8", "--bits"),
        ("demo --seed 1 --seed 2", "--seed"),
        ("reproduce figures --seed 1 --seed 2", "--seed"),
    ],
)
def test_repeated_single_valued_option_raises(run, arguments, option):
    assert f"{option} takes one value, but was given 2 times" in run.error(arguments)


def test_unit_option_overrides_sentinel_heuristics(tmp_path):
    path = tmp_path / "a.csv"
    path.write_text("snr\n2\n30\n5000\n9\n")
    [trace] = ReadOptions(unit="linear").read_traces(path)
    assert trace.tolist() == [2, 30, 5000, 9]
    path.write_text("level\n2\n30\n255\n9\n")
    with pytest.raises(ValueError, match=r"missing_values=\[255\]"):
        ReadOptions(unit="dB").read_traces(path)
