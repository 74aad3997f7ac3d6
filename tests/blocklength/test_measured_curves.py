import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from sksurvurc import FBLResourceAllocator, LinkAdapter
from sksurvurc.allocation import close_loop
from sksurvurc.blocklength import MeasuredCurves, error_probability
from sksurvurc.traces import make_windows

FLOOR_BLERS = np.array([0.5, 0.1, 1e-2, 1e-3, *6 * [1e-4]])


def build_table(sinr_db, **columns):
    return pd.DataFrame({"payload_bits": 64, "channel_uses": 100, "sinr_db": sinr_db} | columns)


def compute_errors(table, sinr_db, uses=100, bits=64):
    return MeasuredCurves(table).error_probability(10 ** (np.array(sinr_db) / 10), uses, bits)


def test_interpolation_matches_unsorted_points():
    sinr_db = np.arange(1.0, -5, -0.5)
    truth = error_probability(10 ** (sinr_db / 10), 100, 64)
    errors = compute_errors(build_table(sinr_db[::2], block_error=truth[::2]), sinr_db[:-1])
    assert_allclose(errors[::2], truth[::2])
    assert_allclose(errors, truth[:-1], rtol=0.15)


@pytest.mark.parametrize("seed", range(10))
def test_extrapolation_is_conservative_for_noisy_waterfall(seed):
    sinr_db = np.arange(-4, 2.1, 0.5)
    blocks = 20_000
    truth = error_probability(10 ** (sinr_db / 10), 100, 64)
    table = build_table(
        sinr_db, errors=np.random.default_rng(seed).binomial(blocks, truth), blocks=blocks
    )
    beyond_db = np.arange(1.5, 6)
    errors = compute_errors(table, beyond_db)
    assert (errors > error_probability(10 ** (beyond_db / 10), 100, 64)).all()
    assert errors[-1] < errors[0] / 10


def sample_table(seed, floor, blocks, sinr_db):
    """Binomial error counts of a waterfall that reaches 1e-3 at -0.5 dB, plus `floor`."""
    truth = floor + (1 - floor) * error_probability(10 ** (sinr_db / 10), 100, 54)
    errors = np.random.default_rng(seed).binomial(blocks, truth)
    return build_table(sinr_db, errors=errors, blocks=blocks)


@pytest.fixture
def floor_model():
    return MeasuredCurves(build_table(np.arange(10), errors=1e7 * FLOOR_BLERS, blocks=1e7))


@pytest.mark.parametrize(
    ("columns", "expected"),
    [
        pytest.param({"errors": 1e7 * FLOOR_BLERS, "blocks": 1e7}, 1e-4, id="flat"),
        pytest.param({"block_error": FLOOR_BLERS}, 1e-4, id="no_counts"),
        pytest.param({"block_error": [*FLOOR_BLERS, 0]}, 1e-4, id="no_counts_final_zero"),
        pytest.param({"block_error": [0.1, 1e-2, 1e-3, 2e-4, 1.2e-4]}, 1.2e-4, id="flattening"),
        pytest.param({"errors": [9000, 300, 4, 4, 4, 4, 0], "blocks": 1e5}, 3e-5, id="final_zero"),
        pytest.param({"errors": [12, 9, 11, 7], "blocks": 1e5}, 7e-5, id="no_waterfall"),
    ],
)
def test_error_floor_is_not_extrapolated(columns, expected):
    table = build_table(np.arange(len(pd.DataFrame(columns))), **columns)
    assert_allclose(compute_errors(table, [20, 300]), expected, rtol=0.01)
    assert MeasuredCurves(table).fewest_channel_uses(1e30, 64, 1e-5) == np.inf


@pytest.mark.parametrize("blocks", [10**5, 10**7])
@pytest.mark.parametrize("step_db", [0.25, 1])
def test_noisy_error_floor_is_estimated(blocks, step_db):
    sinr_db = np.arange(-5, 5.1, step_db)
    floors = [compute_errors(sample_table(seed, 1e-4, blocks, sinr_db), 60) for seed in range(30)]
    assert min(floors) > 3e-5
    assert np.median(floors) == pytest.approx(1e-4, rel=0.2)


@pytest.mark.parametrize("blocks", [10**3, 10**5, 10**7])
@pytest.mark.parametrize("step_db", [0.25, 1])
def test_noisy_waterfall_has_no_error_floor(blocks, step_db):
    sinr_db = np.arange(-5, 1.1, step_db)
    for seed in range(30):
        assert compute_errors(sample_table(seed, 0, blocks, sinr_db), 40) < 1e-9


def test_fewest_channel_uses_skips_sizes_with_error_floor(floor_model):
    waterfall = build_table([0, 1, 2], block_error=[0.1, 1e-3, 1e-6]).assign(channel_uses=90)
    floor = build_table(np.arange(10), block_error=FLOOR_BLERS).assign(channel_uses=92)
    model = MeasuredCurves(pd.concat([waterfall, floor]))
    assert model.fewest_channel_uses([1, 1.6, 1e3], 64, 1e-5).tolist() == [np.inf, 90, 90]
    assert floor_model.fewest_channel_uses(1e3, 64, [2e-4, 1e-5]).tolist() == [100, np.inf]


def test_allocator_reports_target_below_error_floor_as_unmet(floor_model):
    X, y = make_windows(np.random.default_rng(0).uniform(0.5, 1, 2000), 8)
    allocator = FBLResourceAllocator(payload_bits=64, target_error=1e-5, link_model=floor_model)
    _, unmet = allocator.fit(X, y).predict(X, return_unmet=True)
    assert unmet.all()
    assert allocator.evaluate(X, y).achieved_error == pytest.approx(1e-4)


def test_adapter_evaluation_includes_error_floor(floor_model):
    sinr_db = np.random.default_rng(0).normal(20, 1, 2000)
    adapter = LinkAdapter(floor_model, 64, 1e-5).fit(*make_windows(sinr_db, 8))
    report = close_loop(adapter, sinr_db, random_state=0).report
    assert report.achieved_error == pytest.approx(1e-4)
    assert report.score == pytest.approx(-1)


def test_zero_counts_use_cumulative_upper_limit():
    table = build_table([0, 1, 2], errors=[100, 0, 0], blocks=10_000)
    assert_allclose(compute_errors(table, [1, 2]), [3e-4, 1.5e-4], rtol=0.01)
    assert compute_errors(table, 20) > 0


@pytest.mark.parametrize(
    "columns",
    [{"errors": [500, 10, 0], "blocks": [1000, 1000, 5]}, {"block_error": [0.5, 0.01, 0]}],
)
def test_uninformative_zero_is_dropped(columns):
    table = build_table([0, 1, 2], **columns)
    assert_allclose(compute_errors(table, [1.5, 2, 3]), compute_errors(table[:2], [1.5, 2, 3]))


def test_increasing_points_are_pooled_by_count():
    table = build_table([0, 1, 1, 2], errors=[500, 0, 1, 8], blocks=[1000, 500, 500, 2000])
    assert_allclose(compute_errors(table, [1, 2]), 9 / 3000)


def test_error_is_one_below_measured_range():
    table = build_table([0, 1], block_error=[0.1, 0.01])
    assert compute_errors(table, -0.1) == compute_errors(table, 30, uses=99) == 1


def test_first_point_tolerates_db_rounding():
    for start_db in np.arange(-10, 10, 0.1):
        table = build_table([start_db, 11], block_error=[0.1, 0.01])
        assert compute_errors(table, start_db) == pytest.approx(0.1)


def test_payload_rounds_up_and_size_rounds_down():
    small = build_table([0, 1], block_error=[0.1, 0.01])
    large = small.assign(payload_bits=128, channel_uses=200, block_error=[0.2, 0.02])
    table = pd.concat([small, large])
    assert_allclose(compute_errors(table, 1, [150, 150, 250], [10, 65, 65]), [0.01, 1, 0.02])
    assert MeasuredCurves(table).options(65)["channel_uses"].tolist() == [200]
    with pytest.raises(ValueError, match="payload_bits must be at most 128"):
        MeasuredCurves(table).options(129)
    with pytest.raises(ValueError, match="smallest option requires 200"):
        MeasuredCurves(table).options(65, 199)


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"errors": [5, 1]}, "no column 'blocks'"),
        ({"errors": [5, 1], "blocks": 4}, "errors must not exceed blocks; row 0"),
        ({"block_error": [10, 1]}, "not a percentage"),
        ({"block_error": [0.1, np.nan]}, "block_error must be finite"),
        ({"block_error": [0, 0]}, "no point with counts"),
    ],
)
def test_invalid_table_raises(columns, message):
    with pytest.raises(ValueError, match=message):
        compute_errors(build_table([0, 1], **columns), 1)
