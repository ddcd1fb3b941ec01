"""Quantise a network of floats to int8, from the ranges that its tensors take on real inputs.

The result spells each rounding out, as an ONNX file in the QDQ form does. Its inputs and outputs stay floats.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.cluster.hierarchy import DisjointSet

from dse.evaluators.codegen.tails import largest_unseen
from dse.evaluators.networks.builder import Builder
from dse.evaluators.networks.graph import Graph, Node
from dse.evaluators.networks.many_cases import evaluate_cases, run_cases
from dse.evaluators.networks.operators import elementwise as ops
from dse.evaluators.networks.operators.casting import Dequantise, Quantise
from dse.evaluators.networks.operators.products import Weighted
from dse.evaluators.networks.operators.statistics import Mean
from dse.evaluators.networks.operators.windows import AveragePool
from dse.evaluators.networks.tensors import Array, Quantisation

_RESCALING = (Mean, ops.Add, ops.Sub, ops.Mul, ops.Relu, ops.Clip, ops.LeakyRelu, ops.Elu)
_LEAST_SCALE = 2.0**-30
_LARGEST_BIAS = 2**28  # in steps


def quantise(graph: Graph, inputs: Sequence[Array]) -> Graph:
    """Each input is [case, *its shape]. Layers always become integer, and other nodes where their operands are."""
    graph = _with_activations_apart(graph)
    ranges = _ranges(graph, inputs)
    integer: set[int] = set()
    same_scale = DisjointSet(graph.flowing)
    for index in graph.layers:
        node = graph.nodes[index]
        keeps_scale = node.operator.selects or isinstance(node.operator, AveragePool)
        if isinstance(node.operator, Weighted):
            integer.add(index)
        elif integer.issuperset(node.operands) and (keeps_scale or isinstance(node.operator, _RESCALING)):
            integer.add(index)
            for operand in node.operands if keeps_scale else ():
                same_scale.merge(index, operand)
    grids: dict[int, Quantisation] = {}
    for group in same_scale.subsets():
        grids |= dict.fromkeys(group, _grid(min(ranges[i][0] for i in group), max(ranges[i][1] for i in group)))

    builder = Builder(graph)
    rounded: dict[int, int] = {}

    def on_grid(index: int) -> int:
        if index not in rounded:
            builder.name = graph.nodes[index].name
            steps = builder.add(Quantise(grids[index], "int8", halves_away=True), index, type="int8")
            rounded[index] = builder.add(Dequantise(grids[index]), steps, type="float32")
        return rounded[index]

    for index in graph.layers:
        node = graph.nodes[index]
        operands = [on_grid(operand) if operand in integer else operand for operand in node.operands]
        if isinstance(node.operator, Weighted):
            operands[:2] = on_grid(node.operands[0]), _weights(builder, node, grids[node.operands[0]].scale)
        builder.change(index, operands=tuple(operands))
    return builder.finish({name: on_grid(i) if i in integer else i for name, i in graph.outputs.items()})


def _with_activations_apart(graph: Graph) -> Graph:
    """Only a clip can be a part of an integer node."""
    builder = Builder(graph)
    for index, node in enumerate(graph.nodes):
        if node.activation and not isinstance(node.activation, ops.Relu | ops.Clip):
            sums = builder.append(replace(node, activation=None))
            builder.nodes[index] = replace(node, operator=node.activation, operands=(sums,), activation=None)
    return builder.finish(graph.outputs)


def _ranges(graph: Graph, inputs: Sequence[Array]) -> dict[int, tuple[float, float]]:
    """With room for unseen inputs, since a value that saturates is far worse than a coarser step. Each includes 0,
    which padding needs."""
    extremes: dict[int, list[Array]] = {}

    def seen(index: int, values: Array) -> Array:
        real = np.nan_to_num(values.astype(np.float32), nan=0, posinf=0, neginf=0).reshape(len(values), -1)
        extremes.setdefault(index, []).append(np.column_stack([-real.min(axis=1), real.max(axis=1)]).clip(min=0))
        return values

    given = list(map(seen, graph.inputs, inputs))
    run_cases(graph, given, lambda i, arrays: seen(i, evaluate_cases(graph, graph.nodes[i], arrays, np.float32)))
    reaches = {index: largest_unseen(np.concatenate(parts)).tolist() for index, parts in extremes.items()}
    return {index: (-below, above) for index, (below, above) in reaches.items()}


def _grid(low: float, high: float) -> Quantisation:
    """With one step to spare, since the zero point is rounded."""
    scale = float(np.float32(max((high - low) / 254, _LEAST_SCALE)))
    return Quantisation((scale,), (int(np.ceil(-low / scale)) - 128,))


def _weights(builder: Builder, layer: Node, input_scale: float) -> int:
    """Symmetric, with a scale for each filter, which is coarse enough for its bias to fit."""
    weight, *bias = (builder.weights[operand].astype(np.float32) for operand in layer.operands[1:])
    scales = np.maximum(np.abs(weight).reshape(len(weight), -1).max(axis=1) / 127, np.float32(_LEAST_SCALE))
    if bias:
        scales = np.maximum(scales, np.abs(bias[0]) / np.float32(input_scale * _LARGEST_BIAS))
    quantisation = Quantisation(tuple(scales.tolist()), (0,) * len(scales))
    steps = np.rint(weight / quantisation.spread(weight.ndim)[0]).astype(np.int8)
    return builder.add(Dequantise(quantisation), builder.constant(steps), type="float32")
