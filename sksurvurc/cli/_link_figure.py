"""The figure that ``link --plot`` draws."""

from typing import Any

import numpy as np
import pandas as pd

from sksurvurc.metrics import violation_rate
from sksurvurc.metrics._survival import compute_violation_interval
from sksurvurc.plotting import FailureProbabilityDisplay, PromiseDisplay, TraceDisplay
from sksurvurc.plotting._display import create_figure
from sksurvurc.survival import LinkAssessment

_MAX_PLOTTED_PERIODS = 15


def plot_assessment(
    result: LinkAssessment, last_run: pd.Series, trace_settings: dict[str, Any], live: bool
) -> Any:
    """Plot the end of the trace, which was held out, the fitted model and the validation."""
    figure = create_figure(9, 7)
    segment = result._segments[-1]
    starts = segment.run.source_indices[segment.periods.first_index]
    start = starts[-_MAX_PLOTTED_PERIODS] if len(starts) > _MAX_PLOTTED_PERIODS else 0
    predictor = result.model if live and len(starts) else None
    layout: Any = [["trace", "trace"], ["fit", "validation"]]
    if live:
        layout = [["trace"], *([] if predictor is None else [["duration"]]), ["validation"]]
    axes = figure.subplot_mosaic(layout)
    # All the runs together decided what a missing sample means. One run may not show it.
    settings: dict[str, Any] = trace_settings | {"lost": segment.rule.lost or "unknown"}
    ax = axes["trace"] if predictor is None else [axes["trace"], axes["duration"]]
    TraceDisplay.from_trace(
        last_run, **settings, predictor=predictor, samples=slice(start, None), ax=ax
    )
    if not live:
        periods = result.target if result.target.time.max() > result.elapsed else None
        FailureProbabilityDisplay.from_estimator(
            result.model, periods, name="Hybrid", ax=axes["fit"]
        )
    if (held_out := result.held_out) is None:
        axes["validation"].set_visible(False)
        return figure
    epsilons = np.geomspace(min(result.epsilon, 0.01), max(result.epsilon, 0.3), 6)
    predictions = [held_out.predict_online(epsilon) for epsilon in epsilons]
    rates, intervals = (
        np.transpose([metric(held_out.y, tau, elapsed=result.elapsed) for tau in predictions])
        for metric in (violation_rate, compute_violation_interval)
    )
    display = PromiseDisplay(epsilons, rates, interval=intervals, name="Held out, online")
    display.plot(axes["validation"])
    return figure
