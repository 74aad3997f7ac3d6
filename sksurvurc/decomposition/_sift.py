"""The sift of empirical mode decomposition, compiled with Numba.

The kernels use plain loops, which compile much faster than array expressions. Maxima and minima
alternate, so one array holds the knots of both envelopes: knot k is followed by knot k + 2.
Each loop then handles both, and the processor pipelines their two chains of divisions.
"""

import numpy as np
from numpy.typing import NDArray

from sksurvurc._checks import Float64Array
from sksurvurc._compiled import compile_kernel

IndexArray = NDArray[np.int64]

# Each signal is scaled so that its largest magnitude is 1. Differences below this are then
# rounding noise, which would otherwise split plateaus differently in every unit.
_PLATEAU_TOLERANCE = 1e-11
_MAX_SIFTS = 50
_MAX_MEAN_ENERGY_RATIO = 0.2
_MIN_RELATIVE_RANGE = 1e-3
# Knots beyond each end, two for each envelope.
_MIRRORED_KNOTS = 4

# These allocate nothing, and without reference counts a view of an array is free.
_kernel = compile_kernel(inner=True, fastmath={"contract"}, _nrt=False)


@compile_kernel(fastmath={"contract"})
def decompose_rows(rows: Float64Array, n_sifts: int, out: Float64Array) -> None:
    """Fill ``out[row, component]`` with the latest samples of each IMF and of the residue.

    `n_sifts` of zero sifts until the candidate is an IMF.
    """
    n_samples = rows.shape[1]
    n_imfs = out.shape[1] - 1
    first_output = n_samples - out.shape[2]
    residue = np.empty(n_samples)
    candidate = np.empty(n_samples)
    extrema = np.empty(n_samples + 1, np.int64)
    piece_start_counts = np.zeros(n_samples, np.uint64)
    workspace = np.empty((12, n_samples + 2 * _MIRRORED_KNOTS))

    for row in range(len(rows)):
        unit = 0.0
        for i in range(n_samples):
            unit = max(unit, abs(rows[row, i]))
        for i in range(n_samples):
            residue[i] = rows[row, i] / unit if unit > 0 else 0.0
        min_range = _MIN_RELATIVE_RANGE * _compute_std(residue)
        for i in range(first_output, n_samples):
            out[row, n_imfs, i - first_output] = rows[row, i]

        oscillates = True
        for imf in range(n_imfs):
            minimum = np.inf
            maximum = -np.inf
            for i in range(n_samples):
                candidate[i] = residue[i]
                minimum = min(minimum, residue[i])
                maximum = max(maximum, residue[i])
            oscillates = oscillates and maximum - minimum > min_range
            oscillates = oscillates and _sift(
                candidate, n_sifts, extrema, piece_start_counts, workspace
            )
            for i in range(n_samples):
                residue[i] -= candidate[i]
            for i in range(first_output, n_samples):
                value = candidate[i] * unit if oscillates else 0.0
                out[row, imf, i - first_output] = value
                out[row, n_imfs, i - first_output] -= value


@_kernel
def _compute_std(x: Float64Array) -> float:
    total = 0.0
    sum_of_squares = 0.0
    for value in x:
        total += value
    for value in x:
        sum_of_squares += (value - total / len(x)) ** 2
    return np.sqrt(sum_of_squares / len(x))


@_kernel
def _sift(
    x: Float64Array,
    n_sifts: int,
    extrema: IndexArray,
    piece_start_counts: IndexArray,
    workspace: Float64Array,
) -> bool:
    """Turn `x` into its fastest IMF, or return False if it has too few extrema to hold one."""
    position = workspace[0]
    height = workspace[1]
    width = workspace[2]
    secant = workspace[3]
    slope = workspace[4]
    system = workspace[5:8]
    mean = workspace[8:]
    is_converged = False
    for _ in range(n_sifts if n_sifts > 0 else _MAX_SIFTS):
        n_extrema = _find_extrema(x, extrema)
        if n_extrema < 3:
            return False
        if is_converged and _crosses_zero_between(x, extrema, n_extrema):
            break
        n_knots = n_extrema + 2 * _MIRRORED_KNOTS
        _compute_knots(x, extrema, n_extrema, position, height)
        for k in range(n_knots - 2):
            width[k] = position[k + 2] - position[k]
            secant[k] = (height[k + 2] - height[k]) / width[k]
        _solve_slopes(width, secant, n_knots, system, slope)
        _compute_envelope_mean(position[:n_knots], height, slope, width, secant, system, mean)
        is_converged = _subtract_mean(x, position[:n_knots], mean, piece_start_counts, n_sifts == 0)
    return True


@_kernel
def _find_extrema(x: Float64Array, extrema: IndexArray) -> int:
    """Store the alternating extrema and return their count. A plateau's is its midpoint."""
    first = 0
    while first < len(x) - 2 and abs(x[first + 1] - x[first]) <= _PLATEAU_TOLERANCE:
        first += 1
    count = np.uint64(0)
    plateau_start = 0
    was_rising = len(x) > 1 and x[first + 1] > x[first]
    for i in range(len(x) - 1):
        step = x[i + 1] - x[i]
        if abs(step) > _PLATEAU_TOLERANCE:
            # Branchless append: a branch on noise is mispredicted too often.
            extrema[count] = plateau_start + i
            count += np.uint64((step > 0) != was_rising)
            was_rising = step > 0
            plateau_start = i + 1
    for k in range(count):
        # Half the sum of the plateau's ends, rounded to even.
        extrema[k] = (extrema[k] + ((extrema[k] >> 1) & 1)) >> 1
    return int(np.int64(count))


@_kernel
def _crosses_zero_between(x: Float64Array, extrema: IndexArray, n_extrema: int) -> bool:
    for k in range(1, n_extrema):
        before = x[extrema[k - 1]]
        after = x[extrema[k]]
        if min(before, after) > _PLATEAU_TOLERANCE or max(before, after) < -_PLATEAU_TOLERANCE:
            return False
    return True


@_kernel
def _compute_knots(
    x: Float64Array,
    extrema: IndexArray,
    n_extrema: int,
    position: Float64Array,
    height: Float64Array,
) -> None:
    """Store the extrema and their reflections beyond both ends. A missing reflection is NaN."""
    for k in range(n_extrema):
        position[k + _MIRRORED_KNOTS] = extrema[k]
        height[k + _MIRRORED_KNOTS] = x[np.uint64(extrema[k])]
    for edge, nearest, direction in ((0, 0, 1), (len(x) - 1, n_extrema - 1, -1)):
        axis, first_rank = _choose_mirror(x, extrema, n_extrema, edge, nearest, direction)
        for depth in range(_MIRRORED_KNOTS):
            # Rank counts extrema from this edge. Rank -1 is the edge sample itself.
            rank = depth + first_rank if first_rank else depth ^ 1
            knot = _MIRRORED_KNOTS + nearest - direction * (depth + 1)
            if rank < n_extrema:
                source = edge if rank < 0 else extrema[nearest + direction * rank]
                position[knot] = 2 * axis - source
                height[knot] = x[source]
            else:
                position[knot] = position[knot + 2 * direction] - direction
                height[knot] = np.nan


@_kernel
def _choose_mirror(
    x: Float64Array, extrema: IndexArray, n_extrema: int, edge: int, nearest: int, direction: int
) -> tuple[int, int]:
    """Return the mirror's position and the rank of the first point to reflect.

    These are the end conditions of Rilling, Flandrin and Goncalves, as EMD-signal applies them.
    """
    first = extrema[nearest]
    second = extrema[nearest + direction]
    sign = 1.0 if x[first] > x[second] else -1.0
    if sign * (x[edge] - x[second]) <= _PLATEAU_TOLERANCE:
        # The edge sample lies outside the envelope, so it counts as an extremum.
        return edge, -1
    # Reflect about the first extremum if the images of both envelopes then reach the edge.
    limiting_extremum = extrema[nearest + direction * (min(_MIRRORED_KNOTS, n_extrema - 1) - 1)]
    if direction * (2 * first - limiting_extremum - edge) <= 0:
        return first, 1
    return edge, 0


@_kernel
def _solve_slopes(
    width: Float64Array, secant: Float64Array, n: int, system: Float64Array, slope: Float64Array
) -> None:
    """Solve the tridiagonal system for both splines' slopes at the knots (Thomas algorithm)."""
    lower = system[0]
    diagonal = system[1]
    upper = system[2]
    for k in range(n - 4):
        before = width[k]
        after = width[k + 2]
        lower[k + 2] = after
        diagonal[k + 2] = 2 * (before + after)
        upper[k + 2] = before
    for k in range(n - 4):
        slope[k + 2] = 3 * (width[k + 2] * secant[k] + width[k] * secant[k + 2])
    for outer in range(2):
        outer_last = n - 1 - (n - 1 - outer) % 2
        first = outer + 2 * np.isnan(secant[outer])
        last = outer_last - 2 * np.isnan(secant[outer_last - 2])
        for k in (outer, first, last, outer_last):
            lower[k] = 0
            diagonal[k] = 1
            upper[k] = 0
            slope[k] = 0
        n_knots = (last - first) // 2 + 1
        upper[first], slope[first] = _compute_end_condition(
            width, secant, first, first + 2, n_knots
        )
        lower[last], slope[last] = _compute_end_condition(
            width, secant, last - 2, last - 4, n_knots
        )

    # The latest two rows stay in locals, which is faster than reloading them.
    upper_1 = 0.0
    upper_2 = 0.0
    slope_1 = 0.0
    slope_2 = 0.0
    for k in range(n):
        pivot = 1 / (diagonal[k] - lower[k] * upper_2)
        upper_2 = upper_1
        upper_1 = upper[k] * pivot
        next_slope = (slope[k] - lower[k] * slope_2) * pivot
        slope_2 = slope_1
        slope_1 = next_slope
        upper[k] = upper_1
        slope[k] = slope_1
    for reverse_index in range(n):
        row = np.uint64(n - 1 - reverse_index)
        next_slope = slope[row] - upper[row] * slope_2
        slope_2 = slope_1
        slope_1 = next_slope
        slope[row] = slope_1


@_kernel
def _compute_end_condition(
    width: Float64Array, secant: Float64Array, end: int, inner: int, n_knots: int
) -> tuple[float, float]:
    """Return (a, b) of the equation: end slope + a * next slope = b.

    The ends are not-a-knot, or natural if there are only three knots.
    """
    if n_knots == 3:
        return 0.5, 1.5 * secant[end]
    end_width = width[end]
    inner_width = width[inner]
    total_width = end_width + inner_width
    return total_width / inner_width, (
        (end_width + 2 * total_width) * secant[end] + end_width**2 / inner_width * secant[inner]
    ) / total_width


@_kernel
def _compute_envelope_mean(
    position: Float64Array,
    height: Float64Array,
    slope: Float64Array,
    width: Float64Array,
    secant: Float64Array,
    workspace: Float64Array,
    mean: Float64Array,
) -> None:
    """Fill ``mean[power, k]`` with the cubic from knot k to knot k + 1, expanded about knot k."""
    quadratic = workspace[0]
    cubic = workspace[1]
    n = len(position)
    for k in range(n - 2):
        inverse_width = 1 / width[k]
        slope_excess = (slope[k] + slope[k + 2] - 2 * secant[k]) * inverse_width
        quadratic[k] = (secant[k] - slope[k]) * inverse_width - slope_excess
        cubic[k] = slope_excess * inverse_width
    # The other envelope's piece began a knot earlier, so its origin is shifted by t.
    for k in range(n - 3):
        t = position[k + 1] - position[k]
        value = height[k] + t * (slope[k] + t * (quadratic[k] + t * cubic[k]))
        mean[0, k + 1] = 0.5 * (height[k + 1] + value)
    for k in range(n - 3):
        t = position[k + 1] - position[k]
        mean[1, k + 1] = 0.5 * (slope[k + 1] + slope[k] + t * (2 * quadratic[k] + 3 * t * cubic[k]))
    for k in range(n - 3):
        t = position[k + 1] - position[k]
        mean[2, k + 1] = 0.5 * (quadratic[k + 1] + quadratic[k] + 3 * t * cubic[k])
        mean[3, k + 1] = 0.5 * (cubic[k + 1] + cubic[k])


@_kernel
def _subtract_mean(
    x: Float64Array,
    position: Float64Array,
    mean: Float64Array,
    piece_start_counts: IndexArray,
    test_convergence: bool,
) -> bool:
    """Subtract `mean` from `x`. With `test_convergence`, return whether its energy was small."""
    # Counting the piece starts per sample avoids an inner loop of unpredictable length.
    for knot in range(1, len(position)):
        if position[knot] < len(x) - 1:
            piece_start_counts[np.uint64(max(int(position[knot]), 0))] += np.uint64(1)
    k = np.uint64(0)
    time = 0.0
    removed_energy = 0.0
    energy = 0.0
    for i in range(len(x)):
        k += piece_start_counts[i]
        t = time - position[k]
        value = mean[0, k] + t * (mean[1, k] + t * (mean[2, k] + t * mean[3, k]))
        if test_convergence:
            removed_energy += value**2
            energy += x[i] ** 2
        x[i] -= value
        time += 1
    for i in range(len(x)):
        piece_start_counts[i] = 0
    return removed_energy < _MAX_MEAN_ENERGY_RATIO * energy
