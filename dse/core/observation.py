"""Observations, the unit of truth, and the one place where they become trials."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum
from types import MappingProxyType
from typing import NamedTuple

from dse.core.intervals import mean_of
from dse.core.limits import Limit, first_missed, missed_limit
from dse.core.metric import Combine
from dse.core.parameters import Design
from dse.core.trial import Trial
from dse.core.unproven import Unproven, joined_by_name

FULL_FIDELITY = ""
ALL_PROVEN: Mapping[str, Unproven] = MappingProxyType({})


class Purpose(StrEnum):
    """Why a design is evaluated."""

    SEARCH = "search"
    FRESH = "fresh"  # a finalist again, on seeds that the search never saw
    COMPARISON = "comparison"  # a heuristic or a race asked for it
    COMPARISON_FRESH = "comparison fresh"  # only from format 1, which kept a comparison's finalists apart
    SELECTION = "selection"  # each seed's files in other scenarios than the study's, to choose the ones to deploy
    LONGER = "longer"  # again with more samples, for a metric that had too few

    @property
    def on_fresh_seeds(self) -> bool:
        return self in (Purpose.FRESH, Purpose.COMPARISON_FRESH)


class Observation(NamedTuple):
    """One attempt to evaluate a proposal on one seed. A tuple, since a result may hold millions."""

    seed: int | None
    """None for a failure of the design as a whole."""

    known: dict[str, float]
    metrics: dict[str, float]
    """Those that are not known."""

    failure: str = ""
    cause: str = ""
    fidelity: str = FULL_FIDELITY
    id: int = 0
    """Rises in the order stored; 0 before that."""

    last: bool = False
    """Whether the design has no result on any later seed, as in a table where others have more rows."""

    unproven: Mapping[str, Unproven] = ALL_PROVEN
    """The metrics, known or not, that have no value."""


class Proposal(NamedTuple):
    """A design to be evaluated for one purpose."""

    id: int
    number: int
    """Counts the proposals of one purpose from 0."""

    design: Design
    proposer: str
    latest: dict[int, Observation]
    """By seed, the attempt that stands."""

    seeds: Sequence[int] = ()
    """Those on which it is to be evaluated, if not the ones that its purpose has."""

    def take(self, observation: Observation, seeds: Sequence[int]) -> None:
        """Let an attempt supersede the one before it."""
        if observation.seed is None:
            self.latest.update(dict.fromkeys(seeds, observation))
        else:
            self.latest[observation.seed] = observation


class Breach(NamedTuple):
    metric: str
    reason: str


@dataclass(frozen=True)
class Judge:
    """Turns the observations on a set of seeds into a trial."""

    seeds: Sequence[int]
    objectives: Sequence[str]
    limits: Mapping[str, Limit]
    fatal: Sequence[str] = ()
    """Metrics that must never be above 0."""

    worst_of: Mapping[str, Combine] = field(default_factory=dict)
    """The metrics that are not averaged."""

    later_seeds: Sequence[int] = ()
    """These follow `seeds`. A trial takes as many as it has observations for."""

    flagged: Sequence[str] = ()
    """Metrics whose number is only a least value where the metric `unproven` is above 0, as 0.2.0 stored `wcet_ms`."""

    @property
    def needed(self) -> list[str]:
        """The metrics that must not be unproven."""
        return [*self.limits, *self.fatal, *self.objectives]

    def trial(self, proposal: Proposal) -> Trial | None:
        """None while a seed has no observation."""
        _, number, design, _, latest, _ = proposal
        observations = self._in_order(latest)
        if not observations:
            return None
        known = observations[0].known
        replicates = []
        refusals = []
        for observation in observations:
            if observation.failure:
                return Trial(number, design, "failed", dict(known), reason=observation.failure, cause=observation.cause)
            replicates.append(observation.metrics)
            if observation.unproven or self.flagged:
                refusals.append(self.unproven_in(observation))

        metrics = known | _combined(replicates, self.worst_of)
        unproven = joined_by_name(refusals) if refusals else {}
        trial = Trial(number, design, "ok", metrics, replicates, unproven=unproven)
        if self.limits or self.fatal:
            for values in (known, *replicates):
                if breach := self.breach(values, unproven):
                    return replace(trial, state="infeasible", reason=breach.reason, cause=breach.metric)
        if missing := self.first_missing(metrics, unproven):
            reason = f"metric {missing!r} is missing; the evaluation gave {', '.join(metrics) or 'none'}"
            return Trial(number, design, "failed", dict(known), reason=reason, cause=f"{missing} is missing")
        return self._require_proof(trial) if unproven else trial

    def with_others(self, trial: Trial, others: list[dict[str, float]], unproven: Mapping[str, Unproven]) -> Trial:
        """The trial, given the design's metrics on further seeds and what is `unproven` there. These leave its means
        alone, but a breach on any seed rules it out, and a worst case is the worst on any."""
        if not others or trial.state == "failed":
            return trial
        unproven = joined_by_name([trial.unproven, unproven])
        metrics = {name: value for name, value in trial.metrics.items() if name not in unproven or name in self.flagged}
        trial = replace(trial, other_replicates=others, unproven=unproven)
        worst = {
            name: worst_of(trial.every_sample(name), how) for name, how in self.worst_of.items() if name in metrics
        }
        trial = replace(trial, metrics=metrics | worst)
        if trial.state == "infeasible":
            return trial
        for values in others:
            if breach := self.breach(values, unproven):
                return replace(trial, state="infeasible", reason=breach.reason, cause=breach.metric)
        return self._require_proof(trial)

    def breach(self, metrics: Mapping[str, float], unproven: Mapping[str, Unproven] = ALL_PROVEN) -> Breach | None:
        """The one rule of eligibility: what, if anything, in one seed's metrics rules a design out."""
        if breach := self.missed(metrics, unproven):
            return breach
        for name in self.fatal:
            if metrics.get(name, 0) > 0:
                return Breach(name, f"{name} is {metrics[name]:.6g}; any at all rules a design out")
        return None

    def missed(self, metrics: Mapping[str, float], unproven: Mapping[str, Unproven]) -> Breach | None:
        """The first of the study's limits that is broken."""
        if name := first_missed(self.limits, metrics):
            return Breach(name, missed_limit(self.limits, metrics))
        for name, each in unproven.items():
            if name in self.limits and self.limits[name].rules_out(each):
                return Breach(name, f"{name} is at least {each.at_least:.6g}; the limit is {self.limits[name]}")
        return None

    def first_missing(self, metrics: Mapping[str, float], unproven: Mapping[str, Unproven]) -> str | None:
        for name in (*self.objectives, *self.limits):
            if name not in metrics and name not in unproven:
                return name
        return None

    def unproven_in(self, observation: Observation) -> Mapping[str, Unproven]:
        metrics = observation.metrics
        if not self.flagged or metrics.get("unproven", 0) <= 0:
            return observation.unproven
        reason = "the number stored for it is only the largest that was seen; run the study again for a bound"
        return {**observation.unproven, **{n: Unproven(reason, metrics[n]) for n in self.flagged if n in metrics}}

    def _require_proof(self, trial: Trial) -> Trial:
        """Of a trial that breaks no limit."""
        for name in self.needed:
            if name in trial.unproven:
                reason = f"{name} has no value: {trial.unproven[name].reason}"
                return replace(trial, state="unproven", reason=reason, cause=name)
        return trial

    def _in_order(self, latest: Mapping[int, Observation]) -> list[Observation]:
        """Empty while one of `seeds` has none."""
        observations = []
        for seed in self.seeds:
            if seed not in latest:
                return []
            observations.append(latest[seed])
            if latest[seed].last:
                return observations
        for seed in self.later_seeds:
            if seed not in latest:
                break
            observations.append(latest[seed])
        return observations


def worst_of(values: Sequence[float], how: Combine) -> float:
    return max(values) if how == "max" else min(values)


def _combined(replicates: Sequence[dict[str, float]], worst: Mapping[str, Combine]) -> dict[str, float]:
    """Of the metrics that every replicate has."""
    if len(replicates) == 1:
        return replicates[0]
    combined = {}
    for name in replicates[0]:
        values = [replicate[name] for replicate in replicates if name in replicate]
        if len(values) < len(replicates):
            continue
        if name in worst:
            combined[name] = worst_of(values, worst[name])
        elif min(values) == max(values):
            combined[name] = values[0]
        else:
            combined[name] = mean_of(values)
    return combined
