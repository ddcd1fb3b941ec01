"""Optuna: its samplers as strategies, whose study lives in memory, and a result as one of its storages."""

import json
import sqlite3
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Any

import optuna
from optuna import samplers

from dse.errors import InputError
from dse.parameters import Design, Parameter, Value
from dse.result import Result
from dse.search.library import POPULATION, Answer, LibraryStrategy
from dse.search.strategy import Context

_MARK = "safety-dse status"
_MAX_INDEXED = 1000  # the GP sampler lists every value of an integer, so longer ranges go to Optuna as reals


class OptunaStrategy(LibraryStrategy):
    def __init__(self, sampler: Callable[..., samplers.BaseSampler], patience: int, context: Context) -> None:
        super().__init__(context)
        self.patience = patience
        directions = [optuna.study.StudyDirection.MINIMIZE] * len(context.experiment.study.objectives)
        with _quiet():
            self._study = optuna.create_study(directions=directions, sampler=sampler(seed=context.seed % 2**32))

    def suggest(self) -> tuple[Any, Design]:
        with _quiet():
            trial = self._study.ask()
            return trial, self.context.experiment.space.build(partial(_suggest_value, trial))

    def adopt(self, design: Design) -> Any:
        parameters = self.context.experiment.space.parameters
        self._study.enqueue_trial({name: _code(parameters[name], value) for name, value in design.items()})
        trial, _ = self.suggest()
        if isinstance(self._study.sampler, samplers.BaseGASampler):  # or else it would never become a parent
            self._study.sampler.get_trial_generation(self._study, self._study.get_trials(deepcopy=False)[trial.number])
        return trial

    def answer(self, handle: Any, answer: Answer) -> None:
        # Told that a trial failed, TPE keeps returning to it; told of a broken constraint, it moves on.
        if answer.excess > 0 or self.context.experiment.study.limits:
            handle.set_constraint("limits", answer.excess)
        with _quiet():
            self._study.tell(handle, answer.costs)


class OptunaGP(OptunaStrategy):
    """The GP sampler needs a constraint on every trial or on none, and with four or more objectives each running
    trial costs it gigabytes. So answers are added as new trials, and the trial that was asked is set aside."""

    def __init__(self, context: Context) -> None:
        super().__init__(samplers.GPSampler, 2, context)
        self._constrained = bool(context.experiment.study.limits)
        self._answers: list[tuple[Any, Answer]] = []

    def suggest(self) -> tuple[Any, Design]:
        handle, design = super().suggest()
        if len(self._study.directions) >= 4:
            self._set_aside(handle)
        return handle, design

    def answer(self, handle: Any, answer: Answer) -> None:
        self._set_aside(handle)
        self._answers.append((handle, answer))
        new = self._answers[-1:]
        if answer.excess > 0 and not self._constrained:
            self._constrained, new = True, self._answers
            with _quiet():
                sampler = samplers.GPSampler(seed=(self.context.seed + 1) % 2**32)
                self._study = optuna.create_study(directions=self._study.directions, sampler=sampler)
        for trial, told in new:
            constraints = {"limits": told.excess} if self._constrained else None
            given = {"params": trial.params, "distributions": trial.distributions}
            self._study.add_trial(optuna.create_trial(**given, values=told.costs, constraints=constraints))

    def _set_aside(self, handle: Any) -> None:
        with _quiet():
            handle.study.tell(handle, state=optuna.trial.TrialState.FAIL, skip_if_finished=True)


def _suggest_value(trial: optuna.Trial, parameter: Parameter) -> Value:
    if not parameter.ordered:
        return parameter.at(trial.suggest_categorical(parameter.name, range(parameter.count)))
    if _by_index(parameter):
        return parameter.at(trial.suggest_int(parameter.name, 0, parameter.count - 1))
    return parameter.from_unit(trial.suggest_float(parameter.name, 0, 1))


def _code(parameter: Parameter, value: Value) -> float:
    return parameter.index(value) if _by_index(parameter) else parameter.to_unit(value)


def _by_index(parameter: Parameter) -> bool:
    return not parameter.ordered or (0 < parameter.count <= _MAX_INDEXED and not parameter.log)


@contextmanager
def _quiet() -> Iterator[None]:
    level = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore", category=optuna.exceptions.ExperimentalWarning):
            yield
    finally:
        optuna.logging.set_verbosity(level)


tpe = partial(OptunaStrategy, samplers.TPESampler, 10)
gp = OptunaGP
nsga2 = partial(OptunaStrategy, partial(samplers.NSGAIISampler, population_size=POPULATION), 30)
nsga3 = partial(OptunaStrategy, partial(samplers.NSGAIIISampler, population_size=POPULATION), 30)


def write_storage(result: Result, file: Path, replaced: Path) -> None:
    """An SQLite storage with one study. Infeasible trials are pruned ones, so they stay off Optuna's front.

    Optuna makes the tables. The trials go in by SQL, which is hundreds of times faster than adding them one by one.
    """
    if replaced.is_file() and replaced.stat().st_size and not _is_export(replaced):
        raise InputError(f"{replaced} exists and is not an earlier export; choose another file")
    storage = optuna.storages.RDBStorage("sqlite://", engine_kwargs={"creator": lambda: sqlite3.connect(file)})
    with _quiet():
        directions: Any = [f"{sense}imize" for sense in result.objectives.values()]
        study = optuna.create_study(storage=storage, study_name=result.name, directions=directions)
        study.set_metric_names(list(result.objectives))
        study.set_user_attr(_MARK, result.status)
    storage.engine.dispose()
    states, trials = {"ok": "COMPLETE", "infeasible": "PRUNED", "failed": "FAIL"}, result.trials
    columns = {name: _distribution([t.design[name] for t in trials if name in t.design]) for name in result.parameters}
    described = {name: optuna.distributions.distribution_to_json(each) for name, each in columns.items() if each}
    stamp = datetime.now().isoformat(" ", "microseconds")
    rows: dict[str, Iterable[Any]] = {
        "trials (trial_id, number, study_id, state, datetime_start, datetime_complete)": (
            (i + 1, i, 1, states[t.state], stamp, stamp) for i, t in enumerate(trials)
        ),
        "trial_params (trial_id, param_name, param_value, distribution_json)": (
            (i, name, columns[name].to_internal_repr(value), described[name])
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
            for key, value in {**t.metrics, "dse trial": t.number, **({"reason": t.reason} if t.reason else {})}.items()
            if key not in result.objectives or t.state != "ok"
        ),
    }
    with closing(sqlite3.connect(file)) as db, db:
        for table, values in rows.items():
            db.executemany(f"INSERT INTO {table} VALUES ({', '.join('?' * (table.count(',') + 1))})", values)


def _distribution(values: list[Any]) -> Any:
    kinds, distributions = set(map(type, values)), optuna.distributions
    if not values:
        return None
    if kinds <= {int, float}:
        return (distributions.IntDistribution if kinds == {int} else distributions.FloatDistribution)(
            min(values), max(values)
        )
    return distributions.CategoricalDistribution(list(dict.fromkeys(values)))


def _is_export(file: Path) -> bool:
    """Of ours, with no study added to it since."""
    query = "SELECT count(*) = (SELECT count(*) FROM studies) AND count(*) FROM study_user_attributes WHERE key = ?"
    with suppress(sqlite3.Error), closing(sqlite3.connect(f"{file.absolute().as_uri()}?mode=ro", uri=True)) as db:
        return bool(db.execute(query, (_MARK,)).fetchone()[0])
    return False
