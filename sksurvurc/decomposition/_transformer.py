"""Empirical mode decomposition of each row, as a transformer."""

from copy import deepcopy
from typing import Any, Self

import numpy as np
from joblib import Parallel, delayed
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from sksurvurc._batches import iter_row_batches
from sksurvurc._checks import Float64Array, RandomStateLike, check_count, check_finite
from sksurvurc._workers import count_workers, map_on_threads
from sksurvurc.decomposition._ensemble import decompose_with_ensemble, make_ensemble


class EMDTransformer(TransformerMixin, BaseEstimator):
    """Split each row into intrinsic mode functions (IMFs), fastest first, and a residue.

    A sift subtracts the mean of two cubic envelopes, through the maxima and through the minima,
    which are mirrored at both ends. The components sum to the row, and scale with it. A row
    that holds fewer than `n_imfs` IMFs gets zeros for the rest.

    Parameters
    ----------
    n_imfs : int, default=4
    n_sifts : int, optional
        Sifts for each IMF. By default, sifting stops once the candidate crosses zero between
        all its extrema and the last sift removed under a fifth of its energy, or after 50.
    n_lags : int, optional
        ``transform`` keeps only this many of the latest samples of each component.
    decomposer : {"eemd", "ceemdan"}, or an EEMD or CEEMDAN from EMD-signal, optional
        Average over noisy copies of each standardised row. Needs the extra ``emd``. A name or a
        class takes EMD-signal's 100 trials, on this package's sift. An instance keeps its own
        settings and ignores `n_sifts`; give it ``ext_EMD=FastSift()`` for this package's sift.
    random_state : int, Generator or RandomState, optional
        Seeds the decomposer's noise, which is the same for every row. By default an instance
        keeps its own seed, and a name or a class takes 0.
    n_jobs : int, optional
        Number of threads, or of processes if `decomposer` is set. -1 uses every core.

    Examples
    --------
    >>> t = np.arange(200)
    >>> x = np.sin(t) + np.sin(t / 9)
    >>> components = EMDTransformer(n_imfs=2).decompose(x)
    >>> components.shape, np.allclose(components.sum(axis=0), x)
    ((3, 200), True)
    """

    def __init__(
        self,
        n_imfs: int = 4,
        n_sifts: int | None = None,
        *,
        n_lags: int | None = None,
        decomposer: Any = None,
        random_state: RandomStateLike = None,
        n_jobs: int | None = None,
    ) -> None:
        self.n_imfs = n_imfs
        self.n_sifts = n_sifts
        self.n_lags = n_lags
        self.decomposer = decomposer
        self.random_state = random_state
        self.n_jobs = n_jobs

    def fit(self, X: ArrayLike, y: Any = None) -> Self:
        """Validate the parameters and record the row length. The transformer is stateless."""
        self._check_parameters()
        self._make_ensemble()
        validate_data(self, X)
        return self

    def transform(self, X: ArrayLike) -> Float64Array:
        """Decompose each row from its own samples alone.

        Parameters
        ----------
        X : array-like of shape (n_rows, window)

        Returns
        -------
        ndarray of shape (n_rows, (n_imfs + 1) * min(window, n_lags))
            The components one after another; reshape to ``(n_rows, n_imfs + 1, -1)``.
        """
        self._check_parameters()
        rows = validate_data(self, X, reset=False)
        return self._decompose_rows(rows, self._count_output_lags(rows.shape[1])).reshape(
            len(rows), -1
        )

    def decompose(self, x: ArrayLike) -> Float64Array:
        """Decompose one whole series. This needs no fit.

        Every sample of a component depends on later samples of `x`, so never cut the result
        into windows for forecasting.

        Parameters
        ----------
        x : array-like of shape (n_samples,)

        Returns
        -------
        ndarray of shape (n_imfs + 1, n_samples)
        """
        self._check_parameters()
        series = check_finite(x, "x", "Decompose each contiguous segment separately.")
        if series.ndim != 1 or not series.size:
            raise ValueError(
                f"x must be one series of samples; got shape {series.shape}. "
                "Use transform for rows."
            )
        return self._decompose_rows(series[None], len(series))[0]

    def get_feature_names_out(self, input_features: Any = None) -> NDArray[np.object_]:
        """Return names such as ``imf1_lag3`` and ``residue_lag1``. Lag 1 is the latest sample."""
        check_is_fitted(self, "n_features_in_")
        components = [*(f"imf{k + 1}" for k in range(self.n_imfs)), "residue"]
        lags = range(self._count_output_lags(self.n_features_in_), 0, -1)
        return np.array([f"{name}_lag{lag}" for name in components for lag in lags], dtype=object)

    def _check_parameters(self) -> None:
        check_count(self.n_imfs, "n_imfs")
        for name in ("n_sifts", "n_lags"):
            if getattr(self, name) is not None:
                check_count(getattr(self, name), name)

    def _count_output_lags(self, window: int) -> int:
        return min(window, self.n_lags or window)

    def _make_ensemble(self) -> Any:
        if self.decomposer is None:
            return None
        # Without the copy, a Generator would produce different noise in each call.
        return make_ensemble(self.decomposer, self.n_sifts, deepcopy(self.random_state))

    def _decompose_rows(self, rows: NDArray[Any], n_lags: int) -> Float64Array:
        ensemble = self._make_ensemble()
        if ensemble is None:
            return self._sift_rows(rows, n_lags)
        chunks = np.array_split(rows, count_workers(self.n_jobs, len(rows)))
        jobs = (
            delayed(decompose_with_ensemble)(ensemble, chunk, self.n_imfs, n_lags)
            for chunk in chunks
        )
        return np.concatenate(Parallel(len(chunks))(jobs))

    def _sift_rows(self, rows: NDArray[Any], n_lags: int) -> Float64Array:
        # Numba is slow to import, and many users of the packages above this one never sift.
        from sksurvurc.decomposition._sift import decompose_rows

        out = np.empty((len(rows), self.n_imfs + 1, n_lags))

        def sift_batch(batch: slice) -> None:
            # The copy gives Numba one array type, and so one compilation, for every input.
            contiguous = np.array(rows[batch], dtype=np.float64, order="C")
            decompose_rows(contiguous, int(self.n_sifts or 0), out[batch])

        map_on_threads(sift_batch, list(iter_row_batches(*rows.shape)), self.n_jobs)
        return out

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.requires_fit = False
        return tags
