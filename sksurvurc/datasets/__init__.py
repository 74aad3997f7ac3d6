"""Seeded simulators of fading and interference."""

from sksurvurc.datasets._channels import (
    INTERFERENCE_CHANNELS,
    LEVEL_CHANNELS,
    SINR_CHANNELS,
    make_harsh_interference,
    make_level_db,
    make_sinr_db,
)
from sksurvurc.datasets._fading import iter_fading, make_fading
from sksurvurc.datasets._interference import iter_interference, make_interference

__all__ = [
    "INTERFERENCE_CHANNELS",
    "LEVEL_CHANNELS",
    "SINR_CHANNELS",
    "iter_fading",
    "iter_interference",
    "make_fading",
    "make_harsh_interference",
    "make_interference",
    "make_level_db",
    "make_sinr_db",
]
