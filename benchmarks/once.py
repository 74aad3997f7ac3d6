"""Runs each benchmark once, at its first parameters and its smallest size.

Usage: python -m benchmarks.once
"""

import os
import pkgutil
import time
from contextlib import chdir
from importlib import import_module
from multiprocessing import Pool
from pathlib import Path
from tempfile import TemporaryDirectory

from .running import get_first_params, list_methods, run_benchmark
from .scale import SMALLEST


def run_module(name):
    module = import_module(f"{__package__}.{name}")
    for member in vars(module).values():
        is_own_class = isinstance(member, type) and member.__module__ == module.__name__
        if is_own_class and list_methods(member):
            start = time.perf_counter()
            try:
                with TemporaryDirectory() as directory, chdir(directory):
                    run_benchmark(member, get_first_params(member))
                outcome = f"{time.perf_counter() - start:.1f} s"
            except NotImplementedError as reason:
                outcome = f"skipped: {reason}"
            print(f"{name}.{member.__name__}: {outcome}", flush=True)


def main():
    os.environ.update({SMALLEST: "1", "OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"})
    names = [module.name for module in pkgutil.iter_modules([Path(__file__).parent])]
    # One surpyval fit breaks every later search in its process.
    names.sort(key=lambda name: name == "peers")
    with Pool(2) as pool:
        pool.map(run_module, names, chunksize=1)


if __name__ == "__main__":
    main()
