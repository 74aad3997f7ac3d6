"""Single-line error messages that name options instead of parameters."""

import shlex
from collections import Counter
from contextvars import ContextVar
from typing import Any

import typer
from typer.core import TyperGroup

from sksurvurc._errors import Parameter, ParameterMessageMixin, escape_control_characters

# Any other parameter maps to the option of the same name, if the command has one.
_OPTION_BY_PARAMETER = {
    "feedback_delay": "--delay",
    "hysteresis_db": "--hysteresis",
    "max_attempts": "--attempts",
    "max_channel_uses": "--max-uses",
    "missing_values": "--missing",
    "noise_power": "--noise",
    "payload_bits": "--bits",
    "sample_rate": "--rate",
    "signal_power": "--signal",
    "target_error": "--target",
    "threshold_db": "--threshold",
}
_TRACE_PARAMETERS = {"rss_db", "power"}
_active_options: ContextVar[frozenset[str]] = ContextVar("options", default=frozenset())


def format_with_options(message: object) -> str:
    """Format an error or a warning, with the active command's options in place of parameters."""
    return (
        message.format_message(_format_as_option)
        if isinstance(message, ParameterMessageMixin)
        else str(message)
    )


def _format_as_option(parameter: Parameter) -> str:
    name, value = parameter
    option = _OPTION_BY_PARAMETER.get(name, f"--{name.replace('_', '-')}")
    if option not in _active_options.get():
        return "the trace" if name in _TRACE_PARAMETERS else str(parameter)
    if value is ... or value is True:
        return option
    if value is None or value == []:
        return f"{option} none"
    if isinstance(value, dict):
        return " ".join(f"{option} {shlex.quote(f'{key}={item}')}" for key, item in value.items())
    if isinstance(value, list):
        if name == "missing_values":
            # The "=" prevents a negative number from being parsed as an option.
            return f"{option}={shlex.quote(','.join(map(str, value)))}"
        return " ".join(_format_as_option(Parameter(name, item)) for item in value)
    return f"{option} {shlex.quote(str(value))}"


def _reject_repeated_options(ctx: Any, command: Any, args: list[str]) -> None:
    """Reject a single-valued option that is given twice. Typer would keep only its last value."""
    parser = command.make_parser(typer.Context(command, ctx))
    _, _, occurrences = parser.parse_args(list(args))
    for option, count in Counter(occurrences).items():
        if count > 1 and not (option.multiple or option.is_flag):
            ctx.fail(f"{option.opts[0]} takes one value, but was given {count} times.")


class CommandGroup(TyperGroup):
    """Rejects repeated options, and prints each expected error as one line."""

    def resolve_command(self, ctx: Any, args: list[str]) -> Any:
        name, command, command_args = super().resolve_command(ctx, args)
        if command is not None:
            _active_options.set(frozenset(flag for param in command.params for flag in param.opts))
            _reject_repeated_options(ctx, command, command_args)
        return name, command, command_args

    def invoke(self, ctx: Any) -> Any:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise
        except typer.TyperException as error:
            message = error.format_message()
            exit_code = error.exit_code
        except OSError as error:
            location = "" if error.filename is None else f": {str(error.filename)!r}"
            message = f"{error.strerror or error}{location}."
            exit_code = 1
        except MemoryError as error:
            message = f"Memory limit exceeded. Split the file. {error}".strip()
            exit_code = 1
        except (ValueError, ImportError) as error:
            message = format_with_options(error)
            exit_code = 1
        typer.echo(f"Error: {escape_control_characters(' '.join(message.splitlines()))}", err=True)
        raise typer.Exit(exit_code)
