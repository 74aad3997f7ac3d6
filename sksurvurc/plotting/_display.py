"""The base class and helpers of the displays."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from sksurvurc._checks import Float64Array
from sksurvurc._errors import escape_control_characters

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

# Exceeds the horizontal resolution of a printed figure.
_N_DOWNSAMPLING_BINS = 4000
_MARKERS = "osD^P<X>*h"


class Display:
    ax_: Any
    figure_: Any

    def _init_axes(self, ax: Axes | None) -> Axes:
        if isinstance(ax, list | tuple | np.ndarray):
            raise ValueError(f"ax must be one Axes for this display; got {np.size(ax)}.")
        if ax is None:
            from matplotlib import pyplot

            _, ax = pyplot.subplots(layout="constrained")
        self.ax_ = ax
        self.figure_ = ax.figure
        return ax

    def _init_axes_pair(self, ax: Any) -> Any:
        """Return two panels: the given pair, or the halves of one Axes, which is then hidden."""
        if np.ndim(ax) == 0:
            parent = self._init_axes(ax)
            subplot_spec = parent.get_subplotspec()
            if subplot_spec is None:
                raise ValueError("ax is not a subplot, so it cannot be divided. Pass two Axes.")
            parent.set_visible(False)
            ax = subplot_spec.subgridspec(2, 1).subplots(sharex=True)
            ax[0].tick_params(labelbottom=False)
        if np.size(ax) != 2:
            raise ValueError(f"ax must be one Axes or two; got {np.size(ax)}.")
        self.ax_ = np.ravel(ax)
        self.figure_ = self.ax_[0].figure
        return self.ax_


def create_figure(width: float, height: float) -> Figure:
    """Create a figure without pyplot, so that no window system is needed."""
    from matplotlib.figure import Figure

    return Figure((width, height), dpi=150, layout="constrained")


def get_marker_style(index: int) -> dict[str, Any]:
    """Return the marker style of curve `index`, which distinguishes it in greyscale."""
    return {"marker": _MARKERS[index % len(_MARKERS)], "markersize": 5, "markerfacecolor": "none"}


def get_next_marker_style(ax: Axes) -> dict[str, Any]:
    """Return the marker style for the next curve on `ax`."""
    labelled_lines = set(ax.get_legend_handles_labels()[0])
    return get_marker_style(
        sum(line in labelled_lines and line.get_marker() != "None" for line in ax.lines)
    )


def draw_error_bars(line: Any, lower: Any, upper: Any) -> None:
    """Draw a bar through each point of `line`. On log axes, a lower bound of 0 is off the axes."""
    x = line.get_xdata()
    lower = np.asarray(lower)
    upper = np.asarray(upper)
    style = {"fmt": "none", "ecolor": line.get_color(), "elinewidth": 0.8, "capsize": 2}
    line.axes.errorbar(x, upper, [upper - lower, np.zeros(len(x))], **style)


def place_legend_below(ax: Any, other_axes: Sequence[Axes] = ()) -> None:
    """Place one legend for `ax` and `other_axes` below the x label of `ax`, without duplicates."""
    from matplotlib.transforms import offset_copy

    entries: dict[str, Any] = {}
    for panel in (*other_axes, ax):
        handles, labels = panel.get_legend_handles_labels()
        entries = entries | {
            label: handle
            for label, handle in zip(labels, handles, strict=True)
            if label not in entries
        }
    offset_inches = (ax.bbox.y0 - ax.xaxis.get_tightbbox().y0) / ax.figure.dpi
    placement = {"loc": "upper center", "bbox_to_anchor": (0.5, 0), "borderaxespad": 0.1}
    placement["bbox_transform"] = offset_copy(ax.transAxes, ax.figure.figure, y=-offset_inches)
    style = {"frameon": False, "fontsize": "small", "columnspacing": 1.2}
    for n_columns in range(len(entries), 0, -1):
        legend = ax.legend(entries.values(), entries, ncols=n_columns, **placement, **style)
        if legend.get_window_extent().width <= ax.bbox.width:
            break


def format_axis_label(quantity: str, unit: str | None) -> str:
    return f"{quantity} ({escape_label(unit)})" if unit else quantity


def escape_label(name: object) -> str:
    """Escape user text, so that Matplotlib neither parses it as mathtext nor hides it."""
    text = escape_control_characters(name)
    return " " * text.startswith("_") + text.replace("$", r"\$")


def downsample_extrema(x: Float64Array, y: Float64Array) -> tuple[Float64Array, Float64Array]:
    """Reduce a long series to the minimum, the maximum and the first NaN of each bin."""
    if len(y) <= 4 * _N_DOWNSAMPLING_BINS:
        return x, y
    bin_size = -(-len(y) // _N_DOWNSAMPLING_BINS)
    bins = np.pad(y, (0, -len(y) % bin_size), "edge").reshape(-1, bin_size)
    is_missing = np.isnan(bins)
    min_indices = np.where(is_missing, np.inf, bins).argmin(axis=1)
    max_indices = np.where(is_missing, -np.inf, bins).argmax(axis=1)
    indices = np.unique(
        [min_indices, max_indices, is_missing.argmax(axis=1)] + bin_size * np.arange(len(bins))
    )
    return x[indices], y[indices]
