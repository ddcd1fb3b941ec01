"""Train a policy, from scan to steering and speed, to do what the ideal car would.

It first learns from the ideal car's drives, with a wandering error in the steering so that they show how to recover.
Then it drives by itself now and again, and learns what the ideal car would have done where it went. That is
the DAgger of Ross et al.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from dse.core.arrays import Floats
from dse.evaluators.closed_loop.pilot import Command, Pilot
from dse.evaluators.closed_loop.runs import Driver, run_loop
from dse.evaluators.closed_loop.scenario import COMMANDS, Lidar, Scenario, Timing
from dse.evaluators.closed_loop.simulator import Simulator
from dse.evaluators.closed_loop.track import Track
from dse.evaluators.driving.with_networks import NetworkDriver
from dse.evaluators.perception.architecture import CLIP_M, Training
from dse.evaluators.perception.batches import SCANS_A_DRAW, draw_batches
from dse.evaluators.perception.inference import AnyNetwork, Outputs
from dse.evaluators.perception.samples import Sampler, draw_on_track
from dse.evaluators.perception.students import Course, Student, Trainable
from dse.evaluators.perception.training import SCAN_STREAM

_DRIVE_STREAM = 4
_CARS = 512  # in the first round, over all tracks
_CARS_IN_A_ROUND = 128
_LEAST_CARS = 16  # on a track
_STEPS = 250
_EVERY = 3  # steps, between the poses that are kept
_WANDER_RAD, _WANDER_STEPS = 0.1, 30  # the steering error's size, and how long it lasts


class _Lessons:
    """Poses on one track, each with the ideal car's command there."""

    def __init__(self, scenario: Scenario, fields: dict[str, Any]) -> None:
        changes = {"simulator": "numba", "laps": None}
        self._scenario = scenario.model_copy(update=changes).lasting(_STEPS)
        self._track = Track(**fields)
        self._poses = np.empty((0, 3))
        self._commands = np.empty((len(COMMANDS), 0))

    def add(self, rng: np.random.Generator, cars: int, policy: tuple[AnyNetwork, Outputs] | None) -> None:
        scenario, track = self._scenario, self._track
        starts = draw_on_track(rng, cars, track)[1]
        teacher = Pilot(scenario, track, starts)
        taught: list[Command] = []
        pupil: Driver | None = None
        if policy:
            network, outputs = policy
            pupil = NetworkDriver(scenario, track, starts, [network], [outputs], [Timing()]).command
        wander = np.zeros(cars)

        def driver(step: int, simulator: Simulator) -> Command:
            steer, speeds = teacher.command(track.truth(simulator.poses()), simulator)
            taught.append((steer.clip(-scenario.vehicle.max_steer_rad, scenario.vehicle.max_steer_rad), speeds.copy()))
            if pupil:
                return pupil(step, simulator)
            wander[:] += rng.normal(0, _WANDER_RAD * (2 / _WANDER_STEPS) ** 0.5, cars) - wander / _WANDER_STEPS
            return steer + wander, speeds

        run = run_loop(scenario, track, starts, int(rng.integers(2**63)), driver)
        is_clear = run.clearance[:-1:_EVERY] > 0
        self._poses = np.vstack([self._poses, run.poses[:-1:_EVERY][is_clear]])
        self._commands = np.hstack([self._commands, np.stack(taught[::_EVERY], axis=1)[:, is_clear]])

    def __call__(self, rng: np.random.Generator, count: int) -> tuple[Floats, Floats, Floats]:
        chosen = rng.integers(len(self._poses), size=count)
        return self._track.walls[None], self._poses[chosen], self._commands[:, chosen]


def imitate(
    outputs: Outputs,
    trainable: Trainable,
    lidar: Lidar,
    training: Training,
    seed: int,
    scenarios: Sequence[Scenario],
    tracks: Sequence[dict[str, Any]],
) -> dict[str, Any]:
    """Each scenario gives the ideal car for one of the tracks."""
    rng = np.random.default_rng([_DRIVE_STREAM, seed])
    lessons = [_Lessons(scenario, fields) for scenario, fields in zip(scenarios, tracks, strict=True)]

    def add_drives(cars: int, policy: tuple[AnyNetwork, Outputs] | None) -> None:
        for each in lessons:
            each.add(rng, max(cars // len(lessons), _LEAST_CARS), policy)

    add_drives(_CARS, None)
    course = Course(trainable, lidar, training, seed, tracks)
    sampler = Sampler(lidar.within(CLIP_M), tracks, np.random.default_rng([SCAN_STREAM, seed]), lessons, COMMANDS)
    rounds = list(np.linspace(0, training.steps, training.rounds + 2)[1:-1])  # the steps at which it drives
    with course.in_session():
        student = Student(course, outputs, list(map(COMMANDS.index, outputs)), sampler.draw(SCANS_A_DRAW)[1])
        for batches in draw_batches(sampler, training, course.beams):
            student.learn(batches)
            if rounds and batches.first_step >= rounds[0]:
                rounds.pop(0)
                add_drives(_CARS_IN_A_ROUND, (student.result()["network"], outputs))
        return student.result()
