from copy import copy

import numpy as np
import pytest
from numpy.testing import assert_allclose

from sksurvurc import BlockagePredictor
from sksurvurc.datasets import make_level_db
from sksurvurc.traces import link_states

TRAINING_DB = make_level_db(400_000, "rayleigh", random_state=10)
FADING_DB = make_level_db(200_000, "rayleigh", random_state=11)
BLOCKAGE_DB = make_level_db(20_000, "body_blockage", random_state=11)


@pytest.fixture(scope="module")
def fading_model():
    return BlockagePredictor(0.01).fit(*link_states(TRAINING_DB, -8, 1000))


@pytest.fixture(scope="module")
def blockage_model():
    training_db = make_level_db(60_000, "body_blockage", random_state=10)
    return BlockagePredictor(0.01).fit(*link_states(training_db, -95, 20))


def drop_samples(levels, share, burst_length=1):
    starts = np.random.default_rng(0).random(len(levels)) < share / burst_length
    return np.where(np.convolve(starts, np.ones(burst_length))[: len(levels)], np.nan, levels)


def compute_true_violations(tau, received_db, complete_db, threshold_db, sample_rate):
    """Evaluate the durations of the connected, received samples on the complete trace."""
    _, y = link_states(complete_db, threshold_db, sample_rate)
    y = y[~np.isnan(received_db[complete_db >= threshold_db])]
    return y.event & (y.time < tau)


def run_stream(stream, levels, threshold_db):
    return np.array([stream.step(level) for level in levels])[levels >= threshold_db]


@pytest.mark.parametrize(
    ("share", "burst_length", "min_mean"),
    [(0.001, 1, 0.022), (0.01, 1, 0.022), (0.01, 4, 0.022), (0.03, 30, 0.02), (0.05, 70, 0.018)],
)
def test_random_loss_preserves_durations(fading_model, share, burst_length, min_mean):
    received_db = drop_samples(FADING_DB, share, burst_length)
    X, y = link_states(received_db, -8, 1000, lost="unknown")
    for tau in fading_model.predict(X), fading_model.predict_online(X, y):
        assert tau.mean() >= min_mean
        assert compute_true_violations(tau, received_db, FADING_DB, -8, 1000).mean() < 0.012


def test_training_with_random_loss_preserves_durations():
    model = BlockagePredictor(0.01).fit(*link_states(drop_samples(TRAINING_DB, 0.01), -8, 1000))
    received_db = drop_samples(FADING_DB, 0.01)
    tau = model.predict(link_states(received_db, -8, 1000)[0])
    assert tau.mean() >= 0.022
    assert compute_true_violations(tau, received_db, FADING_DB, -8, 1000).mean() < 0.012


def test_silent_deep_fades_preserve_durations(fading_model):
    received_db = np.where(FADING_DB < -12, np.nan, FADING_DB)
    tau = fading_model.predict(link_states(received_db, -8, 1000, lost="down")[0])
    assert tau.mean() >= 0.02
    assert compute_true_violations(tau, received_db, FADING_DB, -8, 1000).mean() < 0.012


def test_random_loss_preserves_undersampled_durations(blockage_model):
    received_db = drop_samples(BLOCKAGE_DB, 0.02, 2)
    stream = blockage_model.stream(-95)
    tau = run_stream(stream, received_db, -95)
    expected = blockage_model.predict_online(*link_states(BLOCKAGE_DB, -95, 20))
    assert stream.lost is None
    assert tau.mean() == pytest.approx(expected.mean(), rel=0.05)


def test_nan_and_missing_rows_agree_in_stream_and_batch(fading_model):
    received_db = drop_samples(FADING_DB[:8000], 0.02, 2)
    is_received = ~np.isnan(received_db)
    levels = received_db[is_received]
    times = np.flatnonzero(is_received) / 1000
    expected = fading_model.predict_online(*link_states(received_db, -8, 1000))
    assert_allclose(fading_model.predict_online(*link_states(levels, -8, times=times)), expected)
    stream = fading_model.stream(-8)
    assert_allclose(run_stream(stream, received_db, -8), expected)
    assert stream.lost is None
    stream = fading_model.stream(-8)
    tau = np.array(
        [stream.step(level, time=time) for level, time in zip(levels, times, strict=True)]
    )
    assert_allclose(tau[levels >= -8], expected)


@pytest.mark.parametrize("epsilon", [0.1, 0.01])
@pytest.mark.parametrize("n_samples", [1000, 20_000])
def test_undecided_stream_detects_silent_outages(blockage_model, epsilon, n_samples):
    model = copy(blockage_model).set_params(epsilon=epsilon)
    violations = []
    n_reported = 0
    for complete_db in BLOCKAGE_DB.reshape(-1, n_samples):
        received_db = np.where(complete_db < -100, np.nan, complete_db)
        stream = model.stream(-95)
        assert stream.lost is None
        tau = run_stream(stream, received_db, -95)
        violations.extend(compute_true_violations(tau, received_db, complete_db, -95, 20))
        n_reported += stream.n_broken
        assert stream.lost == "down"
    assert np.mean(violations) < 1.2 * epsilon
    assert n_reported == pytest.approx(sum(violations), rel=0.15)


def test_undecided_stream_detects_single_sample_outages():
    rng = np.random.default_rng(0)
    levels = np.where(rng.random(25_000) < 0.02, -16, rng.normal(0, 1, 25_000))
    stream = BlockagePredictor(0.05).fit(*link_states(levels[:20_000], -8, 20)).stream(-8)
    complete_db = levels[20_000:]
    received_db = np.where(complete_db < -8, np.nan, complete_db)
    tau = run_stream(stream, received_db, -8)
    assert stream.lost == "down"
    assert compute_true_violations(tau, received_db, complete_db, -8, 20).mean() < 0.06


def test_undecided_stream_reverts_after_logger_pause(fading_model):
    stream = fading_model.stream(-8)
    run_stream(stream, np.array([0, 0, *[np.nan] * 20, 0]), -8)
    assert stream.lost == "down"
    tau = run_stream(stream, drop_samples(FADING_DB[:30_000], 0.01), -8)
    assert stream.lost is None
    assert tau[10_000:].mean() > 0.022
