"""Scorers for ``GridSearchCV`` and ``cross_val_score``. Higher is better."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Self

from numpy.typing import ArrayLike
from sklearn.metrics import get_scorer
from sklearn.pipeline import Pipeline
from sklearn.utils.metadata_routing import MetadataRequest

from sksurvurc._checks import check_choice
from sksurvurc.metrics._allocator_protocol import evaluate_allocator, get_link_settings
from sksurvurc.metrics._survival import blocking_f1_score

#: The negated root mean squared error of a forecaster.
rmse_scorer = get_scorer("neg_root_mean_squared_error")

_ALLOCATION_COSTS = (
    "achieved_error",
    "error_upper",
    "share_above_target",
    "longest_failure_run",
    "channel_uses",
    "uses_over_genie",
    "share_unmet",
    "first_attempt_error",
    "peak_load",
)


class _WeightedScorer:
    """Accepts `sample_weight` wherever scikit-learn's own scorers do, with or without routing."""

    _weight_request: bool | str | None = True

    def set_score_request(self, *, sample_weight: bool | str | None) -> Self:
        """Under metadata routing, request the weights (the default), ignore or rename them."""
        vars(self)["_weight_request"] = sample_weight
        return self

    def get_metadata_routing(self) -> MetadataRequest:
        """Return the metadata that scikit-learn routes to this scorer."""
        request = MetadataRequest(owner=type(self).__name__)
        request.score.add_request(param="sample_weight", alias=self._weight_request)
        return request

    def _accept_sample_weight(self) -> bool:
        """Without routing, a search calls this on each scorer in a dict."""
        return True


class _BlockingF1Scorer(_WeightedScorer):
    """:func:`blocking_f1_score` at the estimator's own `epsilon` and `elapsed`.

    ``make_scorer`` cannot do this: it needs a `y`, and ``fit(durations)`` has none.

    Parameters
    ----------
    estimator : fitted survival estimator, or a Pipeline or search that ends in one
    X : array-like
        What ``fit`` took: covariates, durations, or a trace for a ``DurationExtractor``.
    y : array-like of shape (n_periods,), optional
        The target, if `X` holds covariates.
    sample_weight : array-like of shape (n_periods,), optional

    Returns
    -------
    float
    """

    def __call__(
        self, estimator: Any, X: Any, y: Any = None, sample_weight: ArrayLike | None = None
    ) -> float:
        estimator, X = unwrap_final_estimator(estimator, X)
        return blocking_f1_score(
            X if y is None else y,
            estimator.predict(X),
            epsilon=estimator.epsilon,
            elapsed=estimator.elapsed,
            sample_weight=sample_weight,
        )

    def __repr__(self) -> str:
        return "blocking_f1_scorer"


#: ``blocking_f1_score`` at the estimator's own `epsilon` and `elapsed`. It needs no `y`.
blocking_f1_scorer = _BlockingF1Scorer()


@dataclass(frozen=True)
class AllocationScorer(_WeightedScorer):
    """Scores an allocator or link adapter, also in a Pipeline, by its ``AllocationReport``.

    Parameters
    ----------
    figure : str, optional
        "score", or one of these, negated: "achieved_error", "error_upper", "share_above_target",
        "longest_failure_run", "channel_uses", "uses_over_genie", "share_unmet",
        "first_attempt_error" and "peak_load". By default all of them, as a dict from one
        back-test; a search then needs ``refit="score"``.
    online : bool, default=False
        Score the online allocation, as in ``evaluate``.
    link : dict, optional
        Any estimator whose ``predict`` gives channel uses can be scored. Its `payload_bits`,
        `target_error`, `signal_power`, `noise_power`, `link_model`, `feedback_delay` and
        `combining` are its attributes of those names. Those that it lacks come from here, or
        else are the defaults of ``FBLResourceAllocator``.
    """

    figure: str | None = None
    online: bool = False
    link: Mapping[str, Any] | None = field(default=None, hash=False)

    def __post_init__(self) -> None:
        if self.figure is not None:
            check_choice(self.figure, "figure", ("score", *_ALLOCATION_COSTS))

    def __call__(
        self, estimator: Any, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> Any:
        allocator, X = unwrap_final_estimator(estimator, X)
        if hasattr(allocator, "evaluate"):
            report = allocator.evaluate(X, y, online=self.online, sample_weight=sample_weight)
        else:
            link = get_link_settings(allocator, self.link)
            report = evaluate_allocator(
                allocator, X, y, link, online=self.online, sample_weight=sample_weight
            )
        results = report.to_dict()
        scores = {"score": results["score"]} | {name: -results[name] for name in _ALLOCATION_COSTS}
        return scores if self.figure is None else scores[self.figure]


achieved_error_scorer = AllocationScorer("achieved_error")
share_above_target_scorer = AllocationScorer("share_above_target")
longest_failure_run_scorer = AllocationScorer("longest_failure_run")
uses_over_genie_scorer = AllocationScorer("uses_over_genie")


def unwrap_final_estimator(estimator: Any, X: Any) -> tuple[Any, Any]:
    """Return the estimator inside any searches and Pipelines, and `X` as it is passed to it."""
    if hasattr(estimator, "best_estimator_"):
        return unwrap_final_estimator(estimator.best_estimator_, X)
    if isinstance(estimator, Pipeline):
        has_steps = len(estimator) > 1 and X is not None
        return unwrap_final_estimator(
            estimator[-1], estimator[:-1].transform(X) if has_steps else X
        )
    return estimator, X
