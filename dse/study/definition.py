"""A study as the user writes it, in a file or in Python."""

import hashlib
import re
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import Field, NonNegativeFloat, PositiveFloat, ValidationError, field_validator, model_validator

from dse.core.errors import suggest
from dse.core.limits import Limit
from dse.core.metric import Basis, Combine
from dse.core.nesting import require_shallow
from dse.core.schema import Schema, explain
from dse.execution.needs import Needs

MOST_SEEDS = 1000
STRATEGIES = (
    "exhaustive",
    "random",
    "guided",
    *(f"optuna:{name}" for name in ("tpe", "nsga2", "nsga3", "gp")),
    *(f"pymoo:{name}" for name in ("nsga2", "nsga3", "smsemoa", "moead")),
)


class Heuristic(Schema):
    order: list[str] = Field(default_factory=list)
    errors: dict[str, list[NonNegativeFloat]] = Field(default_factory=dict)


class Pick(Schema):
    """The rule that recommends a design: the best weighted sum of the objectives or, without weights, the knee."""

    weights: dict[str, NonNegativeFloat] = Field(default_factory=dict)
    limits: dict[str, Limit] = Field(default_factory=dict)
    tolerance: float = Field(0.1, ge=0, lt=1)
    """The share of an objective that is too small to matter, for the recommendation and the verdicts."""

    @model_validator(mode="after")
    def _check_weights(self) -> Self:
        if self.weights and not any(self.weights.values()):
            raise ValueError("at least one weight should be above 0")
        return self


class MetricNotes(Schema):
    unit: str = ""
    basis: Basis | None = None
    description: str = ""
    combine: Combine = "mean"
    resolution: NonNegativeFloat | None = None


class Search(Schema):
    strategy: str = "auto"
    budget: int = Field(100, ge=1, le=10_000_000)
    replicates: int = Field(1, ge=1, le=MOST_SEEDS)
    seed: int = Field(0, ge=0, lt=2**63)
    timeout_s: PositiveFloat = 600
    start: list[dict[str, Any]] = Field(default_factory=list)
    seeded: bool = True
    fresh_seeds: int | None = Field(None, ge=0, le=MOST_SEEDS)
    max_seeds: int | None = Field(None, ge=0, le=MOST_SEEDS)
    longer_sampling_s: NonNegativeFloat = 120
    max_time_s: PositiveFloat | None = None
    min_gain: float | None = Field(None, gt=0, lt=1)

    @cached_property
    def seeds(self) -> list[int]:
        return self.derive_seeds("search", self.replicates)

    def derive_seeds(self, purpose: str, count: int) -> list[int]:
        """Every design gets the same seeds, so that a difference between two is not a difference in luck."""
        digests = (hashlib.sha256(f"{self.seed} {purpose} {index}".encode()).digest() for index in range(count))
        return [int.from_bytes(digest[:4], "little") >> 1 for digest in digests]

    @field_validator("strategy")
    @classmethod
    def _check_strategy(cls, name: str) -> str:
        if name != "auto" and name not in STRATEGIES:
            raise ValueError(f"unknown strategy {name!r}; {suggest(name, ['auto', *STRATEGIES])}")
        return name


class Study(Schema):
    """The keys of a study file as keyword arguments. Raises `InputError` if any is wrong."""

    name: str = "study"
    problem: Any = None
    evaluator: Any = None
    command: list[str] | None = Field(None, min_length=1)
    table: Path | None = None
    known: Any = None
    inputs: list[Path] = Field(default_factory=list)
    outputs: list[Path] = Field(default_factory=list)
    parameters: dict[str, Any] = Field(default_factory=dict)
    objectives: dict[str, Literal["min", "max"]] = Field(min_length=1, max_length=6)
    limits: dict[str, Limit] = Field(default_factory=dict)
    metrics: dict[str, MetricNotes] = Field(default_factory=dict)
    heuristic: Heuristic = Heuristic()
    pick: Pick = Pick()
    resources: dict[str, Needs] = Field(default_factory=dict)
    search: Search = Search()
    settings: dict[str, Any] = Field(default_factory=dict)
    folder: Path = Field(default_factory=Path.cwd)
    """Paths in the study are relative to this."""

    def __init__(self, /, **keys: Any) -> None:
        try:
            super().__init__(**keys)
        except ValidationError as invalid:
            raise explain(invalid) from None

    @field_validator("name")
    @classmethod
    def _check_name(cls, name: str) -> str:
        if not name.strip():
            raise ValueError("should not be empty")
        return name

    @field_validator("parameters", "settings")
    @classmethod
    def _check_depth(cls, table: dict[str, Any]) -> dict[str, Any]:
        require_shallow(table)
        return table

    @field_validator("folder")
    @classmethod
    def _make_absolute(cls, folder: Path) -> Path:
        return folder.absolute()

    @model_validator(mode="after")
    def _check_source(self) -> Self:
        given = [key for key in ("problem", "evaluator", "command", "table") if getattr(self, key)]
        if len(given) != 1:
            raise ValueError(f"give exactly one of problem, evaluator, command or table; found {given or 'none'}")
        if isinstance(self.known, list) and not self.table:
            raise ValueError("known: a list of columns needs a table; otherwise write 'file.py:function'")
        return self

    @property
    def default_out(self) -> Path:
        return Path("results", re.sub(r"[^\w.-]+", "_", self.name).strip(".") or "study")
