"""The caveats of a back-test, as sentences."""

import numpy as np

from sksurvurc._checks import Float64Array
from sksurvurc.allocation._config import AllocatorConfig
from sksurvurc.metrics import AllocationReport

#: A trace can check a target if the target allows this many failures in it.
MIN_EXPECTED_FAILURES = 10
_MAX_DIAGNOSED_SLOTS = 1_000_000


def diagnose_target(
    reports: dict[str, AllocationReport], report: AllocationReport, min_error: float, max_size: int
) -> list[str]:
    """`report` is the allocator's, and `min_error` is that of giving every attempt `max_size`."""
    notes = []
    target = report.target_error
    lower, upper = report.error_interval()
    if min_error > target:
        notes.append(
            f"The target is out of reach: even with {max_size:,} channel uses for every attempt, "
            f"the error would be {min_error:.2g}."
        )
    elif lower > target:
        notes.append(f"The target is missed by {report.achieved_error / target:.2g} times.")
    for name, baseline in reports.items() if min_error <= target else ():
        if baseline is not report and baseline.share_unmet and baseline.uses_over_genie > 10:
            notes.append(
                f"{name} asks for more than the limit in {100 * baseline.share_unmet:.2g}% of the "
                "slots, so its cost depends on that limit."
            )
    if report.n_slots * target < MIN_EXPECTED_FAILURES:
        notes.append(
            f"The trace is too short to check a target of {target:g}: that takes "
            f"{MIN_EXPECTED_FAILURES / target:,.0f} test slots. The error may be up to {upper:.2g}."
        )
    return notes


def diagnose_receiver(test_reports: list[Float64Array], config: AllocatorConfig) -> list[str]:
    """Check whether the log's range and resolution let it show the true error."""
    slots_per_run = _MAX_DIAGNOSED_SLOTS // len(test_reports) + 1
    sinr = config.to_data_sinr(np.concatenate([run[:slots_per_run] for run in test_reports]))
    sinr = sinr[~np.isnan(sinr)]
    levels, counts = np.unique(sinr, return_counts=True)
    if len(levels) < 2:
        return []
    notes = _diagnose_clipping(sinr == levels[0], counts, config.target_error)
    return notes + _diagnose_quantization(sinr, levels, config)


def _diagnose_clipping(is_lowest: np.ndarray, counts: np.ndarray, target: float) -> list[str]:
    """An unclipped trace rarely returns to its extreme, and has fewer samples there than nearby."""
    visit_count = np.count_nonzero(np.diff(is_lowest, prepend=False, append=False)) // 2
    if visit_count < 5 or counts[0] < counts[1] / 4:
        return []
    share = is_lowest.mean()
    return [
        f"The receiver seems clipped: {100 * share:.2g}% of the slots sit at the worst level in "
        "the trace. If they were really worse, the log cannot show it, and the true error may be "
        f"higher by up to {share:.2g}, or {share / target:,.3g} times the target."
    ]


def _diagnose_quantization(
    sinr: Float64Array, levels: Float64Array, config: AllocatorConfig
) -> list[str]:
    """Report a quantisation step, half of which changes the BLER over 1.5 times."""
    model = config.link_model
    step = np.min(levels[1:] / levels[:-1])
    median_sinr = np.median(sinr)
    size = model.fewest_channel_uses(median_sinr, config.payload_bits, config.target_error)
    # With few samples, even unquantised levels lie far apart.
    if not np.isfinite(size) or len(levels) >= len(sinr) / 2:
        return []
    shifted_sinr = median_sinr / np.sqrt([1.0, step])[:, None]
    nominal_bler, worst_bler = model.combined_error(shifted_sinr, size, config.payload_bits)
    if not worst_bler > 1.5 * nominal_bler > 0:
        return []
    return [
        "The levels are too coarse to check the error closely: they come in steps of "
        f"{10 * np.log10(step):.2g} dB, and half a step changes a slot's error "
        f"{worst_bler / nominal_bler:,.1f} times."
    ]
