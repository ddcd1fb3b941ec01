"""Recognise the rows in which a spreadsheet sums up the others."""

import math
import re
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

_TOTAL = re.compile(r"(grand |sub-? ?)?totals?( \(.*\))?:?", re.IGNORECASE)
_STATISTIC = re.compile(r"(Sum|SUM|Average|AVERAGE|Avg|AVG|Mean|MEAN):?")
ROUNDED = 0.01  # a total is often shown with fewer digits

Number = Callable[[Any], float | None]


class Totals(NamedTuple):
    certain: set[int]
    doubtful: list[int]
    """Rows called Total that may be data, since nothing else about them is like a total."""


def find_totals(rows: Sequence[Sequence[Any]], number: Number) -> Totals:
    """A label alone is not enough, since "total" or "mean" may be a parameter's value. `number` reads a cell."""
    labels = {row: place for row, cells in enumerate(rows) if (place := place_of_label(cells)) is not None}
    found = Totals(set(), [])
    data = [cells for row, cells in enumerate(rows) if row not in labels] if labels else []
    if not data:
        return found
    columns = [[number(cell) for cell in column if cell != ""] for column in zip(*data, strict=True)]
    sums = {place: sum(filter(None, column)) for place, column in enumerate(columns) if _mostly_numbers(column)}
    full = [place for place, column in enumerate(columns) if len(column) == len(data)]
    for row, place in labels.items():
        cells = rows[row]
        label = cells[place]
        own = {at: value for at in sums if (value := number(cells[at]))}
        summed = [math.isclose(value, sums[at], rel_tol=ROUNDED) for at, value in own.items()]
        averaged = [math.isclose(value * len(columns[at]), sums[at], rel_tol=ROUNDED) for at, value in own.items()]
        is_last = len(rows) - row <= len(labels)
        if place in sums or not columns[place]:  # text where no other row has any
            found.certain.add(row)
        elif _TOTAL.fullmatch(label):
            has_gaps = any(cells[at] == "" for at in full)
            is_a_value = label == "total" and (len(labels) > 1 or not is_last)
            if label.casefold().startswith("sub") or (not is_a_value and (has_gaps or any(summed))):
                found.certain.add(row)
            elif not is_a_value:
                found.doubtful.append(row)
        elif is_last and own and len(data) > 1 and (all(summed) or all(averaged)):
            found.certain.add(row)
    return found


def place_of_label(cells: Sequence[Any]) -> int | None:
    for place, cell in enumerate(cells):
        if cell != "":
            is_label = isinstance(cell, str) and (_TOTAL.fullmatch(cell) or _STATISTIC.fullmatch(cell))
            return place if is_label else None
    return None


def _mostly_numbers(column: Sequence[float | None]) -> bool:
    return column.count(None) < len(column) / 2
