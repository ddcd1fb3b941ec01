"""The real F1TENTH Gym (branch v1.0.0) behind the simulator interface."""

import warnings
from functools import partial
from typing import Any

import numpy as np
from f1tenth_gym.envs import F110Env
from f1tenth_gym.envs.base_classes import RaceCar
from f1tenth_gym.envs.laser_models import ScanSimulator2D
from f1tenth_gym.envs.track import Raceline
from f1tenth_gym.envs.track import Track as GymTrack
from f1tenth_gym.envs.track.track import TrackSpec

from dse.core.arrays import Floats
from dse.evaluators.closed_loop.lidar import Scanner
from dse.evaluators.closed_loop.scenario import STEP_S, Scenario
from dse.evaluators.closed_loop.track import Track

_COARSEST_CELL_M = 0.05  # as in the maps that Gym generates
_MOST_CELLS = 20_000_000


class GymSimulator:
    """One environment for each car, since Gym's agents would see and hit each other.

    Gym keeps its map in a class attribute, so a process can hold one simulator at a time.
    """

    def __init__(self, scenario: Scenario, track: Track, starts: Floats, seed: int) -> None:
        seeds = np.random.default_rng(seed).integers(2**31, size=len(starts))
        # Each environment would repeat the map's distance transform, so they are built on one cell.
        blank = _gym_track(track, np.zeros((1, 1)), [0, 0, 0], _COARSEST_CELL_M)
        self.envs = [_environment(scenario, blank, int(car_seed)) for car_seed in seeds]

        lidar = scenario.lidar
        self._scanner = Scanner(lidar, np.random.default_rng(seed))
        scanner = ScanSimulator2D(lidar.beams, lidar.fov_rad, max_range=lidar.range_m)
        drawn = _unpack(**track.grid) if track.grid else _rasterise(track.walls, scenario.gym_cell_m)
        scanner.set_map(_gym_track(track, *drawn))
        scanner.scan = partial(scanner.scan, std_dev=lidar.noise_m)
        RaceCar.scan_simulator = scanner
        RaceCar.scan_angles = np.linspace(-lidar.fov_rad / 2, lidar.fov_rad / 2, lidar.beams)
        RaceCar.cosines = np.cos(RaceCar.scan_angles)
        RaceCar.side_distances = np.zeros(lidar.beams)
        for env, start in zip(self.envs, starts, strict=True):
            env.sim.agent_scans = np.empty((1, lidar.beams))
            # Gym's own test reads the noisy scan and, when it fires, zeroes the yaw. Contact is judged from geometry.
            env.sim.agents[0].ttc_thresh = 0.0
            env.reset(options={"poses": start[None]})

    def poses(self) -> Floats:
        return np.array([env.sim.agent_poses[0] for env in self.envs])

    def scans(self) -> Floats:
        """Gym drops no rays, so ours are dropped from its scans."""
        scans = np.array([env.sim.agent_scans[0] for env in self.envs], np.float32)
        return self._scanner.with_rays_dropped(scans)

    def speeds(self) -> Floats:
        return np.array([env.sim.agents[0].state[3] for env in self.envs])

    def step(self, steer: Floats, speeds: Floats) -> None:
        for env, angle, speed in zip(self.envs, steer, speeds, strict=True):
            env.step(np.array([[angle, speed]]))


def _environment(scenario: Scenario, track: Any, seed: int) -> Any:
    v = scenario.vehicle
    params = {
        "lf": v.front_axle_m, "lr": v.rear_axle_m, "length": v.length_m, "width": v.width_m,
        "s_min": -v.max_steer_rad, "s_max": v.max_steer_rad, "sv_min": -v.steer_rate_rad_s,
        "sv_max": v.steer_rate_rad_s, "a_max": v.max_accel_m_s2, "v_switch": v.power_limit_speed_m_s,
        "v_min": v.min_speed_m_s, "v_max": v.max_speed_m_s, "mu": v.friction, "C_Sf": v.front_stiffness,
        "C_Sr": v.rear_stiffness, "h": v.mass_height_m, "m": v.mass_kg, "I": v.inertia_kg_m2,
    }  # fmt: skip
    model = "st" if v.model == "dynamic" else "ks"
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Chosen model is KS")
        return F110Env(
            {"map": track, "num_agents": 1, "model": model, "timestep": STEP_S, "seed": seed, "params": params}
        )


def _unpack(free: Any, origin: list[float], cell_m: float) -> tuple[Floats, list[float], float]:
    return np.unpackbits(free, axis=1) * np.float32(255), origin, cell_m


def _rasterise(walls: Floats, finest_m: float) -> tuple[Floats, list[float], float]:
    """A grid [row from the bottom, column] that is 0 where a wall passes, its lower left pose, and its cell."""
    ends = walls.reshape(-1, 2)
    affordable_m = float(np.sqrt(np.ptp(ends, axis=0).prod() / _MOST_CELLS))
    cell_m = max(finest_m, min(affordable_m, _COARSEST_CELL_M))
    # Gym's rays stop between a wall cell's near edge and one cell further, so walls lie mid-cell where they can.
    origin = ends.min(axis=0) - 4.5 * cell_m
    columns, rows = np.ceil((ends.max(axis=0) - origin) / cell_m).astype(int) + 4
    grid = np.full((rows, columns), 255.0, np.float32)
    for wall in walls:
        points = np.linspace(wall[:2], wall[2:], int(np.hypot(*(wall[2:] - wall[:2])) / cell_m * 16) + 2)
        column, row = ((points - origin) / cell_m).astype(int).T
        # Rays advance by whole cells and could slip through a diagonal gap, so each turn gets a corner cell.
        grid[row, column] = grid[row[1:], column[:-1]] = 0
    grid[-1, -1] = 0  # a ray that leaves the map reads this cell
    return grid, [*origin, 0.0], cell_m


def _gym_track(track: Track, grid: Floats, origin: list[float], cell_m: float) -> Any:
    spec = TrackSpec(
        name=None, image=None, resolution=cell_m, origin=tuple(origin), negate=0, occupied_thresh=0.5, free_thresh=0.5
    )
    xs, ys = np.linspace(track.centre[0, :2], track.centre[1, :2], 4).T  # only Gym's random reset would use it
    line = Raceline(xs=xs, ys=ys, velxs=np.ones_like(xs))
    return GymTrack(spec=spec, occupancy_map=grid, centerline=line, raceline=line)
