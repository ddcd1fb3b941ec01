"""A sliding window over [batch, channel, *place], and the pools."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from dse.core.errors import InputError
from dse.evaluators.networks.limits import MAX_MULTIPLY_ADDS, require_tensor_fits, require_within
from dse.evaluators.networks.operators.base import Operator
from dse.evaluators.networks.tensors import Array, Quantisation, Quantised, Shape


@dataclass(frozen=True)
class Window:
    """Each field has a number for each axis of the places."""

    sizes: Shape
    strides: Shape
    dilations: Shape
    pads_before: Shape
    pads_after: Shape

    def __post_init__(self) -> None:
        if not self.sizes or {len(numbers) for numbers in vars(self).values()} != {len(self.sizes)}:
            raise InputError("a window needs a size, stride, dilation and padding for each of its axes")
        if min(*self.sizes, *self.strides, *self.dilations) < 1 or min(*self.pads_before, *self.pads_after) < 0:
            raise InputError("size, stride and dilation should be positive, and padding not negative")

    @classmethod
    def even(cls, rank: int, size: int, stride: int = 1, before: int = 0, after: int = 0) -> "Window":
        """The same along every axis."""
        return cls((size,) * rank, (stride,) * rank, (1,) * rank, (before,) * rank, (after,) * rank)

    @property
    def spans(self) -> Shape:
        return tuple((size - 1) * dilation + 1 for size, dilation in zip(self.sizes, self.dilations, strict=True))

    @property
    def is_padded(self) -> bool:
        return any(self.pads_before) or any(self.pads_after)

    def as_one_row(self) -> "Window":
        """A window with one axis, as one with two."""
        pads = (0, *self.pads_before), (0, *self.pads_after)
        return Window((1, *self.sizes), (1, *self.strides), (1, *self.dilations), *pads)

    def taps_within(self, axis: int, place: int, length: int) -> range:
        """Those that do not fall on padding, for one place of the result."""
        start = place * self.strides[axis] - self.pads_before[axis]
        dilation = self.dilations[axis]
        first = max(-(start // dilation), 0)
        end = min((length - 1 - start) // dilation + 1, self.sizes[axis])
        return range(first, end) if first < end else range(0)

    def padded_lengths(self, x: Shape) -> Shape:
        if len(x) != len(self.sizes) + 2:
            raise InputError(f"a window with {len(self.sizes)} axes does not fit the shape {list(x)}")
        return tuple(map(sum, zip(x[2:], self.pads_before, self.pads_after, strict=True)))

    def places(self, x: Shape) -> Shape:
        lengths = self.padded_lengths(x)
        require_tensor_fits((*x[:2], *lengths))
        each = zip(lengths, self.spans, self.strides, strict=True)
        places = tuple((length - span) // stride + 1 for length, span, stride in each)
        if min(places) < 1:
            raise InputError(f"a window of {list(self.spans)} leaves nothing of {list(x[2:])}")
        return places

    def padded_to_cover(self, x: Shape, odd_first: bool = False) -> "Window":
        """The padding called "same": a place for every stride of the input."""
        each = zip(x[2:], self.spans, self.strides, strict=True)
        totals = [max((length - 1) // stride * stride + span - length, 0) for length, span, stride in each]
        smaller = tuple(total // 2 for total in totals)
        larger = tuple(total - total // 2 for total in totals)
        if odd_first:
            return replace(self, pads_before=larger, pads_after=smaller)
        return replace(self, pads_before=smaller, pads_after=larger)

    def padded(self, x: Array, value: Any) -> Array:
        if not self.is_padded:
            return x
        return np.pad(x, [(0, 0), (0, 0), *zip(self.pads_before, self.pads_after, strict=True)], constant_values=value)

    def reduce(self, function: np.ufunc, x: Array, neutral: Any) -> Array:
        """One axis at a time, which a sum and a maximum allow."""
        places = self.places(x.shape)
        x = self.padded(x, neutral)
        for axis, count in enumerate(places):
            rows = np.moveaxis(x, axis + 2, 0)
            total = rows[:: self.strides[axis]][:count].copy(order="K")
            for tap in range(1, self.sizes[axis]):
                function(total, rows[tap * self.dilations[axis] :: self.strides[axis]][:count], out=total)
            x = np.moveaxis(total, 0, axis + 2)
        return x


@dataclass(frozen=True)
class Pool(Operator):
    """Padding takes no part in a pool's result."""

    window: Window

    def shape(self, x: Shape) -> Shape:
        result = (*x[:2], *self.window.places(x))
        require_within(math.prod(result) * math.prod(self.window.sizes), MAX_MULTIPLY_ADDS, "operations")
        return result


@dataclass(frozen=True)
class MaxPool(Pool):
    selects = True

    def compute(self, x: Array) -> Array:
        lowest = -np.inf if x.dtype.kind == "f" else np.iinfo(x.dtype).min
        return self.window.reduce(np.maximum, x, lowest)


@dataclass(frozen=True)
class AveragePool(Pool):
    def compute(self, x: Array) -> Array:
        return self.window.reduce(np.add, x, 0) / self._counts(x)

    def compute_integers(self, result: Quantisation, x: Quantised) -> Array:
        """The format has input and result share one scale. Halves go away from the integer 0."""
        sums = self.window.reduce(np.add, x.integers, 0)
        counts = self._counts(x.integers)
        return np.sign(sums) * ((np.abs(sums) + counts // 2) // counts) - result.zero

    def _counts(self, x: Array) -> Array:
        return self.window.reduce(np.add, np.ones_like(x[:1, :1]), 0)
