"""Estimators that are parameters of other estimators."""

from collections.abc import Callable
from typing import Any


def instantiate_nested_estimator(
    outer: Any, params: dict[str, Any], name: str, default: Callable[[], Any] | None = None
) -> dict[str, Any]:
    """Return `params` for ``set_params``, with an instance as `name` if they hold a ``name__...``.

    A class stands for its default instance, and None for ``default()``.
    """
    nested = [key for key in params if key.startswith(f"{name}__")]
    if not nested:
        return params
    value = params.get(name, getattr(outer, name))
    inner = default() if value is None and default else value
    inner = inner() if isinstance(inner, type) else inner
    if not hasattr(inner, "set_params"):
        raise ValueError(
            f"Cannot set {nested[0]}, because {name}={value!r} has no parameters to set. Pass an "
            f"estimator as {name}, or search over whole values of {name}."
        )
    return params | {name: inner}


def set_missing_seeds(estimator: Any, seed: Any) -> Any:
    """Set `seed` wherever a `random_state` of `estimator`, or of a nested one, is None."""
    unset = (name for name, value in estimator.get_params().items() if value is None)
    estimator.set_params(**{n: seed for n in unset if n.split("__")[-1] == "random_state"})
    # A FrozenEstimator's set_params returns nothing.
    return estimator
