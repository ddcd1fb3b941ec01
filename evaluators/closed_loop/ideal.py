"""The ideal car, whose estimates are perfect, and the same car with a constant error."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypedDict

import numpy as np

from dse.core.arrays import Floats
from dse.core.errors import InputError
from dse.core.failures import failure_from
from dse.evaluators.closed_loop.judging import judge, kept_paths, laps_of, time_allowed
from dse.evaluators.closed_loop.runs import Run, laps_driven, longest, run_with_truth
from dse.evaluators.closed_loop.scenario import STEP_S, Scenario
from dse.evaluators.closed_loop.speeds import speed_profile
from dse.evaluators.closed_loop.track import Track

_LONG_ENOUGH_S = 2.0
_LEAST_PROGRESS = 0.2


class Ideal(TypedDict):
    """What other runs are judged against."""

    positions: Floats  # [step, car, (x, y)]
    clearance: Floats  # [step, car], the least so far


def drive_ideal(scenario: Scenario, fields: dict[str, Any], name: str = "") -> dict[str, Any]:
    """With what the report draws. Deviation from a crash means nothing, so a crash here refuses the study."""
    track = Track(**fields)
    prefix = f"{name}: " if name else ""
    with as_bad_input():
        run = _run(scenario, track)
    if run.crashed.any():
        raise InputError(prefix + _describe_crash(scenario, run))
    _require_progress(scenario, track, run, prefix)
    if scenario.laps and not np.isfinite(finish_s := laps_of(scenario, track, run).finish_s).all():
        x, y, _ = run.poses[-1, finish_s.argmax()]
        raise InputError(
            f"{prefix}the ideal car has not finished after {(len(run.poses) - 1) * STEP_S:.0f} s; "
            f"it is at ({x:.1f}, {y:.1f}). Change settings.controller, laps or starts"
        )
    ideal = Ideal(positions=run.poses[..., :2], clearance=run.clearance)
    return {"run": ideal, "paths": kept_paths(run), "walls": track.walls, "closed": track.closed}


def try_ideal(scenario: Scenario, fields: dict[str, Any]) -> Ideal:
    """For settings that the user has not vouched for, in which it may crash."""
    run = _run(scenario, Track(**fields))
    return Ideal(positions=run.poses[..., :2], clearance=run.clearance)


def ideal_paths(scenario: Scenario, fields: dict[str, Any]) -> Floats:
    return kept_paths(_run(scenario, Track(**fields)))


def drive_biased(scenario: Scenario, fields: dict[str, Any], ideal: Ideal, bias: Sequence[float]) -> dict[str, Any]:
    """The run in which each estimate is off by a constant."""
    track = Track(**fields)
    steps = len(ideal["positions"]) - 1
    return judge(scenario, track, run_with_truth(time_allowed(scenario, steps), track, bias), ideal["positions"])


def _run(scenario: Scenario, track: Track) -> Run:
    return run_with_truth(longest(scenario) if scenario.laps else scenario, track)


@contextmanager
def as_bad_input() -> Iterator[None]:
    """For the study's own settings. With a design's, a controller's fault fails that design alone."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:  # the user's controller runs within
        raise InputError(
            "the controller fails even with exact estimates, which are arrays with a value for each car: "
            f"{failure_from(error)}"
        ) from None


def _require_progress(scenario: Scenario, track: Track, run: Run, prefix: str) -> None:
    """A car that hardly moves stays close to its ideal, and so would score well."""
    duration_s = (len(run.poses) - 1) * STEP_S
    if isinstance(scenario.controller.function, str) or duration_s < _LONG_ENOUGH_S:
        return
    gained_m = np.median(laps_driven(track, run.poses)[-1]) * track.arc_m[-1]
    asked_m = speed_profile(track, scenario.controller).min() * scenario.controller.speed_scale * duration_s
    if gained_m < _LEAST_PROGRESS * asked_m:
        raise InputError(
            f"{prefix}the ideal car gets {gained_m:.1f} m along the track in {duration_s:g} s, where the target speed "
            f"would take it {asked_m:.1f} m. The controller should return steering and then speed; if it is meant to "
            "be so slow, lower settings.controller.speed_m_s"
        )


def _describe_crash(scenario: Scenario, run: Run) -> str:
    car = run.crashed.argmax()
    _, offset, heading = scenario.starts.triples[car]
    contact = np.argmax(run.clearance[:, car] <= 0)
    x, y, _ = run.poses[contact, car]
    start_x, start_y, _ = run.poses[0, car]
    return (
        f"the ideal car hits a wall at ({x:.1f}, {y:.1f}), {contact * STEP_S:.2f} s after the start at {offset:g} of "
        f"the width with heading {heading:g} degrees, at ({start_x:.1f}, {start_y:.1f}); change settings.starts, "
        "settings.controller or the track"
    )
