"""A Numba type for a row of float32 values that stays in vector registers.

LLVM does not vectorise across an outer loop, nor keep such sums in registers, so hot kernels say it
themselves: `store(y, at, load(x, at) * 2 + 1)` handles `LANES` neighbouring values. `+ - * /` work lane by lane, and
a plain number stands for itself in every lane. Positions index a flat array and are not checked.
"""

import operator
import platform
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from llvmlite import ir
from numba import config, types
from numba.core import cgutils
from numba.core.codegen import get_host_cpu_features
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from dse.core.arrays import Floats
from dse.core.jit import njit

Lanes: TypeAlias = Any  # exists only in compiled code

_FEATURES = get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
LANES = 32 if "+avx512f" in _FEATURES else 16  # two registers
_ON_X86 = platform.machine().lower() in ("x86_64", "amd64")
_FLUSH_TO_ZERO, _SUBNORMALS_ARE_ZERO = 1 << 15, 1 << 6  # bits of x86's MXCSR register
_INT = ir.IntType(32)
_VECTOR = ir.VectorType(ir.FloatType(), LANES)

# For functions that only compiled code calls, and that allocate nothing. Leaving out the wrappers for Python and the
# counting of references saves compile time. The cached caller holds their machine code.
_INNER = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, "_nrt": False, "error_model": "numpy"}
kernel = njit(**_INNER)
inlined = njit(**_INNER, forceinline=True)


def aligned_zeros(size: int) -> Floats:
    """Starts on a cache line, so that no load straddles two."""
    buffer = np.zeros(size + 16, np.float32)
    return buffer[-buffer.ctypes.data % 64 // 4 :][:size]


class _LanesType(types.Type):  # type: ignore[misc]
    pass


_LANES = _LanesType("Lanes")


@register_model(_LanesType)
class _LanesModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _VECTOR)


def _in_every_lane(builder: Any, value: Any) -> Any:
    single = builder.insert_element(_VECTOR(None), value, _INT(0))
    return builder.shuffle_vector(single, single, ir.VectorType(_INT, LANES)(None))


def _vectors(context: Any, builder: Any, signature: Any, args: Any) -> list[Any]:
    return [
        value if kind == _LANES else _in_every_lane(builder, context.cast(builder, value, kind, types.float32))
        for kind, value in zip(signature.args, args, strict=True)
    ]


def _address(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    """Of the element that the first two arguments name."""
    return builder.gep(context.make_array(signature.args[0])(context, builder, args[0]).data, [args[1]])


def _define_operator(function: Callable[..., Any], instruction: str) -> None:
    @type_callable(function)
    def result_type(_: Any) -> Any:
        return lambda left, right: _LANES if _LANES in (left, right) else None

    @lower_builtin(function, _LanesType, _LanesType)
    @lower_builtin(function, _LanesType, types.Number)
    @lower_builtin(function, types.Number, _LanesType)
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return getattr(builder, instruction)(*_vectors(context, builder, signature, args), flags=["contract"])


_define_operator(operator.add, "fadd")
_define_operator(operator.sub, "fsub")
_define_operator(operator.mul, "fmul")
_define_operator(operator.truediv, "fdiv")


@intrinsic
def zeros(_: Any) -> Any:
    return _LANES(), lambda *_: _VECTOR(None)


@intrinsic
def lane_numbers(_: Any) -> Any:
    return _LANES(), lambda *_: _VECTOR([float(lane) for lane in range(LANES)])


@intrinsic
def load(_: Any, array: Any, at: Any) -> Any:
    """array[at : at + LANES]"""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(builder.bitcast(_address(context, builder, signature, args), _VECTOR.as_pointer()), align=4)

    return _LANES(array, types.int64), generate


@intrinsic
def store(_: Any, array: Any, at: Any, values: Any) -> Any:
    """array[at : at + LANES] = values"""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        target = builder.bitcast(_address(context, builder, signature, args), _VECTOR.as_pointer())
        builder.store(args[2], target, align=4)

    return types.void(array, types.int64, _LANES), generate


@intrinsic
def spread(_: Any, array: Any, at: Any) -> Any:
    """array[at] in every lane."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _in_every_lane(builder, builder.load(_address(context, builder, signature, args)))

    return _LANES(array, types.int64), generate


@intrinsic
def gather(_: Any, array: Any, at: Any, step: Any) -> Any:
    """array[at::step][:LANES]"""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        address = _address(context, builder, signature, args)
        values = _VECTOR(None)
        for lane in range(LANES):
            values = builder.insert_element(values, builder.load(address), _INT(lane))
            address = builder.gep(address, [args[2]])
        return values

    return _LANES(array, types.int64, types.int64), generate


@intrinsic
def if_greater(_: Any, left: Any, right: Any, then: Any, otherwise: Any) -> Any:
    """np.where(left > right, then, otherwise)"""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        a, b, chosen, other = _vectors(context, builder, signature, args)
        return builder.select(builder.fcmp_ordered(">", a, b), chosen, other)

    return _LANES(left, right, then, otherwise), generate


@intrinsic
def sqrt(_: Any, values: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _call(builder, f"llvm.sqrt.v{LANES}f32", _VECTOR, args[0])

    return _LANES(_LANES), generate


@intrinsic
def total(_: Any, values: Any) -> Any:
    """The sum of the lanes, by halves."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        sums = args[0]
        while half := sums.type.count // 2:
            halves = (ir.VectorType(_INT, half)(list(range(first, first + half))) for first in (0, half))
            sums = builder.fadd(*(builder.shuffle_vector(sums, sums, lanes) for lanes in halves))
        return builder.extract_element(sums, _INT(0))

    return types.float32(_LANES), generate


@intrinsic
def flush_subnormals(_: Any) -> Any:
    """Has this thread treat them as zero, and gives the mode for `restore_mode`. Only x86 is slow with them."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        slot = cgutils.alloca_once_value(builder, _INT(0))
        _move_mode(builder, "stmxcsr", slot)
        mode = builder.load(slot)
        builder.store(builder.or_(mode, _INT(_FLUSH_TO_ZERO | _SUBNORMALS_ARE_ZERO)), slot)
        _move_mode(builder, "ldmxcsr", slot)
        return mode

    return types.int32(), generate


@intrinsic
def restore_mode(_: Any, mode: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        _move_mode(builder, "ldmxcsr", cgutils.alloca_once_value(builder, args[0]))

    return types.void(types.int32), generate


def _move_mode(builder: Any, instruction: str, slot: Any) -> None:
    if _ON_X86:
        _call(builder, f"llvm.x86.sse.{instruction}", ir.VoidType(), builder.bitcast(slot, cgutils.voidptr_t))


def _call(builder: Any, name: str, result: Any, argument: Any) -> Any:
    function = cgutils.get_or_insert_function(builder.module, ir.FunctionType(result, [argument.type]), name)
    return builder.call(function, [argument])
