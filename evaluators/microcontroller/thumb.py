"""The effects of a Cortex-M's instructions, from objdump's text with numbered registers."""

import re
from dataclasses import replace

from dse.evaluators.microcontroller.instruction import PC, Effect, Transfer, union

_FIRST_FLOAT = 16
FLOATS = (2**32 - 1) << _FIRST_FLOAT
NZ, CV, GE, FLOAT_FLAGS = (1 << bit for bit in range(48, 52))
STACK, RETURN = 1 << 13, 1 << 14

_CONDITION = "eq|ne|mi|pl|cs|cc|hs|lo|vs|vc|hi|ls|ge|lt|gt|le"
_REGISTERS = re.compile(r"\b([rsd])(\d+)(?:-[rsd](\d+))?\b")
_SINGLE = re.compile(r"(ldr|str)(s?b|s?h|d)?|v(ldr|str)")
_MULTIPLE = re.compile(r"(v?(?:ldm|stm|pop|push))(?:ia|db)?")
_WIDTHS = {"b": 1, "h": 2}


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


# Their first operand is only written, however few follow.
_UNARY = _names(
    "adr clz mov movw mvn neg rbit rev rev16 revsh rrx sxtb sxtb16 sxth uxtb uxtb16 uxth vabs vcvt vneg vsqrt"
)
# It is only written if at least two follow.
_BINARY = _names(
    """adc add addw and asr bic eor lsl lsr mla mls mul orn orr pkhbt pkhtb qadd qadd16 qadd8 qsub qsub16 qsub8 ror rsb
    sadd16 sadd8 sbc sbfx sdiv sel smlabb smlabt smlad smladx smlatb smlatt smlawb smlawt smlsd smmla smmlar smmul
    smmulr smuad smulbb smulbt smultb smultt smulwb smulwt smusd ssat ssat16 ssub16 ssub8 sub subw sxtab sxtab16 sxtah
    uadd16 uadd8 ubfx udiv usat usat16 usub16 usub8 uxtab uxtab16 uxtah vadd vdiv vmul vnmul vsub"""
)
_UPDATES = _names("bfc bfi movt vcvtb vcvtt vfma vfms vfnma vfnms vmla vmls vnmla vnmls")
_LONG_PRODUCTS = _names("smull umull")
_LONG_UPDATES = _names("smlal smlalbb smlald umaal umlal")
_COMPARISONS = _names("cmn cmp teq tst")
_COMPUTATIONS = _UNARY | _BINARY | _UPDATES | _LONG_PRODUCTS | _LONG_UPDATES | _COMPARISONS
_SETS_ALL_FLAGS = _names("adc add cmn cmp neg rsb sbc sub")
_SETS_GE = _names("sadd16 sadd8 ssub16 ssub8 uadd16 uadd8 usub16 usub8")
_READS_CARRY = _names("adc rrx sbc")


class Decoder:
    """Takes instructions in the order of their addresses, since an IT makes the next ones conditional."""

    def __init__(self) -> None:
        self._conditional = 0

    def effect_of(self, mnemonic: str, operands: str) -> Effect | None:
        name = mnemonic.partition(".")[0]
        if re.fullmatch("it[te]{0,3}", name):
            self._conditional = len(name) - 1
            return Effect("it")
        is_conditional = self._conditional > 0 or re.fullmatch(f"b({_CONDITION})", name)
        self._conditional = max(self._conditional - 1, 0)
        if not is_conditional:
            return _effect(name, operands)
        name, condition = name[:-2], name[-2:]
        effect = _effect(name, operands)
        flags = NZ if condition in ("eq", "ne", "mi", "pl") else NZ | CV
        return effect and replace(effect, guard=flags)


def _effect(name: str, operands: str) -> Effect | None:
    if name in ("b", "bl", "bx", "blx", "cbz", "cbnz"):
        return _branch(name, operands)
    if name in ("tbb", "tbh"):
        return Effect(name, transfer=Transfer(False, (PC,), _WIDTHS[name[-1]], union(*_registers(operands))))
    if single := _SINGLE.fullmatch(name):
        return _single_transfer(name, operands, _WIDTHS.get((single[2] or "w")[-1], 4))
    if multiple := _MULTIPLE.fullmatch(name):
        return _multiple_transfer(multiple[1], operands)
    if name == "nop":
        return Effect(name)
    if name == "vmov":
        return _move_of_floats(operands)
    if name in ("vcmp", "vcmpe"):
        return Effect(name, reads=union(*_registers(operands)), writes=FLOAT_FLAGS)
    if name == "vmrs" and operands.startswith("APSR_nzcv"):
        return Effect(name, reads=FLOAT_FLAGS, writes=NZ | CV)
    if name in _COMPUTATIONS:
        return _computation(name, operands, sets_flags=name in _COMPARISONS)
    if name.endswith("s") and name[:-1] in _COMPUTATIONS:
        return _computation(name[:-1], operands, sets_flags=True)
    return None


def _registers(text: str) -> list[int]:
    """In order. A double is its two floats."""
    found = []
    numbered = text.replace("sp", "r13").replace("lr", "r14").replace("pc", "r15")
    for kind, first, last in _REGISTERS.findall(numbered):
        for number in range(int(first), int(last or first) + 1):
            if kind == "r":
                found.append(PC if number == 15 else 1 << number)
            elif kind == "s":
                found.append(1 << _FIRST_FLOAT + number)
            else:
                found += [1 << _FIRST_FLOAT + 2 * number, 2 << _FIRST_FLOAT + 2 * number]
    return found


def _branch(name: str, operands: str) -> Effect:
    """An address in hexadecimal could be mistaken for a register, so only a register's place is searched."""
    writes = PC | RETURN if name in ("bl", "blx") else PC
    if name in ("cbz", "cbnz"):
        return Effect(name, writes=writes, guard=union(*_registers(operands.partition(",")[0])))
    if name in ("bx", "blx"):
        return Effect(name, reads=union(*_registers(operands)), writes=writes)
    return Effect(name, writes=writes)


def _single_transfer(name: str, operands: str, width: int) -> Effect:
    moved, _, address = operands.partition("[")
    return Effect(name, transfer=Transfer("str" in name, tuple(_registers(moved)), width, union(*_registers(address))))


def _multiple_transfer(name: str, operands: str) -> Effect:
    base, _, moved = operands.partition("{")
    is_store = name.endswith(("stm", "push"))
    return Effect(name, transfer=Transfer(is_store, tuple(_registers(moved)), 4, union(*_registers(base)) or STACK))


def _move_of_floats(operands: str) -> Effect | None:
    if "[" in operands:  # to or from half of a double
        return None
    registers = _registers(operands)
    written = max(len(registers) // 2, 1)
    return Effect("vmov", reads=union(*registers[written:]), writes=union(*registers[:written]))


def _computation(name: str, operands: str, sets_flags: bool) -> Effect:
    registers = _registers(operands)
    results = 1
    if name in _COMPARISONS:
        results = 0
    elif name in _LONG_PRODUCTS | _LONG_UPDATES:
        results = 2
    writes = union(*registers[:results])
    reads = union(*registers[results:])
    is_short_form = name in _BINARY and operands.count(",") == 1
    if is_short_form or name in _UPDATES | _LONG_UPDATES:
        reads |= writes
    if name in _READS_CARRY or "rrx" in operands:
        reads |= CV
    if name == "sel":
        reads |= GE
    if name in _SETS_GE:
        writes |= GE
    if not sets_flags:
        return Effect(name, reads, writes)
    if name in _SETS_ALL_FLAGS:
        return Effect(name, reads, writes | NZ | CV)
    return Effect(name, reads, writes | NZ, touches=CV)
