"""Labelled scans from given tracks or from random corridors, where every scan has a corridor of its own."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from dse.core.arrays import Floats, Mask
from dse.core.jit import njit
from dse.evaluators.closed_loop.lidar import Scanner
from dse.evaluators.closed_loop.scenario import COMPONENTS, Lidar
from dse.evaluators.closed_loop.track import Track, corridor_walls, place

Tracks: TypeAlias = Sequence[dict[str, Any] | None]  # None stands for random corridors
Places: TypeAlias = Callable[[np.random.Generator, int], tuple[Floats, Floats, Floats]]
"""Draws so many poses: gives their walls, the poses, and their labels [name, pose]."""

WIDTH_M = (1.0, 8.0)
_SECTIONS = 4
_SECTION_LENGTH_M = (3.0, 10.0)
_PARALLEL_SHARE = 0.35
_WALL_MARGIN_M = 0.15
_END_MARGIN_M = 2.0
_MAX_HEADING_RAD, _MAX_HEADING_ON_TRACK_RAD = 1.4, 0.9

# Each coordinate of a wall is a multiple of one number of the profile. Looking it up is faster than `corridor_walls`.
_UNIT_WALLS = corridor_walls(*np.hsplit(np.eye(2 * (_SECTIONS + 1)), 2))
_WALL_SOURCES, _WALL_FACTORS = np.abs(_UNIT_WALLS).argmax(axis=0), _UNIT_WALLS.sum(axis=0)


def draw_corridors(rng: np.random.Generator, count: int) -> tuple[Floats, Floats, Floats]:
    """Walls [count, segment, 4], a pose in each [count, 3], and the truth there [component, count]."""
    lengths = rng.uniform(*_SECTION_LENGTH_M, (count, _SECTIONS))
    # Drawing past the limits and clipping keeps the narrowest and widest corridors common.
    widths = rng.uniform(WIDTH_M[0] - 1, WIDTH_M[1] + 1, (count, _SECTIONS + 1)).clip(*WIDTH_M)
    tapers = rng.random((_SECTIONS, count)) > _PARALLEL_SHARE
    xs = np.zeros_like(widths)
    x, width = np.empty((2, count))
    _join_sections(lengths, tapers, rng.random(count), xs, widths, x, width)
    distance, heading = _across(rng, width, _MAX_HEADING_RAD)
    poses = np.column_stack([x, distance - width / 2, heading])
    walls = np.hstack([xs, widths]).take(_WALL_SOURCES, axis=1) * _WALL_FACTORS
    return walls, poses, np.array([width, distance, heading])


@njit(cache=True)
def _join_sections(
    lengths: Floats, tapers: Mask, along: Floats, xs: Floats, widths: Floats, x: Floats, width: Floats
) -> None:
    """Finish each profile (`xs`, `widths`), and give the `x` and the `width` at the share `along` of its length."""
    for c in range(len(lengths)):
        for i in range(_SECTIONS):
            change = min(max(widths[c, i + 1] - widths[c, i], -lengths[c, i]), lengths[c, i])
            widths[c, i + 1] = widths[c, i] + (change if tapers[i, c] else 0.0)
            xs[c, i + 1] = xs[c, i] + lengths[c, i]
        x[c] = _END_MARGIN_M + along[c] * (xs[c, _SECTIONS] - 2 * _END_MARGIN_M)
        width[c] = widths[c, 0]
        for i in range(_SECTIONS):
            covered = min(max((x[c] - xs[c, i]) / lengths[c, i], 0.0), 1.0)
            width[c] += covered * (widths[c, i + 1] - widths[c, i])


def draw_on_track(rng: np.random.Generator, count: int, track: Track) -> tuple[Floats, Floats, Floats]:
    """The same for poses anywhere on one track."""
    section = track.section(rng.uniform(0, track.arc_m[-1], count))
    width = section[2] + section[3]
    distance, heading = _across(rng, width, _MAX_HEADING_ON_TRACK_RAD)
    return track.walls[None], place(section, distance, heading), np.array([width, distance, heading])


def _across(rng: np.random.Generator, width: Floats, max_heading: float) -> tuple[Floats, Floats]:
    distance = _WALL_MARGIN_M + rng.beta(2, 2, len(width)) * (width - 2 * _WALL_MARGIN_M)
    return distance, (2 * rng.beta(2, 2, len(width)) - 1) * max_heading


class Sampler:
    def __init__(
        self,
        lidar: Lidar,
        tracks: Tracks,
        rng: np.random.Generator,
        places: Sequence[Places] = (),
        names: Sequence[str] = COMPONENTS,
    ) -> None:
        """By default, poses lie anywhere on each track and are labelled with the truth there."""
        self.names = names
        self._rng = rng
        given = [Track(**fields) if fields else None for fields in tracks]
        self._sources = places or [partial(draw_on_track, track=track) if track else draw_corridors for track in given]
        self._scanners = [Scanner(lidar, rng, track.depth_m if track else 0) for track in given]

    def draw(self, count: int) -> tuple[Floats, Floats]:
        """Scans [count, beam] and their labels [name, count], from each track in turn."""
        parts = []
        step = len(self._sources)
        for index, (source, scanner) in enumerate(zip(self._sources, self._scanners, strict=True)):
            walls, poses, truth = source(self._rng, len(range(index, count, step)))
            parts.append((scanner.scan(walls, poses, scanner.draw_windows(len(poses))), truth))
        if step == 1:
            return parts[0][0], parts[0][1].astype(np.float32)
        scans = np.empty((count, parts[0][0].shape[1]), np.float32)
        labels = np.empty((len(self.names), count), np.float32)
        for index, part in enumerate(parts):
            scans[index::step], labels[:, index::step] = part
        return scans, labels
