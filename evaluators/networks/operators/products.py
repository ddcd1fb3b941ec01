"""Convolutions, dense layers and matrix products: the operators that multiply and add."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from dse.core.errors import InputError
from dse.evaluators.networks.fixed_point import Multiplier
from dse.evaluators.networks.operators.base import Operator
from dse.evaluators.networks.operators.windows import Window
from dse.evaluators.networks.tensors import Array, Quantisation, Quantised, Shape

_COLUMN_VALUES = 1 << 21  # copied out of a convolution's input at a time


@dataclass(frozen=True)
class Weighted(Operator):
    """Its operands are the input, the weights with one filter in each row, and optionally a bias for each filter."""

    learned = True

    def filter_axis(self, rank: int) -> int:
        """In its result, and that of the channels in its input."""
        raise NotImplementedError

    def multiply_adds(self, result: Shape, *shapes: Shape) -> int:
        return math.prod(result) * math.prod(shapes[1][1:])

    def compute_integers(
        self, result: Quantisation, x: Quantised, weight: Quantised, bias: Quantised | None = None
    ) -> Array:
        operands = [x.steps, weight.steps] if bias is None else [x.steps, weight.steps, bias.integers]
        sums = self.compute(*(each.astype(np.float64) for each in operands)).astype(np.int64)  # exact below 2^53
        scales = np.array(weight.quantisation.scales).reshape(-1, *[1] * (sums.ndim - self.filter_axis(sums.ndim) - 1))
        return Multiplier.of(x.scale * scales / result.scale).times(sums)


@dataclass(frozen=True)
class Conv(Weighted):
    """On [batch, channel, *place], with weights as [filter, channel of its group, *tap]. Padding is zero."""

    window: Window
    groups: int = 1

    def filter_axis(self, rank: int) -> int:
        return 1

    def shape(self, x: Shape, weight: Shape, bias: Shape | None = None) -> Shape:
        places = self.window.places(x)
        if self.groups < 1 or weight[2:] != self.window.sizes or weight[1] * self.groups != x[1]:
            raise InputError(f"weights of shape {list(weight)} in {self.groups} group(s) do not fit {list(x)}")
        if weight[0] % self.groups:
            raise InputError(f"{self.groups} groups do not divide {weight[0]} filters")
        _require_bias_fits(weight, bias)
        return (x[0], weight[0], *places)

    def compute(self, x: Array, weight: Array, bias: Array | None = None) -> Array:
        window = self.window
        rank = len(window.sizes)
        patches = sliding_window_view(window.padded(x, 0), window.spans, tuple(range(2, 2 + rank)))
        patches = patches[:, :, *(slice(None, None, step) for step in (*window.strides, *window.dilations))]
        by_tap = np.moveaxis(patches, range(2 + rank, 2 + 2 * rank), range(2, 2 + rank))
        places = patches.shape[2 : 2 + rank]
        filters = weight.reshape(self.groups, len(weight) // self.groups, -1)
        result = np.empty((len(x), len(weight), *places), x.dtype)
        rows = max(_COLUMN_VALUES * places[0] // patches.size, 1)
        for first in range(0, places[0], rows):
            part = result[:, :, first : first + rows]
            columns = by_tap[:, :, *[slice(None)] * rank, first : first + rows]
            part[...] = (filters @ columns.reshape(len(x), self.groups, filters.shape[2], -1)).reshape(part.shape)
        if bias is not None:
            result += bias.reshape(-1, *[1] * rank)
        return result


@dataclass(frozen=True)
class Dense(Weighted):
    """Along the last axis, with weights as [neuron, input]."""

    def filter_axis(self, rank: int) -> int:
        return rank - 1

    def shape(self, x: Shape, weight: Shape, bias: Shape | None = None) -> Shape:
        if len(weight) != 2 or x[-1:] != weight[1:]:
            raise InputError(f"weights of shape {list(weight)} do not fit {list(x)}")
        _require_bias_fits(weight, bias)
        return (*x[:-1], weight[0])

    def compute(self, x: Array, weight: Array, bias: Array | None = None) -> Array:
        sums = x @ weight.T
        return sums if bias is None else sums + bias


@dataclass(frozen=True)
class MatMul(Operator):
    """As NumPy's."""

    learned = True

    def shape(self, a: Shape, b: Shape) -> Shape:
        if not a or not b or a[-1] != b[-2:][0]:
            raise InputError(f"cannot multiply matrices of shapes {list(a)} and {list(b)}")
        columns = b[-1:] if len(b) > 1 else ()
        return (*np.broadcast_shapes(a[:-2], b[:-2]), *a[-2:-1], *columns)

    def multiply_adds(self, result: Shape, *shapes: Shape) -> int:
        return math.prod(result) * shapes[0][-1]

    def compute(self, a: Array, b: Array) -> Array:
        return a @ b


def _require_bias_fits(weight: Shape, bias: Shape | None) -> None:
    if bias not in (None, weight[:1]):
        raise InputError(f"a bias of shape {list(bias or ())} does not fit {weight[0]} filters")
