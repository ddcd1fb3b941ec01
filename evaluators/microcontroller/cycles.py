"""The most cycles that a path can take: each instruction's worst case, with every fetch and every access a miss."""

from collections.abc import Sequence

import numpy as np

from dse.core.arrays import Floats
from dse.core.errors import InputError
from dse.evaluators.microcontroller.instruction import PC, Effect, Instruction
from dse.evaluators.microcontroller.processor import Penalties, Processor
from dse.evaluators.microcontroller.thumb import FLOATS
from dse.evaluators.microcontroller.walk import Walk

_FETCHED_BYTES = 4


class UnknownCycles(InputError):
    """The processor's file lacks an instruction on the path."""


def cycles_of(walk: Walk, instructions: Sequence[Instruction], processor: Processor) -> Floats:
    """For each instruction, over all its passes. Nothing here depends on where the linker puts the code."""
    penalties = processor.penalties
    flash_wait = processor.flash.wait_states
    tallies = walk.tallies
    cycles = np.zeros(len(instructions))
    for number in np.flatnonzero(tallies["passed"]).tolist():
        instruction, tally = instructions[number], tallies[number]
        effect = instruction.effect
        if not effect:
            raise UnknownCycles(
                f"the analysis does not know `{instruction.text}`; the processor's flags may select only a Cortex-M4's "
                "instructions, or RV32IM's without the compressed ones"
            )
        if effect.name not in processor.cycles:
            raise UnknownCycles(f"the cycles of `{instruction.text}` are not known; add them to the processor's file")
        each_pass = processor.cycles[effect.name] + flash_wait * instruction.size / _FETCHED_BYTES
        if number and (before := instructions[number - 1].effect):
            each_pass += _stall(before, effect, penalties)
        cycles[number] = tally["passed"] * each_pass
        if effect.changes & PC:
            cycles[number] += _jumping(instruction, tally["passed"], tally["jumped"], processor)

    flash_access = penalties.access + penalties.flash_read + flash_wait
    ram_access = penalties.access + processor.ram.wait_states
    cycles += tallies["flash_accesses"] * flash_access + tallies["ram_accesses"] * ram_access
    return cycles + tallies["unknown_accesses"] * max(flash_access, ram_access)


def _stall(before: Effect, effect: Effect, penalties: Penalties) -> int:
    """Also charged where the instruction was reached by a jump."""
    stall = 0
    if effect.transfer and effect.transfer.address & before.changes & ~PC:
        stall += penalties.fresh_address
    if effect.uses & before.writes & FLOATS:
        stall += penalties.fresh_float
    return stall


def _jumping(instruction: Instruction, passed: int, jumped: int, processor: Processor) -> int:
    penalties = processor.penalties
    flash_wait = processor.flash.wait_states
    in_vain = penalties.jump_fetches * flash_wait
    assert instruction.effect
    if not instruction.effect.guard:
        return passed * (penalties.jump + in_vain)
    following = instruction.address + instruction.size
    if instruction.text.endswith(f"{following:x}"):  # a trace cannot show whether such a branch was taken
        jumped = passed
    return jumped * (penalties.taken_branch + in_vain) + (passed - jumped) * penalties.branch_fetches * flash_wait
