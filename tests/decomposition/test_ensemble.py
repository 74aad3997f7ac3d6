import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PyEMD import CEEMDAN, EEMD, EMD

from sksurvurc import EMDTransformer
from sksurvurc.datasets import make_interference
from sksurvurc.decomposition import FastSift

POWER = make_interference(128, random_state=0)
DECOMPOSERS = ["eemd", "CEEMDAN", EEMD(trials=2), CEEMDAN(trials=2)]


@pytest.mark.parametrize("ensemble_class", [EEMD, CEEMDAN])
def test_ensemble_instance_matches_emd_signal(ensemble_class):
    reference = ensemble_class(trials=3, parallel=False)
    reference.noise_seed(5)
    components = EMDTransformer(2, decomposer=reference).decompose(POWER)
    expected = reference((POWER - POWER.mean()) / POWER.std(), max_imf=2)[:2]
    assert_allclose(components[:2], expected * POWER.std(), atol=1e-9)


def test_fast_sift_matches_emd_signal_sift():
    actual, expected = (
        EMDTransformer(2, decomposer=EEMD(5, ext_EMD=sift), random_state=0).decompose(POWER)
        for sift in (FastSift(6), EMD(FIXE=6))
    )
    assert_allclose(actual, expected, atol=1e-7)


@pytest.mark.parametrize("decomposer", ["eemd", CEEMDAN])
def test_ensemble_separates_sinusoids(decomposer):
    fast = np.sin(np.arange(400) / 0.9)
    slow = np.sin(np.arange(400) / 30)
    components = EMDTransformer(2, decomposer=decomposer).decompose(fast + slow)
    assert np.corrcoef(components[:2].sum(axis=0), fast)[0, 1] > 0.95
    assert np.corrcoef(components[2], slow)[0, 1] > 0.95


@pytest.mark.parametrize("decomposer", DECOMPOSERS)
@pytest.mark.parametrize("series", [POWER, [0, 2, 2, 0, 1, 0], [-90, -90, -60, -60] * 8])
def test_components_sum_to_series_in_any_unit(decomposer, series):
    decompose = EMDTransformer(8, decomposer=decomposer, random_state=0).decompose
    components = decompose(series)
    assert components.shape == (9, len(series))
    assert_allclose(components.sum(axis=0), series, atol=1e-9)
    assert_allclose(decompose(np.multiply(series, 1e-13)) * 1e13, components, atol=1e-7)


@pytest.mark.parametrize("decomposer", DECOMPOSERS)
@pytest.mark.parametrize("series", [[0] * 20, [0.1] * 20, range(20), [4], [1, 3, 0, 2]])
def test_non_oscillating_series_is_residue(decomposer, series):
    components = EMDTransformer(decomposer=decomposer).decompose(series)
    assert not components[:-1].any()
    assert_array_equal(components[-1], series)


@pytest.mark.parametrize("decomposer", DECOMPOSERS)
def test_seeded_result_independent_of_row_order_and_n_jobs(decomposer):
    rows = POWER.reshape(4, 32)
    transformer = EMDTransformer(decomposer=decomposer, random_state=np.random.RandomState(1))
    serial = transformer.transform(rows)
    assert_array_equal(transformer.set_params(n_jobs=2).transform(rows[::-1]), serial[::-1])
    assert not np.allclose(transformer.set_params(random_state=2).transform(rows), serial)


@pytest.mark.parametrize("decomposer", ["vmd", EMD(), EEMD(trials=0)])
def test_invalid_decomposer_raises(decomposer):
    with pytest.raises(ValueError, match="decomposer"):
        EMDTransformer(decomposer=decomposer).fit([POWER])
