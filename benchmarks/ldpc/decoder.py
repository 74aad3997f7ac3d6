"""Sum-product decoding with a flooding schedule, over Gray QAM and white Gaussian noise.

NR scrambles the coded bits, and the decoder treats 0 and 1 alike. So it is exact to send the
all-zero codeword as random symbols and to descramble, and no encoder is needed.

Beliefs are likelihood ratios P(0) / P(1), which need no logarithm or tanh. Several blocks are
decoded in parallel lanes. A column of the base graph is one row of ``lifting * lanes``
numbers with the lane changing fastest, so that every inner loop is long and becomes SIMD code.
"""

import numpy as np
from numba import njit, uint64

MAX_ITERATIONS = 20
ONE = np.float32(1)
#: The likelihood ratio of a known bit. Its square does not overflow float32.
MAX_RATIO = np.float32(1e18)
#: Limits a message to a log-likelihood ratio of 16.
MAX_MESSAGE = np.float32(1e7)
#: Keeps each tanh nonzero, so that an edge can be divided out of its check's product.
TANH_OFFSET = np.float32(1e-9)
#: Noise is quantized to 1/64 of a standard deviation, out to 6, so that ratios can be tabulated.
BINS_PER_DEVIATION = 64
NOISE_BINS = 769

kernel = njit(cache=True, error_model="numpy", fastmath={"nnan", "nsz"})


@kernel
def clip_ratio(ratio):
    return min(max(ratio, ONE / MAX_RATIO), MAX_RATIO)


@kernel
def build_ratio_table(sinr, qm):
    """Return the transmitted bit's odds, by amplitude, noise bin and bit of one axis."""
    bits = qm // 2
    levels = 2 ** (qm // 2)
    spacing = np.sqrt(12 * sinr / (levels**2 - 1))
    table = np.empty((levels, NOISE_BINS, bits), np.float32)
    sums = np.empty((2, bits))
    for transmitted in range(levels):
        for noise_bin in range(NOISE_BINS):
            noise = (noise_bin - NOISE_BINS // 2) / BINS_PER_DEVIATION
            sums[:] = 1e-300
            for candidate in range(levels):
                likelihood = np.exp(-0.5 * (noise + spacing * (transmitted - candidate)) ** 2)
                differing = (transmitted ^ candidate) ^ ((transmitted ^ candidate) >> 1)
                for bit in range(bits):
                    sums[differing >> (bits - 1 - bit) & 1, bit] += likelihood
            for bit in range(bits):
                table[transmitted, noise_bin, bit] = clip_ratio(sums[0, bit] / sums[1, bit])
    return table


@kernel
def simulate_reception(ratios, prior_ratios, tables, attempt_by_axis, bits_by_axis, rng):
    """Fill `ratios` with the channel likelihood ratio of each coded bit, over all attempts."""
    levels = tables.shape[1]
    bits_per_axis = tables.shape[3]
    for index in range(len(prior_ratios)):
        ratios[index] = prior_ratios[index]
    noise = rng.standard_normal(len(bits_by_axis))
    for axis in range(len(bits_by_axis)):
        transmitted = uint64(rng.random() * levels if bits_per_axis > 1 else 0)
        noise_bin = uint64(
            min(max(noise[axis] * BINS_PER_DEVIATION + NOISE_BINS / 2, 0), NOISE_BINS - 1)
        )
        for bit in range(bits_per_axis):
            index = bits_by_axis[axis, bit]
            ratios[index] = clip_ratio(
                ratios[index] * tables[attempt_by_axis[axis], transmitted, noise_bin, bit]
            )


@kernel
def run_iteration(row_starts, columns, shifts, channel, belief, messages, keep_mask, workspace):
    """Update every check, then every belief.

    `belief` holds each core column twice, so that a cyclic shift is an offset. Each column
    past the core is in one check only, needs no message, and is left out of `columns`.
    Where `keep_mask` is 0 a new block has started, and the previous messages are reset.
    """
    width = uint64(channel.shape[1])
    core = len(belief)
    tanh, product, check_products = workspace
    check_products[:] = ONE
    for row in range(len(row_starts) - 1):
        first = row_starts[row]
        degree = row_starts[row + 1] - row_starts[row]
        for i in range(width):
            product[i] = ONE
        if row >= 4:
            for i in range(width):
                ratio = channel[core + row - 4, i]
                product[i] = (ratio - ONE) / (ratio + ONE)
        for j in range(degree):
            column = columns[first + j]
            shift = shifts[first + j]
            edge_messages = messages[first + j]
            edge_tanh = tanh[j]
            for i in range(width):
                message = max(edge_messages[i] * keep_mask[i], ONE - keep_mask[i])
                ratio = belief[column, shift + i]
                edge_tanh[i] = (ratio - message) / (ratio + message) + TANH_OFFSET
                product[i] *= edge_tanh[i]
        for j in range(degree):
            column = columns[first + j]
            shift = shifts[first + j]
            edge_messages = messages[first + j]
            edge_tanh = tanh[j]
            for i in range(width):
                # With t the product over the other edges, this is (1 + t) / (1 - t).
                message = abs((edge_tanh[i] + product[i]) / (edge_tanh[i] - product[i]))
                edge_messages[i] = message = min(max(message, ONE / MAX_MESSAGE), MAX_MESSAGE)
                check_products[column, shift + i] = clip_ratio(
                    check_products[column, shift + i] * message
                )
    for column in range(core):
        for i in range(width):
            checks = clip_ratio(check_products[column, i] * check_products[column, width + i])
            belief[column, i] = clip_ratio(channel[column, i] * checks)
        for i in range(width):
            belief[column, width + i] = belief[column, i]


@kernel
def count_errors(
    graph, prior_ratios, tables, attempt_by_axis, bits_by_axis, lanes, max_blocks, max_errors, rng
):
    """Decode until `max_blocks` have started or `max_errors` have failed, then finish all lanes.

    A block terminates once its core is correct, and its lane starts the next. Returns the error
    count and the block count.
    """
    row_starts, columns, shifts, lifting, core = graph
    width = lifting * lanes
    shifts = shifts * uint64(lanes)
    channel = np.ones((len(prior_ratios) // lifting, width), np.float32)
    belief = np.ones((core, 2 * width), np.float32)
    messages = np.ones((len(columns), width), np.float32)
    tanh = np.empty((np.diff(row_starts).max(), width), np.float32)
    workspace = tanh, np.empty(width, np.float32), belief.copy()
    keep_mask = np.ones(width, np.float32)
    min_beliefs = np.empty((2, width), np.float32)
    ratios = np.empty_like(prior_ratios)
    remaining_iterations = np.zeros(lanes, np.int64)
    error_count = 0
    block_count = 0
    while True:
        keep_mask[:] = 1
        for lane in range(lanes):
            if remaining_iterations[lane] or block_count == max_blocks or error_count >= max_errors:
                continue
            simulate_reception(ratios, prior_ratios, tables, attempt_by_axis, bits_by_axis, rng)
            for column in range(len(channel)):
                for index in range(lifting):
                    i = uint64(index * lanes + lane)
                    ratio = ratios[uint64(column * lifting + index)]
                    channel[column, i] = ratio
                    if column < core:
                        belief[column, i] = belief[column, uint64(width) + i] = ratio
            keep_mask[lane::lanes] = 0
            remaining_iterations[lane] = MAX_ITERATIONS
            block_count = block_count + 1
        if not remaining_iterations.any():
            return error_count, block_count
        run_iteration(row_starts, columns, shifts, channel, belief, messages, keep_mask, workspace)
        min_beliefs[:] = MAX_RATIO
        for column in range(core):
            is_parity = int(column >= core - 4)
            for i in range(width):
                min_beliefs[is_parity, i] = min(min_beliefs[is_parity, i], belief[column, i])
        for lane in range(lanes):
            if remaining_iterations[lane]:
                remaining_iterations[lane] -= 1
                data = MAX_RATIO
                parity = MAX_RATIO
                for i in range(lane, width, lanes):
                    data = min(data, min_beliefs[0, i])
                    parity = min(parity, min_beliefs[1, i])
                if min(data, parity) > ONE:
                    remaining_iterations[lane] = 0
                elif not remaining_iterations[lane] and data <= ONE:
                    error_count += 1
