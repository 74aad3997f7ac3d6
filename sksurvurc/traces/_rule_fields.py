"""The failure rule as fields of the target of ``link_states``.

Unlike metadata, fields survive slicing, concatenation, pickling and conversion to a data frame.
"""

from typing import Any

import numpy as np

from sksurvurc._errors import InputError, Parameter
from sksurvurc.traces._rule import FailureRule

RULE_FIELDS = {
    "hysteresis_db": np.float32,
    "survival_time": np.float32,
    "max_gap": np.float32,
    "lost_code": np.int8,
    "fails_above": bool,
}
_LOST_BY_CODE = (None, "down", "unknown")


def write_rule_fields(y: np.recarray, rule: FailureRule, max_gap: float | None) -> None:
    y["hysteresis_db"] = rule.hysteresis_db
    y["survival_time"] = rule.survival_time
    y["max_gap"] = max_gap or 0
    y["lost_code"] = _LOST_BY_CODE.index(rule.lost)
    y["fails_above"] = rule.fails == "above"


def read_rule_fields(y: Any) -> tuple[dict[str, Any], float | None]:
    """Return the rule's settings and `max_gap`. A target without the fields has no settings.

    The threshold is not among them, since the rows of ``link_states`` are relative to it.
    """
    if not set(RULE_FIELDS) <= get_field_names(y):
        return {}, None
    values = {
        name: np.unique_values(np.asarray(y[name], RULE_FIELDS[name])) for name in RULE_FIELDS
    }
    candidates: dict[str, list[Any]] = {
        # The shortest decimal that gives the same float32 restores a setting such as 0.1 exactly.
        "hysteresis_db": [float(str(value)) for value in values["hysteresis_db"]],
        "survival_time": [float(str(value)) for value in values["survival_time"]],
        # Rows for which `lost` is undecided agree with either value.
        "lost": [_LOST_BY_CODE[code] for code in values["lost_code"] if code] or [None],
        "fails": ["above" if flag else "below" for flag in values["fails_above"]],
    }
    for name, (first, *others) in candidates.items():
        if others:
            raise InputError(
                "y has rows with ",
                Parameter(name, first),
                " and rows with ",
                Parameter(name, others[0]),
                ". Pass the same value to every call of link_states.",
            )
    settings = {name: value for name, [value] in candidates.items()}
    return settings, float(str(values["max_gap"].max())) or None


def check_same_rule(settings: dict[str, Any], training_settings: dict[str, Any]) -> None:
    """Raise if a setting contradicts training. ``lost="down"`` hides no failure, so never does."""
    for name, expected in training_settings.items():
        value = settings.get(name)
        if value is None or expected is None or value == "down":
            continue
        # The fields hold numbers in single precision.
        convert = str if isinstance(value, str) else np.float32
        if convert(value) != convert(expected):
            raise InputError(
                Parameter(name, value),
                " differs from the training rows, which have ",
                Parameter(name, expected),
                ". A model is valid for one failure rule: use that value, or fit a new model.",
            )


def get_field_names(y: Any) -> set[str]:
    """Return the columns of a data frame or the fields of a structured array. Others have none."""
    names = getattr(y, "columns", getattr(getattr(y, "dtype", None), "names", None))
    return set() if names is None else set(names)
