import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.signal import lfilter
from sklearn.linear_model import LinearRegression
from sklearn.metrics import root_mean_squared_error
from statsmodels.tsa.arima.model import ARIMA as ReferenceARIMA

from sksurvurc import ARIMA
from sksurvurc.datasets import make_fading, make_interference
from sksurvurc.traces import make_windows


def simulate_arma(n_samples, ar=(), ma=(), seed=0):
    return lfilter(
        [1, *ma], [1, *(-np.array(ar))], np.random.default_rng(seed).normal(size=n_samples)
    )


@pytest.mark.filterwarnings("ignore:::statsmodels")
@pytest.mark.parametrize(
    ("series", "order"),
    [
        (simulate_arma(3000, [0.5, -0.3], [0.6, -0.3]) + 5, (2, 0, 2)),
        (simulate_arma(3000, ma=[-0.95]), (0, 0, 1)),
        (simulate_arma(3000, [1], [0.9]), (0, 1, 1)),
        (simulate_arma(3000, [0.4], [0.5]).cumsum().cumsum(), (1, 2, 1)),
        (make_interference(3000, "fast", random_state=0), (2, 1, 2)),
        (make_interference(3000, "independent", random_state=0), (1, 1, 1)),
        (make_interference(3000, "smooth", random_state=0), (8, 1, 0)),
    ],
)
def test_one_step_rmse_matches_statsmodels(series, order):
    X, y = make_windows(series, window=128)
    forecast = ARIMA(order).fit(X[:-1000], y[:-1000]).predict(X[-1000:])
    reference = ReferenceARIMA(series[:-1000], order=order).fit().apply(series).fittedvalues
    expected = root_mean_squared_error(y[-1000:], reference[-1000:])
    assert root_mean_squared_error(y[-1000:], forecast) == pytest.approx(expected, rel=0.01)


def test_fit_recovers_known_coefficients():
    model = ARIMA((2, 0, 2)).fit(
        *make_windows(simulate_arma(100_000, [0.5, -0.3], [0.6, 0.25]), 40)
    )
    assert_allclose([*model.ar_, *model.ma_], [0.5, -0.3, 0.6, 0.25], atol=0.02)


def test_autoregression_matches_least_squares_on_shuffled_rows():
    X, y = make_windows(simulate_arma(500, [0.7]) + 1e6, window=9)
    rows = np.random.default_rng(0).permutation(len(y))
    expected = LinearRegression().fit(X[:, -4:], y).predict(X[:, -4:])
    assert_allclose(ARIMA((4, 0, 0)).fit(X[rows], y[rows]).predict(X), expected, rtol=0, atol=1e-7)


@pytest.mark.parametrize("order", [(8, 0, 0), (2, 1, 2)])
@pytest.mark.parametrize("unit", [1e-13, 1e12])
def test_forecast_scales_with_unit(order, unit):
    X, y = make_windows(make_interference(2000, random_state=0), window=32)
    scaled = ARIMA(order).fit(X * unit, y * unit).predict(X * unit)
    assert_allclose(scaled / unit, ARIMA(order).fit(X, y).predict(X), atol=1e-4)


@pytest.mark.parametrize("order", [(4, 0, 0), (0, 0, 0), (2, 1, 2), (0, 0, 1)])
@pytest.mark.parametrize("level", [0, 0.1, 1e-13])
def test_forecast_of_constant_series(order, level):
    X, y = make_windows(np.full(40, level), window=8)
    assert_allclose(ARIMA(order).fit(X, y).predict(X), level, rtol=1e-12)


def test_forecast_extrapolates_ramp_and_sinusoid():
    t = np.arange(300)
    X, y = make_windows(t / 10 + np.sin(t / 3), window=16)
    assert_allclose(ARIMA().fit(X[:200], y[:200]).predict(X[200:]), y[200:], atol=1e-6)


def test_input_containers_match_float64(container):
    X, y = make_windows(np.random.default_rng(0).integers(-120, 120, 200), window=6)
    forecast = ARIMA((3, 1, 0)).fit(container(X), container(y)).predict(container(X))
    assert_allclose(forecast, ARIMA((3, 1, 0)).fit(X, y).predict(X), rtol=1e-12)


def test_short_windows_reduce_order_with_warning():
    with pytest.warns(UserWarning, match=r"fitting order=\(1, 1, 0\)"):
        model = ARIMA((8, 1, 2)).fit(*make_windows(simulate_arma(50), window=2))
    assert len(model.coef_) == 2


def test_fit_predict_does_not_copy_windows():
    X, y = make_windows(simulate_arma(100_000, [0.5]), window=128)
    tracemalloc.start()
    ARIMA((1, 0, 1)).fit(X, y).predict(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < X.size * X.itemsize / 10


@pytest.mark.parametrize("order", [(1, 0), (-1, 0, 0), (1.5, 0, 0), 3])
def test_invalid_order_raises(order):
    with pytest.raises(ValueError, match="order"):
        ARIMA(order).fit(*make_windows(simulate_arma(50), window=4))


def test_band_limited_signal_rmse_matches_least_squares():
    power = make_fading(4000, doppler=10, sample_rate=1000, output="power", random_state=0)
    X, y = make_windows(power, window=8)
    design = np.column_stack([X, np.ones(len(y))])
    least_squares_rmse = root_mean_squared_error(y, design @ np.linalg.lstsq(design, y)[0])
    assert (
        root_mean_squared_error(y, ARIMA((8, 0, 0)).fit(X, y).predict(X))
        < 1.01 * least_squares_rmse
    )


@pytest.mark.parametrize("order", [(4, 0, 0), (2, 1, 0), (0, 0, 0)])
@pytest.mark.parametrize("split_indices", [[1, 2, 3], [2, 150, 151], [250]])
def test_partial_fit_matches_fit(order, split_indices):
    X, y = make_windows(1e6 + make_interference(300, random_state=0), 8)
    model = ARIMA(order)
    for rows in np.split(np.arange(len(y)), split_indices):
        model.partial_fit(X[rows], y[rows])
    assert_allclose(model.predict(X), ARIMA(order).fit(X, y).predict(X), rtol=0, atol=1e-7)
