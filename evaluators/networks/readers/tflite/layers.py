"""Translate TFLite's operators. Its images have their channels last, so a window is put between two transposes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields, replace
from functools import partial
from typing import Any

import numpy as np
from ai_edge_litert import schema_py_generated as schema

from dse.evaluators.networks.builder import Builder
from dse.evaluators.networks.limits import MAX_LISTED, require_within
from dse.evaluators.networks.operators import statistics
from dse.evaluators.networks.operators.base import Operator, Unsupported
from dse.evaluators.networks.operators.casting import Cast, Dequantise, Quantise
from dse.evaluators.networks.operators.elementwise import (
    Activation,
    Arithmetic,
    Clip,
    Gelu,
    Mul,
    Reciprocal,
    Relu,
    Sqrt,
    Sub,
)
from dse.evaluators.networks.operators.moving import Concat, Pad, Resize
from dse.evaluators.networks.operators.products import Conv, Dense
from dse.evaluators.networks.operators.windows import AveragePool, MaxPool, Pool, Window
from dse.evaluators.networks.tensors import Array, Shape, Tensor, axis_of

_FUSED = {
    schema.ActivationFunctionType.NONE: None,
    schema.ActivationFunctionType.RELU: Relu(),
    schema.ActivationFunctionType.RELU_N1_TO_1: Clip(-1, 1),
    schema.ActivationFunctionType.RELU6: Clip(0, 6),
}


@dataclass(frozen=True)
class FileOperator:
    builder: Builder
    operands: Sequence[int | None]
    """None for one that is left out."""

    options: Any
    results: Sequence[Tensor]
    """As the file states them."""

    def given(self) -> list[int]:
        return [index for index in self.operands if index is not None]

    def tensor(self, position: int = 0) -> Tensor:
        return self.builder.nodes[self.given()[position]].result

    def values(self, position: int) -> Array:
        if self.given()[position] not in self.builder.weights:
            raise Unsupported(f"its operand {position + 1} is not a constant")
        return self.builder.weights[self.given()[position]]

    def add(self, operator: Operator, *operands: int) -> int:
        """The node that gives the result, with the activation that the options name."""
        result = self.results[0]
        code = getattr(self.options, "fusedActivationFunction", schema.ActivationFunctionType.NONE)
        if code not in _FUSED:
            raise Unsupported("with this fused activation")
        if result.quantisation and result.type != "int8" and not (operator.selects or isinstance(operator, Cast)):
            raise Unsupported(f"on {result.type}; quantise the network to int8")
        return self.builder.add(
            operator, *operands, activation=_FUSED[code], type=result.type, quantisation=result.quantisation
        )

    def add_on_image(self, operator: Operator, *others: int) -> int:
        channels_first = self.builder.transpose(self.given()[0], 0, 3, 1, 2)
        return self.builder.transpose(self.add(operator, channels_first, *others), 0, 2, 3, 1)

    def as_stated(self, index: int) -> int:
        return self.builder.reshape(index, self.results[0].shape)


def _window(node: FileOperator, sizes: Shape) -> Window:
    options = node.options
    dilations = getattr(options, "dilationHFactor", 1), getattr(options, "dilationWFactor", 1)
    window = Window(sizes, (options.strideH, options.strideW), dilations, (0, 0), (0, 0))
    batch, height, width, channels = node.tensor().shape
    if options.padding == schema.Padding.SAME:
        return window.padded_to_cover((batch, channels, height, width))
    return window


def _require_one_arithmetic(node: FileOperator) -> None:
    if node.tensor(0).type != node.tensor(1).type:
        raise Unsupported("with dynamic-range quantisation; convert the network to full int8, or to floats")


def _conv(weight_axes: Shape, node: FileOperator) -> int:
    _require_one_arithmetic(node)
    _, stored, *bias = node.given()
    weight = node.builder.transpose(stored, *weight_axes)
    _, depth, *sizes = node.builder.shape(weight)
    return node.add_on_image(Conv(_window(node, tuple(sizes)), node.tensor().shape[3] // depth), weight, *bias)


def _fully_connected(node: FileOperator) -> int:
    _require_one_arithmetic(node)
    if getattr(node.options, "weightsFormat", 0):
        raise Unsupported("with shuffled weights")
    x, weight, *bias = node.given()
    rows = node.builder.reshape(x, (*node.results[0].shape[:-1], node.tensor(1).shape[1]))
    return node.add(Dense(), rows, weight, *bias)


def _pool(kind: type[Pool], node: FileOperator) -> int:
    return node.add_on_image(kind(_window(node, (node.options.filterHeight, node.options.filterWidth))))


def _activation(kind: type[Activation], node: FileOperator) -> int:
    options = {field.name: getattr(node.options, field.name) for field in fields(kind) if node.options}
    return node.add(kind(**options), *node.given())


def _gelu(node: FileOperator) -> int:
    return node.add(Gelu("tanh" if node.options and node.options.approximate else "none"), *node.given())


def _squared_difference(node: FileOperator) -> int:
    _require_floats(node)
    difference = node.add(Sub(), *node.given())
    return node.add(Mul(), difference, difference)


def _reciprocal_root(node: FileOperator) -> int:
    return node.add(Reciprocal(), node.add(Sqrt(), *node.given()))


def _require_floats(node: FileOperator) -> None:
    if node.results[0].quantisation:
        raise Unsupported("on quantised tensors")


def _reduction(kind: type[statistics.Reduction], node: FileOperator) -> int:
    axes = {axis_of(axis, len(node.tensor().shape)) for axis in node.values(1).ravel().tolist()}
    return node.as_stated(node.add(kind(tuple(sorted(axes))), node.given()[0]))


def _softmax(node: FileOperator) -> int:
    return node.add(statistics.Softmax(len(node.tensor().shape) - 1, node.options.beta), *node.given())


def _log_softmax(node: FileOperator) -> int:
    return node.add(statistics.LogSoftmax(len(node.tensor().shape) - 1), *node.given())


def _concat(node: FileOperator) -> int:
    return node.add(Concat(axis_of(node.options.axis, len(node.tensor().shape))), *node.given())


def _pack(node: FileOperator) -> int:
    shape = list(node.tensor().shape)
    axis = axis_of(node.options.axis, len(shape) + 1)
    shape.insert(axis, 1)
    return node.add(Concat(axis), *(node.builder.reshape(part, shape) for part in node.given()))


def _split(source: int, axis_at: int, node: FileOperator) -> list[int]:
    axis = axis_of(node.values(axis_at).item(), len(node.tensor(source).shape))
    parts = []
    first = 0
    for result in node.results:
        parts.append(node.builder.slice(node.given()[source], axis, range(first, first + result.shape[axis])))
        first += result.shape[axis]
    return parts


def _slice(node: FileOperator) -> int:
    x = node.given()[0]
    for axis, (first, count) in enumerate(zip(node.values(1).tolist(), node.results[0].shape, strict=True)):
        x = node.builder.slice(x, axis, range(first, first + count))
    return x


def _strided_slice(node: FileOperator) -> int:
    options = node.options
    if options.ellipsisMask or options.newAxisMask or options.offset:
        raise Unsupported("with an ellipsis, a new axis or an offset")
    x = node.given()[0]
    bounds = zip(*(node.values(position).tolist() for position in (1, 2, 3)), strict=True)
    for axis, (begin, end, step) in enumerate(bounds):
        first = None if options.beginMask >> axis & 1 else begin
        last = None if options.endMask >> axis & 1 else end
        indices = range(node.tensor().shape[axis])
        is_shrunk = options.shrinkAxisMask >> axis & 1
        x = node.builder.slice(x, axis, indices[first:][:1] if is_shrunk else indices[first:last:step])
    return node.as_stated(x)


def _pad(node: FileOperator) -> int:
    before, after = map(tuple, node.values(1).T.tolist())
    quantisation = node.results[0].quantisation
    pad = Pad(before, after, value=quantisation.zero if quantisation else 0)
    if len(node.given()) > 2:
        pad = replace(pad, value=node.values(2).item())
    if isinstance(node.options, schema.MirrorPadOptionsT):
        pad = replace(pad, mode="reflect" if node.options.mode == schema.MirrorPadMode.REFLECT else "symmetric")
    return node.add(pad, node.given()[0])


def _resize(nearest: bool, node: FileOperator) -> int:
    aligned, centred = node.options.alignCorners, node.options.halfPixelCenters
    coordinates = []
    for length, count in zip(node.tensor().shape[1:3], node.values(1).tolist(), strict=True):
        require_within(count, MAX_LISTED, "places along one axis")
        step = np.float32(length - 1) / (count - 1) if aligned and count > 1 else np.float32(length) / count
        places = (np.arange(count, dtype=np.float32) + (0.5 if centred else 0)) * step
        if nearest:
            places = np.floor(places + 0.5 if aligned else places)
        elif centred:
            places -= 0.5
        coordinates.append(tuple(places.clip(0, length - 1).tolist()))
    return node.add(Resize(((), *coordinates, ())), node.given()[0])


def _quantise(node: FileOperator) -> int:
    result = node.results[0]
    if node.tensor().quantisation or not result.quantisation:
        return node.add(Cast(), *node.given())
    return node.add(Quantise(result.quantisation, result.type, halves_away=True), *node.given())


def _dequantise(node: FileOperator) -> int:
    quantisation = node.tensor().quantisation
    return node.add(Dequantise(quantisation) if quantisation else Cast(), *node.given())


def _shape(node: FileOperator) -> int:
    return node.builder.constant(np.array(node.tensor().shape, node.results[0].type))


def _applying(operator: Operator, node: FileOperator) -> int:
    return node.add(operator, *node.given())


def translations() -> dict[str, Callable[[FileOperator], int | list[int]]]:
    return {
        **{name: partial(_activation, kind) for name, kind in Activation.named_in("tflite").items()},
        **{name: partial(_applying, kind()) for name, kind in Arithmetic.named_in("tflite").items()},
        **dict.fromkeys(("RESHAPE", "SQUEEZE", "EXPAND_DIMS"), lambda node: node.as_stated(node.given()[0])),
        **dict.fromkeys(("PAD", "PADV2", "MIRROR_PAD"), _pad),
        "CONV_2D": partial(_conv, (0, 3, 1, 2)),
        "DEPTHWISE_CONV_2D": partial(_conv, (3, 0, 1, 2)),
        "FULLY_CONNECTED": _fully_connected,
        "MAX_POOL_2D": partial(_pool, MaxPool),
        "AVERAGE_POOL_2D": partial(_pool, AveragePool),
        "RELU6": partial(_applying, Clip(0, 6)),
        "RELU_N1_TO_1": partial(_applying, Clip(-1, 1)),
        "RELU_0_TO_1": partial(_applying, Clip(0, 1)),
        "GELU": _gelu,
        "SQUARED_DIFFERENCE": _squared_difference,
        "RSQRT": _reciprocal_root,
        "MEAN": partial(_reduction, statistics.Mean),
        "SUM": partial(_reduction, statistics.Total),
        "REDUCE_MAX": partial(_reduction, statistics.Largest),
        "REDUCE_MIN": partial(_reduction, statistics.Smallest),
        "SOFTMAX": _softmax,
        "LOG_SOFTMAX": _log_softmax,
        "TRANSPOSE": lambda node: node.builder.transpose(node.given()[0], *node.values(1).tolist()),
        "CONCATENATION": _concat,
        "PACK": _pack,
        "SPLIT": partial(_split, 1, 0),
        "SPLIT_V": partial(_split, 0, 2),
        "SLICE": _slice,
        "STRIDED_SLICE": _strided_slice,
        "RESIZE_NEAREST_NEIGHBOR": partial(_resize, True),
        "RESIZE_BILINEAR": partial(_resize, False),
        "QUANTIZE": _quantise,
        "DEQUANTIZE": _dequantise,
        "CAST": partial(_applying, Cast()),
        "SHAPE": _shape,
    }
