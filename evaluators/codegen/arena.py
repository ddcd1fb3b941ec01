"""One arena for all activations. Buffers that are never live together share its bytes."""

from collections.abc import Sequence
from dataclasses import dataclass

from dse.evaluators.codegen.pools import LINE_BYTES
from dse.evaluators.codegen.steps import Step, views_of
from dse.evaluators.codegen.views import ELEMENT_BYTES, Buffer


@dataclass(frozen=True)
class Arena:
    offsets: dict[Buffer, int]  # in bytes
    size: int
    """With room for a vector that is read past the last buffer."""


@dataclass(frozen=True)
class _Life:
    buffer: Buffer
    first: int
    last: int

    @property
    def size(self) -> int:
        size = self.buffer.size * ELEMENT_BYTES[self.buffer.element]
        return size + -size % LINE_BYTES


def plan_arena(steps: Sequence[Step]) -> Arena:
    """Each buffer takes the lowest place that is free for its life. The better of two orders of placing is kept."""
    spans: dict[Buffer, tuple[int, int]] = {}
    for number, step in enumerate(steps):
        for view in views_of(step):
            if not view.buffer.name:
                spans[view.buffer] = spans.get(view.buffer, (number,))[0], number
    lives = [_Life(buffer, *span) for buffer, span in spans.items()]
    by_size = sorted(lives, key=lambda life: -life.size)
    return min(_place(by_size), _place(lives), key=lambda arena: arena.size)


def _place(lives: Sequence[_Life]) -> Arena:
    placed: list[tuple[int, _Life]] = []
    for life in lives:
        beside = [(at, other.size) for at, other in placed if other.first <= life.last and life.first <= other.last]
        offset = 0
        for at, size in sorted(beside):
            if offset + life.size <= at:
                break
            offset = max(offset, at + size)
        placed.append((offset, life))
    size = max((at + life.size + LINE_BYTES for at, life in placed), default=0)
    return Arena({life.buffer: at for at, life in placed}, size)
