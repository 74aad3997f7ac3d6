"""The abstract link model: one abstract method, from which the others are derived."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import reduce
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator

from sksurvurc._checks import (
    BoolArray,
    Float64Array,
    check_choice,
    check_elements,
    check_non_negative,
    check_positive,
    check_probability,
    to_scalar,
)
from sksurvurc._errors import InputError, Parameter
from sksurvurc.blocklength._formulas import channel_uses as ideal_channel_uses
from sksurvurc.blocklength._formulas import check_sinr

# Sizes 1% apart waste 0.5% on average, and keep the table to hundreds of rows.
_RELATIVE_SIZE_STEP = 0.01
# Sufficient for an SINR of -30 dB.
_MAX_USES_PER_BIT = 1000
# Integers up to this value, and their successors, are exact in float64.
_MAX_EXACT_INTEGER = 2.0**52


class Segment(NamedTuple):
    """Symbols of a codeword that were received at one SINR."""

    sinr: Float64Array
    uses: Float64Array


class LinkModel(ABC, BaseEstimator):
    """The block error rate (BLER) of a code, as a function of blocklength and SINR.

    A subclass defines :meth:`error_probability`, which must not increase with the SINR or
    the channel uses. The other methods are derived from it. SINRs are linear, and arguments
    broadcast.

    Examples
    --------
    A code that never fails below capacity:

    >>> class Shannon(LinkModel):
    ...     def error_probability(self, sinr, channel_uses, payload_bits):
    ...         return 1.0 * (channel_uses * np.log2(1 + sinr) < payload_bits)
    >>> Shannon().fewest_channel_uses([1, 3, 7], 50, 1e-5)
    array([50., 25., 17.])
    """

    @abstractmethod
    def error_probability(
        self, sinr: ArrayLike, channel_uses: ArrayLike, payload_bits: ArrayLike
    ) -> Float64Array:
        """Return the BLER of one transmission attempt."""

    def options(self, payload_bits: float, max_channel_uses: float | None = None) -> pd.DataFrame:
        """Return the options for an initial transmission, in order of increasing cost.

        By default these are all integers up to 100, then steps of 1%, up to `max_channel_uses`, or
        to 1,000 channel uses per bit if that is None.

        Returns
        -------
        DataFrame
            Its column ``channel_uses`` is the cost, which is unique to each row.
        """
        return _build_capped_options(self._build_options, payload_bits, max_channel_uses)

    def most_channel_uses(self, payload_bits: float, max_channel_uses: float | None = None) -> int:
        """Return the maximum cost of any option."""
        return int(self.options(payload_bits, max_channel_uses)["channel_uses"].iloc[-1])

    def retry_options(
        self, payload_bits: float, max_channel_uses: float | None = None
    ) -> pd.DataFrame:
        """Return the options for a retransmission, which need not be self-decodable."""
        return _build_capped_options(self._build_retry_options, payload_bits, max_channel_uses)

    def option_errors(
        self, sinr: ArrayLike, options: pd.DataFrame, payload_bits: float
    ) -> Float64Array:
        """Return the BLER of each option at each SINR.

        Returns
        -------
        ndarray of shape (len(sinr), len(options))
        """
        uses = check_non_negative(options["channel_uses"], "channel_uses")
        bits = check_positive(payload_bits, "payload_bits")
        return self._compute_bler(check_sinr(sinr)[..., None], uses, bits)

    def fewest_channel_uses(
        self,
        sinr: ArrayLike,
        payload_bits: ArrayLike,
        target_error: ArrayLike,
        max_channel_uses: float | None = None,
    ) -> Float64Array:
        """Return the minimum integer number of channel uses whose BLER meets `target_error`.

        Returns
        -------
        float or ndarray, of the arguments' broadcast shape
            Where the target is infeasible, `max_channel_uses`, or infinity if that is None.
        """
        max_uses = check_max_channel_uses(max_channel_uses)
        arrays = np.broadcast_arrays(
            check_sinr(sinr),
            check_positive(payload_bits, "payload_bits"),
            check_probability(target_error, "target_error"),
        )
        linear_sinr, bits, target = (array.ravel() for array in arrays)
        min_uses = self._search_min_uses(linear_sinr, bits, target, max_uses)
        return np.minimum(min_uses, max_uses).reshape(arrays[0].shape)[()]

    def combined_error(
        self,
        sinr: ArrayLike,
        channel_uses: ArrayLike,
        payload_bits: ArrayLike,
        combining: str = "incremental",
    ) -> Float64Array:
        """Return the residual BLER after all attempts.

        The receiver decodes after each attempt, so a further attempt never increases the result.

        Parameters
        ----------
        sinr, channel_uses : array-like of shape (..., n_attempts)
            An attempt with zero channel uses has no effect.
        payload_bits : array-like
        combining : {"incremental", "chase"}, default="incremental"
            With "incremental", each attempt sends new symbols of one long codeword. With "chase",
            it repeats the first attempt's symbols cyclically, and the SINRs of a symbol's copies
            are summed.

        Returns
        -------
        float or ndarray, of the arguments' broadcast shape without the last axis
        """
        check_choice(combining, "combining", ("incremental", "chase"))
        attempts = _split_attempts(
            check_sinr(sinr), check_non_negative(channel_uses, "channel_uses")
        )
        bits = check_positive(payload_bits, "payload_bits")
        first = attempts[0]
        error = self._compute_bler(first.sinr, first.uses, bits)
        for attempt_count in range(2, len(attempts) + 1):
            if combining == "incremental":
                joint_error = self._compute_incremental_bler(attempts[:attempt_count], bits)
            else:
                joint_error = self._compute_joint_bler(
                    _combine_repetitions(attempts[:attempt_count]), first.uses, bits
                )
            error = np.minimum(
                error, np.where(attempts[attempt_count - 1].uses > 0, joint_error, 1)
            )
        return error

    def _search_min_uses(
        self, sinr: Float64Array, bits: Float64Array, target: Float64Array, max_uses: float
    ) -> Float64Array:
        """Return each row's minimum channel uses. The result may be infinite above `max_uses`."""

        def meets_target(rows: NDArray[np.intp], uses: Float64Array) -> BoolArray:
            return self._compute_bler(sinr[rows], uses, bits[rows]) <= target[rows]

        guess = np.ceil(ideal_channel_uses(sinr, bits, target))
        return _search_min_integer(meets_target, guess, max_uses)

    def _build_options(self, bits: float, max_uses: float) -> pd.DataFrame:
        """Return all options of up to `max_uses` channel uses, and possibly larger ones."""
        max_uses = np.ceil(_MAX_USES_PER_BIT * bits) if max_uses == np.inf else max_uses
        sizes = np.exp(np.arange(0, np.log(max_uses), np.log1p(_RELATIVE_SIZE_STEP)))
        return pd.DataFrame({"channel_uses": np.union1d(sizes.round(), max_uses).astype(np.int64)})

    def _build_retry_options(self, bits: float, max_uses: float) -> pd.DataFrame:
        return self.options(bits, None if max_uses == np.inf else max_uses)

    def _compute_bler(
        self, sinr: Float64Array, uses: Float64Array, bits: Float64Array
    ) -> Float64Array:
        """Return the BLER by cost. Override if `error_probability` has other arguments."""
        return self.error_probability(sinr, uses, bits)

    def _compute_information(
        self, sinr: Float64Array, first_uses: float, bits: float
    ) -> Float64Array:
        """Return the nats per channel use. Overridden where the first attempt sets a modulation."""
        return np.log1p(sinr)

    def _compute_incremental_bler(
        self, attempts: list[Segment], bits: Float64Array
    ) -> Float64Array:
        """Return the BLER with incremental redundancy. Override for a finite circular buffer."""
        return self._compute_joint_bler(attempts, attempts[0].uses, bits)

    def _compute_joint_bler(
        self, segments: list[Segment], first_uses: Float64Array, bits: Float64Array
    ) -> Float64Array:
        """Return the BLER of all segments as one codeword, at their effective SINR."""
        uses = reduce(np.add, (segment.uses for segment in segments))
        information_nats = sum(segment.uses * np.log1p(segment.sinr) for segment in segments)
        return self._compute_bler(
            np.expm1(information_nats / np.where(uses > 0, uses, 1)), uses, bits
        )


def check_max_channel_uses(max_channel_uses: float | None) -> float:
    """Return `max_channel_uses` rounded down, or infinity for None."""
    if max_channel_uses is None:
        return np.inf
    max_uses = to_scalar(check_positive(max_channel_uses, "max_channel_uses"), "max_channel_uses")
    check_elements(max_uses >= 1, max_uses, "max_channel_uses must be at least 1")
    return float(np.floor(max_uses))


def _build_capped_options(
    build_options: Callable[[float, float], pd.DataFrame],
    payload_bits: float,
    max_channel_uses: float | None,
) -> pd.DataFrame:
    max_uses = check_max_channel_uses(max_channel_uses)
    options = build_options(
        to_scalar(check_positive(payload_bits, "payload_bits"), "payload_bits"), max_uses
    )
    min_cost = options["channel_uses"].iloc[0]
    if min_cost > max_uses:
        raise InputError(
            Parameter("max_channel_uses"),
            f" is {max_uses:g}, but the smallest option requires {min_cost} channel uses.",
        )
    return options[options["channel_uses"] <= max_uses]


def _split_attempts(sinr: Float64Array, uses: Float64Array) -> list[Segment]:
    """Split along the last axis. Other axes are not broadcast, to avoid repeated computation."""
    shape = np.broadcast_shapes(sinr.shape, uses.shape)
    if not shape or not shape[-1]:
        raise ValueError(
            "The last axis of sinr and channel_uses must hold at least one attempt; "
            f"got shape {shape}."
        )
    sinr, uses = (np.broadcast_to(array, array.shape[:-1] + shape[-1:]) for array in (sinr, uses))
    return [Segment(sinr[..., attempt], uses[..., attempt]) for attempt in range(shape[-1])]


def _combine_repetitions(attempts: list[Segment]) -> list[Segment]:
    """Chase-combine the attempts into segments of the first one, each with a constant SINR."""
    first, *retries = attempts
    repetitions = [
        np.divmod(retry.uses, np.where(first.uses > 0, first.uses, np.inf)) for retry in retries
    ]
    stops = np.broadcast_arrays(
        0.0, first.uses, *(np.minimum(remainder, first.uses) for _, remainder in repetitions)
    )
    boundaries = np.sort(stops, axis=0)
    segments = []
    for start, stop in pairwise(boundaries):
        copies = (full_count + (start < remainder) for full_count, remainder in repetitions)
        added_sinr = sum(count * retry.sinr for count, retry in zip(copies, retries, strict=True))
        segments.append(Segment(first.sinr + added_sinr, stop - start))
    return segments


def _search_min_integer(
    meets_target: Callable[[NDArray[np.intp], Float64Array], BoolArray],
    guess: Float64Array,
    maximum: float,
) -> Float64Array:
    """Return each row's smallest integer up to `maximum` that meets the target, or infinity.

    This is an exponential search from `guess`, followed by bisection.
    """
    maximum = min(maximum, _MAX_EXACT_INTEGER)
    lower = np.zeros_like(guess)
    upper = np.full_like(guess, maximum + 1)
    rows = np.arange(len(guess))
    trial = guess.clip(1, maximum)
    stride = 1.0
    while len(rows):
        is_met = meets_target(rows, trial)
        upper[rows[is_met]] = trial[is_met]
        lower[rows[~is_met]] = trial[~is_met]
        is_active = upper[rows] - lower[rows] > 1
        rows = rows[is_active]
        is_met = is_met[is_active]
        step = np.minimum(stride, (upper[rows] - lower[rows]) // 2)
        trial = np.where(is_met, upper[rows] - step, lower[rows] + step)
        stride = 2 * stride
    return np.where(upper > maximum, np.inf, upper)
