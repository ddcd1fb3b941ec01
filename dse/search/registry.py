"""The strategies by name. Each is imported only when it is used."""

from pkgutil import resolve_name
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from dse.search.strategy import Context, Strategy
    from dse.study.experiment import Experiment

STRATEGIES = {
    "exhaustive": "dse.search.sampling:exhaustive",
    "random": "dse.search.sampling:random",
}


def choose_strategy(experiment: "Experiment") -> str:
    search, size = experiment.study.search, experiment.admissible
    if search.strategy != "auto":
        return search.strategy
    return "exhaustive" if size is not None and size <= search.budget else "random"


def create_strategy(name: str, context: "Context") -> "Strategy":
    strategy: Strategy = resolve_name(STRATEGIES[name])(context)
    return strategy
