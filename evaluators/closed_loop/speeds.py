"""The speed that the controller is asked for, at each point of the centre line."""

from typing import Any

import numpy as np
from scipy.spatial import KDTree

from dse.core.arrays import Floats
from dse.core.errors import InputError
from dse.evaluators.closed_loop.scenario import Controller
from dse.evaluators.closed_loop.track import Track, arc_lengths

_BEND_M = 1.5  # the length over which curvature is taken
_FINE_M = 0.05
_ASTRAY_M = 1.0  # beyond the track's width


def with_race_line(fields: dict[str, Any], line: Floats, name: str) -> dict[str, Any]:
    """The track with the speeds of `line[point, (x, y, speed)]`. A race line crosses the track, so each point of the
    centre line takes the nearest one that runs the same way, which is never on the other side of a hairpin."""
    track = Track(**fields)
    line = _finely(line)
    steps = np.gradient(line[:, :2], axis=0)
    ways = steps / np.linalg.norm(steps, axis=1, keepdims=True).clip(min=1e-12)
    direction = track.section(track.arc_m)[4]
    own_ways = np.column_stack([np.cos(direction), np.sin(direction)])
    nearest = KDTree(np.hstack([line[:, :2], ways])).query(np.hstack([track.centre[:, :2], own_ways]))[1]

    apart_m = np.linalg.norm(line[nearest, :2] - track.centre[:, :2], axis=1) - track.centre[:, 2:].sum(axis=1)
    if np.mean(np.sum(ways[nearest] * own_ways, axis=1) < 0) > 0.5:
        raise InputError(f"{name} runs the other way round than the centre line; reverse one of them")
    if apart_m.max() > _ASTRAY_M:
        x, y = track.centre[apart_m.argmax(), :2]
        raise InputError(f"{name} does not pass the track at ({x:.1f}, {y:.1f}); is it that of another map?")
    return {**fields, "speeds": line[nearest, 2]}


def _finely(line: Floats) -> Floats:
    arc_m = arc_lengths(line[:, :2])
    places = np.linspace(0, arc_m[-1], min(int(arc_m[-1] / _FINE_M), 1_000_000) + 2)
    return np.column_stack([np.interp(places, arc_m, column) for column in line.T])


def speed_profile(track: Track, controller: Controller) -> Floats:
    speeds = np.full(len(track.centre), controller.speed_m_s)
    if track.speeds is not None:
        speeds = np.minimum(speeds, track.speeds)
    if not controller.cornering_m_s2:
        return speeds
    arc_m, length_m = track.arc_m, track.arc_m[-1]
    ends = [arc_m - _BEND_M / 2, arc_m + _BEND_M / 2]
    before, after = (track.section(end % length_m if track.closed else end.clip(0, length_m))[4] for end in ends)
    curvature = np.abs(np.angle(np.exp(1j * (after - before)))) / _BEND_M
    squared = np.minimum(speeds**2, controller.cornering_m_s2 / curvature.clip(min=1e-9))

    # Braking at a in time for every later point j: v^2 <= v_j^2 + 2 a (s_j - s).
    reserve = squared + 2 * controller.cornering_m_s2 * arc_m
    least = np.minimum.accumulate(reserve[::-1])[::-1]
    if track.closed:
        least = np.minimum(least, least[0] + 2 * controller.cornering_m_s2 * length_m)
    return np.sqrt(least - 2 * controller.cornering_m_s2 * arc_m)
