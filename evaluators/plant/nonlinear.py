"""A closed loop of the user's own functions, whose estimates may be late."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from dse.analysis.linearised import jacobian
from dse.core.arrays import Floats
from dse.evaluators.plant.deviation import deviation_metrics
from dse.evaluators.plant.errors import EstimateError, error_runs


@dataclass(frozen=True, eq=False)
class NonlinearLoop:
    dynamics: Callable[[Floats, Any], Any]
    controller: Callable[[Floats], Any]
    step_s: float | None  # None if `dynamics` gives the next state, and not its rate of change
    initial: Floats
    equilibrium: Floats
    steps: int

    def advance(self, state: Floats, estimate: Floats) -> Floats:
        """One step with the input held; by classical Runge-Kutta if the plant is continuous."""
        command = self.controller(estimate.copy())
        h = self.step_s

        def f(x: Floats) -> Floats:
            return np.array(self.dynamics(x, command), float).ravel()

        a = f(state.copy())
        if h is None:
            return a
        b = f(state + h / 2 * a)
        c = f(state + h / 2 * b)
        return state + h / 6 * (a + 2 * b + 2 * c + f(state + h * c))

    @property
    def closed_loop(self) -> Floats:
        return jacobian(lambda state: self.advance(state, state), self.equilibrium)

    @property
    def feedback(self) -> Floats:
        return jacobian(lambda estimate: self.advance(self.equilibrium, estimate), self.equilibrium)

    def trajectory(self, error: Floats, delays: list[int]) -> Floats:
        """[step, state], with the estimates off by `error[state]` throughout, or by `error[step, state]`."""
        errors = np.broadcast_to(error, (self.steps, len(delays)))
        states = np.empty((self.steps + 1, len(delays)))
        columns = np.arange(len(delays))
        late = np.array(delays)
        states[0] = self.initial
        for step in range(self.steps):
            seen = states[np.maximum(step - late, 0), columns]
            states[step + 1] = self.advance(states[step], seen + errors[step])
        if not np.isfinite(states).all():
            raise ArithmeticError(f"the state diverges from step {np.isfinite(states).all(axis=1).argmin()} on")
        return states


def evaluate_nonlinear(loop: NonlinearLoop, errors: Sequence[EstimateError], delays: list[int]) -> dict[str, float]:
    ideal = loop.trajectory(np.zeros(len(errors)), [0] * len(errors))
    runs = [loop.trajectory(run, delays) - ideal for run in np.moveaxis(error_runs(errors, loop.steps), 2, 0)]
    return deviation_metrics(np.stack(runs, axis=-1))
