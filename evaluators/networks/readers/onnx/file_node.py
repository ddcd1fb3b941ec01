"""One node of a file, as the functions that translate it see it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from onnx import TensorProto, helper

from dse.evaluators.networks.builder import Builder
from dse.evaluators.networks.operators.base import Unsupported
from dse.evaluators.networks.tensors import Array, Shape, axis_of


@dataclass(frozen=True)
class FileNode:
    builder: Builder
    operands: Sequence[int | None]
    """None for one that is left out."""

    attributes: Mapping[str, Any]
    results: int

    def has(self, position: int) -> bool:
        return position < len(self.operands) and self.operands[position] is not None

    def operand(self, position: int) -> int:
        index = self.operands[position]
        if index is None:
            raise ValueError(f"operand {position + 1} is missing")
        return index

    def given(self, first: int = 0) -> list[int]:
        return [index for index in self.operands[first:] if index is not None]

    def shape(self, position: int = 0) -> Shape:
        return self.builder.shape(self.operand(position))

    def type(self, position: int = 0) -> str:
        return self.builder.nodes[self.operand(position)].result.type

    def values(self, position: int) -> Array:
        if self.operand(position) not in self.builder.weights:
            raise Unsupported(f"its operand {position + 1} is not a constant")
        return self.builder.weights[self.operand(position)]

    def wholes(self, position: int, default: Sequence[int] = ()) -> list[int]:
        return self.values(position).ravel().tolist() if self.has(position) else list(default)

    def axis(self, default: int) -> int:
        return axis_of(self.attributes.get("axis", default), len(self.shape()))

    def number(self, value: Any, like: int) -> int:
        """A constant of that node's type."""
        return self.builder.constant(np.asarray(value, self.builder.nodes[like].result.type))


Translation: TypeAlias = Callable[[FileNode], int | list[int]]
"""Adds nodes to the builder, and returns those of the results."""


def type_name(code: int) -> str:
    if code == TensorProto.UNDEFINED:
        return "unknown"
    return np.dtype(helper.tensor_dtype_to_np_dtype(code)).name
