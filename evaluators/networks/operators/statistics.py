"""Operators that sum up or normalise along axes."""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from dse.core.errors import InputError
from dse.evaluators.networks.fixed_point import (
    ONE,
    Multiplier,
    exp_of_negative,
    multiply,
    over_one_plus,
    shift_right,
)
from dse.evaluators.networks.operators.base import Operator
from dse.evaluators.networks.tensors import Array, Quantisation, Quantised, Shape

_GAP_BITS = 5  # in the integer softmax: the integer bits of a distance from the largest operand
_TOTAL_BITS = 12  # and those of the sum of the exponentials


@dataclass(frozen=True)
class Reduction(Operator):
    """Its axes stay, with a length of 1."""

    axes: Shape

    def shape(self, x: Shape) -> Shape:
        return tuple(1 if axis in self.axes else length for axis, length in enumerate(x))

    def reordered(self, axes: Shape) -> Self:
        return replace(self, axes=tuple(sorted(axes[axis] for axis in self.axes)))


@dataclass(frozen=True)
class Mean(Reduction):
    def compute(self, x: Array) -> Array:
        return x.mean(self.axes, np.float64, keepdims=True)

    def compute_integers(self, result: Quantisation, x: Quantised) -> Array:
        """The division by the count goes into the multiplier."""
        count = math.prod(x.integers.shape[axis] for axis in self.axes)
        return Multiplier.of(x.scale / result.scale).over(count).times(x.steps.sum(self.axes, keepdims=True))


@dataclass(frozen=True)
class Total(Reduction):
    def compute(self, x: Array) -> Array:
        return x.sum(self.axes, keepdims=True)


@dataclass(frozen=True)
class Largest(Reduction):
    selects = True

    def compute(self, x: Array) -> Array:
        return x.max(self.axes, keepdims=True)


@dataclass(frozen=True)
class Smallest(Reduction):
    selects = True

    def compute(self, x: Array) -> Array:
        return x.min(self.axes, keepdims=True)


@dataclass(frozen=True)
class Softmax(Operator):
    approximated = True
    axis: int
    beta: float = 1.0

    def shape(self, x: Shape) -> Shape:
        return x

    def compute(self, x: Array) -> Array:
        powers = np.exp(self.beta * (x - x.max(self.axis, keepdims=True)))
        return powers / powers.sum(self.axis, keepdims=True)

    def compute_integers(self, result: Quantisation, x: Quantised) -> Array:
        """The format fixes the result's step at 1/256."""
        powers = self.integer_powers(x.scale, x.integers - x.integers.max(self.axis, keepdims=True))
        total = shift_right(powers, _TOTAL_BITS).sum(self.axis, keepdims=True)
        leading_zeros = 32 - np.frexp(total)[1].astype(np.int64)
        reciprocal = over_one_plus((total << leading_zeros) - 2**31)
        return shift_right(multiply(reciprocal, powers), _TOTAL_BITS - leading_zeros + 31 - 8)

    def integer_powers(self, scale: float, gaps: Array) -> Array:
        """The exponential of each distance from the largest operand."""
        multiplier = Multiplier.of(min(self.beta * scale * 2 ** (31 - _GAP_BITS), ONE))
        counted = gaps >= -multiplier.radius(_GAP_BITS)
        return np.where(counted, exp_of_negative(multiplier.times(gaps), _GAP_BITS), 0)

    def reordered(self, axes: Shape) -> Self:
        return replace(self, axis=axes[self.axis])


@dataclass(frozen=True)
class LogSoftmax(Operator):
    approximated = True
    axis: int

    def shape(self, x: Shape) -> Shape:
        return x

    def compute(self, x: Array) -> Array:
        gaps = x - x.max(self.axis, keepdims=True)
        return gaps - np.log(np.exp(gaps).sum(self.axis, keepdims=True))

    def reordered(self, axes: Shape) -> Self:
        return replace(self, axis=axes[self.axis])


@dataclass(frozen=True)
class BatchNorm(Operator):
    """On [batch, channel, ...], with a scale, shift, mean and variance for each channel."""

    learned = True
    epsilon: float

    def shape(self, x: Shape, *statistics: Shape) -> Shape:
        if len(x) < 2 or statistics != (x[1:2],) * 4:
            raise InputError(f"it needs four numbers for each channel of the shape {list(x)}")
        return x

    def as_affine(self, rank: int, scale: Array, shift: Array, mean: Array, variance: Array) -> tuple[Array, Array]:
        """The gain and the offset in double precision, shaped to broadcast."""
        gain = scale / np.sqrt(variance.astype(np.float64) + self.epsilon)
        offset = shift - mean * gain
        return gain.reshape(-1, *[1] * (rank - 2)), offset.reshape(-1, *[1] * (rank - 2))

    def compute(self, x: Array, *statistics: Array) -> Array:
        gain, offset = self.as_affine(x.ndim, *statistics)
        return x * gain + offset


@dataclass(frozen=True)
class LayerNorm(Operator):
    """Over the axes from `axis` on, with a scale and optionally a shift."""

    learned = True
    approximated = True
    axis: int
    epsilon: float

    def shape(self, x: Shape, *factors: Shape) -> Shape:
        if np.broadcast_shapes(x, *factors) != x:
            raise InputError(f"its scale or shift does not fit the shape {list(x)}")
        return x

    def compute(self, x: Array, scale: Array, shift: Array | None = None) -> Array:
        axes = tuple(range(self.axis, x.ndim))
        centred = x - x.mean(axes, np.float64, keepdims=True)
        scaled = centred / np.sqrt(np.mean(centred**2, axes, keepdims=True) + self.epsilon) * scale
        return scaled if shift is None else scaled + shift
