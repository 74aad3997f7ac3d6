"""The list of experiments, and the function that runs them all."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import pandas as pd

from sksurvurc._checks import check_count
from sksurvurc._extras import require_extra
from sksurvurc._workers import track_progress
from sksurvurc.reproduction import _emd, _emd_figures, _survival, _survival_figures

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_PLOT_FUNCTIONS: dict[str, Callable[[pd.DataFrame], Figure]] = {
    "survival-fig2": _survival_figures.plot_failure_curves,
    "survival-fig3": _survival_figures.plot_detection_scores,
    "survival-fig4": _survival_figures.plot_intervals,
    "survival-fig5": _survival_figures.plot_threshold_sweep,
    "emd-table3": _emd_figures.plot_rmse,
    "emd-fig4-5": _emd_figures.plot_forecasts,
    "emd-fig6-7": _emd_figures.plot_allocations,
}
#: The keys of what :func:`reproduce` returns.
NAMES = tuple(_PLOT_FUNCTIONS)


class Result(NamedTuple):
    """One of the papers' figures, and its data."""

    table: pd.DataFrame
    figure: Any


def reproduce(
    *, quick: bool = False, random_state: int = 0, verbose: bool = False
) -> dict[str, Result]:
    """Run the experiments of both papers. Needs the extra ``neural``.

    Parameters
    ----------
    quick : bool, default=False
        One training set, short traces and minimal training. Every figure is still produced.
    random_state : int, default=0
    verbose : bool, default=False
        Show a progress bar on standard error.

    Returns
    -------
    dict
        A `Result` for each of `NAMES`.
    """
    require_extra("neural", "Reproducing the papers")
    seed = check_count(random_state, "random_state", minimum=0)
    survival = _survival.Experiments(quick, seed)
    emd = _emd.Experiments(quick, seed)
    steps: list[tuple[str, Callable[[], pd.DataFrame]]] = [
        *(
            ("survival-fig2", partial(survival.compute_failure_curves, size))
            for size in _survival.SIZES
        ),
        *(
            ("survival-fig3", partial(survival.compute_detection_scores, k))
            for k in range(survival.n_training_sets)
        ),
        *(("survival-fig4", partial(survival.compute_intervals, size)) for size in _survival.SIZES),
        *(
            ("survival-fig5", partial(survival.sweep_threshold, threshold_db))
            for threshold_db in _survival.THRESHOLDS_DB
        ),
    ]
    for scenario in _emd.SCENARIOS:
        steps += [("emd-table3", partial(emd.compute_rmse, scenario, name)) for name in emd.methods]
        steps.append(("emd-fig4-5", partial(emd.tabulate_forecasts, scenario)))
        steps.append(("emd-fig6-7", partial(emd.evaluate_allocations, scenario)))

    partial_tables: dict[str, list[pd.DataFrame]] = {name: [] for name in NAMES}
    for name, step in track_progress(steps, "Reproducing", verbose):
        partial_tables[name].append(step())
    tables = {name: pd.concat(parts, ignore_index=True) for name, parts in partial_tables.items()}
    return {name: Result(table, _PLOT_FUNCTIONS[name](table)) for name, table in tables.items()}
