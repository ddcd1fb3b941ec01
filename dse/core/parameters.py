"""One parameter of a design, and how a study file spells it."""

import json
import math
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from decimal import Decimal
from functools import cached_property
from typing import Any, Literal, TypeAlias

import numpy as np

from dse.core.errors import InputError, suggest
from dse.core.schema import Schema, parse
from dse.core.values import Design as Design
from dse.core.values import Value as Value
from dse.core.values import is_allowed, is_finite_number, value_key, without_numpy

Better: TypeAlias = Literal["lower", "higher"]

MAX_VALUES = 10**15
_ROUNDING = Decimal("1e-9")  # of a step: eleven steps of 1/11 reach 1


@dataclass(frozen=True)
class Parameter:
    """A list of `values`, or a range from `low` to `high` that is discrete if it has a `step`."""

    name: str
    values: tuple[Value, ...] = ()
    ordered: bool = True
    low: float = 0
    high: float = 0
    step: float | None = None
    log: bool = False
    when: Mapping[str, tuple[Value, ...]] = field(default_factory=dict)
    count: int = 0  # 0 for a continuous range
    better: Better | None = None  # which way an upgrade goes; by default to a larger or later value

    @cached_property
    def worst_first(self) -> tuple[Value, ...]:
        """The listed values, so that each is an upgrade of the one before."""
        numbers: tuple[Any, ...] = self.values
        return tuple(sorted(numbers, reverse=self.better == "lower")) if self.better else self.values

    @cached_property
    def worst(self) -> Value:
        """The value from which upgrades start."""
        if self.values:
            return self.worst_first[0]
        return self.from_unit(1 if self.better == "lower" else 0)

    def at(self, index: int) -> Value:
        if self.values:
            return self.values[index]
        if isinstance(self.step, int):
            return self.low + index * self.step
        return min(float(Decimal(repr(self.low)) + index * Decimal(repr(self.step))), self.high)

    def index(self, value: Any) -> int:
        if not self.values:
            return round(float((value - self.low) / self.step))
        index = self._indices.get(value_key(value))
        return self.values.index(value) if index is None else index  # 1 stands for True, where 1 is not listed

    @cached_property
    def _indices(self) -> dict[Hashable, int]:
        return {value_key(value): index for index, value in enumerate(self.values)}

    def from_unit(self, unit: float) -> Value:
        """The value that a uniform draw from [0, 1] stands for."""
        if self.count and not self.log:
            return self.at(min(int(unit * self.count), self.count - 1))
        high = self.high + (self.step or 0)
        value = self.low * (high / self.low) ** unit if self.log else self.low + unit * (high - self.low)
        if self.step:
            return self.at(min(int((value - self.low) / self.step), self.count - 1))
        return float(min(max(value, self.low), self.high))

    def inner_value(self) -> Value:
        """A value inside the range that is unlikely to be round. A check that passes both ends may still fail on it,
        as one for whole numbers does on a real range from 1 to 5."""
        return self.from_unit(0.4321)

    def to_unit(self, value: Any) -> float:
        """The middle of the draws that give `value`."""
        if self.count and not self.log:
            return (self.index(value) + 0.5) / self.count
        step = self.step or 0
        if self.log:
            return math.log(math.sqrt(value * (value + step)) / self.low) / math.log((self.high + step) / self.low)
        return float((value - self.low) / (self.high - self.low))

    def accept(self, value: Any) -> Value:
        """The parameter's own form of a value that a user gave."""
        value = without_numpy(value)
        if self.values:
            if is_allowed(value) and (value_key(value) in self._indices or value in self.values):
                return self.at(self.index(value))
            if isinstance(value, list) and tuple(value) in self.values:  # TOML and JSON have no tuples
                return self.at(self.index(tuple(value)))
        elif is_finite_number(value) and self.low <= value <= self.high:
            own = self.at(self.index(value)) if self.step else float(value)
            if math.isclose(float(own), value):
                return own
        raise InputError(f"{value!r} is not a value of {self.name}, which takes {self}")

    def __str__(self) -> str:
        if self.values:
            text = (" < " if self.ordered else ", ").join(map(repr, self.values))
        else:
            text = f"{self.low} to {self.high}"
            if self.step:
                text += f" in steps of {self.step}"
            if self.log:
                text += " (log)"
        conditions = [f"{name} is {' or '.join(map(repr, values))}" for name, values in self.when.items()]
        return f"{text} when {' and '.join(conditions)}" if conditions else text


class _Spec(Schema):
    choices: Any = None
    ordered: Any = None
    min: Any = None
    max: Any = None
    step: Any = None
    log: bool = False
    better: Better | None = None
    when: dict[str, Any] = {}  # noqa: RUF012


def parse_parameter(name: str, given: Any) -> Parameter:
    where = f"parameters.{name}"
    spec = parse(_Spec, given if isinstance(given, Mapping) else {"choices": given}, where)
    conditions = {parent: without_numpy(given) for parent, given in spec.when.items()}
    when = {parent: tuple(v) if isinstance(v, list | tuple) else (v,) for parent, v in conditions.items()}
    is_range = spec.log or any(v is not None for v in (spec.min, spec.max, spec.step))
    forms_given = [spec.choices is not None, spec.ordered is not None, is_range]
    if forms_given.count(True) != 1:
        raise InputError(f"{where}: give exactly one of choices, ordered, or min and max")
    if is_range:
        return replace(_range(name, spec, when), better=spec.better)
    values = _values(where, spec.ordered if spec.choices is None else spec.choices)
    if spec.better and not all(map(is_finite_number, values)):
        raise InputError(f"{where}: better needs numbers; list other values under ordered, from the worst to the best")
    numeric = spec.ordered is None and all(map(is_finite_number, values))
    if numeric:
        values.sort()
    ordered = numeric or spec.ordered is not None
    return Parameter(name, tuple(values), ordered, when=when, count=len(values), better=spec.better)


def with_direction(name: str, given: Any, better: Better | None) -> Any:
    """A study's entry for a parameter, with its problem's `better` unless it has its own."""
    if better is None:
        return given
    parameter = parse_parameter(name, given)
    if parameter.better or not all(map(is_finite_number, parameter.values)):
        return given
    spec = given if isinstance(given, Mapping) else {"choices": given}
    return {**spec, "better": better}


def laid_over(offered: Mapping[str, Any], given: Mapping[str, Any]) -> dict[str, Any]:
    """A problem's parameters, with the study's entries in their place. Each keeps which way is better."""
    specs = dict(offered)
    for name, spec in given.items():
        replaced = offered.get(name)
        specs[name] = with_direction(name, spec, replaced.get("better") if isinstance(replaced, Mapping) else None)
    return specs


def _values(where: str, given: Any) -> list[Any]:
    if isinstance(given, str) or not isinstance(given, Sequence | np.ndarray) or len(given) == 0:
        raise InputError(f"{where}: should be a list of one or more values, such as [4, 8], but is {given!r}")
    values = list(map(without_numpy, given))
    seen = set()
    for value in values:
        if not is_allowed(value):
            raise InputError(
                f"{where}: {value!r} is not a finite number, a string, a boolean, None, or a tuple or list of those; "
                "list a name for it, and look that up in your code"
            )
        key = (json.dumps(value),) if isinstance(value, tuple | list) else value_key(value)  # as a command sees it
        if key in seen:
            raise InputError(f"{where}: {value!r} is listed twice")
        seen.add(key)
    return values


def _range(name: str, spec: _Spec, when: Mapping[str, tuple[Value, ...]]) -> Parameter:
    where = f"parameters.{name}"
    low = _as_written(spec.min)
    high = _as_written(spec.max)
    step = _as_written(spec.step)
    if not (is_finite_number(low) and is_finite_number(high) and low <= high):
        raise InputError(f"{where}: needs numbers with min <= max, but has min = {low!r} and max = {high!r}")
    if step is not None and not (is_finite_number(step) and step > 0):
        raise InputError(f"{where}: step should be a positive number, but is {step!r}")
    if spec.log and low <= 0:
        raise InputError(f"{where}: a log range needs min > 0, but has min = {low!r}")
    if all(isinstance(v, int) for v in (low, high, step or 1)):
        step = step or 1
    else:
        low = float(low)
        high = float(high)
        step = None if step is None else float(step)
    if low == high:
        return Parameter(name, (low,), when=when, count=1)
    count = 0
    if isinstance(step, int):
        count = (high - low) // step + 1
    elif step:
        count = int((Decimal(repr(high)) - Decimal(repr(low))) / Decimal(repr(step)) + _ROUNDING) + 1
    if count > MAX_VALUES:
        raise InputError(f"{where}: has more than {MAX_VALUES:.0e} values; write it as a real range")
    return Parameter(name, low=low, high=high, step=step, log=spec.log, when=when, count=count)


def _as_written(number: Any) -> Any:
    """np.float32(0.1) means 0.1, and not 0.10000000149."""
    return float(str(number)) if isinstance(number, np.floating) else without_numpy(number)


def find_parameter(name: str, parameters: Mapping[str, Parameter], where: str) -> Parameter:
    if name not in parameters:
        raise InputError(f"{where}: unknown parameter {name!r}; {suggest(name, parameters)}")
    return parameters[name]


def narrowed(offered: Mapping[str, Any], given: Mapping[str, Any], wider: Mapping[str, Any] = {}) -> dict[str, Any]:
    """A problem's parameters, with the study's entries in their place.

    An entry may list only the values offered, or those in `wider`, which may also name optional parameters. It keeps
    its conditions unless it has its own. A parameter whose conditions can no longer hold is left out.
    """
    specs = {name: dict(spec) for name, spec in offered.items()}
    allowed = {**{name: parse_parameter(name, spec).values for name, spec in offered.items()}, **wider}
    for name, spec in given.items():
        if name not in allowed:
            raise InputError(f"parameters.{name}: unknown parameter; {suggest(name, allowed)}")
        parameter = parse_parameter(name, spec)
        chosen = _among_offered(parameter, allowed[name])
        when = parameter.when or specs.get(name, {}).get("when", {})
        better = parameter.better or specs.get(name, {}).get("better")
        specs[name] = {"ordered" if parameter.ordered else "choices": chosen, "when": when}
        if better:
            specs[name]["better"] = better
    left = {name: parse_parameter(name, spec).values for name, spec in specs.items()}
    for spec in specs.values():
        conditions = spec.get("when", {}).items()
        spec["when"] = {parent: [v for v in values if v in left.get(parent, values)] for parent, values in conditions}
    return {name: spec for name, spec in specs.items() if all(spec["when"].values())}


def _among_offered(parameter: Parameter, offered: Sequence[Value]) -> list[Value]:
    """The parameter's values, each of which must be on offer. A continuous range is judged by its upper end."""
    asked = map(parameter.at, range(parameter.count)) if parameter.count else [parameter.high]
    chosen = []
    for value in asked:
        if type(value) is not type(offered[0]) or value not in offered:
            if isinstance(offered, range):
                span = f"{offered[0]} to {offered[-1]} in steps of {offered.step}"
            else:
                span = str(list(offered))
            raise InputError(f"parameters.{parameter.name}: {value!r} is not among what is offered here: {span}")
        chosen.append(value)
    return chosen
