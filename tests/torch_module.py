"""A trained network as an ordinary torch module: the reference of tests and of the closed loop's benchmark."""

import torch
from torch import nn

from dse.evaluators.networks.operators.elementwise import Clip, Elu, Relu
from dse.evaluators.networks.operators.moving import Reshape
from dse.evaluators.networks.operators.products import Conv, Dense
from dse.evaluators.networks.operators.windows import MaxPool
from dse.evaluators.networks.packing import unpack


def torch_module(network: bytes) -> nn.Sequential:
    """Maps scans [batch, 1, beam] to estimates [batch, 1]."""
    graph = unpack(network)
    parts = []
    for node in map(graph.nodes.__getitem__, graph.layers):
        numbers = [torch.tensor(graph.weights[operand]) for operand in node.operands[1:]]
        parts += [_part(operator, numbers) for operator in (node.operator, node.activation) if operator]
    return nn.Sequential(*parts).eval().requires_grad_(False)


def _part(operator, numbers):
    match operator:
        case Clip(low=low, high=high):
            return nn.Hardtanh(low, high)
        case Elu():
            return nn.ELU()
        case Relu():
            return nn.ReLU()
        case MaxPool(window=window):
            return nn.MaxPool1d(window.sizes[0])
        case Reshape():
            return nn.Flatten()
        case Dense():
            layer = nn.Linear(*reversed(numbers[0].shape))
        case Conv(window=window):
            filters, channels, kernel = numbers[0].shape
            layer = nn.Conv1d(channels, filters, kernel, window.strides[0])
    layer.load_state_dict(dict(zip(("weight", "bias"), numbers, strict=True)))
    return layer
