import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import lognorm

from sksurvurc import MLPConditionalFailureRegressor
from sksurvurc.traces import make_target

TIME = np.random.default_rng(0).lognormal(0, 0.8, 10_000)
LAW = lognorm(0.8)


def test_censored_fit_is_valid_at_every_elapsed():
    cutoff = np.random.default_rng(1).exponential(3.5, len(TIME))
    model = MLPConditionalFailureRegressor(0.01, random_state=0)
    model.fit(make_target(np.minimum(TIME, cutoff), cutoff >= TIME))
    elapsed = np.array([0, 0.3, 1, 3])
    tau = model.reliable_duration(elapsed=elapsed)
    assert_allclose(1 - LAW.sf(elapsed + tau) / LAW.sf(elapsed), 0.01, rtol=0.2)
    assert not model.failure_probability(0, elapsed=elapsed).any()
    assert model.remaining_moment(1) == pytest.approx(LAW.mean(), rel=0.04)


def test_fit_learns_nonlinear_covariate():
    X = np.random.default_rng(1).uniform(-1.5, 1.5, size=(3000, 1))
    model = MLPConditionalFailureRegressor(0.2, random_state=0)
    rows = np.array([[-1.2], [0], [1.2]])
    model.fit(X, TIME[:3000] * np.exp(0.5 * X[:, 0] ** 2))
    assert_allclose(model.predict(rows), LAW.ppf(0.2) * np.exp(0.5 * rows[:, 0] ** 2), rtol=0.15)


@pytest.mark.parametrize("objective", ["likelihood", "ecdf"])
def test_random_state_is_reproducible_and_local(objective):
    before = torch.get_rng_state(), np.random.get_state()[1:3]  # noqa: NPY002
    first, again, other, _ = (
        MLPConditionalFailureRegressor(0.3, objective=objective, max_iter=9, random_state=seed)
        .fit(TIME[:300])
        .reliable_duration()
        for seed in (0, 0, 1, None)
    )
    assert first == again != other
    assert torch.equal(torch.get_rng_state(), before[0])
    np.testing.assert_equal(np.random.get_state()[1:3], before[1])  # noqa: NPY002


@pytest.mark.parametrize("order", [1, 10])
def test_ecdf_matches_empirical_conditional_cdf(order):
    time = np.random.default_rng(0).weibull(1.5, 3000) * 1e6
    model = MLPConditionalFailureRegressor(elapsed=3e5, objective="ecdf", order=order)
    model.set_params(random_state=0).fit(time)
    remaining = time[time > 3e5] - 3e5
    levels = [0.2, 0.5, 0.8]
    assert_allclose(model.failure_probability(np.quantile(remaining, levels)), levels, atol=0.03)
    assert model.remaining_moment(1) == pytest.approx(remaining.mean(), rel=0.1)
    linear = [layer for layer in model.module_.modules() if isinstance(layer, torch.nn.Linear)]
    assert_array_equal([layer.weight.shape for layer in linear], [(10, order), (6, 10), (1, 6)])
    with pytest.raises(ValueError, match="before the elapsed of its fit"):
        model.reliable_duration(elapsed=0)


def test_ecdf_counts_periods_censored_after_last_failure():
    y = make_target([2, 5, 9] + [10] * 2000, np.arange(2003) < 3)
    model = MLPConditionalFailureRegressor(objective="ecdf", random_state=0).fit(y)
    assert model.failure_probability(10) == pytest.approx(3 / 2003, rel=0.5)


def test_ecdf_warns_about_ignored_covariates():
    model = MLPConditionalFailureRegressor(objective="ecdf", max_iter=2)
    with pytest.warns(UserWarning, match="X is ignored"):
        assert not model.fit(TIME[:50, None], TIME[:50]).uses_covariates_


@pytest.mark.skipif(not torch.cuda.is_available(), reason="There is no GPU.")
def test_gpu_fit_matches_cpu_fit():
    cpu, gpu = (
        MLPConditionalFailureRegressor(0.1, device=device, random_state=0).fit(TIME).predict()
        for device in ("cpu", "cuda")
    )
    assert gpu == pytest.approx(cpu, rel=0.03)


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ({"objective": "mse"}, "objective"),
        ({"hidden_layer_sizes": ()}, "hidden_layer_sizes"),
        ({"hidden_layer_sizes": (4, 0.5)}, "hidden_layer_sizes"),
        ({"max_iter": 0}, "max_iter"),
        ({"device": "abacus"}, "device='abacus'"),
        ({"objective": "ecdf", "order": 0}, "order"),
        ({"objective": "ecdf", "elapsed": 1e3}, "after elapsed"),
    ],
)
def test_invalid_parameters_raise(setting, message):
    with pytest.raises(ValueError, match=message):
        MLPConditionalFailureRegressor(**setting).fit(TIME[:50])


def test_fit_warns_about_unused_order():
    with pytest.warns(UserWarning, match="order=2 is only used when objective is 'ecdf'"):
        MLPConditionalFailureRegressor(order=2, max_iter=2).fit(TIME[:50])
