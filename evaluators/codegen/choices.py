"""What a design decides of a kernel."""

from collections.abc import Mapping
from dataclasses import dataclass, field

STORAGE_BYTES = {"fp32": 4, "fp16": 2, "bf16": 2, "int8": 1}
_LEAST_TERMS = 8  # in each partial sum


@dataclass(frozen=True)
class Arithmetic:
    """With the graph, all that decides the outputs' bits. It concerns only the layers that work in floats."""

    storage: str = "fp32"
    fused: bool = False
    sums: int = 1

    def sums_for(self, terms: int) -> int:
        """For a dense layer. One with few inputs uses fewer partial sums, and a convolution has one."""
        return min(self.sums, 1 << max(terms // _LEAST_TERMS, 1).bit_length() - 1)


@dataclass(frozen=True)
class Tile:
    """The sums of one layer that are held in registers together."""

    vectors: int = 1  # of filters
    pixels: int = 1
    unroll: int = 1
    filters_outermost: bool = False
    """Whether each panel of filters finishes the whole image before the next begins."""

    paired: bool = False
    """Whether two pixels share a last vector of which the filters fill at most half."""


@dataclass(frozen=True)
class Tiling:
    """What decides the speed alone."""

    layout: str = "rows"
    lanes: int = 1
    tiles: Mapping[int, Tile] = field(default_factory=dict)
    """By a dense layer's or convolution's number, from 1. That for 0 serves the others."""

    block: int = 0
    prefetch: int = 0
    fusion: bool = True
    """Whether sums and elementwise steps join the step before, and parts are written straight into their whole."""

    inline: bool = False
    """Whether each tile's code is copied into every place that calls it."""

    dsp: bool = False
    """Whether scalar integers use the Cortex-M4's own instructions, on a processor that has them."""

    def tile(self, number: int) -> Tile:
        return self.tiles.get(number) or self.tiles.get(0) or Tile()
