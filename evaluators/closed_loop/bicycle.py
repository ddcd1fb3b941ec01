"""The kinematic bicycle with F1TENTH Gym's actuators. A state is (x, y, steering angle, speed, yaw)."""

import math

import numpy as np
from numba import njit

from dse.arrays import Floats
from dse.evaluators.closed_loop.scenario import STEP_S, Vehicle

STEER_DELAY_STEPS = 2
_STEER_DEADBAND_RAD = 1e-4


class Bicycles:
    """Cars that start at rest and do not see each other."""

    def __init__(self, vehicle: Vehicle, poses: Floats) -> None:
        self.states = np.zeros((len(poses), 5))
        self.states[:, [0, 1, 4]] = poses
        self._queue = np.zeros((len(poses), STEER_DELAY_STEPS))
        v = vehicle
        self._limits = np.array(
            [v.wheelbase_m, v.max_steer_rad, v.steer_rate_rad_s, v.max_accel_m_s2, v.power_limit_speed_m_s,
             v.min_speed_m_s, v.max_speed_m_s]
        )  # fmt: skip

    def step(self, steer: Floats, speed: float) -> None:
        _step(self.states, self._queue, steer, speed, self._limits)


@njit(cache=True)
def _step(states: Floats, queue: Floats, steer: Floats, speed: float, limits: Floats) -> None:
    _, _, steer_rate, max_accel, _, min_speed, max_speed = limits
    for car in range(len(states)):
        x, y, delta, v, yaw = states[car]
        gap = queue[car, 0] - delta
        for i in range(STEER_DELAY_STEPS - 1):
            queue[car, i] = queue[car, i + 1]
        queue[car, STEER_DELAY_STEPS - 1] = steer[car]
        # The servo moves at its full rate or not at all; speed has a proportional controller.
        rate = math.copysign(steer_rate, gap) if abs(gap) > _STEER_DEADBAND_RAD else 0.0
        accel = (10.0 if v > 0 else 2.0) * max_accel / (max_speed if speed > v else -min_speed) * (speed - v)

        h = STEP_S  # classical Runge-Kutta
        a = _slope(delta, v, yaw, rate, accel, limits)
        b = _slope(delta + h * (a[2] / 2), v + h * (a[3] / 2), yaw + h * (a[4] / 2), rate, accel, limits)
        c = _slope(delta + h * (b[2] / 2), v + h * (b[3] / 2), yaw + h * (b[4] / 2), rate, accel, limits)
        d = _slope(delta + h * c[2], v + h * c[3], yaw + h * c[4], rate, accel, limits)
        for i, value in enumerate((x, y, delta, v, yaw)):
            states[car, i] = value + h * (1 / 6) * (a[i] + 2 * b[i] + 2 * c[i] + d[i])
        states[car, 4] %= 2 * math.pi


@njit(cache=True)
def _slope(
    delta: float, v: float, yaw: float, rate: float, accel: float, limits: Floats
) -> tuple[float, float, float, float, float]:
    wheelbase, max_steer, _, max_accel, power_limit_speed, min_speed, max_speed = limits
    if abs(delta) >= max_steer and delta * rate >= 0:
        rate = 0.0
    if (v <= min_speed and accel <= 0) or (v >= max_speed and accel >= 0):
        accel = 0.0
    accel = min(max(accel, -max_accel), max_accel * power_limit_speed / max(v, power_limit_speed))
    return v * math.cos(yaw), v * math.sin(yaw), rate, accel, v / wheelbase * math.tan(delta)
