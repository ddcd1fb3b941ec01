"""One run of a study from start to finish: resume, search, analyse, and leave the folder consistent."""

import platform
from dataclasses import asdict
from importlib.metadata import version
from pathlib import Path

from dse.analysis.ordering import Ordering
from dse.driver import Driver
from dse.result import read_result
from dse.resume import continues
from dse.search.ladder import ladder
from dse.search.registry import choose_strategy, create_strategy
from dse.search.strategy import Context
from dse.store import Store, write_store


def run_study(driver: Driver, folder: Path) -> None:
    experiment = driver.experiment
    name = choose_strategy(experiment)
    context = Context(experiment, experiment.study.search.seed)
    strategy = create_strategy(name, context)
    with write_store(folder) as store:
        if not continues(store, experiment, folder):
            store.clear()
        driver.attach(store)
        store.note("study", {**experiment.description(), "strategy": name})
        store.note("software", {"safety-dse": version("safety-dse"), "python": platform.python_version()})
        store.note("status", {"state": "running", "reason": ""})
        try:
            reason = driver.search(store, strategy, context)
            _analyse(driver, store, folder)
        except BaseException as error:
            state = "failed" if isinstance(error, Exception) else "interrupted"
            store.note("status", {"state": state, "reason": str(error).partition("\n")[0]})
            raise
        store.note("status", {"state": "finished", "reason": reason})


def find_orderings(driver: Driver) -> list[Ordering]:
    """The study's own order first, then those that the problem derives."""
    experiment, orderings = driver.experiment, []
    if order := experiment.study.heuristic.order:
        ranks = {name: [float(len(order) - place)] for place, name in enumerate(order)}
        orderings.append(Ordering("given", None, "The order in the study; the scores are only ranks.", ranks))
    if experiment.problem.sensitivity:
        driver.begin("Sensitivity")
        orderings += experiment.problem.sensitivity(driver.scheduler.compute, experiment.seeds)
    return orderings


def _analyse(driver: Driver, store: Store, folder: Path) -> None:
    experiment = driver.experiment
    orderings = find_orderings(driver)
    store.note("orderings", [asdict(ordering) for ordering in orderings])
    store.note("heuristics", {"ladder": ladder(experiment.space, orderings[0].order)} if orderings else {})
    if experiment.problem.report:
        store.commit()
        sections = experiment.problem.report(read_result(folder, store), driver.scheduler.compute)
        store.note("sections", [asdict(section) for section in sections])
