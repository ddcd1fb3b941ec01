"""A graph as ONNX and as TFLite, so that each runtime gets every network in its own best layout."""

import numpy as np
from network_files import OnnxWriter, TfliteWriter
from onnx import helper

from dse.evaluators.networks.operators import elementwise as ops
from dse.evaluators.networks.operators.casting import Dequantise, Quantise
from dse.evaluators.networks.operators.moving import Concat, Pad, Reshape, Resize, Slice, Transpose
from dse.evaluators.networks.operators.products import Conv, Dense
from dse.evaluators.networks.operators.statistics import Mean, Softmax
from dse.evaluators.networks.operators.windows import AveragePool, MaxPool

_FUSED = {None: 0, ops.Relu(): 1, ops.Clip(0, 6): 3}
_LAST = (0, 2, 3, 1)


def as_onnx(graph):
    """The model and the names of its input and output. Integers are written in the QDQ form."""
    writer = OnnxWriter(17)

    def scale_of(tensor):
        grid = tensor.quantisation
        return np.squeeze(np.array(grid.scales, "f")), np.squeeze(np.array(grid.zeros, tensor.type))

    def real(index):
        tensor = graph.nodes[index].result
        value = graph.weights.get(index, names.get(index))
        return writer.add("DequantizeLinear", value, *scale_of(tensor), axis=0) if tensor.quantisation else value

    start = graph.nodes[graph.inputs[0]].result
    names = {graph.inputs[0]: writer.input(start.shape, helper.np_dtype_to_tensor_dtype(np.dtype(start.type)))}
    for index in graph.layers:
        node = graph.nodes[index]
        y = _onnx_node(writer, node.operator, node, list(map(real, node.operands)))
        if node.activation and not node.result.quantisation:  # an integer's own range is its ReLU
            y = _onnx_node(writer, node.activation, node, [y])
        names[index] = writer.add("QuantizeLinear", y, *scale_of(node.result)) if node.result.quantisation else y
    end = graph.nodes[index].result
    model = writer.model(names[index])
    code = helper.np_dtype_to_tensor_dtype(np.dtype(end.type))
    model.graph.output[0].type.CopyFrom(helper.make_tensor_type_proto(code, end.shape))
    return model.SerializeToString(), ("x0", names[index])


def _onnx_node(writer, operator, node, operands):
    match operator:
        case Conv() | MaxPool() | AveragePool():
            w = operator.window
            options = {"kernel_shape": w.sizes, "strides": w.strides, "pads": [*w.pads_before, *w.pads_after]}
            if isinstance(operator, Conv):
                options["group"] = operator.groups
            return writer.add(operator.kind, *operands, **options)
        case Dense():
            return writer.add("Gemm", *operands, transB=1)
        case Reshape():
            return writer.add("Reshape", *operands, list(node.shape))
        case Transpose(axes=axes):
            return writer.add("Transpose", *operands, perm=axes)
        case Softmax(axis=axis):
            return writer.add("Softmax", *operands, axis=axis)
        case Quantise() | Dequantise():
            return operands[0]
    return writer.add(operator.onnx, *operands)


def as_tflite(graph):
    """Of floats. Images have their channels last, also at the input and the output."""
    writer = TfliteWriter()
    start = graph.inputs[0]
    tensors = {start: writer.input(_shape(graph.nodes[start].shape))}
    picks = {}  # for a chain of reshapes, transposes and slices: its source, and the element that each one takes
    for index in graph.layers:
        node = graph.nodes[index]
        first = node.operands[0]
        if isinstance(node.operator, Reshape | Transpose | Slice):
            own = np.arange(graph.nodes[first].result.size).reshape(graph.nodes[first].shape)
            source, elements = picks.get(first, (first, own))
            picks[index] = source, node.operator.compute(elements)
            continue
        for operand in set(node.operands) & picks.keys() - tensors.keys():
            source, elements = picks[operand]
            tensors[operand] = _picked(writer, tensors[source], graph.nodes[source].shape, elements)
        tensors[index] = _tflite_node(writer, graph, node, [tensors.get(operand) for operand in node.operands])
    return writer.write(tensors[index], "peer.tflite").read_bytes()


def idle_tflite():
    writer = TfliteWriter()
    return writer.write(writer.add("RELU", [writer.input((1,))], writer.tensor((1,))), "idle.tflite").read_bytes()


def _shape(shape):
    return tuple(shape[axis] for axis in _LAST) if len(shape) == 4 else shape


def _picked(writer, x, source_shape, elements):
    """A flattening, or every so many channels, as in a channel shuffle."""
    result = writer.tensor(_shape(elements.shape))
    if elements.ndim != 4:
        assert source_shape[2:] == (1, 1)
        return writer.add("RESHAPE", [x, writer.constant(list(elements.shape))], result)
    first, second = (elements[0, :2, 0, 0] // np.prod(source_shape[2:])).tolist()
    bounds = [0, 0, 0, first], list(_shape(source_shape)), [1, 1, 1, second - first]
    return writer.add("STRIDED_SLICE", [x, *map(writer.constant, bounds)], result, "StridedSlice")


def _tflite_node(writer, graph, node, operands):
    operator, x = node.operator, operands[0]
    result = writer.tensor(_shape(node.shape))
    fused = {"fusedActivationFunction": _FUSED.get(node.activation, 0)}
    numbers = [graph.weights[operand] for operand in node.operands if operand in graph.weights]
    match operator:
        case Conv() | MaxPool() | AveragePool():
            window = operator.window
            same = window == window.padded_to_cover(graph.operands_of(node)[0].shape)
            if window.is_padded and not same:  # XNNPACK folds this into the convolution; pools here follow a ReLU
                pads = [[0, 0], *map(list, zip(window.pads_before, window.pads_after, strict=True)), [0, 0]]
                shape = np.add(_shape(graph.operands_of(node)[0].shape), np.sum(pads, axis=1)).tolist()
                x = writer.add("PAD", [x, writer.constant(pads)], writer.tensor(shape))
            options = {"padding": int(not same), "strideH": window.strides[0], "strideW": window.strides[1], **fused}
            if not isinstance(operator, Conv):
                kind = "MAX_POOL_2D" if isinstance(operator, MaxPool) else "AVERAGE_POOL_2D"
                writer.add(
                    kind, [x], result, "Pool2D", filterHeight=window.sizes[0], filterWidth=window.sizes[1], **options
                )
            elif operator.groups > 1:
                given = map(writer.constant, (numbers[0].transpose(1, 2, 3, 0), numbers[1]))
                writer.add("DEPTHWISE_CONV_2D", [x, *given], result, "DepthwiseConv2D", depthMultiplier=1, **options)
            else:
                given = map(writer.constant, (numbers[0].transpose(_LAST), numbers[1]))
                writer.add("CONV_2D", [x, *given], result, "Conv2D", **options)
        case Dense():
            writer.add("FULLY_CONNECTED", [x, *map(writer.constant, numbers)], result, "FullyConnected", **fused)
        case ops.Add():
            writer.add("ADD", operands, result, "Add", **fused)
        case Concat():
            writer.add("CONCATENATION", operands, result, "Concatenation", axis=3)
        case Mean():
            writer.add("MEAN", [x, writer.constant([1, 2])], result, "Reducer", keepDims=True)
        case Pad(before=before, after=after):
            writer.add("PAD", [x, writer.constant([[before[a], after[a]] for a in _LAST])], result)
        case Resize():
            writer.add(
                "RESIZE_NEAREST_NEIGHBOR", [x, writer.constant(list(node.shape[2:]))], result, "ResizeNearestNeighbor"
            )
        case Softmax():
            writer.add("SOFTMAX", [x], result, "Softmax", beta=1.0)
    if node.activation not in _FUSED:
        return writer.add(node.activation.tflite, [result], writer.tensor(_shape(node.shape)))
    return result
