"""A user's own trained estimator. It drives whether or not its graph can be read."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from dse.core.errors import InputError
from dse.core.imported import Imported
from dse.core.section import Section
from dse.evaluators.networks.input_shapes import InputShapes
from dse.evaluators.networks.limits import require_file
from dse.evaluators.networks.packing import pack
from dse.evaluators.networks.reading import Reading, is_function, named_in_errors, read_network
from dse.evaluators.networks.summary import describe
from dse.evaluators.perception.runtimes import FileNetwork, RunnableFile


@dataclass(frozen=True, eq=False)
class OwnNetwork:
    path: str
    """As the study gives it."""

    file: RunnableFile
    memory_kb: float
    reading: Reading | None
    refusal: str = ""
    """Why there is no reading."""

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


def open_own(folder: Path, path: Path, shapes: InputShapes, beams: int, is_onnx: bool = False) -> OwnNetwork:
    """With `is_onnx`, the file may have any name."""
    file = folder / path
    suffix = ".onnx" if is_onnx else file.suffix.lower()
    if suffix not in (".onnx", ".tflite"):
        return _converted(file, str(path), shapes)
    runnable, size_bytes = _load_onnx(file) if suffix == ".onnx" else _load_tflite(file)
    shapes = shapes or FileNetwork(runnable, beams, file.name).input_shape
    try:
        return OwnNetwork(str(path), runnable, size_bytes / 1000, read_network(file, shapes, suffix=suffix))
    except InputError as error:
        return OwnNetwork(str(path), runnable, size_bytes / 1000, None, str(error))


def _load_onnx(file: Path) -> tuple[RunnableFile, int]:
    from dse.evaluators.networks.readers.onnx.files import load_model, weight_bytes

    model = load_model(file)
    with named_in_errors(file.name):
        return RunnableFile(suffix=".onnx", content=model.SerializeToString()), weight_bytes(model)


def _load_tflite(file: Path) -> tuple[RunnableFile, int]:
    from dse.evaluators.networks.readers.tflite.reader import stored_bytes

    require_file(file)
    content = file.read_bytes()
    with named_in_errors(file.name):
        return RunnableFile(suffix=".tflite", content=content), stored_bytes(content)


def _converted(file: Path, path: str, shapes: InputShapes) -> OwnNetwork:
    """A torch module or an .nnet file runs as ONNX."""
    from dse.evaluators.networks.readers.onnx.writer import to_onnx

    if not is_function(file) and file.suffix.lower() != ".nnet":
        raise InputError(f"{file.name} should be an .onnx, .tflite or .nnet file, or file.py:function")
    reading = read_network(file, shapes)
    runnable = RunnableFile(suffix=".onnx", content=reading.exported or to_onnx(reading.graph))
    return OwnNetwork(path, runnable, reading.graph.weight_bytes / 1000, reading)
