"""The per-slot input and output of ``allocate``: the log, the feed and the CSV file."""

from collections.abc import Callable
from functools import lru_cache
from pathlib import Path

import numpy as np
import pandas as pd

from sksurvurc.allocation._evaluation._train_test_split import check_column_is_interference
from sksurvurc.cli import _console as console
from sksurvurc.cli._allocate_options import AllocateOptions
from sksurvurc.cli._read_options import ReadOptions
from sksurvurc.nr import NRCode

# A level this much worse than every level in the file is a sentinel value, such as 0 or 127.
_SENTINEL_DISTANCE_DB = 40
_MAX_LEVEL_DB = 90


def check_output_suffix(output: Path | None) -> None:
    if output is not None and output.suffix.lower() not in ("", ".csv", ".txt"):
        raise ValueError(f"--output writes CSV, and must end in .csv or .txt; got {output.name!r}.")


def read_levels_db(
    file: Path, read_options: ReadOptions, options: AllocateOptions, code: NRCode
) -> list[pd.Series]:
    """Return each link's interference in dBm, or its SINR in dB."""
    unit = read_options.unit
    if options.is_sinr and (unit or "").lower() in ("dbw", "mw", "w"):
        raise ValueError(f"--unit must be dB or linear for an SINR; got {unit}.")
    if options.holds == "cqi" and unit is not None:
        raise ValueError("--unit is not allowed with --holds cqi.")
    with console.show_spinner("Reading"):
        runs = read_options.read_traces(file)
    if options.holds is None:
        check_column_is_interference(runs)
    if options.holds == "cqi":
        return [pd.Series(code.cqi_to_db(run), run.index) for run in runs]
    if options.is_sinr and unit is None and "cqi" in str(runs[0].name).lower():
        raise ValueError(
            f"Column {runs[0].name!r} is named like a CQI. Pass --holds cqi, or --unit dB if it "
            "is an SINR."
        )
    for run in runs if options.is_sinr else ():
        # A column with this name is in decibels, unless its header names another unit.
        run.attrs["header"] = f"{run.attrs.get('header', '')} SINR".strip()
    return read_options.convert_traces_to_dbm(file, runs)


def create_feed_converter(
    runs: list[pd.Series], options: AllocateOptions, code: NRCode
) -> Callable[[float], float]:
    """Return a function that converts a feed's level to decibels, and rejects sentinel values."""
    sign = -1 if options.is_sinr else 1
    worst_db = max(np.fmax.reduce(sign * run.to_numpy(), initial=-np.inf) for run in runs)
    convert_cqi_to_db = lru_cache(code.cqi_to_db)

    def convert_to_db(level: float) -> float:
        if options.holds == "cqi":
            return float(convert_cqi_to_db(level))
        if sign * level > worst_db + _SENTINEL_DISTANCE_DB:
            raise ValueError(
                f"{level:g} is over {_SENTINEL_DISTANCE_DB} dB worse than every level in the file."
            )
        if level > _MAX_LEVEL_DB:
            raise ValueError(f"A level must be at most {_MAX_LEVEL_DB} dB; got {level:g}.")
        return level

    return convert_to_db


def create_slot_writer(
    path: Path | None, runs: list[pd.Series]
) -> Callable[[pd.DataFrame], None] | None:
    """Return a function that appends a batch of slots, with any timestamps, to a CSV file."""
    if path is None:
        return None
    indices = [run.index for run in runs]

    def write_slots(slots: pd.DataFrame) -> None:
        index = indices[slots["run"].iloc[0] if "run" in slots else 0]
        if isinstance(index, pd.TimedeltaIndex):
            slots = slots.assign(time_s=index[slots.index].total_seconds())
        slots.to_csv(path, mode="a", header=not path.exists())

    return write_slots
