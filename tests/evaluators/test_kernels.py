"""Generated C against the plain loop, and the plain loop against independent statements of it."""

import platform
import shutil
import subprocess
from dataclasses import replace
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dse.evaluators.networks.builder import Builder
from dse.evaluators.networks.interpreter import run_exactly
from dse.evaluators.networks.operators.elementwise import (
    Add,
    Clip,
    Div,
    Elu,
    LeakyRelu,
    Max,
    Min,
    Mul,
    Relu,
    Sigmoid,
    Sub,
    Tanh,
)
from dse.evaluators.networks.operators.products import Conv, Dense
from dse.evaluators.networks.operators.windows import MaxPool, Window
from dse.evaluators.networks.packing import pack, unpack
from dse.evaluators.networks.tensors import Tensor
from dse.evaluators.timing.activations import activate
from dse.evaluators.timing.generator import deployable, kernel_sources
from dse.evaluators.timing.plan import STORAGE_BYTES, Arithmetic, Outline, Tiling, make_plan
from dse.evaluators.timing.reference import expect, plain_loop
from dse.evaluators.timing.sources import dense_chain, open_chain, random_network
from dse.evaluators.timing.storage import store
from dse.evaluators.timing.verification import check_bits, verify
from dse.native.harness import Machine
from dse.native.processes import NativeError
from dse.native.toolchain import HARNESS, build, find_compiler, native_flags

STRICT = ["-Wall", "-Wextra", "-Werror"]
COMPILERS = [name for name in ("gcc", "clang") if shutil.which(name)]
SIZE = st.sampled_from([1, 2, 3, 5, 7, 13, 16, 17, 31, 64, 67, 131, 200])
ARITHMETIC = st.builds(Arithmetic, st.sampled_from(list(STORAGE_BYTES)), st.booleans(), st.sampled_from([1, 2, 4, 8]))
TILING = st.builds(
    Tiling,
    st.sampled_from(["panels", "columns", "rows"]),
    st.sampled_from([16, 8, 4, 1]),
    st.lists(st.sampled_from([1, 2, 3, 4, 8]), min_size=1, max_size=3),
    st.sampled_from([0, 16, 64]),
    st.sampled_from([1, 2, 4, 16]),
    st.sampled_from([0, 16]),
)


ACTIVATIONS = [Relu(), Elu(), Tanh(), Sigmoid(), LeakyRelu(0.1), LeakyRelu(0.3), Clip(0, 0.6)]


@st.composite
def networks(draw):
    rng, inputs, builder = np.random.default_rng(draw(st.integers(0, 99))), draw(SIZE), Builder()

    def constant(values):
        return builder.constant(np.asarray(values, np.float32))

    x = builder.input("x", Tensor((1, 1, inputs)))
    scaled = draw(st.booleans())
    if scaled:
        low, mean = -rng.random(inputs), rng.random(inputs)
        for operator, values in ((Max(), low), (Min(), low + 2), (Sub(), mean), (Div(), mean + 1)):
            x = builder.add(operator, x, constant(values))
    elif draw(st.booleans()):
        x = builder.add(Clip(high=0.5), x)
    for _ in range(draw(st.integers(1, 3))):
        _, channels, length = builder.shape(x)
        kernel = draw(st.sampled_from([length, min(length, 3)]))
        filters, stride = draw(SIZE if kernel == length else st.sampled_from([1, 3, 8])), draw(st.integers(1, 3))
        weight = rng.normal(0, (kernel * channels) ** -0.5, (filters, channels, kernel))
        weight[rng.random(weight.shape) < 0.1] *= draw(st.sampled_from([0, 1e-5, 1e-39]))
        activation = draw(st.sampled_from([*ACTIVATIONS, None]))
        bias = constant(rng.normal(size=filters))
        if kernel == length:
            flat, rows = builder.reshape(x, (1, -1)), constant(weight.reshape(filters, -1))
            x = builder.reshape(builder.add(Dense(), flat, rows, bias, activation=activation), (1, -1, 1))
        else:
            x = builder.add(Conv(Window.even(1, kernel, stride)), x, constant(weight), bias, activation=activation)
            pool = min(draw(st.integers(1, 3)), builder.shape(x)[2])
            x = builder.add(MaxPool(Window.even(1, pool, pool)), x)
    if draw(st.booleans()):
        x = builder.transpose(x, 0, 2, 1)
    if scaled:
        x = builder.add(Add(), builder.add(Mul(), x, constant(-2)), constant(3))
    return pack(builder.finish({"y": x}))


def self_test(network, arithmetic, tiling, command, runner=()):
    plan = make_plan(Outline.of(open_chain(network)), arithmetic, tiling)
    for name, content in deployable(network, plan, expect(network, arithmetic, None), "net", command).items():
        Path(name).write_bytes(content)
    subprocess.run([*command, *STRICT, "net.c", "net_weights.c", "net_test.c", "-o", "test"], check=True)
    return subprocess.run([*runner, "./test"], capture_output=True, text=True)


def built(network, arithmetic, tiling, name="gcc", flags=None, edit=str):
    compiler, plan = find_compiler(name, native_flags()), make_plan(Outline.of(open_chain(network)), arithmetic, tiling)
    sources = {file: edit(text) for file, text in kernel_sources(plan).items()}
    flags = flags or compiler.flags("O2", plan.lanes)
    program = build(sources, plan.constants, compiler, flags, compiler, HARNESS.read_text())
    return program, network, plan, expect(network, arithmetic, None)


@pytest.mark.slow
@settings(max_examples=24)
@given(
    networks(), ARITHMETIC, TILING, st.sampled_from(COMPILERS), st.sampled_from(["-O3", "-O2", "-O0"]), st.booleans()
)
def test_every_tiling_gives_the_plain_loops_bits(network, arithmetic, tiling, compiler, level, portable):
    done = self_test(network, arithmetic, tiling, [compiler, level, *([] if portable else native_flags())])
    assert (done.returncode, done.stdout) == (0, "passed: 0 of 8 cases differ\n")


@pytest.mark.slow
@settings(max_examples=10)
@given(networks(), ARITHMETIC, TILING)
def test_sanitizers_find_nothing(network, arithmetic, tiling):
    sanitizers = ["-fsanitize=address,undefined", "-fno-sanitize-recover=all"]
    done = self_test(
        network,
        arithmetic,
        tiling,
        ["gcc", "-O0", *native_flags(), *sanitizers],
        ["env", "ASAN_OPTIONS=detect_leaks=0"],
    )
    assert (done.returncode, done.stderr) == (0, "")


@pytest.mark.slow
@pytest.mark.parametrize(("prefix", "emulator"), [("aarch64", "qemu-aarch64"), ("powerpc", "qemu-ppc")])
@pytest.mark.parametrize("storage", STORAGE_BYTES)
@settings(max_examples=3)
@given(networks(), ARITHMETIC, TILING)
def test_other_processors_give_the_same_bits(prefix, emulator, storage, network, arithmetic, tiling):
    if not (shutil.which(f"{prefix}-linux-gnu-gcc") and shutil.which(emulator)):
        pytest.skip(f"needs {prefix}-linux-gnu-gcc and {emulator}")
    command, tiling = [f"{prefix}-linux-gnu-gcc", "-O2", "-static"], replace(tiling, lanes=min(tiling.lanes, 4))
    assert self_test(network, replace(arithmetic, storage=storage), tiling, command, [emulator]).returncode == 0


def test_the_self_test_notices_another_arithmetic_and_no_library_is_called():
    network = random_network([40, 300, 70])
    assert self_test(network, Arithmetic(fused=True), Tiling("panels", 4, block=16), ["gcc", "-O3"]).returncode == 0
    subprocess.run(["gcc", "-O3", "-fno-stack-protector", "-c", "net.c"], check=True)
    needed = subprocess.run(["nm", "-u", "net.o"], capture_output=True, text=True).stdout.split()
    assert {name.lstrip("_") for name in needed} - {"U", "GLOBAL_OFFSET_TABLE_"} == {"net_weights", "net_constants"}
    plan = make_plan(Outline.of(open_chain(network)), Arithmetic(fused=False), Tiling("panels", 4, block=16))
    Path("net.c").write_text(kernel_sources(plan, "net")["net.c"])
    subprocess.run(["gcc", "net.c", "net_weights.c", "net_test.c", "-o", "test"], check=True)
    assert subprocess.run(["./test"], capture_output=True).returncode == 1


@given(networks())
def test_the_plain_loop_is_the_network(network):
    expected = expect(network, Arithmetic(sums=4), None)
    exact = run_exactly(unpack(network), expected["cases"])
    np.testing.assert_allclose(expected["outputs"], exact, atol=3e-5 * max(np.abs(exact).max(), 1))


@pytest.mark.parametrize("fused", [False, True])
def test_the_plain_loop_rounds_where_exact_fractions_say(fused):
    chain = open_chain(random_network([19, 1]))
    x = np.random.default_rng(1).normal(size=(20, 19)).astype(np.float32)

    def single(value):
        unit = Fraction(2) ** (int(np.floor(np.log2(abs(float(value))))) - 23)
        return round(value / unit) * unit

    for case, output in zip(x, plain_loop(chain, Arithmetic(fused=fused, sums=2), x), strict=True):
        sums = [Fraction(0)] * 2
        for i, (w, a) in enumerate(zip(chain.matrix(chain.links[0]).ravel(), case, strict=True)):
            product = Fraction(float(w)) * Fraction(float(a))
            sums[i % 2] = single((product if fused else single(product)) + sums[i % 2])
        assert float(output[0]) == single(single(sum(sums)) + Fraction(float(chain.bias(chain.links[0])[0])))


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
    network = open_chain(pack(dense_chain([3, 1]).with_numbers([weight], [np.zeros(1, np.float32)])))
    cases = np.array([[1e-10, 1e-30, 1e-41], [1, 1e-11, 1.0000001e-11], [0, 2, 1]], np.float32)
    assert plain_loop(network, Arithmetic(fused=True), cases).ravel().tolist() == [0, 0, np.float32(1e-11)]


def test_outlines_need_no_weights():
    assert Outline.of(dense_chain([6, 9, 4, 2])) == Outline.of(open_chain(random_network([6, 9, 4, 2])))
    assert Outline.of(dense_chain([6, *[512] * 8, 1])).parameters == 1_842_689


@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_a_kernels_activation_is_within_a_millionth_of_its_operator(activation):
    sizes = np.geomspace(1e-11, 1e4, 20_000)
    x = np.concatenate([-sizes, sizes]).astype(np.float32)
    with np.errstate(over="ignore"):
        exact = activation.compute(x.astype(np.float64))
    np.testing.assert_allclose(activate(x, activation), exact, rtol=2e-7, atol=1e-6)


def test_the_stack_is_the_same_in_every_process():
    job = built(random_network([9, 40, 2]), Arithmetic(), Tiling("panels", 16, [2]), flags=["-O0", "-ffp-contract=off"])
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
    counts = verify(program, None, *rest, machine)
    assert 2 * 210 < counts["instructions"] < 20 * 210 and 0 < counts["stack_bytes"] < 512
    branch = "if (less) { volatile int waste = 0; waste++; } OPAQUE(less);"
    program, *rest = built(network, Arithmetic(), Tiling(), edit=lambda text: text.replace("OPAQUE(less);", branch))
    with pytest.raises(NativeError, match="depend on the input"):
        verify(program, None, *rest, machine)


@pytest.mark.slow
@pytest.mark.skipif(platform.machine() != "x86_64" or not shutil.which("valgrind"), reason="needs both counts")
@pytest.mark.parametrize("compiler", COMPILERS)
def test_the_tally_agrees_with_valgrind(compiler):
    program, *rest = built(random_network([9, 70, 33, 2]), Arithmetic(sums=2), Tiling("panels", 4, [2]), compiler)
    simulated, tallied = (verify(program, None, *rest, Machine(runner=runner)) for runner in ((), ("env",)))
    assert tallied["instructions"] == pytest.approx(simulated["instructions"], rel=0.02)  # it leaves out padding
    assert simulated["l1_misses"] < 50


@pytest.mark.parametrize(
    ("code", "message"),
    [("for (volatile int i = 0; !i;) {}", "did not end within 1 s"), ("raise(SIGILL);", "illegal instruction")],
)
def test_a_kernel_that_hangs_or_traps_is_named(code, message):
    marker = "const float *const constants"
    job = built(
        random_network([2, 2]), Arithmetic(), Tiling(),
        edit=lambda text: "#include <signal.h>\n" + text.replace(marker, code + marker),
    )  # fmt: skip
    with pytest.raises(NativeError, match=message):
        check_bits(*job, Machine(timeout_s=1 if "within" in message else 600))
