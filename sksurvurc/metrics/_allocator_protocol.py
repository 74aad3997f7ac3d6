"""Evaluation of any estimator whose ``predict`` returns channel uses."""

from collections.abc import Mapping
from typing import Any

from sklearn.utils import column_or_1d

from sksurvurc._checks import Float64Array, check_positive, to_float_array
from sksurvurc.metrics._allocation import AllocationReport, allocation_report

#: The attributes that are read from an allocator, and their defaults.
LINK_DEFAULTS = {
    "payload_bits": 50,
    "target_error": 1e-5,
    "signal_power": 100.0,
    "noise_power": 1.0,
    "link_model": None,
    "feedback_delay": 0,
    "combining": "incremental",
}


def get_link_settings(estimator: Any, fallbacks: Mapping[str, Any] | None = None) -> dict[str, Any]:
    """Return each setting from the `estimator`, or else from `fallbacks`, or else its default."""
    if unknown_keys := sorted((fallbacks or {}).keys() - LINK_DEFAULTS.keys()):
        raise ValueError(f"link may hold {', '.join(LINK_DEFAULTS)}; got {unknown_keys[0]!r}.")
    defaults = LINK_DEFAULTS | dict(fallbacks or {})
    return {name: getattr(estimator, name, value) for name, value in defaults.items()}


def evaluate_allocator(
    estimator: Any,
    X: Any,
    y: Any,
    link: Mapping[str, Any],
    *,
    online: bool,
    sample_weight: Any = None,
    sinr: Float64Array | None = None,
) -> AllocationReport:
    """Evaluate the predictions for `X` at `sinr`, by default that of the interference `y`."""
    is_online = online and hasattr(estimator, "predict_online")
    sizes = estimator.predict_online(X, y) if is_online else estimator.predict(X)
    settings = dict(link)
    signal_power = check_positive(settings.pop("signal_power"), "signal_power")
    noise_power = check_positive(settings.pop("noise_power"), "noise_power")
    if sinr is None:
        sinr = signal_power / (noise_power + to_float_array(column_or_1d(y), "y"))
    return allocation_report(sinr, sizes, sample_weight=sample_weight, **settings)
