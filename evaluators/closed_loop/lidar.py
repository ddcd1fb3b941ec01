"""LiDAR scans against walls that are line segments, each seen from its left side only."""

import math

import numpy as np

from dse.core.arrays import Floats, Ints, Mask
from dse.core.jit import njit
from dse.evaluators.closed_loop.scenario import Lidar

# Drawing 1,080 normal numbers costs several times a scan, so each scan reads a random window of one pool.
_NOISE_POOL = 1 << 16


class Scanner:
    """Casts exact rays and adds Gaussian noise, whose mean is `depth_m`. Infinite noise drops a ray."""

    def __init__(self, lidar: Lidar, rng: np.random.Generator, depth_m: float = 0.0) -> None:
        angles = np.linspace(-lidar.fov_rad / 2, lidar.fov_rad / 2, lidar.beams)
        self._lidar = lidar
        self._rays = np.array([np.cos(angles), np.sin(angles)], np.float32)
        self._noise = rng.standard_normal(_NOISE_POOL + lidar.beams, np.float32) * np.float32(lidar.noise_m)
        self._noise += np.float32(depth_m)
        self._noise[_dropped_rays(lidar, rng, len(self._noise))] = np.inf
        self._dropped_m = lidar.range_m if lidar.dropped_reading == "range" else 0.0
        self._rng = rng

    def draw_windows(self, *shape: int) -> Ints:
        """The noise for as many scans."""
        return self._rng.integers(_NOISE_POOL, size=shape)

    def scan(self, walls: Floats, poses: Floats, windows: Ints) -> Floats:
        """Ranges as [pose, beam]. `walls` is [1 or poses, segment, (x0, y0, x1, y1)]; a pose is (x, y, yaw)."""
        scans = np.empty((len(poses), self._lidar.beams), np.float32)
        _cast(walls, poses, self._rays, self._lidar.fov_rad, self._lidar.range_m, self._noise, windows, scans)
        if self._lidar.dropped:
            _replace_infinite(scans.ravel(), np.float32(self._dropped_m))
        return scans

    def with_rays_dropped(self, scans: Floats) -> Floats:
        """For another simulator's scans."""
        if not self._lidar.dropped:
            return scans
        noise = self._noise[self.draw_windows(len(scans), 1) + np.arange(self._lidar.beams)]
        return np.where(np.isinf(noise), np.float32(self._dropped_m), scans)


def _dropped_rays(lidar: Lidar, rng: np.random.Generator, count: int) -> Mask:
    """Runs of kept and of dropped rays in turn, whose lengths are geometric."""
    if not lidar.dropped:
        return np.zeros(count, bool)
    kept_run = lidar.dropped_run * (1 - lidar.dropped) / lidar.dropped
    lengths = rng.geometric([1 / kept_run, 1 / lidar.dropped_run], (count, 2))
    return np.searchsorted(lengths.clip(max=count).cumsum(), np.arange(count), "right") % 2 == 1


@njit(cache=True)
def _replace_infinite(ranges: Floats, reading: float) -> None:
    for i in range(len(ranges)):
        ranges[i] = reading if ranges[i] == np.inf else ranges[i]


@njit(cache=True, error_model="numpy")
def _cast(
    walls: Floats, poses: Floats, rays: Floats, fov: float, reach: float, noise: Floats, windows: Ints, scans: Floats
) -> None:
    beams = scans.shape[1]
    per_rad = (beams - 1) / fov
    nearness = np.empty(beams, np.float32)  # 1 / range, so that a beam takes only one division
    bits = nearness.view(np.int32)
    for car in range(len(poses)):
        segments = walls[car % len(walls)]
        nearness[:] = 0
        x, y = poses[car, 0], poses[car, 1]
        cos, sin = math.cos(poses[car, 2]), math.sin(poses[car, 2])
        corner_x = corner_y = last = math.nan
        for s in range(len(segments)):
            ax, ay, bx, by = segments[s, 0] - x, segments[s, 1] - y, segments[s, 2] - x, segments[s, 3] - y
            if min(ax, bx) > reach or max(ax, bx) < -reach or min(ay, by) > reach or max(ay, by) < -reach:
                continue
            area = ax * by - ay * bx
            if area < 1e-9:  # seen edge on, or from behind, where another wall hides it
                continue
            ax, ay, bx, by = ax * cos + ay * sin, ay * cos - ax * sin, bx * cos + by * sin, by * cos - bx * sin
            joined = ax == corner_x and ay == corner_y  # most segments start where the one before ends
            first = last if joined else (math.atan2(ay, ax) + fov / 2) * per_rad
            last = (math.atan2(by, bx) + fov / 2) * per_rad
            corner_x, corner_y = bx, by
            p, q = np.float32((by - ay) / area), np.float32((bx - ax) / area)
            if first > last:  # the segment passes behind the car, so it covers both ends of the scan
                _fill(bits, rays, first, beams - 1.0, p, q)
                first = 0.0
            _fill(bits, rays, first, last, p, q)
        scan, window = scans[car], noise[windows[car] :]
        for beam in range(beams):
            scan[beam] = min(np.float32(reach), np.float32(1) / nearness[beam]) + window[beam]


@njit(cache=True, error_model="numpy")
def _fill(bits: Ints, rays: Floats, first: float, last: float, p: float, q: float) -> None:
    """A ray u meets the line through a and b at the range (a x b) / (u x (b - a)), which is 1 / (u x (q, p))."""
    # The slack keeps a beam that passes exactly through a corner from slipping between two segments.
    start, stop = max(math.ceil(first - 1e-6), 0), max(min(math.floor(last + 1e-6) + 1, len(bits)), 0)
    for beam in range(np.uint64(start), np.uint64(stop)):  # unsigned, so that no index is checked for wrapping
        # Positive floats order as their bits do. A float maximum compiles to a masked store, which is slow on AMD.
        value = np.float32(abs(rays[0, beam] * p - rays[1, beam] * q))
        bits[beam] = max(bits[beam], value.view(np.int32))
