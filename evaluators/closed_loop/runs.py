"""The closed loop, and the stages that drive it with the true state or a disturbed one."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from dse.core.arrays import Floats
from dse.core.errors import InputError
from dse.evaluators.closed_loop.clearance import least_clearance
from dse.evaluators.closed_loop.deviation import safety_metrics
from dse.evaluators.closed_loop.pursuit import pursue
from dse.evaluators.closed_loop.scenario import STEP_S, Scenario
from dse.evaluators.closed_loop.simulator import Simulator, open_simulator
from dse.evaluators.closed_loop.track import Track

_PATH_POINTS, _MAX_PATH_POINTS = 60, 600  # kept of each trajectory for the report; more for long ones

Estimator = Callable[[int, Simulator], Floats]


def drive_ideal(scenario: Scenario, fields: dict[str, Any], name: str = "") -> dict[str, Any]:
    """The run with perfect estimates. Deviation from a crash means nothing, so a crash here refuses the study."""
    track = Track(**fields)
    poses, clearance = _run_ideal(scenario, track)
    crashed = np.flatnonzero(clearance[-1] <= 0)
    if crashed.size:
        car = crashed[0]
        _, offset, heading = scenario.starts.triples[car]
        contact = np.argmax(clearance[:, car] <= 0)
        prefix = f"{name}: " if name else ""
        raise InputError(
            f"{prefix}the ideal car hits a wall at ({poses[contact, car, 0]:.1f}, "
            f"{poses[contact, car, 1]:.1f}), {contact * STEP_S:.2f} s after the start at {offset:g} of the width with "
            f"heading {heading:g} degrees, at ({poses[0, car, 0]:.1f}, {poses[0, car, 1]:.1f}); change "
            "settings.starts, settings.controller or the track"
        )
    return {
        "positions": poses[..., :2],
        "paths": kept_paths(poses, clearance),
        "walls": track.walls,
        "closed": track.closed,
    }


def try_ideal(scenario: Scenario, fields: dict[str, Any]) -> dict[str, Any]:
    """The same for a scenario of our own making, whose impossible starts are left out."""
    poses, clearance = _run_ideal(scenario, Track(**fields))
    return {"positions": poses[..., :2], "survives": clearance[-1] > 0, "clearance": clearance}


def _run_ideal(scenario: Scenario, track: Track) -> tuple[Floats, Floats]:
    return run_loop(scenario, track, 0, lambda _, simulator: track.truth(simulator.poses()))


def drive_biased(scenario: Scenario, fields: dict[str, Any], ideal: Floats, bias: Sequence[float]) -> dict[str, float]:
    """The run in which each estimate is off by a constant."""
    track = Track(**fields)
    error = np.array(bias)[:, None]
    poses, clearance = run_loop(scenario, track, 0, lambda _, simulator: track.truth(simulator.poses()) + error)
    return safety_metrics(poses, ideal, clearance, scenario.controller.speed_m_s)


def run_loop(scenario: Scenario, track: Track, seed: int, estimate: Estimator) -> tuple[Floats, Floats]:
    """Poses [step, car, 3] and least clearance so far [step, car], from the start on."""
    starts = track.starts(scenario)
    simulator = open_simulator(scenario, track, starts, seed)
    vehicle = scenario.vehicle
    controller = scenario.controller
    lookahead_m = controller.lookahead_m
    wheelbase_m = vehicle.wheelbase_m
    speed_m_s = controller.speed_m_s
    poses = np.empty((scenario.steps + 1, len(starts), 3))
    poses[0] = starts
    for step in range(scenario.steps):
        simulator.step(pursue(estimate(step, simulator), lookahead_m, wheelbase_m), speed_m_s)
        poses[step + 1] = simulator.poses()
    if not np.isfinite(poses).all():
        raise ArithmeticError("the car's state is not finite; an estimate was NaN or infinite")
    return poses, least_clearance(track.walls, poses, vehicle.length_m, vehicle.width_m)


def kept_paths(poses: Floats, clearance: Floats) -> Floats:
    """[car, point, (x, y)], each ending at the car's first contact."""
    last = np.where(clearance[-1] <= 0, np.argmax(clearance <= 0, axis=0), len(poses) - 1)
    points = np.clip(len(poses) // 50, _PATH_POINTS, _MAX_PATH_POINTS)
    steps = np.linspace(0, last, points + 1, axis=1).round().astype(int)
    paths: Floats = poses[steps, np.arange(len(last))[:, None], :2].astype(np.float32)
    return paths
