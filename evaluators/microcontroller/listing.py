"""A program's instructions, from its disassembly."""

import re

from dse.evaluators.microcontroller import rv32, thumb
from dse.evaluators.microcontroller.instruction import Instruction

_FUNCTION = re.compile(r"[0-9a-f]+ <(.+)>:")
_INSTRUCTION = re.compile(r" *([0-9a-f]+):\t([0-9a-f ]+)\t([a-z][\w.]*)\s*(.*)")
_REMARK = re.compile(r"[@;<]| # ")


def instructions_of(listing: str, instruction_set: str) -> list[Instruction]:
    """Constants among the code are left out."""
    effect_of = thumb.Decoder().effect_of if instruction_set == "thumb" else rv32.effect_of
    instructions = []
    function = ""
    for line in listing.splitlines():
        if heading := _FUNCTION.fullmatch(line):
            function = heading[1]
        elif parts := _INSTRUCTION.fullmatch(line):
            address, code, mnemonic, rest = parts.groups()
            operands = _REMARK.split(rest)[0].strip()
            text = f"{mnemonic} {operands}".strip()
            size = len(bytes.fromhex(code))
            instructions.append(Instruction(int(address, 16), size, function, text, effect_of(mnemonic, operands)))
    return instructions
