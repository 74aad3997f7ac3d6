"""The implementation of the ``allocate`` command."""

import warnings
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import typer

from sksurvurc._checks import check_finite
from sksurvurc.allocation import FBLResourceAllocator, LinkAdapter, back_test
from sksurvurc.allocation._evaluation._train_test_split import (
    create_adapter_stream,
    create_allocator_stream,
)
from sksurvurc.cli import _console as console
from sksurvurc.cli._allocate_io import (
    check_output_suffix,
    create_feed_converter,
    create_slot_writer,
    read_levels_db,
)
from sksurvurc.cli._allocate_options import AllocateOptions
from sksurvurc.cli._allocate_summary import print_channel_uses, print_grants
from sksurvurc.cli._follow import SampleHandler, follow_stdin
from sksurvurc.cli._outputs import create_atomic_outputs
from sksurvurc.cli._read_options import ReadOptions
from sksurvurc.nr import NRCode
from sksurvurc.plotting import AllocationDisplay
from sksurvurc.plotting._display import create_figure
from sksurvurc.traces import db_to_linear

# A measured trace includes the receiver's noise, so the default adds a negligible amount.
_NOISE_BELOW_TRACE_DB = 30
_PLOTTED_TARGETS = (1e-1, 1e-2, 1e-3, 1e-4)


def run_allocate(
    file: Path,
    read_options: ReadOptions,
    options: AllocateOptions,
    output: Path | None,
    plot: Path | None,
    as_json: bool,
) -> None:
    console.check_figure_suffix(plot)
    check_output_suffix(output)
    code = _create_code(options)
    grant_counts = []
    with (
        create_atomic_outputs([output, plot], [file]) as [csv_path, figure_path],
        console.collect_warnings() as notes,
    ):
        runs = read_levels_db(file, read_options, options, code)
        estimator = (
            _create_adapter(options, code) if options.nr else _create_allocator(runs, options)
        )
        write_slots = create_slot_writer(csv_path, runs)
        log_notes = _build_log_notes(runs[0].index, options)

        def count_grants(slots: pd.DataFrame) -> None:
            grant_counts.append(slots.value_counts(["mcs", "prbs"]))
            for attempt in range(2, options.max_attempts + 1):
                prbs = slots[f"channel_uses_{attempt}"] // code.uses_per_prb
                slots = slots.assign(**{f"prbs_{attempt}": prbs})
            if write_slots is not None:
                write_slots(slots)

        # Rebinding releases the decibel arrays, which may occupy a gigabyte.
        runs = db_to_linear(runs)
        result = back_test(
            estimator,
            runs,
            holds=options.quantity,
            window=options.window,
            other_targets=() if plot is None else _PLOTTED_TARGETS,
            max_gap=read_options.max_gap,
            on_slots=count_grants if options.nr else write_slots,
            verbose=console.create_console(stderr=True).is_terminal,
        )
        if figure_path is not None:
            display = AllocationDisplay(result.table).plot(create_figure(6.4, 6).subplots())
            display.figure_.savefig(figure_path)
    result.notes += log_notes + notes
    if options.nr:
        grants = pd.concat(grant_counts).groupby(["mcs", "prbs"]).sum().sort_values(ascending=False)
        print_grants(result, options, grants / grants.sum(), code.uses_per_prb, as_json)
    else:
        print_channel_uses(result, options, as_json)


def follow_allocate(
    file: Path, read_options: ReadOptions, options: AllocateOptions, as_json: bool
) -> None:
    code = _create_code(options)
    stream_options = {"window": options.window, "max_gap": read_options.max_gap}
    with console.collect_warnings() as notes:
        runs = read_levels_db(file, read_options, options, code)
        with console.show_spinner("Fitting"):
            if options.nr:
                handle_sample, description = _create_grant_handler(
                    _create_adapter(options, code), runs, stream_options
                )
            else:
                handle_sample, description = _create_channel_use_handler(
                    runs, options, stream_options, as_json
                )
    convert_to_db = create_feed_converter(runs, options, code)
    console.print_notes(notes, err=True)
    _print_ready_message(options, description)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "This slot cannot meet")
        follow_stdin(lambda level: handle_sample(convert_to_db(level)), read_options, as_json)


def _print_ready_message(options: AllocateOptions, description: str) -> None:
    if tables := options.describe_tables():
        typer.echo(tables, err=True)
    delay = options.feedback_delay
    slot = f"the slot {delay + 1} after it" if delay else "the next slot"
    typer.echo(f"Ready for one level per slot. Each result is for {slot}: {description}.", err=True)


def _create_channel_use_handler(
    runs: list[pd.Series], options: AllocateOptions, stream_options: dict[str, Any], as_json: bool
) -> tuple[SampleHandler, str]:
    allocator = _create_allocator(runs, options)
    stream = create_allocator_stream(
        allocator, db_to_linear(runs), holds=options.quantity, **stream_options
    )

    def handle_sample(level_db: float) -> dict[str, Any]:
        power = 10 ** (level_db / 10)
        was_feasible = not stream.n_unmet
        uses = stream.step(level_db if options.is_sinr else power)
        if was_feasible and stream.unmet:
            console.print_notes(["A slot cannot meet the target within --max-uses."], err=True)
        retransmissions = {
            f"channel_uses_{attempt}": count
            for attempt, count in enumerate(stream.retry_uses.tolist(), 2)
        }
        return (
            {"channel_uses": uses} | retransmissions | ({"unmet": stream.unmet} if as_json else {})
        )

    suffix = ", and then of each retransmission that may be due" * (options.max_attempts > 1)
    return handle_sample, f"the channel uses of a new packet{suffix}"


def _create_grant_handler(
    adapter: LinkAdapter, runs: list[pd.Series], stream_options: dict[str, Any]
) -> tuple[SampleHandler, str]:
    if adapter.max_attempts > 1:
        raise ValueError("--attempts is not allowed with --nr --follow: a feed has no NACKs.")
    stream = create_adapter_stream(adapter, runs, **stream_options)
    grants: Any = adapter.options_[["mcs", "prbs"]].to_dict("records")
    warnings.warn(
        "A feed has no acknowledgements, so a bias in its reports is not corrected. "
        "In Python, LinkAdapter.stream accepts them.",
        stacklevel=1,
    )
    return lambda level_db: grants[stream.step(level_db)], "the MCS and the PRBs"


def _create_code(options: AllocateOptions) -> NRCode:
    slot = options.nr_slot
    code = NRCode(slot.mcs_table, slot.symbols, max_prbs=slot.max_prbs)
    if options.nr and options.max_channel_uses is not None:
        if options.max_channel_uses < code.uses_per_prb:
            raise ValueError(
                f"--max-uses must be at least {code.uses_per_prb}, one PRB; "
                f"got {options.max_channel_uses}."
            )
        code.set_params(max_prbs=min(slot.max_prbs, options.max_channel_uses // code.uses_per_prb))
    return code


def _create_adapter(options: AllocateOptions, code: NRCode) -> LinkAdapter:
    return LinkAdapter(
        code,
        options.payload_bits,
        options.target_error,
        options.feedback_delay,
        options.max_attempts,
    )


def _build_log_notes(index: pd.Index, options: AllocateOptions) -> list[str]:
    notes = []
    if options.holds == "cqi":
        notes.append(
            "A log of CQI cannot show the true error. Each slot's SINR is assumed to be the "
            "midpoint of its CQI's interval, and a real terminal's intervals may be decibels away."
        )
    elif options.nr:
        notes.append(
            "A log without acknowledgements cannot show the true error. These results assume an "
            "exact SINR and an ideal receiver."
        )
    if options.nr and isinstance(index, pd.TimedeltaIndex) and len(index) > 1:
        row_interval_ms = 1000 * np.median(np.diff(index[:10_000].total_seconds()))
        if row_interval_ms > 2 * options.nr_slot.duration_ms:
            notes.append(
                f"Each row is treated as one slot, but the rows are {row_interval_ms:,g} ms apart. "
                "The channel between them is unknown."
            )
    return notes


def _create_allocator(runs: list[pd.Series], options: AllocateOptions) -> FBLResourceAllocator:
    allocator = FBLResourceAllocator(
        payload_bits=options.payload_bits,
        target_error=options.target_error,
        feedback_delay=options.feedback_delay,
        max_channel_uses=options.max_channel_uses,
        max_attempts=options.max_attempts,
    )
    if options.is_sinr:
        return allocator
    if options.signal_dbm is None:
        raise ValueError(
            "--signal is required for a log of interference. For a log of SINR, pass --holds sinr."
        )
    noise_dbm = options.noise_dbm
    if noise_dbm is None:
        levels = (run.to_numpy() for run in runs)
        min_level_dbm = min(
            np.min(level, where=level > -np.inf, initial=np.inf) for level in levels
        )
        noise_dbm = min(min_level_dbm, options.signal_dbm) - _NOISE_BELOW_TRACE_DB
    return allocator.set_params(
        signal_power=db_to_linear(check_finite(options.signal_dbm, "--signal")),
        noise_power=db_to_linear(check_finite(noise_dbm, "--noise")),
    )
