"""Allocation as links run, one slot at a time: one stream, and each estimator's view of it."""

import warnings
from copy import deepcopy
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from sksurvurc._checks import broadcast_to_rows, check_elements, to_float_array, to_scalar
from sksurvurc.allocation._model import AllocatorModel
from sksurvurc.allocation._policy import create_batch
from sksurvurc.allocation._windows import forward_fill

_FLAG_TYPES = bool, np.bool_, type(None)


class LinkStream:
    """A policy that runs on a batch of links. An external forecaster serves one link only.

    `history` has a row of reports for each link. With a full window it also gives the first grants,
    and with one report fewer the first step does.
    """

    _ring_start: int

    def __init__(self, model: AllocatorModel, history: NDArray[np.float64]) -> None:
        self._model = model
        self._config = config = model.config
        self._policy = model.create_policy(len(history))
        self._batch = create_batch(np.empty(len(history)), len(history))
        self._batch.slots["signal_gain"] = config.signal_gain
        self._bind_fields()
        is_full = history.shape[1] >= model.history_length
        past = forward_fill(history)[:, -model.history_length : -1 if is_full else None]
        # The padding is the oldest report, which the first step shifts out.
        windows = np.pad(past, ((0, 0), (1, 0)))
        reports = config.report_format.to_sinr(windows.ravel())
        self._policy.load_history(create_batch(reports, *windows.shape))
        self._set_window(windows[0])
        if is_full:
            self._step(history[:, -1] if len(history) > 1 else history[0, -1].item())

    def _step(self, reports: Any) -> None:
        """Take a valid report for each link, with `_gains` and `_acks` as set, and schedule."""
        if not self._model.forecaster.is_compiled:
            ring = self._ring
            start = self._ring_start
            length = self._model.history_length
            latest = reports if reports == reports else ring[0, start + length - 1]
            ring[0, start] = ring[0, start + length] = latest
            window = ring[:, start + 1 : start + length + 1]
            self._forecasts[0], self._uncertainties[0] = self._model.forecaster.predict_one(window)
            self._ring_start = (start + 1) % length
        config = self._config
        links = 0 if type(reports) is float else ...
        sinr = config.report_format.to_sinr(reports)
        self._batch.reports[links] = sinr
        if not config.uses_acks:
            self._true_sinr[links] = sinr
        self._step_policy()

    def _set_window(self, window: NDArray[np.float64]) -> None:
        """Store an external forecaster's window twice, so that it is always contiguous.

        The default forecaster's history is in the link state, so its window is a stub.
        """
        self._ring = np.tile(window[-1:] if self._model.forecaster.is_compiled else window, (1, 2))
        self._ring_start = 0

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_step_policy": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        # joblib and Dask may hand over read-only arrays.
        vars(self).update(deepcopy(state))
        self._bind_fields()

    def _bind_fields(self) -> None:
        """Setting an element of a plain view is ten times as fast as setting a record's field."""
        _, slots, grants = self._batch
        self._step_policy = self._policy.bind_step(self._batch)
        self._forecasts = slots["forecast"]
        self._uncertainties = slots["uncertainty"]
        self._true_sinr = slots["true_sinr"]
        self._gains = slots["signal_gain"]
        self._acks = slots["acks"]
        self._options = grants["option"]
        self._sizes = grants["sizes"][:, : self._config.max_attempts]
        self._is_unmet = grants["is_unmet"]


class AllocationStream(LinkStream):
    """A running allocator, from ``FBLResourceAllocator.stream``. It can be pickled at any step.

    Attributes
    ----------
    channel_uses : int or None
        The latest allocation. Before the first step it is the one for the slot after `history`,
        or None if `history` is one sample short of a window.
    retry_uses : ndarray of shape (max_attempts - 1,)
        The channel uses, in that same slot, of each retransmission if it is needed. The first is
        of the packet whose slot was just reported. They are zero until there is such a packet.
    unmet : bool
        Whether `max_channel_uses` keeps that slot from its target. The first such slot also warns.
    n_unmet : int
        The number of such slots so far.
    """

    def __init__(self, model: AllocatorModel, history: ArrayLike) -> None:
        reports = model.config.report_format.check_values(history, "history")
        min_length = model.history_length - 1
        if reports.ndim != 1 or len(reports) < min_length:
            raise ValueError(
                f"history must be a series of the latest {min_length} or more powers, oldest "
                f"first; got shape {reports.shape}."
            )
        super().__init__(model, reports[None])
        self.channel_uses: int | None = None
        self.unmet = False
        self.n_unmet = 0
        if len(reports) > min_length:
            self._read_grant()

    @property
    def retry_uses(self) -> Any:
        return self._sizes[0, 1:].copy()

    def step(self, latest_power: float, signal_power: float | None = None) -> int:
        """Learn from the interference just reported, and return the next slot's channel uses.

        Parameters
        ----------
        latest_power : float
            NaN for a missing report. An invalid value raises, and leaves the stream unchanged.
        signal_power : float, optional
            For the slot to allocate. By default, the allocator's.
        """
        # The full checks cost more than the step, so a valid float skips them.
        report_format = self._config.report_format
        is_valid = report_format.is_valid
        if not (isinstance(latest_power, float) and is_valid(latest_power)):
            checked = report_format.check_values(latest_power, "latest_power")
            latest_power = to_scalar(checked, "latest_power")
        gain = self._config.signal_gain
        if signal_power is not None:
            if isinstance(signal_power, float) and signal_power > 0 and is_valid(signal_power):
                gain = signal_power / report_format.noise_power
            else:
                gain = self._config.check_signal_gain(signal_power, 1).item()
            self._policy.prepare_gains(gain, gain)
        self._gains[0] = gain
        self._step(float(latest_power))
        return self._read_grant()

    def run(self, powers: ArrayLike, signal_power: ArrayLike | None = None) -> tuple[Any, Any]:
        """Take a step for each of the `powers`, many times faster than a loop would.

        Returns
        -------
        uses : ndarray of int, of shape (n_steps, max_attempts)
            After each step, `channel_uses` and then `retry_uses`.
        unmet : ndarray of bool, of shape (n_steps,)
        """
        reports = self._config.report_format.check_values(powers, "powers")
        if reports.ndim != 1 or not len(reports):
            raise ValueError(f"powers must be a series of reports; got shape {reports.shape}.")
        gain = self._config.check_signal_gain(signal_power, len(reports))
        window = self._ring[0, self._ring_start :][: self._ring.size // 2]
        rows = self._model.slide_rows(window, reports, gain)
        sizes, is_unmet = self._policy.run(rows, self._config.report_format.to_sinr(reports))
        self._set_window(rows.windows[-1])
        self._sizes[0] = sizes[-1]
        self.channel_uses = int(sizes[-1, 0])
        self.unmet = bool(is_unmet[-1])
        self.n_unmet += int(is_unmet.sum())
        return sizes, is_unmet

    def _read_grant(self) -> int:
        self.channel_uses = self._sizes.item(0)
        self.unmet = self._is_unmet.item() > 0
        if self.unmet:
            self.n_unmet += 1
            if self.n_unmet == 1:
                warnings.warn(
                    "This slot cannot meet the target in max_channel_uses="
                    f"{self._config.compute_max_size()}. Read stream.unmet after each step.",
                    stacklevel=3,
                )
        return self.channel_uses


class AdapterStream(LinkStream):
    """A running link adapter, from ``LinkAdapter.stream``. It can be pickled at any step.

    With several links, every attribute and argument is an array with an entry for each.

    Attributes
    ----------
    option : int
        The latest decision, as a row number of the adapter's `options_`.
    retry_uses, retry_prbs : int
        After ``ack=False``, the size of that packet's retransmission, which is sent in the slot of
        `option`. Otherwise 0. With three or four attempts they have a last axis, with an entry for
        each retransmission. Only a link model with PRBs gives `retry_prbs`.
    """

    def __init__(self, model: AllocatorModel, history_db: ArrayLike) -> None:
        config = model.config
        history = config.report_format.check_values(history_db, "history_db")
        min_length = model.history_length
        if history.ndim not in (1, 2) or not history.size or history.shape[-1] < min_length:
            raise ValueError(
                f"history_db must hold the latest {min_length} or more reports, oldest first, with "
                f"a row for each link if there are several; got shape {history.shape}."
            )
        self._is_one_link = history.ndim == 1
        self._retry_count = config.max_attempts - 1
        option = config.link_model.options(config.payload_bits).iloc[0]
        self._uses_per_prb = option["channel_uses"] // option["prbs"] if "prbs" in option else None
        super().__init__(model, np.atleast_2d(history))
        # The packets already in flight are taken to be like the first of this stream.
        processes = self._policy.state.harq_processes
        processes[:, 1:, 0] = processes[:, :1, 0]

    @property
    def option(self) -> Any:
        return self._options.item() if self._is_one_link else self._options.copy()

    @property
    def retry_uses(self) -> Any:
        sizes = self._sizes[:, 1:]
        sizes = sizes.copy() if self._retry_count > 1 else sizes.sum(axis=1)
        if not self._is_one_link:
            return sizes
        return sizes[0] if self._retry_count > 1 else sizes.item()

    @property
    def retry_prbs(self) -> Any:
        if self._uses_per_prb is None:
            raise AttributeError("retry_prbs requires a link_model with PRBs; use retry_uses.")
        return self.retry_uses // int(self._uses_per_prb)

    def step(
        self,
        report_db: ArrayLike | None,
        ack: ArrayLike | None = None,
        retry_ack: ArrayLike | None = None,
    ) -> Any:
        """Take the report and the ACKs of slot t, and schedule slot ``t + feedback_delay + 1``.

        An invalid value raises, and leaves the stream unchanged.

        Parameters
        ----------
        report_db : float or array-like of shape (n_links,)
            The slot's reported SINR. NaN or None where there is no report.
        ack, retry_ack : bool or array-like of shape (n_links,), optional
            Whether the slot's new packet was decoded, and its retransmission. None or NaN where
            none was sent, or the result is unknown. `retry_ack` has the shape of `retry_uses`.

        Returns
        -------
        int or ndarray of shape (n_links,)
            `option`.
        """
        acks = self._acks
        # The full checks cost more than one link's step, so valid scalars skip them.
        is_scalar = isinstance(report_db, float) and self._is_one_link and self._retry_count < 2
        are_flags = isinstance(ack, _FLAG_TYPES) and isinstance(retry_ack, _FLAG_TYPES)
        if is_scalar and are_flags and self._config.report_format.is_valid(report_db):
            acks[0, 0] = np.nan if ack is None else ack
            acks[0, 1] = np.nan if retry_ack is None else retry_ack
            self._step(float(report_db))  # type: ignore[arg-type]
            return self.option

        reports = self._config.report_format.check_values(report_db, "report_db")
        reports = broadcast_to_rows(reports, len(acks), "report_db")
        first_acks = broadcast_to_rows(_check_acks(ack, "ack"), len(acks), "ack")
        retry_acks = _check_acks(retry_ack, "retry_ack")
        if self._retry_count < 2:
            retry_acks = broadcast_to_rows(retry_acks, len(acks), "retry_ack")[:, None]
        elif retry_ack is not None and retry_acks.shape != (shape := self.retry_uses.shape):
            raise ValueError(f"retry_ack must have shape {shape}; got {retry_acks.shape}.")
        acks[:, 0] = first_acks
        acks[:, 1 : 1 + self._retry_count] = retry_acks
        self._step(reports)
        return self.option


def _check_acks(values: Any, name: str) -> NDArray[np.float64]:
    acks = to_float_array(np.nan if values is None else values, name)
    is_valid = (acks == 0) | (acks == 1) | np.isnan(acks)
    check_elements(is_valid, acks, f"{name} must be True, False or None")
    return acks
