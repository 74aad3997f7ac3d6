import lifelines
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from sksurvurc import LifelinesSurvivalEstimator
from sksurvurc.traces import make_target

RNG = np.random.default_rng(0)
X = RNG.normal(size=(600, 2))
TRUE_TIME = 40 * np.exp(0.5 * X[:, 0]) * RNG.weibull(1.5, 600)
CUTOFF = 80 * RNG.weibull(1.5, 600)
Y = make_target(np.minimum(TRUE_TIME, CUTOFF), TRUE_TIME < CUTOFF)
TIMES = np.sort(Y.time[Y.event])[[20, 100, 300]]


@pytest.mark.parametrize(
    "fitter",
    [
        lifelines.KaplanMeierFitter(),
        lifelines.BreslowFlemingHarringtonFitter(),
        lifelines.LogNormalFitter(),
        lifelines.GeneralizedGammaFitter(),
        lifelines.SplineFitter([4, 25, 90]),
        lifelines.PiecewiseExponentialFitter([10, 40]),
    ],
    ids=lambda fitter: type(fitter).__name__,
)
def test_univariate_curve_matches_lifelines(fitter):
    model = LifelinesSurvivalEstimator(fitter).fit(X, Y)
    assert not hasattr(fitter, "timeline")
    expected = fitter.fit(Y.time, Y.event).survival_function_at_times(TIMES)
    assert_allclose(1 - model.failure_probability(TIMES), expected, rtol=2e-3)


@pytest.mark.parametrize(
    "fitter",
    [
        lifelines.CoxPHFitter(),
        lifelines.CoxPHFitter(penalizer=0.1),
        lifelines.CoxPHFitter("spline", n_baseline_knots=3),
        lifelines.CoxPHFitter("piecewise", breakpoints=[10, 40]),
        lifelines.LogNormalAFTFitter(),
        lifelines.WeibullAFTFitter(model_ancillary=True),
    ],
    ids=lambda fitter: type(fitter).__name__,
)
def test_regression_curves_match_lifelines(fitter):
    model = LifelinesSurvivalEstimator(fitter).fit(X, Y)
    frame = pd.DataFrame(X, columns=["a", "b"])
    fitter.fit(frame.assign(time=Y.time, event=Y.event), "time", "event")
    expected = fitter.predict_cumulative_hazard(frame[:4], times=TIMES)
    assert_allclose(model.cumulative_hazard(TIMES[:, None], X[:4]), expected, rtol=5e-3)


@pytest.mark.parametrize(
    "fitter",
    [
        lifelines.GeneralizedGammaRegressionFitter(),
        lifelines.CRCSplineFitter(3),
        lifelines.CoxPHFitter("spline", n_baseline_knots=3),
        lifelines.PiecewiseExponentialRegressionFitter([10, 20, 40]),
    ],
    ids=lambda fitter: type(fitter).__name__,
)
def test_flexible_regression_median_with_resolution(fitter):
    y = make_target(np.where(Y.event, np.ceil(Y.time / 5) * 5, Y.time), Y.event, resolution=5)
    median = LifelinesSurvivalEstimator(fitter, epsilon=0.5).fit(X, y).predict([[0, 0], [-1, 0]])
    assert_allclose(median, 40 * np.exp([0, -0.5]) * np.log(2) ** (1 / 1.5), rtol=0.12)


def test_kaplan_meier_gives_empirical_quantile():
    model = LifelinesSurvivalEstimator(epsilon=0.25).fit(np.arange(1, 11))
    assert model.reliable_duration() == pytest.approx(3)
    assert model.failure_probability(model.reliable_duration()) == pytest.approx(0.2)


def test_kaplan_meier_interpolates_below_first_step():
    samples = np.random.default_rng(0).exponential(size=(200, 50))
    taus = [LifelinesSurvivalEstimator(epsilon=1e-3).fit(time).predict() for time in samples]
    assert np.mean(taus) == pytest.approx(1e-3, rel=0.2)


@pytest.mark.parametrize("epsilon", [1e-3, 0.1])
def test_kaplan_meier_interval_coverage(epsilon):
    samples = np.random.default_rng(0).weibull(4, size=(10, 100))
    model = LifelinesSurvivalEstimator(epsilon=epsilon)
    true_tau = (-np.log1p(-epsilon)) ** 0.25
    lower, upper = np.transpose([model.fit(time).reliable_duration_interval() for time in samples])
    assert np.mean((lower <= true_tau) & (true_tau <= upper) & (upper < 0.8)) >= 0.9


def test_step_hazard_elapsed_before_entry_raises():
    with pytest.raises(ValueError, match=r"from 0\.5 to below 4"):
        LifelinesSurvivalEstimator().fit(make_target([1, 2, 3, 4], entry=0.5)).predict()


def test_cox_extreme_row_has_short_mean():
    model = LifelinesSurvivalEstimator(lifelines.CoxPHFitter).fit(X, Y)
    assert 0 < model.remaining_moment(1, [[-30, 0]]) < model.remaining_moment(1, [[-3, 0]])


def test_interval_unaffected_by_later_set_params():
    model = LifelinesSurvivalEstimator(epsilon=0.3).fit(Y[:60])
    before = model.reliable_duration_interval()
    assert (
        model.set_params(fitter=lifelines.ExponentialFitter).reliable_duration_interval() == before
    )
    with pytest.raises(ValueError, match="Pass complete fitters"):
        model.set_params(fitter__alpha=0.1)


def test_reliable_duration_capped_at_end_of_observation():
    y = make_target([1, 2, 3, 8], [1, 1, 0, 0])
    assert LifelinesSurvivalEstimator(epsilon=0.9).fit(y).reliable_duration() == 8


def test_half_sample_interval_matches_exponential_theory():
    model = LifelinesSurvivalEstimator(lifelines.ExponentialFitter).fit(RNG.exponential(size=400))
    lower, upper = model.reliable_duration_interval()
    assert np.log(upper / lower) == pytest.approx(2 * 1.96 / np.sqrt(400), rel=0.35)


def test_interval_unfittable_halves_gives_unknown_bounds():
    assert LifelinesSurvivalEstimator().fit([1, 2]).reliable_duration_interval() == (0, np.inf)


def test_kaplan_meier_interval_past_last_failure_is_infinite():
    model = LifelinesSurvivalEstimator(epsilon=0.9).fit(np.arange(1, 21))
    lower, upper = model.reliable_duration_interval()
    assert 0 < lower < upper == np.inf


@pytest.mark.parametrize(
    ("fitter", "message"),
    [
        ("cox", "got str"),
        (lifelines.AalenAdditiveFitter(), "got AalenAdditiveFitter"),
        (lifelines.CoxPHFitter(strata="site"), "strata"),
        (lifelines.WeibullAFTFitter(fit_intercept=False), "fit_intercept=False"),
    ],
)
def test_unsupported_fitter_raises(fitter, message):
    with pytest.raises(ValueError, match=message):
        LifelinesSurvivalEstimator(fitter).fit(X, Y)
