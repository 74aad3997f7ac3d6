"""Forecasts and true values."""

from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.metrics import root_mean_squared_error
from sklearn.utils import column_or_1d

from sksurvurc.plotting._display import (
    Display,
    downsample_extrema,
    escape_label,
    format_axis_label,
    get_next_marker_style,
    place_legend_below,
)

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class ForecastDisplay(Display):
    """Forecasts and true values, slot by slot. Several forecasts may share one `ax`.

    Parameters
    ----------
    y_true, y_pred : array-like of shape (n_slots,)
    name : str, default="Forecast"
    unit : str, optional
        The unit of the series.

    Attributes
    ----------
    line_ : matplotlib Line2D
    ax_, figure_
    """

    def __init__(
        self,
        y_true: ArrayLike,
        y_pred: ArrayLike,
        *,
        name: str = "Forecast",
        unit: str | None = None,
    ) -> None:
        self.y_true = y_true
        self.y_pred = y_pred
        self.name = name
        self.unit = unit

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: ArrayLike,
        y: ArrayLike,
        *,
        name: str | None = None,
        unit: str | None = None,
        ax: Axes | None = None,
    ) -> Self:
        """Plot a fitted forecaster on the windows `X` and their targets `y`."""
        name = type(estimator).__name__ if name is None else name
        return cls.from_predictions(y, estimator.predict(X), name=name, unit=unit, ax=ax)

    @classmethod
    def from_predictions(
        cls,
        y_true: ArrayLike,
        y_pred: ArrayLike,
        *,
        name: str = "Forecast",
        unit: str | None = None,
        ax: Axes | None = None,
    ) -> Self:
        """Plot precomputed forecasts, such as those of ``walk_forward``."""
        return cls(y_true, y_pred, name=name, unit=unit).plot(ax)

    def plot(self, ax: Axes | None = None) -> Self:
        """Draw the display, on `ax` if it is given."""
        truth, forecast = (column_or_1d(y, dtype=float) for y in (self.y_true, self.y_pred))
        label = f"{escape_label(self.name)} (RMSE {root_mean_squared_error(truth, forecast):.3g})"
        ax = self._init_axes(ax)
        slots = np.arange(len(truth), dtype=float)
        displayed_truth = downsample_extrema(slots, truth)
        if not any(np.array_equal(line.get_ydata(), displayed_truth[1]) for line in ax.lines):
            ax.plot(*displayed_truth, "k", linewidth=1, label="Actual")
        style: dict[str, Any] = get_next_marker_style(ax) | {
            "markevery": 0.15,
            "linewidth": 1,
            "label": label,
        }
        [self.line_] = ax.plot(*downsample_extrema(slots, forecast), **style)
        ax.margins(x=0)
        ax.set(xlabel="Slot", ylabel=format_axis_label("Interference", self.unit))
        place_legend_below(ax)
        return self
