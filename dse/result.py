"""A result folder, opened for reading."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dse.analysis.front import pareto_front
from dse.analysis.indicators import RecentGain, recent_gain
from dse.analysis.ordering import Ordering
from dse.analysis.uncertainty import front_probabilities
from dse.errors import InputError
from dse.problem import Metric
from dse.space import DesignKey, design_key
from dse.store import COMPARISON, COMPARISON_FRESH, FRESH, Store, read_store
from dse.trial import Trial

if TYPE_CHECKING:
    from pandas import DataFrame
    from plotly.graph_objects import Figure

    from dse.study.definition import Study


@dataclass(frozen=True, repr=False)
class Result:
    folder: Path
    notes: dict[str, Any]
    """The study as run, and what the run recorded besides trials."""

    searched: list[Trial]
    """The trials as the search saw them, in the order proposed."""

    finalists: dict[DesignKey, Trial]
    on_fresh_seeds: dict[DesignKey, Trial]
    """The finalists, and the designs whose regret was measured again."""

    extra_trials: list[Trial]
    """Designs outside the search that a comparison evaluated."""

    study: "Study | None" = None
    """Set on the result that `run` returns, so that `compare` can evaluate a study built from live functions."""

    @cached_property
    def trials(self) -> list[Trial]:
        """In the order proposed. Finalists have their figures from fresh seeds."""
        return with_fresh_figures(self.searched, self.finalists)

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

    @cached_property
    def front_probabilities(self) -> dict[int, float]:
        """For each feasible finalist, by trial number."""
        return front_probabilities([t for t in self.trials if t.fresh and t.state == "ok"], self.objectives)

    @cached_property
    def recent_gain(self) -> RecentGain | None:
        """How much the search still improved the front towards its end."""
        return recent_gain(self.searched, self.objectives)

    @property
    def nearest_misses(self) -> list[Trial]:
        """The infeasible designs that come closest to the limits. One pruned by a known limit has number -1."""
        from dse.analysis.decision import study_limits
        from dse.study.metrics import violation

        limits = study_limits(self)
        misses = [t for t in self.trials if t.state == "infeasible"] + [
            Trial(**t) for t in self.notes.get("pruned", [])
        ]
        return sorted(misses, key=lambda t: max(violation(limits, t.metrics | r) for r in t.replicates or [{}]))[:5]

    @property
    def orderings(self) -> list[Ordering]:
        return [Ordering(**fields) for fields in self.notes.get("orderings", [])]

    def evidence(self, trial: Trial) -> list[Any]:
        """What the stages kept besides metrics, such as trajectories: one entry for each seed."""
        with read_store(self.folder) as store:
            return store.evidence(trial)

    def is_volatile(self, name: str) -> bool:
        """Whether evaluating a design again on the same seed gives another value of this metric."""
        metric = self.metrics[name]
        return metric.basis == "measured" and name not in self.known if metric.volatile is None else metric.volatile

    def dataframe(self) -> "DataFrame":
        """A row for each trial, as in the CSV export. `attrs` has the status and each metric's unit and basis."""
        from pandas import DataFrame

        from dse.reporting.exports import trial_table

        header, rows = trial_table(self)
        frame = DataFrame([row[1:] for row in rows], [row[0] for row in rows], header[1:]).rename_axis(header[0])
        frame.attrs = {"status": self.status, "metrics": {name: vars(metric) for name, metric in self.metrics.items()}}
        return frame

    def figures(self) -> dict[str, "Figure"]:
        """The report's figures by title, as Plotly's objects."""
        from dse.reporting.html import titled_figures

        return titled_figures(self)

    def _repr_html_(self) -> str:
        from dse.reporting.html import render_for_notebook

        return render_for_notebook(self)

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
    finalists, others = ({design_key(t.design): t for t in store.trials(role)} for role in (FRESH, COMPARISON_FRESH))
    return Result(folder.absolute(), notes, store.trials(), finalists, others | finalists, store.trials(COMPARISON))


def with_fresh_figures(trials: list[Trial], fresh: Mapping[DesignKey, Trial]) -> list[Trial]:
    if not fresh:
        return trials
    again = ((trial, fresh.get(design_key(trial.design))) for trial in trials)
    return [replace(other, number=trial.number, fresh=True) if other else trial for trial, other in again]
