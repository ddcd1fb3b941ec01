"""A track's walls and centre line, and what is true of a car on it."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from dse.core.arrays import Floats
from dse.core.jit import njit
from dse.evaluators.closed_loop.scenario import Corridor, Scenario


@dataclass(frozen=True)
class Track:
    """Stages pass a track as the dictionary of its fields."""

    walls: Floats  # [segment, (x0, y0, x1, y1)], with the free side on the left
    centre: Floats  # [point, (x, y, distance to the right wall, to the left wall)]; a loop repeats its first point
    start_m: float = 0.0  # along the centre line
    grid: dict[str, Any] | None = None  # the map that the walls came from, for Gym
    specks: Floats | None = None  # [speck, (x, y)]: the noise that was cleared from that map
    speeds: Floats | None = None  # a race line's, at each point of the centre line

    @property
    def depth_m(self) -> float:
        """How far a ray reads past a wall. A map only says which cell holds the surface, so its walls follow the
        cells' near edges, and a ray goes half a cell in, as Gym's do on average."""
        return self.grid["cell_m"] / 2 if self.grid else 0.0

    @cached_property
    def arc_m(self) -> Floats:
        return arc_lengths(self.centre[:, :2])

    @property
    def closed(self) -> bool:
        return bool((self.centre[0] == self.centre[-1]).all())

    def section(self, arc_m: Floats) -> Floats:
        """[(x, y, distance to the right wall, to the left wall, direction), place] along the centre line."""
        index = (np.searchsorted(self.arc_m, arc_m, "right") - 1).clip(0, len(self.centre) - 2)
        here = self.centre[index]
        step = self.centre[index + 1] - self.centre[index]
        share = (arc_m - self.arc_m[index]) / (self.arc_m[index + 1] - self.arc_m[index])
        return np.vstack([(here + share[:, None] * step).T, np.arctan2(step[:, 1], step[:, 0])])

    def starts(self, scenario: Scenario) -> Floats:
        """Poses (x, y, yaw). Stations are spread round a loop, or over as much of an open track as leaves room."""
        station, offset, heading = np.array(scenario.starts.triples).T
        if scenario.starts.places:
            along_m = station % self.arc_m[-1] if self.closed else station
        else:
            travel = 0 if self.closed else scenario.duration_s * scenario.controller.speed_m_s
            span = max(self.arc_m[-1] - self.start_m - travel, 0)
            along_m = station * span / scenario.starts.stations
        section = self.section(self.start_m + along_m)
        return place(section, offset * (section[2] + section[3]), np.radians(heading))

    def truth(self, poses: Floats) -> Floats:
        """What a perfect estimator reports, as [(width, distance from the right wall, heading), car]."""
        truth = np.empty((3, len(poses)))
        _locate(self.centre, poses, truth)
        return truth


def arc_lengths(points: Floats) -> Floats:
    """How far along the line through `points[point, (x, y)]` each of them lies."""
    return np.concatenate([[0], np.hypot(*np.diff(points, axis=0).T).cumsum()])


def place(section: Floats, distance: Floats, heading: Floats) -> Floats:
    """Poses at a distance from the right wall, and a heading relative to the centre line."""
    x, y, right, _, direction = section
    offset = distance - right
    return np.column_stack([x - offset * np.sin(direction), y + offset * np.cos(direction), direction + heading])


def outline_walls(corners: Floats) -> Floats:
    """The walls [..., segment, 4] of polygons [..., corner, 2]."""
    return np.concatenate([corners, np.roll(corners, -1, axis=-2)], axis=-1)


def corridor_walls(xs: Floats, widths: Floats) -> Floats:
    """The walls of closed corridors whose profiles are given as [..., point]."""
    right, left = np.stack([xs, -widths / 2], axis=-1), np.stack([xs, widths / 2], axis=-1)
    return outline_walls(np.concatenate([right, left[..., ::-1, :]], axis=-2))


def corridor_track(corridor: Corridor) -> dict[str, Any]:
    xs, widths = np.array(corridor.profile_m).T
    centre = np.column_stack([xs, np.zeros_like(xs), widths / 2, widths / 2])
    return {"walls": corridor_walls(xs, widths), "centre": centre, "start_m": -xs[0]}


@njit(cache=True)
def _locate(centre: Floats, poses: Floats, truth: Floats) -> None:
    for car in range(len(poses)):
        nearest = math.inf
        at = 0
        share = 0.0
        offset = 0.0
        for i in range(len(centre) - 1):
            dx, dy = centre[i + 1, 0] - centre[i, 0], centre[i + 1, 1] - centre[i, 1]
            px, py = poses[car, 0] - centre[i, 0], poses[car, 1] - centre[i, 1]
            length = dx * dx + dy * dy
            if px * px + py * py > 2 * (nearest + length):  # no point of this piece can be nearer
                continue
            t = min(max((px * dx + py * dy) / length, 0.0), 1.0)
            squared = (px - t * dx) ** 2 + (py - t * dy) ** 2
            if squared < nearest:
                nearest = squared
                at = i
                share = t
                offset = (dx * py - dy * px) / math.sqrt(length)
        right = centre[at, 2] + share * (centre[at + 1, 2] - centre[at, 2])
        left = centre[at, 3] + share * (centre[at + 1, 3] - centre[at, 3])
        along = math.atan2(centre[at + 1, 1] - centre[at, 1], centre[at + 1, 0] - centre[at, 0])
        truth[0, car] = right + left
        truth[1, car] = right + offset
        truth[2, car] = (poses[car, 2] - along + math.pi) % (2 * math.pi) - math.pi
