"""The columns of ``link_states``, for the packages above this one. It is not public API."""

import math

import numpy as np
from scipy.signal import lfilter

from sksurvurc._checks import Float64Array

#: The mean age of each exponential moving average of the level, in samples.
LEVEL_AGES = 2.0 ** np.arange(13)
#: The delay of each one-pole filter in the cascade that smooths the power, in level-change times.
POWER_DELAYS = 0.4 * 1.04 ** np.arange(24)
#: The mean age of the power at every second filter. A row holds only these outputs.
POWER_AGES = np.cumsum(np.append(0, POWER_DELAYS))[::2]
#: A soft limit, relative to the threshold's power, so that peaks do not dominate the averages.
MAX_POWER = 1000.0
#: Fading is below 0.04, even if rounded to 1 dB. A random walk or a drive log is above 0.06.
MAX_FADING_LOG_CURVATURE = math.log(0.045)

COLUMNS = (
    "margin_db",
    *(f"trend_db_{age:.0f}" for age in LEVEL_AGES[:-1:2]),
    "log_samples_up",
    "log_step_db",
    "sample_rate",
    "log_coherence_time",
    "log_coherence_count",
    "log_curvature",
    "log_noise",
    *(f"power_{age:.2f}" for age in POWER_AGES[::-1]),
)
N_COLUMNS = len(COLUMNS)
MARGIN = 0
SAMPLES_UP, STEP, SAMPLE_RATE, CHANGE_TIME, CHANGE_COUNT, CURVATURE, NOISE, POWERS = range(
    COLUMNS.index("log_samples_up"), COLUMNS.index("log_noise") + 2
)
LONGEST_TREND = SAMPLES_UP - 1


def has_state_columns(X: Float64Array) -> bool:
    """Return whether `X` starts with `COLUMNS`, unchanged: the last is a function of the first."""
    if X.shape[1] < N_COLUMNS:
        return False
    sampled_rows = X[:: len(X) // 100 + 1]
    power = 1 / (10 ** (sampled_rows[:, MARGIN].clip(-100) / -10) + 1 / MAX_POWER)
    return bool(np.allclose(sampled_rows[:, N_COLUMNS - 1], power, rtol=1e-3))


def add_receiver_noise(
    X: Float64Array, amplitude_ratio: Float64Array, excess_ratio: float, rng: np.random.Generator
) -> Float64Array:
    """Return the rows of a receiver whose noise has `amplitude_ratio` times the amplitude.

    The filters are linear, so their response to white noise adds to their outputs. It is made
    `excess_ratio` times as strong as the returned `log_noise` indicates.
    """
    change_time = np.exp(np.median(X[:, CHANGE_TIME]))
    responses = [np.eye(1, int(2 * POWER_AGES[-1] * change_time) + 1)[0]]
    for gain in 1 / (POWER_DELAYS * change_time + 0.5):
        responses.append(lfilter([gain / 2, gain / 2], [1, gain - 1], responses[-1]))
    covariance_root = np.linalg.qr(np.transpose(responses[::-2]), mode="r")

    noisy = np.array(X, float)
    powers = noisy[:, POWERS:N_COLUMNS]
    amplitude = np.exp(X[:, NOISE] + X[:, CHANGE_TIME] / 2) * np.sqrt(amplitude_ratio**2 - 1)
    white_noise = rng.standard_normal((len(X), len(covariance_root)))
    # Thermal noise grows with the square root of the power, and quantisation noise linearly.
    scale = 2 * excess_ratio * amplitude[:, None] * (np.abs(powers) + 1) ** 0.75
    powers += scale * (white_noise @ covariance_root)
    noisy[:, MARGIN] = 10 * np.log10(powers[:, -1].clip(1))
    noisy[:, NOISE] += np.log(amplitude_ratio)
    return noisy
