"""How far a car is from the ideal one."""

import numpy as np

from dse.core.arrays import Floats
from dse.evaluators.closed_loop.progress import Follower
from dse.evaluators.closed_loop.scenario import STEP_S
from dse.evaluators.closed_loop.track import Track


def deviations(actual: Floats, ideal: Floats, clearance: Floats, speed_m_s: float) -> Floats:
    """Distance [step, car] between the actual and ideal positions at the same instant.

    From a car's first contact on it is the most that it could have become, had both cars driven straight apart at
    full speed. Stopping at a wall therefore never scores better than any way of driving on.
    """
    distance = np.hypot(actual[..., 0] - ideal[..., 0], actual[..., 1] - ideal[..., 1])
    for car in np.flatnonzero(clearance[-1] <= 0):
        contact = np.argmax(clearance[:, car] <= 0)
        elapsed_s = np.arange(len(distance) - contact) * STEP_S
        distance[contact:, car] = distance[contact, car] + 2 * speed_m_s * elapsed_s
    return distance


def cross_track(track: Track, actual: Floats, ideal: Floats, clearance: Floats) -> Floats:
    """Distance [step, car] across the track from where the ideal car passed the same place, so lag does not count.

    It is NaN past the end of the ideal car's path. From a car's first contact on it is the track's greatest width.
    """
    along_m, left_m = Follower(track, actual[0]).follow(actual)
    ideal_along_m, ideal_left_m = Follower(track, ideal[0]).follow(ideal)
    distance = np.empty_like(along_m)
    for car in range(actual.shape[1]):
        places = np.maximum.accumulate(ideal_along_m[:, car])
        is_new = np.diff(places, prepend=-np.inf) > 0
        passed_m = np.interp(along_m[:, car], places[is_new], ideal_left_m[is_new, car], right=np.nan)
        distance[:, car] = np.abs(left_m[:, car] - passed_m)
    distance[clearance <= 0] = track.centre[:, 2:].sum(axis=1).max()
    return distance
