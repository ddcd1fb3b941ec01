"""The effects of RV32IM's instructions, from objdump's text without aliases."""

import re

from dse.evaluators.microcontroller.instruction import PC, Effect, Transfer, union

_WIDTHS = {"b": 1, "h": 2, "w": 4}
_TRANSFER = re.compile(r"([ls])([bhw])u?")
_BRANCH = re.compile(r"b(eq|ne|ltu?|geu?)")
_COMPUTATION = re.compile(r"(add|and|or|xor|sll|sr[la]|slt)i?|slti?u|sub|lui|auipc|mul(h|hu|hsu)?|(div|rem)u?")


def register(number: int) -> int:
    """x0 holds nothing."""
    return 1 << number if number else 0


RETURN, STACK = register(1), register(2)


def effect_of(name: str, operands: str) -> Effect | None:
    registers = [register(int(number)) for number in re.findall(r"\bx(\d+)\b", operands)]
    if transfer := _TRANSFER.fullmatch(name):
        moved, base = registers
        return Effect(name, transfer=Transfer(transfer[1] == "s", (moved,), _WIDTHS[transfer[2]], base))
    if _BRANCH.fullmatch(name):
        return Effect(name, writes=PC, guard=union(*registers) | PC)  # PC, so that beq x0, x0 is conditional too
    if name in ("jal", "jalr"):
        return Effect(name, reads=union(*registers[1:]), writes=registers[0] | PC)
    if _COMPUTATION.fullmatch(name):
        return Effect(name, reads=union(*registers[1:]), writes=registers[0])
    return None
