import numpy as np
import pytest
import torch
from hypothesis import assume, given
from hypothesis import strategies as st
from torch_module import torch_module

from dse import InputError
from dse.evaluators.closed_loop.scenario import Lidar
from dse.evaluators.networks.builder import Builder
from dse.evaluators.networks.operators.elementwise import Elu, Relu
from dse.evaluators.networks.packing import pack, unpack
from dse.evaluators.perception.architecture import SIZES, Architecture, Convolution, Training
from dse.evaluators.perception.fast_pass import FastNetworks
from dse.evaluators.perception.samples import Sampler
from dse.evaluators.perception.training import train

TABLE_I = {"a": 3241, "b": 16842, "c": 48112, "d": 92368, "e": 152912}


def fast(networks, scans):
    out = np.empty((len(networks), len(scans)))
    FastNetworks(list(map(unpack, networks))).estimate(scans, np.ones(len(networks), bool), out)
    return out


def reference(network, scans):
    return torch_module(network)(torch.from_numpy(scans)[:, None])[:, 0].numpy()


@pytest.mark.parametrize("size", SIZES)
def test_sizes_follow_the_paper_and_memory_is_that_of_the_weights(size):
    network = train("width", SIZES[size], Lidar(), Training(steps=20), 0)["network"]
    count = sum(parameter.numel() for parameter in torch_module(network).parameters())
    assert count == pytest.approx(TABLE_I[size], rel=0.15)
    stored = sum(values.nbytes for values in unpack(network).weights.values())
    assert SIZES[size].memory_kb(1080) == stored / 1000 == count * 4 / 1000
    rng = np.random.default_rng(0)
    scans, _ = Sampler(Lidar(), [None], rng).draw(21)
    assert fast([network], scans)[0] == pytest.approx(reference(network, scans), abs=1e-4)


small = st.integers(1, 9)
convolutions = st.builds(Convolution, filters=small, kernel=small, stride=st.integers(1, 4), pool=st.integers(1, 3))


@given(st.lists(convolutions, max_size=3), st.lists(st.integers(1, 20), max_size=2), st.integers(1, 35))
def test_the_fast_pass_matches_torch_for_any_shape_and_batch(conv, hidden, cars):
    rng = np.random.default_rng(cars)
    try:
        chain = Architecture(conv=conv, hidden=hidden).chain(131)
    except InputError:
        assume(False)
    shapes = [link.shape for link in chain.links]
    matrices = [rng.normal(0, s.terms**-0.5, (s.filters, s.terms)).astype("f") for s in shapes]
    builder = Builder(chain.with_numbers(matrices, [rng.normal(size=s.filters).astype("f") for s in shapes]))
    for index, node in enumerate(builder.nodes):
        if node.shape[1:] and node.shape[1] % 2 and Elu() in (node.operator, node.activation):
            builder.change(index, **{"activation" if node.activation else "operator": Relu()})
    network, scans = pack(builder.finish(chain.graph.outputs)), rng.uniform(0, 15, (cars, 131)).astype("f")
    out = fast([network, network], scans)
    assert out[0] == pytest.approx(reference(network, scans), abs=1e-4)
    assert out[0, -1] == out[1, -1] == fast([network], scans[-1:])[0, 0]


OVERLAPPING = Architecture(conv=[Convolution(filters=3, kernel=7, stride=4, pool=3), Convolution(filters=4, kernel=3)])


@pytest.mark.parametrize("architecture", [SIZES["c"], OVERLAPPING])
def test_the_exported_network_has_the_error_that_training_reports(architecture):
    trained = train("distance", architecture, Lidar(), Training(steps=400), 3)
    rng = np.random.default_rng(5)
    scans, labels = Sampler(Lidar(), [None], rng).draw(4000)
    assert np.mean((reference(trained["network"], scans) - labels[1]) ** 2) == pytest.approx(trained["mse"], rel=0.15)
    assert trained["mse"] < labels[1].var() / 4


def test_the_seed_alone_decides_the_weights():
    first, again, other = (train("heading", SIZES["a"], Lidar(), Training(steps=10), s)["mse"] for s in (1, 1, 2))
    assert first == again != other
