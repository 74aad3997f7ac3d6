"""The estimator of reliable durations from the live signal."""

from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, is_regressor
from sklearn.utils import check_consistent_length
from sklearn.utils.validation import check_is_fitted

from sksurvurc._batches import iter_row_batches
from sksurvurc._checks import (
    Float64Array,
    RandomStateLike,
    check_choice,
    check_non_negative,
    create_generator,
    to_scalar,
)
from sksurvurc._nested import instantiate_nested_estimator
from sksurvurc.survival._blockage._period_split import (
    find_chronology,
    find_interrupted_rows,
    find_last_rows,
    has_periods,
)
from sksurvurc.survival._blockage._stream import BlockageStream, check_measured_step
from sksurvurc.survival._queries import SurvivalQueries
from sksurvurc.traces import Durations, check_target
from sksurvurc.traces._rule import check_rule
from sksurvurc.traces._rule_fields import check_same_rule, read_rule_fields
from sksurvurc.traces._runs import compute_median_step
from sksurvurc.traces._state_columns import N_COLUMNS, SAMPLE_RATE, SAMPLES_UP, has_state_columns

_MAX_RATE_RATIO = 1.001
_ROWS_FOR_QUANTILES = 100_000


class BlockagePredictor(SurvivalQueries):
    """Predict how long the link stays up after each sample, from its level and recent history.

    It takes the rows of ``link_states``. A learner is fitted to the earlier periods, and the later
    ones calibrate its hazard. Every query of the survival models works on each row.
    `predict_online` and `stream` add an outer loop, which meets `epsilon` on any trace.

    Parameters
    ----------
    epsilon : float, default=1e-3
        The failure probability to allow, at each sample.
    elapsed : float, default=0.0
        Further time that the link is known to have stayed up since the row's sample. The age of
        the period is already in the row.
    learner : estimator, optional
        A regressor, which learns the logarithm of the remaining time, or one of this package's
        survival models; either may end a Pipeline. By default, a small network without torch.
    layout : {"states", "plain"}, default="states"
        With "states", rows of ``link_states`` must be unchanged, since some columns set
        the unit of time. "plain" takes any columns as covariates, such as those after a scaler.
        Such a model does not track the Doppler or the noise, and has no stream. Either takes
        a narrower `X` with a target from ``make_target`` as covariates.
    random_state : int, Generator or RandomState, default=0
        Also seeds a `learner` that has no seed.

    Attributes
    ----------
    learner_ : estimator or None
        The fitted copy of `learner`. None for the default, or if too few periods failed to fit one.
    learner_columns_ : ndarray of int
        The columns of `X` that the learner is given, as an array.
    n_durations_ : float
        The number of periods in training.

    Examples
    --------
    >>> from sksurvurc.datasets import make_fading
    >>> from sksurvurc.traces import link_states
    >>> rss_db = make_fading(120_000, doppler=10, sample_rate=1000, noise_db=-40, random_state=0)
    >>> X, y = link_states(rss_db, threshold_db=-8, sample_rate=1000)
    >>> tau = BlockagePredictor(epsilon=0.01).fit(X[:60_000], y[:60_000]).predict(X[60_000:])
    >>> print(f"{tau.mean():.2f} s on average")
    0.02 s on average
    """

    _covariate_dtype = (np.float64, np.float32)

    def __init__(
        self,
        epsilon: float = 1e-3,
        elapsed: float = 0.0,
        *,
        learner: Any = None,
        layout: str = "states",
        random_state: RandomStateLike = 0,
    ) -> None:
        super().__init__(epsilon, elapsed)
        self.learner = learner
        self.layout = layout
        self.random_state = random_state

    def set_params(self, **params: Any) -> Self:
        """Set parameters, and those of `learner` as ``learner__name``."""
        super().set_params(**instantiate_nested_estimator(self, params, "learner"))
        return self

    def fit(self, X: Any, y: Any = None) -> Self:
        """Train on the earlier periods, and calibrate on the later ones.

        Parameters
        ----------
        X : array-like of shape (n_rows, n_features)
        y : array-like of shape (n_rows,)
            Both from ``link_states``. In a target without its ``period`` and ``run``, a period
            lasts for as long as the remaining time decreases.

        Returns
        -------
        self
        """
        from sksurvurc.survival._blockage._fitting import fit_calibrated_model

        check_choice(self.layout, "layout", ("states", "plain"))
        if y is None:
            raise ValueError(
                "BlockagePredictor requires y to be passed, but the target y is None. "
                "Call fit(*link_states(rss_db, threshold_db, sample_rate))."
            )
        is_estimator = isinstance(self.learner, BaseEstimator)
        if self.learner is not None and not (is_estimator and is_regressor(self.learner)):
            raise ValueError(
                f"learner must be a regressor or a survival model; got {self.learner}."
            )
        X, durations, _ = self._prepare_fit(X, y, None)
        if durations.entry is not None or durations.resolution is not None:
            raise ValueError("y must not contain the fields 'entry' or 'resolution'.")
        self._has_states = self.layout == "states" and (has_periods(y) or X.shape[1] >= N_COLUMNS)
        self._rates = _check_states(X, set()) if self._has_states else set()
        self._rule_settings, self._max_gap = read_rule_fields(y)
        chronology = find_chronology(y, durations)
        rng = create_generator(self.random_state)
        if self._rates:
            step = 1 / max(self._rates)
        else:
            step = self._measure_sample_period(X, durations.time, chronology.period)
        durations = self._resolve_dropouts(y, durations, step)
        self._model = fit_calibrated_model(
            self.learner, X, self._has_states, durations, chronology, step, rng
        )

        sampled_times = durations.time[:: len(X) // _ROWS_FOR_QUANTILES + 1]
        self._times = np.unique(np.quantile(sampled_times, np.linspace(0, 1, 201) ** 2))
        self.learner_ = getattr(self._model.uncalibrated.learner, "estimator", None)
        self.learner_columns_ = self._model.uncalibrated.inputs.columns
        self.n_durations_ = float(len(chronology.run))
        self.uses_covariates_ = True
        return self

    def predict_online(self, X: Any, y: Any, horizon: float | None = None) -> Any:
        """Predict row by row, updating the outer loop as each outcome would have become known.

        On any trace, at most ``1.1 * epsilon * n + reserve_`` of the first `n` reliable durations
        are violated. The model is not modified.

        Parameters
        ----------
        X : array-like of shape (n_rows, n_features)
        y : array-like of shape (n_rows,)
            Both from ``link_states``, in time order, and with the failure rule of training.
        horizon : float, optional
            Also return each row's ``failure_probability`` within this time.

        Returns
        -------
        tau : ndarray of shape (n_rows,)
        risk : ndarray of shape (n_rows,)
            Only if `horizon` is given.
        """
        X, _ = self._check_query(X, None)
        durations = check_target(y)
        check_consistent_length(X, durations.time)
        if horizon is not None:
            horizon = to_scalar(check_non_negative(horizon, "horizon"), "horizon")
        is_last = find_last_rows(y, durations)
        check_same_rule(read_rule_fields(y)[0], self._rule_settings)
        if self._has_states and not X[:, SAMPLE_RATE].all():
            step = self._measure_sample_period(X, durations.time, is_last.cumsum() - is_last)
            check_measured_step(step, self._model.step, int(np.count_nonzero(~is_last)))
        durations = self._resolve_dropouts(y, durations, self._model.step)
        epsilon, elapsed = self._get_epsilon_and_elapsed()
        queue = self._model.create_queue(epsilon, elapsed)
        tau, risk = np.empty((2, len(X)))
        for rows in iter_row_batches(*X.shape):
            curves = self._model.uncalibrated.predict_curves(X[rows])
            outcomes = durations.time[rows], is_last[rows], durations.event[rows]
            tau[rows] = queue.replay_rows(curves, *outcomes)
            if horizon is not None:
                risk[rows] = self._model.compute_risk(curves, horizon, elapsed)
        return tau if horizon is None else (tau, risk)

    def stream(
        self,
        threshold_db: float,
        history: ArrayLike = (),
        *,
        hysteresis_db: float | None = None,
        lost: str | None = None,
        survival_time: float | None = None,
        fails: str | None = None,
    ) -> BlockageStream:
        """Start a stream, whose ``step(rss_db)`` gives for each sample what `predict_online` would.

        The samples must come at the rate of the training trace.

        Parameters
        ----------
        threshold_db : float
            The threshold of ``link_states``, in the unit of the stream's levels.
        history : array-like of shape (n_samples,), optional
            The levels so far, oldest first. They initialise the filters, and get no prediction.
        hysteresis_db, lost, survival_time, fails : optional
            By default, those of the training rows. A different value raises a ValueError, except
            that ``lost="down"`` is always accepted. If `lost` was undecided in training, the stream
            infers it from its own missing samples.

        Returns
        -------
        BlockageStream
        """
        check_is_fitted(self)
        if not self._has_states:
            raise ValueError(
                "A stream computes the columns of link_states, but the model was fitted on others. "
                "Move any steps before it into learner=make_pipeline(...)."
            )
        if self._model.step == np.inf:
            raise ValueError(
                "The sample rate of the training rows is unknown. Pass sample_rate to link_states."
            )
        arguments = {
            "hysteresis_db": hysteresis_db,
            "lost": lost,
            "survival_time": survival_time,
            "fails": fails,
        }
        settings = {name: value for name, value in arguments.items() if value is not None}
        rule = check_rule(threshold_db, **self._rule_settings | settings)
        check_same_rule(rule._asdict(), self._rule_settings)
        epsilon, elapsed = self._get_epsilon_and_elapsed()
        n_extra = self.n_features_in_ - N_COLUMNS
        return BlockageStream(self._model, rule, self._max_gap, epsilon, elapsed, n_extra, history)

    @property
    def reserve_(self) -> float:
        """The initial error budget: the violations allowed online beyond ``1.1 * epsilon * n``."""
        check_is_fitted(self)
        return self._model.compute_initial_budget(*self._get_epsilon_and_elapsed())

    @property
    def unique_times_(self) -> Float64Array:
        """About 200 quantiles of the remaining time in training."""
        check_is_fitted(self)
        return self._times

    def _get_epsilon_and_elapsed(self) -> tuple[float, float]:
        _, elapsed = self._get_default_query()
        return float(self.epsilon), elapsed

    def _resolve_dropouts(self, y: Any, durations: Durations, step: float) -> Durations:
        """Apply the ``lost="down"`` of training to rows for which `lost` was left undecided."""
        if self._rule_settings.get("lost") != "down" or not has_periods(y) or step == np.inf:
            return durations
        is_interrupted = find_interrupted_rows(y, durations)
        return Durations(
            durations.event | is_interrupted, durations.time + is_interrupted * step / 2
        )

    def _measure_sample_period(
        self, X: Float64Array, remaining: Float64Array, period: NDArray[np.intp]
    ) -> float:
        """Return infinity if the rows do not determine it."""
        n_samples = np.diff(np.exp(X[:, SAMPLES_UP]).round()) if self._has_states else 1
        with np.errstate(divide="ignore", invalid="ignore"):
            steps = (-np.diff(remaining) / n_samples)[np.diff(period) == 0]
        step = compute_median_step(steps[np.isfinite(steps)])
        return np.inf if np.isnan(step) else step

    def _check_query(self, X: Any, elapsed: ArrayLike | None) -> tuple[Any, Float64Array]:
        X, elapsed = super()._check_query(X, elapsed)
        if self._has_states:
            _check_states(X, self._rates)
        return X, elapsed

    def _get_period_indices(self, y: Any, durations: Durations) -> NDArray[np.intp]:
        return find_chronology(y, durations).period

    def _cumulative_hazard(self, time: Float64Array, X: Any) -> Float64Array:
        return self._model.compute_cumulative_hazard(X, time)

    def _horizon_for(self, hazard: Float64Array, elapsed: Float64Array, X: Any) -> Float64Array:
        return self._model.compute_horizon(X, hazard, elapsed)

    def _horizon_interval(
        self, hazard: Float64Array, elapsed: Float64Array, X: Any, confidence: float
    ) -> Float64Array:
        model = self._model
        one_sided = (1 + confidence) / 2
        corrections = (
            model.calibration.compute_upper_bound(one_sided),
            model.calibration.compute_lower_bound(one_sided),
            model.correction,
        )
        tau = [model.compute_horizon(X, hazard, elapsed, correction) for correction in corrections]
        return np.array([np.min(tau, axis=0), np.max(tau, axis=0)])


def _check_states(X: Float64Array, known_rates: set[float]) -> set[float]:
    """Return the sample rates of the rows, which must agree with each other and `known_rates`."""
    if not has_state_columns(X):
        raise ValueError(
            "X must begin with the columns of link_states, unchanged, since some of them set the "
            "unit of time. Drop any scaler before BlockagePredictor, which scales for itself; or "
            'move it into learner=make_pipeline(...); or pass layout="plain" for other covariates.'
        )
    rates = known_rates | set(pd.unique(X[:, SAMPLE_RATE]).tolist()) - {0}
    if rates and max(rates) > _MAX_RATE_RATIO * min(rates):
        raise ValueError(
            f"The rows were sampled at {min(rates):g} and at {max(rates):g} Hz, but a model is "
            "valid for one sample rate. Fit one for each, or resample the traces."
        )
    return rates
