"""The rules of thumb. The ladder, the knapsack and frontier growth are those of Xu et al. (ICAA 2024)."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import pairwise

import numpy as np

from dse.analysis.front import costs, nondominated, pareto_front, signs
from dse.analysis.ranking import primary_objective
from dse.core.failures import MetricError
from dse.core.limits import violation
from dse.core.parameters import Design
from dse.core.problem import Evaluate
from dse.core.space import Space, design_key
from dse.core.trial import Trial
from dse.core.values import value_key
from dse.search.heuristics.ladder import levels
from dse.search.heuristics.one_at_a_time import base_design
from dse.study.experiment import Experiment

_KNAPSACK_BUDGETS = 40


def size_costs(experiment: Experiment, order: Sequence[str]) -> dict[str, list[float]]:
    """For each parameter that is a size, what each of its levels adds to the first known objective.

    A size is an ordered list along whose upgrades that objective never improves and in the end is worse.
    """
    objectives = experiment.study.objectives
    space = experiment.space
    cost = next((name for name in objectives if name in experiment.known_names), None)
    if cost is None or len(objectives) == 1:
        return {}
    sizes = {}
    sign = signs({cost: objectives[cost]})[0]
    for name in order:
        parameter = space.parameters[name]
        if parameter.ordered and len(levels(parameter)) == parameter.count:
            with suppress(MetricError, KeyError):
                values = [sign * experiment.known(space.changed({}, {name: v}))[cost] for v in levels(parameter)]
                if values == sorted(values) and values[-1] > values[0]:
                    sizes[name] = [value - values[0] for value in values]
    return sizes


def knapsack(
    experiment: Experiment,
    sizes: Mapping[str, Sequence[float]],
    scores: Mapping[str, float],
    errors: Mapping[str, Sequence[float]],
) -> list[Design]:
    """For evenly spaced budgets, the design with the least sum of sensitivity score times error.

    `errors` are in the order of each parameter's values, and `sizes` in that of its levels.
    """
    space = experiment.space
    totals = np.zeros((1, 2))  # (cost, weighted error) of each undominated prefix
    choices = np.zeros((1, 0), int)
    for name, added in sizes.items():
        parameter = space.parameters[name]
        by_level = [errors[name][parameter.index(value)] for value in levels(parameter)]
        options = np.column_stack([added, scores[name] * np.array(by_level)])
        prefix, option = np.indices((len(totals), len(options))).reshape(2, -1)
        totals = totals[prefix] + options[option]
        kept = np.array(nondominated(totals))
        kept = kept[np.unique(totals[kept, 0], return_index=True)[1]]
        totals = totals[kept]
        choices = np.column_stack([choices[prefix], option])[kept]
    budgets = np.linspace(0, sum(added[-1] for added in sizes.values()), _KNAPSACK_BUDGETS)
    best_rows = np.searchsorted(totals[:, 0], budgets * (1 + 1e-9), "right") - 1
    designs = []
    for row in np.unique(best_rows):
        values = {name: levels(space.parameters[name])[index] for name, index in zip(sizes, choices[row], strict=True)}
        designs.append(space.changed({}, values))
    return designs


def frontier_growth(experiment: Experiment, sizes: Sequence[str], evaluate: Evaluate) -> Iterator[list[Design]]:
    """From the smallest design, upgrade each survivor by one size in each component, and keep the undominated.

    Yields each generation before it is evaluated.
    """
    space = experiment.space
    generation = [space.changed({}, {})]
    while generation := list(filter(experiment.admits, generation)):
        yield generation
        trials = evaluate(generation)
        survivors = pareto_front(trials, experiment.study.objectives) or trials
        upgrades = [design for trial in survivors for design in _upgrades(space, trial.design, sizes)]
        generation = list({design_key(design): design for design in upgrades}.values())


def _upgrades(space: Space, design: Design, sizes: Sequence[str]) -> Iterator[Design]:
    """The design with one component a size larger, for each component that can grow."""
    for name in sizes:
        for value, upgrade in pairwise(levels(space.parameters[name])):
            if name in design and value_key(design[name]) == value_key(value):
                yield space.changed(design, {name: upgrade})


def greedy(experiment: Experiment, order: Sequence[str], evaluate: Evaluate) -> Iterator[list[Design]]:
    """From the middle of the space, try every level of one parameter at a time and keep the best.

    Yields each sweep before it is evaluated.
    """
    study = experiment.study
    space = experiment.space
    primary = primary_objective(study.objectives, experiment.known_names)

    def badness(trial: Trial) -> tuple[int, float]:
        if trial.state == "ok":
            return 0, float(costs([trial], {primary: study.objectives[primary]})[0, 0])
        rank = 2 if trial.state == "failed" else 1
        return rank, violation(study.limits, trial.metrics)

    best = base_design(experiment)
    waiting = list(order)
    while best and (active := [name for name in waiting if name in best]):  # a conditional one waits until it is on
        name = active[0]
        waiting.remove(name)
        sweep = [best, *(space.changed(best, {name: value}) for value in levels(space.parameters[name]))]
        sweep = list(filter(experiment.admits, sweep))
        yield sweep
        best = min(evaluate(sweep), key=badness).design
