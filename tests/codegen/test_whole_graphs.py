"""Generated C for whole graphs: every tiling gives the plain loops' bits, and those are the graph's meaning."""

import platform
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
import torch
from c_kernels import (
    COMPILERS,
    OTHER_PROCESSORS,
    SANITIZED,
    assert_same_bits,
    random_recipe,
    run_self_test,
    write_kernel,
)
from model_zoo import published_model
from network_files import OnnxWriter, normal, write_steps
from onnx import TensorProto
from random_graphs import RandomGraph
from support import shared, write_onnx
from tflite_cases import IN_BOTH, Case
from torch import nn

from dse import InputError
from dse.evaluators.codegen.choices import Arithmetic, Tile, Tiling
from dse.evaluators.codegen.quantiser import quantise
from dse.evaluators.codegen.reference import PlainLoops
from dse.evaluators.codegen.simplify import simplify
from dse.evaluators.networks.interpreter import run
from dse.evaluators.networks.packing import pack
from dse.evaluators.networks.reading import read_network
from dse.evaluators.timing.designs import Outline, Recipe
from dse.evaluators.timing.real_inputs import draw
from dse.native.toolchain import native_flags

TARGETS = [native_flags(), native_flags(), []] + ([["-march=haswell"]] if platform.machine() == "x86_64" else [])
PLAIN = Recipe(Arithmetic(), Tiling())


def random_graph(seed):
    random = RandomGraph(seed)
    return read_network(random.writer.write(*random.outputs)).graph


def quantised(graph):
    return quantise(graph, draw(graph, {}, 16, np.random.default_rng(0)))


def assert_plain_loops_are_the_graph(graph, tolerance=1e-4, cases=3):
    inputs = draw(graph, {}, cases, np.random.default_rng(1))
    ours = PlainLoops(simplify(graph), Arithmetic(fused=True, sums=2)).run(inputs)
    for case in range(cases):
        for found, wanted in zip(ours, run(graph, [x[case] for x in inputs]), strict=True):
            np.testing.assert_allclose(found[case], wanted, rtol=tolerance, atol=tolerance)


def test_the_plain_loops_are_the_graphs_meaning():
    for seed in range(80):
        assert_plain_loops_are_the_graph(random_graph(seed))


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(24))
def test_every_tiling_of_a_random_graph_gives_the_same_bits(seed):
    graph = random_graph(seed)
    command = [COMPILERS[seed % len(COMPILERS)], f"-O{seed % 3 + 1}", *TARGETS[seed // 2 % len(TARGETS)]]
    assert_same_bits(quantised(graph) if seed % 3 == 1 else graph, random_recipe(seed), command)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(100, 110))
def test_sanitizers_find_nothing(seed):
    graph = random_graph(seed)
    assert_same_bits(quantised(graph) if seed % 2 else graph, random_recipe(seed), SANITIZED)


@pytest.mark.slow
@pytest.mark.parametrize(("seed", "kind"), list(enumerate([*IN_BOTH, "QUANTIZE"])))
def test_each_int8_operator_is_tflite_micros(seed, kind):
    graph = Case(seed, "int8").read(kind).graph
    assert_plain_loops_are_the_graph(graph, tolerance=0)
    assert_same_bits(graph, random_recipe(seed), ["gcc", "-O1", *TARGETS[seed % len(TARGETS)]])


@pytest.mark.slow
@pytest.mark.parametrize("processor", OTHER_PROCESSORS)
def test_other_processors_give_the_same_bits(processor):
    command, runner = OTHER_PROCESSORS[processor]
    if not (shutil.which(command[0]) and shutil.which(runner[0])):
        pytest.skip(f"needs {command[0]} and {runner[0]}")
    module, shape = published_model("medley")
    graph = read_network(write_onnx(module, shape)).graph
    for seed, each in enumerate([graph, quantised(graph), graph, graph]):
        recipe = random_recipe(seed, lanes=[4])
        storage = ("fp32", "fp32", "fp16", "int8")[seed]
        assert_same_bits(each, Recipe(Arithmetic(storage, fused=seed % 2 == 0), recipe.tiling), command, runner)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("lanes", "command", "runner"),
    [
        *((lanes, ["gcc", "-O1", *native_flags()], []) for lanes in (4, 8, 16)),
        (8, SANITIZED, []),
        (4, *OTHER_PROCESSORS["aarch64"]),
        (4, *OTHER_PROCESSORS["powerpc"]),
    ],
)
def test_two_pixels_share_a_half_empty_vector_without_changing_a_bit(lanes, command, runner):
    if not all(map(shutil.which, [command[0], *runner])):
        pytest.skip(f"needs {command[0]} and {runner[0]}")
    layers = [nn.Conv2d(3, lanes + lanes // 2, 3, padding=1), nn.ReLU(), nn.Conv2d(lanes + lanes // 2, lanes + 1, 1)]
    graph = read_network(write_onnx(nn.Sequential(*layers), (1, 3, 4, 13))).graph
    tiling = Tiling("panels", lanes, {1: Tile(2, 3, paired=True), 2: Tile(1, 4, paired=True)})
    assert_same_bits(graph, Recipe(Arithmetic(), tiling), command, runner)
    assert "w_twice" in Path("net.c").read_text()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "micros_arena"),
    [
        ("networks/mlperf_ad_fp32.tflite", 6224),
        ("networks/mlperf_ad_int8.tflite", 3984),
        ("networks/mlperf_kws_int8.tflite", 24_272),
        ("networks/mlperf_resnet8_fp32.tflite", 203_376),
        ("networks/mlperf_resnet8_int8.tflite", 55_984),
    ],
)
def test_a_published_network_goes_to_c_within_tflite_micros_arena(name, micros_arena):
    """The sizes are the totals that TFLite Micro's recording allocator prints."""
    graph = read_network(shared(name)).graph
    assert_plain_loops_are_the_graph(graph, tolerance=0 if "int8" in name else 1e-3, cases=2)
    recipe = Recipe(Arithmetic(fused=True), Tiling("panels", 8, {0: Tile(2, 4)}))
    assert_same_bits(graph, recipe, ["gcc", "-O1", *native_flags()])
    assert recipe.kernel(pack(graph), {}).arena.size <= micros_arena


def dense_with_biases(biases, weight_scale):
    case = Case(0, "int8")
    weights = case.writer.constant(np.full((len(biases), 168), 127, "i1"), np.float32(weight_scale))
    bias = case.writer.constant(np.array(biases, "i4"), np.float32(weight_scale) * case.grid[0])
    result = case.writer.add(
        "FULLY_CONNECTED", [case.x, weights, bias], case.result((1, len(biases))), "FullyConnected"
    )
    return read_network(case.writer.write(result)).graph


@pytest.mark.parametrize("weight_scale", [1e-9, 1e-8, 1e-7])
def test_a_dead_filters_bias_of_2_to_the_30_is_taken(weight_scale):
    graph = dense_with_biases([2**30 + 128, -(2**30) - 128, 5], weight_scale)
    assert_same_bits(graph, PLAIN, SANITIZED)


def test_sums_that_could_overflow_are_refused():
    with pytest.raises(InputError, match="could overflow 32 bits"):
        Outline.of(dense_with_biases([2**31 - 1000], 1e-7))


def test_a_nan_never_comes_out_as_a_number():
    module = nn.Sequential(
        nn.Conv1d(1, 4, 3, padding=1),
        nn.ReLU6(),
        nn.MaxPool1d(2),
        nn.Hardsigmoid(),
        nn.Flatten(),
        nn.Linear(16, 3),
        nn.Softmax(1),
    )
    graph = read_network(write_onnx(module, (1, 1, 8))).graph
    cases = np.where(np.eye(9, 8), np.nan, 0.5).astype("f").reshape(9, 1, 1, 8)
    for each in (graph, quantised(graph)):
        [outputs] = PlainLoops(simplify(each), Arithmetic()).run([cases])
        assert np.isnan(outputs[:8]).all() and np.isfinite(outputs[8]).all()
        assert_same_bits(each, Recipe(Arithmetic(), Tiling("panels", 4)), ["gcc", "-O1", *native_flags()])
        assert "NAN, NAN, NAN" in Path("net_test.c").read_text()


def test_an_infinite_input_is_clipped_where_the_network_clips_it():
    steps = [("Clip", [None, np.float32(0), np.float32(10)], {}), ("MatMul", [None, np.ones((2, 1), "f")], {})]
    loops = PlainLoops(simplify(read_network(write_steps([1, 2], steps)).graph), Arithmetic())
    assert loops.run([np.array([[[np.inf, 1]], [[-np.inf, 1]]], "f")])[0].ravel().tolist() == [11, 1]


def test_ports_have_the_files_own_types_and_order():
    writer = OnnxWriter()
    image, speed = writer.input([1, 4, 4, 3], TensorProto.UINT8), writer.input([1, 2], TensorProto.DOUBLE)
    writer.input([1])
    pixels = writer.add("Transpose", writer.add("Cast", image, to=TensorProto.FLOAT), perm=[0, 3, 1, 2])
    graph = read_network(writer.write(writer.add("Conv", pixels, normal(5, 3, 2, 2)), writer.add("Neg", speed))).graph
    assert_plain_loops_are_the_graph(graph, tolerance=1e-3)
    assert_same_bits(graph, Recipe(Arithmetic(), Tiling("panels", 4)), ["gcc", "-O1", *native_flags()])
    assert (
        "net_run(const uint8_t input[NET_INPUTS], const double input_2[NET_INPUTS_2], "
        "const float input_3[NET_INPUTS_3], float output[NET_OUTPUTS], double output_2[NET_OUTPUTS_2]);"
    ) in Path("net.h").read_text()


def test_a_quantised_onnx_file_runs_in_integers_within_a_step_or_two():
    module, shape = published_model("lenet")
    graph = quantised(read_network(write_onnx(module[:-1], shape)).graph)
    assert all(layer.integer for layer in Outline.of(graph).layers.values())
    assert_plain_loops_are_the_graph(graph, tolerance=2.01 * graph.nodes[-1].operator.quantisation.scale)


@pytest.mark.slow
def test_gcc_keeps_every_step_of_a_quantised_transformer():
    torch.manual_seed(0)
    layer = nn.Sequential(nn.TransformerEncoderLayer(8, 2, 16, batch_first=True, activation="gelu")).eval()
    graph = read_network(write_onnx(layer, (1, 5, 8))).graph
    assert_plain_loops_are_the_graph(graph)
    recipe = Recipe(Arithmetic(fused=True), Tiling("panels", 16))
    assert_same_bits(quantised(graph), recipe, ["gcc", "-O2", *native_flags()])


def test_a_flipped_bit_in_the_weights_fails_the_checksum():
    write_kernel(read_network(write_steps([1, 3], [("MatMul", [None, normal(3, 2)], {})])).graph, PLAIN)
    assert run_self_test(["gcc", "-O2"]).startswith("passed")
    before, _, after = Path("net_weights.c").read_text().rpartition("\\x00000000")  # padding, which no sum reads
    Path("net_weights.c").write_text(f"{before}\\x00000001{after}")
    assert run_self_test(["gcc", "-O2"]).startswith("FAILED: the weights")


@pytest.mark.slow
@pytest.mark.parametrize("compiler", COMPILERS)
def test_a_kernel_calls_no_library(compiler):
    module, shape = published_model("medley")
    graph = read_network(write_onnx(module, shape)).graph
    for each, lanes in ((graph, 1), (quantised(graph), 8)):
        write_kernel(each, Recipe(Arithmetic(fused=True), Tiling("panels", lanes, {0: Tile(1, 2)})))
        flags = native_flags() if lanes > 1 else []
        subprocess.run([compiler, "-O3", *flags, "-fno-stack-protector", "-c", "net.c"], check=True)
        needed = subprocess.run(["nm", "-uj", "net.o"], capture_output=True, text=True).stdout.split()
        assert needed and all(name.lstrip("_").startswith(("net_", "GLOBAL_OFFSET")) for name in needed)


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("cppcheck"), reason="needs cppcheck")
@pytest.mark.parametrize("in_integers", [False, True])
def test_the_portable_form_breaks_only_the_misra_rules_that_it_names(in_integers):
    module, shape = published_model("medley")
    graph = read_network(write_onnx(module, shape)).graph
    recipe = Recipe(Arithmetic("fp16", fused=True, sums=2), Tiling("panels", 1, {0: Tile(2, 2)}))
    write_kernel(quantised(graph) if in_integers else graph, recipe)
    command = ["cppcheck", "-q", "--addon=misra", "--enable=style", "--template={id}", "net.c", "net_weights.c"]
    found = set(subprocess.run(command, capture_output=True, text=True).stderr.split())
    assert found == {f"misra-c2012-{rule}" for rule in re.findall(r"Rule (\d+\.\d+)", Path("net.c").read_text())}
    assert len(found) == 2


def test_all_that_a_kernel_lacks_is_named_with_what_still_works():
    class Odd(nn.Conv3d):
        def forward(self, x):
            return super().forward(x).sin() ** torch.tensor(1.5)

    with pytest.raises(InputError) as refusal:
        simplify(read_network(write_onnx(Odd(1, 1, 1), (1, 1, 2, 2, 2))).graph)
    assert str(refusal.value).split("\n") == [
        "a C kernel cannot take these operators:",
        "- Conv at '/Conv': it has more than two dimensions",
        "- Sin at '/Sin': it is not supported",
        "- Pow at '/Pow': only roots, squares and cubes of floats have a form in C",
        "The closed loop can still run the file through its runtime, and it can be a GPU tenant.",
    ]
