"""Fold batch normalisation, and arithmetic with constants, into the weights of a neighbouring layer.

A network's own scaling of its inputs stays: folded, it could cancel in single precision.
"""

from dataclasses import dataclass, replace

import numpy as np

from dse.evaluators.networks.builder import Builder
from dse.evaluators.networks.graph import Graph, Node
from dse.evaluators.networks.operators.elementwise import Add, Div, Mul, Sub
from dse.evaluators.networks.operators.moving import Reshape, Transpose
from dse.evaluators.networks.operators.products import Conv, Dense, Weighted
from dse.evaluators.networks.operators.statistics import BatchNorm
from dse.evaluators.networks.operators.windows import MaxPool
from dse.evaluators.networks.tensors import Array

_PASSED_THROUGH = (Reshape, Transpose, MaxPool)
_LONGEST_PATH = 16


@dataclass(frozen=True)
class Affine:
    """x gain + offset, where x is the node `source`. Both broadcast to its shape."""

    source: int
    gain: Array
    offset: Array


def affine_of(graph: Graph | Builder, node: Node) -> Affine | None:
    """What the node's operator does, if it is affine in one operand and its others are constants."""
    if not isinstance(node.operator, BatchNorm | Add | Sub | Mul | Div):
        return None
    variable = [operand for operand in node.operands if operand not in graph.weights]
    if len(variable) != 1 or not node.result.is_float or graph.nodes[variable[0]].shape != node.shape:
        return None
    comes_first = node.operands[0] == variable[0]
    one, zero = np.ones(()), np.zeros(())
    with np.errstate(all="ignore"):
        constants = [graph.weights[operand].astype(np.float64) for operand in node.operands if operand in graph.weights]
        match node.operator:
            case BatchNorm() as normalisation if comes_first:
                gain, offset = normalisation.as_affine(len(node.shape), *constants)
            case Add():
                gain, offset = one, constants[0]
            case Sub():
                gain, offset = (one, -constants[0]) if comes_first else (-one, constants[0])
            case Mul():
                gain, offset = constants[0], zero
            case Div() if comes_first:
                gain, offset = 1 / constants[0], zero
            case _:
                return None
    if not (np.isfinite(gain).all() and np.isfinite(offset).all()):
        return None
    return Affine(variable[0], gain, offset)


def fold_scaling(graph: Graph) -> tuple[Graph, list[str]]:
    builder = Builder(graph)
    folded = []
    for index, node in enumerate(graph.nodes):
        affine = affine_of(builder, node)
        if affine and _fold_into_earlier(graph, builder, index, affine):
            folded.append(node.name)
    graph = builder.finish(graph.outputs)

    builder = Builder(graph)
    after_a_layer: set[int] = set()
    for index, node in enumerate(graph.nodes):
        if isinstance(node.operator, Weighted) or not after_a_layer.isdisjoint(node.operands):
            after_a_layer.add(index)
        while node.operands and node.operands[0] in after_a_layer and (gone := _absorb_before(graph, builder, index)):
            folded.append(gone.name)
    return builder.finish(graph.outputs), folded


def _fold_into_earlier(graph: Graph, builder: Builder, index: int, affine: Affine) -> bool:
    path = _path_back(graph, builder, affine.source)
    if not path:
        return False
    layer = builder.nodes[path[0]]
    node = builder.nodes[index]
    if not _has_plain_weights(builder, layer) or layer.activation or not _commutes(builder, path[1:], affine):
        return False
    assert isinstance(layer.operator, Weighted)
    weight, bias = _numbers(builder, layer)
    axis = layer.operator.filter_axis(len(layer.shape))
    filters = np.arange(len(weight)).reshape(-1, *[1] * (len(layer.shape) - axis - 1))
    filter_of = _carry(builder, path[1:], np.broadcast_to(filters, layer.shape))
    if filter_of is None:
        return False
    gain, offset = (_for_each(filter_of, values, len(weight)) for values in (affine.gain, affine.offset))
    if gain is None or offset is None:
        return False
    if (gain != 1).any():
        weight = weight * gain.reshape(-1, *[1] * (weight.ndim - 1))
    if not _set_numbers(graph, builder, path[0], weight, bias * gain + offset):
        return False
    for step in path:
        builder.change(step, label=None)
    builder.change(path[0], merged=layer.merged + node.names)
    builder.nodes[index] = replace(builder.nodes[path[-1]], label=node.label)
    if node.activation and len(path) > 1:  # a reshape or a pool takes none
        inner = builder.append(builder.nodes[path[-1]])
        builder.nodes[index] = replace(node, operator=node.activation, operands=(inner,), activation=None)
    elif node.activation:
        builder.change(index, activation=node.activation)
    return True


def _absorb_before(graph: Graph, builder: Builder, index: int) -> Node | None:
    """The scaling that the layer took in, if it did."""
    layer = builder.nodes[index]
    operator = layer.operator
    if not _has_plain_weights(builder, layer) or (isinstance(operator, Conv) and operator.window.is_padded):
        return None
    assert isinstance(operator, Weighted)
    path = _path_back(graph, builder, layer.operands[0])
    if not path:
        return None
    scaling = builder.nodes[path[0]]
    affine = affine_of(builder, scaling)
    if not affine or scaling.activation or not _commutes(builder, path[1:], affine):
        return None
    shape = builder.shape(layer.operands[0])
    axis = operator.filter_axis(len(shape))
    channel_of = np.broadcast_to(np.arange(shape[axis]).reshape(-1, *[1] * (len(shape) - axis - 1)), shape)
    gain, offset = (_carry(builder, path[1:], np.broadcast_to(v, scaling.shape)) for v in (affine.gain, affine.offset))
    if gain is None or offset is None:
        return None
    gain, offset = (_for_each(channel_of, values, shape[axis]) for values in (gain, offset))
    if gain is None or offset is None:
        return None
    weight, bias = _numbers(builder, layer)
    groups = 1 if isinstance(operator, Dense) else shape[axis] // weight.shape[1]
    grouped = weight.reshape(groups, len(weight) // groups, weight.shape[1], -1)
    gain, offset = gain.reshape(groups, 1, -1, 1), offset.reshape(groups, 1, -1, 1)
    bias = bias + (grouped * offset).sum(axis=(2, 3)).ravel()
    if not _set_numbers(graph, builder, index, (grouped * gain).reshape(weight.shape), bias):
        return None
    builder.change(index, merged=layer.merged + scaling.names)
    reader = path[1] if len(path) > 1 else index
    builder.change(reader, operands=(affine.source, *builder.nodes[reader].operands[1:]))
    for step in path:
        builder.change(step, label=None)
    return scaling


def _path_back(graph: Graph, builder: Builder, last: int) -> list[int]:
    """Some node, and the reshapes and pools from it to `last`. Empty if anything else reads one of them."""
    path = [last]
    while len(path) < _LONGEST_PATH:
        node = builder.nodes[path[-1]]
        if not isinstance(node.operator, _PASSED_THROUGH) or node.activation:
            break
        path.append(node.operands[0])
    return path[::-1] if all(graph.uses[step] == 1 for step in path) else []


def _commutes(builder: Builder, path: list[int], affine: Affine) -> bool:
    """A maximum lets only a rising function past."""
    return bool((affine.gain > 0).all()) or not any(isinstance(builder.nodes[i].operator, MaxPool) for i in path)


def _carry(builder: Builder, path: list[int], values: Array) -> Array | None:
    """Along with the tensor that they belong to. None if a pool's window holds different ones."""
    for step in path:
        operator = builder.nodes[step].operator
        carried = operator.compute(values)
        if isinstance(operator, MaxPool) and (carried != -operator.compute(-values)).any():
            return None
        values = carried
    return values


def _for_each(groups: Array, values: Array, count: int) -> Array | None:
    """The one value that each group's elements have. None if they differ."""
    groups, values = np.broadcast_arrays(groups, values)
    varying = tuple(slice(None if a or b else 1) for a, b in zip(groups.strides, values.strides, strict=True))
    groups, values = groups[varying], values[varying]
    result = np.zeros(count)
    result[groups] = values
    return result if (result[groups] == values).all() else None


def _has_plain_weights(builder: Builder, layer: Node) -> bool:
    constant = all(operand in builder.weights for operand in layer.operands[1:])
    return isinstance(layer.operator, Weighted) and layer.result.is_float and constant


def _numbers(builder: Builder, layer: Node) -> tuple[Array, Array]:
    weight, *bias = (builder.weights[operand] for operand in layer.operands[1:])
    return weight, bias[0] if bias else np.zeros(len(weight))


def _set_numbers(graph: Graph, builder: Builder, index: int, weight: Array, bias: Array) -> bool:
    """False if they would overflow the layer's type."""
    layer = builder.nodes[index]
    with np.errstate(over="ignore"):
        rounded = [values.astype(layer.result.type, copy=False) for values in (weight, bias)]
    if not all(np.isfinite(values).all() for values in rounded):
        return False
    x, stored = layer.operands[:2]
    if rounded[0] is not builder.weights[stored]:  # weights that stay as they are may be shared
        if stored >= len(graph.nodes):  # those of an earlier folding
            del builder.weights[stored]
        stored = builder.constant(rounded[0])
    builder.change(index, operands=(x, stored, builder.constant(rounded[1])))
    return True
