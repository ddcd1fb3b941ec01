"""The phases of a run and of a comparison, in their order."""

import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from dse.analysis.decision import choose
from dse.analysis.findings import Findings, read_findings
from dse.core.errors import InputError
from dse.core.observation import Purpose
from dse.core.ordering import Ordering
from dse.core.parameters import Design
from dse.core.problem import Evaluate
from dse.reporting.evidence import gather_evidence
from dse.running.driver import Driver
from dse.running.emitting import select_files
from dse.running.finalists import confirm
from dse.running.longer_sampling import sample_longer
from dse.running.planning import find_orderings, own_baselines, plan_heuristics, search_order, study_effects
from dse.running.pool import Pool
from dse.running.repeating import retry_failed
from dse.running.resume import Continuity, examine, has_results
from dse.running.searching import search
from dse.running.session import Session, open_session
from dse.search.race import race
from dse.search.registry import choose_strategy
from dse.store.folder import read_store
from dse.store.record import LongerPlan
from dse.study.definition import Pick

AsResult = Callable[[Findings], Any]
"""Makes what the problem's own sections are given."""


def run_study(driver: Driver, folder: Path, command: str, retry: bool, reuse: Path | None, as_result: AsResult) -> None:
    continuity = _require_reusable(driver, reuse) if reuse else None
    with open_session(driver, folder, "run", command, reused=str(reuse or "")) as session:
        driver.store.keep(evidence={}, sections=[])  # both are of the trials so far, and are made again at the end
        reused = _adopt(session, reuse, continuity) if reuse and continuity else []
        if retry or not has_results(driver.store):  # the cause may have been mended outside the study
            retry_failed(driver)
        session.reason = search(driver, reused)
        session.renew()
        _judge_heuristics(driver)
        _conclude(driver, folder, as_result)


def compare_study(
    driver: Driver,
    folder: Path,
    command: str,
    strategies: Sequence[str],
    seeds: int,
    budget: int | None,
    as_result: AsResult,
) -> None:
    """Evaluate what the heuristics and the racing strategies ask for, apart from the search's own trials."""
    experiment = driver.experiment
    strategies = [choose_strategy(experiment, name) for name in strategies]
    with open_session(driver, folder, "compare", command) as session:
        store = driver.store
        budget = budget or driver.study.search.budget
        pool = _comparison_pool(driver)
        orderings = _keep_heuristics(driver, pool.evaluate, budget)
        pool.evaluate([design for plan in store.record().heuristics.values() for design in plan.designs])
        if strategies:
            driver.begin("Race")
            order = search_order(experiment, orderings)
            store.keep(race=race(experiment, pool.evaluate, strategies, seeds, budget, order))
        session.renew()
        _conclude(driver, folder, as_result)


def confirm_study(driver: Driver, folder: Path, command: str, rule: Pick, max_seeds: int, as_result: AsResult) -> None:
    """Give the contenders under `rule` further seeds, up to `max_seeds` each."""
    with open_session(driver, folder, "confirm", command):
        confirm(driver, _proving(driver, folder, rule), rule, max_seeds)
        _keep_conclusions(driver, folder, rule, as_result)


def _conclude(driver: Driver, folder: Path, as_result: AsResult) -> None:
    study = driver.study
    prove = _proving(driver, folder, study.pick)
    if study.fresh_seeds:
        confirm(driver, prove, study.pick, study.max_seeds)
    elif driver.experiment.problem.longer:
        prove()
    _keep_conclusions(driver, folder, study.pick, as_result)


def _proving(driver: Driver, folder: Path, rule: Pick) -> Callable[[], Findings]:
    """Reads the findings once more samples have proven what they can. Each round of fresh seeds needs that again."""
    return lambda: sample_longer(driver, lambda: read_findings(folder, driver.store), rule)


def _keep_conclusions(driver: Driver, folder: Path, rule: Pick, as_result: AsResult) -> None:
    problem = driver.experiment.problem
    if not (problem.selection or problem.report or problem.evidence or driver.store.record().orderings):
        return
    result = read_findings(folder, driver.store)
    driver.store.keep(effects=study_effects(driver.experiment, result))
    if problem.selection:
        for trial in filter(None, [choose(result, result.record.study.pick), choose(result, rule)]):
            select_files(driver, result, trial)
    _keep_problems_sections(driver, folder, as_result)


def _require_reusable(driver: Driver, earlier: Path) -> Continuity:
    with read_store(earlier) as store:
        if store.is_empty:
            raise InputError(f"{earlier} holds no study yet")
        continuity = examine(store, driver.experiment, earlier)
    if continuity.spoils_evaluations:
        raise InputError(f"the evaluations in {earlier} no longer hold: {continuity.summary}")
    return continuity


def _adopt(session: Session, earlier: Path, continuity: Continuity) -> list[Design]:
    """Copy an earlier result's own evaluations, and return its designs that this study has too, to be tried first."""
    experiment = session.driver.experiment
    with read_store(earlier) as store:
        trials = store.trials(Purpose.SEARCH, store.record().study.judge(Purpose.SEARCH))
        if continuity.doubt:
            session.tell(f"{earlier} is of format 1, and {continuity.doubt}. Its designs will be computed again.")
        else:
            experiment.ledger.adopt(*store.dependencies())
            session.store.copy_stages(store)
            _adopt_longer_plans(session, store.record().longer)
            if continuity.format_1_time is not None:
                session.store.keep(format_1_time=continuity.format_1_time)
    designs = [trial.design for trial in trials if trial.state != "failed"]
    return [experiment.space.accept(design, "") for design in designs if experiment.space.holds(design)]


def _adopt_longer_plans(session: Session, plans: Sequence[LongerPlan]) -> None:
    """What a longer measurement saw still counts, though this study's limits might not have asked for one."""
    space = session.driver.experiment.space
    record = session.store.record()
    new = [plan for plan in plans if space.holds(plan.design) and not record.longer_samples(plan.design)]
    if new:
        session.store.keep(longer=[*record.longer, *new])


def _comparison_pool(driver: Driver) -> Pool:
    return Pool(driver, Purpose.COMPARISON, also=driver.trials(Purpose.SEARCH))


def _judge_heuristics(driver: Driver) -> None:
    """The budget is a hard cap, so the general heuristics get only the results that are there."""
    pool = _comparison_pool(driver)
    _keep_heuristics(driver, pool.look_up, sys.maxsize)
    if rules := own_baselines(driver, pool.evaluate):
        driver.store.keep(heuristics=driver.store.record().heuristics | rules)


def _keep_heuristics(driver: Driver, evaluate: Evaluate, cap: int) -> list[Ordering]:
    store = driver.store
    before = store.record()
    orderings = find_orderings(driver, evaluate)
    driver.begin("Heuristics")
    plans = plan_heuristics(driver, orderings, evaluate, cap)
    store.keep(orderings=orderings)
    if store.record().orderings == before.orderings:  # what an earlier comparison worked out then stays
        plans = before.heuristics | plans
    store.keep(heuristics=plans)
    return orderings


def _keep_problems_sections(driver: Driver, folder: Path, as_result: AsResult) -> None:
    problem = driver.experiment.problem
    compute = driver.scheduler.compute
    if not problem.report and not problem.evidence:
        return
    driver.save()  # the sections read evidence from the file
    driver.begin("Report")
    result = as_result(read_findings(folder, driver.store))
    if problem.report:
        driver.store.keep(sections=list(problem.report(result, compute)))
    if show := problem.evidence:
        driver.store.keep(evidence=gather_evidence(result, lambda trial: show(result, trial, compute)))
