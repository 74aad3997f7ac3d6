"""Calls to each type of lifelines fitter. Importing this loads lifelines."""

import warnings
from collections.abc import Callable
from contextlib import contextmanager
from copy import deepcopy
from typing import Any

import lifelines
import numpy as np
import pandas as pd
from lifelines import exceptions, fitters
from lifelines.utils import DataframeSlicer

from sksurvurc._checks import Float64Array
from sksurvurc._warnings import preserve_warning_filters
from sksurvurc.survival._weibull._likelihood import NoFiniteFitError
from sksurvurc.traces import Durations

_STEP_FITTERS = (
    lifelines.KaplanMeierFitter,
    lifelines.NelsonAalenFitter,
    lifelines.BreslowFlemingHarringtonFitter,
)
_REGRESSION_FITTERS = fitters.ParametricRegressionFitter, lifelines.CoxPHFitter
_FORMULA_FITTERS = fitters.ParametericAFTRegressionFitter, lifelines.CoxPHFitter
# In units of time_unit_. Beyond it, some of lifelines' formulas overflow.
_MAX_TIME = 1e12
_TIME_VALUED_ATTRIBUTES = "knot_locations", "breakpoints", "knots"


def copy_fitter(fitter: Any) -> Any:
    """Return a new instance, from a fitter, a fitter's class or None."""
    fitter = lifelines.KaplanMeierFitter if fitter is None else fitter
    supported = (*_STEP_FITTERS, *_REGRESSION_FITTERS, fitters.ParametricUnivariateFitter)
    fitter_type = fitter if isinstance(fitter, type) else type(fitter)
    if not issubclass(fitter_type, supported):
        raise ValueError(
            "fitter must be a Kaplan-Meier, Nelson-Aalen, parametric or CoxPHFitter from "
            f"lifelines, with a non-negative, single-cause hazard; got {fitter_type.__name__}."
        )
    fitter = fitter() if isinstance(fitter, type) else deepcopy(fitter)
    if vars(fitter).get("strata") is not None:
        raise ValueError("A fitter with strata is not supported. Fit one model to each stratum.")
    if not vars(fitter).get("fit_intercept", True):
        raise ValueError(
            "A fitter with fit_intercept=False is not supported: its fit depends on the unit of "
            "time. Leave fit_intercept at True."
        )
    return fitter


def is_regression(fitter: Any) -> bool:
    return isinstance(fitter, _REGRESSION_FITTERS)


def has_steps(fitter: Any) -> bool:
    method = vars(fitter).get("baseline_estimation_method")
    return isinstance(fitter, _STEP_FITTERS) or method == "breslow"


def fit_fitter(
    fitter: Any, covariates: Float64Array, durations: Durations, weight: Float64Array, unit: float
) -> None:
    """Fit to times in multiples of `unit`."""
    for name in _TIME_VALUED_ATTRIBUTES:
        if vars(fitter).get(name) is not None:
            values = np.asarray(getattr(fitter, name), float)
            is_logarithmic = isinstance(fitter, lifelines.CRCSplineFitter)
            setattr(fitter, name, values - np.log(unit) if is_logarithmic else values / unit)

    time = durations.time / unit
    event = durations.event
    start = durations.known_up_until() / unit
    if isinstance(fitter, lifelines.CRCSplineFitter) and fitter.knots is None:
        fitter.set_knots(time, pd.Series(event))
    if vars(fitter).get("baseline_estimation_method") == "spline" and fitter.knots is None:
        # lifelines' default rule, which under interval censoring it applies to the wrong times.
        fitter.knots = np.percentile(time[event], np.linspace(5, 95, fitter.n_baseline_knots + 1))
    bounds = {"time": time}
    method = "fit"
    if (start < time).any() and not has_steps(fitter):
        # Infinite or zero bounds make lifelines' gradients NaN.
        bounds = {
            "start": np.maximum(start, 1 / _MAX_TIME),
            "time": np.where(event, time, _MAX_TIME),
        }
        # Here the event marks a failure whose time is exact.
        event = event & (start == time)
        method = "fit_interval_censoring"
    entry = None if durations.entry is None else durations.entry / unit
    weight = np.array(weight)
    smooths_ties = isinstance(fitter, lifelines.BreslowFlemingHarringtonFitter)
    if (smooths_ties or vars(fitter).get("nelson_aalen_smoothing")) and (weight % 1).any():
        raise ValueError(
            f"{type(fitter).__name__} requires integer sample_weight. Use KaplanMeierFitter, or "
            "NelsonAalenFitter(nelson_aalen_smoothing=False)."
        )

    with _translate_errors(fitter):
        if not is_regression(fitter):
            getattr(fitter, method)(*bounds.values(), event, entry=entry, weights=weight)
            return
        frame = _to_frame(covariates)
        options: dict[str, Any] = {"weights_col": "weight"}
        if not has_steps(fitter):
            # At every distinct time, some fitters would build a matrix of rows by rows.
            options["timeline"] = np.unique(np.quantile(time, np.linspace(0, 1, 101)))
        if not isinstance(fitter, _FORMULA_FITTERS) and fitter.regressors is None:
            options["regressors"] = _build_regressors(
                fitter._fitted_parameter_names, list(frame.columns)
            )
        frame = frame.assign(**bounds, event=event, weight=weight)
        if entry is not None:
            frame["entry"] = entry
            options["entry_col"] = "entry"
        getattr(fitter, method)(frame, *bounds, "event", **options)


def _build_regressors(parameters: list[str], columns: list[str]) -> dict[str, str]:
    """Regress only the location parameter, if any. lifelines would add no intercept."""
    formulas = {"mu_": " + ".join(["1", *columns]), "beta_": " + ".join(["0", *columns])}
    default_formula = "1" if set(formulas) & set(parameters) else formulas["mu_"]
    return {name: formulas.get(name, default_formula) for name in parameters}


@contextmanager
def _translate_errors(fitter: Any) -> Any:
    with preserve_warning_filters(), np.errstate(all="ignore"):
        # These concern lifelines' standard errors and medians, which no query uses.
        ignored_messages = (
            "weights are not integers|variance_matrix_|the Hessian|Approximating using"
        )
        warnings.filterwarnings("ignore", f"(?s).*({ignored_messages})")
        try:
            yield
        except (exceptions.ConvergenceError, exceptions.StatError) as error:
            raise NoFiniteFitError(
                f"{type(fitter).__name__} found no fit: {str(error).strip().split('.')[0]}. "
                "Try another fitter, a penalizer or more durations."
            ) from error


def _to_frame(covariates: Float64Array) -> pd.DataFrame:
    return pd.DataFrame(covariates, columns=[f"x{i}" for i in range(covariates.shape[1])])


def evaluate_step_hazard(fitter: Any, times: Float64Array) -> Float64Array:
    """Return a univariate step fitter's cumulative hazard."""
    estimate = np.atleast_1d(fitter.predict(times))
    with np.errstate(divide="ignore"):
        return estimate if isinstance(fitter, lifelines.NelsonAalenFitter) else -np.log(estimate)


def build_smooth_hazard(
    fitter: Any, covariates: Float64Array
) -> Callable[[Float64Array], Float64Array]:
    """Return ``H`` of a parametric fitter, for times of shape (n, n_rows)."""
    formula = _build_hazard_formula(fitter, covariates)

    def evaluate_formula(time: Float64Array) -> Float64Array:
        values = np.reshape(formula(time), time.shape)
        # Where the formula overflows, the survival probability is zero.
        return np.where(np.isnan(values), np.inf, values)

    with np.errstate(all="ignore"):
        previous_value, last_value = evaluate_formula(
            np.outer([_MAX_TIME / np.e, _MAX_TIME], np.ones(len(covariates)))
        )
        slope = np.fmax(last_value - previous_value, 0)
    # A plateau this high is lifelines' floor on probabilities, and not a cured fraction.
    ceiling = np.where((slope == 0) & (last_value > 30), last_value, np.inf)

    def compute_cumulative_hazard(time: Float64Array) -> Float64Array:
        with np.errstate(all="ignore"):
            values = evaluate_formula(np.minimum(time, _MAX_TIME))
            values = values + np.where(
                (time > _MAX_TIME) & (slope > 0), slope * np.log(time / _MAX_TIME), 0
            )
        return np.where(time == 0, 0, np.where(values < ceiling, values, np.inf))

    return compute_cumulative_hazard


def _build_hazard_formula(
    fitter: Any, covariates: Float64Array
) -> Callable[[Float64Array], Float64Array]:
    # The public predictions pair every time with every row, and tau* needs one time for each row.
    # So this calls _cumulative_hazard, the method that lifelines has every custom model write.
    if not is_regression(fitter):
        return lambda time: fitter._cumulative_hazard(fitter._fitted_parameters_, time.ravel())
    design = fitter.regressors.transform_df(_to_frame(covariates))
    parameters = {name: fitter.params_[name].to_numpy() for name in fitter._fitted_parameter_names}

    def compute_hazard(time: Float64Array) -> Float64Array:
        rows = design.iloc[np.tile(np.arange(len(design)), len(time))] if len(time) > 1 else design
        return fitter._cumulative_hazard(parameters, time.ravel(), DataframeSlicer(rows))

    return compute_hazard
