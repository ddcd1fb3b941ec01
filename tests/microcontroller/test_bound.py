"""Counted cycles against sums worked out from the manuals, and programs that must get no bound."""

from dataclasses import replace

import numpy as np
import pytest
from bare_programs import assembled, bound_of_image, toolchain_of
from c_kernels import random_recipe
from random_graphs import RandomGraph
from tflite_cases import IN_BOTH, Case

from dse import Unproven
from dse.evaluators.codegen.quantiser import quantise
from dse.evaluators.microcontroller.evaluation import count
from dse.evaluators.networks.packing import pack
from dse.evaluators.networks.reading import read_network
from dse.evaluators.timing.real_inputs import draw
from dse.evaluators.timing.verification import expect
from dse.native import emulator
from dse.native.processes import NativeError

INPUT = "movw r0, #:lower16:input; movt r0, #:upper16:input; nop"  # 3 cycles, in 10 bytes
TABLE = "movw r2, #:lower16:table; movt r2, #:upper16:table; nop"
RETURN = 1 + 3


def on_m4(code, waits=0):
    toolchain = toolchain_of("cortex-m4", flash={"kib": 64, "wait_states": waits})
    return bound_of_image(toolchain, assembled(toolchain, f"{code}; bx lr"))


@pytest.mark.parametrize(
    ("code", "cycles"),
    [
        ("movs r0, #5; 1: subs r0, #1; bne 1b", 1 + 5 * 2 + 4 * 3),
        ("smlad r0, r1, r2, r3; sdiv r0, r1, r2", 1 + 12),
        (f"{INPUT}; ldr r1, [r0]; str r1, [r0, #4]; ldrd r2, r3, [r0]", 3 + 2 + 2 + 3),
        (f"{INPUT}; ldr r1, [r0, #2]; ldr r1, [r0, #1]; ldrh r1, [r0, #1]", 3 + 3 + 4 + 3),
        (f"{INPUT}; adds r0, #4; ldr r1, [r0]", 3 + 1 + 3),
        (f"{INPUT}; ldm r0, {{r1, r2, r3}}", 3 + 5),
        (f"{TABLE}; ldr r1, [r2]", 3 + 3),
        ("vmul.f32 s0, s1, s2; vadd.f32 s3, s0, s0; vfma.f32 s4, s1, s2; vdiv.f32 s5, s1, s2", 1 + 2 + 3 + 14),
        ("cmp r0, r1; ite lt; movlt r0, #1; movge r0, #0", 4),
        ("movs r0, #0; it eq; bxeq lr", 2),
        ("movs r0, #0; beq 1f; 1: nop", 1 + 4 + 1),
        (f"{INPUT}; {TABLE}; ldrb r1, [r0]; nop; ldr r1, [r2, r1]", 3 + 3 + 2 + 1 + 1 + 3 * 2),
    ],
)
def test_a_cortex_m4_takes_the_manuals_cycles(code, cycles):
    assert on_m4(code).cycles == cycles + RETURN


def test_every_fetch_and_constant_pays_the_wait_states():
    code = f"{TABLE}; ldr r1, [r2]; movs r0, #2; 1: subs r0, #1; bne 1b"
    fetched_words = (10 + 2 + 2 + 2 * 4 + 2) / 4
    in_vain = 4 + 1 + 4  # taken, not taken, and the return
    assert on_m4(code, waits=4).cycles - on_m4(code).cycles == 4 * (fetched_words + in_vain + 1)


def test_picorv32_takes_its_tables_cycles():
    toolchain = toolchain_of("rv32im")
    code = "li x5, 3; 1: mul x6, x6, x7; mulh x6, x6, x7; sw x6, -4(x2); addi x5, x5, -1; bnez x5, 1b; ret"
    assert bound_of_image(toolchain, assembled(toolchain, code)).cycles == 3 + 3 * (40 + 72 + 5 + 3) + 5 + 5 + 3 + 6


@pytest.mark.parametrize(
    ("code", "reason"),
    [
        (f"{INPUT}; ldr r1, [r0]; movw r2, #54321; cmp r1, r2; bne 1f; nop; 1:", "path depends on the input at `bne"),
        (f"{INPUT}; ldr r1, [r0]; push {{r1, r4}}; pop {{r2, r3}}; cbz r2, 1f; nop; 1:", "path depends"),
        (f"{INPUT}; movs r1, #0; strb r1, [r0]; ldr r1, [r0]; cbz r1, 1f; nop; 1:", "path depends"),
        (f"{INPUT}; vldr s0, [r0]; vcmp.f32 s0, #0; vmrs APSR_nzcv, fpscr; bvs 1f; nop; 1:", "path depends"),
        ("cmp r0, r1; mov r2, #0; it lt; movlt r2, #1; cbz r2, 1f; nop; 1:", "path depends"),
        ("cmp r0, r1; movs r2, #1; bcs 1f; nop; 1:", "path depends"),  # a move leaves the carry as it was
        ("movs r2, #0; cmp r0, r1; it hi; movhi r2, r2; cbz r2, 1f; nop; 1:", "path depends"),
        (f"{INPUT}; {TABLE}; ldrb r1, [r0]; ldrb r1, [r2, r1]; cbz r1, 1f; nop; 1:", "path depends"),
        ("cmp r0, r1; it ne; bxne lr", "path depends"),
        (f"{INPUT}; ldrb r1, [r0]; strb r1, [r0, r1]", "which address is written"),
        (f"{INPUT}; cmp r1, r2; it ne; ldrne r1, [r0]", "whether memory is accessed"),
        (f"{INPUT}; ldr r1, [r0]; sub sp, sp, r1; add sp, sp, r1", "moves the stack pointer"),
        ("mrs r0, apsr", "does not know the effect of `mrs"),
    ],
)
def test_what_another_input_could_change_gets_no_bound(code, reason):
    bound = on_m4(code)
    assert bound.cycles is None
    assert reason in bound.refused


def test_a_counter_stays_steady_through_the_stack_beside_the_input():
    code = f"{INPUT}; ldr r1, [r0]; movs r2, #3; 1: push {{r1, r2}}; pop {{r1, r2}}; subs r2, #1; bne 1b"
    assert on_m4(code).instructions == 5 + 3 * 4 + 1
    assert on_m4(code).cycles


def test_an_instruction_that_the_file_lacks_gets_no_bound():
    toolchain = toolchain_of("rv32im")
    image = assembled(toolchain, "mul x5, x5, x5; ret")
    without = toolchain.processor.model_copy(update={"instructions": toolchain.processor.instructions[:3]})
    assert "cycles of `mul" in bound_of_image(replace(toolchain, processor=without), image).refused


def test_the_stack_is_measured_at_its_pointer_and_a_crash_is_named():
    toolchain = toolchain_of("cortex-m4")
    image = assembled(toolchain, "push {r4, lr}; sub sp, #40; add sp, #40; pop {r4, pc}")
    assert emulator.Emulator(image, "thumb").trace().stack_bytes == 48
    with pytest.raises(NativeError, match="crashed in the emulator"):
        on_m4(f"{TABLE}; str r0, [r2]")


def counted(name, graph, seed):
    """`count` raises if a bit differs from the plain loops'."""
    toolchain = toolchain_of(name)
    recipe = random_recipe(seed, lanes=[1])
    tiling = replace(recipe.tiling, dsp=toolchain.is_thumb, inline=seed % 4 == 1, prefetch=0)
    recipe = replace(recipe, tiling=tiling)
    network = pack(graph)
    level = ("O2", "Os", "O3", "O1", "O0")[seed % 5]
    return count(network, recipe, {}, expect(network, recipe.arithmetic, {}), toolchain, level)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["cortex-m4", "rv32im"])
def test_each_int8_operator_has_the_right_bits_and_one_path(name):
    for seed, kind in enumerate(IN_BOTH):
        metrics = counted(name, Case(seed, "int8").read(kind).graph, seed)
        assert metrics["cycles"] > metrics["instructions"], kind


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(10))
def test_a_random_graph_of_floats_has_one_path_on_a_cortex_m4(seed):
    random = RandomGraph(seed)
    graph = read_network(random.writer.write(*random.outputs)).graph
    if seed % 2:
        graph = quantise(graph, draw(graph, {}, 16, np.random.default_rng(0)))
    metrics = counted("cortex-m4", graph, seed)
    assert metrics["wcet_ms"] == pytest.approx(metrics["cycles"] / 84_000)


def test_floats_in_software_get_no_bound():
    metrics = counted("rv32im", Case(0, "float32").read("FULLY_CONNECTED").graph, 0)
    assert all(isinstance(metrics[name], Unproven) for name in ("cycles", "wcet_ms", "ram_kb"))
    assert "routine for floats" in metrics["wcet_ms"].reason
