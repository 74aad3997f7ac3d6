"""Models of the time for which a link stays up with probability 1 - epsilon."""

from typing import TYPE_CHECKING, Any

from sksurvurc.survival._assessment._assess import assess_link
from sksurvurc.survival._assessment._result import LinkAssessment
from sksurvurc.survival._base import BaseSurvivalEstimator
from sksurvurc.survival._blockage._estimator import BlockagePredictor
from sksurvurc.survival._blockage._period_split import PeriodSplit
from sksurvurc.survival._blockage._stream import BlockageStream
from sksurvurc.survival._functions import TimeFunction
from sksurvurc.survival._gaussian_process import GPRSurvivalBaseline
from sksurvurc.survival._goodness_of_fit import GoodnessOfFit
from sksurvurc.survival._hybrid._estimator import HybridSurvivalEstimator
from sksurvurc.survival._lifelines._estimator import LifelinesSurvivalEstimator
from sksurvurc.survival._mlp._estimator import MLPConditionalFailureRegressor
from sksurvurc.survival._sweep import threshold_sweep
from sksurvurc.survival._weibull._estimator import WeibullSurvivalEstimator

if TYPE_CHECKING:
    from sksurvurc.survival._stream import DurationStream

__all__ = [
    "BaseSurvivalEstimator",
    "BlockagePredictor",
    "BlockageStream",
    "DurationStream",
    "GPRSurvivalBaseline",
    "GoodnessOfFit",
    "HybridSurvivalEstimator",
    "LifelinesSurvivalEstimator",
    "LinkAssessment",
    "MLPConditionalFailureRegressor",
    "PeriodSplit",
    "TimeFunction",
    "WeibullSurvivalEstimator",
    "assess_link",
    "threshold_sweep",
]


def __getattr__(name: str) -> Any:
    # This loads Numba, which importing the package must not.
    if name == "DurationStream":
        from sksurvurc.survival._stream import DurationStream

        return DurationStream
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
