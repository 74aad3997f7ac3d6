"""The declaration of ``allocate``. Its implementation is imported late, to keep help fast."""

from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from sksurvurc.cli._allocate_options import AllocateOptions, NRSlot
from sksurvurc.cli._options import FollowOption, JsonOption, PlotOption
from sksurvurc.cli._read_options import ReadOptions, add_read_options


def _create_nr_option(help_text: str, metavar: str | None = None, *names: str) -> Any:
    return typer.Option(*names, help=help_text, metavar=metavar, rich_help_panel="5G NR")


@add_read_options
def allocate(
    read_options: ReadOptions,
    file: Annotated[Path, typer.Argument(help="One level per slot.", metavar="FILE")],
    holds: Annotated[
        Literal["interference", "sinr", "cqi"] | None,
        typer.Option(
            help="The logged quantity: interference (default), sinr or cqi.",
            metavar="WHAT",
            case_sensitive=False,
        ),
    ] = None,
    signal: Annotated[
        float | None, typer.Option(help="The received signal power.", metavar="DBM")
    ] = None,
    noise: Annotated[
        float | None, typer.Option(help="The noise power, if the trace excludes it.", metavar="DBM")
    ] = None,
    bits: Annotated[int, typer.Option(min=1, help="The payload size.", metavar="N")] = 50,
    target: Annotated[
        float, typer.Option(help="The target packet error probability.", metavar="E")
    ] = 1e-5,
    max_uses: Annotated[
        int | None,
        typer.Option(min=1, help="Per attempt; 1,000 per bit by default.", metavar="N"),
    ] = None,
    delay: Annotated[
        int, typer.Option(min=0, help="The delay of reports and ACKs, in slots.", metavar="D")
    ] = 0,
    attempts: Annotated[
        int, typer.Option(min=1, help="Transmissions of a packet, up to 4.", metavar="N")
    ] = 1,
    window: Annotated[
        int | None, typer.Option(min=1, help="Slots of history; up to 320 by default.", metavar="N")
    ] = None,
    output: Annotated[
        Path | None, typer.Option(help="Save each slot's allocation as CSV.", metavar="FILE")
    ] = None,
    plot: PlotOption = None,
    follow: FollowOption = False,
    json: JsonOption = False,
    nr: Annotated[
        bool, _create_nr_option("Select an MCS and PRBs for the NR code.", None, "--nr")
    ] = False,
    mcs_table: Annotated[int, _create_nr_option("1, 2 or 3. Also selects the CQI table.", "N")] = 3,
    symbols: Annotated[int, _create_nr_option("OFDM symbols in a slot.", "N")] = 4,
    max_prbs: Annotated[int, _create_nr_option("The maximum per attempt.", "N")] = 273,
    scs: Annotated[int, _create_nr_option("The subcarrier spacing.", "KHZ")] = 30,
) -> None:
    """Back-test the resources that each packet needs to meet a target error.

    Example: sksurvurc allocate noise.txt --signal -45 --target 1e-3
    """
    from sksurvurc._checks import check_probability
    from sksurvurc.cli._run_allocate import follow_allocate, run_allocate

    check_probability(target, "--target")
    if follow and (output or plot):
        raise ValueError("--output and --plot are not allowed with --follow.")
    options = AllocateOptions(
        holds=holds,
        signal_dbm=signal,
        noise_dbm=noise,
        payload_bits=bits,
        target_error=target,
        max_channel_uses=max_uses,
        feedback_delay=delay,
        max_attempts=attempts,
        window=window,
        nr=nr,
        nr_slot=NRSlot(mcs_table, symbols, max_prbs, scs),
    )
    if follow:
        follow_allocate(file, read_options, options, json)
    else:
        run_allocate(file, read_options, options, output, plot, json)
