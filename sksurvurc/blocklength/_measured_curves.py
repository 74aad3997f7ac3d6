"""A link model from a table of measured or simulated block errors."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.optimize import isotonic_regression
from scipy.special import betainc, ndtr, ndtri

from sksurvurc._checks import (
    Float64Array,
    check_elements,
    check_finite,
    check_non_negative,
    check_positive,
)
from sksurvurc.blocklength._formulas import check_sinr
from sksurvurc.blocklength._link_model import LinkModel

_CONFIDENCE = 0.95
# The slope of ln(BLER) only steepens until an error floor begins. This fraction of a measured
# slope is both the extrapolation slope and the threshold of the floor test.
_SLOPE_FRACTION = 0.5
# A BLER without counts is treated as exact: its block count makes sampling noise negligible.
_EXACT_BLOCK_COUNT = 1e12


class Curve(NamedTuple):
    """Non-increasing BLERs at increasing SINRs, and the decay of ln(BLER) per dB beyond them."""

    sinr_db: Float64Array
    error: Float64Array
    extrapolation_slope: float

    def compute_error(self, sinr_db: Float64Array) -> Float64Array:
        deviates = ndtri(np.minimum(self.error, 1 - 1e-16))
        # The tolerance covers the rounding error of a conversion to linear units and back.
        is_covered = sinr_db > self.sinr_db[0] - 1e-9
        interpolated = np.where(is_covered, ndtr(np.interp(sinr_db, self.sinr_db, deviates)), 1)
        beyond_db = (sinr_db - self.sinr_db[-1]).clip(0)
        return interpolated * np.exp(-self.extrapolation_slope * beyond_db)


class MeasuredCurves(LinkModel):
    """A link model of your own code or modem, from a table of its block error rates (BLER).

    A curve is the rows with one payload and one number of channel uses. Between its points,
    ``Qinv(BLER)`` is linear in decibels, and points that increase with the SINR are pooled. Below
    its lowest SINR the BLER is 1. Above its highest, ``ln(BLER)`` falls at half the slope of the
    last measured decade.

    A curve has an error floor if it ends significantly flatter than half the slope of its steepest
    decade, or if it spans less than a decade. Its BLER then stays constant at higher SINRs.

    Only measured sizes are scheduled. A payload is rounded up to a measured payload, and channel
    uses are rounded down to a measured size.

    Parameters
    ----------
    curves : DataFrame, or a dict of columns
        One row for each point, with ``payload_bits``, ``channel_uses``, ``sinr_db``, and either
        the counts ``errors`` and ``blocks`` or their ratio ``block_error``. Zero errors in ``n``
        blocks is read as ``3 / n``, the upper limit at 95% confidence. A ``block_error`` is
        treated as exact, except that a zero is ignored.

    Examples
    --------
    >>> model = MeasuredCurves({
    ...     "payload_bits": 256, "channel_uses": 300, "sinr_db": [0, 1, 2],
    ...     "errors": [200, 100, 0], "blocks": [1000, 10_000, 100_000],
    ... })
    >>> sinr = 10 ** (np.array([1, 2, 3]) / 10)
    >>> print(*(f"{error:.0e}" for error in model.error_probability(sinr, 300, 256)))
    1e-02 3e-05 2e-06
    """

    def __init__(self, curves: Any) -> None:
        self.curves = curves

    def error_probability(
        self, sinr: ArrayLike, channel_uses: ArrayLike, payload_bits: ArrayLike
    ) -> Float64Array:
        points = _validate_curves(self.curves)
        sinr_db, uses, payloads = np.broadcast_arrays(
            10 * np.log10(check_sinr(sinr).clip(np.finfo(float).tiny)),
            check_non_negative(channel_uses, "channel_uses"),
            _pad_payload(points, check_positive(payload_bits, "payload_bits")),
        )
        error = np.ones(uses.shape)
        for payload, table in points.groupby("payload_bits"):
            sizes = np.append(np.unique(table["channel_uses"]), np.inf)
            for index, (_, rows) in enumerate(table.groupby("channel_uses")):
                mask = (payloads == payload) & (uses >= sizes[index]) & (uses < sizes[index + 1])
                if mask.any():
                    error[mask] = _fit_curve(rows).compute_error(sinr_db[mask])
        return error[()]

    def _search_min_uses(
        self, sinr: Float64Array, bits: Float64Array, target: Float64Array, max_uses: float
    ) -> Float64Array:
        # Bisection needs a BLER that decreases with the size, which error floors can violate.
        sizes = np.unique(_validate_curves(self.curves)["channel_uses"])
        errors = self.error_probability(sinr[:, None], sizes, bits[:, None])
        return np.where(errors <= target[:, None], sizes, np.inf).min(axis=1)

    def _build_options(self, bits: float, max_uses: float) -> pd.DataFrame:
        points = _validate_curves(self.curves)
        sizes = points["channel_uses"][
            points["payload_bits"] == _pad_payload(points, np.asarray(bits))
        ]
        return pd.DataFrame({"channel_uses": np.unique(sizes).astype(np.int64)})


def _validate_curves(curves: Any) -> pd.DataFrame:
    """Return one row per point, with its BLER in ``error`` and its block count in ``blocks``."""
    table = pd.DataFrame(curves)
    has_counts = "errors" in table or "block_error" not in table
    required = ["payload_bits", "channel_uses", "sinr_db"] + has_counts * ["errors", "blocks"]
    if missing := [name for name in required if name not in table]:
        raise ValueError(
            f"curves has no column {missing[0]!r}. It needs payload_bits, channel_uses, sinr_db, "
            "and either errors and blocks, or block_error."
        )
    points = {name: check_positive(table[name], name) for name in required[:2]}
    uses = points["channel_uses"]
    check_elements(uses % 1 == 0, uses, "channel_uses must be integers")
    points["sinr_db"] = check_finite(table["sinr_db"], "sinr_db")
    if has_counts:
        errors = check_non_negative(table["errors"], "errors")
        blocks = check_positive(table["blocks"], "blocks")
        check_elements(errors <= blocks, errors, "errors must not exceed blocks")
        result = pd.DataFrame(points | {"error": errors / blocks, "blocks": blocks})
    else:
        error = check_non_negative(table["block_error"], "block_error")
        check_elements(
            error <= 1, error, "block_error must be at most 1", "It is not a percentage."
        )
        result = pd.DataFrame(points | {"error": error, "blocks": _EXACT_BLOCK_COUNT})[error > 0]
    if result.empty:
        raise ValueError("curves has no point with counts, or with a block_error above zero.")
    return result


def _pad_payload(points: pd.DataFrame, bits: Float64Array) -> Float64Array:
    payloads = np.unique(points["payload_bits"])
    rule = f"payload_bits must be at most {payloads[-1]:g}, the largest in curves"
    check_elements(bits <= payloads[-1], bits, rule)
    return payloads[np.searchsorted(payloads, bits)]


def _fit_curve(rows: pd.DataFrame) -> Curve:
    sinr_db, point_index = np.unique(rows["sinr_db"], return_inverse=True)
    blocks = np.bincount(point_index, rows["blocks"])
    error = np.bincount(point_index, rows["blocks"] * rows["error"]) / blocks
    error = isotonic_regression(error, weights=blocks, increasing=False).x
    error_counts = error * blocks
    # The BLER is non-increasing, so error-free blocks at a lower SINR count at this one too.
    is_error_free = error == 0
    error[is_error_free] = -np.expm1(np.log1p(-_CONFIDENCE) / blocks[is_error_free].cumsum())
    # An upper limit above an earlier measured BLER carries no information.
    is_informative = error <= np.minimum.accumulate(error)
    curve = Curve(sinr_db[is_informative], error[is_informative], 0.0)

    start_db, slopes = _compute_decade_slopes(curve)
    is_tail = sinr_db >= start_db[-1]
    floor = _estimate_error_floor(
        sinr_db[is_tail], error_counts[is_tail], blocks[is_tail], _SLOPE_FRACTION * slopes.max()
    )
    if floor is not None:
        return curve._replace(error=np.maximum(curve.error, floor))
    return curve._replace(extrapolation_slope=_SLOPE_FRACTION * slopes[-1])


def _compute_decade_slopes(curve: Curve) -> tuple[Float64Array, Float64Array]:
    """Return the starting SINR and the decay of ln(BLER) per dB of the decade ending at each point.

    A decade starts at the last point with 10 times the BLER. Without such a point, it starts at the
    first point and has a slope of 0. Slopes between adjacent points would be too noisy.
    """
    decades = -np.log10(curve.error)
    start = np.searchsorted(decades, decades - 1 + 1e-9) - 1
    start_db = curve.sinr_db[start.clip(0)]
    span_db = np.where(start < 0, np.inf, curve.sinr_db - start_db)
    return start_db, np.log(10) * (decades - decades[start.clip(0)]) / span_db


def _estimate_error_floor(
    sinr_db: Float64Array, error_counts: Float64Array, blocks: Float64Array, slope: float
) -> float | None:
    """Return the pooled BLER after the last point from which ln(BLER) decays slower than `slope`.

    Each point is tested against the sum of all later ones. If ln(BLER) decays at `slope`, the
    later error count is binomial given the total. The result is None if no test is significant.
    """
    for index in reversed(range(len(sinr_db) - 1)):
        later = slice(index + 1, None)
        later_count = error_counts[later].sum()
        exposure = blocks[later] @ np.exp(-slope * (sinr_db[later] - sinr_db[index]))
        later_probability = exposure / (exposure + blocks[index])
        p_value = betainc(later_count, error_counts[index] + 1, later_probability)
        if later_count > 0 and p_value < 1 - _CONFIDENCE:
            return float(later_count / blocks[later].sum())
    return None
