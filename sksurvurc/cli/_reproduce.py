"""The ``reproduce`` command."""

from pathlib import Path

import typer

from sksurvurc._errors import escape_control_characters
from sksurvurc.cli import _console as console
from sksurvurc.cli._outputs import create_atomic_outputs
from sksurvurc.reproduction import NAMES, reproduce


def run_reproduce(output_directory: Path, quick: bool, seed: int) -> None:
    output_directory = output_directory.expanduser()
    output_directory.mkdir(parents=True, exist_ok=True)
    paths = [output_directory / f"{name}.{suffix}" for name in NAMES for suffix in ("csv", "png")]
    with create_atomic_outputs(paths, inputs=[]) as temporary_paths:
        results = reproduce(quick=quick, random_state=seed, verbose=True)
        for result, table_path, figure_path in zip(
            results.values(), temporary_paths[::2], temporary_paths[1::2], strict=True
        ):
            result.table.to_csv(table_path, index=False)
            result.figure.savefig(figure_path)

    rmse_data = results["emd-table3"].table
    rmse_table = console.create_table("RMSE", *rmse_data.scenario.unique())
    for method, rows in rmse_data.groupby("method", sort=False):
        rmse_table.add_row(str(method), *(f"{value:.2f}" for value in rows.rmse))
    console.create_console().print(rmse_table)
    directory_name = escape_control_characters(output_directory)
    typer.echo(f"Wrote {len(NAMES)} figures and their tables to {directory_name}.")
    if quick:
        console.print_notes(["With --quick, the networks are undertrained and not representative."])
