"""The survival estimator that wraps a lifelines fitter."""

from contextlib import suppress
from typing import Any, Self

import numpy as np

from sksurvurc._checks import Float64Array
from sksurvurc._extras import require_extra
from sksurvurc.metrics._kaplan_meier import fit_kaplan_meier
from sksurvurc.survival._base import BaseSurvivalEstimator
from sksurvurc.survival._inversion import CumulativeHazard, find_max_horizon
from sksurvurc.survival._lifelines._step_hazard import StepHazard
from sksurvurc.survival._weibull._likelihood import NoFiniteFitError, fit_weibull
from sksurvurc.traces import Durations


class LifelinesSurvivalEstimator(BaseSurvivalEstimator):
    """A lifelines fitter with the survival queries, so that a search can compare model families.

    Univariate fitters ignore covariates. Kaplan-Meier, Nelson-Aalen and Cox's default baseline
    are step functions: they count the link as failed past the longest period, and reject an
    `elapsed` there.

    Needs the extra ``lifelines``. An interval costs 30 refits to halves of the data.

    Parameters
    ----------
    fitter : lifelines fitter or its class, default=None
        It is copied, never fitted itself. None is ``KaplanMeierFitter``. Knots and breakpoints
        are in the unit of the durations.
    epsilon : float, default=1e-3
        The target failure probability.
    elapsed : float, default=0.0
        How long the link has been up, in the unit of the durations.

    Attributes
    ----------
    fitter_ : lifelines fitter
        The fitted copy. lifelines' results depend on units, so it sees standardised covariates,
        and times divided by `time_unit_`.
    time_unit_ : float
    uses_covariates_ : bool
        Whether queries need ``X``.

    Examples
    --------
    >>> from lifelines import LogNormalFitter
    >>> model = LifelinesSurvivalEstimator(LogNormalFitter(), epsilon=0.5).fit([1, 10, 100])
    >>> print(f"{model.reliable_duration():.1f}")
    10.0
    """

    def __init__(self, fitter: Any = None, epsilon: float = 1e-3, elapsed: float = 0.0) -> None:
        super().__init__(epsilon, elapsed)
        self.fitter = fitter

    def set_params(self, **params: Any) -> Self:
        """Set parameters. A lifelines fitter has no settable ones, so replace the fitter."""
        for name in params:
            if name.startswith("fitter__"):
                raise ValueError(
                    f"Cannot set {name}. Pass complete fitters instead, as in "
                    '{"fitter": [CoxPHFitter(penalizer=p) for p in (0, 0.1)]}.'
                )
        return super().set_params(**params)

    def _import_fitting(self) -> Any:
        require_extra("lifelines", type(self).__name__)
        from sksurvurc.survival._lifelines import _fitting

        return _fitting

    def _supports_covariates(self) -> bool:
        return self._import_fitting().is_regression(self._import_fitting().copy_fitter(self.fitter))

    def _fit(self, X: Float64Array | None, durations: Durations, weight: Float64Array) -> None:
        # This rejects data without a finite fit, for which lifelines returns a number.
        self._weibull = weibull = fit_weibull(X, durations, weight)
        is_varying = weibull.whitening.basis.any(axis=1)
        if X is not None and is_varying.sum() == weibull.whitening.basis.shape[1]:
            # No column is redundant, so each stays as it is, for the penalizer and the summary.
            basis = np.eye(X.shape[1])[:, is_varying] / X[:, is_varying].std(axis=0)
            self._weibull = weibull._replace(whitening=weibull.whitening._replace(basis=basis))
        geometric_mean = float(np.exp(np.average(np.log(durations.time), weights=weight)))
        # Whether lifelines converges depends on the unit too, so several units are tried.
        for factor in 1 / 4, 1, 1 / 16:
            with suppress(NoFiniteFitError):
                return self._fit_in_unit(X, durations, weight, geometric_mean * factor)
        return self._fit_in_unit(X, durations, weight, geometric_mean * 4)

    def _fit_in_unit(
        self, X: Float64Array | None, durations: Durations, weight: Float64Array, unit: float
    ) -> None:
        fitting = self._import_fitting()
        self.time_unit_ = unit
        self.fitter_ = fitter = fitting.copy_fitter(self.fitter)
        covariates = self._weibull.whiten_rows(X, len(weight))
        fitting.fit_fitter(fitter, covariates, durations, weight, unit)

        if fitting.has_steps(fitter):
            self._step_hazard: StepHazard | None = self._build_step_hazard(X, durations, weight)
            return
        self._step_hazard = None
        # lifelines can report success at degenerate parameters.
        entry = durations.seen_from()
        compute_cumulative_hazard = self._build_hazard_function(X)
        failure_count = weight @ durations.event
        expected_count = weight @ (
            compute_cumulative_hazard(durations.time) - compute_cumulative_hazard(entry)
        )
        if not failure_count / 10 < expected_count < np.inf:
            raise NoFiniteFitError(
                f"{type(fitter).__name__} found no fit: it expects {expected_count:.3g} of the "
                f"{failure_count:g} failures. Try another fitter, or other settings for this one."
            )

    def _build_step_hazard(
        self, X: Float64Array | None, durations: Durations, weight: Float64Array
    ) -> StepHazard:
        kaplan_meier = fit_kaplan_meier(durations, weight)
        if not self._import_fitting().is_regression(self.fitter_):
            hazards = self._import_fitting().evaluate_step_hazard(
                self.fitter_, kaplan_meier.times / self.time_unit_
            )
            return StepHazard(kaplan_meier, hazards, durations)
        # lifelines' Cox baseline ignores late entry, and the decrease of the risk set within a
        # resolution interval.
        risk_weighted = fit_kaplan_meier(durations, weight * self._compute_relative_risk(X))
        jumps = kaplan_meier.failed / risk_weighted.at_risk
        if durations.resolution is not None:
            with np.errstate(divide="ignore"):
                jumps = (
                    -np.log1p(-risk_weighted.compute_failure_probability())
                    * kaplan_meier.failed
                    / risk_weighted.failed
                )
        return StepHazard(risk_weighted, np.cumsum(jumps), durations)

    def _compute_relative_risk(self, X: Float64Array | None) -> Float64Array:
        if X is None:
            return np.ones(())
        return np.exp(np.clip(self._weibull.whiten(X) @ self.fitter_.params_.to_numpy(), -300, 300))

    def _build_hazard_function(self, X: Float64Array | None) -> CumulativeHazard:
        if (step_hazard := self._step_hazard) is not None:
            return lambda time: step_hazard(time) * self._compute_relative_risk(X)
        covariates = np.atleast_2d(self._weibull.whiten(X))
        hazard = self._import_fitting().build_smooth_hazard(self.fitter_, covariates)

        def compute_cumulative_hazard(time: Float64Array) -> Float64Array:
            time = np.asarray(time) if X is None else time + np.zeros(len(X))
            with np.errstate(over="ignore"):
                columns = time.reshape(-1, len(covariates)) / self.time_unit_
            return hazard(columns).reshape(time.shape) if time.size else time

        return compute_cumulative_hazard

    def _cumulative_hazard(self, time: Float64Array, X: Float64Array | None) -> Float64Array:
        return self._build_hazard_function(X)(time)

    def _horizon_for(
        self, hazard: Float64Array, elapsed: Float64Array, X: Float64Array | None
    ) -> Float64Array:
        if self._step_hazard is None:
            return find_max_horizon(self._build_hazard_function(X), hazard, elapsed)
        return self._step_hazard.compute_horizon(hazard / self._compute_relative_risk(X), elapsed)

    def _horizon_interval(
        self, hazard: Float64Array, elapsed: Float64Array, X: Float64Array | None, confidence: float
    ) -> Float64Array:
        if self._step_hazard is None:
            return super()._horizon_interval(hazard, elapsed, X, confidence)
        count_bounds = self._step_hazard.compute_count_interval(
            hazard / self._compute_relative_risk(X), elapsed, confidence
        )
        # Half samples add the errors that the count omits: censoring within tau*, and covariates.
        half_sample_bounds = super()._horizon_interval(hazard, elapsed, X, confidence)
        return np.array(
            [
                np.minimum(count_bounds[0], half_sample_bounds[0]),
                np.maximum(count_bounds[1], half_sample_bounds[1]),
            ]
        )
