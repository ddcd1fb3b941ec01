"""What the analysis needs to know of a machine instruction. A set of registers is an integer with a bit for each."""

from dataclasses import dataclass

PC = 1 << 62


@dataclass(frozen=True)
class Transfer:
    """A load or store of registers that lie side by side in memory, the first at the lowest address."""

    is_store: bool
    registers: tuple[int, ...]
    width: int  # the bytes of each
    address: int  # the registers that give it


@dataclass(frozen=True)
class Effect:
    """Each register written may depend on each one read. A register that an instruction only steps, as a push does the
    stack pointer, is in neither set."""

    name: str
    reads: int = 0
    writes: int = 0
    touches: int = 0
    """Written in part, so they also depend on what they held."""

    guard: int = 0
    """The registers that decide whether it has any effect."""

    transfer: Transfer | None = None
    """In place of `reads` and `writes`."""

    @property
    def changes(self) -> int:
        if self.transfer and not self.transfer.is_store:
            return union(*self.transfer.registers)
        return self.writes

    @property
    def uses(self) -> int:
        if self.transfer and self.transfer.is_store:
            return union(*self.transfer.registers)
        return self.reads


@dataclass(frozen=True)
class Instruction:
    address: int
    size: int
    function: str
    text: str
    effect: Effect | None
    """None if it is not understood."""


def union(*sets: int) -> int:
    whole = 0
    for each in sets:
        whole |= each
    return whole
