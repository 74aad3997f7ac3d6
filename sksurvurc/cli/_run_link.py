"""The implementation of the ``link`` command."""

import math
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import typer

from sksurvurc.cli import _console as console
from sksurvurc.cli._errors import format_with_options
from sksurvurc.cli._follow import follow_stdin
from sksurvurc.cli._link_figure import plot_assessment
from sksurvurc.cli._link_summary import print_summary
from sksurvurc.cli._outputs import create_atomic_outputs
from sksurvurc.cli._read_options import ReadOptions
from sksurvurc.survival import BlockagePredictor, assess_link
from sksurvurc.survival._assessment._notes import UNDERSAMPLED_NOTE
from sksurvurc.traces import link_states
from sksurvurc.traces._periods import compute_sample_period, is_fading_resolved, segment_trace
from sksurvurc.traces._rule import FailureRule

_DEFAULT_HORIZON_SAMPLES = 10
# A level this much better than any in the file is a sentinel value, such as 0 or 127.
_MAX_EXCESS_DB = 40


class LinkOptions(NamedTuple):
    files: list[Path]
    read_options: ReadOptions
    rule: FailureRule
    sample_rate: float | None
    epsilon: float
    elapsed: float
    live: bool
    horizon: float | None
    as_json: bool

    @property
    def trace_settings(self) -> dict[str, Any]:
        """The keyword arguments of ``link_states`` and ``assess_link``."""
        timing = {"sample_rate": self.sample_rate, "max_gap": self.read_options.max_gap}
        return self.rule._asdict() | timing


def run_link(options: LinkOptions, output: Path | None, plot: Path | None) -> None:
    console.check_figure_suffix(plot)
    horizon = options.horizon
    with (
        create_atomic_outputs([output, plot], options.files) as [table_path, figure_path],
        console.collect_warnings() as notes,
        console.show_spinner("Reading") as status,
    ):
        runs = _read_runs(options)
        status.update("Fitting")
        result = assess_link(
            _unwrap_single_run(runs),
            **options.trace_settings,
            epsilon=options.epsilon,
            elapsed=options.elapsed,
            live=options.live,
        )
        if table_path is not None:
            status.update("Writing")
            horizon = horizon or _DEFAULT_HORIZON_SAMPLES * result.sample_period
            dtypes = {"promise_s": "f4", "risk": "f4", "connected": "i1", "held_out": "i1"}
            result.per_sample(horizon).astype(dtypes).to_csv(table_path, index=False)
        if figure_path is not None:
            status.update("Drawing")
            figure = plot_assessment(result, runs[-1], options.trace_settings, options.live)
            figure.savefig(figure_path)
    notes = [*map(format_with_options, result.cautions), *notes]
    if options.as_json:
        context = {"live": options.live, "horizon": horizon, "n_runs": len(runs), "notes": notes}
        console.print_json(result.to_dict() | context)
    else:
        print_summary(result, options.live, horizon)
        console.print_notes(notes)


def follow_link(options: LinkOptions) -> None:
    rule = options.rule
    with console.collect_warnings() as notes, console.show_spinner("Fitting"):
        levels = _unwrap_single_run(_read_runs(options))
        max_gap = options.read_options.max_gap
        segments = segment_trace(levels, rule, options.sample_rate, max_gap=max_gap, causal=True)
        model = BlockagePredictor(options.epsilon)
        model.fit(*link_states(levels, **options.trace_settings))
        # The first step loads compiled code, which must not delay the first answer.
        warm_up_stream = model.stream(rule.threshold_db)
        warm_up_stream.step(rule.recovery_db)
        warm_up_stream.risk(1.0)
    stream = model.stream(rule.threshold_db)
    sample_period = compute_sample_period(segments)
    horizon = options.horizon or _DEFAULT_HORIZON_SAMPLES * sample_period
    max_margin_db = np.nanmax(np.concatenate([segment.margin_db for segment in segments]))
    resolves_fading = is_fading_resolved(segments)

    def process_sample(level_db: float) -> dict[str, Any]:
        excess_db = rule.compute_margin_db(level_db) - max_margin_db
        if _MAX_EXCESS_DB < excess_db < math.inf:
            raise ValueError(f"it is over {_MAX_EXCESS_DB} dB better than any level in the file.")
        duration = stream.step(level_db)
        is_unknown = math.isnan(level_db) and stream.lost != "down"
        fields = {"promise_s": duration, "risk": math.nan if is_unknown else stream.risk(horizon)}
        if options.as_json:
            fields["connected"] = stream.connected
            if not resolves_fading:
                fields |= {"resolves_fading": False, "reliable_readings": duration // sample_period}
        return fields

    console.print_notes(notes if resolves_fading else [*notes, UNDERSAMPLED_NOTE], err=True)
    typer.echo(
        f"Ready for one level every {sample_period:.3g} s. Each answer is the reliable duration in "
        f"seconds at epsilon {options.epsilon:g}, and the risk of failure within {horizon:.3g} s.",
        err=True,
    )
    follow_stdin(process_sample, options.read_options, options.as_json)


def _read_runs(options: LinkOptions) -> list[pd.Series]:
    if len({path.expanduser().resolve() for path in options.files}) < len(options.files):
        raise ValueError("A file is given twice, so its periods would count twice.")
    runs: list[pd.Series] = []
    for path in options.files:
        runs += options.read_options.read_traces_dbm(path)
        if options.sample_rate is None and not isinstance(runs[-1].index, pd.TimedeltaIndex):
            hint = "--rate" if options.read_options.frames else "--rate or --time-column"
            raise ValueError(f"{str(path)!r} has no times: give {hint}.")
    return runs


def _unwrap_single_run(runs: list[pd.Series]) -> pd.Series | list[pd.Series]:
    return runs if len(runs) > 1 else runs[0]
