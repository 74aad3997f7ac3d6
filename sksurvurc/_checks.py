"""Argument checks whose errors name the argument and its first bad row."""

from collections.abc import Collection
from datetime import timedelta
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from sksurvurc._errors import InputError, Message, Parameter, get_message_parts

Float64Array = NDArray[np.float64]
BoolArray = NDArray[np.bool_]
RandomStateLike = int | np.random.Generator | np.random.RandomState | None


def check_elements(
    valid: ArrayLike, values: ArrayLike, rule: Message, advice: Message = ""
) -> None:
    """Raise an InputError that states `rule` and shows the first invalid value."""
    valid = np.asarray(valid)
    if valid.all():
        return
    index = np.unravel_index(valid.argmin(), valid.shape)
    value = np.broadcast_to(values, valid.shape)[index]
    location = f"row {index[0]} is" if index else "got"
    raise InputError(
        *get_message_parts(rule),
        f"; {location} {value}.",
        " " * bool(advice),
        *get_message_parts(advice),
    )


def _build_requirement(name: str, rule: str) -> Message:
    return [Parameter(name), f" must {rule}"]


def to_float_array(values: Any, name: str) -> Float64Array:
    """Return float64, with time spans in seconds and masked values as NaN."""
    array = np.asarray(values)
    if array.dtype == object and array.size and isinstance(array.flat[0], timedelta):
        array = np.asarray(array / timedelta(seconds=1))
    if array.dtype.kind == "m":
        array = array / np.timedelta64(1, "s")
    if array.dtype.kind == "c":
        raise InputError(
            "Complex data not supported: ", Parameter(name), " must hold real numbers."
        )
    if array.dtype.kind in "MV":
        raise InputError(Parameter(name), f" must hold real numbers, not {array.dtype}.")
    try:
        array = array.astype(np.float64, copy=False)
    except (TypeError, ValueError) as error:
        raise InputError(Parameter(name), f" must hold real numbers: {error}.") from error
    return np.where(values.mask, np.nan, array) if np.ma.is_masked(values) else array


def check_finite(values: Any, name: str, advice: Message = "") -> Float64Array:
    array = to_float_array(values, name)
    check_elements(
        np.isfinite(array),
        array,
        _build_requirement(name, "be finite, not NaN or infinite"),
        advice,
    )
    return array


def check_positive(values: Any, name: str, advice: Message = "") -> Float64Array:
    array = to_float_array(values, name)
    check_elements(
        (array > 0) & (array < np.inf),
        array,
        _build_requirement(name, "be positive and finite"),
        advice,
    )
    return array


def check_non_negative(values: Any, name: str, advice: Message = "") -> Float64Array:
    array = to_float_array(values, name)
    rule = _build_requirement(name, "be finite and not negative")
    check_elements((array >= 0) & (array < np.inf), array, rule, advice)
    return array


def check_probability(values: Any, name: str) -> Float64Array:
    array = to_float_array(values, name)
    check_elements(
        (array > 0) & (array < 1), array, _build_requirement(name, "lie strictly between 0 and 1")
    )
    return array


def to_scalar(array: Float64Array, name: str) -> float:
    if array.ndim:
        raise InputError(
            Parameter(name), f" must be one number; got an array of shape {array.shape}."
        )
    return float(array)


def broadcast_to_rows(array: NDArray[Any], n_rows: int, name: str) -> NDArray[Any]:
    """Return one value for each row, repeating a single number."""
    if array.shape not in ((), (n_rows,)):
        raise InputError(
            Parameter(name),
            f" must be one value, or one for each of the {n_rows} rows; got shape {array.shape}.",
        )
    return array if array.ndim else np.full(n_rows, array)


def check_count(value: Any, name: str, minimum: int = 1) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < minimum:
        raise InputError(
            Parameter(name), f" must be an integer of at least {minimum}; got {value!r}."
        )
    return int(value)


def check_choice(value: Any, name: str, choices: Collection[str]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise InputError(
            Parameter(name), f" must be one of {', '.join(map(repr, choices))}; got {value!r}."
        )


def check_weights(sample_weight: Any, n_rows: int) -> Float64Array:
    if sample_weight is None:
        return np.broadcast_to(1.0, n_rows)
    weight = broadcast_to_rows(
        check_non_negative(sample_weight, "sample_weight"), n_rows, "sample_weight"
    )
    if not weight.any():
        raise ValueError("Every sample weight is zero; give at least one row a positive weight.")
    return weight


def create_generator(random_state: RandomStateLike) -> np.random.Generator:
    """Return an independent generator. None uses fresh entropy, not NumPy's global state."""
    parent: Any = random_state
    if not isinstance(parent, np.random.RandomState):
        parent = np.random.default_rng(parent)
    return np.random.default_rng(int.from_bytes(parent.bytes(16)))
