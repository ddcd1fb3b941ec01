"""Make one node of an activation that is spelled out, and then of it and the layer before."""

from dataclasses import replace

from dse.evaluators.networks.builder import Builder
from dse.evaluators.networks.graph import Graph, Node
from dse.evaluators.networks.operators.elementwise import Activation, Arithmetic, Mul
from dse.evaluators.networks.operators.products import Weighted

_LONGEST_GATE = 2


def fuse_activations(graph: Graph) -> tuple[Graph, list[str]]:
    graph, gates = _join_gates(graph)
    builder = Builder(graph)
    fused = []
    for index, node in enumerate(graph.nodes):
        if not isinstance(node.operator, Activation) or not node.result.is_float:
            continue
        before = builder.nodes[node.operands[0]]
        takes_one = isinstance(before.operator, Weighted | Arithmetic) and not before.activation
        if takes_one and graph.uses[node.operands[0]] == 1:
            builder.nodes[index] = replace(
                before,
                activation=node.operator,
                label=node.label,
                inner_label=before.label,
                merged=before.merged + node.names,
            )
            fused.append(node.name)
    return builder.finish(graph.outputs), gates + fused


def _join_gates(graph: Graph) -> tuple[Graph, list[str]]:
    """Such as x sigmoid(x), which is SiLU."""
    by_gate = {each.gate: each() for each in Activation.__subclasses__() if each.gate}
    builder = Builder(graph)
    removed: list[str] = []
    for index, node in enumerate(graph.nodes):
        if not isinstance(node.operator, Mul) or not node.result.is_float or node.activation:
            continue
        x, gated = sorted(node.operands)
        path: list[Node] = []
        while gated != x and len(path) < _LONGEST_GATE and len(graph.nodes[gated].operands) == 1:
            path.append(graph.nodes[gated])
            gated = path[-1].operands[0]
        functions = tuple(step.operator for step in reversed(path) if isinstance(step.operator, Activation))
        if gated == x and len(functions) == len(path) and functions in by_gate:
            names = tuple(step.name for step in reversed(path))
            builder.change(index, operator=by_gate[functions], operands=(x,), merged=names)
            removed += names
    return builder.finish(graph.outputs), removed
