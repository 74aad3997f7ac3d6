"""From channel reports and acknowledgements to the next packet's MCS and PRBs."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import clone
from sklearn.utils import Tags

from sksurvurc._batches import iter_row_batches
from sksurvurc.allocation._base import BaseAllocator
from sksurvurc.allocation._config import AllocatorConfig, ReportFormat, validate_common_config
from sksurvurc.allocation._policy import Rows
from sksurvurc.allocation._stream import AdapterStream
from sksurvurc.allocation._windows import forward_fill, has_missing_values
from sksurvurc.blocklength import LinkModel
from sksurvurc.metrics import AllocationReport


class LinkAdapter(BaseAllocator):
    """Link adaptation from what a base station sees: reported SINRs, and ACK or NACK.

    It learns the distribution of the next report from the window before it, and takes the option
    with the least ``cost + multiplier * expected error``. Reports may be late, noisy, quantised,
    biased or missing: in a :meth:`stream`, an outer loop on the ACKs corrects the multiplier.

    Parameters
    ----------
    link_model : LinkModel, optional
        Such as ``NRCode()``. By default ``NormalApproximation()``.
    payload_bits : float, default=256
    target_error : float, default=1e-5
        The share of packets that may be lost after their last attempt.
    feedback_delay : int, default=3
        A slot's report and acknowledgement arrive this many slots late. Samples of a window that
        would not have arrived are ignored.
    max_attempts : int, default=1
        Up to 4. A failed attempt is followed by another, ``feedback_delay + 1`` slots later.

    Attributes
    ----------
    options_ : DataFrame
        What can be scheduled, cheapest first. For NR: `mcs`, `prbs`, `tbs` and `channel_uses`.
    feedback_delay_ : int
        `feedback_delay`, or the delay that the training rows show if that is longer.

    Examples
    --------
    >>> from sksurvurc.datasets import make_sinr_db
    >>> from sksurvurc.nr import NRCode
    >>> from sksurvurc.traces import make_windows
    >>> reports_db = make_sinr_db(20_000, "quiet_factory", random_state=0).round()
    >>> adapter = LinkAdapter(NRCode(), target_error=1e-3).fit(*make_windows(reports_db, 32))
    >>> stream = adapter.stream(np.full(32, 13.0))
    >>> int(adapter.options_.prbs[stream.step(13.0, ack=True)])
    3
    """

    def __init__(
        self,
        link_model: LinkModel | None = None,
        payload_bits: float = 256,
        target_error: float = 1e-5,
        feedback_delay: int = 3,
        max_attempts: int = 1,
    ) -> None:
        self.link_model = link_model
        self.payload_bits = payload_bits
        self.target_error = target_error
        self.feedback_delay = feedback_delay
        self.max_attempts = max_attempts

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Fit to windows of the reported SINR in dB, and the report that followed each.

        Parameters
        ----------
        X : array-like of shape (n_rows, window)
            In time order. NaN, here and in `y`, is a slot without a report.
        y : array-like of shape (n_rows,)

        Returns
        -------
        self
        """
        config = self._fit_model(X, y).config
        self.options_ = config.link_model.options(config.payload_bits).reset_index(drop=True)
        return self

    def predict(self, X: ArrayLike) -> Any:
        """Return the first attempt for the slot after each window, at the fitted multiplier.

        Returns
        -------
        ndarray of int, of shape (n_rows,)
            Row numbers of `options_`.
        """
        model = self._get_model()
        all_windows = self._validate_windows(X, model.config, online=False)
        engine = model.create_policy()
        sizes = np.empty(len(all_windows), np.int64)
        for batch in iter_row_batches(len(all_windows), 1):
            windows = all_windows[batch, : model.history_length]
            # Rows may be of different links, so each is filled from its own reports only.
            filled = forward_fill(windows) if has_missing_values(windows) else windows
            rows = Rows(filled, np.isnan(windows[:, -1]), np.ones(len(windows)))
            sizes[batch] = engine.predict(rows).sizes[:, 0]
        return self.options_["channel_uses"].to_numpy().searchsorted(sizes)

    def stream(self, history_db: ArrayLike) -> AdapterStream:
        """Start to adapt one link, or a batch of links, slot by slot.

        Parameters
        ----------
        history_db : array-like of shape (n_samples,) or (n_links, n_samples)
            The reports so far, oldest first: at least ``window - feedback_delay``.
        """
        return AdapterStream(self._get_model(), history_db)

    def evaluate(
        self, X: ArrayLike, y: ArrayLike, *, online: bool = False, sample_weight: Any = None
    ) -> AllocationReport:
        """Schedule the consecutive slots of `X`, and take the reports `y` for their true SINR.

        With `online`, ACKs drawn from the link model drive the outer loop, as in ``close_loop``
        with ``random_state=0``. Otherwise the multiplier stays as fitted, as in ``predict``.
        """
        return self._evaluate(X, y, None, online=online, sample_weight=sample_weight).to_report()

    def score(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """Return the score of ``evaluate(X, y, online=True)``, whose rows are consecutive slots."""
        return self.evaluate(X, y, online=True, sample_weight=sample_weight).score

    def _validate_config(self) -> AllocatorConfig:
        config = validate_common_config(self, ReportFormat())
        return config._replace(link_model=clone(config.link_model))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags
