"""Evaluate again what has failed or is outdated. Each new attempt supersedes the one before, which stays on file."""

from collections.abc import Callable
from itertools import takewhile

from dse.core.observation import Judge, Observation, Proposal, Purpose
from dse.running.driver import Driver


def retry_failed(driver: Driver) -> None:
    """Of the search's trials, only those within its budget. A seed that gave its metrics is not repeated."""

    def has_failed(purpose: Purpose, judge: Judge, proposal: Proposal, observation: Observation) -> bool:
        if purpose is Purpose.SEARCH and proposal.number >= driver.study.search.budget:
            return False
        if observation.failure:
            return True
        trial = judge.trial(proposal)
        incomplete = judge.first_missing(observation.known | observation.metrics, observation.unproven)
        return bool(trial and trial.state == "failed" and incomplete)

    _repeat(driver, "Failed designs again", has_failed)


def renew_outdated(driver: Driver) -> None:
    if last := driver.store.record().outdated_up_to:
        _repeat(driver, "Earlier designs again", lambda *given: given[-1].id <= last)


def _repeat(driver: Driver, phase: str, is_void: Callable[[Purpose, Judge, Proposal, Observation], bool]) -> None:
    driver.begin(phase)
    for purpose in Purpose:
        judge = driver.study.judge(purpose)
        again = []
        for proposal in driver.proposals(purpose):
            later = takewhile(proposal.latest.__contains__, judge.later_seeds)
            seeds = [*judge.seeds, *later] if judge.seeds else list(proposal.latest)
            observed = [seed for seed in seeds if seed in proposal.latest]
            void = {seed for seed in observed if is_void(purpose, judge, proposal, proposal.latest[seed])}
            if void:
                standing = {seed: each for seed, each in proposal.latest.items() if seed not in void}
                again.append(proposal._replace(latest=standing, seeds=seeds))
        driver.evaluate(purpose, again, lambda _: None)
