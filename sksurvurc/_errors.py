"""Errors that keep the parameters they name as data, so that a command can name its option."""

from collections.abc import Callable
from typing import Any, NamedTuple


class Parameter(NamedTuple):
    """A parameter in a message, and perhaps the value to give it."""

    name: str
    value: Any = ...

    def __str__(self) -> str:
        return self.name if self.value is ... else f"{self.name}={self.value!r}"


Message = str | list[str | Parameter]


def get_message_parts(message: Message) -> list[str | Parameter]:
    return [message] if isinstance(message, str) else message


class ParameterMessageMixin(Exception):
    """Its message is its arguments joined: texts, and the `Parameter`s that they refer to."""

    @property
    def parameters(self) -> list[Parameter]:
        return [part for part in self.args if isinstance(part, Parameter)]

    def format_message(self, format_parameter: Callable[[Parameter], str]) -> str:
        return "".join(
            format_parameter(part) if isinstance(part, Parameter) else str(part)
            for part in self.args
        )

    def __str__(self) -> str:
        return self.format_message(str)


class InputError(ParameterMessageMixin, ValueError):
    @classmethod
    def from_cause(cls, context: str, error: Exception) -> InputError:
        """Return `error` with `context` before its message."""
        return cls(context, *(error.args if isinstance(error, cls) else [str(error)]))


class InputWarning(ParameterMessageMixin, UserWarning):
    pass


def escape_control_characters(text: object) -> str:
    """Return the text with its control characters as escape sequences."""
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in str(text))
