import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import i0, j0
from scipy.stats import ncx2

from sksurvurc.datasets import iter_fading, make_fading


@pytest.mark.parametrize("doppler", [4, 37, 200])
def test_autocorrelation_matches_j0(doppler):
    gain = make_fading(4_000_000, doppler=doppler, sample_rate=1000, output="gain", random_state=0)
    lags = np.unique(np.linspace(0, 5000 / doppler, 25).astype(int))
    measured = [np.vdot(gain[: len(gain) - lag], gain[lag:]) / len(gain) for lag in lags]
    assert_allclose(measured, j0(2 * np.pi * doppler * lags / 1000), atol=0.025)


@pytest.mark.parametrize("k", [0, 4])
@pytest.mark.parametrize("threshold_db", [-8, 0])
def test_crossing_rate_and_fade_duration_match_rice(k, threshold_db):
    level = make_fading(6_000_000, doppler=10, sample_rate=1000, k_factor=k, random_state=1)
    rho = 10 ** (threshold_db / 20)
    bessel = i0(2 * rho * np.sqrt(k * (k + 1)))
    rate = np.sqrt(2 * np.pi * (k + 1)) * 10 * rho * np.exp(-k - (k + 1) * rho**2) * bessel
    outage = ncx2.cdf(2 * (k + 1) * rho**2, 2, 2 * k)
    faded = level < threshold_db
    n_fades = np.count_nonzero(faded[1:] & ~faded[:-1])
    assert n_fades / 6000 == pytest.approx(rate, rel=0.03)
    assert faded.sum() / 1000 / n_fades == pytest.approx(outage / rate, rel=0.03)


def test_chunk_boundaries_are_continuous():
    gain = make_fading(1_500_000, doppler=20, sample_rate=4000, output="gain", random_state=0)
    # The third difference of a band-limited signal is about (2 pi f)**3 = 3e-5 of it.
    assert np.abs(np.diff(gain, 3)).max() < 2e-4


def test_noise_does_not_change_fading():
    options = {"output": "gain", "random_state": 0}
    noise = make_fading(100_000, noise_db=-40, **options) - make_fading(100_000, **options)
    assert np.mean(np.abs(noise) ** 2) == pytest.approx(1e-4, rel=0.02)


def test_output_formats_are_consistent():
    gain, power, db = (
        make_fading(999, output=output, random_state=3) for output in ("gain", "power", "db")
    )
    assert_allclose(np.abs(gain) ** 2, power)
    assert_allclose(10 * np.log10(power), db)


@pytest.mark.parametrize("make_seed", [int, np.random.default_rng, np.random.RandomState])
def test_seeded_trace_independent_of_length(make_seed):
    long_trace = np.concatenate(list(iter_fading(100_000, random_state=make_seed(5))))
    assert_array_equal(make_fading(40_000, random_state=make_seed(5)), long_trace[:40_000])
    assert not np.allclose(make_fading(100, random_state=make_seed(6)), long_trace[:100])


def test_working_memory_is_constant():
    tracemalloc.start()
    level = make_fading(10_000_000, random_state=0)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak - level.nbytes < 10e6


@pytest.mark.parametrize(
    "options",
    [{"doppler": 0}, {"doppler": 1e-9}, {"k_factor": -3}, {"output": "dB"}, {"n_samples": 1e3}],
)
def test_iter_fading_invalid_params_raise_eagerly(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        iter_fading(**{"n_samples": 10, **options})
