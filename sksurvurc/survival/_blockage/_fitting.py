"""Training on the earlier periods, and calibrating on the later ones."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from sksurvurc._batches import iter_row_batches
from sksurvurc._checks import Float64Array
from sksurvurc.survival._blockage._calibration import Calibration, fit_calibration
from sksurvurc.survival._blockage._curves import (
    HazardCorrection,
    HazardCurves,
    compute_cumulative_hazards,
    compute_horizons,
)
from sksurvurc.survival._blockage._learners import (
    UncalibratedModel,
    build_fallback_model,
    fit_learner,
)
from sksurvurc.survival._blockage._online_calibration import (
    PendingPredictionQueue,
    compute_initial_budget,
)
from sksurvurc.survival._blockage._period_split import Chronology
from sksurvurc.traces import Durations

_CALIBRATION_SHARE = 0.3
_MIN_TRAINING_FAILURES = 40
# Few periods span little time, so the variance within them understates the error.
_PERIODS_TO_HALVE_DURATIONS = 8
# Neighbouring rows are strongly correlated, so more rows add time but no accuracy.
_MAX_TRAINING_ROWS = 200_000
_MAX_CALIBRATION_ROWS = 300_000
_N_REFERENCE_ROWS = 300


class CalibratedModel(NamedTuple):
    """`reference_curves` are those of some calibration rows.

    `step` is the sample period, and `failure_rate` the failures per connected second in training.
    """

    uncalibrated: UncalibratedModel
    calibration: Calibration
    correction: HazardCorrection
    reference_curves: HazardCurves
    step: float
    failure_rate: float

    def compute_cumulative_hazard(self, X: Float64Array, time: Float64Array) -> Float64Array:
        return self._evaluate_in_batches(compute_cumulative_hazards, self.correction, X, time)

    def compute_horizon(
        self,
        X: Float64Array,
        hazard: Float64Array,
        elapsed: Float64Array,
        correction: HazardCorrection | None = None,
    ) -> Float64Array:
        return self._evaluate_in_batches(
            compute_horizons, correction or self.correction, X, hazard, elapsed
        )

    def compute_risk(self, curves: HazardCurves, horizon: float, elapsed: float) -> Float64Array:
        """Return each row's probability of a failure within `horizon`, after `elapsed`."""
        times = np.repeat([[elapsed], [elapsed + horizon]], len(curves.unit), axis=1)
        hazard_before, hazard_after = compute_cumulative_hazards(curves, self.correction, times)
        risk: Float64Array = -np.expm1(np.minimum(hazard_before - hazard_after, 0))
        return risk

    def create_queue(self, epsilon: float, elapsed: float) -> PendingPredictionQueue:
        pending_samples = self._count_pending_samples(epsilon, elapsed)
        return PendingPredictionQueue(self.correction, epsilon, elapsed, self.step, pending_samples)

    def compute_initial_budget(self, epsilon: float, elapsed: float) -> float:
        return compute_initial_budget(self._count_pending_samples(epsilon, elapsed))

    def _count_pending_samples(self, epsilon: float, elapsed: float) -> Float64Array:
        ones = np.ones((1, len(self.reference_curves.unit)))
        tau = compute_horizons(
            self.reference_curves, self.correction, -np.log1p(-epsilon) * ones, elapsed * ones
        )
        n_samples: Float64Array = (elapsed + tau) / self.step
        return n_samples

    def _evaluate_in_batches(
        self,
        query: Callable[..., Float64Array],
        correction: HazardCorrection,
        X: Float64Array,
        *arguments: Float64Array,
    ) -> Float64Array:
        """Broadcast the arguments, with the rows of `X` along their last axis."""
        shape = np.broadcast_shapes(*map(np.shape, arguments), X.shape[:1])
        tables = [np.broadcast_to(argument, shape).reshape(-1, len(X)) for argument in arguments]
        result = np.empty(tables[0].shape)
        for rows in iter_row_batches(*X.shape):
            parts = (np.array(table[:, rows], float, order="C") for table in tables)
            result[:, rows] = query(self.uncalibrated.predict_curves(X[rows]), correction, *parts)
        return result.reshape(shape)


def fit_calibrated_model(
    learner: Any,
    X: Float64Array,
    has_states: bool,
    durations: Durations,
    chronology: Chronology,
    step: float,
    rng: np.random.Generator,
) -> CalibratedModel:
    period = chronology.period
    is_calibration = chronology.select_latest_rows(_CALIBRATION_SHARE)
    n_failures = np.count_nonzero(np.bincount(period[durations.event & ~is_calibration]))
    if n_failures < _MIN_TRAINING_FAILURES:
        model = build_fallback_model(X, has_states, durations)
        is_calibration[:] = True
    else:
        rows = rng.permutation(_subsample_rows(~is_calibration, _MAX_TRAINING_ROWS, rng))
        model = fit_learner(
            learner, X[rows], has_states, durations.select(rows), int(n_failures), rng
        )
    rows = _subsample_rows(is_calibration, _MAX_CALIBRATION_ROWS, rng)
    calibration = fit_calibration(model, X, rows, durations.select(rows), period[rows])
    if n_failures < _MIN_TRAINING_FAILURES:
        share = len(chronology.run) / (len(chronology.run) + _PERIODS_TO_HALVE_DURATIONS)
        model = model._replace(times=share * model.times)
    reference_curves = model.predict_curves(X[rows[:: len(rows) // _N_REFERENCE_ROWS + 1]])
    return CalibratedModel(
        model,
        calibration,
        calibration.compute_correction(pool_groups=learner is None),
        reference_curves,
        step,
        _compute_failure_rate(durations, chronology),
    )


def _compute_failure_rate(durations: Durations, chronology: Chronology) -> float:
    lengths = np.zeros(len(chronology.run))
    np.maximum.at(lengths, chronology.period, durations.time)
    n_failures = np.count_nonzero(np.bincount(chronology.period[durations.event]))
    return float(n_failures / lengths.sum())


def _subsample_rows(mask: Any, max_rows: int, rng: np.random.Generator) -> Any:
    """Return a stratified sample of at most `max_rows` indices at which `mask` is true."""
    rows = np.flatnonzero(mask)
    if len(rows) <= max_rows:
        return rows
    indices = (np.arange(max_rows) + rng.random(max_rows)) * (len(rows) / max_rows)
    return rows[indices.astype(np.intp)]
