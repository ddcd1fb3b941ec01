"""How a design falls on a network's layers: tiles, loop bounds and addresses. The weights' values play no part."""

from collections.abc import Sequence
from dataclasses import dataclass

from dse.evaluators.networks.chain import Chain, LayerShape
from dse.evaluators.networks.operators.elementwise import Activation

STORAGE_BYTES = {"fp32": 4, "fp16": 2, "bf16": 2, "int8": 1}
_LINE_BYTES = 64
_LEAST_TERMS = 8  # in each partial sum


@dataclass(frozen=True)
class Outline:
    """As much of a chain as decides its kernel's source."""

    inputs: int
    shapes: tuple[LayerShape, ...]
    activations: tuple[Activation | None, ...]
    scaled: bool
    """Whether it bounds or normalises its inputs."""

    outputs_by_channel: bool
    multiply_adds: tuple[int, ...]
    parameters: int

    @classmethod
    def of(cls, chain: Chain) -> "Outline":
        graph = chain.graph
        return cls(
            inputs=chain.inputs,
            shapes=tuple(link.shape for link in chain.links),
            activations=tuple(link.activation for link in chain.links),
            scaled=bool(chain.scaling_nodes),
            outputs_by_channel=chain.outputs_by_channel,
            multiply_adds=tuple(graph.multiply_adds_of(graph.nodes[link.node]) for link in chain.links),
            parameters=graph.parameters,
        )

    @property
    def outputs(self) -> int:
        last = self.shapes[-1]
        return last.positions // last.pool * last.filters


@dataclass(frozen=True)
class Arithmetic:
    """All that decides the outputs' bits."""

    storage: str = "fp32"
    fused: bool = False
    sums: int = 1

    def sums_for(self, terms: int) -> int:
        """A layer with few inputs uses fewer partial sums."""
        return min(self.sums, 1 << max(terms // _LEAST_TERMS, 1).bit_length() - 1)


@dataclass(frozen=True)
class Tiling:
    """What decides the speed alone."""

    layout: str = "rows"
    lanes: int = 1
    tiles: Sequence[int] = (1,)
    """Vectors of neurons computed together: one number for each layer, or one for all."""

    block: int = 0
    unroll: int = 1
    prefetch: int = 0


@dataclass(frozen=True)
class Tiles:
    """Equal tiles that cover the neurons from `start` to `end`. Strides are in weights."""

    start: int
    end: int
    vectors: int
    neuron_stride: int
    term_stride: int
    vector_stride: int


@dataclass(frozen=True)
class Function:
    """The C function that computes one position of a layer. Layers of one shape share it."""

    terms: int
    neurons: int
    activation: Activation | None
    layout: str
    lanes: int
    tile: int
    sums: int
    step: int  # inputs in one pass of the inner loop
    block: int
    prefetch: int
    weight_bytes: int

    @property
    def kind(self) -> str:
        return "v" if self.lanes > 1 else "s"

    @property
    def type(self) -> str:
        return "lanes" if self.lanes > 1 else "float"

    @property
    def padded(self) -> int:
        return _round_up(self.neurons, self.lanes)

    @property
    def blocks(self) -> int:
        """Whole blocks of inputs before the last one."""
        return (self.terms - 1) // self.block if self.block else 0

    @property
    def tiles(self) -> list[Tiles]:
        whole = self.padded - self.padded % (self.tile * self.lanes)
        spans = [(0, whole, self.tile), (whole, self.padded, (self.padded - whole) // self.lanes)]
        return [Tiles(start, end, vectors, *self._strides(vectors)) for start, end, vectors in spans if end > start]

    def _strides(self, vectors: int) -> tuple[int, int, int]:
        if self.layout == "rows":
            return self.terms, 1, self.terms
        if self.layout == "columns":
            return 1, self.padded, self.lanes
        return self.terms, vectors * self.lanes, self.lanes

    def prefetches(self, tiles: Tiles) -> list[int]:
        """Byte offsets: one for each cache line that a pass will read `prefetch` inputs later."""
        if not self.prefetch:
            return []
        reads = (
            ((self.prefetch + j) * tiles.term_stride + v * tiles.vector_stride) * self.weight_bytes
            for j in range(self.step)
            for v in range(tiles.vectors)
        )
        return sorted({offset // _LINE_BYTES * _LINE_BYTES for offset in reads})


@dataclass(frozen=True)
class Placed:
    """A layer, and where its numbers lie."""

    function: Function
    positions: int
    advance: int
    pool: int
    weights_at: int
    constants_at: int


@dataclass(frozen=True)
class Plan:
    outline: Outline
    arithmetic: Arithmetic
    lanes: int
    layers: tuple[Placed, ...]
    weights: int
    constants: int

    @property
    def stored_bytes(self) -> int:
        return self.weights * STORAGE_BYTES[self.arithmetic.storage] + 4 * self.constants

    @property
    def vector_operations(self) -> int:
        return sum(p.positions * p.function.padded // p.function.lanes * p.function.terms for p in self.layers)


def make_plan(outline: Outline, arithmetic: Arithmetic, tiling: Tiling) -> Plan:
    """A tile shrinks to fit its layer, and a layer that would fill under a quarter of a vector stays scalar."""
    size = STORAGE_BYTES[arithmetic.storage]
    layers = []
    weights = constants = 0
    if outline.scaled:
        constants = _round_up(4 * outline.inputs + 2, 16)  # the scaling's numbers come first
    for index, shape in enumerate(outline.shapes):
        terms = shape.terms
        neurons = shape.filters
        lanes = tiling.lanes if tiling.layout != "rows" and neurons > 1 and 4 * neurons >= tiling.lanes else 1
        tile = min(tiling.tiles[index % len(tiling.tiles)], _round_up(neurons, lanes) // lanes)
        sums = arithmetic.sums_for(terms)
        block = tiling.block if tiling.block < terms else 0
        function = Function(
            terms, neurons, outline.activations[index], tiling.layout, lanes, tile, sums, max(sums, tiling.unroll),
            block, tiling.prefetch, size,
        )  # fmt: skip
        advance = shape.stride * shape.channels
        layers.append(Placed(function, shape.positions, advance, shape.pool, weights, constants))
        weights += _round_up(function.padded * terms, _LINE_BYTES // size)
        constants += _round_up(function.padded * (2 if arithmetic.storage == "int8" else 1), 16)
    return Plan(outline, arithmetic, max(layer.function.lanes for layer in layers), tuple(layers), weights, constants)


def _round_up(count: int, multiple: int) -> int:
    return count + -count % multiple
