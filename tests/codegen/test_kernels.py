"""A kernel's arithmetic against independent statements of it, and the checks that come before any timing."""

import platform
import shutil
from fractions import Fraction

import numpy as np
import pytest
from c_kernels import COMPILERS, assert_same_bits, random_recipe

from dse.evaluators.codegen.choices import Arithmetic, Tile, Tiling
from dse.evaluators.codegen.float_functions import activate
from dse.evaluators.codegen.numpy_maths import NumpyMaths
from dse.evaluators.codegen.reference import PlainLoops
from dse.evaluators.codegen.storage import store
from dse.evaluators.networks.operators import elementwise as ops
from dse.evaluators.networks.packing import unpack
from dse.evaluators.timing.designs import Recipe
from dse.evaluators.timing.sources import dense_chain, random_network
from dse.evaluators.timing.verification import check_bits, expect, generate, verify
from dse.native.harness import Machine
from dse.native.processes import NativeError
from dse.native.toolchain import HARNESS, build, find_compiler, native_flags

ACTIVATIONS = [kind() for kind in ops.Activation.__subclasses__()] + [ops.Clip(-1, 0.6), ops.Gelu("tanh"), ops.Elu(0.3)]


def built(network, arithmetic, tiling, name="gcc", flags=None, edit=str):
    compiler, recipe = find_compiler(name, native_flags()), Recipe(arithmetic, tiling)
    sources = generate(network, recipe, {})["sources"]
    sources["model.c"] = edit(sources["model.c"])
    program = build(sources, compiler, flags or compiler.flags("O2", tiling.lanes), compiler, HARNESS.read_text())
    return program, network, recipe, {}, expect(network, arithmetic, {})


def plain_loop(graph, arithmetic, cases):
    return PlainLoops(graph, arithmetic).run([cases[:, None]])[0][:, 0]


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(12))
def test_every_tiling_of_dense_layers_gives_the_plain_loops_bits(seed):
    sizes = np.random.default_rng(seed).choice([1, 2, 5, 16, 17, 67, 131, 200], 4).tolist()
    assert_same_bits(unpack(random_network(sizes)), random_recipe(seed), ["gcc", "-O1", *native_flags()])


@pytest.mark.parametrize("fused", [False, True])
def test_the_plain_loop_rounds_where_exact_fractions_say(fused):
    graph = unpack(random_network([19, 1]))
    weight, bias = graph.weights.values()
    x = np.random.default_rng(1).normal(size=(20, 19)).astype(np.float32)

    def single(value):
        unit = Fraction(2) ** (int(np.floor(np.log2(abs(float(value))))) - 23)
        return round(value / unit) * unit

    for case, output in zip(x, plain_loop(graph, Arithmetic(fused=fused, sums=2), x), strict=True):
        sums = [Fraction(0)] * 2
        for i, (w, a) in enumerate(zip(weight.ravel(), case, strict=True)):
            product = Fraction(float(w)) * Fraction(float(a))
            sums[i % 2] = single((product if fused else single(product)) + sums[i % 2])
        assert float(output[0]) == single(single(sum(sums)) + Fraction(float(bias[0])))


def test_storage_formats_round_as_torch_does():
    import torch

    layer = np.random.default_rng(0).normal(0, 0.2, (20, 50)).astype(np.float32)
    weight = torch.from_numpy(layer)
    assert (store(layer, "bf16").values == weight.bfloat16().float().numpy()).all()
    assert (store(layer, "fp16").values == weight.half().float().numpy()).all()
    steps = store(layer, "int8")
    assert (np.abs(steps.values * steps.scale[:, None] - weight.numpy()) <= steps.scale[:, None] * 0.5001).all()
    with pytest.raises(OverflowError, match="does not fit fp16"):
        store(layer * 1e7, "fp16")


def test_tiny_weights_and_inputs_make_no_subnormal():
    weight = np.array([[1e-30, 1e-11, -1e-11]], np.float32)
    network = dense_chain([3, 1]).with_numbers([weight], [np.zeros(1, np.float32)])
    cases = np.array([[1e-10, 1e-30, 1e-41], [1, 1e-11, 1.0000001e-11], [0, 2, 1]], np.float32)
    assert plain_loop(network, Arithmetic(fused=True), cases).ravel().tolist() == [0, 0, np.float32(1e-11)]


@pytest.mark.parametrize("activation", ACTIVATIONS, ids=str)
def test_each_function_is_within_a_millionth_of_its_operator_and_keeps_a_nan(activation):
    sizes = np.geomspace(1e-11, 1e9, 20_000)
    x = np.concatenate([-sizes, sizes, [0, np.nan]]).astype(np.float32)
    with np.errstate(all="ignore"):
        exact = activation.compute(x.astype(np.float64)).astype(np.float32)
        ours = activate(NumpyMaths(), activation, x)
    compared = ~((x > 88) & (x < 89))  # where exp overflows a little early
    np.testing.assert_allclose(ours[compared], exact[compared], rtol=1e-6, atol=1e-6)


def test_the_stack_is_the_same_in_every_process():
    job = built(
        random_network([9, 40, 2]), Arithmetic(), Tiling("panels", 16, {0: Tile(2)}), flags=["-O0", "-ffp-contract=off"]
    )
    assert len({check_bits(*job, Machine()) for _ in range(12)}) == 1


def test_a_compiler_that_changes_the_bits_is_caught():
    job = built(
        random_network([40, 40, 3]),
        Arithmetic(),
        Tiling(),
        edit=lambda text: text.replace("a * b;", "a * b * 1.0000001f;"),
    )
    with pytest.raises(NativeError, match="differs from the plain loop"):
        check_bits(*job, Machine())


@pytest.mark.skipif(platform.machine() != "x86_64" and not shutil.which("valgrind"), reason="nothing counts here")
@pytest.mark.parametrize("runner", [(), ("env",)], ids=["simulated", "tallied"])
def test_a_branch_on_data_is_caught(runner):
    network, machine = random_network([5, 30, 2]), Machine(runner=runner)
    program, *rest = built(network, Arithmetic(), Tiling())
    counts = verify(program, None, True, *rest, machine)
    assert 2 * 210 < counts["instructions"] < 20 * 210 and 0 < counts["stack_bytes"] < 512
    branch = "if (hidden) { volatile int waste = 0; waste++; } OPAQUE(hidden);"
    program, *rest = built(network, Arithmetic(), Tiling(), edit=lambda text: text.replace("OPAQUE(hidden);", branch))
    with pytest.raises(NativeError, match="depend on the input"):
        verify(program, None, True, *rest, machine)


@pytest.mark.slow
@pytest.mark.skipif(platform.machine() != "x86_64" or not shutil.which("valgrind"), reason="needs both counts")
@pytest.mark.parametrize("compiler", COMPILERS)
def test_the_tally_agrees_with_valgrind(compiler):
    program, *rest = built(
        random_network([9, 70, 33, 2]), Arithmetic(sums=2), Tiling("panels", 4, {0: Tile(2)}), compiler
    )
    simulated, tallied = (verify(program, None, True, *rest, Machine(runner=runner)) for runner in ((), ("env",)))
    assert tallied["instructions"] == pytest.approx(simulated["instructions"], rel=0.02)  # it leaves out padding
    assert simulated["l1_misses"] < 50


@pytest.mark.parametrize(
    ("code", "message"),
    [("for (volatile int i = 0; !i;) {}", "did not end within 1 s"), ("raise(SIGILL);", "illegal instruction")],
)
def test_a_kernel_that_hangs_or_traps_is_named(code, message):
    marker = "static float arena"
    job = built(
        random_network([2, 2]), Arithmetic(), Tiling(),
        edit=lambda text: "#include <signal.h>\n" + text.replace(marker, code + marker),
    )  # fmt: skip
    with pytest.raises(NativeError, match=message):
        check_bits(*job, Machine(timeout_s=1 if "within" in message else 600))
