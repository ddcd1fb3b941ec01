"""How far an arithmetic's outputs lie from the original network's."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from dse.core.arrays import Floats
from dse.evaluators.codegen.choices import Arithmetic
from dse.evaluators.codegen.reference import PlainLoops
from dse.evaluators.codegen.simplify import simplify
from dse.evaluators.codegen.tails import largest_unseen
from dse.evaluators.networks.graph import Graph
from dse.evaluators.networks.many_cases import run_exactly
from dse.evaluators.networks.packing import unpack
from dse.evaluators.networks.tensors import Array
from dse.evaluators.timing.real_inputs import RealInputs, draw, in_type_of

_WORK = 2_000_000_000  # multiply-adds, or their worth, for a search within bounds
_VALUE_WORTH = 30  # what an activation costs, in multiply-adds
_LEAST_CASES, _MOST_CASES, _PROBES = 24, 60_000, 64
_ROUNDS = 12
_LEADERS = 8  # the worst cases, near which the next round looks
_OUTPUTS_KEPT = 100


def measure_error(original: bytes, network: bytes, arithmetic: Arithmetic, real: RealInputs) -> dict[str, Any]:
    """`network` is the original, or what quantising made of it."""
    graph = unpack(original)
    loops = PlainLoops(simplify(unpack(network)), arithmetic)
    rng = np.random.default_rng(0)
    if "cases" in real:
        inputs = real["cases"]
    else:
        affordable = _WORK // (graph.multiply_adds + _VALUE_WORTH * graph.activation_values)
        inputs = draw(graph, real, int(np.clip(affordable, _LEAST_CASES, _MOST_CASES if real else _PROBES)), rng)
    exact = _as_table(run_exactly(graph, inputs))
    if "cases" not in real:  # drawn inputs may lie where the network itself has no value, as for a logarithm
        defined = np.isfinite(exact).all(axis=1)
        if defined.any():
            inputs, exact = [x[defined] for x in inputs], exact[defined]
        elif not real:
            inputs = [np.abs(x) for x in inputs]
            exact = _as_table(run_exactly(graph, inputs))
    ours = _as_table(loops.run(inputs))
    if not (np.isfinite(ours).all() and np.isfinite(exact).all()):
        raise OverflowError("the network gives NaN or infinity on its test inputs; check test_set or input_range")
    ranges = _ranges(exact)
    errors = np.abs(ours - exact) / ranges
    worst = errors.max(axis=0)
    if "low" in real and errors.any():
        worst = np.maximum(worst, _search_further(graph, loops, real, inputs, errors, ranges, rng))
    if "cases" in real:
        worst = largest_unseen(errors)
    first = graph.nodes[next(iter(graph.outputs.values()))].result.size
    tops = ours[:, :first].argmax(axis=1)
    metrics = {
        "error": _rounded_up(worst.max()),
        "top_changed": float(np.mean(tops != exact[:, :first].argmax(axis=1))),
    }
    if "labels" in real:
        metrics["accuracy"] = float(np.mean(tops == real["labels"]))
    shown = np.sort(np.argsort(-worst, kind="stable")[:_OUTPUTS_KEPT])
    outputs = {"number": shown.tolist(), "range": ranges[shown].tolist(), "error": list(map(_rounded_up, worst[shown]))}
    return {**metrics, "evidence": {"outputs": outputs, "cases": len(exact)}}


def _as_table(outputs: Sequence[Array]) -> Floats:
    return np.hstack([output.reshape(len(output), -1).astype(np.float64) for output in outputs])


def _ranges(exact: Floats) -> Floats:
    """An output that never moves counts by its size or, if that is 0, by the least range of another."""
    ranges = np.ptp(exact, axis=0)
    ranges = np.where(ranges > 0, ranges, np.abs(exact[0]))
    return np.where(ranges > 0, ranges, ranges[ranges > 0].min() if ranges.any() else 1)


def _search_further(
    graph: Graph, loops: PlainLoops, real: RealInputs, inputs: list[Array], errors: Floats, ranges: Floats, rng: Any
) -> Floats:
    """Ever nearer to the worst cases so far. Steps that leave the bounds land on them, where the worst often lies."""
    count = max(len(errors) // _ROUNDS, 2)
    worst = errors.max(axis=0)
    scores = errors.max(axis=1)
    for turn in range(_ROUNDS):
        leaders = np.argsort(-scores)[:_LEADERS]
        parents = rng.choice(leaders, count)
        near = []
        for index, x, low, high in zip(graph.inputs, inputs, real["low"], real["high"], strict=True):
            steps = rng.standard_normal((count, *low.shape)) * (high - low) * 0.6**turn
            near.append(in_type_of(graph.nodes[index], np.clip(x[parents] + steps, low, high)))
        found = np.abs(_as_table(loops.run(near)) - _as_table(run_exactly(graph, near))) / ranges
        found = np.nan_to_num(found, nan=0, posinf=0)  # where the network itself has no value
        worst = np.maximum(worst, found.max(axis=0))
        inputs = [np.concatenate([x[leaders], new]) for x, new in zip(inputs, near, strict=True)]
        scores = np.concatenate([scores[leaders], found.max(axis=1)])
    return worst


def _rounded_up(error: float) -> float:
    """To two digits; a sample supports no more."""
    if not error:
        return 0.0
    unit = 10.0 ** (math.floor(math.log10(error)) - 1)
    return float(f"{math.ceil(error / unit) * unit:.2g}")
