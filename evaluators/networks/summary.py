"""What was read of a network, for `dse check` and the report."""

from collections import Counter
from typing import Any

from dse.core.imported import Imported
from dse.core.section import Grid, Section
from dse.evaluators.networks.graph import Graph
from dse.evaluators.networks.reading import Reading
from dse.evaluators.networks.refusals import list_faults, unread_nodes


def describe(reading: Reading) -> Imported:
    graph = reading.graph
    ends = {
        "input": {graph.nodes[index].name: graph.nodes[index].result for index in graph.inputs},
        "output": {name: graph.nodes[index].result for name, index in graph.outputs.items()},
    }
    kinds = dict(Counter(graph.nodes[index].kind for index in graph.layers).most_common())
    facts: dict[str, Any] = {
        "format": reading.format,
        **{
            f"{end}s": {name: {"type": tensor.type, "shape": list(tensor.shape)} for name, tensor in tensors.items()}
            for end, tensors in ends.items()
        },
        "layers": kinds,
        "parameters": graph.parameters,
        "multiply_adds": graph.multiply_adds,
        "peak_activation_bytes": graph.peak_activation_bytes,
        "passes": reading.passes,
        "check": reading.check,
        "unsupported": {graph.nodes[index].name: graph.nodes[index].kind for index in unread_nodes(graph)},
    }
    rows = [["format", reading.format]]
    rows += [[f"{end} {name!r}", str(tensor)] for end, tensors in ends.items() for name, tensor in tensors.items()]
    rows += [
        ["layers", f"{len(graph.layers):,}"],
        ["parameters", f"{graph.parameters:,}"],
        ["multiply-adds", f"{graph.multiply_adds:,}"],
        ["peak activation memory", f"{graph.peak_activation_bytes / 1000:,.1f} kB (modelled)"],
    ]
    text = [f"Check: {reading.check}.", f"Layers: {', '.join(f'{count:,} {kind}' for kind, count in kinds.items())}."]
    if unread := unread_nodes(graph):
        text += ["The counts leave out these operators:", *list_faults(graph, unread).split("\n")]
    tables = [Grid(["item", "value"], rows)]
    if reading.passes:
        passes = [
            [title, f"{len(names):,}", repr(names[0]) if names else ""] for title, names in reading.passes.items()
        ]
        tables.append(Grid(["pass", "nodes removed", "the first"], passes))
    return Imported(Section(f"Network {reading.name}", text, tables), facts)


def layer_rows(graph: Graph) -> list[dict[str, Any]]:
    rows = []
    for index in graph.layers:
        node = graph.nodes[index]
        parameters = sum(graph.nodes[constant].result.size for constant in graph.parameters_of(node))
        counts = {"parameters": parameters, "multiply_adds": graph.multiply_adds_of(node)}
        rows.append({"name": node.name, "operator": node.kind, "result": str(node.result), **counts})
    return rows
