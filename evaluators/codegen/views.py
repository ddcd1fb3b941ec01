"""Where a tensor's elements lie. Reshapes, transposes and slices change only that, and cost a kernel nothing."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from dse.evaluators.networks.operators.base import moved
from dse.evaluators.networks.tensors import Shape

C_TYPES = {
    "float": "float",
    "double": "double",
    "code": "uint8_t",
    "int8": "int8_t",
    "half": "uint16_t",
    "integer": "int32_t",
}
ELEMENT_BYTES = {"float": 4, "double": 8, "code": 1, "int8": 1}


@dataclass(frozen=True, eq=False)
class Buffer:
    element: str  # a key of C_TYPES
    size: int
    name: str = ""
    """In C, for the caller's arrays and the pools. The others lie in the arena."""

    is_callers: bool = False
    """Nothing may be read past its end. All others have room for a last vector."""


@dataclass(frozen=True)
class View:
    buffer: Buffer
    shape: Shape
    strides: Shape
    offset: int = 0

    @classmethod
    def whole(cls, buffer: Buffer, shape: Shape, order: Sequence[int] | None = None) -> "View":
        """`order` lists the axes from the outermost, which by default is the first."""
        axes = tuple(range(len(shape)) if order is None else order)
        lengths = [shape[axis] for axis in axes]
        strides = tuple(math.prod(lengths[place + 1 :]) for place in range(len(axes)))
        return cls(buffer, shape, moved(strides, axes))

    @property
    def order(self) -> Shape:
        """From the outermost axis. Those that go nowhere come first."""
        steps = [abs(stride) if length > 1 else 0 for length, stride in zip(self.shape, self.strides, strict=True)]
        return tuple(sorted(range(len(steps)), key=lambda axis: (steps[axis] > 0, -steps[axis])))

    @property
    def lowest(self) -> int:
        return self.offset + sum(min(stride, 0) * (n - 1) for n, stride in zip(self.shape, self.strides, strict=True))

    def is_contiguous_along(self, axis: int) -> bool:
        return self.shape[axis] == 1 or self.strides[axis] == 1

    def transposed(self, axes: Sequence[int]) -> "View":
        return replace(self, shape=tuple(self.shape[a] for a in axes), strides=tuple(self.strides[a] for a in axes))

    def sliced(self, axis: int, first: int, count: int, step: int = 1) -> "View":
        shape = (*self.shape[:axis], count, *self.shape[axis + 1 :])
        strides = (*self.strides[:axis], step * self.strides[axis], *self.strides[axis + 1 :])
        return View(self.buffer, shape, strides, self.offset + first * self.strides[axis])

    def broadcast(self, shape: Shape) -> "View":
        own = [0 if length == 1 else stride for length, stride in zip(self.shape, self.strides, strict=True)]
        return replace(self, shape=shape, strides=(*[0] * (len(shape) - len(own)), *own))

    def reshaped(self, shape: Shape) -> "View | None":
        """None if no strides give it. Each new axis must lie within a run of old ones that are evenly spaced."""
        runs: list[list[int]] = []  # each one's length and stride, from the innermost
        for length, stride in zip(reversed(self.shape), reversed(self.strides), strict=True):
            if length > 1 and runs and stride == runs[-1][0] * runs[-1][1]:
                runs[-1][0] *= length
            elif length > 1:
                runs.append([length, stride])
        strides = []
        for length in reversed(shape):
            if length == 1:
                strides.append(0)
                continue
            if runs[0][0] % length:
                return None
            strides.append(runs[0][1])
            runs[0] = [runs[0][0] // length, runs[0][1] * length]
            if runs[0][0] == 1:
                del runs[0]
        return replace(self, shape=shape, strides=tuple(reversed(strides)))


def channels_last(rank: int) -> Shape:
    return (0, *range(2, rank), 1)
