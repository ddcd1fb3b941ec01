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

Driver = Callable[[int, Simulator], Command]
"""Takes the step's number."""


@dataclass(frozen=True)
class Run:
    poses: Floats  # [step, car, (x, y, yaw)], from the start on
    clearance: Floats  # [step, car], the least so far

    @property
    def crashed(self) -> Mask:
        return self.clearance[-1] <= 0


def run_loop(scenario: Scenario, track: Track, starts: Floats, seed: int, driver: Driver, least_steps: int = 0) -> Run:
    """For the scenario's duration. With laps it ends sooner, once every car has finished or crashed."""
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
        if watch and step % _STRETCH == 0 and watch.is_over(poses[step - _STRETCH : step + 1]) and step >= least_steps:
            poses = poses[: step + 1]
            break
    if not np.isfinite(poses).all():
        raise ArithmeticError("the car's state is not finite; check settings.vehicle")
    return Run(poses, least_clearance(track.walls, poses, vehicle.length_m, vehicle.width_m))


class _LapWatch:
    def __init__(self, scenario: Scenario, track: Track, starts: Floats) -> None:
        self._vehicle = scenario.vehicle
        self._walls = track.walls
        self._follower = Follower(track, starts)
        self._finish_m = self._follower.follow(starts[None])[0][0] + (scenario.laps or 0) * track.arc_m[-1]
        self._ended = np.zeros(len(starts), bool)

    def is_over(self, poses: Floats) -> bool:
        """Takes the poses since it was last asked."""
        self._ended |= (self._follower.follow(poses)[0] >= self._finish_m).any(axis=0)
        self._ended |= least_clearance(self._walls, poses, self._vehicle.length_m, self._vehicle.width_m)[-1] <= 0
        return bool(self._ended.all())


def longest(scenario: Scenario) -> Scenario:
    """As long as any run may be."""
    return scenario.lasting(min(round(MAX_DURATION_S / STEP_S), MAX_CAR_STEPS // len(scenario.starts.triples)))


def run_with_truth(scenario: Scenario, track: Track, bias: Sequence[float] = (0, 0, 0), least_steps: int = 0) -> Run:
    """With each estimate off by a constant, and a perfect LiDAR."""
    scenario = scenario.model_copy(update={"lidar": scenario.lidar.perfect()})
    starts = track.starts(scenario)
    pilot = Pilot(scenario, track, starts)
    error = np.array(bias)[:, None]

    def driver(_: int, simulator: Simulator) -> Command:
        return pilot.command(track.truth(simulator.poses()) + error, simulator)

    return run_loop(scenario, track, starts, 0, driver, least_steps)
