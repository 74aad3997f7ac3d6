"""Bounds on a weighted sum of Poisson counts, such as failures that come in clusters."""

from typing import Any

import numpy as np
from scipy.special import gammaincinv, ndtr, stdtrit

from sksurvurc._checks import Float64Array


def compute_gamma_quantile(mean: Any, variance: Any, probability: float) -> Any:
    """Return a gamma quantile from the mean and the variance, either of which may be zero."""
    size = np.maximum(mean, 1e-100)
    shape = size**2 / np.maximum(variance, 1e-20 * size**2)
    return gammaincinv(shape, probability) / shape * mean


def compute_block_interval(
    failures: Float64Array, sizes: Float64Array, confidence: float
) -> tuple[float, float]:
    """Bound a rate, from the failures in each block of consecutive trials and its size.

    The variance is that between blocks, so failures may cluster within one. The upper bound
    allows for one more cluster than was seen (Fay and Feuer, 1997).
    """
    failures = failures[sizes > 0]
    sizes = sizes[sizes > 0]
    total = failures.sum()
    block_count = len(sizes)
    if block_count < 2:
        return 0.0, 1.0
    variance = (
        ((failures - total / sizes.sum() * sizes) ** 2).sum() * block_count / (block_count - 1)
    )
    # The variance is itself an estimate, which Student's t allows for.
    tail = ndtr(stdtrit(block_count - 1, (1 - confidence) / 2))
    cluster_size = max(variance / total, 1.0) if total else 1.0
    lower = compute_gamma_quantile(total, variance, tail)
    upper = compute_gamma_quantile(total + cluster_size, variance + cluster_size**2, 1 - tail)
    return float(lower / sizes.sum()), float(min(upper / sizes.sum(), 1))
