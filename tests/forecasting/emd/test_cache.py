import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from PyEMD import EEMD
from sklearn.model_selection import GridSearchCV, KFold, TimeSeriesSplit

from sksurvurc import ARIMA, EMDForecaster, EMDTransformer
from sksurvurc.datasets import make_interference
from sksurvurc.decomposition import FastSift
from sksurvurc.forecasting._emd import _cache
from sksurvurc.traces import make_windows

X, Y = make_windows(make_interference(1500, random_state=0), 32)


@pytest.fixture
def sifted_windows(monkeypatch):
    """The windows that get decomposed, starting from an empty cache."""
    rows = []
    transform = EMDTransformer.transform

    def record_transform(self, windows):
        rows.extend(row.tobytes() for row in windows)
        return transform(self, windows)

    monkeypatch.setattr(_cache, "_CACHES", {})
    monkeypatch.setattr(EMDTransformer, "transform", record_transform)
    return rows


@pytest.mark.parametrize("combine", ["stack", "sum"])
@pytest.mark.parametrize("cv", [TimeSeriesSplit(3), KFold(2)])
def test_search_decomposes_each_window_once(sifted_windows, cv, combine):
    grid = {"base__order": [(2, 0, 0), (20, 0, 0), (1, 0, 1)]}
    cached = GridSearchCV(EMDForecaster(combine=combine), grid, cv=cv).fit(X, Y)
    assert len(X) <= len(sifted_windows) == len(set(sifted_windows))
    uncached = GridSearchCV(EMDForecaster(combine=combine, cache_size=0), grid, cv=cv).fit(X, Y)
    assert len(sifted_windows) > 5 * len(X)
    assert_array_equal(*(search.cv_results_["mean_test_score"] for search in (cached, uncached)))


def test_small_cache_drops_lags_before_windows(sifted_windows):
    grid = {"base__order": [(1, 0, 0), (4, 0, 0)]}
    GridSearchCV(EMDForecaster(cache_size=1), grid, cv=TimeSeriesSplit(5)).fit(X, Y)
    assert len(sifted_windows) == len(set(sifted_windows))


@pytest.mark.parametrize(
    "params", [{"n_sifts": 2}, {"n_imfs": 1}, {"decomposer": "eemd"}, {"random_state": 1}]
)
def test_cache_key_includes_decomposition_params(params):
    model = EMDForecaster(ARIMA((1, 0, 0)), combine="sum")
    model.set_params(decomposer="eemd" if "random_state" in params else None)
    first = model.fit(X[:20], Y[:20]).predict(X[:20])
    second = model.set_params(**params).fit(X[:20], Y[:20]).predict(X[:20])
    assert not np.allclose(first, second)
    assert_array_equal(second, model.set_params(cache_size=0).fit(X[:20], Y[:20]).predict(X[:20]))


REQUEST = st.tuples(
    st.sampled_from("ab"), st.integers(0, 90), st.integers(1, 40), st.integers(1, 8)
)


@given(st.lists(REQUEST, min_size=5, max_size=40))
def test_random_requests_return_correct_rows_within_capacity(requests):
    # Integers differ in few bits, and these rows repeat.
    windows = make_windows(np.random.default_rng(0).integers(-95, -93, 140), 8)[0]
    _cache._CACHES.clear()
    for params_hash, start, n_rows, n_lags in requests:
        rows = windows[start : start + n_rows]
        factors = np.array([[1], [ord(params_hash)]])
        cache = _cache.get_cache(params_hash, rows.shape, 2, n_lags, 8000)
        if cache is None:
            assert len(rows) * (16 * n_lags + 160) > 8000
            continue

        def sift(batch, n_output_lags, factors=factors):
            return batch[:, None, -n_output_lags:] * factors

        assert_array_equal(cache.fetch_components(rows, n_lags, sift), sift(rows, n_lags))
        assert sum(cache.used_bytes for cache in _cache._CACHES.values()) <= 8000


def test_cache_key_ignores_seed_without_ensemble(sifted_windows):
    for seed in range(3):
        EMDForecaster(random_state=seed).fit(X[:50], Y[:50])
    assert len(sifted_windows) == 51


def test_fitted_model_independent_of_decomposer_argument():
    ensemble = EEMD(2, ext_EMD=FastSift())
    model = EMDForecaster(combine="sum", decomposer=ensemble, cache_size=0).fit(X[:20], Y[:20])
    before = model.predict(X[:3])
    ensemble.noise_width = 1
    assert_array_equal(model.predict(X[:3]), before)
