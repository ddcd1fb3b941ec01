"""Find the YOLO heads of a user's detector. What decodes them in the file is left out, and done by us."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from dse.core.errors import InputError
from dse.core.tables import read_text
from dse.evaluators.detection.detector import Decoding, Head, decoding_of, pixels_of, require_runnable
from dse.evaluators.networks.builder import Builder
from dse.evaluators.networks.graph import Graph
from dse.evaluators.networks.input_shapes import InputShapes
from dse.evaluators.networks.operators.elementwise import Sigmoid
from dse.evaluators.networks.operators.moving import Reshape, Transpose
from dse.evaluators.networks.operators.products import Conv
from dse.evaluators.networks.readers.darknet.cfg import CfgSection, read_sections
from dse.evaluators.networks.reading import NetworkFiles, Reading, load_graph, named_in_errors, read_network


@dataclass(frozen=True)
class ReadDetector:
    reading: Reading
    files: NetworkFiles
    decoding: Decoding


def read_darknet(cfg: Path, weights: Path | None) -> ReadDetector:
    reading = read_network(cfg, weights=weights, suffix=".cfg")
    with named_in_errors(cfg.name):
        require_runnable(reading.graph, reading.graph.layers)
        sections = [section for section in read_sections(read_text(cfg)) if section.name == "yolo"]
        heads = []
        for section, node in zip(sections, reading.graph.outputs.values(), strict=False):
            with section.named_in_errors():
                heads.append(_darknet_head(reading.graph, node, section))
        distance_nms = any(section.options.get("nms_kind") in ("greedynms", "diounms") for section in sections)
        return ReadDetector(
            reading, NetworkFiles(cfg, ".cfg", weights), decoding_of(reading.graph, heads, distance_nms)
        )


def read_onnx_detector(
    file: Path, anchors: Sequence[Sequence[Sequence[float]]], scale_xy: float, squared: bool, shapes: InputShapes = None
) -> ReadDetector:
    """`anchors` has a list of (width, height) for each head, the finest grid first."""
    from dse.evaluators.networks.readers.onnx.files import data_files

    reading = read_network(file, shapes, suffix=".onnx", cut=without_decoding)
    graph = reading.graph
    with named_in_errors(file.name):
        ends = sorted(last_convolutions(graph), key=lambda index: -pixels_of(graph.nodes[index].result))
        if len(ends) != len(anchors):
            raise InputError(f"it has {len(ends)} head(s), but anchors are given for {len(anchors)}")
        heads = []
        for index, sizes in zip(ends, anchors, strict=True):
            pairs = tuple((width, height) for width, height in sizes)
            heads.append(Head(index, pairs, scale_xy, squared, has_sigmoid=graph.nodes[index].activation is not None))
        files = NetworkFiles(file, ".onnx", external=data_files(file), shapes=shapes)
        return ReadDetector(reading, files, decoding_of(graph, heads))


def _darknet_head(graph: Graph, node: int, section: CfgSection) -> Head:
    sizes = section.numbers("anchors")
    mask = section.wholes("mask") if "mask" in section.options else list(range(len(sizes) // 2))
    if len(sizes) % 2 or min(sizes) <= 0 or not all(0 <= index < len(sizes) // 2 for index in mask):
        raise InputError("anchors should be pairs of positive sizes, and mask should choose among them")
    channels = graph.nodes[node].shape[1]
    classes = section.whole("classes", 20)
    if channels != len(mask) * (5 + classes):
        raise InputError(f"the layer before has {channels} filters, but needs {len(mask)} x (5 + {classes})")
    squared = bool(section.whole("new_coords", 0))
    if squared and graph.nodes[node].activation != Sigmoid():
        raise InputError("new_coords=1 needs a logistic activation in the layer before")
    anchors = tuple((sizes[2 * i], sizes[2 * i + 1]) for i in mask)
    return Head(node, anchors, section.one("scale_x_y", 1), squared, has_sigmoid=squared)


def without_decoding(graph: Graph) -> Graph:
    """The decoding begins with a reshape or a transpose that no convolution follows."""
    before_a_conv: set[int] = set()
    for index in reversed(graph.layers):
        if index in before_a_conv or isinstance(graph.nodes[index].operator, Conv):
            before_a_conv.update((index, *graph.nodes[index].operands))
    decoding: set[int] = set()
    for index in graph.layers:
        node = graph.nodes[index]
        begins = isinstance(node.operator, Reshape | Transpose) and index not in before_a_conv
        if begins or not decoding.isdisjoint(node.operands):
            decoding.add(index)
    ends = {name: index for name, index in graph.outputs.items() if index not in decoding}
    read = {operand for index in decoding for operand in graph.nodes[index].operands}
    for index in sorted(read - decoding):
        if (label := graph.nodes[index].label) and index in graph.flowing and index not in ends.values():
            ends[label.name] = index
    return Builder(graph).finish(ends)


def last_convolutions(graph: Graph) -> list[int]:
    """Of a graph without its decoding."""
    require_runnable(graph, graph.layers)
    ends = list(dict.fromkeys(index for index in graph.outputs.values() if index in graph.flowing))
    for node in map(graph.nodes.__getitem__, ends):
        if not isinstance(node.operator, Conv) or node.activation not in (None, Sigmoid()):
            raise InputError("each head should end in a Conv; export it without its decoding")
    return ends


def load_detector(files: NetworkFiles) -> Graph:
    """The graph to which its heads refer."""
    return load_graph(files, without_decoding if files.suffix == ".onnx" else None)
