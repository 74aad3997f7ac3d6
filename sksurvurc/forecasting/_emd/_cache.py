"""A process-wide cache of decompositions, keyed by a hash of each window.

A search clones the forecaster for every candidate and fold, and copies the rows. Sharing the work
therefore requires a cache outside the estimators, with one key per row.
"""

from collections.abc import Callable
from functools import lru_cache
from itertools import islice
from threading import Lock

import numpy as np
from numpy.typing import NDArray

from sksurvurc._checks import Float64Array
from sksurvurc.forecasting._base import Windows

_KEY_BYTES = 160
_MAX_CACHES = 32

_CACHES: dict[tuple[str, int], DecompositionCache] = {}
_LOCK = Lock()


class DecompositionCache:
    """The latest samples of each component, for many windows.

    When full, it first drops lags that were never requested, and then evicts its oldest entries.
    """

    def __init__(self, n_components: int, n_lags: int, max_bytes: int) -> None:
        self.max_bytes = max_bytes
        self.max_requested_lags = 0
        self.values = np.empty((1, n_components, n_lags))
        self.index_by_key: dict[bytes, int] = {}

    @property
    def n_lags(self) -> int:
        return self.values.shape[2]

    @property
    def used_bytes(self) -> int:
        return len(self.index_by_key) * _count_row_bytes(*self.values.shape[1:])

    def can_hold(self, n_rows: int, n_lags: int, max_bytes: int) -> bool:
        required_bytes = n_rows * _count_row_bytes(self.values.shape[1], self.max_requested_lags)
        return n_lags <= self.n_lags and required_bytes <= max_bytes == self.max_bytes

    def fetch_components(
        self, windows: Windows, n_lags: int, sift: Callable[[Windows, int], Float64Array]
    ) -> Float64Array:
        """Return the windows' components, calling ``sift(rows, n_lags)`` only for cache misses."""
        keys = _hash_windows(windows)
        with _LOCK:
            indices = np.array([self.index_by_key.get(key, -1) for key in keys])
            components = self.values[indices.clip(0), :, -n_lags:]
        missing = np.flatnonzero(indices < 0)
        if missing.size:
            sifted = sift(
                windows if len(missing) == len(windows) else windows[missing], self.n_lags
            )
            components[missing] = sifted[:, :, -n_lags:]
            with _LOCK:
                self._insert_entries(
                    {keys[row]: i for i, row in enumerate(missing.tolist())}, sifted
                )
                self._evict_other_caches()
        return components

    def _insert_entries(self, row_by_key: dict[bytes, int], sifted: Float64Array) -> None:
        keys = [key for key in row_by_key if key not in self.index_by_key]
        self._ensure_capacity(len(self.index_by_key) + len(keys))
        try:
            indices = list(range(len(self.index_by_key), len(self.values))[: len(keys)])
            indices += map(
                self.index_by_key.pop, list(islice(self.index_by_key, len(keys) - len(indices)))
            )
            self.values[indices] = sifted[[row_by_key[key] for key in keys], :, -self.n_lags :]
            self.index_by_key.update(zip(keys, indices, strict=True))
        except BaseException:
            # After an interrupt, the entry count would no longer identify the free indices.
            self.index_by_key.clear()
            raise

    def _ensure_capacity(self, n_rows: int) -> None:
        n_allocated, n_components, n_lags = self.values.shape
        while (
            n_rows * _count_row_bytes(n_components, n_lags) > self.max_bytes
            and n_lags > self.max_requested_lags
        ):
            n_lags = max(n_lags // 2, self.max_requested_lags)
        capacity = self.max_bytes // _count_row_bytes(n_components, n_lags)
        if n_allocated < min(n_rows, capacity):
            # Over-allocate: pages are committed only when written, and reallocation copies.
            values = np.empty((min(16 * n_rows, capacity), n_components, n_lags))
            values[: len(self.index_by_key)] = self.values[: len(self.index_by_key), :, -n_lags:]
            self.values = values

    def _evict_other_caches(self) -> None:
        excess_bytes = sum(cache.used_bytes for cache in _CACHES.values()) - self.max_bytes
        for cache_key, cache in list(_CACHES.items()):
            if cache is not self and (excess_bytes > 0 or len(_CACHES) > _MAX_CACHES):
                excess_bytes -= _CACHES.pop(cache_key).used_bytes


def get_cache(
    params_hash: str, shape: tuple[int, int], n_components: int, n_lags: int, max_bytes: int
) -> DecompositionCache | None:
    """Return a cache of at least `n_lags` lags, or None if windows of `shape` exceed `max_bytes`.

    A new cache stores additional lags in up to half of `max_bytes`, because the next candidate of
    a search may request more.
    """
    n_rows, window = shape
    if n_rows * _count_row_bytes(n_components, n_lags) > max_bytes:
        return None
    with _LOCK:
        cache = _CACHES.pop((params_hash, window), None)
        if cache is None or not cache.can_hold(n_rows, n_lags, max_bytes):
            max_lags = (max_bytes // (2 * n_rows) - _KEY_BYTES) // (8 * n_components)
            cache = DecompositionCache(n_components, min(max(max_lags, n_lags), window), max_bytes)
        cache.max_requested_lags = max(cache.max_requested_lags, n_lags)
        _CACHES[params_hash, window] = cache
    return cache


def _count_row_bytes(n_components: int, n_lags: int) -> int:
    return 8 * n_components * n_lags + _KEY_BYTES


def _hash_windows(windows: Windows) -> list[bytes]:
    """Return multilinear hashes, whose collision probability is below 2**-64."""
    words = np.ascontiguousarray(windows, np.float64).view(np.uint32)
    sums = np.einsum("ij,kj->ik", words, _generate_hash_multipliers(words.shape[1]), order="C")
    return sums.view("V16").ravel().tolist()


@lru_cache(maxsize=8)
def _generate_hash_multipliers(n_words: int) -> NDArray[np.uint64]:
    return np.random.default_rng(0).integers(2**64, size=(2, n_words), dtype=np.uint64)
