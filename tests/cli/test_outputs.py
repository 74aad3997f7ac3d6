import os
import signal
import subprocess
import sys

import pytest

from sksurvurc.cli._outputs import create_atomic_outputs

INTERRUPTED_WRITE = """
import sys, time
from pathlib import Path
from sksurvurc.cli._outputs import create_atomic_outputs
with create_atomic_outputs([Path(sys.argv[1])], []) as [temporary_path]:
    temporary_path.write_text("half")
    print(flush=True)
    time.sleep(60)
"""


def test_atomic_outputs_sigterm_leaves_no_files(tmp_path):
    command = [sys.executable, "-c", INTERRUPTED_WRITE, tmp_path / "uses.csv"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        assert os.listdir(tmp_path)
        process.terminate()
    assert process.returncode == 128 + signal.SIGTERM
    assert not os.listdir(tmp_path)


@pytest.mark.parametrize("mode", [0o600, 0o664])
def test_atomic_outputs_preserve_mode(tmp_path, mode):
    path = tmp_path / "uses.csv"
    path.touch()
    path.chmod(mode)
    with create_atomic_outputs([path], []) as [temporary_path]:
        temporary_path.write_text("new")
    assert (path.read_text(), path.stat().st_mode & 0o777) == ("new", mode)
    assert signal.getsignal(signal.SIGTERM) == signal.SIG_DFL
