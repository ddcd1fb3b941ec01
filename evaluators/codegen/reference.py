"""The plain loops that define each arithmetic. Every tiling must give their bits.

They run the simplified graph on many cases at once, and know nothing of a kernel's steps, memory or tiles.
"""

import math
from collections.abc import Sequence
from itertools import product
from typing import Any

import numpy as np
from numba import types
from numba.extending import intrinsic

from dse.core.arrays import Floats
from dse.core.jit import njit
from dse.evaluators.codegen.choices import Arithmetic
from dse.evaluators.codegen.float_functions import activate, apply, larger, smaller
from dse.evaluators.codegen.numpy_maths import NumpyMaths
from dse.evaluators.codegen.simplify import is_dense
from dse.evaluators.codegen.storage import Stored, by_term, flushed, store
from dse.evaluators.networks.graph import Graph, Node
from dse.evaluators.networks.many_cases import aligned, evaluate_cases, run_cases
from dse.evaluators.networks.operators.casting import Dequantise, Quantise
from dse.evaluators.networks.operators.elementwise import Elementwise
from dse.evaluators.networks.operators.products import Conv, Weighted
from dse.evaluators.networks.operators.statistics import Largest, Mean, Reduction, Smallest
from dse.evaluators.networks.operators.windows import AveragePool, MaxPool, Pool, Window
from dse.evaluators.networks.tensors import Array

_MATHS = NumpyMaths()


class PlainLoops:
    def __init__(self, graph: Graph, arithmetic: Arithmetic) -> None:
        """`graph` has been simplified."""
        self._graph = graph
        self._arithmetic = arithmetic
        self._stored: dict[int, Stored] = {}
        self._met_nan = np.zeros(0, bool)
        for node in graph.nodes:
            if isinstance(node.operator, Weighted) and node.result.is_float:
                weight = node.operands[1]
                self._stored[weight] = store(by_term(graph.weights[weight]), arithmetic.storage)

    def run(self, inputs: Sequence[Array]) -> list[Array]:
        """Each input and output is [case, *its shape]."""
        with np.errstate(all="ignore"):
            outputs = run_cases(self._graph, [_as_held(x) for x in inputs], self._evaluate)
        tensors = [self._graph.nodes[index].result for index in self._graph.outputs.values()]
        return [
            x.astype(np.float64) if t.type == "float64" else _as_held(x) for x, t in zip(outputs, tensors, strict=True)
        ]

    def _evaluate(self, index: int, arrays: list[Array]) -> Array:
        node = self._graph.nodes[index]
        operator = node.operator
        if index == self._graph.layers[0]:
            self._met_nan = np.zeros(max(map(len, arrays)), bool)
        if isinstance(operator, Weighted) and node.result.is_float:
            return self._layer(node, arrays[0])
        arrays = [
            x if operand in self._graph.flowing else _as_held(x)
            for x, operand in zip(arrays, node.operands, strict=True)
        ]
        if isinstance(operator, Quantise):
            self._met_nan = self._met_nan | np.isnan(arrays[0]).reshape(len(arrays[0]), -1).any(axis=1)
            arrays = [np.where(np.isnan(arrays[0]), np.float32(np.inf), arrays[0])]
        if node.result.is_float and isinstance(operator, Elementwise):
            return apply(_MATHS, operator, node.activation, *aligned(arrays))
        if node.result.is_float and isinstance(operator, Pool | Reduction):
            return activate(_MATHS, node.activation, _reduce(operator, arrays[0]))
        result = evaluate_cases(self._graph, node, arrays, np.float32)
        if isinstance(operator, Dequantise):
            return np.where(self._met_nan.reshape(-1, *[1] * len(node.shape)), np.float32(np.nan), flushed(result))
        return activate(_MATHS, node.activation, result) if node.result.is_float else result

    def _layer(self, node: Node, x: Array) -> Array:
        graph = self._graph
        stored = self._stored[node.operands[1]]
        filters, terms = stored.values.shape
        operator = node.operator
        window, groups = (operator.window, operator.groups) if isinstance(operator, Conv) else (Window.even(1, 1), 1)
        if isinstance(operator, Conv):
            images = np.moveaxis(x.reshape(-1, *x.shape[2:]), 1, -1)
            places = node.shape[2:]
        else:
            images, places = x.reshape(-1, 1, terms), (1,)
        if len(places) == 1:
            images, places, window = images[:, None], (1, *places), window.as_one_row()
        sums = self._arithmetic.sums_for(terms) if is_dense(graph, node) else 1
        weights = np.ascontiguousarray(stored.values.reshape(groups, -1, terms).transpose(0, 2, 1))
        numbers = np.array([window.sizes, window.strides, window.dilations, window.pads_before, places])
        y = _sums(np.ascontiguousarray(images), weights, numbers, sums, self._arithmetic.fused)
        if stored.scale is not None:
            y = y * stored.scale
        bias = graph.weights[node.operands[2]] if node.operands[2:] else np.zeros(filters)
        y = activate(_MATHS, node.activation, y + flushed(bias))
        return (np.moveaxis(y, -1, 1) if isinstance(operator, Conv) else y).reshape(len(x), *node.shape)


def _as_held(values: Array) -> Array:
    return flushed(values) if values.dtype.kind == "f" else values


def _reduce(operator: Pool | Reduction, x: Array) -> Array:
    """One tap after another, by row and then column."""
    if isinstance(operator, MaxPool | Largest):
        neutral, combine = -math.inf, lambda a, b: larger(_MATHS, a, b)
    elif isinstance(operator, Smallest):
        neutral, combine = math.inf, lambda a, b: smaller(_MATHS, a, b)
    else:
        neutral, combine = 0.0, np.add
    total: Any = np.float32(neutral)
    if isinstance(operator, Reduction):
        axes = [axis + 1 for axis in operator.axes]
        taps = np.moveaxis(x, axes, range(len(axes)))
        for tap in np.ndindex(taps.shape[: len(axes)]):
            total = combine(total, taps[tap])
        total = np.expand_dims(total, axes)
        return total * np.float32(total.size / x.size) if isinstance(operator, Mean) else total
    window = operator.window
    images = x.reshape(-1, *x.shape[2:])
    padded = window.padded(images, neutral)
    places = window.places(images.shape)
    for tap in product(*map(range, window.sizes)):
        each = zip(tap, window.dilations, window.strides, places, strict=True)
        under = [slice(t * d, t * d + (n - 1) * s + 1, s) for t, d, s, n in each]
        total = combine(total, padded[(slice(None), slice(None), *under)])
    if isinstance(operator, AveragePool):
        total = total * (1 / window.reduce(np.add, np.ones((1, 1, *images.shape[2:])), 0)).astype(np.float32)
    return total.reshape(*x.shape[:2], *total.shape[1:])


@njit(cache=True)
def _sums(x: Floats, weights: Floats, numbers: Any, sums: int, fused: bool) -> Floats:
    """[image, row, column, filter] from weights as [group, term, filter]. Taps on padding are left out.

    Term i goes to partial sum i mod `sums`. Then the upper half of the sums is added to the lower, repeatedly.
    """
    sizes, strides, dilations, pads, places = numbers
    groups, _, filters = weights.shape
    depth = x.shape[3] // groups
    y = np.empty((len(x), places[0], places[1], groups * filters), np.float32)
    partial = np.empty((sums, filters), np.float32)
    for image, row, column, group in np.ndindex(len(x), places[0], places[1], groups):
        partial[:] = 0
        for down, across in np.ndindex(sizes[0], sizes[1]):
            top = row * strides[0] + down * dilations[0] - pads[0]
            left = column * strides[1] + across * dilations[1] - pads[1]
            if not (0 <= top < x.shape[1] and 0 <= left < x.shape[2]):
                continue
            for channel in range(depth):
                term = (down * sizes[1] + across) * depth + channel
                value = x[image, top, left, group * depth + channel]
                own = term & (sums - 1)
                for f in range(filters):
                    w = weights[group, term, f]
                    partial[own, f] = _fma(w, value, partial[own, f]) if fused else w * value + partial[own, f]
        half = sums // 2
        while half:
            for s, f in np.ndindex(half, filters):
                partial[s, f] += partial[s + half, f]
            half //= 2
        for f in range(filters):
            y[image, row, column, group * filters + f] = partial[0, f]
    return y


@intrinsic
def _fma(_: Any, a: Any, b: Any, c: Any) -> Any:
    single = types.float32
    return single(single, single, single), lambda context, builder, signature, args: builder.fma(*args)
