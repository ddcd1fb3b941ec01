"""Evaluate one design on one seed, into an observation."""

import math
from collections.abc import Callable, Mapping
from typing import Any

from dse.core.codec import Unstorable
from dse.core.failures import Failure, MetricError
from dse.core.metric import split_result
from dse.core.observation import Judge, Observation, Proposal
from dse.core.stages import Call
from dse.core.unproven import Unproven
from dse.execution.scheduler import Scheduler

Observed = Callable[[Observation, dict[str, Any]], None]
"""Receives the observation and its evidence."""


class Evaluation:
    """Requests the calls one after another, until one fails or misses a limit."""

    def __init__(
        self,
        scheduler: Scheduler,
        judge: Judge,
        proposal: Proposal,
        seed: int,
        known: dict[str, float],
        unproven: dict[str, Unproven],
        done: Observed,
    ) -> None:
        """`known` and `unproven` are what the problem's known metrics came to."""
        self._scheduler = scheduler
        self._judge = judge
        self._priority = proposal.number
        self._seed = seed
        self._known = known
        self._done = done
        self._metrics: dict[str, float] = {}
        self._unproven = dict(unproven)
        self._evidence: dict[str, Any] = {}
        self._calls: list[Call] = []

    def start(self, calls: list[Call]) -> None:
        self._calls = calls
        self._go_on()

    def _go_on(self) -> None:
        if self._calls and not self._judge.missed(self._metrics, self._unproven):
            self._scheduler.request(self._calls.pop(0), self._receive, self._priority)
            return
        known = {name: value for name, value in self._known.items() if name not in self._unproven}
        settled = known.keys() | self._unproven.keys()
        evaluated = {name: value for name, value in self._metrics.items() if name not in settled}
        self._done(Observation(self._seed, known, evaluated, unproven=self._unproven), self._evidence)

    def _receive(self, result: Any) -> None:
        try:
            self._take(result)
        except MetricError as error:
            self._done(failed(self._seed, self._known, error.failure), self._evidence)
        else:
            self._go_on()

    def _take(self, result: Any) -> None:
        if isinstance(result, Failure):
            raise MetricError(result)
        if isinstance(result, dict) and "evidence" in result:
            evidence = result.pop("evidence")
            self._evidence |= _as_evidence(evidence if isinstance(evidence, Mapping) else {"value": evidence})
        numbers, unproven, rest = split_result(result, needed=[*self._judge.objectives, *self._judge.limits])
        self._metrics |= numbers
        self._unproven |= unproven
        if rest:
            self._evidence |= _as_evidence(rest)
        for name in self._metrics.keys() & self._known.keys():
            known = self._known[name]
            evaluated = self._metrics[name]
            if not math.isclose(evaluated, known, rel_tol=1e-6):
                message = f"{name!r} is known to be {known:g}, but evaluates to {evaluated:g}"
                raise MetricError(Failure(message, cause=f"{name} is not as known"))


def _as_evidence(value: Any) -> Any:
    if isinstance(value, dict):
        return {
            str(key) if isinstance(key, tuple | Unstorable) else key: _as_evidence(item) for key, item in value.items()
        }
    if isinstance(value, list):
        return list(map(_as_evidence, value))
    if isinstance(value, Unproven):
        return value.data()
    return repr(value).rstrip(",") if isinstance(value, Unstorable) else value


def failed(seed: int | None, known: dict[str, float], failure: Failure) -> Observation:
    return Observation(seed, known, {}, str(failure), failure.cause or failure.message)
