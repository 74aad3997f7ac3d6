"""Figures, as scikit-learn-style displays. Each takes ``ax``, and keeps ``ax_`` and ``figure_``."""

from sksurvurc.plotting._allocation import AllocationDisplay
from sksurvurc.plotting._calibration import PromiseDisplay
from sksurvurc.plotting._failure import FailureProbabilityDisplay
from sksurvurc.plotting._forecast import ForecastDisplay
from sksurvurc.plotting._imfs import IMFDisplay
from sksurvurc.plotting._trace import TraceDisplay

__all__ = [
    "AllocationDisplay",
    "FailureProbabilityDisplay",
    "ForecastDisplay",
    "IMFDisplay",
    "PromiseDisplay",
    "TraceDisplay",
]
