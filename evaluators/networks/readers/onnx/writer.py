"""Write a chain of layers, such as a trained estimator, as ONNX with a free batch."""

from dataclasses import asdict
from typing import Any

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from dse.evaluators.networks.graph import Graph, Node
from dse.evaluators.networks.operators.base import Operator, Unsupported
from dse.evaluators.networks.operators.elementwise import Clip, Elementwise
from dse.evaluators.networks.operators.moving import Reshape
from dse.evaluators.networks.operators.products import Conv, Dense
from dse.evaluators.networks.operators.windows import MaxPool, Window


def to_onnx(graph: Graph) -> bytes:
    names = {index: graph.nodes[index].name for index in graph.inputs}
    names |= {index: f"weights{index}" for index in graph.weights}
    names |= {index: name for name, index in graph.outputs.items()}
    written: list[Any] = []
    for index in graph.layers:
        node = graph.nodes[index]
        result = names.setdefault(index, f"{node.operator.kind.lower()}{index}")
        operands = [names[operand] for operand in node.operands]
        if node.activation:
            written += _nodes(node.operator, node, operands, f"sums{index}")
            written += _nodes(node.activation, node, [f"sums{index}"], result)
        else:
            written += _nodes(node.operator, node, operands, result)

    def described(index: int) -> Any:
        return helper.make_tensor_value_info(names[index], TensorProto.FLOAT, ["batch", *graph.nodes[index].shape[1:]])

    weights = [numpy_helper.from_array(values, names[index]) for index, values in graph.weights.items()]
    inputs, outputs = (list(map(described, ends)) for ends in (graph.inputs, graph.outputs.values()))
    whole = helper.make_graph(written, "network", inputs, outputs, weights)
    return helper.make_model(whole, ir_version=8, opset_imports=[helper.make_opsetid("", 17)]).SerializeToString()


def _nodes(operator: Operator, node: Node, operands: list[str], result: str) -> list[Any]:
    match operator:
        case Conv(window=window, groups=groups):
            return [helper.make_node("Conv", operands, [result], group=groups, **_attributes(window))]
        case MaxPool(window=window):
            return [helper.make_node("MaxPool", operands, [result], **_attributes(window))]
        case Dense() if len(node.shape) == 2:
            return [helper.make_node("Gemm", operands, [result], transB=1)]
        case Reshape() if len(node.shape) == 2:
            return [helper.make_node("Flatten", operands, [result])]
        case Clip(low=low, high=high) if low == -np.inf:
            bound = numpy_helper.from_array(np.array(high, np.float32))
            name = f"{result}_bound"
            return [
                helper.make_node("Constant", [], [name], value=bound),
                helper.make_node("Min", [*operands, name], [result]),
            ]
        case Elementwise() if operator.onnx:
            return [helper.make_node(operator.onnx, operands, [result], **asdict(operator))]
    raise Unsupported(f"{operator.kind} cannot be written as ONNX")


def _attributes(window: Window) -> dict[str, Any]:
    pads = [*window.pads_before, *window.pads_after]
    return {"kernel_shape": window.sizes, "strides": window.strides, "dilations": window.dilations, "pads": pads}
