"""Run a bare program in Unicorn, and record what it executes and which addresses it touches."""

import ctypes
from dataclasses import dataclass
from typing import Any

import numba
import numpy as np
import unicorn
from llvmlite import binding
from numba import types
from unicorn import arm_const, riscv_const
from unicorn.unicorn_py3.unicorn import uclib

from dse.core.jit import follow_callees
from dse.native.bare_metal import FLASH_START, RAM_START, Image
from dse.native.processes import NativeError

ACCESS = 1 << 31
"""Set in an event that is the address of a load or store. The others are addresses of instructions."""

MOST_EVENTS = 400_000_000
_PAGE = 4096
STACK_BYTES = 1 << 20
_END = FLASH_START - _PAGE  # where `entry` returns to
_TIMEOUT_S = 300

# A recording is one array of 32-bit words: these four, and then the events.
_USED, _STACK_REGISTER, _STACK_POINTER, _LOWEST_STACK = range(4)
_FIRST_EVENT = 4


@dataclass(frozen=True)
class _Core:
    architecture: int
    mode: int
    model: int
    stack: int
    link: int
    counter: int
    code_bit: int = 0  # set in the address of a function


_CORES = {
    "thumb": _Core(
        unicorn.UC_ARCH_ARM,
        unicorn.UC_MODE_THUMB | unicorn.UC_MODE_MCLASS,
        arm_const.UC_CPU_ARM_CORTEX_M4,
        arm_const.UC_ARM_REG_SP,
        arm_const.UC_ARM_REG_LR,
        arm_const.UC_ARM_REG_PC,
        code_bit=1,
    ),
    "rv32": _Core(
        unicorn.UC_ARCH_RISCV,
        unicorn.UC_MODE_RISCV32,
        riscv_const.UC_CPU_RISCV32_ANY,
        riscv_const.UC_RISCV_REG_SP,
        riscv_const.UC_RISCV_REG_RA,
        riscv_const.UC_RISCV_REG_PC,
    ),
}


@dataclass(frozen=True)
class Trace:
    events: np.ndarray[Any, np.dtype[np.uint32]]
    is_whole: bool
    """False if the call went on past `MOST_EVENTS`."""

    stack_bytes: int


class Emulator:
    def __init__(self, image: Image, instruction_set: str) -> None:
        self._symbols = image["symbols"]
        self._core = core = _CORES[instruction_set]
        self._engine = engine = unicorn.Uc(core.architecture, core.mode, core.model)
        engine.mem_map(_END, _PAGE + _whole_pages(len(image["flash"])), unicorn.UC_PROT_READ | unicorn.UC_PROT_EXEC)
        ram_bytes = STACK_BYTES + _whole_pages(self._symbols["ram_end"] - RAM_START)
        engine.mem_map(RAM_START - STACK_BYTES, ram_bytes, unicorn.UC_PROT_READ | unicorn.UC_PROT_WRITE)
        engine.mem_write(FLASH_START, image["flash"])
        engine.mem_write(RAM_START, image["initial_ram"])

    def write(self, symbol: str, content: bytes) -> None:
        self._engine.mem_write(self._symbols[symbol], content)

    def read(self, symbol: str, size: int) -> bytes:
        return bytes(self._engine.mem_read(self._symbols[symbol], size))

    def call(self) -> None:
        core, engine = self._core, self._engine
        engine.reg_write(core.stack, RAM_START)
        engine.reg_write(core.link, _END | core.code_bit)
        try:
            engine.emu_start(self._symbols["entry"] | core.code_bit, _END, _TIMEOUT_S * unicorn.UC_SECOND_SCALE)
        except unicorn.UcError as error:
            place = engine.reg_read(core.counter)
            raise NativeError(f"the kernel crashed in the emulator at {place:#x}: {error}") from None
        if engine.reg_read(core.counter) != _END:
            raise NativeError(f"the kernel did not end within {_TIMEOUT_S} s of emulation, and was stopped")

    def trace(self) -> Trace:
        """Makes one call."""
        recording = np.empty(_FIRST_EVENT + MOST_EVENTS, np.uint32)  # only the pages that are written take memory
        recording[:_FIRST_EVENT] = _FIRST_EVENT, self._core.stack, RAM_START, RAM_START
        hooks = [
            self._add_hook(unicorn.UC_HOOK_CODE, _on_instruction, recording),
            self._add_hook(unicorn.UC_HOOK_MEM_READ | unicorn.UC_HOOK_MEM_WRITE, _on_access, recording),
        ]
        self._engine.ctl_flush_tb()  # code that was translated before would call no hook
        try:
            self.call()
        finally:
            for hook in hooks:
                uclib.uc_hook_del(self._engine._uch, hook)
            self._engine.ctl_flush_tb()
        used = int(recording[_USED])
        return Trace(recording[_FIRST_EVENT:used], used < len(recording), RAM_START - int(recording[_LOWEST_STACK]))

    def _add_hook(self, kind: int, hook: Any, recording: Any) -> ctypes.c_size_t:
        """Through the C interface, since a call into Python for each instruction is some fifty times slower."""
        handle = ctypes.c_size_t()
        status = uclib.uc_hook_add(
            self._engine._uch, ctypes.byref(handle), kind, hook.address, recording.ctypes.data, 1, 0
        )
        if status != unicorn.UC_ERR_OK:
            raise unicorn.UcError(status)
        return handle


def _whole_pages(size: int) -> int:
    return _PAGE * (size // _PAGE + 1)


follow_callees()
_WORDS = types.CPointer(types.uint32)
binding.add_symbol("uc_reg_read", ctypes.cast(uclib.uc_reg_read, ctypes.c_void_p).value)
_read_register = types.ExternalFunction("uc_reg_read", types.intc(types.voidptr, types.intc, types.voidptr))


@numba.njit(inline="always")
def _record(recording: Any, event: int) -> None:
    if recording[_USED] < _FIRST_EVENT + MOST_EVENTS:
        recording[recording[_USED]] = event
        recording[_USED] += 1


@numba.cfunc(types.void(types.voidptr, types.uint64, types.uint32, _WORDS), cache=True)
def _on_instruction(engine: Any, address: int, _size: int, recording: Any) -> None:
    _record(recording, address)
    stack_pointer = numba.carray(recording, _FIRST_EVENT)[_STACK_POINTER:]
    _read_register(engine, recording[_STACK_REGISTER], stack_pointer.ctypes.data)
    recording[_LOWEST_STACK] = min(recording[_LOWEST_STACK], stack_pointer[0])


@numba.cfunc(types.void(types.voidptr, types.intc, types.uint64, types.intc, types.int64, _WORDS), cache=True)
def _on_access(_engine: Any, _kind: int, address: int, _size: int, _value: int, recording: Any) -> None:
    _record(recording, np.uint32(address) | ACCESS)
