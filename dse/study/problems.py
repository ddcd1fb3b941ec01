"""Build the problem that a study names, whichever of the four ways it does so."""

from collections.abc import Callable, Mapping
from contextlib import nullcontext
from copy import deepcopy
from dataclasses import replace
from functools import partial
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any

from dse.core.errors import InputError, suggest
from dse.core.failures import failure_from
from dse.core.imported import Imported
from dse.core.parameters import Design
from dse.core.problem import Problem
from dse.core.stages import Stage
from dse.execution.code import code_of
from dse.study.command import command_code, run_command
from dse.study.definition import Study
from dse.study.recorded import table_problem
from dse.study.user_code import UserCode


def find_problem(study: Study, code: UserCode) -> Problem:
    """The problem, with its code and input files in its identity."""
    if study.table:
        problem = table_problem(study)
    elif study.command:
        scripts = code.include(command_code(study.command, study.folder))
        run = partial(run_command, study.command, study.settings, study.search.timeout_s)
        problem = Problem(_black_box(run), identity={"the command": [study.command, scripts]})
    elif study.evaluator:
        function, digest = code.load("evaluator", study.evaluator, "design", "seed", settings=study.settings)
        problem = Problem(_black_box(partial(_call, function, study.settings)), identity={"the evaluator": digest})
    else:
        problem, digest = _staged(study, code)
        problem = replace(problem, identity={**problem.identity, "the problem's code": digest})

    identity = {**problem.identity, **{f"input {name}": study.folder / name for name in study.inputs}}
    for name in study.inputs:
        if not (study.folder / name).exists():
            raise InputError(f"inputs: {study.folder / name} does not exist")
    if study.known and not isinstance(study.known, list):
        function, identity["the known function"] = code.load("known", study.known, "design", settings=study.settings)
        problem = replace(problem, known=partial(_known, problem.known, function, study.settings))
    return replace(problem, identity=identity)


def is_built_in_problem(study: Study) -> bool:
    """Such a problem has all that it reads in its identity."""
    if not isinstance(study.problem, str) or ":" in study.problem:
        return False
    return (Path(__file__).parents[1] / "search_spaces" / study.problem).is_dir()


def _staged(study: Study, code: UserCode) -> tuple[Problem, str]:
    if isinstance(study.problem, Problem):
        return study.problem, code.identify(study.problem.stages) + code.identify(study.problem.known)
    if callable(study.problem) or ":" in str(study.problem):
        build, digest = code.load("problem", study.problem, settings=study.settings)
        try:
            with code.recorder.recording(loading=True):
                problem = build(**deepcopy(study.settings))
        except InputError:
            raise
        except Exception as error:
            raise InputError(f"problem: building it failed: {failure_from(error)}") from None
        if not isinstance(problem, Problem):
            raise InputError(f"problem: the function should return a dse.Problem, but returned {problem!r:.80}")
        return problem, digest
    installed = entry_points(group="dse.problems")
    if str(study.problem) not in installed.names:
        raise InputError(f"problem: unknown problem {study.problem!r}; {suggest(str(study.problem), installed.names)}")
    entry = installed[study.problem]
    build = entry.load()
    with nullcontext() if is_built_in_problem(study) else code.recorder.recording(loading=True):
        problem = build(study)
    return problem, code.include(code_of([entry.module]))


def _black_box(function: Callable[[Design, int], Any]) -> Stage:
    return Stage(function, reuse="study", label="evaluate", identity="evaluate black box")


def _call(function: Callable[..., Any], settings: dict[str, Any], design: Design, seed: int) -> Any:
    return function(design, seed, **(deepcopy(settings) if settings else {}))


def _known(
    own: Callable[[Design], Any] | None, given: Callable[..., Any], settings: dict[str, Any], design: Design
) -> Any:
    return {**own(design), **given(design, **settings)} if own else given(design, **settings)


def file_check_for(file: Path) -> Callable[[Path, Mapping[str, Any]], Imported] | None:
    """The installed function that checks files of this kind, if it is no study. The kind of model.py:build is py."""
    kind = file.suffix.removeprefix(".").partition(":")[0].lower()
    return next((entry.load() for entry in entry_points(group="dse.file_checks", name=kind)), None)
