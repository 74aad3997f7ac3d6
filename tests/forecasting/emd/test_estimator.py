import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.linear_model import (
    Lasso,
    LinearRegression,
    LogisticRegression,
    PoissonRegressor,
    Ridge,
)
from sklearn.metrics import r2_score, root_mean_squared_error

from sksurvurc import ARIMA, EMDForecaster, EMDTransformer
from sksurvurc.datasets import make_interference
from sksurvurc.traces import db_to_linear, make_windows, read_trace


def compute_held_out_rmse(model, series, window=64):
    X, y = make_windows(series, window)
    half = len(y) // 2
    return root_mean_squared_error(y[half:], model.fit(X[:half], y[:half]).predict(X[half:]))


def simulate_noisy_sinusoid(n_samples=6000):
    return np.sin(np.arange(n_samples) / 25) + np.random.default_rng(0).normal(0, 0.5, n_samples)


@pytest.mark.parametrize("scenario", ["independent", "fast", "smooth"])
def test_default_no_worse_than_base_on_scenarios(scenario):
    power = make_interference(20_000, scenario, random_state=0)
    assert compute_held_out_rmse(EMDForecaster(), power) <= 1.02 * compute_held_out_rmse(
        ARIMA(), power
    )


@pytest.mark.parametrize("convert", [np.asarray, db_to_linear])
@pytest.mark.parametrize(
    "source",
    [["meyer-heavy.txt"], ["insectt-periodic.txt"], ["ucc-drive.csv", "RSRP"]],
    ids=lambda source: source[0],
)
def test_default_no_worse_than_base_on_measured_traces(data_directory, source, convert):
    series = convert(read_trace(data_directory / source[0], *source[1:]).to_numpy()[:40_000])
    assert compute_held_out_rmse(EMDForecaster(), series) <= 1.02 * compute_held_out_rmse(
        ARIMA(), series
    )


def test_correction_improves_short_memory_base():
    base = ARIMA((1, 0, 0))
    series = simulate_noisy_sinusoid()
    assert compute_held_out_rmse(EMDForecaster(base), series) < 0.97 * compute_held_out_rmse(
        base, series
    )


@pytest.mark.parametrize("combine", ["stack", "sum"])
def test_white_noise_is_not_predicted(combine):
    noise = np.random.default_rng(0).normal(size=8000)
    assert compute_held_out_rmse(EMDForecaster(combine=combine), noise) > 0.995 * noise[4032:].std()


@pytest.mark.parametrize("combine", ["stack", "sum"])
def test_forecast_is_causal(combine):
    series = simulate_noisy_sinusoid()
    model = EMDForecaster(ARIMA((1, 0, 0)), combine=combine).fit(*make_windows(series[:5000], 64))
    changed = np.where(np.arange(6000) < 5500, series, 9)
    before, after = (model.predict(make_windows(x, 64)[0]) for x in (series, changed))
    assert_array_equal(before[: 5500 - 63], after[: 5500 - 63])
    assert before[5500 - 63] != after[5500 - 63]


@pytest.mark.parametrize("rows", [slice(None), slice(None, None, -3)])
def test_sum_matches_per_component_regression(rows):
    X, y = (array[rows] for array in make_windows(simulate_noisy_sinusoid(700), window=24))
    decompose = EMDTransformer(n_imfs=2).decompose
    inputs = np.array([decompose(row) for row in X])
    targets = np.array([decompose([*row[1:], last])[:, -1] for row, last in zip(X, y, strict=True)])
    expected = sum(
        LinearRegression().fit(inputs[:, k], targets[:, k]).predict(inputs[:, k]) for k in range(3)
    )
    model = EMDForecaster(LinearRegression, n_imfs=2, combine="sum").fit(X, y)
    assert_allclose(model.predict(X), expected, atol=1e-9)


@pytest.mark.parametrize("combine", ["stack", "sum"])
def test_forecast_scales_with_unit(combine):
    X, y = make_windows(simulate_noisy_sinusoid(), window=64)
    model = EMDForecaster(ARIMA((1, 0, 0)), combine=combine)
    in_watts = model.fit(X * 1e-13, y * 1e-13).predict(X * 1e-13)
    assert_allclose(in_watts * 1e13, model.fit(X, y).predict(X), atol=1e-8)


@pytest.mark.parametrize("combine", ["stack", "sum"])
@pytest.mark.parametrize(
    ("level", "n_samples", "window"), [(0, 2000, 16), (0.1, 2000, 16), (3, 4, 1)]
)
def test_forecast_of_constant_series(combine, level, n_samples, window):
    X, y = make_windows(np.full(n_samples, level), window)
    model = EMDForecaster(ARIMA((1, 0, 0)), combine=combine)
    assert_allclose(model.fit(X, y).predict(X), level)


def test_seeded_base_reproducible_and_preserves_global_rng():
    X, y = make_windows(simulate_noisy_sinusoid(300), window=16)
    model = EMDForecaster(ExtraTreesRegressor(3, random_state=0), combine="sum")
    before = str(np.random.get_state())  # noqa: NPY002
    assert_array_equal(model.fit(X, y).predict(X[:, ::-1]), model.fit(X, y).predict(X[:, ::-1]))
    assert str(np.random.get_state()) == before  # noqa: NPY002


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"combine": "mean"}, "combine"),
        ({"n_imfs": 0}, "n_imfs"),
        ({"base": "arima"}, "regressor on windows"),
        ({"base": LogisticRegression()}, "regressor on windows"),
    ],
)
def test_invalid_params_raise(options, message):
    with pytest.raises(ValueError, match=message):
        EMDForecaster(**options).fit(*make_windows(np.arange(50), window=16))


def test_sum_stable_and_scale_equivariant_on_bursts(data_directory):
    power = db_to_linear(read_trace(data_directory / "meyer-heavy.txt").to_numpy()[:6000])
    in_milliwatts, in_watts = (
        compute_held_out_rmse(EMDForecaster(combine="sum"), power * unit, 128) / unit
        for unit in (1, 1e-3)
    )
    assert in_watts == pytest.approx(in_milliwatts, rel=1e-6)
    assert in_milliwatts < 2 * compute_held_out_rmse(ARIMA(), power, 128)


@pytest.mark.parametrize("base", [Ridge(), LinearRegression(), Lasso(0.1)])
def test_third_party_base_is_rescaled(base):
    power = make_interference(3000, random_state=0)
    X, y = make_windows(power * 1e-13, 16)
    model = EMDForecaster(base).fit(X, y)
    assert model.score(X, y) > 0.7
    assert r2_score(y, model.base_.predict(X)) > 0.7
    assert compute_held_out_rmse(EMDForecaster(base), power) <= 1.01 * compute_held_out_rmse(
        base, power
    )


def test_rescaled_correction_scales_with_unit():
    X, y = make_windows(np.sin(np.arange(6000) / 25) + simulate_noisy_sinusoid(), window=64)
    model = EMDForecaster(Ridge(1e5), n_lags=1)
    in_watts = model.fit(X * 1e-13, y * 1e-13).predict(X * 1e-13)
    assert model.correction_ is not None
    assert_allclose(in_watts * 1e10, model.fit(X * 1e-3, y * 1e-3).predict(X * 1e-3), atol=1e-11)


def test_rescale_false_preserves_unit():
    X, y = make_windows(simulate_noisy_sinusoid(500) * 1e-3, 16)
    model = EMDForecaster(Ridge(), rescale=False).fit(X, y)
    assert_allclose(model.predict(X), Ridge().fit(X, y).predict(X))


def test_partial_fit_updates_all_models_with_correction():
    X, y = make_windows(simulate_noisy_sinusoid(), window=64)
    model = EMDForecaster(ARIMA((1, 0, 0))).fit(X[:5000], y[:5000])
    before = model.predict_components(X[:9])
    assert model.partial_fit(X[5000:], y[5000:]).correction_ is not None
    assert_allclose(model.base_.coef_, ARIMA((1, 0, 0)).fit(X, y).coef_)
    assert (model.predict_components(X[:9]) != before).all()


def test_base_error_names_component():
    with pytest.raises(ValueError, match="its base to component 0"):
        EMDForecaster(PoissonRegressor()).fit(*make_windows(9 + simulate_noisy_sinusoid(200), 16))
