"""The sensitivity heuristic: start small, and upgrade one parameter at a time, the most sensitive first."""

from collections.abc import Sequence
from dataclasses import replace

from dse.core.parameters import Design, Parameter, Value
from dse.core.space import Space
from dse.core.values import value_key
from dse.study.experiment import Experiment

_MAX_LEVELS = 12
_STARTING_RUNGS = 8


def levels(parameter: Parameter) -> list[Value]:
    """The values that a heuristic steps through, worst first: all of a short list, and evenly spaced ones otherwise."""
    if parameter.values:
        parameter = replace(parameter, values=parameter.worst_first)
    if 0 < parameter.count <= _MAX_LEVELS or not parameter.ordered:
        values = [parameter.at(index) for index in range(parameter.count)]
    else:
        spaced = (parameter.from_unit(i / (_MAX_LEVELS - 1)) for i in range(_MAX_LEVELS))
        values = list({value_key(value): value for value in spaced}.values())
    if parameter.better == "lower" and not parameter.values:
        values.reverse()
    return values


def ladder(space: Space, order: Sequence[str]) -> list[Design]:
    """Round after round, each ordered parameter in `order` goes up one level. The others keep their first value."""
    steps = _steps(space, order)
    rungs = [space.changed({}, {})]
    for level in range(1, max(map(len, steps.values()), default=0)):
        for name, values in steps.items():
            if level < len(values) and name in rungs[-1]:
                rungs.append(space.changed(rungs[-1], {name: values[level]}))
    return rungs


def starting_rungs(experiment: Experiment, order: Sequence[str]) -> list[Design]:
    """A few evenly spaced rungs within the known limits, from which a search starts."""
    rungs = list(filter(experiment.admits, ladder(experiment.space, order))) if order else []
    places = {round(i * (len(rungs) - 1) / (_STARTING_RUNGS - 1)) for i in range(_STARTING_RUNGS)}
    return [rung for place, rung in enumerate(rungs) if place in places]


def uniform(space: Space, order: Sequence[str]) -> list[Design]:
    """The same size for everything: the ladder's rungs at the end of each round."""
    steps = _steps(space, order)
    return [
        space.changed({}, {name: values[min(level, len(values) - 1)] for name, values in steps.items()})
        for level in range(max(map(len, steps.values()), default=1))
    ]


def _steps(space: Space, order: Sequence[str]) -> dict[str, list[Value]]:
    return {name: levels(space.parameters[name]) for name in order if space.parameters[name].ordered}
