"""Prints how many times faster than its fastest peer each job runs, beside the goal.

Usage: python -m benchmarks.ratios [WORD]     With WORD, only the jobs that mention it.
"""

import os
import sys
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

from .running import get_first_params, import_benchmark_class, run_benchmark
from .scale import select_size

# The job, its peers, the goal, and the benchmark that measures it with its parameters.
JOBS = [
    ("Weibull fit, 100", "SciPy, surpyval", 15, "peers.WeibullSpeedup", [100]),
    ("Weibull fit, 1e4", "SciPy, surpyval", 25, "peers.WeibullSpeedup", [10_000]),
    ("Weibull fit, 1e6", "SciPy, surpyval", 25, "peers.WeibullSpeedup", [1_000_000]),
    ("Weibull, 5 covariates, 1e5", "lifelines", 4, "peers.CovariateSpeedup", [100_000]),
    ("Interval, 1e4", "surpyval cb", 50, "peers.IntervalSpeedup", [10_000, "cb, inverted"]),
    ("Interval, 1e4", "surpyval quantile_cb", 50, "peers.IntervalSpeedup", [10_000, "quantile_cb"]),
    ("Hybrid fit, 1e4", "lifelines", 2, "peers.HybridSpeedup", [10_000]),
    ("Online periods, 1e4", "lifelines", 2, "durations.OnlineSpeedup", ["predict_online", 10_000]),
    ("Stream of periods", "lifelines", 2, "durations.OnlineSpeedup", ["stream", 1000]),
    ("Live blockage, 20 minutes", "scikit-learn", 5, "blockage.LiveSpeedup", []),
    ("Live blockage, one step", "scikit-learn", 50, "blockage.LiveStepSpeedup", []),
    ("EMD, 256", "modewise", 3, "peers.SiftSpeedup", [256, "modewise"]),
    ("EMD, 256", "EMD-signal", 75, "peers.SiftSpeedup", [256, "EMD-signal"]),
    ("EMD, 1e5", "modewise", 3, "peers.SiftSpeedup", [100_000, "modewise"]),
    ("EMD, 1e5", "EMD-signal", 3, "peers.SiftSpeedup", [100_000, "EMD-signal"]),
    ("EMD, 20,000 windows of 256", "modewise", 10, "forecast_peers.ManyWindowsSpeedup", []),
    ("EMD rows, two cores", "one core", 1.7, "interfaces.SecondCore", []),
    ("EEMD, 128", "EMD-signal", 2, "forecast_peers.EnsembleSpeedup", ["EEMD"]),
    ("CEEMDAN, 128", "EMD-signal", 2, "forecast_peers.EnsembleSpeedup", ["CEEMDAN"]),
    ("ARIMA(30,1,0) fit, 1e4", "statsmodels", 3, "peers.AutoregressionSpeedup", [10_000]),
    ("ARIMA(2,1,2) fit, 1e4", "statsforecast", 2, "forecast_peers.ARMASpeedup", ["fast", 256]),
    ("EMD-ARIMA back-test", "EMD-signal, OLS", 50, "forecast_peers.BackTestSpeedup", [1]),
    ("One slot", "statsforecast", 10, "slots.StepSpeedup", [(2, 1, 2)]),
    ("Link adaptation, one link", "Sionna", 50, "slots.Cell", [1]),
    ("Link adaptation, 1,000 links", "Sionna", 5, "slots.Cell", [1000]),
    ("One slot, EMD-ARIMA", "EMD-signal, OLS", 2, "slots.EMDStepSpeedup", []),
    ("One slot, LSTM", "one torch pass", 0.67, "forecast_peers.LSTMStep", ["LSTM"]),
    ("One slot, EMD-LSTM", "one torch pass", 0.17, "forecast_peers.LSTMStep", ["EMD-LSTM"]),
    ("LSTM, to equal RMSE", "skorch", 3, "forecast_peers.LSTMSpeedup", []),
    ("Fading, 1e7", "20 sinusoids in NumPy", 10, "peers.FadingSpeedup", [10_000_000]),
]


def measure_ratio(name, params):
    benchmark_class = import_benchmark_class(name)
    params = select_size(params, get_first_params(benchmark_class))
    [ratio] = run_benchmark(benchmark_class, params, "track_")
    return ratio


def main(word=""):
    os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", RAYON_NUM_THREADS="1")
    jobs = [job for job in JOBS if word.lower() in " ".join(job[:2]).lower()]
    if not jobs:
        return f"No job or peer mentions {word!r}."
    print(f"{'Job':<30}{'Peer':<24}{'Goal':>5}  Times faster")
    n_missed = 0
    # A new process for each job keeps one peer from slowing another.
    with ProcessPoolExecutor(
        1, get_context("spawn"), max_tasks_per_child=select_size(1, None)
    ) as pool:
        for job, peers, goal, name, params in jobs:
            try:
                ratio = pool.submit(measure_ratio, name, params).result()
                # The goals apply only at the full size.
                is_missed = select_size(ratio < goal, False)
                outcome = f"{ratio:,.1f}" + (" MISSED" if is_missed else "")
                n_missed += is_missed
            except NotImplementedError as reason:
                outcome = f"skipped: {reason}"
            print(f"{job:<30}{peers:<24}{goal:>5}  {outcome}", flush=True)
    return 1 if n_missed else 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
