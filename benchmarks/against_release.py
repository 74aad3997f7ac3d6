"""Times the allocator and the link adapter beside another release's, in alternating rounds.

Usage: python -m benchmarks.against_release [RELEASE]

RELEASE is a directory that holds the other package, or a git revision. The default is HEAD.
"""

import io
import json
import os
import subprocess
import sys
import tarfile
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd

from .scale import select_size

ROOT = Path(__file__).resolve().parents[1]
PROGRAM = """
import json, sys, time
import numpy as np
import sksurvurc
from sksurvurc.datasets import make_interference
from sksurvurc.traces import make_windows

def measure(name, job):
    start = time.process_time()
    job()
    seconds[name] = time.process_time() - start

count = int(sys.argv[1])
seconds = {}
X, y = make_windows(make_interference(20_000 + count, random_state=0), 128)
training = X[:20_000], y[:20_000]
X = X[20_000:]
y = y[20_000:]
allocator = sksurvurc.FBLResourceAllocator()
measure("first fit and predict", lambda: allocator.fit(*training).predict(X[:1]))
measure("first stream", lambda: allocator.stream(X[0]).step(1.0))
signal = 10 ** np.random.default_rng(0).uniform(1.5, 2.5, len(y))
stream = allocator.stream(X[0])
reports = y[: count // 5].tolist()
measure("fit, 20,000 rows", lambda: allocator.fit(*training))
measure(f"predict, {count:,} rows", lambda: allocator.predict(X))
measure("predict, varying signal", lambda: allocator.predict(X, signal))
measure("predict_online", lambda: allocator.predict_online(X, y))
measure(f"{len(reports):,} steps", lambda: list(map(stream.step, reports)))
if hasattr(sksurvurc, "LinkAdapter"):
    from sksurvurc.nr import NRCode

    sinr_db = np.resize(20 - 10 * np.log10(1 + y), 100_000)
    adapter = sksurvurc.LinkAdapter(NRCode()).fit(*make_windows(sinr_db[:20_000], 32))
    link = adapter.stream(sinr_db[:32])
    reports = sinr_db[: len(reports)].tolist()
    measure("as many adapter steps", lambda: [link.step(report, True) for report in reports])
    rows = sinr_db.reshape(1000, 100)
    links = adapter.stream(rows)
    acks = np.ones(1000, bool)
    measure("100 steps of 1,000 links", lambda: [links.step(column, acks) for column in rows.T])
print(json.dumps(seconds))
"""


def measure_release(directory, cache_directory):
    """Return the CPU seconds of each job, in a new process."""
    environment = os.environ | {"PYTHONPATH": str(directory), "OMP_NUM_THREADS": "1"}
    if cache_directory is not None:
        environment["NUMBA_CACHE_DIR"] = str(cache_directory)
    command = [sys.executable, "-P", "-c", PROGRAM, str(select_size(500_000, 1000))]
    return json.loads(subprocess.check_output(command, env=environment))


def extract_revision(revision, output_directory):
    archive = subprocess.check_output(["git", "archive", revision, "sksurvurc"], cwd=ROOT)
    with tarfile.open(fileobj=io.BytesIO(archive)) as files:
        files.extractall(output_directory)
    return output_directory


def main(release=None):
    # Another revision would have to be compiled, which the smallest size has no time for.
    release = release or select_size("HEAD", ROOT)
    with TemporaryDirectory() as name:
        temporary = Path(name)
        other = Path(release).resolve()
        if not (other / "sksurvurc").is_dir():
            other = extract_revision(release, temporary / "other")
        # Each round compiles afresh, except at the smallest size.
        rows = [
            {"release": label}
            | measure_release(directory, select_size(temporary / f"{label}{round_index}", None))
            for round_index in range(select_size(3, 1))
            for label, directory in {"this": ROOT, "other": other}.items()
        ]
    table = pd.DataFrame(rows).groupby("release").median().T
    print(table.assign(times_faster=table["other"] / table["this"]).round(3))


if __name__ == "__main__":
    main(*sys.argv[1:])
