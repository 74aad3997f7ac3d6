"""Survival and hazard curves for each row, in the form that scikit-survival returns."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from sksurvurc._batches import iter_row_batches
from sksurvurc._checks import Float64Array, check_non_negative
from sksurvurc.survival._protocols import HazardModel

_MAX_TABLE_VALUES = 2**30


@dataclass(frozen=True, eq=False)
class TimeFunction:
    """``S(time)`` or ``H(time)`` of one row. A call evaluates the model, also between the `x`.

    Attributes
    ----------
    x : ndarray
        The distinct training durations.
    y : ndarray
        The values at `x`, computed on access.
    domain : tuple of float
        From zero to the longest training duration. Past it, a call extrapolates.
    """

    x: Float64Array = field(repr=False)
    _model: HazardModel = field(repr=False)
    _covariates: Float64Array | None = field(repr=False)
    _is_survival: bool = field(repr=False)

    @property
    def y(self) -> Float64Array:
        return self(self.x)

    @property
    def domain(self) -> tuple[float, float]:
        return 0.0, float(self.x[-1])

    def __call__(self, time: ArrayLike) -> Float64Array:
        time = check_non_negative(time, "time")
        return self._evaluate(time)[..., 0][()]

    def _evaluate(self, time: Float64Array) -> Float64Array:
        hazard = self._model._cumulative_hazard(time[..., None], self._covariates)
        return np.exp(-hazard) if self._is_survival else hazard


def build_time_functions(
    model: HazardModel,
    times: Float64Array,
    X: Float64Array | None,
    row_count: int,
    is_survival: bool,
    return_array: bool,
) -> NDArray[Any]:
    def build_function(rows: slice) -> TimeFunction:
        return TimeFunction(times, model, None if X is None else X[rows].copy(), is_survival)

    if not return_array:
        return np.fromiter(
            (build_function(slice(row, row + 1)) for row in range(row_count)), object
        )
    if row_count * len(times) > _MAX_TABLE_VALUES:
        raise ValueError(
            f"return_array=True with {row_count:,} rows and {len(times):,} times exceeds the "
            "limit of 8 GiB. Pass fewer rows, or use return_array=False and call the functions."
        )
    table = np.empty((row_count, len(times)))
    for rows in iter_row_batches(row_count, len(times), min_rows=row_count if X is None else 1):
        table[rows] = build_function(rows)._evaluate(times).T
    return table
