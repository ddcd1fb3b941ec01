"""The settings of the detector, the footage and the faults."""

from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Discriminator, Field, PositiveFloat, Tag, model_validator

from dse.core.schema import Schema
from dse.evaluators.detection.downloads import Download
from dse.evaluators.detection.faults import Faults
from dse.evaluators.energy.accelerator import Array
from dse.evaluators.networks.input_shapes import InputShapes

Source = Annotated[
    Annotated[Path, Tag("path")] | Annotated[Download, Tag("download")],
    Discriminator(lambda given: "download" if isinstance(given, dict | Download) else "path"),
]


class Detector(Schema):
    """Darknet's two files, or ONNX with its anchors. Without either, the small YOLO that is trained here."""

    cfg: Source | None = None
    weights: Source | None = None
    onnx: Source | None = None
    anchors: tuple[tuple[tuple[PositiveFloat, PositiveFloat], ...], ...] = ()
    scale_xy: PositiveFloat = 1.0
    squared: bool = False
    input_shape: InputShapes = None
    training_steps: int = Field(1200, ge=1, le=10_000_000)

    @model_validator(mode="after")
    def _check_files(self) -> Self:
        if bool(self.cfg) != bool(self.weights) or (self.cfg and self.onnx) or bool(self.onnx) != bool(self.anchors):
            raise ValueError("give cfg and weights, or onnx and anchors")
        return self


class Footage(Schema):
    file: Source
    labels: Path | None = None


def _as_footage(given: Any) -> Any:
    listed = given if isinstance(given, list | tuple) else [given]
    return [each if isinstance(each, dict) and "url" not in each else {"file": each} for each in listed]


Clips = Annotated[tuple[Footage, ...], BeforeValidator(_as_footage)]


class BenchSettings(Schema):
    detector: Detector = Detector()
    footage: Clips = ()
    held_out: Clips = ()
    frames: int = Field(240, ge=3, le=5000)
    confidence: float = Field(0.5, ge=0.15, lt=1)
    faults: Faults = Faults()
    technology: str = "45nm"
    array: Array = Array()

    @model_validator(mode="after")
    def _check_footage(self) -> Self:
        if bool(self.footage) != bool(self.detector.cfg or self.detector.onnx) or (self.held_out and not self.footage):
            raise ValueError("give both detector and footage, or neither for the synthetic ones")
        return self
