"""A trace with its connected periods."""

from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike

from sksurvurc._checks import BoolArray, Float64Array
from sksurvurc.plotting._display import (
    Display,
    downsample_extrema,
    escape_label,
    format_axis_label,
    place_legend_below,
)
from sksurvurc.traces import link_states
from sksurvurc.traces._periods import segment_trace
from sksurvurc.traces._rule import check_rule

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class TraceDisplay(Display):
    """The level over time, with the threshold, connected periods and optional reliable duration.

    Parameters
    ----------
    time, rss_db : ndarray of shape (n_samples,)
    threshold_db : float
    connected : ndarray of bool, of shape (n_samples,)
    promise, time_left : ndarray of shape (n_samples,), optional
        The reliable duration and the true remaining time at each sample.
    name : str, optional
    unit : str, default="dB"
        The unit of the levels, such as "dBm".
    part : str, optional
        A label for the displayed range of a longer trace.

    Attributes
    ----------
    line_ : matplotlib Line2D
    ax_ : matplotlib Axes, or with `promise` an ndarray of two
    figure_
    """

    def __init__(
        self,
        time: Float64Array,
        rss_db: Float64Array,
        threshold_db: float,
        connected: BoolArray,
        *,
        promise: Float64Array | None = None,
        time_left: Float64Array | None = None,
        name: object = None,
        unit: str = "dB",
        part: str | None = None,
    ) -> None:
        self.time = time
        self.rss_db = rss_db
        self.threshold_db = threshold_db
        self.connected = connected
        self.promise = promise
        self.time_left = time_left
        self.name = name
        self.unit = unit
        self.part = part

    @classmethod
    def from_trace(
        cls,
        rss_db: Any,
        threshold_db: float,
        sample_rate: float | None = None,
        *,
        predictor: Any = None,
        times: ArrayLike | None = None,
        extra: Any = None,
        hysteresis_db: float = 0.0,
        max_gap: float | None = None,
        lost: str | None = None,
        survival_time: float = 0.0,
        fails: str = "below",
        samples: slice = slice(None),
        unit: str | None = None,
        ax: Any = None,
    ) -> Self:
        """Plot one run.

        Parameters
        ----------
        rss_db, threshold_db, sample_rate, times, extra, hysteresis_db, max_gap
            As in ``link_states``.
        lost, survival_time, fails
            As in ``link_states``.
        predictor : fitted BlockagePredictor, optional
            Adds a panel with its reliable duration and the true remaining time at each sample.
        samples : slice, optional
            The range to show. The predictor's features still use the earlier samples.
        unit : str, optional
            The unit of the levels. By default dBm if the Series' header says so, and otherwise dB.
        ax : matplotlib Axes, optional
        """
        rule = check_rule(threshold_db, hysteresis_db, lost, survival_time, fails)
        segmented_runs = segment_trace(
            rss_db, rule, sample_rate, times, max_gap, causal=predictor is not None
        )
        if len(segmented_runs) > 1:
            raise ValueError(f"rss_db holds {len(segmented_runs)} runs. Plot them one at a time.")
        [segmented] = segmented_runs
        run = segmented.run
        connected = segmented.connected
        positions = segmented.run.source_indices
        time = segmented.get_seconds(np.arange(len(positions)))

        if not isinstance(samples, slice):
            raise ValueError(f"samples must be a slice, such as slice(500); got {samples!r}.")
        start, stop, _ = samples.indices(run.n_samples)
        is_shown = (start <= positions) & (positions < stop)
        if not is_shown.any():
            raise ValueError(f"samples={samples} holds none of the {run.n_samples} samples.")
        predictions: dict[str, Any] = {}
        if predictor is not None:
            options: dict[str, Any] = {"times": times, "extra": extra, "max_gap": max_gap}
            options |= {"as_frame": hasattr(predictor, "feature_names_in_")}
            X, y = link_states(rss_db, sample_rate=sample_rate, **rule._asdict(), **options)
            rows = is_shown[connected]
            reliable_duration = np.full(is_shown.sum(), np.nan)
            remaining_time = np.full(is_shown.sum(), np.nan)
            if rows.any():
                reliable_duration[connected[is_shown]] = predictor.predict(X[rows])
                remaining_time[connected[is_shown]] = np.where(y.event, y.time, np.nan)[rows]
            predictions = {"promise": reliable_duration, "time_left": remaining_time}
        arguments = time[is_shown], run.values[is_shown], threshold_db, connected[is_shown]
        name = getattr(rss_db, "name", None)
        header = getattr(rss_db, "attrs", {}).get("header", name)
        unit = unit or ("dBm" if "dbm" in str(header).lower() else "dB")
        part = f"samples {start:,} to {stop - 1:,} of {run.n_samples:,}"
        range_label = None if is_shown.all() else part
        return cls(*arguments, name=name, unit=unit, part=range_label, **predictions).plot(ax)

    def plot(self, ax: Any = None) -> Self:
        """Draw the display. With `promise`, `ax` is two Axes or one to divide."""
        if self.promise is None:
            top = self._init_axes(ax)
            bottom = top
        else:
            top, bottom = self._init_axes_pair(ax)
            self._plot_reliable_duration(bottom, self.promise)
        name = "Level" if self.name is None else escape_label(self.name)
        [self.line_] = top.plot(
            *downsample_extrema(self.time, self.rss_db), "C0", linewidth=1, label=name
        )
        top.axhline(self.threshold_db, color="C3", linestyle="--", linewidth=1, label="Threshold")
        time, is_up = downsample_extrema(self.time, self.connected.astype(float))
        band: dict[str, Any] = {"color": "C2", "alpha": 0.15, "linewidth": 0, "label": "Connected"}
        top.fill_between(time, 0, is_up, step="mid", transform=top.get_xaxis_transform(), **band)
        top.margins(x=0)
        top.set_ylabel(format_axis_label("Level", self.unit))
        part = f"; {escape_label(self.part)}" if self.part else ""
        bottom.set(xlabel=f"Time (s){part}", xlim=top.get_xlim())
        place_legend_below(bottom, [top])
        return self

    def _plot_reliable_duration(self, ax: Axes, reliable_duration: Float64Array) -> None:
        if self.time_left is not None:
            ax.plot(
                *downsample_extrema(self.time, self.time_left),
                "0.6",
                linewidth=1,
                label="Remaining time",
            )
        ax.plot(
            *downsample_extrema(self.time, reliable_duration),
            "C1",
            linewidth=1.5,
            label="Reliable duration",
        )
        ax.set(ylabel="Duration (s)", ylim=(0, 2 * np.nanmax(reliable_duration, initial=0) or None))
        ax.margins(x=0)
