"""Link a kernel into a program for a processor without an operating system."""

import shutil
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TypedDict

from dse.core.errors import InputError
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


def binary_tool(compiler: Compiler, name: str) -> str:
    """Such as the objdump that belongs to the compiler."""
    tool = output_of([compiler.command[0], f"-print-prog-name={name}"], compiler.command[0], 60).strip()
    if not shutil.which(tool):
        raise InputError(f"{compiler.command[0]} has no {name}; install its binutils")
    return tool


def link(sources: Mapping[str, str], compiler: Compiler, flags: Sequence[str], instruction_set: str) -> Image:
    """Of the compiler's libraries it gets libgcc alone, which has the routines for floats."""
    require_version(compiler)
    with tempfile.TemporaryDirectory(prefix="dse") as folder:
        for name, text in {**sources, "memory.ld": _LINKER_SCRIPT}.items():
            Path(folder, name).write_text(text)

        def run(*command: str) -> str:
            return output_of(command, command[0], _COMPILE_S, folder=folder)

        def section(name: str) -> bytes:
            run(binary_tool(compiler, "objcopy"), "-O", "binary", "-j", name, "program", "section")
            return Path(folder, "section").read_bytes()

        files = [name for name in sources if name.endswith(".c")]
        run(*compiler.command, *files, *flags, "-nostdlib", "-Tmemory.ld", "-Wl,-e,entry", "-lgcc", "-o", "program")
        lines = map(str.split, run(binary_tool(compiler, "nm"), "--defined-only", "program").splitlines())
        symbols = {name: int(address, 16) for address, _, name in lines}
        options = ["-dz", "-M", _LISTING_STYLES[instruction_set], f"--stop-address={symbols['code_end']}"]
        listing = run(binary_tool(compiler, "objdump"), *options, "program")
        return Image(flash=section(".text"), initial_ram=section(".data"), symbols=symbols, listing=listing)
