"""Error messages of the readers."""

from collections.abc import Collection
from string.templatelib import Template, convert
from typing import Any

from sksurvurc._errors import InputError, Parameter

DATA_FRAME_HINT = "For any other layout, load it with pandas and pass the DataFrame to read_trace."
_MAX_LISTED_VALUES = 30


def build_error(message: Template) -> InputError:
    """Format `message`, but keep each `Parameter` as data, so a command can name its option."""
    parts: list[str | Parameter] = [message.strings[0]]
    for field, text in zip(message.interpolations, message.strings[1:], strict=True):
        value: Any = convert(field.value, field.conversion)
        parts += [value if isinstance(value, Parameter) else format(value, field.format_spec), text]
    return InputError(*parts)


def format_list(values: Collection[Any]) -> str:
    """Join the first values. repr keeps control characters out of the terminal."""
    items = [repr(value)[:42] for value in [*values][:_MAX_LISTED_VALUES]]
    return ", ".join(items) + (", ..." if len(values) > len(items) else "")
