"""The problem's settings."""

from pathlib import Path
from typing import Literal, Self

from pydantic import Field, PositiveInt, model_validator

from dse.core.schema import Schema
from dse.evaluators.microcontroller.processor import Chip
from dse.evaluators.networks.input_shapes import InputShapes
from dse.evaluators.timing.measurement import Sampling
from dse.evaluators.timing.target import Target

_FOR_MEASURING = {"target", "sampling", "technology"}


class Perception(Schema):
    """One of the F1TENTH estimators, trained as `f1tenth_sizing` does by default."""

    component: Literal["width", "distance", "heading"] = "width"
    size: Literal["a", "b", "c", "d", "e"]


class Settings(Schema):
    network: Path | None = None
    weights: Path | None = None
    input_shape: InputShapes = None
    layers: tuple[PositiveInt, ...] | None = Field(None, min_length=2, max_length=200)
    perception: Perception | None = None
    normalise: bool = True
    test_set: Path | None = None
    input_range: tuple[float, float] | None = None
    symbol: str = Field("model", pattern=r"^[A-Za-z][A-Za-z0-9_]{0,40}$")
    target: Target = Target()
    microcontroller: Chip | None = None
    sampling: Sampling = Sampling()
    technology: str = "7nm"
    references: bool = True

    @model_validator(mode="after")
    def _check(self) -> Self:
        if sum(source is not None for source in (self.network, self.layers, self.perception)) != 1:
            raise ValueError("give exactly one of network, layers and perception")
        if self.microcontroller and (unused := _FOR_MEASURING & self.model_fields_set):
            raise ValueError(f"a microcontroller's time is counted and not measured, so it takes no {min(unused)}")
        if self.input_range and not -1e38 < self.input_range[0] < self.input_range[1] < 1e38:
            raise ValueError("input_range should be [low, high], with low below high")
        return self
