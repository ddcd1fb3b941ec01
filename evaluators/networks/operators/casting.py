"""Operators that change a tensor's type."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from dse.evaluators.networks.fixed_point import Multiplier, round_away
from dse.evaluators.networks.operators.base import Operator
from dse.evaluators.networks.tensors import Array, Quantisation, Quantised, Shape


@dataclass(frozen=True)
class Cast(Operator):
    """To the type of its node. Between quantised tensors, it also changes the scale."""

    def shape(self, x: Shape) -> Shape:
        return x

    def compute(self, x: Array) -> Array:
        return x

    def compute_integers(self, result: Quantisation, x: Quantised) -> Array:
        return Multiplier.of(x.scale / result.scale).times(x.steps)

    def reordered(self, axes: Shape) -> Self:
        return self


@dataclass(frozen=True)
class Conversion(Operator):
    """Between real numbers and the integers that stand for them."""

    quantisation: Quantisation

    def shape(self, x: Shape) -> Shape:
        self.quantisation.require_fits(x)
        return x

    def reordered(self, axes: Shape) -> Self:
        return replace(self, quantisation=self.quantisation.reordered(axes))


@dataclass(frozen=True)
class Quantise(Conversion):
    type: str
    halves_away: bool = False
    """From zero, as TFLite rounds. ONNX rounds them to even."""

    def compute(self, x: Array) -> Array:
        scales, zeros = self.quantisation.spread(x.ndim)
        steps = x.astype(np.float32) / scales
        whole = round_away(steps) if self.halves_away else np.rint(steps)
        return np.clip(whole + zeros, np.iinfo(self.type).min, np.iinfo(self.type).max)


@dataclass(frozen=True)
class Dequantise(Conversion):
    def compute(self, x: Array) -> Array:
        scales, zeros = self.quantisation.spread(x.ndim)
        return (x - zeros) * scales
