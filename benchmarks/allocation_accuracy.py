"""The allocator's error and cost on test data."""

import time
from functools import cache
from itertools import product
from pathlib import Path

import numpy as np

from sksurvurc import FBLResourceAllocator, IIRForecaster, MarkovChainForecaster
from sksurvurc.allocation import run_campaign
from sksurvurc.blocklength import error_probability
from sksurvurc.datasets import make_interference
from sksurvurc.traces import db_to_linear, make_windows, read_trace

from .scale import select_size

SCENARIOS = ["independent", "fast", "smooth"]
SEEDS = range(1000, select_size(1010, 1001))
TRAINING_SLOTS = select_size(20_000, 2000)
MEASURED = Path(__file__).resolve().parents[2] / "shared" / "data"
MEASURED_LINK = {"signal_power": db_to_linear(-45), "noise_power": db_to_linear(-120)}
METHODS = {
    "default": {},
    "default, online": {},
    "point": {"policy": "point"},
    "IIR": {"policy": "point", "forecaster": IIRForecaster()},
    "Markov": {"policy": "point", "forecaster": MarkovChainForecaster()},
    "OLLA, online": {"policy": "olla"},
}
CASES = [
    *product(SCENARIOS, [1e-5], METHODS),
    *product(SCENARIOS, [1e-3], ["default"]),
    # A million slots can check 1e-7 only where no slot fails outright.
    ("smooth", 1e-7, "default"),
]


def split_windows(scenario, test_count, window, seed):
    power = make_interference(TRAINING_SLOTS + test_count, scenario, random_state=seed)
    training = power[:TRAINING_SLOTS]
    test_rows = power[TRAINING_SLOTS - window :]
    return power, make_windows(training, window), make_windows(test_rows, window)


@cache
def load_measured_power(name):
    if not MEASURED.is_dir():
        raise NotImplementedError("The data directory ../shared/data is missing.")
    return db_to_linear(read_trace(MEASURED / f"{name}.txt").to_numpy())


class Allocation:
    """Ten seeds, each with a million test slots."""

    params = (list(CASES),)
    param_names = ("scenario, target and method",)
    unit = "ratio"
    timeout = 1800

    def setup_cache(self):
        results = {case: [] for case in CASES}
        for scenario, seed in product(SCENARIOS, SEEDS):
            _, training, test_rows = split_windows(
                scenario, select_size(1_000_000, 1000), 128, seed
            )
            for _, target, method in (case for case in CASES if case[0] == scenario):
                allocator = FBLResourceAllocator(target_error=target, **METHODS[method])
                report = allocator.fit(*training).evaluate(*test_rows, online="online" in method)
                ratios = report.achieved_error / target, report.uses_over_genie
                results[scenario, target, method].append(ratios)
        return {case: np.transpose(ratios) for case, ratios in results.items()}

    def track_mean_error_over_target(self, results, case):
        return results[case][0].mean()

    def track_worst_error_over_target(self, results, case):
        return results[case][0].max()

    def track_uses_over_genie(self, results, case):
        return results[case][1].mean()


class ShortTraining:
    """Thirty sets of 800 independent slots at 1e-5, each against the same 3e6 test slots."""

    params = ([None, 0.95],)
    param_names = ("confidence",)
    unit = "ratio"

    def setup_cache(self):
        def simulate_rows(slot_count, seed):
            return make_windows(
                make_interference(slot_count, "independent", random_state=seed), 128
            )

        test_rows = simulate_rows(select_size(3_000_000, 1000), 2000)
        return {
            confidence: np.transpose(
                [
                    FBLResourceAllocator(confidence=confidence)
                    .fit(*simulate_rows(800, s))
                    .evaluate(*test_rows)
                    for s in range(1000, select_size(1030, 1001))
                ]
            )
            for confidence in self.params[0]
        }

    def track_mean_error_over_target(self, results, confidence):
        return results[confidence][0].mean() / 1e-5

    def track_worst_error_over_target(self, results, confidence):
        return results[confidence][0].max() / 1e-5

    def track_uses_over_genie(self, results, confidence):
        return results[confidence][1].mean() / results[confidence][2].mean()


class Drift:
    """One half of a measured trace trains, and the other is held out."""

    params = (["meyer-heavy", "insectt-periodic"], [1e-2, 1e-3], ["fixed", "online", "reversed"])
    param_names = ("trace", "target", "mode")
    unit = "ratio"

    def setup(self, trace, target, mode):
        power = load_measured_power(trace)[:: -1 if mode == "reversed" else 1]
        training, test_rows = (make_windows(half, 320) for half in np.array_split(power, 2))
        allocator = FBLResourceAllocator(target_error=target, **MEASURED_LINK).fit(*training)
        self.report = allocator.evaluate(*test_rows, online=mode != "fixed")
        self.sinr = allocator.signal_power / (test_rows[1] + allocator.noise_power)

    def track_error_over_target(self, trace, target, mode):
        return self.report.achieved_error / target

    def track_uses_over_best_constant(self, trace, target, mode):
        sinr, counts = np.unique(self.sinr, return_counts=True)
        constants = np.arange(1, 5000)
        errors = error_probability(sinr, constants[:, None], 50) @ counts / counts.sum()
        return self.report.channel_uses / constants[errors <= target][0]


class Campaign:
    """1e8 test slots for one fit, on two workers."""

    params = (SCENARIOS, [1e-5, 1e-7], ["error", "lower", "upper", "uses", "seconds"])
    param_names = ("scenario", "target", "result")
    unit = "ratio, or seconds"
    timeout = 1800

    def setup_cache(self):
        results = {}
        slot_count = select_size(10**8, 1000)
        for scenario in SCENARIOS:
            training = split_windows(scenario, 1, 128, SEEDS[0])[1]
            for target in self.params[1]:
                allocator = FBLResourceAllocator(target_error=target).fit(*training)
                start = time.perf_counter()
                report = run_campaign(
                    allocator, slot_count, scenario, random_state=1001, n_jobs=select_size(2, 1)
                )
                seconds = time.perf_counter() - start
                errors = np.array([report.achieved_error, *report.error_interval()]) / target
                values = [*errors, report.uses_over_genie, seconds]
                results[scenario, target] = dict(zip(self.params[2], values, strict=True))
        return results

    def track_result(self, results, scenario, target, result):
        return results[scenario, target][result]


class CampaignMemory:
    params = (select_size([10**7, 10**8], [1000]),)
    param_names = ("slots",)

    def peakmem_one_worker(self, slot_count):
        allocator = FBLResourceAllocator().fit(*split_windows("independent", 1, 128, SEEDS[0])[1])
        run_campaign(allocator, slot_count, "independent", random_state=0)
