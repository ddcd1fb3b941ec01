"""A user's own trained network. It drives whether or not its graph can be read."""

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from dse.core.errors import InputError
from dse.core.imported import Imported
from dse.core.section import Section
from dse.evaluators.networks.input_shapes import InputShapes
from dse.evaluators.networks.limits import require_file
from dse.evaluators.networks.packing import pack
from dse.evaluators.networks.reading import Reading, named_in_errors, read_network
from dse.evaluators.networks.summary import describe
from dse.evaluators.perception.runtimes import FileNetwork, RunnableFile, Wiring


class FileSize(Wiring):
    """The keys of a size that is a trained network."""

    network: Path | None = None
    onnx: Path | None = None
    """An ONNX file with any name."""

    weights: Path | None = None
    input_shape: InputShapes = None


@dataclass(frozen=True, eq=False)
class OwnNetwork:
    path: str
    """As the study gives it."""

    file: RunnableFile
    memory_kb: float
    reading: Reading | None
    refusal: str = ""
    """Why there is no reading."""

    originals: dict[str, bytes] = field(default_factory=dict)
    """By suffix, where `file` is in no format of the user's."""

    @property
    def emitted(self) -> dict[str, bytes]:
        return self.originals or {self.file["suffix"]: self.file["content"]}

    @property
    def name(self) -> str:
        return Path(self.path).name

    @cached_property
    def packed(self) -> bytes | None:
        return pack(self.reading.graph) if self.reading and not self.reading.graph.opaque else None

    @property
    def imported(self) -> Imported:
        if self.reading:
            return describe(self.reading)
        text = [f"It could not be read: {self.refusal}", "The closed loop runs the file through its runtime."]
        return Imported(Section(f"Network {self.name}", text), {"refusal": self.refusal})


def open_own(folder: Path, given: FileSize, outputs: int, beams: int) -> OwnNetwork:
    path = given.network or given.onnx
    assert path
    file = folder / path
    suffix = ".onnx" if given.onnx else file.suffix.lower()
    wiring = given.model_dump(include=set(Wiring.model_fields), exclude_defaults=True)

    def runnable(suffix: str, content: bytes) -> RunnableFile:
        return RunnableFile(suffix=suffix, content=content, outputs=outputs, wiring=wiring)

    if suffix not in (".onnx", ".tflite"):
        weights = folder / given.weights if given.weights else None
        reading = read_network(file, given.input_shape, weights)
        originals = {".cfg": file.read_bytes(), ".weights": weights.read_bytes()} if weights else {}
        own = runnable(*_converted(reading, suffix))
        return OwnNetwork(str(path), own, reading.graph.weight_bytes / 1000, reading, originals=originals)
    content, size_bytes = _load_onnx(file) if suffix == ".onnx" else _load_tflite(file)
    own = runnable(suffix, content)
    shapes = given.input_shape or FileNetwork(own, beams, file.name).input_shape
    try:
        return OwnNetwork(str(path), own, size_bytes / 1000, read_network(file, shapes, suffix=suffix))
    except InputError as error:
        return OwnNetwork(str(path), own, size_bytes / 1000, None, str(error))


def _load_onnx(file: Path) -> tuple[bytes, int]:
    from dse.evaluators.networks.readers.onnx.files import load_model, weight_bytes

    model = load_model(file)
    with named_in_errors(file.name):
        return model.SerializeToString(), weight_bytes(model)


def _load_tflite(file: Path) -> tuple[bytes, int]:
    from dse.evaluators.networks.readers.tflite.reader import stored_bytes

    require_file(file)
    content = file.read_bytes()
    with named_in_errors(file.name):
        return content, stored_bytes(content)


def _converted(reading: Reading, suffix: str) -> tuple[str, bytes]:
    """A torch module or an .nnet file runs as ONNX, and Darknet's as its graph."""
    from dse.evaluators.networks.readers.onnx.writer import to_onnx

    if suffix != ".cfg":
        return ".onnx", reading.exported or to_onnx(reading.graph)
    if not reading.graph.has_weights or reading.graph.opaque:
        raise InputError(f"{reading.name} needs its file of weights as `weights`, and only layers that can be read")
    return ".graph", pack(reading.graph)
