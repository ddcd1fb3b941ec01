"""Hands proposals to the scheduler, stores their observations and reports progress."""

import secrets
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

from dse.core.digests import value_digest
from dse.core.failures import MetricError
from dse.core.imports import file_of
from dse.core.observation import Judge, Observation, Proposal, Purpose
from dse.core.trial import Trial
from dse.execution.cache import FolderCache
from dse.execution.executor import Executor
from dse.execution.ledger import ChangedDuringRun
from dse.execution.progress import Progress, Watcher, remaining_seconds
from dse.execution.reuse import Reuse
from dse.execution.scheduler import Scheduler
from dse.running.evaluation import Evaluation, failed
from dse.search.registry import choose_strategy
from dse.store.folder import memory_store
from dse.store.store import Store
from dse.study.command import command_paths
from dse.study.description import StudyDescription
from dse.study.experiment import Experiment
from dse.study.files import study_files

LOOKAHEAD = 64  # designs in flight where no result is waited for, so that shared stages are seen early
_IN_FLIGHT = 2  # otherwise, for each worker
_REFRESH_S = 0.1

Finished = Callable[[Trial], None]


class Driver:
    def __init__(self, experiment: Experiment, store: Store, cache: FolderCache, watcher: Watcher | None) -> None:
        """`store` serves until another is attached."""
        study = experiment.study
        ledger = experiment.ledger
        user_code = experiment.user_code
        self.experiment = experiment
        self.study = experiment.description(choose_strategy(experiment, study.search.strategy))
        """Its seeds and limits judge the trials."""

        inputs = value_digest([study.folder / name for name in study.inputs], ledger.files_of)
        timings = [m.name for m in self.study.metrics if m.basis == "measured" and m.is_volatile(self.study.known)]
        self._reuse = Reuse(cache, ledger, user_code.describer, inputs, timings)
        self.store = self._reuse.own = store
        self.scheduler = Scheduler(self._reuse, ledger, user_code.recorder, self._before_wait)
        self._cache_folder = cache.folder
        self._watcher = watcher
        self._measured_on = ""
        self._shown_at = 0.0
        self.begin("Preparing")

    @contextmanager
    def attached(self, store: Store, study: StudyDescription) -> Iterator[None]:
        """Work in a result's store. However that ends, what has been observed is saved if no file changed under it."""
        experiment = self.experiment
        before = self.store
        experiment.ledger.adopt(*store.dependencies())
        if command := experiment.study.command:
            experiment.ledger.expect_command(command[0], command_paths(command, experiment.study.folder))
        self.study = study
        self.store = self._reuse.own = store
        self._measured_on = store.record().measured_on
        self.scheduler.measured_on = self._measured_on or self.scheduler.measured_on
        try:
            self.save()
            yield
        finally:
            try:
                experiment.ledger.review_outputs()
                self.save()
            finally:
                self.store = self._reuse.own = before

    def begin(self, phase: str, total: int = 0, done: int = 0) -> None:
        self._phase = phase
        self._total = total
        self._done = done
        self._started = self._active = 0
        self.scheduler.tallies.clear()

    @contextmanager
    def aside(self, phase: str) -> Iterator[None]:
        """A phase within the current one, while that has nothing in flight."""
        interrupted = self._phase, self._total, self._done
        self.begin(phase)
        yield
        self.begin(*interrupted)

    def trials(self, purpose: Purpose) -> list[Trial]:
        return self.store.trials(purpose, self.study.judge(purpose))

    def proposals(self, purpose: Purpose) -> list[Proposal]:
        return self.store.proposals(purpose, self.study.judge(purpose).seeds)

    def evaluate(self, purpose: Purpose, proposals: Sequence[Proposal], finished: Finished) -> None:
        """As part of the current phase."""
        self._total = max(self._total, self._done + len(proposals))
        waiting = iter(proposals)
        self.work(purpose, lambda: next(waiting, None), LOOKAHEAD, finished)

    def work(
        self, purpose: Purpose, propose: Callable[[], Proposal | None], lookahead: int, finished: Finished
    ) -> None:
        """Evaluate each proposal on the seeds that it has no observation for, until none is left."""
        judge = self.study.judge(purpose)
        while True:
            while self._has_room(lookahead) and (proposal := propose()):
                self._start(purpose, judge, proposal, finished)
            if not self._active:
                return
            self.scheduler.advance()
            self._tick()

    def save(self) -> None:
        """Nothing is kept or shared before the files that it may have read are known to be unchanged."""
        ledger = self.experiment.ledger
        try:
            ledger.add(self.experiment.user_code.recorder.take())
            ledger.check_watched()
        except ChangedDuringRun:
            self._reuse.discard()
            self.store.rollback()
            raise
        self.store.add_dependencies(*ledger.take_unsaved())
        if self.scheduler.measured_on != self._measured_on:
            self._measured_on = self.scheduler.measured_on
            self.store.keep(measured_on=self._measured_on)
        self.store.commit()
        self._reuse.release()

    def require_no_change(self) -> None:
        """At the end, so that no result is presented for code or files that are no longer there."""
        self.save()
        self.experiment.ledger.check_all(self._cache_folder)

    def _has_room(self, lookahead: int) -> bool:
        """Designs that all wait for one shared stage leave workers hungry, but more would be chosen blindly."""
        if self._active < lookahead:
            return True
        return self.scheduler.hungry and self._active < _IN_FLIGHT * self.scheduler.executor.workers

    def _start(self, purpose: Purpose, judge: Judge, proposal: Proposal, finished: Finished) -> None:
        if proposal.seeds:
            judge = replace(judge, seeds=proposal.seeds, later_seeds=())

        def observed(observation: Observation, evidence: dict[str, Any]) -> None:
            if len(own_seeds) < len(judge.seeds) and observation.seed == own_seeds[-1]:
                observation = observation._replace(last=True)
            self.store.observe(purpose, proposal, observation, evidence)
            proposal.take(observation, judge.seeds)
            if trial := judge.trial(proposal):
                self._active -= 1
                self._done += 1
                finished(trial)

        self._active += 1
        self._started += 1
        own_seeds = self.experiment.seeds_for(proposal.design, judge.seeds)
        seeds = [seed for seed in dict.fromkeys(own_seeds) if seed not in proposal.latest]
        samples = self.store.record().longer_samples(proposal.design) if purpose is Purpose.LONGER else 0
        known: dict[str, float] = {}
        try:
            unproven = self.experiment.known_unproven(proposal.design)
            known = {
                name: value for name, value in self.experiment.known(proposal.design).items() if name not in unproven
            }
            plans = [self.experiment.calls(proposal.design, seed, purpose, samples) for seed in seeds]
        except MetricError as error:
            observed(failed(None, known, error.failure), {})
            return
        for seed, calls in zip(seeds, plans, strict=True):
            Evaluation(self.scheduler, judge, proposal, seed, known, unproven, observed).start(calls)

    def _before_wait(self) -> None:
        if self.experiment.ledger.check_is_due:
            self.save()
        self._tick()

    def _tick(self) -> None:
        if time.monotonic() < self._shown_at + _REFRESH_S:
            return
        self._shown_at = time.monotonic()
        if self.experiment.ledger.check_is_due:  # stages that run in the driver never wait
            self.save()
        if self._watcher:
            stages = self.scheduler.tallies
            unstarted = max(self._total - self._done - self._active, 0)
            remaining = remaining_seconds(stages, self.scheduler.executor.workers, self._started, unstarted)
            self._watcher(Progress(self._phase, self._done, self._total, remaining, stages))


@contextmanager
def open_driver(
    experiment: Experiment, workers: int | None, cache: FolderCache, watcher: Watcher | None, ray: str | None = None
) -> Iterator[Driver]:
    """Runs the problem's preflight in this process first, so that a refusal does not wait for Ray."""
    with memory_store() as scratch:
        driver = Driver(experiment, scratch, cache, watcher)
        ended_well = False
        try:
            driver.scheduler.compute(list(experiment.problem.preflight))
            driver.save()
            if workers != 0:
                driver.scheduler.executor = _ray_executor(experiment, workers, ray)
            with closing(driver.scheduler.executor):
                yield driver
            driver.save()
            ended_well = True
        finally:
            # After a good end, the caller's own program may go on using a pool that its evaluator started.
            experiment.user_code.recorder.offspring.release(kill=bool(experiment.study.command) or not ended_well)
            experiment.user_code.describer.settle()


def _ray_executor(experiment: Experiment, workers: int | None, address: str | None) -> Executor:
    from dse.execution.ray_executor import RayExecutor
    from dse.execution.ray_sites import Cluster, Site, ThisMachine
    from dse.execution.runner import Surroundings

    study = experiment.study
    module_path = tuple(str(Path(entry).absolute()) for entry in sys.path)
    token = secrets.token_hex(8)
    main = sys.modules["__main__"]
    script = "" if getattr(main, "__spec__", None) else file_of(main)
    surroundings = Surroundings(
        token, version("safety-dse"), str(study.folder), module_path, experiment.input_names, script
    )
    site: Site
    if address:
        site = Cluster(surroundings, address, workers, study_files(study))
    else:
        site = ThisMachine(surroundings, workers or 1)
    return RayExecutor(site, study.resources, study.search.timeout_s)
