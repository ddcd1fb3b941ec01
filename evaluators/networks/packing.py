"""A graph as bytes, which is how stages give and take it. Unpacking runs no code."""

import dataclasses
from functools import cache
from typing import Any

from dse.core.codec import decode, encode
from dse.evaluators.networks.graph import Graph, Label, Node
from dse.evaluators.networks.operators import casting, elementwise, moving, products, statistics, windows
from dse.evaluators.networks.operators.base import Constant, Input, Opaque
from dse.evaluators.networks.tensors import Quantisation, Tensor


def pack(graph: Graph) -> bytes:
    weights = {index: values.ravel() for index, values in sorted(graph.weights.items())}
    return encode([_as_data(graph.nodes), dict(graph.outputs), weights])


def unpack(packed: bytes) -> Graph:
    listed, outputs, weights = decode(packed)
    nodes = _from_data(listed)
    return Graph(nodes, outputs, {index: values.reshape(nodes[index].shape) for index, values in weights.items()})


def _as_data(value: Any) -> Any:
    """A record becomes {its class: its fields}."""
    if dataclasses.is_dataclass(value):
        return {type(value).__name__: [_as_data(getattr(value, field.name)) for field in dataclasses.fields(value)]}
    if isinstance(value, tuple):
        return list(map(_as_data, value))
    return value


def _from_data(data: Any) -> Any:
    if isinstance(data, dict):
        [(name, fields)] = data.items()
        return _records()[name](*map(_from_data, fields))
    if isinstance(data, list):
        return tuple(map(_from_data, data))
    return data


@cache
def _records() -> dict[str, Any]:
    modules = (casting, elementwise, moving, products, statistics, windows)
    members = [member for module in modules for member in vars(module).values()]
    classes = (Node, Label, Tensor, Quantisation, Input, Constant, Opaque, *members)
    return {each.__name__: each for each in classes if isinstance(each, type) and dataclasses.is_dataclass(each)}
