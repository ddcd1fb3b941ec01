"""Say all at once what a use cannot take of a network, and what still works."""

from collections.abc import Mapping

from dse.core.errors import InputError
from dse.evaluators.networks.graph import Graph
from dse.evaluators.networks.operators.base import Opaque

_NAMES_SHOWN = 8  # for each kind of fault


class Refused(InputError):
    """The network is well formed, but this use cannot take it."""

    def __init__(self, message: str, in_short: str = "") -> None:
        super().__init__(message)
        self.in_short = in_short or message


def unread_nodes(graph: Graph) -> dict[int, str]:
    """The nodes that have no meaning here, with the reason."""
    operators = {index: graph.nodes[index].operator for index in graph.opaque}
    return {index: each.reason for index, each in operators.items() if isinstance(each, Opaque) and each.reason}


def uncosted_nodes(graph: Graph) -> dict[int, str]:
    """Those of them that have no cost either."""
    operators = {index: graph.nodes[index].operator for index in unread_nodes(graph)}
    return {i: o.reason for i, o in operators.items() if isinstance(o, Opaque) and not (o.shaped and o.light)}


def list_faults(graph: Graph, faults: Mapping[int, str]) -> str:
    """A line for each operator and reason, with the nodes' names."""
    names: dict[tuple[str, str], dict[str, None]] = {}
    for index, reason in sorted(faults.items()):
        node = graph.nodes[index]
        names.setdefault((node.kind, reason), {})[node.name or f"#{index}"] = None
    lines = []
    for (kind, reason), own in names.items():
        shown = ", ".join(map(repr, list(own)[:_NAMES_SHOWN]))
        more = f" and {len(own) - _NAMES_SHOWN:,} more" if len(own) > _NAMES_SHOWN else ""
        lines.append(f"- {kind} at {shown}{more}: {reason}")
    return "\n".join(lines)


def refuse_nodes(graph: Graph, use: str, faults: Mapping[int, str]) -> None:
    """Raises unless there is no fault."""
    if not faults:
        return
    listed = list_faults(graph, faults)
    still = "The closed loop can still run the file through its runtime"
    if not uncosted_nodes(graph):
        still += ", and it can be a GPU tenant"
    first = min(faults)
    more = f"; and {len(faults) - 1:,} more node(s)" if len(faults) > 1 else ""
    in_short = f"{graph.nodes[first].kind}: {faults[first]}{more}"
    raise Refused(f"{use} cannot take these operators:\n{listed}\n{still}.", in_short)
