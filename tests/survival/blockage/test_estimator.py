from copy import copy

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.signal import lfilter
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from sksurvurc import BlockagePredictor, WeibullSurvivalEstimator
from sksurvurc.datasets import make_fading, make_level_db
from sksurvurc.metrics import blocking_f1_scorer, violation_rate
from sksurvurc.traces import link_states, make_target

RATE = 500


def simulate_fading(seconds, seed, doppler=10, **settings):
    return make_fading(
        seconds * RATE,
        doppler=doppler,
        sample_rate=RATE,
        noise_db=-40,
        random_state=seed,
        **settings,
    )


def build_states(rss_db, **options):
    return link_states(rss_db, -8, RATE, **options)


def simulate_abrupt_blockage(n_periods, seed):
    """Each sample fails independently, with probability 1 / 50."""
    rng = np.random.default_rng(seed)
    n_samples = 50 * n_periods
    return np.where(rng.random(n_samples) < 1 / 50, -16, rng.normal(0, 1, n_samples))


@pytest.fixture(scope="module")
def model():
    return BlockagePredictor(0.01).fit(*build_states(simulate_fading(300, 0)))


@pytest.fixture(scope="module")
def held_out():
    return build_states(simulate_fading(400, 1))


def assert_violation_rate_within_target(tau, y, epsilon, max_quintile_ratio=2):
    is_violated = y.event & (y.time < tau)
    assert is_violated.mean() <= 1.2 * epsilon
    assert (
        max(map(np.mean, np.array_split(is_violated[np.argsort(tau)], 5)))
        <= max_quintile_ratio * epsilon
    )


@pytest.mark.parametrize(("epsilon", "min_mean"), [(0.1, 0.025), (0.01, 0.019), (0.001, 0.008)])
def test_fading_durations_meet_target(model, held_out, epsilon, min_mean):
    tau = model.reliable_duration(held_out[0], epsilon=epsilon)
    assert_violation_rate_within_target(tau, held_out[1], epsilon)
    assert tau.mean() > min_mean


@pytest.mark.parametrize("doppler", [5, 12, 20])
def test_durations_scale_with_unseen_doppler(model, doppler):
    X, y = build_states(simulate_fading(200, 2, doppler))
    tau = model.predict(X)
    assert_violation_rate_within_target(tau, y, 0.01)
    assert tau.mean() * doppler > 0.14


@pytest.fixture(scope="module")
def rayleigh_model():
    return BlockagePredictor().fit(
        *link_states(make_level_db(900_000, "rayleigh", random_state=0), -8, 1000)
    )


@pytest.mark.parametrize(
    ("channel", "max_ratio", "min_online_means"),
    [
        ("noisier", 2, (0.017, 0.014)),
        ("whole_db", 2, (0.014, 0.011)),
        ("swinging", 2, (0.019, 0.016)),
        ("rayleigh", 1.4, (0.024, 0.021)),
    ],
)
def test_changed_signal_meets_target(rayleigh_model, channel, max_ratio, min_online_means):
    X, y = link_states(make_level_db(600_000, channel, random_state=1), -8, 1000)
    for epsilon, min_mean in zip((0.01, 0.001), min_online_means, strict=True):
        model = copy(rayleigh_model).set_params(epsilon=epsilon)
        assert (y.event & (y.time < model.predict(X))).mean() <= max_ratio * epsilon
        tau = model.predict_online(X, y)
        assert (y.event & (y.time < tau)).mean() <= 1.2 * epsilon
        assert tau.mean() >= min_mean


@pytest.mark.parametrize(("channel", "offset_db"), [("shadowed", 0), ("rayleigh", 6)])
def test_predict_under_level_changes_meets_target(rayleigh_model, channel, offset_db):
    X, y = link_states(make_level_db(400_000, channel, random_state=3) + offset_db, -8, 1000)
    for epsilon, max_ratio in (0.01, 1), (0.001, 2):
        tau = rayleigh_model.reliable_duration(X, epsilon=epsilon)
        assert (y.event & (y.time < tau)).mean() <= max_ratio * epsilon
        assert tau.mean() > 0.008


def test_risk_after_cold_start_matches_outcomes(rayleigh_model):
    runs = make_level_db(200_000, "rayleigh", random_state=3).reshape(-1, 1000)
    X, y = link_states(list(runs), -8, 1000)
    rows = (y.timestamp > 0.1) & (y.timestamp < 0.98)
    ratio = rayleigh_model.failure_probability(0.02, X[rows]).mean() / (y.time[rows] < 0.02).mean()
    assert 1 < ratio < 1.7


def test_doppler_jumps_meet_target(rayleigh_model):
    parts = [
        make_fading(30_000, doppler=doppler, sample_rate=1000, noise_db=-40, random_state=k)
        for k, doppler in enumerate([5, 10, 20] * 6)
    ]
    X, y = link_states(np.concatenate(parts), -8, 1000)
    tau = rayleigh_model.predict(X)
    assert (y.event & (y.time < tau)).mean() <= 0.002
    assert tau.mean() > 0.02


def test_undersampled_signal_matches_quantile_boosting():
    def simulate_drive(seed):
        # Shadowing in whole decibels, whose speed changes now and then.
        rng = np.random.default_rng(seed)
        steps = rng.normal(size=25_000) * rng.choice([0.3, 1, 3], 100).repeat(250)
        return link_states(lfilter([1], [1, -0.98], steps).round(), -4.5, 1)

    X_train, y_train = simulate_drive(0)
    X, y = simulate_drive(1)
    peer = HistGradientBoostingRegressor(
        loss="quantile",
        quantile=0.1,
        max_depth=3,
        max_iter=60,
        min_samples_leaf=500,
        early_stopping=False,
    )
    peer_tau = np.exp(peer.fit(X_train, np.log(y_train.time)).predict(X))
    peer_tau *= np.quantile(np.where(y.event, y.time / peer_tau, np.inf), 0.1, method="lower")
    tau = BlockagePredictor(0.1).fit(X_train, y_train).predict_online(X, y)
    assert (y.event & (y.time < tau)).mean() <= 0.12
    assert np.median(tau) >= 0.95 * np.median(peer_tau)


def test_measured_drives_outperform_quantile_boosting(data_directory):
    from benchmarks.blockage import measure_drives

    table = measure_drives()
    assert table["online violations"].max() <= 1.25
    assert table.loc["geometric mean", "online / peer"] >= 1.1


def test_cold_start_meets_target(model):
    X, y = build_states(list(simulate_fading(400, 2).reshape(400, -1)))
    assert_violation_rate_within_target(model.reliable_duration(X, epsilon=0.002), y, 0.002)


@pytest.mark.parametrize(
    "simulate",
    [
        lambda seed: simulate_fading(300, seed, k_factor=3),
        lambda seed: np.rint(simulate_fading(300, seed)),
        lambda seed: [simulate_fading(100, (seed, doppler), doppler) for doppler in (5, 10, 20)],
        lambda seed: [simulate_fading(1, (seed, run)) for run in range(300)],
    ],
    ids=["rician", "whole dB", "three dopplers", "short runs"],
)
def test_other_channels_meet_target(simulate):
    X, y = build_states(simulate(4))
    tau = BlockagePredictor(0.01).fit(*build_states(simulate(3))).predict(X)
    # In runs of a second, the longest durations have an overestimated level-change time.
    assert_violation_rate_within_target(
        tau, y, 0.01, max_quintile_ratio=2.5 if y.run[-1] > 100 else 2
    )
    assert tau.mean() > 0.01


def test_abrupt_blockage_matches_constant_hazard():
    X, y = build_states(simulate_abrupt_blockage(4000, 1))
    tau = BlockagePredictor(0.1).fit(*build_states(simulate_abrupt_blockage(3000, 0))).predict(X)
    assert_violation_rate_within_target(tau, y, 0.1)
    assert tau.mean() * RATE == pytest.approx(-50 * np.log(0.9), rel=0.15)


def test_censoring_leaves_risk_unbiased():
    def build_lossy_states(seed):
        lost = np.random.default_rng(seed + 10).random(150_000) < 1 / 30
        return build_states(np.where(lost, np.nan, simulate_abrupt_blockage(3000, seed)))

    model = BlockagePredictor().fit(*build_lossy_states(0))
    risk = model.failure_probability(25 / RATE, build_lossy_states(1)[0][::10])
    assert risk.mean() == pytest.approx(1 - np.exp(-0.5), rel=0.1)


def test_few_periods_shorten_durations(held_out):
    X, y = (array[::10] for array in held_out)
    means = []
    for seconds in 1, 5, 30:
        models = [
            BlockagePredictor(0.01).fit(*build_states(simulate_fading(seconds, seed)))
            for seed in range(5, 9)
        ]
        durations = np.array([model.predict(X) for model in models])
        assert (y.time < durations).mean() < 0.01
        means.append(durations.mean())
    assert 0 < means[0] < 0.004
    assert means[0] < means[1] < means[2]
    assert models[0].reliable_duration(X, epsilon=1e-6).max() < 1e-4


def test_short_training_meets_target_on_average(held_out):
    X, y = (array[::10] for array in held_out)
    models = (
        BlockagePredictor(0.01).fit(*build_states(simulate_fading(5, seed))) for seed in range(20)
    )
    rates = [(y.time < model.predict(X)).mean() for model in models]
    assert np.mean(rates) < 0.006
    assert max(rates) < 0.015


def test_queries_consistent_with_outcomes(model, held_out):
    X, y = (array[::40] for array in held_out)
    for elapsed in 0, 0.004:
        epsilon = np.array([[1e-6], [0.01], [0.5]])
        tau = model.reliable_duration(X, epsilon=epsilon, elapsed=elapsed)
        assert (np.diff(tau, axis=0) > 0).all()
        risk = model.failure_probability(tau, X, elapsed=elapsed)
        assert_allclose(np.median(risk / epsilon, axis=1), 1, rtol=1e-6)
        # Where a row is sure to have failed by then, the sum of hazards rounds epsilon away.
        assert (risk <= epsilon * 1.001)[:, model.cumulative_hazard(elapsed, X) < 1e6].all()
    risk = model.failure_probability(0.02, X)
    blocked = y.time < 0.02
    assert risk.mean() == pytest.approx(blocked.mean(), rel=0.15)
    assert np.mean((risk - blocked) ** 2) < 0.5 * blocked.var()
    assert model.remaining_moment(1, X[::4]).mean() == pytest.approx(y.time.mean(), rel=0.2)
    curves = model.predict_survival_function(X[:3], return_array=True)
    assert_allclose(
        curves.T, 1 - model.failure_probability(model.unique_times_[:, None], X[:3]), atol=1e-12
    )
    assert_allclose(model.predict_survival_function(X[:3])[1].y, curves[1], atol=1e-9)


def test_survival_scorers_accept_model(model, held_out):
    assert 0.005 < violation_rate(held_out[1], model.predict(held_out[0])) < 0.012
    assert model.score(*held_out) > 0.15
    assert 0 < blocking_f1_scorer(model, *held_out) < 1


def test_interval_and_goodness_of_fit_count_periods():
    X, y = build_states(simulate_abrupt_blockage(1000, 0))
    X = X[:, :1]
    models = [
        BlockagePredictor(0.3, layout="plain").fit(np.repeat(0 * X, n, 0), np.repeat(y, n))
        for n in (1, 5)
    ]
    bounds = [np.ravel(model.reliable_duration_interval(0 * X[:1])) for model in models]
    assert_allclose(*bounds, rtol=0.05)
    assert_allclose(*np.diff(bounds), rtol=0.25)
    assert bounds[0][0] < -50 * np.log(0.7) / RATE < bounds[0][1] < 1.4 * bounds[0][0]
    assert models[0].n_durations_ == y.period.max() + 1
    tests = [models[0].goodness_of_fit(np.repeat(0 * X, n, 0), np.repeat(y, n)) for n in (1, 5)]
    assert tests[0].p_value == pytest.approx(tests[1].p_value)


@pytest.mark.parametrize(
    ("learner", "min_mean"),
    [
        (Ridge(), 0.01),
        (HistGradientBoostingRegressor(max_iter=20), 0.01),
        # A log-linear Weibull model ranks these rows poorly.
        (make_pipeline(StandardScaler(), WeibullSurvivalEstimator(0.01)), 0.001),
    ],
)
def test_custom_learner_calibrated(learner, min_mean, held_out):
    model = BlockagePredictor(0.01, learner=learner).fit(*build_states(simulate_fading(300, 0)))
    X, y = (array[::3] for array in held_out)
    assert_violation_rate_within_target(model.predict(X), y, 0.01)
    assert model.predict(X).mean() > min_mean
    assert type(model.learner_) is type(learner)
    assert model.learner_ is not learner


def test_learner_receives_only_earlier_periods():
    class RecordingRidge(Ridge):
        def fit(self, X, y):
            self.rows_ = np.sort(X[:, -1]).astype(int)
            return super().fit(X, y)

    X, y = build_states(simulate_fading(20, 0))
    training_rows = (
        BlockagePredictor(learner=RecordingRidge())
        .fit(np.c_[X, np.arange(len(X))], y)
        .learner_.rows_
    )
    assert_array_equal(training_rows, np.flatnonzero(y.period <= y.period[training_rows[-1]]))
    assert y.period[training_rows[-1]] / y.period[-1] == pytest.approx(0.7, abs=0.01)


def test_predictive_extra_column_lengthens_durations():
    def build_states_with_indicator(seed):
        rss_db = simulate_abrupt_blockage(1500, seed)
        is_imminent = np.convolve(rss_db < -8, np.ones(20))[19:] > 0
        return build_states(rss_db, extra=is_imminent)

    X, y = build_states_with_indicator(1)
    tau = BlockagePredictor(0.05).fit(*build_states_with_indicator(0)).predict(X)
    assert_violation_rate_within_target(tau, y, 0.05)
    assert tau.mean() * RATE > 10


def test_predict_invariant_to_units():
    rss_db = simulate_fading(60, 0)
    X, y = build_states(rss_db)
    X_other, y_other = link_states(rss_db - 91.3, -99.3, RATE * 1e9)
    expected = BlockagePredictor().fit(X, y).predict(X)
    assert_allclose(BlockagePredictor().fit(X_other, y_other).predict(X_other) * 1e9, expected)


def test_outlier_rows_bounded_by_training_durations(model):
    X, _ = build_states([np.full(3000, 60.0), np.linspace(-8, 200, 3000), np.tile([-7, 30], 1000)])
    assert model.predict(X).max() < model.unique_times_[-1]


def test_different_sample_rate_raises(model):
    with pytest.raises(ValueError, match="at 500 and at 2000 Hz"):
        model.predict(link_states(simulate_fading(1, 0), -8, 2000)[0])


def test_transformed_columns_require_plain_layout(model):
    X, y = build_states(simulate_fading(20, 0))
    scaled = StandardScaler().fit_transform(X)
    for changed, target in (scaled, y), (X[:, 1:], y), (X[:, :3], y), (scaled, y.time):
        with pytest.raises(ValueError, match='layout="plain"'):
            BlockagePredictor().fit(changed, target)
    with pytest.raises(ValueError, match="columns of link_states, unchanged"):
        model.predict(scaled)
    plain = BlockagePredictor(0.05, layout="plain").fit(scaled, y)
    assert_violation_rate_within_target(plain.predict_online(scaled, y), y, 0.1)
    with pytest.raises(ValueError, match="learner=make_pipeline"):
        plain.stream(-8)


@pytest.mark.parametrize(
    ("model", "data", "message"),
    [
        (BlockagePredictor(), build_states(np.zeros(50)), "censored"),
        (BlockagePredictor(), [simulate_fading(1, 0)], "link_states"),
        (BlockagePredictor(layout="auto"), build_states(simulate_fading(1, 0)), "layout"),
        (BlockagePredictor(0), build_states(simulate_fading(1, 0)), "epsilon"),
        (BlockagePredictor(), ([[0], [1]], make_target([1, 2], entry=0.5)), "must not contain"),
        (
            BlockagePredictor(learner=LogisticRegression()),
            build_states(simulate_fading(1, 0)),
            "regressor",
        ),
    ],
)
def test_fit_invalid_input_raises(model, data, message):
    with pytest.raises(ValueError, match=message):
        model.fit(*data)
