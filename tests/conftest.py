from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


def _make_read_only(values):
    array = np.array(values, dtype=float)
    array.flags.writeable = False
    return array


_CONTAINERS = {
    "list": lambda values: np.asarray(values).tolist(),
    "pandas": lambda values: (pd.Series if np.ndim(values) == 1 else pd.DataFrame)(values),
    "int8": lambda values: np.asarray(values, np.int8),
    "float16": lambda values: np.asarray(values, np.float16),
    "read-only": _make_read_only,
    "strided": lambda values: np.repeat(np.asarray(values, float), 2, axis=-1)[..., ::2],
}


@pytest.fixture(params=_CONTAINERS)
def container(request):
    """Convert small integers to one of the array types that users pass."""
    return _CONTAINERS[request.param]


@pytest.fixture(scope="session")
def data_directory():
    directory = Path(__file__).parents[2] / "shared" / "data"
    if not directory.is_dir():
        pytest.skip("The measured traces are not beside the checkout.")
    return directory
