"""A run's metrics."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from dse.core.arrays import Floats
from dse.core.unproven import Unproven
from dse.evaluators.closed_loop.deviation import cross_track, deviations
from dse.evaluators.closed_loop.runs import Run, laps_driven, longest
from dse.evaluators.closed_loop.scenario import STEP_S, Scenario
from dse.evaluators.closed_loop.track import Track

_PATH_POINTS, _MAX_PATH_POINTS = 60, 600  # kept of each trajectory for the report; more for long ones
_PATH_PIECE_M = 0.4
_SLOWEST = 3  # times the ideal car's time, after which laps count as not completed


@dataclass(frozen=True)
class Laps:
    """For each car."""

    finish_s: Floats  # infinite if it did not finish, or touched a wall before
    completed: Floats


def time_allowed(scenario: Scenario, ideal_steps: int) -> Scenario:
    if not scenario.laps:
        return scenario
    return scenario.lasting(min(_SLOWEST * ideal_steps, longest(scenario).steps))


def judge(scenario: Scenario, track: Track, run: Run, ideal: Floats) -> dict[str, Any]:
    """The distance from the ideal car at the same instant is taken for as long as that drove."""
    as_long = np.arange(len(ideal)).clip(max=len(run.poses) - 1)
    steps_m = _steps_m(run)
    controller = scenario.controller
    top_speed_m_s = max(controller.speed_m_s * controller.speed_scale, steps_m.max() / STEP_S)
    apart_m = deviations(run.poses[as_long], ideal, run.clearance[as_long], top_speed_m_s)[1:]
    across_m = cross_track(track, run.poses, ideal, run.clearance)
    if scenario.laps:
        has_finished = (laps_driven(track, run.poses) >= scenario.laps) & (run.clearance > 0)
        across_m[has_finished] = np.nan
    metrics = {
        "avg_deviation_m": float(apart_m.mean()),
        "max_deviation_m": float(apart_m.max(axis=0).mean()),
        "worst_deviation_m": float(apart_m.max()),
        "cross_track_m": float(np.nanmean(across_m, axis=0).mean()),
        "worst_cross_track_m": float(np.nanmax(across_m)),
        "min_clearance_m": float(run.clearance[-1].min()),
        "collisions": float(run.crashed.sum()),
        "runs": len(run.crashed),
        "driven_m": float(steps_m[run.clearance[1:] > 0].sum()),
    }
    if not scenario.laps:
        return metrics
    return metrics | _lap_metrics(scenario.laps, laps_of(scenario, track, run))


def _steps_m(run: Run) -> Floats:
    """[step, car]"""
    return np.hypot(np.diff(run.poses[..., 0], axis=0), np.diff(run.poses[..., 1], axis=0))


def laps_of(scenario: Scenario, track: Track, run: Run) -> Laps:
    assert scenario.laps
    driven = np.where(run.clearance > 0, laps_driven(track, run.poses), 0)
    finish_s = np.full(len(run.crashed), np.inf)
    for car in np.flatnonzero(driven.max(axis=0) >= scenario.laps):
        step = np.argmax(driven[:, car] >= scenario.laps)
        finish_s[car] = np.interp(scenario.laps, driven[step - 1 : step + 1, car], [step - 1, step]) * STEP_S
    return Laps(finish_s, np.floor(driven.max(axis=0)).clip(0, scenario.laps))


def _lap_metrics(asked: int, laps: Laps) -> dict[str, Any]:
    lap_time_s: float | Unproven = float(laps.finish_s.mean() / asked)
    if unfinished := np.isinf(laps.finish_s).sum():
        lap_time_s = Unproven(f"from {unfinished} of {len(laps.finish_s)} starts the car did not finish its laps")
    return {"lap_time_s": lap_time_s, "laps_completed": float(laps.completed.mean() / asked)}


def kept_paths(run: Run) -> Floats:
    """[car, point, (x, y)], each ending at the car's first contact."""
    last = np.where(run.crashed, np.argmax(run.clearance <= 0, axis=0), len(run.poses) - 1)
    longest_m = _steps_m(run).sum(axis=0).max()
    points = int(np.clip(longest_m / _PATH_PIECE_M, _PATH_POINTS, _MAX_PATH_POINTS))
    steps = np.linspace(0, last, points + 1, axis=1).round().astype(int)
    paths: Floats = run.poses[steps, np.arange(len(last))[:, None], :2].astype(np.float32)
    return paths
