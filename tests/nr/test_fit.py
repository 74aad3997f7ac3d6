from importlib.util import find_spec

import numpy as np
import pytest
from numpy.testing import assert_allclose

from sksurvurc.nr import NRCode, _fitted

fit = pytest.importorskip("benchmarks.ldpc.fit")


def test_fitted_weights_match_refit():
    packaged = (
        _fitted.GAP_WEIGHTS,
        _fitted.WIDTH_WEIGHTS,
        _fitted.TAIL_CURVATURE,
        _fitted.HARQ_LOSS_WEIGHTS,
    )
    assert_allclose(np.hstack(fit.fit_weights(*fit.read_counts())), np.hstack(packaged), atol=0.02)


def test_fit_generalizes_to_held_out_codes():
    points = fit.cross_validate_fit(*fit.read_counts())
    initial_error_db, harq_error_db = (
        fit.select_informative_points(part)["prediction_error_db"]
        for _, part in points.groupby("retries")
    )
    assert np.mean(abs(initial_error_db) < 0.3) > 0.9
    assert np.mean(harq_error_db < 0.4) > 0.9
    assert harq_error_db.median() > -0.3
    lowest_target_points = points[points["target"] == 1e-5]
    assert 0.5 < lowest_target_points["errors"].sum() / lowest_target_points["expected"].sum() < 1.3


@pytest.mark.parametrize(
    ("mcs", "prbs", "sinr_db"),
    [(10, [12], [-1.2]), (25, [2], [13.0]), (14, [6, 6], [-4, 1.3]), (20, [3, 3], [2, 3.7])],
)
def test_combined_error_matches_decoder(mcs, prbs, sinr_db):
    if not find_spec("sionna"):
        pytest.skip("The base graphs come with Sionna.")
    from benchmarks.ldpc.code import is_received

    code = NRCode()
    rng = np.random.default_rng(0)
    sinr = 10 ** (np.array(sinr_db) / 10)
    error = 1 - np.mean([is_received(code, mcs, prbs, sinr, rng) for _ in range(500)])
    uses = code.uses_per_prb * np.array(prbs)
    assert code.combined_error(sinr * 1.15, uses, 256) < error
    assert error < code.combined_error(sinr / 1.07, uses, 256)
