"""The script that builds an emitted kernel as it was built for its count, and checks that the code is the same."""

import hashlib
import shlex
from collections.abc import Mapping
from typing import Any

from dse.evaluators.codegen.c_text import render
from dse.evaluators.microcontroller.toolchain import CrossToolchain
from dse.evaluators.timing.designs import Recipe
from dse.native.bare_metal import machine_code
from dse.native.processes import NativeError


def build_script(
    network: bytes, recipe: Recipe, tuned: Mapping[int, Any], symbol: str, toolchain: CrossToolchain, level: str
) -> bytes:
    compiler, flags = toolchain.compiler, toolchain.flags(level)
    counted, emitted = (
        machine_code(recipe.kernel(network, tuned, name).sources(), compiler, flags) for name in ("model", symbol)
    )
    if emitted != counted:
        raise NativeError(f"under the name {symbol} the kernel compiles to other code than was counted")
    script = render(
        "build.sh.j2",
        symbol=symbol,
        compiler=shlex.quote(compiler.command[0]),
        command=shlex.join([*compiler.command, *flags]),
        version=shlex.quote(compiler.version),
        digest=hashlib.sha256(counted).hexdigest(),
    )
    return script.encode()
