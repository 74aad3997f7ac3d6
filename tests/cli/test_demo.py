import re

from typer.testing import CliRunner

from sksurvurc import __version__
from sksurvurc.cli import app


def test_demo_meets_targets():
    result = CliRunner().invoke(app, ["demo", "--seed", "3"])
    assert result.exit_code == 0
    durations = re.findall(r" to \S+ ms +(\S+) +(\S+)", result.output)
    assert len(durations) == 3
    assert all(0.7 < float(achieved) / float(target) < 1.3 for target, achieved in durations)
    allocations = re.findall(r" risk +(\S+) +(\S+) +(\S+) +(\S+)", result.output)
    assert len(allocations) == 3
    for target, achieved, uses, genie in allocations:
        assert float(achieved) <= float(target)
        # The genie meets the target in every slot, which can cost more than meeting it on average.
        assert 0.95 * float(genie) < float(uses) < 1.6 * float(genie)


def test_version_option():
    assert CliRunner().invoke(app, ["--version"]).output == f"sksurvurc {__version__}\n"
