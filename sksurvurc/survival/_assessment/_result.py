"""The result of ``assess_link``."""

from copy import copy
from dataclasses import dataclass, field, fields
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from sksurvurc._checks import Float64Array, check_positive, to_scalar
from sksurvurc.metrics import Dependability
from sksurvurc.survival._queries import SurvivalQueries
from sksurvurc.traces._periods import SegmentedTrace


class HeldOutPeriods(NamedTuple):
    """The latest periods, and a model that was not fitted to them. `X` is None unless live."""

    model: Any
    X: Any
    y: Any

    def predict_online(self, epsilon: float) -> Float64Array:
        """Return each row's reliable duration, given the outcomes before it."""
        model = copy(self.model).set_params(epsilon=epsilon)
        return model.predict_online(*((self.y,) if self.X is None else (self.X, self.y)))


@dataclass
class LinkAssessment:
    """The result of :func:`assess_link`. Times are in seconds.

    Attributes
    ----------
    reliable_duration : float
        For the next period. If live, the mean over the held-out samples.
    reliable_readings : float
        The same in whole readings: how many of the next ones are up, with probability
        1 - epsilon. If live, the mean of those counts.
    resolves_fading : bool
        False if consecutive samples are nearly independent, so that the link may fail and recover
        between two of them. The answer is then `reliable_readings`. Every time is only the span of
        some readings, and does not say that the link stays up between them.
    fitted_duration : float
        The reliable duration without the outer loop: tau* of all the periods, unless live.
    interval : tuple of float
        The 95% interval of `fitted_duration`, widened to contain `reliable_duration`. A bound
        that the trace cannot give is 0 or infinite.
    epsilon, elapsed : float
    n_samples : int
    n_breaks : int
        The number of gaps and stretches of missing values.
    sample_period : float
    n_periods, n_censored : int
    dependability : Dependability
        Of the whole trace.
    more_periods_needed : int or None
        To make the interval half as wide.
    n_held_out : int
        The number of held-out periods.
    violation_rate : float or None
        The share of online predictions that were violated in those periods.
    can_check : bool
        Whether ten violations are expected in those periods, at `epsilon`.
    notes : list of str
        Reasons why the answer is less certain than it appears.
    model : estimator
        The one that gave `fitted_duration`.
    target : record array
        All the periods, or if live all the connected samples.
    held_out : tuple or None
        ``(model, X, y)`` of the validation.
    """

    reliable_duration: float
    reliable_readings: float
    fitted_duration: float
    interval: tuple[float, float]
    epsilon: float
    elapsed: float
    n_samples: int
    n_breaks: int
    sample_period: float
    n_periods: int
    n_censored: int
    dependability: Dependability
    model: SurvivalQueries = field(repr=False)
    target: np.recarray = field(repr=False)
    held_out: HeldOutPeriods | None = field(repr=False)
    _segments: list[SegmentedTrace] = field(repr=False)
    _states: Any = field(repr=False)
    more_periods_needed: int | None = None
    n_held_out: int = 0
    violation_rate: float | None = None
    can_check: bool = False
    #: The notes, with the parameters that they name as data.
    cautions: list[Warning] = field(default_factory=list, repr=False)

    @property
    def resolves_fading(self) -> bool:
        return self.dependability.resolves_fading

    @property
    def notes(self) -> list[str]:
        return [str(caution) for caution in self.cautions]

    def to_dict(self) -> dict[str, Any]:
        """Return the figures and the notes, by name."""
        figures = _get_repr_fields(self) | {"notes": self.notes}
        return figures | _get_repr_fields(figures.pop("dependability"))

    def per_sample(self, horizon: float) -> pd.DataFrame:
        """For a live assessment: each sample's reliable duration, and its risk within `horizon`.

        Returns
        -------
        DataFrame
            With ``run``, ``sample`` (the index in the run), ``time_s``, ``level_db``,
            ``connected``, ``promise_s`` (the reliable duration), ``risk`` and ``held_out``. While
            the link is down, ``promise_s`` is 0 and ``risk`` is 1. Where its state is unknown,
            ``risk`` is NaN. Unless ``held_out``, the model was fitted on that sample.
        """
        if self._states is None:
            raise ValueError("per_sample requires an assessment with live=True.")
        horizon = to_scalar(check_positive(horizon, "horizon"), "horizon")
        model: Any = self.model
        X = self._states
        y = self.target
        n_training = len(y) - (len(self.held_out.y) if self.held_out else 0)
        splits = [rows for rows in (slice(n_training), slice(n_training, None)) if len(y[rows])]
        predictions = np.hstack(
            [model.predict_online(X[rows], y[rows], horizon) for rows in splits]
        )

        tables = [_build_sample_table(segment, run) for run, segment in enumerate(self._segments)]
        table = pd.concat(tables, ignore_index=True)
        table.loc[table["connected"], ["promise_s", "risk"]] = predictions.T
        return table.assign(held_out=table["connected"].cumsum() > n_training)


def _get_repr_fields(record: Any) -> dict[str, Any]:
    return {entry.name: getattr(record, entry.name) for entry in fields(record) if entry.repr}


def _build_sample_table(segment: SegmentedTrace, run: int) -> pd.DataFrame:
    is_sample = np.diff(segment.run.source_indices, prepend=-1) > 0
    level_db = segment.run.values[is_sample]
    columns = {
        "run": run,
        "sample": np.arange(segment.run.n_samples),
        "time_s": segment.get_seconds(np.flatnonzero(is_sample)),
        "level_db": level_db,
        "connected": segment.connected[is_sample],
        "promise_s": 0.0,
        "risk": np.where(np.isnan(level_db) & (segment.rule.lost != "down"), np.nan, 1),
    }
    return pd.DataFrame(columns)
