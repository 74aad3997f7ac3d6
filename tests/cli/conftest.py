import json

import pytest
from typer.testing import CliRunner

from sksurvurc.cli import app


class CommandRunner:
    def __call__(self, line):
        result = CliRunner().invoke(app, line.split(), catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return result.stdout

    def json(self, line):
        return json.loads(self(f"{line} --json"))

    def error(self, line):
        result = CliRunner().invoke(app, line.split(), catch_exceptions=False)
        assert result.exit_code != 0
        assert not result.stdout
        [message] = result.stderr.splitlines()
        return message


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Return a command runner whose working directory is empty."""
    monkeypatch.chdir(tmp_path)
    return CommandRunner()
