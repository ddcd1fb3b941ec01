"""A bare processor with its cross-compiler."""

import shutil
from collections.abc import Mapping
from dataclasses import dataclass

from dse.core.errors import InputError
from dse.evaluators.microcontroller.processor import Processor
from dse.native.bare_metal import Image, link
from dse.native.toolchain import Compiler, find_compiler

_PACKAGES = {"arm-none-eabi-gcc": "gcc-arm-none-eabi", "riscv64-unknown-elf-gcc": "gcc-riscv64-unknown-elf"}


@dataclass(frozen=True)
class CrossToolchain:
    processor: Processor
    compiler: Compiler

    @classmethod
    def of(cls, processor: Processor) -> "CrossToolchain":
        name = processor.compiler
        if name in _PACKAGES and not shutil.which(name):
            raise InputError(
                f"settings.microcontroller: the compiler {name} is not installed, or not on PATH; "
                f"on Debian and Ubuntu its package is {_PACKAGES[name]}"
            )
        try:
            return cls(processor, find_compiler(name, processor.flags))
        except InputError as error:
            raise InputError(f"settings.microcontroller: {error}") from None

    @property
    def is_thumb(self) -> bool:
        return self.processor.instruction_set == "thumb"

    @property
    def has_floats(self) -> bool:
        """Else each operation on one is a routine of the compiler's."""
        return self.compiler.fma

    def flags(self, level: str) -> list[str]:
        """Whatever the processor's own flags say, the object holds its machine code, in one section."""
        flags = [*self.compiler.flags(level, lanes=1), "-ffreestanding", "-fno-lto", "-fno-function-sections"]
        if not self.is_thumb:
            flags.append("-mno-relax")  # or the linker would change the code by where it lies
        return flags

    def link(self, sources: Mapping[str, str], level: str) -> Image:
        return link(sources, self.compiler, self.flags(level), self.processor.instruction_set)
