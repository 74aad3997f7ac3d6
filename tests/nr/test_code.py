import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import integrate, stats

from sksurvurc.blocklength import ConverseBound
from sksurvurc.nr import NRCode, cqi_table, ldpc_error_probability, mcs_table, transport_block_size
from sksurvurc.nr._modulation import compute_bit_information, compute_limit_sinr_db


def convert_to_linear(level_db):
    return 10 ** (np.asarray(level_db) / 10)


@pytest.mark.parametrize("sinr_db", [-20.3, 0.2, 7.7])
def test_bit_information_qpsk_matches_integral(sinr_db):
    llr = stats.norm(2 * convert_to_linear(sinr_db), 2 * np.sqrt(convert_to_linear(sinr_db)))
    equivocation, _ = integrate.quad(
        lambda x: llr.pdf(x) * np.logaddexp(0, -x), *llr.interval(1 - 1e-12)
    )
    assert compute_bit_information(np.array(sinr_db), np.array(2)) == pytest.approx(
        1 - equivocation / np.log(2), 1e-3
    )


@pytest.mark.parametrize("qm", [2, 4, 6, 8])
def test_limit_sinr_slightly_exceeds_shannon_limit(qm):
    rate = np.linspace(0.3, 0.75, 20)
    level_db = compute_limit_sinr_db(rate, np.array(qm))
    assert_allclose(compute_bit_information(level_db, np.array(qm)), rate, rtol=1e-4)
    assert_allclose(level_db - 10 * np.log10(2 ** (rate * qm) - 1), 0.85, atol=0.85)


def test_ldpc_error_matches_reference_simulator(read_reference):
    points = read_reference("ldpc_curves").query(
        "tbs >= 56 and k_with_crc < 0.85 * symbols * qm and 0 < errors < words"
    )
    measured = points["errors"] / points["words"]

    def predict_error(shift_db):
        sinr = convert_to_linear(points["snr_db"] + shift_db)
        return ldpc_error_probability(sinr, points["tbs"], points["symbols"], points["qm"])

    assert np.mean((predict_error(0.3) <= measured) & (measured <= predict_error(-0.3))) >= 0.9
    assert (measured <= predict_error(-0.6)).all()


@given(st.integers(24, 3824), st.floats(0.02, 0.95), st.sampled_from([2, 4, 6, 8]))
def test_ldpc_error_respects_converse_bound(tbs, rate, qm):
    symbols = int(np.ceil((tbs + 16) / rate / qm))
    sinr = convert_to_linear(np.arange(-25, 45, 0.25))
    errors = ldpc_error_probability(sinr, tbs, symbols, qm)
    bound = ConverseBound().error_probability(sinr, symbols, tbs + 16)
    assert (errors >= bound - 1e-3 * (bound > 0.9)).all()
    assert (np.diff(errors) <= 0).all()
    assert errors[-1] < 1e-6


def test_ldpc_error_repetition_adds_only_energy():
    once = ldpc_error_probability(convert_to_linear([-5, -4]), 256, 856, 2)
    assert_allclose(ldpc_error_probability(convert_to_linear([-5, -4]) / 4, 256, 4 * 856, 2), once)


def test_ldpc_error_is_one_above_max_code_rate():
    assert ldpc_error_probability(1e6, 256, 143, 2) == 1
    assert ldpc_error_probability(1e6, 256, 144, 2) < 1e-9


def test_grant_error_matches_ldpc_error():
    code = NRCode(2, 14, 6)
    grid = {"mcs_table": 2, "symbols": 14, "dmrs_re_per_prb": 6}
    mcs = np.array([0, 9, 20, 26])
    sinr = convert_to_linear(code.required_sinr_db(mcs, 3, 1e-4))
    assert_allclose(code.error_probability(sinr, mcs, 3), 1e-4)
    # All 162 resource elements carry symbols, though the block's size counts only 156.
    tbs = transport_block_size(mcs, 3, **grid)
    qm = mcs_table(2)["qm"][mcs]
    assert_allclose(ldpc_error_probability(sinr, tbs, 3 * 162, qm)[[0, 1, 3]], 1e-4)


@pytest.mark.parametrize("table", [1, 2, 3])
@pytest.mark.parametrize("bits", [8, 256, 3000])
def test_options_carry_payload_and_are_pareto_optimal(table, bits):
    code = NRCode(table, max_prbs=100)
    options = code.options(bits)
    required_db = code.required_sinr_db(options["mcs"], options["prbs"], 1e-3)
    assert (options["tbs"] >= bits).all()
    assert (np.diff(required_db) < 0).all()
    assert_allclose(
        np.diag(code.option_errors(convert_to_linear(required_db), options, bits)), 1e-3
    )
    mcs, prbs = np.meshgrid(mcs_table(table).index, np.arange(1, 101))
    tbs = transport_block_size(mcs, prbs, mcs_table=table, symbols=4, dmrs_re_per_prb=12)
    carries_payload = (tbs >= bits) & (tbs <= 3824)
    option_count = np.searchsorted(options["prbs"], prbs[carries_payload], side="right")
    best_db = np.append(np.inf, required_db)[option_count]
    assert (
        code.required_sinr_db(mcs[carries_payload], prbs[carries_payload], 1e-3) >= best_db - 1e-9
    ).all()


def test_fewest_channel_uses_broadcasts_payloads():
    code = NRCode()
    expected = [code.fewest_channel_uses(2, bits, 1e-5) for bits in (100, 1000)]
    assert_array_equal(code.fewest_channel_uses(2, [100, 1000], 1e-5), expected)


def test_incremental_redundancy_outperforms_chase_until_buffer_wraps():
    code = NRCode()

    def compute_errors(sinr_db, uses):
        attempts = convert_to_linear(sinr_db), [uses, uses], 256
        return [code.combined_error(*attempts, combining) for combining in ("incremental", "chase")]

    incremental, chase = compute_errors(4, 108)
    assert incremental < chase / 5
    incremental, chase = compute_errors(-12, 3204)
    assert incremental == pytest.approx(chase, rel=0.3)


def test_combined_error_favors_strong_initial_transmission():
    code = NRCode()
    first, second = code.combined_error(convert_to_linear([[3, -6], [-6, 3]]), [216, 216], 256)
    assert first < second / 10


@pytest.mark.parametrize("table", [1, 2, 3])
def test_cqi_to_db_returns_interval_midpoint(table):
    code = NRCode(table)
    cqi = np.append(np.arange(16), np.nan)
    thresholds_db = code.cqi_thresholds_db()
    shannon_db = 10 * np.log10(2 ** cqi_table(table)["efficiency"] - 1)
    assert_allclose(thresholds_db - shannon_db, 3.5, atol=2.5)
    assert_array_equal(code.db_to_cqi(code.cqi_to_db(cqi)), cqi)
    assert_array_equal(code.db_to_cqi(thresholds_db), cqi[1:16])
    assert code.cqi_to_db(7) == pytest.approx(thresholds_db[6:8].mean())
    assert code.cqi_to_db(7.5) == pytest.approx(code.cqi_to_db([7, 8]).mean())


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ldpc_error_probability(1, 3840, 4000, 2), "tbs must be an integer from 24"),
        (lambda: ldpc_error_probability(1, 16, 40, 2), "tbs must be an integer from 24"),
        (lambda: ldpc_error_probability(1, 256, 100, 10), "qm must be 2, 4, 6 or 8"),
        (lambda: ldpc_error_probability(-3, 256, 300, 2), "SINR is a linear ratio"),
        (lambda: NRCode().error_probability(1, 28, 100), "at most 3,824 bits"),
        (lambda: NRCode(max_prbs=50).error_probability(1, 0, 51), "prbs must be an integer"),
        (lambda: NRCode().options(4000), "fitted only up to 3,824 bits"),
        (lambda: NRCode(max_prbs=1).options(256), "no MCS gives a TBS"),
        (lambda: NRCode().cqi_to_db(16), "CQI must be from 0 to 15"),
    ],
)
def test_out_of_range_input_raises(call, message):
    with pytest.raises(ValueError, match=message):
        call()
