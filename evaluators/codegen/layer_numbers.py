"""A layer's weights, biases and factors, in the order in which its tiles read them."""

from dataclasses import dataclass

import numpy as np

from dse.evaluators.codegen.integer_functions import rescaling_table, scale_of, zero_code
from dse.evaluators.codegen.steps import Product
from dse.evaluators.codegen.storage import flushed, store
from dse.evaluators.codegen.tiles import LayerPlan
from dse.evaluators.networks.fixed_point import Multiplier
from dse.evaluators.networks.tensors import Array

SIGNED_LANES = 4  # the width of NEON, whose products of bytes are signed


@dataclass(frozen=True)
class LayerNumbers:
    weights: Array
    biases: Array
    """[row, filter]. In integers there is a row for each set of taps that a pixel may have."""

    factors: Array | None
    """[row, filter]: the scales of int8 weights, or the parts of the multipliers of integer sums."""

    signed_biases_at: int = 0


def lay_out(step: Product, plan: LayerPlan, storage: str) -> LayerNumbers:
    g = plan.geometry
    if not g.integer:
        stored = store(step.weights, storage)
        factors = None if stored.scale is None else _in_vectors(stored.scale[None], plan)
        return LayerNumbers(
            _in_panels(stored.numbers[..., None], plan), _in_vectors(flushed(step.bias)[None], plan), factors
        )
    taps = step.weights.astype(np.int8).reshape(len(step.weights), *g.window.sizes, g.depth)
    quads = np.pad(taps, [(0, 0)] * 3 + [(0, -g.depth % g.unit)]).reshape(len(taps), g.terms, g.unit)
    sums = taps.sum(axis=3, dtype=np.int64)
    within = np.array(
        [sums[:, rows][:, :, columns].sum(axis=(1, 2)) for rows in g.tap_classes(0) for columns in g.tap_classes(1)]
    )
    biases = step.bias - zero_code(step.source) * within
    signed_at = 0
    if plan.lanes == SIGNED_LANES and not g.depthwise:
        signed_at = len(biases) * g.groups * plan.padded
        biases = np.concatenate([biases, biases + 128 * within])
    reals = scale_of(step.source) * np.broadcast_to(step.weight_scales, len(taps)) / scale_of(step.node.result)
    factors = _in_vectors(rescaling_table(Multiplier.of(reals)), plan)
    return LayerNumbers(_in_panels(quads, plan), _in_vectors(biases.astype(np.int32), plan), factors, signed_at)


def _in_vectors(rows: Array, plan: LayerPlan) -> Array:
    """Each group's filters fill whole vectors."""
    g = plan.geometry
    grouped = rows.reshape(len(rows), g.groups, g.filters)
    return np.pad(grouped, [(0, 0), (0, 0), (0, plan.padded - g.filters)]).reshape(len(rows), -1)


def _in_panels(weights: Array, plan: LayerPlan) -> Array:
    """From [filter, term, channel of the term]."""
    g = plan.geometry
    grouped = weights.reshape(g.groups, g.filters, g.terms, g.unit)
    padded = np.pad(grouped, [(0, 0), (0, plan.padded - g.filters), (0, 0), (0, 0)])
    if plan.layout == "rows":
        return padded.ravel()
    if plan.layout == "columns":
        return padded.transpose(0, 2, 1, 3).ravel()
    parts = []
    for panel in plan.panels:
        width = panel.vectors * plan.lanes
        tiles = padded[:, panel.first :][:, : panel.count * width].reshape(
            g.groups, panel.count, width, g.terms, g.unit
        )
        parts.append(tiles.transpose(0, 1, 3, 2, 4).reshape(g.groups, -1))
    return np.concatenate(parts, axis=1).ravel()
