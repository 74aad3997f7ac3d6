import pytest
from matplotlib import pyplot


@pytest.fixture(autouse=True)
def empty_working_directory(tmp_path, monkeypatch):
    """Some examples write files, and leave figures open."""
    monkeypatch.chdir(tmp_path)
    yield
    pyplot.close("all")
