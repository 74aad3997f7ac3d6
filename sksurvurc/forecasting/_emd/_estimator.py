"""A forecaster with one model per component of a causal empirical mode decomposition."""

from collections.abc import Sequence
from contextlib import suppress
from copy import deepcopy
from numbers import Integral
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import clone
from sklearn.utils import Tags, get_tags
from sklearn.utils.metaestimators import available_if

from sksurvurc._checks import (
    Float64Array,
    RandomStateLike,
    check_choice,
    check_count,
    check_non_negative,
    create_generator,
    to_scalar,
)
from sksurvurc._warnings import preserve_warning_filters
from sksurvurc._workers import map_on_threads
from sksurvurc.decomposition import EMDTransformer
from sksurvurc.forecasting._base import (
    UpdatingForecaster,
    Windows,
    compute_scale,
    iter_window_batches,
)
from sksurvurc.forecasting._emd._component_model import (
    ComponentModel,
    count_input_lags,
    make_seeded_forecaster,
    needs_rescaling,
)
from sksurvurc.forecasting._emd._components import ComponentExtractor
from sksurvurc.forecasting._emd._correction import MIN_ROWS, Correction, fit_correction
from sksurvurc.forecasting._emd._list_params import ListParamsMixin, is_list
from sksurvurc.forecasting._sktime._regressor import SktimeRegressor
from sksurvurc.forecasting._template import can_update, make_forecaster

_HELD_OUT_FRACTION = 0.3
_MAX_TRAINING_BYTES = 256_000_000
_MAX_CACHED_ROWS = 500_000


class EMDForecaster(UpdatingForecaster, ListParamsMixin):
    """One model per intrinsic mode function (IMF) and one for the residue of each window.

    Every window is decomposed separately. A component's training target is its last sample after
    the window is shifted by one step. The models are thus trained and used on the same
    end-of-window decompositions, and a forecast never depends on samples after its window.

    Parameters
    ----------
    base : regressor, or a list of ``n_imfs + 1`` of them, optional
        Any scikit-learn regressor, Pipeline or sktime forecaster, or its class. By default
        ``ARIMA()``. A list runs from the fastest IMF to the residue, and a search addresses its
        entries as ``base__0__order``.
    n_imfs : int, default=4
    n_sifts : int, optional
        As in ``EMDTransformer``.
    combine : {"stack", "sum"}, default="stack"
        - "stack": the base's own forecast from the raw window, plus a linear correction from
          the components' forecasts. The correction is fitted to the last 30% of the rows, and
          is dropped unless its cross-validated gain is significant. If `base` is a list, its
          first entry makes the raw forecast.
        - "sum": the paper's plain sum of the components' forecasts.
    n_lags : int, or a list of ``n_imfs + 1`` of them, optional
        Number of latest samples passed to each component's model. By default, all it can use.
    decomposer : {"eemd", "ceemdan"}, or an EEMD or CEEMDAN from EMD-signal, optional
        As in ``EMDTransformer``.
    rescale : bool, default=True
        If a base from another library depends on the unit, divide its inputs and targets by the
        targets' standard deviation, unless that raises its training error by 5% in a trial on the
        latest 1,000 rows. False always passes the values as they are.
    max_rows : int, optional
        The components' models learn from this many of the latest rows. By default, as many as
        fit in 256 MB, at 8 bytes for each component and lag.
    cache_size : float, default=400
        Megabytes of decompositions cached per process, so that searches and refits sift each
        window once. Zero disables the cache, as does a fit to more than 500,000 rows.
    random_state : int, Generator or RandomState, optional
        Seeds the decomposer, and each base whose own `random_state` is None.
    n_jobs : int, optional
        Threads for the decomposition and for the fits.

    Attributes
    ----------
    estimators_ : list of n_imfs + 1 regressors
        Fastest IMF first, residue last.
    units_ : ndarray of shape (n_imfs + 1,)
        The divisor of each model's inputs and targets.
    decomposer_ : EMDTransformer
    base_ : regressor or None
        The base, fitted to the raw windows. None for "sum". If it was rescaled, a wrapper with
        ``predict``, ``estimator`` and ``unit``.
    correction_ : Correction or None
        None for "sum", and where EMD did not help. In that case ``predict`` does not sift.

    Examples
    --------
    >>> from sksurvurc.datasets import make_interference
    >>> from sksurvurc.traces import make_windows
    >>> X, y = make_windows(make_interference(3000, "fast", random_state=0), window=64)
    >>> model = EMDForecaster(n_imfs=3).fit(X[:2000], y[:2000])
    >>> model.predict_components(X[:5]).shape, model.score(X[2000:], y[2000:]) > 0.7
    ((5, 4), True)
    """

    def __init__(
        self,
        base: Any = None,
        n_imfs: int = 4,
        n_sifts: int | None = None,
        *,
        combine: str = "stack",
        n_lags: int | Sequence[int | None] | None = None,
        decomposer: Any = None,
        rescale: bool = True,
        max_rows: int | None = None,
        cache_size: float = 400,
        random_state: RandomStateLike = None,
        n_jobs: int | None = None,
    ) -> None:
        self.base = base
        self.n_imfs = n_imfs
        self.n_sifts = n_sifts
        self.combine = combine
        self.n_lags = n_lags
        self.decomposer = decomposer
        self.rescale = rescale
        self.max_rows = max_rows
        self.cache_size = cache_size
        self.random_state = random_state
        self.n_jobs = n_jobs

    def predict_components(self, X: ArrayLike) -> Float64Array:
        """Return each component's forecast, of shape (n_rows, n_imfs + 1), fastest first.

        With ``combine="sum"`` they add up to ``predict(X)``.
        """
        return self._forecast_components(self._check_windows(X))

    def _can_update_bases(self) -> bool:
        return all(map(can_update, self._make_bases()))

    @available_if(_can_update_bases)
    def partial_fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Pass further rows to the ``partial_fit`` of each model that the forecast uses.

        The correction is not updated.
        """
        return super().partial_fit(X, y)

    @preserve_warning_filters()
    def _fit(self, windows: Windows, targets: Float64Array) -> None:
        check_choice(self.combine, "combine", ("stack", "sum"))
        seed = self.random_state
        if not (seed is None or isinstance(seed, Integral)):
            seed = int(create_generator(seed).integers(2**32))
        bases, rescales = self._prepare_bases(windows, targets, seed)
        requested_lags = zip(
            bases, self._broadcast_to_components(self.n_lags, "n_lags"), strict=True
        )
        lags = [count_input_lags(base, n_lags, windows.shape[1]) for base, n_lags in requested_lags]
        self._prepare_components(windows, lags, seed)

        n_held_out = int(_HELD_OUT_FRACTION * len(windows))
        fits_correction = self.combine == "stack" and n_held_out >= MIN_ROWS
        split = len(windows) - n_held_out * fits_correction
        max_rows = max(_MAX_TRAINING_BYTES // (8 * sum(lags)), 1)
        if self.max_rows is not None:
            max_rows = check_count(self.max_rows, "max_rows")
        recent = slice(max(split - max_rows, 0), split)
        inputs, component_targets = self._extractor.build_training_data(
            windows[recent], targets[recent]
        )

        def fit_model(k: int, rows: Windows, target: Float64Array, name: str) -> ComponentModel:
            # A component that is all zero in training has no scale of its own.
            unit = compute_scale(target if target.any() else targets) if rescales[k] else 1.0
            try:
                return ComponentModel(bases[k], unit).fit(rows, target)
            except ValueError as error:
                error.add_note(f"EMDForecaster was fitting its base to {name}.")
                raise

        tasks = [
            (k, inputs.pop(0), component_targets[k], f"component {k}") for k in range(len(bases))
        ]
        if self.combine == "stack":
            tasks.append((0, windows, targets, "the raw windows"))
        if fits_correction:
            tasks.append((0, windows[:split], targets[:split], "the raw windows"))
        models = map_on_threads(lambda task: fit_model(*task), tasks, self.n_jobs)
        del tasks

        self._component_models = models[: len(bases)]
        raw_models = models[len(bases) :]
        self._raw_model = raw_models[0] if raw_models else None
        self.estimators_ = [model.estimator for model in self._component_models]
        self.units_ = np.array([model.unit for model in self._component_models])
        self.base_ = raw_models[0].estimator if raw_models and not rescales[0] else self._raw_model
        self.correction_: Correction | None = None
        if fits_correction:
            held_out = windows[split:]
            self.correction_ = fit_correction(
                raw_models[1].predict(held_out),
                self._forecast_components(held_out),
                targets[split:],
            )

    def _prepare_bases(
        self, windows: Windows, targets: Float64Array, seed: RandomStateLike
    ) -> tuple[list[Any], list[bool]]:
        """Return each component's unfitted base, and whether its data must be rescaled."""
        templates = self._broadcast_to_components(self.base, "base")
        bases = {id(template): make_seeded_forecaster(template, seed) for template in templates}
        for base in bases.values():
            if isinstance(base, SktimeRegressor):
                # Its horizon can be validated only against the raw rows.
                clone(base).fit(windows, targets)
        rescales = {
            key: self.rescale and needs_rescaling(base, windows, targets)
            for key, base in bases.items()
        }
        return [bases[id(template)] for template in templates], [
            rescales[id(template)] for template in templates
        ]

    def _prepare_components(self, windows: Windows, lags: list[int], seed: RandomStateLike) -> None:
        megabytes = to_scalar(check_non_negative(self.cache_size, "cache_size"), "cache_size")
        self.decomposer_ = EMDTransformer(
            self.n_imfs,
            self.n_sifts,
            n_lags=max(lags),
            decomposer=deepcopy(self.decomposer),
            random_state=None if self.decomposer is None else seed,
            n_jobs=self.n_jobs,
        )
        self.decomposer_.set_output(transform="default").fit(windows[:1])
        # Above _MAX_CACHED_ROWS, the training rows plus a full cache would exceed 1 GB.
        cache_bytes = int(1e6 * megabytes) if len(windows) <= _MAX_CACHED_ROWS else 0
        self._extractor = ComponentExtractor(self.decomposer_, lags, cache_bytes)

    def _update(self, windows: Windows, targets: Float64Array) -> None:
        for rows in iter_window_batches(windows):
            if self._raw_model:
                self._raw_model.partial_fit(windows[rows], targets[rows])
            if self._raw_model is None or self.correction_ is not None:
                inputs, component_targets = self._extractor.build_training_data(
                    windows[rows], targets[rows]
                )
                for model, component, target in zip(
                    self._component_models, inputs, component_targets, strict=True
                ):
                    model.partial_fit(component, target)

    def _predict(self, windows: Windows) -> Float64Array:
        if self._raw_model is None:
            return self._forecast_components(windows).sum(axis=1)
        base_forecast = self._raw_model.predict(windows)
        if self.correction_ is None:
            return base_forecast
        return self.correction_.apply(base_forecast, self._forecast_components(windows))

    def _forecast_components(self, windows: Windows) -> Float64Array:
        forecasts = np.empty((len(windows), len(self._component_models)))
        for rows, components in self._extractor.iter_batches(windows):
            for k, model in enumerate(self._component_models):
                forecasts[rows, k] = model.predict(components[k])
        return forecasts

    def _broadcast_to_components(self, value: Any, name: str) -> list[Any]:
        n_components = check_count(self.n_imfs, "n_imfs") + 1
        if not (is_list(value) or isinstance(value, np.ndarray)):
            return [value] * n_components
        if len(value) != n_components:
            raise ValueError(
                f"{name} lists {len(value)} entries, but n_imfs={self.n_imfs} needs "
                f"{n_components}: one for each IMF, and one for the residue."
            )
        return list(value)

    def _make_bases(self) -> list[Any]:
        """Return the bases, or an empty list if `base` is invalid, for which ``fit`` raises."""
        with suppress(TypeError, ValueError):
            return list(map(make_forecaster, self.base if is_list(self.base) else [self.base]))
        return []

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        base_tags = (get_tags(base).regressor_tags for base in self._make_bases())
        tags.regressor_tags.poor_score = any(
            base_tag and base_tag.poor_score for base_tag in base_tags
        )
        return tags
