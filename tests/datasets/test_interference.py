import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import j0

from sksurvurc.datasets import iter_interference, make_interference

POWERS = 10 ** (np.array([5, 3, 0, -2, -5]) / 10)
LAGS = np.array([0, 1, 3, 8, 20, 50, 120])


@pytest.mark.parametrize(
    ("scenario", "gain_correlation", "jitter_db"),
    [
        ("independent", LAGS == 0, 0),
        ("fast", j0(2 * np.pi * 0.05 * LAGS), 0.5),
        ("smooth", np.maximum(1 - LAGS / 100, 0), 0),
    ],
)
def test_mean_and_autocovariance_match_theory(scenario, gain_correlation, jitter_db):
    power = make_interference(3_000_000, scenario, random_state=0)
    jitter_variance = (jitter_db * np.log(10) / 10) ** 2
    mean = POWERS.sum() * np.exp(jitter_variance / 2)
    product = POWERS.sum() ** 2 + (POWERS**2).sum() * gain_correlation**2
    covariance = product * np.exp(jitter_variance * (1 + (LAGS == 0))) - mean**2
    centred = power - power.mean()
    measured = [centred[: len(power) - lag] @ centred[lag:] / len(power) for lag in LAGS]
    assert power.mean() == pytest.approx(mean, rel=0.01)
    assert_allclose(measured, covariance, atol=0.35)


@pytest.mark.parametrize("scenario", ["independent", "fast", "smooth", "nonstationary"])
def test_seeded_trace_independent_of_length(scenario):
    chunks = list(iter_interference(200_000, scenario, random_state=2))
    assert max(map(len, chunks)) <= 2**15
    short_trace = make_interference(70_000, scenario, random_state=2)
    assert_array_equal(short_trace, np.concatenate(chunks)[:70_000])


@pytest.mark.parametrize("options", [{"scenario": "slow"}, {"interferers_db": []}])
def test_invalid_params_raise(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        make_interference(10, **options)


def test_nonstationary_bursts_switching_and_doppler_drift():
    power = make_interference(1_000_000, "nonstationary", interferers_db=[0], random_state=0)
    frames = power.reshape(-1, 50)
    in_burst = frames.min(axis=0) > 0
    assert in_burst.sum() == 5
    assert frames[:, in_burst].mean() - frames[:, ~in_burst].mean() == pytest.approx(1, abs=0.03)
    is_on = frames[:, ~in_burst].all(axis=1)
    assert is_on.mean() == pytest.approx(2 / 3, abs=0.05)
    assert np.count_nonzero(np.diff(is_on)) == pytest.approx(2 * len(power) / 3000, rel=0.15)
    assert frames[is_on][:, ~in_burst].mean() == pytest.approx(1, abs=0.05)

    # Five slots apart, the powers' correlation is near J0(2 pi doppler 5) ** 2.
    without_bursts = np.where(in_burst, np.nan, frames).reshape(-1, 1000)
    blocks = (np.ma.masked_invalid(block) for block in without_bursts if block.all())
    correlations = [np.ma.corrcoef(block[5:], block[:-5])[0, 1] for block in blocks]
    assert np.quantile(correlations, 0.1) < 0.1
    assert np.quantile(correlations, 0.9) > 0.9
