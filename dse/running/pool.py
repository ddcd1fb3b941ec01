"""Evaluations outside the search: finalists on fresh seeds, and the designs of heuristics and races."""

from collections.abc import Iterable, Mapping, Sequence

from dse.core.observation import Observation, Proposal, Purpose
from dse.core.parameters import Design
from dse.core.space import DesignKey, design_key
from dse.core.trial import Trial
from dse.running.driver import Driver


class NotEvaluated(LookupError):
    pass


class Pool:
    """The trials of one purpose, by design. Each design is proposed once."""

    def __init__(self, driver: Driver, purpose: Purpose, also: Iterable[Trial] = ()) -> None:
        """`also` holds trials on the same seeds that served another purpose."""
        self._driver = driver
        self._purpose = purpose
        self._proposals = {design_key(proposal.design): proposal for proposal in driver.proposals(purpose)}
        self._next = max((proposal.number for proposal in self._proposals.values()), default=-1) + 1
        self.trials = {design_key(trial.design): trial for trial in (*driver.trials(purpose), *also)}

    def look_up(self, designs: Sequence[Design]) -> list[Trial]:
        """For a heuristic to steer by, so an unproven design counts as it would with its proof."""
        objectives = self._driver.study.objectives
        try:
            return [self.trials[design_key(design)].assuming_proof(objectives) for design in designs]
        except KeyError:
            raise NotEvaluated from None

    def evaluate(self, designs: Sequence[Design]) -> list[Trial]:
        missing = dict.fromkeys(key for key in map(design_key, designs) if key not in self.trials)
        self._driver.evaluate(self._purpose, list(map(self._proposal, missing)), self._add)
        return self.look_up(designs)

    def evaluate_on(self, seeds: Mapping[DesignKey, Sequence[int]]) -> None:
        """Each design on those of its seeds that it has not been evaluated on."""
        proposals = [self._proposal(key)._replace(seeds=own) for key, own in seeds.items()]
        unfinished = [proposal for proposal in proposals if not proposal.latest.keys() >= set(proposal.seeds)]
        self._driver.evaluate(self._purpose, unfinished, self._add)

    def observations(self, design: Design) -> dict[int, Observation]:
        """By seed."""
        return self._proposals[design_key(design)].latest

    def _proposal(self, key: DesignKey) -> Proposal:
        if key not in self._proposals:
            design = self._driver.experiment.space.design_of(key)
            self._proposals[key] = self._driver.store.propose(self._purpose, self._next, design, "")
            self._next += 1
        return self._proposals[key]

    def _add(self, trial: Trial) -> None:
        self.trials[design_key(trial.design)] = trial
