"""ONNX files as tools write them: quantised, half precision, with free lengths, odd operators and damage."""

import logging
import subprocess
import sys
import warnings
from pathlib import Path

import numpy as np
import onnx
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from network_files import OnnxWriter, normal, with_random_statistics, write_steps
from onnx import helper
from support import write, write_onnx
from torch import nn

from dse import InputError
from dse.evaluators.gpu.workload import workload_of
from dse.evaluators.networks.interpreter import run
from dse.evaluators.networks.reading import read_network
from dse.evaluators.networks.refusals import list_faults, unread_nodes


class Residual(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem = nn.Sequential(nn.Conv2d(3, 8, 3, 2, 1), nn.BatchNorm2d(8), nn.ReLU(), nn.MaxPool2d(2))
        self.block = nn.Sequential(nn.Conv2d(8, 8, 3, 1, 1, groups=8), nn.LeakyReLU(0.1), nn.AvgPool2d(3, 1, 1))
        self.head = nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(16, 6), nn.Linear(6, 4, bias=False))

    def forward(self, image):
        x = self.stem(image)
        return self.head(torch.cat([x + self.block(x), x * x.sigmoid()], 1)).softmax(1)


def residual_file():
    torch.manual_seed(0)
    return write_onnx(with_random_statistics(Residual()), (1, 3, 16, 16))


def quantised(plain, format, activations, per_channel=False):
    """Of own.onnx, whose graph is `plain`."""
    from onnxruntime import quantization

    images = iter([{plain.nodes[0].name: normal(1, 3, 16, 16)} for _ in range(8)])
    reader = type("Reader", (), {"get_next": lambda _: next(images, None)})()
    options = {"quant_format": quantization.QuantFormat[format], "activation_type": quantization.QuantType[activations]}
    quantization.quantize_static("own.onnx", "int8.onnx", reader, per_channel=per_channel, **options)
    return read_network(Path("int8.onnx"))


@pytest.mark.parametrize("per_channel", [False, True])
@pytest.mark.parametrize("activations", ["QInt8", "QUInt8"])
@pytest.mark.parametrize("format", ["QDQ", "QOperator"])
def test_onnx_runtimes_quantiser(format, activations, per_channel, caplog):
    caplog.set_level(logging.ERROR)
    plain = read_network(residual_file()).graph
    reading = quantised(plain, format, activations, per_channel)
    graph = reading.graph
    assert not graph.opaque and reading.check.startswith("agrees with ONNX Runtime")
    assert (graph.multiply_adds, graph.parameters) == (plain.multiply_adds, plain.parameters)
    assert graph.weight_bytes < plain.weight_bytes / 2 and workload_of(graph).multiply_adds == plain.multiply_adds
    image = normal(1, 3, 16, 16)
    np.testing.assert_allclose(run(graph, [image])[0], run(plain, [image])[0], atol=0.02)


@pytest.mark.parametrize("counts_padding", [False, True])
@pytest.mark.parametrize("padding", [0, 1])
def test_a_quantised_pool_that_overhangs(padding, counts_padding):
    pool = nn.AvgPool2d(3, 2, padding, ceil_mode=True, count_include_pad=counts_padding)
    plain = read_network(write_onnx(nn.Sequential(nn.Conv2d(3, 4, 1), pool), (1, 3, 16, 16))).graph
    reading = quantised(plain, "QOperator", "QUInt8")
    assert not reading.graph.opaque and reading.check.startswith("agrees with ONNX Runtime")


@pytest.mark.parametrize("seed", range(3))
def test_nodes_in_any_order(seed):
    plain = read_network(residual_file()).graph
    model = onnx.load("own.onnx")
    nodes = [model.graph.node[int(place)] for place in np.random.default_rng(seed).permutation(len(model.graph.node))]
    del model.graph.node[:]
    model.graph.node.extend(nodes)
    onnx.save(model, "shuffled.onnx")
    image = normal(1, 3, 16, 16)
    np.testing.assert_array_equal(run(read_network(Path("shuffled.onnx")).graph, [image]), run(plain, [image]))


def test_a_cycle_is_named():
    file = write_steps([1, 4], [("Relu", [None], {}), ("Tanh", [None], {})])
    model = onnx.load(file)
    model.graph.node[0].input[0] = model.graph.node[1].output[0]
    onnx.save(model, file)
    with pytest.raises(InputError, match="depends on its own result"):
        read_network(file)


@pytest.mark.parametrize("type", [torch.float16, torch.float64])
def test_other_floats(type):
    module = with_random_statistics(nn.Sequential(nn.Linear(9, 300), nn.ReLU(), nn.BatchNorm1d(300), nn.Linear(300, 2)))
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(module.to(type), torch.zeros(1, 9, dtype=type), "own.onnx", dynamo=False)
    reading = read_network(Path("own.onnx"))
    assert reading.check.startswith("agrees") and reading.graph.weight_bytes == 3602 * type.itemsize


def test_the_newest_opset_is_checked_even_where_onnx_runtime_lacks_it():
    file = write_steps([1, 3], [("MatMul", [None, normal(3, 2)], {})], onnx.defs.onnx_opset_version())
    assert read_network(file).check.startswith("agrees")
    with pytest.raises(InputError, match="its opset is 6; export it with 7 or later"):
        read_network(write_steps([1, 3], [("Relu", [None], {})], 6))


def test_free_lengths_and_weights_listed_as_inputs():
    writer = OnnxWriter(8)
    y = writer.add("Conv", writer.input([-1, 3, "height", None]), normal(2, 3, 3, 3))
    writer.inputs.append(helper.make_tensor_value_info("c0", onnx.TensorProto.FLOAT, [2, 3, 3, 3]))
    file = writer.write(y)
    with pytest.raises(InputError, match=r"'x0' is \[free, 3, free, free\]; give its lengths as input_shape"):
        read_network(file)
    for given_shape in ((1, 3, 9, 8), {"x0": (1, 3, 9, 8)}):
        assert read_network(file, given_shape).graph.multiply_adds == 2 * 27 * 7 * 6
    with pytest.raises(InputError, match=r"input_shape \[1, 9, 8, 3\] does not fit"):
        read_network(file, (1, 9, 8, 3))
    with pytest.raises(InputError, match="no input 'x'; did you mean 'x0'"):
        read_network(file, {"x": (1, 3, 9, 8)})


def test_every_unsupported_operator_is_listed_and_light_ones_still_have_a_cost():
    writer = OnnxWriter()
    x = writer.add("Sin", writer.add("MatMul", writer.input([1, 4]), normal(4, 8)))
    best = writer.add("TopK", writer.add("Sin", writer.add("Relu", x)), [3], results=2)[0]
    graph = read_network(writer.write(best)).graph
    assert list_faults(graph, unread_nodes(graph)).split("\n") == [
        "- Sin at 'sin1', 'sin3': it is not supported",
        "- TopK at 'topk4': it is not supported",
    ]
    assert [layer.writes for layer in workload_of(graph).layers] == [8, 8, 8, 3]

    graph = read_network(writer.write(writer.add("Cos", writer.add("Abs", writer.add("NonZero", best))))).graph
    assert [graph.nodes[index].kind for index in unread_nodes(graph)] == ["Sin", "Sin", "TopK", "NonZero", "Cos"]
    with pytest.raises(InputError, match=r"(?s)NonZero at 'nonzero5'.*through its runtime\.$"):
        workload_of(graph)


@settings(max_examples=200)
@given(st.integers(0, 10**6))
def test_a_damaged_file_is_read_or_refused(seed):
    rng = np.random.default_rng(seed)
    steps = [("Conv", [None, np.ones((2, 1, 2), "f")], {"pads": [1, 0]}), ("MaxPool", [None], {"kernel_shape": [2]})]
    file = write_steps([1, 1, 6], [*steps, ("Reshape", [None, np.array([1, -1])], {}), ("Softmax", [None], {})], 11)
    content = np.fromfile(file, np.uint8)
    content[rng.integers(len(content))] = rng.choice([0, 1, 2, 7, 127, 128, 255])
    content.tofile(file)
    try:
        reading = read_network(file)
    except InputError as error:
        assert str(error).startswith("g.onnx")
    else:
        assert reading.graph.opaque or reading.check.startswith("agrees")


UNDER_A_CAP = """
import resource, sys, psutil
from pathlib import Path
import onnx.reference
import dse.evaluators.networks.readers.onnx.reader, dse.evaluators.networks.readers.tflite.reader
from dse.evaluators.networks.reading import read_network
cap = psutil.Process().memory_info().vms + 400_000_000
resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
for name in sys.argv[1:]:
    try:
        read_network(Path(name))
    except dse.InputError as error:
        print(error)
"""


def test_a_graph_past_the_limits_is_refused_without_the_memory_that_it_would_take():
    huge = 10**6
    graphs = [
        ([1, 3, huge, huge], [("Relu", [None], {})]),
        ([1, 1], [("Expand", [None, np.array([huge, huge])], {})]),
        ([1, 1], [("ConstantOfShape", [np.array([huge, 200])], {})]),
        ([1, 1], [("Range", [np.array(0), np.array(10**12), np.array(1)], {})]),
        ([1, 1, 2, 2], [("Resize", [None, np.zeros(0, "f"), np.array([1, 1, 1e9, 1], "f")], {})]),
        ([1, 1, 2], [("MaxPool", [None], {"kernel_shape": [10**9], "pads": [10**9, 0]})]),
        ([1, 1, 10**7], [("AveragePool", [None], {"kernel_shape": [huge]})]),
        ([1, 1, 14_000, 14_000], [("Conv", [None, np.ones((1, 1, 99, 99), "f")], {})]),
        ([1, 10**8], [("Tanh", [None], {})] * 11),
        ([1, 1], [("Neg", [None], {})] * 50_001),
    ]
    files = [write_steps(*graph, opset=18).rename(f"{number}.onnx") for number, graph in enumerate(graphs)]
    files.append(write("a.cfg", "[net]\nwidth=99999\nheight=99999\n[conv]\n"))
    files.append(write("b.cfg", "[net]\nwidth=1\nheight=1\n" + "[conv]\nfilters=15000\n" * 9))
    files.append(write("c.cfg", "[net]\nwidth=9\nheight=9\n[upsample]\nstride=99999999\n"))
    files.append(write("d.nnet", "2,99999,1,99999\n99999,99999,1\n"))
    with open("e.tflite", "wb") as sparse:  # noqa: PTH123
        sparse.truncate(10**10)
    done = subprocess.run([sys.executable, "-c", UNDER_A_CAP, *files, "e.tflite"], capture_output=True, text=True)
    assert done.stderr == "" and ["limit" in line for line in done.stdout.splitlines()] == [True] * 15
