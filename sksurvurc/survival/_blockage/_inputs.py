"""Transforming each row to the network's whitened features and to its unit of time."""

import math
from enum import IntEnum
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sksurvurc._checks import Float64Array
from sksurvurc._compiled import compile_kernel
from sksurvurc.survival._numerics import fit_whitening
from sksurvurc.traces._state_columns import (
    CHANGE_COUNT,
    CHANGE_TIME,
    CURVATURE,
    LONGEST_TREND,
    MARGIN,
    MAX_FADING_LOG_CURVATURE,
    N_COLUMNS,
    NOISE,
    SAMPLE_RATE,
    SAMPLES_UP,
)

#: Keeps the logarithm of a zero margin finite. Most receivers round to within half a decibel.
MARGIN_OFFSET_DB = 0.5

# The quantiles, among the training rows, of the reference values.
_REFERENCE_QUANTILE = 0.97
_DISTANCE_QUANTILE = 0.998
# How fast the unit shrinks with the error of the level-change time, and with excess curvature.
_SHRINKAGE_PER_ERROR = 6.5
_SHRINKAGE_PER_CURVATURE = 5.0
_MAX_LOG_SHRINKAGE = 3.0
# A stronger signal crosses the threshold faster than any in training.
_SHRINKAGE_PER_DB = 0.025


class SignalType(IntEnum):
    """Arbitrary covariates, or the states of an undersampled or a band-limited signal."""

    PLAIN = 0
    UNDERSAMPLED = 1
    FADING = 2


class InputTransform(NamedTuple):
    """The whitening of the features, and the reference values above which the unit shrinks."""

    signal_type: int
    columns: NDArray[np.intp]
    centre: Float64Array
    basis: Float64Array
    reference_distance: float
    reference_error: float
    reference_curvature: float
    reference_margin_db: float


def fit_input_transform(X: Float64Array, has_states: bool, n_failures: int) -> InputTransform:
    signal_type = SignalType.PLAIN.value
    state_columns = []
    if has_states and np.median(X[:, CURVATURE]) < MAX_FADING_LOG_CURVATURE:
        signal_type = SignalType.FADING.value
        state_columns = [MARGIN, *range(NOISE, N_COLUMNS)]
    elif has_states:
        signal_type = SignalType.UNDERSAMPLED.value
        state_columns = [*range(SAMPLE_RATE)]
    columns = np.array([*state_columns, *range(N_COLUMNS * has_states, X.shape[1])], np.intp)
    features = _extract_features(signal_type, columns, X)
    if signal_type == SignalType.FADING:
        # Small differences between the powers are predictive, so they are whitened in full.
        # The noise is not scaled, since it may be almost constant before augmentation.
        noise = np.eye(len(columns))[state_columns.index(NOISE)]
        basis = fit_whitening(features * (1 - noise), floor=n_failures**-2).basis
        basis = np.column_stack([basis, noise])
        error = np.exp(np.median(X[:, CHANGE_COUNT]) / -2)
        mean_margin_db = X[:, MARGIN] - X[:, LONGEST_TREND]
        quantiles = np.quantile([X[:, CURVATURE], mean_margin_db], _REFERENCE_QUANTILE, axis=1)
        references = [float(error), *quantiles.tolist()]
    else:
        basis = fit_whitening(features, floor=1).basis
        references = [0.0, 0.0, 0.0]
    centre = features.mean(axis=0)
    distance = np.quantile(np.linalg.norm((features - centre) @ basis, axis=1), _DISTANCE_QUANTILE)
    return InputTransform(
        signal_type, columns, centre, np.ascontiguousarray(basis), max(distance, 1.0), *references
    )


@compile_kernel
def _extract_features(signal_type: int, columns: NDArray[np.intp], X: Float64Array) -> Float64Array:
    features = np.empty((len(X), len(columns)))
    for i in range(len(X)):
        for j, column in enumerate(columns):
            features[i, j] = X[i, column]
        if signal_type == SignalType.UNDERSAMPLED:
            # A change of level matters in proportion to the margin.
            margin_db = abs(X[i, MARGIN]) + MARGIN_OFFSET_DB
            features[i, MARGIN] = math.log(margin_db)
            for trend in range(MARGIN + 1, SAMPLES_UP):
                features[i, trend] = math.asinh(X[i, trend] / margin_db)
    return features


@compile_kernel
def transform_rows(
    X: Float64Array,
    signal_type: int,
    columns: NDArray[np.intp],
    centre: Float64Array,
    basis: Float64Array,
    reference_distance: float,
    reference_error: float,
    reference_curvature: float,
    reference_margin_db: float,
) -> tuple[Float64Array, Float64Array, Float64Array]:
    """Return the whitened features, and the `unit` and `log_stretch` of `HazardCurves`.

    Call it as ``transform_rows(X, *inputs)``.
    """
    features = _extract_features(signal_type, columns, X)
    unit = np.empty(len(X))
    log_stretch = np.zeros(len(X))
    for i in range(len(X)):
        for j in range(len(columns)):
            features[i, j] -= centre[j]
    whitened = features @ basis
    for i in range(len(X)):
        squared_distance = 0.0
        for value in whitened[i]:
            squared_distance += value * value
        max_squared_distance = reference_distance**2
        unit[i] = 1
        if signal_type == SignalType.FADING:
            # Training is augmented with more noise, which widens the distribution, but never less.
            whitened[i, -1] = max(whitened[i, -1], 0)
            max_squared_distance *= math.exp(whitened[i, -1])
            error = max(math.exp(X[i, CHANGE_COUNT] / -2) - reference_error, 0)
            excess_curvature = max(X[i, CURVATURE] - reference_curvature, 0)
            log_stretch[i] = min(
                _SHRINKAGE_PER_ERROR * error + _SHRINKAGE_PER_CURVATURE * excess_curvature,
                _MAX_LOG_SHRINKAGE,
            )
            excess_db = max(X[i, MARGIN] - X[i, LONGEST_TREND] - reference_margin_db, 0)
            unit[i] = math.exp(X[i, CHANGE_TIME] - log_stretch[i] - _SHRINKAGE_PER_DB * excess_db)
        unit[i] *= min(max(max_squared_distance / squared_distance, 1e-30), 1)
    return whitened, unit, log_stretch
