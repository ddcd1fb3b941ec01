"""The settings of a GPU that the estimators share with other tenants."""

from pathlib import Path
from typing import Any, Literal, Self

from pydantic import Field, PositiveFloat, PositiveInt, model_validator

from dse.core.schema import Schema
from dse.evaluators.closed_loop.scenario import COMPONENTS
from dse.evaluators.networks.input_shapes import InputShapes


class Periodic(Schema):
    period_ms: PositiveFloat = 40.0
    deadline_ms: PositiveFloat | None = None  # the period, if not given
    batch: PositiveInt = 1
    precision: Literal["fp16", "fp32"] = "fp16"


class OtherTenant(Periodic):
    name: str = Field(pattern=r"^\w{1,40}$")
    network: Path
    input_shape: InputShapes = None


class GpuSettings(Schema):
    device: str = "orin"
    profile: Path | None = None
    technology: str = "7nm"
    tenants: tuple[OtherTenant, ...] = Field((), max_length=8)
    estimator_deadline_ms: PositiveFloat = 50.0
    profile_probability: float = Field(1e-9, gt=0, le=1e-2)
    observed_max_margin: float | None = Field(None, ge=1)  # if given, measured deadlines go by this in place of a bound
    driving: dict[str, Any] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _check_names(self) -> Self:
        names = [*COMPONENTS, *(tenant.name for tenant in self.tenants)]
        if len(set(names)) < len(names):
            raise ValueError(f"tenants need names of their own, but these are {', '.join(names)}")
        return self
