"""The text and JSON output of ``allocate``."""

from collections.abc import Callable
from typing import Any

import pandas as pd
import typer

from sksurvurc.allocation import BackTest
from sksurvurc.cli import _console as console
from sksurvurc.cli._allocate_options import AllocateOptions

_METRIC_NAMES = (
    *("achieved_error", "error_lower", "error_upper", "channel_uses", "uses_over_genie"),
    *("share_unmet", "first_attempt_error", "peak_load"),
)
_JSON_FIELDS = (
    "window",
    "n_training_slots",
    "n_test_slots",
    "n_slots_skipped",
    "can_check",
    "notes",
)
_MAX_LISTED_GRANTS = 5

#: The value of each metric, for each method.
type Metrics = dict[str, dict[str, Any]]


def print_channel_uses(result: BackTest, options: AllocateOptions, as_json: bool) -> None:
    metrics = _collect_metrics(result, options)
    if as_json:
        console.print_json(_build_json(result, options, metrics))
        return
    _print_setup(result, options)
    typer.echo(f"Every method is limited to {result.max_channel_uses:,} channel uses per attempt.")
    _print_methods(metrics, "channel_uses", "Channel uses")
    if options.max_attempts > 1:
        _print_retransmissions(metrics, _format_slot_count, "peak_load", "channel uses")
    console.print_notes(result.notes)


def print_grants(
    result: BackTest, options: AllocateOptions, grants: pd.Series, uses_per_prb: int, as_json: bool
) -> None:
    """`grants` is the share of first attempts with each MCS and PRB count, largest first."""
    metrics = _collect_metrics(result, options)
    slot_ms = options.nr_slot.duration_ms
    for row in metrics.values():
        row["prbs"] = row["channel_uses"] / uses_per_prb
        row["peak_prbs"] = row["peak_load"] / uses_per_prb
    latency_ms = [slot_count * slot_ms for slot_count in metrics["sksurvurc"]["latency_shares"]]
    if as_json:
        grant_records = grants.reset_index(name="share").to_dict("records")
        nr_fields = {"grants": grant_records, "slot_ms": slot_ms, "latency_ms": latency_ms}
        console.print_json(_build_json(result, options, metrics) | nr_fields)
        return
    _print_setup(result, options)
    typer.echo(
        f"At {options.nr_slot.spacing_khz} kHz, a slot of {options.nr_slot.symbols} symbols "
        f"lasts {slot_ms:.3g} ms, and the latency is at most {latency_ms[-1]:.3g} ms."
    )
    if options.max_attempts > 1:
        typer.echo("OLLA and the genie send each packet once.")
    _print_methods(metrics, "prbs", "PRBs")
    _print_grant_table(grants)
    if options.max_attempts > 1:
        _print_retransmissions(
            metrics, lambda slots: f"{slots * slot_ms:.3g} ms", "peak_prbs", "PRBs"
        )
    console.print_notes(result.notes)


def _collect_metrics(result: BackTest, options: AllocateOptions) -> Metrics:
    rows: Any = result.table.xs(options.target_error, level="target_error")
    return {
        method: row | {"latency_shares": result.reports[method].latency_shares}
        for method, row in rows[list(_METRIC_NAMES)].to_dict("index").items()
    }


def _build_json(result: BackTest, options: AllocateOptions, metrics: Metrics) -> dict[str, Any]:
    (_, estimator_metrics), *baselines = metrics.items()
    _, genie_metrics = baselines[-1]
    return {
        "target_error": options.target_error,
        "max_uses": result.max_channel_uses,
        **options.tables,
        **estimator_metrics,
        "genie_channel_uses": genie_metrics["channel_uses"],
        "baselines": dict(baselines),
        **{name: getattr(result, name) for name in _JSON_FIELDS},
    }


def _print_setup(result: BackTest, options: AllocateOptions) -> None:
    typer.echo(
        f"Trained on {result.n_training_slots:,} slots, then allocated {result.n_test_slots:,} "
        f"online for a target of {options.target_error:g}."
    )
    typer.echo(
        f"Skipped {result.n_slots_skipped:,} slots: the first {result.window} of each run, and any "
        "whose error is unknown."
    )
    if tables := options.describe_tables():
        typer.echo(tables)


def _print_methods(metrics: Metrics, cost_key: str, cost_heading: str) -> None:
    table = console.create_table("Method", "Error", "95% interval", cost_heading, "Over genie")
    for method, row in metrics.items():
        table.add_row(
            method,
            f"{row['achieved_error']:.2g}",
            f"{row['error_lower']:.2g} to {row['error_upper']:.2g}",
            f"{row[cost_key]:.1f}",
            f"{row['uses_over_genie']:.2f}",
        )
    console.create_console().print(table)


def _print_grant_table(grants: pd.Series) -> None:
    table = console.create_table("MCS", "PRBs", "First attempts")
    for (mcs, prbs), share in zip(grants.index[:_MAX_LISTED_GRANTS], grants, strict=False):
        table.add_row(str(mcs), str(prbs), f"{100 * share:.3g}%")
    remainder = grants.iloc[_MAX_LISTED_GRANTS:]
    if len(remainder):
        columns = (remainder.index.get_level_values(name) for name in ("mcs", "prbs"))
        ranges = (" to ".join(map(str, sorted({min(column), max(column)}))) for column in columns)
        table.add_row(*ranges, f"{100 * remainder.sum():.3g}%")
    console.create_console().print(table)


def _print_retransmissions(
    metrics: Metrics, format_latency: Callable[[int], str], load_key: str, load_unit: str
) -> None:
    """Print the cost of retransmissions: added latency, and the load of slots with several."""
    methods = "sksurvurc", "OLLA"
    table = console.create_table("", *methods)
    rows = [metrics[method] for method in methods]
    table.add_row("First attempt's error", *(f"{row['first_attempt_error']:.2g}" for row in rows))
    for slot_count in rows[0]["latency_shares"]:
        shares = (f"{100 * row['latency_shares'].get(slot_count, 0):.4g}%" for row in rows)
        table.add_row(f"Arrive in {format_latency(slot_count)}", *shares)
    loads = (f"{row[load_key]:,.0f}" for row in rows)
    table.add_row(f"99.9th percentile of load, {load_unit}", *loads)
    console.create_console().print(table)


def _format_slot_count(slot_count: int) -> str:
    return f"{slot_count} slot" + "s" * (slot_count > 1)
