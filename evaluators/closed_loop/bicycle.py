"""F1TENTH Gym's two vehicle models and its actuators (the CommonRoad kinematic and dynamic single-track models).

A state is (x, y, steering angle, speed, yaw, yaw rate, slip angle); the kinematic model leaves the last two at 0.
"""

import math

import numpy as np

from dse.core.arrays import Floats
from dse.core.jit import njit
from dse.evaluators.closed_loop.scenario import STEP_S, Vehicle

STEER_DELAY_STEPS = 2
_STEER_DEADBAND_RAD = 1e-4
_GRAVITY = 9.81
_ROLLING_M_S = 0.5  # below this the tyre model is singular, and the dynamic model rolls without slip

Slope = tuple[float, float, float, float, float, float, float]


class Bicycles:
    """Cars that start at rest and do not see each other."""

    def __init__(self, vehicle: Vehicle, poses: Floats) -> None:
        self.states = np.zeros((len(poses), 7))
        self.states[:, [0, 1, 4]] = poses
        self._queue = np.zeros((len(poses), STEER_DELAY_STEPS))
        v = vehicle
        self._limits = np.array(
            [v.max_steer_rad, v.steer_rate_rad_s, v.max_accel_m_s2, v.power_limit_speed_m_s, v.min_speed_m_s,
             v.max_speed_m_s]
        )  # fmt: skip
        self._body = np.array(
            [v.model == "dynamic", v.front_axle_m, v.rear_axle_m, v.friction, v.front_stiffness, v.rear_stiffness,
             v.mass_height_m, v.mass_kg / v.inertia_kg_m2]
        )  # fmt: skip

    def step(self, steer: Floats, speeds: Floats) -> None:
        _step(self.states, self._queue, steer, speeds, self._limits, self._body)


@njit(cache=True)
def _step(states: Floats, queue: Floats, steer: Floats, speeds: Floats, limits: Floats, body: Floats) -> None:
    _, steer_rate, max_accel, _, min_speed, max_speed = limits
    for car in range(len(states)):
        state = states[car]
        gap = queue[car, 0] - state[2]
        v, speed = state[3], speeds[car]
        for i in range(STEER_DELAY_STEPS - 1):
            queue[car, i] = queue[car, i + 1]
        queue[car, STEER_DELAY_STEPS - 1] = steer[car]
        # The servo moves at its full rate or not at all; speed has a proportional controller.
        rate = math.copysign(steer_rate, gap) if abs(gap) > _STEER_DEADBAND_RAD else 0.0
        accel = (10.0 if v > 0 else 2.0) * max_accel / (max_speed if speed > v else -min_speed) * (speed - v)

        a = _slope(state, (0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0), 0.0, rate, accel, limits, body)  # classical Runge-Kutta
        b = _slope(state, a, STEP_S / 2, rate, accel, limits, body)
        c = _slope(state, b, STEP_S / 2, rate, accel, limits, body)
        d = _slope(state, c, STEP_S, rate, accel, limits, body)
        for i in range(7):
            state[i] += STEP_S * (1 / 6) * (a[i] + 2 * b[i] + 2 * c[i] + d[i])
        state[4] %= 2 * math.pi


@njit(cache=True)
def _slope(state: Floats, along: Slope, h: float, rate: float, accel: float, limits: Floats, body: Floats) -> Slope:
    """The rates of change at `state` + `h` times `along`."""
    delta, v, yaw = state[2] + h * along[2], state[3] + h * along[3], state[4] + h * along[4]
    turning, slip = state[5] + h * along[5], state[6] + h * along[6]
    max_steer, _, max_accel, power_limit_speed, min_speed, max_speed = limits
    dynamic, front, rear, friction, front_stiffness, rear_stiffness, height, mass_per_inertia = body
    if abs(delta) >= max_steer and delta * rate >= 0:
        rate = 0.0
    if (v <= min_speed and accel <= 0) or (v >= max_speed and accel >= 0):
        accel = 0.0
    accel = min(max(accel, -max_accel), max_accel * power_limit_speed / max(v, power_limit_speed))
    wheelbase = front + rear
    tan = math.tan(delta)
    if not dynamic:
        return v * math.cos(yaw), v * math.sin(yaw), rate, accel, v / wheelbase * tan, 0.0, 0.0
    if v < _ROLLING_M_S:
        lean = tan * rear / wheelbase
        tan_rate = rate * (1 + tan * tan)
        slip_rate = tan_rate * rear / wheelbase / (1 + lean * lean)
        course = math.atan(lean)
        spin = ((accel * tan + v * tan_rate) * math.cos(slip) - v * math.sin(slip) * tan * slip_rate) / wheelbase
        turning, slip = v * math.cos(course) * tan / wheelbase, course
    else:  # each axle's side force for unit mass: its load times its slip angle
        grip = friction / wheelbase
        fore = grip * front_stiffness * (_GRAVITY * rear - accel * height) * (delta - slip - front * turning / v)
        aft = grip * rear_stiffness * (_GRAVITY * front + accel * height) * (rear * turning / v - slip)
        spin = mass_per_inertia * (front * fore - rear * aft)
        slip_rate = (fore + aft) / v - turning
    return v * math.cos(yaw + slip), v * math.sin(yaw + slip), rate, accel, turning, spin, slip_rate
