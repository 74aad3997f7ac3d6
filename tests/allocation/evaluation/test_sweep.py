import numpy as np
import pytest
from pandas.testing import assert_frame_equal
from sklearn.base import BaseEstimator
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from sksurvurc import ARIMA, FBLResourceAllocator, MarkovChainForecaster
from sksurvurc.allocation import target_sweep
from sksurvurc.blocklength import channel_uses, error_probability
from sksurvurc.datasets import make_interference
from sksurvurc.metrics import AllocationScorer
from sksurvurc.traces import make_windows

TRAIN, TEST = (make_windows(make_interference(10_000, random_state=s), 32) for s in (0, 1))
ALLOCATORS = {"risk": FBLResourceAllocator(), "paper": FBLResourceAllocator(policy="point")}
TARGETS = [1e-2, 1e-4]


@pytest.mark.parametrize("online", [False, True])
def test_sweep_rows_match_evaluate(online):
    signal = np.resize([50, 200], len(TEST[1]))
    table = target_sweep(ALLOCATORS, *TRAIN, *TEST, TARGETS, signal_power=signal, online=online)
    assert list(table.index.unique(0)) == ["risk", "paper", "IIR", "Markov", "OLLA", "genie"]
    markov = FBLResourceAllocator(MarkovChainForecaster(), policy="point", target_error=1e-4)
    for name, allocator in ("risk", FBLResourceAllocator(target_error=1e-4)), ("Markov", markov):
        expected = allocator.fit(*TRAIN).evaluate(*TEST, signal, online=online).to_dict()
        assert table.loc[name, 1e-4].to_dict() | {"target_error": 1e-4} == expected
    assert list(table.loc["genie", "channel_uses"]) == list(table.loc["IIR", "genie_channel_uses"])
    assert (table.loc["genie", "share_above_target"] == 0).all()
    assert table.loc[("OLLA", 1e-2), "achieved_error"] == pytest.approx(1e-2, rel=0.05)
    assert not hasattr(ALLOCATORS["risk"], "forecaster_")


def test_sweep_trains_forecaster_once():
    fits = []

    class CountingARIMA(ARIMA):
        def fit(self, X, y):
            fits.append(len(y))
            return super().fit(X, y)

    allocator = FBLResourceAllocator(CountingARIMA(), policy="point")
    assert len(target_sweep(allocator, *TRAIN, *TEST, baselines=False)) == 5
    assert len(fits) == 1


class ConstantAllocator(BaseEstimator):
    """The channel uses that the target's quantile of the training rows needs."""

    def __init__(self, target_error=1e-2):
        self.target_error = target_error

    def fit(self, X, y):
        worst = np.quantile(y, 1 - self.target_error)
        self.uses_ = np.ceil(channel_uses(100 / (1 + worst), 50, self.target_error))
        return self

    def predict(self, X):
        return np.full(len(X), self.uses_)


@pytest.mark.parametrize(
    "custom", [ConstantAllocator(), make_pipeline(StandardScaler(), ConstantAllocator())]
)
def test_sweep_accepts_custom_estimator(custom):
    table = target_sweep({"custom": custom, "ours": FBLResourceAllocator()}, *TRAIN, *TEST, TARGETS)
    for target in TARGETS:
        uses = ConstantAllocator(target).fit(*TRAIN).uses_
        error = error_probability(100 / (1 + TEST[1]), uses, 50).mean()
        row = table.loc["custom", target]
        assert (row.achieved_error, row.channel_uses) == pytest.approx((error, uses))
        assert row.score < table.loc[("ours", target), "score"]


def test_scorer_link_settings_precedence():
    custom = ConstantAllocator().fit(*TRAIN)
    for link, signal in (None, 100), ({"signal_power": 50, "target_error": 0.5}, 50):
        scores = AllocationScorer(link=link)(custom, *TEST)
        errors = error_probability(signal / (1 + TEST[1]), custom.uses_, 50)
        assert -scores["achieved_error"] == pytest.approx(errors.mean())
        assert -scores["share_above_target"] == pytest.approx(np.mean(errors > 1e-2))


def test_sweep_independent_of_workers(capsys):
    parallel = target_sweep(ALLOCATORS, *TRAIN, *TEST, TARGETS, n_jobs=2, verbose=True)
    assert "100%" in capsys.readouterr().err
    assert_frame_equal(parallel, target_sweep(ALLOCATORS, *TRAIN, *TEST, TARGETS))


@pytest.mark.parametrize(
    ("allocators", "targets", "message"),
    [
        ({}, TARGETS, "dict of them"),
        ({"a": StandardScaler()}, TARGETS, "dict of them"),
        ({"genie": FBLResourceAllocator()}, TARGETS, "names a baseline"),
        (ALLOCATORS | {"big": FBLResourceAllocator(payload_bits=9)}, TARGETS, "payload_bits"),
        (ALLOCATORS, [], "empty"),
        (ALLOCATORS, [0.1, 2], "between 0 and 1"),
    ],
)
def test_invalid_input_raises(allocators, targets, message):
    with pytest.raises(ValueError, match=message):
        target_sweep(allocators, *TRAIN, *TEST, targets)
