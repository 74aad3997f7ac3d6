"""Link models, and finite-blocklength formulas for the complex Gaussian channel."""

from sksurvurc.blocklength._formulas import channel_uses, error_probability, largest_payload
from sksurvurc.blocklength._ideal_codes import (
    ConverseBound,
    NormalApproximation,
    RandomCodingBound,
)
from sksurvurc.blocklength._link_model import LinkModel
from sksurvurc.blocklength._measured_curves import MeasuredCurves

__all__ = [
    "ConverseBound",
    "LinkModel",
    "MeasuredCurves",
    "NormalApproximation",
    "RandomCodingBound",
    "channel_uses",
    "error_probability",
    "largest_payload",
]
