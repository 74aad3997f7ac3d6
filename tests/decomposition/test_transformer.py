import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from PyEMD import EMD
from scipy.ndimage import gaussian_filter1d

from sksurvurc import EMDTransformer
from sksurvurc.traces import make_windows


def simulate_integer_dbm(n_samples, seed=0):
    rng = np.random.default_rng(seed)
    return np.repeat(rng.integers(-99, -94, n_samples), rng.integers(1, 9, n_samples))[
        :n_samples
    ].astype(float)


@given(st.integers(0, 2**32), st.integers(8, 300), st.floats(0.3, 8), st.integers(1, 10))
def test_fixed_sifts_match_emd_signal(seed, n_samples, smoothness, n_sifts):
    x = gaussian_filter1d(np.random.default_rng(seed).normal(size=n_samples), smoothness)
    x = (x - x.mean()) / x.std()
    reference = EMD(FIXE=n_sifts)
    reference.emd(x, max_imf=4)
    imfs, residue = reference.get_imfs_and_residue()
    expected = np.vstack([imfs, np.zeros((4 - len(imfs), n_samples)), residue])
    assert_allclose(EMDTransformer(4, n_sifts).decompose(x), expected, rtol=0, atol=1e-8)


def test_decompose_separates_sinusoids_and_trend():
    t = np.arange(4000)
    expected = np.array([np.sin(t / 3), 2 * np.sin(t / 40), t / 500])
    components = EMDTransformer(n_imfs=2).decompose(expected.sum(axis=0))
    assert_allclose(components[:, 1000:-1000], expected[:, 1000:-1000], atol=0.05)


def test_default_stopping_satisfies_imf_condition():
    for imf in EMDTransformer().decompose(np.random.default_rng(0).normal(size=500))[:-1]:
        n_extrema = np.count_nonzero(np.diff(np.sign(np.diff(imf))))
        assert abs(n_extrema - np.count_nonzero(np.diff(np.sign(imf)))) <= 1


@given(st.lists(st.integers(-3, 3) | st.floats(-1e6, 1e6), min_size=1), st.integers(1, 6))
def test_components_have_fixed_count_and_sum_to_series(x, n_imfs):
    components = EMDTransformer(n_imfs).decompose(x)
    assert components.shape == (n_imfs + 1, len(x))
    assert_allclose(components.sum(axis=0), x, rtol=0, atol=1e-12 * np.abs(x).max() + 1e-300)


@pytest.mark.parametrize(
    "x", [[0, 2, 2, 0, 1, 0], np.tile([1, 1, 1, -1, -1, -1], 9), simulate_integer_dbm(300)]
)
def test_plateaus_count_as_extrema(x):
    components = EMDTransformer().decompose(x)
    assert np.ptp(components[0]) > 0.5
    assert_allclose(components.sum(axis=0), x, atol=1e-12)


@pytest.mark.parametrize(
    "x", [[3.5] * 50, [0] * 50, np.arange(50), [1], [1, 2], [1, 3, 2], [1, 3, 0, 2]]
)
def test_non_oscillating_series_is_residue(x):
    assert_array_equal(EMDTransformer(2).decompose(x), [np.zeros(len(x)), np.zeros(len(x)), x])


@pytest.mark.parametrize("unit", [1e-13, 3.7e9, 1e-200])
@pytest.mark.parametrize("n_sifts", [None, 10])
def test_components_scale_with_unit_on_plateaus(unit, n_sifts):
    X, _ = make_windows(10 ** (simulate_integer_dbm(600) / 10 + 9), window=64)
    transformer = EMDTransformer(n_sifts=n_sifts)
    assert_allclose(transformer.transform(X * unit) / unit, transformer.transform(X), atol=1e-9)


def test_input_containers_match_float64(container):
    x = np.random.default_rng(0).integers(-120, 120, 60)
    expected = EMDTransformer().decompose(x.astype(float))
    assert_array_equal(EMDTransformer().decompose(container(x)), expected)
    assert_array_equal(EMDTransformer().fit_transform(container(x[None])), expected.reshape(1, -1))


@pytest.mark.parametrize("n_jobs", [None, 2])
def test_transform_decomposes_rows_independently(n_jobs):
    X, _ = make_windows(np.random.default_rng(0).normal(size=1800), window=128)
    transformer = EMDTransformer(n_imfs=2, n_lags=3, n_jobs=n_jobs).fit(X)
    expected = [transformer.decompose(row)[:, -3:].ravel() for row in X]
    assert_array_equal(transformer.transform(X), expected)
    assert transformer.get_feature_names_out()[[0, -1]].tolist() == ["imf1_lag3", "residue_lag1"]


@pytest.mark.parametrize(
    ("options", "x", "message"),
    [
        ({}, [1, np.nan, 2], "row 1 is nan"),
        ({}, [], "one series"),
        ({}, [[1, 2, 3]], "one series"),
        ({"n_imfs": 0}, [1, 2], "n_imfs"),
        ({"n_sifts": 0}, [1, 2], "n_sifts"),
    ],
)
def test_invalid_input_raises(options, x, message):
    with pytest.raises(ValueError, match=message):
        EMDTransformer(**options).decompose(x)
