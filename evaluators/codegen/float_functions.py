"""Each elementwise operator in a kernel's single precision, without a branch or a library.

Each is written once, on values that are NumPy arrays for the plain loops and variables of C for the kernel. Every
operation rounds by itself, so both give the same bits. A NaN always comes out as one.
"""

import math
from collections.abc import Sequence
from typing import Any, Protocol

from dse.evaluators.codegen.storage import TINY, flushed
from dse.evaluators.networks.operators import elementwise as ops
from dse.evaluators.networks.operators.base import Operator

_EXPM1_SERIES = (1 / 120, 1 / 24, 1 / 6, 1 / 2, 1.0)  # expm1(t) / t, highest power first
_EXP_SERIES = tuple(1 / math.factorial(power) for power in range(7, -1, -1))
_ERF_SERIES = (1.061405429, -1.453152027, 1.421413741, -0.284496736, 0.254829592)  # Abramowitz and Stegun, 7.1.26
_LN2_HIGH, _LN2_LOW = 0.693359375, math.log(2) - 0.693359375  # the first has 9 bits, so its multiples are exact
ROUNDER = 1.5 * 2**23  # adding it leaves a whole number
_ONE_BITS, _ROOT_HALF_BITS, _INFINITE_BITS, _NAN_BITS = 0x3F800000, 0x3F3504F3, 0x7F800000, 0x7FC00000
_LARGEST_EXPONENT = 88.0


class Maths(Protocol):
    def call(self, primitive: str, *operands: Any) -> Any:
        """One of `native/templates/primitives.toml`."""


def flush(m: Maths, a: Any) -> Any:
    return m.call("zero_if_less", _size(m, a), TINY, a)


def larger(m: Maths, a: Any, b: Any) -> Any:
    return m.call("if_nan", b, m.call("at_least", a, b))


def smaller(m: Maths, a: Any, b: Any) -> Any:
    return m.call("if_nan", b, m.call("at_most", a, b))


def infinity(m: Maths) -> Any:
    return m.call("from_bits", _INFINITE_BITS)


def apply(m: Maths, operator: Operator, activation: ops.Activation | None, *operands: Any) -> Any:
    """A node's result from operands that have been flushed."""
    if isinstance(operator, ops.Activation):
        return activate(m, operator, *operands)
    return activate(m, activation, _arithmetic(m, operator, *operands))


def activate(m: Maths, activation: ops.Activation | None, a: Any) -> Any:
    """Of any value. The result is flushed."""
    if isinstance(activation, ops.Relu | ops.Clip):
        low, high = flushed([activation.low, activation.high]).tolist()
        a = m.call("zero_if_less", a, TINY, a) if low == 0 else flush(m, a)
        if low and low > -math.inf:
            a = m.call("at_least", a, low)
        return m.call("at_most", a, high) if high < math.inf else a
    a = flush(m, a)
    return flush(m, _smooth(m, activation, a)) if activation else a


def _arithmetic(m: Maths, operator: Operator, a: Any, b: Any) -> Any:
    match operator:
        case ops.Add():
            return a + b
        case ops.Sub():
            return a - b
        case ops.Mul():
            return a * b
        case ops.Div():
            return a / b
        case ops.Max():
            return larger(m, a, b)
        case ops.Min():
            return smaller(m, a, b)
        case ops.PRelu():
            return m.call("if_less", a, 0.0, a * b, a)
    raise NotImplementedError(operator.kind)


def _smooth(m: Maths, activation: ops.Activation, a: Any) -> Any:
    match activation:
        case ops.LeakyRelu(alpha=alpha):
            return m.call("if_less", a, 0.0, a * flushed(alpha).item(), a)
        case ops.Elu(alpha=alpha):
            below = _expm1_of_negative(m, a)
            return m.call("if_less", a, 0.0, below if alpha == 1 else below * alpha, a)
        case ops.Selu(alpha=alpha, gamma=gamma):
            return _smooth(m, ops.Elu(alpha), a) * gamma
        case ops.Sigmoid():
            return _sigmoid(m, a)
        case ops.Silu():
            return a * flush(m, _sigmoid(m, a))
        case ops.Tanh():
            return _tanh(m, a)
        case ops.Softplus():
            small = _exp(m, _size(m, a) * -1.0)
            return m.call("at_least", a, 0.0) + _twice_atanh(small / (small + 2.0), terms=7)
        case ops.Mish():
            power = flush(m, _exp(m, m.call("at_most", a, 20.0)))
            square = power * (power + 2.0)
            return a * (square / (square + 2.0))
        case ops.HardSigmoid(alpha=alpha, beta=beta):
            return m.call("at_most", m.call("at_least", a * alpha + beta, 0.0), 1.0)
        case ops.HardSwish():
            return a * _smooth(m, ops.HardSigmoid(1 / 6), a)
        case ops.Erf():
            tail = _erf_tail(m, a)
            return m.call("if_less", a, 0.0, tail - 1.0, 1.0 - tail)
        case ops.Gelu(approximate="tanh"):
            inner = a * (a * a * 0.044715 + 1.0) * (2 * math.sqrt(2 / math.pi))
            return a * flush(m, _sigmoid(m, inner))
        case ops.Gelu():
            half_tail = flush(m, _erf_tail(m, a * math.sqrt(0.5))) * 0.5
            return a * m.call("if_less", a, 0.0, half_tail, 1.0 - half_tail)
        case ops.Exp():
            return m.call("if_less", _LARGEST_EXPONENT, a, infinity(m), _exp(m, a))
        case ops.Log():
            return _of_positive(m, a, _log(m, a), infinity(m) * -1.0)
        case ops.Sqrt():
            return _of_positive(m, a, _root(m, a), 0.0)
        case ops.Reciprocal():
            return 1.0 / a
        case ops.Abs():
            return _size(m, a)
        case ops.Neg():
            return a * -1.0
    raise NotImplementedError(activation.kind)


def _size(m: Maths, a: Any) -> Any:
    return m.call("from_bits", m.call("iand", m.call("bits_of", a), 0x7FFFFFFF))


def _polynomial(x: Any, terms: Sequence[float]) -> Any:
    total = x * terms[0] + terms[1]
    for term in terms[2:]:
        total = total * x + term
    return total


def _expm1_of_negative(m: Maths, a: Any) -> Any:
    """From its series at a / 16, doubled four times by expm1(2t) = u (u + 2)."""
    t = m.call("at_most", m.call("at_least", a, -16.0), 0.0) * (1 / 16)
    u = _polynomial(t, _EXPM1_SERIES) * t
    for _ in range(4):
        u = u * (u + 2.0)
    return u


def _tanh(m: Maths, a: Any) -> Any:
    """tanh(-|a|) = e / (e + 2), where e = expm1(-2 |a|)."""
    e = _expm1_of_negative(m, _size(m, a) * -2.0)
    negative = e / (e + 2.0)
    return m.call("if_less", a, 0.0, negative, negative * -1.0)


def _exp(m: Maths, a: Any) -> Any:
    """2^n exp(r). Below -30, where its result will be flushed, it is constant."""
    held = m.call("at_most", m.call("at_least", a, -30.0), _LARGEST_EXPONENT)
    shifted = held * (1 / math.log(2)) + (ROUNDER + 127)
    n = shifted - (ROUNDER + 127)
    rest = held - n * _LN2_HIGH - n * _LN2_LOW
    return _polynomial(rest, _EXP_SERIES) * m.call("from_bits", m.call("shift_left", m.call("bits_of", shifted), 23))


def _sigmoid(m: Maths, a: Any) -> Any:
    return 1.0 / (_exp(m, m.call("at_most", a * -1.0, 30.0)) + 1.0)


def _erf_tail(m: Maths, a: Any) -> Any:
    """1 - erf(|a|)."""
    size = m.call("at_most", _size(m, a), 6.0)
    t = 1.0 / (size * 0.3275911 + 1.0)
    return _polynomial(t, _ERF_SERIES) * t * _exp(m, flush(m, size * size * -1.0))


def _twice_atanh(s: Any, terms: int) -> Any:
    """log((1 + s) / (1 - s))."""
    return _polynomial(s * s, [2 / (2 * power + 1) for power in reversed(range(terms))]) * s


def _log(m: Maths, a: Any) -> Any:
    """Of 2^n f, with f between the roots of a half and of two."""
    shifted = m.call("iadd", m.call("bits_of", a), _ONE_BITS - _ROOT_HALF_BITS)
    n = m.call("to_float", m.call("shift_right", shifted, 23)) - 127.0
    fraction = m.call("from_bits", m.call("iadd", m.call("iand", shifted, 0x7FFFFF), _ROOT_HALF_BITS))
    return _twice_atanh((fraction - 1.0) / (fraction + 1.0), terms=5) + n * _LN2_LOW + n * _LN2_HIGH


def _root(m: Maths, a: Any) -> Any:
    """Heron's steps, from the number whose exponent is half of a's."""
    size = _size(m, a)
    root = m.call("from_bits", m.call("iadd", m.call("shift_right", m.call("bits_of", size), 1), _ONE_BITS // 2))
    for _ in range(3):
        root = (root + size / root) * 0.5
    return root


def _of_positive(m: Maths, a: Any, ordinary: Any, at_zero: Any) -> Any:
    """Infinity and NaN stay, and a negative number gives NaN."""
    result = m.call("if_less", a, infinity(m), ordinary, a)
    result = m.call("if_less", a, TINY, at_zero, result)
    return m.call("if_less", a, 0.0, m.call("from_bits", _NAN_BITS), result)
