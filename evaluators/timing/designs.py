"""What a design's parameters mean for a network's kernel."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from dse.evaluators.timing.plan import Arithmetic, Outline, Plan, Tiling, make_plan

_WORTH_ITS_OWN_TILE = 0.1  # of the multiply-adds


def plan_of(outline: Outline, design: Mapping[str, Any]) -> Plan:
    """A parameter that the design lacks takes its plainest value."""
    tiles = [
        design.get(f"neurons_{number}", design.get(shared, design.get("neurons", 1)))
        for number, shared in enumerate(tile_names(outline), 1)
    ]
    tiling = {name: design[name] for name in ("layout", "lanes", "block", "unroll", "prefetch") if name in design}
    arithmetic = {name: design[name] for name in ("storage", "fused", "sums") if name in design}
    return make_plan(outline, Arithmetic(**arithmetic), Tiling(tiles=tiles, **tiling))


def tile_names(outline: Outline) -> list[str]:
    """For each layer, the parameter that sets its tile. Layers of one shape share one, and light layers take that
    of the heaviest shape."""
    work: Counter[Any] = Counter()
    shapes = [replace(shape, positions=1) for shape in outline.shapes]
    for shape, count in zip(shapes, outline.multiply_adds, strict=True):
        work[shape] += count
    heavy = [s for s, count in work.most_common()[1:] if count >= _WORTH_ITS_OWN_TILE * work.total() and s.filters > 1]
    return [f"neurons_{shapes.index(s) + 1}" if s in heavy else "neurons" for s in shapes]
