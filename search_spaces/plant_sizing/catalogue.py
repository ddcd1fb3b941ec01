"""The candidate networks for each state."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from dse.core.errors import InputError, suggest
from dse.core.tables import Sheet, fold, is_blank, read_table
from dse.evaluators.plant.errors import EstimateError
from dse.search_spaces.plant_sizing.residuals import read_residuals


@dataclass(frozen=True)
class Candidate:
    cost: float
    error: EstimateError
    latency_ms: float


def read_catalogue(file: Path, cost: str, states: Sequence[str]) -> dict[str, dict[str, Candidate]]:
    """By state and name, cheapest first. A row with no `state` is a candidate for every state."""
    sheet = read_table(file, ["name", cost])
    names = sheet.cells("name")
    owners = sheet.cells("state") if sheet.has("state") else [""] * len(sheet.rows)
    latencies = _amounts(sheet, "latency_ms") if sheet.has("latency_ms") else [0.0] * len(sheet.rows)
    candidates = list(map(Candidate, _amounts(sheet, cost), _errors(sheet), latencies))
    catalogue: dict[str, dict[str, Candidate]] = {state: {} for state in states}
    for row in sorted(range(len(names)), key=lambda row: (candidates[row].cost, -candidates[row].error.rms)):
        name = str(names[row])
        owner = str(owners[row])
        served = [state for state in states if not owner or fold(state) == fold(owner)]
        if not served:
            raise sheet.error(row, "state", f"unknown state {owner!r}; {suggest(owner, states)}")
        for state in served:
            if not name or name in catalogue[state]:
                raise sheet.error(row, "name", f"{name!r} appears twice" if name else "is blank")
            catalogue[state][name] = candidates[row]
    for state, options in catalogue.items():
        if not options:
            raise InputError(f"{file.name} has no candidate for the state {state!r}")
    return catalogue


def _errors(sheet: Sheet) -> list[EstimateError]:
    """Each row has either `residuals`, or an `error` and perhaps a `bias`."""
    rows = range(len(sheet.rows))
    references = sheet.cells("residuals") if sheet.has("residuals") else [""] * len(rows)
    errors = {}
    recorded = [row for row in rows if not is_blank(references[row])]
    for row in recorded:
        for column in filter(sheet.has, ("error", "bias")):
            if not is_blank(sheet.cells(column)[row]):
                raise sheet.error(row, column, "should be blank, since this row's residuals give its errors")
        try:
            errors[row] = EstimateError.recorded(read_residuals(sheet.file.parent, str(references[row])))
        except InputError as error:
            raise sheet.error(row, "residuals", str(error)) from None
    if stated := [row for row in rows if row not in errors]:
        bounds = _amounts(sheet.only(stated), "error")
        biases = sheet.only(stated).numbers("bias") if sheet.has("bias") else [None] * len(stated)
        for row, bound, bias in zip(stated, bounds, biases, strict=True):
            errors[row] = EstimateError(bound, float(bias or 0))
    return [errors[row] for row in rows]


def _amounts(sheet: Sheet, column: str) -> list[float]:
    amounts = []
    for row, value in enumerate(sheet.numbers(column)):
        if value is None or value < 0:
            raise sheet.error(row, column, f"should be 0 or more, but is {'blank' if value is None else value}")
        amounts.append(float(value))
    return amounts
