import pytest

from sksurvurc.traces import read_trace


@pytest.fixture
def read(tmp_path):
    """Return a function that saves text or bytes and reads them as a trace."""

    def write_and_read(content, *args, name="trace.csv", **options):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_trace(path, *args, **options)

    return write_and_read
