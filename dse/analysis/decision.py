"""Which design to build, and how it stands against the limits and the heuristics."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from dse.analysis.certainty import Certainty, Contest
from dse.analysis.findings import Findings
from dse.analysis.front import costs, pareto_front
from dse.analysis.ranking import Ranking
from dse.core.errors import InputError, suggest
from dse.core.intervals import Estimate
from dse.core.limits import Limit
from dse.core.magnitudes import bounded
from dse.core.trial import Trial
from dse.study.definition import Pick


@dataclass(frozen=True)
class Margin:
    metric: str
    limit: Limit
    worst: float
    """The replicate that comes nearest."""

    bound: float
    """The one that it comes near."""

    @property
    def left(self) -> float:
        """In the metric's unit."""
        return bounded(abs(self.bound - self.worst))


@dataclass(frozen=True)
class Gain:
    """Over a heuristic's best design that costs no more in any other objective."""

    heuristic: str
    incomplete: bool
    """Whether some of its designs have not been evaluated."""

    rival: Trial | None
    gap: Estimate | None = None


class Recommendation:
    """What a rule makes of a result. Designs that miss the rule's limits have no part in it, nor in its scale."""

    def __init__(self, result: Findings, rule: Pick) -> None:
        _require_known("objective", rule.weights, result.objectives)
        _require_known("metric", rule.limits, result.metrics)
        self._result = result
        self._rule = rule
        self.ranking = result.ranking
        if rule.limits:
            self.ranking = Ranking([trial for trial in self.ranking.trials if qualifies(trial, rule)], result.aims)
        self.trial = self.ranking.choice(rule.weights)

    @cached_property
    def certainty(self) -> Certainty:
        """Among the designs tried. One that still awaits its fresh seeds is not decided."""
        if self.trial is None:
            return Certainty(decided=False)
        if not self._result.aims.noisy:
            return Certainty(decided=True)
        certainty = self._contest.certainty()
        if certainty.decided and self._awaiting_seeds:
            return Certainty(False, [self.trial], None, self._awaiting_seeds)
        return certainty

    @property
    def _awaiting_seeds(self) -> list[Trial]:
        if self.trial and self._result.record.study.fresh_seeds and not self.trial.fresh:
            return [self.trial]
        return self.ranking.lagging

    @property
    def decided(self) -> bool:
        return self._result.status == "finished" and self.certainty.decided

    @cached_property
    def more_seeds(self) -> int | None:
        """About how many more seeds the contenders need; None if it is decided, or that cannot be told."""
        if self.trial is None or self.certainty.decided:
            return None
        if self._awaiting_seeds:
            return None
        needed = self._contest.seeds_to_settle()
        return needed and needed - len(self.trial.replicates)

    @cached_property
    def _contest(self) -> Contest:
        assert self.trial
        return Contest(self.ranking, self.trial, self._rule.weights, self._rule.tolerance)


def choose(result: Findings, rule: Pick) -> Trial | None:
    """The best by `rule` among the eligible designs that meet its limits; None if none does."""
    return Recommendation(result, rule).trial


def _require_known(kind: str, names: Iterable[str], known: Collection[str]) -> None:
    for name in names:
        if name not in known:
            raise InputError(f"unknown {kind} {name!r}; {suggest(name, known)}")


def qualifies(trial: Trial, rule: Pick) -> bool:
    """Whether it meets the rule's limits on every seed."""
    return all(
        trial.proves(name) and max(map(limit.excess, trial.every_sample(name))) <= 0
        for name, limit in rule.limits.items()
    )


def margins(trial: Trial, limits: Sequence[tuple[str, Limit]]) -> list[Margin]:
    """The least over all its seeds and both bounds."""
    found = []
    for name, limit in limits:
        samples = trial.every_sample(name)
        sides = []
        if limit.min is not None:
            sides.append(Margin(name, limit, min(samples), limit.min))
        if limit.max is not None:
            sides.append(Margin(name, limit, max(samples), limit.max))
        found.append(min(sides, key=lambda margin: margin.left))
    return found


def gains(result: Findings, trial: Trial) -> list[Gain]:
    """Positive where `trial` is better in the primary objective."""
    found = []
    for name, plan in result.record.heuristics.items():
        tried = result.trials_of(plan.designs)
        incomplete = len(tried) < len(plan.designs)
        if rival := _best_at_no_more_cost(tried, trial, result.objectives, result.aims.primary):
            found.append(Gain(name, incomplete, rival, result.ranking.advantage(rival, trial)))
        else:
            found.append(Gain(name, incomplete, None))
    return found


def _best_at_no_more_cost(
    trials: Sequence[Trial], own: Trial, objectives: Mapping[str, str], primary: str
) -> Trial | None:
    """The best in `primary` among the feasible trials that are no worse than `own` in any other objective."""
    feasible = [trial for trial in trials if trial.state == "ok"]
    others = [column for column, name in enumerate(objectives) if name != primary]
    no_worse = costs(feasible, objectives) <= costs([own], objectives)
    affordable = [feasible[row] for row in np.flatnonzero(no_worse[:, others].all(axis=1))]
    best = pareto_front(affordable, {primary: objectives[primary]})
    return best[0] if best else None
