"""How a tile falls on a dense layer or a convolution: what each call computes, and the loops round the calls.

Taps that fall on padding are left out, so the borders of an image get tiles of their own and need no copy.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import groupby

from dse.evaluators.codegen.c_text import Loop, index
from dse.evaluators.codegen.choices import Tile
from dse.evaluators.codegen.pools import LINE_BYTES
from dse.evaluators.codegen.schedule import QUAD
from dse.evaluators.codegen.steps import Product
from dse.evaluators.networks.operators.windows import Window
from dse.evaluators.networks.tensors import Shape

_SHORT_RUN = 4  # terms; a run of so few gets no loop


@dataclass(frozen=True)
class Geometry:
    """All that a layer's speed depends on, besides its tile. Strides are by row, column and channel."""

    window: Window
    lengths: Shape  # the input's rows and columns
    depth: int  # the channels that a filter reads
    groups: int
    filters: int  # in a group; for a depthwise layer, all
    depthwise: bool
    dense: bool
    integer: bool
    x_strides: Shape
    y_strides: Shape
    skip_strides: Shape = ()

    @cached_property
    def places(self) -> Shape:
        return self.window.places((1, 1, *self.lengths))

    @property
    def unit(self) -> int:
        """The channels in one term."""
        return QUAD if self.integer and not self.depthwise else 1

    @property
    def tap_terms(self) -> int:
        return -(-self.depth // self.unit)

    @property
    def terms(self) -> int:
        return self.window.sizes[0] * self.window.sizes[1] * self.tap_terms

    def lanes_for(self, lanes: int, layout: str) -> int:
        """A layer that would fill under a quarter of a vector stays scalar."""
        return lanes if layout != "rows" and self.filters > 1 and 4 * self.filters >= lanes else 1

    def can_pair(self, lanes: int) -> bool:
        """Whether the last vector of filters has room for those of a second pixel."""
        has_room = 0 < self.filters % lanes <= lanes // 2
        return has_room and self.places[1] > 1 and not (self.integer or self.depthwise or self.dense)

    def tap_classes(self, axis: int) -> list[range]:
        """The different sets of taps that places along an axis have."""
        every = (self.window.taps_within(axis, place, self.lengths[axis]) for place in range(self.places[axis]))
        return list(dict.fromkeys(every))


def geometry_of(step: Product) -> Geometry:
    rows, columns, channels = step.x.shape
    filters = step.result.shape[2]
    depthwise = 1 < step.groups == channels == filters
    groups = 1 if depthwise else step.groups
    geometry = Geometry(
        window=step.window,
        lengths=(rows, columns),
        depth=channels // step.groups,
        groups=groups,
        filters=filters // groups,
        depthwise=depthwise,
        dense=step.dense,
        integer=not step.node.result.is_float,
        x_strides=(*step.x.strides[:2], step.x.strides[2] if channels > 1 else 1),
        y_strides=step.result.strides[:2],
        skip_strides=step.skip.strides[:2] if step.skip else (),
    )
    return _as_one_row(_with_taps_as_depth(geometry))


def _with_taps_as_depth(g: Geometry) -> Geometry:
    """Where a row's taps lie side by side, they are one tap of more channels."""
    window = g.window
    side_by_side = window.dilations[1] * g.x_strides[1] == g.depth * g.x_strides[2]
    if g.depthwise or not side_by_side or window.pads_before[1] or window.pads_after[1]:
        return g
    lengths = g.lengths[0], g.lengths[1] - window.spans[1] + 1
    return replace(
        g, window=replace(window, sizes=(window.sizes[0], 1)), lengths=lengths, depth=g.depth * window.sizes[1]
    )


def _as_one_row(g: Geometry) -> Geometry:
    """A pointwise layer has no rows, if no tensor has gaps between them."""
    rows, columns = g.lengths
    every = [strides for strides in (g.x_strides, g.y_strides, g.skip_strides) if strides]
    if g.window != Window.even(2, 1) or any(strides[0] != columns * strides[1] for strides in every):
        return g
    return replace(g, lengths=(1, rows * columns))


@dataclass(frozen=True)
class Run:
    """Terms that lie evenly spaced in the input and in the weights, for the same pixels."""

    x_offset: int
    first_term: int
    terms: int
    pixels: Shape


@dataclass(frozen=True)
class Panel:
    """`count` equal tiles of filters, from `first`. Strides are in weights."""

    first: int
    count: int
    vectors: int
    last_lanes: int  # those of the last vector that hold a filter
    filter_stride: int
    term_stride: int
    vector_stride: int


@dataclass(frozen=True)
class TileFunction:
    geometry: Geometry
    panel: Panel
    lanes: int
    runs: tuple[Run, ...]
    column_classes: Shape  # for each pixel
    sums: int
    step: int  # the terms in one pass of a loop
    prefetches: Shape
    resumes: bool = False
    finishes: bool = True
    paired: bool = False

    @property
    def pixels(self) -> int:
        return len(self.column_classes)

    @property
    def vectors(self) -> int:
        return self.panel.vectors

    @property
    def depthwise(self) -> bool:
        return self.geometry.depthwise

    @property
    def has_rows(self) -> bool:
        window = self.geometry.window
        return bool(self.runs) and (window.sizes[0] > 1 or window.pads_before[0] + window.pads_after[0] > 0)

    def shares(self, pixel: int, vector: int) -> bool:
        """Whether that sum is a half of a vector: the lower for an even pixel, and the upper for the next one."""
        has_partner = pixel < self.pixels - self.pixels % 2
        return self.paired and has_partner and vector == self.vectors - 1

    def passes(self, run: Run) -> int:
        return run.terms // self.step if run.terms > max(self.step, _SHORT_RUN) else 0

    def weight_index(self, run: Run, term: int, vector: int, variable: str) -> str:
        stride = self.panel.term_stride
        row_terms = self.geometry.window.sizes[1] * self.geometry.tap_terms
        offset = (run.first_term + term) * stride + vector * self.panel.vector_stride
        return index(offset, *self._variables(variable, row_terms * stride, stride))

    def input_index(self, run: Run, term: int, pixel: int, vector: int, variable: str) -> str:
        g = self.geometry
        stride = g.unit * g.x_strides[2]
        offset = run.x_offset + pixel * g.window.strides[1] * g.x_strides[1] + term * stride + vector * self.lanes
        return index(offset, *self._variables(variable, g.window.dilations[0] * g.x_strides[0], stride))

    def carried_index(self, vector: int, partial: int) -> str:
        return index(partial * _round_up(self.geometry.filters, self.lanes) + vector * self.lanes)

    def _variables(self, variable: str, row_stride: int, term_stride: int) -> list[tuple[str, int]]:
        rows = [("row", row_stride)] if self.has_rows else []
        return [*rows, (variable, self.step * term_stride)] if variable else rows


@dataclass(frozen=True)
class Nest:
    """Calls of one function. `offsets` and the loops' strides are by pointer."""

    function: TileFunction
    loops: list[Loop]
    offsets: dict[str, int]
    rows: int


@dataclass(frozen=True)
class LayerPlan:
    geometry: Geometry
    tile: Tile
    layout: str
    lanes: int
    sums: int
    block: int
    prefetch: int
    weight_bytes: int
    dsp: bool

    @property
    def padded(self) -> int:
        """The filters of a group, in whole vectors."""
        return _round_up(self.geometry.filters, self.lanes)

    @property
    def blocks(self) -> int:
        """Whole blocks of a dense layer's inputs before the last one."""
        g = self.geometry
        return (g.terms - 1) // self.block if self.block and g.dense and not g.integer else 0

    @cached_property
    def panels(self) -> list[Panel]:
        """A tile shrinks to fit its layer. One whose last vector is partly used is a panel of its own."""
        g = self.geometry
        vectors = min(self.tile.vectors, self.padded // self.lanes)
        count, rest = divmod(g.filters, vectors * self.lanes)
        panels = [self._panel(0, count, vectors, self.lanes)] if count else []
        if rest:
            panels.append(self._panel(g.filters - rest, 1, -(-rest // self.lanes), (rest - 1) % self.lanes + 1))
        return panels

    def _panel(self, first: int, count: int, vectors: int, last_lanes: int) -> Panel:
        terms, unit = self.geometry.terms, self.geometry.unit
        strides = {
            "rows": (terms, 1, terms),
            "columns": (1, self.padded, self.lanes),
            "panels": (terms, vectors * self.lanes, self.lanes),
        }[self.layout]
        return Panel(first, count, vectors, last_lanes, *(unit * stride for stride in strides))

    def nests(self) -> Iterator[Nest]:
        rows = list(self._row_stretches())
        columns = list(self._column_stretches())
        for blocked in self._block_stretches():
            for panel in self.panels:
                for row_places, taps in rows:
                    for column_places, runs, classes in columns:
                        yield self._nest(panel, blocked, row_places, taps, column_places, runs, classes)

    def _block_stretches(self) -> list[range]:
        """The first block, those in the middle and the last, or all terms as one."""
        stretches = [range(1), range(1, self.blocks), range(self.blocks, self.blocks + 1)]
        return [stretch for stretch in dict.fromkeys(stretches) if stretch]

    def _row_stretches(self) -> Iterator[tuple[range, range]]:
        g = self.geometry
        for taps, group in groupby(range(g.places[0]), lambda row: g.window.taps_within(0, row, g.lengths[0])):
            rows = list(group)
            yield range(rows[0], rows[-1] + 1), taps

    def _column_stretches(self) -> Iterator[tuple[range, tuple[Run, ...], Shape]]:
        """Neighbouring tiles whose pixels have the same taps: their first columns, runs and classes of taps."""
        g = self.geometry
        columns = g.places[1]
        width = self.tile.pixels
        classes = g.tap_classes(1)

        def taps_of(first: int) -> list[range]:
            return [
                g.window.taps_within(1, column, g.lengths[1]) for column in range(first, min(first + width, columns))
            ]

        for taps, group in groupby(range(0, columns, width), taps_of):
            firsts = list(group)
            yield range(firsts[0], firsts[-1] + 1, width), self._runs(taps), tuple(map(classes.index, taps))

    def _runs(self, taps: list[range]) -> tuple[Run, ...]:
        g = self.geometry
        runs: list[Run] = []
        for tap in range(g.window.sizes[1]):
            pixels = tuple(pixel for pixel, own in enumerate(taps) if tap in own)
            run = Run(tap * g.window.dilations[1] * g.x_strides[1], tap * g.tap_terms, g.tap_terms, pixels)
            if runs and self._continues(runs[-1], run):
                runs[-1] = replace(runs[-1], terms=runs[-1].terms + run.terms)
            elif pixels:
                runs.append(run)
        return tuple(runs)

    def _continues(self, run: Run, following: Run) -> bool:
        g = self.geometry
        ends = run.x_offset + run.terms * g.unit * g.x_strides[2], run.first_term + run.terms
        return not g.depthwise and run.pixels == following.pixels and ends == (following.x_offset, following.first_term)

    def _nest(
        self,
        panel: Panel,
        blocks: range,
        rows: range,
        taps: range,
        columns: range,
        runs: tuple[Run, ...],
        classes: Shape,
    ) -> Nest:
        g = self.geometry
        window = g.window
        pixel_stride = window.strides[1] * g.x_strides[1]
        if not taps:
            runs = ()
        is_last = blocks.stop > self.blocks
        if self.blocks:
            runs = (replace(runs[0], terms=g.terms - self.blocks * self.block if is_last else self.block),)
        # A pointer starts at the first element that its tile reads, so that no index is negative.
        lowest = min((run.x_offset + run.pixels[0] * pixel_stride for run in runs), default=0)
        runs = tuple(replace(run, x_offset=run.x_offset - lowest) for run in runs)
        step = max(self.sums, self.tile.unroll)
        same_taps = len(set(classes)) == 1 < len(classes)
        function = TileFunction(
            g,
            panel,
            self.lanes,
            runs,
            classes,
            self.sums,
            step,
            self._prefetches(panel, step),
            blocks.start > 0,
            is_last,
            self.tile.paired and g.can_pair(self.lanes) and panel.last_lanes < self.lanes and same_taps,
        )
        by_filter = self._strides(w=panel.filter_stride, x=int(g.depthwise), y=1, skip=1, b=1, c=1, carried=1)
        by_row = self._by_place(0)
        by_column = self._by_place(1)
        by_block = self._strides(w=self.block * panel.term_stride, x=self.block * g.x_strides[2])
        padded = self.padded
        by_group = self._strides(
            w=padded * g.terms * g.unit, x=g.depth * g.x_strides[2], y=g.filters, skip=g.filters, b=padded, c=padded
        )
        starts = (by_filter, panel.first), (by_row, rows.start), (by_column, columns.start), (by_block, blocks.start)
        offsets = {name: sum(strides[name] * start for strides, start in starts) for name in by_filter}
        top = taps.start * window.dilations[0] - window.pads_before[0]
        offsets["x"] += lowest + top * g.x_strides[0] - window.pads_before[1] * g.x_strides[1]
        offsets["w"] += taps.start * window.sizes[1] * g.tap_terms * panel.term_stride
        if g.integer:
            offsets["b"] += g.tap_classes(0).index(taps) * len(g.tap_classes(1)) * g.groups * padded
        filters = Loop("n", panel.count, _scaled(by_filter, panel.vectors * self.lanes))
        places = [Loop("r", len(rows), by_row), Loop("p", len(columns), _scaled(by_column, columns.step))]
        loops = [Loop("g", g.groups, by_group), Loop("k", len(blocks), by_block)]
        loops += [filters, *places] if self.tile.filters_outermost else [*places, filters]
        return Nest(function, [loop for loop in loops if loop.count > 1], offsets, len(taps))

    def _by_place(self, axis: int) -> dict[str, int]:
        g = self.geometry
        skip = g.skip_strides[axis] if g.skip_strides else 0
        return self._strides(x=g.window.strides[axis] * g.x_strides[axis], y=g.y_strides[axis], skip=skip)

    def _strides(self, **given: int) -> dict[str, int]:
        return dict.fromkeys(("w", "b", "c", "x", "skip", "carried", "y"), 0) | given

    def _prefetches(self, panel: Panel, step: int) -> Shape:
        """Byte offsets: one for each cache line that a pass will read `prefetch` terms later."""
        if not self.prefetch:
            return ()
        reads = (
            ((self.prefetch + term) * panel.term_stride + vector * panel.vector_stride) * self.weight_bytes
            for term in range(step)
            for vector in range(panel.vectors)
        )
        return tuple(sorted({offset // LINE_BYTES * LINE_BYTES for offset in reads}))


def _scaled(strides: dict[str, int], factor: int) -> dict[str, int]:
    return {name: factor * stride for name, stride in strides.items()}


def _round_up(count: int, multiple: int) -> int:
    return count + -count % multiple
