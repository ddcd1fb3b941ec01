"""The settings of one driving experiment. Light to import, so that a study validates without Numba."""

import math
from itertools import pairwise, product
from typing import Annotated, Any, Literal, Self

from pydantic import Field, NegativeFloat, NonNegativeFloat, PositiveFloat, model_validator

from dse.core.schema import Schema

STEP_S = 0.01
MAX_DURATION_S = 3600
COMPONENTS = ("width", "distance", "heading")
MAX_CAR_STEPS = 10_000_000
MAX_PLACES = 4096
UNITS = {"width": "m", "distance": "m", "heading": "rad", "steering": "rad", "speed": "m/s"}
COMMANDS = ("steering", "speed")
SHIPPED_CONTROLLERS = ("pure_pursuit", "stanley", "follow_the_gap")
CONTROLLER_ARGUMENTS = (
    *COMPONENTS,
    *("scans", "angles", "speed", "target_speed", "state", "memory"),
    *("lookahead_m", "wheelbase_m", "car_width_m", "step_s"),
)


class Vehicle(Schema):
    """The defaults are F1TENTH Gym's."""

    model: Literal["kinematic", "dynamic"] = "kinematic"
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
    # The dynamic model alone reads these. A stiffness is side force for each unit of load and radian of slip.
    friction: PositiveFloat = 1.0489
    front_stiffness: PositiveFloat = 4.718
    rear_stiffness: PositiveFloat = 5.4562
    mass_height_m: NonNegativeFloat = 0.074
    mass_kg: PositiveFloat = 3.74
    inertia_kg_m2: PositiveFloat = 0.04712

    @property
    def wheelbase_m(self) -> float:
        return self.front_axle_m + self.rear_axle_m


class Lidar(Schema):
    """The defaults are F1TENTH Gym's."""

    beams: int = Field(1080, ge=8, le=16384)
    fov_rad: float = Field(4.7, gt=0, lt=2 * math.pi)
    range_m: PositiveFloat = 30.0
    noise_m: NonNegativeFloat = 0.01
    dropped: float = Field(0.0, ge=0, le=0.5)
    """The share of rays that get no echo."""

    dropped_run: float = Field(8.0, ge=1, le=1000)
    """How many neighbouring rays are dropped together, on average."""

    dropped_reading: Literal["range", "zero"] = "range"

    def perfect(self) -> "Lidar":
        return self.model_copy(update={"noise_m": 0.0, "dropped": 0.0})

    def within(self, reach_m: float) -> "Lidar":
        """A cheaper LiDAR whose readings are the same once cut to `reach_m`."""
        return self.model_copy(update={"range_m": min(self.range_m, reach_m + 8 * self.noise_m)})


class Controller(Schema):
    function: Any = "pure_pursuit"
    """One of `SHIPPED_CONTROLLERS`, or the user's own. In a stage that is an `OwnFunction`."""

    speed_m_s: PositiveFloat = 0.8
    lookahead_m: PositiveFloat = 1.0
    cornering_m_s2: PositiveFloat | None = None
    """The target speed falls before a bend, so that the sideways and braking accelerations stay within this."""

    speed_scale: PositiveFloat = 1.0
    """Multiplies whatever speed is commanded."""

    parameters: dict[str, float] = Field(default_factory=dict)
    """Further arguments of the function."""

    state_size: int = Field(8, ge=1, le=100_000)

    @model_validator(mode="after")
    def _check_parameters(self) -> Self:
        if taken := self.parameters.keys() & {*CONTROLLER_ARGUMENTS, *type(self).model_fields}:
            raise ValueError(f"parameters: the name {min(taken)!r} has a meaning already; choose another")
        return self


class Corridor(Schema):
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


class Circuit(Schema):
    """A generated closed track."""

    seed: int = Field(0, ge=0)
    length_m: float = Field(80.0, gt=0, le=2000)
    min_width_m: PositiveFloat = 2.0
    max_width_m: PositiveFloat = 3.5

    @model_validator(mode="after")
    def _check_widths(self) -> Self:
        if self.min_width_m > self.max_width_m:
            raise ValueError(f"min_width_m = {self.min_width_m:g} is above max_width_m = {self.max_width_m:g}")
        return self


_Offset = Annotated[float, Field(gt=0, lt=1)]
_HeadingDeg = Annotated[float, Field(gt=-90, lt=90)]


class Starts(Schema):
    """Every combination of a station along the track, a distance from the right wall as a share of the width, and a
    heading. Or else the listed `places`."""

    stations: int = Field(1, ge=1, le=100)
    offsets: tuple[_Offset, ...] = Field((0.15, 0.25, 0.32, 0.5, 0.67, 0.75, 0.85), min_length=1, max_length=32)
    headings_deg: tuple[_HeadingDeg, ...] = Field((-60.0, 0.0, 60.0), min_length=1, max_length=32)
    places: tuple[tuple[NonNegativeFloat, _Offset, _HeadingDeg], ...] = Field((), max_length=MAX_PLACES)
    """Each is metres along the track, an offset and a heading."""

    @model_validator(mode="after")
    def _check_one_form(self) -> Self:
        if self.places and self.model_fields_set != {"places"}:
            raise ValueError("give either places, or stations, offsets and headings_deg")
        return self

    @property
    def triples(self) -> list[tuple[float, float, float]]:
        """For each car: its station's number or its place in metres, its offset and its heading."""
        return list(self.places or product(range(self.stations), self.offsets, self.headings_deg))


class Timing(Schema):
    """An estimator takes a scan every `period_ms`, and its answer arrives `delay_ms` later."""

    delay_ms: NonNegativeFloat = 0.0
    period_ms: PositiveFloat = 10.0


class Scenario(Schema):
    simulator: Literal["numba", "gym"] = "numba"
    gym_cell_m: float = Field(0.01, ge=0.001, le=0.2)
    """Of the map that Gym gets of a generated track. Its usual 5 cm moves a wall by as much as a good car deviates."""

    duration_s: float = Field(12.0, ge=STEP_S, le=MAX_DURATION_S)
    laps: int | None = Field(None, ge=1, le=100)
    """In place of a duration: each car drives so many."""

    starts: Starts = Starts()
    vehicle: Vehicle = Vehicle()
    lidar: Lidar = Lidar()
    controller: Controller = Controller()

    @model_validator(mode="after")
    def _check_size(self) -> Self:
        if self.steps * len(self.starts.triples) > MAX_CAR_STEPS:
            raise ValueError(f"starts times steps may be at most {MAX_CAR_STEPS:,}; reduce starts or duration_s")
        return self

    @property
    def steps(self) -> int:
        return round(self.duration_s / STEP_S)

    def lasting(self, steps: int) -> Self:
        return self.model_copy(update={"duration_s": steps * STEP_S})

    def with_controller(self, **changes: Any) -> Self:
        return self.model_copy(update={"controller": self.controller.model_copy(update=changes)})
