import io

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import weibull_min
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from sksurvurc import (
    ARIMA,
    BlockagePredictor,
    EMDTransformer,
    FBLResourceAllocator,
    WeibullSurvivalEstimator,
)
from sksurvurc.datasets import make_fading, make_interference
from sksurvurc.plotting import (
    AllocationDisplay,
    FailureProbabilityDisplay,
    ForecastDisplay,
    IMFDisplay,
    PromiseDisplay,
    TraceDisplay,
)
from sksurvurc.traces import link_states, make_windows

DURATIONS = np.random.default_rng(0).weibull(1.5, 5000)
WEIBULL = WeibullSurvivalEstimator(elapsed=0.2).fit(DURATIONS)
X, Y = make_windows(make_interference(1000, random_state=0), 16)
PLOT_FUNCTIONS = {
    "trace": lambda name, ax: TraceDisplay.from_trace(
        pd.Series([0, -9, 0], name=name), -8, 1, ax=ax
    ),
    "failure": lambda name, ax: FailureProbabilityDisplay.from_estimator(WEIBULL, name=name, ax=ax),
    "calibration": lambda name, ax: PromiseDisplay.from_estimator(
        WEIBULL, DURATIONS, name=name, ax=ax
    ),
    "forecast": lambda name, ax: ForecastDisplay.from_predictions(Y, Y + 1, name=name, ax=ax),
    "allocation": lambda name, ax: AllocationDisplay.from_estimator(
        {name: FBLResourceAllocator(policy="point")}, X, Y, X, Y, baselines=False, ax=ax
    ),
}


@pytest.fixture(autouse=True)
def close_figures():
    pyplot.close("all")
    yield
    pyplot.close("all")


@pytest.mark.parametrize("draw", PLOT_FUNCTIONS.values(), ids=PLOT_FUNCTIONS)
def test_display_uses_given_axes_and_escapes_names(draw):
    figure = Figure()
    svg = io.StringIO()
    assert draw("_$\\bad{$\x1b", figure.subplots()).figure_ is figure
    assert not pyplot.get_fignums()
    with pyplot.rc_context({"svg.fonttype": "none"}):
        figure.savefig(svg, format="svg")
    assert "_$\\bad{$\\x1b" in svg.getvalue()


def test_trace_shades_connected_periods_and_shows_gaps():
    display = TraceDisplay.from_trace([0, -9, 0, 0, 0, -9], -8, times=[0, 1, 2, 3, 9, 10])
    assert_array_equal(display.line_.get_ydata(), [0, -9, 0, 0, np.nan, 0, -9])
    shaded = display.ax_.collections[0].get_paths()
    inside = [any(path.contains_point((t, 0.5)) for path in shaded) for t in (1, 2.5, 6, 9.2, 9.8)]
    assert inside == [False, True, False, True, False]


def test_trace_downsampling_preserves_extrema_and_gaps():
    rss_db = make_fading(1_000_003, random_state=0)
    rss_db[500_000] = np.nan
    displayed = TraceDisplay.from_trace(rss_db, -8, 4000).line_.get_ydata()
    assert len(displayed) < 20_000
    assert (np.nanmin(displayed), np.nanmax(displayed)) == (np.nanmin(rss_db), np.nanmax(rss_db))
    assert np.isnan(displayed).sum() == 1


def test_trace_reliable_duration_aligned_with_samples():
    rss_db = make_fading(8000, doppler=10, sample_rate=500, random_state=0)
    states, y = link_states(rss_db, -8, 500, as_frame=True)
    model = BlockagePredictor(0.1).fit(states, y)
    display = TraceDisplay.from_trace(rss_db, -8, 500, predictor=model, samples=slice(-300, None))
    expected = pd.Series(model.predict(states), states.index).reindex(range(7700, 8000))
    assert_allclose(display.ax_[1].lines[-1].get_xydata().T, [expected.index / 500, expected])


def test_failure_curve_matches_true_distribution():
    def compute_true_probability(horizon):
        return 1 - weibull_min.sf(0.2 + horizon, 1.5) / weibull_min.sf(0.2, 1.5)

    display = FailureProbabilityDisplay.from_estimator(WEIBULL, DURATIONS)
    horizon, probability = display.line_.get_data()
    assert (display.ax_.get_xscale(), display.ax_.get_yscale()) == ("log", "log")
    assert_allclose(probability, compute_true_probability(horizon), rtol=0.06)
    assert (display.band[0] < horizon).all()
    assert (horizon < display.band[1]).all()
    assert_allclose(display.empirical[1], compute_true_probability(display.empirical[0]), atol=0.02)


def test_survival_displays_accept_pipeline_with_covariates():
    speed = np.random.default_rng(1).normal(10, 1, (5000, 1))
    y = DURATIONS * np.exp(10 - speed[:, 0])
    model = make_pipeline(StandardScaler(), WeibullSurvivalEstimator()).fit(speed, y)
    curve = FailureProbabilityDisplay.from_estimator(model, X=[[10]], confidence=None)
    assert_allclose(weibull_min.cdf(curve.horizon, 1.5), curve.probability, rtol=0.2)
    with pytest.raises(ValueError, match="one row"):
        FailureProbabilityDisplay.from_estimator(model, X=speed)
    calibration = PromiseDisplay.from_estimator(model, speed, y, epsilons=[1e-9, 0.1, 0.3])
    assert_allclose(calibration.line_.get_ydata(), [np.nan, 0.1, 0.3], rtol=0.1)


def test_imfs_share_scale_without_overlap():
    display = IMFDisplay.from_estimator(EMDTransformer(n_imfs=3), Y)
    drawn = np.array([line.get_ydata() for line in display.lines_])
    assert (drawn.min(axis=1)[:-1] > drawn.max(axis=1)[1:]).all()
    assert_allclose(np.diff(drawn[1:]).sum(axis=0), np.diff(Y) / np.ptp(Y), atol=1e-12)
    assert len(IMFDisplay.from_estimator(EMDTransformer(), np.ones(9)).lines_) == 6


def test_forecasts_share_true_value_line():
    first = ForecastDisplay.from_estimator(ARIMA().fit(X, Y), X, Y)
    second = ForecastDisplay.from_predictions(Y, Y + 2, name="high", ax=first.ax_)
    assert len(first.ax_.lines) == 3
    assert second.line_.get_label() == "high (RMSE 2)"


def test_allocation_panels_match_table():
    allocator = FBLResourceAllocator()
    display = AllocationDisplay.from_estimator(allocator, X, Y, X, Y, targets=[1e-1, 1e-2])
    assert list(display.lines_) == ["allocator", "IIR", "Markov", "OLLA", "genie"]
    assert len({line.get_marker() for line, _ in display.lines_.values()}) == 5
    rows = display.table.loc["IIR"][::-1]
    bars = np.array(display.ax_[0].collections[1].get_segments())[:, :, 1]
    assert_allclose(bars, rows[["error_lower", "error_upper"]])
    for line, column in zip(display.lines_["IIR"], ["achieved_error", "channel_uses"], strict=True):
        assert_array_equal(line.get_data(), [[1e-2, 1e-1], rows[column]])


def test_trace_panels_aligned_on_independent_axes():
    time = np.arange(4.0)
    level = np.array([-9.0, 0, 0, -9])
    display = TraceDisplay(time, level, -8, level > -8, promise=np.array([np.nan, 1, 1, np.nan]))
    top, bottom = display.plot(Figure().subplots(2)).ax_
    assert top.get_xlim() == bottom.get_xlim() == (0, 3)


@pytest.mark.parametrize("draw", PLOT_FUNCTIONS.values(), ids=PLOT_FUNCTIONS)
def test_legend_fits_narrow_figure_without_overlap(draw):
    with pyplot.rc_context({"figure.figsize": (3.5, 3), "font.size": 8}):
        display = draw("one", None)
        figure = display.figure_
        draw("other", display.ax_)
        figure.draw_without_rendering()
    assert tuple(figure.get_size_inches()) == (3.5, 3)
    [legend] = [ax.get_legend() for ax in figure.axes if ax.get_legend()]
    box = legend.get_window_extent()
    labels = [text.get_text() for text in legend.get_texts()]
    assert len(set(labels)) == len(labels) > 1
    assert figure.bbox.count_contains(box.corners()) == 4
    assert not any(box.overlaps(ax.bbox) for ax in np.ravel(display.ax_))


@pytest.mark.parametrize("kind", ["failure", "calibration", "forecast"])
def test_curves_on_shared_axes_have_distinct_markers(kind):
    ax = Figure().subplots()
    assert len({PLOT_FUNCTIONS[kind](name, ax).line_.get_marker() for name in "abc"}) == 3


def test_calibration_intervals_widen_for_clustered_failures():
    def compute_interval(durations):
        return PromiseDisplay.from_estimator(WEIBULL, durations, epsilons=[0.1]).interval[:, 0]

    binomial = 2 * 1.96 * np.sqrt(0.1 * 0.9 / np.sum(DURATIONS > 0.2))
    assert np.ptp(compute_interval(DURATIONS)) == pytest.approx(binomial, rel=0.3)
    assert np.ptp(compute_interval(np.sort(DURATIONS))) > 5 * binomial


def test_trace_labels_show_unit_and_sample_range():
    trace = pd.Series([-60.0, -90, -60, -60], name="RSSI (dBm)")
    full_ax, partial_ax = (
        TraceDisplay.from_trace(trace, -80, 1, samples=slice(n)).ax_ for n in (4, 2)
    )
    assert (full_ax.get_ylabel(), full_ax.get_xlabel()) == ("Level (dBm)", "Time (s)")
    assert partial_ax.get_xlabel() == "Time (s); samples 0 to 1 of 4"
