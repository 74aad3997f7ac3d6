import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.stats import norm

from sksurvurc.blocklength import channel_uses, error_probability, largest_payload


def test_channel_uses_reference_value():
    uses = channel_uses(10, 50, 1e-5)
    assert uses == pytest.approx(22.935937, abs=1e-6)
    assert error_probability(10, uses, 50) == pytest.approx(1e-5, rel=1e-10)


def test_channel_uses_matches_published_formula():
    sinr = np.logspace(-2, 4, 7)[:, None, None]
    bits = np.array([[8], [500]])
    target_error = [1e-2, 1e-9]
    capacity = np.log2(1 + sinr)
    dispersion = (1 - (1 + sinr) ** -2) / np.log(2) ** 2
    q = norm.isf(target_error)
    expected = bits / capacity + q**2 * dispersion / (2 * capacity**2) * (
        1 + np.sqrt(1 + 4 * bits * capacity / (q**2 * dispersion))
    )
    assert_allclose(channel_uses(sinr, bits, target_error), expected, rtol=1e-12)


@given(st.floats(-12, 9), st.integers(1, 10_000), st.floats(-30, -0.01))
def test_formulas_are_mutual_inverses(log_sinr, bits, log_error):
    sinr = 10**log_sinr
    error = 10**log_error
    uses = channel_uses(sinr, bits, error)
    assert_allclose(error_probability(sinr, uses, bits), error, rtol=1e-8)
    assert_allclose(largest_payload(sinr, uses, error), bits, rtol=1e-9)


def test_channel_uses_accurate_for_float32_and_tiny_target():
    uses = channel_uses(np.float32(10), np.float32(50), np.float32(1e-17))
    assert uses.dtype == np.float64
    assert_allclose(error_probability(10, uses, 50), 1e-17, rtol=1e-6)


def test_formulas_at_zero_capacity():
    assert channel_uses(0, 50, 1e-3) == np.inf
    assert error_probability(0, 100, 50) == error_probability(10, 0, 50) == 1
    assert largest_payload(0.01, 2, 1e-9) == 0


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([1, -3], 50, 1e-3), "row 1 is -3.*db_to_linear"),
        ((np.nan, 50, 1e-3), "sinr"),
        ((1, 0, 1e-3), "payload_bits"),
        ((1, 50, 0), "target_error"),
        ((1, 50, 1), "target_error"),
    ],
)
def test_channel_uses_invalid_arguments_raise(arguments, message):
    with pytest.raises(ValueError, match=message):
        channel_uses(*arguments)
