"""A study as the user writes it, in a file or in Python."""

import re
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import Field, PositiveFloat, ValidationError, field_validator, model_validator

from dse.errors import suggest
from dse.schema import Table, explain
from dse.search.registry import STRATEGIES

_ROUNDING = 1e-12  # 0.1 + 0.2 meets a limit of 0.3


class Limit(Table):
    min: float | None = None
    max: float | None = None

    @model_validator(mode="after")
    def _check_bounds(self) -> Self:
        if self.min is None and self.max is None:
            raise ValueError("give min, max or both")
        if self.min is not None and self.max is not None and self.min > self.max:
            raise ValueError(f"min = {self.min:g} is above max = {self.max:g}")
        return self

    def excess(self, value: float) -> float:
        """Positive outside the limit, as a share of the bound (in the metric's unit where the bound is 0)."""
        bounds = ((self.max, 1), (self.min, -1))
        return max(
            sign * (value - b) / abs(b) - _ROUNDING if b else sign * value for b, sign in bounds if b is not None
        )

    def __str__(self) -> str:
        bounds = (("at least", self.min), ("at most", self.max))
        return " and ".join(f"{words} {bound:g}" for words, bound in bounds if bound is not None)


class Heuristic(Table):
    order: list[str] = Field(default_factory=list)


class Search(Table):
    strategy: str = "auto"
    budget: int = Field(100, ge=1, le=10_000_000)
    replicates: int = Field(1, ge=1, le=1000)
    seed: int = Field(0, ge=0, lt=2**63)
    timeout_s: PositiveFloat = 600

    @field_validator("strategy")
    @classmethod
    def _check_strategy(cls, name: str) -> str:
        if name != "auto" and name not in STRATEGIES:
            raise ValueError(f"unknown strategy {name!r}; {suggest(name, ['auto', *STRATEGIES])}")
        return name


class Study(Table):
    """The keys of a study file as keyword arguments. Raises `InputError` if any is wrong."""

    name: str = "study"
    problem: Any = None
    parameters: dict[str, Any] = Field(default_factory=dict)
    objectives: dict[str, Literal["min", "max"]] = Field(min_length=1, max_length=6)
    limits: dict[str, Limit] = Field(default_factory=dict)
    heuristic: Heuristic = Heuristic()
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

    @property
    def default_out(self) -> Path:
        return Path("results", re.sub(r"[^\w.-]+", "_", self.name).strip(".") or "study")
