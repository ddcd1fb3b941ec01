"""Operators that act on each element alone. A class added here is read, run, checked, fused and costed at once.

`onnx`, `tflite` and `darknet` are its names in those formats. Its fields are named as ONNX's attributes are.
"""

import math
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from dse.core.errors import InputError
from dse.evaluators.networks import fixed_point
from dse.evaluators.networks.fixed_point import Multiplier, multiply, round_away, shift_left, shift_right
from dse.evaluators.networks.operators.base import Operator
from dse.evaluators.networks.tensors import Array, Quantisation, Quantised, Shape

_SQUASHED_BITS = 4  # the integer bits of an operand of the sigmoid or tanh
SUM_HEADROOM = 20  # the bits by which the operands of an integer sum are widened


@dataclass(frozen=True)
class Elementwise(Operator):
    onnx: ClassVar[str] = ""
    tflite: ClassVar[str] = ""
    darknet: ClassVar[str] = ""

    @classmethod
    def named_in(cls, format: str) -> dict[str, type[Self]]:
        return {getattr(each, format): each for each in cls.__subclasses__() if getattr(each, format)}

    def shape(self, *shapes: Shape) -> Shape:
        try:
            return np.broadcast_shapes(*shapes)
        except ValueError:
            raise InputError(f"the shapes {' and '.join(str(list(s)) for s in shapes)} do not broadcast") from None

    def reordered(self, axes: Shape) -> Self:
        return self


@dataclass(frozen=True)
class Activation(Elementwise):
    """A function of one operand."""

    gate: ClassVar[tuple["Activation", ...]] = ()
    """If it is x times these functions of x, applied in turn. Exporters often write it so."""


@dataclass(frozen=True)
class Arithmetic(Elementwise):
    """A function of two operands, which broadcast."""


@dataclass(frozen=True)
class Relu(Activation):
    onnx, tflite, darknet = "Relu", "RELU", "relu"
    low: ClassVar[float] = 0.0
    high: ClassVar[float] = math.inf

    def compute(self, x: Array) -> Array:
        return np.maximum(x, 0)

    def compute_integers(self, result: Quantisation, x: Quantised) -> Array:
        return np.maximum(Multiplier.of(x.scale / result.scale).times(x.steps), 0)


@dataclass(frozen=True)
class Clip(Activation):
    low: float = -math.inf
    high: float = math.inf

    def compute(self, x: Array) -> Array:
        return np.minimum(np.maximum(x, self.low), self.high)

    def compute_integers(self, result: Quantisation, x: Quantised) -> Array:
        return clip_steps(Multiplier.of(x.scale / result.scale).times(x.steps), self, result)


def clip_steps(steps: Array, bounds: Relu | Clip, result: Quantisation) -> Array:
    low, high = round_away(np.array([bounds.low, bounds.high], np.float32) / np.float32(result.scale))
    return np.clip(steps, low, high).astype(np.int64)


@dataclass(frozen=True)
class LeakyRelu(Activation):
    onnx, tflite = "LeakyRelu", "LEAKY_RELU"
    alpha: float = 0.01

    def compute(self, x: Array) -> Array:
        return np.where(x < 0, self.alpha * x, x)

    def compute_integers(self, result: Quantisation, x: Quantised) -> Array:
        below = Multiplier.of(x.scale * self.alpha / result.scale)
        above = Multiplier.of(x.scale / result.scale)
        return np.where(x.steps < 0, below.times(x.steps), above.times(x.steps))


@dataclass(frozen=True)
class Elu(Activation):
    onnx, tflite, darknet = "Elu", "ELU", "elu"
    approximated = True
    alpha: float = 1.0

    def compute(self, x: Array) -> Array:
        return np.where(x < 0, self.alpha * np.expm1(np.minimum(x, 0)), x)

    def compute_integers(self, result: Quantisation, x: Quantised) -> Array:
        real = np.float32(x.scale) * x.steps.astype(np.float32)
        return round_away(self.compute(real) * (1 / np.float32(result.scale))).astype(np.int64)


@dataclass(frozen=True)
class Selu(Activation):
    onnx = "Selu"
    approximated = True
    alpha: float = 1.6732632423543772
    gamma: float = 1.0507009873554805

    def compute(self, x: Array) -> Array:
        return self.gamma * Elu(self.alpha).compute(x)


@dataclass(frozen=True)
class Sigmoid(Activation):
    onnx, tflite, darknet = "Sigmoid", "LOGISTIC", "logistic"
    approximated = True

    def compute(self, x: Array) -> Array:
        return 1 / (1 + np.exp(-x))

    def compute_integers(self, result: Quantisation, x: Quantised) -> Array:
        """The format fixes the result's step at 1/256."""
        return _squashed(fixed_point.sigmoid, x, 8, 0)


@dataclass(frozen=True)
class Tanh(Activation):
    onnx, tflite, darknet = "Tanh", "TANH", "tanh"
    approximated = True

    def compute(self, x: Array) -> Array:
        return np.tanh(x)

    def compute_integers(self, result: Quantisation, x: Quantised) -> Array:
        """The format fixes the result's step at 1/128."""
        return _squashed(fixed_point.tanh, x, 7, -128)


def _squashed(function: Any, x: Quantised, fraction_bits: int, least: int) -> Array:
    multiplier = Multiplier.of(x.scale * 2 ** (31 - _SQUASHED_BITS))
    radius = multiplier.radius(_SQUASHED_BITS)
    within = shift_right(function(multiplier.times(x.steps), _SQUASHED_BITS), 31 - fraction_bits)
    return np.select([x.steps <= -radius, x.steps >= radius], [least, 2**fraction_bits], within)


@dataclass(frozen=True)
class Softplus(Activation):
    onnx = "Softplus"
    approximated = True

    def compute(self, x: Array) -> Array:
        return np.maximum(x, 0) + np.log1p(np.exp(-np.abs(x)))


@dataclass(frozen=True)
class Silu(Activation):
    darknet = "swish"
    approximated = True
    gate = (Sigmoid(),)

    def compute(self, x: Array) -> Array:
        return x * Sigmoid().compute(x)


@dataclass(frozen=True)
class Mish(Activation):
    onnx, darknet = "Mish", "mish"
    approximated = True
    gate = (Softplus(), Tanh())

    def compute(self, x: Array) -> Array:
        return x * np.tanh(Softplus().compute(x))


@dataclass(frozen=True)
class HardSigmoid(Activation):
    onnx = "HardSigmoid"
    approximated = True
    alpha: float = 0.2
    beta: float = 0.5

    def compute(self, x: Array) -> Array:
        return np.clip(self.alpha * x + self.beta, 0, 1)


@dataclass(frozen=True)
class HardSwish(Activation):
    onnx, tflite = "HardSwish", "HARD_SWISH"
    approximated = True
    gate = (HardSigmoid(float(np.float32(1 / 6))),)

    def compute(self, x: Array) -> Array:
        return x * HardSigmoid(1 / 6).compute(x)

    def compute_integers(self, result: Quantisation, x: Quantised) -> Array:
        """In 16 bits: x at the result's scale, times a ramp from 0 at -3 to 1 at 3."""
        fine = x.steps << 7
        to_result = _short_multiplier(x.scale / 128 / result.scale)
        to_ramp = _short_multiplier(x.scale / 128 / (3 / 2**15))
        if to_ramp.shift > 0:
            ramp = shift_left(multiply(shift_left(fine, to_ramp.shift - 1, 15), to_ramp.mantissa, 15), 1, 15)
        else:
            ramp = shift_right(multiply(fine, to_ramp.mantissa, 15), -to_ramp.shift)
        product = ((ramp + 2**15) >> 1) * multiply(fine, to_result.mantissa, 15)
        truncated = np.sign(product) * (np.abs(product) >> 15)
        return shift_right(truncated, -to_result.shift)


def _short_multiplier(real: float) -> Multiplier:
    long = Multiplier.of(real)
    return Multiplier(min((int(long.mantissa) + 2**15) >> 16, 2**15 - 1), int(long.shift))


@dataclass(frozen=True)
class Erf(Activation):
    onnx = "Erf"
    approximated = True

    def compute(self, x: Array) -> Array:
        from scipy.special import erf

        return erf(x)


@dataclass(frozen=True)
class Gelu(Activation):
    onnx = "Gelu"
    approximated = True
    approximate: str = "none"

    def compute(self, x: Array) -> Array:
        if self.approximate == "tanh":
            return x / 2 * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x * x * x)))
        return x / 2 * (1 + Erf().compute(x / math.sqrt(2)))


@dataclass(frozen=True)
class Exp(Activation):
    onnx, tflite = "Exp", "EXP"

    def compute(self, x: Array) -> Array:
        return np.exp(x)


@dataclass(frozen=True)
class Log(Activation):
    onnx, tflite = "Log", "LOG"
    approximated = True

    def compute(self, x: Array) -> Array:
        return np.log(x)


@dataclass(frozen=True)
class Sqrt(Activation):
    onnx, tflite = "Sqrt", "SQRT"

    def compute(self, x: Array) -> Array:
        return np.sqrt(x)


@dataclass(frozen=True)
class Reciprocal(Activation):
    onnx = "Reciprocal"

    def compute(self, x: Array) -> Array:
        return 1 / x


@dataclass(frozen=True)
class Abs(Activation):
    onnx, tflite = "Abs", "ABS"

    def compute(self, x: Array) -> Array:
        return np.abs(x)


@dataclass(frozen=True)
class Neg(Activation):
    onnx, tflite = "Neg", "NEG"

    def compute(self, x: Array) -> Array:
        return -x


@dataclass(frozen=True)
class Add(Arithmetic):
    onnx, tflite = "Add", "ADD"

    def compute(self, a: Array, b: Array) -> Array:
        return a + b

    def compute_integers(self, result: Quantisation, a: Quantised, b: Quantised) -> Array:
        return _at_a_common_scale(self, result, a, b)


@dataclass(frozen=True)
class Sub(Arithmetic):
    onnx, tflite = "Sub", "SUB"

    def compute(self, a: Array, b: Array) -> Array:
        return a - b

    def compute_integers(self, result: Quantisation, a: Quantised, b: Quantised) -> Array:
        return _at_a_common_scale(self, result, a, b)


def _at_a_common_scale(operator: Add | Sub, result: Quantisation, a: Quantised, b: Quantised) -> Array:
    common = 2 * max(a.scale, b.scale)
    first, second = (Multiplier.of(each.scale / common).times(each.steps << SUM_HEADROOM) for each in (a, b))
    return Multiplier.of(common / (2**SUM_HEADROOM * result.scale)).times(operator.compute(first, second))


@dataclass(frozen=True)
class Mul(Arithmetic):
    onnx, tflite = "Mul", "MUL"

    def compute(self, a: Array, b: Array) -> Array:
        return a * b

    def compute_integers(self, result: Quantisation, a: Quantised, b: Quantised) -> Array:
        return Multiplier.of(a.scale * b.scale / result.scale).times(a.steps * b.steps)


@dataclass(frozen=True)
class Div(Arithmetic):
    onnx, tflite = "Div", "DIV"

    def compute(self, a: Array, b: Array) -> Array:
        if a.dtype.kind == "f":
            return a / b
        return (a - np.fmod(a, b)) // b  # towards zero


@dataclass(frozen=True)
class Pow(Arithmetic):
    onnx, tflite = "Pow", "POW"

    def compute(self, a: Array, b: Array) -> Array:
        return np.float_power(a, b)


@dataclass(frozen=True)
class Min(Arithmetic):
    onnx, tflite = "Min", "MINIMUM"
    selects = True

    def compute(self, a: Array, b: Array) -> Array:
        return np.minimum(a, b)


@dataclass(frozen=True)
class Max(Arithmetic):
    onnx, tflite = "Max", "MAXIMUM"
    selects = True

    def compute(self, a: Array, b: Array) -> Array:
        return np.maximum(a, b)


@dataclass(frozen=True)
class PRelu(Arithmetic):
    onnx, tflite = "PRelu", "PRELU"
    learned = True

    def compute(self, x: Array, slope: Array) -> Array:
        return np.where(x < 0, slope * x, x)

    def compute_integers(self, result: Quantisation, x: Quantised, slope: Quantised) -> Array:
        below = Multiplier.of(x.scale * slope.scale / result.scale).times(x.steps * slope.steps)
        above = Multiplier.of(x.scale / result.scale).times(x.steps)
        return np.where(x.steps < 0, below, above)
