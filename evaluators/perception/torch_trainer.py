"""Train a network of any architecture, with torch's gradients and Adam."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor
from torch.nn import functional
from torch.optim.adam import adam

from dse.core.arrays import Floats
from dse.evaluators.networks.chain import LayerShape
from dse.evaluators.perception.architecture import Training
from dse.evaluators.perception.recipe import BETA1, BETA2, EPSILON, Weights, learning_rates, weight_decay


class TorchTrainer:
    def __init__(self, shapes: list[LayerShape], start: list[Weights], training: Training) -> None:
        self._shapes = shapes
        self._training = training
        self._matrices = [torch.tensor(layer.matrix, requires_grad=True) for layer in start]
        self._biases = [torch.tensor(layer.bias[:, None], requires_grad=True) for layer in start]
        self._optimisers = [_Adam(self._matrices, weight_decay(training)), _Adam(self._biases, 0.0)]

    def fit(self, first_step: int, inputs: Floats, labels: Floats) -> None:
        """One step for each of `inputs[step, group, beam, lane]` and `labels[step, output, scan]`."""
        scans = by_beam(inputs, self._training.batch)
        rates = learning_rates(self._training, first_step, len(labels)).tolist()
        layers = len(self._shapes)
        for x, y, rate in zip(scans, torch.from_numpy(labels), rates, strict=True):
            outputs = _forward(self._shapes, self._matrices, self._biases, x.contiguous())
            loss = functional.mse_loss(outputs, y) * len(y)
            gradients = torch.autograd.grad(loss, [*self._matrices, *self._biases])
            self._optimisers[0].step(gradients[:layers], rate)
            self._optimisers[1].step(gradients[layers:], rate)

    def weights(self) -> list[Weights]:
        pairs = zip(self._matrices, self._biases, strict=True)
        return [Weights(matrix.detach().numpy(), bias.detach().numpy()[:, 0]) for matrix, bias in pairs]


def by_beam(inputs: Floats, batch: int) -> Tensor:
    """[step, beam, scan], from [step, group, beam, lane]."""
    return torch.from_numpy(inputs).transpose(1, 2).flatten(2)[:, :, :batch]


class _Adam:
    """The functional form skips the optimiser class's hooks, which cost as much as a small network's step."""

    def __init__(self, parameters: list[Tensor], decay: float) -> None:
        self._parameters = parameters
        self._decay = decay
        self._means = [torch.zeros_like(p) for p in parameters]
        self._squares = [torch.zeros_like(p) for p in parameters]
        self._counts = [torch.zeros(()) for _ in parameters]

    def step(self, gradients: tuple[Tensor, ...], rate: float) -> None:
        with torch.no_grad():
            adam(
                self._parameters, [g.contiguous() for g in gradients], self._means, self._squares, [], self._counts,
                fused=True, amsgrad=False, beta1=BETA1, beta2=BETA2, lr=rate, weight_decay=self._decay, eps=EPSILON,
                maximize=False,
            )  # fmt: skip


def _forward(shapes: list[LayerShape], weights: list[Tensor], biases: list[Tensor], x: Tensor) -> Tensor:
    """`x` is [position and channel, scan]. With the batch innermost a convolution is a batched matrix product,
    which trains these narrow layers up to three times as fast as `conv1d`."""
    batch = x.shape[1]
    for shape, weight, bias in zip(shapes, weights, biases, strict=True):
        terms = weight.shape[1]
        step = shape.stride * shape.channels
        if terms == len(x):
            x = torch.addmm(bias, weight, x)
        else:
            tiled = terms == step and len(x) % step == 0
            windows = x.view(-1, terms, batch) if tiled else x.unfold(0, terms, step).transpose(1, 2)
            x = torch.baddbmm(bias, weight.expand(len(windows), -1, -1), windows)
            if shape.pool > 1:
                image = x.view(1, len(windows), 1, -1).permute(0, 3, 1, 2)
                x = functional.max_pool2d(image, (shape.pool, 1)).permute(0, 2, 3, 1)
            x = x.reshape(-1, batch)
        if shape is not shapes[-1]:
            x = functional.elu(x)
    return x


@contextmanager
def one_thread() -> Iterator[None]:
    """One thread makes the weights independent of the number of workers. The penalty drives unused weights
    into the subnormal range, which is slow unless flushed."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(False)
        torch.set_num_threads(threads)
