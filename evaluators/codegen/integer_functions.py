"""TFLite Micro's integer operators in a kernel's primitives.

A kernel holds each quantised value as its code, from 0 to 255: an int8 plus 128, or a uint8 as it is. The plain loops
do not use this file: they take the graph's own operators.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from dse.evaluators.codegen.float_functions import ROUNDER, Maths, flush
from dse.evaluators.networks.fixed_point import Multiplier
from dse.evaluators.networks.graph import Node
from dse.evaluators.networks.interpreter import evaluate
from dse.evaluators.networks.operators import elementwise as ops
from dse.evaluators.networks.operators.casting import Dequantise, Quantise
from dse.evaluators.networks.tensors import Array, Tensor

_JUST_UNDER_A_HALF = float(np.nextafter(np.float32(0.5), 0))


@dataclass(frozen=True)
class Rescaling:
    """A multiplier's parts. Each is a number, or a value that was loaded for a vector of filters."""

    gain: Any  # 2^shift for a positive shift; None for 1
    mantissa: Any
    shift: Any  # to the right
    half: Any  # of 2^shift, rounded down

    @classmethod
    def of(cls, multiplier: Multiplier) -> "Rescaling":
        gain, mantissa, shift, half = (int(part) for part in rescaling_table(multiplier))
        return cls(gain if gain != 1 else None, mantissa, shift, half)


def rescaling_table(multiplier: Multiplier) -> Array:
    right = np.maximum(-multiplier.shift, 0)
    gain = 1 << np.clip(multiplier.shift, 0, 30)
    return np.array([gain, multiplier.mantissa, right, (1 << right) >> 1]).astype(np.int32)


def code_offset(tensor: Tensor) -> int:
    return 128 if tensor.type == "int8" else 0


def zero_code(tensor: Tensor) -> int:
    assert tensor.quantisation
    return tensor.quantisation.zero + code_offset(tensor)


def code_bounds(node: Node) -> tuple[int, int]:
    """Of its result, with its activation."""
    assert node.result.quantisation
    steps = np.array([0, 255]) - zero_code(node.result)
    if isinstance(node.activation, ops.Relu | ops.Clip):
        steps = ops.clip_steps(steps, node.activation, node.result.quantisation)
    low, high = np.clip(steps + zero_code(node.result), 0, 255).tolist()
    return low, high


def rescale(m: Maths, a: Any, by: Rescaling, negatives_matter: bool = True) -> Any:
    """As `Multiplier.times`. Rounding a negative half away from zero costs three operations more."""
    product = m.call("high_product", a if by.gain is None else m.call("imul", a, by.gain), by.mantissa)
    if isinstance(by.shift, int) and by.shift == 0:
        return product
    nudged = m.call("iadd", product, by.half)
    if negatives_matter:
        nudged = m.call("isub", nudged, m.call("imin", m.call("shift_right", product, 31), by.half))
    return m.call("floor_shift", nudged, by.shift)


def to_code(m: Maths, node: Node, a: Any, by: Rescaling) -> Any:
    low, _ = code_bounds(node)
    zero = zero_code(node.result)
    return clamp(m, node, m.call("iadd", rescale(m, a, by, negatives_matter=low < zero), zero))


def clamp(m: Maths, node: Node, code: Any) -> Any:
    low, high = code_bounds(node)
    if (low, high) == (0, 255):
        return m.call("saturate", code)
    return m.call("imin", m.call("imax", code, low), high)


def arithmetic(m: Maths, node: Node, tensors: list[Tensor], *codes: Any) -> Any:
    operator = node.operator
    if isinstance(operator, ops.Max | ops.Min):
        return clamp(m, node, m.call("imax" if isinstance(operator, ops.Max) else "imin", *codes))
    first, second, result = (scale_of(tensor) for tensor in (*tensors, node.result))
    a, b = (m.call("isub", code, zero_code(tensor)) for code, tensor in zip(codes, tensors, strict=True))
    if isinstance(operator, ops.Mul):
        return to_code(m, node, m.call("imul", a, b), _rescaling(first * second / result))
    if isinstance(operator, ops.PRelu):
        above = rescale(m, m.call("imax", a, 0), _rescaling(first / result))
        below = rescale(m, m.call("imul", m.call("imin", a, 0), b), _rescaling(first * second / result))
        return clamp(m, node, m.call("iadd", m.call("iadd", above, below), zero_code(node.result)))
    common = 2 * max(first, second)
    a, b = (_widened(m, steps, scale / common) for steps, scale in ((a, first), (b, second)))
    total = m.call("iadd" if isinstance(operator, ops.Add) else "isub", a, b)
    return to_code(m, node, total, _rescaling(common / (2**ops.SUM_HEADROOM * result)))


def mean(m: Maths, node: Node, source: Tensor, count: int, total: Any) -> Any:
    by = Multiplier.of(scale_of(source) / scale_of(node.result)).over(count)
    return to_code(m, node, m.call("isub", total, count * zero_code(source)), Rescaling.of(by))


def pool_average(m: Maths, node: Node, count: int, total: Any) -> Any:
    """The quotient with halves away from the integer 0. The reciprocal is rounded up, so that no half falls short."""
    offset = code_offset(node.result)
    room = 30 - (256 * count).bit_length()
    length = count.bit_length()
    shift = room + length - 1
    mantissa = -(-(2 ** (30 + length)) // count)
    if mantissa == 2**31:  # a power of two
        mantissa, shift = 2**30, shift - 1
    quotient = rescale(m, m.call("isub", total, count * offset), Rescaling(1 << room, mantissa, shift, 1 << shift >> 1))
    return clamp(m, node, m.call("iadd", quotient, offset))


def table_of(node: Node, source: Tensor) -> Array:
    """The code that an operator of one operand gives for each code."""
    integers = (np.arange(256) - code_offset(source)).astype(source.type)
    return (evaluate(node, [source], [integers]).astype(int) + code_offset(node.result)).astype(np.uint8)


def quantise(m: Maths, node: Node, a: Any) -> Any:
    operator = node.operator
    assert isinstance(operator, Quantise)
    zero = operator.quantisation.zero + code_offset(node.result)
    m.call("note_nan", a)
    steps = flush(m, a) / operator.quantisation.scale
    held = m.call("at_least", m.call("if_less", steps, 255.0 - zero, steps, 255.0 - zero), 0.0 - zero)  # NaN too
    if operator.halves_away:
        whole = held + m.call("if_less", held, 0.0, -_JUST_UNDER_A_HALF, _JUST_UNDER_A_HALF)
    else:
        whole = held + ROUNDER - ROUNDER
    return m.call("iadd", m.call("to_int", whole), zero)


def dequantise(m: Maths, operator: Dequantise, source: Tensor, may_be_nan: bool, code: Any) -> Any:
    steps = m.call("to_float", m.call("isub", code, operator.quantisation.zero + code_offset(source)))
    real = flush(m, steps * operator.quantisation.scale)
    return real + m.call("nan_if_met") if may_be_nan else real


def scale_of(tensor: Tensor) -> float:
    assert tensor.quantisation
    return tensor.quantisation.scale


def _rescaling(real: float) -> Rescaling:
    return Rescaling.of(Multiplier.of(real))


def _widened(m: Maths, steps: Any, share: float) -> Any:
    """The operand with the larger scale has a share of exactly a half."""
    if share == 0.5:
        return m.call("shift_left", steps, ops.SUM_HEADROOM - 1)
    return rescale(m, m.call("shift_left", steps, ops.SUM_HEADROOM), _rescaling(share))
