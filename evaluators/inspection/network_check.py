"""What was read of one network, layer by layer, and which uses can take it."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from dse.core.errors import InputError
from dse.core.imported import Imported
from dse.core.schema import Schema, parse
from dse.core.section import Grid
from dse.evaluators.codegen.simplify import simplify
from dse.evaluators.detection.detector_files import last_convolutions, without_decoding
from dse.evaluators.gpu.workload import workload_of
from dse.evaluators.networks.graph import Graph
from dse.evaluators.networks.input_shapes import InputShapes
from dse.evaluators.networks.reading import named_in_errors, read_network
from dse.evaluators.networks.refusals import Refused, refuse_nodes, unread_nodes
from dse.evaluators.networks.summary import describe, layer_rows

_USES: dict[str, Callable[[Graph], object]] = {
    "a GPU tenant": workload_of,
    "a C kernel": simplify,
    "a detector's accelerator": lambda graph: last_convolutions(without_decoding(graph)),
}


class _Options(Schema):
    input_shape: InputShapes = None
    weights: Path | None = None
    """Darknet's. By default the .weights file beside the .cfg, if there is one."""


def check_network(file: Path, given: Mapping[str, Any]) -> Imported:
    options = parse(_Options, dict(given))
    weights = options.weights
    if weights is None and file.suffix.lower() == ".cfg" and file.with_suffix(".weights").is_file():
        weights = file.with_suffix(".weights")
    reading = read_network(file, options.input_shape, weights)
    graph = reading.graph
    with named_in_errors(file.name):
        refuse_nodes(graph, "the reader", unread_nodes(graph))
    imported = describe(reading)
    layers = layer_rows(graph)
    obstacles = {use: _obstacle(take, graph) for use, take in _USES.items()}
    layer_cells = [[f"{cell:,}" if isinstance(cell, int) else cell for cell in row.values()] for row in layers]
    tables = [
        Grid(["layer", "operator", "result", "parameters", "multiply-adds"], layer_cells),
        *imported.section.tables,
        Grid(["use", "takes it"], [[use, f"no: {why}" if why else "yes"] for use, why in obstacles.items()]),
    ]
    facts = {**imported.facts, "each_layer": layers, "obstacles": obstacles}
    return Imported(replace(imported.section, tables=tables), facts)


def _obstacle(take: Callable[[Graph], object], graph: Graph) -> str:
    """Empty if there is none."""
    try:
        take(graph)
    except Refused as refusal:
        return refusal.in_short
    except InputError as error:
        return str(error)
    return ""
