"""The calibration of a survival model: its violation rate against the target."""

from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike

from sksurvurc._checks import Float64Array, check_probability
from sksurvurc.metrics import violation_rate
from sksurvurc.metrics._scorers import unwrap_final_estimator
from sksurvurc.metrics._survival import compute_violation_interval
from sksurvurc.plotting._display import (
    Display,
    draw_error_bars,
    escape_label,
    get_next_marker_style,
    place_legend_below,
)

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class PromiseDisplay(Display):
    """The violation rate against its target, epsilon. Points above the diagonal miss the target.

    Parameters
    ----------
    promised, achieved : ndarray of shape (n_points,)
        The targets and the violation rates. A rate of zero is a triangle on the lower edge.
    interval : pair of ndarrays of shape (n_points,), optional
        The bounds of the error bars. ``from_estimator`` gives 95% intervals.
    name : str, default="Model"

    Attributes
    ----------
    line_ : matplotlib Line2D
    ax_, figure_
    """

    def __init__(
        self,
        promised: Float64Array,
        achieved: Float64Array,
        *,
        interval: Any = None,
        name: str = "Model",
    ) -> None:
        self.promised = promised
        self.achieved = achieved
        self.name = name
        self.interval = interval

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: Any,
        y: Any = None,
        *,
        epsilons: ArrayLike = (1e-3, 3e-3, 1e-2, 3e-2, 0.1, 0.3),
        name: str | None = None,
        ax: Axes | None = None,
    ) -> Self:
        """Plot a fitted model on held-out data, at its own `elapsed`.

        Parameters
        ----------
        estimator : fitted survival model, or a Pipeline or search that ends in one
        X, y : array-like
            As ``fit`` takes them: the periods alone, or covariates and periods.
        epsilons : array-like of float
        name : str, optional
        ax : matplotlib Axes, optional
        """
        model, X = unwrap_final_estimator(estimator, X)
        if y is None:
            y = X
            X = None
        targets = np.unique(check_probability(epsilons, "epsilons"))
        reliable_durations = model.reliable_duration(
            X, epsilon=targets if X is None else targets[:, None]
        )
        achieved = np.array(
            [violation_rate(y, tau, elapsed=model.elapsed) for tau in reliable_durations]
        )
        bounds = [
            compute_violation_interval(y, tau, elapsed=model.elapsed) for tau in reliable_durations
        ]
        name = type(model).__name__ if name is None else name
        return cls(targets, achieved, interval=np.transpose(bounds), name=name).plot(ax)

    def plot(self, ax: Axes | None = None) -> Self:
        """Draw the display, on `ax` if it is given."""
        ax = self._init_axes(ax)
        targets = np.asarray(self.promised)
        achieved = np.asarray(self.achieved)
        target_range = targets[[0, -1]] * [0.8, 1.25]
        ax.loglog(target_range, target_range, "k--", linewidth=1, label="Target")
        nonzero_rates = np.where(achieved > 0, achieved, np.nan)
        [self.line_] = ax.plot(
            targets, nonzero_rates, label=escape_label(self.name), **get_next_marker_style(ax)
        )
        if self.interval is not None:
            draw_error_bars(self.line_, *self.interval)
        # A bar may reach zero, so the lower limit is set from the points.
        labelled_lines = [line for line in ax.lines if not str(line.get_label()).startswith("_")]
        points = np.concatenate([line.get_ydata() for line in labelled_lines])
        ax.set_ylim(np.nanmin(points) / 5, min(1, 2 * ax.dataLim.y1))
        zero_rate_targets = targets[achieved == 0]
        edge_transform = ax.get_xaxis_transform()
        ax.plot(
            zero_rate_targets,
            np.full(len(zero_rate_targets), 0.02),
            "v",
            color=self.line_.get_color(),
            transform=edge_transform,
        )
        ax.set(xlabel="Target failure probability", ylabel="Violation rate")
        ax.grid(True, alpha=0.3)
        place_legend_below(ax)
        return self
