"""LiDAR scans, with noise and dropped rays."""

import numpy as np

from dse.core.arrays import Floats, Ints, Mask
from dse.core.jit import njit
from dse.evaluators.closed_loop.rays import cast, ray_table
from dse.evaluators.closed_loop.scenario import Lidar

# Drawing 1,080 normal numbers costs several times a scan, so each scan reads a random window of one pool.
_NOISE_POOL = 1 << 16


class Scanner:
    """Casts exact rays and adds Gaussian noise, whose mean is `depth_m`. Infinite noise drops a ray."""

    def __init__(self, lidar: Lidar, rng: np.random.Generator, depth_m: float = 0.0) -> None:
        self._lidar = lidar
        self._rays = ray_table(lidar.beams, lidar.fov_rad)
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
        cast(walls, poses, self._rays, self._lidar.fov_rad, self._lidar.range_m, self._noise, windows, scans)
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
