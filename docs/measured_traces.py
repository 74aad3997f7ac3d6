"""Failure rates on measured traces.

Usage: python docs/measured_traces.py DATA_DIRECTORY periods|live|allocation
"""

import sys
from bisect import bisect
from functools import partial
from pathlib import Path

import numpy as np
from scipy.stats import gmean

from sksurvurc import BlockagePredictor, FBLResourceAllocator, HybridSurvivalEstimator
from sksurvurc.metrics import violation_rate
from sksurvurc.traces import db_to_linear, link_durations, link_states, make_windows, read_trace


def compare_online(name, halves_db, threshold_db, max_gap=None):
    """Print a row for each direction. Return the median durations over the best constant."""
    # At a rate of 1, durations come out in samples.
    halves = [link_durations(db, threshold_db, sample_rate=1, max_gap=max_gap) for db in halves_db]
    ratios = []
    for order, (train, test) in ("forward", halves), ("reversed", halves[::-1]):
        cells = [f"{name}, {order}", f"{len(test):,}"]
        times = np.sort(test.time)
        for epsilon in 0.1, 0.01:
            model = HybridSurvivalEstimator(epsilon).fit(train)
            online = model.predict_online(test)
            best = times[bisect(times, epsilon, key=partial(violation_rate, test)) - 1]
            ratios.append(np.median(online) / best)
            cells += [
                f"{violation_rate(test, tau) / epsilon:.2f}" for tau in (model.predict(), online)
            ]
            cells.append(f"{ratios[-1]:.2f}")
        print("|", " | ".join(cells), "|")
    return ratios


def evaluate_live(train_db, test_db, threshold_db, epsilons, max_gap=None):
    link = {"threshold_db": threshold_db, "sample_rate": 1, "max_gap": max_gap}
    hybrid = HybridSurvivalEstimator().fit(link_durations(train_db, **link))
    live = BlockagePredictor().fit(*link_states(train_db, **link, as_frame=True))
    X, y = link_states(test_db, **link, as_frame=True)
    # Where a period's start was not seen, this is the time for which it has been observed.
    elapsed = np.exp(X["log_samples_up"].to_numpy()) - 0.5
    print(
        f"  at each sample: {live.n_durations_:.0f} periods to train, {y.period[-1] + 1} held out"
    )
    for epsilon in epsilons:
        predictions = {
            "fixed": live.reliable_duration(X, epsilon=epsilon),
            "online": live.set_params(epsilon=epsilon).predict_online(X, y),
            "hybrid": hybrid.reliable_duration(epsilon=epsilon, elapsed=elapsed),
        }
        for name, tau in predictions.items():
            print(
                f"  epsilon {epsilon:<4} {name:<6}: mean {tau.mean():6.1f}, median "
                f"{np.median(tau):6.1f} samples, achieved {violation_rate(y, tau):.4f}"
            )


def evaluate_allocation(train_power, test_power, window, **link):
    train = make_windows(train_power, window)
    test = make_windows(test_power, window)
    for target in 1e-2, 1e-3:
        for name, policy in ("online", "risk"), ("fixed", "risk"), ("point", "point"):
            allocator = FBLResourceAllocator(target_error=target, policy=policy, **link)
            error, uses, genie = allocator.fit(*train).evaluate(*test, online=name == "online")
            print(
                f"  target {target:<5} {name:<6}: achieved {error:.5f}, "
                f"{uses:5.1f} channel uses, genie {genie:.1f}"
            )


def print_period_results(data_directory):
    ratios = []
    for name in "meyer-heavy", "insectt-periodic":
        # The link receives -45 dBm and needs 19.5 dB of SINR. The trace includes the noise floor.
        sinr_db = -45 - read_trace(data_directory / f"{name}.txt").to_numpy()
        ratios += compare_online(name, np.array_split(sinr_db, 2), 19.5)
    runs = read_immerse_runs(data_directory)
    ratios += compare_online("IMMERSE", (runs[::2], runs[1::2]), -88.5)
    paths = sorted(data_directory.glob("ucc-drives/drive*.csv"))
    drives = [read_trace(path, "RSRP", missing_values=[-200]) for path in paths]
    for threshold_db in -100.5, -90.5, -80.5:
        # The timestamps are whole seconds, so a step of two is not a gap.
        name = f"UCC at {threshold_db} dBm"
        ratios += compare_online(name, (drives[:15], drives[15:]), threshold_db, max_gap=2.5)
    print("Geometric means: {:.2f} and {:.2f}".format(*gmean(np.reshape(ratios, (-1, 2)))))


def print_live_results(data_directory):
    print("IMMERSE: even runs to train, odd runs held out")
    runs = read_immerse_runs(data_directory)
    evaluate_live(runs[::2], runs[1::2], -88.5, epsilons=[0.1, 0.01])


def print_allocation_results(data_directory):
    print("meyer-heavy: first half to train, second half held out")
    halves = np.array_split(
        db_to_linear(read_trace(data_directory / "meyer-heavy.txt").to_numpy()), 2
    )
    evaluate_allocation(
        *halves, 320, signal_power=db_to_linear(-45), noise_power=db_to_linear(-120)
    )
    print("IMMERSE: even runs to train, odd runs held out")
    # Here the signal varies. Noise of -100 dBm over the signal is the interference that gives
    # a unit signal the same SINR.
    inverse_snr = db_to_linear([-100 - rsrp_dbm for rsrp_dbm in read_immerse_runs(data_directory)])
    evaluate_allocation(inverse_snr[::2], inverse_snr[1::2], 16, signal_power=1, noise_power=1e-6)


def read_immerse_runs(data_directory):
    return [read_trace(path) for path in sorted(data_directory.glob("immerse_vehicle/run*.csv"))]


SECTIONS = {
    "periods": print_period_results,
    "live": print_live_results,
    "allocation": print_allocation_results,
}

if __name__ == "__main__":
    data_directory = Path(sys.argv[1])
    if data_directory.is_dir():
        SECTIONS[sys.argv[2]](data_directory)
    else:
        print(f"Skipped: {data_directory} is not a directory.")
