"""Find the problem that a study names."""

from dataclasses import replace
from importlib.metadata import entry_points

from dse.errors import InputError, suggest
from dse.execution.code_digest import function_digest, module_digest
from dse.problem import Problem
from dse.study.definition import Study


def find_problem(study: Study) -> Problem:
    """The problem, with a hash of its code in its identity."""
    if isinstance(study.problem, Problem):
        return _identified(study.problem, function_digest([study.problem.stages, study.problem.known]))
    installed = entry_points(group="dse.problems")
    if study.problem not in installed.names:
        raise InputError(f"problem: unknown problem {study.problem!r}; {suggest(str(study.problem), installed.names)}")
    entry = installed[study.problem]
    return _identified(entry.load()(study), module_digest(entry.module))


def _identified(problem: Problem, digest: str) -> Problem:
    return replace(problem, identity={**problem.identity, "code": digest})
