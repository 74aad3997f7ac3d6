"""Splitting the rows of ``link_states`` without splitting a period."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn.model_selection import BaseCrossValidator, TimeSeriesSplit
from sklearn.utils import check_consistent_length

from sksurvurc._checks import BoolArray, check_count
from sksurvurc.traces import Durations, check_target
from sksurvurc.traces._rule_fields import get_field_names

_MIN_LONG_RUN_PERIODS = 100
# Shuffled rows step back in time at every other row; the joins between runs do so seldom.
_MAX_BACKWARD_STEP_SHARE = 0.25


class Chronology(NamedTuple):
    """The period of each row, numbered in time order, and the run of each period."""

    period: NDArray[Any]
    run: NDArray[np.intp]

    def select_latest_rows(self, share: float) -> BoolArray:
        """Mark the rows of the last periods of each long run, and of the short runs pooled.

        Long runs may differ in distribution, so each is split. Within a short run, the last periods
        are not representative, since the very last is always censored.
        """
        pool = np.where(np.bincount(self.run)[self.run] >= _MIN_LONG_RUN_PERIODS, self.run + 1, 0)
        sizes = np.bincount(pool)
        rank = np.argsort(np.argsort(pool, kind="stable")) - (sizes.cumsum() - sizes)[pool]
        return (rank >= (1 - share) * sizes[pool])[self.period]


def has_periods(y: Any) -> bool:
    """Return whether a target has the ``period`` and ``run`` that ``link_states`` gives it."""
    return {"period", "run"} <= get_field_names(y)


def find_chronology(y: Any, durations: Durations) -> Chronology:
    """Read a target's periods, also if it was shuffled or joined from several calls."""
    if not has_periods(y):
        is_new = _find_time_increases(durations)
        return Chronology(is_new.cumsum() - 1, np.zeros(is_new.sum(), np.intp))
    if (starts := _find_starts(y, durations)) is None:
        _, first, period = np.unique(y["period"], return_index=True, return_inverse=True)
        return Chronology(period, np.unique(np.asarray(y["run"])[first], return_inverse=True)[1])
    starts_period, starts_run = starts
    period = np.repeat(
        np.arange(starts_period.sum(), dtype=np.int32), _compute_lengths(starts_period)
    )
    return Chronology(period, starts_run[starts_period].cumsum() - 1)


def find_last_rows(y: Any, durations: Durations) -> BoolArray:
    """Return whether each row is the last of its period. The rows must be in time order."""
    if not has_periods(y) or (starts := _find_starts(y, durations)) is None:
        raise ValueError(
            "To know when each outcome arrives, y must be the target of link_states, with its "
            "period and run, and its rows in time order."
        )
    return np.append(starts[0][1:], True)


def find_interrupted_rows(y: Any, durations: Durations) -> BoolArray:
    """Mark the rows that a missing sample censors, as opposed to the end of their run."""
    period, run = find_chronology(y, durations)
    has_successor = np.append(run[1:] == run[:-1], False)
    return has_successor[period] & ~durations.event


def _compute_lengths(starts: BoolArray) -> NDArray[np.intp]:
    return np.diff(np.flatnonzero(starts), append=len(starts))


def _find_time_increases(durations: Durations) -> BoolArray:
    """Within a period, the remaining time decreases."""
    return np.append(True, durations.time[1:] > durations.time[:-1])


def _find_starts(y: Any, durations: Durations) -> tuple[BoolArray, BoolArray] | None:
    """Mark the rows that start a period, and those that start a run. None if shuffled."""
    period = np.asarray(y["period"])
    run = np.asarray(y["run"])
    is_same = np.append(False, period[1:] == period[:-1])
    steps_back = np.append(True, period[1:] < period[:-1]) | (
        is_same & _find_time_increases(durations)
    )
    if steps_back[1:].sum() > _MAX_BACKWARD_STEP_SHARE * len(period):
        return None
    starts_run = steps_back | np.append(False, run[1:] != run[:-1])
    return starts_run | ~is_same, starts_run


class PeriodSplit(BaseCrossValidator):
    """Time-ordered cross-validation that keeps the rows of each connected period together.

    It is ``TimeSeriesSplit`` on the periods of a target from ``link_states``, so each test fold
    follows its training rows. It needs no ``groups``.

    Parameters
    ----------
    n_splits : int, default=5
    gap : int, default=0
        Periods to leave out between the training rows and the test rows.

    Examples
    --------
    >>> from sksurvurc.traces import link_states
    >>> X, y = link_states([1, 1, -1, 1, -1, 1, 1, 1, -1], threshold_db=0, sample_rate=1)
    >>> [(train.tolist(), test.tolist()) for train, test in PeriodSplit(2).split(X, y)]
    [([0, 1], [2]), ([0, 1, 2], [3, 4, 5])]
    """

    def __init__(self, n_splits: int = 5, *, gap: int = 0) -> None:
        self.n_splits = n_splits
        self.gap = gap

    def split(
        self, X: Any, y: Any = None, groups: None = None
    ) -> Iterator[tuple[NDArray[np.intp], NDArray[np.intp]]]:
        """Yield the indices of the training rows and of the test rows of each fold."""
        if y is None:
            raise ValueError("PeriodSplit needs y from link_states, to find the periods.")
        durations = check_target(y)
        check_consistent_length(X, durations.time)
        period, run = find_chronology(y, durations)
        n_splits = check_count(self.n_splits, "n_splits", 2)
        gap = check_count(self.gap, "gap", 0)
        if len(run) - gap <= n_splits * max(len(run) // (n_splits + 1), 1):
            raise ValueError(
                f"{len(run)} connected periods are too few for n_splits={n_splits} and gap={gap}."
            )
        for train, test in TimeSeriesSplit(n_splits, gap=gap).split(run):
            is_test = (test[0] <= period) & (period <= test[-1])
            yield np.flatnonzero(period <= train[-1]), np.flatnonzero(is_test)

    def get_n_splits(self, X: Any = None, y: Any = None, groups: None = None) -> int:
        """Return `n_splits`."""
        return self.n_splits
