"""The one place that trains torch networks. Import it inside ``fit``, because it loads torch."""

from collections.abc import Callable, Iterable, Iterator
from copy import deepcopy
from threading import Lock
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from skorch import NeuralNet

from sksurvurc._checks import Float64Array, RandomStateLike, create_generator
from sksurvurc._workers import track_progress

Batches = Iterable[tuple[NDArray[Any], NDArray[Any]]]

_WORSE_EPOCHS_PER_HALVING = 3
_GLOBAL_GENERATOR_LOCK = Lock()


def train(
    module: type[torch.nn.Module] | torch.nn.Module,
    epoch: Callable[[], Batches],
    *,
    device: str,
    random_state: RandomStateLike,
    max_epochs: int = 1,
    validation: Batches = (),
    patience: int = 1,
    verbose: bool = False,
    **options: Any,
) -> NeuralNet:
    """Fit a skorch net with these `options`, leaving torch's global generators as they were.

    `epoch` yields the batches of inputs and targets. A DataLoader would gather their rows one by
    one, which costs more than a small network does. With `validation`, the weights with the lowest
    loss on it are kept, and `patience` worse epochs end the training.

    A module that is already built trains on from its weights. It comes back on the CPU in double
    precision. So it unpickles on any machine, and a row's output does not depend on the rows
    beside it.
    """
    try:
        torch.empty(0, device=device)
    except (AssertionError, ImportError, RuntimeError, TypeError) as error:
        cause = str(error).splitlines()[0]
        raise ValueError(f"torch cannot use device={device!r}: {cause}") from error
    net = NeuralNet(module, device=device, callbacks="disable", **options)
    # Weights are drawn on the CPU whatever the device, so only that generator is seeded.
    with _GLOBAL_GENERATOR_LOCK, torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(int(create_generator(random_state).integers(2**63)))
        net.initialize().module_.float()

    best = _BestWeights(net, validation) if validation else None
    # skorch's own fit treats Ctrl-C as the end of training, and returns a half-trained net.
    for _ in track_progress(range(max_epochs), "Training", verbose):
        net.history.new_epoch()
        with torch.enable_grad():
            net.run_single_epoch(_iter_tensors(epoch()), True, "train", net.train_step)
        n_worse = best.run_validation() if best else 0
        if n_worse >= patience:
            break
        if n_worse and n_worse % _WORSE_EPOCHS_PER_HALVING == 0:
            net.optimizer_.param_groups[0]["lr"] /= 2
    if best:
        net.module_.load_state_dict(best.weights)
    net.module_.to("cpu", torch.float64).eval().zero_grad()
    return net


def evaluate(module: torch.nn.Module, inputs: Float64Array) -> Float64Array:
    """The module's output, or the first of its outputs, as skorch's ``predict`` gives."""
    with torch.no_grad():
        output = module(torch.from_numpy(np.array(inputs, order="C")))
    return (output[0] if isinstance(output, tuple) else output).numpy()


class _BestWeights:
    """The weights with the lowest validation loss so far. The untrained ones count too."""

    def __init__(self, net: NeuralNet, validation: Batches) -> None:
        self.net = net
        self.batches = list(_iter_tensors(validation))
        self.losses: list[float] = []
        self.run_validation()

    def run_validation(self) -> int:
        """Return the number of epochs since the validation loss last improved."""
        losses = (self.net.validation_step(batch)["loss"] * len(batch[1]) for batch in self.batches)
        self.losses.append(float(sum(losses)))
        n_worse = len(self.losses) - 1 - int(np.nanargmin(self.losses))
        if not n_worse:
            self.weights = deepcopy(self.net.module_.state_dict())
        return n_worse


def _iter_tensors(batches: Batches) -> Iterator[tuple[torch.Tensor, ...]]:
    for batch in batches:
        yield tuple(torch.as_tensor(array, dtype=torch.float32) for array in batch)
