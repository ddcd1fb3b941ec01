"""Translate quantised operators. Each means: dequantise its operands, compute in floats, and quantise the result."""

from dataclasses import replace
from functools import partial

import numpy as np

from dse.evaluators.networks.operators import elementwise
from dse.evaluators.networks.operators.base import Unsupported
from dse.evaluators.networks.operators.casting import Cast, Dequantise, Quantise
from dse.evaluators.networks.operators.statistics import Mean, Softmax
from dse.evaluators.networks.readers.onnx import layers, shaping
from dse.evaluators.networks.readers.onnx.file_node import FileNode, Translation, type_name
from dse.evaluators.networks.tensors import TYPES, Quantisation, axis_of


def _quantisation(node: FileNode, scale_at: int, rank: int, axis: int = 1) -> Quantisation:
    """The zero point follows the scale."""
    if node.attributes.get("block_size"):
        raise Unsupported("in blocks")
    if node.type(scale_at) != "float32":
        raise Unsupported(f"with a scale of type {node.type(scale_at)}")
    if node.has(scale_at + 1) and node.type(scale_at + 1) not in TYPES:
        raise Unsupported(f"on the type {node.type(scale_at + 1)}")
    scales = node.values(scale_at).ravel().tolist()
    zeros = np.broadcast_to(node.wholes(scale_at + 1, [0]), len(scales)).tolist()
    return Quantisation(tuple(scales), tuple(zeros), axis_of(axis, rank) if len(scales) > 1 else 0)


def _real(node: FileNode, position: int, axis: int = 1) -> int:
    """Of an operand that its scale and zero point follow."""
    quantisation = _quantisation(node, position + 1, len(node.shape(position)), axis)
    return node.builder.add(Dequantise(quantisation), node.operand(position), type="float32")


def _integers(node: FileNode, real: int, scale_at: int, default_type: str, axis: int = 1) -> int:
    type = node.type(scale_at + 1) if node.has(scale_at + 1) else default_type
    quantisation = _quantisation(node, scale_at, len(node.builder.shape(real)), axis)
    return node.builder.add(Quantise(quantisation, type), real, type=type)


def _quantise(node: FileNode) -> int:
    stated = node.attributes.get("output_dtype")
    return _integers(node, node.operand(0), 1, type_name(stated) if stated else "uint8", node.attributes.get("axis", 1))


def _dequantise(node: FileNode) -> int:
    real = _real(node, 0, node.attributes.get("axis", 1))
    stated = node.attributes.get("output_dtype")
    return node.builder.add(Cast(), real, type=type_name(stated)) if stated else real


def _real_bias(node: FileNode, position: int, factor: float = 1) -> int | None:
    """Its scale is the product of those of the first two operands."""
    if not node.has(position):
        return None
    scales = (np.float32(factor) * node.values(1) * node.values(4)).ravel().tolist()
    quantisation = Quantisation(tuple(scales), (0,) * len(scales), max(len(node.shape(position)) - 1, 0))
    return node.builder.add(Dequantise(quantisation), node.operand(position), type="float32")


def _conv(node: FileNode) -> int:
    real = layers.conv(replace(node, operands=[_real(node, 0), _real(node, 3, axis=0), _real_bias(node, 8)]))
    return _integers(node, real, 6, node.type())


def _matrix_product(node: FileNode) -> int:
    real = layers.matrix_product(replace(node, operands=[_real(node, 0, axis=-2), _real(node, 3, axis=-1)]))
    return _integers(node, real, 6, node.type())


def _gemm(node: FileNode) -> int:
    weights = _real(node, 3, axis=0 if node.attributes.get("transB") else 1)
    bias = _real_bias(node, 6, node.attributes.get("alpha", 1))
    real = layers.gemm(replace(node, operands=[_real(node, 0), weights, bias]))
    return _integers(node, real, 7, node.type()) if node.has(7) else real


def _of_one(translation: Translation, node: FileNode) -> int:
    if node.attributes.get("channels_last"):
        raise Unsupported("with the channels last")
    real = translation(replace(node, operands=[_real(node, 0)]))
    assert isinstance(real, int)
    return _integers(node, real, 3, node.type())


def _of_two(kind: type[elementwise.Arithmetic], node: FileNode) -> int:
    return _integers(node, node.builder.add(kind(), _real(node, 0), _real(node, 3)), 6, node.type())


def _concat(node: FileNode) -> int:
    parts = [_real(node, position) for position in range(2, len(node.operands), 3)]
    return _integers(node, shaping.concat(replace(node, operands=parts)), 0, node.type(2))


def _softmax(node: FileNode) -> int:
    axis = node.axis(-1)
    if node.attributes.get("opset", 13) < 13 and axis != len(node.shape()) - 1:
        raise Unsupported("over several axes")
    return node.builder.add(Softmax(axis), node.operand(0))


def translations() -> dict[str, Translation]:
    return {
        "QuantizeLinear": _quantise,
        "DequantizeLinear": _dequantise,
        "QLinearConv": _conv,
        "QLinearMatMul": _matrix_product,
        "com.microsoft.QuantizeLinear": _quantise,
        "com.microsoft.DequantizeLinear": _dequantise,
        "com.microsoft.QGemm": _gemm,
        "com.microsoft.QLinearAdd": partial(_of_two, elementwise.Add),
        "com.microsoft.QLinearMul": partial(_of_two, elementwise.Mul),
        "com.microsoft.QLinearConcat": _concat,
        "com.microsoft.QLinearSigmoid": partial(_of_one, partial(layers.activation, elementwise.Sigmoid)),
        "com.microsoft.QLinearLeakyRelu": partial(_of_one, partial(layers.activation, elementwise.LeakyRelu)),
        "com.microsoft.QLinearSoftmax": partial(_of_one, _softmax),
        "com.microsoft.QLinearAveragePool": partial(_of_one, partial(layers.average_pool, overhang_is_padding=True)),
        "com.microsoft.QLinearGlobalAveragePool": partial(_of_one, partial(layers.global_pool, Mean)),
    }
