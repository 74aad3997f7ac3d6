"""The validated parameters of either estimator, and the format of its reports."""

from typing import Any, NamedTuple

import numpy as np

from sksurvurc import _checks
from sksurvurc._checks import Float64Array, check_elements, check_positive, to_scalar
from sksurvurc._errors import InputError, Message, Parameter
from sksurvurc.blocklength import LinkModel, NormalApproximation
from sksurvurc.metrics._allocation import EvaluationConfig

MAX_ATTEMPTS = 4
MIN_TRAINING_ROWS = 10
LINEAR_POWER_HINT = "Powers are linear; convert decibels with db_to_linear."
# SINRs and probabilities within this many decibels of 1 fit in float32.
_MAX_ABS_DB = 300
_MAX_RATIO = 10 ** (_MAX_ABS_DB / 10)


class ReportFormat(NamedTuple):
    """Reports are SINRs in dB, or linear interference powers. The engine takes linear SINRs.

    For interference, the engine's reference signal has the power of the noise, so a fit holds for
    every signal power. A forecaster is fitted to the interference, or else to 1 / SINR.
    """

    is_interference: bool = False
    noise_power: float = 1.0

    @property
    def max_sinr(self) -> float:
        return 1.0 if self.is_interference else 1e10

    def is_valid(self, value: Any) -> Any:
        """Return whether each value is in range, or NaN for a missing report."""
        if self.is_interference:
            return (value >= 0) & (value <= _MAX_RATIO * self.noise_power) | (value != value)
        return (abs(value) <= _MAX_ABS_DB) | (value != value)

    def check_values(self, values: Any, name: str) -> Float64Array:
        reports = _checks.to_float_array(np.nan if values is None else values, name)
        rule: Message = f"{name} must be an SINR within {_MAX_ABS_DB} dB of 0 dB, or NaN"
        hint = ""
        if self.is_interference:
            _checks.check_non_negative(
                np.nan_to_num(reports, posinf=np.inf), name, LINEAR_POWER_HINT
            )
            rule = [Parameter(name), f" must be at most {_MAX_ABS_DB} dB above the noise power"]
            hint = "All powers must share one unit."
        check_elements(self.is_valid(reports), reports, rule, hint)
        return reports

    def to_sinr(self, values: Any) -> Any:
        if self.is_interference:
            return self.noise_power / (values + self.noise_power)
        return 10 ** (values / 10)

    def to_forecaster_input(self, values: Any) -> Any:
        return values if self.is_interference else 1 / self.to_sinr(values.astype(np.float64))

    def to_inverse_sinr(self, forecaster_input: Any) -> Any:
        return forecaster_input / self.noise_power + self.is_interference


class AllocatorConfig(NamedTuple):
    """The parameters of ``FBLResourceAllocator``, and the two that distinguish ``LinkAdapter``."""

    report_format: ReportFormat
    #: Whether the feedback on a slot is ACK or NACK. Otherwise its report is its exact SINR.
    uses_acks: bool
    link_model: LinkModel
    payload_bits: float
    target_error: float
    feedback_delay: int
    max_attempts: int
    #: The power of the data signal over that of the reference signal.
    signal_gain: float = 1.0
    forecaster: Any = None
    policy: str = "risk"
    confidence: float | None = None
    max_channel_uses: int | None = None
    olla_step_db: float = 1.0
    combining: str = "incremental"
    #: True also where the policy or the combining implies equal attempts.
    same_size: bool = False

    @property
    def round_trip_slots(self) -> int:
        return self.feedback_delay + 1

    def compute_max_size(self) -> int:
        return self.link_model.most_channel_uses(self.payload_bits, self.max_channel_uses)

    def to_evaluation_config(self) -> EvaluationConfig:
        return EvaluationConfig._make(getattr(self, name) for name in EvaluationConfig._fields)

    def to_data_sinr(self, reports: Any) -> Any:
        """Return the data signal's linear SINR, at the nominal gain."""
        return self.signal_gain * self.report_format.to_sinr(reports)

    def to_reports(self, data_sinr_db: Float64Array) -> Float64Array:
        if not self.report_format.is_interference:
            return data_sinr_db
        noise_rise = self.signal_gain * 10 ** (data_sinr_db / -10)
        return self.report_format.noise_power * np.maximum(noise_rise - 1, 0)

    def check_signal_gain(self, signal_power: Any, row_count: int) -> Float64Array:
        """Return each row's signal gain for the `signal_power` of a call."""
        if signal_power is None:
            return np.broadcast_to(self.signal_gain, row_count)
        if not self.report_format.is_interference:
            raise ValueError("signal_power must be None when the reports are SINRs.")
        power = check_positive(signal_power, "signal_power", LINEAR_POWER_HINT)
        gain = (
            self.report_format.check_values(power, "signal_power") / self.report_format.noise_power
        )
        return _checks.broadcast_to_rows(np.asarray(gain), row_count, "signal_power")

    def check_feasibility(self, median_sinr: float) -> None:
        """Without a limit from the user, a median slot that no option serves means a wrong unit."""
        max_size = self.compute_max_size()
        bler = self.link_model.combined_error([median_sinr], max_size, self.payload_bits)
        if self.max_channel_uses is None and bler > 0.5:
            hint: list[str | Parameter] = ["Reports must be SINRs, not a power such as RSRP."]
            if self.report_format.is_interference:
                hint = ["The interference, ", Parameter("signal_power"), " and "]
                hint += [Parameter("noise_power"), " must share one unit. If they do, set "]
                hint += [Parameter("max_channel_uses"), "."]
            raise InputError(
                f"Infeasible: BLER > 0.5 at the median SINR ({10 * np.log10(median_sinr):.0f} dB) "
                f"with the largest option, of {max_size:,} channel uses. ",
                *hint,
            )

    def check_power_unit(self, power: Float64Array) -> None:
        """Reject interference in mW or W beside the default noise or signal power."""
        median = np.median(power)
        noise_power = self.report_format.noise_power
        hint = ["Give ", Parameter("signal_power"), " and ", Parameter("noise_power")]
        hint += [" in the unit of the trace, such as mW: all powers must share one unit."]
        if noise_power == 1 and power.max() < 0.1 and 0 < median < 1e-4:
            cause = f"The noise is at its default of 1, but the median interference is {median:.2g}"
            raise InputError(f"{cause}. ", *hint)
        if self.signal_gain == 100 / noise_power and self.to_data_sinr(median) > 1e9:
            cause = "The signal is at its default of 100, which puts the median SINR above 90 dB"
            raise InputError(f"{cause}. ", *hint)


def check_target_error(value: Any) -> float:
    target = to_scalar(_checks.check_probability(value, "target_error"), "target_error")
    rule: Message = [Parameter("target_error"), f" must be at least {1 / _MAX_RATIO:g}"]
    check_elements(target >= 1 / _MAX_RATIO, target, rule)
    return target


def validate_common_config(estimator: Any, report_format: ReportFormat) -> AllocatorConfig:
    """Validate the parameters that both estimators have."""
    max_attempts = _checks.check_count(estimator.max_attempts, "max_attempts")
    rule: Message = [Parameter("max_attempts"), f" must be at most {MAX_ATTEMPTS}"]
    check_elements(max_attempts <= MAX_ATTEMPTS, max_attempts, rule)
    link_model = NormalApproximation() if estimator.link_model is None else estimator.link_model
    rule = [Parameter("link_model"), " must be a LinkModel, such as NormalApproximation()"]
    check_elements(isinstance(link_model, LinkModel), type(link_model).__name__, rule)
    bits = to_scalar(check_positive(estimator.payload_bits, "payload_bits"), "payload_bits")
    target = check_target_error(estimator.target_error)
    delay = _checks.check_count(estimator.feedback_delay, "feedback_delay", minimum=0)
    uses_acks = not report_format.is_interference
    return AllocatorConfig(report_format, uses_acks, link_model, bits, target, delay, max_attempts)
