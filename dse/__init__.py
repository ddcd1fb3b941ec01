"""Design-space exploration for safety-critical embedded AI. docs/python.md describes this interface."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from dse.analysis.ordering import Ordering as Ordering
    from dse.api import check as check
    from dse.api import compare as compare
    from dse.api import emit as emit
    from dse.api import run as run
    from dse.api import sensitivity as sensitivity
    from dse.api import verify as verify
    from dse.errors import InputError as InputError
    from dse.errors import RunError as RunError
    from dse.housekeeping import cache as cache
    from dse.problem import Metric as Metric
    from dse.problem import Problem as Problem
    from dse.reporting.section import Section as Section
    from dse.reporting.terminal import show as show
    from dse.result import Result as Result
    from dse.result import load as load
    from dse.review.difference import diff as diff
    from dse.review.outputs import export as export
    from dse.review.outputs import report as report
    from dse.review.picking import pick as pick
    from dse.stages import Stage as Stage
    from dse.study.definition import Study as Study
    from dse.study.examples import examples as examples
    from dse.study.examples import init as init
    from dse.study.loading import load_study as load_study
    from dse.traces import wcet as wcet
    from dse.trial import Trial as Trial

# Imported on first use, so that `dse --help` and the workers load only what they need.
_EXPORTS = {
    "analysis.ordering": ["Ordering"],
    "api": ["check", "compare", "emit", "run", "sensitivity", "verify"],
    "errors": ["InputError", "RunError"],
    "housekeeping": ["cache"],
    "problem": ["Metric", "Problem"],
    "reporting.section": ["Section"],
    "reporting.terminal": ["show"],
    "result": ["Result", "load"],
    "review.difference": ["diff"],
    "review.outputs": ["export", "report"],
    "review.picking": ["pick"],
    "stages": ["Stage"],
    "study.definition": ["Study"],
    "study.examples": ["examples", "init"],
    "study.loading": ["load_study"],
    "traces": ["wcet"],
    "trial": ["Trial"],
}
_MODULES = {name: module for module, names in _EXPORTS.items() for name in names}


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return getattr(import_module(f"dse.{_MODULES[name]}"), name)
    from importlib.metadata import entry_points

    for entry in entry_points(group="dse.functions", name=name):
        return entry.load()
    raise AttributeError(f"module 'dse' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted(_MODULES)
