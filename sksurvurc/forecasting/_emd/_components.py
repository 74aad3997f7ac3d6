"""The end-of-window components that are the inputs and targets of ``EMDForecaster``'s models."""

from collections.abc import Iterator
from copy import copy

import joblib
import numpy as np

from sksurvurc._checks import Float64Array
from sksurvurc.decomposition import EMDTransformer
from sksurvurc.forecasting._base import Windows, iter_window_batches
from sksurvurc.forecasting._emd._cache import DecompositionCache, get_cache


class ComponentExtractor:
    """Decomposes windows in batches, and keeps the latest ``lags[k]`` samples of component k."""

    def __init__(self, decomposer: EMDTransformer, lags: list[int], cache_bytes: int) -> None:
        self.decomposer = decomposer
        self.lags = lags
        self.cache_bytes = cache_bytes
        # n_lags and n_jobs do not affect the component values.
        self.params_hash = joblib.hash(decomposer.get_params() | {"n_lags": None, "n_jobs": None})

    def iter_batches(self, windows: Windows) -> Iterator[tuple[slice, list[Float64Array]]]:
        """Yield each batch's rows, and an array of windows for each component."""
        # A single row is a streaming step: skip validation, and the cache, which would never hit.
        is_single_row = len(windows) == 1
        cache = None if is_single_row else self._get_cache(windows)
        for rows in iter_window_batches(windows):
            if is_single_row:
                components = self.decomposer._decompose_rows(windows, max(self.lags))
            else:
                components = self._decompose(windows[rows], cache)
            yield rows, [components[:, k, -n_lags:] for k, n_lags in enumerate(self.lags)]

    def build_training_data(
        self, windows: Windows, targets: Float64Array
    ) -> tuple[list[Float64Array], Float64Array]:
        """Return each component's input windows and training targets.

        A component's target is its last sample after the window is shifted to include `targets`.
        """
        inputs = [np.empty((len(windows), n_lags)) for n_lags in self.lags]
        for rows, components in self.iter_batches(windows):
            for component_inputs, component in zip(inputs, components, strict=True):
                component_inputs[rows] = component
        component_targets = np.roll(
            [component_inputs[:, -1] for component_inputs in inputs], -1, axis=1
        )
        cache = self._get_cache(windows)
        for rows in iter_window_batches(windows):
            shifted = np.column_stack([windows[rows, 1:], targets[rows]])
            # Where the shifted window equals the next row, that row's decomposition is reused.
            next_rows = np.arange(rows.start + 1, rows.stop + 1) % len(windows)
            needs_decomposition = (shifted != windows[next_rows]).any(axis=1)
            if needs_decomposition.any():
                component_targets[:, rows][:, needs_decomposition] = self._decompose(
                    shifted[needs_decomposition], cache
                )[:, :, -1].T
        return inputs, component_targets

    def _get_cache(self, windows: Windows) -> DecompositionCache | None:
        shape = len(windows), windows.shape[1]
        return get_cache(self.params_hash, shape, len(self.lags), max(self.lags), self.cache_bytes)

    def _decompose(self, windows: Windows, cache: DecompositionCache | None) -> Float64Array:
        n_lags = max(self.lags)
        return (
            cache.fetch_components(windows, n_lags, self._sift)
            if cache
            else self._sift(windows, n_lags)
        )

    def _sift(self, windows: Windows, n_lags: int) -> Float64Array:
        decomposer = copy(self.decomposer)
        decomposer.n_lags = n_lags
        return decomposer.transform(windows).reshape(len(windows), len(self.lags), -1)
