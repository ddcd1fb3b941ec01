"""What a result keeps of its study, so that reading it needs none of the study's code."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from pydantic import BaseModel, ConfigDict, Field

from dse.core.imported import Imported
from dse.core.limits import Limit
from dse.core.metric import Metric
from dse.core.observation import Judge, Purpose
from dse.execution.libraries import describe_library_change
from dse.study.definition import MOST_SEEDS, Heuristic, Pick, Search


class _Described(BaseModel):
    model_config = ConfigDict(frozen=True, populate_by_name=True, defer_build=True)


class Identity(_Described):
    """All that decides a trial's metrics and state, as far as can be told before anything runs."""

    parameters: dict[str, str]
    parameter_order: list[str] = Field(alias="parameter order")
    objectives: dict[str, str]
    limits: dict[str, Limit]
    settings: dict[str, Any]
    search: dict[str, int]
    hashes: dict[str, str]
    modules: dict[str, str] = Field(default_factory=dict)
    libraries: dict[str, str] = Field(default_factory=dict)
    """These two only say what it was that changed a hash."""

    def data(self) -> dict[str, Any]:
        limits = {name: limit.bounds() for name, limit in self.limits.items()}
        return self.model_dump(by_alias=True) | {"limits": limits}


class StudyDescription(_Described):
    name: str
    problem: str | None
    identity: Identity
    objectives: dict[str, str]
    search: Search
    strategy: str
    """The one that `search.strategy` stood for."""

    metrics: list[Metric]
    pick: Pick = Pick()
    heuristic: Heuristic = Heuristic()
    caution: str = ""
    assumptions: dict[str, str] = Field(default_factory=dict)
    imported: dict[str, Imported] = Field(default_factory=dict)
    known: list[str]
    seeds: list[int]
    fresh_seeds: list[int]
    """Those that every finalist gets."""

    repeatable: bool = True
    """False for recorded results, whose seeds only number their rows."""

    max_seeds: int = 0
    """The most fresh seeds that a design gets while the answer is open."""

    space_size: int | None
    estimated_size: float | None = None
    admissible: int | None

    @cached_property
    def every_fresh_seed(self) -> list[int]:
        """In the order in which a finalist gets them."""
        return self.search.derive_seeds("fresh", MOST_SEEDS) if self.fresh_seeds else []

    def judge(self, purpose: Purpose) -> Judge:
        fatal = [metric.name for metric in self.metrics if metric.fatal]
        worst_of = {metric.name: metric.combine for metric in self.metrics if metric.combine != "mean"}
        flagged = [metric.name for metric in self.metrics if metric.caveat == "unproven"]
        judge = Judge(self.seeds, list(self.objectives), self.identity.limits, fatal, worst_of, flagged=flagged)
        if purpose.on_fresh_seeds:
            return replace(judge, seeds=self.fresh_seeds, later_seeds=self.every_fresh_seed[len(self.fresh_seeds) :])
        if purpose is Purpose.SELECTION:  # which need give neither every objective nor every limited metric
            return Judge([], [], {})
        if purpose is Purpose.LONGER:  # likewise, but a missed limit still skips the rest
            return Judge([], [], self.identity.limits)
        return judge

    def choices(self) -> dict[str, Any]:
        """What may differ from one run of a study to the next."""
        search = self.search.model_dump() | {"strategy": self.strategy}
        return {"search": search, "heuristic": self.heuristic.model_dump(), "pick": self._pick_data()}

    def data(self) -> dict[str, Any]:
        """As JSON."""
        return self.model_dump() | {"identity": self.identity.data(), "pick": self._pick_data()}

    def _pick_data(self) -> dict[str, Any]:
        return self.pick.model_dump(exclude_defaults=True)


@dataclass(frozen=True)
class StudyChange:
    path: tuple[str, ...]
    before: Any
    now: Any

    def __str__(self) -> str:
        part = self.path[0]
        name = self.path[-1]
        if part == "hashes":
            return f"{name} has changed"
        if part == "modules":
            return f"the module {name} has changed"
        if part == "libraries":
            return describe_library_change(name, self.before, self.now)
        before, now = ("unset" if value is None else value for value in (self.before, self.now))
        return f"{'.'.join(self.path)} was {before} and is now {now}"


def changes_between(before: Any, now: Any, path: tuple[str, ...] = ()) -> Iterator[StudyChange]:
    """Of nested dictionaries. A module or library that only one side has is left out, since its importer changed."""
    if isinstance(before, dict) and isinstance(now, dict):
        for name in before | now:
            if path not in (("modules",), ("libraries",)) or (name in before and name in now):
                yield from changes_between(before.get(name), now.get(name), (*path, name))
    elif before != now:
        yield StudyChange(path, before, now)
