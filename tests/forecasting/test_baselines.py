import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.signal import lfilter

from sksurvurc import IIRForecaster, LastValueForecaster, MarkovChainForecaster
from sksurvurc.datasets import make_interference
from sksurvurc.traces import make_windows

POWER = make_interference(20_000, random_state=0)


def test_last_value_forecast_is_copy():
    X, y = make_windows(POWER, 3)
    forecast = LastValueForecaster().fit(X, y).predict(X)
    assert_array_equal(forecast, POWER[2:-1])
    assert not np.shares_memory(forecast, POWER)


def test_iir_long_window_matches_recursive_filter():
    X, y = make_windows(POWER, 2000)
    expected = lfilter([0.01], [1, -0.99], POWER)[1999:-1]
    assert_allclose(IIRForecaster().fit(X, y).predict(X), expected, rtol=1e-7)


@given(st.lists(st.integers(-99, 99), min_size=1, max_size=30), st.floats(0.001, 1))
def test_iir_short_window_matches_pandas_ewm(window, alpha):
    expected = pd.Series(window).ewm(alpha=alpha).mean().iloc[-1]
    forecast = IIRForecaster(alpha).fit([window], [0]).predict([window])
    assert forecast == pytest.approx(expected, abs=1e-9)


def test_markov_forecast_is_upper_edge_of_quantile_state():
    X, y = make_windows(POWER, 1)
    model = MarkovChainForecaster().fit(X, y)
    edges = np.sqrt(np.linspace(POWER.min() ** 2, POWER.max() ** 2, 16))
    assert_allclose(model.edges_, edges)
    state = np.digitize(X[:, 0], edges[1:-1])
    forecast = model.predict(X)
    for k in np.unique(state):
        quantile = np.quantile(y[state == k], 0.95, method="inverted_cdf")
        assert_allclose(forecast[state == k], edges[np.digitize(quantile, edges[1:-1]) + 1])


def test_markov_quantile_coverage_on_held_out_data():
    model = MarkovChainForecaster(n_states=200, quantile=0.9).fit(*make_windows(POWER, 1))
    X, y = make_windows(make_interference(50_000, random_state=1), 1)
    assert 0.89 < np.mean(y <= model.predict(X)) < 0.94


def test_markov_unseen_state_forecasts_highest_edge():
    model = MarkovChainForecaster().fit(*make_windows([1, 1, 1, 1, 9], 1))
    assert_allclose(model.predict([[5], [100]]), 9)


def test_markov_partial_fit_matches_fit():
    X, y = make_windows(POWER, 1)
    batch_model = MarkovChainForecaster().fit(X, y)
    incremental_model = MarkovChainForecaster()
    for rows in np.split(np.arange(len(y)), [1, 2, 500, 501, 19_990]):
        incremental_model.partial_fit(X[rows], y[rows])
    assert_array_equal(incremental_model.counts_, batch_model.counts_)
    assert_array_equal(incremental_model.predict(X), batch_model.predict(X))


@pytest.mark.parametrize(
    ("estimator_class", "params"),
    [
        (IIRForecaster, {"alpha": 0}),
        (IIRForecaster, {"alpha": 1.1}),
        (MarkovChainForecaster, {"n_states": 0}),
        (MarkovChainForecaster, {"n_states": 10**6}),
        (MarkovChainForecaster, {"quantile": 95}),
    ],
)
def test_fit_invalid_params_raise(estimator_class, params):
    with pytest.raises(ValueError, match=next(iter(params))):
        estimator_class(**params).fit([[1]], [2])
