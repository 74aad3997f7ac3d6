"""Either estimator on a known SINR, of which it sees only reports and ACKs."""

from typing import Any, NamedTuple

import pandas as pd
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import ArrayLike

from sksurvurc._checks import RandomStateLike, broadcast_to_rows
from sksurvurc.allocation._base import BaseAllocator, check_allocator
from sksurvurc.allocation._config import AllocatorConfig, ReportFormat
from sksurvurc.metrics import AllocationReport
from sksurvurc.metrics._allocation import compute_packet_errors, summarize_packet_errors


class ClosedLoop(NamedTuple):
    """The result of :func:`close_loop`.

    Attributes
    ----------
    report : AllocationReport
        Of expected errors, which vary far less than the outcomes that were drawn.
    slots : DataFrame
        Each packet's option, its `retry_uses` if it should fail, and its `error` after the last
        attempt. Further retransmissions add `retry_uses_2` and `retry_uses_3`. The index is the
        packet's slot in the trace.
    """

    report: AllocationReport
    slots: pd.DataFrame


def close_loop(
    adapter: BaseAllocator,
    sinr_db: ArrayLike,
    reports_db: ArrayLike | None = None,
    random_state: RandomStateLike = None,
) -> ClosedLoop:
    """Run a fitted estimator over a trace of the true SINR, which it does not see.

    Parameters
    ----------
    adapter : LinkAdapter or FBLResourceAllocator
        A ``LinkAdapter`` sees the reports, and ACKs drawn from its link model. An
        ``FBLResourceAllocator`` takes no ACKs. It sees the interference that gives each reported
        SINR to its `signal_power`.
    sinr_db : array-like of shape (n_slots,)
        The true SINR. Its first window is the history. Packets that meet a NaN are not evaluated.
    reports_db : array-like of shape (n_slots,), optional
        The reported SINR of each slot, or NaN. By default the true SINR.
    random_state : int, Generator or RandomState, optional

    Returns
    -------
    ClosedLoop
    """
    from sksurvurc.allocation._evaluation._simulator import create_closed_loop

    model = check_allocator(adapter, "adapter")._get_model()
    config = model.config
    decibels = ReportFormat()
    true_db = decibels.check_values(sinr_db, "sinr_db")
    start = model.history_length + config.feedback_delay
    min_length = start + config.round_trip_slots + 1
    if true_db.ndim != 1 or len(true_db) < min_length:
        raise ValueError(f"sinr_db must be 1-D and hold {min_length} slots; got {true_db.shape}.")
    reported_db = true_db if reports_db is None else decibels.check_values(reports_db, "reports_db")
    reports = config.to_reports(broadcast_to_rows(reported_db, len(true_db), "reports_db"))
    sinr = decibels.to_sinr(true_db[start:])

    rows = model.prepare_rows(sliding_window_view(reports[:-1], start))
    policy = create_closed_loop(model, random_state)
    feedback = sinr if config.uses_acks else None
    sizes, is_unmet = model.allocate_online(policy, rows, reports[start:], feedback)

    evaluation_config = config.to_evaluation_config()
    errors = compute_packet_errors(sinr, sizes, evaluation_config)
    columns = tabulate_first_attempts(config, sizes[:, 0])
    columns["retry_uses"] = sizes[:, 1:2].sum(axis=1)
    columns |= {f"retry_uses_{retry}": sizes[:, retry] for retry in range(2, config.max_attempts)}
    index = pd.RangeIndex(start, len(true_db), name="slot")
    slots = pd.DataFrame(columns | {"error": errors[:, -1]}, index)
    statistics = summarize_packet_errors(errors, sinr, sizes, evaluation_config, is_unmet)
    return ClosedLoop(statistics.to_report(), slots)


def tabulate_first_attempts(config: AllocatorConfig, sizes: Any) -> dict[str, Any]:
    """Return the columns of the link model's options, with a row for each of the `sizes`."""
    options = config.link_model.options(config.payload_bits, config.max_channel_uses)
    rows = options["channel_uses"].to_numpy().searchsorted(sizes, "right") - 1
    columns = {str(name): values.to_numpy()[rows] for name, values in options.items()}
    return columns | {"channel_uses": sizes}
