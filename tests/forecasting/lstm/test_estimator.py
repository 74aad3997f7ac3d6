import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import root_mean_squared_error

from sksurvurc import ARIMA, LSTM, EMDForecaster
from sksurvurc.datasets import make_interference
from sksurvurc.forecasting import walk_forward
from sksurvurc.forecasting._lstm._network import LSTMNetwork
from sksurvurc.traces import make_windows

X, Y = make_windows(make_interference(600, random_state=0), 12)


def simulate_logistic_map(n_samples, rate=3.9, seed=0):
    """Return a series whose optimal RMSE is the noise, 0.01, far below any linear model's."""
    series = [0.3]
    for noise in np.random.default_rng(seed).normal(0, 0.01, n_samples):
        last = np.clip(series[-1], 0.02, 0.98)
        series.append(rate * last * (1 - last) + noise)
    return np.array(series)


def test_default_matches_autoregression_in_watts():
    watts = 1e-13 * make_interference(12_000, "fast", random_state=0)
    lstm, linear = (
        walk_forward(model, watts, train_size=0.5) for model in (LSTM(random_state=0), ARIMA())
    )
    assert lstm.rmse <= 1.05 * linear.rmse


def test_fit_learns_nonlinear_map():
    series = simulate_logistic_map(2000)
    assert walk_forward(LSTM(random_state=0), series, 2).rmse < 0.015
    assert walk_forward(ARIMA((2, 0, 0)), series, 2).rmse > 0.2


def test_forecast_extrapolates_beyond_training_range():
    walk = np.random.default_rng(0).normal(0.1, 1, 3000).cumsum()
    assert walk_forward(LSTM(random_state=0), walk, 8, train_size=0.5).rmse < 1.2


def test_white_noise_triggers_early_stopping():
    result = walk_forward(LSTM(random_state=0), np.random.default_rng(0).normal(size=3000), 8)
    assert result.rmse == pytest.approx(result.truth.std(), rel=0.01)
    assert result.forecaster.n_epochs_ < 50


def test_validation_rows_select_weights():
    windows, targets = make_windows(simulate_logistic_map(1000), 2)
    linear_forecast = ARIMA((1, 0, 0)).fit(windows[:800], targets[:800]).predict(windows)
    # The held-out rows equal the AR(1) forecast, so any training increases their error.
    targets = np.where(np.arange(len(linear_forecast)) < 800, targets, linear_forecast)
    model = LSTM(validation_fraction=0.199, patience=3, random_state=0).fit(windows, targets)
    assert model.n_epochs_ == 3
    assert_allclose(model.predict(windows), linear_forecast)
    model.set_params(validation_fraction=0, max_epochs=5).fit(windows, targets)
    assert model.n_epochs_ == 5
    assert root_mean_squared_error(linear_forecast, model.predict(windows)) > 0.01


def test_architecture_params_apply():
    model = LSTM(n_layers=2, n_units=5, window=3, max_epochs=3, random_state=0).fit(X, Y)
    assert (model.module_.recurrent.num_layers, model.module_.recurrent.hidden_size) == (2, 5)
    forecast = model.predict(X)
    assert_array_equal(model.predict(np.where(np.arange(12) < 9, 0, X)), forecast)
    assert not np.allclose(model.predict(np.where(np.arange(12) < 10, 0, X)), forecast)
    with pytest.warns(UserWarning, match="too short for window=20"):
        assert model.set_params(window=20).fit(X, Y).window_ == 12


def test_partial_fit_adapts_to_change():
    series = np.append(simulate_logistic_map(1500), simulate_logistic_map(1500, rate=3.6))
    fixed, updated = (
        walk_forward(LSTM(random_state=0), series, 2, train_size=0.5, refit_every=k).rmse
        for k in (None, 50)
    )
    assert updated < 0.7 * fixed


def test_emd_no_worse_than_base_and_thread_invariant():
    power = make_interference(2500, random_state=0)
    base = LSTM(window=8, max_epochs=8)
    serial, threaded = (
        walk_forward(EMDForecaster(base, n_imfs=2, random_state=0, n_jobs=n_jobs), power, 32)
        for n_jobs in (1, 2)
    )
    assert serial.rmse <= 1.05 * walk_forward(base.set_params(random_state=0), power, 32).rmse
    rows = make_windows(power[:50], 32)[0]
    assert_array_equal(
        *(result.forecaster.predict_components(rows) for result in (serial, threaded))
    )


@pytest.mark.parametrize("verbose", [False, True])
def test_verbose_controls_progress_bar(capsys, verbose):
    LSTM(max_epochs=2, verbose=verbose).fit(X, Y)
    out, err = capsys.readouterr()
    assert not out
    assert "100%" in err if verbose else not err


def test_keyboard_interrupt_propagates(monkeypatch):
    def raise_interrupt(self, samples):
        raise KeyboardInterrupt

    monkeypatch.setattr(LSTMNetwork, "forward", raise_interrupt)
    with pytest.raises(KeyboardInterrupt):
        LSTM(validation_fraction=0).fit(X, Y)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="There is no GPU.")
def test_gpu_training_accuracy():
    model = LSTM(device="cuda", random_state=0)
    assert walk_forward(model, simulate_logistic_map(2000), 2, refit_every=200).rmse < 0.015


@pytest.mark.parametrize(
    "params",
    [
        {"n_layers": 0},
        {"n_units": 1.5},
        {"window": 0},
        {"max_epochs": 0},
        {"batch_size": -1},
        {"patience": 0},
        {"learning_rate": 0},
        {"validation_fraction": 1},
        {"device": "abacus"},
    ],
)
def test_invalid_params_raise(params):
    with pytest.raises(ValueError, match=next(iter(params))):
        LSTM(**params).fit(X, Y)


@pytest.mark.parametrize("noise", [0, 1e-3])
def test_partial_fit_recovers_from_constant_start(noise):
    flat = np.random.default_rng(0).normal(7, noise, 300)
    series = np.append(flat, make_interference(2000, random_state=0))
    lstm_rmse, linear_rmse = (
        walk_forward(model, series, 8, train_size=290, refit_every=50).rmse
        for model in (LSTM(random_state=0), ARIMA((1, 0, 0)))
    )
    assert lstm_rmse < 1.02 * linear_rmse


def test_divergence_raises():
    with pytest.raises(ValueError, match="lower learning_rate"):
        LSTM(learning_rate=1e30, validation_fraction=0, max_epochs=3, random_state=0).fit(X, Y)


@pytest.mark.parametrize(("n_layers", "n_units"), [(1, 32), (3, 5)])
@pytest.mark.parametrize("scale", [1, 1e4])
def test_compiled_forward_pass_matches_torch(n_layers, n_units, scale):
    model = LSTM(n_layers, n_units, max_epochs=2, validation_fraction=0, random_state=0)
    model.fit(X, Y).partial_fit(X[:50], Y[:50])
    rows = scale * X
    network = model.module_(torch.tensor(model._standardize_inputs(rows))).detach().numpy()
    expected = model._linear_model.predict(rows) + model._residual_scale * network
    assert np.abs(network).max() > 1e-3
    assert_allclose(model.predict(rows), expected, rtol=0, atol=1e-11 * scale)
    assert_allclose(model.predict(rows[:1]), expected[:1], rtol=0, atol=1e-11 * scale)
