"""Make one integer node of an operator whose operands are all dequantised and whose result is quantised.

It then computes as TFLite Micro does, which may differ from the floats by one step.
"""

from dataclasses import replace

import numpy as np

from dse.evaluators.networks.builder import Builder
from dse.evaluators.networks.graph import Graph, Node
from dse.evaluators.networks.operators import elementwise as ops
from dse.evaluators.networks.operators.casting import Dequantise, Quantise
from dse.evaluators.networks.operators.moving import Pad, Reshape
from dse.evaluators.networks.operators.products import Weighted
from dse.evaluators.networks.operators.statistics import Mean
from dse.evaluators.networks.operators.windows import AveragePool
from dse.evaluators.networks.tensors import Quantisation, Tensor

_BYTES = ("int8", "uint8")
_AT_ANY_SCALES = (Weighted, Mean, ops.Add, ops.Sub, ops.Mul, ops.Relu, ops.Clip, ops.LeakyRelu, ops.Elu)


def fuse_quantisation(graph: Graph) -> tuple[Graph, list[str]]:
    builder = Builder(graph)
    fused = []
    for index, node in enumerate(graph.nodes):
        quantise = node.operator
        if not isinstance(quantise, Quantise) or quantise.type not in _BYTES or len(quantise.quantisation.scales) > 1:
            continue
        result = replace(node.result, quantisation=quantise.quantisation)
        real = graph.nodes[node.operands[0]]
        if integer := _in_integers(builder, graph, real, result):
            inner = builder.append(replace(integer, label=None, merged=real.merged + node.names))
            builder.nodes[index] = replace(node, operator=Reshape(node.shape), operands=(inner,))
            fused.append(node.name)
    return (builder.finish(graph.outputs), fused) if fused else (graph, [])


def _in_integers(builder: Builder, graph: Graph, real: Node, result: Tensor) -> Node | None:
    operator = real.operator
    if not isinstance(real.activation, ops.Relu | ops.Clip | None) or not real.operands:
        return None
    flowing = real.operands[:1] if isinstance(operator, Weighted) else real.operands
    operands = [_integers_of(builder, operand) for operand in flowing]
    if None in operands:
        return None
    found = [operand for operand in operands if operand is not None]
    tensors = [builder.nodes[operand].result for operand in found]
    if not isinstance(operator, _AT_ANY_SCALES):
        same_scale = all((t.type, t.quantisation) == (result.type, result.quantisation) for t in tensors)
        if not same_scale or not (operator.selects or isinstance(operator, AveragePool)):
            return None
    if isinstance(operator, Pad):
        if operator.value or not result.quantisation:
            return None
        operator = replace(operator, value=result.quantisation.zero)
    if isinstance(operator, Weighted):
        numbers = _numbers(builder, graph, real, tensors[0])
        if not numbers:
            return None
        found += numbers
    return replace(real, operator=operator, operands=tuple(found), result=result)


def _integers_of(builder: Builder, index: int) -> int | None:
    """The bytes that a node dequantises, as a tensor that carries their scale."""
    node = builder.nodes[index]
    if not isinstance(node.operator, Dequantise) or len(node.operator.quantisation.scales) > 1:
        return None
    source = node.operands[0]
    tensor = replace(builder.nodes[source].result, quantisation=node.operator.quantisation)
    if tensor.type not in _BYTES:
        return None
    if source in builder.weights:
        return builder.constant(builder.weights[source], tensor.quantisation)
    return builder.append(Node(Reshape(node.shape), (source,), tensor, name=node.name))


def _numbers(builder: Builder, graph: Graph, layer: Node, x: Tensor) -> list[int]:
    """Its weights as symmetric int8, and its bias at the scale of its sums. Empty if they are not such."""
    weight, *bias = graph.operands_of(layer)[1:]
    if not isinstance(weight.operator, Dequantise) or not all(map(builder.is_fixed, layer.operands[1:])):
        return []
    given = weight.operator.quantisation
    stored = graph.weights[weight.operands[0]]
    steps = stored - given.spread(stored.ndim)[1]
    if given.axis or not -128 <= steps.min() <= steps.max() <= 127 or not x.quantisation:
        return []
    numbers = [builder.constant(steps.astype(np.int8), Quantisation(given.scales, (0,) * len(given.scales)))]
    if bias:
        if isinstance(bias[0].operator, Dequantise):
            scales, zeros = bias[0].operator.quantisation.spread(1)
            real = (graph.weights[bias[0].operands[0]] - zeros) * scales.astype(np.float64)
        else:
            real = graph.weights[layer.operands[2]]
        sums = np.rint(real / (x.quantisation.scale * np.array(given.scales)))
        if np.abs(sums).max() >= 2**29:
            return []
        numbers.append(builder.constant(sums.astype(np.int32)))
    return numbers
