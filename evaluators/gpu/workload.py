"""A network as the kernels that a GPU would launch for it, with activations fused into the layer before."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

from dse.core.digests import value_digest
from dse.evaluators.networks.graph import Graph, Node
from dse.evaluators.networks.operators import elementwise as ops
from dse.evaluators.networks.operators.casting import Conversion
from dse.evaluators.networks.operators.moving import Gather, Reshape, Slice
from dse.evaluators.networks.operators.products import Conv, Dense, MatMul
from dse.evaluators.networks.operators.statistics import BatchNorm
from dse.evaluators.networks.refusals import Refused, refuse_nodes, uncosted_nodes

_ALWAYS_FUSED = (
    ops.Relu,
    ops.Clip,
    ops.LeakyRelu,
    ops.Elu,
    ops.Sigmoid,
    ops.Tanh,
    ops.Softplus,
    ops.Mish,
    ops.HardSwish,
)
_LAUNCHES_NOTHING = (*_ALWAYS_FUSED, BatchNorm, Conversion, Reshape)


@dataclass(frozen=True)
class Layer:
    """A convolution, which a dense layer is too. Without filters, a kernel that only moves values."""

    reads: int
    writes: int
    filters: int = 0
    channels: int = 0
    groups: int = 1
    window: tuple[int, int] = (1, 1)
    stride: int = 1
    output: tuple[int, int] = (1, 1)

    @property
    def weights(self) -> int:
        return self.filters * self.channels // self.groups * math.prod(self.window)

    @property
    def multiply_adds(self) -> int:
        return self.weights * math.prod(self.output)


@dataclass(frozen=True)
class Workload:
    layers: tuple[Layer, ...]
    batch: int = 1
    half: bool = False
    """FP16 on tensor cores, not FP32."""

    weight_bytes: int = 4

    @cached_property
    def key(self) -> str:
        """Finds it in a profile. It covers the names of both classes and their fields, so renaming one orphans every
        profile that has been measured."""
        return value_digest(self)[:16]

    def __hash__(self) -> int:
        return hash(self.key)

    @cached_property
    def multiply_adds(self) -> int:
        return self.batch * sum(layer.multiply_adds for layer in self.layers)

    def traffic_bytes(self, layer: Layer) -> int:
        return self.batch * (layer.reads + layer.writes) * (2 if self.half else 4) + layer.weights * self.weight_bytes

    @cached_property
    def stored_bytes(self) -> int:
        return sum(layer.weights + layer.filters for layer in self.layers) * self.weight_bytes

    @cached_property
    def memory_mib(self) -> float:
        """The weights, and twice the activations of the largest layer, to leave room for skip connections."""
        largest = max(layer.reads + layer.writes for layer in self.layers) * self.batch * (2 if self.half else 4)
        return (self.stored_bytes + 2 * largest) / 2**20

    def as_run(self, batch: int, half: bool) -> "Workload":
        return replace(self, batch=batch, half=half, weight_bytes=2 if half else 4)


def workload_of(graph: Graph) -> Workload:
    """An operator that is not supported counts as a kernel that moves its operands, unless it may do more."""
    refuse_nodes(graph, "the GPU's latency model", uncosted_nodes(graph))
    nodes = [graph.nodes[index] for index in graph.layers]
    layers = tuple(_layer(graph, node) for node in nodes if not isinstance(node.operator, _LAUNCHES_NOTHING))
    if not any(layer.filters for layer in layers):
        raise Refused("the GPU's latency model needs a convolution or a dense layer")
    return Workload(layers)


def _layer(graph: Graph, node: Node) -> Layer:
    operator = node.operator
    operands = graph.operands_of(node)
    reads = sum(graph.nodes[operand].result.size for operand in node.operands if operand in graph.flowing)
    writes = node.result.size
    if isinstance(operator, Conv):
        filters, _, *taps = operands[1].shape
        columns = node.shape[-1]
        window = math.prod(taps[:-1]), taps[-1]
        shape = filters, operands[0].shape[1], operator.groups, window, operator.window.strides[-1]
        return Layer(reads, writes, *shape, (writes // filters // columns, columns))
    if isinstance(operator, Dense | MatMul):
        terms = operands[0].shape[-1]
        filters = (node.shape or (1,))[-1]
        fixed = [graph.nodes[operand] for operand in node.operands[:2] if operand not in graph.flowing]
        groups = math.prod(fixed[0].shape[:-2]) if fixed else 1  # a matrix of its own for each
        if fixed:
            filters = fixed[0].result.size // terms
        return Layer(reads, writes, filters, groups * terms, groups, output=(1, writes // filters))
    return Layer(writes if isinstance(operator, Slice | Gather) else reads, writes)
