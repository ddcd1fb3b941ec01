"""The walk over a TFLite model's first subgraph."""

import struct
from functools import partial
from typing import Any

import numpy as np
from ai_edge_litert import schema_py_generated as schema

from dse.core.errors import InputError
from dse.evaluators.networks import limits
from dse.evaluators.networks.builder import Builder
from dse.evaluators.networks.graph import Label
from dse.evaluators.networks.input_shapes import InputShapes, fix_shapes
from dse.evaluators.networks.operators.base import Opaque, Unsupported
from dse.evaluators.networks.readers.parsed import Parsed
from dse.evaluators.networks.readers.tflite.layers import FileOperator, translations
from dse.evaluators.networks.readers.tflite.runtime import open_checker, require_sound
from dse.evaluators.networks.tensors import TYPES, Quantisation, Tensor

# No latency follows from the sizes of these operators' operands alone.
_HEAVY = ("CONV", "FULLY", "MATMUL", "LSTM", "RNN", "SVDF", "WHILE", "IF", "CALL", "CUSTOM", "COMPOSITE")
_MALFORMED = (ValueError, LookupError, TypeError, AttributeError, ArithmeticError, struct.error)


def parse_tflite(content: bytes, given: InputShapes = None) -> Parsed:
    """A file has one shape for each input, which serves where its signature leaves a length free."""
    if not schema.Model.ModelBufferHasIdentifier(content, 0):
        raise InputError("it is not a TFLite file")
    try:
        count = schema.Model.GetRootAs(content).Subgraphs(0).OperatorsLength()
        limits.require_within(count, limits.MAX_NODES, "nodes")
        require_sound(content)
        walk = _Walk(schema.ModelT.InitFromPackedBuf(content), content, given)
    except InputError:
        raise
    except _MALFORMED as error:
        raise InputError(f"it is damaged or cut short: {error}") from None
    graph = walk.builder.finish(walk.outputs)
    return Parsed(graph, "TFLite", partial(open_checker, content, graph, walk.tensors), walk.folded)


def stored_bytes(content: bytes) -> int:
    """Of its constants, whatever its operators."""
    require_sound(content)
    model = schema.Model.GetRootAs(content)
    graph = model.Subgraphs(0)
    buffers = {graph.Tensors(index).Buffer() for index in range(graph.TensorsLength())}
    return sum(max(model.Buffers(index).DataLength(), model.Buffers(index).Size()) for index in buffers)


def _names_in(enumeration: Any) -> dict[int, str]:
    return {code: name for name, code in vars(enumeration).items() if name.isupper()}


def _name_tensors(graph: Any) -> dict[str, int]:
    """The file's names need not be there, nor be distinct. That of a fused layer lists its parts."""
    results = [index for operator in graph.operators or () for index in operator.outputs]
    indices: dict[str, int] = {}
    for index in dict.fromkeys(map(int, [*graph.inputs, *graph.outputs, *results, *range(len(graph.tensors))])):
        name = (graph.tensors[index].name or b"").decode(errors="replace").partition(";")[0]
        indices[name if name and name not in indices else f"{name}#{index}"] = index
    return indices


class _Walk:
    def __init__(self, model: Any, content: bytes, given: InputShapes) -> None:
        self.builder = Builder()
        self.folded: list[str] = []
        self._model = model
        self._content = content
        self._graph = model.subgraphs[0]
        self._kinds = _names_in(schema.BuiltinOperator)
        self._types = {code: name.lower() for code, name in _names_in(schema.TensorType).items()}
        self._translations = translations()
        self._indices: dict[int, int] = {}
        self.tensors = _name_tensors(self._graph)
        self._names = {index: name for name, index in self.tensors.items()}
        inputs = {self._names[index]: self._tensor(index) for index in self._graph.inputs}
        fix_shapes({name: tensor.shape for name, tensor in inputs.items()}, given)
        for name, tensor in inputs.items():
            self._indices[self.tensors[name]] = self.builder.input(name, tensor)
        for operator in self._graph.operators or ():
            self._add(operator)
        self.outputs = {self._names[index]: self._find(index) for index in self._graph.outputs}

    def _tensor(self, index: int) -> Tensor:
        stored = self._graph.tensors[index]
        shape = () if stored.shape is None else tuple(stored.shape.tolist())
        if min(shape, default=0) < 0:
            raise InputError(f"the tensor {self._names[index]!r} has the shape {list(shape)}")
        type = self._types[stored.type]
        numbers = stored.quantization
        if numbers is None or numbers.scale is None or not len(numbers.scale) or type.startswith("float"):
            return Tensor(shape, type)
        zeros = np.broadcast_to(0 if numbers.zeroPoint is None else numbers.zeroPoint, len(numbers.scale))
        axis = numbers.quantizedDimension if len(numbers.scale) > 1 and len(shape) > 1 else 0
        quantisation = Quantisation(tuple(numbers.scale.tolist()), tuple(zeros.tolist()), axis)
        quantisation.require_fits(shape)
        return Tensor(shape, type, quantisation)

    def _find(self, index: int) -> int:
        if index not in self._indices:
            self._indices[index] = self._stored(index)
        return self._indices[index]

    def _stored(self, index: int) -> int:
        stored = self._graph.tensors[index]
        tensor = self._tensor(index)
        buffer = self._model.buffers[stored.buffer]
        data = self._content[buffer.offset :][: buffer.size] if buffer.offset > 1 else buffer.data
        if tensor.type not in TYPES or stored.sparsity or stored.isVariable:
            operator = Opaque("a stored tensor", "it is sparse, variable or of a rare type", shaped=True, light=True)
            return self.builder.opaque(operator, [], Tensor(tensor.shape))
        if data is None and tensor.size:
            raise InputError(f"nothing gives the tensor {self._names[index]!r} before it is used")
        values = np.frombuffer(b"" if data is None else data, tensor.type).reshape(tensor.shape)
        return self.builder.constant(values, tensor.quantisation)

    def _add(self, operator: Any) -> None:
        code = self._model.operatorCodes[operator.opcodeIndex]
        kind = self._kinds.get(max(code.builtinCode, code.deprecatedBuiltinCode), "CUSTOM")
        name = self.builder.name = self._names[operator.outputs[0]]
        inputs = () if operator.inputs is None else operator.inputs
        operands = [self._find(index) if index >= 0 else None for index in inputs]
        results = list(map(self._tensor, operator.outputs))
        try:
            if kind not in self._translations:
                raise Unsupported("")
            made = self._translations[kind](FileOperator(self.builder, operands, operator.builtinOptions, results))
            indices = made if isinstance(made, list) else [made]
            if [self.builder.nodes[index].result for index in indices] != results:
                raise Unsupported("with these shapes or scales")
        except Unsupported as reason:
            light = not any(word in kind for word in _HEAVY)
            shown = code.customCode.decode(errors="replace") if code.customCode else kind
            opaque = Opaque(shown, f"it is not supported: {reason}".rstrip(": "), shaped=True, light=light)
            given = [index for index in operands if index is not None]
            indices = [self.builder.opaque(opaque, given, result) for result in results]
        except limits.PastLimit as error:
            raise limits.PastLimit(f"{kind} {name!r}: {error}") from None
        except _MALFORMED as error:
            raise InputError(f"{kind} {name!r} is malformed: {error}") from None
        for output, index in zip(operator.outputs, indices, strict=True):
            self._indices[output] = index
            self.builder.label(index, Label(self._names[output]))
        if all(index in self.builder.weights for index in indices):
            self.folded.append(name)
