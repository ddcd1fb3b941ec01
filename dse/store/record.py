"""What a result holds besides observations: the log of what was done to it, and what was worked out."""

from dataclasses import asdict, dataclass, field, is_dataclass, replace
from typing import Any, Literal, Self

from dse.core.ordering import Ordering
from dse.core.parameters import Design
from dse.core.section import Section
from dse.core.space import design_key
from dse.core.trial import Trial
from dse.core.values import is_allowed
from dse.store.damage import checker
from dse.study.description import StudyDescription
from dse.study.source import StudySource

FORMAT_VERSION = 2


@dataclass(frozen=True)
class Ending:
    state: Literal["finished", "interrupted", "failed"]
    reason: str
    time: str
    workers: list[str] = field(default_factory=list)
    """The other machines that took part."""


@dataclass(frozen=True)
class LogEntry:
    """One command that wrote to the result."""

    kind: Literal["run", "resume", "restart", "compare", "confirm"]
    """A restart is the run of a changed study where every trial had failed. It sets those aside."""

    command: str
    started: str
    software: dict[str, str]
    machine: dict[str, str]
    study: StudyDescription
    source: StudySource | None
    changes: list[str] = field(default_factory=list)
    """To the study, since the entry before."""

    reused: str = ""
    """The result whose evaluations it started from."""

    format_version: int = FORMAT_VERSION
    """1 for the entry that stands for all that happened to a folder of that format."""

    number: int = 0
    remarks: list[str] = field(default_factory=list)
    ending: Ending | None = None
    """None while it runs, and after it was killed."""

    @property
    def is_run(self) -> bool:
        return self.kind not in ("compare", "confirm")

    def data(self) -> dict[str, Any]:
        """As JSON."""
        return asdict(replace(self, study=None)) | {"study": self.study.data()}  # type: ignore[arg-type]

    @classmethod
    def from_data(cls, data: dict[str, Any]) -> Self:
        fields = dict(data)
        fields["study"] = StudyDescription.model_validate(data["study"])
        fields["source"] = StudySource(**data["source"]) if data["source"] else None
        return cls(**fields)


@dataclass(frozen=True)
class HeuristicPlan:
    designs: list[Design]
    capped: bool = False
    """Whether it would have gone on."""


@dataclass(frozen=True)
class RaceRuns:
    strategy: str
    seeded: bool
    runs: list[list[Design]]
    """For each seed, the designs in the order proposed."""


@dataclass(frozen=True)
class LongerPlan:
    design: Design
    samples: int


@dataclass(frozen=True)
class Record:
    log: list[LogEntry]
    orderings: list[Ordering] = field(default_factory=list)
    effects: list[Ordering] = field(default_factory=list)
    """The study's own main effects, if its trials show them: one ordering, against which the others are tested."""

    heuristics: dict[str, HeuristicPlan] = field(default_factory=dict)
    race: list[RaceRuns] = field(default_factory=list)
    pruned: list[Trial] = field(default_factory=list)
    """If the known limits leave no design: those that come nearest."""

    sections: list[Section] = field(default_factory=list)
    """The problem's own."""

    evidence: dict[int, list[Section]] = field(default_factory=dict)
    """Likewise, by trial number."""

    measured_on: str = ""
    outdated_up_to: int = 0
    """Observations up to this id stand until they are repeated, but their code cannot be shown unchanged."""

    format_1_time: float | None = None
    """While evaluations of format 1 are taken to hold: when they ended. A file modified later casts doubt on them."""

    longer: list[LongerPlan] = field(default_factory=list)
    """The longer measurements, each as it was fixed before it began."""

    longer_s: float = 0.0
    """The time that they have taken."""

    def longer_samples(self, design: Design) -> int:
        """0 if it has no longer measurement."""
        return next((plan.samples for plan in self.longer if design_key(plan.design) == design_key(design)), 0)

    @property
    def study(self) -> StudyDescription:
        return self.log[-1].study

    @property
    def last_run(self) -> LogEntry:
        return next(entry for entry in reversed(self.log) if entry.is_run)


def require_sound(record: Record) -> None:
    """Raises if JSON has put something of the wrong type into it."""
    checker(Record).validate_python(_as_fields(record))
    has_run = any(entry.is_run for entry in record.log)
    if record.log and not (has_run and record.study.objectives and record.study.seeds):
        raise ValueError("the study is incomplete")
    for study in (entry.study for entry in record.log):
        named = {*study.objectives, *study.identity.limits} - {metric.name for metric in study.metrics}
        if named or study.objectives != study.identity.objectives or study.pick.weights.keys() - study.objectives:
            raise ValueError("the study's objectives and metrics disagree")
    if any(not samples for ordering in (*record.orderings, *record.effects) for samples in ordering.samples.values()):
        raise ValueError("an ordering has no samples")
    if not all(entry.runs for entry in record.race):
        raise ValueError("a race has no runs")
    designs = [design for plan in record.heuristics.values() for design in plan.designs]
    designs += [design for entry in record.race for run in entry.runs for design in run]
    designs += [plan.design for plan in record.longer]
    if not all(is_allowed(value) for design in designs for value in design.values()):
        raise ValueError("a design has a value of an unknown kind")


def _as_fields(value: Any) -> Any:
    """pydantic would take an instance of a dataclass on trust. Figures are long, and never looked into."""
    if isinstance(value, Section):
        return _as_fields(vars(value) | {"figures": []}) | {"figures": value.figures}
    if is_dataclass(value):
        return _as_fields(vars(value))
    if isinstance(value, dict):
        return {name: _as_fields(item) for name, item in value.items()}
    return list(map(_as_fields, value)) if isinstance(value, list) else value


def read_part(name: str, data: Any) -> Any:
    """A field of the record, from its JSON."""
    match name:
        case "orderings" | "effects":
            return [Ordering(**fields) for fields in data]
        case "heuristics":
            return {heuristic: HeuristicPlan(**fields) for heuristic, fields in data.items()}
        case "race":
            return [RaceRuns(**fields) for fields in data]
        case "longer":
            return [LongerPlan(**fields) for fields in data]
        case "pruned":
            return [Trial(**fields) for fields in data]
        case "sections":
            return list(map(Section.from_json, data))
        case "evidence":
            return {int(number): list(map(Section.from_json, sections)) for number, sections in data.items()}
    return data
