"""Draws live.png, beside this script."""

import os
from io import BytesIO
from pathlib import Path

import numpy as np

from sksurvurc import BlockagePredictor, HybridSurvivalEstimator
from sksurvurc.datasets import make_fading
from sksurvurc.plotting import TraceDisplay
from sksurvurc.traces import link_durations, link_states

rss_db = make_fading(1_260_000, doppler=10, sample_rate=1000, noise_db=-40, random_state=0)
training = rss_db[:1_200_000]
held_out = rss_db[1_200_000:]
live = BlockagePredictor(epsilon=0.01).fit(*link_states(training, -8, 1000))
hybrid = HybridSurvivalEstimator(epsilon=0.01).fit(link_durations(training, -8, 1000))

display = TraceDisplay.from_trace(held_out, -8, 1000, predictor=live, samples=slice(-800, None))
X, _ = link_states(held_out, -8, 1000, as_frame=True)
elapsed = (np.exp(X["log_samples_up"]) - 0.5) / 1000
hybrid_tau = np.full(len(held_out), np.nan)
hybrid_tau[X.index] = hybrid.reliable_duration(elapsed=elapsed)
duration_axes = display.ax_[1]
duration_axes.plot(display.time, hybrid_tau[-800:], "C4", linewidth=1.5, label="Hybrid model")
duration_axes.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=3, frameon=False, borderpad=0)
# CI only checks that the script runs.
is_check = os.environ.get("SKSURVURC_SMALLEST_BENCHMARKS")
display.figure_.savefig(BytesIO() if is_check else Path(__file__).with_name("live.png"), dpi=100)
