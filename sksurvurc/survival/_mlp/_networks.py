"""The two networks of the MLP regressor, and their losses. Importing this loads torch."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from sksurvurc._checks import Float64Array
from sksurvurc._neural import train

# The precisions of Gaussian priors on the weights. That of the covariates' layers grows with
# their number, which keeps the variance of each unit's input the same.
_TIME_DECAY = 0.3
_DECAY_PER_COVARIATE = 1.0
_EFFECT_DECAY = 40.0


def _build_layers(sizes: Sequence[int], activation: type[nn.Module]) -> nn.Sequential:
    return nn.Sequential(
        *(layer for pair in pairwise(sizes) for layer in (nn.Linear(*pair), activation()))
    )


class HazardNetwork(nn.Module):
    """Maps rows of covariates to the log factor on the Weibull hazard in each cell of time.

    One MLP turns each cell's position in time into features. A second turns the covariates into
    the weights of those features, so that one matrix product combines rows and cells.
    """

    cells: Tensor

    def __init__(
        self, cells: Float64Array, covariate_count: int, hidden_sizes: Sequence[int]
    ) -> None:
        super().__init__()
        self.register_buffer("cells", torch.as_tensor(cells, dtype=torch.float32))
        self.time_network = _build_layers([cells.shape[1], *hidden_sizes], nn.Tanh)
        feature_count = hidden_sizes[-1] + cells.shape[1]
        # All weights on the features start at zero, where the model is Weibull.
        self.head = nn.Parameter(torch.zeros(feature_count))
        self.has_covariates = covariate_count > 0
        if self.has_covariates:
            self.covariate_network = _build_layers([covariate_count, *hidden_sizes], nn.SiLU)
            self.effects = nn.Parameter(torch.zeros(hidden_sizes[-1], feature_count))

    def forward(self, covariates: Tensor) -> tuple[Tensor, Tensor]:
        """Return the log factors, in one row if there are no covariates, and the weight decay."""
        features = torch.cat([self.time_network(self.cells), self.cells], dim=1)
        weights = self.head[None]
        decay = _TIME_DECAY * _sum_squares([self.head, *self.time_network.parameters()])
        if self.has_covariates:
            weights = weights + self.covariate_network(covariates) @ self.effects
            precision = _DECAY_PER_COVARIATE * max(covariates.shape[1], 3)
            decay = decay + precision * _sum_squares(list(self.covariate_network.parameters()))
            decay = decay + _EFFECT_DECAY * _sum_squares([self.effects])
        # The limit keeps a line search from overflowing.
        return nn.functional.hardtanh(weights @ features.T, -20, 20), decay / 2


def _sum_squares(parameters: list[Tensor]) -> Tensor:
    flat = nn.utils.parameters_to_vector(parameters)
    return flat @ flat


class CensoredLoss(nn.Module):
    """The negated log posterior, for each unit of failure weight.

    A row of the target holds the Weibull hazard that it survived in each cell, and then that of
    the interval in which it failed. Three columns follow: its weight, its weight if it failed, and
    the total hazard of that interval.
    """

    def forward(self, output: tuple[Tensor, Tensor], target: Tensor) -> Tensor:
        factor = output[0].exp()
        decay = output[1]
        past_hazard, interval_hazard, totals = target.split(factor.shape[1], dim=1)
        weight, failure_weight, total_interval_hazard = totals.T
        survived_hazard = (past_hazard * factor).sum(1)
        corrected_interval_hazard = (interval_hazard * factor).sum(1)
        # Dividing by the interval's hazard removes a large constant that would reduce precision.
        log_likelihood = (
            failure_weight
            @ torch.log(-torch.expm1(-corrected_interval_hazard) / total_interval_hazard)
            - weight @ survived_hazard
        )
        return (decay - log_likelihood) / failure_weight.sum()


class EcdfNetwork(nn.Sequential):
    """The paper's MLP: ReLU layers, and one symmetric saturating linear output."""

    def __init__(self, input_count: int, hidden_sizes: Sequence[int]) -> None:
        output = nn.Linear(hidden_sizes[-1], 1)
        super().__init__(
            _build_layers([input_count, *hidden_sizes], nn.ReLU),
            output,
            nn.Hardtanh(),
            nn.Flatten(0),
        )


class WeightedSquaredError(nn.Module):
    """The columns of the target are the value, and a weight that sums to 1."""

    def forward(self, output: Tensor, target: Tensor) -> Tensor:
        return target[:, 1] @ (output - target[:, 0]) ** 2


def train_by_lbfgs(
    module: type[nn.Module],
    inputs: Float64Array,
    target: NDArray[Any],
    max_iter: int,
    **options: Any,
) -> tuple[nn.Module, int]:
    """Return the trained module, and the number of iterations."""
    net = train(
        module,
        lambda: [(inputs, target)],
        lr=1,
        optimizer=torch.optim.LBFGS,
        optimizer__max_iter=max_iter,
        optimizer__history_size=10,
        optimizer__line_search_fn="strong_wolfe",
        **options,
    )
    return net.module_, next(iter(net.optimizer_.state.values()))["n_iter"]
