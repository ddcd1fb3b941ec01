"""Run a graph in NumPy. This is what a graph means, and what every back end is held to."""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from dse.evaluators.networks.graph import Graph, Node
from dse.evaluators.networks.operators.casting import Conversion
from dse.evaluators.networks.operators.elementwise import Clip, Relu, clip_steps
from dse.evaluators.networks.tensors import Array, Quantisation, Quantised, Tensor

Observer: TypeAlias = Callable[[int, Array], Array]
"""Sees each node's result, and returns what the later nodes get in its place."""

_UNSCALED = Quantisation((1.0,), (0,))


def run(graph: Graph, inputs: Sequence[Array], observer: Observer | None = None) -> list[Array]:
    """The outputs, with each result rounded to its own type."""
    given = {i: np.asarray(x, graph.nodes[i].result.type) for i, x in zip(graph.inputs, inputs, strict=True)}
    values = {**graph.weights, **given}
    for index, node in enumerate(graph.nodes):
        if index not in values:
            tensors = [operand.result for operand in graph.operands_of(node)]
            values[index] = evaluate(node, tensors, [values[operand] for operand in node.operands])
        if observer:
            values[index] = observer(index, values[index])
        for operand in set(node.operands):
            if graph.last_uses[operand] == index:
                del values[operand]
    return [values[index] for index in graph.outputs.values()]


def evaluate(node: Node, operands: Sequence[Tensor], arrays: Sequence[Array]) -> Array:
    with np.errstate(all="ignore"):
        if works_in_integers(node):
            return _in_integers(node, operands, arrays).astype(node.result.type)
        result = node.operator.compute(*(x.astype(np.float32) if x.dtype == np.float16 else x for x in arrays))
        if node.activation:
            result = node.activation.compute(result)
        return np.asarray(result).astype(node.result.type, copy=False)


def works_in_integers(node: Node) -> bool:
    return node.result.quantisation is not None and not isinstance(node.operator, Conversion)


def _in_integers(node: Node, operands: Sequence[Tensor], arrays: Sequence[Array]) -> Any:
    result = node.result.quantisation
    assert result
    integers = [x.astype(np.int64) for x in arrays]
    if node.operator.selects:
        steps = node.operator.compute(*integers) - result.zero
    else:
        quantised = [Quantised(x, t.quantisation or _UNSCALED) for x, t in zip(integers, operands, strict=True)]
        steps = node.operator.compute_integers(result, *quantised)
    if isinstance(node.activation, Relu | Clip):
        steps = clip_steps(steps, node.activation, result)
    bounds = np.iinfo(node.result.type)
    return np.asarray(np.clip(steps + result.zero, bounds.min, bounds.max))
