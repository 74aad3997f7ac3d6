import pickle
from itertools import groupby

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.model_selection import GridSearchCV, TimeSeriesSplit
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from sksurvurc import FBLResourceAllocator, metrics
from sksurvurc.datasets import make_interference
from sksurvurc.traces import make_windows

LINK = {"payload_bits": 50, "target_error": 1e-5}
X, y = make_windows(make_interference(6000, random_state=0), window=16)


def make_report(failed, **options):
    """Each slot fails with probability 1 or 0."""
    return metrics.allocation_report(np.where(failed, 1e-6, 1e6), 23, **LINK, **options)


@given(st.lists(st.booleans(), min_size=1, max_size=100))
def test_report_counts_certain_failures(failed):
    report = make_report(failed)
    runs = [len(list(run)) for is_failure, run in groupby(failed) if is_failure]
    assert report.longest_failure_run == max(runs, default=0)
    assert_allclose([report.achieved_error, report.share_above_target], np.mean(failed), atol=1e-99)
    lower, upper = report.error_interval()
    assert 0 <= lower <= report.achieved_error <= upper <= 1


def test_report_reference_values():
    sufficient, insufficient = (metrics.allocation_report([10], uses, **LINK) for uses in (46, 22))
    assert (sufficient.genie_channel_uses, sufficient.uses_over_genie, sufficient.score) == (
        23,
        2,
        0.5,
    )
    assert (insufficient.share_above_target, insufficient.longest_failure_run) == (1, 0)
    assert insufficient.score == -np.log10(insufficient.achieved_error / 1e-5) < 0
    assert pickle.loads(pickle.dumps(insufficient)).to_dict() == insufficient.to_dict()


def test_sample_weight_equals_repetition():
    weighted = make_report([True, False, False], sample_weight=[3, 1, 0])
    assert_allclose(weighted, make_report([True, True, True, False]))


def test_error_interval_without_failures_is_poisson_bound():
    upper = make_report(np.zeros(10_000, bool)).error_interval()[1]
    assert 1 <= upper / (stats.chi2.ppf(0.975, 2) / 2 / 10_000) < 1.1


@pytest.mark.parametrize(("burst", "rate"), [(1, 3e-4), (1, 1e-2), (20, 1e-2), (100, 0.1)])
def test_error_interval_coverage_with_clustered_failures(burst, rate):
    rng = np.random.default_rng(0)
    runs = (np.repeat(rng.random(12_000 // burst) < rate, burst) for _ in range(300))
    lower, upper = np.transpose([make_report(failed).error_interval() for failed in runs])
    assert np.mean((lower <= rate) & (rate <= upper)) >= 0.93
    standard_error = np.sqrt(rate * burst / 12_000)
    assert np.median(upper - lower) < 1.5 * 2 * 1.96 * standard_error


@pytest.mark.parametrize(
    "figure", ["achieved_error", "share_above_target", "longest_failure_run", "uses_over_genie"]
)
def test_scorer_negates_metric_in_pipeline(figure):
    allocator = FBLResourceAllocator(target_error=0.3, policy="point")
    pipeline = make_pipeline(FunctionTransformer(np.sqrt), allocator)
    search = GridSearchCV(pipeline, {}).fit(X, y)
    expected = getattr(search.best_estimator_[-1].evaluate(np.sqrt(X), y), figure)
    assert getattr(metrics, f"{figure}_scorer")(search, X, y) == -expected < 0


def test_scorer_returns_all_metrics():
    search = GridSearchCV(
        FBLResourceAllocator(target_error=1e-3),
        {"policy": ["point", "risk"]},
        scoring=metrics.AllocationScorer(online=True),
        refit="score",
        cv=TimeSeriesSplit(2),
    ).fit(X, y)
    assert search.best_params_ == {"policy": "risk"}
    assert search.cv_results_["mean_test_uses_over_genie"].argmax() == 0


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: metrics.allocation_report([], 23, **LINK), "each slot"),
        (lambda: metrics.allocation_report([1, 2], [1, 2, 3], **LINK), "one for each"),
        (lambda: metrics.allocation_report([-3], 23, **LINK), "db_to_linear"),
        (lambda: make_report([True]).error_interval(95), "confidence"),
        (lambda: metrics.AllocationScorer("error"), "figure must be one of"),
    ],
)
def test_invalid_input_raises(call, message):
    with pytest.raises(ValueError, match=message):
        call()
