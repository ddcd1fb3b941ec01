"""What a compiler's target supports, and building a kernel with the harness."""

import platform
import re
import shutil
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypedDict

from dse.core.digests import value_digest
from dse.core.errors import InputError
from dse.native.processes import NativeError, output_of, program_file
from dse.native.tally import with_tally

HARNESS = Path(__file__).with_name("harness.c")
_COMPILE_S = 300
_VECTOR_UNITS = {"__SSE4_1__": 4, "__AARCH64EL__": 4, "__AVX2__": 8, "__AVX512F__": 16}


@dataclass(frozen=True)
class Compiler:
    command: tuple[str, ...]
    """With the flags that select the target."""

    version: str
    lanes: tuple[int, ...] = (1,)
    fma: bool = False
    big_endian: bool = False
    x86_linux: bool = False
    gnu: bool = True
    """False for CompCert, which has no vector types, prefetch, fused single precision or optimisation levels."""

    registers: int = 16
    """For vectors narrower than 16 lanes, and for single floats."""

    files_digest: str = ""
    """Of its program, which may be the user's wrapper script, and of the files that its flags name."""

    def flags(self, level: str, lanes: int) -> list[str]:
        if not self.gnu:
            return []
        flags = [f"-{level}", "-ffp-contract=off"]
        if 16 in self.lanes and lanes < 16:
            # Narrower designs must not use AVX-512 behind their back, or Valgrind could not run them.
            flags.append("-mno-avx512f")
        return flags


class Executable(TypedDict):
    binary: bytes
    tallying: bytes  # the same, counting its instructions; empty except on x86-64 Linux
    code_bytes: int
    buffer_bytes: int  # static


def native_flags() -> list[str]:
    return ["-march=native"] if platform.machine() in ("x86_64", "AMD64") else []


def find_compiler(name: str, flags: Sequence[str]) -> Compiler:
    """Asks the compiler what its target has, given these flags."""
    if not shutil.which(name):
        raise InputError(f"the compiler {name!r} is not installed, or not on PATH")
    try:
        version = _version_of(name)
        if "CompCert" in version:
            return Compiler((name,), version, gnu=False, files_digest=_files_digest(name, []))
        text = output_of([name, *flags, "-dM", "-E", "-x", "c", "-"], " ".join([name, *flags]), 60)
    except NativeError as error:
        raise InputError(str(error).partition("\n")[0]) from None
    macros = {words[1]: words[-1] for words in map(str.split, text.splitlines()) if len(words) > 1}
    return Compiler(
        (name, *flags),
        version,
        (1, *sorted({lanes for macro, lanes in _VECTOR_UNITS.items() if macro in macros})),
        any(macro in macros for macro in ("__FP_FAST_FMAF", "__FMA__", "__ARM_FEATURE_FMA")),
        macros.get("__BYTE_ORDER__") == "__ORDER_BIG_ENDIAN__",
        {"__x86_64__", "__linux__"} <= macros.keys(),
        registers=16 if "__x86_64__" in macros else 32,
        files_digest=_files_digest(name, flags),
    )


def require_version(compiler: Compiler) -> None:
    if (found := _version_of(compiler.command[0])) != compiler.version:
        raise InputError(f"the machine that measures has {found}, but the driver has {compiler.version}")


def _version_of(name: str) -> str:
    return output_of([name, "--version"], name, 60).strip().partition("\n")[0]


def _files_digest(name: str, flags: Sequence[str]) -> str:
    """Kernels are built in an empty folder, so a flag names a file by its absolute path, as in -Wl,-T,/board.ld."""
    paths = [Path(text) for flag in flags for text in re.findall(r"/[^,]*", flag)]
    return value_digest([program_file(name), [path for path in paths if path.is_file()]])


def build(
    sources: Mapping[str, str],
    compiler: Compiler,
    flags: Sequence[str],
    host: Compiler,
    harness: str,
    tally: bool = True,
) -> Executable:
    """`sources` holds model.c, model.h and glue.h. The harness needs GNU C, so `host` compiles it and links."""
    require_version(compiler)
    with tempfile.TemporaryDirectory(prefix="dse") as folder:
        for name, text in {**sources, "harness.c": harness}.items():
            Path(folder, name).write_text(text)

        def run(*command: str) -> str:
            return output_of(command, command[0], _COMPILE_S, folder=folder)

        def linked(kernel: str) -> bytes:
            run(*host.command, "harness.o", kernel, "-o", "program")
            return Path(folder, "program").read_bytes()

        run(*host.command, *host.flags("O1", 1), "-c", "harness.c")
        run(*compiler.command, *flags, "-S", "model.c")
        run(*compiler.command, "-c", "model.s")
        tallying = b""
        if compiler.x86_linux and tally:
            Path(folder, "tally.s").write_text(with_tally(Path(folder, "model.s").read_text()))
            run(*compiler.command, "-c", "tally.s")
            tallying = linked("tally.o")
        names, sizes = map(str.split, run("size", "model.o").splitlines()[:2])
        size = dict(zip(names, sizes, strict=False))
        code_bytes = int(size["text"]) + int(size["data"])
        return Executable(
            binary=linked("model.o"), tallying=tallying, code_bytes=code_bytes, buffer_bytes=int(size["bss"])
        )
