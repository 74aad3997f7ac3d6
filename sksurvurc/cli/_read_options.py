"""The file-reading options, declared once for every command that reads a file."""

import functools
import inspect
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from sksurvurc._errors import InputError

if TYPE_CHECKING:
    import pandas as pd


def _create_option(help_text: str, metavar: str | None = None, *names: str) -> Any:
    return typer.Option(*names, help=help_text, metavar=metavar, rich_help_panel="Reading the file")


@dataclass(frozen=True)
class ReadOptions:
    column: Annotated[
        str | None, _create_option("The levels: a name, or a position from 0.", "NAME")
    ] = None
    by: Annotated[
        list[str] | None, _create_option("Identifies a link; each is a run. Repeatable.", "COLUMN")
    ] = None
    where: Annotated[
        list[str] | None, _create_option("Keep only these rows. Repeatable.", "NAME=VALUE")
    ] = None
    time_column: Annotated[
        str | None, _create_option("The timestamps; 'none' ignores them.", "NAME")
    ] = None
    unit: Annotated[str | None, _create_option("Of the levels: dBm, dB, dBW, mW, W or linear.")] = (
        None
    )
    time_unit: Annotated[
        str | None, _create_option("Of numeric times: D, h, min, s, ms, us or ns.")
    ] = None
    time_format: Annotated[
        str | None, _create_option("Of datetimes, such as '%d/%m/%Y %H:%M:%S'.")
    ] = None
    missing: Annotated[
        list[str] | None,
        _create_option("A sentinel for a missing sample, or 'none'. Repeatable.", "VALUE"),
    ] = None
    frames: Annotated[bool, _create_option("Each row is a frame of slots.", None, "--frames")] = (
        False
    )
    decimal: Annotated[str | None, _create_option("The decimal separator: . or ,")] = None
    encoding: Annotated[str, _create_option("Of the file, such as cp1252.")] = "utf-8-sig"
    max_gap: Annotated[
        float | None, _create_option("A longer step between times is a gap.", "S")
    ] = None

    def read_traces(self, path: Path) -> list[pd.Series]:
        """Return one series for each link, in the file's unit and named as its column."""
        from sksurvurc.traces._io._config import ReaderConfig
        from sksurvurc.traces._io._read import read_links

        time_column = "auto" if self.time_column is None else self.time_column
        config = ReaderConfig(
            where=self._parse_conditions(),
            frames=self.frames,
            time_column=None if time_column.lower() == "none" else time_column,
            time_unit=self.time_unit,
            time_format=self.time_format,
            missing_values=self.parse_missing_values(),
            decimal=self.decimal,
            encoding=self.encoding,
            level_unit=self.unit,
        )
        by = [name for name in self.by if name.lower() != "none"] if self.by else None
        return list(read_links(path, self.column, by, config).values())

    def read_traces_dbm(self, path: Path) -> list[pd.Series]:
        """Return the series of `read_traces` in dBm."""
        return self.convert_traces_to_dbm(path, self.read_traces(path))

    def convert_traces_to_dbm(self, path: Path, traces: list[pd.Series]) -> list[pd.Series]:
        from sksurvurc.traces._io._units import convert_to_dbm

        try:
            return [convert_to_dbm(trace, self.unit) for trace in traces]
        except ValueError as error:
            raise InputError.from_cause(f"Cannot read {str(path)!r}: ", error) from None

    def _parse_conditions(self) -> dict[str, list[str]]:
        conditions: dict[str, list[str]] = {}
        for condition in self.where or []:
            name, separator, value = condition.partition("=")
            if not separator:
                raise ValueError(f"--where takes NAME=VALUE; got {condition!r}.")
            conditions.setdefault(name.strip(), []).append(value.strip())
        return conditions

    def parse_missing_values(self) -> list[float | str] | None:
        if self.missing is None:
            return None
        words = map(str.strip, ",".join(self.missing).split(","))
        return [_parse_sentinel(word) for word in words if word.lower() != "none"]


def _parse_sentinel(word: str) -> float | str:
    try:
        return float(word)
    except ValueError:
        return word


def add_read_options(command: Callable[..., None]) -> Callable[..., None]:
    """Replace the parameter ``read_options`` with the fields of `ReadOptions`, for Typer."""
    fields = inspect.signature(ReadOptions).parameters
    command_parameters = [
        parameter
        for parameter in inspect.signature(command).parameters.values()
        if parameter.name != "read_options"
    ]

    @functools.wraps(command)
    def call_command(**options: Any) -> None:
        read_options = ReadOptions(**{name: options.pop(name) for name in fields})
        command(read_options=read_options, **options)

    parameters = [
        parameter.replace(kind=parameter.KEYWORD_ONLY)
        for parameter in (*command_parameters, *fields.values())
    ]
    vars(call_command)["__signature__"] = inspect.Signature(parameters)
    call_command.__annotations__ = {
        parameter.name: parameter.annotation for parameter in parameters
    }
    return call_command
