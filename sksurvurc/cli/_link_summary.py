"""The text that the ``link`` command prints."""

import math
from typing import NamedTuple

import typer

from sksurvurc.survival import LinkAssessment


class TimeFormat(NamedTuple):
    """Formats times in a `unit` that is `scale` seconds long."""

    unit: str
    scale: float

    def format_number(self, time: float) -> str:
        value = time / self.scale
        return f"{value:.3g}" if value < 999.5 else f"{value:,.0f}"

    def format_time(self, time: float) -> str:
        return f"{self.format_number(time)} {self.unit}"

    def format_interval(self, lower: float, upper: float) -> str:
        if upper == math.inf:
            return (
                f"from {self.format_time(lower)}; the upper bound is unknown"
                if lower
                else "unknown"
            )
        if not lower:
            return f"up to {self.format_time(upper)}; the lower bound is unknown"
        return f"{self.format_number(lower)} to {self.format_time(upper)}"

    def format_mean(self, mean: float, interval: tuple[float, float]) -> str:
        value = f"{self.format_time(mean)} on average" if math.isfinite(mean) else "mean unknown"
        return f"{value} (95%: {self.format_interval(*interval)})"


def print_summary(result: LinkAssessment, live: bool, horizon: float | None) -> None:
    """Print times in seconds, or in readings if the trace does not resolve the fading."""
    if result.resolves_fading:
        time_format = TimeFormat("s", 1.0)
        duration = result.reliable_duration
    else:
        time_format = TimeFormat("readings", result.sample_period)
        duration = result.reliable_readings * result.sample_period
    scope = "on average, from each sample" if live else "for the next period"
    scope += f", after {time_format.format_time(result.elapsed)} up" if result.elapsed else ""
    lines = {
        "Samples": f"{result.n_samples:,}, {result.sample_period:.3g} s apart, with "
        f"{result.n_breaks:,} gaps or missing values",
        "Periods": f"{result.n_periods:,}, of which {result.n_censored:,} censored",
        "Reliable duration": f"{time_format.format_time(duration)} {scope}, "
        f"at epsilon {result.epsilon:g}",
        "95% interval": time_format.format_interval(
            min(result.interval[0], duration), result.interval[1]
        ),
        "Held out": "too few periods",
    }
    if result.violation_rate is not None:
        lines["Held out"] = (
            f"failure rate {result.violation_rate:.2g} online, on the last "
            f"{result.n_held_out:,} of {result.n_periods:,} periods"
        )
    if result.more_periods_needed is not None:
        lines["To halve the interval"] = f"about {result.more_periods_needed:,} more periods"
    link = result.dependability
    lines["Availability"] = _format_availability(link.availability, *link.availability_interval)
    lines["Time between failures"] = time_format.format_mean(
        link.mean_time_between_failures, link.mean_time_between_failures_interval
    )
    lines["Outages"] = time_format.format_mean(link.mean_outage, link.mean_outage_interval)
    lines["Outages"] += f"; the longest {time_format.format_time(link.longest_outage)}"
    if horizon is not None:
        within = time_format.format_time(horizon)
        lines["Written"] = f"each sample's reliable duration, and its risk within {within}"
    for label, text in lines.items():
        typer.echo(f"{label:<23}{text}")


def _format_availability(availability: float, lower: float, upper: float) -> str:
    # Enough decimals to show two significant digits of the unavailability.
    digits = 1 - math.floor(math.log10(100 * (1 - availability))) if 0.9 < availability < 1 else 1
    bounds = "unknown" if upper - lower == 1 else f"{lower:.{digits}%} to {upper:.{digits}%}"
    return f"{availability:.{digits}%} (95%: {bounds})"
