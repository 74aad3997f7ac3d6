"""Flat fading with the Clarke spectrum."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sksurvurc._checks import (
    RandomStateLike,
    check_choice,
    check_count,
    check_finite,
    check_non_negative,
    check_positive,
)
from sksurvurc.datasets._streams import (
    compute_power,
    concatenate_chunks,
    draw_white_noise,
    iter_clarke_noise,
    spawn_generators,
    truncate_chunks,
)

_MAX_SAMPLES_PER_CYCLE = 1e7


def make_fading(
    n_samples: int,
    *,
    doppler: float = 2.0,
    sample_rate: float = 4000.0,
    k_factor: float = 0.0,
    noise_db: float | None = None,
    output: str = "db",
    random_state: RandomStateLike = None,
) -> NDArray[Any]:
    """Simulate Rayleigh or Rician fading of unit mean power.

    The gain is ``sqrt(K / (K + 1)) + sqrt(1 / (K + 1)) s(t)``, where ``s`` is complex Gaussian
    with autocorrelation ``J0(2 pi doppler t)``. The line of sight has no Doppler shift.

    Parameters
    ----------
    n_samples : int
    doppler : float, default=2.0
        Maximum Doppler shift, in Hz; at least ``sample_rate / 1e7``.
    sample_rate : float, default=4000.0
        In Hz.
    k_factor : float, default=0.0
        Linear ratio ``K`` of line-of-sight to scattered power. Zero is Rayleigh fading.
    noise_db : float, optional
        Power of complex white noise added to the gain.
    output : {"db", "power", "gain"}, default="db"
        The received level in decibels, its linear power, or the complex gain.
    random_state : int, Generator or RandomState, optional
        With one seed, a longer trace begins with the shorter one.

    Returns
    -------
    ndarray of shape (n_samples,)

    Examples
    --------
    >>> power = make_fading(1_000_000, doppler=100, output="power", random_state=0)
    >>> print(f"{power.mean():.1f}")
    1.0
    """
    chunks = iter_fading(
        n_samples,
        doppler=doppler,
        sample_rate=sample_rate,
        k_factor=k_factor,
        noise_db=noise_db,
        output=output,
        random_state=random_state,
    )
    return concatenate_chunks(chunks, n_samples)


def iter_fading(
    n_samples: int,
    *,
    doppler: float = 2.0,
    sample_rate: float = 4000.0,
    k_factor: float = 0.0,
    noise_db: float | None = None,
    output: str = "db",
    random_state: RandomStateLike = None,
) -> Iterator[NDArray[Any]]:
    """Yield the trace of :func:`make_fading` in consecutive chunks, in constant memory."""
    check_count(n_samples, "n_samples")
    check_choice(output, "output", ("db", "power", "gain"))
    check_non_negative(k_factor, "k_factor", "It is a linear ratio, not decibels.")
    doppler_per_sample = float(
        check_positive(doppler, "doppler") / check_positive(sample_rate, "sample_rate")
    )
    if doppler_per_sample * _MAX_SAMPLES_PER_CYCLE < 1:
        raise ValueError(
            f"sample_rate / doppler is {1 / doppler_per_sample:.3g}, which exceeds the limit of "
            f"{_MAX_SAMPLES_PER_CYCLE:.0e}. Lower sample_rate."
        )
    noise_amplitude = 0 if noise_db is None else 10 ** (check_finite(noise_db, "noise_db") / 20)
    scatter_rng, noise_rng = spawn_generators(random_state, 2)

    def iter_chunks() -> Iterator[NDArray[Any]]:
        for gain in iter_clarke_noise(scatter_rng, doppler_per_sample):
            if k_factor:
                gain[0] += np.sqrt(k_factor)
                gain /= np.sqrt(k_factor + 1)
            if noise_amplitude:
                gain += noise_amplitude * draw_white_noise(noise_rng, gain.shape[1])
            if output == "gain":
                yield gain[0] + 1j * gain[1]
            elif output == "power":
                yield compute_power(gain)
            else:
                yield 10 / np.log(10) * np.log(compute_power(gain))

    return truncate_chunks(iter_chunks(), n_samples)
