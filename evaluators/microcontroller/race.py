"""The tiles of a layer that are worth counting."""

from dataclasses import dataclass, replace

from dse.evaluators.codegen.choices import Arithmetic, Tile, Tiling
from dse.evaluators.codegen.tiles import Geometry
from dse.evaluators.microcontroller.toolchain import CrossToolchain
from dse.evaluators.timing.tuning import Race

_TILES_TRIED = 5
_MOST_VECTORS = 8
_UNROLL = 4
_EVERY_WIDTH = 60  # pixels; most tiles divide it


@dataclass(frozen=True)
class CountedRace(Race):
    """Its `registers` are those that sums can have."""

    dsp: bool

    @classmethod
    def of(cls, layer: Geometry, toolchain: CrossToolchain) -> "CountedRace":
        """A Cortex-M has 14 registers for integers, and needs half of them for operands and pointers."""
        registers = 8 if layer.integer and toolchain.is_thumb else 20
        return cls(_shortened(layer), 1, registers, Arithmetic(), toolchain.is_thumb)

    def tiles(self) -> list[Tile]:
        layer = self.layer
        shapes = [
            Tile(vectors, pixels, _UNROLL)
            for vectors in range(1, min(layer.filters, _MOST_VECTORS, self.registers) + 1)
            for pixels in range(1, min(layer.places[1], self.registers // vectors) + 1)
        ]
        return sorted(shapes, key=self._loads)[:_TILES_TRIED]

    def tiling(self) -> Tiling:
        return Tiling("panels", dsp=self.dsp)

    def _loads(self, tile: Tile) -> float:
        """For one term of one row of the result. A weight comes from flash, and costs more than an input."""
        layer = self.layer
        columns = layer.places[1]
        panels, stretches = -(-layer.filters // tile.vectors), -(-columns // tile.pixels)
        inputs = columns * (layer.filters if layer.depthwise else panels)
        return 1.3 * layer.filters * stretches + inputs + panels * stretches


def _shortened(layer: Geometry) -> Geometry:
    """Further rows, or further stretches of one long row, repeat the same cycles."""
    window = layer.window
    rows, columns = layer.lengths
    rows = min(rows, window.spans[0] + window.strides[0])
    period = _EVERY_WIDTH * window.strides[1]
    if columns > 2 * period + window.spans[1]:
        columns -= (columns - period - window.spans[1]) // period * period
    return replace(layer, lengths=(rows, columns))
