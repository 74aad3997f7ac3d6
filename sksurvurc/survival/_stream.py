"""Reliable durations for consecutive periods, corrected by the outer loop.

Importing this loads Numba.
"""

import math
from copy import copy
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.utils import check_consistent_length
from sklearn.utils.validation import check_is_fitted

from sksurvurc._batches import iter_row_batches
from sksurvurc._checks import BoolArray, Float64Array
from sksurvurc._compiled import compile_kernel
from sksurvurc._outer_loop import (
    compute_bounded_scale,
    create_outer_loop_states,
    update_error_budget,
)
from sksurvurc.survival._queries import SurvivalQueries
from sksurvurc.traces import Durations, check_target, make_target

# The model gives tau* at these multiples of the target hazard, and predictions are interpolated
# between them. One query therefore serves all periods, whatever their outcomes.
_SCALES = np.append(0, 2.0 ** np.arange(-10, 11))
# The offset's steady-state variance is half of this. The error budget handles sudden changes.
_GAIN = 0.05


class DurationStream:
    """A fitted model and the state of its outer loop, as returned by the model's ``stream``.

    Call :meth:`promise` when a period starts, and :meth:`update` when it ends. At most
    ``1.1 * epsilon * n + 5`` of the first ``n`` predictions are violated, on any sequence of
    periods. The stream holds a copy of the model, and can be pickled.

    Examples
    --------
    >>> from sksurvurc import WeibullSurvivalEstimator
    >>> stream = WeibullSurvivalEstimator(epsilon=0.1).fit([10, 20, 30, 40, 50]).stream()
    >>> print(f"{stream.promise():.1f}")
    12.7
    >>> stream.update(3.0)
    >>> print(f"{stream.promise():.1f}")
    11.0
    """

    def __init__(self, model: SurvivalQueries) -> None:
        check_is_fitted(model)
        self._model = copy(model)
        self._hazard, self._elapsed = model._get_default_query()
        self._epsilon = float(model.epsilon)
        self._outer_loop_states = create_outer_loop_states(1, _GAIN, math.log(_SCALES[-1]))
        self._recent_durations = np.empty(0)
        # The next period's tau* at each scale, or None until its covariates are known.
        self._horizons: Float64Array | None = None
        self._tau = math.nan

    def promise(self, x: Any = None) -> float:
        """Return the reliable duration of the next period, counted from `elapsed`.

        Parameters
        ----------
        x : array-like of shape (n_features,), optional
            That period's covariates, if the model was fitted with any.
        """
        if x is not None or self._horizons is None:
            covariates = self._model._build_next_covariates(
                self._recent_durations, _to_single_row(x), 1
            )
            self._horizons = self._compute_horizons(covariates)[0]
            self._tau = _compute_tau(self._outer_loop_states, self._horizons)
        return self._tau

    def update(
        self,
        time: Any,
        event: Any = True,
        entry: float | None = None,
        resolution: float | None = None,
    ) -> None:
        """Record the outcome of the period that was last predicted.

        The arguments are one row of ``make_target``: `time` is the total duration of the period.
        """
        is_exact_time = isinstance(time, float) and 0 < time < math.inf and event in (True, False)
        if is_exact_time and entry is None and resolution is None:
            entry_age = 0.0
            last_up_age = time
            end = time
        else:
            durations = check_target(make_target([time], event, entry, resolution))
            entry_age, last_up_age, end = _stack_ages(durations)[0]
        if self._horizons is None:
            if self._model.uses_covariates_ and not self._model._lag_count:
                raise ValueError("The model uses covariates: call promise(x) before each update.")
            self.promise()
        self._tau = _record_outcome(
            self._outer_loop_states,
            self._epsilon,
            self._elapsed,
            self._horizons,
            entry_age,
            last_up_age,
            end,
            bool(event),
        )
        if self._model.uses_covariates_:
            self._advance(end)

    def _replay(self, X: Any, y: Any) -> Float64Array:
        """Predict each of many periods, and update with its outcome."""
        X, durations = self._model._split_target(X, y)
        check_consistent_length(X, durations.time)
        period_count = len(durations.time)
        past_durations = np.append(self._recent_durations, durations.time[:-1])
        covariates = self._model._build_next_covariates(past_durations, X, period_count)
        taus = np.empty(period_count)
        ages = _stack_ages(durations)
        for rows in iter_row_batches(
            period_count, 32, min_rows=period_count if covariates is None else 1
        ):
            horizons = self._compute_horizons(None if covariates is None else covariates[rows])
            taus[rows] = _replay_periods(
                self._outer_loop_states,
                self._epsilon,
                self._elapsed,
                horizons,
                ages[rows],
                durations.event[rows],
            )
        self._advance(durations.time)
        return taus

    def _advance(self, time: Float64Array | float) -> None:
        """Advance past periods of these durations, to one whose covariates are not yet known."""
        self._horizons = None
        if lag_count := self._model._lag_count:
            self._recent_durations = np.append(self._recent_durations, time)[-lag_count:]

    def _compute_horizons(self, covariates: Float64Array | None) -> Float64Array:
        hazards = self._hazard * _SCALES[1:, None]
        elapsed = np.asarray(self._elapsed)
        model_horizons = self._model._horizon_for(hazards, elapsed, covariates).T
        horizons = np.zeros((len(model_horizons), len(_SCALES)))
        # An infinite tau* is made finite, so that the outer loop can shorten it.
        horizons[:, 1:] = np.clip(model_horizons, 0, np.finfo(float).max)
        return horizons


def _stack_ages(durations: Durations) -> Float64Array:
    return np.column_stack([durations.seen_from(), durations.known_up_until(), durations.time])


def _to_single_row(x: Any) -> Any:
    if isinstance(x, pd.Series):
        return x.to_frame().T
    if x is None or (np.ndim(x) == 2 and len(x) == 1):
        return x
    if np.ndim(x) > 1:
        raise ValueError(f"x must hold the covariates of one period; got shape {np.shape(x)}.")
    return np.reshape(x, (1, -1))


@compile_kernel
def _compute_tau(states: NDArray[Any], horizons: Float64Array) -> float:
    return _interpolate(compute_bounded_scale(states[0], 1.0), _SCALES, horizons)


@compile_kernel
def _record_outcome(
    states: NDArray[Any],
    epsilon: float,
    elapsed: float,
    horizons: Float64Array,
    entry_age: float,
    last_up_age: float,
    end: float,
    failed: bool,
) -> float:
    """Update the outer loop with one outcome. Return the next prediction for `horizons`."""
    tau = _compute_tau(states, horizons)
    entry_age = entry_age - elapsed
    last_up_age = last_up_age - elapsed
    end = end - elapsed
    if end <= 0:
        return tau
    # A failure is uniform over its resolution interval, which may start before elapsed.
    start = max(last_up_age, 0.0)
    at_risk_share = (end - start) / (end - last_up_age) if last_up_age < end else 1.0
    violated_share = max(tau - start, 0.0) / (end - start) if start < end else 1.0 * (end < tau)
    # The budget gains epsilon only for the share of the hazard that was observed.
    observed_share = 1.0
    if not failed and end < tau:
        observed_share = _compute_hazard_share(end, tau, horizons)
    if entry_age > 0 and tau > 0:
        observed_share = max(observed_share - _compute_hazard_share(entry_age, tau, horizons), 0.0)
    update_error_budget(
        states[0],
        at_risk_share * observed_share * epsilon,
        at_risk_share * min(violated_share, 1.0) * failed,
    )
    return _compute_tau(states, horizons)


@compile_kernel
def _replay_periods(
    states: NDArray[Any],
    epsilon: float,
    elapsed: float,
    horizons: Float64Array,
    ages: Float64Array,
    event: BoolArray,
) -> Float64Array:
    """`horizons` has one row for each period, or one for all."""
    taus = np.empty(len(event))
    for i in range(len(event)):
        row = horizons[i % len(horizons)]
        entry_age, last_up_age, end = ages[i]
        taus[i] = _compute_tau(states, row)
        _record_outcome(states, epsilon, elapsed, row, entry_age, last_up_age, end, event[i])
    return taus


@compile_kernel(inner=True)
def _compute_hazard_share(time: float, tau: float, horizons: Float64Array) -> float:
    return _interpolate(time, horizons, _SCALES) / _interpolate(tau, horizons, _SCALES)


@compile_kernel(inner=True)
def _interpolate(x: float, knots: Float64Array, values: Float64Array) -> float:
    """As ``np.interp``, which under Numba allocates on every call."""
    right = 1
    while right < len(knots) and knots[right] <= x:
        right += 1
    if right == len(knots):
        return values[-1]
    left = right - 1
    return values[left] + (x - knots[left]) / (knots[right] - knots[left]) * (
        values[right] - values[left]
    )
