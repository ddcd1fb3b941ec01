"""Put each node after those that it reads from. Some converters append their casts, and runtimes allow it."""

import heapq
from collections.abc import Iterator
from graphlib import CycleError, TopologicalSorter
from typing import Any

from dse.core.errors import InputError


def sort_nodes(graph: Any) -> None:
    """Of the nodes that are ready, the file's earliest goes first, so a sound order stays."""
    nodes = list(graph.node)
    givers = {name: place for place, node in enumerate(nodes) for name in node.output if name}
    needs = {place: {givers[name] for name in _names_read(node) if name in givers} for place, node in enumerate(nodes)}
    if all(giver < place for place, own in needs.items() for giver in own):
        return
    sorter = TopologicalSorter(needs)
    try:
        sorter.prepare()
    except CycleError as cycle:
        node = nodes[cycle.args[1][0]]
        raise InputError(f"{node.op_type} {node.name or node.output[0]!r} depends on its own result") from None
    ready: list[int] = []
    ordered = []
    while sorter.is_active():
        for place in sorter.get_ready():
            heapq.heappush(ready, place)
        earliest = heapq.heappop(ready)
        ordered.append(nodes[earliest])
        sorter.done(earliest)
    del graph.node[:]
    graph.node.extend(ordered)


def _names_read(node: Any) -> Iterator[str]:
    """A branch or a loop's body may read the tensors around it."""
    yield from node.input
    for attribute in node.attribute:
        if attribute.HasField("g"):
            body = attribute.g
            own = {value.name for value in (*body.input, *body.initializer)}
            own.update(name for inner in body.node for name in inner.output)
            yield from (name for inner in body.node for name in _names_read(inner) if name not in own)
