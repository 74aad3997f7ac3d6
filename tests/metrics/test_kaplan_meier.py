import numpy as np
import pytest
from numpy.testing import assert_allclose

from sksurvurc.metrics._kaplan_meier import fit_kaplan_meier
from sksurvurc.traces import Durations


def test_kaplan_meier_matches_lifelines():
    rng = np.random.default_rng(0)
    time = rng.integers(1, 30, 300)
    event = rng.random(300) < 0.7
    weight = rng.integers(1, 4, 300)
    entry = (time - rng.integers(1, 30, 300)).clip(0)
    times = np.arange(0, 32, 0.5)
    expected = (
        pytest.importorskip("lifelines")
        .KaplanMeierFitter()
        .fit(time, event, entry=entry, weights=weight)
        .predict(times)
    )
    estimate = fit_kaplan_meier(Durations(event, time, entry), weight)
    assert_allclose(np.exp(-estimate.cumulative_hazard(times)), expected)
