"""The reliable duration as a function of the threshold, and so of the transmit power."""

import warnings
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import clone

from sksurvurc._checks import check_finite, check_probability
from sksurvurc.survival._base import BaseSurvivalEstimator
from sksurvurc.survival._hybrid._estimator import HybridSurvivalEstimator
from sksurvurc.traces import link_durations


def threshold_sweep(
    rss_db: Any,
    thresholds_db: ArrayLike,
    sample_rate: float | None = None,
    *,
    estimator: BaseSurvivalEstimator | None = None,
    confidence: float | None = 0.95,
    **extraction: Any,
) -> pd.DataFrame:
    """Fit a model at each threshold of one trace (Fig. 5 of the survival paper).

    A threshold 3 dB lower is equivalent to twice the transmit power.

    Parameters
    ----------
    rss_db, sample_rate, **extraction
        As for ``link_durations``, which also takes `times`, `hysteresis_db` and `max_gap`.
    thresholds_db : array-like of shape (n_thresholds,)
    estimator : survival estimator, optional
        It is cloned, and sets epsilon and elapsed. By default ``HybridSurvivalEstimator()``.
    confidence : float or None, default=0.95
        None omits the interval.

    Returns
    -------
    DataFrame
        Indexed by ``threshold_db``, with the columns ``n_periods``, ``n_censored``,
        ``reliable_duration``, ``lower``, ``upper``, ``remaining_mean`` and
        ``remaining_variance``. A threshold that cannot be fitted gets NaN and a warning; if none
        can, the error is raised.

    Examples
    --------
    >>> from sksurvurc.datasets import make_fading
    >>> rss_db = make_fading(4_000_000, random_state=0)
    >>> sweep = threshold_sweep(rss_db, [-8, -11, -14], sample_rate=4000)
    >>> sweep["remaining_mean"].round(1).tolist()
    [0.5, 0.7, 1.0]
    """
    thresholds = np.atleast_1d(check_finite(thresholds_db, "thresholds_db"))
    if thresholds.ndim > 1 or not thresholds.size:
        raise ValueError(f"thresholds_db must be a list of levels; got shape {thresholds.shape}.")
    if confidence is not None:
        check_probability(confidence, "confidence")
    model = HybridSurvivalEstimator() if estimator is None else clone(estimator)
    rows: list[dict[str, Any]] = [{} for _ in thresholds]
    errors = []
    for row, threshold in zip(rows, thresholds, strict=True):
        try:
            periods = link_durations(rss_db, threshold, sample_rate, **extraction)
            row.update(n_periods=len(periods), n_censored=np.sum(~periods.event))
            row["reliable_duration"] = model.fit(periods).reliable_duration()
            mean, second_moment = model.remaining_moment([1, 2])
            variance = second_moment - mean**2 if second_moment < np.inf else np.inf
            row.update(remaining_mean=mean, remaining_variance=variance)
            if confidence is not None:
                row["lower"], row["upper"] = model.reliable_duration_interval(confidence=confidence)
        except ValueError as error:
            errors.append(f"At {threshold:g} dB: {error}")
    if len(errors) == len(rows):
        raise ValueError(errors[0])
    for message in errors:
        warnings.warn(message, stacklevel=2)
    counts = {"n_periods": 0, "n_censored": 0}
    interval_columns = [] if confidence is None else ["lower", "upper"]
    columns = [
        *counts,
        "reliable_duration",
        *interval_columns,
        "remaining_mean",
        "remaining_variance",
    ]
    index = pd.Index(thresholds, name="threshold_db")
    return pd.DataFrame([counts | row for row in rows], index, columns)
