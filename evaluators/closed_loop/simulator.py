"""The interface that both simulators offer, and the built-in one."""

from importlib.util import find_spec
from typing import Protocol

import numpy as np

from dse.core.arrays import Floats
from dse.core.errors import InputError
from dse.evaluators.closed_loop.bicycle import Bicycles
from dse.evaluators.closed_loop.lidar import Scanner
from dse.evaluators.closed_loop.scenario import Scenario
from dse.evaluators.closed_loop.track import Track

GYM_INSTALL = 'pip install "git+https://github.com/f1tenth/f1tenth_gym.git@v1.0.0"'
_POSE = np.array([0, 1, 4])


class Simulator(Protocol):
    """Cars that start at rest from given poses, each alone on the track."""

    def poses(self) -> Floats:
        """[car, (x, y, yaw)]"""

    def scans(self) -> Floats:
        """[car, beam], with noise"""

    def speeds(self) -> Floats: ...

    def step(self, steer: Floats, speeds: Floats) -> None:
        """Advance by one step under commanded steering angles and speeds."""


class NumbaSimulator:
    def __init__(self, scenario: Scenario, track: Track, starts: Floats, seed: int) -> None:
        self.cars = Bicycles(scenario.vehicle, starts)
        self._walls = track.walls[None]
        self._scanner = Scanner(scenario.lidar, np.random.default_rng(seed), track.depth_m)
        # Drawn ahead by step, so that designs that scan at different rates still share their noise.
        self._windows = self._scanner.draw_windows(scenario.steps + 1, len(starts))
        self._poses = np.array(starts, order="C")
        self._scans: Floats | None = None
        self._step = 0

    def poses(self) -> Floats:
        return self._poses

    def scans(self) -> Floats:
        if self._scans is None:
            self._scans = self._scanner.scan(self._walls, self._poses, self._windows[self._step])
        return self._scans

    def speeds(self) -> Floats:
        return self.cars.states[:, 3].copy()

    def step(self, steer: Floats, speeds: Floats) -> None:
        self.cars.step(steer, speeds)
        self._scans = None
        self._poses = self.cars.states.take(_POSE, axis=1)
        self._step += 1


def open_simulator(scenario: Scenario, track: Track, starts: Floats, seed: int) -> Simulator:
    if scenario.simulator == "numba":
        return NumbaSimulator(scenario, track, starts, seed)
    if find_spec("f1tenth_gym") is None:
        raise InputError(f"settings.simulator is 'gym', but F1TENTH Gym is not installed; run: {GYM_INSTALL}")
    from dse.evaluators.closed_loop.gym_simulator import GymSimulator

    return GymSimulator(scenario, track, starts, seed)
