"""The mutual information of Gray QAM with bit-interleaved coded modulation (BICM).

It is stored as the log-odds of the information per bit, a smooth increasing function of the SINR
in dB. Uniformly spaced tables, with one row per modulation, give the function and its inverse.
"""

from functools import cache

import numpy as np
from scipy.interpolate import PchipInterpolator
from scipy.special import expit, logit, roots_hermitenorm

from sksurvurc._checks import Float64Array
from sksurvurc.nr._tables import Int64Array

MODULATION_ORDERS = (2, 4, 6, 8)
_SINRS_DB = np.linspace(-80, 40, 1201)
_LOG_ODDS = np.linspace(-16, 10, 1301)


def _integrate_bit_information(sinr_db: Float64Array, qm: int) -> Float64Array:
    """Return the information per bit, by Gauss-Hermite quadrature over one axis of the noise."""
    amplitudes = np.arange(2 ** (qm // 2))
    labels = (amplitudes ^ amplitudes >> 1)[:, None] >> np.arange(qm // 2) & 1
    noise, weights = roots_hermitenorm(40)
    spacing = np.sqrt(12 * 10 ** (sinr_db / 10) / (len(amplitudes) ** 2 - 1))
    # Axes: transmitted amplitude, SINR, noise, candidate amplitude.
    distance = (amplitudes[:, None] - amplitudes)[:, None, None] * spacing[:, None, None]
    likelihood = np.exp(-0.5 * (noise[:, None] + distance) ** 2)
    bit_matches = (labels[:, None, None] == labels).astype(float)
    posterior = likelihood @ bit_matches / likelihood.sum(axis=-1, keepdims=True)
    return np.log2(2 * posterior).mean(axis=(0, -1)) @ weights / weights.sum()


@cache
def _build_tables() -> tuple[Float64Array, Float64Array]:
    coarse_db = _SINRS_DB[::10]
    forward = []
    inverse = []
    for qm in MODULATION_ORDERS:
        log_odds = logit(np.minimum(_integrate_bit_information(coarse_db, qm), 1 - 1e-9))
        fine_log_odds = PchipInterpolator(coarse_db, log_odds)(_SINRS_DB)
        forward.append(fine_log_odds)
        inverse.append(np.interp(_LOG_ODDS, fine_log_odds, _SINRS_DB))
    return np.array(forward), np.array(inverse)


def _interpolate_table(
    table: Float64Array, grid: Float64Array, value: Float64Array, qm: Int64Array
) -> Float64Array:
    position = np.clip((value - grid[0]) / (grid[1] - grid[0]), 0, len(grid) - 1.001)
    grid_index = position.astype(np.intp)
    flat_index = grid_index + (qm // 2 - 1) * len(grid)
    lower_value = table.take(flat_index)
    return lower_value + (position - grid_index) * (table.take(flat_index + 1) - lower_value)


def convert_to_db(sinr: Float64Array) -> Float64Array:
    return 10 * np.log10(np.maximum(sinr, 1e-30))


def compute_bit_information(sinr_db: Float64Array, qm: Int64Array) -> Float64Array:
    """Return the mutual information per coded bit, from 0 to 1."""
    return expit(_interpolate_table(_build_tables()[0], _SINRS_DB, sinr_db, qm))


def compute_limit_sinr_db(rate: Float64Array, qm: Int64Array) -> Float64Array:
    """Return the BICM limit: the SINR at which the information per coded bit equals `rate`."""
    return _interpolate_table(_build_tables()[1], _LOG_ODDS, logit(np.clip(rate, 0, 1)), qm)
