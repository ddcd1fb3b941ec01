"""Call a controller with what it asks for, and check what it gives."""

from collections.abc import Callable
from typing import Any

import numpy as np

from dse.core.arrays import Floats
from dse.evaluators.closed_loop import controllers
from dse.evaluators.closed_loop.progress import Follower
from dse.evaluators.closed_loop.scenario import COMPONENTS, CONTROLLER_ARGUMENTS, STEP_S, Controller, Scenario
from dse.evaluators.closed_loop.simulator import Simulator
from dse.evaluators.closed_loop.speeds import speed_profile
from dse.evaluators.closed_loop.track import Track
from dse.study.own_function import OwnFunction, arguments_of

Command = tuple[Floats, Floats]
"""Each car's steering angle and speed."""


def function_of(controller: Controller) -> OwnFunction:
    if isinstance(controller.function, OwnFunction):
        return controller.function
    shipped = getattr(controllers, controller.function)
    return OwnFunction(controller.function, "", arguments_of(shipped, CONTROLLER_ARGUMENTS), shipped)


class TargetSpeeds:
    """The profile's, where each car truly is."""

    def __init__(self, scenario: Scenario, track: Track, starts: Floats) -> None:
        self._track = track
        self._profile = speed_profile(track, scenario.controller)
        self._steady = np.full(len(starts), self._profile[0])
        self._follower = Follower(track, starts) if np.ptp(self._profile) else None
        self._lap_m = track.arc_m[-1] if track.closed else np.inf

    def at(self, simulator: Simulator) -> Floats:
        if not self._follower:
            return self._steady.copy()  # a controller may write into it
        along_m = self._follower.follow(simulator.poses()[None])[0][0]
        return np.interp(along_m % self._lap_m, self._track.arc_m, self._profile)


class Pilot:
    def __init__(self, scenario: Scenario, track: Track, starts: Floats) -> None:
        controller, lidar = scenario.controller, scenario.lidar
        self._own = function_of(controller)
        self._function = self._own.load()
        self._cars = len(starts)
        fixed = {
            "angles": np.linspace(-lidar.fov_rad / 2, lidar.fov_rad / 2, lidar.beams),
            "state": np.zeros((self._cars, controller.state_size)),
            "memory": {},
            "lookahead_m": controller.lookahead_m,
            "wheelbase_m": scenario.vehicle.wheelbase_m,
            "car_width_m": scenario.vehicle.width_m,
            "step_s": STEP_S,
            **controller.parameters,
        }
        sensors: dict[str, Callable[[Simulator], Floats]] = {
            "scans": lambda simulator: simulator.scans(),
            "speed": lambda simulator: simulator.speeds(),
            "target_speed": TargetSpeeds(scenario, track, starts).at,
        }
        wanted = self._own.arguments
        self._arguments: dict[str, Any] = {name: fixed.get(name) for name in wanted}
        self._sensors = [(name, read) for name, read in sensors.items() if name in wanted]
        self._rows = [(name, row) for row, name in enumerate(COMPONENTS) if name in wanted]

    def command(self, estimates: Floats, simulator: Simulator) -> Command:
        """`estimates` is [component, car]."""
        arguments = self._arguments
        for name, row in self._rows:
            arguments[name] = estimates[row]
        for name, read in self._sensors:
            arguments[name] = read(simulator)
        given = self._function(**arguments)
        if not isinstance(given, tuple | list) or len(given) != 2:
            raise ValueError(f"{self._own.name} should return a pair of steering and speed, but gave {given!r:.80}")
        return self._for_each_car(given[0], "steering"), self._for_each_car(given[1], "speed")

    def _for_each_car(self, values: Any, what: str) -> Floats:
        if hasattr(values, "detach"):  # a torch tensor
            values = values.detach().cpu()
        array = np.asarray(values, np.float64).ravel()
        if len(array) == self._cars:
            return array
        if len(array) != 1:
            raise ValueError(f"{self._own.name} gave {len(array)} values of {what}, for {self._cars} cars")
        return array.repeat(self._cars)
