"""Conversions between decibels and linear power."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from sksurvurc._checks import Float64Array, check_elements, to_float_array


def db_to_linear(level_db: Any) -> Any:
    """Return ``10 ** (level_db / 10)`` as float64: dBm become milliwatts.

    A pandas Series keeps its index, a list of arrays stays a list of runs, and missing values
    stay missing.

    Examples
    --------
    >>> db_to_linear([-10, 0, 20]).tolist()
    [0.1, 1.0, 100.0]
    """
    return _convert_trace(level_db, "level_db", lambda level: 10 ** (level / 10))


def linear_to_db(power: Any) -> Any:
    """Return ``10 log10(power)`` as float64. Zero power is minus infinity.

    A pandas Series keeps its index, a list of arrays stays a list of runs, and missing values
    stay missing.

    Examples
    --------
    >>> linear_to_db([0.1, 1, 100]).tolist()
    [-10.0, 0.0, 20.0]
    """
    return _convert_trace(power, "power", _compute_decibels)


def _compute_decibels(power: Float64Array) -> Float64Array:
    check_elements(~(power < 0), power, "power must not be negative", "Is it in decibels already?")
    with np.errstate(divide="ignore"):
        return 10 * np.log10(power)


def _convert_trace(trace: Any, name: str, formula: Callable[[Float64Array], Float64Array]) -> Any:
    if isinstance(trace, list | tuple) and trace and isinstance(trace[0], np.ndarray | pd.Series):
        return [_convert_trace(run, name, formula) for run in trace]
    values = formula(to_float_array(trace, name))
    # The index holds the times, without which the trace's gaps would be bridged.
    if isinstance(trace, pd.Series):
        return pd.Series(values, index=trace.index, name=trace.name, copy=False)
    return values
