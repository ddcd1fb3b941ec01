"""See a graph as a chain of dense layers and 1-D convolutions, as the trainers and the fast pass run it.

They hold each layer's values as [position, channel]. Reshapes and transposes cost them nothing: following where
each element lies in that buffer tells how a layer's weights must be ordered.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from dse.core.arrays import Floats, Ints
from dse.evaluators.networks.graph import Graph, Node
from dse.evaluators.networks.operators.base import Operator, Unsupported
from dse.evaluators.networks.operators.casting import Cast
from dse.evaluators.networks.operators.elementwise import (
    Activation,
    Clip,
    Elu,
    LeakyRelu,
    Max,
    Min,
    Relu,
    Sigmoid,
    Tanh,
)
from dse.evaluators.networks.operators.moving import Reshape, Transpose
from dse.evaluators.networks.operators.products import Conv, Dense
from dse.evaluators.networks.operators.windows import MaxPool, Window
from dse.evaluators.networks.passes.scaling import affine_of
from dse.evaluators.networks.refusals import Refused, refuse_nodes, unread_nodes


@dataclass(frozen=True)
class LayerShape:
    """A convolution and then max pooling. A dense layer is a convolution whose kernel spans its whole input."""

    filters: int
    kernel: int
    channels: int
    stride: int = 1
    pool: int = 1
    positions: int = 1
    """At how many places it is applied, before pooling."""

    @property
    def terms(self) -> int:
        """The inputs that one output reads."""
        return self.kernel * self.channels


@dataclass(frozen=True)
class Link:
    node: int
    shape: LayerShape
    term_of: Ints
    """For each weight of a filter, in the graph's order: its place in [kernel position, channel]."""

    activation: Activation | None = None
    """It never falls, so it may come before the pooling or after it."""


@dataclass(frozen=True)
class Scaling:
    """Each input becomes (clip(x, low, high) - mean) / range, and each output y output_range + output_mean."""

    low: Floats
    high: Floats
    mean: Floats
    range: Floats
    output_mean: float = 0.0
    output_range: float = 1.0


@dataclass(frozen=True)
class Chain:
    graph: Graph
    links: tuple[Link, ...]
    scaling: Scaling
    scaling_nodes: tuple[int, ...]

    @property
    def inputs(self) -> int:
        return len(self.scaling.low)

    def matrix(self, link: Link) -> Floats:
        """[filter, kernel position and channel], in single precision."""
        weight = self.graph.weights[self.graph.nodes[link.node].operands[1]]
        rows = weight.reshape(len(weight), -1).astype(np.float32, copy=False)
        if (np.diff(link.term_of) > 0).all():
            return rows
        return rows.take(np.argsort(link.term_of), axis=1)

    def bias(self, link: Link) -> Floats:
        bias = self.graph.nodes[link.node].operands[2:]
        return self.graph.weights[bias[0]].astype(np.float32) if bias else np.zeros(link.shape.filters, np.float32)

    def with_numbers(self, matrices: Sequence[Floats], biases: Sequence[Floats]) -> Graph:
        """For a graph in which every layer has weights and a bias of its own."""
        weights = dict(self.graph.weights)
        for link, matrix, bias in zip(self.links, matrices, biases, strict=True):
            _, weight_at, bias_at = self.graph.nodes[link.node].operands
            weights[weight_at] = matrix.take(link.term_of, axis=1).reshape(self.graph.nodes[weight_at].shape)
            weights[bias_at] = bias
        return replace(self.graph, weights=weights)


def as_chain(graph: Graph, use: str = "a chain of layers") -> Chain:
    """Raises `Refused`."""
    faults = {index: fault for index in graph.layers if (fault := _fault(graph, graph.nodes[index]))}
    refuse_nodes(graph, use, faults | unread_nodes(graph))
    if len(graph.inputs) != 1 or len(graph.outputs) != 1:
        raise Refused(f"{use} has one input and one output, not {len(graph.inputs)} and {len(graph.outputs)}")
    walk = _Walk(graph)
    for index in graph.layers:
        try:
            walk.add(index)
        except Unsupported as reason:
            refuse_nodes(graph, use, {index: str(reason)})
    if not walk.links:
        raise Refused(f"{use} needs a dense layer or a convolution")
    return walk.finish()


def _fault(graph: Graph, node: Node) -> str:
    """Those that show in the node alone."""
    operator = node.operator
    flowing = [operand for operand in node.operands if operand in graph.flowing]
    if not all(each.result.is_float for each in (node, *graph.operands_of(node))):
        return "it does not work in floats"
    if len(flowing) > 1:
        return "it joins two branches"
    if any(graph.nodes[operand].operands for operand in node.operands if operand not in graph.flowing):
        return "its weights are quantised"
    if not _is_supported(node.activation):
        return "its activation is not supported"
    if isinstance(operator, Conv | Dense) and flowing != [node.operands[0]]:
        return "its weights are not constants"
    if isinstance(operator, Conv | MaxPool):
        return _window_fault(operator, graph.operands_of(node)[0].shape[2:])
    if isinstance(operator, Activation):
        return "" if _is_supported(operator) else "this activation is not supported"
    known = isinstance(operator, Dense | Reshape | Transpose | Cast | Min | Max) or affine_of(graph, node)
    return "" if known else "it is not supported"


def _is_supported(activation: Activation | None) -> bool:
    if isinstance(activation, LeakyRelu):
        return activation.alpha >= 0
    return activation is None or activation == Elu() or isinstance(activation, Relu | Clip | Sigmoid | Tanh)


def _window_fault(operator: Conv | MaxPool, lengths: Sequence[int]) -> str:
    window = operator.window
    if sum(length > 1 for length in lengths) > 1:
        return "it is not 1-D"
    if window.is_padded or window.spans != window.sizes:
        return "it is padded or dilated"
    if isinstance(operator, Conv):
        return "it has groups" if operator.groups > 1 else ""
    return "" if math.prod(window.sizes) == _stride(window, lengths) else "its stride is not its size"


def _stride(window: Window, lengths: Sequence[int]) -> int:
    return window.strides[lengths.index(max(lengths))]


class _Walk:
    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        start = graph.nodes[graph.inputs[0]]
        self._places: Ints = np.arange(start.result.size).reshape(start.shape)
        """Where each element of the latest node lies in the buffer."""

        self._channels = 1
        ones = np.ones(start.result.size)
        self._scaling = Scaling(low=-np.inf * ones, high=np.inf * ones, mean=0 * ones, range=ones)
        self._scaling_nodes: list[int] = []
        self._outputs_scaled = False
        self.links: list[Link] = []

    def add(self, index: int) -> None:
        node = self._graph.nodes[index]
        operator = node.operator
        if isinstance(operator, Reshape | Transpose | Cast):
            self._places = operator.compute(self._places)
            return
        if self._outputs_scaled and (node.activation or not affine_of(self._graph, node)):
            raise Unsupported("it follows a scaling that could not be folded into a layer")
        if isinstance(operator, Conv):
            self._add_convolution(index, node, operator.window)
        elif isinstance(operator, Dense):
            self._add_dense(index, node)
        elif isinstance(operator, MaxPool):
            self._add_pool(node, math.prod(operator.window.sizes))
        elif isinstance(operator, Activation):
            self._activate(index, operator)
        else:
            self._add_arithmetic(index, node)
        if node.activation:
            self._activate(index, node.activation)

    def finish(self) -> Chain:
        return Chain(self._graph, tuple(self.links), self._scaling, tuple(dict.fromkeys(self._scaling_nodes)))

    def _require_channels_innermost(self) -> int:
        """Returns their number."""
        batch, channels = self._places.shape[:2]
        if batch > 1 or not np.array_equal(self._places.ravel(), _by_channel(channels, self._places.size).ravel()):
            raise Unsupported("it needs a batch of 1, and a network's input with one channel or with its channels last")
        return channels

    def _add_convolution(self, index: int, node: Node, window: Window) -> None:
        channels = self._require_channels_innermost()
        filters = node.shape[1]
        stride = _stride(window, self._places.shape[2:])
        shape = LayerShape(filters, math.prod(window.sizes), channels, stride, positions=node.result.size // filters)
        self.links.append(Link(index, shape, _by_channel(channels, shape.terms).ravel()))
        self._hold(node, filters)

    def _add_dense(self, index: int, node: Node) -> None:
        filters = node.shape[-1]
        if node.result.size != filters:
            raise Unsupported("it is applied to several rows; export the network with a batch of 1, or a free one")
        shape = LayerShape(filters, self._places.size // self._channels, self._channels)
        self.links.append(Link(index, shape, self._places.ravel()))
        self._hold(node, filters)

    def _add_pool(self, node: Node, size: int) -> None:
        channels = self._require_channels_innermost()
        if not self.links or channels != self._channels:
            raise Unsupported("it does not follow a convolution")
        last = self.links[-1]
        self.links[-1] = replace(last, shape=replace(last.shape, pool=last.shape.pool * size))
        self._hold(node, channels)

    def _hold(self, node: Node, channels: int) -> None:
        self._places = _by_channel(channels, node.result.size).reshape(node.shape)
        self._channels = channels

    def _activate(self, index: int, activation: Activation) -> None:
        if not self.links and isinstance(activation, Relu | Clip):
            self._bound(index, activation.low, activation.high)
        elif not self.links or self.links[-1].activation or self._outputs_scaled:
            raise Unsupported("an activation must follow a dense layer or a convolution")
        else:
            self.links[-1] = replace(self.links[-1], activation=activation)

    def _add_arithmetic(self, index: int, node: Node) -> None:
        affine = affine_of(self._graph, node)
        if affine is None:
            self._add_extreme(index, node, node.operator)
            return
        scaling = self._scaling
        gain, offset = self._as_held(affine.gain), self._as_held(affine.offset)
        if self.links:
            if np.ptp(gain) or np.ptp(offset):
                raise Unsupported("after the last layer, only one scaling for all outputs is supported")
            mean, spread = scaling.output_mean * gain[0] + offset[0], scaling.output_range * gain[0]
            self._scaling = replace(scaling, output_mean=float(mean), output_range=float(spread))
            self._outputs_scaled = True
        elif gain.all():
            spread = scaling.range / gain
            self._scaling = replace(scaling, mean=scaling.mean - offset * spread, range=spread)
        else:
            raise Unsupported("it multiplies an input by 0")
        self._scaling_nodes.append(index)

    def _add_extreme(self, index: int, node: Node, operator: Operator) -> None:
        [constant] = (self._graph.weights[operand] for operand in node.operands if operand in self._graph.weights)
        if node.shape != self._places.shape or (self.links and constant.size > 1):
            raise Unsupported("its constant has too many values")
        if self.links:
            value = constant.item()
            self._activate(index, Clip(low=value) if isinstance(operator, Max) else Clip(high=value))
        elif isinstance(operator, Max):
            self._bound(index, self._as_held(constant), math.inf)
        else:
            self._bound(index, -math.inf, self._as_held(constant))

    def _bound(self, index: int, low: Floats | float, high: Floats | float) -> None:
        scaling = self._scaling
        if (scaling.range < 0).any():
            raise Unsupported("it bounds an input that was negated")
        low, high = (bound * scaling.range + scaling.mean for bound in (low, high))
        self._scaling = replace(scaling, low=np.clip(scaling.low, low, high), high=np.clip(scaling.high, low, high))
        self._scaling_nodes.append(index)

    def _as_held(self, values: Floats) -> Floats:
        held = np.empty(self._places.size)
        held[self._places] = values
        return held


def _by_channel(channels: int, size: int) -> Ints:
    """[channel, position]: where each lies in a buffer."""
    return np.arange(size).reshape(-1, channels).T
