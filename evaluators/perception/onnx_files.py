"""Networks to and from ONNX."""

from pathlib import Path
from typing import Any

import numpy as np
import onnx
from google.protobuf.message import DecodeError
from onnx import TensorProto, helper, numpy_helper

from dse.errors import InputError
from dse.evaluators.perception.network import Layer, Network

MAX_BYTES = 256_000_000
_RESHAPES = {"Flatten", "Reshape", "Squeeze", "Unsqueeze", "Identity", "Dropout"}


def read_onnx(file: Path) -> tuple[bytes, float]:
    """The model with any external weights included, and the size of its weights in kB."""
    if not file.is_file():
        raise InputError(f"{file} does not exist")
    try:
        model = onnx.load(file) if file.stat().st_size <= MAX_BYTES else None
    except (DecodeError, onnx.checker.ValidationError, OSError) as error:
        raise InputError(f"{file.name} is not a readable ONNX file: {error}") from None
    if model is None or model.ByteSize() > MAX_BYTES:
        raise InputError(f"{file.name} is larger than the limit of {MAX_BYTES:,} bytes")
    stored = {tensor.name for tensor in model.graph.initializer}
    arrays = [array for name, array in _constants(model).items() if name in stored or array.size > 1]
    return model.SerializeToString(), sum(array.nbytes for array in arrays if array.dtype != np.int64) / 1000


def to_onnx(network: Network) -> bytes:
    """Maps `scan` [batch, 1, beam] in metres to `estimate` [batch, 1]."""
    clip = numpy_helper.from_array(np.array(network["clip_m"], np.float32))
    nodes = [helper.make_node("Constant", [], ["clip"], value=clip)]
    weights: list[Any] = []
    value, length = "scan", network["beams"]

    def add(operator: str, *others: str, **attributes: Any) -> None:
        nonlocal value
        nodes.append(helper.make_node(operator, [value, *others], [f"{operator.lower()}{len(nodes)}"], **attributes))
        value = nodes[-1].output[0]

    add("Min", "clip")
    for index, layer in enumerate(network["layers"]):
        weight, names = layer["weight"].transpose(0, 2, 1), (f"weight{index}", f"bias{index}")
        if weight.shape[2] == length:
            weight = weight.reshape(len(weight), -1)
            add("Flatten")
            add("Gemm", *names, transB=1)
        else:
            add("Conv", *names, strides=[layer["stride"]])
        weights += map(numpy_helper.from_array, (weight, layer["bias"]), names)
        if layer["pool"] > 1:
            add("MaxPool", kernel_shape=[layer["pool"]], strides=[layer["pool"]])
        if layer["activation"]:
            add(layer["activation"].capitalize())
        length = ((length - layer["weight"].shape[1]) // layer["stride"] + 1) // layer["pool"]
    nodes[-1].output[0] = "estimate"
    scan = helper.make_tensor_value_info("scan", TensorProto.FLOAT, ["batch", 1, network["beams"]])
    estimate = helper.make_tensor_value_info("estimate", TensorProto.FLOAT, ["batch", 1])
    graph = helper.make_graph(nodes, "estimator", [scan], [estimate], weights)
    return helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)]).SerializeToString()


def as_chain(data: bytes, beams: int) -> Network | None:
    """The model as the fast pass's layers, if its operators allow. Shapes and attributes are taken on trust, so the
    caller must compare the two on real scans."""
    model = onnx.load_from_string(data)
    constants, network = _constants(model), Network(beams=beams, clip_m=float("inf"), layers=[])
    layers, length, channels, scale = network["layers"], beams, 1, 1.0
    for node in model.graph.node:
        kind, given = node.op_type, [constants[name] for name in node.input if name in constants]
        attributes = {a.name: helper.get_attribute_value(a) for a in node.attribute}
        scalar = float(given[-1].item()) if given and given[-1].size == 1 else None
        linear = bool(layers) and not layers[-1]["activation"]
        if kind in _RESHAPES or kind == "Constant":
            continue
        if kind in ("Min", "Clip") and not layers and scalar:
            network["clip_m"] = scalar / scale
        elif kind in ("Mul", "Div") and scalar:
            scale *= scalar if kind == "Mul" else 1 / scalar
        elif kind == "Add" and linear and given and given[0].size == channels:
            layers[-1]["bias"] = layers[-1]["bias"] + given[0].ravel()
        elif kind in ("Elu", "Relu") and linear:
            layers[-1]["activation"] = kind.lower()
        elif kind == "MaxPool" and layers and layers[-1]["pool"] == 1 and attributes["kernel_shape"][0] <= length:
            layers[-1]["pool"] = attributes["kernel_shape"][0]
            length //= layers[-1]["pool"]
        elif kind in ("Conv", "Gemm", "MatMul") and given:
            weight = given[0] if kind == "Conv" or attributes.get("transB") else given[0].T
            if kind != "Conv" and weight.shape[1:] == (channels * length,):
                weight = weight.reshape(-1, channels, length)
            if (
                weight.ndim != 3
                or weight.shape[1] != channels
                or weight.shape[2] > length
                or weight.dtype != np.float32
            ):
                return None
            bias = np.resize(given[1] if len(given) > 1 else 0, len(weight)).astype(np.float32)
            stride = attributes.get("strides", [1])[0]
            layers.append(
                Layer(weight=weight.transpose(0, 2, 1) * scale, bias=bias, stride=stride, pool=1, activation="")
            )
            length, channels, scale = (length - weight.shape[2]) // stride + 1, len(weight), 1.0
        else:
            return None
    return network if layers and length * channels == 1 else None


def _constants(model: Any) -> dict[str, Any]:
    tensors = {tensor.name: tensor for tensor in model.graph.initializer}
    for node in model.graph.node:
        if node.op_type == "Constant" and node.attribute[0].name == "value":
            tensors[node.output[0]] = node.attribute[0].t
    return {name: numpy_helper.to_array(tensor) for name, tensor in tensors.items()}
