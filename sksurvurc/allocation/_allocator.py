"""From windows of past interference to the channel uses of the next packet."""

import warnings
from typing import Any, Self

from numpy.typing import ArrayLike
from sklearn.utils import Tags

from sksurvurc import _checks
from sksurvurc._nested import instantiate_nested_estimator
from sksurvurc.allocation import _config
from sksurvurc.allocation._base import BaseAllocator, validate_targets
from sksurvurc.allocation._model import AllocatorModel
from sksurvurc.allocation._policy import Allocation
from sksurvurc.allocation._stream import AllocationStream
from sksurvurc.blocklength import LinkModel
from sksurvurc.forecasting import ARIMA
from sksurvurc.metrics import AllocationReport


class FBLResourceAllocator(BaseAllocator):
    """Finite-blocklength allocation from a forecast of the next slot's interference.

    The SINR is ``signal_power / (interference + noise_power)``. All three are linear powers, in
    any one unit. A forecast below zero counts as no interference.

    Parameters
    ----------
    forecaster : scikit-learn regressor or its class, optional
        Fitted to the windows as they are. By default an autoregression: for "risk" with the power
        transform that suits the rows, and otherwise ``ARIMA()``. Its ``return_std``, or the range
        of several quantiles that it predicts, scales its errors where that saves channel uses.
    payload_bits : float, default=50
    target_error : float, default=1e-5
        The share of packets that may be lost after their last attempt.
    signal_power : float, default=100.0
    noise_power : float, default=1.0
    policy : {"risk", "point", "olla"}, default="risk"
        - "risk": take the size with the least ``channel uses + multiplier * expected error``,
          under the distribution of the forecast's out-of-sample errors.
        - "point": the paper's rule, which takes the forecast for the truth and so misses the
          target unless the interference is almost perfectly predictable.
        - "olla": outer-loop link adaptation, which shifts the forecast by an offset in dB.
    confidence : float, optional
        For "risk": meet the target with this probability over training sets, and not only on
        average over them.
    feedback_delay : int, default=0
        A slot's interference is reported this many slots late. Samples of a window that would
        not have arrived are ignored. Rows from ``make_windows(horizon=h)`` are already
        ``h - 1`` slots late, and count as that.
    max_channel_uses : int, optional
        No attempt gets more. Slots that then cannot meet the target are reported as unmet. By
        default, the link model's largest option: 1,000 a bit for the ideal codes.
    olla_step_db : float, default=1.0
        For "olla": the decibels by which one lost packet lowers the offset.
    link_model : LinkModel, optional
        The BLER of each size at each SINR. By default ``NormalApproximation()``.
    max_attempts : int, default=1
        Up to 4. A failed attempt is followed by another, ``feedback_delay + 1`` slots later.
    combining : {"incremental", "chase"}, default="incremental"
        A retransmission brings new symbols of the codeword, or repeats the first attempt.
    same_size : bool, default=False
        Hold retransmissions to the size of the first attempt. Chase combining, "point" and
        "olla" always do.

    Attributes
    ----------
    forecaster_ : regressor
    feedback_delay_ : int
        `feedback_delay`, or the delay that the training rows show if that is longer.

    Examples
    --------
    >>> from sksurvurc.datasets import make_interference
    >>> from sksurvurc.traces import make_windows
    >>> X, y = make_windows(make_interference(60_000, "fast", random_state=0), window=16)
    >>> allocator = FBLResourceAllocator(target_error=1e-3).fit(X[:20_000], y[:20_000])
    >>> allocator.evaluate(X[20_000:], y[20_000:]).achieved_error < 1e-3
    True
    """

    def __init__(
        self,
        forecaster: Any = None,
        payload_bits: float = 50,
        target_error: float = 1e-5,
        signal_power: float = 100.0,
        noise_power: float = 1.0,
        policy: str = "risk",
        *,
        confidence: float | None = None,
        feedback_delay: int = 0,
        max_channel_uses: int | None = None,
        olla_step_db: float = 1.0,
        link_model: LinkModel | None = None,
        max_attempts: int = 1,
        combining: str = "incremental",
        same_size: bool = False,
    ) -> None:
        self.forecaster = forecaster
        self.payload_bits = payload_bits
        self.target_error = target_error
        self.signal_power = signal_power
        self.noise_power = noise_power
        self.policy = policy
        self.confidence = confidence
        self.feedback_delay = feedback_delay
        self.max_channel_uses = max_channel_uses
        self.olla_step_db = olla_step_db
        self.link_model = link_model
        self.max_attempts = max_attempts
        self.combining = combining
        self.same_size = same_size

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Fit to windows of interference power and the power that followed each.

        Parameters
        ----------
        X : array-like of shape (n_rows, window)
            From ``make_windows``. Keep the rows in time order.
        y : array-like of shape (n_rows,)

        Returns
        -------
        self
        """
        self.forecaster_ = self._fit_model(X, y).forecaster.regressor
        self._fitted_params = self.get_params(deep=False)
        return self

    def predict(
        self, X: ArrayLike, signal_power: ArrayLike | None = None, *, return_unmet: bool = False
    ) -> Any:
        """Return the channel uses for the slot after each window, from what ``fit`` learnt.

        Parameters
        ----------
        X : array-like of shape (n_rows, window)
        signal_power : float or array-like of shape (n_rows,), optional
            By default, the constructor's.
        return_unmet : bool, default=False
            Also return the slots that `max_channel_uses` keeps from the target. Otherwise a
            warning counts them.

        Returns
        -------
        uses : ndarray of int, of shape (n_rows,) or (n_rows, max_attempts)
        unmet : ndarray of bool, of shape (n_rows,)
            Only with `return_unmet`.
        """
        model = self._get_model()
        windows = self._validate_windows(X, model.config, online=False)
        allocation = model.allocate_fixed(model.prepare_rows(windows, signal_power))
        return _format_allocation(allocation, model, return_unmet)

    def predict_online(
        self,
        X: ArrayLike,
        y: ArrayLike,
        signal_power: ArrayLike | None = None,
        *,
        return_unmet: bool = False,
    ) -> Any:
        """As ``predict``, but row t first learns from ``y[: t - feedback_delay_]``.

        The rows are consecutive slots, and `y` is their true interference. NaN, in `X` and `y`,
        is a missing report. A retransmission is sized when the attempt before it has been
        reported. The estimator is left unchanged.
        """
        model = self._get_model()
        rows = model.prepare_rows(
            self._validate_windows(X, model.config, online=True), signal_power
        )
        reports = validate_targets(y, model.config, len(rows.windows))
        allocation = model.allocate_online(model.create_policy(), rows, reports)
        return _format_allocation(allocation, model, return_unmet)

    def stream(self, history: ArrayLike) -> AllocationStream:
        """Start to allocate one slot at a time, with the results of ``predict_online``.

        Parameters
        ----------
        history : array-like of shape (n_samples,)
            The powers reported so far, oldest first: at least ``window - 1``. Only the last
            window is read.
        """
        return AllocationStream(self._get_model(), history)

    def evaluate(
        self,
        X: ArrayLike,
        y: ArrayLike,
        signal_power: ArrayLike | None = None,
        *,
        online: bool = False,
        sample_weight: ArrayLike | None = None,
    ) -> AllocationReport:
        """Allocate for `X`, and measure the result against the true interference `y`.

        With `online`, the allocation is that of ``predict_online``.
        """
        statistics = self._evaluate(X, y, signal_power, online=online, sample_weight=sample_weight)
        return statistics.to_report()

    def score(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """Rank by meeting the target first, and by fewer channel uses second.

        If the target is met, the score is positive: the genie's channel uses over ours.
        If not, it is negative: ``-log10(achieved error / target)``.
        """
        return self.evaluate(X, y, sample_weight=sample_weight).score

    def set_params(self, **params: Any) -> Self:
        """As in scikit-learn. For ``forecaster__order``, a `forecaster` of None is ``ARIMA()``."""
        return super().set_params(**instantiate_nested_estimator(self, params, "forecaster", ARIMA))

    def _validate_config(self) -> _config.AllocatorConfig:
        def check_positive(name: str, hint: str = "") -> float:
            return _checks.to_scalar(_checks.check_positive(getattr(self, name), name, hint), name)

        _checks.check_choice(self.policy, "policy", ("risk", "point", "olla"))
        _checks.check_choice(self.combining, "combining", ("incremental", "chase"))
        if self.confidence is not None:
            _checks.to_scalar(
                _checks.check_probability(self.confidence, "confidence"), "confidence"
            )
            if self.policy != "risk":
                raise ValueError(f'confidence requires policy="risk"; got policy={self.policy!r}.')
        if self.max_channel_uses is not None:
            _checks.check_count(self.max_channel_uses, "max_channel_uses")
        noise_power = check_positive("noise_power", _config.LINEAR_POWER_HINT)
        config = _config.validate_common_config(self, _config.ReportFormat(True, noise_power))
        signal_power = check_positive("signal_power", _config.LINEAR_POWER_HINT)
        return config._replace(
            signal_gain=config.check_signal_gain(signal_power, 1).item(),
            forecaster=self.forecaster,
            policy=self.policy,
            confidence=self.confidence,
            max_channel_uses=self.max_channel_uses,
            olla_step_db=check_positive("olla_step_db"),
            combining=self.combining,
            same_size=bool(self.same_size) or self.combining == "chase" or self.policy != "risk",
        )

    def _get_model(self) -> AllocatorModel:
        """Return the fitted model, with the current values of the parameters that may change."""
        model = super()._get_model()
        config = self._validate_config()
        mutable = {"forecaster", "payload_bits", "signal_power", "max_channel_uses", "link_model"}
        if config.policy == "point":
            mutable |= {"target_error", "noise_power"}
        for name, fitted_value in self._fitted_params.items():
            if name not in mutable and getattr(self, name) != fitted_value:
                raise ValueError(f"{name} has changed from {fitted_value!r} since fit; fit again.")
        return model._replace(
            config=config._replace(feedback_delay=self.feedback_delay_),
            forecaster=model.forecaster._replace(report_format=config.report_format),
        )

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.positive_only = tags.target_tags.positive_only = True
        return tags


def _format_allocation(allocation: Allocation, model: AllocatorModel, return_unmet: bool) -> Any:
    config = model.config
    sizes = allocation.sizes if config.max_attempts > 1 else allocation.sizes[:, 0]
    if return_unmet:
        return sizes, allocation.is_unmet
    if allocation.is_unmet.any():
        warnings.warn(
            f"{allocation.is_unmet.sum()} of {len(sizes)} slots cannot meet the target in "
            f"max_channel_uses={config.compute_max_size()}. Pass return_unmet=True to see which.",
            stacklevel=3,
        )
    return sizes
