"""The EMD paper's table and figures, from their tables."""

from typing import TYPE_CHECKING

import pandas as pd

from sksurvurc.plotting import AllocationDisplay, ForecastDisplay
from sksurvurc.plotting._display import create_figure
from sksurvurc.reproduction._emd import ACTUAL, CAUSAL, DEFAULT, LOOK_AHEAD, SCENARIOS

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MAX_PLOTTED_SLOTS = 80


def plot_rmse(table: pd.DataFrame) -> Figure:
    figure = create_figure(11, 3.2)
    for ax, scenario in zip(figure.subplots(1, 3, sharey=True), SCENARIOS, strict=True):
        rows = table[table.scenario == scenario][::-1]
        colors = ["C3" if "future" in method else "C0" for method in rows.method]
        ax.bar_label(ax.barh(rows.method, rows.rmse, color=colors), fmt="%.2f", padding=2)
        ax.set(
            title=scenario, xlabel="RMSE (over the noise power)", xlim=(0, 1.2 * rows.rmse.max())
        )
    return figure


def plot_forecasts(table: pd.DataFrame) -> Figure:
    figure = create_figure(14, 10)
    for pair, scenario in zip(figure.subplots(3, 2), SCENARIOS, strict=True):
        rows = table[table.scenario == scenario][:_MAX_PLOTTED_SLOTS]
        for ax, base in zip(pair, ("LSTM", "ARIMA"), strict=True):
            for name in base, LOOK_AHEAD.format(base), CAUSAL.format(base), DEFAULT:
                ForecastDisplay.from_predictions(rows[ACTUAL], rows[name], name=name, ax=ax)
            range_label = (
                f"the first {len(rows)} of {(table.scenario == scenario).sum():,} test slots"
            )
            ax.set(title=f"{base}, {scenario}: {range_label}", ylabel="Interference over noise")
    return figure


def plot_allocations(table: pd.DataFrame) -> Figure:
    figure = create_figure(11, 11)
    for pair, scenario in zip(figure.subplots(3, 2, sharex=True), SCENARIOS, strict=True):
        rows = table[table.scenario == scenario].set_index(["allocator", "target_error"])
        AllocationDisplay(rows).plot(pair)
        pair[0].set_title(scenario, loc="left")
        legend = pair[1].get_legend()
        legend.remove()
    labels = [text.get_text() for text in legend.get_texts()]
    figure.legend(legend.legend_handles, labels, loc="outside upper center", ncols=3)
    return figure
