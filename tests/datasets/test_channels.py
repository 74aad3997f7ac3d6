import numpy as np
import pytest
from scipy import stats

from sksurvurc import datasets
from sksurvurc.datasets import make_harsh_interference, make_level_db, make_sinr_db

ALL_CHANNELS = [
    *[(make_harsh_interference, name) for name in datasets.INTERFERENCE_CHANNELS],
    *[(make_level_db, name) for name in datasets.LEVEL_CHANNELS],
    *[(make_sinr_db, name) for name in datasets.SINR_CHANNELS],
]
N_SAMPLES = 300_000


@pytest.mark.parametrize(("simulate", "name"), ALL_CHANNELS)
@pytest.mark.parametrize("n_samples", [1, 1003])
def test_channel_reproducible_with_requested_length(simulate, name, n_samples):
    trace = simulate(n_samples, name, random_state=0)
    assert trace.shape == (n_samples,)
    assert trace.dtype == float
    assert np.isfinite(trace).all()
    np.testing.assert_array_equal(trace, simulate(n_samples, name, random_state=0))


@pytest.mark.parametrize(
    ("name", "mean"),
    [
        ("on_off", (10**1.5 + 10**0.8 + 10**0.3) / 5),
        ("slow_on_off", 1 + 9 * 0.4),
        ("wifi", 1 + 200 / 102.4 + 6 / 46 * (10**0.8 + 10**1.5 + 10**2.2) / 3 * 1.112),
        ("whole_db", 10**0.5 + 1 + 10**-0.3),
    ],
)
def test_interference_mean_matches_theory(name, mean):
    assert make_harsh_interference(N_SAMPLES, name, random_state=0).mean() == pytest.approx(
        mean, rel=0.15
    )


def test_pareto_distribution():
    power = make_harsh_interference(N_SAMPLES, "pareto", random_state=0)
    assert stats.kstest(power, stats.lomax(1.5).cdf).pvalue > 0.01


def test_log_normal_std_and_autocorrelation():
    level_db = 10 * np.log10(make_harsh_interference(N_SAMPLES, "log_normal", random_state=0))
    assert level_db.std() == pytest.approx(8, rel=0.03)
    assert np.corrcoef(level_db[50:], level_db[:-50])[0, 1] == pytest.approx(1 / np.e, abs=0.03)


def test_swinging_fade_rate_follows_doppler():
    fades = np.diff(make_level_db(N_SAMPLES, "swinging", random_state=0) < -8, prepend=False)
    first, second = fades.reshape(-1, 2, 30_000).sum(axis=(0, 2))
    sine = np.sin(np.linspace(0, np.pi, 1000))
    assert first / second == pytest.approx(np.mean(2**sine) / np.mean(2**-sine), rel=0.15)


def test_factory_burst_statistics():
    quiet, bursty = (
        make_sinr_db(N_SAMPLES, name, random_state=0) for name in ("quiet_factory", "factory")
    )
    loss_db = quiet - bursty
    in_burst = loss_db > 0
    assert np.mean(10 ** (quiet / 10)) == pytest.approx(10**1.5, rel=0.03)
    assert in_burst.mean() == pytest.approx(0.1, rel=0.1)
    assert 2 * in_burst.sum() / np.diff(in_burst).sum() == pytest.approx(10, rel=0.1)
    assert np.median(loss_db[in_burst]) == pytest.approx(10 * np.log10(11), abs=0.2)


def test_unknown_channel_error_lists_choices():
    with pytest.raises(ValueError, match="channel must be one of 'rounded', 'factory'"):
        make_sinr_db(10, "office")
