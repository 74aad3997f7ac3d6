"""Construction of an unfitted forecaster from a parameter such as ``base``."""

from collections.abc import Iterator
from typing import Any

from sklearn.base import BaseEstimator, clone, is_classifier
from sklearn.frozen import FrozenEstimator

from sksurvurc.forecasting._arima._estimator import ARIMA
from sksurvurc.forecasting._base import BaseForecaster
from sksurvurc.forecasting._sktime._regressor import SktimeRegressor, is_sktime_forecaster


def make_forecaster(template: Any = None) -> Any:
    """Return a new, unfitted regressor.

    Parameters
    ----------
    template : scikit-learn regressor, sktime forecaster, the class of either, or None
        None stands for ``ARIMA()``. An sktime forecaster is wrapped in ``SktimeRegressor``.
    """
    forecaster = instantiate_template(template)
    # An sktime forecaster has fit and predict too, but would treat the windows as its series.
    if is_sktime_forecaster(forecaster):
        forecaster = SktimeRegressor(forecaster)
    for nested in _iter_nested_values(forecaster) if isinstance(forecaster, BaseEstimator) else ():
        if is_sktime_forecaster(nested):
            raise ValueError(
                f"The {type(nested).__name__} inside this {type(forecaster).__name__} is an sktime "
                "forecaster, which cannot be nested in a scikit-learn estimator. Pass it directly, "
                "with any transforms in an sktime pipeline."
            )
    is_estimator = isinstance(forecaster, BaseEstimator)
    if not is_estimator or is_classifier(forecaster) or not hasattr(forecaster, "predict"):
        raise ValueError(
            f"A forecaster must be a scikit-learn regressor on windows, such as ARIMA(); "
            f"got {template!r}."
        )
    return clone(forecaster)


def can_update(forecaster: Any) -> bool:
    """Return whether ``partial_fit`` may be called on `forecaster`.

    scikit-learn's estimators raise if early stopping is enabled, and a ``FrozenEstimator`` would
    forward the call to the estimator that it wraps.
    """
    params = forecaster.get_params().items()
    stops_early = any(name.endswith("early_stopping") and value for name, value in params)
    is_frozen = any(
        isinstance(nested, FrozenEstimator) for nested in _iter_nested_values(forecaster)
    )
    return hasattr(forecaster, "partial_fit") and not (stops_early or is_frozen)


def instantiate_template(template: Any) -> Any:
    if template is None:
        return ARIMA()
    return template() if isinstance(template, type) else template


def _iter_nested_values(value: Any) -> Iterator[Any]:
    """Yield `value` and its nested values. A ``BaseForecaster`` validates its own parameters."""
    yield value
    if isinstance(value, BaseEstimator) and not isinstance(value, BaseForecaster):
        value = value.get_params(deep=False)
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list | tuple):
        for item in value:
            yield from _iter_nested_values(item)
