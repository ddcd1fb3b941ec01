"""Counted cycles: against PicoRV32's true ones, and against CMSIS-NN's on a Cortex-M4 under the same count.

Arguments choose the cases whose names hold them. docs/benchmarks.md names the variables that say where the peers are.
"""

import contextlib
import os
import shutil
import sys
import tempfile
from pathlib import Path

import dse
from benchmarks import cmsis_nn
from benchmarks.harness import emit, emit_missing, remark
from benchmarks.picorv32 import Simulator
from dse.evaluators.codegen.choices import Arithmetic
from dse.evaluators.microcontroller.bound import bound_of
from dse.evaluators.microcontroller.cycles import cycles_of
from dse.evaluators.microcontroller.listing import instructions_of
from dse.evaluators.microcontroller.processor import Chip, Memory, find_processor
from dse.evaluators.microcontroller.toolchain import CrossToolchain
from dse.evaluators.microcontroller.walk import follow
from dse.evaluators.networks.packing import pack
from dse.evaluators.networks.reading import read_network
from dse.evaluators.timing.designs import Recipe
from dse.evaluators.timing.verification import expect
from dse.native.bare_metal import link
from dse.native.emulator import Emulator

sys.path.append(str(Path(__file__).parents[1] / "tests"))

NETWORKS = Path(os.environ.get("NETWORKS", Path(__file__).parents[2] / "shared/data/networks"))
NAMES = ["kws_int8", "resnet8_int8", "ad_int8", "vww_int8", "sww_int8"]
RANDOM_KERNELS = 40
INPUTS = 3


def is_chosen(name):
    return not sys.argv[1:] or any(part in name for part in sys.argv[1:])


def picorv32_kernels():
    """Random int8 operators in random tilings, at every level, a third of them on memory with wait states."""
    from c_kernels import random_recipe
    from tflite_cases import IN_BOTH, Case

    kinds = ["CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED"] * 4 + list(IN_BOTH)
    for seed in range(RANDOM_KERNELS):
        kind = kinds[seed % len(kinds)]
        waits = (1 + seed % 4, seed % 2) if seed % 3 == 2 else (0, 0)
        recipe = Recipe(Arithmetic(), random_recipe(seed, lanes=[1]).tiling)
        yield kind.lower(), Case(seed, "int8").read(kind).graph, recipe, ("O2", "Os", "O0", "O1", "O3")[seed % 5], waits
    for name in ("kws_int8", "ad_int8"):
        if (file := NETWORKS / f"mlperf_{name}.tflite").exists():
            yield name, read_network(file).graph, Recipe(Arithmetic(), random_recipe(0, [1]).tiling), "O2", (0, 0)


def against_picorv32(core, folder):
    simulator = Simulator(core, folder / "verilated")
    ratios = {"no wait states": [], "wait states": []}
    for name, graph, recipe, level, waits in picorv32_kernels():
        flash, ram = (Memory(kib=1024, wait_states=each) for each in waits)
        processor = find_processor(Chip(processor="rv32im", flash=flash, ram=ram), folder)
        network = pack(graph)
        kernel = recipe.kernel(network, {})
        image = CrossToolchain.of(processor).link(kernel.bare_sources(), level)
        bound = bound_of(image, Emulator(image, "rv32").trace(), processor)
        assert bound.cycles, bound.refused
        expected = expect(network, recipe.arithmetic, {})
        true_cycles = set()
        for case in range(-INPUTS, 0):  # the random ones
            wanted = expected["outputs"][0][case].tobytes()
            given = {port: x[case].tobytes() for port, x in zip(kernel.port_names[0], expected["inputs"], strict=True)}
            cycles, output = simulator.run(image, processor, given, len(wanted))
            assert output == wanted, name
            true_cycles.add(cycles)
        assert len(true_cycles) == 1, name
        emit(name, "PicoRV32's true cycles", bound.cycles, cycles, "cycles", level=level, wait_states=waits)
        ratios["wait states" if any(waits) else "no wait states"].append(bound.cycles / cycles)
    for kind, each in ratios.items():
        remark(f"With {kind}, {len(each)} bounds are {min(each):.4f} to {max(each):.4f} times the true cycles.")


def cmsis_nn_cycles(graph, peer, processor):
    """The least over the libraries in the peer's folder and over some inputs, since its path depends on them."""
    toolchain = CrossToolchain.of(processor)
    expected = expect(pack(graph), Arithmetic(), {})
    counts = []
    for library in peer.glob("*.a"):
        flags = ["-O2", f"-I{peer / 'Include'}", str(library), "-lc"]
        image = link(cmsis_nn.sources(graph), toolchain.compiler, flags, "thumb")
        instructions = instructions_of(image["listing"], "thumb")
        emulator = Emulator(image, "thumb")
        for given, wanted in zip(expected["inputs"][0][:INPUTS], expected["outputs"][0], strict=False):
            emulator.write("input", given.tobytes())
            walk = follow(emulator.trace(), instructions, image, "thumb")
            assert emulator.read("output", wanted.nbytes) == wanted.tobytes()
            walk.tallies["unknown_accesses"] = 0  # in its favour, since they would be charged the worst
            counts.append(int(cycles_of(walk, instructions, processor).sum()))
    return min(counts)


def against_cmsis_nn(name, file, peer, folder):
    graph = read_network(file).graph
    for waits in (2, 0):
        chip = {"processor": "cortex-m4", "flash": {"kib": 1024, "wait_states": waits}}
        chip["ram"] = {"kib": 256, "wait_states": 0}
        study = dse.Study(
            problem="cpu_tiling", objectives={"cycles": "min"}, settings={"network": file, "microcontroller": chip}
        )
        best = dse.run(study, folder / f"{name}_{waits}", cache=folder / "cache").front[0]
        theirs = cmsis_nn_cycles(graph, peer, find_processor(Chip(**chip), folder))
        sizes = {key: best.metrics[key] for key in ("flash_kb", "ram_kb")}
        emit(name, "CMSIS-NN", int(best.metrics["cycles"]), theirs, "cycles", wait_states=waits, **sizes, **best.design)


def main():
    core = Path(os.environ.get("PICORV32_PATH", "absent"), "picorv32.v").absolute()
    peer = Path(os.environ.get("CMSIS_NN_PATH", "absent")).absolute()
    with tempfile.TemporaryDirectory() as top, contextlib.chdir(top):
        if not (core.exists() and shutil.which("verilator")):
            emit_missing("picorv32", "PicoRV32", "install Verilator, and set PICORV32_PATH")
        elif is_chosen("picorv32"):
            against_picorv32(core, Path(top))
        for name in filter(is_chosen, NAMES):
            file = NETWORKS / f"mlperf_{name}.tflite"
            if not any(peer.glob("*.a")):
                emit_missing(name, "CMSIS-NN", "set CMSIS_NN_PATH")
            elif file.exists():
                against_cmsis_nn(name, file, peer, Path(top))
            else:
                remark(f"{name} is left out, since {file.name} was not found")


if __name__ == "__main__":
    main()
