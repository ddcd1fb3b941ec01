"""Fit the settings that a study leaves open to its track: the duration, the starts and the look-ahead."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import cycle, product
from typing import Any

import numpy as np

from dse.core.arrays import Floats
from dse.core.errors import InputError
from dse.core.schema import parse
from dse.evaluators.closed_loop.ideal import as_bad_input, try_ideal
from dse.evaluators.closed_loop.pilot import function_of
from dse.evaluators.closed_loop.scenario import MAX_PLACES, STEP_S, Scenario, Starts
from dse.evaluators.closed_loop.speeds import speed_profile
from dse.evaluators.closed_loop.track import Track
from dse.evaluators.driving.settings import Drive

_SHORTER_LOOKAHEADS_M = (0.8, 0.6, 0.5, 0.4)
_LONGER_LOOKAHEADS_M = (1.5, 2.0, 3.0)
_ROOM_M = 0.25  # between the ideal car and the walls, for the networks' errors
_NEARLY = 0.9  # of the most room that any look-ahead leaves
_OWN_SHARE = 0.8  # of a run; the rest overlaps the next, since a car on the outside of a bend gets less far
_STARTS_OF_LAPS = 16
_STEP_BACK_M = 0.5
_MOST_STEPS_BACK = 4
_BEND_M = 1.0  # the length over which a bend's radius is taken
_STRAIGHT_M = 20.0  # a larger radius is no bend


@dataclass(frozen=True)
class IdealRun:
    scenario: Scenario
    positions: Floats  # [step, car, (x, y)]
    clearance: Floats  # [step, car], the least so far

    @property
    def room_m(self) -> float:
        return float(self.clearance[-1].min())


@dataclass(frozen=True)
class Fit:
    given: Drive
    drive: Drive
    """With what was chosen in place of the defaults."""

    track: Track
    ideal: IdealRun


def fit(given: Drive, fields: dict[str, Any]) -> Fit:
    """For a map or a generated circuit. Whatever the study sets stays as it is."""
    track = Track(**fields)
    drive = given.model_copy(update={"duration_s": _duration_s(given, track)})
    if not given.starts.model_fields_set & {"stations", "places"}:
        drive = drive.model_copy(update={"starts": _covering_starts(drive, track)})
    own_starts = bool(given.starts.model_fields_set)

    def run_with(lookahead_m: float) -> IdealRun:
        scenario = drive.scenario.with_controller(lookahead_m=lookahead_m)
        # Gym would take minutes over these trials, and each simulator should get the same settings.
        run = _run(scenario.model_copy(update={"simulator": "numba"}), fields)
        return run if own_starts else _with_roomy_starts(run, fields)

    runs = [run_with(given.controller.lookahead_m)]
    takes_one = "lookahead_m" in function_of(given.controller).arguments
    if takes_one and "lookahead_m" not in given.controller.model_fields_set:
        runs += _until_roomy(runs[0], map(run_with, _SHORTER_LOOKAHEADS_M))
        if all(run.room_m <= runs[0].room_m for run in runs):  # so the car does not run wide, and may be weaving
            runs += _until_roomy(runs[0], map(run_with, _LONGER_LOOKAHEADS_M))
    most_m = max(run.room_m for run in runs)
    if most_m <= 0 and not own_starts:
        raise _undrivable(given, track, min(runs, key=lambda run: (run.clearance[-1] <= 0).sum()))
    chosen = next(run for run in runs if run.room_m >= min(_ROOM_M, _NEARLY * most_m))
    changes = {"starts": chosen.scenario.starts, "controller": chosen.scenario.controller}
    return Fit(given, drive.model_copy(update=changes), track, chosen)


def _until_roomy(last: IdealRun, others: Iterator[IdealRun]) -> Iterator[IdealRun]:
    """Further runs, for as long as the last one has too little room."""
    while last.room_m < _ROOM_M and (run := next(others, None)):
        yield run
        last = run


def _run(scenario: Scenario, fields: dict[str, Any]) -> IdealRun:
    with as_bad_input():
        run = try_ideal(scenario, fields)
    return IdealRun(scenario, run["positions"], run["clearance"])


def _speeds(drive: Drive, track: Track) -> Floats:
    return speed_profile(track, drive.controller) * drive.controller.speed_scale


def _duration_s(given: Drive, track: Track) -> float:
    """Past the end of an open line there is no ground truth, so every run must end before it."""
    speed_m_s = _speeds(given, track).max()
    if given.laps and not track.closed:
        raise InputError("settings.laps: laps and their times need a closed track, but the centre line is open")
    last_start_m = max((along_m for along_m, _, _ in given.starts.places), default=0.0)
    left_m = track.arc_m[-1] - last_start_m
    if track.closed or given.duration_s * speed_m_s <= left_m:
        return given.duration_s
    fitting_s = math.floor(10 * _OWN_SHARE * left_m / speed_m_s) / 10
    if "duration_s" not in given.model_fields_set and fitting_s >= STEP_S:
        return fitting_s
    (x0, y0), (x1, y1) = track.centre[[0, -1], :2]
    raise InputError(
        f"the centre line is too short: it runs {track.arc_m[-1]:.1f} m from ({x0:.1f}, {y0:.1f}) to its end at "
        f"({x1:.1f}, {y1:.1f}), but a car starts {last_start_m:g} m along it and drives "
        f"{given.duration_s * speed_m_s:.1f} m; reduce settings.duration_s, or extend the line. A loop's ends must lie "
        "within three usual steps of each other"
    )


def _covering_starts(drive: Drive, track: Track) -> Starts:
    """Starts so close together that each run reaches the next.

    Unless the study lists offsets or headings, each place has one car, with the offsets in turn. A long track then
    costs little more than driving it once.
    """
    usual = drive.scenario.starts
    poses = list(product(usual.offsets, usual.headings_deg))
    speeds = _speeds(drive, track)
    speed_m_s = speeds.min()
    travel_m = drive.duration_s * speed_m_s
    # The speed controller closes the gap to its target exponentially, which loses this much time from rest.
    lost_s = min(drive.vehicle.max_speed_m_s / (10 * drive.vehicle.max_accel_m_s2), drive.duration_s / 2)
    span_m = track.arc_m[-1] if track.closed else track.arc_m[-1] - drive.duration_s * speeds.max()
    needed = math.ceil(span_m / (_OWN_SHARE * (travel_m - lost_s * speed_m_s))) + 1

    def spread(count: int) -> list[float]:
        return [float(along_m) for along_m in np.linspace(0, span_m, count, endpoint=not track.closed).round(2)]

    if drive.laps:  # each run covers all of it
        needed = 1
    if drive.starts.model_fields_set:
        count = min(max(needed, usual.stations), MAX_PLACES // len(poses))
        places = [(along_m, *pose) for along_m, pose in product(spread(count), poses)]
    else:
        count = _STARTS_OF_LAPS if drive.laps else min(max(needed, len(usual.triples)), MAX_PLACES)
        places = [(along_m, *pose) for along_m, pose in zip(spread(count), cycle(poses))]
    return parse(Starts, {"places": list(dict.fromkeys(places))})


def _with_roomy_starts(run: IdealRun, fields: dict[str, Any]) -> IdealRun:
    """A start in a hairpin may leave the car no way round. So one with little room moves to the middle of the track,
    and then back along it, and keeps whichever place leaves the most."""
    track = Track(**fields)
    places = np.array(run.scenario.starts.places)
    best = places.copy()
    room_m = run.clearance[-1].copy()

    def run_from(starts: Floats) -> IdealRun:
        return _run(run.scenario.model_copy(update={"starts": parse(Starts, {"places": starts.tolist()})}), fields)

    for steps_back in range(_MOST_STEPS_BACK + 1):
        cramped = np.flatnonzero(room_m < _ROOM_M)
        if not cramped.size:
            break
        along_m = places[cramped, 0] - steps_back * _STEP_BACK_M
        along_m = along_m % track.arc_m[-1] if track.closed else along_m.clip(min=0)
        moved = np.column_stack([along_m.round(2), np.full_like(along_m, 0.5), places[cramped, 2]])
        moved_room_m = run_from(moved).clearance[-1]
        gains = _NEARLY * moved_room_m > room_m[cramped]
        best[cramped[gains]] = moved[gains]
        room_m[cramped[gains]] = moved_room_m[gains]
    return run if (best == places).all() else run_from(np.unique(best, axis=0))


def _undrivable(given: Drive, track: Track, run: IdealRun) -> InputError:
    """Names the place where most cars end, and what it is about the track there."""
    crashed = np.flatnonzero(run.clearance[-1] <= 0)
    contacts = run.positions[(run.clearance[:, crashed] <= 0).argmax(axis=0), crashed]
    apart_m = np.linalg.norm(contacts[:, None] - contacts, axis=2)
    x, y = contacts[(apart_m < _BEND_M).sum(axis=1).argmax()]
    nearest = np.linalg.norm(track.centre[:, :2] - [x, y], axis=1).argmin()
    around_m = track.arc_m[nearest] + np.arange(-2.0, 1.1, _BEND_M / 4)  # mostly before, where the car came from
    around_m = around_m % track.arc_m[-1] if track.closed else np.unique(around_m.clip(0, track.arc_m[-1]))
    xs, ys, right, left, _ = track.section(around_m)
    directions = np.unwrap(np.arctan2(np.diff(ys), np.diff(xs)))
    radius_m = _BEND_M / np.abs(directions[4:] - directions[:-4]).max(initial=1e-9)
    narrowest_m, widest_m = (right + left).min(), (right + left).max()
    usual_m = np.median(track.centre[:, 2:].sum(axis=1))
    vehicle = given.vehicle
    turning_m = vehicle.wheelbase_m / math.tan(vehicle.max_steer_rad)
    bend = f"the line bends with a radius of {radius_m:.2f} m there"

    if narrowest_m < vehicle.width_m + _ROOM_M:
        cause = f"the track narrows to {narrowest_m:.2f} m there, and the car is {vehicle.width_m:g} m wide"
    elif radius_m + (narrowest_m - vehicle.width_m) / 2 < turning_m:
        cause = (
            f"{bend}, and the car turns no tighter than {turning_m:.2f} m; give your car's "
            "settings.vehicle.max_steer_rad, or widen the bend"
        )
    elif widest_m > 2 * usual_m:
        cause = (
            f"the track opens from its usual {usual_m:.1f} m to {widest_m:.1f} m there, and the car makes for the "
            "middle; if that is a gap in a wall, close it in the image"
        )
    else:
        shape = bend if radius_m < _STRAIGHT_M else "the line is straight there"
        cause = (
            f"{shape}, in a width of {narrowest_m:.1f} m, and the controller cannot follow it at "
            f"{_speeds(given, track)[nearest]:.3g} m/s; change settings.controller"
        )
    if not isinstance(given.controller.function, str):
        cause += ". Your function should give steering in radians, positive to the left, and then speed"
    return InputError(f"the ideal car hits a wall at ({x:.1f}, {y:.1f}): {cause}")
