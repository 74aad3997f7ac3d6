"""The data-driven model of the survival paper."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np

from sksurvurc._checks import Float64Array, RandomStateLike, check_choice, check_count
from sksurvurc._extras import require_extra
from sksurvurc.survival._base import BaseSurvivalEstimator
from sksurvurc.survival._weibull._likelihood import fit_weibull
from sksurvurc.traces import Durations

_DEFAULT_ORDER = 10


class MLPConditionalFailureRegressor(BaseSurvivalEstimator):
    """The conditional failure probability ``Z_t(tau)``, from a multilayer perceptron.

    By default the network outputs a positive factor on a Weibull hazard, as a function of time
    and covariates. So ``Z`` is monotone, ``Z(0) = 0``, and one fit answers every elapsed time.
    It trains on the likelihood, with right censoring, late entry, a resolution and sample
    weights, and treats ties and heaping as ``HybridSurvivalEstimator`` does.

    Needs the extra ``neural``. An interval costs 30 refits to halves of the data.

    Parameters
    ----------
    epsilon : float, default=1e-3
        The target failure probability.
    elapsed : float, default=0.0
        How long the link has been up, in the unit of the durations.
    objective : {"likelihood", "ecdf"}, default="likelihood"
        "ecdf" is the paper's method: ReLU layers and a saturating output, regressed on the
        empirical CDF of the time that remains after `elapsed`. It takes no covariates, and
        its ``Z`` often starts above epsilon, which makes tau* zero.
    hidden_layer_sizes : sequence of int, default=(10, 6)
    order : int, default=10
        With "ecdf", the inputs are the powers of the remaining time up to this one. Any other
        objective ignores it, with a warning.
    max_iter : int, optional
        The maximum number of full-batch L-BFGS iterations: by default 60, or 150 with covariates.
    device : str, default="cpu"
        Where torch trains, such as "cuda". Queries run on the CPU.
    random_state : int, Generator or RandomState, optional
        Seeds the initial weights.

    Attributes
    ----------
    module_ : torch.nn.Module
    n_iter_ : int
    uses_covariates_ : bool
        Whether queries need ``X``.

    Examples
    --------
    >>> durations = np.random.default_rng(0).lognormal(size=5000)
    >>> model = MLPConditionalFailureRegressor(epsilon=0.05, random_state=0).fit(durations)
    >>> print(f"{model.reliable_duration():.1f} {model.failure_probability(0):.0f}")
    0.2 0
    """

    _narrowing_rate = 0.35
    _corrects_heaping = True

    def __init__(
        self,
        epsilon: float = 1e-3,
        elapsed: float = 0.0,
        *,
        objective: str = "likelihood",
        hidden_layer_sizes: Sequence[int] = (10, 6),
        order: int = _DEFAULT_ORDER,
        max_iter: int | None = None,
        device: str = "cpu",
        random_state: RandomStateLike = None,
    ) -> None:
        super().__init__(epsilon, elapsed)
        self.objective = objective
        self.hidden_layer_sizes = hidden_layer_sizes
        self.order = order
        self.max_iter = max_iter
        self.device = device
        self.random_state = random_state

    def _supports_covariates(self) -> bool:
        if self.objective == "ecdf":
            warnings.warn('objective="ecdf" takes no covariates, so X is ignored.', stacklevel=3)
        return self.objective != "ecdf"

    def _fit(self, X: Float64Array | None, durations: Durations, weight: Float64Array) -> None:
        check_choice(self.objective, "objective", ("likelihood", "ecdf"))
        sizes = np.ravel(self.hidden_layer_sizes).tolist() or [0]
        max_iter = (60 if X is None else 150) if self.max_iter is None else self.max_iter
        options: dict[str, Any] = {
            "hidden_sizes": [check_count(size, "Each of hidden_layer_sizes") for size in sizes],
            "max_iter": check_count(max_iter, "max_iter"),
            "device": self.device,
            "random_state": self.random_state,
        }
        require_extra("neural", type(self).__name__)
        from sksurvurc.survival._mlp._ecdf import fit_ecdf
        from sksurvurc.survival._mlp._hazard import fit_corrected_weibull

        self._network: Any
        if self.objective == "ecdf":
            # Data that admit no Weibull fit support no other distribution either.
            self._weibull = fit_weibull(None, durations, weight)
            elapsed = float(self._check_elapsed(None))
            order = check_count(self.order, "order")
            self._network = fit_ecdf(durations, weight, elapsed, order, **options)
        else:
            if self.order != _DEFAULT_ORDER:
                warnings.warn(
                    f"order={self.order!r} is only used when objective is 'ecdf'; got "
                    f"objective={self.objective!r}.",
                    stacklevel=3,
                )
            self._network = fit_corrected_weibull(X, durations, weight, **options)
            self._weibull = self._network.weibull._weibull
        self.module_ = self._network.module
        self.n_iter_ = self._network.n_iter

    def _compute_plugin_hazard(self, time: Float64Array, X: Float64Array | None) -> Float64Array:
        return np.exp(self._weibull.compute_position(time, self._weibull.whiten(X)))

    def _cumulative_hazard(self, time: Float64Array, X: Float64Array | None) -> Float64Array:
        return self._hazard_within(time, np.zeros(()), X)

    def _hazard_within(
        self, horizon: Float64Array, elapsed: Float64Array, X: Float64Array | None
    ) -> Float64Array:
        return self._network.compute_hazard_within(horizon, elapsed, X)

    def _horizon_for(
        self, hazard: Float64Array, elapsed: Float64Array, X: Float64Array | None
    ) -> Float64Array:
        return self._network.compute_horizon(hazard, elapsed, X)
