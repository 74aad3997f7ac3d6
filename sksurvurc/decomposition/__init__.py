"""Empirical mode decomposition."""

from sksurvurc.decomposition._ensemble import FastSift
from sksurvurc.decomposition._transformer import EMDTransformer

__all__ = ["EMDTransformer", "FastSift"]
