"""Reliable link durations and finite-blocklength allocation, as scikit-learn estimators."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from sksurvurc.allocation import FBLResourceAllocator, LinkAdapter
    from sksurvurc.decomposition import EMDTransformer
    from sksurvurc.forecasting import (
        ARIMA,
        LSTM,
        EMDForecaster,
        IIRForecaster,
        LastValueForecaster,
        MarkovChainForecaster,
        SktimeRegressor,
    )
    from sksurvurc.forecasting import SktimeForecaster as SktimeForecaster
    from sksurvurc.survival import (
        BlockagePredictor,
        GPRSurvivalBaseline,
        HybridSurvivalEstimator,
        LifelinesSurvivalEstimator,
        MLPConditionalFailureRegressor,
        WeibullSurvivalEstimator,
    )
    from sksurvurc.traces import DurationExtractor

__version__ = "0.6.0"

# SktimeForecaster is left out, because a star import must work without sktime.
__all__ = [
    "ARIMA",
    "LSTM",
    "BlockagePredictor",
    "DurationExtractor",
    "EMDForecaster",
    "EMDTransformer",
    "FBLResourceAllocator",
    "GPRSurvivalBaseline",
    "HybridSurvivalEstimator",
    "IIRForecaster",
    "LastValueForecaster",
    "LifelinesSurvivalEstimator",
    "LinkAdapter",
    "MLPConditionalFailureRegressor",
    "MarkovChainForecaster",
    "SktimeRegressor",
    "WeibullSurvivalEstimator",
]

# Names load on first use, so that the command's help does not wait for scikit-learn.
_PACKAGE_BY_NAME = {
    "ARIMA": "forecasting",
    "BlockagePredictor": "survival",
    "DurationExtractor": "traces",
    "EMDForecaster": "forecasting",
    "EMDTransformer": "decomposition",
    "FBLResourceAllocator": "allocation",
    "LinkAdapter": "allocation",
    "GPRSurvivalBaseline": "survival",
    "HybridSurvivalEstimator": "survival",
    "IIRForecaster": "forecasting",
    "LSTM": "forecasting",
    "LastValueForecaster": "forecasting",
    "LifelinesSurvivalEstimator": "survival",
    "MLPConditionalFailureRegressor": "survival",
    "MarkovChainForecaster": "forecasting",
    "SktimeForecaster": "forecasting",
    "SktimeRegressor": "forecasting",
    "WeibullSurvivalEstimator": "survival",
}
_PACKAGES = {
    *_PACKAGE_BY_NAME.values(),
    "blocklength",
    "datasets",
    "metrics",
    "nr",
    "plotting",
    "reproduction",
}


def __getattr__(name: str) -> Any:
    if name in _PACKAGE_BY_NAME:
        return getattr(import_module(f"{__name__}.{_PACKAGE_BY_NAME[name]}"), name)
    if name in _PACKAGES:
        return import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*__all__, *_PACKAGES, "__version__"})
