"""A fitted allocator of either kind: from rows of reports to the attempts of each packet."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from sksurvurc._checks import Float64Array
from sksurvurc.allocation._channel._forecast import SinrForecaster
from sksurvurc.allocation._config import AllocatorConfig
from sksurvurc.allocation._policy import Allocation, Policy, Rows
from sksurvurc.allocation._windows import Windows, apply_feedback_delay, fill_windows, slide_window
from sksurvurc.metrics._allocation import gather_attempt_slots, group_by_packet


class AllocatorModel(NamedTuple):
    """The result of a fit. The `feedback_delay` of `config` is the effective one."""

    config: AllocatorConfig
    forecaster: SinrForecaster
    #: The number of a window's reports that arrive in time.
    history_length: int
    median_report: float
    #: Each takes the configuration and the number of links. The second one's policy sizes all
    #: attempts of a packet at once, for the worst of their slots.
    policy_factory: Callable[[AllocatorConfig, int], Policy]
    advance_policy_factory: Callable[[AllocatorConfig, int], Policy] | None = None

    def create_policy(self, link_count: int = 1) -> Any:
        return self.policy_factory(self.config, link_count)

    def prepare_rows(self, windows: Windows, signal_power: Any = None) -> Rows:
        """Keep the reports of consecutive windows that arrive in time, and forecast from them."""
        gain = self.config.check_signal_gain(signal_power, len(windows))
        median_sinr = gain.max() * self.config.report_format.to_sinr(self.median_report)
        self.config.check_feasibility(median_sinr)
        windows = windows[:, : self.history_length]
        return self._add_forecasts(Rows(fill_windows(windows), np.isnan(windows[:, -1]), gain))

    def slide_rows(self, window: Windows, reports: Float64Array, signal_gain: Any) -> Rows:
        """Return a row for each of the `reports` that follow the filled `window`."""
        gain = np.broadcast_to(signal_gain, len(reports))
        return self._add_forecasts(Rows(slide_window(window, reports)[1:], np.isnan(reports), gain))

    def allocate_fixed(self, rows: Rows) -> Allocation:
        """Size every attempt of each row's packet from that row alone."""
        sizes, is_unmet = self.create_policy().predict(rows)
        retry_count = self.config.max_attempts - 1
        if self.advance_policy_factory is None:
            return Allocation(sizes.repeat(1 + retry_count, axis=1), is_unmet)
        policy = self.advance_policy_factory(self.config, 1)
        gains = gather_attempt_slots(rows.signal_gain, 1 + retry_count, self.config.feedback_delay)
        merged = policy.predict(rows._replace(signal_gain=np.nanmin(gains, axis=1))).sizes
        if policy.config.same_size:
            first = retry = np.maximum(sizes, merged)
        else:
            # `merged` is the total. The retransmissions share equally what the first leaves.
            min_first = merged - retry_count * self.config.compute_max_size()
            first = np.clip(sizes, min_first, np.maximum(merged - retry_count, 1))
            retry = np.maximum(-((first - merged) // retry_count), 1)
        return Allocation(np.hstack([first, *[retry] * retry_count]), is_unmet)

    def allocate_online(
        self, policy: Policy, rows: Rows, reports: Float64Array, true_sinr: Any = None
    ) -> Allocation:
        """Run `policy` over consecutive rows, whose slots have these `reports` and `true_sinr`."""
        true_sinr = self.config.report_format.to_sinr(reports) if true_sinr is None else true_sinr
        lag = self.config.round_trip_slots
        padding = np.full((self.config.max_attempts - 1) * lag, np.nan)
        feedback = apply_feedback_delay(np.append(true_sinr, padding), lag)
        sizes, is_unmet = policy.run(rows, feedback[: len(reports)])
        if len(padding):
            # The last packets' retransmissions are sent in slots that have no row.
            later_reports = apply_feedback_delay(np.append(reports, padding), lag)[len(reports) :]
            later_rows = self.slide_rows(rows.windows[-1], later_reports, rows.signal_gain[-1])
            later_sizes = policy.run(later_rows, feedback[len(reports) :]).sizes
            sizes = group_by_packet(np.vstack([sizes, later_sizes]), lag)
        return Allocation(sizes, is_unmet)

    def _add_forecasts(self, rows: Rows) -> Rows:
        if self.forecaster.is_compiled:
            return rows
        return rows._replace(forecasts=self.forecaster.predict(rows.windows))
