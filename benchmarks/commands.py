"""Start-up time, end-to-end time of the commands, and file reading."""

import os
import resource
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from numpy.testing import assert_allclose
from scipy.io import loadmat, savemat

from sksurvurc.datasets import make_fading, make_interference
from sksurvurc.traces import linear_to_db, read_trace, read_traces

from .peers import import_peer, measure_speedup
from .scale import select_size


class SubprocessBenchmark:
    number = 1
    repeat = 2
    rounds = 1
    warmup_time = 0

    def setup(self, *params):
        self.directory = TemporaryDirectory()

    def teardown(self, *params):
        self.directory.cleanup()

    def run_python(self, *arguments, **environment):
        options = {"cwd": self.directory.name, "env": os.environ | environment}
        subprocess.run([sys.executable, *arguments], check=True, capture_output=True, **options)


FIRST_CALLS = {
    "import": "import sksurvurc",
    "hybrid": "import sksurvurc as s; s.HybridSurvivalEstimator().fit(range(1, 99)).predict()",
    "EMD": "import sksurvurc as s; s.EMDTransformer().decompose([0, 1, 0, 2, 0, 1])",
    "allocator": "import sksurvurc as s; X, y = s.traces.make_windows("
    "s.datasets.make_interference(999), 8); s.FBLResourceAllocator().fit(X, y).predict(X)",
    "live": "import sksurvurc as s; X, y = s.traces.link_states("
    "[0, 0, -9, 0, -9], -8, 1); s.BlockagePredictor().fit(X, y).predict(X)",
}


class FirstCall(SubprocessBenchmark):
    params = (list(FIRST_CALLS), ["warm", "cold"])
    param_names = ("job", "Numba's cache")

    def setup(self, job, cache):
        super().setup()
        if cache == "warm":
            self.time_import_and_first_call(job, cache)

    def time_import_and_first_call(self, job, cache):
        self.run_python("-c", FIRST_CALLS[job], NUMBA_CACHE_DIR=self.directory.name)


class Start(SubprocessBenchmark):
    params = ("--help", "demo")
    param_names = ("argument",)

    def time_command(self, argument):
        self.run_python("-m", "sksurvurc", argument)


COMMANDS = {
    "link": "link rss.npy --threshold -8 --rate 1000",
    "link --plot": "link rss.npy --threshold -8 --rate 1000 --plot link.png",
    "link --live": "link rss.npy --threshold -8 --rate 1000 --live",
    "allocate": "allocate noise.npy --signal 20 --noise 0",
    "allocate --output": "allocate noise.npy --signal 20 --noise 0 --output uses.csv",
    "allocate --attempts": "allocate noise.npy --signal 20 --noise 0 --delay 3 --attempts 2",
    "allocate --nr": "allocate sinr.npy --holds sinr --nr --bits 256 --delay 3 --attempts 2",
}


class Command(SubprocessBenchmark):
    params = (list(COMMANDS), [100_000, 1_000_000])
    param_names = ("command", "samples")

    def setup(self, command, n_samples):
        super().setup()
        rss_db = make_fading(n_samples, doppler=10, sample_rate=1000, noise_db=-40, random_state=0)
        np.save(Path(self.directory.name, "rss.npy"), rss_db)
        noise_db = linear_to_db(make_interference(n_samples, random_state=0))
        np.save(Path(self.directory.name, "noise.npy"), noise_db)
        np.save(Path(self.directory.name, "sinr.npy"), 20 - noise_db)

    def time_command(self, command, n_samples):
        self.run_python("-m", "sksurvurc", *COMMANDS[command].split())

    def track_peak_memory(self, command, n_samples):
        # asv's peakmem would measure this process, and not the command's.
        self.time_command(command, n_samples)
        return resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024

    track_peak_memory.unit = "MB"


def save_dated(table, path):
    timestamps = np.datetime64("2024-01-01", "ms") + np.arange(len(table))
    table.assign(time=timestamps.astype(str)).to_csv(path, index=False)


# For each format: how to save a table, and how its usual library reads the levels back.
FORMATS = {
    "column.csv": (
        lambda table, path: table.rss.to_csv(path, index=False),
        lambda path: pd.read_csv(path).rss,
    ),
    "timed.csv": (
        lambda table, path: table.to_csv(path, index=False),
        lambda path: pd.read_csv(path).rss,
    ),
    "dated.csv": (
        save_dated,
        lambda path: pd.read_csv(path, parse_dates=["time"], date_format="ISO8601").rss,
    ),
    "row.csv": (
        lambda table, path: table.rss.to_numpy().tofile(path, ","),
        lambda path: np.loadtxt(path, delimiter=","),
    ),
    "levels.npy": (lambda table, path: np.save(path, table.rss), np.load),
    "levels.mat": (
        lambda table, path: savemat(path, {"rss": table.rss.to_numpy()}, do_compression=True),
        lambda path: loadmat(path)["rss"][0],
    ),
    "timed.parquet": (pd.DataFrame.to_parquet, lambda path: pd.read_parquet(path).rss),
}


# These take too long to write at ten million samples.
SLOW_FORMATS = {
    "timed.csv.gz": FORMATS["timed.csv"],
    "timed.jsonl": (
        lambda table, path: table.to_json(path, orient="records", lines=True),
        lambda path: pd.read_json(path, lines=True).rss,
    ),
    "timed.xlsx": (
        lambda table, path: table.to_excel(path, index=False),
        lambda path: pd.read_excel(path).rss,
    ),
}


class File:
    formats = FORMATS
    params = (list(FORMATS), select_size([1_000_000, 10_000_000], [1000]))
    param_names = ("file", "samples")

    def setup_cache(self):
        # asv runs this in a directory that it keeps until the class is done.
        for n_samples in self.params[1]:
            levels = (make_fading(n_samples, random_state=0) - 70).round(2)
            table = pd.DataFrame({"time": np.arange(n_samples) / 1000, "rss": levels})
            for name, (save, _) in self.formats.items():
                with suppress(ImportError):
                    save(table, f"{n_samples}-{name}")
        return Path.cwd()

    def setup(self, directory, name, n_samples):
        if name.endswith("parquet"):
            import_peer("pyarrow")
        if name.endswith("xlsx"):
            import_peer("openpyxl")
        self.path = directory / f"{n_samples}-{name}"

    def time_read(self, directory, name, n_samples):
        read_trace(self.path)

    def track_time_ratio_to_library(self, directory, name, n_samples):
        jobs = {
            "sksurvurc": lambda: read_trace(self.path),
            "library": lambda: self.formats[name][1](self.path),
        }
        assert_allclose(*(job() for job in jobs.values()))
        return 1 / measure_speedup(jobs, rounds=1)

    time_read.number = 1
    time_read.repeat = 1
    time_read.rounds = 1
    time_read.warmup_time = 0
    track_time_ratio_to_library.unit = "ratio"


class SlowFile(File):
    formats = SLOW_FORMATS
    params = (list(SLOW_FORMATS), select_size([10_000, 100_000], [1000]))

    def setup_cache(self):
        # asv shares a cache between the classes that inherit one setup_cache.
        return super().setup_cache()


class Links:
    params = ([10, 1000], select_size([100_000, 1_000_000], [2000]))
    param_names = ("links", "rows")

    def setup(self, n_links, n_rows):
        rows = np.arange(n_rows)
        levels = make_fading(n_rows, random_state=0) - 70
        self.log = pd.DataFrame({"time_ms": rows, "rnti": rows % n_links, "rss": levels})

    def time_read_traces(self, n_links, n_rows):
        read_traces(self.log, by="rnti")
