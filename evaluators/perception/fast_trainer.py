"""Train a network whose convolutions do not overlap, with gradients written by hand and many steps to a call."""

import numpy as np
from numba.np.unsafe.ndarray import to_fixed_tuple

from dse.core.arrays import Floats, Ints
from dse.core.jit import njit
from dse.core.lanes import LANES, aligned_zeros, flush_subnormals, restore_mode
from dse.evaluators.networks.chain import LayerShape
from dse.evaluators.perception.architecture import Architecture, Training
from dse.evaluators.perception.layer_steps import (
    TILE,
    Adam,
    Layer,
    State,
    backward_convolution,
    backward_dense,
    forward,
    pool,
    unpool,
)
from dse.evaluators.perception.recipe import BETA1, BETA2, EPSILON, Weights, learning_rates, weight_decay

_FIELDS = len(Layer._fields)


def covers(architecture: Architecture) -> bool:
    """Whether every convolution's windows lie side by side."""
    return all(conv.stride == conv.kernel for conv in architecture.conv)


def beams_read(shapes: list[LayerShape]) -> int:
    """The last few beams may fill no whole window, and so never reach the output."""
    return _positions(shapes)[0] * shapes[0].kernel


class FastTrainer:
    def __init__(self, shapes: list[LayerShape], start: list[Weights], training: Training) -> None:
        self._training = training
        self._layers = _plan(shapes, groups=-(-training.batch // LANES))
        self._table = np.array(self._layers, np.int64)
        self._state = _allocate(self._layers)
        for layer, weights in zip(self._layers, start, strict=True):
            _view(self._state.weights, layer)[:] = np.vstack([weights.matrix.T, weights.bias])

    def fit(self, first_step: int, inputs: Floats, labels: Floats) -> None:
        """One step for each of `inputs[step, group, beam, lane]` and `labels[step, output, scan]`."""
        # Adam's bias corrections move into the rate and epsilon (Kingma and Ba, end of section 2).
        counts = first_step + 1 + np.arange(len(labels))
        root = np.sqrt(1 - BETA2**counts)
        rates = learning_rates(self._training, first_step, len(labels)) * root / (1 - BETA1**counts)
        flat = inputs.reshape(len(labels), -1)
        _fit(self._table, self._state, flat, labels, rates, EPSILON * root, weight_decay(self._training))

    def weights(self) -> list[Weights]:
        views = [_view(self._state.weights, layer) for layer in self._layers]
        return [Weights(view[:-1].T.copy(), view[-1].copy()) for view in views]


def _positions(shapes: list[LayerShape]) -> list[int]:
    """For each layer, the positions before pooling that the output depends on."""
    positions = []
    needed = 1
    for shape in reversed(shapes):
        positions.append(needed * shape.pool)
        needed = positions[-1] * shape.kernel
    return positions[::-1]


def _plan(shapes: list[LayerShape], groups: int) -> list[Layer]:
    layers = []
    weights_at = inputs_at = sums_at = 0
    for shape, positions in zip(shapes, _positions(shapes), strict=True):
        windows = groups * positions
        width = shape.filters + -shape.filters % LANES
        size = windows * shape.filters * LANES
        outputs_at = sums_at + size if shape.pool > 1 else sums_at
        layers.append(
            Layer(windows, shape.terms, shape.filters, shape.pool, width, weights_at, inputs_at, sums_at, outputs_at)
        )
        weights_at += (shape.terms + 1) * width
        inputs_at = outputs_at
        sums_at = outputs_at + size // shape.pool
    return layers


def _allocate(layers: list[Layer]) -> State:
    """With room past the last weight and the last value, which tiles and transposes read but do not use."""
    last = layers[-1]
    widest = max(layer.width for layer in layers)
    weights = last.weights_at + (last.terms + 1) * last.width + TILE * widest
    scratch_rows = widest * last.windows
    for layer in layers:
        if layer.windows > last.windows:  # a convolution
            scratch_rows = max(scratch_rows, (layer.terms + 2) * (layer.filters + 1))
    return State(
        weights=aligned_zeros(weights),
        means=aligned_zeros(weights),
        squares=aligned_zeros(weights),
        values=aligned_zeros(last.outputs_at + (last.windows * last.filters + LANES) * LANES),
        gradient=aligned_zeros(TILE * widest),
        scratch=aligned_zeros(scratch_rows * LANES),
    )


def _view(weights: Floats, layer: Layer) -> Floats:
    """[term, filter], with the biases as the last term."""
    rows = layer.terms + 1
    return weights[layer.weights_at :][: rows * layer.width].reshape(rows, layer.width)[:, : layer.filters]


@njit(cache=True, error_model="numpy")
def _fit(
    table: Ints, state: State, inputs: Floats, labels: Floats, rates: Floats, epsilons: Floats, decay: float
) -> None:
    mode = flush_subnormals()  # the penalty drives unused weights into the subnormal range
    _, outputs, batch = labels.shape
    last = len(table) - 1
    output = Layer(*to_fixed_tuple(table[last], _FIELDS))
    for step in range(len(labels)):
        for index in range(len(table)):
            layer = Layer(*to_fixed_tuple(table[index], _FIELDS))
            x = state.values if index else inputs[step]
            forward(layer, x, state.weights, state.values, index < last and layer.pool == 1)
            if layer.pool > 1:
                pool(layer, state.values)

        for scan in range(output.windows * LANES):  # the derivative of the outputs' mean squared errors
            for row in range(outputs):
                at = output.sums_at + (scan // LANES * outputs + row) * LANES + scan % LANES
                state.values[at] = 2 * (state.values[at] - labels[step, row, scan]) / batch if scan < batch else 0.0

        adam = Adam(rates[step], epsilons[step], decay)
        for index in range(last, -1, -1):
            layer = Layer(*to_fixed_tuple(table[index], _FIELDS))
            x = state.values if index else inputs[step]
            if layer.pool > 1:
                unpool(layer, state.values)
            if layer.windows == output.windows:
                backward_dense(layer, x, state, adam, index > 0)
            else:
                backward_convolution(layer, x, state, adam, index > 0)
    restore_mode(mode)
