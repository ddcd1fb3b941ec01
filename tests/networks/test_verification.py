"""A graph that is not its file's is refused, however well the fault hides."""

from dataclasses import replace

import numpy as np
import pytest
from network_files import OnnxWriter, TfliteWriter, normal, write_steps
from support import TINY_CFG, write, write_darknet_weights

from dse import InputError
from dse.evaluators.networks import fixed_point, reading
from dse.evaluators.networks.operators.elementwise import Clip, LeakyRelu, Tanh
from dse.evaluators.networks.operators.moving import Slice
from dse.evaluators.networks.operators.statistics import Mean
from dse.evaluators.networks.operators.windows import AveragePool
from dse.evaluators.networks.reading import read_network
from dse.evaluators.networks.verification import Misread


def spoil_weights(monkeypatch, change):
    """As a faulty pass would."""

    def spoiled(graph):
        return replace(graph, weights={index: change(values.copy()) for index, values in graph.weights.items()}), []

    monkeypatch.setitem(reading.PASSES, "spoil", spoiled)


def second_row_by_a_hundredth(values):
    if values.ndim == 2:
        values[1] *= 1.01
    return values


@pytest.mark.parametrize(
    ("gains", "offsets"), [((1, 1), (1000, 1000)), ((1e6, 1e-3), (0, 0)), ((1, 1), (1e7, 0)), ((1e-12, 1e-12), (0, 0))]
)
def test_neither_an_offset_nor_a_larger_output_hides_an_error(gains, offsets, monkeypatch):
    weight = normal(6, 2) * np.array(gains, "f")
    file = write_steps([1, 6], [("Gemm", [None, weight, np.array(offsets, "f")], {})])
    assert read_network(file).check.startswith("agrees with ONNX Runtime")
    spoil_weights(monkeypatch, second_row_by_a_hundredth)
    with pytest.raises(Misread, match=r"g.onnx: it is misread at Dense 'gemm0': an element of 'gemm0_0' differs"):
        read_network(file)


def test_an_output_that_hardly_varies_is_no_false_alarm():
    """Large constant terms cancel, so rounding moves it more than the input does."""
    steps = [("Gemm", [None, 1e-7 * normal(8, 900), 10 * normal(900)], {}), ("Relu", [None], {})]
    file = write_steps([1, 8], [*steps, ("MatMul", [None, normal(900, 200)], {})])
    assert read_network(file).check.startswith("agrees")


def test_a_saturated_output_hides_no_inner_layer(monkeypatch):
    steps = [("MatMul", [None, normal(4, 4)], {}), ("LeakyRelu", [None], {"alpha": 0.2})]
    steps += [("Gemm", [None, normal(4, 2) / 1e3, np.full(2, 500, "f")], {}), ("Tanh", [None], {})]
    monkeypatch.setattr(LeakyRelu, "compute", lambda _, x: np.where(x < 0, 0.19 * x, x))
    with pytest.raises(Misread, match="at LeakyRelu 'matmul0'"):
        read_network(write_steps([1, 4], steps))


def test_a_saturated_activation_does_not_hide_its_own_layer(monkeypatch):
    steps = [("Sub", [None, np.full(2, 101_325, "f")], {}), ("MatMul", [None, 1 + normal(2, 2) ** 2], {})]
    spoil_weights(monkeypatch, lambda values: values * (2 if values.ndim == 2 else 1))
    with pytest.raises(Misread, match="at Dense 'matmul1'"):
        read_network(write_steps([1, 2], [*steps, ("Tanh", [None], {})]))


def test_a_mask_of_infinities_is_no_fault():
    steps = [("Add", [None, np.array([0, -np.inf, 0], "f")], {}), ("Softmax", [None], {})]
    assert read_network(write_steps([1, 3], steps)).check.startswith("agrees")


def test_a_bound_far_from_the_unit_range_is_tried(monkeypatch):
    monkeypatch.setattr(Clip, "compute", lambda _, x: x)
    with pytest.raises(Misread, match="at Clip"):
        read_network(write_steps([1, 4], [("Clip", [None, np.float32(-50), np.float32(30)], {})]))


def test_what_comes_before_an_unsupported_node_is_checked(monkeypatch):
    file = write_steps([1, 4], [("Tanh", [None], {}), ("Plugin", [None], {"domain": "vendor"}), ("Relu", [None], {})])
    assert read_network(file).check.endswith("but only before the operators that are not supported")
    monkeypatch.setattr(Tanh, "compute", lambda _, x: x)
    with pytest.raises(Misread, match="at Tanh"):
        read_network(file)


def test_an_uneven_split_has_its_shorter_part_last(monkeypatch):
    writer = OnnxWriter()
    file = writer.write(*writer.add("Split", writer.input([1, 7, 2, 2]), results=3, axis=1, num_outputs=3))
    graph = read_network(file).graph
    assert [graph.nodes[index].operator for index in graph.layers] == [Slice(1, 0, 3), Slice(1, 3, 3), Slice(1, 6, 1)]
    monkeypatch.setattr(Slice, "compute", lambda self, x: x[:, : self.count])
    with pytest.raises(Misread, match="at Slice 'split0'"):
        read_network(file)


def test_darknet_and_nnet_are_checked(monkeypatch):
    cfg, weights = write("tiny.cfg", TINY_CFG), write_darknet_weights(TINY_CFG)
    assert read_network(cfg, weights=weights).check.startswith("agrees with OpenCV")
    nnet = write("n.nnet", "1,2,2,2\n2,2\n0\n0,0\n1,1\n0,0,5\n1,1,2\n1,2\n3,4\n0\n0\n")
    monkeypatch.setattr("dse.evaluators.networks.operators.products.Dense.compute", lambda _, x, w, b: x @ w + b)
    with pytest.raises(Misread, match="the format's definition"):
        read_network(nnet)
    spoil_weights(monkeypatch, lambda values: values * (1.01 if values.shape[2:] == (5, 5) else 1))
    with pytest.raises(Misread, match="OpenCV"):
        read_network(cfg, weights=weights)


def test_one_step_of_an_integer_is_a_misread(monkeypatch):
    pytest.importorskip("tflite_micro")
    writer = TfliteWriter()
    x = writer.input((1, 64), "int8", 0.03)
    file = writer.write(writer.add("RELU", [x], writer.tensor((1, 64), "int8", 0.13, -128)))
    assert "bit for bit" in read_network(file).check
    monkeypatch.setattr(fixed_point.Multiplier, "times", lambda m, x: np.rint(x * m.mantissa * 2.0 ** (m.shift - 31)))
    with pytest.raises(Misread, match="differs from TFLite Micro's by 1"):
        read_network(file)


def test_a_network_that_gives_only_nan_is_refused():
    with pytest.raises(InputError, match="weights that are NaN or infinite"):
        read_network(write_steps([1, 2], [("MatMul", [None, np.full((2, 2), np.nan, "f")], {})]))
    with pytest.raises(InputError, match="gives NaN or infinity on ordinary inputs"):
        read_network(write_steps([1, 2], [("Div", [None, np.float32(0)], {})]))
    assert read_network(write_steps([1, 8], [("Log", [None], {})])).check.startswith("agrees")


@pytest.mark.parametrize("operator", ["GlobalAveragePool", "AveragePool"])
def test_the_rounding_of_a_long_sum_is_no_misreading(operator, monkeypatch):
    nearly_constant = ("Conv", [None, 1e-6 * normal(8, 1, 1, 1), normal(8)], {})
    window = {"kernel_shape": [128, 128]} if operator == "AveragePool" else {}
    file = write_steps([1, 1, 128, 128], [nearly_constant, (operator, [None], window)])
    assert read_network(file).check.startswith("agrees with ONNX Runtime")
    kind = AveragePool if window else Mean
    compute = kind.compute
    monkeypatch.setattr(kind, "compute", lambda *arguments: compute(*arguments) * np.float32(1.002))
    with pytest.raises(Misread):
        read_network(file)
