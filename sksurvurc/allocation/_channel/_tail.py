"""The survival function of the pooled residuals, extrapolated past the largest one."""

import numpy as np

from sksurvurc._checks import BoolArray, Float64Array

# With fewer excesses, sampling noise makes some exponential tails look very heavy.
_MIN_EXCESSES = 120
_MIN_CLUSTERS = 10
# Far out in the tail, the heaviest shape would dominate the mixture however unlikely it is.
_MIN_POSTERIOR_ODDS = 0.03


def select_tail_threshold(residuals: Float64Array) -> float:
    """Return the residual that ``2 sqrt(n)`` others exceed, or a lower one if those are too few."""
    share = max(2 * np.sqrt(len(residuals)), _MIN_EXCESSES) / len(residuals)
    while True:
        threshold = float(np.quantile(residuals, max(1 - share, 0.5)))
        if share >= 0.5 or count_clusters(residuals > threshold) >= _MIN_CLUSTERS:
            return threshold
        share *= 2


def count_clusters(is_excess: BoolArray) -> int:
    """Count the runs of consecutive excesses."""
    return int(np.count_nonzero(np.diff(is_excess, prepend=False) & is_excess))


def compute_tail_survival(
    excesses: Float64Array, cluster_size: float, exponent: float, points: Float64Array
) -> Float64Array:
    """Return the probability that a new excess over the threshold exceeds each of the `points`.

    It is the posterior predictive of a generalised Pareto distribution, on a grid of shapes and
    scales, so it is heavier when clusters are few. `exponent` is that of the power transform.
    """
    # Half the prior lies on the lightest tail that fading gives: exponential in power (shape 0),
    # and Gaussian in decibels, which resembles shape -0.1 between the quantiles of interest.
    extra_shapes = np.linspace(0, 1, 21)[:, None]
    log_prior = np.where(extra_shapes, -2 * extra_shapes, np.log(len(extra_shapes) - 1))
    # The small offset avoids shape 0, where the formula is a limit.
    shapes = extra_shapes - 0.1 * (1 - exponent) + 1e-9
    scales = np.median(excesses) / np.log(2) * np.geomspace(1 / 8, 8, 61)

    def compute_log_base(rates: Float64Array, values: Float64Array) -> Float64Array:
        return np.log1p(np.maximum(np.multiply.outer(rates, values), 1e-16 - 1))

    log_bases = compute_log_base(shapes / scales, excesses).sum(axis=-1)
    log_likelihood = -len(excesses) * np.log(scales) - (1 + 1 / shapes) * log_bases
    log_posterior = log_likelihood / cluster_size + log_prior
    weights = np.exp(log_posterior - log_posterior.max())
    shape_weights = weights.sum(axis=1)
    weights[shape_weights < _MIN_POSTERIOR_ODDS * shape_weights.max()] = 0
    row, column = np.nonzero(weights > 1e-6)
    survivals = np.exp(-compute_log_base(shapes[row, 0] / scales[column], points) / shapes[row])
    return weights[row, column] @ survivals / weights[row, column].sum()
