"""The commands. Each imports its implementation late, to keep help fast."""

from pathlib import Path
from typing import Annotated

import typer

from sksurvurc import __version__
from sksurvurc.cli._allocate import allocate
from sksurvurc.cli._errors import CommandGroup
from sksurvurc.cli._link import link
from sksurvurc.cli._options import SeedOption

app = typer.Typer(
    cls=CommandGroup,
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _print_version(is_requested: bool) -> None:
    if is_requested:
        typer.echo(f"sksurvurc {__version__}")
        raise typer.Exit


@app.callback()
def main(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Reliable link durations and finite-blocklength allocation.

    Example: sksurvurc link drive.csv --column RSRP --threshold -100
    """


app.command()(link)
app.command()(allocate)


@app.command()
def reproduce(
    output_directory: Annotated[Path, typer.Argument(help="For the figures and their tables.")],
    quick: Annotated[
        bool, typer.Option("--quick", help="A small run, which takes seconds.")
    ] = False,
    seed: SeedOption = 0,
) -> None:
    """Regenerate the figures of both papers, each beside this package's default.

    Example: sksurvurc reproduce figures --quick
    """
    from sksurvurc.cli._reproduce import run_reproduce

    run_reproduce(output_directory, quick, seed)


@app.command()
def demo(seed: SeedOption = 0) -> None:
    """Run both estimators on simulated data, and evaluate them on held-out data.

    Example: sksurvurc demo --seed 1
    """
    from sksurvurc.cli._demo import run_demo

    run_demo(seed)
