"""What the caller has declared about a file."""

from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

import numpy as np

from sksurvurc._checks import Float64Array, to_float_array


class ReaderConfig(NamedTuple):
    """The options of `read_trace`, and the ``--unit`` of the commands."""

    where: Mapping[Any, Any] | None = None
    frames: bool = False
    time_column: str | int | None = "auto"
    time_unit: str | None = None
    time_format: str | None = None
    missing_values: Collection[float | str] | None = None
    decimal: str | None = None
    encoding: str = "utf-8-sig"
    level_unit: str | None = None


def split_sentinels(missing_values: Any) -> tuple[Float64Array, list[str]]:
    """Split `missing_values` into numbers and words."""
    if missing_values is None or np.isscalar(missing_values):
        missing_values = [] if missing_values is None else [missing_values]
    numbers = []
    words = []
    for sentinel in missing_values:
        try:
            numbers.append(float(sentinel) if isinstance(sentinel, str) else sentinel)
        except ValueError:
            words.append(sentinel.strip())
    return to_float_array(numbers, "missing_values"), words
