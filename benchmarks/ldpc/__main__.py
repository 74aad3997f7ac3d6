"""Refits the weights of sksurvurc.nr, and checks the model against LDPC decoders.

Usage: python -m benchmarks.ldpc             Cross-validate the fit to counts.csv.
       python -m benchmarks.ldpc refit       Simulate what counts.csv lacks, and write _fitted.py.
       python -m benchmarks.ldpc sionna      Compare the simulator with Sionna's.
       python -m benchmarks.ldpc grants      Decode 256-bit grants at a predicted BLER of 1e-5.
       python -m benchmarks.ldpc FILE.csv    Evaluate the model on another simulator's curves.

Only refit writes files, and not at the smallest benchmark size. Delete counts.csv first to repeat
the whole simulation, which takes about 20 minutes. Simulation needs sionna-no-rt. FILE.csv has the
columns tbs, symbols, qm, snr_db, errors and words.
"""

import sys
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.ldpc import against_sionna, campaign, fit
from benchmarks.ldpc.code import count_errors
from benchmarks.scale import select_size
from sksurvurc.nr import NRCode, mcs_table
from sksurvurc.nr._blocks import select_base_graph
from sksurvurc.nr._ldpc import Block, compute_waterfall


def evaluate_curves(path):
    points = pd.read_csv(path).rename(columns={"words": "blocks"})
    points = points[(points["errors"] > 0) & (points["errors"] < points["blocks"])]
    tbs = points["tbs"].to_numpy()
    qm = points["qm"].to_numpy()
    coded_bits = qm * points["symbols"].to_numpy()
    block = Block(tbs, select_base_graph(tbs, tbs / coded_bits), qm, coded_bits)
    sinr_db = points["snr_db"].to_numpy()
    error_db = fit.compute_prediction_error_db(compute_waterfall(block), sinr_db, points)
    is_typical = (tbs >= 56) & (block.rate < 0.85)
    for name, mask in ("TBS >= 56 and rate < 0.85", is_typical), ("Other codes", ~is_typical):
        if mask.any():
            print(
                f"{name}: {mask.sum()} points, {(abs(error_db[mask]) <= 0.3).mean():.1%} within "
                f"0.3 dB, maximum SINR prediction error {error_db[mask].max():.2f} dB"
            )


def check_grants():
    code = NRCode()
    rng = np.random.default_rng(0)
    blocks = select_size(1_000_000, 10)
    for grant in code.options(256).head(7).itertuples():
        sinr_db = code.required_sinr_db(grant.mcs, grant.prbs, 1e-5)
        attempt = mcs_table(3)["qm"][grant.mcs], [grant.channel_uses], [10 ** (sinr_db / 10)]
        errors, _ = count_errors(grant.tbs, 2, *attempt, rng, max_blocks=blocks)
        print(f"MCS {grant.mcs}, {grant.prbs} PRBs, {sinr_db:.2f} dB: {errors} of {blocks:,} lost")


def print_sionna_comparison():
    print(against_sionna.compare_simulators().to_string(index=False))


def refit_weights():
    if select_size(full=False, smallest=True):
        print("Dry run:", fit.fit_weights(*fit.read_counts()))
        return
    campaign.simulate_missing_points()
    fit.write_weights(fit.fit_weights(*fit.read_counts()))


SIMULATIONS = {"refit": refit_weights, "sionna": print_sionna_comparison, "grants": check_grants}


def main(argument=None):
    if argument is None:
        print(fit.summarize_cross_validation(*fit.read_counts()).to_string())
    elif argument in SIMULATIONS:
        if find_spec("sionna"):
            SIMULATIONS[argument]()
        else:
            print("Skipped: the simulator needs sionna-no-rt.")
    elif Path(argument).exists():
        evaluate_curves(argument)
    else:
        print(f"Skipped: {argument} does not exist.")


if __name__ == "__main__":
    main(*sys.argv[1:])
