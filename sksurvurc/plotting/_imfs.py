"""A series and its intrinsic mode functions."""

from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike

from sksurvurc._checks import check_finite
from sksurvurc.plotting._display import Display, downsample_extrema, format_axis_label

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class IMFDisplay(Display):
    """A series above its components, fastest first, all to one scale.

    Parameters
    ----------
    components : array-like of shape (n_imfs + 1, n_samples)
        From ``EMDTransformer.decompose``.
    unit : str, optional
        The unit of the series.

    Attributes
    ----------
    lines_ : list of matplotlib Line2D
        The series, and then each component.
    ax_, figure_
    """

    def __init__(self, components: ArrayLike, *, unit: str | None = None) -> None:
        self.components = components
        self.unit = unit

    @classmethod
    def from_estimator(
        cls, transformer: Any, x: ArrayLike, *, unit: str | None = None, ax: Axes | None = None
    ) -> Self:
        """Decompose the series `x` with an ``EMDTransformer``, and plot the result on `ax`."""
        return cls(transformer.decompose(x), unit=unit).plot(ax)

    def plot(self, ax: Axes | None = None) -> Self:
        """Draw the display, on `ax` if it is given."""
        components = check_finite(self.components, "components")
        if components.ndim != 2 or not components.size:
            raise ValueError(
                f"components must be a non-empty 2-D array; got shape {components.shape}."
            )
        ax = self._init_axes(ax)
        rows = np.vstack([components.sum(axis=0), components])
        names = ["Series", *(f"IMF {k}" for k in range(1, len(components))), "Residue"]
        spans = np.ptp(rows, axis=1)
        heights = np.maximum(spans / (spans.max() or 1), 0.3) + 0.1
        baselines = heights / 2 - heights.cumsum()
        self.lines_ = []
        samples = np.arange(components.shape[1], dtype=float)
        for k, (row, baseline) in enumerate(zip(rows, baselines, strict=True)):
            scaled = (row - (row.max() + row.min()) / 2) / (spans.max() or 1) + baseline
            self.lines_ += ax.plot(
                *downsample_extrema(samples, scaled), "C0" if k else "k", linewidth=1
            )
        ax.set_yticks(baselines, names)
        range_ax = ax.secondary_yaxis("right")
        range_ax.set_yticks(baselines, [f"{span:.3g}" for span in spans])
        range_ax.set_ylabel(format_axis_label("Peak to peak", self.unit))
        ax.margins(x=0)
        ax.set_xlabel("Sample")
        return self
