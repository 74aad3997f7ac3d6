import doctest
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

from sksurvurc.cli import app
from sksurvurc.datasets import make_fading, make_interference, make_sinr_db
from sksurvurc.nr import NRCode

ROOT = Path(__file__).parents[2]
CONSOLE_BLOCK = re.compile(r"```console\n\$ sksurvurc (.*?)\n(.*?)```", re.DOTALL)
NUMBER = re.compile(r"(\d+\.?\d*(?:e[-+]\d+)?)(%?)")
# The length of a table's rule depends on the width of its numbers.
VARIABLE_TEXT = re.compile(f"{NUMBER.pattern}|─+")


@pytest.mark.parametrize(
    "name",
    sorted(page.name for page in ROOT.glob("docs/*.md") if CONSOLE_BLOCK.search(page.read_text())),
)
def test_manual_output_matches_commands(run, name):
    page = (ROOT / "docs" / name).read_text()
    exec(doctest.script_from_examples(page), {})
    for command, expected_output in CONSOLE_BLOCK.findall(page):
        output = run(command)
        expected_words = VARIABLE_TEXT.sub("#", expected_output).split()
        assert VARIABLE_TEXT.sub("#", output).split() == expected_words
        # The allocator's network rounds differently on each kind of processor.
        for actual, expected in zip(
            NUMBER.finditer(output), NUMBER.finditer(expected_output), strict=True
        ):
            tolerance = (
                {"rel": 0.25, "abs": 1.0 * bool(expected[2])}
                if "allocate" in command
                else {"abs": 0}
            )
            assert float(actual[1]) == pytest.approx(float(expected[1]), **tolerance)


def list_shell_commands():
    """Return the commands in the shell blocks. test_reproduce.py runs ``reproduce --quick``."""
    pages = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    text = "".join(page.read_text() for page in pages).replace("\\\n", "")
    return re.findall(r"^(?:\w[^|\n]* \| )?sksurvurc ((?:link|allocate) .*)", text, re.MULTILINE)


def test_manual_shell_commands_are_found():
    assert len(list_shell_commands()) >= 8


@pytest.mark.parametrize("command", list_shell_commands())
def test_manual_shell_command_runs(run, command):
    rss_dbm = make_fading(60_000, sample_rate=500, random_state=0) - 80
    pd.DataFrame({"time_ms": 2 * np.arange(60_000), "RSRP": rss_dbm}).to_csv("drive.csv")
    pd.DataFrame({"time_s": np.arange(9000), "RSRP": rss_dbm[:9000] - 18}).to_csv("bus.csv")
    np.save("noise.npy", 10 * np.log10(make_interference(6000, random_state=0)) - 90)
    sinr_db = make_sinr_db(6000, "rounded", random_state=0)
    pd.DataFrame({"SINR": sinr_db}).to_csv("modem.csv")
    pd.DataFrame({"cqi": NRCode().db_to_cqi(sinr_db)}).to_csv("robot.csv")
    result = CliRunner().invoke(app, command.split(), input="-80\n", catch_exceptions=False)
    assert result.exit_code == 0, result.output
    assert result.stdout
