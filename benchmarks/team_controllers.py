"""A controller as a team would write it, with a state of its own: in Numba, and in plain Python."""

import math

import numba
import numpy as np


def plain(width, distance, heading, target_speed, state, wheelbase_m):
    steer = np.empty(len(width))
    for car in range(len(steer)):
        bearing = math.atan2(width[car] / 2 - distance[car], 1.0) - heading[car]
        state[car, 0] += 0.5 * (bearing - state[car, 0])
        steer[car] = math.atan(2 * wheelbase_m * math.sin(state[car, 0]))
    return steer, target_speed


compiled = numba.njit(plain)
