"""Link a kernel into a program for a processor without an operating system."""

import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TypedDict

from dse.native.processes import output_of
from dse.native.toolchain import Compiler, require_version

FLASH_START = 0x0800_0000
RAM_START = 0x2000_0000
"""The stack lies below it."""

_COMPILE_S = 300
_LISTING_STYLES = {"thumb": "reg-names-raw", "rv32": "no-aliases,numeric"}
_LINKER_SCRIPT = f"""
SECTIONS {{
    .text {FLASH_START:#x} : {{ *(.text .text.*) code_end = .; *(.rodata .rodata.* .srodata .srodata.*) }}
    . = {RAM_START:#x};
    .data : {{ *(.data .data.* .sdata .sdata.*) }}
    .bss : {{ *(.sbss .sbss.* .bss .bss.* COMMON) ram_end = .; }}
    /DISCARD/ : {{ *(.ARM.exidx* .eh_frame) }}
}}
"""


class Image(TypedDict):
    """A linked program, whose function `entry` is all that runs."""

    flash: bytes
    initial_ram: bytes
    symbols: dict[str, int]
    listing: str
    """Its disassembly."""


def link(sources: Mapping[str, str], compiler: Compiler, flags: Sequence[str], instruction_set: str) -> Image:
    """Of the compiler's libraries it gets libgcc alone, which has the routines for floats."""
    with _workshop({**sources, "memory.ld": _LINKER_SCRIPT}, compiler) as shop:
        shop.compile(*flags, "-nostdlib", "-Tmemory.ld", "-Wl,-e,entry", "-lgcc")
        lines = map(str.split, shop.inspect("nm", "--defined-only").splitlines())
        symbols = {name: int(address, 16) for address, _, name in lines}
        style = _LISTING_STYLES[instruction_set]
        listing = shop.inspect("objdump", "-dz", "-M", style, f"--stop-address={symbols['code_end']}")
        return Image(flash=shop.section(".text"), initial_ram=shop.section(".data"), symbols=symbols, listing=listing)


def machine_code(sources: Mapping[str, str], compiler: Compiler, flags: Sequence[str]) -> bytes:
    """Of one C file, before it is linked."""
    with _workshop(sources, compiler) as shop:
        shop.compile(*flags, "-c")
        return shop.section(".text")


@dataclass(frozen=True)
class _Workshop:
    """A folder of sources, from which the file `built` is made."""

    folder: Path
    compiler: Compiler

    def compile(self, *flags: str) -> None:
        files = sorted(file.name for file in self.folder.glob("*.c"))
        self._run(*self.compiler.command, *files, *flags, "-o", "built")

    def inspect(self, tool: str, *options: str) -> str:
        return self._run(self._find(tool), *options, "built")

    def section(self, name: str) -> bytes:
        self._run(self._find("objcopy"), "-O", "binary", "-j", name, "built", "section")
        return (self.folder / "section").read_bytes()

    def _find(self, tool: str) -> str:
        """The one that belongs to the compiler."""
        return self._run(self.compiler.command[0], f"-print-prog-name={tool}").strip()

    def _run(self, *command: str) -> str:
        return output_of(command, command[0], _COMPILE_S, folder=self.folder)


@contextmanager
def _workshop(sources: Mapping[str, str], compiler: Compiler) -> Iterator[_Workshop]:
    require_version(compiler)
    with tempfile.TemporaryDirectory(prefix="dse") as folder:
        for name, text in sources.items():
            Path(folder, name).write_text(text)
        yield _Workshop(Path(folder), compiler)
