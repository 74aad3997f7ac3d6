import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.stats import lognorm
from sklearn.exceptions import NotFittedError

from sksurvurc.metrics import pinball_skill_score
from sksurvurc.survival import (
    BaseSurvivalEstimator,
    HybridSurvivalEstimator,
    WeibullSurvivalEstimator,
)

RNG = np.random.default_rng(0)
X = RNG.normal(size=(50, 2))
TIME = RNG.weibull(2, 50)


class LogNormal(BaseSurvivalEstimator):
    """A model that supplies nothing but its cumulative hazard."""

    def _fit(self, X, durations, weight):
        self.distribution_ = lognorm(np.log(durations.time).std(), scale=np.median(durations.time))

    def _cumulative_hazard(self, time, X):
        return -self.distribution_.logsf(time)


@pytest.mark.parametrize("unit", [1e-12, 1, 1e9])
def test_subclass_with_cumulative_hazard_supports_queries(unit):
    model = LogNormal().fit(TIME * unit)
    law = model.distribution_
    epsilon = np.array([1e-4, 0.3])
    t = np.array([[0], [0.4]]) * unit
    tau = law.ppf(epsilon + (1 - epsilon) * law.cdf(t)) - t
    assert_allclose(model.reliable_duration(epsilon=epsilon, elapsed=t), tau, rtol=1e-9)
    assert_allclose(model.failure_probability(tau, elapsed=t), epsilon + 0 * t, rtol=1e-9)


def test_rows_broadcast_along_last_axis():
    model = WeibullSurvivalEstimator(epsilon=0.1).fit(X, TIME)
    grid = model.reliable_duration(X, epsilon=[[0.01], [0.1]])
    assert grid.shape == (2, 50)
    assert_allclose(grid[1], model.predict(X))
    assert_allclose(model.failure_probability(grid[0], X), 0.01)


def test_predict_without_covariates_is_constant():
    model = WeibullSurvivalEstimator(epsilon=0.1, elapsed=0.2).fit(X, TIME).fit(TIME)
    tau = model.reliable_duration()
    assert isinstance(tau, float)
    assert model.predict(TIME).tolist() == [tau] * 50
    assert model.score(TIME) == pinball_skill_score(TIME, tau, epsilon=0.1, elapsed=0.2)


def test_elapsed_accepts_timedelta():
    model = WeibullSurvivalEstimator().fit((TIME * 1e6).astype("timedelta64[us]"))
    expected = WeibullSurvivalEstimator(elapsed=0.3).fit(TIME).reliable_duration()
    assert_allclose(model.reliable_duration(elapsed=np.timedelta64(300, "ms")), expected, rtol=1e-4)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda model: model.fit(X, TIME).reliable_duration(), "needs X"),
        (lambda model: model.fit(TIME, TIME < 1), "make_target"),
        (lambda model: model.fit(pd.Series(TIME), pd.Series(np.ones(50))), "make_target"),
        (lambda model: model.fit(TIME[:, None], 1 * (TIME < 1)), "make_target"),
        (lambda model: model.fit(np.ma.masked_equal(TIME, TIME[3])), "row 3 is nan"),
        (lambda model: model.fit(np.ma.masked_greater(X, 1), TIME), "NaN"),
        (lambda model: model.fit(X, TIME).predict(np.ma.masked_greater(X, 1)), "NaN"),
        (lambda model: model.fit(TIME).reliable_duration(0.01), "by name"),
        (lambda model: model.fit(TIME).failure_probability(1, [0.1, 0.2]), "by name"),
        (lambda model: model.fit(TIME).reliable_duration(epsilon=1), "epsilon"),
        (lambda model: model.fit(TIME).reliable_duration(elapsed=-1), "elapsed"),
        (lambda model: model.fit(TIME).failure_probability(np.nan), "horizon"),
        (lambda model: model.fit(TIME).reliable_duration_interval(confidence=95), "confidence"),
        (lambda model: model.fit(TIME).remaining_moment(0), "order"),
        (lambda model: model.fit(TIME).durations_needed(-1), "relative_width"),
        (lambda model: model.fit(X, TIME).goodness_of_fit(TIME), "needs X"),
        (lambda model: model.fit(X, TIME[:9]), "inconsistent numbers"),
        (lambda model: model.fit([1, 2, 3], sample_weight=[1, -1, 1]), "sample_weight.*row 1"),
        (lambda model: model.set_params(epsilon=0).fit(TIME), "epsilon"),
    ],
)
def test_invalid_input_raises(call, message):
    with pytest.raises(ValueError, match=message):
        call(WeibullSurvivalEstimator())


def test_failed_refit_leaves_model_unfitted():
    model = WeibullSurvivalEstimator().fit(X, TIME)
    with pytest.raises(ValueError, match="no finite fit"):
        model.fit([4, 4, 4])
    with pytest.raises(NotFittedError):
        model.predict(X)


def test_fit_accepts_target_data_frame():
    frame = pd.DataFrame({"time": TIME, "event": True})
    expected = WeibullSurvivalEstimator().fit(TIME).predict(TIME)
    assert_allclose(WeibullSurvivalEstimator().fit(frame).predict(frame), expected)


@pytest.mark.parametrize("model", [WeibullSurvivalEstimator, HybridSurvivalEstimator])
def test_durations_needed_gives_requested_width(model):
    time = np.random.default_rng(0).lognormal(size=100_000)
    pilot = model(epsilon=0.01, elapsed=1).fit(time[:500])
    lower, upper = pilot.reliable_duration_interval()
    width = (upper - lower) / pilot.reliable_duration()
    sufficient_count, required_count = pilot.durations_needed([1.1 * width, width / 3])
    assert sufficient_count < pilot.n_durations_ == 500
    lower, upper = pilot.fit(time[: int(required_count)]).reliable_duration_interval()
    assert (upper - lower) / pilot.reliable_duration() == pytest.approx(width / 3, rel=0.2)


def test_survival_function_oversized_array_raises():
    model = WeibullSurvivalEstimator().fit(np.arange(1, 50_001))
    assert model.predict_survival_function(return_array=True).shape == (1, 50_000)
    with pytest.raises(ValueError, match="8 GiB"):
        model.predict_survival_function(np.zeros((50_000, 1)), return_array=True)
