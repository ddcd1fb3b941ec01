"""Work out a study's orderings, and the designs that each heuristic would try."""

from collections.abc import Iterable, Sequence
from contextlib import suppress

from dse.analysis.findings import Findings
from dse.analysis.main_effects import main_effects
from dse.core.ordering import Ordering
from dse.core.parameters import Design
from dse.core.problem import Evaluate
from dse.core.space import DesignKey, design_key
from dse.core.trial import Trial
from dse.running.driver import Driver
from dse.running.pool import NotEvaluated
from dse.search.heuristics.baselines import frontier_growth, greedy, knapsack, size_costs
from dse.search.heuristics.ladder import ladder, uniform
from dse.search.heuristics.one_at_a_time import measured_ordering
from dse.store.record import HeuristicPlan
from dse.study.experiment import Experiment


def find_orderings(driver: Driver, evaluate: Evaluate | None = None) -> list[Ordering]:
    """The study's own order, then those that the problem derives, then the measured one if `evaluate` allows."""
    experiment = driver.experiment
    orderings = []
    driver.begin("Sensitivity")
    if order := experiment.study.heuristic.order:
        ranks = {name: [float(len(order) - place)] for place, name in enumerate(order)}
        orderings.append(Ordering("given", None, "The order in the study; the scores are only ranks.", ranks))
    if experiment.problem.sensitivity:
        orderings += experiment.problem.sensitivity(driver.scheduler.compute, experiment.seeds)
    if evaluate and all(ordering.name != "measured" for ordering in orderings):
        with suppress(NotEvaluated):
            orderings += filter(None, [measured_ordering(experiment, evaluate)])
    return orderings


def plan_heuristics(
    driver: Driver, orderings: Sequence[Ordering], evaluate: Evaluate, cap: int
) -> dict[str, HeuristicPlan]:
    """Each heuristic that suits the problem, with its designs. One that needs results to go on is left out if
    `evaluate` cannot supply them, and is stopped after `cap` designs."""
    if not orderings or driver.experiment.problem.baselines:
        return {}
    experiment = driver.experiment
    space = driver.experiment.space
    order = complete_order(orderings[0], list(space.parameters))
    sizes = size_costs(experiment, order)
    fixed: dict[str, list[Design]] = {}
    if any(space.parameters[name].ordered for name in order):
        fixed = {"ladder": ladder(space, order), "uniform": uniform(space, order)}
    errors: dict[str, Sequence[float]] = {}
    with suppress(NotEvaluated):
        if sizes and experiment.problem.errors:
            # These hold every size, so the errors then cost no new stage.
            evaluate(list(filter(experiment.admits, fixed["uniform"])))
            errors |= experiment.problem.errors(driver.scheduler.compute, experiment.seeds)
    errors |= experiment.study.heuristic.errors
    scored = [
        ordering for ordering in orderings if ordering.name != "given" and sizes.keys() <= ordering.samples.keys()
    ]
    if sizes and scored and sizes.keys() <= errors.keys():
        fixed["knapsack"] = knapsack(experiment, sizes, {n: s.mean for n, s in scored[0].scores.items()}, errors)
    plans = {}
    for name, designs in fixed.items():
        admitted = list(filter(experiment.admits, designs))
        plans[name] = _collect([admitted], len(designs))
    with suppress(NotEvaluated):
        if sizes:
            plans["frontier growth"] = _collect(frontier_growth(experiment, list(sizes), evaluate), cap)
    with suppress(NotEvaluated):
        if any(name not in sizes and space.parameters[name].count != 1 for name in order):
            plans["greedy"] = _collect(greedy(experiment, order, evaluate), cap)
    return {name: plan for name, plan in plans.items() if plan.designs}


def own_baselines(driver: Driver, evaluate: Evaluate) -> dict[str, HeuristicPlan]:
    """The problem's rules of thumb, evaluated. A design outside the space or its known limits is left out."""
    experiment = driver.experiment
    if not experiment.problem.baselines:
        return {}
    driver.begin("Rules of thumb")

    def admitted(designs: Sequence[Design]) -> list[Trial]:
        return evaluate([design for design in designs if experiment.space.holds(design) and experiment.admits(design)])

    rules = experiment.problem.baselines(driver.scheduler.compute, experiment.seeds, admitted)
    return {name: HeuristicPlan([t.design for t in admitted(d)]) for name, d in rules.items()}


def study_effects(experiment: Experiment, result: Findings) -> list[Ordering]:
    """The main effects, where there is an ordering to test and every parameter is a list. Sizes are compared over the
    steps that they all have."""
    parameters = experiment.space.parameters
    levels = {name: parameter.worst_first for name, parameter in parameters.items() if parameter.values}
    if not result.orderings or len(levels) < len(parameters):
        return []
    varying = [name for name in levels if len(levels[name]) > 1]
    steps = None
    if varying and len(size_costs(experiment, varying)) == len(varying):
        steps = min(len(levels[name]) for name in varying) - 1
    return list(filter(None, [main_effects(result, levels, steps)]))


def search_order(experiment: Experiment, orderings: Sequence[Ordering]) -> list[str]:
    """A search never measures an ordering, which costs more than a better order saves. Sizes gain so much from
    any ladder that they take the declared order instead."""
    declared = list(experiment.space.parameters)
    if orderings:
        return complete_order(orderings[0], declared)
    return declared if size_costs(experiment, declared) else []


def complete_order(ordering: Ordering, parameters: Sequence[str]) -> list[str]:
    """Parameters that the ordering leaves out come last."""
    return [*ordering.order, *(name for name in parameters if name not in ordering.samples)]


def _collect(batches: Iterable[list[Design]], cap: int) -> HeuristicPlan:
    designs: dict[DesignKey, Design] = {}
    for batch in batches:
        designs |= {design_key(design): design for design in batch}
        if len(designs) > cap:
            break
    return HeuristicPlan(list(designs.values())[:cap], capped=len(designs) > cap)
