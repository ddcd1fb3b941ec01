"""Gather one column's numbers row by row, in a few bytes each."""

from array import array
from typing import Any

import numpy as np

from dse.core.errors import InputError
from dse.core.tables import Sheet, as_number, is_blank
from dse.core.traces.trace import Trace
from dse.core.traces.units import NANOSECONDS, converted, split_unit, unit_in_name, unit_named


class Column:
    """Whether 1,234 has a decimal comma may show only further down, so both readings are kept until the end."""

    def __init__(self, head: Sheet, name: str) -> None:
        head.cells(name)  # refuses a name that is missing or repeated
        self.place = head.columns.index(name)
        self.total = 0.0
        self._head = head
        self._name = name
        self._named_unit = unit_in_name(name)
        self._by_mark = {".": array("d"), ",": array("d")}
        self._marks_seen: set[str] = set()
        self._first_ambiguous: tuple[int, str] | None = None
        self._units: list[str | None] = []
        self._unit_places = array("B")

    def __len__(self) -> int:
        return len(self._unit_places)

    def add(self, line: int, cell: Any, unit_cell: str = "") -> None:
        number, unit = split_unit(cell)
        if unit_cell and unit is None:
            unit = unit_named(unit_cell)
            if unit is None:
                raise self._error(line, f"its unit, {unit_cell!r}, is not a unit of time")
        point, comma = as_number(number, "."), as_number(number, ",")
        if point is None:
            if comma is None:
                raise self._error(line, "has no value" if is_blank(cell) else f"{cell!r} is not a finite number")
            self._marks_seen.add(",")
            point = comma
        elif comma is None:
            self._marks_seen.add(".")
            comma = point
        elif point != comma and self._first_ambiguous is None:
            self._first_ambiguous = line, number
        self._by_mark["."].append(point)
        self._by_mark[","].append(comma)
        self.total += point
        self._add_unit(line, unit or self._named_unit)

    def trace(self) -> Trace:
        """Mixed units become that of the column's name, or else the finest."""
        times = np.frombuffer(self._by_mark[self._mark()])
        units = [unit for unit in self._units if unit]
        if not units:
            return Trace(times)
        common = self._named_unit or min(units, key=lambda unit: NANOSECONDS.get(unit, 0))
        if units != [common]:
            factors = np.array([converted(1, unit, common) for unit in units])
            times = times * factors[np.frombuffer(self._unit_places, np.uint8)]
        return Trace(times, common)

    def _add_unit(self, line: int, unit: str | None) -> None:
        if unit not in self._units:
            self._units.append(unit)
            if None in self._units and len(self._units) > 1:
                raise self._error(line, "some times have a unit and others none; give each its unit")
        self._unit_places.append(self._units.index(unit))

    def _mark(self) -> str:
        if self._first_ambiguous is None:
            return "."
        if len(self._marks_seen) == 1:
            return next(iter(self._marks_seen))
        line, cell = self._first_ambiguous
        mark = self._head.file_mark(cell)
        if mark is None:
            readings = f"{as_number(cell, '.')} or {as_number(cell, ',')}"
            raise self._error(line, f"{cell!r} may be {readings}; write it without ambiguity")
        return mark

    def _error(self, line: int, problem: str) -> InputError:
        return InputError(
            f"{self._head.file.name}, line {line}, column {self._name.removeprefix('column ')}: {problem}"
        )
