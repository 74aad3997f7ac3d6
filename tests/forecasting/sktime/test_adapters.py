import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.compose import TransformedTargetRegressor
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline
from sktime.forecasting.auto_reg import AutoREG
from sktime.forecasting.base import ForecastingHorizon
from sktime.forecasting.model_evaluation import evaluate
from sktime.forecasting.naive import NaiveForecaster
from sktime.split import ExpandingWindowSplitter
from sktime.utils.estimator_checks import check_estimator
from statsmodels.tsa.ar_model import AutoReg

from sksurvurc import (
    ARIMA,
    LSTM,
    EMDForecaster,
    FBLResourceAllocator,
    IIRForecaster,
    LastValueForecaster,
    MarkovChainForecaster,
    SktimeForecaster,
    SktimeRegressor,
)
from sksurvurc.datasets import make_interference
from sksurvurc.forecasting import walk_forward
from sksurvurc.traces import make_windows

POWER = pd.Series(make_interference(120, random_state=0))
X, Y = make_windows(POWER[:70], 30)
FORECASTERS = [
    ARIMA((2, 0, 0)),
    EMDForecaster(ARIMA((1, 0, 0)), n_imfs=1, combine="sum"),
    LSTM(n_units=2, max_epochs=1, random_state=0),
    LastValueForecaster(),
    IIRForecaster(),
    MarkovChainForecaster(),
]


def get_class_name(model):
    return type(model).__name__


@pytest.mark.filterwarnings("ignore:Windows of")
@pytest.mark.parametrize("model", FORECASTERS, ids=get_class_name)
def test_sktime_estimator_checks(model):
    results = check_estimator(SktimeForecaster(model, 4), raise_exceptions=True, verbose=False)
    assert set(results.values()) == {"PASSED"}


@pytest.mark.parametrize(
    ("strategy", "refit_every"), [("refit", 1), ("update", 1), ("no-update_params", None)]
)
@pytest.mark.parametrize(
    "model", [FORECASTERS[0], FORECASTERS[1], LinearRegression()], ids=get_class_name
)
def test_evaluate_matches_walk_forward(model, strategy, refit_every):
    cv = ExpandingWindowSplitter(fh=1, initial_window=112)
    options = {"strategy": strategy, "return_data": True, "error_score": "raise"}
    table = evaluate(SktimeForecaster(model, 12), cv, POWER, **options)
    expected = walk_forward(model, POWER, 12, train_size=100, refit_every=refit_every)
    assert_allclose(pd.concat(list(table["y_pred"])), expected.forecast, rtol=1e-8)


def test_multi_step_matches_statsmodels_and_keeps_index():
    dated = POWER.set_axis(pd.date_range("2026-01-01", periods=120, freq="ms")).rename("power")
    forecast = SktimeForecaster(ARIMA((3, 0, 0)), 3).fit(dated).predict([1, 4])
    expected = AutoReg(dated, 3).fit().forecast(4).iloc[[0, 3]].rename("power")
    pd.testing.assert_series_equal(forecast, expected, check_freq=False)


def test_update_with_earlier_cutoff_ignores_later_samples():
    forecaster = SktimeForecaster(ARIMA((2, 0, 0)), 4)
    expected = forecaster.clone().fit(POWER[:60]).predict(1)
    assert_allclose(forecaster.fit(POWER).update(POWER[50:60]).predict(1), expected)


@pytest.mark.parametrize("n_jobs", [None, 2])
def test_regressor_fits_each_window(n_jobs):
    expected = [AutoReg(row, 2).fit().forecast(3)[-1] for row in X[:5]]
    model = SktimeRegressor(AutoREG(lags=2), horizon=3, n_jobs=n_jobs)
    model.fit(*make_windows(POWER * 1e-13, 30, horizon=3))
    assert_allclose(model.predict(X[:5] * 1e-13) * 1e13, expected)


@pytest.mark.parametrize(
    "base", [NaiveForecaster(), NaiveForecaster, [NaiveForecaster(), LastValueForecaster()]]
)
@pytest.mark.parametrize("combine", ["stack", "sum"])
def test_emd_wraps_sktime_base(base, combine):
    model = EMDForecaster(base, n_imfs=1, combine=combine).fit(X, Y)
    assert_allclose(model.predict(X[:5]), X[:5, -1])


def test_allocator_and_walk_forward_wrap_sktime_forecaster():
    wrapped, expected = (
        FBLResourceAllocator(model, policy="point").fit(X, Y).predict(X[:5])
        for model in (NaiveForecaster(), LastValueForecaster())
    )
    assert_allclose(wrapped, expected)
    assert walk_forward(NaiveForecaster("drift"), np.arange(40), 5, horizon=3).rmse < 1e-9
    assert walk_forward(NaiveForecaster, np.arange(40), 5, horizon=3).rmse == pytest.approx(3)


@pytest.mark.parametrize(
    "base", [make_pipeline(NaiveForecaster()), TransformedTargetRegressor(NaiveForecaster())]
)
def test_nested_sktime_forecaster_raises(base):
    with pytest.raises(ValueError, match="Pass it directly"):
        EMDForecaster(base).fit(X, Y)


@pytest.mark.parametrize("combine", ["stack", "sum"])
def test_horizon_mismatch_raises(combine):
    with pytest.raises(ValueError, match="horizon=3"):
        EMDForecaster(NaiveForecaster(), combine=combine).fit(*make_windows(POWER, 30, horizon=3))


def test_regressor_non_sktime_forecaster_raises():
    with pytest.raises(ValueError, match="must be an sktime forecaster"):
        SktimeRegressor(ARIMA()).fit(X, Y)


def test_horizon_mismatch_detected_across_runs():
    with pytest.raises(ValueError, match="horizon=3"):
        walk_forward(EMDForecaster(NaiveForecaster()), [POWER[:40], POWER[50:]], 8, horizon=3)


@pytest.mark.parametrize(
    "index",
    [
        pd.RangeIndex(120),
        pd.period_range("2026-01", periods=120, freq="M"),
        pd.date_range("2026-01-01", periods=120, freq="MS"),
    ],
)
def test_index_gap_raises_and_preserves_state(index):
    series = POWER.set_axis(index)
    forecaster = SktimeForecaster(ARIMA((2, 0, 0)), 4)
    with pytest.raises(ValueError, match="gap"):
        forecaster.fit(series.drop(index[60]))
    expected = forecaster.fit(series.iloc[:60]).predict(1)
    with pytest.raises(ValueError, match="gap"):
        forecaster.update(series.iloc[61:70])
    pd.testing.assert_series_equal(forecaster.predict(1), expected)


def test_update_refits_on_revised_values():
    forecaster = SktimeForecaster(ARIMA((2, 0, 0)), 4)
    revised = POWER.mask(POWER.index == 55, 30)
    expected = forecaster.clone().fit(revised).predict(1)
    assert_allclose(forecaster.fit(POWER[:60]).update(revised[50:]).predict(1), expected)


@pytest.mark.parametrize(
    "index",
    [
        pd.RangeIndex(0, 244, 2),
        pd.Index(np.arange(122) * 3 + 7),
        pd.period_range("2026-01-01", periods=244, freq="D")[::2],
        pd.date_range("2026-01-01", periods=122, freq="2s"),
    ],
    ids=["range", "integers", "periods", "times"],
)
def test_absolute_horizon_on_strided_index(index):
    forecaster = SktimeForecaster(ARIMA((2, 0, 0)), 4)
    expected = forecaster.clone().fit(POWER).predict([1, 2]).set_axis(index[120:])
    forecaster.fit(POWER.set_axis(index[:120]))
    forecast = forecaster.predict(ForecastingHorizon(index[120:], is_relative=False))
    pd.testing.assert_series_equal(forecast, expected, check_freq=False)


def test_horizon_between_samples_raises():
    forecaster = SktimeForecaster(window=16).fit(POWER.set_axis(pd.RangeIndex(0, 240, 2)))
    with pytest.raises(ValueError, match="step of 2, and does not contain 239"):
        forecaster.predict([1])


def test_set_params_instantiates_default_and_class():
    for inner in (None, ARIMA):
        outer = SktimeForecaster(inner).set_params(forecaster__order=(2, 0, 0))
        assert outer.forecaster.order == (2, 0, 0)
    assert SktimeRegressor(NaiveForecaster).set_params(forecaster__sp=3).forecaster.sp == 3
    with pytest.raises(ValueError, match="Pass an estimator as forecaster"):
        SktimeRegressor(None).set_params(forecaster__sp=3)
