import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.signal import lfilter

from sksurvurc import GPRSurvivalBaseline
from sksurvurc.metrics import violation_rate
from sksurvurc.traces import make_target

LOG_TIME = lfilter([0.3], [1, -0.9], np.random.default_rng(0).normal(size=6000))
TRAINING, HELD_OUT = np.split(np.exp(LOG_TIME), [1000])


@pytest.fixture(scope="module")
def model():
    return GPRSurvivalBaseline(epsilon=0.1).fit(TRAINING)


def test_predict_uses_autocorrelation(model):
    assert violation_rate(HELD_OUT, model.predict(HELD_OUT)) == pytest.approx(0.1, rel=0.3)
    assert model.score(HELD_OUT) > 0.4


def test_predict_is_causal(model):
    changed = np.append(HELD_OUT[:20], np.full(30, 99))
    before = model.predict(HELD_OUT[:50])
    after = model.predict(changed)
    assert_allclose(after[:21], before[:21])
    assert abs(after[21] / before[21] - 1) > 0.01


def test_reliable_duration_without_rows_predicts_next_period(model):
    assert model.reliable_duration() == pytest.approx(model.predict(np.append(TRAINING, 1))[-1])


@pytest.mark.parametrize("fields", [{"resolution": 1}, {"entry": 0.5}, {"event": [1, 1, 0, 0, 0]}])
def test_fit_inexact_times_raises(fields):
    with pytest.raises(ValueError, match="regresses on exact times"):
        GPRSurvivalBaseline().fit(make_target([1, 2, 3, 4, 5], **fields))


def test_fit_with_covariates_warns_about_unused_n_lags():
    with pytest.warns(UserWarning, match="n_lags=5 is only used"):
        GPRSurvivalBaseline(n_lags=5).fit(LOG_TIME[:30, None], TRAINING[1:31])


def test_fit_censored_periods_preserves_median():
    rng = np.random.default_rng(0)
    time = rng.lognormal(size=1000)
    cutoff = rng.exponential(3, 1000)
    y = make_target(np.minimum(time, cutoff), time <= cutoff)
    medians = GPRSurvivalBaseline(epsilon=0.5).fit(y).predict(y)
    # Censored periods that counted as failures would give 0.65.
    assert np.median(medians) == pytest.approx(1, rel=0.15)
