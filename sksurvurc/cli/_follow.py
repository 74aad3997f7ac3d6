"""The live feed: one sample per input line, and one result per output line."""

import math
import os
import sys
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import typer

from sksurvurc._errors import escape_control_characters
from sksurvurc.cli._console import format_json
from sksurvurc.cli._errors import format_with_options
from sksurvurc.cli._read_options import ReadOptions
from sksurvurc.traces._io._cells import find_cell_unit, parse_number
from sksurvurc.traces._io._config import split_sentinels
from sksurvurc.traces._io._units import UNITS, get_unit_scale

_MAX_LINE_BYTES = 256
_MAX_EXCERPT_BYTES = 40

type SampleHandler = Callable[[float], Mapping[str, Any]]


def follow_stdin(handle_sample: SampleHandler, read_options: ReadOptions, as_json: bool) -> None:
    """Print a result for each line of standard input, until EOF, a closed output or Ctrl-C.

    `handle_sample` receives the level in dBm (unconverted, without ``--unit``), or NaN for a
    missing sample. If it raises a ValueError, it must leave its state unchanged, and that sample
    is missing too.
    """
    parse_level = _create_level_parser(read_options)
    try:
        for line_number, line in enumerate(_read_lines(), 1):
            try:
                fields = handle_sample(parse_level(line))
            except ValueError as error:
                excerpt = repr(line.strip()[:_MAX_EXCERPT_BYTES]).removeprefix("b")
                cause = format_with_options(error)
                message = f"Line {line_number}, {excerpt}, counts as a missing sample: {cause}"
                typer.echo(escape_control_characters(message), err=True)
                fields = handle_sample(math.nan)
            text = format_json(fields) if as_json else " ".join(map(_format_value, fields.values()))
            print(text, flush=True)
    except KeyboardInterrupt:
        pass
    except BrokenPipeError:
        # Python flushes standard output again at exit, and that must not fail.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _read_lines() -> Iterator[bytes]:
    """Yield each line as soon as it is complete. Long lines are truncated, to bound memory."""
    if sys.stdin is None:  # The process started with standard input closed.
        return
    while line := sys.stdin.buffer.readline(_MAX_LINE_BYTES):
        chunk = line
        while len(chunk) == _MAX_LINE_BYTES and not chunk.endswith(b"\n"):
            chunk = sys.stdin.buffer.readline(_MAX_LINE_BYTES)
        yield line if chunk is line else line + b"..."


def _create_level_parser(read_options: ReadOptions) -> Callable[[bytes], float]:
    sentinel_array, missing_words = split_sentinels(read_options.parse_missing_values())
    sentinels = set(sentinel_array.tolist())
    decimal = read_options.decimal or "."
    unit = read_options.unit or "dBm"
    is_linear, offset_db = get_unit_scale(unit)
    equivalent_units = {name.lower() for name in UNITS if UNITS[name] == (is_linear, offset_db)}

    def parse_level(line: bytes) -> float:
        cell = line.decode("utf-8-sig").strip()
        cell_unit = find_cell_unit(cell)
        allowed_unit = cell_unit if cell_unit in equivalent_units else ""
        value = parse_number(cell, allowed_unit, decimal, missing_words)
        # An empty line is logged, because a double-spaced feed would lose half its samples.
        if value is None or not cell:
            raise ValueError(f"Expected one number in {unit}.")
        if value in sentinels:
            return math.nan
        if value == math.inf or (is_linear and value < 0):
            raise ValueError(f"Invalid power {value:g} for --unit {unit}.")
        if is_linear:
            value = 10 * math.log10(value) if value else -math.inf
        return value + offset_db

    return parse_level


def _format_value(value: Any) -> str:
    return f"{value:.6g}" if isinstance(value, float) else str(value)
