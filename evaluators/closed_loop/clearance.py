"""The gap between a car's rectangular body and the walls."""

import math

import numpy as np

from dse.core.arrays import Floats, Ints
from dse.core.jit import njit

_ROAM_M = 0.5


@njit(cache=True, error_model="numpy")
def least_clearance(walls: Floats, poses: Floats, length_m: float, width_m: float) -> Floats:
    """For `poses[step, car, 3]`, each car's least gap up to each step; 0 from the first contact on.

    The body is centred on the pose, as in F1TENTH Gym.
    """
    half_length, half_width = length_m / 2, width_m / 2
    radius = math.hypot(half_length, half_width)
    least = np.empty(poses.shape[:2])
    near = np.empty(len(walls), np.int64)  # the walls that could set a new least gap within `_ROAM_M` of the anchor
    for car in range(poses.shape[1]):
        best = math.inf
        slack = 0.0
        count = 0
        anchor_x = anchor_y = math.inf
        for step in range(poses.shape[0]):
            x, y, yaw = poses[step, car]
            if step > 0:  # no point of the body moves further than this
                turn = abs(yaw - poses[step - 1, car, 2])
                slack -= math.hypot(x - poses[step - 1, car, 0], y - poses[step - 1, car, 1]) + radius * turn
            if best > 0 and (step == 1 or (x - anchor_x) ** 2 + (y - anchor_y) ** 2 > _ROAM_M**2):
                anchor_x, anchor_y, slack = x, y, 0.0
                count = _walls_within(walls, x, y, best + radius + _ROAM_M, near)
            if slack <= 0 and best > 0:
                cos, sin = math.cos(yaw), math.sin(yaw)
                gap = math.inf
                for s in near[:count]:
                    ax, ay, bx, by = walls[s, 0] - x, walls[s, 1] - y, walls[s, 2] - x, walls[s, 3] - y
                    if _squared_distance(0.0, 0.0, ax, ay, bx, by) < (gap + radius) ** 2:
                        a = (ax * cos + ay * sin, ay * cos - ax * sin)
                        b = (bx * cos + by * sin, by * cos - bx * sin)
                        gap = min(gap, _box_gap(half_length, half_width, a[0], a[1], b[0], b[1]))
                best = min(best, gap)
                slack = gap - best
            least[step, car] = best
    return least


@njit(cache=True, error_model="numpy")
def _walls_within(walls: Floats, x: float, y: float, reach: float, near: Ints) -> int:
    """Writes their numbers into `near`, and gives how many they are."""
    count = 0
    for s in range(len(walls)):
        if _squared_distance(x, y, walls[s, 0], walls[s, 1], walls[s, 2], walls[s, 3]) <= reach * reach:
            near[count] = s
            count += 1
    return count


@njit(cache=True, error_model="numpy")
def _box_gap(hx: float, hy: float, ax: float, ay: float, bx: float, by: float) -> float:
    """From the box |x| <= hx, |y| <= hy to the segment ab."""
    overlaps = min(ax, bx) <= hx and max(ax, bx) >= -hx and min(ay, by) <= hy and max(ay, by) >= -hy
    if overlaps and abs(ax * by - ay * bx) <= hx * abs(by - ay) + hy * abs(bx - ax):  # no separating axis
        return 0.0
    squared = math.inf
    for x, y in ((ax, ay), (bx, by)):
        squared = min(squared, max(abs(x) - hx, 0.0) ** 2 + max(abs(y) - hy, 0.0) ** 2)
    for x, y in ((hx, hy), (hx, -hy), (-hx, hy), (-hx, -hy)):
        squared = min(squared, _squared_distance(x, y, ax, ay, bx, by))
    return math.sqrt(squared)


@njit(cache=True, error_model="numpy")
def _squared_distance(x: float, y: float, ax: float, ay: float, bx: float, by: float) -> float:
    dx, dy = bx - ax, by - ay
    t = min(max(((x - ax) * dx + (y - ay) * dy) / (dx * dx + dy * dy), 0.0), 1.0)
    return (ax + t * dx - x) ** 2 + (ay + t * dy - y) ** 2
