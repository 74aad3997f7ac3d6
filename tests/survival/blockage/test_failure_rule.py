import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

from sksurvurc import BlockagePredictor
from sksurvurc.datasets import make_fading, make_level_db
from sksurvurc.survival import PeriodSplit
from sksurvurc.traces import link_states

RULE = {"hysteresis_db": 0.7, "lost": "down", "survival_time": 0.003, "fails": "above"}
LOSS_DB = -make_fading(6000, doppler=10, sample_rate=1000, noise_db=-40, random_state=0).round(1)
LOSS_DB[LOSS_DB > 12] = np.nan
X, Y = link_states(LOSS_DB, 8, 1000, **RULE)
CONTRADICTIONS = {"hysteresis_db": 0, "lost": "unknown", "survival_time": 0.01, "fails": "below"}


def run_stream(stream, levels):
    return np.array([stream.step(level) for level in levels])


@pytest.fixture(scope="module")
def model():
    return BlockagePredictor(0.1).fit(X, Y)


@pytest.mark.parametrize(
    "fit_model",
    [
        lambda model: model.fit(X[::3], Y[::3]),
        lambda model: make_pipeline(model).fit(X, Y)[-1],
        lambda model: GridSearchCV(model, {}, cv=PeriodSplit(2)).fit(X, Y).best_estimator_,
        lambda model: model.fit(np.vstack([X, X]), np.concatenate([Y, Y])),
        lambda model: model.fit(X, pd.DataFrame(Y)),
        lambda model: pickle.loads(pickle.dumps(model.fit(X, pickle.loads(pickle.dumps(Y))))),
    ],
    ids=["slice", "pipeline", "search", "concatenation", "data frame", "pickle"],
)
def test_stream_inherits_training_rule(fit_model):
    model = fit_model(BlockagePredictor(0.1))
    tau = run_stream(model.stream(8), LOSS_DB)
    assert_array_equal(tau, run_stream(model.stream(8, **RULE), LOSS_DB))
    assert_allclose(tau[np.rint(Y.timestamp * 1000).astype(int)], model.predict_online(X, Y))


def test_stream_trained_on_silent_outages_meets_target():
    training, complete = (make_level_db(40_000, "body_blockage", random_state=k) for k in (0, 1))
    states = link_states(np.where(training < -100, np.nan, training), -95, 20, lost="down")
    stream = BlockagePredictor(0.01).fit(*states).stream(threshold_db=-95)
    tau = run_stream(stream, np.where(complete < -100, np.nan, complete))[complete >= -95]
    _, y = link_states(complete, -95, 20)
    true_rate = np.mean(y.event & (y.time < tau))
    assert stream.lost == "down"
    assert 0.007 < true_rate < 0.013
    assert stream.n_broken / stream.n_promises == pytest.approx(true_rate, rel=0.1)


def test_stream_inherits_inferred_lost():
    levels = make_level_db(20_000, "rayleigh", random_state=0)
    states = link_states(np.where(levels < -20, np.nan, levels), -8, 1000)
    assert BlockagePredictor().fit(*states).stream(-8).lost == "down"


@pytest.mark.parametrize(("name", "value"), CONTRADICTIONS.items())
def test_contradictory_rule_raises(model, name, value):
    other_X, other_y = link_states(LOSS_DB, 8, 1000, **RULE | {name: value})
    with pytest.raises(ValueError, match=f"{name}=.* differs from the training rows"):
        model.stream(8, **{name: value})
    with pytest.raises(ValueError, match=f"{name}=.* differs from the training rows"):
        model.predict_online(other_X, other_y)
    with pytest.raises(ValueError, match=f"rows with {name}=.* and rows with {name}="):
        BlockagePredictor().fit(np.vstack([X, other_X]), np.concatenate([Y, other_y]))


def test_lost_down_accepted_after_unknown():
    states = link_states(LOSS_DB, 8, 1000, **RULE | {"lost": "unknown"})
    model = BlockagePredictor(0.1).fit(*states)
    assert model.stream(8).lost == "unknown"
    assert model.stream(8, lost="down").lost == "down"


def test_predict_online_applies_training_lost_to_undecided_rows():
    levels = make_level_db(6000, "rayleigh", random_state=0)
    model = BlockagePredictor(0.1).fit(*link_states(levels, -8, 1000, lost="down"))
    levels[50::500] = np.nan
    levels[levels < -8] = -30
    undecided, down, unknown = (
        link_states(levels, -8, 1000, lost=lost)[1] for lost in (None, "down", "unknown")
    )
    rows, _ = link_states(levels, -8, 1000, lost="down")
    assert undecided.event.sum() == unknown.event.sum() < down.event.sum()
    assert_allclose(model.predict_online(rows, undecided), model.predict_online(rows, down))


def test_target_without_rule_fields_accepts_any_rule():
    model = BlockagePredictor(0.1).fit(X, Y[["event", "time", "period", "run"]])
    tau = run_stream(model.stream(8, **RULE), LOSS_DB)
    assert_allclose(tau[np.rint(Y.timestamp * 1000).astype(int)], model.predict_online(X, Y))
