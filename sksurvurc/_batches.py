"""Row batches. Windows are a view of a trace, and a whole copy is `window` times its size."""

from collections.abc import Iterator

_VALUES_PER_BATCH = 2**16


def iter_row_batches(n_rows: int, row_size: int, min_rows: int = 1) -> Iterator[slice]:
    """Yield slices of rows, each small enough to stay in the processor's cache."""
    step = max(_VALUES_PER_BATCH // row_size, min_rows)
    for start in range(0, n_rows, step):
        yield slice(start, min(start + step, n_rows))
