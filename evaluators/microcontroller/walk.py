"""Follow a traced call, and find out whether any input could have taken another path.

A register or a byte of RAM is *varying* if it may differ between two calls. At the start all are, but for the stack
pointer and the return address; whatever is computed from something varying is varying too. If the program counter
never is, then by induction over the trace every input takes this very path. So one call proves it for all.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import Any

import numpy as np

from dse.core.arrays import Ints
from dse.core.jit import njit
from dse.evaluators.microcontroller import rv32, thumb
from dse.evaluators.microcontroller.instruction import PC, Instruction
from dse.native.bare_metal import FLASH_START, RAM_START, Image
from dse.native.emulator import ACCESS, STACK_BYTES, Trace

_MOST_MOVED = 32
_NO_ACCESS = -1
_RAM_FROM = RAM_START - STACK_BYTES
_ROW = np.dtype(
    [
        *((name, np.int64) for name in ("reads", "writes", "touches", "guard", "address")),
        *((name, np.int64) for name in ("size", "width", "count")),
        ("moved", np.int64, _MOST_MOVED),
        ("is_store", np.bool_),
        ("may_jump", np.bool_),
        ("is_understood", np.bool_),
    ],
    align=True,
)
_TALLY = np.dtype(
    [(name, np.int64) for name in ("passed", "jumped", "flash_accesses", "ram_accesses", "unknown_accesses")]
)


class Doubt(IntEnum):
    """Why another input might take longer."""

    NONE = 0
    BRANCH = 1
    CONDITIONAL_ACCESS = 2
    STORE_ADDRESS = 3
    NOT_UNDERSTOOD = 4
    STACK = 5


@dataclass(frozen=True)
class Walk:
    tallies: np.ndarray[Any, Any]
    """For each instruction, how often it was `passed` (also with a false condition) and `jumped`, and its
    `flash_accesses`, `ram_accesses` and `unknown_accesses`, whose addresses vary."""

    doubt: Doubt
    doubted: Instruction | None
    """The first instruction with a doubt."""


def follow(trace: Trace, instructions: Sequence[Instruction], image: Image, instruction_set: str) -> Walk:
    numbers = np.full(len(image["flash"]) // 2 + 1, len(instructions), np.int32)  # by halfword
    numbers[[(each.address - FLASH_START) // 2 for each in instructions]] = np.arange(len(instructions))
    tallies = np.zeros(len(instructions) + 1, _TALLY)
    ram = np.ones(image["symbols"]["ram_end"] - _RAM_FROM, np.bool_)
    registers = thumb if instruction_set == "thumb" else rv32
    steady = PC | registers.STACK | registers.RETURN
    doubt, number = _follow(trace.events, numbers, _rows(instructions), ~steady, registers.STACK, ram, tallies)
    doubted = instructions[number] if doubt and number < len(instructions) else None
    return Walk(tallies[:-1], Doubt(doubt), doubted)


def _rows(instructions: Sequence[Instruction]) -> Any:
    """With a last one for an address that holds no instruction."""
    rows = np.zeros(len(instructions) + 1, _ROW)
    for row, instruction in zip(rows, instructions, strict=False):
        row["size"] = instruction.size
        if not (effect := instruction.effect):
            continue
        row["is_understood"] = True
        row["may_jump"] = effect.changes & PC != 0
        for name in ("reads", "writes", "touches", "guard"):
            row[name] = getattr(effect, name)
        if transfer := effect.transfer:
            row["address"], row["width"], row["is_store"] = transfer.address, transfer.width, transfer.is_store
            row["count"] = len(transfer.registers)
            row["moved"][: len(transfer.registers)] = transfer.registers
    return rows


@njit(cache=True)
def _follow(
    events: Ints, numbers: Ints, rows: Any, varying: int, stack: int, ram: Any, tallies: Any
) -> tuple[int, int]:
    """The first doubt, and its instruction's number. The tallies cover the whole trace in any case."""
    first_doubt, doubted = 0, 0
    at = 0
    address = np.int64(events[0])
    while at < len(events):
        number = numbers[(address - FLASH_START) // 2]
        row, tally = rows[number], tallies[number]
        is_reported = events[at] == address  # the emulator leaves out one whose condition is false
        accessed = _NO_ACCESS
        if is_reported:
            at += 1
            if at < len(events) and events[at] & ACCESS:
                accessed = int(events[at]) - ACCESS
            while at < len(events) and events[at] & ACCESS:
                at += 1

        doubt = 0
        is_known = row.is_understood and (is_reported or row.guard != 0)
        if not is_known:
            doubt = Doubt.NOT_UNDERSTOOD.value
        elif row.count and varying & row.guard:
            doubt = Doubt.CONDITIONAL_ACCESS.value
        elif row.is_store and varying & row.address:
            doubt = Doubt.STORE_ADDRESS.value
        elif not row.count:
            varying = _after_computing(row, varying)
        if row.count and accessed != _NO_ACCESS:
            _tally_accesses(row, tally, accessed, varying)
            varying = _after_transfer(row, varying, ram, accessed - _RAM_FROM)
        if varying & PC and not doubt:
            doubt = Doubt.BRANCH.value
        if varying & stack and not doubt:
            doubt = Doubt.STACK.value
        if doubt and not first_doubt:
            first_doubt, doubted = doubt, number

        tally.passed += 1
        address += row.size
        if at == len(events):  # the return
            tally.jumped += 1
        elif events[at] != address and (row.may_jump or not is_known):
            tally.jumped += 1
            address = np.int64(events[at])
    return first_doubt, doubted


@njit(cache=True, inline="always")
def _after_computing(row: Any, varying: int) -> int:
    if varying & (row.reads | row.guard):
        return varying | row.writes | row.touches
    if row.guard:  # it may have done nothing
        return varying
    return varying & ~row.writes


@njit(cache=True, inline="always")
def _after_transfer(row: Any, varying: int, ram: Any, first: int) -> int:
    """`first` is the place in `ram`, and negative for flash."""
    address_varies = varying & row.address != 0
    for place in range(row.count):
        register = row.moved[place]
        start = first + place * row.width
        if row.is_store:
            for byte in range(max(start, 0), min(start + row.width, len(ram))):
                ram[byte] = varying & register != 0
            continue
        is_varying = address_varies or start + row.width > len(ram)
        for byte in range(max(start, 0), min(start + row.width, len(ram))):
            is_varying |= ram[byte]
        varying = varying | register if is_varying else varying & ~register
    return varying


@njit(cache=True, inline="always")
def _tally_accesses(row: Any, tally: Any, address: int, varying: int) -> None:
    """An unaligned word takes two or three accesses, and a halfword two. A varying address may be odd."""
    is_unknown = varying & row.address != 0
    offset = 1 if is_unknown else address
    accesses = row.count
    if offset % row.width:
        accesses *= 3 if row.width == 4 and offset % 2 else 2
    if is_unknown:
        tally.unknown_accesses += accesses
    elif address < _RAM_FROM:
        tally.flash_accesses += accesses
    else:
        tally.ram_accesses += accesses
