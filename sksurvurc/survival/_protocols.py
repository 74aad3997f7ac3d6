"""The part of a fitted survival model that the derived queries use."""

from typing import Protocol

from sksurvurc._checks import Float64Array


class HazardModel(Protocol):
    """See ``SurvivalQueries`` for the meaning of each method."""

    def _cumulative_hazard(self, time: Float64Array, X: Float64Array | None) -> Float64Array: ...

    def _hazard_within(
        self, horizon: Float64Array, elapsed: Float64Array, X: Float64Array | None
    ) -> Float64Array: ...

    def _horizon_for(
        self, hazard: Float64Array, elapsed: Float64Array, X: Float64Array | None
    ) -> Float64Array: ...
