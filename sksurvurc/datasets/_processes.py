"""Random processes from which the channels are built: fading, drift, on-off sources and bursts.

Functions that take `n_samples` return an array. The others yield an infinite sequence of chunks.
"""

from collections.abc import Iterator
from itertools import count

import numpy as np
from numpy.typing import NDArray
from scipy.signal import lfilter

from sksurvurc._checks import BoolArray, Float64Array
from sksurvurc.datasets._fading import make_fading
from sksurvurc.datasets._streams import CHUNK_SIZE, compute_power, iter_clarke_noise

_MEDIAN_DOPPLER_PER_SLOT = 0.02
_DOPPLER_RATIO = 4.0
_DRIFT_PERIOD_SLOTS = (10_000, 30_000)
_SAMPLES_PER_CYCLE = 64
_MEAN_SLOTS_OFF_AND_ON = (1000, 2000)
_BURST_PERIOD_SLOTS = 50
_BURST_SLOTS = 5


def simulate_rayleigh_power(
    n_samples: int, rng: np.random.Generator, doppler: float
) -> Float64Array:
    """Return power of unit mean. `doppler` is in cycles per sample."""
    return make_fading(n_samples, doppler=doppler, sample_rate=1, output="power", random_state=rng)


def simulate_gauss_markov(
    n_samples: int, rng: np.random.Generator, correlation_length: float
) -> Float64Array:
    """Return a standard normal process with autocorrelation ``exp(-lag / correlation_length)``."""
    correlation = np.exp(-1 / correlation_length)
    innovations = rng.standard_normal(n_samples)
    innovations[1:] *= np.sqrt(1 - correlation**2)
    return lfilter([1], [1, -correlation], innovations)


def simulate_episode_indices(
    n_samples: int, rng: np.random.Generator, *mean_lengths: float
) -> NDArray[np.intp]:
    """Return each sample's episode index. Lengths are geometric, cycling through `mean_lengths`."""
    ends = np.zeros(1, np.intp)
    n_cycles = 1 + int(n_samples / sum(mean_lengths))
    while ends[-1] < n_samples:
        lengths = rng.geometric(1 / np.tile(mean_lengths, n_cycles))
        ends = np.append(ends, ends[-1] + lengths.cumsum())
    return np.repeat(np.arange(len(ends) - 1), np.diff(np.minimum(ends, n_samples)))


def simulate_on_off_mask(
    n_samples: int, rng: np.random.Generator, mean_off: float, mean_on: float
) -> BoolArray:
    """Return the state of a two-state Markov source that starts off."""
    return simulate_episode_indices(n_samples, rng, mean_off, mean_on) % 2 == 1


def draw_normal_per_episode(episode: NDArray[np.intp], rng: np.random.Generator) -> Float64Array:
    """Return a standard normal value for each sample, constant within each episode."""
    return rng.standard_normal(episode[-1] + 1)[episode]


def iter_nonstationary_power(rng: np.random.Generator) -> Iterator[Float64Array]:
    """Yield an on-off Rayleigh interferer with a varying Doppler shift, and unit power while on."""
    gain_rng, switch_rng = rng.spawn(2)
    period = gain_rng.uniform(*_DRIFT_PERIOD_SLOTS)
    phase = gain_rng.random()
    gains = iter_variable_doppler_gain(
        gain_rng, _MEDIAN_DOPPLER_PER_SLOT, _DOPPLER_RATIO, period, phase
    )
    for gain, is_active in zip(gains, _iter_on_off_mask(switch_rng), strict=True):
        yield compute_power(gain) * is_active


def iter_burst_mask(rng: np.random.Generator) -> Iterator[BoolArray]:
    """Yield whether a periodic transmitter is active in each slot."""
    for start in count(int(rng.integers(_BURST_PERIOD_SLOTS)), CHUNK_SIZE):
        yield np.arange(start, start + CHUNK_SIZE) % _BURST_PERIOD_SLOTS < _BURST_SLOTS


def iter_variable_doppler_gain(
    rng: np.random.Generator,
    doppler: float,
    doppler_ratio: float,
    period: float,
    phase: float = 0.0,
) -> Iterator[Float64Array]:
    """Yield the gain along an oversampled Clarke field, traversed at a periodically varying speed.

    Over `period` slots, the Doppler shift varies between ``doppler / doppler_ratio`` and
    ``doppler * doppler_ratio``.
    """
    source = iter_clarke_noise(rng, 1 / _SAMPLES_PER_CYCLE)
    field = next(source)
    position = 0.0
    for start in count(0, CHUNK_SIZE):
        sine = np.sin(2 * np.pi * (np.arange(start, start + CHUNK_SIZE) / period + phase))
        path = position + np.cumsum(doppler * doppler_ratio**sine * _SAMPLES_PER_CYCLE)
        while field.shape[1] < path[-1] + 2:
            field = np.hstack([field, next(source)])
        yield np.array(
            [np.interp(path, np.arange(len(component)), component) for component in field]
        )
        field = field[:, int(path[-1]) :]
        position = path[-1] % 1


def _iter_on_off_mask(rng: np.random.Generator) -> Iterator[BoolArray]:
    state = int(rng.random() < _MEAN_SLOTS_OFF_AND_ON[1] / sum(_MEAN_SLOTS_OFF_AND_ON))
    buffer = np.empty(0, bool)
    while True:
        while len(buffer) < CHUNK_SIZE:
            length = rng.geometric(1 / _MEAN_SLOTS_OFF_AND_ON[state])
            buffer = np.append(buffer, np.full(length, bool(state)))
            state = 1 - state
        yield buffer[:CHUNK_SIZE]
        buffer = buffer[CHUNK_SIZE:]
