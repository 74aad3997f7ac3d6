"""Named channels that violate the assumptions of Rayleigh fading: heavy tails, bursts, rounding."""

from collections.abc import Callable
from functools import partial

import numpy as np
from numpy.random import Generator

from sksurvurc._checks import (
    Float64Array,
    RandomStateLike,
    check_choice,
    check_count,
    create_generator,
)
from sksurvurc.datasets._fading import make_fading
from sksurvurc.datasets._processes import (
    draw_normal_per_episode,
    iter_variable_doppler_gain,
    simulate_episode_indices,
    simulate_gauss_markov,
    simulate_on_off_mask,
    simulate_rayleigh_power,
)
from sksurvurc.datasets._streams import (
    compute_power,
    concatenate_chunks,
    draw_white_noise,
    truncate_chunks,
)

Simulator = Callable[[int, Generator], Float64Array]


def _convert_to_linear(level_db: Float64Array | float) -> Float64Array:
    return np.power(10.0, level_db / 10)


def _simulate_rayleigh_sum(n_samples: int, rng: Generator) -> Float64Array:
    return _convert_to_linear(np.array([5, 0, -3])) @ [
        simulate_rayleigh_power(n_samples, rng, 0.05) for _ in range(3)
    ]


def _simulate_noise_floor(n_samples: int, rng: Generator) -> Float64Array:
    """Return the power of unit-variance noise, averaged over 8 samples."""
    return rng.standard_gamma(8, n_samples) / 8


def _simulate_on_off(n_samples: int, rng: Generator) -> Float64Array:
    sources = [
        simulate_on_off_mask(n_samples, rng, 200, 50)
        * simulate_rayleigh_power(n_samples, rng, 0.02)
        for _ in range(3)
    ]
    return _convert_to_linear(np.array([15, 8, 3])) @ sources


def _simulate_wifi(n_samples: int, rng: Generator) -> Float64Array:
    episode = simulate_episode_indices(n_samples, rng, 40, 6)
    transmitter_db = rng.choice([8, 15, 22], episode[-1] + 1)[episode]
    frames = np.where(
        episode % 2,
        _convert_to_linear(transmitter_db + 2 * draw_normal_per_episode(episode, rng)),
        0,
    )
    in_beacon = np.arange(n_samples) % 102.4 < 2
    return _simulate_noise_floor(n_samples, rng) + frames + 100 * in_beacon


def _simulate_steps_db(n_samples: int, rng: Generator, mean_length: int) -> Float64Array:
    return 4 * draw_normal_per_episode(simulate_episode_indices(n_samples, rng, mean_length), rng)


_INTERFERENCE_SIMULATORS: dict[str, Simulator] = {
    "log_normal": lambda n_samples, rng: _convert_to_linear(
        8 * simulate_gauss_markov(n_samples, rng, 50)
    ),
    "pareto": lambda n_samples, rng: np.expm1(rng.standard_exponential(n_samples) / 1.5),
    "on_off": _simulate_on_off,
    "slow_on_off": lambda n_samples, rng: (
        np.where(simulate_on_off_mask(n_samples, rng, 3000, 2000), 10, 1)
        * _simulate_noise_floor(n_samples, rng)
    ),
    "wifi": _simulate_wifi,
    "steps": lambda n_samples, rng: (
        _convert_to_linear(_simulate_steps_db(n_samples, rng, 5000))
        * _simulate_rayleigh_sum(n_samples, rng)
    ),
    "whole_db": lambda n_samples, rng: _convert_to_linear(
        np.rint(10 * np.log10(_simulate_rayleigh_sum(n_samples, rng)))
    ),
    "held": lambda n_samples, rng: _convert_to_linear(
        np.rint(5 + _simulate_steps_db(n_samples, rng, 200))
    ),
}


def _simulate_rayleigh_db(n_samples: int, rng: Generator, noise_db: float = -40) -> Float64Array:
    return make_fading(n_samples, doppler=10, sample_rate=1000, noise_db=noise_db, random_state=rng)


def _simulate_quantized_db(n_samples: int, rng: Generator) -> Float64Array:
    return np.rint(_simulate_rayleigh_db(n_samples, rng)) + 0.5


def _simulate_variable_doppler_db(n_samples: int, rng: Generator) -> Float64Array:
    gains = iter_variable_doppler_gain(rng, doppler=0.01, doppler_ratio=2, period=60_000)
    powers = (compute_power(gain + 0.01 * draw_white_noise(rng, gain.shape[1])) for gain in gains)
    return 10 * np.log10(concatenate_chunks(truncate_chunks(powers, n_samples), n_samples))


def _simulate_body_blockage_db(n_samples: int, rng: Generator) -> Float64Array:
    # Blockages start and end between samples, so a sample on an edge can see half the loss.
    oversampled_mask = np.append(False, simulate_on_off_mask(5 * n_samples, rng, 500, 50))[
        :-1
    ].reshape(n_samples, 5)
    loss_db = oversampled_mask[:, :2].mean(axis=1) * (
        30 + 4 * simulate_gauss_markov(n_samples, rng, 10)
    )
    return rng.normal(-78, 1, n_samples) + 2 * simulate_gauss_markov(n_samples, rng, 40) - loss_db


_LEVEL_SIMULATORS: dict[str, Simulator] = {
    "rayleigh": _simulate_rayleigh_db,
    "noisier": partial(_simulate_rayleigh_db, noise_db=-30),
    "whole_db": _simulate_quantized_db,
    "swinging": _simulate_variable_doppler_db,
    "held": lambda n_samples, rng: _simulate_quantized_db(n_samples, rng)[
        np.arange(n_samples) // 10 * 10
    ],
    "shadowed": lambda n_samples, rng: (
        5
        + 6 * simulate_gauss_markov(n_samples, rng, 20_000)
        + _simulate_rayleigh_db(n_samples, rng)
    ),
    "body_blockage": _simulate_body_blockage_db,
}


def _simulate_rounded_db(n_samples: int, rng: Generator) -> Float64Array:
    fading_db = make_fading(n_samples, doppler=0.005, sample_rate=1, k_factor=5, random_state=rng)
    return np.round(15 + fading_db, 1)


def _simulate_quiet_factory_db(n_samples: int, rng: Generator) -> Float64Array:
    return 15 + 10 * np.log10(
        np.mean([simulate_rayleigh_power(n_samples, rng, 0.01) for _ in range(4)], axis=0)
    )


def _simulate_factory_db(n_samples: int, rng: Generator) -> Float64Array:
    snr_db = _simulate_quiet_factory_db(n_samples, rng)
    episode = simulate_episode_indices(n_samples, rng, 90, 10)
    burst = _convert_to_linear(10 + 2 * draw_normal_per_episode(episode, rng))
    return snr_db - np.where(episode % 2, 10 * np.log10(1 + burst), 0)


_SINR_SIMULATORS: dict[str, Simulator] = {
    "rounded": _simulate_rounded_db,
    "factory": _simulate_factory_db,
    "quiet_factory": _simulate_quiet_factory_db,
}

#: The names that :func:`make_harsh_interference` takes.
INTERFERENCE_CHANNELS = tuple(_INTERFERENCE_SIMULATORS)
#: The names that :func:`make_level_db` takes.
LEVEL_CHANNELS = tuple(_LEVEL_SIMULATORS)
#: The names that :func:`make_sinr_db` takes.
SINR_CHANNELS = tuple(_SINR_SIMULATORS)


def _simulate_channel(
    channels: dict[str, Simulator], n_samples: int, channel: str, seed: RandomStateLike
) -> Float64Array:
    check_choice(channel, "channel", channels)
    return channels[channel](check_count(n_samples, "n_samples"), create_generator(seed))


def make_harsh_interference(
    n_samples: int, channel: str, *, random_state: RandomStateLike = None
) -> Float64Array:
    """Simulate interference that is hard to predict, for a noise of 1 and a signal of 100.

    Parameters
    ----------
    n_samples : int
    channel : str
        Lengths are means, in slots, of geometric distributions.

        - "log_normal": 8 dB of shadowing with a correlation length of 50 slots.
        - "pareto": independent slots with a Pareto tail of index 1.5, of infinite variance.
        - "on_off": Rayleigh interferers at 15, 8 and 3 dB, each on for 50 and off for 200.
        - "slow_on_off": a noisy floor that rises 10 dB for 2,000 slots, then falls for 3,000.
        - "wifi": frames of 6 slots, 40 apart, near 8, 15 or 22 dB; beacons every 102.4 slots.
        - "steps": three Rayleigh interferers, whose level is redrawn every 5,000 slots.
        - "whole_db": the same interferers at a constant level, rounded to integer decibels.
        - "held": an integer level in decibels, which is held for 200 slots.
    random_state : int, Generator or RandomState, optional

    Returns
    -------
    ndarray of shape (n_samples,)
        Linear power, without the noise.

    Examples
    --------
    >>> power = make_harsh_interference(100_000, "on_off", random_state=0)
    >>> print(f"{(power == 0).mean():.1f}")
    0.5
    """
    return _simulate_channel(_INTERFERENCE_SIMULATORS, n_samples, channel, random_state)


def make_level_db(
    n_samples: int, channel: str, *, random_state: RandomStateLike = None
) -> Float64Array:
    """Simulate the received level of a link, as a receiver would log it.

    Parameters
    ----------
    n_samples : int
    channel : str
        All but the last are sampled at 1 kHz, and suit a threshold of -8 dB.

        - "rayleigh": unit power, a Doppler shift of 10 Hz, and noise at -40 dB.
        - "noisier": noise at -30 dB.
        - "whole_db": logged in steps of 1 dB, which lie halfway between integers.
        - "swinging": the Doppler shift varies between 5 and 20 Hz, once a minute.
        - "held": as "whole_db", with each value repeated for 10 samples.
        - "shadowed": 5 dB stronger, with 6 dB of shadowing whose correlation time is 20 s.
        - "body_blockage": dBm at 20 Hz, for a threshold of -95. The level of -78 drops by
          30 dB for 0.5 s, every 5.5 s on average.
    random_state : int, Generator or RandomState, optional

    Returns
    -------
    ndarray of shape (n_samples,)

    Examples
    --------
    >>> level_db = make_level_db(100_000, "body_blockage", random_state=0)
    >>> print(f"{(level_db < -95).mean():.2f}")
    0.09
    """
    return _simulate_channel(_LEVEL_SIMULATORS, n_samples, channel, random_state)


def make_sinr_db(
    n_samples: int, channel: str, *, random_state: RandomStateLike = None
) -> Float64Array:
    """Simulate the SINR of each slot, in decibels.

    Parameters
    ----------
    n_samples : int
    channel : str
        - "rounded": a Rician link at 15 dB, with K = 5 and a Doppler shift of 0.005 of the slot
          rate, logged to 0.1 dB.
        - "quiet_factory": four Rayleigh branches, combined to 15 dB, with a Doppler shift of
          0.01 of the slot rate.
        - "factory": the same, with bursts of interference 10 dB over the noise, with a standard
          deviation of 2 dB. They last 10 slots on average, and occupy a tenth of all slots.
    random_state : int, Generator or RandomState, optional

    Returns
    -------
    ndarray of shape (n_samples,)

    Examples
    --------
    >>> sinr_db = make_sinr_db(100_000, "factory", random_state=0)
    >>> print(f"{(sinr_db < 7).mean():.1f}")
    0.1
    """
    return _simulate_channel(_SINR_SIMULATORS, n_samples, channel, random_state)
