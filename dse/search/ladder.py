"""The sensitivity heuristic: start small, and upgrade one parameter at a time, the most sensitive first."""

from collections.abc import Sequence

from dse.parameters import Design, Parameter, Value
from dse.space import Space

_MAX_LEVELS = 12


def levels(parameter: Parameter) -> list[Value]:
    """The values that a heuristic steps through: all of a short list, and evenly spaced ones otherwise."""
    if 0 < parameter.count <= _MAX_LEVELS or not parameter.ordered:
        return [parameter.at(index) for index in range(parameter.count)]
    return list(dict.fromkeys(parameter.from_unit(i / (_MAX_LEVELS - 1)) for i in range(_MAX_LEVELS)))


def ladder(space: Space, order: Sequence[str]) -> list[Design]:
    """Round after round, each ordered parameter in `order` goes up one level. The others keep their first value."""
    steps = {name: levels(space.parameters[name]) for name in order if space.parameters[name].ordered}
    rungs = [space.changed({}, {})]
    for level in range(1, max(map(len, steps.values()), default=0)):
        for name, values in steps.items():
            if level < len(values) and name in rungs[-1]:
                rungs.append(space.changed(rungs[-1], {name: values[level]}))
    return rungs
