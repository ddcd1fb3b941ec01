"""`dse verify`: evaluate some of a result's designs again, from nothing, and compare."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from random import Random

from dse.analysis.decision import choose
from dse.analysis.findings import Findings
from dse.core.observation import Proposal, Purpose
from dse.core.parameters import Design
from dse.core.section import Grid, Section
from dse.core.space import design_key
from dse.core.superseding import with_longer
from dse.core.trial import Trial
from dse.execution.dependencies import Trace
from dse.reporting.overview import state_with_reason, unfinished
from dse.reporting.terminal import render_text
from dse.running.driver import Driver
from dse.running.pool import Pool
from dse.running.resume import examine
from dse.store.folder import read_store


@dataclass(frozen=True)
class Check:
    trial: int
    item: str
    """A metric, or "state"."""

    stored: float | str
    again: float | str | None
    verdict: str
    """same, within tolerance, or differs."""


@dataclass(frozen=True, repr=False)
class Verification:
    warnings: list[str]
    trials: list[int]
    checks: list[Check]

    @property
    def passed(self) -> bool:
        return bool(self.trials) and all(check.verdict != "differs" for check in self.checks)

    def __repr__(self) -> str:
        same = sum(check.verdict == "same" for check in self.checks)
        outcome = "Verified" if self.passed else "NOT verified"
        numbers = ", ".join(map(str, self.trials))
        text = f"{outcome}: on evaluating trials {numbers} again, {same} of {len(self.checks)} figures are the same."
        if not self.trials:
            text = "No trial has a result."
        rows = [_row(check) for check in self.checks if check.verdict != "same"]
        tables = [Grid(["trial", "item", "stored", "again", "verdict"], rows)] if rows else []
        return str(render_text([Section("Verification", [*self.warnings, text], tables)]))


def _row(check: Check) -> list[str]:
    values = [f"{value:.9g}" if isinstance(value, float) else str(value) for value in (check.stored, check.again)]
    return [str(check.trial), check.item, *values, check.verdict]


def verify_result(driver: Driver, result: Findings, sample: int, tolerance: float) -> Verification:
    stored = _sample(result, sample)
    with read_store(result.folder) as store:
        changes = examine(store, driver.experiment, result.folder).changes
        _, outputs = store.dependencies()
    driver.experiment.ledger.add(Trace(outputs=outputs))
    driver.study = result.record.study
    driver.begin("Verifying")
    checks: list[Check] = []
    designs = {t.number: driver.experiment.space.accept(t.design, f"trial {t.number}") for t in stored}
    driver.store.keep(longer=result.record.longer)
    pool = Pool(driver, Purpose.SEARCH)
    pool.evaluate_on({design_key(designs[trial.number]): result.seeds_of(trial) for trial in stored})
    judge = driver.study.judge(Purpose.SEARCH)
    for trial in stored:
        again = _as_measured(driver, result, pool, designs[trial.number], result.seeds_of(trial))
        others = trial.other_replicates
        unproven_there = {name: each for name, each in trial.unproven.items() if any(name not in o for o in others)}
        checks += _compare(result, trial, judge.with_others(again, others, unproven_there), tolerance)
    warnings = [unfinished(result), *(f"Since the run: {change}." for change in changes)]
    return Verification(list(filter(None, warnings)), [trial.number for trial in stored], checks)


def _as_measured(driver: Driver, result: Findings, pool: Pool, design: Design, seeds: list[int]) -> Trial:
    """Its new trial in `pool`, with a new longer measurement if the stored one had one."""
    key = design_key(design)
    if key not in result.longer:
        return pool.trials[key]
    longer = Pool(driver, Purpose.LONGER)
    longer.evaluate_on({key: seeds})
    judge = replace(driver.study.judge(Purpose.SEARCH), seeds=seeds)
    first = Proposal(0, 0, design, "", pool.observations(design))
    trial = judge.trial(with_longer(judge, first, longer.observations(design)))
    assert trial
    return trial


def _sample(result: Findings, size: int) -> list[Trial]:
    """The recommended design, others from the front up to half the sample, and then any that have a result."""
    rng = Random(0)
    usable = [trial for trial in result.trials if trial.state != "failed"]
    drawn = [
        choose(result, result.record.study.pick),
        *rng.sample(result.front, min(size // 2, len(result.front))),
        *rng.sample(usable, min(size, len(usable))),
    ]
    return list({trial.number: trial for trial in drawn if trial}.values())[:size]


def _compare(result: Findings, stored: Trial, again: Trial, tolerance: float) -> Iterator[Check]:
    """Of the figures that rest on a measurement only the objectives are compared, since extremes never repeat."""
    state = state_with_reason(again)
    yield Check(stored.number, "state", stored.state, state, "same" if stored.state == again.state else "differs")
    if again.state == "failed":
        return
    for name, value in stored.metrics.items():
        volatile = result.is_volatile(name)
        new = again.metrics.get(name)
        if name in result.objectives or not volatile:
            verdict = "differs"
            if new is not None and math.isclose(value, new, rel_tol=tolerance if volatile else 1e-9):
                verdict = "same" if math.isclose(value, new) else "within tolerance"
            yield Check(stored.number, name, value, new, verdict)
