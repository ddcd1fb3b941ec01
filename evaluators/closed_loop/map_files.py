"""A ROS map_server description of a user's track."""

from pathlib import Path
from typing import Any, Literal

import yaml
from pydantic import Field, PositiveFloat, field_validator

from dse.core.errors import InputError
from dse.core.nesting import TOO_DEEP, pasting_hint
from dse.core.schema import Schema, parse

_MAX_YAML_BYTES = 100_000


class MapSpec(Schema):
    image: str
    resolution: PositiveFloat
    origin: tuple[float, float, float]
    negate: bool = False
    occupied_thresh: float = Field(0.65, ge=0, le=1)
    free_thresh: float = Field(0.196, ge=0, le=1)
    mode: Literal["trinary", "scale", "raw"] = "trinary"

    @field_validator("mode", mode="before")
    @classmethod
    def _in_any_case(cls, mode: Any) -> Any:
        return mode.lower() if isinstance(mode, str) else mode


def read_map_spec(file: Path) -> tuple[MapSpec, Path]:
    """The description and its image. Other keys, which map_server ignores too, are left aside."""
    if not file.is_file():
        raise InputError(f"the map {file} does not exist")
    if file.stat().st_size > _MAX_YAML_BYTES:
        raise InputError(f"{file.name} is too large for a map's YAML file; name that file, not the image")
    try:
        keys = yaml.safe_load(file.read_bytes())
    except RecursionError:
        raise InputError(f"{file.name}: {TOO_DEEP}") from None
    except (yaml.YAMLError, ValueError) as error:  # the latter for a date such as 2024-13-01
        hint = pasting_hint(file.read_text(encoding="utf-8", errors="replace"))
        raise InputError(f"{file.name} is not valid YAML: {' '.join(str(error).split())}{hint}") from None
    if isinstance(keys, dict):
        missing = {"image", "resolution", "origin", "negate", "occupied_thresh", "free_thresh"} - keys.keys()
        keys = keys if missing else {key: keys[key] for key in MapSpec.model_fields if key in keys}
    spec = parse(MapSpec, keys, file.name)
    if not (file.parent / spec.image).is_file():
        raise InputError(f"{file.name} names the image {spec.image}, but {file.parent / spec.image} does not exist")
    return spec, file.parent / spec.image
