"""Edge cases and invariants common to all forecasters."""

import pickle
import random

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from PyEMD import CEEMDAN, EEMD
from sklearn.base import clone
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import Ridge
from sktime.forecasting.naive import NaiveForecaster

from sksurvurc import (
    ARIMA,
    LSTM,
    EMDForecaster,
    IIRForecaster,
    LastValueForecaster,
    MarkovChainForecaster,
    SktimeRegressor,
)
from sksurvurc.datasets import make_interference
from sksurvurc.decomposition import FastSift
from sksurvurc.traces import make_windows

AR = ARIMA((1, 0, 0))
MIXED_BASES = [LSTM(max_epochs=1), ExtraTreesRegressor(3, max_depth=2), Ridge()]
FORECASTERS = {
    "arima": AR,
    "lstm": LSTM(max_epochs=2, random_state=0),
    "last": LastValueForecaster(),
    "iir": IIRForecaster(),
    "markov": MarkovChainForecaster(),
    "sktime": SktimeRegressor(NaiveForecaster("mean")),
    "mixed": EMDForecaster(MIXED_BASES, n_imfs=2, combine="sum", random_state=0, cache_size=0),
    "ridge": EMDForecaster(Ridge()),
    "eemd": EMDForecaster(
        AR, combine="sum", decomposer=EEMD(3, ext_EMD=FastSift()), random_state=0, cache_size=0
    ),
    "ceemdan": EMDForecaster(
        AR, combine="sum", decomposer=CEEMDAN(3, ext_EMD=FastSift()), random_state=0, cache_size=0
    ),
}
POWER = make_interference(90, random_state=0)
X, Y = make_windows(POWER, 24)


@pytest.fixture(params=FORECASTERS)
def model(request):
    return clone(FORECASTERS[request.param])


@pytest.mark.parametrize("unit", [1e-13, 1e9])
def test_forecast_scales_with_unit(model, unit):
    scaled = model.fit(X * unit, Y * unit).predict(X * unit)
    assert_allclose(scaled / unit, model.fit(X, Y).predict(X), rtol=1e-5)


@pytest.mark.parametrize(
    ("level", "n_samples", "window"), [(0, 60, 16), (1e-13, 60, 16), (3, 2, 1)]
)
def test_forecast_of_constant_series(model, level, n_samples, window):
    windows, targets = make_windows(np.full(n_samples, level), window)
    assert_allclose(model.fit(windows, targets).predict(windows), level)


@pytest.mark.parametrize(
    "series", [[0, 2, 2, 0, 1, 0] * 6, [-90] * 9 + [-60] * 9 + [-90] * 9, range(30)]
)
def test_forecast_bounded_on_plateaus_and_ramps(model, series):
    windows, targets = make_windows(series, 12)
    error = model.fit(windows, targets).predict(windows) - targets
    assert np.abs(error).max() <= 1.5 * np.ptp(series)


def test_input_containers_match_float64(model, container):
    windows = np.rint(X[:12] * 8).clip(0, 127)
    targets = np.rint(Y[:12] * 8).clip(0, 127)
    expected = model.fit(windows, targets).predict(windows)
    forecast = model.fit(container(windows), container(targets)).predict(container(windows))
    assert forecast.dtype == np.float64
    assert_allclose(forecast, expected, rtol=1e-6)


@pytest.mark.parametrize("non_finite", [np.nan, np.inf])
def test_non_finite_input_raises_and_preserves_fit(model, non_finite):
    before = model.fit(X, Y).predict(X[:3])
    invalid_windows = np.where(X[3, 3] == X, non_finite, X)
    calls = [model.predict, lambda rows: model.fit(rows, Y)]
    if hasattr(model, "partial_fit"):
        calls += [
            lambda rows: model.partial_fit(rows, Y),
            lambda rows: model.partial_fit(X, Y * non_finite),
        ]
    for call in calls:
        with pytest.raises(ValueError, match=r"NaN|infinity"):
            call(invalid_windows)
    assert_array_equal(model.predict(X[:3]), before)


def test_forecast_is_causal(model):
    model.fit(X[:30], Y[:30])
    changed = make_windows(np.where(np.arange(90) < 70, POWER, 50), 24)[0]
    assert_allclose(model.predict(changed)[:47], model.predict(X)[:47], rtol=1e-12)


def test_fit_reproducible_and_preserves_global_rng(model):
    def get_rng_states():
        return str(np.random.get_state()), random.getstate(), torch.get_rng_state().tolist()  # noqa: NPY002

    before = get_rng_states()
    first = pickle.loads(pickle.dumps(clone(model).fit(X, Y)))
    assert_array_equal(first.predict(X), model.fit(X, Y).predict(X))
    assert get_rng_states() == before


def test_failed_fit_leaves_estimator_unfitted():
    model = EMDForecaster().fit(X, Y).set_params(base=Ridge(alpha=-1))
    with pytest.raises(ValueError, match="alpha"):
        model.fit(X, Y)
    with pytest.raises(NotFittedError):
        model.predict(X)
