"""Read a network from any format: parse it, run the passes, and hold the result against the format's runtime."""

import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeAlias

import numpy as np

from dse.core.errors import InputError
from dse.core.tables import read_text
from dse.evaluators.networks import limits
from dse.evaluators.networks.graph import Graph
from dse.evaluators.networks.input_shapes import InputShapes
from dse.evaluators.networks.passes.activations import fuse_activations
from dse.evaluators.networks.passes.layouts import choose_layouts
from dse.evaluators.networks.passes.scaling import fold_scaling
from dse.evaluators.networks.readers.parsed import Parsed
from dse.evaluators.networks.verification import NoRuntime, verify

Cut: TypeAlias = Callable[[Graph], Graph]
"""Keeps the part of a graph that a use wants, before any pass can mix it with the rest."""

FOLD_CONSTANTS = "fold constants and shape arithmetic"
PASSES = {
    "choose layouts": choose_layouts,
    "fold batch normalisation and scaling": fold_scaling,
    "fuse activations": fuse_activations,
}
_FUNCTION = re.compile(r".+\.py(:[^/]*)?")


@dataclass(frozen=True)
class NetworkFiles:
    """What a stage takes in place of a path. Each file is then in its key, and is sent to a cluster."""

    model: Path
    suffix: str
    """The format, as the file's name gave it. A copy on a cluster has another name."""

    weights: Path | None = None
    """Darknet's."""

    external: Mapping[str, Path] | None = None
    """ONNX's files of weights, by the model's names for them. None if they lie beside it."""

    shapes: InputShapes = None


@dataclass(frozen=True)
class Reading:
    name: str
    format: str
    graph: Graph
    passes: dict[str, list[str]]
    """In the order in which they ran, with the nodes that each removed."""

    check: str
    exported: bytes = b""
    """A torch module as ONNX."""


def is_function(file: Path) -> bool:
    return bool(_FUNCTION.fullmatch(file.name))


def read_network(
    file: Path, shapes: InputShapes = None, weights: Path | None = None, suffix: str = "", cut: Cut | None = None
) -> Reading:
    """`file` may be 'file.py:function'. Nodes that are not supported stay in the graph, for each use to judge."""
    if not suffix and is_function(file):
        return _read_function(file, shapes)
    parsed = _parse(NetworkFiles(file, suffix or file.suffix.lower(), weights, shapes=shapes))
    with named_in_errors(file.name):
        return _finish(file.name, parsed, cut)


def load_graph(files: NetworkFiles, cut: Cut | None = None) -> Graph:
    """The same graph again, for files that `read_network` has accepted."""
    return _run_passes(_parse(files), cut)[0]


@contextmanager
def named_in_errors(name: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        error.args = (f"{name}: {error}",)
        raise


def _parse(files: NetworkFiles) -> Parsed:
    """Each reader's library is imported only when its format is met."""
    file = files.model
    shapes = files.shapes
    if files.suffix not in (".onnx", ".tflite", ".nnet", ".cfg"):
        raise InputError(f"{file.name} should be an .onnx, .tflite, .nnet or Darknet .cfg file, or file.py:function")
    if files.weights and files.suffix != ".cfg":
        raise InputError(f"weights apply only to a Darknet .cfg file, not to {file.name}")
    limits.require_file(file)
    if files.suffix == ".onnx":
        from dse.evaluators.networks.readers.onnx.files import load_model
        from dse.evaluators.networks.readers.onnx.reader import parse_onnx

        model = load_model(file, files.external)
        with named_in_errors(file.name):
            return parse_onnx(model, shapes)
    if files.suffix == ".tflite":
        from dse.evaluators.networks.readers.tflite.reader import parse_tflite

        with named_in_errors(file.name):
            return parse_tflite(file.read_bytes(), shapes)
    from dse.evaluators.networks.readers.darknet.reader import parse_darknet
    from dse.evaluators.networks.readers.nnet import parse_nnet

    text = read_text(file)
    with named_in_errors(file.name):
        if shapes is not None:
            raise InputError("this format states its input's shape, so input_shape does not apply")
        return parse_nnet(text) if files.suffix == ".nnet" else parse_darknet(text, files.weights)


def _read_function(file: Path, shapes: InputShapes) -> Reading:
    from dse.evaluators.networks.readers.onnx.reader import parse_onnx
    from dse.evaluators.networks.readers.torch_module import TorchNetwork

    with named_in_errors(file.name):
        network = TorchNetwork(file.parent, file.name, shapes)
        model = network.as_onnx()
        limits.require_within(model.ByteSize(), limits.MAX_FILE_BYTES, "bytes")
        exported = model.SerializeToString()
        reading = _finish(file.name, parse_onnx(model))
        check = reading.check
        if not reading.graph.opaque:
            check += f"; {verify(reading.graph, lambda _: network.open_runtime(list(reading.graph.outputs)))}"
    return replace(reading, format=f"a torch module, exported to {reading.format}", check=check, exported=exported)


def _finish(name: str, parsed: Parsed, cut: Cut | None = None) -> Reading:
    graph, passes = _run_passes(parsed, cut)
    if not parsed.open_runtime:
        return Reading(name, parsed.format, graph, passes, "not run, since it has no weights")
    for node in graph.nodes:
        if not all(np.isfinite(graph.weights.get(index, 0)).all() for index in graph.parameters_of(node)):
            raise InputError(f"{node.operator.kind} {node.name!r} has weights that are NaN or infinite")
    try:
        agreement = verify(graph, parsed.open_runtime, parsed.bounds)
    except NoRuntime as reason:
        return Reading(name, parsed.format, graph, passes, f"NOT CHECKED: {reason}")
    check = str(agreement or "not run, since no layer comes before the operators that are not supported")
    if agreement and graph.opaque:
        check += ", but only before the operators that are not supported"
    return Reading(name, parsed.format, graph, passes, check)


def _run_passes(parsed: Parsed, cut: Cut | None) -> tuple[Graph, dict[str, list[str]]]:
    graph = cut(parsed.graph) if cut else parsed.graph
    passes = {}
    if not parsed.final:
        passes[FOLD_CONSTANTS] = parsed.folded
        for title, run_pass in PASSES.items():
            graph, passes[title] = run_pass(graph)
    limits.require_within(graph.activation_values, limits.MAX_VALUES, "activations")
    limits.require_within(graph.multiply_adds, limits.MAX_MULTIPLY_ADDS, "multiply-adds")
    return graph, passes
