"""A recurrent network as a regressor on windows."""

import warnings
from collections.abc import Iterator
from copy import deepcopy
from math import ceil, sqrt

import numpy as np
from sklearn.utils import Tags

from sksurvurc._batches import iter_row_batches
from sksurvurc._checks import (
    Float64Array,
    RandomStateLike,
    check_count,
    check_elements,
    check_finite,
    check_positive,
    create_generator,
    to_scalar,
)
from sksurvurc._extras import require_extra
from sksurvurc.forecasting._arima._estimator import ARIMA
from sksurvurc.forecasting._base import UpdatingForecaster, Windows, compute_scale

_DEFAULT_WINDOW = 32
_MAX_ROWS_PER_EPOCH = 20_000
_UPDATE_BATCH_SIZE = 16
# The learning rate is reduced above _UPDATE_REFERENCE_UNITS, because the loss is then steeper.
_UPDATE_LEARNING_RATE = 1e-3
_UPDATE_REFERENCE_UNITS = 32
_UPDATE_HUBER_DELTA = 3.0


class LSTM(UpdatingForecaster):
    """A long short-term memory network, trained by Adam on the squared error.

    The network predicts the residual of an AR(1) model, which lets the forecast extrapolate to
    levels outside the training range. Needs the extra ``neural``.

    ``partial_fit`` takes one pass of small gradient steps over the new rows, and updates the AR(1)
    model and the scaling. It tracks drift, but learns far less from a row than ``fit`` does.

    Parameters
    ----------
    n_layers : int, default=1
    n_units : int, default=32
        In each layer.
    window : int, optional
        Number of latest samples that the network reads. By default 32, or all of a shorter row.
    max_epochs : int, default=100
        An epoch draws at most 20,000 rows.
    batch_size : int, default=128
    learning_rate : float, default=0.01
        Halved after every third epoch without a better validation error.
    validation_fraction : float, default=0.15
        This fraction of the latest rows, up to 20,000, is held out, and the weights with the
        lowest validation error are kept. Zero disables early stopping.
    patience : int, default=10
        Training stops after this many epochs without a better validation error.
    device : str, default="cpu"
        The torch device for training. The fitted network always predicts on the CPU.
    random_state : int, Generator or RandomState, optional
    verbose : bool, default=False
        Show a progress bar on standard error.

    Attributes
    ----------
    module_ : torch.nn.Module
        The trained network. ``predict`` runs a compiled pass over a copy of its weights.
    window_ : int
    n_epochs_ : int

    Examples
    --------
    >>> from sksurvurc.traces import make_windows
    >>> X, y = make_windows(np.sin(np.arange(1000)), window=4)
    >>> LSTM(max_epochs=10, random_state=0).fit(X, y).score(X, y) > 0.95
    True
    """

    def __init__(
        self,
        n_layers: int = 1,
        n_units: int = 32,
        window: int | None = None,
        *,
        max_epochs: int = 100,
        batch_size: int = 128,
        learning_rate: float = 0.01,
        validation_fraction: float = 0.15,
        patience: int = 10,
        device: str = "cpu",
        random_state: RandomStateLike = None,
        verbose: bool = False,
    ) -> None:
        self.n_layers = n_layers
        self.n_units = n_units
        self.window = window
        self.max_epochs = max_epochs
        self.batch_size = batch_size
        self.learning_rate = learning_rate
        self.validation_fraction = validation_fraction
        self.patience = patience
        self.device = device
        self.random_state = random_state
        self.verbose = verbose

    def lags_needed(self) -> int:
        """Return the number of latest samples that a forecast can use."""
        return _DEFAULT_WINDOW if self.window is None else check_count(self.window, "window")

    def _fit(self, windows: Windows, targets: Float64Array) -> None:
        require_extra("neural", type(self).__name__)
        import torch

        from sksurvurc._neural import train
        from sksurvurc.forecasting._lstm._network import LSTMNetwork

        for name in ("n_layers", "n_units", "max_epochs", "batch_size", "patience"):
            check_count(getattr(self, name), name)
        learning_rate = to_scalar(
            check_positive(self.learning_rate, "learning_rate"), "learning_rate"
        )
        n_training = self._count_training_rows(len(windows))
        self.window_ = min(self.lags_needed(), windows.shape[1])
        if self.window is not None and self.window > self.window_:
            message = f"Windows of {self.window_} samples are too short for window={self.window}"
            warnings.warn(f"{message}; using window={self.window_}.", stacklevel=3)
        lags = windows[:, -self.window_ :]

        self._linear_model = ARIMA((1, 0, 0)).fit(lags[:n_training], targets[:n_training])
        residuals = targets - self._linear_model.predict(lags)
        self._n_rows = len(lags)
        self._mean = targets.mean()
        self._scale = compute_scale(targets)
        # If the AR(1) residuals are only rounding error, the network's output is scaled to zero.
        is_exact = np.abs(residuals).max() <= 1e-9 * np.abs(targets).max()
        self._residual_scale = 0.0 if is_exact else compute_scale(residuals)
        rng = create_generator(self.random_state)
        n_sampled = min(n_training, _MAX_ROWS_PER_EPOCH)

        def iter_epoch_batches() -> Iterator[tuple[Float64Array, Float64Array]]:
            sampled = rng.choice(n_training, n_sampled, replace=False)
            for rows in np.array_split(sampled, ceil(n_sampled / self.batch_size)):
                yield self._standardize_batch(lags[rows], residuals[rows])

        held_out = self._standardize_batch(lags[n_training:], residuals[n_training:])
        net = train(
            LSTMNetwork,
            iter_epoch_batches,
            validation=[
                (held_out[0][rows], held_out[1][rows])
                for rows in self._iter_validation_batches(held_out[0])
            ],
            max_epochs=self.max_epochs,
            patience=self.patience,
            device=self.device,
            random_state=rng,
            verbose=self.verbose,
            criterion=torch.nn.MSELoss,
            optimizer=torch.optim.Adam,
            lr=learning_rate,
            module__n_layers=int(self.n_layers),
            module__n_units=int(self.n_units),
        )
        if not all(weights.isfinite().all() for weights in net.module_.parameters()):
            raise ValueError(f"Training diverged; lower learning_rate from {learning_rate:g}.")
        self.module_ = net.module_
        self.n_epochs_ = len(net.history)
        self._weights = self.module_.export_weights()

    def _update(self, windows: Windows, targets: Float64Array) -> None:
        import torch

        from sksurvurc._neural import train

        lags = windows[:, -self.window_ :]
        residuals = targets - self._linear_model.partial_fit(lags, targets).predict(lags)
        self._n_rows += len(lags)
        self._mean += (targets - self._mean).sum() / self._n_rows
        self._scale = self._update_rms(self._scale, targets - self._mean)
        self._residual_scale = self._update_rms(self._residual_scale, residuals)
        batches = (
            slice(i, i + _UPDATE_BATCH_SIZE) for i in range(0, len(lags), _UPDATE_BATCH_SIZE)
        )
        # With SGD on a summed loss, a row's weight is independent of the batch size. The Huber
        # loss bounds the gradient of an outlier.
        self.module_ = train(
            deepcopy(self.module_),
            lambda: (self._standardize_batch(lags[rows], residuals[rows]) for rows in batches),
            device=self.device,
            random_state=0,
            criterion=torch.nn.HuberLoss(reduction="sum", delta=_UPDATE_HUBER_DELTA),
            optimizer=torch.optim.SGD,
            lr=_UPDATE_LEARNING_RATE
            * min(_UPDATE_REFERENCE_UNITS / self.module_.recurrent.hidden_size, 1),
        ).module_
        self._weights = self.module_.export_weights()

    def _predict(self, windows: Windows) -> Float64Array:
        from sksurvurc.forecasting._lstm._forward import run_layer

        lags = windows[:, -self.window_ :]
        forecast = self._linear_model._predict(lags)
        *layers, head = self._weights
        for rows in iter_row_batches(len(lags), self.window_ * len(head), min_rows=64):
            states = np.ascontiguousarray(self._standardize_inputs(lags[rows]).T)[:, :, None]
            for weights in layers:
                states = run_layer(states, weights)
            forecast[rows] += self._residual_scale * (states[-1] @ head[:-1] + head[-1])
        return forecast

    def _update_rms(self, previous_rms: float, deviations: Float64Array) -> float:
        """Return the root mean square over all rows, from `previous_rms` and the new rows."""
        previous_norm = previous_rms * sqrt(self._n_rows - len(deviations))
        return float(np.hypot.reduce(deviations, initial=previous_norm)) / sqrt(self._n_rows)

    def _count_training_rows(self, n_rows: int) -> int:
        name = "validation_fraction"
        fraction = to_scalar(check_finite(self.validation_fraction, name), name)
        check_elements(0 <= fraction < 1, fraction, f"{name} must be at least 0 and below 1")
        return n_rows - min(ceil(fraction * n_rows), _MAX_ROWS_PER_EPOCH, n_rows - 1)

    def _standardize_inputs(self, lags: Windows) -> Float64Array:
        return (np.asarray(lags, np.float64) - self._mean) / self._scale

    def _standardize_batch(
        self, lags: Windows, residuals: Float64Array
    ) -> tuple[Float64Array, Float64Array]:
        return self._standardize_inputs(lags), residuals / (self._residual_scale or np.inf)

    def _iter_validation_batches(self, lags: Windows) -> Iterator[slice]:
        return iter_row_batches(len(lags), self.window_ * self.n_units // 4 + 1)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        # The estimator checks score 200 rows of unordered columns, too few to learn that the
        # informative column is early in the sequence.
        tags.regressor_tags.poor_score = True
        return tags
