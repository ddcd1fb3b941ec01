"""Safety metrics of a run against the ideal one."""

import numpy as np

from dse.arrays import Floats
from dse.evaluators.closed_loop.scenario import STEP_S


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


def safety_metrics(actual: Floats, ideal: Floats, clearance: Floats, speed_m_s: float) -> dict[str, float]:
    distance = deviations(actual, ideal, clearance, speed_m_s)[1:]
    return {
        "avg_deviation_m": float(distance.mean()),
        "max_deviation_m": float(distance.max(axis=0).mean()),
        "worst_deviation_m": float(distance.max()),
        "min_clearance_m": float(clearance[-1].min()),
        "collisions": float((clearance[-1] <= 0).sum()),
    }
