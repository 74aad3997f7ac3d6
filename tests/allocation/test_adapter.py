"""Link adaptation from reports and acknowledgements."""

import pickle
from functools import cache

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_array_equal
from sklearn.model_selection import GridSearchCV, TimeSeriesSplit

from sksurvurc import LinkAdapter
from sksurvurc.allocation import close_loop
from sksurvurc.blocklength import NormalApproximation
from sksurvurc.datasets import make_sinr_db
from sksurvurc.nr import NRCode
from sksurvurc.traces import make_windows

CODE = NRCode()
TRAINING_DB, TEST_DB = (make_sinr_db(50_000, "factory", random_state=seed) for seed in (0, 1))


def simulate_cqi_reports(sinr_db):
    noise_db = np.random.default_rng(0).normal(size=len(sinr_db))
    return CODE.cqi_to_db(CODE.db_to_cqi(sinr_db + noise_db))


@cache
def fit_adapter(target=1e-2, max_attempts=1):
    adapter = LinkAdapter(CODE, target_error=target, max_attempts=max_attempts)
    return adapter.fit(*make_windows(simulate_cqi_reports(TRAINING_DB), 32))


@pytest.mark.parametrize(
    ("loss_db", "slots_per_report", "max_attempts"), [(0, 1, 1), (3, 1, 1), (0, 10, 1), (3, 1, 2)]
)
def test_close_loop_outer_loop_meets_target(loss_db, slots_per_report, max_attempts):
    has_report = np.arange(len(TEST_DB)) % slots_per_report == 0
    reports = np.where(has_report, simulate_cqi_reports(TEST_DB), np.nan)
    slots = slice(50_000 if max_attempts == 1 else 10_000)
    loop = close_loop(fit_adapter(1e-2, max_attempts), TEST_DB[slots] - loss_db, reports[slots], 0)
    assert 0.7e-2 < loop.report.achieved_error <= 1.1e-2


def test_close_loop_cost_below_best_constant():
    single, double = (
        close_loop(fit_adapter(1e-3, count), TEST_DB, simulate_cqi_reports(TEST_DB), 0).report
        for count in (1, 2)
    )
    options = fit_adapter(1e-3).options_
    errors = CODE.option_errors(10 ** (TEST_DB / 10), options, 256).mean(axis=0)
    assert max(single.achieved_error, double.achieved_error) <= 1.15e-3
    assert single.channel_uses < 0.75 * options.channel_uses[errors <= 1e-3].iloc[0]
    assert double.channel_uses < 0.45 * single.channel_uses


def test_stream_without_acks_matches_predict():
    reports = simulate_cqi_reports(TEST_DB[:400])
    reports[100:140] = np.nan
    stream = fit_adapter().stream(reports[:29])
    windows = sliding_window_view(reports, 32)
    options = [stream.option, *map(stream.step, reports[29:])][: len(windows)]
    is_comparable = ~np.isnan(windows[:, 0])
    assert_array_equal(
        np.array(options)[is_comparable], fit_adapter().predict(windows)[is_comparable]
    )


def test_stream_batch_matches_single_links_across_pickle():
    rng = np.random.default_rng(0)
    adapter = fit_adapter(max_attempts=2)
    reports = simulate_cqi_reports(TEST_DB[:1500]).reshape(5, 300)
    reports[rng.random(reports.shape) < 0.1] = np.nan
    batch = adapter.stream(reports[:, :40])
    links = [adapter.stream(row[:40]) for row in reports]
    for slot in range(40, 300):
        batch = pickle.loads(pickle.dumps(batch)) if slot == 170 else batch
        inputs = reports[:, slot], *(rng.random((2, 5)) < 0.7)
        expected = [
            link.step(*link_inputs) for link, *link_inputs in zip(links, *inputs, strict=True)
        ]
        assert_array_equal(batch.step(*inputs), expected)
        assert_array_equal(batch.retry_prbs, [link.retry_prbs for link in links])
        assert_array_equal(batch.retry_prbs > 0, ~inputs[1])


def test_fit_sparse_reports_with_ideal_code():
    sparse = np.where(np.arange(50_000) % 4, np.nan, TRAINING_DB)
    rows = sliding_window_view(sparse, 33)
    adapter = LinkAdapter(NormalApproximation(), 50, 1e-2, max_attempts=2)
    report = close_loop(adapter.fit(rows[:, :-1], rows[:, -1]), TRAINING_DB, sparse, 0).report
    assert list(adapter.options_) == ["channel_uses"]
    assert report.achieved_error <= 1.1e-2
    with pytest.raises(AttributeError, match="retry_uses"):
        _ = adapter.stream(np.zeros(32)).retry_prbs


def test_grid_search_prefers_retransmission():
    adapter = LinkAdapter(CODE, target_error=1e-2)
    search = GridSearchCV(adapter, {"max_attempts": [1, 2]}, cv=TimeSeriesSplit(2))
    assert search.fit(*make_windows(TRAINING_DB[:15_000], 16)).best_params_["max_attempts"] == 2


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([np.inf], "report_db"),
        ([[1, 2]], "one for each"),
        ([9.0, 2], "ack"),
        ([9.0, 1, "x"], "ack"),
    ],
)
def test_step_invalid_input_preserves_state(arguments, message):
    stream, reference = (fit_adapter().stream(TEST_DB[:32]) for _ in range(2))
    with pytest.raises(ValueError, match=message):
        stream.step(*arguments)
    assert list(map(stream.step, TEST_DB[:99])) == list(map(reference.step, TEST_DB[:99]))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda X, y: LinkAdapter(CODE, max_attempts=5).fit(X, y), "at most 4"),
        (lambda X, y: LinkAdapter(CODE, payload_bits=5000).fit(X, y), "3,824"),
        (lambda X, y: LinkAdapter(CODE, feedback_delay=8).fit(X, y), "longer window"),
        (lambda X, y: LinkAdapter(CODE).fit(X, y * np.nan), "Only 0 rows"),
        (lambda X, y: LinkAdapter(CODE).fit(X - 100, y - 100), "RSRP"),
        (lambda X, y: fit_adapter().stream(y[:28]), "latest 29"),
    ],
)
def test_invalid_input_raises(call, message):
    with pytest.raises(ValueError, match=message):
        call(*make_windows(TRAINING_DB[:100], 8))
