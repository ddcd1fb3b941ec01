"""Whether a heuristic is as good as the best designs known, worse, or neither as far as the seeds can tell.

Each of its designs sets a budget in the other objectives. It is as good if at every budget its best design is shown
to be within the tolerance of every other. It is worse if at some budget one design is shown to beat all of its own,
by an estimated gap beyond the tolerance. Only the second could come about by trying many, so only it shares its 5%.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from dse.analysis.ranking import Ranking
from dse.analysis.replication import ONE_SIDED
from dse.core.arrays import Ints, Mask
from dse.core.intervals import Estimate
from dse.core.magnitudes import tamed
from dse.core.trial import Trial

MOST_BUDGETS = 60
_MOST_OPEN = 12  # at one budget


@dataclass(frozen=True)
class Duel:
    """A heuristic's best design within one of its budgets, against another design within it."""

    own: Trial
    rival: Trial
    gap: float
    """In the primary objective. Positive where the rival is better."""

    half_width: float
    """For all of the heuristic's duels at once. Infinite where the noise is unknown."""

    single_half_width: float
    """For this one alone."""

    allowance: float
    """The tolerance, in the objective's unit."""

    @property
    def estimate(self) -> Estimate:
        return Estimate(self.gap, self.half_width if np.isfinite(self.half_width) else None)

    @property
    def excess(self) -> float:
        """By how much the gap may exceed the tolerance."""
        return self.gap + self.single_half_width - self.allowance


@dataclass(frozen=True)
class Verdict:
    verdict: Literal["as good", "worse", "undecided"]
    duel: Duel | None = None
    """The one that shows it to be worse, or else the one with the largest gap."""

    missing: int = 0
    """How many of its designs have not been evaluated."""

    open: list[Duel] = field(default_factory=list)
    """If it is undecided: the duels that more seeds could settle."""

    unproven: int = 0
    """How many of its designs are."""


def judge_heuristic(ranking: Ranking, own: Sequence[Trial], missing: int, tolerance: float) -> Verdict:
    """`own` holds those of its designs that have been evaluated, eligible or not."""
    unproven = sum(trial.state == "unproven" for trial in own)
    if unproven:  # any of which may be its best
        return Verdict("undecided", missing=missing, unproven=unproven)
    rows = np.array([ranking.rows[trial.number] for trial in own if trial.state == "ok"], int)
    if not len(rows):
        return Verdict("worse" if ranking.trials and not missing else "undecided", missing=missing)
    arena = _Arena(ranking, rows, tolerance)
    duels = arena.closest_duels()
    largest = max(duels, key=lambda duel: duel.gap, default=None)
    has_budgets = len(ranking.aims.objectives) > 1
    if has_budgets or not missing:  # with one objective, a missing design may be its best
        for duel in sorted(duels, key=lambda duel: duel.half_width - duel.gap):
            if duel.gap > max(duel.half_width, duel.allowance) and arena.beats_all(duel):
                return Verdict("worse", duel, missing)
    undecided = [duel for duel in duels if duel.excess > 0]
    if undecided or (missing and has_budgets):  # a missing design sets a budget of its own
        return Verdict("undecided", largest, missing, undecided)
    return Verdict("as good", largest, missing)


class _Arena:
    def __init__(self, ranking: Ranking, own_rows: Ints, tolerance: float) -> None:
        aims = ranking.aims
        points = tamed(ranking.points)
        self._trials = ranking.trials
        self._rows = ranking.rows
        self._leads = ranking.leads
        self._own_rows = own_rows
        self._replication = ranking.replication(aims.primary)
        self._figures = points[:, aims.primary_column]
        self._allowances = np.maximum(tolerance * np.abs(self._figures), aims.metrics[aims.primary].resolution or 0)

        prices = np.delete(points, aims.primary_column, axis=1)
        budgets = np.unique(prices[own_rows], axis=0) if prices.shape[1] else prices[:1]
        self._within: dict[int, Mask] = {}
        """By the row of a design that it would build: all the designs within the budgets at which it would."""

        for budget in budgets[:: len(budgets) // MOST_BUDGETS + 1]:
            affordable = (prices <= budget).all(axis=1)
            own = own_rows[affordable[own_rows]]
            best = int(own[self._figures[own].argmin()])
            self._within[best] = affordable | self._within.get(best, False)
        self._is_rival = np.ones(len(points), bool)
        self._is_rival[own_rows] = False
        claims = sum((within & self._is_rival & self._replication.selectable).sum() for within in self._within.values())
        self._level = ONE_SIDED / max(claims, 1)

    def closest_duels(self) -> list[Duel]:
        """At each budget, those against the rivals that are, or may be, furthest ahead."""
        duels = []
        for own, within in self._within.items():
            rivals = np.flatnonzero(within & self._is_rival)
            gaps = self._leads(own)[rivals]
            shared = self._replication.gaps(own, self._level).half_widths[rivals]
            single = self._replication.gaps(own, ONE_SIDED).half_widths[rivals]
            allowances = self._allowances[rivals]
            shown = np.where(self._replication.selectable[rivals], gaps - shared, -np.inf)
            places = {
                *np.argsort(-gaps)[:3].tolist(),
                *np.argsort(-shown)[:3].tolist(),
                *np.argsort(allowances - gaps - single)[:_MOST_OPEN].tolist(),
            }
            for i in sorted(places):
                figures = map(float, (gaps[i], shared[i], single[i], allowances[i]))
                duels.append(Duel(self._trials[own], self._trials[rivals[i]], *figures))
        return duels

    def beats_all(self, duel: Duel) -> bool:
        """Whether the rival is shown to beat each of the heuristic's designs within the budget, since noise may hide
        which of them is best."""
        rival = self._rows[duel.rival.number]
        if not (self._replication.selectable[rival] or self._replication.is_exact):
            return False
        own = self._own_rows[self._within[self._rows[duel.own.number]][self._own_rows]]
        half_widths = self._replication.gaps(rival, self._level).half_widths
        return bool((-self._leads(rival)[own] > half_widths[own]).all())
