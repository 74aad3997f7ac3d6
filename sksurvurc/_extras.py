"""Optional dependencies."""

from importlib.util import find_spec

_EXTRA_PACKAGES = {
    "emd": ("PyEMD",),
    "excel": ("openpyxl",),
    "lifelines": ("lifelines",),
    "matlab": ("h5py",),
    "neural": ("torch", "skorch"),
    "parquet": ("pyarrow",),
    "sktime": ("sktime",),
}


def require_extra(extra: str, feature: str) -> None:
    """Raise an ImportError that names the command to install `extra`, unless it is installed."""
    for package in _EXTRA_PACKAGES[extra]:
        if find_spec(package) is None:
            raise ImportError(
                f"{feature} needs {package}: run "
                f'pip install "sksurvurc[{extra}]", or pip install ".[{extra}]" in a clone.'
            )
