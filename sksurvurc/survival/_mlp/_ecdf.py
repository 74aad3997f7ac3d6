"""The paper's objective: regression on the empirical conditional CDF at one elapsed time."""

from typing import Any, NamedTuple

import numpy as np

from sksurvurc._checks import Float64Array, check_elements
from sksurvurc._neural import evaluate
from sksurvurc.metrics._kaplan_meier import fit_kaplan_meier
from sksurvurc.survival._inversion import compute_hazard_increment, find_max_horizon
from sksurvurc.survival._mlp._networks import EcdfNetwork, WeightedSquaredError, train_by_lbfgs
from sksurvurc.traces import Durations

# The network is evaluated at these fractions of the longest remaining time.
_HORIZON_FRACTIONS = np.append(0, np.geomspace(1e-8, 1, 4096))


class EcdfRegression(NamedTuple):
    """A trained network, whose running maximum is used so that the result is a CDF.

    Its value at zero is not corrected, so tau* is zero wherever that exceeds epsilon.
    """

    module: Any
    n_iter: int
    elapsed: float
    horizons: Float64Array
    cdf: Float64Array

    def compute_cumulative_hazard(self, time: Float64Array) -> Float64Array:
        """Return the hazard, counted from the elapsed time of the fit."""
        horizon = time - self.elapsed
        probability = np.interp(horizon, self.horizons, self.cdf, right=1) * (horizon > 0)
        with np.errstate(divide="ignore"):
            return -np.log1p(-probability)

    def _check_elapsed(self, elapsed: Float64Array) -> None:
        rule = f'objective="ecdf" is undefined before the elapsed of its fit, {self.elapsed:g}'
        check_elements(
            elapsed >= self.elapsed, elapsed, rule, "Refit, or use the default objective."
        )

    def compute_hazard_within(
        self, horizon: Float64Array, elapsed: Float64Array, X: None
    ) -> Float64Array:
        self._check_elapsed(elapsed)
        return compute_hazard_increment(self.compute_cumulative_hazard, horizon, elapsed)

    def compute_horizon(self, hazard: Float64Array, elapsed: Float64Array, X: None) -> Float64Array:
        self._check_elapsed(elapsed)
        return find_max_horizon(self.compute_cumulative_hazard, hazard, elapsed)


def fit_ecdf(
    durations: Durations,
    weight: Float64Array,
    elapsed: float,
    order: int,
    hidden_sizes: Any,
    **options: Any,
) -> EcdfRegression:
    is_at_risk = durations.time > elapsed
    estimate = fit_kaplan_meier(durations.select(is_at_risk), weight[is_at_risk])
    remaining = estimate.times - elapsed
    if len(remaining) < 2:
        raise ValueError(
            f'objective="ecdf" needs two distinct failures after elapsed={elapsed:g}; there '
            f"are {len(remaining)}. Pass more durations, or a smaller elapsed."
        )
    # Kaplan-Meier, which without censoring is the paper's empirical distribution.
    cdf = 1 - estimate.compute_survival()[1:]
    # With censoring it ends below 1, and the network learns it as a share of that end.
    mass = np.diff(cdf, prepend=0) / cdf[-1]
    # Powers of a fraction of the longest time cannot overflow, and have no unit.
    exponents = np.arange(1, order + 1)
    powers = (remaining[:, None] / remaining[-1]) ** exponents
    mean = mass @ powers
    deviation = np.sqrt(mass @ (powers - mean) ** 2) + 1e-12
    module, n_iter = train_by_lbfgs(
        EcdfNetwork,
        (powers - mean) / deviation,
        np.column_stack([cdf / cdf[-1], mass]),
        criterion=WeightedSquaredError,
        module__input_count=order,
        module__hidden_sizes=hidden_sizes,
        **options,
    )
    output = evaluate(module, (_HORIZON_FRACTIONS[:, None] ** exponents - mean) / deviation)
    fitted_cdf = cdf[-1] * np.maximum.accumulate(np.clip(np.append(output, 0), 0, 1))
    # The curve holds its last value for as long as a censored period was still up.
    horizons = np.append(_HORIZON_FRACTIONS * remaining[-1], durations.time.max() - elapsed)
    return EcdfRegression(module, n_iter, elapsed, horizons, fitted_cdf)
