"""Weight clustering: each layer's weights take only a few values, so that memory holds short indices."""

from dataclasses import replace

import numpy as np

from dse.core.arrays import Floats
from dse.evaluators.detection.detector import convolutions
from dse.evaluators.networks.graph import Graph

_ROUNDS = 50


def clustered(graph: Graph, clusters: int) -> Graph:
    """Unchanged for 0. Biases are kept."""
    if not clusters:
        return graph
    few = {node.operands[1]: _k_means(graph.weights[node.operands[1]], clusters) for node in convolutions(graph)}
    return replace(graph, weights={**graph.weights, **few})


def _k_means(values: Floats, count: int) -> Floats:
    """Lloyd's algorithm. Centres start as dense as the cube root of the values' density, which is optimal for many
    of them (Panter and Dite)."""
    if values.size <= count:
        return values
    ordered = np.sort(values, axis=None).astype(np.float64)
    sums = np.concatenate([[0], np.cumsum(ordered)])
    reach = np.concatenate([[0], np.cumsum(np.diff(ordered) ** (2 / 3))])
    centres = ordered[np.searchsorted(reach, (np.arange(count) + 0.5) / count * reach[-1])]
    for _ in range(_ROUNDS):
        edges = np.concatenate([[0], np.searchsorted(ordered, (centres[1:] + centres[:-1]) / 2), [len(ordered)]])
        centres = np.where(np.diff(edges), np.diff(sums[edges]) / np.diff(edges).clip(min=1), centres)
    return centres[np.searchsorted((centres[1:] + centres[:-1]) / 2, values)].astype(np.float32)
