"""Make a graph, or change one. Shapes are worked out as nodes are added, and constants are folded."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from dse.core.errors import InputError
from dse.evaluators.networks import limits
from dse.evaluators.networks.graph import Graph, Label, Node
from dse.evaluators.networks.interpreter import evaluate, works_in_integers
from dse.evaluators.networks.operators.base import Constant, Input, Opaque, Operator, Unsupported
from dse.evaluators.networks.operators.casting import Dequantise
from dse.evaluators.networks.operators.elementwise import Activation
from dse.evaluators.networks.operators.moving import Reshape, Slice, Transpose
from dse.evaluators.networks.tensors import TYPES, Array, Quantisation, Shape, Tensor


class Builder:
    """Each method that adds a node returns its index. A pass may also put one node in the place of another."""

    def __init__(self, graph: Graph | None = None) -> None:
        self.nodes = list(graph.nodes) if graph else []
        self.weights = dict(graph.weights) if graph else {}
        self.name = ""
        """Given to the nodes that are added next."""

        self._folded_bytes = 0
        self._transposed: dict[tuple[int, Shape], int] = {}

    def shape(self, index: int) -> Shape:
        return self.nodes[index].shape

    def is_fixed(self, index: int) -> bool:
        """A constant, or a dequantised one."""
        node = self.nodes[index]
        return index in self.weights or (isinstance(node.operator, Dequantise) and node.operands[0] in self.weights)

    def input(self, name: str, tensor: Tensor) -> int:
        if tensor.type not in TYPES or min(tensor.shape, default=1) < 1:
            raise InputError(f"the input {name!r} should be a tensor of ordinary numbers, but is {tensor}")
        return self.append(Node(Input(), (), tensor, name=name))

    def constant(self, values: Any, quantisation: Quantisation | None = None) -> int:
        array = np.asarray(values)
        index = self.placeholder(Tensor(array.shape, array.dtype.name, quantisation))
        self.weights[index] = array
        return index

    def placeholder(self, tensor: Tensor) -> int:
        """A constant whose values are not known."""
        return self.append(Node(Constant(), (), tensor))

    def add(
        self,
        operator: Operator,
        *operands: int,
        activation: Activation | None = None,
        type: str = "",
        quantisation: Quantisation | None = None,
    ) -> int:
        """The result has the first operand's type, unless one is given with its quantisation."""
        tensors = [self.nodes[operand].result for operand in operands]
        shape = tuple(map(int, operator.shape(*(tensor.shape for tensor in tensors))))
        result = Tensor(shape, type, quantisation) if type else replace(tensors[0], shape=shape)
        node = Node(operator, operands, result, activation, self.name)
        _require_meaning(node, tensors)
        limits.require_tensor_fits(shape)
        work = operator.multiply_adds(shape, *(tensor.shape for tensor in tensors))
        limits.require_within(work, limits.MAX_MULTIPLY_ADDS, "multiply-adds")
        # Quantised weights keep their integers.
        if all(operand in self.weights for operand in operands) and not isinstance(operator, Dequantise):
            if not isinstance(operator, Reshape | Transpose):
                self.reserve_folded(result.bytes)
            return self.constant(evaluate(node, tensors, [self.weights[i] for i in operands]), result.quantisation)
        if not result.size:
            raise Unsupported("its result is empty")
        return self.append(node)

    def reshape(self, index: int, lengths: Sequence[int]) -> int:
        """One length may be -1, for all that is left."""
        known = math.prod(length for length in lengths if length != -1)
        rest = self.nodes[index].result.size // max(known, 1)
        shape = tuple(rest if length == -1 else int(length) for length in lengths)
        return index if shape == self.shape(index) else self.add(Reshape(shape), index)

    def transpose(self, index: int, *axes: int) -> int:
        """Weights that several layers share stay shared."""
        if not self.is_fixed(index):
            return self.add(Transpose(axes), index)
        if (index, axes) not in self._transposed:
            self._transposed[index, axes] = self._transpose_weights(index, axes)
            self._transposed[self._transposed[index, axes], tuple(np.argsort(axes).tolist())] = index
        return self._transposed[index, axes]

    def _transpose_weights(self, index: int, axes: Shape) -> int:
        """Quantised ones stay integers, with their scales along the same filters."""
        node = self.nodes[index]
        new_places = tuple(np.argsort(axes).tolist())
        if isinstance(node.operator, Dequantise):
            integers = self.transpose(node.operands[0], *axes)
            return self.add(node.operator.reordered(new_places), integers, type=node.result.type)
        if node.result.quantisation:
            return self.constant(self.weights[index].transpose(axes), node.result.quantisation.reordered(new_places))
        return self.add(Transpose(axes), index)

    def slice(self, index: int, axis: int, chosen: range) -> int:
        if chosen == range(self.shape(index)[axis]):
            return index
        return self.add(Slice(axis, chosen.start, len(chosen), chosen.step), index)

    def opaque(self, operator: Opaque, operands: Sequence[int], result: Tensor) -> int:
        return self.append(Node(operator, tuple(operands), result, name=self.name))

    def append(self, node: Node) -> int:
        limits.require_tensor_fits(node.shape)
        self.nodes.append(node)
        return len(self.nodes) - 1

    def change(self, index: int, **fields: Any) -> None:
        self.nodes[index] = replace(self.nodes[index], **fields)

    def label(self, index: int, label: Label | None) -> None:
        """A node keeps its first label."""
        if self.nodes[index].operands and not self.nodes[index].label:
            self.change(index, label=label)

    def reserve_folded(self, size_bytes: int) -> None:
        self._folded_bytes += size_bytes
        limits.require_within(self._folded_bytes, limits.MAX_FOLDED_BYTES, "bytes of computed constants")

    def finish(self, outputs: Mapping[str, int]) -> Graph:
        """With the inputs, and only those other nodes that an output needs. Nodes keep their order where they can."""
        needed = {index for index, node in enumerate(self.nodes) if isinstance(node.operator, Input)}
        places = {index: place for place, index in enumerate(sorted(needed))}
        waiting = list(outputs.values())
        while waiting:
            if (index := waiting.pop()) not in needed:
                needed.add(index)
                waiting += self.nodes[index].operands
        waiting = sorted(needed, reverse=True)
        while waiting:
            unplaced = [operand for operand in self.nodes[waiting[-1]].operands if operand not in places]
            if unplaced:
                waiting += reversed(unplaced)
            else:
                places.setdefault(waiting.pop(), len(places))
        nodes = [replace(self.nodes[i], operands=tuple(places[o] for o in self.nodes[i].operands)) for i in places]
        weights: dict[int, Array] = {place: self.weights[i] for i, place in places.items() if i in self.weights}
        return Graph(tuple(nodes), {name: places[index] for name, index in outputs.items()}, weights)


def _require_meaning(node: Node, operands: Sequence[Tensor]) -> None:
    for tensor in (*operands, node.result):
        if tensor.type not in TYPES:
            raise Unsupported(f"on the type {tensor.type}")
    if not works_in_integers(node):
        return
    if not node.operator.has_integer_form:
        raise Unsupported("on quantised tensors")
    if node.operator.selects and any(tensor.quantisation != node.result.quantisation for tensor in operands):
        raise Unsupported("between tensors of different scales")
