"""How near a set of designs comes to a front."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import moocore
import numpy as np

from dse.analysis.front import costs, nondominated
from dse.arrays import Floats
from dse.trial import Trial

_REFERENCE = 1.1
_MAX_EXACT = 150  # points, beyond which the hypervolume in five or six objectives is approximated
_MIN_WINDOW = 20


class Yardstick:
    """One fixed scale: each objective runs from 0 at the front's best value to 1 at its worst, and the reference
    point is 1.1. Where the front has a single value, the worst feasible one stands in."""

    def __init__(self, trials: Sequence[Trial], objectives: Mapping[str, str]) -> None:
        self._objectives = objectives
        points = costs([trial for trial in trials if trial.state == "ok"], objectives)
        front = points[nondominated(points)]
        self._ideal = front.min(axis=0)
        widths = np.where(np.ptp(front, axis=0) > 0, np.ptp(front, axis=0), np.ptp(points, axis=0))
        self._widths = np.where(widths > 0, widths, 1)
        self._front = (front - self._ideal) / self._widths
        self._members = set(map(tuple, self._front.tolist()))
        self._whole = _hypervolume(self._front)

    def hypervolume(self, trials: Sequence[Trial]) -> float:
        """As a share of the front's."""
        return _hypervolume(self._scaled(trials)) / self._whole

    def igd_plus(self, trials: Sequence[Trial]) -> float | None:
        """The mean distance by which the trials fall short of each point of the front."""
        points = self._scaled(trials)
        return float(moocore.igd_plus(points[nondominated(points)], ref=self._front)) if len(points) else None

    def on_front(self, trials: Sequence[Trial]) -> int:
        return sum(tuple(point) in self._members for point in self._scaled(trials).tolist())

    def _scaled(self, trials: Sequence[Trial]) -> Floats:
        feasible = [trial for trial in trials if trial.state == "ok"]
        scaled: Floats = (costs(feasible, self._objectives) - self._ideal) / self._widths
        return scaled


def _hypervolume(points: Floats) -> float:
    points = points[nondominated(points)]
    points = points[(points < _REFERENCE).all(axis=1)]
    if len(points) == 0 or points.shape[1] == 1:
        return float(_REFERENCE - points.min(initial=_REFERENCE))
    exact = points.shape[1] <= 4 or len(points) <= _MAX_EXACT
    return float((moocore.hypervolume if exact else moocore.hv_approx)(points, ref=_REFERENCE))


@dataclass(frozen=True)
class RecentGain:
    window: int
    share: float
    """Of the front's hypervolume, what the last `window` trials added."""

    designs: int
    """How many of those trials are on the front."""


def recent_gain(trials: Sequence[Trial], objectives: Mapping[str, str]) -> RecentGain | None:
    """Over the last quarter of the trials, and at least 20. None while there are too few to say."""
    window = max(_MIN_WINDOW, len(trials) // 4)
    if len(trials) <= window or not any(trial.state == "ok" for trial in trials):
        return None
    yardstick = Yardstick(trials, objectives)
    return RecentGain(window, max(1 - yardstick.hypervolume(trials[:-window]), 0), yardstick.on_front(trials[-window:]))
