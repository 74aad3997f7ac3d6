"""HARQ: the feedback on each attempt, and the packets that it finishes.

`processes` are the packets that share one slot, indexed by attempt number.
"""

import numpy as np

from sksurvurc._compiled import compile_kernel
from sksurvurc.allocation._engine import _table
from sksurvurc.allocation._policy import RecordArray, define_record

#: One packet between its attempts.
HARQ_PROCESS_DTYPE = define_record(
    option="i8",  # Of the first attempt.
    size="f8",  # Of the attempt that awaits feedback, or 0 without a packet.
    signal_gain="f8",
    # Sums over the combined attempts: channel uses, their mutual information in nats, and that of
    # one channel use per attempt. Chase combining sums the SINRs in the last.
    symbol_count="f8",
    information="f8",
    unit_information="f8",
    # The probability that every attempt so far failed, and whether each had feedback.
    failure_probability="f8",
    is_observed="i8",
)

_inner = compile_kernel(inner=True, _nrt=False)


@_inner
def apply_feedback(
    settings: np.void, table: _table.BlerTable, processes: RecordArray, slot: np.void
) -> tuple[int, float, float]:
    """Update each packet's failure probability from the slot's true SINR, or else from its ACK.

    A packet without feedback is retransmitted if attempts are combined, and otherwise dropped.
    Returns the number of packets that finished with a known result, their losses, and the losses
    that the largest grants would have had.
    """
    packet_count = 0
    losses = 0.0
    min_losses = 0.0
    combines_attempts = settings["combines_attempts"]
    is_chase = settings["is_chase"]
    for attempt in range(len(processes)):
        process = processes[attempt]
        size = process["size"]
        if not size:
            continue
        is_finished = attempt == len(processes) - 1
        process["symbol_count"] = process["symbol_count"] * combines_attempts + size
        sinr = process["signal_gain"] * slot["true_sinr"]
        ack = slot["acks"][attempt]
        if sinr > 0:
            curve = table.information[table.options[process["option"]]["curve"]]
            information = sinr if is_chase else _table.interpolate_information(curve, sinr)
            process["information"] += information * size
            process["unit_information"] += information
            if is_chase:
                sinr = process["unit_information"]
            row = process["option"]
            if attempt and not is_chase:
                row = _table.find_combined_row(table, row, process["symbol_count"])
                if combines_attempts:
                    sinr = _table.invert_information(
                        curve, process["information"] / table.costs[row]
                    )
            bler = _table.interpolate_bler(table.bler[row], sinr)
            prior = process["failure_probability"]
            process["failure_probability"] = min(prior, bler) if combines_attempts else prior * bler
        elif ack >= 0:
            process["failure_probability"] = 1 - ack
            is_finished |= ack == 1
        else:
            process["is_observed"] = 0
            is_finished |= not combines_attempts
        if not is_finished:
            continue

        process["size"] = 0
        if process["is_observed"]:
            loss = process["failure_probability"]
            packet_count += 1
            losses += loss
            if sinr > 0 and loss > settings["target_error"]:
                row = len(table.options) - 1
                if attempt and not is_chase:
                    curve = table.information[table.options[row]["curve"]]
                    sinr = _table.invert_information(
                        curve, process["unit_information"] / len(processes)
                    )
                    row = _table.find_combined_row(table, row, len(processes) * table.costs[row])
                min_losses += min(_table.interpolate_bler(table.bler[row], sinr), loss)
    return packet_count, losses, min_losses


@_inner
def advance_processes(processes: RecordArray, signal_gain: float) -> None:
    """Move each packet to its next attempt, and reset the first process for a new packet."""
    for attempt in range(len(processes) - 1, 0, -1):
        processes[attempt] = processes[attempt - 1]
        processes[attempt]["signal_gain"] = signal_gain
    process = processes[0]
    process["signal_gain"] = signal_gain
    process["symbol_count"] = process["information"] = process["unit_information"] = 0
    process["failure_probability"] = 1
    process["is_observed"] = 1
