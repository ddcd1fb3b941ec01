"""A result as one of Optuna's storages, for its dashboard."""

import json
import sqlite3
from collections.abc import Hashable, Iterable
from contextlib import closing
from datetime import datetime
from pathlib import Path
from typing import Any

import optuna

from dse.analysis.findings import Findings
from dse.core.trial import Trial
from dse.core.values import value_key
from dse.reporting.recognising import OPTUNA_MARK
from dse.search.optuna_adapter import quiet_optuna


def write_storage(result: Findings, file: Path) -> None:
    """An SQLite storage with one study. Infeasible trials are pruned ones, so they stay off Optuna's front.

    Optuna makes the tables. The trials go in by SQL, which is hundreds of times faster than adding them one by one.
    """
    storage = optuna.storages.RDBStorage("sqlite://", engine_kwargs={"creator": lambda: sqlite3.connect(file)})
    with quiet_optuna():
        directions: Any = [f"{sense}imize" for sense in result.objectives.values()]
        study = optuna.create_study(storage=storage, study_name=result.name, directions=directions)
        study.set_metric_names(list(result.objectives))
        study.set_user_attr(OPTUNA_MARK, result.status)
    storage.engine.dispose()
    states = {"ok": "COMPLETE", "unproven": "PRUNED", "infeasible": "PRUNED", "failed": "FAIL"}
    trials = result.trials
    choices = {name: _choices(t.design[name] for t in trials if name in t.design) for name in result.parameters}
    columns = {name: _distribution(list(each.values())) for name, each in choices.items()}
    described = {name: optuna.distributions.distribution_to_json(each) for name, each in columns.items() if each}
    stamp = datetime.now().isoformat(" ", "microseconds")
    rows: dict[str, Iterable[Any]] = {
        "trials (trial_id, number, study_id, state, datetime_start, datetime_complete)": (
            (i + 1, i, 1, states[t.state], stamp, stamp) for i, t in enumerate(trials)
        ),
        "trial_params (trial_id, param_name, param_value, distribution_json)": (
            (i, name, columns[name].to_internal_repr(choices[name][value_key(value)]), described[name])
            for i, t in enumerate(trials, 1)
            for name, value in t.design.items()
        ),
        "trial_values (trial_id, objective, value, value_type)": (
            (i, place, t.metrics[name], "FINITE")
            for i, t in enumerate(trials, 1)
            for place, name in enumerate(result.objectives)
            if t.state == "ok"
        ),
        "trial_user_attributes (trial_id, key, value_json)": (
            (i, key, json.dumps(value))
            for i, t in enumerate(trials, 1)
            for key, value in _attributes(t).items()
            if key not in result.objectives or t.state != "ok"
        ),
    }
    with closing(sqlite3.connect(file)) as db, db:
        for table, values in rows.items():
            db.executemany(f"INSERT INTO {table} VALUES ({', '.join('?' * (table.count(',') + 1))})", values)


def _attributes(trial: Trial) -> dict[str, Any]:
    attributes: dict[str, Any] = {**trial.metrics, "dse trial": trial.number}
    if trial.reason:
        attributes["dse reason" if "reason" in trial.metrics else "reason"] = trial.reason
    return attributes


def _choices(values: Iterable[Any]) -> dict[Hashable, Any]:
    """By key, as Optuna can hold them. It has no sequences, and takes False for 0, so those become text."""
    distinct = {value_key(value): value for value in values}

    def needs_text(value: Any) -> bool:
        return isinstance(value, tuple | list) or (isinstance(value, bool) and int(value) in distinct)

    return {key: repr(value) if needs_text(value) else value for key, value in distinct.items()}


def _distribution(values: list[Any]) -> Any:
    if not values:
        return None
    kinds = set(map(type, values))
    distributions = optuna.distributions
    if kinds == {int}:
        return distributions.IntDistribution(min(values), max(values))
    if kinds <= {int, float}:
        return distributions.FloatDistribution(min(values), max(values))
    return distributions.CategoricalDistribution(values)
