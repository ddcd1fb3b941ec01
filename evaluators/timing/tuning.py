"""Find a layer's fastest tile. Its likely ones are built into one program and timed in turns."""

from dataclasses import astuple, dataclass, replace
from typing import Any

import numpy as np

from dse.evaluators.codegen.choices import Arithmetic, Tile, Tiling
from dse.evaluators.codegen.kernel import Kernel
from dse.evaluators.codegen.pools import Pools
from dse.evaluators.codegen.schedule import Port, Schedule
from dse.evaluators.codegen.steps import Product, Sweep
from dse.evaluators.codegen.tiles import Geometry
from dse.evaluators.codegen.views import Buffer, View
from dse.evaluators.networks.graph import Node
from dse.evaluators.networks.operators.elementwise import Relu
from dse.evaluators.networks.operators.products import Conv
from dse.evaluators.networks.tensors import Quantisation, Shape, Tensor
from dse.native.harness import Machine, run_harness
from dse.native.toolchain import Executable

_MOST_PIXELS = 16
_SHAPES_TRIED = 4
_SUMS_IN_FLIGHT = 8  # two multiply-adds begin in a cycle, and each takes four
_SECONDS = 0.1


@dataclass(frozen=True)
class Race:
    """All that a layer's best tile depends on, besides the compiler and the machine."""

    layer: Geometry
    lanes: int
    registers: int
    arithmetic: Arithmetic

    def tiles(self) -> list[Tile]:
        layer = self.layer
        needed = -(-layer.filters // self.lanes)
        shapes = {}
        for vectors in range(1, min(needed, 8) + 1):
            for registers in (self.registers, self.registers * 5 // 8):
                tile = Tile(vectors, fitting_pixels(layer, vectors, self.lanes, registers))
                shapes[tile] = _modelled_cost(layer, tile, needed)
        tiles = []
        for tile in sorted(shapes, key=shapes.__getitem__)[:_SHAPES_TRIED]:
            tiles.append(replace(tile, unroll=2 if tile.vectors * tile.pixels <= _SUMS_IN_FLIGHT else 1))
            if tile.vectors < needed and layer.places != (1, 1):
                tiles.append(replace(tiles[-1], filters_outermost=True))
        return tiles + self._paired_tiles(needed)

    def _paired_tiles(self, vectors: int) -> list[Tile]:
        """Each holds all filters. Whether the joining of two inputs is free depends on the processor's ports."""
        if not self.layer.can_pair(self.lanes):
            return []
        spare = vectors + 4
        most_pairs = min((self.registers - spare) // (2 * vectors - 1), _MOST_PIXELS // 2)
        return [Tile(vectors, 2 * pairs, paired=True) for pairs in range(most_pairs, 0, -1)][:3]

    def kernel(self) -> Kernel:
        """The step after the tiles' writes their input, which would otherwise all lie on one page of zeros."""
        tiles = self.tiles()
        step = _product(self.layer)
        whole = View.whole(step.x.buffer, (step.x.buffer.size,))
        fill = Sweep((), "fill", whole, 1 if self.layer.integer else 1.0)
        choice, unused = (Port(Buffer("float", 1, name, is_callers=True), Tensor((1,))) for name in ("input", "output"))
        steps = Schedule([*[step] * len(tiles), fill], [choice], [unused], Pools())
        return Kernel(steps, self.arithmetic, self.tiling(), race=tiles)

    def tiling(self) -> Tiling:
        return Tiling("panels", self.lanes)


def fitting_pixels(layer: Geometry, vectors: int, lanes: int, registers: int) -> int:
    """As many as leave registers for the operands, in tiles that share a row evenly."""
    vectors = min(vectors, -(-layer.filters // lanes))
    spare = 3 if layer.depthwise else vectors + 1
    most = int(np.clip((registers - spare) // vectors, 1, _MOST_PIXELS))
    columns = layer.places[1]
    return -(-columns // -(-columns // most))


def race_sources(race: Race) -> dict[str, str]:
    return race.kernel().harness_sources()


def fastest_tile(program: Executable, race: Race, machine: Machine) -> list[Any]:
    tiles = race.tiles()
    choices = np.arange(len(tiles) + 1, dtype=np.float32)[:, None]
    given = race.kernel().payload([choices], machine.big_endian)
    laps = run_harness(program["binary"], machine, "race", given, len(choices), machine.core, _SECONDS, 0)["lap"]
    times = np.percentile(np.reshape(laps, (-1, len(choices)))[:, :-1], 25, axis=0)
    return list(astuple(tiles[times.argmin()]))


def _modelled_cost(layer: Geometry, tile: Tile, needed: int) -> float:
    """Of one term. A tile waits for its multiply-adds, its loads or one sum's latency, and loads cost besides."""
    cost = 0.0
    for vectors, panels in _parts(needed, tile.vectors):
        for pixels, count in _parts(layer.places[1], tile.pixels):
            loads = vectors + (vectors * pixels / layer.window.sizes[1] if layer.depthwise else pixels)
            cost += panels * count * (max(vectors * pixels, loads, _SUMS_IN_FLIGHT) + loads / 4)
    return cost


def _parts(total: int, size: int) -> list[tuple[int, int]]:
    """Each size of part, and how many there are."""
    whole, rest = divmod(total, size)
    return [(size, whole), (rest, 1)] if rest else [(size, whole)]


def _product(layer: Geometry) -> Product:
    """A layer of that geometry, with ReLU and weights of zero."""
    filters = layer.groups * layer.filters
    groups = filters if layer.depthwise else layer.groups
    tensor = Tensor((filters,), "int8", Quantisation((1.0,), (-128,))) if layer.integer else Tensor((filters,))
    rows, columns = layer.window.sizes

    def view(shape: Shape, strides: Shape) -> View:
        size = 1 + sum((length - 1) * stride for length, stride in zip(shape, strides, strict=True))
        return View(Buffer("code" if layer.integer else "float", size), shape, strides)

    return Product(
        names=(),
        number=1,
        node=Node(Conv(layer.window, groups), (), tensor, Relu()),
        source=tensor,
        weights=np.zeros((filters, rows * columns * layer.depth), np.float32),
        weight_scales=(0.001,),
        bias=np.zeros(filters, int),
        window=layer.window,
        groups=groups,
        dense=layer.dense,
        x=view((*layer.lengths, groups * layer.depth), layer.x_strides),
        result=view((*layer.places, filters), (*layer.y_strides, 1)),
    )
