"""5G NR: the standard's tables and block sizes, and a link model of its LDPC code."""

from sksurvurc.nr._blocks import transport_block_size
from sksurvurc.nr._code import NRCode
from sksurvurc.nr._ldpc import ldpc_error_probability
from sksurvurc.nr._tables import cqi_table, mcs_table

__all__ = ["NRCode", "cqi_table", "ldpc_error_probability", "mcs_table", "transport_block_size"]
