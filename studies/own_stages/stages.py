"""Calibrate two sensors with polynomials. The 25 designs need only 10 fits for each seed."""

from typing import Any

import numpy as np

import dse

CURVES = {"speed": 4.0, "angle": 2.0}  # each sensor reads sin(k x)


@dse.Stage
def fit(sensor: str, degree: int, noise: float, seed: int) -> dict[str, Any]:
    x = np.linspace(0, 2, 60)
    truth = np.sin(CURVES[sensor] * x)
    readings = truth + np.random.default_rng([seed, int(CURVES[sensor])]).normal(0, noise, len(x))
    return {"residuals": np.polyval(np.polyfit(x, readings, degree), x) - truth}


@dse.Stage
def combine(speed: Any, angle: Any) -> dict[str, float]:
    return {"error": float(np.sqrt(np.mean((speed + 0.5 * angle) ** 2)))}


def build(noise: float) -> dse.Problem:
    def stages(design: dict[str, Any], seed: int) -> Any:
        # Calling a stage runs nothing. The call stands in for its result.
        return combine(*(fit(sensor, design[sensor], noise, seed)["residuals"] for sensor in CURVES))

    return dse.Problem(
        stages,
        parameters={sensor: [1, 3, 5, 7, 9] for sensor in CURVES},
        known=lambda design: {"coefficients": sum(int(degree) + 1 for degree in design.values())},
        metrics=[dse.Metric("coefficients"), dse.Metric("error", basis="simulated")],
    )
