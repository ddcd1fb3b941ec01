"""A processor without an operating system, as its file describes it."""

from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from dse.core.schema import Schema, read_named

_Megahertz = Annotated[float, Field(gt=0, le=5000)]


class Memory(Schema):
    kib: PositiveFloat
    wait_states: int = Field(ge=0, le=10_000)
    """The cycles that an access takes beyond the manual's, when every cache and buffer misses."""

    @property
    def kb(self) -> float:
        return self.kib * 1.024


class Penalties(Schema):
    """Cycles beyond an instruction's own, except for the two that count fetches."""

    access: NonNegativeInt = 0
    """For each word or less that it loads or stores. An unaligned one counts as two or three."""

    flash_read: NonNegativeInt = 0
    """For each access to a constant."""

    jump: NonNegativeInt = 0
    """For one that always writes the program counter."""

    taken_branch: NonNegativeInt = 0
    """For a conditional one that does."""

    jump_fetches: NonNegativeInt = 0
    """Words that may have been fetched in vain at either of those."""

    branch_fetches: NonNegativeInt = 0
    """The same at a branch that is not taken."""

    fresh_address: NonNegativeInt = 0
    """Where the instruction before wrote a register of its address."""

    fresh_float: NonNegativeInt = 0
    """Where the instruction before computed a float that it reads."""


class InstructionGroup(Schema):
    cycles: PositiveInt
    names: str
    """With spaces between them."""


class Processor(Schema):
    instruction_set: Literal["thumb", "rv32"]
    compiler: str
    flags: tuple[str, ...] = ()
    clock_mhz: _Megahertz
    flash: Memory
    ram: Memory
    penalties: Penalties = Penalties()
    instructions: tuple[InstructionGroup, ...] = Field(min_length=1)

    @model_validator(mode="after")
    def _check_names(self) -> Self:
        names = [name for group in self.instructions for name in group.names.split()]
        if twice := [name for name in names if names.count(name) > 1]:
            raise ValueError(f"the instruction {twice[0]!r} is listed twice")
        return self

    @cached_property
    def cycles(self) -> dict[str, int]:
        """By an instruction's name."""
        return {name: group.cycles for group in self.instructions for name in group.names.split()}


class Chip(Schema):
    """A processor's name or file, and where the user's chip differs from it."""

    processor: str
    clock_mhz: _Megahertz | None = None
    flash: Memory | None = None
    ram: Memory | None = None

    @model_validator(mode="before")
    @classmethod
    def _take_a_name(cls, data: Any) -> Any:
        return {"processor": data} if isinstance(data, str) else data


def find_processor(chip: Chip, folder: Path) -> Processor:
    shipped = Path(__file__).with_name("processors")
    processor = read_named(Processor, "settings.microcontroller.processor", chip.processor, shipped, folder)
    own = {"clock_mhz": chip.clock_mhz, "flash": chip.flash, "ram": chip.ram}
    return processor.model_copy(update={key: value for key, value in own.items() if value is not None})
