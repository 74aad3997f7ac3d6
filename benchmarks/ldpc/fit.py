"""Fit the numbers of `sksurvurc.nr` to the simulated counts."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.optimize import least_squares
from scipy.special import ndtri, xlogy
from sklearn.linear_model import QuantileRegressor

from benchmarks.ldpc.campaign import COUNTS
from sksurvurc.nr import _fitted
from sksurvurc.nr._harq import combine
from sksurvurc.nr._ldpc import Block, terms, waterfall, weighted_sum

#: How far one code's curve lies from the smooth trend, for its own lifting size and shifts.
SCATTER_DB = 0.1
#: An optimistic model breaks a promise, and a cautious one only wastes a little. So the first gets
#: this share of the weight, which moves the fit most where codes scatter most.
CAUTION = 0.8
#: With fewer errors, a point is too vague to be judged alone.
FEWEST_ERRORS = 5


class Fit(NamedTuple):
    gap: np.ndarray
    width: np.ndarray
    bend: float
    retry_loss: np.ndarray


def read_counts():
    """The points of first attempts, and those with retransmissions."""
    counts = pd.read_csv(COUNTS, dtype={"symbols": str, "offsets_db": str})
    has_retries = counts["symbols"].str.contains(" ")
    return counts[~has_retries], counts[has_retries]


def by_attempt(column):
    return column.str.split(expand=True).astype(float).fillna(0).to_numpy().T


def first_block(points):
    tbs, graph, qm = (points[name].to_numpy() for name in ("tbs", "graph", "qm"))
    return Block(tbs, graph, qm, qm * by_attempt(points["symbols"])[0])


def combined(points):
    sinr = 10 ** ((points["sinr_db"].to_numpy() + by_attempt(points["offsets_db"])) / 10)
    return combine(first_block(points), list(zip(sinr, by_attempt(points["symbols"]), strict=True)))


def telling(points):
    return points[(points["errors"] >= FEWEST_ERRORS) & (points["errors"] < 0.8 * points["blocks"])]


def optimism_db(curve, sinr_db, points):
    """How much more SINR the code needed for each point's error than the model says."""
    return sinr_db - curve.sinr_db((points["errors"] / points["blocks"]).to_numpy())


def fit_first_attempts(points):
    """By binomial deviance, so that points with few errors or none count too."""
    block = first_block(points)
    errors, blocks, sinr_db = (points[name].to_numpy() for name in ("errors", "blocks", "sinr_db"))
    n_gap, n_width = map(len, terms(block))

    def split(numbers):
        return numbers[:n_gap], numbers[n_gap:-1], numbers[-1]

    start = np.zeros(n_gap + n_width + 1)
    start[[0, -1]] = 0.7, 0.05
    # A count that is sharper than the scatter between codes must not weigh more for that.
    target = points["target"].to_numpy()
    log_slope = np.exp(-0.5 * ndtri(target) ** 2) / np.sqrt(2 * np.pi) / target
    count_db = waterfall(block, *split(start)).width_db / log_slope / np.sqrt(errors + 1)
    weight = count_db / np.hypot(count_db, SCATTER_DB)

    def deviance_residuals(numbers):
        mean = blocks * waterfall(block, *split(numbers)).error(sinr_db).clip(1e-300, 1 - 1e-12)
        passed = blocks - errors
        deviance = xlogy(errors, errors / mean) + xlogy(passed, passed / (blocks - mean))
        share = np.where(errors > mean, CAUTION, 1 - CAUTION)
        return weight * np.sign(errors - mean) * np.sqrt(2 * share * deviance.clip(0))

    return split(least_squares(deviance_residuals, start).x.round(4))


def fit(first, retried):
    shape = fit_first_attempts(first)
    points = telling(retried)
    block, sinr_db, loss_terms = combined(points)
    loss_db = optimism_db(waterfall(block, *shape), sinr_db, points)
    regression = QuantileRegressor(quantile=CAUTION, alpha=0, fit_intercept=False)
    return Fit(*shape, regression.fit(np.transpose(loss_terms), loss_db).coef_.round(2))


def write(numbers):
    Path(_fitted.__file__).write_text(
        '"""The weights of the terms in `_ldpc` and `_harq`. Written by ``python -m '
        'benchmarks.ldpc``."""\n\n# fmt: off\n'
        + "".join(
            f"{name.upper()} = (\n    {', '.join(map(str, value))},\n)\n"
            if np.ndim(value)
            else f"{name.upper()} = {value}\n"
            for name, value in numbers._asdict().items()
        )
    )


def held_out_optimism(first, retried, folds=4):
    """Of each point, by a fit that saw nothing of its code. Also the errors that it expects."""
    parts = []
    for fold in range(folds):
        # Neighbours in a Sobol sequence are spread evenly, so folds take runs of them.
        is_first, is_retried = (points["code"] // 16 % folds == fold for points in (first, retried))
        *shape, retry_loss = fit(first[~is_first], retried[~is_retried])
        for points in first[is_first], retried[is_retried]:
            block = first_block(points)
            sinr_db = points["sinr_db"].to_numpy()
            if with_retries := " " in points["symbols"].iloc[0]:
                block, sinr_db, loss_terms = combined(points)
                sinr_db = sinr_db - weighted_sum(retry_loss, loss_terms)
            curve = waterfall(block, *shape)
            points = points.assign(
                retries=with_retries,
                expected=points["blocks"] * curve.error(sinr_db),
                optimism_db=optimism_db(curve, sinr_db, points),
            )
            parts.append(points)
    return pd.concat(parts)


def report(first, retried):
    points = held_out_optimism(first, retried)
    keys = ["retries", "target"]
    totals = points.groupby(keys).agg(
        points=("code", "size"), errors=("errors", "sum"), expected=("expected", "sum")
    )
    shares = telling(points).groupby(keys)["optimism_db"].quantile([0.05, 0.5, 0.95, 1]).unstack()
    return totals.join(shares.add_prefix("optimism_db_at_")).round(2)
