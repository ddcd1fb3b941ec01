"""The settings of the scenarios, their tracks and the estimators."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

from pydantic import Field, field_validator, model_validator

from dse.core.errors import InputError
from dse.core.schema import Schema, parse
from dse.evaluators.closed_loop.scenario import Circuit, Corridor, Scenario, Starts, Timing
from dse.evaluators.networks.input_shapes import InputShapes
from dse.evaluators.perception.architecture import SIZES, Architecture, Training

_TRACK_KEYS = ("corridor", "circuit", "map")
_STARTS_ON_A_TRACK = {"stations": 7, "offsets": (0.35, 0.5, 0.65), "headings_deg": (0.0,)}


class Drive(Scenario):
    """A scenario and the track that it takes place on, which is the default corridor if none is given."""

    name: str = ""
    corridor: Corridor | None = None
    circuit: Circuit | None = None
    map: Path | None = None
    centre_line: Path | None = None

    @model_validator(mode="after")
    def _check_track(self) -> Self:
        if sum(getattr(self, key) is not None for key in _TRACK_KEYS) > 1:
            raise ValueError("give only one of corridor, circuit and map")
        if self.centre_line and not self.map:
            raise ValueError("centre_line needs a map")
        return self

    @property
    def on_corridor(self) -> bool:
        return self.circuit is None and self.map is None

    @property
    def scenario(self) -> Scenario:
        """Only what the closed loop reads, so that other settings stay out of its cache key."""
        fields = {name: getattr(self, name) for name in Scenario.model_fields}
        # The paper's starts would put the car into the wall of a narrow track.
        if not self.on_corridor and not self.starts.places:
            fields["starts"] = Starts(**_STARTS_ON_A_TRACK | self.starts.model_dump(exclude_unset=True))
        return Scenario(**fields)


class Size(Architecture):
    """An architecture to train, or the user's own trained network."""

    network: Path | None = None
    onnx: Path | None = None
    input_shape: InputShapes = None

    @model_validator(mode="after")
    def _check_kind(self) -> Self:
        if sum(map(bool, (self.network, self.onnx, self.conv or self.hidden))) > 1:
            raise ValueError("give only one of network, onnx, and conv and hidden")
        return self


class Timings(Schema):
    width: Timing = Timing()
    distance: Timing = Timing()
    heading: Timing = Timing()


_BUILT_IN = {name: Size(**dict(architecture)) for name, architecture in SIZES.items()}


class DrivingSettings(Drive):
    scenarios: list[dict[str, Any]] = Field(default_factory=list, max_length=100)
    sizes: dict[str, Size] = Field(default_factory=lambda: dict(_BUILT_IN))
    training: Training = Training()
    timing: Timings = Timings()

    @field_validator("sizes")
    @classmethod
    def _add_built_in_sizes(cls, sizes: dict[str, Size]) -> dict[str, Size]:
        return {**_BUILT_IN, **sizes}

    def drives(self) -> list[Drive]:
        """Each scenario's keys laid over the settings; the settings alone if there are no scenarios."""
        base = self.model_dump(include=set(Drive.model_fields), exclude_unset=True)
        drives = []
        for index, keys in enumerate(self.scenarios or [{}]):
            where = f"settings.scenarios.{index}"
            own_track = any(key in keys for key in _TRACK_KEYS)
            shared = {k: v for k, v in base.items() if not (own_track and k in (*_TRACK_KEYS, "centre_line"))}
            drive = parse(Drive, _laid_over({**shared, "name": f"scenario {index + 1}"}, keys), where)
            if (drive.lidar.beams, drive.lidar.fov_rad) != (self.lidar.beams, self.lidar.fov_rad):
                raise InputError(f"{where}.lidar: all scenarios share their networks, and so beams and fov_rad")
            drives.append(drive)
        return drives


def _laid_over(base: Any, top: Any) -> Any:
    if isinstance(base, Mapping) and isinstance(top, Mapping):
        return {**base, **{key: _laid_over(base.get(key), value) for key, value in top.items()}}
    return top
