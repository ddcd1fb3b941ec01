"""The loop that asks a strategy for designs, evaluates them and records them."""

import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from dse.errors import RunError
from dse.execution.cache import FolderCache
from dse.execution.evaluation import Evaluation
from dse.execution.executor import Executor, InlineExecutor
from dse.execution.ray_executor import RayExecutor
from dse.execution.scheduler import Scheduler
from dse.progress import Progress, Watcher, remaining_seconds
from dse.search.strategy import Context, Strategy
from dse.space import design_key
from dse.store import Store
from dse.study.experiment import Experiment
from dse.trial import Trial

_LOOKAHEAD = 64  # designs in flight for a strategy that ignores results, so that shared stages are seen early
_HOPELESS = 12  # this many first trials failing alike stop the run
_REFRESH_S = 0.1


class Driver:
    def __init__(self, experiment: Experiment, executor: Executor, cache: FolderCache, watcher: Watcher | None):
        self.experiment = experiment
        self.scheduler = Scheduler(executor, {"always": cache}, self._before_wait)
        self._store: Store | None = None
        self._watcher = watcher
        self._shown_at = 0.0
        self.begin("Preparing")

    def attach(self, store: Store) -> None:
        self._store = self.scheduler.caches["study"] = store

    def begin(self, phase: str, total: int = 0, done: int = 0) -> None:
        self._phase, self._total, self._done, self._started, self._active = phase, total, done, 0, 0
        self.scheduler.tallies.clear()

    def search(self, store: Store, strategy: Strategy, context: Context) -> str:
        """Run until the budget is spent or the strategy has nothing left, and say which."""
        experiment, scheduler = self.experiment, self.scheduler
        budget = experiment.study.search.budget
        history, pending = store.trials("search"), store.pending()
        context.taken.update(map(design_key, [*(trial.design for trial in history), *pending.values()]))
        for trial in history:
            strategy.tell(trial)
        self.begin("Designs", max(min(budget, experiment.admissible or budget), len(history)), len(history))
        waiting = [(number, design) for number, design in pending.items() if number < budget][::-1]
        succeeded = any(trial.state != "failed" for trial in history)
        failures: list[Trial] = []

        def finished(trial: Trial, evidence: list[Any]) -> None:
            nonlocal succeeded
            store.record("search", trial, evidence)
            strategy.tell(trial)
            self._active, self._done = self._active - 1, self._done + 1
            succeeded = succeeded or trial.state != "failed"
            if not succeeded:
                failures.append(trial)
                if len(failures) >= _HOPELESS and len({_cause(failure) for failure in failures}) == 1:
                    raise _all_failed(failures)

        while True:
            while scheduler.hungry or (not strategy.adaptive and self._active < _LOOKAHEAD):
                if waiting:
                    number, design = waiting.pop()
                else:
                    number, proposal = len(context.taken), strategy.ask() if len(context.taken) < budget else None
                    if proposal is None:
                        break
                    design = proposal
                    context.taken.add(design_key(design))
                    store.propose(number, design)
                self._active, self._started = self._active + 1, self._started + 1
                Evaluation(experiment, scheduler, number, design, experiment.seeds, finished)
            if not self._active:
                break
            scheduler.advance()
            self._show()
        self._show(force=True)
        if failures and not succeeded:
            raise _all_failed(failures)
        if len(context.taken) == experiment.admissible:
            return "every design was evaluated"
        return "the budget is spent" if len(context.taken) >= budget else "the strategy found no further design"

    def _before_wait(self) -> None:
        if self._store:
            self._store.commit()
        self._show()

    def _show(self, force: bool = False) -> None:
        if self._watcher and (force or time.monotonic() > self._shown_at + _REFRESH_S):
            self._shown_at = time.monotonic()
            stages, unstarted = self.scheduler.tallies, max(self._total - self._done - self._active, 0)
            remaining = remaining_seconds(stages, self.scheduler.executor.workers, self._started, unstarted)
            self._watcher(Progress(self._phase, self._done, self._total, remaining, stages))


@contextmanager
def open_driver(
    experiment: Experiment, workers: int, cache: str | Path | None, watcher: Watcher | None
) -> Iterator[Driver]:
    """Runs the problem's preflight in this process first, so that a refusal does not wait for Ray."""
    driver = Driver(experiment, InlineExecutor(), FolderCache(cache), watcher)
    driver.scheduler.compute(list(experiment.problem.preflight))
    if workers:
        driver.scheduler.executor = RayExecutor(workers, experiment.study.search.timeout_s)
    with closing(driver.scheduler.executor):
        yield driver


def _cause(trial: Trial) -> tuple[str, ...]:
    """The kind of error and the lines it came through, without the values that its message may hold."""
    message, *details = trial.reason.splitlines()
    return message.partition(":")[0], *(line for line in details if line.startswith('  File "'))


def _all_failed(failures: list[Trial]) -> RunError:
    first = min(failures, key=lambda trial: trial.number)
    return RunError(f"all {len(failures)} trials so far failed. Trial {first.number}, {first.design}:\n{first.reason}")
