"""Labelled scans from random corridors. Every scan comes from a corridor of its own."""

import numpy as np

from dse.arrays import Floats
from dse.evaluators.closed_loop.lidar import Scanner
from dse.evaluators.closed_loop.track import corridor_walls

WIDTH_M = (1.0, 8.0)
_SECTIONS = 4
_SECTION_LENGTH_M = (3.0, 10.0)
_PARALLEL_SHARE = 0.35
_WALL_MARGIN_M = 0.15
_END_MARGIN_M = 2.0
_MAX_HEADING_RAD = 1.4


def draw_corridors(rng: np.random.Generator, count: int) -> tuple[Floats, Floats, Floats]:
    """Walls [count, segment, 4], a pose in each [count, 3], and the truth there [component, count]."""
    lengths = rng.uniform(*_SECTION_LENGTH_M, (count, _SECTIONS))
    xs = np.column_stack([np.zeros(count), lengths.cumsum(axis=1)])
    # Drawing past the limits and clipping keeps the narrowest and widest corridors common.
    widths = rng.uniform(WIDTH_M[0] - 1, WIDTH_M[1] + 1, xs.shape).clip(*WIDTH_M)
    for i in range(_SECTIONS):
        change = (widths[:, i + 1] - widths[:, i]).clip(-lengths[:, i], lengths[:, i])
        widths[:, i + 1] = widths[:, i] + change * (rng.random(count) > _PARALLEL_SHARE)

    x = rng.uniform(_END_MARGIN_M, xs[:, -1] - _END_MARGIN_M)
    covered = ((x[:, None] - xs[:, :-1]) / lengths).clip(0, 1)
    width = widths[:, 0] + (covered * np.diff(widths)).sum(axis=1)
    distance = _WALL_MARGIN_M + rng.beta(2, 2, count) * (width - 2 * _WALL_MARGIN_M)
    heading = (2 * rng.beta(2, 2, count) - 1) * _MAX_HEADING_RAD
    poses = np.column_stack([x, distance - width / 2, heading])
    return corridor_walls(xs, widths), poses, np.array([width, distance, heading])


def draw_scans(rng: np.random.Generator, scanner: Scanner, count: int) -> tuple[Floats, Floats]:
    """Scans [count, beam] and their labels [component, count]."""
    walls, poses, truth = draw_corridors(rng, count)
    return scanner.scan(walls, poses, scanner.draw_windows(count)), truth.astype(np.float32)
