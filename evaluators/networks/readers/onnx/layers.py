"""Translate the operators that compute."""

import math
from dataclasses import fields, replace
from functools import partial, reduce

import numpy as np

from dse.evaluators.networks.operators import elementwise, statistics
from dse.evaluators.networks.operators.base import Unsupported
from dse.evaluators.networks.operators.casting import Cast
from dse.evaluators.networks.operators.elementwise import Activation, Add, Arithmetic, Clip, Div, Mul, Sub
from dse.evaluators.networks.operators.moving import Pad
from dse.evaluators.networks.operators.products import Conv, Dense, MatMul
from dse.evaluators.networks.operators.statistics import BatchNorm, LayerNorm, LogSoftmax, Reduction, Softmax
from dse.evaluators.networks.operators.windows import AveragePool, MaxPool, Window
from dse.evaluators.networks.readers.onnx.file_node import FileNode, Translation, type_name
from dse.evaluators.networks.tensors import Shape, axis_of

_FLOAT_EPSILON = float(np.float32(1e-5))


def conv(node: FileNode) -> int:
    window = _window(node, node.shape(1)[2:])
    return node.builder.add(Conv(window, node.attributes.get("group", 1)), *node.given())


def _window(node: FileNode, sizes: Shape) -> Window:
    rank = len(sizes)
    strides, dilations = (tuple(node.attributes.get(key, [1] * rank)) for key in ("strides", "dilations"))
    rule = node.attributes.get("auto_pad", "NOTSET")
    pads = node.attributes.get("pads", [0] * 2 * rank) if rule in ("NOTSET", "") else [0] * 2 * rank
    window = Window(sizes, strides, dilations, tuple(pads[:rank]), tuple(pads[rank:]))
    if rule in ("SAME_UPPER", "SAME_LOWER"):
        return window.padded_to_cover(node.shape(), odd_first=rule == "SAME_LOWER")
    return window


def _overhang(node: FileNode, window: Window) -> Shape:
    """The further padding that `ceil_mode` stands for. A window must still start before the padding at the end."""
    if not node.attributes.get("ceil_mode"):
        return (0,) * len(window.sizes)
    lengths = []
    each = zip(window.padded_lengths(node.shape()), window.spans, window.strides, window.pads_after, strict=True)
    for length, span, stride, after in each:
        last_start = -(-(length - span) // stride) * stride
        lengths.append(last_start + span - length if last_start < length - after else 0)
    return tuple(lengths)


def _padded_further(window: Window, overhang: Shape) -> Window:
    return replace(window, pads_after=tuple(map(sum, zip(window.pads_after, overhang, strict=True))))


def _max_pool(node: FileNode) -> int:
    window = _window(node, tuple(node.attributes["kernel_shape"]))
    return node.builder.add(MaxPool(_padded_further(window, _overhang(node, window))), node.operand(0))


def average_pool(node: FileNode, overhang_is_padding: bool = False) -> int:
    """The overhang is what `ceil_mode` adds. ONNX Runtime's quantised pool counts it as it counts the padding."""
    x = node.operand(0)
    window = _window(node, tuple(node.attributes["kernel_shape"]))
    overhang = _overhang(node, window)
    counts_padding = node.attributes.get("count_include_pad")
    if counts_padding and any(overhang) and window.spans != window.sizes:
        raise Unsupported(
            "with dilation, ceil_mode and count_include_pad, on which the standard and its runtime differ"
        )
    if overhang_is_padding:
        window = _padded_further(window, overhang)
        overhang = (0,) * len(overhang)
    if counts_padding and window.is_padded:
        x = node.builder.add(Pad((0, 0, *window.pads_before), (0, 0, *window.pads_after)), x)
        window = replace(window, pads_before=(0,) * len(overhang), pads_after=(0,) * len(overhang))
    return node.builder.add(AveragePool(_padded_further(window, overhang)), x)


def global_pool(kind: type[Reduction], node: FileNode) -> int:
    return node.builder.add(kind(tuple(range(2, len(node.shape())))), node.operand(0))


def _reduction(kind: type[Reduction], node: FileNode) -> int:
    shape = node.shape()
    axes = {axis_of(axis, len(shape)) for axis in node.wholes(1)}
    if not axes and node.attributes.get("noop_with_empty_axes"):
        return node.operand(0)
    if not math.prod(shape):
        raise Unsupported("on an empty tensor")
    axes = axes or set(range(len(shape)))
    reduced = node.builder.add(kind(tuple(sorted(axes))), node.operand(0))
    if node.attributes.get("keepdims", 1):
        return reduced
    return node.builder.reshape(reduced, [length for axis, length in enumerate(shape) if axis not in axes])


def matrix_product(node: FileNode) -> int:
    """A dense layer, if one operand is a fixed matrix."""
    builder = node.builder
    a, b = node.operand(0), node.operand(1)
    if builder.is_fixed(b) and len(builder.shape(b)) == 2:
        return builder.add(Dense(), a, builder.transpose(b, 1, 0))
    if builder.is_fixed(b) and len(builder.shape(b)) == 1 and b in builder.weights:
        return builder.reshape(builder.add(Dense(), a, builder.reshape(b, (1, -1))), builder.shape(a)[:-1])
    if builder.is_fixed(a) and len(builder.shape(a)) == 2 and builder.shape(b)[1:] in ((), (1,)):
        sums = builder.add(Dense(), builder.reshape(b, [-1]), a)
        return builder.reshape(sums, (-1, *builder.shape(b)[1:]))
    return builder.add(MatMul(), a, b)


def gemm(node: FileNode) -> int:
    builder = node.builder
    a, b = node.operand(0), node.operand(1)
    alpha, beta = node.attributes.get("alpha", 1), node.attributes.get("beta", 1)
    rank = len(node.shape())
    if node.attributes.get("transA") and rank > 1:
        a = builder.transpose(a, *range(rank - 2), rank - 1, rank - 2)
    if node.attributes.get("transB"):
        b = builder.transpose(b, 1, 0)
    result = matrix_product(replace(node, operands=[a, b]))
    if alpha != 1:
        result = builder.add(Mul(), result, node.number(alpha, result))
    if not node.has(2) or beta == 0:
        return result
    bias = node.operand(2) if beta == 1 else builder.add(Mul(), node.operand(2), node.number(beta, result))
    product = builder.nodes[result]
    if isinstance(product.operator, Dense) and builder.shape(bias) == product.shape[-1:]:
        return builder.add(Dense(), *product.operands, bias)
    return builder.add(Add(), result, bias)


def _batch_norm(node: FileNode) -> int:
    if node.attributes.get("training_mode"):
        raise Unsupported("in training mode; export the network after eval()")
    return node.builder.add(BatchNorm(node.attributes.get("epsilon", _FLOAT_EPSILON)), *node.given())


def _layer_norm(node: FileNode) -> list[int]:
    """Its further results are the mean and the reciprocal of the deviation."""
    builder = node.builder
    x = node.operand(0)
    operator = LayerNorm(node.axis(-1), node.attributes.get("epsilon", _FLOAT_EPSILON))
    results = [builder.add(operator, *node.given())]
    if node.results > 1:
        average = statistics.Mean(tuple(range(operator.axis, len(node.shape()))))
        mean = builder.add(average, x)
        centred = builder.add(Sub(), x, mean)
        variance = builder.add(average, builder.add(Mul(), centred, centred))
        deviation = builder.add(elementwise.Sqrt(), builder.add(Add(), variance, node.number(operator.epsilon, x)))
        results += [mean, builder.add(elementwise.Reciprocal(), deviation)]
    return results[: node.results]


def activation(kind: type[Activation], node: FileNode) -> int:
    attributes = {field.name: node.attributes[field.name] for field in fields(kind) if field.name in node.attributes}
    return node.builder.add(kind(**attributes), node.operand(0))


def arithmetic(kind: type[Arithmetic], node: FileNode) -> int:
    return reduce(lambda a, b: node.builder.add(kind(), a, b), node.given())


def _mean_of_operands(node: FileNode) -> int:
    total = arithmetic(Add, node)
    return node.builder.add(Div(), total, node.number(len(node.given()), total))


def _clip(node: FileNode) -> int:
    builder = node.builder
    x = node.operand(0)
    if all(bound in builder.weights for bound in node.given(1)):
        low = node.values(1).item() if node.has(1) else -math.inf
        high = node.values(2).item() if node.has(2) else math.inf
        return builder.add(Clip(low, high), x)
    for position, operator in ((1, elementwise.Max()), (2, elementwise.Min())):
        if node.has(position):
            x = builder.add(operator, x, node.operand(position))
    return x


def _swish(node: FileNode) -> int:
    if node.attributes.get("alpha", 1) != 1:
        raise Unsupported("with an alpha other than 1")
    return node.builder.add(elementwise.Silu(), node.operand(0))


def _cast(node: FileNode) -> int:
    wanted = node.type(1) if node.has(1) else type_name(node.attributes["to"])
    return node.operand(0) if wanted == node.type() else node.builder.add(Cast(), node.operand(0), type=wanted)


def _dropout(node: FileNode) -> int:
    if node.has(2) and node.values(2).any():
        raise Unsupported("in training mode; export the network after eval()")
    return node.operand(0)


def _scaler(node: FileNode) -> int:
    builder = node.builder
    x = node.operand(0) if node.type() == "float32" else builder.add(Cast(), node.operand(0), type="float32")
    centred = builder.add(Sub(), x, node.number(node.attributes["offset"], x))
    return builder.add(Mul(), centred, node.number(node.attributes["scale"], x))


def translations() -> dict[str, Translation]:
    return {
        **{name: partial(activation, kind) for name, kind in Activation.named_in("onnx").items()},
        **{name: partial(arithmetic, kind) for name, kind in Arithmetic.named_in("onnx").items()},
        "Conv": conv,
        "Gemm": gemm,
        "MatMul": matrix_product,
        "MaxPool": _max_pool,
        "AveragePool": average_pool,
        "GlobalAveragePool": partial(global_pool, statistics.Mean),
        "GlobalMaxPool": partial(global_pool, statistics.Largest),
        "ReduceMean": partial(_reduction, statistics.Mean),
        "ReduceSum": partial(_reduction, statistics.Total),
        "ReduceMax": partial(_reduction, statistics.Largest),
        "ReduceMin": partial(_reduction, statistics.Smallest),
        "BatchNormalization": _batch_norm,
        "LayerNormalization": _layer_norm,
        "Softmax": lambda node: node.builder.add(Softmax(node.axis(-1)), node.operand(0)),
        "LogSoftmax": lambda node: node.builder.add(LogSoftmax(node.axis(-1)), node.operand(0)),
        "Sum": partial(arithmetic, Add),
        "Mean": _mean_of_operands,
        "Clip": _clip,
        "Swish": _swish,
        "Cast": _cast,
        "CastLike": _cast,
        "Dropout": _dropout,
        "Identity": lambda node: node.operand(0),
        "ai.onnx.ml.Scaler": _scaler,
    }
