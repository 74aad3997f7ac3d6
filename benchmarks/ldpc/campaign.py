"""The simulation design: which codes are simulated, and at which SINRs.

The fit pools all counts, so many codes with few errors each are more informative than a few long
curves. Each code's waterfall is sampled at one target BLER after another.
"""

from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import ndtri
from scipy.stats import qmc

from benchmarks.ldpc.code import count_errors
from sksurvurc.nr._blocks import CRC_BITS, TBS_TABLE, count_buffer_bits
from sksurvurc.nr._harq import RV_SEQUENCE

COUNTS_PATH = Path(__file__).with_name("counts.csv")
MAX_ERRORS_PER_POINT = 40
#: Whether retransmissions are simulated, the target BLER, and the coded bits to simulate per code.
PASSES = [
    (False, 0.3, 1e7),
    (False, 3e-2, 1e7),
    (False, 3e-3, 2e7),
    (True, 0.3, 1e7),
    (True, 3e-2, 1e7),
    (True, 2e-3, 1e7),
    (False, 2e-4, 4e7),
    (False, 1e-5, 1e8),
]


def select_block(size, graph, modulation):
    """Map three numbers between 0 and 1 to a TBS, a base graph and a modulation order."""
    tbs = TBS_TABLE[np.abs(TBS_TABLE - 24 * (3824 / 24) ** size**1.2).argmin()]
    return tbs, 1 if tbs > 292 and graph < 0.4 else 2, (2, 2, 4, 6, 8)[int(5 * modulation)]


def iter_initial_codes():
    """Rates run from the graph's lowest to the highest at which the standard uses it."""
    for size, rate, graph, modulation in qmc.Sobol(4, rng=0).random(256):
        tbs, graph, qm = select_block(size, graph, modulation)
        bits = tbs + CRC_BITS
        min_rate = bits / count_buffer_bits(tbs, graph)
        max_rate = 0.76 if graph == 2 and tbs > 292 else 0.95
        rate = min_rate + (max_rate - min_rate) * rate ** (0.6 if graph == 1 else 1.1)
        yield tbs, graph, qm, [int(np.ceil(bits / rate / qm))], [0.0]


def iter_short_initial_codes():
    """Short blocks at high rates differ most from one size to the next, so all are simulated."""
    sizes = np.repeat(TBS_TABLE[TBS_TABLE <= 292], 3)
    for tbs, (rate, modulation) in zip(sizes, qmc.Halton(2, rng=2).random(len(sizes)), strict=True):
        qm = (2, 4, 6, 8)[int(4 * modulation)]
        yield tbs, 2, qm, [int(np.ceil((tbs + CRC_BITS) / (0.5 + 0.4 * rate) / qm))], [0.0]


def iter_harq_codes():
    """A later attempt is a fifth to ten times as long as the first, and up to 15 dB from it."""
    points = qmc.Sobol(11, rng=1).random(512)
    for size, rate, graph, modulation, count_draw, *retry_draws in points:
        tbs, graph, qm = select_block(0.85 * size, graph, modulation)
        min_rate, max_rate = (0.68, 0.9) if graph == 1 else (0.1 if qm == 2 else 0.33, 0.8)
        initial_symbols = (tbs + CRC_BITS) / qm / (min_rate + (max_rate - min_rate) * rate)
        retries = np.reshape(retry_draws, (3, 2))[: 1 + (count_draw > 0.7) + (count_draw > 0.87)]
        symbols = np.ceil(initial_symbols * np.append(1, 0.2 * 50 ** retries[:, 0])).astype(int)
        yield tbs, graph, qm, symbols.tolist(), [0.0, *(24 * retries[:, 1] - 9).round(1)]


def find_waterfall(simulate_point):
    low_db = -35.0
    high_db = 40.0
    while high_db - low_db > 0.2:
        middle_db = (low_db + high_db) / 2
        errors, blocks = simulate_point(middle_db, max_blocks=30, max_errors=10)
        if errors > 0.3 * blocks:
            low_db = middle_db
        else:
            high_db = middle_db
    return (low_db + high_db) / 2


def extrapolate_sinr_db(curve, target, tbs, symbols):
    """Return the SINR for `target`, extrapolating Qinv(BLER) linearly in decibels."""
    level_db = curve["sinr_db"].to_numpy()
    deviate = -ndtri((curve["errors"] + 0.5) / (curve["blocks"] + 1)).to_numpy()
    if deviate[-1] - deviate[0] > 0.7:
        slope = (level_db[-1] - level_db[0]) / (deviate[-1] - deviate[0])
    else:
        slope = 4.34 * np.sqrt(1 / sum(symbols) + 2 / (tbs + CRC_BITS))
    return level_db[-1] + slope * (-ndtri(target) - deviate[-1])


def measure_point(code_index, code, curve, target, bit_budget):
    """Simulate one more point of a code's curve, or return None if this pass skips the code."""
    tbs, graph, qm, symbols, offsets_db = code
    rng = np.random.default_rng([code_index, int(1 / target)])
    affordable_blocks = bit_budget / (qm * sum(symbols))
    required_blocks = 2 / target
    # Codes that exceed bit_budget are subsampled, and those selected get required_blocks.
    if target < 1e-3 and rng.random() > affordable_blocks / required_blocks:
        return None

    def simulate_point(sinr_db, **limits):
        sinr = 10 ** ((sinr_db + np.array(offsets_db)) / 10)
        versions = RV_SEQUENCE[: len(symbols)]
        return count_errors(tbs, graph, qm, symbols, sinr, rng, versions=versions, **limits)

    level_db = round(
        extrapolate_sinr_db(curve, target, tbs, symbols)
        if len(curve)
        else find_waterfall(simulate_point),
        2,
    )
    blocks = int(
        max(required_blocks, min(affordable_blocks, 2 * MAX_ERRORS_PER_POINT / target, 2e6))
    )
    errors, blocks = simulate_point(level_db, max_blocks=blocks, max_errors=MAX_ERRORS_PER_POINT)
    attempt_columns = {"symbols": symbols, "offsets_db": offsets_db}
    row = {"code": code_index, "target": target, "tbs": tbs, "graph": graph, "qm": qm}
    row |= {name: " ".join(map(str, values)) for name, values in attempt_columns.items()}
    return row | {"sinr_db": level_db, "errors": errors, "blocks": blocks}


def simulate_missing_points():
    """Simulate the points that the counts file lacks, appending each one immediately."""
    codes = list(
        enumerate([*iter_initial_codes(), *iter_harq_codes(), *iter_short_initial_codes()])
    )
    rows = (
        pd.read_csv(COUNTS_PATH, dtype={"symbols": str}).to_dict("records")
        if COUNTS_PATH.exists()
        else []
    )
    for with_retries, target, bit_budget in PASSES:
        print(f"Target {target:g}, {'with' if with_retries else 'no'} retransmissions", flush=True)
        for code_index, code in codes:
            curve = [row for row in rows if row["code"] == code_index]
            if (len(code[3]) > 1) != with_retries or any(row["target"] == target for row in curve):
                continue
            if row := measure_point(code_index, code, pd.DataFrame(curve), target, bit_budget):
                pd.DataFrame([row]).to_csv(COUNTS_PATH, mode="a", header=not rows, index=False)
                rows.append(row)
