"""One model of an ``EMDForecaster``, with its input lags and rescaling."""

from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator

from sksurvurc._checks import Float64Array, check_count, check_finite
from sksurvurc._nested import set_missing_seeds
from sksurvurc._warnings import suppress_thread_warnings
from sksurvurc.forecasting._base import (
    BaseForecaster,
    Windows,
    compute_scale,
    iter_window_batches,
    predict_unchecked,
)
from sksurvurc.forecasting._template import make_forecaster

_TRIAL_ROWS = 1000
_MAX_ERROR_RATIO = 1.05


class ComponentModel:
    """A clone of `base` whose inputs and targets are divided by `unit`."""

    def __init__(self, base: Any, unit: float) -> None:
        self.estimator = clone(base)
        self.unit = unit

    def fit(self, windows: Windows, targets: Float64Array) -> ComponentModel:
        self.estimator.fit(self._rescale(windows), self._rescale(targets))
        return self

    def partial_fit(self, windows: Windows, targets: Float64Array) -> None:
        self.estimator.partial_fit(self._rescale(windows), self._rescale(targets))

    def predict(self, X: Any) -> Float64Array:
        windows = np.asarray(X)
        if isinstance(self.estimator, BaseForecaster) and self.unit == 1:
            return predict_unchecked(self.estimator, windows)
        batches = (self._rescale(windows[rows]) for rows in iter_window_batches(windows))
        forecast = np.concatenate([np.ravel(self.estimator.predict(rows)) for rows in batches])
        return self.unit * check_finite(forecast, f"{type(self.estimator).__name__}'s forecast")

    def _rescale(self, values: Windows) -> Windows:
        return values if self.unit == 1 else np.divide(values, self.unit, dtype=np.float64)


def make_seeded_forecaster(template: Any, seed: Any) -> Any:
    """Return a new regressor, with `seed` in each `random_state` that is None."""
    return set_missing_seeds(make_forecaster(template), seed)


def count_input_lags(base: Any, n_lags: int | None, window: int) -> int:
    requested = None if n_lags is None else check_count(n_lags, "n_lags")
    usable = base.lags_needed() if hasattr(base, "lags_needed") else None
    if isinstance(base, FrozenEstimator):
        usable = getattr(base, "n_features_in_", None)
    return max(min(n for n in (requested, usable, window) if n is not None), 1)


def needs_rescaling(base: Any, windows: Windows, targets: Float64Array) -> bool:
    """Return whether `base` depends on the unit, and is not tuned to the unit of `windows`.

    ``Ridge()`` underfits in watts, but ``Lasso()`` underfits at a standard deviation of 1, so both
    scales are tried on the latest rows. Training errors are compared, because on held-out rows an
    underfitted model can be better by chance.
    """
    if isinstance(base, BaseForecaster | FrozenEstimator):
        return False
    windows = windows[-_TRIAL_ROWS:]
    targets = targets[-_TRIAL_ROWS:]
    unit = compute_scale(targets)
    try:
        with suppress_thread_warnings():
            models = (ComponentModel(base, divisor).fit(windows, targets) for divisor in (1, unit))
            unscaled_error, rescaled_error = (
                (model.predict(windows) - targets) / unit for model in models
            )
    except ValueError:
        # The trial may have too few rows for `base`. Any other error recurs in the full fit.
        return True
    if np.allclose(unscaled_error, rescaled_error, rtol=0, atol=1e-6):
        return False
    return bool(np.linalg.norm(rescaled_error) < _MAX_ERROR_RATIO * np.linalg.norm(unscaled_error))
