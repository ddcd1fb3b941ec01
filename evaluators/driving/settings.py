"""The settings of the scenarios, their tracks and the estimators."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self, TypeAlias

from pydantic import Field, field_validator, model_validator

from dse.core.errors import InputError
from dse.core.schema import parse
from dse.evaluators.closed_loop.scenario import COMMANDS, Circuit, Corridor, Scenario, Starts, Timing
from dse.evaluators.perception.architecture import SIZES, Architecture, Training
from dse.evaluators.perception.own_networks import FileSize

_TRACK_KEYS = ("corridor", "circuit", "map")
_OF_A_MAP = ("centre_line", "race_line")
_STARTS_ON_A_TRACK = {"stations": 7, "offsets": (0.35, 0.5, 0.65), "headings_deg": (0.0,)}


class Drive(Scenario):
    """A scenario and the track that it takes place on, which is the default corridor if none is given."""

    name: str = ""
    corridor: Corridor | None = None
    circuit: Circuit | None = None
    map: Path | None = None
    centre_line: Path | None = None
    race_line: Path | None = None

    @model_validator(mode="after")
    def _check_track(self) -> Self:
        if sum(getattr(self, key) is not None for key in _TRACK_KEYS) > 1:
            raise ValueError("give only one of corridor, circuit and map")
        for key in _OF_A_MAP:
            if getattr(self, key) and not self.map:
                raise ValueError(f"{key} needs a map")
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


class Size(Architecture, FileSize):
    """An architecture or a torch module to train, or the user's own trained network."""

    module: Any = None

    @model_validator(mode="after")
    def _check_kind(self) -> Self:
        if sum(map(bool, (self.network, self.onnx, self.module, self.conv or self.hidden))) > 1:
            raise ValueError("give only one of network, onnx, module, and conv and hidden")
        if not self.is_file and (keys := self.model_fields_set & FileSize.model_fields.keys()):
            raise ValueError(f"{min(keys)} is only for a trained network")
        return self

    @property
    def is_file(self) -> bool:
        return bool(self.network or self.onnx)


Output: TypeAlias = Literal["width", "distance", "heading", "steering", "speed"]
_BUILT_IN = {name: Size(**dict(architecture)) for name, architecture in SIZES.items()}


class DrivingSettings(Drive):
    scenarios: list[dict[str, Any]] = Field(default_factory=list, max_length=100)
    sizes: dict[str, Size] = Field(default_factory=lambda: dict(_BUILT_IN))
    training: Training = Training()
    training_tracks: list[dict[str, Any]] = Field(default_factory=list, max_length=100)
    networks: dict[str, Annotated[tuple[Output, ...], Field(min_length=1)]] = Field(default_factory=dict)
    """What each gives, by the name of the parameter that holds its sizes."""

    timing: dict[str, Timing] = Field(default_factory=dict)

    @field_validator("networks")
    @classmethod
    def _check_outputs(cls, networks: dict[str, tuple[Output, ...]]) -> dict[str, tuple[Output, ...]]:
        outputs = [output for each in networks.values() for output in each]
        if twice := [output for output in outputs if outputs.count(output) > 1]:
            raise ValueError(f"{twice[0]} is given twice")
        is_policy = len(networks) == 1 and set(outputs) in ({"steering"}, set(COMMANDS))
        if set(outputs) & set(COMMANDS) and not is_policy:
            raise ValueError("a policy is the only network, and gives steering, or steering and speed")
        return networks

    @field_validator("sizes")
    @classmethod
    def _add_built_in_sizes(cls, sizes: dict[str, Size]) -> dict[str, Size]:
        return {**_BUILT_IN, **sizes}

    def drives(self) -> list[Drive]:
        """Each scenario's keys laid over the settings; the settings alone if there are no scenarios."""
        return self._drives(self.scenarios or [{}], "scenarios")

    def training_drives(self) -> list[Drive]:
        for index, keys in enumerate(self.training_tracks):
            if not keys.keys() & set(_TRACK_KEYS) or keys.keys() - {*_TRACK_KEYS, *_OF_A_MAP}:
                raise InputError(f"settings.training_tracks.{index}: should give a circuit, a corridor or a map alone")
        return self._drives(self.training_tracks, "training_tracks")

    def _drives(self, tables: list[dict[str, Any]], key: str) -> list[Drive]:
        base = self.model_dump(include=set(Drive.model_fields), exclude_unset=True)
        drives = []
        for index, keys in enumerate(tables):
            where = f"settings.{key}.{index}"
            own_track = any(name in keys for name in _TRACK_KEYS)
            shared = {k: v for k, v in base.items() if not (own_track and k in (*_TRACK_KEYS, *_OF_A_MAP))}
            drive = parse(Drive, _laid_over({**shared, "name": f"scenario {index + 1}"}, keys), where)
            if (drive.lidar.beams, drive.lidar.fov_rad) != (self.lidar.beams, self.lidar.fov_rad):
                raise InputError(f"{where}.lidar: all scenarios share their networks, and so beams and fov_rad")
            drives.append(drive)
        return drives


def _laid_over(base: Any, top: Any) -> Any:
    if isinstance(base, Mapping) and isinstance(top, Mapping):
        return {**base, **{key: _laid_over(base.get(key), value) for key, value in top.items()}}
    return top
