"""A result as JSON, as a table, or as CSV."""

import csv
import io
import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from itertools import combinations
from typing import Any

from dse.analysis.findings import Findings
from dse.core.ordering import Ordering
from dse.core.trial import Trial
from dse.core.values import as_cell
from dse.reporting.answer import Answer
from dse.reporting.comparison import verdicts_data


def trial_data(result: Findings, trial: Trial, chosen: bool = False) -> dict[str, Any]:
    chance = result.front_probabilities.get(trial.number)
    return {**trial.data(), "half_widths": _half_widths(result, trial, chosen), "front_probability": chance}


def answer_data(result: Findings, given: Answer) -> dict[str, Any]:
    recommendation = given.recommendation
    return {
        "status": result.status,
        "trial": given.trial and trial_data(result, given.trial, chosen=True),
        "why": " ".join(given.why),
        "margins": [{**vars(each), "limit": each.limit.bounds(), "left": each.left} for each in given.margins],
        "decided": recommendation.decided,
        "tied": [trial_data(result, trial, chosen=trial is given.trial) for trial in recommendation.certainty.tied],
        "tied_probability": recommendation.certainty.tied_probability,
        "more_seeds": recommendation.more_seeds,
        "deployment": given.deployment and asdict(given.deployment),
    }


def summary_data(result: Findings) -> dict[str, Any]:
    return {
        "name": result.name,
        "status": result.status,
        "objectives": result.objectives,
        "metrics": {name: asdict(metric) for name, metric in result.metrics.items()},
        "recent_gain": result.recent_gain and asdict(result.recent_gain),
        "nearest_misses": [] if result.best_known else [trial.data() for trial in result.nearest_misses],
        "best_known": [trial.number for trial in result.best_known],
        "heuristic_trials": [trial_data(result, trial) for trial in result.heuristic_trials],
        "verdicts": verdicts_data(result.verdicts),
    }


def orderings_data(orderings: Sequence[Ordering]) -> dict[str, Any]:
    def data(ordering: Ordering) -> dict[str, Any]:
        scores = {name: asdict(score) for name, score in ordering.scores.items()}
        return {**asdict(ordering), "order": ordering.order, "groups": ordering.groups, "scores": scores}

    disagreements = [
        {"first": first.name, "second": second.name, "above": a, "below": b}
        for first, second in combinations(orderings, 2)
        for a, b in first.contradictions(second)
    ]
    return {"orderings": [data(ordering) for ordering in orderings], "disagreements": disagreements}


def _half_widths(result: Findings, trial: Trial, chosen: bool = False) -> dict[str, float | None]:
    if len(trial.replicates) < 2:
        return {}
    names = trial.replicates[0].keys() & trial.metrics.keys()
    return {name: result.estimate(trial, name, chosen).half_width for name in trial.metrics if name in names}


def as_json(result: Findings) -> str:
    whole = {
        **summary_data(result),
        "study": result.record.study.data(),
        "trials": [trial_data(result, trial) for trial in result.trials],
        "front": [trial.number for trial in result.front],
        "proposers": result.proposers,
    }
    return json.dumps(whole) + "\n"


def log_as_json(result: Findings) -> str:
    """Apart from the trials, whose export is then the same whenever they are."""
    return json.dumps([entry.data() for entry in result.log]) + "\n"


@dataclass(frozen=True)
class Column:
    name: str
    """No other column has it."""

    cells: list[Any]
    """None where a trial has no value."""

    unit: str = ""
    parameter: str = ""
    """The one whose values it holds, if any."""


def trial_columns(result: Findings, with_heuristics: bool = False) -> list[Column]:
    """The trials' table. Our own columns keep their names. A parameter or metric that has one of those names, or the
    name of one before it, is called params_NAME or metrics_NAME."""
    trials = result.candidates if with_heuristics else result.trials
    on_front = {t.number for t in (result.best_known if with_heuristics else result.front)}
    first = [
        Column("number", [t.number for t in trials]),
        Column("state", [t.state for t in trials]),
        Column("on_front", [t.number in on_front for t in trials]),
    ]
    last = [Column("reason", [t.reason.partition("\n")[0] for t in trials])]
    if result.finalists:
        chances = [result.front_probabilities.get(t.number) for t in trials]
        last = [
            Column("fresh", [t.fresh for t in trials]),
            Column("seeds", [len(t.replicates) for t in trials]),
            Column("front_probability", chances),
            *last,
        ]
    taken = {column.name for column in (*first, *last)}
    users_names = {*result.parameters, *result.metrics}

    def unique(name: str, prefix: str) -> str:
        chosen = name
        while chosen in taken or (chosen != name and chosen in users_names):
            chosen = prefix + chosen
        taken.add(chosen)
        return chosen

    parameters = [
        Column(unique(name, "params_"), [_parameter_cell(t, name) for t in trials], parameter=name)
        for name in result.parameters
    ]
    metrics = {
        name: Column(unique(name, "metrics_"), [t.metrics.get(name) for t in trials], metric.unit)
        for name, metric in result.metrics.items()
    }
    intervals = []
    if any(len(trial.replicates) > 1 for trial in trials):
        widths = [_half_widths(result, trial) for trial in trials]
        intervals = [
            Column(unique(f"{column.name}_half_width", "metrics_"), [w.get(name) for w in widths], column.unit)
            for name, column in metrics.items()
            if name not in result.known
        ]
    return [*first, *parameters, *metrics.values(), *intervals, *last]


def _parameter_cell(trial: Trial, name: str) -> Any:
    return as_cell(trial.design[name]) if name in trial.design else None


def rows_of(columns: Sequence[Column]) -> list[tuple[Any, ...]]:
    return list(zip(*(column.cells for column in columns), strict=True))


def as_csv(result: Findings) -> str:
    columns = trial_columns(result)
    header = [column.name for column in columns]
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(map(_inert, row) for row in (header, *rows_of(columns)))
    return text.getvalue()


def _inert(cell: Any) -> Any:
    """A leading apostrophe keeps a spreadsheet from reading text as a formula."""
    return f"'{cell}" if isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@")) else cell
