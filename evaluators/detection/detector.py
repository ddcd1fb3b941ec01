"""A detector: the body that an accelerator runs, and how its heads are decoded."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from dse.core.errors import InputError
from dse.evaluators.networks.builder import Builder
from dse.evaluators.networks.graph import Graph, Node
from dse.evaluators.networks.operators.elementwise import (
    Activation,
    Add,
    Div,
    LeakyRelu,
    Mish,
    Mul,
    Relu,
    Sigmoid,
    Silu,
)
from dse.evaluators.networks.operators.moving import Concat, Resize, Slice
from dse.evaluators.networks.operators.products import Conv
from dse.evaluators.networks.operators.windows import MaxPool, Window
from dse.evaluators.networks.refusals import refuse_nodes, unread_nodes
from dse.evaluators.networks.tensors import Tensor

ACTIVATIONS = (LeakyRelu, Relu, Sigmoid, Mish, Silu)


@dataclass(frozen=True)
class Head:
    """Its node gives, for each anchor: x, y, width, height, objectness and the classes."""

    node: int
    """In the graph that was read."""

    anchors: tuple[tuple[float, float], ...]  # in pixels of the input
    scale_xy: float = 1.0
    squared: bool = False  # a size is (2 sigmoid)^2 times its anchor, not exp
    has_sigmoid: bool = False
    """The node applies the sigmoids itself. The body leaves them to the decoding."""


@dataclass(frozen=True)
class Decoding:
    heads: tuple[Head, ...]
    classes: int
    boxes: int
    distance_nms: bool = False


@dataclass(frozen=True)
class ConvSize:
    inputs: int
    pixels: int
    filters: int
    terms: int
    groups: int

    @property
    def outputs(self) -> int:
        return self.pixels * self.filters


def decoding_of(graph: Graph, heads: Sequence[Head], distance_nms: bool = False) -> Decoding:
    if not heads or not convolutions(graph):
        raise InputError("a detector needs a convolution and a YOLO head")
    shapes = [graph.nodes[head.node].shape for head in heads]
    classes = shapes[0][1] // max(len(heads[0].anchors), 1) - 5
    for number, (head, shape) in enumerate(zip(heads, shapes, strict=True), 1):
        anchors = len(head.anchors)
        if shape[1] != anchors * (5 + classes) or classes < 1:
            raise InputError(f"head {number} has {shape[1]} channels, which is not {anchors} anchors x (5 + classes)")
    boxes = sum(math.prod(shape[2:]) * len(head.anchors) for head, shape in zip(heads, shapes, strict=True))
    return Decoding(tuple(heads), classes, boxes, distance_nms)


def body_of(graph: Graph, heads: Sequence[Head]) -> Graph:
    """For one image. Its outputs are the heads in order, before their sigmoids."""
    builder = Builder(graph)
    for head in heads:
        if head.has_sigmoid:
            builder.change(head.node, activation=None)
    outputs = {f"head {number}": head.node for number, head in enumerate(heads, 1)}
    body = builder.finish(outputs)
    require_runnable(body, body.layers)
    builder = Builder(body)
    for index in body.flowing:
        builder.change(index, result=replace(body.nodes[index].result, shape=(1, *body.nodes[index].shape[1:])))
    return builder.finish(body.outputs)


def require_runnable(graph: Graph, layers: Sequence[int]) -> None:
    images = [graph.nodes[index].result for index in graph.inputs]
    if len(images) != 1 or len(images[0].shape) != 4 or images[0].shape[1] != 3:
        given = " and ".join(map(str, images))
        raise InputError(f"a detector should take one image, as [batch, 3, height, width], but takes {given}")
    unread = unread_nodes(graph)
    faults = {index: unread.get(index) or _fault(graph, graph.nodes[index]) for index in layers}
    refuse_nodes(graph, "a detector's accelerator", {index: fault for index, fault in faults.items() if fault})


def convolutions(graph: Graph) -> list[Node]:
    return [node for node in graph.nodes if isinstance(node.operator, Conv)]


def conv_sizes(graph: Graph) -> list[ConvSize]:
    sizes = []
    for node in convolutions(graph):
        x, weight = graph.operands_of(node)[:2]
        filters = node.shape[1]
        groups = x.shape[1] // weight.shape[1]
        sizes.append(ConvSize(x.result.size, pixels_of(node.result), filters, weight.result.size // filters, groups))
    return sizes


def pixels_of(tensor: Tensor) -> int:
    return math.prod(tensor.shape[2:])


def image_size(graph: Graph) -> tuple[int, int]:
    """Width and height."""
    _, _, height, width = graph.nodes[graph.inputs[0]].shape
    return width, height


def _fault(graph: Graph, node: Node) -> str:
    operator = node.operator
    first, *others = graph.operands_of(node)
    flowing = [operand in graph.flowing for operand in node.operands]
    if not all(each.result.is_float for each in (node, first, *others)):
        return "it does not work in floats"
    if len(node.shape) != 4:
        return "it is not supported"
    if node.activation and not isinstance(node.activation, ACTIVATIONS):
        return f"its activation is not supported, only {', '.join(kind.__name__ for kind in ACTIVATIONS)}"
    match operator:
        case Conv() if any(flowing[1:]) or any(other.operands for other in others):
            return "its weights are not constant floats"
        case MaxPool() if node.activation:
            return "it has an activation"
        case Conv(window=window) | MaxPool(window=window):
            even = Window.even(2, window.sizes[0], window.strides[0], window.pads_before[0])
            is_even = replace(window, pads_after=(0, 0)) == even
            return "" if is_even else "its window is dilated, or is not square in size, stride and padding"
        case Add():
            return "" if all(flowing) and first.shape == others[0].shape else "it broadcasts, or adds a constant"
        case Concat(axis=1) | Slice(axis=1, step=1) if all(flowing) and not node.activation:
            return ""
        case Concat() | Slice():
            return "it is supported only along the channels, without steps or constants"
        case Mul() | Div() if not all(flowing):
            return "it is not supported; fold a constant factor into the next convolution's weights"
        case Resize():
            times = node.shape[2] // first.shape[2]
            repeats = operator == Resize.repeating(first.shape[2:], max(times, 1))
            return "" if repeats else "it should repeat each pixel a whole number of times along both axes"
        case Activation() if isinstance(operator, ACTIVATIONS):
            return ""
    return "it is not supported"
