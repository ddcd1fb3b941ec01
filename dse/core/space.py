"""The set of designs. A design holds its active parameters only, so each design has one spelling."""

import math
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from functools import cache
from graphlib import CycleError, TopologicalSorter
from random import Random
from typing import Any, TypeAlias

from dse.core.errors import InputError
from dse.core.parameters import Design, Parameter, Value, find_parameter, parse_parameter
from dse.core.values import PLAIN_TYPES, value_key, value_of

DesignKey: TypeAlias = tuple[tuple[str, Hashable], ...]

MAX_PARAMETERS = 300
_MAX_PARENT_VALUES = 10_000
_ABSENT = object()


def design_key(design: Design) -> DesignKey:
    """Equal for equal designs, in whatever order their parameters were written."""
    if PLAIN_TYPES.issuperset(map(type, design.values())):
        return tuple(sorted(design.items()))
    return tuple(sorted((name, value_key(value)) for name, value in design.items()))


class Space:
    def __init__(self, specs: Mapping[str, Any]) -> None:
        if not 1 <= len(specs) <= MAX_PARAMETERS:
            raise InputError(f"parameters: a study needs 1 to {MAX_PARAMETERS}, but has {len(specs)}")
        self.parameters = _parents_first({name: parse_parameter(name, spec) for name, spec in specs.items()})
        self._list = list(self.parameters.values())
        self._children = [[child for child in self._list if p.name in child.when] for p in self._list]
        self._conditions = {p.name: _conditions_of(p, self.parameters) for p in self._list}
        self._count = cache(self._count_from)
        self.finite = all(p.count for p in self._list)
        self.size: float = self._count(0, frozenset()) if self.finite else math.inf

    def __iter__(self) -> Iterator[Design]:
        return map(self.at, range(int(self.size)))

    def build(self, choose: Callable[[Parameter], Value]) -> Design:
        """The design in which each active parameter has the value chosen for it."""
        design: Design = {}
        for parameter in self._list:
            conditions = self._conditions[parameter.name].items()
            if all(value_key(design.get(parent, _ABSENT)) in keys for parent, keys in conditions):
                design[parameter.name] = choose(parameter)
        return design

    def design_of(self, key: DesignKey) -> Design:
        """With its parameters in the space's order."""
        values = dict(key)
        return {name: value_of(values[name]) for name in self.parameters if name in values}

    def designs_of(self, keys: Iterable[DesignKey]) -> list[Design]:
        """In an order that does not depend on that of the keys."""
        return sorted(map(self.design_of, keys), key=lambda design: repr(tuple(design.items())))

    def sample(self, rng: Random) -> Design:
        return self.build(lambda parameter: parameter.from_unit(rng.random()))

    def from_units(self, units: Sequence[float]) -> Design:
        """A design from one number in [0, 1] for each parameter."""
        by_name = dict(zip(self.parameters, units, strict=True))
        return self.build(lambda parameter: parameter.from_unit(by_name[parameter.name]))

    def to_units(self, design: Design) -> list[float]:
        return [p.to_unit(design[p.name]) if p.name in design else 0.5 for p in self._list]

    def changed(self, design: Design, changes: Mapping[str, Value]) -> Design:
        """A parameter that the changes switch on takes the value from which upgrades start."""
        values = {**design, **changes}
        return self.build(lambda p: values.get(p.name, p.worst))

    def holds(self, design: Design) -> bool:
        try:
            return self.accept(design, "") == design
        except InputError:
            return False

    def accept(self, given: Mapping[str, Any], where: str) -> Design:
        """Check a design that a user wrote."""
        for name in given:
            find_parameter(name, self.parameters, where)

        def choose(parameter: Parameter) -> Value:
            if parameter.name not in given:
                raise InputError(f"no value for {parameter.name}")
            return parameter.accept(given[parameter.name])

        try:
            return self.build(choose)
        except InputError as error:
            raise InputError(f"{where}: {error}") from None

    def at(self, index: int) -> Design:
        """Design number `index` of a finite space, with the last parameter changing fastest."""
        design: Design = {}
        off: frozenset[str] = frozenset()
        for position, parameter in enumerate(self._list):
            if parameter.name in off:
                off = self._switched_off(position, off, _ABSENT)
            elif not self._children[position]:
                choice, index = divmod(index, self._count(position + 1, off))
                design[parameter.name] = parameter.at(choice)
            else:
                for value in map(parameter.at, range(parameter.count)):
                    after = self._switched_off(position, off, value)
                    if index < self._count(position + 1, after):
                        design[parameter.name] = value
                        off = after
                        break
                    index -= self._count(position + 1, after)
        return design

    def _switched_off(self, position: int, off: frozenset[str], value: Value) -> frozenset[str]:
        name = self._list[position].name
        key = value_key(value)
        children = (child.name for child in self._children[position])
        return (off - {name}) | {child for child in children if key not in self._conditions[child][name]}

    def _count_from(self, position: int, off: frozenset[str]) -> int:
        if position == len(self._list):
            return 1
        parameter = self._list[position]
        if parameter.name in off:
            return self._count(position + 1, self._switched_off(position, off, _ABSENT))
        if not self._children[position]:
            return parameter.count * self._count(position + 1, off)
        values = map(parameter.at, range(parameter.count))
        return sum(self._count(position + 1, self._switched_off(position, off, value)) for value in values)


def _conditions_of(child: Parameter, parameters: Mapping[str, Parameter]) -> dict[str, set[Hashable]]:
    """For each parent, the keys of the values that switch the child on."""
    return {name: {value_key(parameters[name].accept(v)) for v in values} for name, values in child.when.items()}


def _parents_first(parameters: dict[str, Parameter]) -> dict[str, Parameter]:
    """The declared order, except that a parameter comes after those in its `when`.

    graphlib's own order would move every conditional parameter behind all the others, and so renumber the designs.
    """
    _refuse_circles(parameters)
    ordered: dict[str, Parameter] = {}

    def place(parameter: Parameter) -> None:
        where = f"parameters.{parameter.name}.when"
        for name, values in parameter.when.items():
            parent = find_parameter(name, parameters, where)
            _check_condition(parent, values, where)
            if name not in ordered:
                place(parent)
        ordered[parameter.name] = parameter

    for parameter in parameters.values():
        place(parameter)
    return ordered


def _check_condition(parent: Parameter, values: Sequence[Value], where: str) -> None:
    if not 0 < parent.count <= _MAX_PARENT_VALUES:
        raise InputError(f"{where}: {parent.name} must be discrete, with at most {_MAX_PARENT_VALUES:,} values")
    if not values:
        raise InputError(f"{where}: list one or more values of {parent.name}, which takes {parent}")
    for value in values:
        try:
            parent.accept(value)
        except InputError as error:
            raise InputError(f"{where}: {error}") from None


def _refuse_circles(parameters: Mapping[str, Parameter]) -> None:
    """The message follows the conditions from the first parameter that depends on a circle."""
    sorter = TopologicalSorter({name: parameter.when for name, parameter in parameters.items()})
    try:
        sorter.prepare()
    except CycleError:
        free: set[str] = set()
        while ready := sorter.get_ready():
            free.update(ready)
            sorter.done(*ready)
        path = [next(name for name in parameters if name not in free)]
        while path[-1] not in path[:-1]:
            path.append(next(parent for parent in parameters[path[-1]].when if parent not in free))
        raise InputError(f"parameters.{path[-1]}.when: the conditions form a circle: {' > '.join(path)}") from None
