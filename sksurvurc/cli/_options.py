"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

PlotOption = Annotated[
    Path | None, typer.Option(help="Save a figure: .png, .pdf, .svg.", metavar="FILE")
]
SeedOption = Annotated[int, typer.Option(min=0, help="Seed of the simulations.")]
FollowOption = Annotated[
    bool, typer.Option("--follow", help="After fitting, process each line of standard input.")
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
