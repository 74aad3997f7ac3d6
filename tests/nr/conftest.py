import pandas as pd
import pytest


@pytest.fixture
def read_reference(data_directory):
    """A function that reads a table of the standard's values, or of another simulator's results."""
    return lambda name: pd.read_csv(data_directory.parent / "nr" / f"{name}.csv")
