"""Conversion of levels to dBm."""

import pandas as pd

from sksurvurc._checks import check_choice
from sksurvurc._errors import Parameter
from sksurvurc.traces._decibels import linear_to_db
from sksurvurc.traces._io._cells import DECIBEL_HEADER, NON_DBM_HEADER, SNR_HEADER, normalize_header
from sksurvurc.traces._io._messages import build_error

#: Whether each unit is linear, and its offset in decibels from one milliwatt.
UNITS = {
    "dBm": (False, 0),
    "dB": (False, 0),
    "dBW": (False, 30),
    "mW": (True, 0),
    "W": (True, 30),
    "linear": (True, 0),
}
# Simulators log linear SINRs under the same names, and those usually exceed this value.
_MAX_SNR_DB = 100


def get_unit_scale(unit: str) -> tuple[bool, int]:
    """Return the entry of `UNITS` for a unit in any letter case."""
    spelling = {name.lower(): name for name in UNITS}.get(unit.lower(), unit)
    check_choice(spelling, "unit", UNITS)
    return UNITS[spelling]


def convert_to_dbm(trace: pd.Series, unit: str | None) -> pd.Series:
    """Convert from one of `UNITS`. None means dBm, and is an error if that is ambiguous."""
    if unit is None:
        _check_dbm(trace)
        return trace
    is_linear, offset_db = get_unit_scale(unit)
    levels = (linear_to_db(trace) if is_linear else trace) + offset_db
    levels.attrs = trace.attrs
    return levels


def are_decibels(header: str, minimum: float, maximum: float) -> bool:
    """Return whether levels in this range, under this normalized header, cannot be linear."""
    if minimum < 0 or DECIBEL_HEADER.search(header):
        return True
    if NON_DBM_HEADER.search(header):
        return False
    if SNR_HEADER.search(header) and maximum <= _MAX_SNR_DB:
        return True
    # Positive decibels span a small ratio, unlike the linear powers that they represent.
    return minimum > 10 and maximum < min(4 * minimum, 200)


def _check_dbm(trace: pd.Series) -> None:
    header = trace.attrs.get("header", "")
    hint = t"Pass {Parameter('unit')}, one of {', '.join(UNITS)}."
    if NON_DBM_HEADER.search(normalize_header(header)):
        raise build_error(t"the header {header[:40]!r} names a unit other than dBm. " + hint)
    minimum = trace.min()
    maximum = trace.max()
    if pd.notna(minimum) and not are_decibels(normalize_header(header), minimum, maximum):
        raise build_error(t"levels of {minimum:.3g} to {maximum:.3g} may be linear powers. " + hint)
