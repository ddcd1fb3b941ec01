"""The layers of a small YOLO for the synthetic road scenes."""

from dse.evaluators.detection.detector import Decoding, Head, decoding_of
from dse.evaluators.detection.road import HEIGHT, WIDTH
from dse.evaluators.networks.builder import Builder
from dse.evaluators.networks.graph import Graph
from dse.evaluators.networks.operators.elementwise import LeakyRelu
from dse.evaluators.networks.operators.products import Conv
from dse.evaluators.networks.operators.windows import Window
from dse.evaluators.networks.tensors import Tensor

ANCHORS = ((8.0, 6.5), (12.0, 14.5))  # a car and a truck at a middle distance
CLASSES = 2
_LAYERS = ((16, 3, 2), (32, 3, 2), (32, 3, 1), (48, 3, 2), (48, 3, 1), (48, 1, 1))  # filters, size, stride


def small_yolo() -> tuple[Graph, Decoding]:
    """Without weights."""
    builder = Builder()

    def convolve(x: int, filters: int, size: int, stride: int, activation: LeakyRelu | None) -> int:
        weight = builder.placeholder(Tensor((filters, builder.shape(x)[1], size, size)))
        bias = builder.placeholder(Tensor((filters,)))
        conv = Conv(Window.even(2, size, stride, size // 2, size // 2))
        return builder.add(conv, x, weight, bias, activation=activation)

    x = builder.input("image", Tensor((1, 3, HEIGHT, WIDTH)))
    for layer in _LAYERS:
        x = convolve(x, *layer, LeakyRelu(0.1))
    graph = builder.finish({"head": convolve(x, len(ANCHORS) * (5 + CLASSES), 1, 1, None)})
    return graph, decoding_of(graph, [Head(graph.outputs["head"], ANCHORS)])
