"""``EMDForecaster`` with a list of bases, one per component."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.model_selection import GridSearchCV, TimeSeriesSplit
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from sksurvurc import ARIMA, EMDForecaster, EMDTransformer, LastValueForecaster
from sksurvurc.datasets import make_interference
from sksurvurc.traces import make_windows

X, Y = make_windows(make_interference(600, random_state=0), 32)


@pytest.mark.parametrize("n_jobs", [None, 2])
def test_components_use_listed_models_and_lags(n_jobs):
    bases = [
        ARIMA((6, 0, 0)),
        make_pipeline(StandardScaler(), LinearRegression()),
        LastValueForecaster,
    ]
    model = EMDForecaster(bases, 2, combine="sum", n_lags=[None, 3, None], n_jobs=n_jobs)
    forecasts = model.fit(X[:-1], Y[:-1]).predict_components(X[:-1])
    components = EMDTransformer(2).transform(X).reshape(len(X), 3, 32)
    for k, n_lags in enumerate([6, 3]):
        lags = components[:-1, k, -n_lags:]
        expected = LinearRegression().fit(lags, components[1:, k, -1]).predict(lags)
        assert_allclose(forecasts[:, k], expected, atol=1e-9)
    assert_allclose(forecasts[:, 2], components[:-1, 2, -1])
    assert_allclose(forecasts.sum(axis=1), model.predict(X[:-1]))


def test_first_entry_makes_raw_forecast():
    model = EMDForecaster([ARIMA((5, 0, 0)), Ridge()], n_imfs=1).fit(X, Y)
    assert_allclose(model.predict(X), ARIMA((5, 0, 0)).fit(X, Y).predict(X))


def test_search_sets_entry_params():
    grid = {
        "emdforecaster__base__0__order": [(0, 0, 0), (4, 0, 0)],
        "emdforecaster__base__1": [Ridge()],
        "emdforecaster__base__1__alpha": [1e9, 1e-3],
    }
    model = make_pipeline(EMDForecaster([ARIMA, ARIMA()], n_imfs=1, combine="sum"))
    search = GridSearchCV(model, grid, cv=TimeSeriesSplit(2)).fit(X, Y)
    assert len(set(search.cv_results_["mean_test_score"])) == 4
    first, second = search.best_estimator_[0].estimators_
    assert (first.order, second.alpha) == ((4, 0, 0), 1e-3)


def test_set_params_does_not_mutate_shared_entries():
    bases = [ARIMA()] * 3
    params = EMDForecaster(bases, 2).set_params(base__1__order=(2, 0, 0)).get_params()
    assert [params[f"base__{k}__order"][0] for k in range(3)] == [16, 2, 16]
    assert [base.order[0] for base in bases] == [16] * 3


@pytest.mark.parametrize("base", [None, ARIMA])
def test_set_params_instantiates_default_and_class(base):
    assert clone(EMDForecaster(base).set_params(base__order=(2, 0, 0))).base.order == (2, 0, 0)


@pytest.mark.parametrize("name", ["base__order", "base__2__order", "base__-1"])
def test_set_params_invalid_entry_raises(name):
    with pytest.raises(ValueError, match="an entry from 0 to 1"):
        EMDForecaster([ARIMA(), ARIMA()]).set_params(**{name: 1})


@pytest.mark.parametrize("params", [{"base": [ARIMA()] * 4}, {"n_lags": [2] * 4}])
def test_wrong_list_length_raises(params):
    with pytest.raises(ValueError, match="lists 4 entries, but n_imfs=4 needs 5"):
        EMDForecaster(**params).fit(X, Y)


def test_partial_fit_requires_updatable_bases():
    assert hasattr(EMDForecaster([ARIMA(), LastValueForecaster()]), "partial_fit")
    assert not hasattr(EMDForecaster([ARIMA(), Ridge()]), "partial_fit")


def test_max_rows_keeps_latest_rows():
    model = EMDForecaster(combine="sum")
    expected = model.fit(X[-200:], Y[-200:]).predict(X)
    assert_allclose(model.set_params(max_rows=200).fit(X, Y).predict(X), expected)


def test_n_lags_applies_only_to_components():
    model = EMDForecaster(Ridge(), n_imfs=1, n_lags=np.array([2, 5])).fit(X, Y)
    assert [estimator.n_features_in_ for estimator in model.estimators_] == [2, 5]
    assert_allclose(model.predict(X), Ridge().fit(X, Y).predict(X), rtol=0.03)
