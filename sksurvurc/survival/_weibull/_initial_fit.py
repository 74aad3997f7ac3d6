"""The Weibull fit from which the hybrid and the MLP start.

Both work on a period's position, ``log H(time)`` of that fit. It has no unit, and its standard
deviation is near 1.3.
"""

import warnings
from contextlib import suppress

import numpy as np
import pandas as pd
from scipy.ndimage import gaussian_filter1d

from sksurvurc._checks import Float64Array
from sksurvurc.survival._heaping import Heaping, fit_heaping, infer_tie_resolution
from sksurvurc.survival._weibull._likelihood import NoFiniteFitError, WeibullFit, fit_weibull
from sksurvurc.traces import Durations

_BANDWIDTH = 0.25
_MERGED_WIDTH = 1 / 256


def fit_initial_weibull(
    X: Float64Array | None, durations: Durations, weight: Float64Array
) -> tuple[WeibullFit, Durations, Heaping]:
    """Return the fit, the durations that it used, and the map from true time to their time."""
    if weight.mean() < 0.1:
        warnings.warn(
            f"sample_weight counts periods, and its {len(weight)} values add up to only "
            f"{weight.sum():.3g}, which makes the model very conservative. Scale them to mean 1.",
            stacklevel=4,
        )
    heaping = fit_heaping(durations, weight)
    if heaping.step:
        entry = None if durations.entry is None else heaping.flatten(durations.entry)
        durations = Durations(durations.event, heaping.flatten(durations.time), entry)
    elif (censored_durations := infer_tie_resolution(durations, weight)) is not durations:
        # One or two intervals do not identify a distribution, but the same exact times do.
        with suppress(NoFiniteFitError):
            return fit_weibull(X, censored_durations, weight), censored_durations, heaping
    return fit_weibull(X, durations, weight), durations, heaping


def correct_shape_for_covariates(
    fit: WeibullFit,
    covariates: Float64Array,
    durations: Durations,
    weight: Float64Array,
) -> WeibullFit:
    """Lower the shape about the mean failure, to undo the overfitting of the covariates.

    With ``p`` covariates and ``n`` failures, the residuals of a regression have ``1 - p / n`` of
    the true variance, and its errors on new rows have ``1 + p / n`` of it.
    """
    failure_weight = weight * durations.event
    covariate_count = covariates.shape[1]
    if not covariate_count:
        return fit
    covariates_per_failure = min(covariate_count / failure_weight.sum(), 0.8)
    shape_ratio = np.sqrt((1 - covariates_per_failure) / (1 + covariates_per_failure))
    theta = fit.theta * shape_ratio
    theta[0] += (1 - shape_ratio) * np.average(
        fit.compute_position(durations.time, covariates), weights=failure_weight
    )
    return fit._replace(theta=theta)


def compute_nodes(
    position: Float64Array, failure_weight: Float64Array, cell_count: int
) -> tuple[Float64Array, Float64Array]:
    """Return nodes from the first failure to the last time, closer where failures are denser.

    `failure_weight` has one value for each position. Also return the density, which peaks at 1.
    """
    is_failure = (failure_weight > 0) & np.isfinite(position)
    min_position = position[is_failure].min()
    max_position = max(position.max(), min_position + 1e-3)
    counts, edges = np.histogram(
        position[is_failure], 1024, (min_position, max_position), weights=failure_weight[is_failure]
    )
    bandwidth = min(_BANDWIDTH / (max_position - min_position), 0.25) * len(counts)
    density = gaussian_filter1d(counts, bandwidth, mode="constant")
    density /= density.max()
    # A third of the nodes are evenly spaced, so that the tails have nodes too.
    node_cdf = np.cumsum(np.append(0, 2 * np.sqrt(density) + np.sqrt(density).mean()))
    nodes = np.interp(np.linspace(0, node_cdf[-1], cell_count + 1), node_cdf, edges)
    return nodes, np.interp(nodes, edges[1:], density)


def compress_rows(
    weibull: WeibullFit, X: Float64Array | None, durations: Durations, weight: Float64Array
) -> tuple[Float64Array, Durations, Float64Array]:
    """Whiten the covariates. Without any, merge the rows whose times are nearly equal.

    A smooth likelihood hardly changes, and its cost no longer grows with the number of rows.
    """
    if weibull.whitening.basis.size:
        covariates = weibull.whiten(X)
        # In this order, the search for grid cells is several times faster.
        order = weibull.compute_position(durations.time, covariates).argsort()
        return covariates[order], durations.select(order), weight[order]
    log_step = _MERGED_WIDTH / weibull.theta[1]
    max_time = durations.time.max()
    key = durations.event.astype(np.int64)
    interval_start = None if durations.resolution is None else durations.known_up_until()
    for time in durations.time, interval_start, durations.entry:
        if time is not None:
            with np.errstate(divide="ignore"):
                cell = np.minimum(np.rint(np.log(max_time / time) / log_step), 2**20 - 1)
            key = key << 20 | cell.astype(np.int64)
    group, _ = pd.factorize(key, sort=True)
    merged_weight = np.asarray(np.bincount(group, weight), float)

    def average_by_group(values: Float64Array) -> Float64Array:
        return np.bincount(group, weight * values) / merged_weight

    merged = Durations(
        event=np.bincount(group, durations.event) > 0,
        time=average_by_group(durations.time),
        entry=None if durations.entry is None else average_by_group(durations.entry),
        resolution=None
        if interval_start is None
        else average_by_group(durations.time - interval_start),
    )
    return np.empty((len(merged_weight), 0)), merged, merged_weight
