"""Link a design's kernel, check its bits in the emulator, and count its memory and cycles."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from dse.core.unproven import Unproven
from dse.evaluators.codegen.kernel import Kernel
from dse.evaluators.codegen.pools import in_byte_order
from dse.evaluators.microcontroller.bound import bound_of
from dse.evaluators.microcontroller.toolchain import CrossToolchain
from dse.evaluators.timing.designs import Recipe
from dse.evaluators.timing.verification import Expected, require_same_bits, sizes_of
from dse.native.bare_metal import RAM_START
from dse.native.emulator import Emulator

CHECKED_CASES = 7


def count(
    network: bytes,
    recipe: Recipe,
    tuned: Mapping[int, Any],
    expected: Expected,
    toolchain: CrossToolchain,
    level: str,
) -> dict[str, Any]:
    processor = toolchain.processor
    kernel = recipe.kernel(network, tuned)
    image = toolchain.link(kernel.bare_sources(), level)
    emulator = Emulator(image, processor.instruction_set)
    _check_bits(emulator, kernel, expected)
    _write_case(emulator, kernel, expected["inputs"], 0)
    trace = emulator.trace()
    bound = bound_of(image, trace, processor)

    code_bytes = len(image["flash"]) + len(image["initial_ram"]) - kernel.stored_bytes
    buffer_bytes = image["symbols"]["ram_end"] - RAM_START
    metrics = {**sizes_of(kernel, code_bytes, buffer_bytes, trace.stack_bytes), "instructions": bound.instructions}
    if bound.cycles is None:
        # Another path may also go deeper into the stack.
        at_least = {name: Unproven(bound.refused, metrics[name]) for name in ("stack_bytes", "ram_kb", "memory_kb")}
        return {**metrics, **at_least, "cycles": Unproven(bound.refused), "wcet_ms": Unproven(bound.refused)}
    wcet_ms = bound.cycles / processor.clock_mhz / 1000
    return {**metrics, "cycles": bound.cycles, "wcet_ms": wcet_ms, "evidence": {"cycles": bound.by_function}}


def _write_case(emulator: Emulator, kernel: Kernel, inputs: Sequence[Any], case: int) -> None:
    names, _ = kernel.port_names
    for name, cases in zip(names, inputs, strict=True):
        emulator.write(name, in_byte_order(cases[case], big_endian=False))


def _check_bits(emulator: Emulator, kernel: Kernel, expected: Expected) -> None:
    _, names = kernel.port_names
    outputs = [cases[:CHECKED_CASES] for cases in expected["outputs"]]
    found = b""
    for case in range(CHECKED_CASES):
        _write_case(emulator, kernel, expected["inputs"], case)
        emulator.call()
        found += b"".join(emulator.read(name, cases[0].nbytes) for name, cases in zip(names, outputs, strict=True))
    require_same_bits(np.frombuffer(found, np.uint8).reshape(CHECKED_CASES, -1), outputs, big_endian=False)
