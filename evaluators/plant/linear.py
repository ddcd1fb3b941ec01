"""A linear closed loop x' = F x + G e, whose estimates may be late."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from dse.core.arrays import Floats
from dse.evaluators.plant.deviation import deviation_metrics
from dse.evaluators.plant.errors import EstimateError, error_runs, held_errors


@dataclass(frozen=True, eq=False)
class LinearLoop:
    closed_loop: Floats  # F
    error_input: Floats  # G: minus B K where there is a gain, otherwise the identity
    feedback: Floats  # the part of F that passes through the estimates
    initial: Floats
    radius: Floats  # half the width of the initial box
    steps: int

    @classmethod
    def build(
        cls,
        a: Floats,
        b: Floats | None,
        k: Floats | None,
        step_s: float | None,
        initial: Floats,
        radius: Floats,
        steps: int,
    ) -> "LinearLoop":
        """With `step_s`, the matrices are continuous and the input is held over each step."""
        count = len(a)
        if step_s:
            from scipy.linalg import expm

            block = np.hstack([a, b]) if b is not None else a
            held = expm(step_s * np.vstack([block, np.zeros((block.shape[1] - count, block.shape[1]))]))
            a, b = held[:count, :count], held[:count, count:]
        if b is None or k is None:
            return cls(a, np.eye(count), a, initial, radius, steps)
        return cls(a - b @ k, -b @ k, -b @ k, initial, radius, steps)


def evaluate_linear(loop: LinearLoop, errors: Sequence[EstimateError], delays: list[int]) -> dict[str, float]:
    """The diameter is exact: 2 max over steps t and rows of |F^t| r + the sum over s < t of |F^s G| e.

    A bias moves the reachable set without widening it, so it counts only in the deviations.
    """
    spread, gain, step_response, drift = _responses(loop, tuple(delays))
    count = len(errors)
    reach = gain @ [error.bound for error in errors]
    shift = step_response @ [error.bias for error in errors] + drift.ravel()
    if any(error.recording is not None for error in errors):
        gaps = _response_to(loop, error_runs(errors, loop.steps), delays)
    else:
        gaps = (step_response @ held_errors(errors)).reshape(loop.steps + 1, count, -1)
    return {
        "diameter": float(2 * (spread + reach).max()),
        "deviation_bound": float((np.abs(shift) + reach).max()),
        **deviation_metrics(gaps + drift),
    }


def _response_to(loop: LinearLoop, errors: Floats, delays: list[int]) -> Floats:
    """[step, state, run] from rest, for errors [step, state, run] that vary in time."""
    rows = np.arange(len(delays))
    late = np.array(delays)
    direct = loop.closed_loop - loop.feedback
    states = np.zeros((loop.steps + 1, *errors.shape[1:]))
    for step in range(loop.steps):
        seen = states[(step - late).clip(min=0), rows]
        states[step + 1] = direct @ states[step] + loop.feedback @ seen + loop.error_input @ errors[step]
    return states


@lru_cache(maxsize=256)
def _responses(loop: LinearLoop, delays: tuple[int, ...]) -> tuple[Floats, Floats, Floats, Floats]:
    """By step and state: the spread of the initial box, the summed magnitude of the response to each error, the
    response to each constant error, and how far lateness alone moves the trajectory."""
    count = len(delays)
    steps = loop.steps
    late, ideal = _powers(loop, delays, held=True), _powers(loop, (0,) * count, held=True)
    impulses = np.concatenate(
        [np.zeros((1, count, count)), _powers(loop, delays, held=False)[:steps] @ loop.error_input]
    )
    return (
        (np.abs(late) @ loop.radius).ravel(),
        np.abs(impulses).cumsum(axis=0).reshape(-1, count),
        impulses.cumsum(axis=0).reshape(-1, count),
        ((late - ideal) @ loop.initial)[..., None],
    )


def _powers(loop: LinearLoop, delays: tuple[int, ...], held: bool) -> Floats:
    """The transition matrices for steps 0 onwards; F^t without delays. Before step 0 the state was what it is at
    step 0 if `held`, and zero otherwise."""
    rows = np.arange(len(delays))
    late = np.array(delays)
    direct = loop.closed_loop - loop.feedback
    powers = np.empty((loop.steps + 1, len(delays), len(delays)))
    powers[0] = np.eye(len(delays))
    for step in range(loop.steps):
        seen = powers[(step - late).clip(min=0), rows]
        if not held:
            seen[step < late] = 0
        powers[step + 1] = direct @ powers[step] + loop.feedback @ seen
    return powers
