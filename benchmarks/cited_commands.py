"""Runs every benchmark command that the manual cites, as typed, at its smallest size.

A ``--bench PATTERN`` must match a benchmark, which ``python -m benchmarks.once`` then runs.

Usage: python -m benchmarks.cited_commands
"""

import os
import pkgutil
import re
import shlex
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory

from .running import list_methods
from .scale import SMALLEST

ROOT = Path(__file__).parents[1]
COMMAND = re.compile(r"\b(?:python (?:-m benchmarks\.|docs/)|asv (?:machine|run) )[^`#\n]*")
BENCH_PATTERN = re.compile(r"--bench '?([^'`\s]+)")


def read_manual():
    pages = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")), *ROOT.glob("docs/*.rst")]
    return "\n".join(page.read_text(encoding="utf-8") for page in pages)


def list_benchmark_names():
    names = []
    for module_info in pkgutil.iter_modules([Path(__file__).parent]):
        module = import_module(f"{__package__}.{module_info.name}")
        for class_name, member in vars(module).items():
            if isinstance(member, type):
                names += [
                    f"{module_info.name}.{class_name}.{name}" for name in list_methods(member)
                ]
    return names


def run_command(command, environment):
    """Return whether the command succeeded. Its output is printed only if it did not."""
    program, *arguments = shlex.split(command)
    start = time.perf_counter()
    result = subprocess.run(
        [Path(sys.executable).with_name(program), *arguments],
        cwd=ROOT,
        env=environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    outcome = f"FAILED\n{result.stdout}" if result.returncode else "passed"
    print(f"{time.perf_counter() - start:6.1f} s  {command}: {outcome}", flush=True)
    return not result.returncode


def main():
    manual = read_manual()
    commands = list(dict.fromkeys(map(str.strip, COMMAND.findall(manual))))
    commands = [command for command in commands if __spec__.name not in command]
    # `asv run` needs the file that `asv machine` writes in the home directory.
    setup_commands = [command for command in commands if command.startswith("asv machine")]
    commands = [command for command in commands if command not in setup_commands]
    with TemporaryDirectory() as home, ThreadPoolExecutor(2) as pool:
        threads = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
        environment = os.environ | threads | {SMALLEST: "1", "HOME": home}
        outcomes = [run_command(command, environment) for command in setup_commands]
        outcomes += pool.map(lambda command: run_command(command, environment), commands)

    names = list_benchmark_names()
    for pattern in sorted(set(BENCH_PATTERN.findall(manual))):
        outcomes.append(any(re.search(pattern, name) for name in names))
        if not outcomes[-1]:
            print(f"--bench {pattern}: FAILED, as it matches no benchmark")
    print(f"{sum(outcomes)} passed, {outcomes.count(False)} failed")
    return 0 if all(outcomes) else 1


if __name__ == "__main__":
    sys.exit(main())
