"""Operators that rearrange, cut, join and resample."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from dse.core.errors import InputError
from dse.evaluators.networks.limits import MAX_LISTED, require_within
from dse.evaluators.networks.operators.base import Operator, moved
from dse.evaluators.networks.tensors import Array, Shape


@dataclass(frozen=True)
class Reshape(Operator):
    selects = True
    lengths: Shape

    def shape(self, x: Shape) -> Shape:
        if math.prod(x) != math.prod(self.lengths) or min(self.lengths, default=0) < 0:
            raise InputError(f"cannot reshape {list(x)} to {list(self.lengths)}")
        return self.lengths

    def compute(self, x: Array) -> Array:
        return x.reshape(self.lengths)


@dataclass(frozen=True)
class Transpose(Operator):
    selects = True
    axes: Shape

    def shape(self, x: Shape) -> Shape:
        if sorted(self.axes) != list(range(len(x))):
            raise InputError(f"{list(self.axes)} is no order of the axes of {list(x)}")
        return tuple(x[axis] for axis in self.axes)

    def compute(self, x: Array) -> Array:
        return x.transpose(self.axes)


@dataclass(frozen=True)
class Expand(Operator):
    selects = True
    lengths: Shape

    def shape(self, x: Shape) -> Shape:
        return np.broadcast_shapes(x, self.lengths)

    def compute(self, x: Array) -> Array:
        return np.broadcast_to(x, self.shape(x.shape))


@dataclass(frozen=True)
class AlongAxis(Operator):
    axis: int

    def reordered(self, axes: Shape) -> Self:
        return replace(self, axis=axes[self.axis])

    def _with_length(self, x: Shape, length: int) -> Shape:
        return (*x[: self.axis], length, *x[self.axis + 1 :])


@dataclass(frozen=True)
class Concat(AlongAxis):
    selects = True

    def shape(self, *parts: Shape) -> Shape:
        if len({(len(part), self._with_length(part, 0)) for part in parts}) != 1:
            raise InputError(f"cannot join the shapes {[list(part) for part in parts]} along axis {self.axis}")
        return self._with_length(parts[0], sum(part[self.axis] for part in parts))

    def compute(self, *parts: Array) -> Array:
        return np.concatenate(parts, self.axis)


@dataclass(frozen=True)
class Slice(AlongAxis):
    selects = True
    first: int
    count: int
    step: int = 1

    def shape(self, x: Shape) -> Shape:
        last = self.first + (self.count - 1) * self.step
        if self.count and not (0 <= self.first < x[self.axis] and 0 <= last < x[self.axis] and self.step):
            raise InputError(f"the indices {self.first} to {last} do not lie within {x[self.axis]}")
        return self._with_length(x, self.count)

    def compute(self, x: Array) -> Array:
        rows = np.moveaxis(x, self.axis, 0)[self.first :: self.step][: self.count]
        return np.moveaxis(rows, 0, self.axis)


@dataclass(frozen=True)
class Gather(AlongAxis):
    selects = True
    indices: Shape

    def shape(self, x: Shape) -> Shape:
        if not all(0 <= index < x[self.axis] for index in self.indices):
            raise InputError(f"an index does not lie within {x[self.axis]}")
        return self._with_length(x, len(self.indices))

    def compute(self, x: Array) -> Array:
        return x.take(self.indices, self.axis)


@dataclass(frozen=True)
class Pad(Operator):
    selects = True
    before: Shape
    after: Shape
    mode: str = "constant"  # or edge, reflect, symmetric or wrap, as in NumPy
    value: float = 0.0  # for a quantised tensor, its integer

    def shape(self, x: Shape) -> Shape:
        if not len(x) == len(self.before) == len(self.after) or min(*self.before, *self.after) < 0:
            raise InputError(f"the padding {list(self.before)}, {list(self.after)} does not fit {list(x)}")
        return tuple(map(sum, zip(x, self.before, self.after, strict=True)))

    def compute(self, x: Array) -> Array:
        widths = list(zip(self.before, self.after, strict=True))
        if self.mode == "constant":
            return np.pad(x, widths, constant_values=self.value)
        mode: Any = self.mode
        return np.pad(x, widths, mode)

    def reordered(self, axes: Shape) -> Self:
        return replace(self, before=moved(self.before, axes), after=moved(self.after, axes))


@dataclass(frozen=True)
class Resize(Operator):
    """Linear interpolation along each axis in turn. Whole coordinates give the nearest neighbour."""

    coordinates: tuple[tuple[float, ...], ...]
    """For each axis, where in the input each place of the result lies. Empty for an axis that stays as it is."""

    @classmethod
    def repeating(cls, lengths: Sequence[int], times: int) -> Self:
        """Each place of an image whose places have these lengths."""
        require_within(max(lengths) * times, MAX_LISTED, "places along one axis")
        return cls(((), (), *(tuple(float(place // times) for place in range(length * times)) for length in lengths)))

    @property
    def selects(self) -> bool:  # type: ignore[override]
        return not any(place % 1 for places in self.coordinates for place in places)

    def shape(self, x: Shape) -> Shape:
        for places, length in zip(self.coordinates, x, strict=True):
            if not all(0 <= place <= length - 1 for place in places):
                raise InputError(f"a coordinate does not lie within {length}")
        return tuple(len(places) or length for places, length in zip(self.coordinates, x, strict=True))

    def compute(self, x: Array) -> Array:
        shrinking_first = sorted(range(x.ndim), key=lambda axis: len(self.coordinates[axis]) / x.shape[axis])
        for axis in shrinking_first:
            if not self.coordinates[axis]:
                continue
            places = np.array(self.coordinates[axis])
            below = x.take(np.floor(places).astype(int), axis)
            shares = (places % 1).reshape(-1, *[1] * (x.ndim - axis - 1))
            x = below + shares * (x.take(np.ceil(places).astype(int), axis) - below) if shares.any() else below
        return x

    def reordered(self, axes: Shape) -> Self:
        return replace(self, coordinates=moved(self.coordinates, axes))
