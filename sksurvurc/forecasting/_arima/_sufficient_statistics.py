"""Sufficient statistics of any number of rows for least squares."""

from typing import NamedTuple

import numpy as np

from sksurvurc._batches import iter_row_batches
from sksurvurc._checks import Float64Array
from sksurvurc.forecasting._base import Windows

_MIN_RELATIVE_VARIANCE = 1e-12


class SufficientStatistics(NamedTuple):
    """The row count, the mean row, and a square root of the Gram matrix of the centred rows."""

    n_rows: int
    mean: Float64Array
    gram_root: Float64Array

    def merge(self, other: SufficientStatistics) -> SufficientStatistics:
        n_rows = self.n_rows + other.n_rows
        shift = other.mean - self.mean
        mean_shift_row = np.sqrt(self.n_rows * other.n_rows / n_rows) * shift
        gram_root = np.asarray(
            np.linalg.qr(np.vstack([self.gram_root, other.gram_root, mean_shift_row]), mode="r")
        )
        return SufficientStatistics(n_rows, self.mean + shift * (other.n_rows / n_rows), gram_root)


def compute_statistics(lags: Windows, targets: Float64Array, d: int) -> SufficientStatistics:
    """Return the statistics of the rows ``[lags, targets]``, differenced `d` times.

    Differenced rows have no constant to fit, so their mean is taken as zero.
    """
    n_rows = len(lags)
    n_columns = lags.shape[1] + 1
    if n_rows == 1:
        row = np.diff(np.append(lags, targets), d)
        gram_root = np.zeros((n_columns - d, n_columns - d))
        gram_root[0] = row if d else 0
        return SufficientStatistics(1, row - gram_root[0], gram_root)
    # `offset` avoids cancellation in the centring, and `unit` avoids overflow and underflow.
    offset = np.median(targets[:: n_rows // 1000 + 1])
    unit = max(np.abs(targets).max(), np.abs(lags[0], dtype=float).max(initial=0)) or 1.0

    def compute_moments(basis: Float64Array | None) -> tuple[Float64Array, Float64Array]:
        total = np.zeros(n_columns - d)
        gram = np.zeros((n_columns - d, n_columns - d))
        for batch in iter_row_batches(n_rows, n_columns, min_rows=1024):
            rows = np.column_stack([lags[batch], targets[batch]])
            rows -= offset
            rows *= 1 / unit
            rows = np.diff(rows, d) if basis is None else np.diff(rows, d) @ basis
            gram += rows.T @ rows
            if d == 0:
                total += np.ones(len(rows)) @ rows
        return total / n_rows, gram - np.outer(total, total) / n_rows

    mean, gram = compute_moments(None)
    eigenvalues, eigenvectors = np.linalg.eigh(gram)
    if eigenvalues[0] < _MIN_RELATIVE_VARIANCE * eigenvalues[-1]:
        # Squaring loses the low-variance directions that forecasts of smooth signals depend on. A
        # second pass, over rows whitened with the result of the first, recovers them.
        deviations = np.sqrt(np.maximum(eigenvalues, _MIN_RELATIVE_VARIANCE * eigenvalues[-1]))
        unwhitening = eigenvectors * deviations
        eigenvalues, eigenvectors = np.linalg.eigh(compute_moments(eigenvectors / deviations)[1])
        eigenvectors = unwhitening @ eigenvectors
    gram_root = unit * (eigenvectors * np.sqrt(np.maximum(eigenvalues, 0))).T
    return SufficientStatistics(n_rows, offset + unit * mean if d == 0 else mean, gram_root)
