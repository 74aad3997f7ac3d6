"""Flattening of a matrix in which each row is a frame of consecutive slots."""

from collections.abc import Collection
from typing import Any

import numpy as np

from sksurvurc._checks import Float64Array
from sksurvurc.traces._io._columns import FRAMES, is_counter
from sksurvurc.traces._io._config import ReaderConfig
from sksurvurc.traces._io._messages import build_error
from sksurvurc.traces._io._sentinels import read_levels
from sksurvurc.traces._io._table import FileTable
from sksurvurc.traces._runs import check_runs


def join_frames(
    table: FileTable, excluded: Collection[Any], times: Any, config: ReaderConfig
) -> Float64Array:
    """Concatenate the rows. Where frame numbers or times skip, one frame of NaN marks the gap."""
    types = enumerate(table.types)
    columns = [k for k, type_ in types if type_ in ("number", "missing") and k not in excluded]
    if columns and not table.labels[columns[-1]] and table.types[columns[-1]] == "missing":
        columns.pop()  # Each line ends with a delimiter.
    if counters := _find_counters({k: table.parse_numbers(k) for k in columns}):
        columns = [k for k in columns if k not in counters]
        times = table.parse_numbers(counters[0])
    if len(columns) < 2:
        raise build_error(t"{FRAMES} requires a row of several numbers for each frame.")
    matrix = read_levels(table, columns, config)
    [rows] = check_runs(np.zeros(len(matrix)), "frames", times)
    return np.where(np.isnan(rows.values)[:, None], np.nan, matrix[rows.source_indices]).ravel()


def _find_counters(columns: dict[int, Float64Array]) -> list[int]:
    """Return the columns, at any position, that contain frame numbers or timestamps."""
    candidates = [k for k, values in columns.items() if is_counter(values, min_increments=2)]

    def is_frame_number(k: int) -> bool:
        return bool(k == min(columns) and (columns[k] % 1 == 0).all() and np.diff(columns[k]).all())

    if len(candidates) == len(columns):
        return [*filter(is_frame_number, candidates)]
    # In a short file, levels may increase by chance, but not above zero among negative levels.
    if not any((columns[k] >= 0).any() for k in columns if k not in candidates):
        return candidates
    return [k for k in candidates if is_counter(columns[k]) or is_frame_number(k)]
