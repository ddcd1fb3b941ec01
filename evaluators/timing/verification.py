"""Before any timing: the kernel gives the plain loop's bits, by the same instructions for every input."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from dse.evaluators.timing.counting import Counts, can_simulate, from_counters, simulated, tallied
from dse.evaluators.timing.plan import Plan
from dse.evaluators.timing.storage import payload
from dse.native.harness import Machine, run_harness
from dse.native.processes import NativeError
from dse.native.toolchain import Executable

_COUNTED = [1, 2, 3]  # subnormals, and two cases of opposite signs


def check_bits(program: Executable, network: bytes, plan: Plan, expected: Mapping[str, Any], machine: Machine) -> int:
    """Raises if any output differs. Returns the bytes of stack that the kernel used."""
    cases = expected["cases"]
    outputs = expected["outputs"]
    lines = run_harness(program["binary"], machine, "check", payload(network, plan, cases, machine), len(cases))
    bits = np.array(lines["output"], np.uint32).reshape(outputs.shape)
    wrong = np.argwhere(bits != outputs.view(np.uint32))
    if len(wrong):
        case, output = wrong[0]
        raise NativeError(
            f"the kernel differs from the plain loop: output {output} of case {case} is "
            f"{bits.view(np.float32)[case, output]:.9g}, not {outputs[case, output]:.9g}; check the compiler's flags"
        )
    return lines["stack"][0][0]


def verify(
    program: Executable,
    stand_in: Executable | None,
    network: bytes,
    plan: Plan,
    expected: Mapping[str, Any],
    machine: Machine,
) -> dict[str, float]:
    """`stand_in` is the kernel built without AVX-512, whose cache misses Valgrind can simulate."""
    stack_bytes = check_bits(program, network, plan, expected, machine)
    counts = _count(program, stand_in, machine, payload(network, plan, expected["cases"][_COUNTED], machine))
    if len(set(counts.instructions)) > 1:
        raise NativeError(
            f"the compiler made the instruction count depend on the input: {', '.join(map(str, counts.instructions))}"
        )
    metrics = {name: values[-1] for name, values in vars(counts).items() if values}
    if cycles := metrics.pop("cycles", 0):
        metrics["ipc"] = metrics["instructions"] / cycles
    total = program["kernel_bytes"] + plan.stored_bytes + stack_bytes
    return {**metrics, "memory_kb": total / 1000, "code_kb": program["kernel_bytes"] / 1000, "stack_bytes": stack_bytes}


def _count(program: Executable, stand_in: Executable | None, machine: Machine, given: bytes) -> Counts:
    job = machine, given, len(_COUNTED)
    counts = from_counters(program["binary"], *job)
    if counts.instructions:
        return counts
    if can_simulate(machine):
        counts = simulated((stand_in or program)["binary"], *job)
    if program["tallying"] and (stand_in or not counts.instructions):
        counts = replace(counts, instructions=tallied(program["tallying"], *job))
    return counts
