"""Before any timing: the kernel gives the plain loops' bits, by the same instructions for every input."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import chain
from typing import Any, TypedDict

import numpy as np

from dse.evaluators.codegen.choices import Arithmetic
from dse.evaluators.codegen.kernel import Kernel
from dse.evaluators.codegen.reference import PlainLoops
from dse.evaluators.codegen.simplify import simplify
from dse.evaluators.networks.packing import unpack
from dse.evaluators.networks.tensors import Array
from dse.evaluators.timing.counting import Counts, can_simulate, from_counters, simulated, tallied
from dse.evaluators.timing.designs import Recipe
from dse.evaluators.timing.real_inputs import RealInputs, draw
from dse.native.harness import Machine, run_harness
from dse.native.processes import NativeError
from dse.native.toolchain import Executable

_LEAST_CASES, _MOST_CASES = 7, 64
_WORK = 200_000_000  # multiply-adds and activations, over the cases
_COUNTED = 4  # the first cases


class Expected(TypedDict):
    """Each list has an array [case, *its shape] for each of the network's inputs or outputs."""

    inputs: list[Array]
    outputs: list[Array]


def expect(network: bytes, arithmetic: Arithmetic, real: RealInputs) -> Expected:
    """The first cases are: an ordinary one, the same with a NaN, negated, subnormals, zeros, and with an infinity."""
    graph = simplify(unpack(network))
    count = int(np.clip(_WORK // (graph.multiply_adds + 10 * graph.activation_values), _LEAST_CASES, _MOST_CASES))
    inputs = draw(graph, real, count, np.random.default_rng(0))
    for x in (x.reshape(count, -1) for x in inputs):
        if x.dtype.kind == "f":
            x[1:6] = x[0]
            x[1, x.shape[1] // 2] = np.nan
            x[2], x[3], x[4] = -x[0], 1e-41, 0
            x[5, x.shape[1] // 2] = np.inf
        else:
            x[1], x[2] = np.iinfo(x.dtype).min, np.iinfo(x.dtype).max
    return Expected(inputs=inputs, outputs=PlainLoops(graph, arithmetic).run(inputs))


def generate(network: bytes, recipe: Recipe, tuned: Mapping[int, Any]) -> dict[str, Any]:
    """The sources for the harness, and the work of one call."""
    kernel = recipe.kernel(network, tuned)
    return {"sources": kernel.harness_sources(), "work": kernel.work()}


def check_bits(
    program: Executable, network: bytes, recipe: Recipe, tuned: Mapping[int, Any], expected: Expected, machine: Machine
) -> int:
    """Raises if any output differs. Returns the bytes of stack that the kernel used."""
    return _check_bits(program, recipe.kernel(network, tuned), expected, machine)


def verify(
    program: Executable,
    stand_in: Executable | None,
    simulate: bool,
    network: bytes,
    recipe: Recipe,
    tuned: Mapping[int, Any],
    expected: Expected,
    machine: Machine,
) -> dict[str, float]:
    """`stand_in` is the kernel built without AVX-512, whose cache misses Valgrind can simulate."""
    kernel = recipe.kernel(network, tuned)
    stack_bytes = _check_bits(program, kernel, expected, machine)
    given = kernel.payload([x[:_COUNTED] for x in expected["inputs"]], machine.big_endian)
    counts = _count(program, stand_in, simulate, machine, given)
    if len(set(counts.instructions)) > 1:
        raise NativeError(
            f"the compiler made the instruction count depend on the input: {', '.join(map(str, counts.instructions))}"
        )
    metrics: dict[str, float] = {name: values[-1] for name, values in vars(counts).items() if values}
    if cycles := metrics.pop("cycles", 0):
        metrics["ipc"] = metrics["instructions"] / cycles
    return metrics | sizes_of(kernel, program["code_bytes"], program["buffer_bytes"], stack_bytes)


def sizes_of(kernel: Kernel, code_bytes: int, buffer_bytes: int, stack_bytes: int) -> dict[str, float]:
    """`code_bytes` is all of the flash but the weights."""
    flash = code_bytes + kernel.stored_bytes
    ram = buffer_bytes + stack_bytes
    sizes = {
        "memory_kb": flash + ram,
        "flash_kb": flash,
        "ram_kb": ram,
        "arena_kb": kernel.arena.size,
        "code_kb": code_bytes + buffer_bytes,
    }
    return {**{name: size / 1000 for name, size in sizes.items()}, "stack_bytes": stack_bytes}


def _check_bits(program: Executable, kernel: Kernel, expected: Expected, machine: Machine) -> int:
    count = len(expected["inputs"][0])
    lines = run_harness(
        program["binary"], machine, "check", kernel.payload(expected["inputs"], machine.big_endian), count
    )
    printed = np.fromiter(chain.from_iterable(lines["output"]), np.uint8).reshape(count, -1)
    require_same_bits(printed, expected["outputs"], machine.big_endian)
    return lines["stack"][0][0]


def require_same_bits(printed: Array, outputs: Sequence[Array], big_endian: bool) -> None:
    """`printed` has the bytes of all outputs for each case. Processors differ in which NaN they make, so any will
    do for one."""
    first = 0
    for output in outputs:
        wanted = output.reshape(len(output), -1)
        own_bytes = printed[:, first : first + wanted[0].nbytes].copy()
        found = own_bytes.view(wanted.dtype.newbyteorder(">" if big_endian else "<")).astype(wanted.dtype)
        first += wanted[0].nbytes
        bits = f"u{wanted.itemsize}"
        differs = (found.view(bits) != wanted.view(bits)) & ~(np.isnan(found) & np.isnan(wanted))
        for case, place in np.argwhere(differs)[:1]:
            raise NativeError(
                f"the kernel differs from the plain loops: output {place} of case {case} is "
                f"{found[case, place]:.9g}, not {wanted[case, place]:.9g}; the compiler or its flags changed it"
            )


def _count(program: Executable, stand_in: Executable | None, simulate: bool, machine: Machine, given: bytes) -> Counts:
    job = machine, given, _COUNTED
    counts = from_counters(program["binary"], *job)
    if counts.instructions:
        return counts
    if can_simulate(machine) and (simulate or not program["tallying"]):
        counts = simulated((stand_in or program)["binary"], *job)
    if program["tallying"] and (stand_in or not counts.instructions):
        counts = replace(counts, instructions=tallied(program["tallying"], *job))
    return counts
