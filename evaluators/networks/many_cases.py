"""Run a graph on many cases at once. Each array has a leading axis for them, which for a constant has length 1."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from dse.evaluators.networks.graph import Graph, Node
from dse.evaluators.networks.interpreter import evaluate
from dse.evaluators.networks.operators.casting import Cast, Conversion
from dse.evaluators.networks.operators.elementwise import Elementwise
from dse.evaluators.networks.operators.moving import Reshape, Transpose
from dse.evaluators.networks.operators.products import Conv, Dense
from dse.evaluators.networks.operators.statistics import Reduction, Softmax
from dse.evaluators.networks.operators.windows import Pool
from dse.evaluators.networks.tensors import Array

_HELD_VALUES = 4_000_000  # of the largest tensor, over the cases that run together


def run_cases(graph: Graph, inputs: Sequence[Array], evaluate_node: Callable[[int, list[Array]], Array]) -> list[Array]:
    """`evaluate_node` takes a layer's index and its operands."""
    count = len(inputs[0])
    together = max(_HELD_VALUES // max(graph.nodes[index].result.size for index in graph.flowing), 1)
    fixed = _fixed_values(graph)
    parts = []
    for first in range(0, count, together):
        values = fixed | {index: x[first : first + together] for index, x in zip(graph.inputs, inputs, strict=True)}
        cases = len(values[graph.inputs[0]])
        for index in graph.layers:
            operands = graph.nodes[index].operands
            values[index] = evaluate_node(index, [values[operand] for operand in operands])
            for operand in set(operands):
                if graph.last_uses[operand] == index:
                    del values[operand]
        parts.append([np.broadcast_to(values[i], (cases, *graph.nodes[i].shape)) for i in graph.outputs.values()])
    return [np.concatenate(each) for each in zip(*parts, strict=True)]


def run_exactly(graph: Graph, inputs: Sequence[Array]) -> list[Array]:
    """With every float in double precision."""
    wide = [x.astype(np.float64) if x.dtype.kind == "f" else x for x in inputs]
    return run_cases(graph, wide, lambda index, arrays: evaluate_cases(graph, graph.nodes[index], arrays, np.float64))


def evaluate_cases(graph: Graph, node: Node, arrays: Sequence[Array], floats: Any) -> Array:
    """A result in floats has the type `floats`."""
    operator = node.operator
    tensors = [operand.result for operand in graph.operands_of(node)]
    count = max(map(len, arrays))
    if node.result.is_float:
        node = replace(node, result=replace(node.result, type=np.dtype(floats).name))
    one_scale = isinstance(operator, Conversion) and len(operator.quantisation.scales) == 1
    if isinstance(operator, Elementwise | Cast) or one_scale:
        return evaluate(node, tensors, aligned(arrays))
    x, *others = arrays
    if isinstance(operator, Reshape):
        return x.reshape(count, *node.shape)
    if isinstance(operator, Transpose):
        return x.transpose(0, *(axis + 1 for axis in operator.axes))
    if isinstance(operator, Reduction | Softmax):
        one_further = operator.reordered(tuple(range(1, x.ndim)))
        return evaluate(replace(node, operator=one_further), tensors, arrays)
    if isinstance(operator, Conv | Dense | Pool) and all(len(other) == 1 for other in others):
        merged = x if isinstance(operator, Dense) else x.reshape(-1, *x.shape[2:])
        return evaluate(node, tensors, [merged, *(other[0] for other in others)]).reshape(count, *node.shape)
    return np.array([evaluate(node, tensors, [a[case % len(a)] for a in arrays]) for case in range(count)])


def aligned(arrays: Sequence[Array]) -> list[Array]:
    """So that they broadcast behind the axis of the cases."""
    rank = max(x.ndim for x in arrays)
    return [x.reshape(len(x), *[1] * (rank - x.ndim), *x.shape[1:]) for x in arrays]


def _fixed_values(graph: Graph) -> dict[int, Array]:
    values = dict(graph.weights)
    for index, node in enumerate(graph.nodes):
        if index not in values and index not in graph.flowing:
            tensors = [operand.result for operand in graph.operands_of(node)]
            values[index] = evaluate(node, tensors, [values[operand] for operand in node.operands])
    return {index: x[None] for index, x in values.items()}
