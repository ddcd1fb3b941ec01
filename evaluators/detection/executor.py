"""Run a detector on a frame, and then again with faults, redoing only the pixels that they change."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from dse.core.arrays import Floats, Ints
from dse.core.jit import njit
from dse.evaluators.detection.detector import pixels_of
from dse.evaluators.detection.faults import NO_FAULTS
from dse.evaluators.detection.formats import Precision
from dse.evaluators.detection.layers import convolve, copy, elementwise, pool
from dse.evaluators.detection.lowering import CONV, COPY, POOL, Lowering, Program
from dse.evaluators.detection.rounding import processor_rounding
from dse.evaluators.detection.tile import LANES
from dse.evaluators.networks.graph import Graph


class Accelerator:
    """Runs a detector's body. In a fault, `step` counts the graph's convolutions."""

    def __init__(self, graph: Graph, precision: Precision, ranges: Sequence[float] = ()) -> None:
        lowered = self._lowered = Lowering(graph, precision, ranges)
        tensors = [graph.nodes[index].result for index in graph.flowing]
        self.graph = graph
        self.round = lowered.round
        self._shades = self.round(np.arange(256) / 255)
        room = np.zeros(lowered.values + 2 * LANES, np.float32)
        self._values = room[-room.ctypes.data % 64 // 4 :]
        self._saved = np.empty(len(room) + max(tensor.size for tensor in tensors), np.float32)
        self._changed = np.empty(lowered.pixels, np.int64)
        self._counts = np.zeros(len(lowered.program.tensors), np.int64)
        self._marks = np.zeros((2, lowered.pixels), np.bool_)
        self._every = np.arange(max(map(pixels_of, tensors)))
        self._log = np.empty((lowered.pixels, 2), np.int64)
        self._logged = 0

    def tensor(self, node: int) -> Floats:
        """A view of a node's output as [row, column, channel], which the next run overwrites."""
        at, _, *shape = self._lowered.program.tensors[self._lowered.tensor_of[node]].item()
        return self._values[at : at + self.graph.nodes[node].result.size].reshape(shape)

    def run(self, image: Any, faults: Any = NO_FAULTS) -> None:
        """Every layer in full. `image` is RGB bytes of the detector's size."""
        self._logged = 0
        np.take(self._shades, image, out=self.tensor(self.graph.inputs[0]), mode="clip")
        with processor_rounding(self._lowered.truncate):
            _run_all(self._lowered.program, self._values, self._every, self._placed(faults))

    def rerun(self, faults: Any) -> None:
        """What the last `run` would have given with these faults. That run must have had none."""
        state = self._values, self._saved, self._log
        _undo(*state, self._logged)
        with processor_rounding(self._lowered.truncate):
            self._logged = _run_changed(
                self._lowered.program, *state, self._changed, self._counts, self._marks, self._placed(faults)
            )

    def _placed(self, faults: Any) -> Any:
        placed = faults[np.argsort(faults["step"], kind="stable")]
        placed["step"] = np.take(self._lowered.step_of, placed["step"])
        return placed


@njit(cache=True)
def _run_all(program: Program, values: Floats, every: Ints, faults: Any) -> None:
    for index in range(len(program.steps)):
        target = program.tensors[program.steps[index].target]
        _compute(program, index, values, every[: target.height * target.width], _own(faults, index))


@njit(cache=True)
def _own(faults: Any, index: int) -> Any:
    first = last = 0
    for fault in faults:
        if fault.step < index:
            first += 1
        if fault.step <= index:
            last += 1
    return faults[first:last]


@njit(cache=True)
def _compute(program: Program, index: int, values: Floats, pixels: Ints, faults: Any) -> None:
    step = program.steps[index]
    if step.kind == CONV:
        convolve(program, step, values, pixels, faults)
    elif step.kind == POOL:
        pool(program.tensors[step.source], program.tensors[step.target], step, values, pixels)
    elif step.kind == COPY:
        copy(program.tensors[step.source], program.tensors[step.target], step, values, pixels)
    else:
        elementwise(program, step, values, pixels)


@njit(cache=True)
def _run_changed(
    program: Program, values: Floats, saved: Floats, log: Ints, changed: Ints, counts: Ints, marks: Any, faults: Any
) -> int:
    """Works in place. Each pixel that changes goes into its tensor's list in `changed`, its place and length into
    `log`, and its old values into `saved`. Returns the length of the log."""
    tensors = program.tensors
    reached, listed = marks
    new, old = values.view(np.int32), saved.view(np.int32)
    pixels = np.empty(len(reached), np.int64)
    logged = 0
    kept = 0
    counts[:] = 0
    listed[:] = False
    for index in range(len(program.steps)):
        step = program.steps[index]
        own = _own(faults, index)
        target = tensors[step.target]
        count = 0
        for fault in own:
            count = _add(fault.pixel, pixels, count, reached)
        for source in (step.source, step.other):
            if source >= 0:
                sources = changed[tensors[source].pixel_at :][: counts[source]]
                count = _reach(step, tensors[source], target, sources, pixels, count, reached)
        if not count:
            continue
        some = pixels[:count]
        channels = target.channels
        before = kept
        for i in range(count):
            reached[some[i]] = False
            _move(new, target.at + some[i] * channels, old, before + i * channels, channels)
        _compute(program, index, values, some, own)
        for i in range(count):
            at = target.at + some[i] * channels
            differ = 0
            for c in range(channels):
                differ |= new[np.uint64(at + c)] ^ old[np.uint64(before + i * channels + c)]
            if differ and not listed[target.pixel_at + some[i]]:
                own_list = changed[target.pixel_at :]
                own_marks = listed[target.pixel_at :]
                counts[step.target] = _add(some[i], own_list, counts[step.target], own_marks)
                if kept != before + i * channels:
                    _move(old, before + i * channels, old, kept, channels)
                log[logged, 0] = at
                log[logged, 1] = channels
                logged += 1
                kept += channels
    return logged


@njit(cache=True)
def _reach(step: Any, source: Any, target: Any, changed: Ints, pixels: Ints, count: int, reached: Any) -> int:
    """Add the target's pixels that read any of the source's changed ones."""
    for pixel in changed:
        if step.size == 1 and step.stride == 1 and step.pad == 0 and source.width == target.width:
            count = _add(pixel, pixels, count, reached)
            continue
        top, bottom = _span(step, pixel // source.width, target.height)
        left, right = _span(step, pixel % source.width, target.width)
        for y in range(top, bottom):
            for x in range(left, right):
                count = _add(y * target.width + x, pixels, count, reached)
    return count


@njit(cache=True, inline="always")
def _span(step: Any, place: int, length: int) -> tuple[int, int]:
    if step.kind == COPY:
        return place * step.stride, (place + 1) * step.stride
    return max((place + step.pad - step.size) // step.stride + 1, 0), min((place + step.pad) // step.stride + 1, length)


@njit(cache=True, inline="always")
def _add(pixel: int, pixels: Ints, count: int, marks: Any) -> int:
    if not marks[pixel]:
        marks[pixel] = True
        pixels[count] = pixel
        count += 1
    return count


@njit(cache=True, inline="always")
def _move(source: Any, source_at: int, target: Any, target_at: int, count: int) -> None:
    for i in range(count):
        target[np.uint64(target_at + i)] = source[np.uint64(source_at + i)]


@njit(cache=True)
def _undo(values: Floats, saved: Floats, log: Ints, logged: int) -> None:
    kept = 0
    for entry in range(logged):
        _move(saved, kept, values, log[entry, 0], log[entry, 1])
        kept += log[entry, 1]
