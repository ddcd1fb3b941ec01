"""The closed loop linearised about driving down the middle of a straight track."""

import math
from typing import Any

import numpy as np

from dse.analysis.linearised import jacobian
from dse.core.arrays import Floats
from dse.evaluators.closed_loop.pilot import function_of
from dse.evaluators.closed_loop.scenario import COMPONENTS, Controller, Vehicle


def linearise(vehicle: Vehicle, controller: Controller) -> dict[str, Floats]:
    """Jacobians of the rates of (width, distance, heading): in all, and by way of the estimates. For pure pursuit or
    Stanley.

    The steering servo is taken as instant, since its all-or-nothing law has no derivative.
    """
    speed = controller.speed_m_s
    wheelbase = vehicle.wheelbase_m
    own = function_of(controller)

    def rates(state: Floats, estimate: Floats) -> Floats:
        given: dict[str, Any] = dict(zip(COMPONENTS, estimate[:, None].copy(), strict=True))
        given |= {"speed": np.array([speed]), "target_speed": np.array([speed])}
        given |= {"lookahead_m": controller.lookahead_m, "wheelbase_m": wheelbase}
        steer = own.load()(**{name: given[name] for name in own.arguments})[0][0]
        return np.array([0.0, speed * math.sin(state[2]), speed / wheelbase * math.tan(steer)])

    centred = np.array([2.0, 1.0, 0.0])  # the result is the same at any width
    return {
        "closed_loop": jacobian(lambda state: rates(state, state), centred),
        "feedback": jacobian(lambda estimate: rates(centred, estimate), centred),
    }
