import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.signal import lfilter
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import SGDRegressor
from statsmodels.tsa.ar_model import AutoReg

from sksurvurc import ARIMA, EMDForecaster
from sksurvurc.datasets import make_interference
from sksurvurc.forecasting import forecast_ahead, walk_forward
from sksurvurc.traces import make_windows

POWER = make_interference(400, random_state=0)


class RecordingRegressor(RegressorMixin, BaseEstimator):
    """On the series 0, 1, 2, ..., forecasts the latest slot among its training targets."""

    def fit(self, X, y):
        self.fitted_targets_ = []
        return self.partial_fit(X, y)

    def partial_fit(self, X, y):
        self.fitted_targets_ += list(y)
        return self

    def predict(self, X):
        return np.full(len(X), max(self.fitted_targets_))


@given(
    horizon=st.integers(1, 5),
    refit_every=st.none() | st.integers(1, 50),
    max_train_size=st.none() | st.integers(1, 30),
    incremental=st.booleans(),
)
def test_training_rows_are_exactly_observed_rows(horizon, refit_every, max_train_size, incremental):
    options = {
        "refit_every": refit_every,
        "max_train_size": max_train_size,
        "incremental": incremental,
    }
    result = walk_forward(
        RecordingRegressor(), np.arange(60), 4, horizon=horizon, train_size=10, **options
    )
    assert_array_equal(result.truth, np.arange(13 + horizon, 60))
    current_slot = result.truth - horizon
    assert_array_equal(
        result.forecast, current_slot - np.arange(len(current_slot)) % (refit_every or 60)
    )
    observed = np.arange(3 + horizon, result.forecast[-1] + 1)
    assert_array_equal(
        result.forecaster.fitted_targets_,
        observed[-max_train_size:] if max_train_size else observed,
    )


def test_refit_every_step_matches_statsmodels():
    expected = [AutoReg(POWER[:t], 3).fit().forecast()[0] for t in range(380, 400)]
    result = walk_forward(ARIMA((3, 0, 0)), POWER, 3, train_size=377, refit_every=1)
    assert_allclose(result.forecast, expected, rtol=1e-8)
    assert result.rmse == pytest.approx(np.sqrt(np.mean((POWER[380:] - expected) ** 2)))


@pytest.mark.parametrize(
    "model", [ARIMA(), ARIMA((3, 1, 0)), ARIMA((1, 0, 1)), EMDForecaster(combine="sum")]
)
@pytest.mark.parametrize("refit_every", [1, 7])
def test_incremental_update_matches_refit(model, refit_every):
    updated, refitted = (
        walk_forward(
            model,
            POWER * 1e-13,
            32,
            train_size=350,
            refit_every=refit_every,
            incremental=incremental,
        )
        for incremental in (True, False)
    )
    assert_allclose(updated.forecast, refitted.forecast, rtol=1e-4)
    assert not hasattr(model, "n_features_in_")


@pytest.mark.parametrize("model", [ARIMA((1, 0, 0)), ARIMA((1, 0, 1)), EMDForecaster()])
def test_rmse_at_horizon_matches_theory(model):
    series = lfilter([1], [1, -0.8], np.random.default_rng(0).normal(size=20_000))
    result = walk_forward(model, series, 16, horizon=3, train_size=0.5)
    assert result.rmse == pytest.approx(np.sqrt(1 + 0.8**2 + 0.8**4), rel=0.03)


def test_forecast_ahead_matches_statsmodels():
    X, y = make_windows(POWER, 3)
    frame = pd.DataFrame(X, columns=list("abc"))
    latest = pd.DataFrame([POWER[-3:]], columns=list("abc"))
    path = forecast_ahead(ARIMA((3, 0, 0)).fit(frame, y), latest, 6)
    assert_allclose(path[0], AutoReg(POWER, 3).fit().forecast(6), rtol=1e-8)


def test_verbose_shows_progress_bar(capsys):
    walk_forward(ARIMA(), POWER, 16, refit_every=20, verbose=True)
    assert "100%" in capsys.readouterr().err


@pytest.mark.parametrize(
    "params",
    [
        {"train_size": 1.0},
        {"train_size": 384},
        {"train_size": 2, "horizon": 3},
        {"horizon": 0},
        {"refit_every": 0},
        {"max_train_size": 0.5},
    ],
)
def test_invalid_params_raise(params):
    with pytest.raises(ValueError, match=next(iter(params))):
        walk_forward(ARIMA(), POWER, 16, **params)


def test_early_stopping_model_is_refitted():
    model = SGDRegressor(early_stopping=True, eta0=1e-4, random_state=0)
    runs = (
        walk_forward(model, POWER, 2, refit_every=30, incremental=incremental)
        for incremental in (True, False)
    )
    assert_array_equal(*(run.forecast for run in runs))


@pytest.mark.parametrize("in_emd", [False, True])
def test_frozen_forecaster_is_not_updated(in_emd):
    power = np.random.default_rng(0).normal(size=200).cumsum()
    X, y = make_windows(power, 8)
    model = ARIMA((2, 0, 0)).fit(X[:50], y[:50])
    before = model.predict(X)
    frozen = FrozenEstimator(model)
    result = walk_forward(EMDForecaster(frozen) if in_emd else frozen, power, 8, refit_every=10)
    assert_allclose(model.predict(X), before, rtol=0)
    assert_allclose(result.forecast, before[-len(result.forecast) :])
