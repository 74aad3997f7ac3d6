"""The raw hazard of each row, from the network, a user's estimator or a random-walk model."""

from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone
from sklearn.pipeline import Pipeline

from sksurvurc._checks import BoolArray, Float64Array, check_elements
from sksurvurc._nested import set_missing_seeds
from sksurvurc.survival._base import BaseSurvivalEstimator
from sksurvurc.survival._blockage._curves import HazardCurves
from sksurvurc.survival._blockage._inputs import (
    MARGIN_OFFSET_DB,
    InputTransform,
    SignalType,
    fit_input_transform,
    transform_rows,
)
from sksurvurc.survival._blockage._network import Network, fit_network
from sksurvurc.traces import Durations, make_target
from sksurvurc.traces._state_columns import MARGIN, add_receiver_noise

_MAX_TRANSFORM_ROWS = 30_000
# One training row in five gets up to ten times the noise, and more than its column indicates.
_AUGMENTATION_STRIDE = 5
_MAX_NOISE_RATIO = 10.0
_NOISE_EXCESS_RATIO = 1.8
# Training amplifies rounding errors, so quantisation removes those that a change of unit leaves.
_TIME_QUANTUM = 2.0**-20
_UNIT_INTERVAL = np.array([0.0, 1.0])


class RandomWalkLearner(NamedTuple):
    """Time to failure grows as the margin squared. Without a margin, all rows are identical."""

    max_margin_db: float | None

    def predict_hazards(self, X: Float64Array, inputs: InputTransform) -> tuple[Float64Array, ...]:
        if self.max_margin_db is None:
            return np.ones((len(X), 1)), np.ones(len(X)), np.zeros(len(X))
        margin_db = X[:, [MARGIN]].clip(0, self.max_margin_db)
        ratio = (self.max_margin_db + MARGIN_OFFSET_DB) / (margin_db + MARGIN_OFFSET_DB)
        return ratio**2, np.ones(len(X)), np.zeros(len(X))


class EstimatorAdapter(NamedTuple):
    """A regressor or a survival model, whose prediction sets the scale of each row's time."""

    estimator: Any

    def predict_hazards(self, X: Float64Array, inputs: InputTransform) -> tuple[Float64Array, ...]:
        prediction = np.asarray(self.estimator.predict(X[:, inputs.columns]), float).reshape(-1, 1)
        check_elements(
            ~np.isnan(prediction), prediction, "The learner's predictions must not be NaN"
        )
        scale = (
            prediction if _is_survival_model(self.estimator) else np.exp(prediction.clip(-20, 0))
        )
        # This raw hazard only ranks the rows, so it identifies no quantile to stretch.
        return 1 / scale.clip(1e-12, 10), transform_rows(X, *inputs)[1], np.zeros(len(X))


class UncalibratedModel(NamedTuple):
    """A learner, and the `times` that bound its intervals, in each row's unit."""

    inputs: InputTransform
    learner: Network | EstimatorAdapter | RandomWalkLearner
    times: Float64Array

    def predict_curves(self, X: Any) -> HazardCurves:
        X = X.astype(float, order="C")
        return HazardCurves(self.times, *self.learner.predict_hazards(X, self.inputs))


def fit_learner(
    estimator: Any,
    X: Float64Array,
    has_states: bool,
    durations: Durations,
    n_failures: int,
    rng: np.random.Generator,
) -> UncalibratedModel:
    """Fit `estimator`, or the network, to rows in random order from `n_failures` failed periods."""
    X = np.array(X, float, order="C")
    event = durations.event
    inputs = fit_input_transform(X[:_MAX_TRANSFORM_ROWS], has_states, n_failures)
    whitened, unit, _ = transform_rows(X, *inputs)
    scale = float(np.median(durations.time / unit))
    time = np.maximum(np.rint(durations.time / unit / scale / _TIME_QUANTUM), 1) * _TIME_QUANTUM
    if inputs.signal_type == SignalType.FADING:
        noisy_rows = np.arange(0, len(X), _AUGMENTATION_STRIDE)
        ratio = _MAX_NOISE_RATIO ** rng.random(len(noisy_rows))
        X[noisy_rows] = add_receiver_noise(X[noisy_rows], ratio, _NOISE_EXCESS_RATIO, rng)
        whitened[noisy_rows] = transform_rows(X[noisy_rows], *inputs)[0]
    if estimator is None:
        network, times = fit_network(whitened, time, event, n_failures, rng)
        return UncalibratedModel(inputs, network, scale * times)
    estimator = set_missing_seeds(clone(estimator), int(rng.integers(2**31)))
    _fit_estimator(estimator, X[:, inputs.columns], time, event)
    return UncalibratedModel(inputs, EstimatorAdapter(estimator), scale * _UNIT_INTERVAL)


def build_fallback_model(
    X: Float64Array, has_states: bool, durations: Durations
) -> UncalibratedModel:
    """For too few failures. It is fitted to no outcome, so all periods can calibrate it."""
    learner = RandomWalkLearner(float(X[:, MARGIN].max()) if has_states else None)
    return UncalibratedModel(
        fit_input_transform(np.zeros((1, 1)), False, 1),
        learner,
        durations.time.mean() * _UNIT_INTERVAL,
    )


def _is_survival_model(estimator: Any) -> bool:
    last_step = estimator[-1] if isinstance(estimator, Pipeline) else estimator
    return isinstance(last_step, BaseSurvivalEstimator)


def _fit_estimator(estimator: Any, X: Float64Array, time: Float64Array, event: BoolArray) -> None:
    """The median of `time` is one. Only shorter times matter, so longer ones are truncated."""
    if _is_survival_model(estimator):
        estimator.fit(X, make_target(np.minimum(time, 1), event & (time <= 1)))
    else:
        # The offset keeps the very shortest times from dominating the logarithms.
        is_observed = event | (time >= 1)
        estimator.fit(X[is_observed], np.log(np.minimum(time[is_observed], 1) + 0.01))
