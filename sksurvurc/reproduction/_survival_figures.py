"""The survival paper's figures, from their tables."""

from typing import TYPE_CHECKING, Any

import pandas as pd

from sksurvurc.plotting._display import create_figure, get_marker_style
from sksurvurc.reproduction._survival import HYBRID, MLP_1, MLP_10, OBSERVED, SIZES, WEIBULL

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_STYLE_BY_SIZE = {
    size: get_marker_style(k) | {"color": f"C{k}", "markevery": 0.15, "label": f"M = {size:,}"}
    for k, size in enumerate(SIZES)
}


def plot_failure_curves(table: pd.DataFrame) -> Figure:
    figure = create_figure(13, 3.8)
    panels = figure.subplots(1, 4, sharex=True, sharey=True)
    observed = table[(table.model == OBSERVED) & (SIZES[0] == table.M)]
    for ax, name in zip(panels, (WEIBULL, MLP_1, MLP_10, HYBRID), strict=True):
        ax.loglog(observed.horizon, observed.failure_probability, "k.", label=OBSERVED)
        for size, style in _STYLE_BY_SIZE.items():
            rows = table[(table.model == name) & (size == table.M)]
            ax.plot(rows.horizon, rows.failure_probability, **style)
        ax.set(title=name, xlabel="Horizon (s)", ylim=(1e-4, 1.5))
    panels[0].set_ylabel("Failure probability, after 0.3 s up")
    return _add_legend_and_grid(figure, panels[0])


def plot_detection_scores(table: pd.DataFrame) -> Figure:
    figure = create_figure(11, 6)
    panels = figure.subplots(2, len(SIZES), sharex=True, sharey="row")
    for (top, bottom), size in zip(panels.T, SIZES, strict=True):
        for k, (name, rows) in enumerate(table[size == table.M].groupby("model", sort=False)):
            means = rows.groupby("epsilon").mean(numeric_only=True)
            top.semilogx(means.f1, label=name, **get_marker_style(k))
            standard_error = rows.groupby("epsilon").violations_over_epsilon.sem()
            bottom.errorbar(
                means.index,
                means.violations_over_epsilon,
                2 * standard_error,
                **get_marker_style(k),
            )
        bottom.axhline(1, color="k", linestyle="--", linewidth=1)
        top.set_title(f"M = {size:,}")
        bottom.set_xlabel("Epsilon")
    panels[0, 0].set_ylabel("F1, after 0.3 s up")
    panels[1, 0].set_ylabel("Violation rate / epsilon, ± 2 s.e.")
    return _add_legend_and_grid(figure, panels[0, -1])


def plot_intervals(table: pd.DataFrame) -> Figure:
    figure = create_figure(9, 7)
    panels = figure.subplots(2, 2, sharex=True, sharey="row")
    for ax, (_, group) in zip(panels.flat, table.groupby(["elapsed", "model"]), strict=True):
        for size, style in _STYLE_BY_SIZE.items():
            rows = group[size == group.M]
            ax.loglog(rows.epsilon, rows.reliable_duration, **style)
            color = style["color"]
            ax.fill_between(rows.epsilon, rows.lower, rows.upper, color=color, alpha=0.2, lw=0)
        ax.plot(rows.epsilon, rows.observed, "k.", label=OBSERVED)
        title = f"{rows.model.iloc[0]}, after {rows.elapsed.iloc[0]:g} s up"
        ax.set(title=title, xlabel="Epsilon", ylabel="tau* (s), with its 95% interval")
        ax.label_outer()
    return _add_legend_and_grid(figure, panels[0, 0])


def plot_threshold_sweep(table: pd.DataFrame) -> Figure:
    figure = create_figure(11, 8)
    labels = {
        "reliable_duration": "tau* at epsilon 0.01 (s)",
        "mean": "Mean remaining time (s)",
        "variance": "Variance of remaining time (s²)",
    }
    panels = figure.subplots(len(labels), 3, sharex=True, sharey="row")
    for column, (threshold_db, group) in zip(
        panels.T, table.groupby("threshold_db", sort=False), strict=True
    ):
        for ax, (quantity, label) in zip(column, labels.items(), strict=True):
            for k, (name, rows) in enumerate(group.groupby("model", sort=False)):
                style = (
                    {"color": "k", "marker": ".", "ls": ""}
                    if name == OBSERVED
                    else get_marker_style(k)
                )
                ax.plot(rows.elapsed, rows[quantity], label=name, **style)
            ax.set(xlabel="Elapsed time (s)", ylabel=label)
            ax.label_outer()
        column[0].set_title(f"Threshold {threshold_db} dB")
    return _add_legend_and_grid(figure, panels[0, 0])


def _add_legend_and_grid(figure: Figure, legend_ax: Any) -> Figure:
    handles, labels = legend_ax.get_legend_handles_labels()
    figure.legend(handles, labels, loc="outside upper center", ncols=len(labels), frameon=False)
    for ax in figure.axes:
        ax.grid(True, alpha=0.3)
    return figure
