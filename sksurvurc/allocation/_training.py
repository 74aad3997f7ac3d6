"""The two stages of a fit: what no target changes, and then the policy for one target."""

from functools import partial
from typing import NamedTuple

import numpy as np

from sksurvurc._checks import Float64Array
from sksurvurc.allocation import _windows
from sksurvurc.allocation._baselines._olla import OllaPolicy
from sksurvurc.allocation._baselines._point_forecast import PointPolicy
from sksurvurc.allocation._channel import _cross_fitting, _fitting
from sksurvurc.allocation._config import MIN_TRAINING_ROWS, AllocatorConfig
from sksurvurc.allocation._engine._multiplier_search import sample_training_rows
from sksurvurc.allocation._engine._policy import EngineFactory
from sksurvurc.allocation._model import AllocatorModel
from sksurvurc.forecasting import ARIMA, make_forecaster
from sksurvurc.metrics._allocation import gather_attempt_slots


class Training(NamedTuple):
    """A model with the point policy, and the channel fits: of the next slot, and of the worst."""

    model: AllocatorModel
    windows: _windows.Windows
    target_sinr: Float64Array
    fits: list[_fitting.ChannelFit]
    worst_slot_fits: list[_fitting.ChannelFit]

    def calibrate(self, target_error: float) -> AllocatorModel:
        config = self.model.config._replace(target_error=target_error)
        model = self.model._replace(config=config)
        if config.policy == "olla":
            policy = OllaPolicy(config, 1)
            feedback = _windows.apply_feedback_delay(self.target_sinr, config.round_trip_slots)
            policy.run(model.prepare_rows(self.windows), feedback)
            offset_db = policy.state.links["outer_loop"]["offset"].item()
            model = model._replace(policy_factory=partial(OllaPolicy, offset_db=offset_db))
        if self.fits:
            factory = EngineFactory(sample_training_rows(self.fits, config))
            model = model._replace(policy_factory=factory)
            # This searches the multipliers now, and not at the first prediction.
            model.create_policy()
        if self.worst_slot_fits:
            sample = sample_training_rows(self.worst_slot_fits, config._replace(max_attempts=1))
            model = model._replace(
                advance_policy_factory=EngineFactory(sample, merges_attempts=True)
            )
        return model


def train_model(config: AllocatorConfig, windows: _windows.Windows, y: Float64Array) -> Training:
    """Fit to windows of reports and the report `y` that followed each. NaN is a missing report."""
    delay, history_length = _windows.infer_feedback_delay(windows, y, config.feedback_delay)
    config = config._replace(feedback_delay=delay)
    if np.isnan(y).any() or _windows.has_missing_values(windows):
        windows = windows[-_cross_fitting.MAX_TRAINING_ROWS :]
        y = y[-len(windows) :]
        is_reported = ~np.isnan(y) & ~np.isnan(windows).all(axis=1)
        windows = _windows.fill_windows(windows)[is_reported]
        y = y[is_reported]
        if len(y) < MIN_TRAINING_ROWS:
            raise ValueError(f"Only {len(y)} rows have a report in both X and y.")
    windows = windows[:, :history_length]
    if config.report_format.is_interference:
        config.check_power_unit(y)
    config.check_feasibility(config.to_data_sinr(np.median(y)))

    sinr = config.report_format.to_sinr(y)
    fits = []
    worst_slot_fits = []
    if config.policy == "risk":
        forecaster, forecasts = _cross_fitting.cross_fit_forecaster(config, windows, y)
        fits = _fitting.fit_channel_models(forecaster, forecasts, windows, sinr)
        if config.max_attempts > 1 and not config.uses_acks:
            worst_sinr = np.nanmin(gather_attempt_slots(sinr, config.max_attempts, delay), axis=1)
            worst_slot_fits = _fitting.fit_channel_models(
                forecaster, forecasts, windows, worst_sinr
            )
    else:
        default = ARIMA((min(ARIMA().lags_needed(), history_length), 0, 0))
        regressor = default if config.forecaster is None else make_forecaster(config.forecaster)
        forecaster = _cross_fitting.fit_forecaster(regressor, config, windows, y)
    model = AllocatorModel(config, forecaster, history_length, float(np.median(y)), PointPolicy)
    return Training(model, windows, sinr, fits, worst_slot_fits)
