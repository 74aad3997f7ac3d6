"""The definition of a link failure."""

from typing import Any, NamedTuple

from sksurvurc._checks import check_choice, check_finite, check_non_negative, to_scalar

#: The states of a sample or of the link.
UNKNOWN, DOWN, UP = range(3)
# Rounding in timestamps must not turn an outage of exactly the survival time into a failure.
_TOLERANCE_IN_STEPS = 0.01


class FailureRule(NamedTuple):
    """The settings that ``link_durations`` documents under the same names."""

    threshold_db: float
    hysteresis_db: float
    lost: str | None
    survival_time: float
    fails: str

    @property
    def sign(self) -> int:
        """1 if a higher level is better, and otherwise -1."""
        return 1 if self.fails == "below" else -1

    @property
    def recovery_db(self) -> float:
        """The level at which a failed link recovers."""
        return self.threshold_db + self.sign * self.hysteresis_db

    def compute_margin_db(self, level_db: Any) -> Any:
        """Return the distance from the threshold, positive on the connected side."""
        if self.fails == "below":
            return level_db - self.threshold_db
        return self.threshold_db - level_db

    def compute_max_outage(self, step: float, ticks_per_second: float) -> float:
        """Return the longest outage that is not a failure. It and `step` are in ticks."""
        return self.survival_time * ticks_per_second + _TOLERANCE_IN_STEPS * step


def check_rule(
    threshold_db: Any,
    hysteresis_db: Any = 0.0,
    lost: Any = None,
    survival_time: Any = 0.0,
    fails: Any = "below",
) -> FailureRule:
    if lost is not None:
        check_choice(lost, "lost", ("down", "unknown"))
    check_choice(fails, "fails", ("below", "above"))
    return FailureRule(
        to_scalar(check_finite(threshold_db, "threshold_db"), "threshold_db"),
        to_scalar(check_non_negative(hysteresis_db, "hysteresis_db"), "hysteresis_db"),
        lost,
        to_scalar(check_non_negative(survival_time, "survival_time"), "survival_time"),
        fails,
    )
