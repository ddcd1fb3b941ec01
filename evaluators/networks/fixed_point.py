"""The integer arithmetic of TFLite Micro (Jacob et al., 2018), on arrays of int64 that hold 32-bit numbers.

A number "with n integer bits" stands for its value over 2^(31 - n).
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from dse.evaluators.networks.tensors import Array

ONE = 2**31 - 1  # as near as 0 integer bits come
_NEWTON_STEPS = 3


@dataclass(frozen=True)
class Multiplier:
    """A real number, or an array of them, as mantissa 2^(shift - 31)."""

    mantissa: Any
    shift: Any

    @classmethod
    def of(cls, real: Any) -> "Multiplier":
        fraction, shift = np.frexp(np.asarray(real, np.float64))
        mantissa = round_away(fraction * 2**31).astype(np.int64)
        carried = mantissa == 2**31
        mantissa = np.where(carried, 2**30, mantissa)
        shift = np.where(carried, shift + 1, shift).astype(np.int64)
        negligible = shift < -31
        return cls(np.where(negligible, 0, mantissa), np.where(negligible, 0, shift))

    def times(self, values: Array) -> Array:
        """Rounds twice: the product, and then the shift."""
        widened = (values << np.maximum(self.shift, 0)).astype(np.int32).astype(np.int64)  # which may wrap round
        return shift_right(multiply(widened, self.mantissa), np.maximum(-self.shift, 0))

    def over(self, count: int) -> "Multiplier":
        """Divided by a whole number, as a mean does it."""
        room = min(count.bit_length() - 1, 31 + int(self.shift))
        return Multiplier((int(self.mantissa) << room) // count, self.shift - room)

    def radius(self, integer_bits: int) -> int:
        """The largest operand whose product still fits that many integer bits."""
        return math.floor((2**integer_bits - 1) * 2.0 ** (31 - integer_bits - int(self.shift)))


def round_away(values: Any) -> Array:
    """Halves go away from zero."""
    doubles = np.asarray(values, np.float64)
    return np.copysign(np.floor(np.abs(doubles) + 0.5), doubles)


def multiply(a: Any, b: Any, bits: int = 31) -> Array:
    """The upper half of twice the product, with halves rounded up."""
    return np.minimum((a * b + 2 ** (bits - 1)) >> bits, 2**bits - 1)


def shift_right(values: Array, count: Any) -> Array:
    """Halves go away from zero."""
    half = np.left_shift(1, count, dtype=np.int64) >> 1
    return np.sign(values) * ((np.abs(values) + half) >> count)


def shift_left(values: Array, count: int, bits: int = 31) -> Array:
    """Saturates."""
    return np.clip(values << count, -(2**bits), 2**bits - 1)


def exp_of_negative(x: Array, integer_bits: int) -> Array:
    """With up to 5 integer bits, to 0. A series gives the last quarter, and each higher bit a constant factor."""
    fraction_bits = 31 - integer_bits
    quarter = 1 << (fraction_bits - 2)
    rest = (x & (quarter - 1)) - quarter
    result = _exp_of_last_quarter(shift_left(rest, integer_bits))
    for power in range(-2, integer_bits):
        has_bit = (rest - x) & (1 << (fraction_bits + power))
        result = np.where(has_bit, multiply(result, _fixed(math.exp(-(2.0**power)))), result)
    return np.where(x == 0, ONE, result)


def over_one_plus(x: Array) -> Array:
    """1 / (1 + x), for x from 0 to 1."""
    return shift_left(_two_over_one_plus(x), 1)


def sigmoid(x: Array, integer_bits: int) -> Array:
    of_size = over_one_plus(exp_of_negative(-np.abs(x), integer_bits))
    return np.select([x > 0, x < 0], [of_size, ONE - of_size], 2**30)


def tanh(x: Array, integer_bits: int) -> Array:
    """2 / (1 + exp(-2 |x|)) - 1. One more integer bit doubles a number."""
    two_over = _two_over_one_plus(exp_of_negative(-np.abs(x), integer_bits + 1))
    return np.sign(x) * shift_left(two_over - _fixed(1, 2), 2)


def _fixed(real: float, integer_bits: int = 0) -> int:
    return round(real * 2 ** (31 - integer_bits))


def _exp_of_last_quarter(a: Array) -> Array:
    """Taylor's series about -1/8, to the fourth power."""
    x = a + _fixed(1 / 8)
    square = multiply(x, x)
    cube = multiply(square, x)
    fourth = multiply(square, square)
    higher_terms = shift_right(multiply(shift_right(fourth, 2) + cube, _fixed(1 / 3)) + square, 1)
    centre = _fixed(math.exp(-1 / 8))
    return centre + multiply(centre, x + higher_terms)


def _two_over_one_plus(x: Array) -> Array:
    """With 2 integer bits, by Newton and Raphson's division."""
    half_sum = (x + ONE + 1) >> 1
    estimate = _fixed(48 / 17, 2) + multiply(half_sum, _fixed(-32 / 17, 2))
    for _ in range(_NEWTON_STEPS):
        error = _fixed(1, 2) - multiply(half_sum, estimate)
        estimate = estimate + shift_left(multiply(estimate, error), 2)
    return estimate
