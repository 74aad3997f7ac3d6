import os

import pandas as pd
import pytest
from matplotlib.image import imread

from sksurvurc.reproduction import NAMES


def test_reproduce_quick_writes_figures_and_main_results(run):
    pytest.importorskip("skorch")
    assert "sees the future" in run("reproduce figures --quick --seed 1")
    assert len(os.listdir("figures")) == 2 * len(NAMES)
    assert all(imread(f"figures/{name}.png").std() > 0 for name in NAMES)

    # Nothing can forecast independent slots, unless it sees them.
    rmse = (
        pd.read_csv("figures/emd-table3.csv").set_index(["scenario", "method"]).rmse["independent"]
    )
    standard_deviation = (
        pd.read_csv("figures/emd-fig4-5.csv").query("scenario == 'independent'").Actual.std()
    )
    assert rmse["EMD-ARIMA, whole trace (sees the future)"] < 0.9 * rmse["ARIMA"]
    assert (rmse[~rmse.index.str.contains("future")] > 0.97 * standard_deviation).all()

    detection = pd.read_csv("figures/survival-fig3.csv").query("M == 10_000 and epsilon == 0.03")
    violations = detection.set_index("model").violations_over_epsilon
    assert violations["Hybrid (default)"] == pytest.approx(1, abs=0.15)
    assert violations["Weibull (paper)"] > 1.4
