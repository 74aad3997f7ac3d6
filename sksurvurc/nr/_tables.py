"""The modulation and coding schemes (MCS) and channel quality indicators (CQI) of TS 38.214."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from sksurvurc._checks import Float64Array, check_count, check_elements, to_float_array
from sksurvurc._errors import InputError, Parameter

Int64Array = NDArray[np.int64]

# Code rates times 1024 in index order, by table number and bits per symbol.
_MCS_RATES: dict[int, dict[int, tuple[float, ...]]] = {
    1: {
        2: (120, 157, 193, 251, 308, 379, 449, 526, 602, 679),
        4: (340, 378, 434, 490, 553, 616, 658),
        6: (438, 466, 517, 567, 616, 666, 719, 772, 822, 873, 910, 948),
    },
    2: {
        2: (120, 193, 308, 449, 602),
        4: (378, 434, 490, 553, 616, 658),
        6: (466, 517, 567, 616, 666, 719, 772, 822, 873),
        8: (682.5, 711, 754, 797, 841, 885, 916.5, 948),
    },
    3: {
        2: (30, 40, 50, 64, 78, 99, 120, 157, 193, 251, 308, 379, 449, 526, 602),
        4: (340, 378, 434, 490, 553, 616),
        6: (438, 466, 517, 567, 616, 666, 719, 772),
    },
}
_CQI_RATES: dict[int, dict[int, tuple[float, ...]]] = {
    1: {
        2: (78, 120, 193, 308, 449, 602),
        4: (378, 490, 616),
        6: (466, 567, 666, 772, 873, 948),
    },
    2: {
        2: (78, 193, 449),
        4: (378, 490, 616),
        6: (466, 567, 666, 772, 873),
        8: (711, 797, 885, 948),
    },
    3: {
        2: (30, 50, 78, 120, 193, 308, 449, 602),
        4: (378, 490, 616),
        6: (466, 567, 666, 772),
    },
}
_CQI_TARGETS = {1: 0.1, 2: 0.1, 3: 1e-5}


def check_integers(values: ArrayLike, name: str, minimum: int, maximum: int) -> Int64Array:
    array = to_float_array(values, name)
    is_valid = (array >= minimum) & (array <= maximum) & (array == np.floor(array))
    check_elements(is_valid, array, f"{name} must be an integer from {minimum} to {maximum}")
    return array.astype(np.int64)


def _get_table_columns(
    tables: dict[int, Any], table: int, name: str
) -> tuple[Int64Array, Float64Array]:
    if check_count(table, name) not in tables:
        raise InputError(Parameter(name), f" must be 1, 2 or 3; got {table!r}.")
    qm = np.repeat(list(tables[table]), [len(rates) for rates in tables[table].values()])
    return qm, np.concatenate(list(tables[table].values())) / 1024


def get_modulation_and_rate(mcs: ArrayLike, mcs_table: int) -> tuple[Int64Array, Float64Array]:
    qm, rate = _get_table_columns(_MCS_RATES, mcs_table, "mcs_table")
    index = check_integers(mcs, "mcs", 0, len(qm) - 1)
    return qm[index], rate[index]


def _build_frame(
    qm: Int64Array, rate: Float64Array, index_name: str, first_index: int
) -> pd.DataFrame:
    rows = pd.RangeIndex(first_index, first_index + len(qm), name=index_name)
    return pd.DataFrame({"qm": qm, "rate": rate, "efficiency": qm * rate}, rows)


def mcs_table(table: int) -> pd.DataFrame:
    """Table 5.1.3.1-1 (to 64QAM), -2 (to 256QAM) or -3 (low spectral efficiency).

    Returns
    -------
    DataFrame, indexed by MCS
        ``qm`` is the bits per symbol, ``rate`` the code rate, and ``efficiency`` their product.
        The indices that specify only a modulation, for retransmissions, are omitted.

    Examples
    --------
    >>> print(mcs_table(3).loc[[0, 28]].round(3).to_string(index=False))
     qm  rate  efficiency
      2 0.029       0.059
      6 0.754       4.523
    """
    return _build_frame(*_get_table_columns(_MCS_RATES, table, "table"), "mcs", 0)


def cqi_table(table: int) -> pd.DataFrame:
    """Table 5.2.2.1-2, -3 or -4, which go with MCS tables 1, 2 and 3.

    Returns
    -------
    DataFrame, indexed by CQI from 1 to 15
        The columns of :func:`mcs_table`, and ``target_error``. A terminal reports the highest CQI
        whose BLER is at most ``target_error``, or 0 if there is none.
    """
    frame = _build_frame(*_get_table_columns(_CQI_RATES, table, "table"), "cqi", 1)
    return frame.assign(target_error=_CQI_TARGETS[table])
