"""Infinite complex Gaussian processes of unit power, generated in chunks.

A chunk has shape (2, n): the in-phase and the quadrature component.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from scipy import fft
from scipy.special import i0, j0

from sksurvurc._checks import Float64Array, RandomStateLike, create_generator

CHUNK_SIZE = 2**15
_DOPPLER_TAPS = 2**13
_INTERPOLATION_TAPS = 12
_KAISER_BETA = 14.0


def spawn_generators(random_state: RandomStateLike, count: int) -> list[np.random.Generator]:
    """Return one generator per source of randomness, so that their draws are independent."""
    return create_generator(random_state).spawn(count)


def draw_white_noise(rng: np.random.Generator, size: int) -> Float64Array:
    return rng.normal(scale=np.sqrt(0.5), size=(2, size))


def iter_filtered_noise(rng: np.random.Generator, taps: Float64Array) -> Iterator[Float64Array]:
    """Yield white noise filtered by overlap-save, which is stationary from the first sample."""
    response = fft.rfft(taps / np.linalg.norm(taps), CHUNK_SIZE)
    overlap = len(taps) - 1
    block = draw_white_noise(rng, CHUNK_SIZE)
    while True:
        yield fft.irfft(fft.rfft(block) * response)[:, overlap:]
        block = np.hstack(
            [block[:, CHUNK_SIZE - overlap :], draw_white_noise(rng, CHUNK_SIZE - overlap)]
        )


def iter_clarke_noise(
    rng: np.random.Generator, doppler_per_sample: float
) -> Iterator[Float64Array]:
    """Yield a process whose autocorrelation at lag k is J0(2 pi doppler_per_sample k)."""
    # Slow fading is drawn at 8 to 16 samples per Doppler cycle, then interpolated.
    factor = max(1, int(1 / (8 * doppler_per_sample)))
    coarse = iter_filtered_noise(rng, _design_doppler_filter(doppler_per_sample * factor))
    return coarse if factor == 1 else _upsample(coarse, factor)


def _design_doppler_filter(doppler_per_sample: float) -> Float64Array:
    lag = np.arange(_DOPPLER_TAPS // 2 + 1)
    # J0 decays too slowly for a finite filter. This taper changes it by less than 0.01.
    taper = np.exp(-0.5 * (8 * lag / _DOPPLER_TAPS) ** 2)
    spectrum = fft.hfft(j0(2 * np.pi * doppler_per_sample * lag) * taper)
    return fft.fftshift(fft.ifft(np.sqrt(np.maximum(spectrum, 0))).real)


def _upsample(coarse: Iterator[Float64Array], factor: int) -> Iterator[Float64Array]:
    half_length = _INTERPOLATION_TAPS // 2
    distance = np.arange(1 - half_length, half_length + 1)[:, None] - np.arange(factor) / factor
    kaiser = i0(_KAISER_BETA * np.sqrt(1 - (distance / half_length) ** 2)) / i0(_KAISER_BETA)
    weights = np.sinc(distance) * kaiser
    step = max(1, CHUNK_SIZE // factor)
    previous_samples = np.empty((2, 0))
    for chunk in coarse:
        samples = np.hstack([previous_samples, chunk])
        neighbours = sliding_window_view(samples, _INTERPOLATION_TAPS, axis=1)
        for start in range(0, neighbours.shape[1], step):
            batch = neighbours[:, start : start + step].reshape(-1, _INTERPOLATION_TAPS)
            yield (batch @ weights).reshape(2, -1)
        previous_samples = samples[:, 1 - _INTERPOLATION_TAPS :]


def compute_power(chunk: Float64Array) -> Float64Array:
    return np.einsum("ij,ij->j", chunk, chunk)


def truncate_chunks(chunks: Iterator[NDArray[Any]], n_samples: int) -> Iterator[NDArray[Any]]:
    """Stop an infinite sequence of 1-D chunks after `n_samples`."""
    while n_samples > 0:
        chunk = next(chunks)[:n_samples]
        n_samples -= len(chunk)
        yield chunk


def concatenate_chunks(chunks: Iterator[NDArray[Any]], n_samples: int) -> NDArray[Any]:
    """Concatenate chunks into a preallocated array, holding only one at a time."""
    first = next(chunks)
    result = np.empty(n_samples, first.dtype)
    n_filled = len(first)
    result[:n_filled] = first
    for chunk in chunks:
        result[n_filled : n_filled + len(chunk)] = chunk
        n_filled += len(chunk)
    return result
