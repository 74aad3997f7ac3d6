import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from lifelines import LogLogisticFitter
from numpy.testing import assert_allclose
from scipy.special import gamma, gammaincc

from sksurvurc import LifelinesSurvivalEstimator, WeibullSurvivalEstimator


def make_weibull(scale, shape):
    model = WeibullSurvivalEstimator().fit([1, 2])
    model.scale_ = scale
    model.shape_ = shape
    return model


def test_mean_remaining_time_matches_reference():
    assert make_weibull(1, 2).remaining_moment(1, elapsed=30) == pytest.approx(0.0166574, rel=3e-6)


@given(st.floats(0.15, 10), st.just(0) | st.floats(1e-6, 5))
def test_moments_match_equation_9(shape, hazard):
    t = 3 * hazard ** (1 / shape)
    first, second = (
        3**order * np.exp(hazard) * gamma(1 + order / shape) * gammaincc(1 + order / shape, hazard)
        for order in (1, 2)
    )
    moments = make_weibull(3, shape).remaining_moment([1, 2], elapsed=t)
    assert_allclose(moments, [first - t, second - 2 * t * first + t**2], rtol=1e-8)


def test_moments_are_exponential_at_large_elapsed():
    order = np.array([0.5, 1, 2, 3])
    moments = make_weibull(1, 2).remaining_moment(order, elapsed=1e8)
    assert_allclose(moments, gamma(order + 1) / 2e8**order, rtol=1e-8)


def test_moments_broadcast_rows_and_elapsed():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 1))
    model = WeibullSurvivalEstimator().fit(X, np.exp(X[:, 0]) * rng.weibull(2, 300))
    moments = model.remaining_moment(1, X, elapsed=[[0], [1]])
    mean = model.scale_ * np.exp(X @ model.coef_) * gamma(1 + 1 / model.shape_)
    assert_allclose(moments[0], mean)
    assert (moments[1] < mean).all()


def test_divergent_moment_is_infinite():
    share = np.random.default_rng(0).random(500)
    model = LifelinesSurvivalEstimator(LogLogisticFitter).fit((share / (1 - share)) ** (1 / 1.5))
    angle = np.pi / model.fitter_.beta_
    mean = model.time_unit_ * model.fitter_.alpha_ * angle / np.sin(angle)
    assert_allclose(model.remaining_moment([1, 2]), [mean, np.inf], rtol=1e-4)
