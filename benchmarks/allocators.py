"""Prints the manual's tables on hard channels, retransmissions and link adaptation.

Usage: python -m benchmarks.allocators [TABLE...]     TABLES, below, has the names.
"""

import sys
from bisect import bisect_left
from contextlib import nullcontext
from functools import partial
from itertools import product
from unittest.mock import patch

import numpy as np
from scipy.stats import gmean

from sksurvurc import FBLResourceAllocator, LastValueForecaster, LinkAdapter
from sksurvurc.allocation import close_loop
from sksurvurc.allocation._channel import _fitting, _network, _tail
from sksurvurc.allocation._engine import _outer_loop
from sksurvurc.allocation._evaluation._simulator import create_closed_loop
from sksurvurc.allocation._training import train_model
from sksurvurc.blocklength import channel_uses, error_probability
from sksurvurc.datasets import (
    INTERFERENCE_CHANNELS,
    make_harsh_interference,
    make_interference,
    make_sinr_db,
)
from sksurvurc.nr import NRCode
from sksurvurc.traces import db_to_linear, make_windows

from .allocation_accuracy import MEASURED_LINK, TRAINING_SLOTS, load_measured_power
from .scale import select_size

SEED = 1000
TWO_ATTEMPTS = {"max_attempts": 2, "feedback_delay": 3}
CODE = NRCode(max_prbs=select_size(273, 30))


def scale_count(slot_count):
    return select_size(slot_count, 2000)


def split_rows(power, window=128):
    """Return the training rows and the test rows."""
    test_power = power[TRAINING_SLOTS - window :]
    return make_windows(power[:TRAINING_SLOTS], window), make_windows(test_power, window)


def load_measured_halves(name):
    return np.array_split(load_measured_power(name)[: select_size(None, 4000)], 2)


def load_measured_rows(name):
    return [make_windows(half, 320) for half in load_measured_halves(name)]


def simulate_rows(simulate, name, test_count=300_000, seed=SEED):
    return split_rows(simulate(TRAINING_SLOTS + scale_count(test_count), name, random_state=seed))


def evaluate_allocator(rows, online=True, **settings):
    """Return the evaluation results, and the error over the target."""
    allocator = FBLResourceAllocator(**settings).fit(*rows[0])
    report = allocator.evaluate(*rows[1], online=online)
    return report, report.achieved_error / allocator.target_error


def find_best_constant(power, target):
    def meets_target(size):
        return error_probability(100 / (1 + power), size, 50).mean() <= target

    return bisect_left(range(10**6), True, lo=1, key=meets_target)


def print_channels():
    """Online at 1e-3: error over the target, cost over the best constant, and channel uses.

    Then the error and the channel uses with two attempts.
    """
    costs = []
    for name in INTERFERENCE_CHANNELS[: select_size(None, 1)]:
        rows = simulate_rows(make_harsh_interference, name)
        single, single_error = evaluate_allocator(rows, target_error=1e-3)
        double, double_error = evaluate_allocator(rows, target_error=1e-3, **TWO_ATTEMPTS)
        costs.append(single.channel_uses / find_best_constant(rows[1][1], 1e-3))
        print(f"{name:<12}{single_error:6.2f}{costs[-1]:7.3f}{single.channel_uses:8.2f}", end="")
        print(f"{double_error:8.2f}{double.channel_uses:8.2f}")
    print(f"geometric mean {gmean(costs):.3f}")


def print_faults():
    """A quantised SINR log, one spike, a limit that is too low, and missing reports."""
    for seed in range(SEED, SEED + select_size(5, 1)):
        sinr_db = make_sinr_db(TRAINING_SLOTS + scale_count(100_000), "rounded", random_state=seed)
        link = {"payload_bits": 256, "signal_power": 1, "noise_power": 1e-9, "target_error": 1e-3}
        report, error = evaluate_allocator(split_rows(1 / db_to_linear(sinr_db)), **link)
        print(f"quantised SINR: error {error:.2f}, {report.uses_over_genie:.3f} of the genie")

    power = make_interference(3 * TRAINING_SLOTS, "smooth", random_state=SEED)
    power[len(power) // 2] = 1000
    training_rows, test_rows = split_rows(power)
    for target in 1e-3, 1e-5:
        allocator = FBLResourceAllocator(target_error=target).fit(*training_rows)
        sizes, _ = allocator.predict_online(*test_rows, return_unmet=True)
        required = np.ceil(channel_uses(100 / 1001, 50, target))
        print(f"a spike that needs {required:.0f} at {target:g}: largest slot {sizes.max()}")

    rows = simulate_rows(make_interference, "fast", 100_000)
    report, _ = evaluate_allocator(rows, max_channel_uses=24)
    error_floor = error_probability(100 / (1 + rows[1][1]), 24, 50).mean()
    print(
        f"limit 24: {report.channel_uses:.1f} uses, {report.achieved_error / error_floor:.2f} "
        f"times the error floor, {report.share_unmet:.0%} unmet"
    )

    first, second = load_measured_halves("meyer-heavy")
    allocator = FBLResourceAllocator(target_error=1e-3, **MEASURED_LINK)
    stream = allocator.fit(*make_windows(first, 320)).stream(first)
    reports = np.where(np.random.default_rng(SEED).random(len(second)) < 0.01, np.nan, second)
    sizes = stream.run(reports)[0][:-1, 0]
    sinr = allocator.signal_power / (second[1:] + allocator.noise_power)
    print(f"1% of reports missing: error {error_probability(sinr, sizes, 50).mean() / 1e-3:.2f}")


def sample_rare_slots(name):
    """Stratify ten million test slots: all that jump, and one in 200 of the others."""
    power = make_harsh_interference(scale_count(10**7), name, random_state=SEED - 1)
    X, y = make_windows(power, 128)
    has_jumped = y > (100 if name == "pareto" else 3 * X[:, -4:].mean(axis=1))
    is_sampled = has_jumped | (np.arange(len(y)) % 200 == 0)
    weight = np.where(has_jumped, 1, 200)[is_sampled]
    return {"X": X[is_sampled], "y": y[is_sampled], "sample_weight": weight}


def print_fixed():
    """Fixed predict at 1e-5, over 20 training sets: the mean error, and the sets that miss."""
    for name in "pareto", "slow_on_off", "held":
        test_data = sample_rare_slots(name)
        seeds = range(SEED, SEED + select_size(20, 1))
        sets = [simulate_rows(make_harsh_interference, name, 1, seed)[0] for seed in seeds]
        for confidence in None, 0.95:
            fits = (FBLResourceAllocator(confidence=confidence).fit(*rows) for rows in sets)
            errors = np.array([fit.evaluate(**test_data).achieved_error / 1e-5 for fit in fits])
            print(f"{name:<12}{confidence!s:<6}{errors.mean():6.2f}{(errors > 1).sum():4}")


def print_retransmissions():
    """Error over the target, channel uses, first attempt's error and peak load."""

    def print_case(name, rows, **link):
        for attempts, online in (1, True), (2, True), (2, False):
            settings = {"feedback_delay": 3, "max_attempts": attempts} | link
            report, error = evaluate_allocator(rows, online, **settings)
            print(
                f"{name:<18}{attempts} {'online' if online else 'fixed ':<7}{error:6.2f}"
                f"{report.channel_uses:8.2f}{report.first_attempt_error:8.3f}{report.peak_load:6.0f}"
            )

    for name in select_size(["independent", "fast", "smooth"], ["fast"]):
        print_case(name, simulate_rows(make_interference, name, 10**6))
    for name in select_size(["meyer-heavy", "insectt-periodic"], ["meyer-heavy"]):
        print_case(name, load_measured_rows(name), target_error=1e-3, **MEASURED_LINK)


def print_ablation():
    """Each mechanism switched off: channel uses over the full model's, and error over target."""
    train_network = _fitting.train_network
    fit_channel_models = _fitting.fit_channel_models
    compute_tail_survival = _tail.compute_tail_survival

    def train_constant_network(*arguments):
        model, states = train_network(*arguments)
        model.learner["network"]["weights"] = 0
        model.learner["network"]["squared_gradient_sums"] = 1e30
        return model, np.full_like(states, _network.STATE_COUNT // 2)

    def fit_first_transform(*arguments):
        return fit_channel_models(*arguments)[:1]

    def compute_truncated_tail(*arguments):
        return compute_tail_survival(*arguments) ** 30

    ablations = {
        "full model": nullcontext,
        "no states": partial(patch.object, _fitting, "train_network", train_constant_network),
        "one transform": partial(patch.object, _fitting, "fit_channel_models", fit_first_transform),
        "no tail": partial(patch.object, _tail, "compute_tail_survival", compute_truncated_tail),
        "no outer loop": partial(patch.object, _outer_loop, "_MAX_OFFSET", 0.0),
    }

    def print_case(name, rows, online, target, **link):
        results = []
        for ablate in ablations.values():
            with ablate():
                results.append(evaluate_allocator(rows, online, target_error=target, **link))
        full_cost = results[0][0].channel_uses
        cells = (f"{report.channel_uses / full_cost:.2f}, {error:.2f}" for report, error in results)
        print(f"{name}, {'online' if online else 'fixed'}, {target:g}", *cells, sep=" | ")

    print(*ablations, sep=" | ")
    print_case("log_normal", simulate_rows(make_harsh_interference, "log_normal"), True, 1e-3)
    print_case("fast", simulate_rows(make_interference, "fast"), False, 1e-5)
    print_case("pareto", simulate_rows(make_harsh_interference, "pareto", 10**6), False, 1e-5)
    for name, target in ("meyer-heavy", 1e-3), ("insectt-periodic", 1e-2):
        print_case(name, load_measured_rows(name), True, target, **MEASURED_LINK)


def simulate_factory(name, slot_count, bias_db=0):
    """Return an adapter's training rows, and then the true and the reported SINR."""
    start = scale_count(100_000)
    sinr_db = make_sinr_db(start + scale_count(slot_count), name, random_state=SEED)
    noise_db = np.random.default_rng(SEED).normal(bias_db, 1, len(sinr_db))
    reports_db = CODE.cqi_to_db(CODE.db_to_cqi(sinr_db + noise_db))
    return make_windows(reports_db[:start], 32), sinr_db[start:], reports_db[start:]


def print_adaptation():
    """Closed loops: the error over the target from the first slot, and the PRBs."""
    for label, name, target, options in [
        ("bursts", "factory", 1e-3, {}),
        ("biased by 2 dB", "factory", 1e-3, {"bias_db": 2}),
        ("no bursts", "quiet_factory", 1e-3, {}),
        ("every tenth report", "factory", 1e-3, {"report_period": 10}),
        ("code 1 dB worse", "factory", 1e-3, {"loss_db": 1}),
        ("bursts", "factory", 1e-5, {}),
        ("no bursts", "quiet_factory", 1e-5, {}),
        ("every tenth report", "factory", 1e-5, {"report_period": 10}),
        ("code 1 dB worse", "factory", 1e-5, {"loss_db": 1}),
        ("two attempts", "factory", 1e-5, {"max_attempts": 2}),
    ]:
        slot_count = 300_000 if target > 1e-4 else 2_000_000
        rows, sinr_db, reports_db = simulate_factory(name, slot_count, options.get("bias_db", 0))
        reports_db[np.arange(len(reports_db)) % options.get("report_period", 1) > 0] = np.nan
        adapter = LinkAdapter(CODE, 256, target, 3, options.get("max_attempts", 1)).fit(*rows)
        report, slots = close_loop(adapter, sinr_db - options.get("loss_db", 0), reports_db, SEED)
        print(
            f"{label:<20}{target:<7g}{report.achieved_error / target:6.2f}"
            f"{report.channel_uses / CODE.uses_per_prb:7.2f}"
            f"   first 130,000 slots: {slots.error[:130_000].mean() / target:.2f}",
            flush=True,
        )


def print_olla():
    """OLLA on simulated ACKs after a warm-up, at its cheapest step within 1.15 of the target."""
    config = LinkAdapter(CODE)._validate_config()
    config = config._replace(policy="olla", forecaster=LastValueForecaster(), same_size=True)
    for name, target in product(("factory", "quiet_factory"), (1e-3, 1e-5)):
        training_rows, sinr_db, reports_db = simulate_factory(name, 12_000_000)
        X, y = make_windows(reports_db, 32)
        sinr = db_to_linear(sinr_db[32:])
        second_half = slice(len(y) // 2, None)
        results = []
        for step_db in select_size([0.003, 0.01, 0.03, 0.1, 0.3, 1.0], [1.0]):
            training = train_model(config._replace(olla_step_db=step_db), *training_rows)
            model = training.calibrate(target)
            simulator = create_closed_loop(model, SEED)
            sizes = model.allocate_online(simulator, model.prepare_rows(X), y, sinr).sizes
            error = CODE.combined_error(sinr[second_half, None], sizes[second_half], 256).mean()
            prbs = sizes[second_half].mean() / CODE.uses_per_prb
            results.append((error > 1.15 * target, prbs, step_db, error / target))
        _, prbs, step_db, error = min(results)
        print(f"{name:<14}{target:<7g}{error:6.2f}{prbs:7.2f} PRBs, step {step_db} dB", flush=True)


def print_decoder():
    """The loop closed through the LDPC decoder itself: packets lost, and the PRBs."""
    from .ldpc.code import is_received

    for target, slot_count in (1e-2, select_size(20_000, 20)), (1e-3, select_size(60_000, 20)):
        rows, sinr_db, reports_db = simulate_factory("factory", slot_count + 32)
        adapter = LinkAdapter(CODE, 256, target).fit(*rows)
        rng = np.random.default_rng(SEED)
        stream = adapter.stream(reports_db[:29])
        grants = adapter.options_[["mcs", "prbs"]].to_numpy()
        options = [stream.option, *map(stream.step, reports_db[29:32])]
        acks = []
        for slot in range(slot_count):
            sinr = db_to_linear(sinr_db[32 + slot])
            acks.append(bool(is_received(CODE, *grants[options[slot]], sinr, rng)))
            options.append(stream.step(reports_db[32 + slot], acks[-1]))
        prbs = grants[options, 1].mean()
        print(
            f"{target:g}: {acks.count(False)} of {slot_count:,} lost, {prbs:.1f} PRBs", flush=True
        )


TABLES = {
    "channels": print_channels,
    "faults": print_faults,
    "fixed": print_fixed,
    "retransmissions": print_retransmissions,
    "ablation": print_ablation,
    "adaptation": print_adaptation,
    "olla": print_olla,
    "decoder": print_decoder,
}


def main(names):
    if unknown_names := sorted(set(names) - TABLES.keys()):
        sys.exit(f"Unknown table {unknown_names[0]!r}; choose from {', '.join(TABLES)}.")
    for name in names or TABLES:
        print(f"\n{name}: {TABLES[name].__doc__}")
        try:
            TABLES[name]()
        except NotImplementedError as reason:
            print(f"skipped: {reason}")


if __name__ == "__main__":
    main(sys.argv[1:])
