"""The summed power of several Rayleigh interferers."""

from collections.abc import Iterator, Sequence
from itertools import repeat

import numpy as np

from sksurvurc._checks import Float64Array, RandomStateLike, check_choice, check_count, check_finite
from sksurvurc.datasets._processes import iter_burst_mask, iter_nonstationary_power
from sksurvurc.datasets._streams import (
    CHUNK_SIZE,
    compute_power,
    concatenate_chunks,
    iter_clarke_noise,
    iter_filtered_noise,
    spawn_generators,
    truncate_chunks,
)

_INTERFERERS_DB = (5.0, 3.0, 0.0, -2.0, -5.0)
_FAST_DOPPLER_PER_SLOT = 0.05
_JITTER_DB = 0.5
_SMOOTH_SLOTS = 100


def make_interference(
    n_samples: int,
    scenario: str = "fast",
    *,
    interferers_db: Sequence[float] = _INTERFERERS_DB,
    random_state: RandomStateLike = None,
) -> Float64Array:
    """Simulate the total interference power in each slot, in units of the noise power.

    Parameters
    ----------
    n_samples : int
    scenario : {"independent", "fast", "smooth", "nonstationary"}, default="fast"
        - "independent": slots are independent and identically distributed.
        - "fast": Clarke spectrum with a Doppler shift of 0.05 of the slot rate; the sum is
          multiplied by log-normal jitter of 0.5 dB.
        - "smooth": each gain is complex white noise through a moving average of 100 slots.
        - "nonstationary": like "fast", but each Doppler shift varies between 0.005 and 0.08 of
          the slot rate, and each interferer is on for 2,000 slots and off for 1,000, on average.
          For 5 slots in every 50, a burst adds as much power as all the interferers together.
    interferers_db : sequence of float, default=(5, 3, 0, -2, -5)
        Mean power of each Rayleigh interferer over the noise.
    random_state : int, Generator or RandomState, optional
        With one seed, a longer trace begins with the shorter one.

    Returns
    -------
    ndarray of shape (n_samples,)
        Linear power, without the noise.

    Examples
    --------
    >>> power = make_interference(1_000_000, "independent", random_state=0)
    >>> print(f"{power.mean():.1f}")
    7.1
    """
    chunks = iter_interference(
        n_samples, scenario, interferers_db=interferers_db, random_state=random_state
    )
    return concatenate_chunks(chunks, n_samples)


def iter_interference(
    n_samples: int,
    scenario: str = "fast",
    *,
    interferers_db: Sequence[float] = _INTERFERERS_DB,
    random_state: RandomStateLike = None,
) -> Iterator[Float64Array]:
    """Yield the trace of :func:`make_interference` in consecutive chunks, in constant memory."""
    check_count(n_samples, "n_samples")
    check_choice(scenario, "scenario", ("independent", "fast", "smooth", "nonstationary"))
    mean_power = 10 ** (check_finite(interferers_db, "interferers_db").ravel() / 10)
    if not mean_power.size:
        raise ValueError("interferers_db is empty; give the level of at least one interferer.")
    jitter_rng, *rngs = spawn_generators(random_state, 1 + len(mean_power))

    def iter_chunks() -> Iterator[Float64Array]:
        in_burst = iter_burst_mask(jitter_rng)
        for powers in zip(*(_iter_unit_power(scenario, rng) for rng in rngs), strict=True):
            total = mean_power @ np.array(powers)
            if scenario == "nonstationary":
                total += mean_power.sum() * next(in_burst)
            if scenario in ("fast", "nonstationary"):
                total *= jitter_rng.lognormal(0, _JITTER_DB * np.log(10) / 10, len(total))
            yield total

    return truncate_chunks(iter_chunks(), n_samples)


def _iter_unit_power(scenario: str, rng: np.random.Generator) -> Iterator[Float64Array]:
    if scenario == "independent":
        return map(rng.standard_exponential, repeat(CHUNK_SIZE))
    if scenario == "fast":
        return map(compute_power, iter_clarke_noise(rng, _FAST_DOPPLER_PER_SLOT))
    if scenario == "nonstationary":
        return iter_nonstationary_power(rng)
    return map(compute_power, iter_filtered_noise(rng, np.ones(_SMOOTH_SLOTS)))
