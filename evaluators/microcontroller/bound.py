"""A linked program's bound in cycles, or why it has none."""

import math
import re
from collections import Counter
from dataclasses import dataclass, field

from dse.evaluators.microcontroller.cycles import UnknownCycles, cycles_of
from dse.evaluators.microcontroller.listing import instructions_of
from dse.evaluators.microcontroller.processor import Processor
from dse.evaluators.microcontroller.walk import Doubt, Walk, follow
from dse.native.bare_metal import Image
from dse.native.emulator import MOST_EVENTS, Trace

_FLOAT_ROUTINE = re.compile(r"__aeabi_(c?[df]|u?[il]2[df]).*|__.*[sd]f.*")
_DOUBTS = {
    Doubt.BRANCH: "the path depends on the input at",
    Doubt.CONDITIONAL_ACCESS: "the input decides whether memory is accessed by",
    Doubt.STORE_ADDRESS: "the input decides which address is written by",
    Doubt.STACK: "the input moves the stack pointer at",
    Doubt.NOT_UNDERSTOOD: "the analysis does not know the effect of",
}


@dataclass(frozen=True)
class Bound:
    instructions: int
    """On the traced path."""

    cycles: int | None = None
    refused: str = ""
    """Why `cycles` is None."""

    by_function: dict[str, int] = field(default_factory=dict)


def bound_of(image: Image, trace: Trace, processor: Processor) -> Bound:
    instructions = instructions_of(image["listing"], processor.instruction_set)
    walk = follow(trace, instructions, image, processor.instruction_set)
    executed = int(walk.tallies["passed"].sum())
    if walk.doubt:
        return Bound(executed, refused=_explain(walk))
    if not trace.is_whole:
        return Bound(
            executed, refused=f"a call takes over {MOST_EVENTS:,} instructions and accesses, which is the limit"
        )
    try:
        cycles = cycles_of(walk, instructions, processor)
    except UnknownCycles as error:
        return Bound(executed, refused=str(error))
    by_function: Counter[str] = Counter()
    for instruction, own in zip(instructions, cycles.tolist(), strict=True):
        by_function[instruction.function] += own
    return Bound(
        executed, math.ceil(cycles.sum()), by_function={name: round(n) for name, n in by_function.items() if n}
    )


def _explain(walk: Walk) -> str:
    if not walk.doubted:
        return "the program ran something that is no instruction"
    function = walk.doubted.function
    text = f"{_DOUBTS[walk.doubt]} `{walk.doubted.text}` in {function}"
    if _FLOAT_ROUTINE.fullmatch(function):
        text += (
            ", the compiler's routine for floats that this processor lacks. Use a network with int8 inputs and "
            "outputs, or a processor with such a floating-point unit"
        )
    return text
