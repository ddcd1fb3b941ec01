"""The errors of the estimates, and the runs in which a plant meets them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from dse.core.arrays import Floats
from dse.evaluators.plant.deviation import sign_patterns

_LEAST_REPLAYS = 64


@dataclass(frozen=True, eq=False)
class EstimateError:
    """The estimate minus the truth lies within `bound` of `bias`."""

    bound: float
    bias: float = 0.0
    recording: Floats | None = None

    @classmethod
    def recorded(cls, residuals: Floats) -> "EstimateError":
        """Bounded by the recording's extremes."""
        low, high = float(residuals.min()), float(residuals.max())
        return cls((high - low) / 2, (high + low) / 2, residuals)

    @property
    def rms(self) -> float:
        """Of the errors in the simulated runs."""
        if self.recording is None:
            return math.hypot(self.bound, self.bias)
        return float(np.sqrt(np.mean(self.recording**2)))


def held_errors(errors: Sequence[EstimateError]) -> Floats:
    """[state, run]: each error at one end of its range."""
    bounds, biases = np.array([[error.bound, error.bias] for error in errors]).T
    return (biases + sign_patterns(len(errors)) * bounds).T


def error_runs(errors: Sequence[EstimateError], steps: int) -> Floats:
    """[step, state, run]. A recording plays one row a step, from evenly spaced rows, so that every row is played.

    The states take those rows in different orders, since states that share a recording do not share their errors.
    """
    held = held_errors(errors)
    lengths = [len(error.recording) for error in errors if error.recording is not None]
    if not lengths:
        return np.broadcast_to(held, (steps, *held.shape))
    repeats = math.ceil(max(_LEAST_REPLAYS, max(lengths) / steps) / held.shape[1])
    runs = np.tile(held, (steps, 1, repeats))
    count = runs.shape[2]
    for state, error in enumerate(errors):
        if error.recording is not None:
            first_rows = np.random.default_rng(state).permutation(count) * len(error.recording) // count
            runs[:, state] = error.recording.take(np.arange(steps)[:, None] + first_rows, mode="wrap")
    return runs
