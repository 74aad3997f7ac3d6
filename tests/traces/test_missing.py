import numpy as np
import pytest
from numpy.testing import assert_allclose

from sksurvurc import HybridSurvivalEstimator
from sksurvurc.datasets import make_level_db
from sksurvurc.metrics import violation_rate
from sksurvurc.traces import link_durations, link_states, read_trace

BLOCKAGE_DB = make_level_db(400_000, "body_blockage", random_state=0)
FADING_DB = make_level_db(200_000, "rayleigh", random_state=0)


def build_log_arguments(levels, is_missing, rate, as_rows):
    """Return the arguments for a log that has NaN for missing samples, or omits their rows."""
    if as_rows:
        return {"rss_db": levels[~is_missing], "times": np.flatnonzero(~is_missing) / rate}
    return {"rss_db": np.where(is_missing, np.nan, levels), "sample_rate": rate}


@pytest.mark.parametrize("segment", [link_durations, link_states])
@pytest.mark.parametrize("as_rows", [False, True])
@pytest.mark.parametrize("floor_db", [-105, -100, -95])
@pytest.mark.parametrize("n_samples", [5000, 50_000])
def test_silent_outages_require_lost(segment, as_rows, floor_db, n_samples):
    levels = BLOCKAGE_DB[:n_samples]
    with pytest.raises(ValueError, match=r"lost='down' if .* lost='unknown' if"):
        segment(**build_log_arguments(levels, levels < floor_db, 20, as_rows), threshold_db=-95)


@pytest.mark.parametrize("as_rows", [False, True])
def test_lost_down_meets_target_on_complete_trace(as_rows):
    log = build_log_arguments(BLOCKAGE_DB, BLOCKAGE_DB < -100, 20, as_rows)
    complete = link_durations(BLOCKAGE_DB, -95, 20)
    rates = {}
    for lost in "down", "unknown":
        y = link_durations(**log, threshold_db=-95, lost=lost)
        tau = HybridSurvivalEstimator(0.01, 1).fit(y).reliable_duration()
        rates[lost] = violation_rate(complete, tau, elapsed=1) / 0.01
    assert 0.5 < rates["down"] < 1.5 < rates["unknown"]


@pytest.mark.parametrize("as_rows", [False, True])
@pytest.mark.parametrize("share", [0.01, 0.05])
@pytest.mark.parametrize(("levels", "threshold_db"), [(BLOCKAGE_DB, -95), (FADING_DB, -8)])
def test_random_loss_censors(as_rows, share, levels, threshold_db):
    is_missing = np.random.default_rng(0).random(len(levels)) < share
    for n_samples in 300, 3000, None:
        log = build_log_arguments(levels[:n_samples], is_missing[:n_samples], 20, as_rows)
        y = link_durations(**log, threshold_db=threshold_db)
        assert (y == link_durations(**log, threshold_db=threshold_db, lost="unknown")).all()


def test_dropouts_inside_fades_inferred_down():
    y = link_durations(np.where(FADING_DB < -20, np.nan, FADING_DB), -8, 1000)
    assert_allclose(y.time, link_durations(FADING_DB, -8, 1000).time, atol=1e-3)


def test_irregular_times_require_max_gap():
    indices = np.unique(np.random.default_rng(0).integers(len(FADING_DB), size=len(FADING_DB) // 8))
    with pytest.raises(ValueError, match=r"irregular.* max_gap"):
        link_durations(FADING_DB[indices], -8, times=indices)
    assert link_durations(FADING_DB[indices], -8, times=indices, max_gap=200).event[:-1].all()


def test_change_only_log_requires_max_gap():
    levels = [-91, -72, -90, -71, -70, -93, -92, -74, -70, -93, -71, -70, -72, -73, -90, -70]
    times = [0, 1, 2, 3, 4, 9, 10, 11, 12, 19, 20, 21, 22, 23, 33, 34]
    with pytest.raises(ValueError, match="max_gap"):
        link_durations(levels, -80, times=times)
    assert link_durations(levels, -80, times=times, max_gap=10).event.sum() == 4


def test_measured_drive_gaps_accepted(data_directory):
    paths = sorted(data_directory.glob("ucc-drives/*.csv"))[20:]
    drives = [read_trace(path, "RSRP", missing_values=[-200]) for path in paths]
    for threshold_db in -110.5, -100.5, -90.5, -80.5:
        assert not link_durations(drives, threshold_db).event.all()
