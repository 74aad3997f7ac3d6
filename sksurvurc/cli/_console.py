"""Console output of the commands: progress, tables, notes and JSON."""

import json
import math
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import typer
from rich import box
from rich.console import Console
from rich.table import Table

from sksurvurc._errors import escape_control_characters
from sksurvurc.cli._errors import format_with_options

_FIGURE_SUFFIXES = (".png", ".pdf", ".svg", ".eps", ".jpg", ".jpeg", ".tif", ".tiff", ".webp")


def create_console(stderr: bool = False) -> Console:
    return Console(highlight=False, markup=False, emoji=False, stderr=stderr)


def show_spinner(task: str) -> Any:
    """Show a spinner on standard error, if that is a terminal."""
    return create_console(stderr=True).status(task)


def create_table(*headings: str) -> Table:
    return Table(*headings, box=box.SIMPLE_HEAD, pad_edge=False)


@contextmanager
def collect_warnings() -> Iterator[list[str]]:
    """Yield a list that receives the distinct warning messages when the block ends."""
    notes: list[str] = []
    with warnings.catch_warnings(record=True) as records:
        warnings.simplefilter("always", UserWarning)
        yield notes
    # Deprecation warnings concern developers, and not the user's data.
    data_warnings = (
        record for record in records if not issubclass(record.category, DeprecationWarning)
    )
    notes += dict.fromkeys(format_with_options(warning.message) for warning in data_warnings)


def print_notes(notes: list[str], err: bool = False) -> None:
    for note in notes:
        typer.echo(f"Note: {escape_control_characters(note)}", err=err)


def print_json(result: dict[str, Any]) -> None:
    typer.echo(format_json(result, indent=2))


def format_json(result: Mapping[str, Any], indent: int | None = None) -> str:
    return json.dumps(_replace_non_finite(result), indent=indent, allow_nan=False)


def _replace_non_finite(value: Any) -> Any:
    """Replace infinity and NaN, which JSON lacks, with null."""
    if isinstance(value, Mapping):
        return {key: _replace_non_finite(entry) for key, entry in value.items()}
    if isinstance(value, list | tuple):
        return [_replace_non_finite(entry) for entry in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def check_figure_suffix(path: Path | None) -> None:
    if path is not None and path.suffix.lower() not in _FIGURE_SUFFIXES:
        raise ValueError(
            f"--plot must end in one of {' '.join(_FIGURE_SUFFIXES)}; got {path.name!r}."
        )
