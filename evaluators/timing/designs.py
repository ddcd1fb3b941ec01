"""What a design's parameters mean for a network's kernel."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from dse.evaluators.codegen.choices import Arithmetic, Tile, Tiling
from dse.evaluators.codegen.kernel import Kernel
from dse.evaluators.codegen.schedule import schedule
from dse.evaluators.codegen.simplify import simplify
from dse.evaluators.codegen.steps import Product
from dse.evaluators.codegen.tiles import Geometry, geometry_of
from dse.evaluators.networks.graph import Graph
from dse.evaluators.networks.operators.base import Constant
from dse.evaluators.networks.packing import unpack
from dse.evaluators.timing.tuning import fitting_pixels

_WORTH_ITS_OWN_TILE = 0.1  # of the multiply-adds


@dataclass(frozen=True)
class Outline:
    """A network's dense layers and convolutions, by their numbers from 1, without their weights."""

    layers: dict[int, Geometry]
    multiply_adds: dict[int, int]
    parameters: int

    @classmethod
    def of(cls, graph: Graph) -> "Outline":
        """Raises `Refused`. Weights that are not known yet count as zeros."""
        constants = {index: node for index, node in enumerate(graph.nodes) if isinstance(node.operator, Constant)}
        zeros = {index: np.zeros(node.shape, node.result.type) for index, node in constants.items()}
        simple = simplify(replace(graph, weights={**zeros, **graph.weights}))
        steps = [step for step in schedule(simple).steps if isinstance(step, Product)]
        work = {step.number: simple.multiply_adds_of(step.node) for step in steps}
        return cls({step.number: geometry_of(step) for step in steps}, work, graph.parameters)

    @property
    def is_dense(self) -> bool:
        """Only dense layers, in floats."""
        return bool(self.layers) and all(layer.dense and not layer.integer for layer in self.layers.values())

    @property
    def work(self) -> int:
        return sum(self.multiply_adds.values())


@dataclass(frozen=True)
class Recipe:
    """With a network and the tiles that tuning found, all that decides a kernel."""

    arithmetic: Arithmetic
    tiling: Tiling
    insisted: Mapping[str, Any] = field(default_factory=dict)
    """What the design says of every tile, whatever tuning found."""

    def kernel(self, network: bytes, tuned: Mapping[int, Sequence[Any]], symbol: str = "model") -> Kernel:
        tiles = {
            **self.tiling.tiles,
            **{number: replace(Tile(*fields), **self.insisted) for number, fields in tuned.items()},
        }
        steps = schedule(simplify(unpack(network)), self.tiling.fusion)
        return Kernel(steps, self.arithmetic, replace(self.tiling, tiles=tiles), symbol)


def recipe_of(outline: Outline, design: Mapping[str, Any], registers: int) -> Recipe:
    """A parameter that the design lacks takes its plainest value. A layer without `neurons` gets no tile here."""
    tiling = Tiling(
        **{
            name: design[name]
            for name in ("layout", "lanes", "block", "prefetch", "fusion", "inline")
            if name in design
        }
    )
    tiles = {}
    for (number, layer), shared in zip(outline.layers.items(), tile_names(outline), strict=True):
        vectors = design.get(f"neurons_{number}", design.get(shared, design.get("neurons")))
        if vectors:
            lanes = layer.lanes_for(tiling.lanes, tiling.layout)
            pixels = design.get("pixels") or fitting_pixels(layer, vectors, lanes, registers)
            tiles[number] = Tile(vectors, pixels, design.get("unroll", 1))
    arithmetic = Arithmetic(**{name: design[name] for name in ("storage", "fused", "sums") if name in design})
    insisted = {name: design[name] for name in ("pixels", "unroll") if name in design}
    return Recipe(arithmetic, replace(tiling, tiles=tiles), insisted)


def tile_names(outline: Outline) -> list[str]:
    """For each layer, the parameter that sets its tile. Layers of one shape share one, and light layers take that
    of the heaviest shape."""
    shapes = [(layer.terms, layer.filters) for layer in outline.layers.values()]
    work: Counter[tuple[int, int]] = Counter()
    for shape, count in zip(shapes, outline.multiply_adds.values(), strict=True):
        work[shape] += count
    heavy = [s for s, count in work.most_common()[1:] if count >= _WORTH_ITS_OWN_TILE * work.total() and s[1] > 1]
    return [f"neurons_{shapes.index(s) + 1}" if s in heavy else "neurons" for s in shapes]
