"""Design-space exploration for safety-critical embedded AI. docs/python.md describes this interface."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from dse.api.evaluating import check as check
    from dse.api.evaluating import compare as compare
    from dse.api.evaluating import confirm as confirm
    from dse.api.evaluating import emit as emit
    from dse.api.evaluating import run as run
    from dse.api.evaluating import sensitivity as sensitivity
    from dse.api.evaluating import verify as verify
    from dse.api.housekeeping import cache as cache
    from dse.api.outputs import diff as diff
    from dse.api.outputs import export as export
    from dse.api.outputs import report as report
    from dse.api.outputs import show as show
    from dse.api.picking import pick as pick
    from dse.api.picking import recommend as recommend
    from dse.api.result import Result as Result
    from dse.api.result import load as load
    from dse.api.traces import wcet as wcet
    from dse.core.errors import InputError as InputError
    from dse.core.errors import RunError as RunError
    from dse.core.metric import Metric as Metric
    from dse.core.ordering import Ordering as Ordering
    from dse.core.problem import Problem as Problem
    from dse.core.section import Grid as Grid
    from dse.core.section import Section as Section
    from dse.core.stages import Stage as Stage
    from dse.core.trial import Trial as Trial
    from dse.core.unproven import Unproven as Unproven
    from dse.study.definition import Study as Study
    from dse.study.examples import examples as examples
    from dse.study.examples import init as init
    from dse.study.loading import load_study as load_study

# Imported on first use, so that `dse --help` and the workers load only what they need.
_EXPORTS = {
    "core.ordering": ["Ordering"],
    "api.evaluating": ["check", "compare", "confirm", "emit", "run", "sensitivity", "verify"],
    "core.errors": ["InputError", "RunError"],
    "api.housekeeping": ["cache"],
    "core.metric": ["Metric"],
    "core.problem": ["Problem"],
    "core.section": ["Grid", "Section"],
    "api.result": ["Result", "load"],
    "api.outputs": ["diff", "export", "report", "show"],
    "api.picking": ["pick", "recommend"],
    "core.stages": ["Stage"],
    "study.definition": ["Study"],
    "study.examples": ["examples", "init"],
    "study.loading": ["load_study"],
    "api.traces": ["wcet"],
    "core.trial": ["Trial"],
    "core.unproven": ["Unproven"],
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
