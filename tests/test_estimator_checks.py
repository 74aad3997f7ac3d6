"""scikit-learn's checks of the estimators that need no extra."""

import pytest
from sklearn.linear_model import Ridge
from sklearn.utils.estimator_checks import parametrize_with_checks

from sksurvurc import (
    ARIMA,
    BlockagePredictor,
    EMDForecaster,
    EMDTransformer,
    FBLResourceAllocator,
    GPRSurvivalBaseline,
    HybridSurvivalEstimator,
    IIRForecaster,
    LastValueForecaster,
    LinkAdapter,
    MarkovChainForecaster,
    WeibullSurvivalEstimator,
)


@pytest.mark.filterwarnings("ignore:Windows of", "ignore:There are too few distinct failures")
@parametrize_with_checks(
    [
        WeibullSurvivalEstimator(),
        HybridSurvivalEstimator(),
        GPRSurvivalBaseline(max_rows=50),
        BlockagePredictor(),
        ARIMA(),
        ARIMA((2, 1, 2)),
        EMDTransformer(),
        EMDForecaster(),
        EMDForecaster(ARIMA((2, 0, 0)), combine="sum"),
        EMDForecaster([Ridge(), ARIMA((2, 0, 0))], n_imfs=1),
        LastValueForecaster(),
        IIRForecaster(),
        MarkovChainForecaster(),
        FBLResourceAllocator(),
        FBLResourceAllocator(policy="point"),
        FBLResourceAllocator(policy="olla"),
        LinkAdapter(payload_bits=50, feedback_delay=0),
    ]
)
def test_core_estimator_checks(estimator, check):
    check(estimator)
