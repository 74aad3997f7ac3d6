"""Atomic output files, which never replace an input."""

import os
import shutil
import signal
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory


@contextmanager
def create_atomic_outputs(
    outputs: Sequence[Path | None], inputs: Sequence[Path]
) -> Iterator[list[Path | None]]:
    """Yield a temporary path for each output, and rename them all if the block succeeds.

    Invalid paths raise on entry, before any long computation.
    """
    paths = [path for path in outputs if path is not None]
    output_paths = {path: path.expanduser().resolve() for path in paths}
    if len({*output_paths.values()}) < len(paths):
        raise ValueError("The outputs must be different files.")
    with _exit_on_termination(), ExitStack() as stack:
        temporary_paths = {}
        for path, output_path in output_paths.items():
            if output_path.exists():
                _check_replaceable(path, output_path, inputs)
            try:
                # A rename is atomic only within one file system.
                temporary_directory = TemporaryDirectory(prefix=".", dir=output_path.parent)
            except OSError as error:
                raise OSError(error.errno, error.strerror, path) from None
            temporary_paths[path] = Path(stack.enter_context(temporary_directory), path.name)
        yield [None if path is None else temporary_paths[path] for path in outputs]
        for path, temporary_path in temporary_paths.items():
            _copy_permissions(output_paths[path], temporary_path)
            temporary_path.replace(output_paths[path])


def _check_replaceable(path: Path, resolved_path: Path, inputs: Sequence[Path]) -> None:
    if not resolved_path.is_file():
        raise ValueError(f"Output {str(path)!r} is not a regular file.")
    if any(resolved_path.samefile(input_path.expanduser()) for input_path in inputs):
        raise ValueError(f"Output {str(path)!r} is an input, and is never overwritten.")
    if not os.access(resolved_path, os.W_OK):
        raise ValueError(f"Output {str(path)!r} is read-only.")


def _copy_permissions(source: Path, destination: Path) -> None:
    if source.exists():
        # Windows has no groups, and elsewhere only a member of a group may assign a file to it.
        with suppress(AttributeError, PermissionError):
            os.chown(destination, -1, source.stat().st_gid)
        shutil.copymode(source, destination)


@contextmanager
def _exit_on_termination() -> Iterator[None]:
    """Make SIGTERM and SIGHUP unwind the stack, as Ctrl-C does."""
    signals = [number for number in signal.Signals if number.name in ("SIGTERM", "SIGHUP")]
    with ExitStack() as stack:
        for signal_number in (
            signals if threading.current_thread() is threading.main_thread() else ()
        ):
            # Under nohup, SIGHUP is ignored, and must stay ignored.
            if signal.getsignal(signal_number) == signal.SIG_DFL:
                signal.signal(signal_number, lambda number, frame: sys.exit(128 + number))
                stack.callback(signal.signal, signal_number, signal.SIG_DFL)
        yield
