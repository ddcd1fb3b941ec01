"""How far along the centre line each car has come, and how far it is beside it.

A car is followed from one step to the next, so the other side of a hairpin is never taken for its own.
"""

import math

import numpy as np

from dse.core.arrays import Floats, Ints
from dse.core.jit import njit
from dse.evaluators.closed_loop.track import Track


class Follower:
    def __init__(self, track: Track, starts: Floats) -> None:
        self._centre = track.centre
        self._arc_m = track.arc_m
        self._closed = track.closed
        self._pieces = _nearest_pieces(track.centre, starts)

    def follow(self, poses: Floats) -> tuple[Floats, Floats]:
        """For the next `poses[step, car]`: metres along the line, counted on through further laps, and to its left."""
        along_m, left_m = np.empty((2, *poses.shape[:2]))
        _follow(self._centre, self._arc_m, self._closed, self._pieces, poses, along_m, left_m)
        return along_m, left_m


@njit(cache=True)
def _nearest_pieces(centre: Floats, poses: Floats) -> Ints:
    pieces = np.zeros(len(poses), np.int64)
    for car in range(len(poses)):
        least = math.inf
        for piece in range(len(centre) - 1):
            squared = _project(centre, piece, poses[car, 0], poses[car, 1])[0]
            if squared < least:
                least, pieces[car] = squared, piece
    return pieces


@njit(cache=True)
def _follow(
    centre: Floats, arc_m: Floats, closed: bool, pieces: Ints, poses: Floats, along_m: Floats, left_m: Floats
) -> None:
    count = len(centre) - 1
    for car in range(poses.shape[1]):
        piece = pieces[car]
        for step in range(len(poses)):
            x, y = poses[step, car, 0], poses[step, car, 1]
            best = _project(centre, piece % count, x, y)
            for way in (1, -1):
                while closed or 0 <= piece + way < count:
                    other = _project(centre, (piece + way) % count, x, y)
                    if not other[0] < best[0]:
                        break
                    best, piece = other, piece + way
            lap, at = divmod(piece, count)
            along_m[step, car] = lap * arc_m[count] + arc_m[at] + best[1] * (arc_m[at + 1] - arc_m[at])
            left_m[step, car] = math.copysign(math.sqrt(best[0]), best[2])
        pieces[car] = piece


@njit(cache=True, inline="always")
def _project(centre: Floats, piece: int, x: float, y: float) -> tuple[float, float, float]:
    """The squared distance from that piece of the line, the share along it, and a number above 0 on its left."""
    dx, dy = centre[piece + 1, 0] - centre[piece, 0], centre[piece + 1, 1] - centre[piece, 1]
    px, py = x - centre[piece, 0], y - centre[piece, 1]
    share = min(max((px * dx + py * dy) / (dx * dx + dy * dy), 0.0), 1.0)
    return (px - share * dx) ** 2 + (py - share * dy) ** 2, share, dx * py - dy * px
