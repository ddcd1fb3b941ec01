"""Run any file on scans, through its format's own runtime."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypedDict

import numpy as np

from dse.core.arrays import Floats, Mask
from dse.core.errors import InputError

_ONNX_TYPES = {"tensor(float)": np.float32, "tensor(double)": np.float64, "tensor(float16)": np.float16}


class RunnableFile(TypedDict):
    suffix: str  # ".onnx" or ".tflite"
    content: bytes


@dataclass(frozen=True)
class _Opened:
    lengths: list[int | None]
    """Of its input. None for a free one."""

    run: Callable[[Floats], Floats]


class FileNetwork:
    """The input may have any shape that holds one scan, with or without a leading batch axis."""

    reach_m = math.inf

    def __init__(self, file: RunnableFile, beams: int, name: str = "the network") -> None:
        try:
            opened = _open_tflite(file["content"]) if file["suffix"] == ".tflite" else _open_onnx(file["content"])
        except InputError as error:
            raise InputError(f"{name}: {error}") from None
        lengths = opened.lengths
        self._run = opened.run
        self._batched = len(lengths) > 1 and lengths[0] is None
        self._shape = [length or beams for length in (lengths[1:] if self._batched else lengths)]
        if math.prod(self._shape) != beams:
            raise InputError(f"{name} takes an input of shape {lengths}, but a scan has {beams} beams (settings.lidar)")
        try:
            given = self.run(np.ones((2, beams), np.float32)).size / 2
        except Exception as error:  # the runtimes' exceptions share no narrower base
            raise InputError(f"{name} fails on a scan of {beams} beams: {error}") from None
        if given != 1:
            raise InputError(f"{name} should give one number for each scan, but gives {given:g}")

    @property
    def input_shape(self) -> tuple[int, ...]:
        """For one scan."""
        return (1, *self._shape) if self._batched else tuple(self._shape)

    def estimate(self, scans: Floats, wanted: Mask, out: Floats) -> None:
        if wanted[0]:
            out[0] = self.run(scans)

    def run(self, scans: Floats) -> Floats:
        shaped = scans.reshape(len(scans), *self._shape)
        batches = [shaped] if self._batched else shaped
        return np.concatenate([self._run(batch).ravel() for batch in batches])


def _open_onnx(content: bytes) -> _Opened:
    from dse.evaluators.networks.readers.onnx.runtime import open_session

    session = open_session(content)
    inputs = session.get_inputs()
    if len(inputs) != 1 or inputs[0].type not in _ONNX_TYPES:
        raise InputError(f"it should take one array of floats, but takes {[each.type for each in inputs]}")
    name, type = inputs[0].name, _ONNX_TYPES[inputs[0].type]
    lengths = [length if isinstance(length, int) and length > 0 else None for length in inputs[0].shape]
    return _Opened(lengths, lambda scans: session.run(None, {name: scans.astype(type, copy=False)})[0])


def _open_tflite(content: bytes) -> _Opened:
    """A quantised input or output is converted by its own scale."""
    from dse.evaluators.networks.readers.tflite.runtime import open_interpreter

    try:
        interpreter = open_interpreter(content)
        inputs = interpreter.get_input_details()
        output = interpreter.get_output_details()[0]
    except (ValueError, RuntimeError, IndexError) as error:
        raise InputError(f"LiteRT cannot load it: {str(error).strip()}") from None
    if len(inputs) != 1:
        raise InputError(f"it should take one array, but takes {len(inputs)}")

    def run(scan: Floats) -> Floats:
        interpreter.set_tensor(inputs[0]["index"], _in_type_of(inputs[0], scan))
        interpreter.invoke()
        scale, zero = output["quantization"]
        values = interpreter.get_tensor(output["index"]).astype(np.float32)
        if not scale:  # the output is not quantised
            return values
        return (values - zero) * scale

    return _Opened(inputs[0]["shape"].tolist(), run)


def _in_type_of(details: Any, values: Floats) -> Any:
    scale, zero = details["quantization"]
    if scale:
        bounds = np.iinfo(details["dtype"])
        values = np.clip(np.rint(values / scale) + zero, bounds.min, bounds.max)
    return values.astype(details["dtype"])
