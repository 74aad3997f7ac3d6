"""The options of ``link``. Its work is imported late, so that help is instant."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from sksurvurc.cli._options import FollowOption, JsonOption, PlotOption
from sksurvurc.cli._read_options import ReadOptions, add_read_options


@add_read_options
def link(
    read_options: ReadOptions,
    files: Annotated[list[Path], typer.Argument(help="Each is a separate run.", metavar="FILE")],
    threshold: Annotated[
        float, typer.Option(help="The level at which the link fails.", metavar="DB")
    ],
    rate: Annotated[
        float | None, typer.Option(help="Samples a second, if there are no times.", metavar="HZ")
    ] = None,
    epsilon: Annotated[float, typer.Option(help="The failure probability.", metavar="E")] = 1e-3,
    elapsed: Annotated[
        float, typer.Option(help="Time that the link has been up.", metavar="S")
    ] = 0,
    live: Annotated[bool, typer.Option("--live", help="Predict from the signal itself.")] = False,
    hysteresis: Annotated[
        float, typer.Option(help="The link recovers this far past the threshold.", metavar="DB")
    ] = 0,
    fails: Annotated[
        Literal["below", "above"], typer.Option(help="'above' suits noise and interference.")
    ] = "below",
    lost: Annotated[
        Literal["down", "unknown"] | None,
        typer.Option(help="The link's state at a missing sample."),
    ] = None,
    survival_time: Annotated[
        float, typer.Option(help="The longest outage that is no failure.", metavar="S")
    ] = 0,
    horizon: Annotated[
        float | None, typer.Option(help="Of the live risk; ten samples by default.", metavar="S")
    ] = None,
    output: Annotated[
        Path | None, typer.Option(help="Save each live prediction as CSV.", metavar="FILE")
    ] = None,
    follow: FollowOption = False,
    plot: PlotOption = None,
    json: JsonOption = False,
) -> None:
    """How long will the link stay up, with probability 1 - epsilon?

    Example: sksurvurc link drive.csv --column RSRP --threshold -100
    """
    if live and elapsed:
        raise ValueError("--live and --elapsed are mutually exclusive.")
    if not live and (follow or output):
        raise ValueError("--follow and --output require --live.")
    if follow and (output or plot):
        raise ValueError("--follow cannot be combined with --output or --plot.")
    if horizon is not None and not (follow or output):
        raise ValueError("--horizon requires --output or --follow.")
    if horizon is not None and not 0 < horizon < float("inf"):
        raise ValueError(f"--horizon must be positive and finite; got {horizon:g}.")

    from sksurvurc.cli._run_link import LinkOptions, follow_link, run_link
    from sksurvurc.traces._rule import check_rule

    options = LinkOptions(
        files=files,
        read_options=read_options,
        rule=check_rule(threshold, hysteresis, lost, survival_time, fails),
        sample_rate=rate,
        epsilon=epsilon,
        elapsed=elapsed,
        live=live,
        horizon=horizon,
        as_json=json,
    )
    if follow:
        follow_link(options)
    else:
        run_link(options, output, plot)
