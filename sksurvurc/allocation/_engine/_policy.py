"""The engine as a policy."""

import math
from typing import Any

import numpy as np
import pandas as pd

from sksurvurc._batches import iter_row_batches
from sksurvurc.allocation._channel._distribution import CONDITION_DTYPE, predict_conditions
from sksurvurc.allocation._config import AllocatorConfig
from sksurvurc.allocation._engine import _state, _step, _table
from sksurvurc.allocation._engine._multiplier_search import TrainingSample, search_log_multipliers
from sksurvurc.allocation._engine._state import MAX_OCTAVES, Parameters
from sksurvurc.allocation._policy import Allocation, RecordArray, Rows, SlotBatch, create_batch


class EngineFactory:
    """Creates engines from a fit. With `merges_attempts`, one decision sizes a whole packet.

    The payload, the link model and the gain may change, so it caches the latest parameters.
    """

    def __init__(self, sample: TrainingSample, *, merges_attempts: bool = False) -> None:
        self.sample = sample
        self.merges_attempts = merges_attempts
        self._cache: dict[Any, tuple[AllocatorConfig, Parameters, set[int]]] = {}

    def __call__(self, config: AllocatorConfig, link_count: int) -> Engine:
        key = _table.get_table_key(config), config.signal_gain
        entry = self._cache.get(key)
        if entry is None:
            if self.merges_attempts and not _table.is_rateless(config):
                # The BLER of a real code depends on how the total is split, so the split is fixed.
                config = config._replace(same_size=True)
            parameters = _state.create_parameters(self.sample.fit.model, config)
            if self.merges_attempts:
                parameters = parameters._replace(
                    table=_table.merge_attempts(parameters.table, config)
                )
                config = config._replace(max_attempts=1)
            entry = config, parameters, set()
            self._cache = {key: entry}
        return Engine(self.sample, *entry, link_count=link_count)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_cache": {}}


class Engine(_state.CompiledPolicy):
    """The risk policy. The multipliers of an octave of gains are searched when first needed."""

    kernel = staticmethod(_step.step_links)

    def __init__(
        self,
        sample: TrainingSample,
        config: AllocatorConfig,
        parameters: Parameters,
        searched_octaves: set[int],
        link_count: int,
    ) -> None:
        model = sample.fit.model
        state = _state.create_link_state(model, config, link_count, learns=not config.uses_acks)
        super().__init__(config, parameters, state)
        self.sample = sample
        self.searched_octaves = searched_octaves
        self.prepare_gains(config.signal_gain, config.signal_gain)

    def prepare_gains(self, min_gain: float, max_gain: float) -> None:
        nominal_gain = self.config.signal_gain
        first = min(max(math.floor(math.log2(min_gain / nominal_gain)), -MAX_OCTAVES), MAX_OCTAVES)
        last = min(max(math.ceil(math.log2(max_gain / nominal_gain)), -MAX_OCTAVES), MAX_OCTAVES)
        for octave in range(first, last + 1):
            if octave not in self.searched_octaves:
                config = self.config._replace(signal_gain=nominal_gain * 2.0**octave)
                row = search_log_multipliers(self.sample, self.parameters, config)
                self.parameters.settings["log_multipliers"][0, MAX_OCTAVES + octave] = row
                self.searched_octaves.add(octave)

    def load_history(self, batch: SlotBatch) -> None:
        self._predict_conditions(batch, np.empty(len(batch.slots), CONDITION_DTYPE))

    def predict(self, rows: Rows) -> Allocation:
        conditions = np.empty(len(rows.windows), CONDITION_DTYPE)
        for indices, batch in rows.iter_batches(self.config.report_format):
            self._predict_conditions(batch, conditions[indices])
        self.prepare_gains(rows.signal_gain.min(), rows.signal_gain.max())

        # Without feedback, equal conditions get equal grants at equal gains.
        codes: Any = slice(None)
        if not np.ptp(rows.signal_gain) and not self.parameters.channel["min_scale"]:
            # A forecast is rounded, so its 42 low bits are zero, and five of them hold the state.
            keys = conditions["forecast"].view(np.int64) >> 37 | conditions["state"]
            codes, unique_keys = pd.factorize(keys, size_hint=2**14)
            representatives = np.empty(len(unique_keys), np.intp)
            representatives[codes] = np.arange(len(codes))
            conditions = conditions[representatives]

        sizes = np.empty((len(conditions), 1), np.int64)
        is_unmet = np.empty(len(conditions), bool)
        for indices in iter_row_batches(len(conditions), 16):
            batch = create_batch(np.empty(0), indices.stop - indices.start)
            batch.slots["signal_gain"] = rows.signal_gain[indices]
            _step.select_grants(
                self.parameters, self.state, self.workspace, batch, conditions[indices]
            )
            sizes[indices] = batch.grants["sizes"][:, :1]
            is_unmet[indices] = batch.grants["is_unmet"]
        return Allocation(sizes[codes], is_unmet[codes])

    def _predict_conditions(self, batch: SlotBatch, out: RecordArray) -> None:
        prediction = self.workspace[0]["prediction"]
        predict_conditions(self.parameters.channel[0], self.state.channel, batch, prediction, out)
