"""Translate the operators that rearrange, cut, join and resample."""

import math
from typing import Any

import numpy as np

from dse.core.errors import InputError
from dse.evaluators.networks.limits import MAX_LISTED, require_within
from dse.evaluators.networks.operators.base import Unsupported
from dse.evaluators.networks.operators.moving import Concat, Expand, Gather, Pad, Resize, Slice
from dse.evaluators.networks.readers.onnx.file_node import FileNode, Translation
from dse.evaluators.networks.tensors import Array, axis_of


def _reshape(node: FileNode) -> int:
    lengths = node.wholes(1)
    if not node.attributes.get("allowzero"):
        lengths = [length or node.shape()[axis] for axis, length in enumerate(lengths)]
    return node.builder.reshape(node.operand(0), lengths)


def _flatten(node: FileNode) -> int:
    axis = node.attributes.get("axis", 1)
    return node.builder.reshape(node.operand(0), (math.prod(node.shape()[:axis]), math.prod(node.shape()[axis:])))


def _squeeze(node: FileNode) -> int:
    shape = node.shape()
    short = [axis for axis, length in enumerate(shape) if length == 1]
    dropped = {axis_of(axis, len(shape)) for axis in node.wholes(1, short)}
    return node.builder.reshape(node.operand(0), [length for axis, length in enumerate(shape) if axis not in dropped])


def _unsqueeze(node: FileNode) -> int:
    shape = list(node.shape())
    added = node.wholes(1)
    for axis in sorted(axis_of(axis, len(node.shape()) + len(added)) for axis in added):
        shape.insert(axis, 1)
    return node.builder.reshape(node.operand(0), shape)


def _transpose(node: FileNode) -> int:
    return node.builder.transpose(node.operand(0), *node.attributes.get("perm", reversed(range(len(node.shape())))))


def concat(node: FileNode) -> int:
    parts = node.given()
    return node.builder.add(Concat(node.axis(0)), *parts) if len(parts) > 1 else parts[0]


def _split(node: FileNode) -> list[int]:
    axis = node.axis(0)
    length = node.shape()[axis]
    most = -(-length // node.results)  # without stated sizes, only the last part is shorter
    counts = node.wholes(1, [*[most] * (node.results - 1), length - most * (node.results - 1)])
    if sum(counts) != length or min(counts) < 0 or len(counts) != node.results:
        raise InputError(f"{length} cannot be split into {counts}")
    firsts = np.cumsum([0, *counts]).tolist()
    return [node.builder.add(Slice(axis, *part), node.operand(0)) for part in zip(firsts, counts, strict=False)]


def _slice(node: FileNode) -> int:
    x = node.operand(0)
    starts = node.wholes(1)
    axes = node.wholes(3, range(len(starts)))
    for start, end, axis, step in zip(starts, node.wholes(2), axes, node.wholes(4, [1] * len(starts)), strict=True):
        axis = axis_of(axis, len(node.shape()))
        length = node.shape()[axis]
        x = node.builder.slice(x, axis, range(length)[max(start, -length) : end : step])
    return x


def _gather(node: FileNode) -> int:
    axis = node.axis(0)
    shape = node.shape()
    given = node.values(1)
    require_within(given.size, MAX_LISTED, "indices")
    indices = [index + shape[axis] if index < 0 else index for index in given.ravel().tolist()]
    operator = Slice(axis, indices[0], 1) if len(indices) == 1 else Gather(axis, tuple(indices))
    return node.builder.reshape(
        node.builder.add(operator, node.operand(0)), (*shape[:axis], *given.shape, *shape[axis + 1 :])
    )


def _pad(node: FileNode) -> int:
    """A negative amount cuts."""
    x = node.operand(0)
    shape = node.shape()
    axes = [axis_of(axis, len(shape)) for axis in node.wholes(3, range(len(shape)))]
    amounts = np.zeros((2, len(shape)), np.int64)
    amounts[:, axes] = np.reshape(node.wholes(1), (2, -1))
    for axis, (before, after) in enumerate(np.minimum(amounts, 0).T.tolist()):
        x = node.builder.slice(x, axis, range(-before, shape[axis] + after))
    before, after = np.maximum(amounts, 0).tolist()
    if not any([*before, *after]):
        return x
    mode = node.attributes.get("mode", "constant")
    if mode not in ("constant", "edge", "reflect", "wrap"):
        raise Unsupported(f"in the mode {mode}")
    value = node.values(2).item() if node.has(2) else 0
    return node.builder.add(Pad(tuple(before), tuple(after), mode, value), x)


def _depth_to_space(node: FileNode) -> int:
    builder = node.builder
    batch, _, height, width = node.shape()
    side = node.attributes["blocksize"]
    if node.attributes.get("mode", "DCR") == "DCR":
        blocks = builder.reshape(node.operand(0), (batch, side, side, -1, height, width))
        placed = builder.transpose(blocks, 0, 3, 4, 1, 5, 2)
    else:
        blocks = builder.reshape(node.operand(0), (batch, -1, side, side, height, width))
        placed = builder.transpose(blocks, 0, 1, 4, 2, 5, 3)
    return builder.reshape(placed, (batch, -1, height * side, width * side))


def _space_to_depth(node: FileNode) -> int:
    builder = node.builder
    batch, channels, height, width = node.shape()
    side = node.attributes["blocksize"]
    blocks = builder.reshape(node.operand(0), (batch, channels, height // side, side, width // side, side))
    order = (0, 3, 5, 1, 2, 4) if node.attributes.get("mode", "DCR") == "DCR" else (0, 1, 3, 5, 2, 4)
    return builder.reshape(builder.transpose(blocks, *order), (batch, -1, height // side, width // side))


def _resize(node: FileNode) -> int:
    attributes = node.attributes
    shape = node.shape()
    mode = attributes.get("mode", "nearest")
    if mode not in ("nearest", "linear"):
        raise Unsupported(f"in the mode {mode}")
    if attributes.get("antialias") or attributes.get("keep_aspect_ratio_policy", "stretch") != "stretch":
        raise Unsupported("with antialiasing or a kept aspect ratio")
    if mode == "linear" and not node.type().startswith("float"):
        raise Unsupported("in the mode linear, on integers; quantise the network in the QDQ form")
    axes = [axis_of(axis, len(shape)) for axis in attributes.get("axes", range(len(shape)))]
    lengths = np.array([shape[axis] for axis in axes], np.float32)
    if counts := node.wholes(3):
        scales = np.array(counts, np.float32) / lengths
    else:
        scales = node.values(2)
        counts = [int(count) for count in lengths * scales]
    coordinates: list[tuple[float, ...]] = [()] * len(shape)
    for axis, count, scale in zip(axes, counts, scales, strict=True):
        if count < 1:
            raise Unsupported("its result is empty")
        require_within(count, MAX_LISTED, "places along one axis")
        places = _source_places(attributes, shape[axis], count, scale)
        if mode == "nearest":
            places = _nearest(places, attributes.get("nearest_mode", "round_prefer_floor"))
        places = places.clip(0, shape[axis] - 1)
        if not np.array_equal(places, np.arange(shape[axis])):
            coordinates[axis] = tuple(places.tolist())
    return node.builder.add(Resize(tuple(coordinates)), node.operand(0)) if any(coordinates) else node.operand(0)


def _source_places(attributes: Any, length: int, count: int, scale: Any) -> Array:
    """In single precision, in which runtimes decide ties."""
    places = np.arange(count, dtype=np.float32)
    centred = (places + 0.5) / scale - 0.5
    match rule := attributes.get("coordinate_transformation_mode", "half_pixel"):
        case "half_pixel":
            return centred
        case "half_pixel_symmetric":
            return centred + length / 2 * (1 - count / (scale * length))
        case "pytorch_half_pixel":
            return centred if count > 1 else places
        case "asymmetric":
            return places / scale
        case "align_corners":
            if count != length * scale and not math.isclose(count, length * scale, rel_tol=1e-6):
                raise Unsupported("with aligned corners and a scale that gives no whole length")  # runtimes differ
            return places * (length - 1) / max(count - 1, 1)
    raise Unsupported(f"with the coordinates {rule}")


def _nearest(places: Array, rule: str) -> Array:
    rounded = {
        "round_prefer_floor": np.ceil(places - 0.5),
        "round_prefer_ceil": np.floor(places + 0.5),
        "floor": np.floor(places),
        "ceil": np.ceil(places),
    }
    return rounded[rule]


def _shape(node: FileNode) -> int:
    return node.builder.constant(
        np.array(node.shape()[node.attributes.get("start") : node.attributes.get("end")], "i8")
    )


def translations() -> dict[str, Translation]:
    return {
        "Reshape": _reshape,
        "Flatten": _flatten,
        "Squeeze": _squeeze,
        "Unsqueeze": _unsqueeze,
        "Transpose": _transpose,
        "Expand": lambda node: node.builder.add(Expand(tuple(node.wholes(1))), node.operand(0)),
        "Concat": concat,
        "Split": _split,
        "Slice": _slice,
        "Gather": _gather,
        "Pad": _pad,
        "DepthToSpace": _depth_to_space,
        "SpaceToDepth": _space_to_depth,
        "Resize": _resize,
        "Shape": _shape,
        "Size": lambda node: node.builder.constant(np.int64(math.prod(node.shape()))),
    }
