"""Metric functions and scorers."""

from sksurvurc.metrics._allocation import AllocationReport, allocation_report
from sksurvurc.metrics._dependability import Dependability, dependability
from sksurvurc.metrics._scorers import (
    AllocationScorer,
    achieved_error_scorer,
    blocking_f1_scorer,
    longest_failure_run_scorer,
    rmse_scorer,
    share_above_target_scorer,
    uses_over_genie_scorer,
)
from sksurvurc.metrics._survival import blocking_f1_score, pinball_skill_score, violation_rate

__all__ = [
    "AllocationReport",
    "AllocationScorer",
    "Dependability",
    "achieved_error_scorer",
    "allocation_report",
    "blocking_f1_score",
    "blocking_f1_scorer",
    "dependability",
    "longest_failure_run_scorer",
    "pinball_skill_score",
    "rmse_scorer",
    "share_above_target_scorer",
    "uses_over_genie_scorer",
    "violation_rate",
]
