"""Reliable durations for a running link, one sample at a time."""

from math import inf, nan
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from sksurvurc._checks import check_finite, check_non_negative, to_float_array, to_scalar
from sksurvurc.traces._missing import DropoutMonitor
from sksurvurc.traces._rule import FailureRule
from sksurvurc.traces._state_columns import N_COLUMNS

if TYPE_CHECKING:
    from sksurvurc.survival._blockage._curves import HazardCurves
    from sksurvurc.survival._blockage._fitting import CalibratedModel

# Times that show samples this much denser than in training raise an error, since the features
# count samples. Sparser samples only shorten the durations.
_MAX_MEASURED_RATE_RATIO = 1.5
_MIN_STEPS_TO_MEASURE_RATE = 50


def check_measured_step(step: float, training_step: float, n_steps: int) -> None:
    """Raise if `step`, measured over `n_steps`, is far shorter than the training rows' step."""
    if (
        n_steps >= _MIN_STEPS_TO_MEASURE_RATE
        and step * _MAX_MEASURED_RATE_RATIO < training_step < inf
    ):
        raise ValueError(
            f"The samples are {step:.3g} s apart, but {training_step:.3g} s in training. A model "
            "is valid for one sample rate. Fit one for each, or resample the traces."
        )


class BlockageStream:
    """A running predictor, from ``BlockagePredictor.stream``. It can be pickled at any step.

    Attributes
    ----------
    connected : bool
        Whether the link was up at the latest sample.
    lost : {"down", "unknown"} or None
        The current meaning of a missing sample. If neither training nor the caller decided it, it
        is "down" while the missing samples look like outages. Otherwise it is None, and they are
        treated as unknown.
    """

    def __init__(
        self,
        model: CalibratedModel,
        rule: FailureRule,
        max_gap: float | None,
        epsilon: float,
        elapsed: float,
        n_extra: int,
        history: ArrayLike,
    ) -> None:
        from sksurvurc.traces._segmentation import OutageDetector
        from sksurvurc.traces._tracking import StateTracker

        self.connected = False
        self.lost = rule.lost
        self._model = model
        self._rule = rule
        self._max_gap = max_gap
        self._elapsed = elapsed
        self._n_extra = n_extra
        self._tracker = StateTracker()
        self._detector = OutageDetector(rule, model.step)
        self._monitor = None if rule.lost else DropoutMonitor(rule, model.step, model.failure_rate)
        self._queue = model.create_queue(epsilon, elapsed)
        self._row = np.zeros((1, N_COLUMNS + n_extra), np.float32)
        self._curves: HazardCurves | None = None
        self._n_steps = 0
        self._is_timed = False
        self._start_time = 0.0
        self._time = -inf
        self._min_step = model.step

        history_db = to_float_array(history, "history")
        if history_db.ndim != 1:
            raise ValueError(f"history must be one series of levels; got shape {history_db.shape}.")
        if (history_db == inf).any():
            raise ValueError("history must not be +inf. Mark a missing sample as NaN.")
        for index, level_db in enumerate(history_db.tolist(), -len(history_db)):
            self._process_sample(level_db, index * model.step)

    @property
    def n_promises(self) -> int:
        """The number of reliable durations whose outcome is known."""
        return self._queue.outcome_count

    @property
    def n_broken(self) -> int:
        """The number of those that were violated."""
        return self._queue.violation_count

    def step(self, rss_db: float, extra: ArrayLike = (), time: float | None = None) -> float:
        """Process the latest level, and return the reliable duration: zero if the link is down.

        A step that raises an error leaves the stream unchanged.

        Parameters
        ----------
        rss_db : float
            NaN for a missing sample, whose reliable duration is zero.
        extra : float or array-like of shape (n_extra,), optional
            The other measurements, if ``link_states`` was given any.
        time : float, optional
            Seconds since the first step, if samples come unevenly. Give it at every step or none.
            A step longer than the `max_gap` of training is a gap, as in ``link_states``.
        """
        is_float = isinstance(rss_db, float)
        rss_db = (
            float(rss_db) if is_float else to_scalar(to_float_array(rss_db, "rss_db"), "rss_db")
        )
        if rss_db == inf:
            raise ValueError("rss_db must not be +inf. Mark a missing sample as NaN.")
        is_timed = time is not None
        time = self._n_steps * self._model.step if time is None else self._check_time(time)
        if self._n_steps and self._is_timed != is_timed:
            raise ValueError("Give time at every step of a stream, or at none.")
        start_time = self._start_time if self._n_steps else time
        if is_timed and self._n_steps:
            check_measured_step(
                (time - start_time) / self._n_steps, self._model.step, self._n_steps
            )
        if self._n_extra or type(extra) is not tuple or extra:
            self._store_extra(extra, self._detector.is_connected(rss_db, time - start_time))

        if is_timed and self._n_steps:
            self._process_interval(time - self._time)
        self._n_steps += 1
        self._is_timed = is_timed
        self._start_time = start_time
        self._time = time
        self._process_sample(rss_db, time - start_time)
        if not self.connected:
            self._curves = None
            return 0.0
        self._curves = self._model.uncalibrated.predict_curves(self._row)
        return self._queue.enqueue_prediction(self._curves, time - start_time)

    def risk(self, horizon: float) -> float:
        """Return the probability of a failure within `horizon` of the latest step: 1 if down.

        It is the fitted model's ``failure_probability``, which the outer loop does not change.
        """
        horizon = to_scalar(check_non_negative(horizon, "horizon"), "horizon")
        if not self._n_steps:
            raise ValueError("risk is undefined before the stream's first step.")
        if self._curves is None:
            return 1.0
        return float(self._model.compute_risk(self._curves, horizon, self._elapsed)[0])

    def _process_sample(self, level_db: float, time: float) -> None:
        self.connected, period_end = self._detector.process_sample(level_db, time)
        if period_end:
            self._queue.end_period(*period_end)
        margin_db = self._rule.compute_margin_db(level_db)
        failed = period_end is not None and period_end.failed
        if self._monitor and self._monitor.process_sample(margin_db, time, failed):
            self.lost = "down" if self._monitor.suspects_outages() else None
            self._queue.select_outer_loop(self.lost == "down")
        self._tracker.process_sample(
            margin_db, time, self.connected, self.lost == "down", self._row
        )

    def _process_interval(self, interval: float) -> None:
        """Insert a missing sample in the middle of a gap, as ``link_states`` does."""
        self._min_step = min(self._min_step, interval)
        jitter = self._model.step - self._min_step
        max_gap = self._max_gap or 1.5 * self._model.step + jitter
        if interval > max_gap * (1 + 1e-6):
            self._process_sample(nan, self._time - self._start_time + interval / 2)

    def _check_time(self, time: float) -> float:
        time = to_scalar(check_non_negative(time, "time"), "time")
        if time < self._time:
            raise ValueError(f"time must not run backwards; got {time:g} after {self._time:g}.")
        return time

    def _store_extra(self, extra: ArrayLike, is_up: bool) -> None:
        if np.size(extra) != self._n_extra:
            raise ValueError(
                f"The model was fitted with {self._n_extra} extra columns, so extra must hold as "
                f"many values; got {np.size(extra)}."
            )
        if is_up:
            with np.errstate(over="ignore"):
                values = to_float_array(extra, "extra").astype(np.float32)
            self._row[0, N_COLUMNS:] = check_finite(values, "extra").ravel()

    def __setstate__(self, state: dict[str, Any]) -> None:
        # joblib and Dask may pass read-only arrays.
        vars(self).update(state, _row=np.array(state["_row"]))
