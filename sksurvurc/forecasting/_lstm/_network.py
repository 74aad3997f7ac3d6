"""The recurrent network of the LSTM forecaster. Importing this loads torch."""

import numpy as np
from torch import Tensor, nn

from sksurvurc._checks import Float64Array


class LSTMNetwork(nn.Module):
    """Maps each row of samples, oldest first, to one output, which is zero before training."""

    def __init__(self, n_layers: int, n_units: int) -> None:
        super().__init__()
        self.recurrent = nn.LSTM(1, n_units, n_layers, batch_first=True)
        self.head = nn.Linear(n_units, 1)
        nn.init.zeros_(self.head.weight)
        nn.init.zeros_(self.head.bias)

    def forward(self, samples: Tensor) -> Tensor:
        _, (last_states, _) = self.recurrent(samples[:, :, None])
        return self.head(last_states[-1])[:, 0]

    def export_weights(self) -> list[Float64Array]:
        """Return each layer's weights in ``run_layer``'s layout, then the head's and its bias."""
        layers = []
        for parameters in self.recurrent.all_weights:
            input_weights, hidden_weights, input_bias, hidden_bias = (
                parameter.detach().numpy() for parameter in parameters
            )
            layers.append(
                np.column_stack([hidden_weights, input_weights, input_bias + hidden_bias]).T.copy()
            )
        return [
            *layers,
            np.append(*(parameter.detach().numpy() for parameter in self.head.parameters())),
        ]
