"""The networks that a kernel can be made from. Stages give and take them packed."""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np

from dse.evaluators.codegen.quantiser import quantise
from dse.evaluators.codegen.storage import store
from dse.evaluators.networks.builder import Builder
from dse.evaluators.networks.chain import Chain, as_chain
from dse.evaluators.networks.operators.elementwise import Relu
from dse.evaluators.networks.operators.moving import Reshape
from dse.evaluators.networks.operators.products import Dense
from dse.evaluators.networks.packing import pack, unpack
from dse.evaluators.networks.tensors import Tensor
from dse.evaluators.timing.real_inputs import RealInputs


def dense_chain(sizes: Sequence[int]) -> Chain:
    """With ReLU between the layers, and without weights."""
    builder = Builder()
    x = builder.input("input", Tensor((1, sizes[0])))
    for number, (before, after) in enumerate(pairwise(sizes), 1):
        numbers = builder.placeholder(Tensor((after, before))), builder.placeholder(Tensor((after,)))
        x = builder.add(Dense(), x, *numbers, activation=Relu() if number < len(sizes) - 1 else None)
    return as_chain(builder.finish({"output": x}))


def random_network(sizes: Sequence[int]) -> bytes:
    """Weights as He et al. initialise them. Time does not depend on their values."""
    rng = np.random.default_rng(0)
    matrices = []
    biases = []
    for before, after in pairwise(sizes):
        matrices.append(rng.standard_normal((after, before), np.float32) * math.sqrt(2 / before))
        biases.append(rng.standard_normal(after, np.float32) * 0.1)
    return pack(dense_chain(sizes).with_numbers(matrices, biases))


def quantised(network: bytes, real: RealInputs) -> bytes:
    """Calibrated on every second case, so that the error also shows what unseen inputs do."""
    return pack(quantise(unpack(network), [cases[::2] for cases in real["cases"]]))


def without_scaling(chain: Chain) -> Chain:
    """The bare layers."""
    graph = chain.graph
    builder = Builder(graph)
    for index in chain.scaling_nodes:
        node = graph.nodes[index]
        flowing = tuple(operand for operand in node.operands if operand in graph.flowing)
        builder.nodes[index] = replace(node, operator=Reshape(node.shape), operands=flowing, activation=None)
    return as_chain(builder.finish(graph.outputs))


def as_stored(network: bytes, storage: str) -> bytes:
    """An estimator with the weights that this storage format leaves it."""
    chain = as_chain(unpack(network))
    matrices = []
    for link in chain.links:
        stored = store(chain.matrix(link), storage)
        matrices.append(stored.values if stored.scale is None else stored.values * stored.scale[:, None])
    return pack(chain.with_numbers(matrices, list(map(chain.bias, chain.links))))
