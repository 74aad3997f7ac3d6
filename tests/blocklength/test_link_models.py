import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn.base import clone

from sksurvurc.blocklength import (
    ConverseBound,
    LinkModel,
    MeasuredCurves,
    NormalApproximation,
    RandomCodingBound,
    error_probability,
)
from sksurvurc.nr import NRCode

BITS = 50


def build_measured_curves():
    sinr_db, uses = (grid.ravel() for grid in np.meshgrid(np.arange(-10, 20), [20, 40, 80, 160]))
    error = error_probability(10 ** (sinr_db / 10), uses, BITS)
    table = {"payload_bits": BITS, "channel_uses": uses, "sinr_db": sinr_db, "block_error": error}
    return MeasuredCurves(pd.DataFrame(table))


class MinimalLinkModel(LinkModel):
    def error_probability(self, sinr, channel_uses, payload_bits):
        return error_probability(sinr, channel_uses, payload_bits)


MODELS = [
    NormalApproximation(),
    RandomCodingBound(),
    ConverseBound(),
    build_measured_curves(),
    NRCode(),
]
parametrize_models = pytest.mark.parametrize(
    "model", MODELS, ids=lambda model: type(model).__name__
)
SINRS = np.append(0, np.logspace(-3, 5, 41))


@parametrize_models
def test_model_supports_clone_pickle_and_repr(model):
    copy = pickle.loads(pickle.dumps(clone(model)))
    assert repr(copy).startswith(f"{type(model).__name__}(")
    assert copy.combined_error([3], [80], BITS) == model.combined_error([3], [80], BITS)


@parametrize_models
def test_option_errors_match_single_attempt_and_decrease(model):
    options = model.options(BITS, 2000)
    uses = options["channel_uses"].to_numpy()
    errors = model.option_errors(SINRS, options, BITS)
    assert (np.diff(uses) > 0).all()
    assert uses[-1] <= 2000
    assert_allclose(errors, model.combined_error(SINRS[:, None, None], uses[:, None], BITS))
    assert (errors[0] == 1).all()
    assert (np.diff(errors, axis=0) <= 1e-9).all()
    assert errors[-1, -1] < 1e-15


@parametrize_models
@pytest.mark.parametrize("target", [0.1, 1e-5])
def test_fewest_channel_uses_matches_exhaustive_search(model, target):
    uses = np.arange(1, 301)
    meets_target = model.combined_error(SINRS[:, None, None], uses[:, None], BITS) <= target
    expected = np.where(meets_target.any(axis=1), uses[meets_target.argmax(axis=1)], 300)
    assert_array_equal(model.fewest_channel_uses(SINRS, BITS, target, 300), expected)
    assert model.fewest_channel_uses(0, BITS, target) == np.inf


@parametrize_models
@pytest.mark.parametrize("combining", ["incremental", "chase"])
def test_combined_error_monotone_in_attempts(model, combining):
    rng = np.random.default_rng(0)
    sinr = rng.lognormal(-1, 2, (300, 4))
    uses = rng.integers(0, 200, (300, 4))
    errors = [model.combined_error(sinr[:, :n], uses[:, :n], BITS, combining) for n in (1, 2, 3, 4)]
    assert (np.diff(errors, axis=0) <= 0).all()
    assert errors[3].mean() < 0.7 * errors[0].mean()
    assert_array_equal(model.combined_error(sinr, uses * [1, 1, 0, 0], BITS, combining), errors[1])


@parametrize_models
def test_chase_combining_sums_sinrs(model):
    combined = model.combined_error([0.2, 0.1, 0.25], [72, 72, 144], BITS, "chase")
    assert 1e-6 < combined < 0.9999
    assert combined == pytest.approx(model.combined_error([0.8], [72], BITS), rel=2e-3)


def test_chase_partial_repetition_affects_only_repeated_symbols():
    model = NormalApproximation()
    chase = model.combined_error([1, 2, 4], [30, 40, 5], BITS, "chase")
    assert chase == pytest.approx(model.combined_error([9, 5, 3], [5, 5, 20], BITS))


@given(st.lists(st.tuples(st.floats(0.01, 100), st.integers(1, 100)), min_size=2, max_size=2))
def test_incremental_redundancy_sums_information_and_dispersion(attempts):
    sinr, uses = np.transpose(attempts)
    standard_deviation = np.sqrt(uses @ (1 - (1 + sinr) ** -2)) / np.log(2)
    joint_error = stats.norm.sf((uses @ np.log2(1 + sinr) - BITS) / standard_deviation)
    expected = min(joint_error, error_probability(sinr[0], uses[0], BITS))
    assert_allclose(NormalApproximation().combined_error(sinr, uses, BITS), expected, atol=1e-300)
    # The effective SINR overstates the dispersion, so the default implementation is conservative.
    assert expected > 0.5 or MinimalLinkModel().combined_error(sinr, uses, BITS) >= expected * (
        1 - 1e-9
    )


def test_effective_sinr_exact_for_constant_sinr():
    assert MinimalLinkModel().combined_error(1, [30, 25, 20], BITS) == pytest.approx(
        error_probability(1, 75, BITS)
    )


def test_options_default_spacing():
    uses = NormalApproximation().options(BITS)["channel_uses"].to_numpy()
    assert_array_equal(uses[:100], np.arange(1, 101))
    assert (np.diff(uses) <= 0.01 * uses[:-1] + 1).all()
    assert uses[-1] == 1000 * BITS
    assert NormalApproximation().options(BITS, 1234)["channel_uses"].iloc[-1] == 1234


CASES = [(50, -5, 240), (50, 5, 38), (50, 15, 14), (256, 0, 330), (256, 15, 58), (16, -10, 300)]


@pytest.mark.parametrize(("bits", "sinr_db", "uses"), CASES)
def test_converse_bound_matches_definition(bits, sinr_db, uses):
    sinr = 10 ** (sinr_db / 10)
    degrees = 2 * uses
    x = stats.ncx2.ppf(2.0**-bits, degrees, degrees * (1 + sinr) / sinr)
    exact = stats.ncx2.sf(x * (1 + sinr), degrees, degrees / sinr)
    assert ConverseBound().error_probability(sinr, uses, bits) == pytest.approx(
        exact, rel=0.01, abs=0
    )


@pytest.mark.parametrize(("bits", "sinr_db", "uses"), CASES)
def test_random_coding_bound_matches_definition(bits, sinr_db, uses):
    sinr = 10 ** (sinr_db / 10)
    degrees = 2 * uses - 1
    t = stats.t.isf(2.0**-bits, degrees) * np.linspace(1, 3, 2001)
    cdf = stats.nct.cdf(t, degrees, np.sqrt(2 * uses * sinr))
    exact = cdf[0] + np.diff(cdf) @ (2.0**bits * stats.t.sf((t[1:] + t[:-1]) / 2, degrees))
    assert RandomCodingBound().error_probability(sinr, uses, bits) == pytest.approx(exact, 0.02, 0)


@given(st.floats(-30, 40), st.integers(2, 10**5), st.integers(8, 10**4))
def test_random_coding_bound_exceeds_converse(sinr_db, uses, bits):
    arguments = 10 ** (sinr_db / 10), uses, bits
    lower, upper = (
        bound.error_probability(*arguments) for bound in (ConverseBound(), RandomCodingBound())
    )
    assert 0 <= lower <= upper + 1e-15 <= 1 + 1e-15


@pytest.mark.parametrize(
    ("model", "name"), [(ConverseBound(), "converse_exact"), (RandomCodingBound(), "rcu_shell")]
)
def test_bounds_match_reference_values(model, name, data_directory):
    rows = pd.read_csv(data_directory.parent / "nr" / "bounds_reference.csv")
    sinr = 10 ** (rows["sinr_db"] / 10)
    bits = rows["payload_bits"]
    errors = model.error_probability(sinr, rows["n_na"], bits)
    assert_allclose(errors, rows[f"err_at_n_na_{name}"], rtol=0.01)
    assert_array_equal(model.fewest_channel_uses(sinr, bits, rows["target"]), rows[f"n_{name}"])


@parametrize_models
@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda model: model.combined_error([-3], [80], BITS), "SINR is a linear ratio"),
        (lambda model: model.combined_error(3, 80, BITS), "at least one attempt"),
        (lambda model: model.combined_error([3], [80], BITS, "soft"), "combining must be one of"),
        (lambda model: model.fewest_channel_uses(3, BITS, 0), "target_error must lie"),
        (lambda model: model.options(0), "payload_bits must be positive"),
        (lambda model: model.options(BITS, 0.5), "max_channel_uses must be at least 1"),
    ],
)
def test_model_invalid_input_raises(model, call, message):
    with pytest.raises(ValueError, match=message):
        call(model)
