"""The search: ask a strategy for designs, and tell it their trials."""

import heapq
from collections.abc import Sequence
from contextlib import suppress
from random import Random

from dse.core.failures import MetricError
from dse.core.limits import missed_limit, violation
from dse.core.observation import Proposal, Purpose
from dse.core.parameters import Design
from dse.core.space import design_key
from dse.core.trial import Trial
from dse.running.driver import LOOKAHEAD, Driver
from dse.running.planning import find_orderings, search_order
from dse.search.heuristics.ladder import starting_rungs
from dse.search.registry import UNSEEDED, create_strategy
from dse.search.stopping import StopRules
from dse.search.strategy import Context
from dse.study.experiment import Experiment

_PRUNED_SAMPLE = 20_000
_NEAREST = 5


def search(driver: Driver, reused: Sequence[Design]) -> str:
    """Run until the budget is spent, a stop rule fires or the strategy has nothing left, and say which."""
    experiment = driver.experiment
    name = driver.study.strategy
    order: list[str] = []
    if experiment.study.search.seeded and name not in UNSEEDED:
        order = search_order(experiment, find_orderings(driver))
    starts = [*reused, *experiment.starts, *starting_rungs(experiment, order)]
    context = Context(experiment, experiment.study.search.seed, starts, order)
    reason = _Search(driver, context, reused).run()
    driver.store.keep(pruned=[] if context.taken else _nearest_pruned(experiment))
    return reason


class _Search:
    def __init__(self, driver: Driver, context: Context, reused: Sequence[Design]) -> None:
        experiment = driver.experiment
        self._driver = driver
        self._taken = context.taken
        self._budget = experiment.study.search.budget
        self._strategy = create_strategy(driver.study.strategy, context)
        users_starts = experiment.starts[: len(experiment.study.search.start)]
        self._other_proposers = dict.fromkeys(map(design_key, users_starts), "search.start")
        self._other_proposers |= dict.fromkeys(map(design_key, reused), "an earlier result")

        judge = driver.study.judge(Purpose.SEARCH)
        history = []
        unfinished = []
        for proposal in driver.proposals(Purpose.SEARCH):
            self._taken.add(design_key(proposal.design))
            if trial := judge.trial(proposal):
                history.append(trial.assuming_proof(driver.study.objectives))
            else:
                unfinished.append(proposal)
        for trial in history:
            self._strategy.tell(trial)
        self._rules = StopRules(experiment.study, history)
        self._finished = len(history)
        self._waiting = (proposal for proposal in unfinished if proposal.number < self._budget)

    def run(self) -> str:
        admissible = self._driver.experiment.admissible
        total = max(min(self._budget, admissible or self._budget), self._finished)
        self._driver.begin("Designs", total, self._finished)
        lookahead = 0 if self._strategy.adaptive or self._rules.optional else LOOKAHEAD
        self._driver.work(Purpose.SEARCH, self._propose, lookahead, self._tell)
        self._rules.require_a_success()
        if self._finished == admissible:
            return "every design was evaluated"
        if len(self._taken) >= self._budget:
            return "the budget is spent"
        return self._rules.reason() or "no further design was found"

    def _propose(self) -> Proposal | None:
        if proposal := next(self._waiting, None):
            return proposal
        if len(self._taken) >= self._budget or self._rules.reason():
            return None
        design = self._strategy.ask()
        if design is None:
            return None
        number = len(self._taken)
        key = design_key(design)
        self._taken.add(key)
        proposer = self._other_proposers.get(key, self._driver.study.strategy)
        return self._driver.store.propose(Purpose.SEARCH, number, design, proposer)

    def _tell(self, trial: Trial) -> None:
        """A proof may come with more samples, so the lack of one must not turn the search away."""
        trial = trial.assuming_proof(self._driver.study.objectives)
        self._finished += 1
        self._rules.tell(trial)
        self._strategy.tell(trial)


def _nearest_pruned(experiment: Experiment) -> list[Trial]:
    """When the known limits leave no design at all: those that come nearest, of all or of a sample."""
    space = experiment.space
    limits = experiment.study.limits
    rng = Random(0)
    drawn = (space.sample(rng) for _ in range(_PRUNED_SAMPLE))
    trials = []
    designs = experiment.existing if experiment.listable else filter(experiment.exists, drawn)
    for design in designs:
        with suppress(MetricError):
            known = experiment.known(design)
            trials.append(Trial(-1, design, "infeasible", known, reason=missed_limit(limits, known)))
    return heapq.nsmallest(_NEAREST, trials, key=lambda trial: violation(limits, trial.metrics))
