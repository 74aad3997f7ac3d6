import ast
import subprocess
import sys
from graphlib import CycleError, TopologicalSorter
from importlib import import_module
from pathlib import Path
from types import ModuleType

import pytest

import sksurvurc

LAYERS = [
    {"traces", "datasets", "decomposition", "blocklength"},
    {"metrics", "nr"},
    {"survival", "forecasting"},
    {"allocation"},
    {"plotting"},
    {"reproduction"},
    {"cli"},
]
SOURCE = Path(sksurvurc.__file__).parent


def iter_imported_names(source):
    """Includes imports inside functions and under TYPE_CHECKING."""
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{'.' * node.level}{node.module}.{alias.name}" for alias in node.names)


def find_layer_violations(path, source):
    importer = path.relative_to(SOURCE).parts[0]
    layer_index = next((index for index, layer in enumerate(LAYERS) if importer in layer), 0)
    allowed = {importer}.union(*LAYERS[:layer_index])
    for name in iter_imported_names(source):
        root, package, *_ = [*name.split("."), ""]
        if root in ("sksurvurc", "") and package not in allowed and not package.startswith("_"):
            yield f"{path} imports {name}"


def check_acyclic_imports(sources):
    """`sources` maps module names to their code."""
    graph = {module: set() for module in sources}
    for module, source in sources.items():
        for name in iter_imported_names(source):
            imported = name if name in sources else name.rpartition(".")[0]
            if imported in sources and name != "sksurvurc.__version__":
                graph[module].add(imported)
    TopologicalSorter(graph).prepare()


def test_imports_follow_layers():
    paths = [*SOURCE.glob("*/**/*.py"), *SOURCE.glob("_[a-z]*.py")]
    packages = {path.relative_to(SOURCE).parts[0] for path in paths if path.parent != SOURCE}
    assert packages == set().union(*LAYERS)
    assert [line for path in paths for line in find_layer_violations(path, path.read_text())] == []


@pytest.mark.parametrize(
    "line",
    [
        "from sksurvurc.allocation import back_test",
        "from sksurvurc import ARIMA",
        "import sksurvurc.forecasting",
        "def load():\n    import sksurvurc.plotting._display",
        "from ...traces import _runs",
    ],
)
def test_layer_check_detects_violation(line):
    assert list(find_layer_violations(SOURCE / "survival" / "_hybrid" / "_estimator.py", line))


def test_imports_acyclic():
    sources = {}
    for path in SOURCE.rglob("*.py"):
        module = ".".join(path.relative_to(SOURCE.parent).with_suffix("").parts)
        sources[module.removesuffix(".__init__")] = path.read_text()
    assert "sksurvurc.traces._periods" in sources
    check_acyclic_imports(sources)


@pytest.mark.parametrize(
    "back_import",
    [
        "from p.a import X",
        "from p import a",
        "def load():\n    import p.a",
        "if TYPE_CHECKING:\n    from p.a import X",
    ],
)
def test_cycle_check_detects_cycle(back_import):
    with pytest.raises(CycleError):
        check_acyclic_imports({"p.a": "from p.b import Y", "p.b": "import p.c", "p.c": back_import})


@pytest.mark.parametrize("package", sorted(set().union(*LAYERS) - {"cli"}))
def test_package_exports_only_all(package):
    module = import_module(f"sksurvurc.{package}")
    exported = {
        name
        for name, value in vars(module).items()
        if not name.startswith("_") and not isinstance(value, ModuleType)
    }
    assert exported - {"Any", "TYPE_CHECKING"} <= set(module.__all__)


@pytest.mark.parametrize(
    ("statement", "excluded"),
    [
        ("import sksurvurc.cli", {"sklearn", "numba", "torch", "matplotlib"}),
        (
            "from sksurvurc import *",
            {"numba", "torch", "matplotlib", "lifelines", "sktime", "PyEMD"},
        ),
    ],
)
def test_import_excludes_slow_dependencies(statement, excluded):
    code = f"{statement}; import sys; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "sksurvurc" in loaded
    assert not excluded & set(loaded)


@pytest.mark.parametrize(
    ("model", "package", "extra"),
    [
        (sksurvurc.MLPConditionalFailureRegressor(), "skorch", "neural"),
        (sksurvurc.LifelinesSurvivalEstimator(), "lifelines", "lifelines"),
        (sksurvurc.LSTM(), "torch", "neural"),
        (sksurvurc.EMDForecaster(decomposer="eemd"), "PyEMD", "emd"),
        (sksurvurc.SktimeRegressor(None), "sktime", "sktime"),
    ],
)
def test_missing_extra_error_names_install_command(monkeypatch, model, package, extra):
    monkeypatch.setitem(sys.modules, package, None)
    with pytest.raises(ImportError, match=rf'pip install "sksurvurc\[{extra}\]"'):
        model.fit([[1], [2], [4]], [1, 2, 3])
