"""A result folder, opened for reading."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from dse.analysis.front import pareto_front
from dse.analysis.ordering import Ordering
from dse.errors import InputError
from dse.problem import Metric
from dse.store import Store, read_store
from dse.trial import Trial


@dataclass(frozen=True, repr=False)
class Result:
    folder: Path
    notes: dict[str, Any]
    """The study as run, and what the run recorded besides trials."""

    trials: list[Trial]
    """In the order proposed."""

    @property
    def name(self) -> str:
        return str(self.notes["study"]["name"])

    @property
    def status(self) -> str:
        """finished, interrupted, failed, or running (which a killed run also leaves)."""
        return str(self.notes["status"]["state"])

    @property
    def objectives(self) -> dict[str, str]:
        return dict(self.notes["study"]["objectives"])

    @property
    def known(self) -> list[str]:
        return list(self.notes["study"]["known"])

    @cached_property
    def metrics(self) -> dict[str, Metric]:
        """The objectives first."""
        declared = {fields["name"]: Metric(**fields) for fields in self.notes["study"]["metrics"]}
        names = dict.fromkeys([*self.objectives, *declared, *(name for t in self.trials for name in t.metrics)])
        return {name: declared.get(name, Metric(name)) for name in names}

    @property
    def parameters(self) -> list[str]:
        return list(self.notes["study"]["identity"]["parameters"])

    @cached_property
    def front(self) -> list[Trial]:
        """The feasible trials that no other beats, best in the first objective first."""
        return pareto_front(self.trials, self.objectives)

    @property
    def orderings(self) -> list[Ordering]:
        return [Ordering(**fields) for fields in self.notes.get("orderings", [])]

    def evidence(self, trial: Trial) -> list[Any]:
        """What the stages kept besides metrics, such as trajectories: one entry for each seed."""
        with read_store(self.folder) as store:
            return store.evidence("search", trial.number)

    def __repr__(self) -> str:
        return f"<Result {self.name!r}, {self.status}: {len(self.trials)} trials, {len(self.front)} on the front>"


def load(folder: Result | str | Path) -> Result:
    """Open a result folder. This evaluates nothing, and runs no code from it."""
    if isinstance(folder, Result):
        return folder
    with read_store(Path(folder)) as store:
        return read_result(Path(folder), store)


def read_result(folder: Path, store: Store) -> Result:
    notes = store.notes()
    if "study" not in notes:
        raise InputError(f"{folder} holds no study yet")
    return Result(folder.absolute(), notes, store.trials("search"))
