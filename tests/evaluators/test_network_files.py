from pathlib import Path

import numpy as np
import onnx
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from onnx import TensorProto, helper, numpy_helper
from support import shared, write, write_onnx
from torch import nn

from dse import InputError
from dse.evaluators.perception.network import forward
from dse.evaluators.timing.sources import read_network

NNET = """// two inputs, two hidden neurons, one output
2,2,1,2,
2,2,1,
0,
-1,-1,
1,3,
0,1,10,
1,2,100,
1,-1,
0.5,2,
0,
-1,
3,1,
0.25,
"""
RNG = np.random.default_rng(0)


def write_graph(shape, steps):
    """Each step is an operator, its operands with None for the flowing value, and its attributes."""
    nodes, constants, value = [], [], "x"
    for kind, operands, attributes in steps:
        names = [value if operand is None else f"c{len(constants)}_{i}" for i, operand in enumerate(operands)]
        constants += [numpy_helper.from_array(o, n) for o, n in zip(operands, names, strict=True) if o is not None]
        nodes.append(helper.make_node(kind, names, [value := f"v{len(nodes)}"], **attributes))
    ends = [[helper.make_tensor_value_info(name, TensorProto.FLOAT, s)] for name, s in (("x", shape), (value, None))]
    graph = helper.make_graph(nodes, "g", *ends, constants)
    onnx.save(helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)]), "g.onnx")
    return Path("g.onnx")


def normal(*shape):
    return RNG.normal(size=shape).astype(np.float32)


@pytest.mark.parametrize("text", [NNET, "\ufeff" + NNET.replace("\n", " \r\n\r\n"), NNET.replace(",\n", "\n")])
def test_nnet_normalises_and_clips(text):
    # (5, 2) is clipped to (1, 2) and normalised to (1, 0.5). The hidden layer gives (0.5, 0.5).
    assert forward(read_network(write("n.nnet", text)), np.array([[5.0, 2.0]])).tolist() == [[2.25 * 100 + 10]]


@settings(max_examples=300)
@given(
    st.integers(0, len(NNET)),
    st.integers(0, 9),
    st.sampled_from(["", "0", "-1", "1e99", "nan", ",", "\n", "x", "9" * 12]),
)
def test_a_damaged_nnet_is_read_or_refused(at, length, piece):
    try:
        network = read_network(write("n.nnet", NNET[:at] + piece + NNET[at + length :]))
    except InputError as error:
        assert "n.nnet" in str(error)
    else:
        assert forward(network, np.zeros((1, 2))).shape == (1, 1)


def test_acas_xu_gives_the_published_vector_and_its_two_forms_agree():
    network = read_network(shared("acas/ACASXU_run2a_1_1_batch_2000.nnet"))
    scaling = network.pop("scaling")
    raw = [-0.02119886, -0.01871421, -0.01876629, -0.01876213, -0.01876046]
    np.testing.assert_allclose(forward(network, np.zeros((1, 5)))[0], raw, atol=2e-8)
    physical = forward({**network, "scaling": scaling}, np.array([[19791.091, 0, 0, 650, 600]]))[0]
    np.testing.assert_allclose(physical, np.array(raw) * 373.94992 + 7.51888402, atol=1e-5)
    text, graph = (read_network(shared(f"acas/TestNetwork2.{suffix}")) for suffix in ("nnet", "onnx"))
    cases = RNG.uniform(text["scaling"]["low"], text["scaling"]["high"], (50, 5))  # the ONNX form does not clip
    np.testing.assert_allclose(forward(text, cases), forward(graph, cases), rtol=1e-5, atol=1e-3)


@pytest.mark.parametrize(
    ("module", "shape"),
    [
        (nn.Sequential(nn.Linear(6, 6), nn.ReLU(), nn.Linear(6, 3, bias=False)), (1, 6)),
        (nn.Sequential(nn.Linear(6, 4), nn.ELU(), nn.Dropout(), nn.Linear(4, 2)), (6,)),
        (nn.Sequential(nn.Conv1d(1, 3, 4, 2), nn.MaxPool1d(2), nn.ELU(), nn.Flatten(), nn.Linear(12, 2)), (1, 1, 20)),
        (nn.Sequential(nn.Conv1d(1, 3, 4), nn.ReLU(), nn.Conv1d(3, 2, 2)), (1, 1, 9)),
    ],
)
def test_torch_exports(module, shape):
    x = normal(*shape)
    ours = forward(read_network(write_onnx(module.eval(), shape)), x.reshape(1, -1))
    np.testing.assert_allclose(ours.ravel(), module(torch.from_numpy(x)).detach().numpy().ravel(), atol=1e-5)


def test_weights_as_either_operand_and_normalisation():
    w, b, v, mean, spread, x = normal(4, 4), normal(4), normal(4, 2), normal(4), normal(4) ** 2 + 1, normal(4)
    steps = [("Sub", [None, mean], {}), ("Div", [None, spread], {}), ("MatMul", [w, None], {}), ("Add", [b, None], {})]
    steps += [("Relu", [None], {}), ("MatMul", [None, v], {})]
    expected = np.maximum(w @ ((x - mean) / spread) + b, 0) @ v
    np.testing.assert_allclose(forward(read_network(write_graph([4], steps)), x[None])[0], expected, atol=1e-5)


def test_keras_flattens_with_channels_last():
    kernel, dense, x = normal(2, 1, 3), normal(8, 1), normal(6)
    swap = ("Transpose", [None], {"perm": [0, 2, 1]})
    steps = [swap, ("Conv", [None, kernel], {}), swap, ("Flatten", [None], {}), ("MatMul", [None, dense], {})]
    expected = np.array([[x[p : p + 3] @ kernel[f, 0] for f in range(2)] for p in range(4)]).ravel() @ dense
    np.testing.assert_allclose(forward(read_network(write_graph(["n", 6, 1], steps)), x[None])[0], expected, atol=1e-5)


def test_what_is_not_supported_is_named():
    with pytest.raises(InputError, match="the operator Tanh"):
        read_network(write_onnx(nn.Sequential(nn.Linear(3, 3), nn.Tanh()), (1, 3)))
    with pytest.raises(InputError, match="the operator Conv"):
        read_network(write_onnx(nn.Conv1d(1, 2, 3, padding=1), (1, 1, 8)))
    shuffled = [("Transpose", [None], {"perm": [1, 0]}), ("Reshape", [None, np.array([6])], {})]
    with pytest.raises(InputError, match="does not give ONNX Runtime's outputs"):
        read_network(write_graph([2, 3], [*shuffled, ("MatMul", [None, normal(6, 2)], {})]))
