import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import sksurvurc

SOURCE_DIRECTORY = Path(sksurvurc.__file__).parent
PRINT_RESULT_AND_CACHE_HITS = (
    "from sksurvurc._entry import entry; print(entry(1), sum(entry.stats.cache_hits.values()))"
)


@pytest.fixture
def package(tmp_path):
    """A package with the decorator, and an entry function that calls a kernel in another file."""
    package = tmp_path / "sksurvurc"
    package.mkdir()
    (package / "__init__.py").touch()
    shutil.copy(SOURCE_DIRECTORY / "_compiled.py", package)
    import_line = "from sksurvurc._compiled import compile_kernel\n"
    (package / "_formula.py").write_text(
        f"{import_line}@compile_kernel\ndef formula(x): return x + 1"
    )
    (package / "_entry.py").write_text(
        f"{import_line}from sksurvurc._formula import formula\n"
        "@compile_kernel\ndef entry(x): return formula(x)"
    )
    return package


def run_entry_function(package, **environment):
    environment = {
        name: value for name, value in os.environ.items() if name != "NUMBA_CACHE_DIR"
    } | environment
    command = [sys.executable, "-B", "-c", PRINT_RESULT_AND_CACHE_HITS]
    return subprocess.check_output(command, cwd=package.parent, env=environment, text=True).split()


def test_cache_invalidated_by_any_source_change(package):
    assert run_entry_function(package) == ["2", "0"]
    assert run_entry_function(package) == ["2", "1"]
    formula = package / "_formula.py"
    formula.write_text(formula.read_text().replace("+ 1", "+ 2"))
    assert run_entry_function(package) == ["3", "0"]


def test_compile_without_writable_cache_directory(package):
    # A file at the directory's path blocks writes even by root, unlike permissions.
    blocking_file = package / "__pycache__"
    blocking_file.touch()
    home = {"HOME": str(blocking_file), "XDG_CACHE_HOME": str(blocking_file)}
    assert run_entry_function(package, **home) == ["2", "0"]


def test_cache_referencing_removed_class_is_ignored(package):
    source = (
        "from collections import namedtuple\nfrom sksurvurc._compiled import compile_kernel\n"
        "Old = namedtuple('Old', 'x')\n@compile_kernel\ndef first(pair): return pair.x\n"
        "def entry(x): return first(Old(x))\nentry.stats = first.stats"
    )
    for name in "Old", "New":
        (package / "_entry.py").write_text(source.replace("Old", name))
        assert run_entry_function(package) == ["1", "0"]
