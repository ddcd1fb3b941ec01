"""A trace, or a histogram, from a table of any layout."""

import logging
import math
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from dse.core.arrays import Floats
from dse.core.errors import InputError
from dse.core.tables import Sheet, as_number, fold
from dse.core.totals import ROUNDED, place_of_label
from dse.core.traces.column import Column
from dse.core.traces.layout import Layout, counts_rows, guess_layout, layout_with, starts_as_number
from dse.core.traces.trace import Trace, choose
from dse.core.traces.units import split_unit, unit_named

_COUNTS = re.compile(r"(n(um)?_|number_of_|bin_)?(counts?|cnt|freq(uency)?|occurrences?|hits|samples|runs)|n")
_ROW_NUMBERS = re.compile(r"run|sample|iter(ation)?|trial|cycle|index|idx|id|i|n|no\.?|column_1")
_AGGREGATE = re.compile(r"(^|[\W_])(mean|average|avg|median)($|[\W_])")
_UNIT_COLUMNS = ("unit", "units", "time_unit")
_log = logging.getLogger("dse")


def read_tabular(file: Path, column: str | None) -> Trace:
    layout = _layout(file, column)
    head = layout.head()
    counts = _column_of_counts(head)
    if counts and (bins := _columns_of_bins(head, counts)):
        if column and fold(column) == fold(counts):
            raise InputError(f"{file.name}: {counts} counts runs; choose with --column from {', '.join(bins)}")
        return _histogram(layout, head, choose(file, "columns of times", bins, column), counts, chosen=bool(column))
    name = choose(file, "columns", head.columns, column) if column else _only_column_of_numbers(head)
    [trace] = _read_columns(layout, head, [name])
    if len(head.columns) > 1 and _may_be_counts(name, trace):
        doubt = f"{file.name}: {name} may be a histogram's counts. If so, head the columns `time` and `count`."
        if not column:
            raise InputError(f"{doubt} If it holds times, choose with --column from {name}")
        _log.warning(doubt)
    if _AGGREGATE.search(fold(name)):
        _log.warning(f"{file.name}: {name} seems to hold averages. A bound on those does not hold for single runs.")
    return trace


def _layout(file: Path, column: str | None) -> Layout:
    """The guess comes first, since messages offer its names. A known name finds the header where the guess fails."""
    if not column:
        return guess_layout(file)
    try:
        guess = guess_layout(file)
    except InputError:
        if known := layout_with(file, [column]):
            return known
        raise
    if fold(column) in map(fold, guess.names):
        return guess
    return layout_with(file, [column]) or guess


def _columns_of_numbers(head: Sheet) -> dict[str, list[Any]]:
    rows = [row for row in head.rows if place_of_label(row) is None] or head.rows  # without a row of totals
    cells = {name: [row[place] for row in rows] for place, name in enumerate(head.columns)}
    return {name: cells[name] for name in cells if any(map(starts_as_number, cells[name]))}


def _only_column_of_numbers(head: Sheet) -> str:
    columns = _columns_of_numbers(head)
    names = [name for name, cells in columns.items() if not counts_rows(cells)]
    if not names:
        raise InputError(f"{head.file.name} has no column of numbers but one that counts its rows")
    name = choose(head.file, "columns of numbers", names, None)
    for row, cell in enumerate(head.cells(name)):
        if re.fullmatch(r"[\d.,]+( +[\d.,]+)+", str(cell)):
            raise head.error(row, name, f"{cell!r} may be one number or several; separate columns by commas or tabs")
    return name


def _read_columns(layout: Layout, head: Sheet, names: list[str]) -> list[Trace]:
    """The first of `names` holds the times."""
    columns = [Column(head, name) for name in names]
    unit_place = _place_of_units(head)
    labels_of_data: set[str] = set()
    for line, cells in layout.rows():
        place = place_of_label(cells)
        if place is not None and cells[place] not in labels_of_data:
            if _sums_up(head, cells, place, columns[-1]):
                continue
            labels_of_data.add(cells[place])
            _log.warning(f"{head.file.name}, line {line}: {cells[place]} is read as a run. Delete it if it is none.")
        unit = "" if unit_place is None else str(cells[unit_place])
        for column in columns:
            column.add(line, cells[column.place], unit)
    return [column.trace() for column in columns]


def _place_of_units(head: Sheet) -> int | None:
    """The name alone is not enough, since a unit may also be a device."""
    for place, name in enumerate(head.columns):
        if fold(name) in _UNIT_COLUMNS and unit_named(str(head.rows[0][place])):
            return place
    return None


def _sums_up(head: Sheet, cells: Sequence[Any], label_place: int, column: Column) -> bool:
    """Whether a row called Total or Mean is a spreadsheet's, rather than a run of a task with that name."""
    others = [row[label_place] for row in head.rows if place_of_label(row) is None]
    if others and all(cell == "" or starts_as_number(cell) for cell in others):
        return True
    number, _ = split_unit(cells[column.place])
    value = as_number(number, ".") or as_number(number, ",") or 0
    return len(column) > 1 and any(math.isclose(value * n, column.total, rel_tol=ROUNDED) for n in (1, len(column)))


def _column_of_counts(head: Sheet) -> str | None:
    columns = _columns_of_numbers(head).items()
    return next((name for name, cells in columns if _COUNTS.fullmatch(fold(name)) and not counts_rows(cells)), None)


def _columns_of_bins(head: Sheet, counts: str) -> list[str]:
    return [name for name in _columns_of_numbers(head) if name != counts and not _ROW_NUMBERS.fullmatch(fold(name))]


def _histogram(layout: Layout, head: Sheet, name: str, counts_name: str, chosen: bool) -> Trace:
    """Times that are in no order are a trace after all, with some other count beside them."""
    bins, counted = _read_columns(layout, head, [name, counts_name])
    steps = np.diff(bins.times)
    if not ((steps > 0).all() or (steps < 0).all()):
        if chosen:
            return bins
        raise InputError(
            f"{head.file.name} has counts, but its times are in no order. Sort it if it is a histogram; if each row is "
            f"one run, choose with --column from {name}"
        )
    if not _are_counts(counted.times):
        raise InputError(f"{head.file.name}, column {counts_name}: a histogram needs whole numbers of runs, not shares")
    order = np.argsort(bins.times)
    return replace(bins, times=bins.times[order], counts=counted.times[order].astype(np.int64))


def _are_counts(numbers: Floats) -> bool:
    return bool(np.all((numbers >= 0) & (numbers < 1e15) & (numbers % 1 == 0)))


def _may_be_counts(name: str, trace: Trace) -> bool:
    """Counts die away to nothing, or nearly and smoothly. Times do neither."""
    if _COUNTS.fullmatch(fold(name)):
        return True
    numbers = trace.times
    names_a_time = re.search("time|latency|duration", fold(name)) and not re.search("count|number", fold(name))
    if trace.unit or names_a_time or not _are_counts(numbers):
        return False
    smooth = np.abs(np.diff(numbers)).sum() < np.abs(numbers - np.median(numbers)).sum()
    return bool(numbers.min() <= 1 or (smooth and numbers.min() < numbers.max() / 20))
