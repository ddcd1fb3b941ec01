"""Run any file on scans, through its format's own runtime."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypedDict

import numpy as np
from pydantic import PositiveFloat, PositiveInt

from dse.core.arrays import Floats, Mask
from dse.core.errors import InputError
from dse.core.schema import Schema
from dse.evaluators.networks.interpreter import run as run_graph
from dse.evaluators.networks.packing import unpack

_ONNX_TYPES = {"tensor(float)": np.float32, "tensor(double)": np.float64, "tensor(float16)": np.float16}


class Wiring(Schema):
    """What lies between the scan and a file's input, and between its outputs and metres, radians or metres a second."""

    every: PositiveInt = 1
    """It takes the first ray, and then each so many."""

    clip_m: PositiveFloat | None = None
    input_scale: PositiveFloat = 1.0
    output_scale: tuple[float, ...] = ()
    output_offset: tuple[float, ...] = ()


class RunnableFile(TypedDict):
    suffix: str  # ".onnx" or ".tflite"; or ".graph" for a packed graph
    content: bytes
    outputs: int
    wiring: dict[str, Any]


@dataclass(frozen=True)
class _Opened:
    lengths: list[int | None]
    """Of its input. None for a free one."""

    run: Callable[[Floats], Sequence[Floats]]


class FileNetwork:
    """The input may have any shape that holds one scan, with or without a leading batch axis."""

    def __init__(self, file: RunnableFile, beams: int, name: str = "the network") -> None:
        self._wiring = wiring = Wiring(**file["wiring"])
        self.outputs = file["outputs"]
        self.reach_m = wiring.clip_m or math.inf
        try:
            opened = _OPENERS[file["suffix"]](file["content"])
        except InputError as error:
            raise InputError(f"{name}: {error}") from None
        lengths = opened.lengths
        rays = len(range(0, beams, wiring.every))
        self._run = opened.run
        self._batched = len(lengths) > 1 and lengths[0] is None
        self._shape = [length or rays for length in (lengths[1:] if self._batched else lengths)]
        if math.prod(self._shape) != rays:
            taken = f", of which it gets {rays}" if wiring.every > 1 else ""
            raise InputError(
                f"{name} takes an input of shape {lengths}, but a scan has {beams} beams (settings.lidar){taken}"
            )
        try:
            given = self._raw(np.ones((2, beams), np.float32)).shape[1]
        except Exception as error:  # the runtimes' exceptions share no narrower base
            raise InputError(f"{name} fails on a scan of {beams} beams: {error}") from None
        if given != self.outputs:
            wanted = "one number" if self.outputs == 1 else f"{self.outputs} numbers"
            raise InputError(f"{name} should give {wanted} for each scan, but gives {given}")
        for key in ("output_scale", "output_offset"):
            if len(getattr(wiring, key)) not in (0, given):
                raise InputError(f"{name} has {given} output(s), and {key} needs a number for each")
        self._scale = np.array(wiring.output_scale or [1.0])
        self._offset = np.array(wiring.output_offset or [0.0])

    @property
    def input_shape(self) -> tuple[int, ...]:
        """For one scan."""
        return (1, *self._shape) if self._batched else tuple(self._shape)

    def estimate(self, scans: Floats, wanted: Mask, out: Floats) -> None:
        if wanted[0]:
            out[:] = (self._raw(scans) * self._scale + self._offset).T

    def _raw(self, scans: Floats) -> Floats:
        """[scan, output]"""
        rays = np.minimum(scans[:, :: self._wiring.every], self.reach_m) * self._wiring.input_scale
        shaped = rays.reshape(len(scans), *self._shape)
        if self._batched:
            return _side_by_side(self._run(shaped), len(scans))
        return np.concatenate([_side_by_side(self._run(each), 1) for each in shaped])


def _side_by_side(outputs: Sequence[Floats], scans: int) -> Floats:
    return np.hstack([output.reshape(scans, -1) for output in outputs])


def _open_onnx(content: bytes) -> _Opened:
    from dse.evaluators.networks.readers.onnx.runtime import open_session

    session = open_session(content)
    inputs = session.get_inputs()
    if len(inputs) != 1 or inputs[0].type not in _ONNX_TYPES:
        raise InputError(f"it should take one array of floats, but takes {[each.type for each in inputs]}")
    name, type = inputs[0].name, _ONNX_TYPES[inputs[0].type]
    lengths = [length if isinstance(length, int) and length > 0 else None for length in inputs[0].shape]
    return _Opened(lengths, lambda scans: session.run(None, {name: scans.astype(type, copy=False)}))


def _open_tflite(content: bytes) -> _Opened:
    """A quantised input or output is converted by its own scale."""
    from dse.evaluators.networks.readers.tflite.runtime import open_interpreter

    try:
        interpreter = open_interpreter(content)
        inputs = interpreter.get_input_details()
        outputs = interpreter.get_output_details()
    except (ValueError, RuntimeError, IndexError) as error:
        raise InputError(f"LiteRT cannot load it: {str(error).strip()}") from None
    if len(inputs) != 1:
        raise InputError(f"it should take one array, but takes {len(inputs)}")

    def run(scan: Floats) -> list[Floats]:
        interpreter.set_tensor(inputs[0]["index"], _in_type_of(inputs[0], scan))
        interpreter.invoke()
        return [_as_reals(output, interpreter.get_tensor(output["index"])) for output in outputs]

    return _Opened(inputs[0]["shape"].tolist(), run)


def _open_graph(content: bytes) -> _Opened:
    """For a format whose runtime cannot take the file from memory."""
    graph = unpack(content)
    return _Opened(list(graph.nodes[graph.inputs[0]].shape), lambda scan: run_graph(graph, [scan]))


_OPENERS = {".onnx": _open_onnx, ".tflite": _open_tflite, ".graph": _open_graph}


def _as_reals(details: Any, values: Any) -> Floats:
    scale, zero = details["quantization"]
    if not scale:  # it is not quantised
        return values.astype(np.float32)
    return (values.astype(np.float32) - zero) * scale


def _in_type_of(details: Any, values: Floats) -> Any:
    scale, zero = details["quantization"]
    if scale:
        bounds = np.iinfo(details["dtype"])
        values = np.clip(np.rint(values / scale) + zero, bounds.min, bounds.max)
    return values.astype(details["dtype"])
