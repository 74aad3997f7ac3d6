"""From files and arrays to the ``X`` and ``y`` of the estimators."""

from sksurvurc.traces._decibels import db_to_linear, linear_to_db
from sksurvurc.traces._durations import DurationExtractor, link_durations
from sksurvurc.traces._io._read import read_trace, read_traces
from sksurvurc.traces._states import link_states
from sksurvurc.traces._target import Durations, check_target, make_target
from sksurvurc.traces._windows import make_windows

__all__ = [
    "DurationExtractor",
    "Durations",
    "check_target",
    "db_to_linear",
    "linear_to_db",
    "link_durations",
    "link_states",
    "make_target",
    "make_windows",
    "read_trace",
    "read_traces",
]
