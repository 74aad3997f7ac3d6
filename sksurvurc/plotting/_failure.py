"""The conditional failure probability of a survival model."""

from typing import TYPE_CHECKING, Any, Self

import numpy as np

from sksurvurc._checks import Float64Array
from sksurvurc.metrics._outcomes import Outcomes
from sksurvurc.metrics._scorers import unwrap_final_estimator
from sksurvurc.plotting._display import (
    Display,
    escape_label,
    format_axis_label,
    get_next_marker_style,
    place_legend_below,
)

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MAX_STEPS = 2000


class FailureProbabilityDisplay(Display):
    """The failure probability within a horizon, with its confidence band and empirical curve.

    Parameters
    ----------
    horizon, probability : ndarray of shape (n_points,)
    band : pair of ndarrays of shape (n_points,), optional
        The lower and upper bound on the horizon at each probability.
    empirical : pair of ndarrays, optional
        Horizons, and the fraction of periods that had failed by each.
    elapsed : float, default=0.0
    name : str, default="Model"
    unit : str, default="s"
        The unit of the durations.

    Attributes
    ----------
    line_ : matplotlib Line2D
    ax_, figure_
    """

    def __init__(
        self,
        horizon: Float64Array,
        probability: Float64Array,
        *,
        band: tuple[Float64Array, Float64Array] | None = None,
        empirical: tuple[Float64Array, Float64Array] | None = None,
        elapsed: float = 0.0,
        name: str = "Model",
        unit: str = "s",
    ) -> None:
        self.horizon = horizon
        self.probability = probability
        self.band = band
        self.empirical = empirical
        self.elapsed = elapsed
        self.name = name
        self.unit = unit

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        y: Any = None,
        *,
        X: Any = None,
        elapsed: float | None = None,
        confidence: float | None = 0.95,
        name: str | None = None,
        unit: str = "s",
        ax: Axes | None = None,
    ) -> Self:
        """Plot a fitted model, from its own epsilon or below up to 0.9.

        Parameters
        ----------
        estimator : fitted survival model, or a Pipeline or search that ends in one
        y : array-like, optional
            Periods, for their Kaplan-Meier curve.
        X : array-like of shape (1, n_features), optional
            The one row to plot, if the model has covariates.
        elapsed : float, optional
            By default the model's.
        confidence : float or None, default=0.95
            None omits the band.
        name : str, optional
        unit : str, default="s"
            The unit of the durations.
        ax : matplotlib Axes, optional
        """
        if X is not None and np.shape(X)[:-1] != (1,):
            raise ValueError(f"X must have exactly one row; got shape {np.shape(X)}.")
        model, X = unwrap_final_estimator(estimator, X)
        elapsed = model.elapsed if elapsed is None else elapsed
        probability = np.geomspace(min(model.epsilon / 2, 1e-3), 0.9, 100)
        query = {"epsilon": probability, "elapsed": elapsed}
        band = None
        if confidence is not None:
            band = model.reliable_duration_interval(X, confidence=confidence, **query)
        return cls(
            model.reliable_duration(X, **query),
            probability,
            band=band,
            empirical=None if y is None else _estimate_kaplan_meier(y, elapsed),
            elapsed=elapsed,
            name=type(model).__name__ if name is None else name,
            unit=unit,
        ).plot(ax)

    def plot(self, ax: Axes | None = None) -> Self:
        """Draw the display, on `ax` if it is given."""
        ax = self._init_axes(ax)
        ax.set(xscale="log", yscale="log")
        style: dict[str, Any] = get_next_marker_style(ax) | {
            "markevery": 0.1,
            "label": escape_label(self.name),
        }
        [self.line_] = ax.plot(self.horizon, self.probability, **style)
        if self.empirical is not None:
            ax.step(*self.empirical, "k", where="post", linewidth=1, zorder=1.5, label="Observed")
        if self.band is not None:
            # A bound may be zero or infinite, which log axes cannot show.
            bounds = np.clip(self.band, self.horizon / 1e3, self.horizon * 1e3)
            color = self.line_.get_color()
            ax.fill_betweenx(self.probability, *bounds, color=color, alpha=0.2, linewidth=0)
        elapsed_label = (
            f", after {self.elapsed:g} {escape_label(self.unit)} up" if self.elapsed else ""
        )
        ax.set(
            xlabel=format_axis_label("Horizon", self.unit) + elapsed_label,
            ylabel="Failure probability",
        )
        ax.grid(True, alpha=0.3)
        place_legend_below(ax)
        return self


def _estimate_kaplan_meier(y: Any, elapsed: float) -> tuple[Float64Array, Float64Array]:
    outcomes = Outcomes(y, 0.0, elapsed, None)
    failure_indices = np.flatnonzero(outcomes.mass)
    if len(failure_indices) > _MAX_STEPS:
        failure_indices = failure_indices[
            np.unique(np.geomspace(1, len(failure_indices), _MAX_STEPS).astype(int)) - 1
        ]
    return outcomes.remaining[failure_indices], outcomes.mass.cumsum()[
        failure_indices
    ] / outcomes.total
