"""The notes of an assessment: reasons why its answer is less certain than it appears."""

from collections.abc import Iterator

import numpy as np

from sksurvurc._errors import InputWarning, Parameter
from sksurvurc.survival._assessment._result import LinkAssessment
from sksurvurc.survival._assessment._validation import Validation
from sksurvurc.traces._periods import SegmentedTrace
from sksurvurc.traces._runs import compute_median_step

UNDERSAMPLED_NOTE = (
    "Consecutive readings are nearly independent, so the link may fail and recover between two of "
    "them. The answer applies to the readings only, not to the time between them."
)
_LOG_RATE_TOLERANCE = 0.2
_MAX_SHARE_ON_THRESHOLD = 0.005


def iter_validation_notes(
    result: LinkAssessment, validation: Validation | None
) -> Iterator[InputWarning]:
    if validation is None:
        yield InputWarning("The trace is too short to check the answer on held-out periods.")
        return
    yield from map(InputWarning, validation.metric_warnings)
    if not result.can_check:
        shortfall = float(f"{validation.length_shortfall:.3g}")
        yield InputWarning(
            f"The trace is too short to check epsilon {result.epsilon:g}: it must be about "
            f"{shortfall:,.12g} times as long."
        )
    if validation.exceeds_epsilon:
        yield InputWarning(
            "Do not rely on this answer: the held-out violation rate is "
            f"{validation.violation_rate / result.epsilon:.1f} times epsilon, and the trace ends "
            "before the outer loop compensates."
        )
    if result.reliable_duration < result.fitted_duration / 2:
        yield InputWarning(
            "Recent predictions were violated too often, so the outer loop has shortened this one. "
            f"The fitted model alone gives {result.fitted_duration:.3g} s."
        )


def iter_trace_notes(
    result: LinkAssessment, segments: list[SegmentedTrace]
) -> Iterator[InputWarning]:
    n_failures = result.dependability.n_failures
    n_interrupted = sum(segment.n_interrupted for segment in segments)
    if n_interrupted > n_failures / 2:
        yield InputWarning(
            f"Missing samples censor {n_interrupted:,} periods, and may hide failures; "
            f"{n_failures:,} were observed. If the link was down then, pass ",
            Parameter("lost", "down"),
            ".",
        )
    if result.elapsed + result.reliable_duration > (longest := result.target.time.max()):
        yield InputWarning(
            "elapsed + reliable_duration exceeds the longest observed duration "
            f"({longest:.3g} s); the result is extrapolated."
        )
    if not result.resolves_fading:
        yield InputWarning(UNDERSAMPLED_NOTE)
    elif 0 < result.reliable_duration < result.sample_period:
        yield InputWarning(
            "The trace is too coarse to check so short a duration: its samples are "
            f"{result.sample_period:.3g} s apart, and crossings between them are interpolated."
        )
    n_on_threshold = sum(np.count_nonzero(segment.margin_db == 0) for segment in segments)
    if (share := n_on_threshold / result.n_samples) > _MAX_SHARE_ON_THRESHOLD:
        yield InputWarning(
            f"The levels are coarse: {share:.1%} lie exactly on the threshold, and count as "
            "connected. A threshold between two levels is less arbitrary."
        )


def iter_sample_rate_notes(
    result: LinkAssessment, segments: list[SegmentedTrace]
) -> Iterator[InputWarning]:
    steps = [np.diff(segment.run.times) for segment in segments if segment.run.times is not None]
    step = compute_median_step(np.concatenate([[], *steps]))
    if abs(np.log(step / result.sample_period)) > _LOG_RATE_TOLERANCE:
        yield InputWarning(
            f"The timestamps put the samples {step:.3g} s apart, but ",
            Parameter("sample_rate"),
            " was used.",
        )
