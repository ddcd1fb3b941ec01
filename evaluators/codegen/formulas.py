"""The formula of each node that multiplies no weights."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import groupby, product
from typing import Any

import numpy as np

from dse.evaluators.codegen import float_functions as floats
from dse.evaluators.codegen import integer_functions as integers
from dse.evaluators.codegen.pools import Pools
from dse.evaluators.codegen.steps import Formula, Operand, Table, Taps
from dse.evaluators.codegen.views import View
from dse.evaluators.networks.graph import Node
from dse.evaluators.networks.operators.casting import Dequantise, Quantise
from dse.evaluators.networks.operators.statistics import Largest, Mean, Reduction, Smallest
from dse.evaluators.networks.operators.windows import AveragePool, MaxPool, Pool
from dse.evaluators.networks.tensors import Tensor


def function_of(node: Node, tensors: list[Tensor]) -> Callable[..., Any]:
    """Of an elementwise node in floats, or one of two quantised operands."""
    if node.result.is_float:
        return lambda m, *values: floats.apply(m, node.operator, node.activation, *values)
    return lambda m, *codes: integers.arithmetic(m, node, tensors, *codes)


def elementwise(node: Node, tensors: list[Tensor], operands: list[Operand], pools: Pools, may_be_nan: bool) -> Formula:
    """`may_be_nan` says whether an earlier node has quantised floats."""
    operator = node.operator
    if isinstance(operator, Quantise):
        return Formula(lambda m, a: integers.quantise(m, node, a), tuple(operands), whole_vectors=True)
    if isinstance(operator, Dequantise):
        return Formula(lambda m, code: integers.dequantise(m, operator, tensors[0], may_be_nan, code), tuple(operands))
    if node.result.is_float or len(operands) == 2:
        return Formula(function_of(node, tensors), tuple(operands))
    table = Table(pools.add(integers.table_of(node, tensors[0])))
    return Formula(lambda m, *given: m.call("look_up", *given), (table, *operands), scalar=True)


def activated(node: Node, operand: Operand) -> Operand:
    """For a node that only moves values."""
    if not node.activation:
        return operand
    if node.result.is_float:
        return Formula(lambda m, a: floats.activate(m, node.activation, a), (operand,))
    return Formula(lambda m, code: integers.clamp(m, node, code), (operand,))


def reduction(node: Node, source: Tensor, x: View) -> Formula:
    assert isinstance(node.operator, Reduction)
    loops = [(x.shape[axis], x.strides[axis]) for axis in node.operator.axes]
    for axis in node.operator.axes:
        x = x.sliced(axis, 0, 1)
    return _combined(node, source, x, loops)


def pool_regions(node: Node, source: Tensor, x: View, result: View) -> Iterator[tuple[View, Formula]]:
    """Each part of the result in which the same taps lie within the input."""
    assert isinstance(node.operator, Pool)
    window = node.operator.window
    stretches = []
    for axis, count in enumerate(node.shape[2:]):
        groups = groupby(range(count), partial(window.taps_within, axis, length=x.shape[axis + 2]))
        stretches.append([(taps, list(places)) for taps, places in groups])
    for region in product(*stretches):
        part, first_taps, loops = result, x, []
        for axis, (taps, places) in enumerate(region):
            stride, dilation = window.strides[axis], window.dilations[axis]
            first = places[0] * stride - window.pads_before[axis] + taps.start * dilation
            loops.append((len(taps), dilation * x.strides[axis + 2]))
            part = part.sliced(axis + 2, places[0], len(places))
            first_taps = first_taps.sliced(axis + 2, first, len(places), stride)
        yield part, _combined(node, source, first_taps, loops)


def _combined(node: Node, source: Tensor, x: View, loops: Sequence[tuple[int, int]]) -> Formula:
    operator = node.operator
    count = math.prod(length for length, _ in loops)
    start, combine = _float_rule(node) if node.result.is_float else _integer_rule(node)
    taps = Taps(x, tuple(loop for loop in loops if loop[0] != 1), start, combine)

    def finish(m: floats.Maths, total: Any) -> Any:
        if node.result.is_float:
            scaled = total * float(np.float32(1 / count)) if isinstance(operator, Mean | AveragePool) else total
            return floats.activate(m, node.activation, scaled)
        if isinstance(operator, Mean):
            return integers.mean(m, node, source, count, total)
        if isinstance(operator, AveragePool):
            return integers.pool_average(m, node, count, total)
        return integers.clamp(m, node, total) if node.activation else total

    return Formula(finish, (taps,))


def _float_rule(node: Node) -> tuple[Callable[..., Any], Callable[..., Any]]:
    if isinstance(node.operator, MaxPool | Largest):
        return lambda m: floats.infinity(m) * -1.0, floats.larger
    if isinstance(node.operator, Smallest):
        return floats.infinity, floats.smaller
    return lambda m: m.call("splat", 0.0), lambda _, a, b: a + b


def _integer_rule(node: Node) -> tuple[Callable[..., Any], Callable[..., Any]]:
    neutral, primitive = 0, "iadd"
    if isinstance(node.operator, MaxPool | Largest):
        primitive = "imax"
    elif isinstance(node.operator, Smallest):
        neutral, primitive = 255, "imin"
    return lambda m: m.call("isplat", neutral), lambda m, a, b: m.call(primitive, a, b)
