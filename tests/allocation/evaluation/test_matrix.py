"""Every link model, scorer and evaluation function works with both estimators."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.pipeline import make_pipeline

from sksurvurc import FBLResourceAllocator, LinkAdapter, blocklength, metrics
from sksurvurc.allocation import back_test, close_loop, run_campaign, target_sweep
from sksurvurc.datasets import make_interference
from sksurvurc.nr import NRCode
from sksurvurc.traces import linear_to_db, make_windows

TARGET = 2e-2
INTERFERENCE = make_interference(16_000, "fast", random_state=0)
SINR_DB = linear_to_db(100 / (1 + INTERFERENCE))
TRACES = {FBLResourceAllocator: INTERFERENCE, LinkAdapter: SINR_DB}


def make_measured_curves():
    grid = pd.MultiIndex.from_product([[8, 12, 16, 24, 32, 64], np.arange(-6.0, 30)])
    points = grid.to_frame(index=False, name=["channel_uses", "sinr_db"])
    bler = blocklength.error_probability(10 ** (points.sinr_db / 10), points.channel_uses, 50)
    return blocklength.MeasuredCurves(points.assign(payload_bits=50, block_error=bler.clip(1e-9)))


LINK_MODELS = {
    "normal": blocklength.NormalApproximation(),
    "random coding": blocklength.RandomCodingBound(),
    "converse": blocklength.ConverseBound(),
    "measured": make_measured_curves(),
    "NR": NRCode(symbols=2, max_prbs=20),
}
both_estimators = pytest.mark.parametrize("estimator_class", TRACES)
pytestmark = pytest.mark.filterwarnings("ignore:.*cannot meet")


def get_rows(estimator_class):
    trace = TRACES[estimator_class]
    return make_windows(trace[:4000], 16), make_windows(trace[4000:], 16)


@cache
def fit_estimator(estimator_class, model_name="normal", max_attempts=2):
    estimator = estimator_class(
        link_model=LINK_MODELS[model_name],
        payload_bits=50,
        target_error=TARGET,
        feedback_delay=1,
        max_attempts=max_attempts,
    )
    return estimator.fit(*get_rows(estimator_class)[0])


@both_estimators
@pytest.mark.parametrize(
    ("model_name", "max_attempts"),
    [(name, count) for name in LINK_MODELS for count in (1, 2)] + [("normal", 4), ("NR", 4)],
)
def test_link_model_meets_target(estimator_class, model_name, max_attempts):
    estimator = fit_estimator(estimator_class, model_name, max_attempts)
    for online in False, True:
        report = estimator.evaluate(*get_rows(estimator_class)[1], online=online)
        assert report.achieved_error <= 1.15 * TARGET
        assert report.uses_over_genie < 1.5
        assert len(report.latency_shares) == max_attempts


@both_estimators
@pytest.mark.parametrize("online", [False, True])
def test_scorers_match_evaluate(estimator_class, online):
    estimator = fit_estimator(estimator_class)
    X, y = get_rows(estimator_class)[1]
    expected = estimator.evaluate(X, y, online=online).to_dict()
    scores = metrics.AllocationScorer(online=online)(estimator, X, y)
    assert scores.pop("score") == expected["score"]
    assert scores == {name: -expected[name] for name in scores}
    if not online:
        for name in (
            "achieved_error",
            "uses_over_genie",
            "share_above_target",
            "longest_failure_run",
        ):
            assert getattr(metrics, f"{name}_scorer")(estimator, X, y) == scores[name]


@both_estimators
@pytest.mark.parametrize("model_name", ["normal", "NR"])
def test_target_sweep_matches_evaluate(estimator_class, model_name):
    estimator = fit_estimator(estimator_class, model_name)
    training, test = get_rows(estimator_class)
    estimators = {"plain": estimator, "pipeline": make_pipeline(clone(estimator))}
    table = target_sweep(estimators, *training, *test, [TARGET], online=True).droplevel(1)
    assert list(table.index) == [*estimators, "IIR", "Markov", "OLLA", "one-shot genie"]
    expected = estimator.evaluate(*test, online=True)
    assert list(table.achieved_error[:2]) == [expected.achieved_error] * 2
    assert table.achieved_error["OLLA"] <= 1.1 * TARGET


def test_target_sweep_mixed_estimators_raises():
    training, test = get_rows(LinkAdapter)
    with pytest.raises(ValueError, match="Sweep them separately"):
        target_sweep({"a": FBLResourceAllocator(), "b": LinkAdapter()}, *training, *test)


@both_estimators
@pytest.mark.parametrize("scenario", ["fast", "quiet_factory"])
def test_run_campaign_meets_target(estimator_class, scenario):
    estimator = fit_estimator(estimator_class, "NR")
    report = run_campaign(
        estimator, 20_000, scenario, online=True, chunk_size=10_000, random_state=0
    )
    assert report.n_slots == 2 * (10_000 - 2)
    assert report.achieved_error <= 1.15 * TARGET


@both_estimators
@pytest.mark.parametrize("model_name", ["normal", "NR"])
def test_back_test_on_sinr_meets_target(estimator_class, model_name):
    estimator = fit_estimator(estimator_class, model_name, 4)
    result = back_test(estimator, 10 ** (SINR_DB / 10), holds="sinr", window=16, return_slots=True)
    report = result.reports["sksurvurc"]
    assert report.achieved_error <= 1.15 * TARGET
    assert result.slots.block_error.mean() == pytest.approx(report.achieved_error)
    assert (result.slots.channel_uses_4 > 0).all()


@both_estimators
@pytest.mark.parametrize("model_name", ["normal", "NR"])
def test_close_loop_matches_online_evaluation(estimator_class, model_name):
    estimator = fit_estimator(estimator_class, model_name, 4)
    report, slots = close_loop(estimator, SINR_DB[4000:], random_state=0)
    expected = estimator.evaluate(*get_rows(estimator_class)[1], online=True)
    assert list(report) == pytest.approx(list(expected), rel=1e-2)
    assert slots.error.mean() == pytest.approx(report.achieved_error)
    assert list(slots)[-4:] == ["retry_uses", "retry_uses_2", "retry_uses_3", "error"]
