"""Achieved error and channel uses, against the target."""

from typing import Any, Self

import pandas as pd
from numpy.typing import ArrayLike

from sksurvurc.allocation import target_sweep
from sksurvurc.plotting._display import (
    Display,
    draw_error_bars,
    escape_label,
    get_marker_style,
    place_legend_below,
)

# Limits the error axis, so that one very low error does not compress the other curves.
_MIN_ERROR_TO_TARGET_RATIO = 1e-3


class AllocationDisplay(Display):
    """Two panels over the target error: the error achieved, and the channel uses spent.

    The bars are 95% intervals.

    Parameters
    ----------
    table : DataFrame
        From ``target_sweep`` or ``back_test``.

    Attributes
    ----------
    ax_ : ndarray of two matplotlib Axes
    lines_ : dict
        For each allocator, its line in each panel.
    figure_
    """

    def __init__(self, table: pd.DataFrame) -> None:
        self.table = table

    @classmethod
    def from_estimator(
        cls,
        allocators: Any,
        X_train: ArrayLike,
        y_train: ArrayLike,
        X_test: ArrayLike,
        y_test: ArrayLike,
        *,
        ax: Any = None,
        **options: Any,
    ) -> Self:
        """Run ``target_sweep``, which takes all the arguments but `ax`, and plot its table."""
        return cls(target_sweep(allocators, X_train, y_train, X_test, y_test, **options)).plot(ax)

    def plot(self, ax: Any = None) -> Self:
        """Draw the display on two Axes, or on one that is then divided."""
        error_ax, uses_ax = self._init_axes_pair(ax)
        targets = self.table.index.get_level_values("target_error")
        target_range = [0.8 * targets.min(), 1.25 * targets.max()]
        error_ax.loglog(target_range, target_range, "k--", linewidth=1, label="Target", zorder=3)
        self.lines_ = {}
        for k, (name, rows) in enumerate(self.table.groupby(level="allocator", sort=False)):
            rows = rows.droplevel("allocator").sort_index()
            style = get_marker_style(k) | (
                {"color": "k", "linestyle": ":"} if "genie" in str(name) else {}
            )
            [error_line] = error_ax.plot(rows["achieved_error"], linewidth=1, **style)
            style |= {"color": error_line.get_color(), "label": escape_label(name)}
            [uses_line] = uses_ax.semilogx(rows["channel_uses"], linewidth=1, **style)
            self.lines_[name] = error_line, uses_line
        min_error = max(error_ax.get_ylim()[0], _MIN_ERROR_TO_TARGET_RATIO * target_range[0])
        for name, (line, _) in self.lines_.items():
            # The genie's error is within its target by construction.
            if "genie" not in str(name) and "error_upper" in self.table:
                allocator_rows = self.table.xs(name, level="allocator").sort_index()
                draw_error_bars(line, allocator_rows["error_lower"], allocator_rows["error_upper"])
        max_error = self.table.get("error_upper", self.table["achieved_error"]).max()
        error_ax.set_ylim(min_error, 2 * max(max_error, target_range[1]))
        if self.table["channel_uses"].max() > 10 * self.table["channel_uses"].min():
            uses_ax.set_yscale("log")
        error_ax.set_ylabel("Achieved error")
        uses_ax.set_ylabel("Mean channel uses")
        for panel in error_ax, uses_ax:
            panel.grid(True, alpha=0.3)
            if panel is uses_ax or panel.xaxis.get_major_ticks()[0].label1.get_visible():
                panel.set_xlabel("Target error")
        place_legend_below(uses_ax, [error_ax])
        return self
