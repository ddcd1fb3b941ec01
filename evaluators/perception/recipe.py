"""What both trainers share: the first weights, Adam's constants and schedule, and the export."""

import math
from dataclasses import dataclass

import numpy as np

from dse.core.arrays import Floats
from dse.evaluators.networks.chain import Chain, LayerShape
from dse.evaluators.networks.graph import Graph
from dse.evaluators.perception.architecture import Training

SCALE, SHIFT = 0.4, -1.2  # brings ranges to about zero mean and unit spread; folded into the first layer
BETA1, BETA2, EPSILON = 0.9, 0.999, 1e-8
_NEGLIGIBLE = 1e-20  # a smaller weight's products would be subnormal
_DECAY_SHARE = 0.5  # the learning rate falls linearly to zero over this last share of the steps


@dataclass(frozen=True)
class Weights:
    """Of one layer."""

    matrix: Floats  # [filter, kernel position and input channel]
    bias: Floats

    @property
    def finite(self) -> bool:
        return bool(np.isfinite(self.matrix).all() and np.isfinite(self.bias).all())


def initial_weights(rng: np.random.Generator, shapes: list[LayerShape], mean_labels: Floats) -> list[Weights]:
    layers = []
    for shape in shapes:
        matrix = rng.standard_normal((shape.filters, shape.terms), np.float32) / math.sqrt(shape.terms)
        layers.append(Weights(matrix, np.zeros(shape.filters, np.float32)))
    layers[-1].bias[:] = mean_labels
    return layers


def learning_rates(training: Training, first_step: int, count: int) -> Floats:
    steps = np.arange(first_step, first_step + count)
    return training.learning_rate * np.minimum(1.0, (1 - steps / training.steps) / _DECAY_SHARE)


def weight_decay(training: Training) -> float:
    """The gradient of l2 w^2 is 2 l2 w. Biases carry no penalty."""
    return 2 * training.l2


def export(chain: Chain, trained: list[Weights]) -> Graph:
    first, *others = trained
    layers = [Weights(first.matrix * SCALE, first.bias + SHIFT * first.matrix.sum(axis=1)), *others]
    matrices = [np.where(np.abs(layer.matrix) < _NEGLIGIBLE, 0, layer.matrix) for layer in layers]
    return chain.with_numbers(matrices, [layer.bias for layer in layers])
