"""Write small ONNX and TFLite files."""

from pathlib import Path

import flatbuffers
import numpy as np
import onnx
from ai_edge_litert import schema_py_generated as schema
from onnx import TensorProto, helper, numpy_helper

_RNG = np.random.default_rng(0)


def normal(*shape):
    return _RNG.normal(size=shape).astype(np.float32)


def with_random_statistics(module):
    """As after training, so that no normalisation is the identity."""
    import torch

    generator = torch.Generator().manual_seed(0)
    for part in module.modules():
        if isinstance(part, torch.nn.modules.batchnorm._BatchNorm):
            part.weight.data.uniform_(0.6, 1.4, generator=generator)
            part.running_var.uniform_(0.6, 1.4, generator=generator)
            part.bias.data.normal_(0, 0.2, generator=generator)
            part.running_mean.normal_(0, 0.2, generator=generator)
    return module.eval()


class OnnxWriter:
    """An operand is a tensor's name, an array for a constant, or None to leave it out."""

    def __init__(self, opset=18):
        self.opset, self.nodes, self.constants, self.inputs = opset, [], [], []

    def input(self, shape, type=TensorProto.FLOAT):
        self.inputs.append(helper.make_tensor_value_info(f"x{len(self.inputs)}", type, shape))
        return self.inputs[-1].name

    def add(self, kind, *operands, results=1, **attributes):
        name = f"{kind.lower()}{len(self.nodes)}"
        outputs = [f"{name}_{number}" for number in range(results)]
        self.nodes.append(helper.make_node(kind, list(map(self._name, operands)), outputs, name, **attributes))
        return outputs if results > 1 else outputs[0]

    def model(self, *outputs):
        ends = [onnx.ValueInfoProto(name=name) for name in outputs]
        graph = helper.make_graph(self.nodes, "g", self.inputs, ends, self.constants)
        domains = {node.domain for node in self.nodes} - {""}
        opsets = [helper.make_opsetid("", self.opset), *(helper.make_opsetid(domain, 1) for domain in domains)]
        return helper.make_model(graph, ir_version=8, opset_imports=opsets)

    def write(self, *outputs):
        onnx.save(self.model(*outputs), "g.onnx")
        return Path("g.onnx")

    def _name(self, operand):
        if operand is None or isinstance(operand, str):
            return operand or ""
        self.constants.append(numpy_helper.from_array(np.asarray(operand), f"c{len(self.constants)}"))
        return self.constants[-1].name


def write_steps(shape, steps, opset=17):
    """Each step is an operator, its operands with None for the flowing value, and its attributes."""
    writer = OnnxWriter(opset)
    value = writer.input(shape)
    for kind, operands, attributes in steps:
        value = writer.add(kind, *(value if operand is None else operand for operand in operands), **attributes)
    return writer.write(value)


class TfliteWriter:
    def __init__(self):
        self.model, self.graph = schema.ModelT(), schema.SubGraphT()
        self.model.version, self.model.subgraphs = 3, [self.graph]
        self.model.buffers, self.model.operatorCodes = [schema.BufferT()], []
        self.graph.tensors, self.graph.operators, self.graph.inputs = [], [], []

    def tensor(self, shape, type="float32", scale=None, zero=0, axis=0):
        tensor = schema.TensorT()
        tensor.name, tensor.shape = f"t{len(self.graph.tensors)}", list(shape)
        tensor.type = getattr(schema.TensorType, type.upper())
        if scale is not None:
            numbers = tensor.quantization = schema.QuantizationParametersT()
            numbers.scale, numbers.zeroPoint = np.ravel(scale).tolist(), [int(zero)] * np.size(scale)
            numbers.quantizedDimension = axis
        self.graph.tensors.append(tensor)
        return len(self.graph.tensors) - 1

    def input(self, *arguments, **options):
        self.graph.inputs.append(self.tensor(*arguments, **options))
        return self.graph.inputs[-1]

    def constant(self, values, *quantisation, **options):
        values = np.asarray(values, None if isinstance(values, np.ndarray) else np.int32)
        index = self.tensor(values.shape, values.dtype.name, *quantisation, **options)
        self.graph.tensors[index].buffer = len(self.model.buffers)
        self.model.buffers.append(schema.BufferT())
        self.model.buffers[-1].data = np.frombuffer(values.tobytes(), np.uint8)
        return index

    def add(self, kind, operands, results, options="", **fields):
        code, operator = schema.OperatorCodeT(), schema.OperatorT()
        code.builtinCode = getattr(schema.BuiltinOperator, kind)
        code.deprecatedBuiltinCode = min(code.builtinCode, 127)
        operator.opcodeIndex = len(self.model.operatorCodes)
        operator.inputs, operator.outputs = operands, np.ravel(results).tolist()
        if options:
            operator.builtinOptionsType = getattr(schema.BuiltinOptions, f"{options}Options")
            operator.builtinOptions = getattr(schema, f"{options}OptionsT")()
            vars(operator.builtinOptions).update(fields)
        self.model.operatorCodes.append(code)
        self.graph.operators.append(operator)
        return results

    def write(self, outputs, name="g.tflite"):
        self.graph.outputs = np.ravel(outputs).tolist()
        builder = flatbuffers.Builder()
        builder.Finish(self.model.Pack(builder), b"TFL3")
        Path(name).write_bytes(builder.Output())
        return Path(name)
