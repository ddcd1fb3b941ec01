"""A track's walls and centre line, and what is true of a car on it."""

import math
from dataclasses import dataclass

import numpy as np
from numba import njit

from dse.arrays import Floats
from dse.evaluators.closed_loop.scenario import Corridor, Starts


@dataclass(frozen=True)
class Track:
    walls: Floats  # [segment, (x0, y0, x1, y1)]
    centre: Floats  # [point, (x, y, distance to the right wall, distance to the left wall)]

    def starts(self, starts: Starts) -> Floats:
        """Poses (x, y, yaw) across the track at the origin."""
        width, distance, _ = self.truth(np.zeros((1, 3)))[:, 0]
        return np.array([(0.0, offset * width - distance, math.radians(yaw)) for offset, yaw in starts.pairs])

    def truth(self, poses: Floats) -> Floats:
        """What a perfect estimator reports, as [(width, distance from the right wall, heading), car]."""
        truth = np.empty((3, len(poses)))
        _locate(self.centre, poses, truth)
        return truth


def corridor_walls(xs: Floats, widths: Floats) -> Floats:
    """The walls, [..., segment, 4], of closed corridors whose profiles are given as [..., point]."""
    right, left = np.stack([xs, -widths / 2], axis=-1), np.stack([xs, widths / 2], axis=-1)
    corners = np.concatenate([right, left[..., ::-1, :]], axis=-2)
    return np.concatenate([corners, np.roll(corners, -1, axis=-2)], axis=-1)


def corridor_track(corridor: Corridor) -> Track:
    xs, widths = np.array(corridor.profile_m).T
    return Track(corridor_walls(xs, widths), np.column_stack([xs, np.zeros_like(xs), widths / 2, widths / 2]))


@njit(cache=True)
def _locate(centre: Floats, poses: Floats, truth: Floats) -> None:
    for car in range(len(poses)):
        nearest, at, share, offset = math.inf, 0, 0.0, 0.0
        for i in range(len(centre) - 1):
            dx, dy = centre[i + 1, 0] - centre[i, 0], centre[i + 1, 1] - centre[i, 1]
            px, py = poses[car, 0] - centre[i, 0], poses[car, 1] - centre[i, 1]
            t = min(max((px * dx + py * dy) / (dx * dx + dy * dy), 0.0), 1.0)
            squared = (px - t * dx) ** 2 + (py - t * dy) ** 2
            if squared < nearest:
                nearest, at, share, offset = squared, i, t, (dx * py - dy * px) / math.hypot(dx, dy)
        right = centre[at, 2] + share * (centre[at + 1, 2] - centre[at, 2])
        left = centre[at, 3] + share * (centre[at + 1, 3] - centre[at, 3])
        along = math.atan2(centre[at + 1, 1] - centre[at, 1], centre[at + 1, 0] - centre[at, 0])
        truth[0, car] = right + left
        truth[1, car] = right + offset
        truth[2, car] = (poses[car, 2] - along + math.pi) % (2 * math.pi) - math.pi
