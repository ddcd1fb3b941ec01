"""The files that a user takes away: a kernel, its weights, its self-test, and what a certifier needs to follow it."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from dse.evaluators.codegen.pools import checksum
from dse.evaluators.networks.packing import unpack
from dse.evaluators.timing.designs import Recipe
from dse.evaluators.timing.verification import Expected

ENDINGS = (".c", ".h", "_weights.c", "_test.c", "_trace.json")
_LEAST_CASES, _MOST_CASES = 2, 8
_TEST_VALUES = 200_000


def deployable(
    network: bytes,
    recipe: Recipe,
    tuned: Mapping[int, Any],
    expected: Expected,
    symbol: str,
    command: Sequence[str],
    passes: Mapping[str, Sequence[str]],
) -> dict[str, bytes]:
    """The self-test holds the first of the `expected` cases."""
    kernel = recipe.kernel(network, tuned, symbol)
    values = sum(x[0].size for x in (*expected["inputs"], *expected["outputs"]))
    count = min(max(_TEST_VALUES // values, _LEAST_CASES), _MOST_CASES)
    inputs, outputs = ([x[:count] for x in arrays] for arrays in (expected["inputs"], expected["outputs"]))
    trace = {
        "passes": dict(passes),
        "functions": _functions_by_node(network, kernel.functions_by_node(), passes),
        "weights_crc32": f"{checksum(kernel.pools):08x}",
        "arena_bytes": kernel.arena.size,
    }
    files = {
        **kernel.sources(),
        f"{symbol}_weights.c": kernel.weights_source(),
        f"{symbol}_test.c": kernel.self_test(inputs, outputs, command),
        f"{symbol}_trace.json": json.dumps(trace, indent=2) + "\n",
    }
    return {name: text.encode() for name, text in files.items()}


def _functions_by_node(
    network: bytes, functions: Mapping[str, list[str]], passes: Mapping[str, Sequence[str]]
) -> dict[str, list[str]]:
    """A node that was folded away, or that only says where its reader finds its operand, has none."""
    graph = unpack(network)
    kept = [name for index in graph.layers for name in graph.nodes[index].names]
    removed = [name for names in passes.values() for name in names]
    return {name: functions.get(name, []) for name in (*kept, *removed) if name}
