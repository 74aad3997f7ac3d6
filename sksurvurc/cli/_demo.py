"""The ``demo`` command: both estimators on simulated data."""

from rich.console import Console

from sksurvurc.allocation import FBLResourceAllocator
from sksurvurc.cli._console import create_console, create_table
from sksurvurc.datasets import make_fading, make_interference
from sksurvurc.metrics import violation_rate
from sksurvurc.survival import HybridSurvivalEstimator
from sksurvurc.traces import link_durations, make_windows

_TRAINING_PERIODS = 5000
_TRAINING_SLOTS = 20_000
_HELD_OUT_SLOTS = 300_000
_TARGET_ERROR = 1e-3


def run_demo(seed: int) -> None:
    console = create_console()
    _print_durations(console, seed)
    _print_allocations(console, seed)


def _print_durations(console: Console, seed: int) -> None:
    rss_db = make_fading(20_000_000, doppler=2, sample_rate=1000, random_state=seed)
    periods = link_durations(rss_db, threshold_db=-8, sample_rate=1000)
    training = periods[:_TRAINING_PERIODS]
    held_out = periods[_TRAINING_PERIODS:]
    model = HybridSurvivalEstimator().fit(training)

    table = create_table("Up for", "Reliable duration", "95% interval", "Epsilon", "Achieved")
    for elapsed, epsilon in (0.3, 1e-1), (0.3, 1e-2), (0.01, 1e-2):
        duration = model.reliable_duration(epsilon=epsilon, elapsed=elapsed)
        achieved = violation_rate(held_out, duration, elapsed=elapsed)
        lower, upper = model.reliable_duration_interval(epsilon=epsilon, elapsed=elapsed)
        duration_cells = f"{duration * 1e3:.1f} ms", f"{lower * 1e3:.1f} to {upper * 1e3:.1f} ms"
        table.add_row(f"{elapsed:g} s", *duration_cells, f"{epsilon:g}", f"{achieved:.3g}")
    console.print("How long will the link stay up?", style="bold")
    console.print("Rayleigh fading at 2 Hz Doppler, threshold -8 dB.")
    console.print(f"Hybrid model of {len(training):,} periods; {len(held_out):,} more held out.")
    console.print(table)


def _print_allocations(console: Console, seed: int) -> None:
    table = create_table(
        "Interference", "Policy", "Target error", "Achieved", "Channel uses", "Genie"
    )
    for scenario in "independent", "fast", "smooth":
        power = make_interference(_TRAINING_SLOTS + _HELD_OUT_SLOTS, scenario, random_state=seed)
        training = make_windows(power[:_TRAINING_SLOTS], window=16)
        held_out = make_windows(power[_TRAINING_SLOTS:], window=16)
        for policy in "risk", "point":
            allocator = FBLResourceAllocator(target_error=_TARGET_ERROR, policy=policy)
            error, uses, genie = allocator.fit(*training).evaluate(*held_out)
            metrics = f"{_TARGET_ERROR:g}", f"{error:.2g}", f"{uses:.1f}", f"{genie:.1f}"
            table.add_row(scenario, policy, *metrics)
    console.print("How many channel uses does a 50-bit packet need?", style="bold")
    console.print("'risk' is the default policy; 'point' uses a point forecast, as the paper does.")
    console.print(f"Trained on {_TRAINING_SLOTS:,} slots; {_HELD_OUT_SLOTS:,} more held out.")
    console.print(table)
