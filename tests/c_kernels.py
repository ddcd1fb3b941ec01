"""Build a graph's emitted files and run their self-test."""

import shutil
import subprocess
from pathlib import Path

import numpy as np

from dse.evaluators.codegen.choices import Arithmetic, Tile, Tiling
from dse.evaluators.networks.packing import pack
from dse.evaluators.timing.deployment import deployable
from dse.evaluators.timing.designs import Recipe
from dse.evaluators.timing.verification import expect
from dse.native.toolchain import native_flags

STRICT = ["-Wall", "-Wextra", "-Werror"]
COMPILERS = [name for name in ("gcc", "clang") if shutil.which(name)]
SANITIZED = ["gcc", "-O0", *native_flags(), "-fsanitize=address,undefined", "-fno-sanitize-recover=all"]
OTHER_PROCESSORS = {
    "aarch64": (["aarch64-linux-gnu-gcc", "-O1", "-static"], ["qemu-aarch64"]),
    "aarch64 with dot products": (
        ["aarch64-linux-gnu-gcc", "-O1", "-static", "-march=armv8.2-a+dotprod"],
        ["qemu-aarch64"],
    ),
    "powerpc": (["powerpc-linux-gnu-gcc", "-O1", "-static"], ["qemu-ppc"]),
}


def random_recipe(seed, lanes=(1, 4, 8, 16)):
    rng = np.random.default_rng(seed)

    def pick(*choices):
        return choices[rng.integers(len(choices))]

    tiles = {
        number: Tile(pick(1, 2, 3), pick(1, 2, 3, 5), pick(1, 2, 4), pick(True, False), pick(True, False))
        for number in range(3)
    }
    layout = pick("panels", "panels", "columns", "rows")
    tiling = Tiling(layout, pick(*lanes), tiles, pick(0, 16), pick(0, 0, 16), pick(True, True, False))
    return Recipe(Arithmetic(pick("fp32", "fp16", "bf16", "int8"), pick(True, False), pick(1, 2, 8)), tiling)


def write_kernel(graph, recipe, command=("cc",)):
    network = pack(graph)
    expected = expect(network, recipe.arithmetic, {})
    for name, content in deployable(network, recipe, {}, expected, "net", command, {}).items():
        Path(name).write_bytes(content)


def run_self_test(command, runner=()):
    subprocess.run([*command, *STRICT, "net.c", "net_weights.c", "net_test.c", "-o", "test"], check=True)
    done = subprocess.run(["env", "ASAN_OPTIONS=detect_leaks=0", *runner, "./test"], capture_output=True, text=True)
    return done.stdout + done.stderr


def assert_same_bits(graph, recipe, command, runner=()):
    write_kernel(graph, recipe, command)
    assert run_self_test(command, runner).startswith("passed: 0 of"), (recipe, command)
