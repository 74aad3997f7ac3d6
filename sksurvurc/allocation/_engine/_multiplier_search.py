"""The Lagrange multipliers at which the training rows meet the target, for any signal gain."""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from sksurvurc._checks import Float64Array
from sksurvurc.allocation._channel._fitting import SAMPLE_SIZE, ChannelFit, select_channel_fit
from sksurvurc.allocation._config import MAX_ATTEMPTS, AllocatorConfig
from sksurvurc.allocation._engine._outer_loop import ERROR_FLOOR_MARGIN, TARGET_BACKOFF
from sksurvurc.allocation._engine._selection import MIN_SUCCESS_PROBABILITY
from sksurvurc.allocation._engine._state import WORKSPACE_DTYPE, Parameters, create_link_state
from sksurvurc.allocation._engine._step import select_grants
from sksurvurc.allocation._policy import RecordArray, create_batch

# A user has one training set, so the fit should be on the safe side more often than not.
_DEFAULT_CONFIDENCE = 0.65
_LOG_MULTIPLIER_TOLERANCE = 0.03
# Past this many times the maximum cost over the target, no multiplier lowers the error.
_MAX_MULTIPLIER_RATIO = 1e3


class TrainingSample(NamedTuple):
    """A fit with a sample of its training rows, and the mean error to reach on them."""

    fit: ChannelFit
    max_error: float


def sample_training_rows(fits: list[ChannelFit], config: AllocatorConfig) -> TrainingSample:
    """With retransmissions, each row is followed by the one that carries its next attempt."""
    fit = select_channel_fit(fits, config.target_error)
    row_count = len(fit.sinr)
    rows = np.arange(0, row_count, 1 + row_count // SAMPLE_SIZE)
    if config.max_attempts > 1:
        rows = np.argsort(np.arange(row_count) % config.round_trip_slots, kind="stable")
        block_index = np.arange(row_count) // 64
        rows = rows[block_index % (1 + row_count // (2 * SAMPLE_SIZE)) == 0]

    # Over training sets, the true error is taken as log-normal. As for any count, its relative
    # variance is one over the number of failure clusters in training. Below one cluster the fitted
    # tail carries the uncertainty, so the margin stops growing.
    cluster_size = fit.model.parameters["histogram"]["cluster_size"].item()
    log_std = math.sqrt(math.log1p(cluster_size / (row_count * config.target_error)))
    z = max(ndtri(config.confidence or _DEFAULT_CONFIDENCE), 0)
    max_error = TARGET_BACKOFF * config.target_error / math.exp(z * min(log_std, z))
    return TrainingSample(ChannelFit(fit.model, fit.conditions[rows], fit.sinr[rows]), max_error)


def search_log_multipliers(
    sample: TrainingSample, parameters: Parameters, config: AllocatorConfig
) -> Float64Array:
    """Return each attempt's log multiplier: that of a retransmission, or for the last of a loss."""
    settings = parameters.settings.copy()
    parameters = parameters._replace(settings=settings)
    last = config.max_attempts - 1
    model, conditions, sinr = sample.fit
    state = create_link_state(model, config._replace(feedback_delay=0), 1)
    state.links["outer_loop"]["max_offset"] = 0
    workspace = np.zeros(1, WORKSPACE_DTYPE)
    batch = create_batch(sinr, len(sinr))
    batch.slots["signal_gain"] = config.signal_gain
    batch.slots["true_sinr"][1:] = sinr[:-1] if last else np.nan
    log_multipliers = np.zeros(MAX_ATTEMPTS)

    def select_sample_grants(log_loss_multiplier: float) -> RecordArray:
        log_multipliers[last] = log_loss_multiplier
        settings["log_multipliers"] = log_multipliers
        state.harq_processes["size"] = 0
        select_grants(parameters, state, workspace, batch, conditions)
        return batch.grants[last:]

    def bisect_loss_multiplier() -> float:
        low = 0.0
        high = math.log(_MAX_MULTIPLIER_RATIO * parameters.table.costs.max() / sample.max_error)
        floor = select_sample_grants(high)["error"].mean()
        max_error = max(sample.max_error, min(ERROR_FLOOR_MARGIN * floor, (1 + floor) / 2))
        while high - low > _LOG_MULTIPLIER_TOLERANCE:
            middle = (low + high) / 2
            if select_sample_grants(middle)["error"].mean() <= max_error:
                high = middle
            else:
                low = middle
        return high

    if last:
        # The cost of a retransmission and the multipliers depend on each other. Two iterations
        # converge, from the guess that it costs half of a single attempt.
        log_multipliers[:last] = -math.log(sample.max_error)
        single_size = select_sample_grants(-math.log(sample.max_error))["sizes"][:, 0].mean()
        log_multipliers[:last] = math.log(single_size / 2)
        for _ in range(2):
            grants = select_sample_grants(bisect_loss_multiplier())
            probabilities = grants["send_probabilities"][:, : last + 1]
            send_rates = probabilities.mean(axis=0) + 1e-300
            retry_costs = (probabilities * grants["sizes"][:, : last + 1]).mean(axis=0)[1:] + 1e-300
            failure = send_rates[1:] / send_rates[:-1]
            remaining_costs = retry_costs[::-1].cumsum()[::-1] / send_rates[:-1]
            odds = failure / np.maximum(1 - failure, MIN_SUCCESS_PROBABILITY)
            log_multipliers[:last] = np.log(remaining_costs / odds)
    log_multipliers[last] = bisect_loss_multiplier()
    return log_multipliers
