"""The scikit-learn base class of both estimators."""

from typing import TYPE_CHECKING, Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import Tags, assert_all_finite, column_or_1d, get_tags
from sklearn.utils.validation import check_consistent_length, check_is_fitted, validate_data

from sksurvurc._checks import Float64Array, broadcast_to_rows, check_elements
from sksurvurc.allocation._config import LINEAR_POWER_HINT, MIN_TRAINING_ROWS, AllocatorConfig
from sksurvurc.allocation._model import AllocatorModel
from sksurvurc.allocation._windows import Windows, is_sliding_view, join_windows
from sksurvurc.metrics._allocation import AllocationStatistics

if TYPE_CHECKING:
    from sksurvurc.allocation._training import Training


class BaseAllocator(BaseEstimator):
    """An estimator that validates its parameters and data, and leaves the rest to the engine."""

    def _validate_config(self) -> AllocatorConfig:
        raise NotImplementedError

    def _train(self, X: Any, y: Any, config: AllocatorConfig) -> Training:
        # Numba is slow to import, so it is loaded at the first fit.
        from sksurvurc.allocation._training import train_model

        self.__dict__.pop("_model", None)
        checks = {
            "ensure_all_finite": "allow-nan" if get_tags(self).input_tags.allow_nan else True,
            "ensure_min_samples": MIN_TRAINING_ROWS if config.policy == "risk" else 1,
        }
        X, y = validate_data(
            self, X, y, validate_separately=(checks, checks | {"ensure_2d": False})
        )
        check_consistent_length(X, y)
        _check_reports(X, config, allow_nan=True)
        return train_model(config, X, validate_targets(column_or_1d(y, warn=True), config, len(X)))

    def _fit_model(self, X: Any, y: Any) -> AllocatorModel:
        config = self._validate_config()
        self._model: AllocatorModel = self._train(X, y, config).calibrate(config.target_error)
        self.feedback_delay_ = self._model.config.feedback_delay
        return self._model

    def _get_model(self) -> AllocatorModel:
        check_is_fitted(self)
        return self._model

    def _validate_windows(self, X: Any, config: AllocatorConfig, *, online: bool) -> Windows:
        windows = validate_data(self, X, reset=False, ensure_all_finite=False)
        _check_reports(windows, config, allow_nan=online or get_tags(self).input_tags.allow_nan)
        return windows

    def _evaluate(
        self, X: Any, y: Any, signal_power: Any, *, online: bool, **options: Any
    ) -> AllocationStatistics:
        from sksurvurc.allocation._evaluation._simulator import evaluate_model

        model = self._get_model()
        windows = self._validate_windows(X, model.config, online=online)
        reports = validate_targets(y, model.config, len(windows))
        rows = model.prepare_rows(windows, signal_power)
        return evaluate_model(model, rows, reports, online=online, **options)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_model")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags


def _check_reports(windows: Windows, config: AllocatorConfig, *, allow_nan: bool) -> None:
    """Check each sample of a sliding view once, and not once for each window that holds it."""
    samples = join_windows(windows) if is_sliding_view(windows) else windows
    assert_all_finite(samples, allow_nan=allow_nan, input_name="X")
    for extreme in np.fmin, np.fmax:
        if not config.report_format.is_valid(float(extreme.reduce(samples, axis=None))):
            values = extreme.reduce(windows, axis=1)
            check_elements(
                ~(values < 0) | (not config.report_format.is_interference),
                values,
                "Negative values in data cannot be powers",
                f"{LINEAR_POWER_HINT} A scaler or EMDTransformer belongs inside forecaster=, as in "
                "forecaster=make_pipeline(StandardScaler(), Ridge()).",
            )
            config.report_format.check_values(values, "X")


def validate_targets(y: Any, config: AllocatorConfig, row_count: int) -> Float64Array:
    return broadcast_to_rows(
        config.report_format.check_values(column_or_1d(y), "y"), row_count, "y"
    )


def check_allocator(estimator: Any, name: str) -> BaseAllocator:
    rule = f"{name} must be an FBLResourceAllocator or a LinkAdapter"
    hint = "From a search, pass best_estimator_."
    check_elements(isinstance(estimator, BaseAllocator), type(estimator).__name__, rule, hint)
    return estimator
