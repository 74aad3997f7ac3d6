"""The estimators in scikit-learn's checks, Pipelines and searches."""

import pickle

import numpy as np
import pandas as pd
import pytest
from lifelines import CoxPHFitter, KaplanMeierFitter, LogNormalAFTFitter, LogNormalFitter
from numpy.testing import assert_array_equal
from PyEMD import EEMD
from sklearn import config_context
from sklearn.base import clone
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV, TimeSeriesSplit, cross_val_score
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks
from sktime.forecasting.naive import NaiveForecaster

from sksurvurc import (
    ARIMA,
    LSTM,
    BlockagePredictor,
    DurationExtractor,
    EMDForecaster,
    EMDTransformer,
    FBLResourceAllocator,
    GPRSurvivalBaseline,
    HybridSurvivalEstimator,
    LifelinesSurvivalEstimator,
    MLPConditionalFailureRegressor,
    SktimeRegressor,
    WeibullSurvivalEstimator,
)
from sksurvurc.datasets import make_fading, make_interference
from sksurvurc.decomposition import FastSift
from sksurvurc.metrics import AllocationScorer, blocking_f1_score, blocking_f1_scorer, rmse_scorer
from sksurvurc.survival import PeriodSplit
from sksurvurc.traces import link_durations, link_states, make_target, make_windows

RSS_DB = make_fading(300_000, doppler=10, sample_rate=500, random_state=0)
PERIODS = link_durations(RSS_DB, -8, 500)
WINDOWS = make_windows(make_interference(3000, random_state=0), window=32)
COVARIATES = np.random.default_rng(0).normal(size=(len(PERIODS), 2))
WEIBULL = WeibullSurvivalEstimator(epsilon=0.1, elapsed=0.05)


class TwoTrialEEMD(EEMD):
    def __init__(self):
        super().__init__(trials=2, ext_EMD=FastSift())

    def __repr__(self):
        # The default repr contains an address, so test IDs would differ between workers.
        return "TwoTrialEEMD()"


@pytest.mark.filterwarnings(
    "ignore:Windows of",
    "ignore:There are too few distinct failures",
    "ignore:.*takes no covariates",
)
@parametrize_with_checks(
    [
        MLPConditionalFailureRegressor(max_iter=10),
        MLPConditionalFailureRegressor(objective="ecdf", max_iter=10),
        LifelinesSurvivalEstimator(),
        LifelinesSurvivalEstimator(CoxPHFitter()),
        EMDForecaster(decomposer=TwoTrialEEMD()),
        EMDTransformer(decomposer=TwoTrialEEMD()),
        LSTM(),
        SktimeRegressor(NaiveForecaster()),
    ]
)
def test_optional_estimator_checks(estimator, check):
    check(estimator)


SEARCHES = {
    "durations": (WEIBULL, {"epsilon": [0.05, 0.2]}, blocking_f1_scorer, [PERIODS]),
    "default score": (WEIBULL, {"elapsed": [0, 0.05]}, None, [PERIODS.time]),
    "covariates": (
        make_pipeline(StandardScaler(), WEIBULL),
        {"weibullsurvivalestimator__elapsed": [0, 0.05]},
        blocking_f1_scorer,
        [COVARIATES, PERIODS],
    ),
    "families": (
        Pipeline([("scale", StandardScaler()), ("model", WEIBULL)]),
        {
            "model": [
                HybridSurvivalEstimator(0.1, 0.05),
                MLPConditionalFailureRegressor(0.1, 0.05, max_iter=5, random_state=0),
                GPRSurvivalBaseline(0.1, 0.05, max_rows=50),
            ]
        },
        blocking_f1_scorer,
        [COVARIATES, PERIODS],
    ),
    "lifelines": (
        LifelinesSurvivalEstimator(epsilon=0.1, elapsed=0.05),
        {"fitter": [KaplanMeierFitter(), LogNormalFitter, LogNormalAFTFitter(), CoxPHFitter()]},
        None,
        [PERIODS[:1000]],
    ),
    "raw trace": (
        make_pipeline(DurationExtractor(sample_rate=500), WEIBULL),
        {"durationextractor__threshold_db": [-8, -11]},
        blocking_f1_scorer,
        [RSS_DB],
    ),
    "live signal": (
        make_pipeline(BlockagePredictor(0.05)),
        {"blockagepredictor__learner": [None, Ridge()]},
        None,
        link_states(RSS_DB[:15_000], -8, 500),
    ),
    "arima": (
        make_pipeline(ARIMA()),
        {"arima__order": [(1, 0, 1), (8, 0, 0)]},
        rmse_scorer,
        WINDOWS,
    ),
    "lstm": (
        make_pipeline(LSTM(max_epochs=2, random_state=0)),
        {"lstm__window": [2, 4]},
        rmse_scorer,
        WINDOWS,
    ),
    "emd features": (
        make_pipeline(EMDTransformer(n_lags=4, n_jobs=2), Ridge()),
        {"emdtransformer__n_imfs": [1, 3]},
        rmse_scorer,
        WINDOWS,
    ),
    "emd forecaster": (
        make_pipeline(EMDForecaster(ARIMA())),
        {"emdforecaster__base__order": [(1, 0, 0), (8, 0, 0)]},
        rmse_scorer,
        WINDOWS,
    ),
    "allocator": (
        make_pipeline(FunctionTransformer(), FBLResourceAllocator(ARIMA(), target_error=1e-2)),
        {"fblresourceallocator__forecaster__order": [(1, 0, 0), (8, 0, 0)]},
        None,
        WINDOWS,
    ),
}


@pytest.mark.parametrize("name", SEARCHES)
def test_search_independent_of_n_jobs_and_picklable(name):
    estimator, grid, scoring, data = SEARCHES[name]
    cv = PeriodSplit(2) if name == "live signal" else TimeSeriesSplit(2)
    serial = GridSearchCV(estimator, grid, scoring=scoring, cv=cv, error_score="raise")
    parallel = clone(serial).set_params(n_jobs=2).fit(*data)
    scores = serial.fit(*data).cv_results_["mean_test_score"]
    assert np.isfinite(scores).all()
    assert scores[0] != scores[1]
    assert parallel.cv_results_["mean_test_score"] == pytest.approx(scores)
    assert_array_equal(pickle.loads(pickle.dumps(serial)).predict(data[0]), serial.predict(data[0]))


@pytest.mark.parametrize("name", SEARCHES)
def test_score_with_metadata_routing(name):
    estimator, _, _, data = SEARCHES[name]
    expected = clone(estimator).fit(*data).score(*data)
    with config_context(enable_metadata_routing=True):
        assert clone(estimator).fit(*data).score(*data) == expected


def test_f1_scorer_reads_params_from_final_step():
    tau = clone(WEIBULL).fit(PERIODS).reliable_duration()
    expected = blocking_f1_score(PERIODS, tau, epsilon=0.1, elapsed=0.05)
    nested = make_pipeline(DurationExtractor(sample_rate=500), make_pipeline(clone(WEIBULL)))
    assert blocking_f1_scorer(nested.fit(RSS_DB), RSS_DB) == expected
    assert blocking_f1_scorer(GridSearchCV(nested, {}).fit(RSS_DB), RSS_DB) == expected


def test_cross_validation_preserves_time_index():
    time_indexed = pd.Series(RSS_DB, pd.to_timedelta(np.arange(len(RSS_DB)) * 2, "ms"))
    by_index, by_rate = (
        cross_val_score(
            make_pipeline(DurationExtractor(sample_rate=rate), WEIBULL), trace, cv=TimeSeriesSplit()
        )
        for rate, trace in [(None, time_indexed), (500, RSS_DB)]
    )
    assert by_index == pytest.approx(by_rate)


@pytest.mark.parametrize("routing", [False, True])
@pytest.mark.parametrize("in_dict", [False, True])
def test_search_passes_sample_weight_to_fit_and_scorer(in_dict, routing):
    y = make_target(np.arange(1, 101))
    weight = np.repeat([4, 1], [10, 90])
    repeated = np.repeat(y, weight)
    expected = blocking_f1_scorer(clone(WEIBULL).fit(repeated), repeated)
    assert expected != pytest.approx(blocking_f1_scorer(clone(WEIBULL).fit(repeated), y))
    scoring = {"score": blocking_f1_scorer} if in_dict else blocking_f1_scorer
    with config_context(enable_metadata_routing=routing):
        model = clone(WEIBULL).set_fit_request(sample_weight=True) if routing else WEIBULL
        search = GridSearchCV(model, {}, scoring=scoring, cv=[(np.arange(100),) * 2], refit="score")
        assert search.fit(y, sample_weight=weight).best_score_ == pytest.approx(expected)


def test_allocation_scorer_accepts_aliased_sample_weight():
    X, y = WINDOWS
    rows = np.arange(len(y))
    weight = np.asarray(y) ** 2
    allocator = FBLResourceAllocator(policy="point")
    scorer = AllocationScorer("achieved_error")
    expected = -clone(allocator).fit(X, y).evaluate(X, y, sample_weight=weight).achieved_error
    with config_context(enable_metadata_routing=True):
        options = {"scoring": scorer.set_score_request(sample_weight="w"), "params": {"w": weight}}
        [score] = cross_val_score(allocator, X, y, cv=[(rows, rows)], **options)
    assert score == pytest.approx(expected)


def test_predict_unchanged_by_pandas_input_and_output():
    X, y = WINDOWS
    frame = pd.DataFrame(X).add_prefix("lag")
    allocator = FBLResourceAllocator(EMDForecaster(combine="sum"))
    with config_context(transform_output="pandas"):
        uses = clone(allocator).fit(frame, y).predict(frame)
    assert_array_equal(uses, allocator.fit(X, y).predict(X))
