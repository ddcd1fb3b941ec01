"""The shipped controllers. As a user's does, each takes what it names, and gives each car's steering and speed."""

import math

import numpy as np

from dse.core.arrays import Floats
from dse.core.jit import njit

_STANLEY_SOFTENING_M_S = 0.1  # keeps the gain finite at rest
_GAP_SECTORS = 72
_GAP_MARGIN_M = 0.25  # beside the car's body


@njit(cache=True)
def pure_pursuit(
    width: Floats, distance: Floats, heading: Floats, target_speed: Floats, lookahead_m: float, wheelbase_m: float
) -> tuple[Floats, Floats]:
    """The goal lies in the middle of the track, one look-ahead further along it, or as far along as the car is off it
    if that is more. The car so approaches at 45 degrees at most: side on to a corridor, a scan cannot tell forwards
    from backwards. At bearing a the curvature is 2 sin(a) / look-ahead."""
    steer = np.empty(len(width))
    for car in range(len(steer)):
        to_middle = width[car] / 2 - distance[car]
        bearing = math.atan2(to_middle, max(lookahead_m, abs(to_middle))) - heading[car]
        steer[car] = math.atan(2 * wheelbase_m * math.sin(bearing) / lookahead_m)
    return steer, target_speed


@njit(cache=True)
def stanley(
    width: Floats,
    distance: Floats,
    heading: Floats,
    speed: Floats,
    target_speed: Floats,
    lookahead_m: float,
    wheelbase_m: float,
) -> tuple[Floats, Floats]:
    """Hoffmann et al.: the heading's error, plus atan(k e / v) for the front axle's distance e from the middle. The
    gain k closes that distance over one look-ahead at the target speed. The approach is at 45 degrees at most."""
    steer = np.empty(len(width))
    for car in range(len(steer)):
        to_middle = width[car] / 2 - distance[car] - wheelbase_m / 2 * math.sin(heading[car])
        gain = target_speed[car] / lookahead_m
        slope = gain * to_middle / (abs(speed[car]) + _STANLEY_SOFTENING_M_S)
        steer[car] = math.atan(min(max(slope, -1.0), 1.0)) - heading[car]
    return steer, target_speed


@njit(cache=True)
def follow_the_gap(
    scans: Floats,
    angles: Floats,
    heading: Floats,
    target_speed: Floats,
    lookahead_m: float,
    wheelbase_m: float,
    car_width_m: float,
) -> tuple[Floats, Floats]:
    """Steers for the deepest gap that the car fits through. Each obstacle is widened by the car's body, and a
    direction counts by how far it leads along the track. Only that direction is estimated, by the heading."""
    steer = np.empty(len(scans))
    sectors = min(_GAP_SECTORS, len(angles))
    edges = np.arange(sectors + 1) * len(angles) // sectors
    bearings = (angles[edges[:-1]] + angles[edges[1:] - 1]) / 2
    sector_rad = bearings[1] - bearings[0]
    nearest, free = np.empty(sectors), np.empty(sectors)
    for car in range(len(steer)):
        for sector in range(sectors):
            nearest[sector] = scans[car, edges[sector] : edges[sector + 1]].min()
        free[:] = 4 * lookahead_m
        for sector in range(sectors):
            hidden_rad = math.atan2(car_width_m / 2 + _GAP_MARGIN_M, nearest[sector])
            hidden = int(hidden_rad / sector_rad + 0.5)
            for other in range(max(sector - hidden, 0), min(sector + hidden + 1, sectors)):
                free[other] = min(free[other], nearest[sector])
        weighted = total = 0.0
        for sector in range(sectors):
            gained_m = max(free[sector] * math.cos(bearings[sector] + heading[car]), 0.0)
            weight = gained_m**8  # nearly the best direction alone, but without jumps between sectors
            weighted += weight * bearings[sector]
            total += weight
        bearing = weighted / total if total else -heading[car]
        steer[car] = math.atan(2 * wheelbase_m * math.sin(bearing) / lookahead_m)
    return steer, target_speed
