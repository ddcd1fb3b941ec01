"""The closed loop, and the stages that drive it with the true state or a disturbed one."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from dse.core.arrays import Floats, Mask
from dse.evaluators.closed_loop.clearance import least_clearance
from dse.evaluators.closed_loop.pilot import Command, Pilot
from dse.evaluators.closed_loop.progress import Follower
from dse.evaluators.closed_loop.scenario import MAX_CAR_STEPS, MAX_DURATION_S, STEP_S, Scenario
from dse.evaluators.closed_loop.simulator import Simulator, open_simulator
from dse.evaluators.closed_loop.track import Track

_STRETCH = 100  # steps, after which it is seen whether the laps are over
_STALLED_STRETCHES, _STALLED_M = 20, 0.5  # a car that gains less in that time gets no further

Driver = Callable[[int, Simulator], Command]
"""Takes the step's number."""


@dataclass(frozen=True)
class Run:
    poses: Floats  # [step, car, (x, y, yaw)], from the start on
    clearance: Floats  # [step, car], the least so far

    @property
    def crashed(self) -> Mask:
        return self.clearance[-1] <= 0


def run_loop(scenario: Scenario, track: Track, starts: Floats, seed: int, driver: Driver) -> Run:
    """For the scenario's duration. With laps each car stops at its finish, and the run ends once all have finished,
    crashed or stalled."""
    simulator = open_simulator(scenario, track, starts, seed)
    vehicle = scenario.vehicle
    speed_scale = scenario.controller.speed_scale
    watch = _LapWatch(scenario, track, starts) if scenario.laps else None
    poses = np.empty((scenario.steps + 1, len(starts), 3))
    poses[0] = starts
    for step in range(1, scenario.steps + 1):
        steer, speeds = driver(step - 1, simulator)
        if not np.isfinite(steer @ speeds):
            raise ArithmeticError(f"the steering or speed is NaN or infinite, {step * STEP_S:.2f} s after the start")
        simulator.step(steer, speeds * speed_scale)
        poses[step] = simulator.poses()
        if watch and step % _STRETCH == 0 and watch.is_over(poses[step - _STRETCH : step + 1]):
            poses = poses[: step + 1]
            break
    if not np.isfinite(poses).all():
        raise ArithmeticError("the car's state is not finite; check settings.vehicle")
    if scenario.laps:
        _stop_at_the_finish(poses, laps_driven(track, poses) >= scenario.laps)
    return Run(poses, least_clearance(track.walls, poses, vehicle.length_m, vehicle.width_m))


def laps_driven(track: Track, poses: Floats) -> Floats:
    """[step, car], with fractions."""
    along_m = Follower(track, poses[0]).follow(poses)[0]
    return (along_m - along_m[0]) / track.arc_m[-1]


def _stop_at_the_finish(poses: Floats, finished: Mask) -> None:
    """How long the other cars take must not count for this one."""
    for car in np.flatnonzero(finished.any(axis=0)):
        step = finished[:, car].argmax()
        poses[step:, car] = poses[step, car]


class _LapWatch:
    def __init__(self, scenario: Scenario, track: Track, starts: Floats) -> None:
        self._vehicle = scenario.vehicle
        self._walls = track.walls
        self._follower = Follower(track, starts)
        self._furthest_m = [self._follower.follow(starts[None])[0][0]]  # after each stretch
        self._finish_m = self._furthest_m[0] + (scenario.laps or 0) * track.arc_m[-1]
        self._ended = np.zeros(len(starts), bool)

    def is_over(self, poses: Floats) -> bool:
        """Takes the poses since it was last asked."""
        furthest_m = np.maximum(self._furthest_m[-1], self._follower.follow(poses)[0].max(axis=0))
        self._furthest_m.append(furthest_m)
        self._ended |= furthest_m >= self._finish_m
        self._ended |= least_clearance(self._walls, poses, self._vehicle.length_m, self._vehicle.width_m)[-1] <= 0
        is_stalled = np.zeros_like(self._ended)
        if len(self._furthest_m) > _STALLED_STRETCHES:
            is_stalled = furthest_m - self._furthest_m[-1 - _STALLED_STRETCHES] < _STALLED_M
        return bool((self._ended | is_stalled).all())


def longest(scenario: Scenario) -> Scenario:
    """As long as any run may be."""
    return scenario.lasting(min(round(MAX_DURATION_S / STEP_S), MAX_CAR_STEPS // len(scenario.starts.triples)))


def run_with_truth(scenario: Scenario, track: Track, bias: Sequence[float] = (0, 0, 0)) -> Run:
    """With each estimate off by a constant, and a perfect LiDAR."""
    scenario = scenario.model_copy(update={"lidar": scenario.lidar.perfect()})
    starts = track.starts(scenario)
    pilot = Pilot(scenario, track, starts)
    error = np.array(bias)[:, None]

    def driver(_: int, simulator: Simulator) -> Command:
        return pilot.command(track.truth(simulator.poses()) + error, simulator)

    return run_loop(scenario, track, starts, 0, driver)
