"""What a result's observations come to. Every command and page shows this one computation."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from itertools import chain, zip_longest
from math import isfinite
from pathlib import Path
from typing import Any

from dse.analysis.indicators import RecentGain, recent_gain
from dse.analysis.ranking import Aims, Ranking
from dse.analysis.replication import Replication
from dse.analysis.uncertainty import front_probabilities
from dse.analysis.verdicts import Verdict, judge_heuristic
from dse.core.errors import InputError
from dse.core.intervals import Estimate, estimate
from dse.core.limits import Limit, violation
from dse.core.metric import Metric
from dse.core.observation import Observation, Proposal, Purpose
from dse.core.ordering import Ordering
from dse.core.parameters import Design
from dse.core.space import DesignKey, design_key
from dse.core.superseding import with_longer
from dse.core.trial import Trial
from dse.core.unproven import floors_of, joined_by_name
from dse.store.damage import Damaged
from dse.store.folder import read_store
from dse.store.record import LogEntry, Record
from dse.store.store import Store

_NEAREST = 5
_MOST_LENDERS = 2000  # designs that are no finalists, and lend them their variances

Longer = dict[DesignKey, dict[int, Observation]]


@dataclass(frozen=True, repr=False)
class Findings:
    folder: Path
    record: Record

    searched: list[Trial]
    """The trials as the search saw them, in the order proposed."""

    compared: list[Trial]
    """Likewise the designs that only a heuristic or a race evaluated. They count from a round number beyond those."""

    finalists: dict[DesignKey, Trial]
    """On their fresh seeds."""

    loose_observations: dict[DesignKey, list[Observation]]
    """Those on fresh seeds that are part of no finalist, such as those of an interrupted run."""

    selections: dict[DesignKey, dict[int, Observation]]
    """By seed, how a design's files did in the scenarios that choose among them."""

    longer: Longer
    """By seed, the longer measurements. The trials have taken them in."""

    proposers: dict[str, list[int]]
    """The trials' numbers, by the strategy or other source that proposed them."""

    @cached_property
    def trials(self) -> list[Trial]:
        """The search's, in the order proposed. Finalists have their means from fresh seeds."""
        return self._over_all_seeds(self.searched)

    @cached_property
    def heuristic_trials(self) -> list[Trial]:
        """Likewise the designs that only a heuristic or a race evaluated."""
        return self._over_all_seeds(self.compared)

    @cached_property
    def candidates(self) -> list[Trial]:
        """Every evaluated design."""
        return [*self.trials, *self.heuristic_trials]

    def trials_of(self, designs: Iterable[Design]) -> list[Trial]:
        """Of those that have been evaluated."""
        return [self._by_design[key] for key in map(design_key, designs) if key in self._by_design]

    @cached_property
    def _by_design(self) -> dict[DesignKey, Trial]:
        return {design_key(trial.design): trial for trial in self.candidates}

    def _over_all_seeds(self, trials: list[Trial]) -> list[Trial]:
        if not self.finalists and not self.loose_observations:
            return trials
        judge = self.record.study.judge(Purpose.SEARCH)
        merged = []
        for trial in trials:
            key = design_key(trial.design)
            observations = self.loose_observations.get(key, [])
            loose = [observation.metrics for observation in observations]
            unproven = joined_by_name([trial.unproven, *map(judge.unproven_in, observations)])
            if finalist := self.finalists.get(key):
                fresh = replace(finalist, number=trial.number, fresh=True)
                merged.append(judge.with_others(fresh, [*trial.replicates, *loose], unproven))
            else:
                merged.append(judge.with_others(trial, loose, unproven))
        return merged

    @property
    def name(self) -> str:
        return self.record.study.name

    @property
    def log(self) -> list[LogEntry]:
        """Every command that has written to the result."""
        return self.record.log

    @property
    def status(self) -> str:
        """finished, interrupted, failed, or running (which a killed run also leaves)."""
        ending = self.record.last_run.ending
        return ending.state if ending else "running"

    @property
    def objectives(self) -> dict[str, str]:
        return dict(self.record.study.objectives)

    @property
    def limits(self) -> dict[str, Limit]:
        return dict(self.record.study.identity.limits)

    @property
    def known(self) -> list[str]:
        return list(self.record.study.known)

    @cached_property
    def metrics(self) -> dict[str, Metric]:
        """The objectives first."""
        declared = {metric.name: metric for metric in self.record.study.metrics}
        given = (name for trial in self.candidates for name in chain(trial.metrics, trial.unproven))
        names = dict.fromkeys([*self.objectives, *declared, *given])
        return {name: declared.get(name, Metric(name)) for name in names}

    @property
    def parameters(self) -> list[str]:
        return list(self.record.study.identity.parameters)

    @cached_property
    def aims(self) -> Aims:
        study = self.record.study
        declared = {metric.name: metric for metric in study.metrics}
        measured = any(declared[name].is_volatile(study.known) for name in study.objectives)
        noisy = measured or len(study.seeds) > 1 or bool(study.fresh_seeds)
        return Aims(self.objectives, declared, self.known, noisy)

    @cached_property
    def ranking(self) -> Ranking:
        """Of every eligible design."""
        return Ranking(self.candidates, self.aims)

    @property
    def best_known(self) -> list[Trial]:
        """The eligible designs that no other beats, whoever proposed them, best in the first objective first."""
        return self.ranking.front

    @cached_property
    def front(self) -> list[Trial]:
        """The same among the search's own trials."""
        return Ranking(self.trials, self.aims).front if self.compared else self.best_known

    @cached_property
    def verdicts(self) -> dict[str, Verdict]:
        """By heuristic."""
        found = {}
        for name, plan in self.record.heuristics.items():
            own = self.trials_of(plan.designs)
            missing = len(plan.designs) - len(own) + int(plan.capped)
            found[name] = judge_heuristic(self.ranking, own, missing, self.record.study.pick.tolerance)
        return found

    @cached_property
    def front_probabilities(self) -> dict[int, float]:
        """For each feasible finalist, by trial number."""
        return front_probabilities([trial for trial in self.ranking.trials if trial.fresh], self.aims)

    def estimate(self, trial: Trial, name: str, chosen: bool = False) -> Estimate:
        """A metric with its 95% interval, which for a finalist or a `chosen` design allows for its having been singled
        out. A worst case has none."""
        if self.metrics[name].combine != "mean":
            return Estimate(trial.metrics[name], None)
        plain = estimate(trial.samples(name))
        singled_out = trial.fresh or (chosen and not self.finalists)
        if singled_out and plain.half_width and trial.state == "ok":
            half_width = self._joint_half_widths(name)[trial.number]
            if isfinite(half_width):
                return Estimate(plain.mean, max(half_width, plain.half_width))
        return plain

    @cached_property
    def _joint_half_widths(self) -> Callable[[str], dict[int, float]]:
        @cache
        def by_number(name: str) -> dict[int, float]:
            trials = [trial for trial in self.ranking.trials if name in trial.metrics]
            if finalists := [trial for trial in trials if trial.fresh]:
                others = [trial for trial in trials if not trial.fresh]
                trials = finalists + others[:: len(others) // _MOST_LENDERS + 1]
            half_widths = Replication(trials, name, varies=True).half_widths().tolist()
            return {trial.number: half_width for trial, half_width in zip(trials, half_widths, strict=True)}

        return by_number

    @cached_property
    def recent_gain(self) -> RecentGain | None:
        """How much the search still improved the front towards its end."""
        return recent_gain([trial.assuming_proof(self.objectives) for trial in self.searched], self.objectives)

    @property
    def is_exhausted(self) -> bool:
        """Whether every design within the known limits has been tried."""
        return len(self.trials) == self.record.study.admissible

    @property
    def nearest_misses(self) -> list[Trial]:
        """The infeasible designs that come closest to the limits. One pruned by a known limit has number -1."""
        limits = {metric.name: Limit(max=0) for metric in self.record.study.metrics if metric.fatal} | self.limits

        def worst_violation(trial: Trial) -> float:
            replicates = [*trial.replicates, *trial.other_replicates] or [{}]
            return max(
                violation(limits, trial.metrics | floors_of(trial.unproven) | replicate) for replicate in replicates
            )

        infeasible = [trial for trial in self.candidates if trial.state == "infeasible"]
        return sorted(infeasible + self.record.pruned, key=worst_violation)[:_NEAREST]

    @property
    def orderings(self) -> list[Ordering]:
        return list(self.record.orderings)

    def seeds_of(self, trial: Trial) -> list[int]:
        """Those of its `replicates`."""
        study = self.record.study
        if trial.fresh:
            return study.every_fresh_seed[: max(len(trial.replicates), len(study.fresh_seeds))]
        return study.seeds

    def by_seed(self, trial: Trial) -> dict[int, dict[str, float]]:
        """Its metrics on the search's seeds, and then on its fresh ones."""
        replicates = dict(zip(self.seeds_of(trial), trial.replicates, strict=False))
        if trial.fresh:
            return dict(zip(self.record.study.seeds, trial.other_replicates, strict=False)) | replicates
        return replicates

    def evidence(self, trial: Trial) -> list[Any]:
        """What the stages kept besides metrics, such as trajectories: one entry for each seed. A longer measurement's
        items replace those of the same name."""
        number = None
        if trial.fresh:
            purposes = [Purpose.COMPARISON_FRESH, Purpose.FRESH]
        elif self.compared and trial.number >= self.compared[0].number:
            purposes = [Purpose.COMPARISON]
        else:
            purposes = [Purpose.SEARCH]
            number = trial.number
        with read_store(self.folder, briefly=True) as store:
            evidence = store.evidence(trial.design, purposes, self.seeds_of(trial), number)
            if design_key(trial.design) not in self.longer:
                return evidence
            longer = store.evidence(trial.design, [Purpose.LONGER], self.seeds_of(trial), None)
        return [{**(first or {}), **(second or {})} for first, second in zip_longest(evidence, longer)]

    def is_volatile(self, name: str) -> bool:
        """Whether evaluating a design again on the same seed gives another value of this metric."""
        return self.metrics[name].is_volatile(self.known)


def read_findings(folder: Path, store: Store) -> Findings:
    if store.is_empty:
        raise InputError(f"{folder} holds no study yet")
    record = store.record()
    study = record.study
    longer = _longer_observations(store)
    trials = {purpose: _trials(store, purpose, longer) for purpose in Purpose}
    named = set().union(*(trial.design for listed in trials.values() for trial in listed))
    if unknown := named - study.identity.parameters.keys():
        raise Damaged(f"a trial has the unknown parameter {unknown.pop()!r}")
    searched = trials[Purpose.SEARCH]
    compared = _numbered_apart(trials[Purpose.COMPARISON], searched, study.search.budget)
    only_compared = {design_key(trial.design) for trial in compared}
    finalists = {key: t for t in trials[Purpose.COMPARISON_FRESH] if (key := design_key(t.design)) in only_compared}
    finalists |= {design_key(trial.design): trial for trial in trials[Purpose.FRESH]}
    finished = {trial.number for trial in searched}
    proposers = {name: sorted(finished.intersection(numbers)) for name, numbers in store.proposers().items()}
    return Findings(
        folder.absolute(),
        record,
        searched=searched,
        compared=compared,
        finalists=finalists,
        loose_observations=_loose_observations(store, finalists, longer),
        longer=longer,
        selections={design_key(each.design): each.latest for each in store.proposals(Purpose.SELECTION, [])},
        proposers={name: numbers for name, numbers in proposers.items() if numbers},
    )


def _longer_observations(store: Store) -> Longer:
    if not store.record().longer:
        return {}
    study = store.record().study
    proposals = store.proposals(Purpose.LONGER, [*study.seeds, *study.every_fresh_seed])
    return {design_key(proposal.design): proposal.latest for proposal in proposals}


def _proposals(store: Store, purpose: Purpose, seeds: Sequence[int], longer: Longer) -> list[Proposal]:
    judge = store.record().study.judge(purpose)
    return [
        with_longer(judge, each, longer.get(design_key(each.design), {})) for each in store.proposals(purpose, seeds)
    ]


def _trials(store: Store, purpose: Purpose, longer: Longer) -> list[Trial]:
    judge = store.record().study.judge(purpose)
    if not longer:
        return store.trials(purpose, judge)
    return list(filter(None, map(judge.trial, _proposals(store, purpose, judge.seeds, longer))))


def _numbered_apart(compared: list[Trial], searched: list[Trial], budget: int) -> list[Trial]:
    """From a power of ten, so that their numbers stay when the search goes on. One that it has reached since is its."""
    if not compared:
        return []
    taken = {design_key(trial.design) for trial in searched}
    last = max(budget - 1, 999, *(trial.number for trial in searched))
    first = 10 ** len(str(last))
    return [replace(t, number=first + t.number) for t in compared if design_key(t.design) not in taken]


def _loose_observations(
    store: Store, finalists: dict[DesignKey, Trial], longer: Longer
) -> dict[DesignKey, list[Observation]]:
    loose: dict[DesignKey, list[Observation]] = {}
    for purpose in (Purpose.FRESH, Purpose.COMPARISON_FRESH):
        for proposal in _proposals(store, purpose, [], longer):
            key = design_key(proposal.design)
            counted = finalists[key].replicates if key in finalists else []
            if others := [o for o in proposal.latest.values() if not o.failure and o.metrics not in counted]:
                loose.setdefault(key, []).extend(others)
    return loose
