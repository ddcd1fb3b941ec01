"""What each pass does to a graph. `read_network` holds each result against ONNX Runtime."""

import numpy as np
import pytest
from network_files import OnnxWriter, normal, write_steps

from dse.evaluators.networks.reading import read_network

CONV = ("Conv", [None, normal(3, 2, 2)], {})
POOL = ("MaxPool", [None], {"kernel_shape": [2], "strides": [2]})
RELU = ("Relu", [None], {})


def norm(*scale):
    return "BatchNormalization", [None, np.array(scale, "f"), normal(3), normal(3), 1 + normal(3) ** 2], {}


def kinds(graph):
    return [graph.nodes[index].kind for index in graph.layers]


@pytest.mark.parametrize(
    ("steps", "expected"),
    [
        ([CONV, norm(1, -2, 3), RELU], ["Conv + Relu"]),
        ([CONV, POOL, norm(1, 2, 3)], ["Conv", "MaxPool"]),
        ([CONV, POOL, norm(1, -2, 3)], ["Conv", "MaxPool", "BatchNorm"]),
        ([CONV, RELU, norm(1, -2, 3), ("Conv", [None, normal(3, 1, 2)], {"group": 3})], ["Conv + Relu", "Conv"]),
        (
            [CONV, RELU, norm(1, 2, 3), ("Conv", [None, normal(1, 3, 2)], {"pads": [1, 0]})],
            ["Conv + Relu", "BatchNorm", "Conv"],
        ),
        ([CONV, ("Add", [None, normal(8)], {})], ["Conv", "Add"]),
        ([("Sub", [None, np.float32(1e6)], {}), CONV], ["Sub", "Conv"]),
    ],
)
def test_scaling_is_folded_just_where_that_is_exact(steps, expected):
    assert kinds(read_network(write_steps([1, 2, 9], steps)).graph) == expected


def test_each_pass_names_what_it_removed():
    writer = OnnxWriter()
    image = writer.add("Transpose", writer.input([1, 5, 2]), perm=[0, 2, 1])
    y = writer.add("Transpose", writer.add("Conv", image, writer.add("Neg", normal(3, 2, 2))), perm=[0, 2, 1])
    y = writer.add("Add", y, normal(3))
    y = writer.add("Mul", y, writer.add("Sigmoid", y))
    reading = read_network(writer.write(writer.add("MatMul", writer.add("Flatten", y), normal(12, 2))))
    assert kinds(reading.graph) == ["Transpose", "Conv + Silu", "Reshape", "Dense"]
    assert reading.passes == {
        "fold constants and shape arithmetic": ["neg1"],
        "choose layouts": ["transpose3"],
        "fold batch normalisation and scaling": ["add4"],
        "fuse activations": ["sigmoid5", "mul6"],
    }


def test_a_result_that_is_also_an_output_is_left_as_it_is():
    writer = OnnxWriter()
    sums = writer.add("MatMul", writer.input([1, 4]), normal(4, 3))
    scaled = writer.add("Mul", sums, normal(3))
    graph = read_network(writer.write(sums, scaled, writer.add("Relu", scaled))).graph
    assert kinds(graph) == ["Dense", "Mul", "Relu"]


def test_peak_memory_holds_a_skip_connection_and_no_reshape():
    writer = OnnxWriter()
    x = writer.input([1, 10])
    wide = writer.add("Reshape", writer.add("MatMul", x, normal(10, 100)), [1, 1, 100])
    y = writer.add("Add", x, writer.add("MatMul", wide, normal(100, 10)))
    assert read_network(writer.write(y)).graph.peak_activation_bytes == 4 * (10 + 100 + 10)


def test_shared_weights_count_once():
    writer = OnnxWriter()
    x, weight = writer.input([1, 4]), writer.add("Identity", normal(4, 4))
    for _ in range(3):
        x = writer.add("Relu", writer.add("Add", writer.add("MatMul", x, weight), normal(4)))
    assert read_network(writer.write(x)).graph.parameters == 16 + 3 * 4
