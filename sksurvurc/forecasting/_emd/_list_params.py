"""Parameters such as ``base__0__order``, for a `base` that may be a list."""

from typing import Any, Self

from sklearn.base import BaseEstimator, clone

from sksurvurc._nested import instantiate_nested_estimator
from sksurvurc.forecasting._arima._estimator import ARIMA
from sksurvurc.forecasting._template import instantiate_template


class ListParamsMixin(BaseEstimator):
    """Exposes each estimator in `base` to a search, including one given as a class or as None."""

    base: Any

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return the parameters. With `deep`, include ``base__0``, ``base__0__order`` and so on."""
        params = super().get_params(deep)
        if deep and is_list(self.base):
            for k, entry in enumerate(self.base):
                params[f"base__{k}"] = entry
                if hasattr(entry, "get_params") and not isinstance(entry, type):
                    nested = entry.get_params().items()
                    params |= {f"base__{k}__{name}": value for name, value in nested}
        return params

    def set_params(self, **params: Any) -> Self:
        """Set parameters. ``base__0`` replaces a list entry, and ``base__0__order`` modifies it."""
        if not is_list(params.get("base", self.base)):
            return super().set_params(**instantiate_nested_estimator(self, params, "base", ARIMA))
        top_level = {name: value for name, value in params.items() if not name.startswith("base__")}
        nested = {
            name.removeprefix("base__"): params[name] for name in params if name not in top_level
        }
        super().set_params(**top_level)
        if nested:
            self.base = _set_entry_params(list(self.base), nested)
        return self


def is_list(value: Any) -> bool:
    return isinstance(value, list | tuple)


def _set_entry_params(entries: list[Any], params: dict[str, Any]) -> list[Any]:
    # Entries are replaced before their parameters are set, as in a Pipeline.
    for name in sorted(params, key=lambda name: name.count("__")):
        index, _, nested_name = name.partition("__")
        if not index.isdecimal() or int(index) >= len(entries):
            raise ValueError(
                f"Invalid parameter 'base__{name}': base is a list, so specify an entry from 0 to "
                f"{len(entries) - 1}, as in 'base__0__order'."
            )
        value = params[name]
        if nested_name:
            # Clone, because a list such as [ARIMA()] * 5 repeats one object.
            value = clone(instantiate_template(entries[int(index)])).set_params(
                **{nested_name: value}
            )
        entries[int(index)] = value
    return entries
