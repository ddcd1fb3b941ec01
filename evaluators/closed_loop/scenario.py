"""The settings of one driving experiment. Light to import, so that a study validates without Numba."""

import math
from itertools import pairwise
from typing import Annotated, Literal, Self

from pydantic import Field, NegativeFloat, NonNegativeFloat, PositiveFloat, model_validator

from dse.schema import Table

STEP_S = 0.01
COMPONENTS = ("width", "distance", "heading")
UNITS = {"width": "m", "distance": "m", "heading": "rad"}


class Vehicle(Table):
    """The defaults are F1TENTH Gym's."""

    front_axle_m: PositiveFloat = 0.15875
    rear_axle_m: PositiveFloat = 0.17145
    length_m: PositiveFloat = 0.58
    width_m: PositiveFloat = 0.31
    max_steer_rad: float = Field(0.4189, gt=0, lt=1.5)
    steer_rate_rad_s: PositiveFloat = 3.2
    max_accel_m_s2: PositiveFloat = 9.51
    power_limit_speed_m_s: PositiveFloat = 7.319
    min_speed_m_s: NegativeFloat = -5.0
    max_speed_m_s: PositiveFloat = 20.0

    @property
    def wheelbase_m(self) -> float:
        return self.front_axle_m + self.rear_axle_m


class Lidar(Table):
    """The defaults are F1TENTH Gym's."""

    beams: int = Field(1080, ge=8, le=16384)
    fov_rad: float = Field(4.7, gt=0, lt=2 * math.pi)
    range_m: PositiveFloat = 30.0
    noise_m: NonNegativeFloat = 0.01


class Controller(Table):
    speed_m_s: PositiveFloat = 0.8
    lookahead_m: PositiveFloat = 1.0


class Corridor(Table):
    """A straight corridor along x, closed at both ends. Its width is linear between the (x, width) points."""

    profile_m: tuple[tuple[float, PositiveFloat], ...] = Field(
        ((-12.0, 8.0), (2.0, 8.0), (10.0, 1.0), (22.0, 1.0)), min_length=2, max_length=1000
    )

    @model_validator(mode="after")
    def _check_profile(self) -> Self:
        xs = [x for x, _ in self.profile_m]
        if any(a >= b for a, b in pairwise(xs)):
            raise ValueError(f"profile_m needs increasing x, but has {xs}")
        if not xs[0] < 0 < xs[-1]:
            raise ValueError(f"the car starts at x = 0, but profile_m spans {xs[0]} to {xs[-1]}")
        return self


class Starts(Table):
    """Every pairing of a distance from the right wall, as a share of the width, with a heading."""

    offsets: tuple[Annotated[float, Field(gt=0, lt=1)], ...] = Field(
        (0.15, 0.25, 0.32, 0.5, 0.67, 0.75, 0.85), min_length=1, max_length=32
    )
    headings_deg: tuple[Annotated[float, Field(gt=-90, lt=90)], ...] = Field(
        (-60.0, 0.0, 60.0), min_length=1, max_length=32
    )

    @property
    def pairs(self) -> list[tuple[float, float]]:
        return [(offset, heading) for offset in self.offsets for heading in self.headings_deg]


class Timing(Table):
    """An estimator takes a scan every `period_ms`, and its answer arrives `delay_ms` later."""

    delay_ms: NonNegativeFloat = 0.0
    period_ms: PositiveFloat = 10.0


class Scenario(Table):
    simulator: Literal["numba", "gym"] = "numba"
    duration_s: float = Field(12.0, ge=STEP_S, le=600)
    corridor: Corridor = Corridor()
    starts: Starts = Starts()
    vehicle: Vehicle = Vehicle()
    lidar: Lidar = Lidar()
    controller: Controller = Controller()

    @property
    def steps(self) -> int:
        return round(self.duration_s / STEP_S)
