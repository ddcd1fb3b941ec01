"""Files as the back ends of chains see them."""

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from network_files import normal, with_random_statistics, write_steps
from support import shared, write, write_onnx
from torch import nn

from dse import InputError
from dse.evaluators.networks.chain import as_chain
from dse.evaluators.networks.many_cases import run_exactly
from dse.evaluators.networks.reading import read_network
from dse.evaluators.timing.sources import without_scaling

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


def read_chain(file):
    return as_chain(read_network(file).graph)


def forward(chain, cases):
    """From the chain's own matrices and scaling."""
    scaling = chain.scaling
    x = (np.clip(cases, scaling.low, scaling.high) - scaling.mean) / scaling.range
    for link in chain.links:
        shape = link.shape
        windows = np.lib.stride_tricks.sliding_window_view(x, shape.terms, 1)[:, :: shape.stride * shape.channels]
        y = (windows @ chain.matrix(link).T + chain.bias(link))[:, : shape.positions // shape.pool * shape.pool]
        y = y.reshape(len(x), -1, shape.pool, shape.filters).max(axis=2)
        y = link.activation.compute(y) if link.activation else y
        x = y.reshape(len(x), -1)
    return x * scaling.output_range + scaling.output_mean


def exactly(graph, cases):
    return run_exactly(graph, [cases.reshape(len(cases), *graph.nodes[0].shape)])[0].reshape(len(cases), -1)


@pytest.mark.parametrize("text", [NNET, "\ufeff" + NNET.replace("\n", " \r\n\r\n"), NNET.replace(",\n", "\n")])
def test_nnet_normalises_and_clips(text):
    # (5, 2) is clipped to (1, 2) and normalised to (1, 0.5). The hidden layer gives (0.5, 0.5).
    assert forward(read_chain(write("n.nnet", text)), np.array([[5.0, 2.0]])).tolist() == [[2.25 * 100 + 10]]


@settings(max_examples=300)
@given(
    st.integers(0, len(NNET)),
    st.integers(0, 9),
    st.sampled_from(["", "0", "-1", "1e99", "nan", ",", "\n", "x", "9" * 12]),
)
def test_a_damaged_nnet_is_read_or_refused(at, length, piece):
    try:
        network = read_chain(write("n.nnet", NNET[:at] + piece + NNET[at + length :]))
    except InputError as error:
        assert "n.nnet" in str(error)
    else:
        assert forward(network, np.zeros((1, 2))).shape == (1, 1)


def test_acas_xu_gives_the_published_vector_and_its_two_forms_agree():
    chain = read_chain(shared("acas/ACASXU_run2a_1_1_batch_2000.nnet"))
    raw = [-0.02119886, -0.01871421, -0.01876629, -0.01876213, -0.01876046]
    np.testing.assert_allclose(exactly(without_scaling(chain).graph, np.zeros((1, 5)))[0], raw, atol=2e-8)
    physical = exactly(chain.graph, np.array([[19791.091, 0, 0, 650, 600]]))[0]
    np.testing.assert_allclose(physical, np.array(raw) * 373.94992 + 7.51888402, atol=1e-5)
    text, graph = (read_chain(shared(f"acas/TestNetwork2.{suffix}")) for suffix in ("nnet", "onnx"))
    cases = np.random.default_rng(0).uniform(text.scaling.low, text.scaling.high, (50, 5))  # only .nnet clips
    np.testing.assert_allclose(exactly(text.graph, cases), exactly(graph.graph, cases), rtol=1e-5, atol=1e-3)


@pytest.mark.parametrize(
    ("module", "shape"),
    [
        (nn.Sequential(nn.Linear(6, 6), nn.ReLU(), nn.Linear(6, 3, bias=False)), (1, 6)),
        (nn.Sequential(nn.Linear(6, 4), nn.ELU(), nn.Dropout(), nn.Linear(4, 2)), (6,)),
        (nn.Sequential(nn.Conv1d(1, 3, 4, 2), nn.MaxPool1d(2), nn.ELU(), nn.Flatten(), nn.Linear(12, 2)), (1, 1, 20)),
        (nn.Sequential(nn.Conv1d(1, 3, 4), nn.ReLU(), nn.Conv1d(3, 2, 2)), (1, 1, 9)),
        (
            nn.Sequential(
                nn.Linear(5, 4), nn.Tanh(), nn.Linear(4, 4), nn.LeakyReLU(0.2), nn.Linear(4, 1), nn.Sigmoid()
            ),
            (1, 5),
        ),
        (nn.Sequential(nn.Linear(5, 4), nn.ReLU6(), nn.BatchNorm1d(4), nn.Linear(4, 2)), (1, 5)),
        (nn.Sequential(nn.BatchNorm1d(5), nn.Linear(5, 4), nn.BatchNorm1d(4), nn.ReLU(), nn.Linear(4, 2)), (1, 5)),
        (
            nn.Sequential(nn.Conv1d(1, 3, 2), nn.ReLU(), nn.BatchNorm1d(3), nn.MaxPool1d(2), nn.Conv1d(3, 2, 2)),
            (1, 1, 9),
        ),
        (
            nn.Sequential(nn.Conv2d(1, 3, (1, 4), (1, 2)), nn.MaxPool2d((1, 2)), nn.BatchNorm2d(3), nn.ReLU()),
            (1, 1, 1, 20),
        ),
    ],
)
def test_torch_exports(module, shape):
    x = normal(*shape)
    ours = forward(read_chain(write_onnx(with_random_statistics(module), shape)), x.reshape(1, -1))
    theirs = module(torch.from_numpy(x)).detach().numpy()
    by_position = np.moveaxis(theirs, 1, -1) if theirs.ndim > 2 else theirs
    np.testing.assert_allclose(ours.ravel(), by_position.ravel(), atol=1e-5)


def test_weights_as_either_operand_and_normalisation():
    w, b, v, mean, spread, x = normal(4, 4), normal(4), normal(4, 2), normal(4), normal(4) ** 2 + 1, normal(4)
    steps = [("Sub", [None, mean], {}), ("Div", [None, spread], {}), ("MatMul", [w, None], {}), ("Add", [b, None], {})]
    steps += [("Relu", [None], {}), ("MatMul", [None, v], {})]
    expected = np.maximum(w @ ((x - mean) / spread) + b, 0) @ v
    np.testing.assert_allclose(forward(read_chain(write_steps([4], steps)), x[None])[0], expected, atol=1e-5)


def test_keras_flattens_with_channels_last():
    kernel, dense, x = normal(2, 1, 3), normal(8, 1), normal(6)
    swap = ("Transpose", [None], {"perm": [0, 2, 1]})
    steps = [swap, ("Conv", [None, kernel], {}), swap, ("Flatten", [None], {}), ("MatMul", [None, dense], {})]
    expected = np.array([[x[p : p + 3] @ kernel[f, 0] for f in range(2)] for p in range(4)]).ravel() @ dense
    np.testing.assert_allclose(forward(read_chain(write_steps(["n", 6, 1], steps)), x[None])[0], expected, atol=1e-5)


def test_a_transposed_input_reorders_the_weights():
    w, x = normal(6, 2), normal(2, 3)
    steps = [("Transpose", [None], {"perm": [1, 0]}), ("Reshape", [None, np.array([6])], {}), ("MatMul", [None, w], {})]
    np.testing.assert_allclose(
        forward(read_chain(write_steps([2, 3], steps)), [x.ravel()])[0], x.T.ravel() @ w, atol=1e-5
    )


def test_scikit_learns_scaler_and_a_scaled_output():
    w, mean, gain, x = normal(3, 2), normal(3), normal(3), normal(3)
    steps = [("Scaler", [None], {"offset": mean, "scale": gain, "domain": "ai.onnx.ml"}), ("MatMul", [None, w], {})]
    steps += [("Tanh", [None], {}), ("Mul", [None, np.float32(0.4)], {}), ("Sub", [np.float32(1), None], {})]
    expected = 1 - 0.4 * np.tanh((x - mean) * gain @ w)
    np.testing.assert_allclose(forward(read_chain(write_steps([1, 3], steps)), [x])[0], expected, atol=1e-5)
