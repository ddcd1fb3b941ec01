"""Cast a scan's rays against walls that are line segments, each seen from its left side only.

Each wall in sight fills the rays between the bearings of its ends, and a ray keeps the nearest. Walls are taken `LANES`
at a time, and such a block is passed over whole if it is out of reach.
"""

import math

import numpy as np

from dse.core.arrays import Floats, Ints
from dse.core.jit import njit
from dse.core.lanes import LANES, Lanes, aligned_zeros, if_greater, inlined, kernel, lane_numbers, load, store

_AX, _AY, _BX, _BY = (row * LANES for row in range(4))  # where a block holds its walls' ends
_FIRST, _LAST, _P, _Q = (row * LANES for row in range(4))  # and where what a car sees of them is held
_BLOCK = 4 * LANES
_SLACK = 1e-4  # of a beam's spacing, so that a ray through a corner cannot slip between two walls

# atan(t) / t as a polynomial in t^2, for t from 0 to 1 (Abramowitz and Stegun, 4.4.49).
_ATAN = (
    0.0028662257,
    -0.0161657367,
    0.0429096138,
    -0.0752896400,
    0.1065626393,
    -0.1420889944,
    0.1999355085,
    -0.3333314528,
)


def ray_table(beams: int, fov_rad: float) -> Floats:
    """The rays' cosines and then their sines, each filled up to whole lanes."""
    padded = beams + -beams % LANES
    angles = np.linspace(-fov_rad / 2, fov_rad / 2, beams)
    table = aligned_zeros(2 * padded)
    table.reshape(2, padded)[:, :beams] = np.cos(angles), np.sin(angles)
    return table


@njit(cache=True, error_model="numpy")
def cast(
    walls: Floats, poses: Floats, rays: Floats, fov: float, reach: float, noise: Floats, windows: Ints, scans: Floats
) -> None:
    """Fills `scans[pose, beam]`, with the noise from each pose's window on. `walls` is [1 or poses, segment, 4]."""
    beams, count = scans.shape[1], walls.shape[1]
    blocks = np.zeros(-(-count // LANES) * _BLOCK, np.float32)
    boxes = np.empty((-(-count // LANES), 4), np.float32)
    seen = np.empty(_BLOCK, np.float32)
    nearness = np.empty(len(rays) // 2, np.float32)  # 1 / range, so that a beam takes only one division
    for car in range(len(poses)):
        own = walls[car % len(walls)]
        if car < len(walls):
            _lay_out(own, blocks, boxes)
        x, y = poses[car, 0] - own[0, 0], poses[car, 1] - own[0, 1]
        cos, sin = math.cos(poses[car, 2]), math.sin(poses[car, 2])
        nearness[:] = 0
        for block in range(len(boxes)):
            off_x = max(boxes[block, 0] - x, x - boxes[block, 2], 0)
            off_y = max(boxes[block, 1] - y, y - boxes[block, 3], 0)
            if off_x * off_x + off_y * off_y > reach * reach:
                continue
            _look(blocks, block * _BLOCK, x, y, cos, sin, fov, beams, reach, seen)
            for wall in range(min(LANES, count - block * LANES)):
                first, last, p, q = seen[_FIRST + wall], seen[_LAST + wall], seen[_P + wall], seen[_Q + wall]
                if first > last:  # it passes behind the car, so it covers both ends of the scan
                    _fill(nearness, rays, beams, first, beams, p, q)
                    first = np.float32(0)
                _fill(nearness, rays, beams, first, last, p, q)
        scan, window = scans[car], noise[windows[car] :]
        for beam in range(beams):
            scan[beam] = min(np.float32(reach), np.float32(1) / nearness[beam]) + window[beam]


@kernel
def _lay_out(walls: Floats, blocks: Floats, boxes: Floats) -> None:
    """From the first wall's first end, so that single precision serves wherever a map's origin is."""
    for block in range(len(boxes)):
        left = bottom = np.inf
        right = top = -np.inf
        for wall in range(block * LANES, min((block + 1) * LANES, len(walls))):
            at = block * _BLOCK + wall % LANES
            ax, ay = walls[wall, 0] - walls[0, 0], walls[wall, 1] - walls[0, 1]
            bx, by = walls[wall, 2] - walls[0, 0], walls[wall, 3] - walls[0, 1]
            blocks[at + _AX], blocks[at + _AY], blocks[at + _BX], blocks[at + _BY] = ax, ay, bx, by
            left, bottom, right, top = min(left, ax, bx), min(bottom, ay, by), max(right, ax, bx), max(top, ay, by)
        boxes[block, 0], boxes[block, 1], boxes[block, 2], boxes[block, 3] = left, bottom, right, top


@inlined
def _look(
    blocks: Floats,
    at: int,
    x: float,
    y: float,
    cos: float,
    sin: float,
    fov: float,
    beams: int,
    reach: float,
    seen: Floats,
) -> None:
    """For each wall: the beams, with fractions, at which its ends lie, and (p, q) for `_fill`. A ray u meets the line
    through a and b at the range (a x b) / (u x (b - a)), which is 1 / (u x (q, p))."""
    ax, ay, bx, by = load(blocks, at + _AX), load(blocks, at + _AY), load(blocks, at + _BX), load(blocks, at + _BY)
    dx, dy = bx - ax, by - ay
    ax, ay, bx, by = ax - x, ay - y, bx - x, by - y
    area = ax * dy - ay * dx
    store(seen, _P, (dy * cos - dx * sin) / area)
    store(seen, _Q, (dx * cos + dy * sin) / area)

    # One that is seen edge on or from behind, where another hides it, or that is out of reach, gets no beam.
    along = _clamped(0 - (ax * dx + ay * dy) / (dx * dx + dy * dy), 0, 1)
    near_x, near_y = ax + along * dx, ay + along * dy
    shown = if_greater(reach * reach, near_x * near_x + near_y * near_y, area, 0)
    per_rad = (beams - 1) / fov
    first = (_bearing(ax * cos + ay * sin, ay * cos - ax * sin) + fov / 2) * per_rad
    last = (_bearing(bx * cos + by * sin, by * cos - bx * sin) + fov / 2) * per_rad
    shown = if_greater(first - last, 0, if_greater(first - last, per_rad, shown, 0), shown)  # rounding swapped its ends
    store(seen, _FIRST, if_greater(shown, 1e-9, first, -2))
    store(seen, _LAST, if_greater(shown, 1e-9, last, -1))


@inlined
def _clamped(values: Lanes, low: float, high: float) -> Lanes:
    return if_greater(values, high, high, if_greater(values, low, values, low))


@inlined
def _bearing(x: Lanes, y: Lanes) -> Lanes:
    """atan2(y, x), within 1e-6."""
    wide, tall = if_greater(x, 0, x, 0 - x), if_greater(y, 0, y, 0 - y)
    slope = if_greater(tall, wide, wide, tall) / if_greater(tall, wide, tall, wide)
    square = slope * slope
    series = square * 0
    for coefficient in _ATAN:
        series = (series + coefficient) * square
    angle = slope + slope * series
    angle = if_greater(tall, wide, math.pi / 2 - angle, angle)
    angle = if_greater(0, x, math.pi - angle, angle)
    return if_greater(0, y, 0 - angle, angle)


@inlined
def _fill(nearness: Floats, rays: Floats, beams: int, first: float, last: float, p: float, q: float) -> None:
    start, stop = max(math.ceil(first - _SLACK), 0), min(math.floor(last + _SLACK) + 1, beams)
    if start >= stop:
        return
    for at in range(start - start % LANES, stop, LANES):
        beam = lane_numbers() + at
        value = load(rays, at) * p - load(rays, len(nearness) + at) * q
        value = if_greater(start, beam, 0, if_greater(stop, beam, value, 0))
        before = load(nearness, at)
        store(nearness, at, if_greater(value, before, value, before))
