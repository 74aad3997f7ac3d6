import numpy as np
import pytest
from numpy.testing import assert_allclose

from sksurvurc import HybridSurvivalEstimator, WeibullSurvivalEstimator
from sksurvurc.datasets import make_fading
from sksurvurc.survival import threshold_sweep
from sksurvurc.traces import link_durations

RSS_DB = make_fading(2_000_000, doppler=2, sample_rate=400, random_state=0)


def test_sweep_matches_rice_formula():
    model = HybridSurvivalEstimator(0.1)
    thresholds = np.array([-8, -11, -14])
    sweep = threshold_sweep(RSS_DB, thresholds, 400, estimator=model)
    rice = 1 / (np.sqrt(2 * np.pi) * 2 * 10 ** (thresholds / 20))
    assert_allclose(sweep.remaining_mean, rice, rtol=0.03)
    assert sweep.reliable_duration.is_monotonic_increasing
    assert sweep.eval("lower < reliable_duration < upper").all()
    periods = link_durations(RSS_DB, -11, 400)
    assert sweep.remaining_variance[-11] == pytest.approx(periods.time.var(), rel=0.03)
    assert not hasattr(model, "flexibility_")
    assert sweep.reliable_duration[-11] == model.fit(periods).reliable_duration()


def test_sweep_continues_after_failed_threshold():
    options = {"estimator": WeibullSurvivalEstimator(), "confidence": None, "hysteresis_db": 1}
    with pytest.warns(UserWarning, match="At 40 dB: The trace never crosses"):
        sweep = threshold_sweep(RSS_DB, [-8, 40], 400, **options)
    assert sweep.n_periods.tolist() == [len(link_durations(RSS_DB, -8, 400, hysteresis_db=1)), 0]
    assert sweep.reliable_duration.isna().tolist() == [False, True]


def test_sweep_without_valid_threshold_raises():
    with pytest.raises(ValueError, match="give sample_rate"):
        threshold_sweep(RSS_DB, [-8, -11])
