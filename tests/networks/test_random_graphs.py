"""Random graphs against ONNX Runtime from end to end."""

import numpy as np
import pytest
from random_graphs import RandomGraph

from dse.evaluators.networks.interpreter import run
from dse.evaluators.networks.packing import pack, unpack
from dse.evaluators.networks.reading import read_network


def passes_once_checked(seed):
    random = RandomGraph(seed)
    reading = read_network(random.writer.write(*random.outputs))
    assert not reading.graph.opaque
    graph = unpack(pack(reading.graph))
    for ours, theirs in zip(run(graph, list(random.inputs.values())), random.theirs(*random.outputs), strict=True):
        assert ours.shape == theirs.shape
        np.testing.assert_allclose(ours, theirs, rtol=1e-4, atol=1e-4, err_msg=f"seed {seed}")
    return reading.passes


@pytest.mark.parametrize(
    "first", [0, pytest.param(1000, marks=pytest.mark.slow), pytest.param(2000, marks=pytest.mark.slow)]
)
def test_no_graph_disagrees_with_onnx_runtime(first):
    passes = [passes_once_checked(seed) for seed in range(first, first + 120)]
    assert all(any(each[title] for each in passes) for title in passes[0])
