"""The selection rule: each attempt minimises ``cost + multiplier * expected error``."""

import math
from typing import NamedTuple

import numpy as np

from sksurvurc._compiled import compile_kernel
from sksurvurc._outer_loop import compute_scale
from sksurvurc.allocation._channel._residual_histogram import QUANTILE_COUNT
from sksurvurc.allocation._engine._state import MAX_OCTAVES, Parameters
from sksurvurc.allocation._engine._table import BlerTable, find_column, find_last_within
from sksurvurc.allocation._policy import Float32Array, RecordArray

#: Even an attempt that is sure to fail costs at most 1 / this many average retransmissions.
MIN_SUCCESS_PROBABILITY = 0.25


class Prior(NamedTuple):
    """A packet's combined earlier attempts. `curve` indexes ``BlerTable.information``."""

    symbol_count: float
    information: float
    failure_probability: float
    curve: int


class Objective(NamedTuple):
    """The rows to choose from, and the multipliers of a failure's probability and of its odds."""

    first_row: int
    last_row: int
    loss_multiplier: float
    retry_multiplier: float


@compile_kernel(inner=True, fastmath={"contract"}, _nrt=False)
def compute_expected_error(
    table: BlerTable, row: int, weights: Float32Array, workspace: np.void, prior: Prior
) -> float:
    """Return the probability that the earlier attempts and then that of `row` all fail."""
    bler = table.bler[row]
    columns = workspace["columns"]
    total = np.float32(0)
    if not prior.symbol_count:
        # Four independent sums keep the compiler from gather instructions, which are slower.
        second = total
        third = total
        fourth = total
        for i in range(0, QUANTILE_COUNT, 4):
            total += weights[i] * bler[columns[i]]
            second += weights[i + 1] * bler[columns[i + 1]]
            third += weights[i + 2] * bler[columns[i + 2]]
            fourth += weights[i + 3] * bler[columns[i + 3]]
        return float(total + second + third + fourth)
    information = table.information[prior.curve]
    information_columns = table.information_columns[prior.curve]
    prior_information = prior.information / table.costs[row]
    new_share = 1 - prior.symbol_count / table.costs[row]
    for i in range(QUANTILE_COUNT):
        mean_information = np.float32(prior_information + new_share * information[columns[i]])
        column = information_columns[find_column(mean_information)]
        total += weights[i] * min(bler[column], np.float32(prior.failure_probability))
    return float(total)


@compile_kernel(inner=True, fastmath=True, _nrt=False)
def select_min_cost_option(
    table: BlerTable, weights: Float32Array, workspace: np.void, prior: Prior, objective: Objective
) -> tuple[int, float]:
    """Return the row with the least cost plus penalty, and its expected error.

    With p the failure probability given that the earlier attempts failed, the penalty is
    ``loss_multiplier * p + retry_multiplier * p / max(1 - p, MIN_SUCCESS_PROBABILITY)``. It falls
    as the cost rises, so a branch-and-bound search skips each range of rows that cannot win.
    """
    stack = workspace["search_stack"]
    stack[0, 0] = objective.first_row
    stack[0, 1] = objective.last_row
    stack[0, 2] = 0
    depth = 1
    best_row = objective.last_row
    best_error = 1.0
    best_total = 1e300
    while depth:
        depth -= 1
        low = int(stack[depth, 0])
        high = int(stack[depth, 1])
        min_penalty = stack[depth, 2]
        while low <= high and table.costs[low] + min_penalty < best_total:
            # Cheap rows win most often, so the search gallops up from them.
            row = min((low + high) >> 1, 2 * low - objective.first_row + 24)
            error = compute_expected_error(table, row, weights, workspace, prior)
            failure = error / prior.failure_probability
            odds = failure / max(1 - failure, MIN_SUCCESS_PROBABILITY)
            penalty = objective.loss_multiplier * failure + objective.retry_multiplier * odds
            if table.costs[row] + penalty < best_total:
                best_row = row
                best_error = error
                best_total = table.costs[row] + penalty
            stack[depth, 0] = row + 1
            stack[depth, 1] = high
            stack[depth, 2] = min_penalty
            depth += 1
            high = row - 1
            min_penalty = penalty
    return best_row, best_error


@compile_kernel(inner=True, _nrt=False)
def _interpolate_multiplier(settings: np.void, signal_gain: float, attempt: int) -> float:
    if signal_gain == settings["nominal_gain"]:
        return math.exp(settings["log_multipliers"][MAX_OCTAVES, attempt])
    octave = MAX_OCTAVES + math.log2(signal_gain / settings["nominal_gain"])
    octave = min(max(octave, 0.0), 2.0 * MAX_OCTAVES)
    fraction = octave - int(octave)
    logs = settings["log_multipliers"][int(octave) :, attempt]
    return math.exp((1 - fraction) * logs[0] + fraction * logs[1])


@compile_kernel(inner=True, _nrt=False)
def select_attempts(
    parameters: Parameters,
    link: np.void,
    processes: RecordArray,
    workspace: np.void,
    grant: np.void,
) -> None:
    """Size the new packet and each retransmission, for the SINR quantiles in `workspace`."""
    settings = parameters.settings[0]
    table = parameters.table
    costs = table.costs
    weights = parameters.channel[0]["histogram"]["quantile_weights"]
    gain = processes[0]["signal_gain"]
    combines_attempts = settings["combines_attempts"]
    last_attempt = len(processes) - 1
    loss_multiplier = _interpolate_multiplier(settings, gain, last_attempt)
    loss_multiplier /= compute_scale(link["outer_loop"])

    for attempt in range(len(processes)):
        process = processes[attempt]
        if attempt and not process["size"]:
            grant["sizes"][attempt] = 0
            continue
        if not attempt or settings["is_chase"]:
            added_sinr = np.float32(process["unit_information"])
            for i in range(QUANTILE_COUNT):
                sinr = np.float32(gain) * workspace["sinr_quantiles"][i] + added_sinr
                workspace["columns"][i] = find_column(sinr)
        option = table.options[process["option"] if attempt else 0]
        sent = process["symbol_count"] if combines_attempts and not settings["is_chase"] else 0.0
        prior_failure = process["failure_probability"] if combines_attempts else 1.0
        prior = Prior(sent, process["information"], prior_failure, option["curve"])
        is_repeat = attempt > 0 and settings["same_size"] > 0
        first_row = 0
        last_row = len(table.options) - 1
        if attempt and settings["is_chase"]:
            first_row = last_row = process["option"]
        elif attempt:
            limit = sent + (process["size"] if is_repeat else settings["max_retry_size"])
            last_row = find_last_within(costs, option["start"], option["stop"], limit)
            first_row = find_last_within(costs, option["start"], last_row + 1, sent)
            first_row = last_row if is_repeat else first_row + (costs[first_row] <= sent)

        is_final = is_repeat or attempt == last_attempt
        objective = Objective(first_row, last_row, loss_multiplier, 0.0)
        if not is_final:
            retry_multiplier = _interpolate_multiplier(settings, gain, attempt)
            objective = Objective(first_row, last_row, 0.0, retry_multiplier)
        row, error = select_min_cost_option(table, weights, workspace, prior, objective)
        if combines_attempts and not is_final:
            # The loss multiplier sizes the whole packet. This attempt grows if the later ones, held
            # to its size or to their maximum, could not make that up.
            later_size = 0.0
            objective = Objective(
                len(costs) - 1 - last_row + row, len(costs) - 1, loss_multiplier, 0.0
            )
            if not settings["same_size"]:
                option = table.options[process["option"] if attempt else row]
                later_size = (last_attempt - attempt) * settings["max_retry_size"]
                limit = sent + settings["max_retry_size"] + later_size
                low = find_last_within(costs, option["start"], option["stop"], costs[row])
                high = find_last_within(costs, low, option["stop"], limit)
                objective = Objective(low, high, loss_multiplier, 0.0)
            total_row, error = select_min_cost_option(table, weights, workspace, prior, objective)
            row = find_last_within(costs, row, last_row + 1, costs[total_row] - later_size)

        if not is_repeat:
            process["size"] = costs[row] - sent
        grant["sizes"][attempt] = process["size"]
        grant["send_probabilities"][attempt] = process["failure_probability"]
        grant["error"] = error if combines_attempts else error * process["failure_probability"]
        if not attempt:
            process["option"] = grant["option"] = row
            if error > settings["target_error"]:
                error = compute_expected_error(table, len(costs) - 1, weights, workspace, prior)
            grant["is_unmet"] = error > settings["target_error"]
