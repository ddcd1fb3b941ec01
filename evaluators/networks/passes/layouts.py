"""Keep each tensor's axes in the order in which it was made, so that transposes meet and cancel.

A network with its channels last, as from TFLite or Keras, then holds them first from its first layer to its last.
"""

from collections import Counter
from dataclasses import dataclass, replace

import numpy as np

from dse.evaluators.networks.builder import Builder
from dse.evaluators.networks.graph import Graph, Label, Node
from dse.evaluators.networks.operators.base import moved
from dse.evaluators.networks.operators.moving import Reshape, Transpose
from dse.evaluators.networks.operators.products import Dense
from dse.evaluators.networks.tensors import Shape


@dataclass(frozen=True)
class _Held:
    """A tensor of the old graph: the new graph's node `index`, transposed by `axes`."""

    index: int
    axes: Shape
    name: str = ""
    """Of the transpose that is put off."""


def choose_layouts(graph: Graph) -> tuple[Graph, list[str]]:
    before = _transposes(graph)
    if not before:
        return graph, []
    rewritten = _Rewriter(graph).finish()
    after = _transposes(rewritten)
    if len(after) >= len(before):
        return graph, []
    return rewritten, list((Counter(before) - Counter(after)).elements())


def _transposes(graph: Graph) -> list[str]:
    return [node.name for node in graph.nodes if isinstance(node.operator, Transpose)]


class _Rewriter:
    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._builder = Builder()
        self._held: list[_Held] = []
        self._made: dict[tuple[int, Shape], int] = {}
        for index, node in enumerate(graph.nodes):
            self._builder.name = node.name
            held = self._rewrite(node)
            self._held.append(held)
            if index in graph.weights:
                self._builder.weights[held.index] = graph.weights[index]
            if node.label:
                self._builder.label(held.index, Label(node.label.name, held.axes))

    def finish(self) -> Graph:
        outputs = {}
        for name, index in self._graph.outputs.items():
            self._builder.name = self._graph.nodes[index].name
            outputs[name] = self._in_order(self._held[index])
        return self._builder.finish(outputs)

    def _rewrite(self, node: Node) -> _Held:
        operands = [self._held[operand] for operand in node.operands]
        operator = node.operator
        if isinstance(operator, Transpose):
            return _Held(operands[0].index, tuple(operands[0].axes[axis] for axis in operator.axes), node.name)
        if isinstance(operator, Reshape):
            return self._reshaped(operands[0], node)
        if isinstance(operator, Dense) and (dense := self._dense_after_flattening(node)):
            return dense
        for held in operands:
            if not self._is_free(held, _plain(len(held.axes))) and (
                followed := self._follow(node, operands, held.axes)
            ):
                return replace(followed, name=held.name)
        return self._append(replace(node, operands=tuple(map(self._in_order, operands))), _plain(len(node.shape)))

    def _append(self, node: Node, axes: Shape) -> _Held:
        return _Held(self._builder.append(replace(node, label=None)), axes)

    def _follow(self, node: Node, operands: list[_Held], axes: Shape) -> _Held | None:
        """The node in the layout `axes`, if it has such a form and its operands come to that for nothing."""
        operator = node.operator.reordered(axes)
        if operator is None or len(axes) != len(node.shape):
            return None
        widened = [self._widened(held, len(axes)) for held in operands]
        if not all(held.index in self._builder.weights or self._is_free(held, axes) for held in widened):
            return None
        stored = tuple(self._stored(held, axes) for held in widened)
        result = replace(node.result, shape=moved(node.shape, axes))
        return self._append(replace(node, operator=operator, operands=stored, result=result), axes)

    def _widened(self, held: _Held, rank: int) -> _Held:
        """With the leading axes that broadcasting would add."""
        added = rank - len(held.axes)
        index = self._reshape(held.index, (*[1] * added, *self._builder.shape(held.index)))
        return _Held(index, (*range(added), *(added + axis for axis in held.axes)))

    def _reshaped(self, held: _Held, node: Node) -> _Held:
        stored = self._builder.shape(held.index)
        long_axes = [axis for axis in held.axes if stored[axis] > 1]
        places = [place for place, length in enumerate(node.shape) if length > 1]
        if [stored[axis] for axis in long_axes] != [node.shape[place] for place in places]:
            return _Held(self._reshape(self._in_order(held), node.shape), _plain(len(node.shape)))
        # Only axes of length 1 come or go, so the others keep the order in which they are stored.
        axes = list(range(len(node.shape)))
        for place, axis in zip(places, long_axes, strict=True):
            axes[place] = places[sorted(long_axes).index(axis)]
        return _Held(self._reshape(held.index, moved(node.shape, tuple(axes))), tuple(axes), held.name)

    def _dense_after_flattening(self, node: Node) -> _Held | None:
        """Its weights take the order of the tensor that was flattened."""
        flat, weight = self._graph.operands_of(node)[:2]
        values = self._graph.weights.get(node.operands[1])
        if not isinstance(flat.operator, Reshape) or flat.result.size != flat.shape[-1] or values is None:
            return None
        held = self._held[flat.operands[0]]
        if self._is_free(held, _plain(len(held.axes))):
            return None
        stored_at = np.arange(flat.result.size).reshape(self._builder.shape(held.index)).transpose(held.axes).ravel()
        reordered = self._builder.constant(values[:, np.argsort(stored_at)], weight.result.quantisation)
        bias = [self._in_order(self._held[operand]) for operand in node.operands[2:]]
        operands = (self._reshape(held.index, flat.shape), reordered, *bias)
        return self._append(replace(node, operands=operands), _plain(len(node.shape)))

    def _is_free(self, held: _Held, axes: Shape) -> bool:
        """Whether only axes of length 1 would move."""
        shape = self._builder.shape(held.index)
        long_axes = [axis for axis in moved(held.axes, axes) if shape[axis] > 1]
        return long_axes == sorted(long_axes)

    def _in_order(self, held: _Held) -> int:
        return self._stored(held, _plain(len(held.axes)))

    def _stored(self, held: _Held, axes: Shape) -> int:
        """A node that gives the tensor when it is transposed by `axes`."""
        transpose = Transpose(moved(held.axes, axes))
        if self._is_free(held, axes):
            return self._reshape(held.index, transpose.shape(self._builder.shape(held.index)))
        key = held.index, transpose.axes
        if key not in self._made:
            self._made[key] = self._builder.add(transpose, held.index)
            if held.name and held.index not in self._builder.weights:
                self._builder.change(self._made[key], name=held.name)
        return self._made[key]

    def _reshape(self, index: int, shape: Shape) -> int:
        node = self._builder.nodes[index]
        if node.shape != shape and isinstance(node.operator, Reshape):
            index = node.operands[0]
        return self._builder.reshape(index, shape)


def _plain(rank: int) -> Shape:
    return tuple(range(rank))
