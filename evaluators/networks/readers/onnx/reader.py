"""The one walk over an ONNX graph. It works out constants and shapes, and goes on past what it does not support."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import onnx
from onnx import AttributeProto, helper, numpy_helper, shape_inference

from dse.core.errors import InputError
from dse.evaluators.networks import limits
from dse.evaluators.networks.builder import Builder
from dse.evaluators.networks.graph import Label
from dse.evaluators.networks.input_shapes import InputShapes, fix_shapes
from dse.evaluators.networks.operators.base import Opaque, Unsupported
from dse.evaluators.networks.readers.onnx import layers, quantised, shaping
from dse.evaluators.networks.readers.onnx.file_node import FileNode, type_name
from dse.evaluators.networks.readers.onnx.order import sort_nodes
from dse.evaluators.networks.readers.onnx.runtime import open_checker
from dse.evaluators.networks.readers.onnx.versions import opset_of, up_to_date
from dse.evaluators.networks.readers.parsed import Parsed
from dse.evaluators.networks.tensors import Shape, Tensor

# No latency follows from the sizes of these operators' operands alone.
_HEAVY = ("Conv", "MatMul", "Gemm", "LSTM", "GRU", "RNN", "Loop", "If", "Scan", "Einsum", "Attention")
_RANDOM = ("Random", "Bernoulli", "Multinomial")
_MOST_SHAPE_VALUES = 64  # a longer constant is no shape, and is not copied for shape inference
_MALFORMED = (ValueError, LookupError, TypeError, AttributeError, ArithmeticError, NotImplementedError)


def parse_onnx(model: Any, given: InputShapes = None) -> Parsed:
    """Changes the model's inputs to fixed shapes, and sorts its nodes."""
    limits.require_within(len(model.graph.node), limits.MAX_NODES, "nodes")
    if not model.graph.output:
        raise InputError("it has no output, so it is cut short or is no ONNX model")
    shapes = fix_shapes(declared_inputs(model), given)
    _fix_inputs(model, shapes)
    sort_nodes(model.graph)
    current = up_to_date(model)
    walk = _Walk(current, shapes)
    graph = walk.builder.finish({value.name: walk.find(value.name) for value in current.graph.output})
    runtime = partial(open_checker, model, list(shapes), walk.unread)
    return Parsed(graph, f"ONNX, opset {opset_of(model)}", runtime, walk.folded)


def declared_inputs(model: Any) -> dict[str, list[int | None] | None]:
    """Older files list their weights as inputs too."""
    stored = {tensor.name for tensor in model.graph.initializer}
    stored |= {tensor.values.name for tensor in model.graph.sparse_initializer}
    declared: dict[str, list[int | None] | None] = {}
    for value in model.graph.input:
        tensor = value.type.tensor_type
        if value.name in stored:
            continue
        if not value.type.HasField("tensor_type"):
            raise InputError(f"the input {value.name!r} is not a tensor")
        lengths = [length.dim_value if length.dim_value > 0 else None for length in tensor.shape.dim]
        declared[value.name] = lengths if tensor.HasField("shape") else None
    return declared


def _fix_inputs(model: Any, shapes: dict[str, Shape]) -> None:
    """The shapes that the file states for other tensors may be stale, or -1."""
    for value in model.graph.input:
        if value.name in shapes:
            limits.require_tensor_fits(shapes[value.name])
            value.type.CopyFrom(helper.make_tensor_type_proto(value.type.tensor_type.elem_type, shapes[value.name]))
    del model.graph.value_info[:]
    for value in model.graph.output:
        if value.type.HasField("tensor_type"):
            value.type.tensor_type.ClearField("shape")


class _Walk:
    def __init__(self, model: Any, shapes: dict[str, Shape]) -> None:
        self.builder = Builder()
        self.folded: list[str] = []
        self.unread: set[str] = set()
        """The results of the nodes that have no meaning."""

        self._opsets = {_domain(entry.domain): entry.version for entry in model.opset_import}
        self._translations = layers.translations() | shaping.translations() | quantised.translations()
        self._indices: dict[str, int] = {}
        self._count = 0
        for value in model.graph.input:
            if value.name in shapes:
                tensor = Tensor(shapes[value.name], _type_of(value))
                self._indices[value.name] = self.builder.input(value.name, tensor)
        self._add_graph(model.graph)

    def find(self, name: str) -> int:
        if name not in self._indices:
            raise InputError(f"nothing gives the tensor {name!r} before it is used")
        return self._indices[name]

    def _add_graph(self, graph: Any) -> None:
        try:
            for tensor in graph.initializer:
                self._indices[tensor.name] = self.builder.constant(numpy_helper.to_array(tensor))
            for sparse in graph.sparse_initializer:
                self._indices[sparse.values.name] = self._dense(sparse)
        except limits.PastLimit:
            raise
        except _MALFORMED as error:
            raise InputError(f"a stored tensor is damaged: {error}") from None
        for node in graph.node:
            self._count += 1
            limits.require_within(self._count, limits.MAX_NODES, "nodes")
            name = self.builder.name = str(node.name or next(iter(node.output), ""))
            try:
                results = self._add_node(node)
            except limits.PastLimit as error:
                raise limits.PastLimit(f"{node.op_type} {name!r}: {error}") from None
            except _MALFORMED as error:
                raise InputError(f"{node.op_type} {name!r} is malformed: {error}") from None
            for result, index in zip(node.output, results, strict=True):
                self._indices[result] = index
                self.builder.label(index, Label(result))
            if node.op_type != "Constant" and all(index in self.builder.weights for index in results):
                self.folded.append(name)

    def _add_node(self, node: Any) -> list[int]:
        operands = [self.find(name) if name else None for name in node.input]
        given = [index for index in operands if index is not None]
        domain = _domain(node.domain)
        kind = f"{domain}.{node.op_type}" if domain else str(node.op_type)
        if kind == "Constant":
            return [self._constant(node.attribute[0])]
        if kind == "If" and given[0] in self.builder.weights:
            return self._add_branch(node, bool(self.builder.weights[given[0]].item()))
        translation = self._translations.get(kind)
        if not all(map(self._is_shaped, given)):
            return self._add_opaque(node, kind, "" if translation else "it is not supported", given, {})
        reason = "it is not supported"
        results: list[int] = []
        if translation:
            try:
                made = translation(FileNode(self.builder, operands, _attributes(node), len(node.output)))
                results = made if isinstance(made, list) else [made]
                reason = "only its first result is supported"
            except Unsupported as detail:
                reason = f"{reason}: {detail}"
        if len(results) == len(node.output):
            return results
        inferred = self._infer(node, domain)
        if self._can_fold(node, given, inferred):
            return self._fold(node, inferred)
        return results + self._add_opaque(node, kind, reason, given, inferred, len(results))

    def _constant(self, attribute: Any) -> int:
        value = helper.get_attribute_value(attribute)
        if attribute.type == AttributeProto.SPARSE_TENSOR:
            return self._dense(value)
        if attribute.type == AttributeProto.TENSOR:
            return self.builder.constant(numpy_helper.to_array(value))
        is_float = attribute.type in (AttributeProto.FLOAT, AttributeProto.FLOATS)
        return self.builder.constant(np.array(value, np.float32 if is_float else None))

    def _dense(self, sparse: Any) -> int:
        values, indices = numpy_helper.to_array(sparse.values), numpy_helper.to_array(sparse.indices)
        self.builder.reserve_folded(math.prod(sparse.dims) * values.itemsize)
        dense = np.zeros(tuple(sparse.dims), values.dtype)
        dense.put(indices if indices.ndim == 1 else np.ravel_multi_index(tuple(indices.T), dense.shape), values)
        return self.builder.constant(dense)

    def _add_branch(self, node: Any, condition: bool) -> list[int]:
        branch = _attributes(node)["then_branch" if condition else "else_branch"]
        self._add_graph(branch)
        return [self.find(value.name) for value in branch.output]

    def _is_shaped(self, index: int) -> bool:
        operator = self.builder.nodes[index].operator
        return not isinstance(operator, Opaque) or operator.shaped

    def _infer(self, node: Any, domain: str) -> dict[str, Tensor]:
        """The results whose shapes are fixed, by ONNX's own rules."""
        version = self._opsets.get(domain, 0)
        has_graph = any(attribute.type == AttributeProto.GRAPH for attribute in node.attribute)
        if has_graph or not onnx.defs.has(node.op_type, version, domain):
            return {}
        types = {}
        data = {}
        for name in filter(None, node.input):
            index = self._indices[name]
            tensor = self.builder.nodes[index].result
            code = helper.np_dtype_to_tensor_dtype(np.dtype(tensor.type))
            types[name] = helper.make_tensor_type_proto(code, tensor.shape)
            if index in self.builder.weights and tensor.size <= _MOST_SHAPE_VALUES:
                data[name] = numpy_helper.from_array(self.builder.weights[index], name)
        schema = onnx.defs.get_schema(node.op_type, version, domain)
        opsets = [helper.make_opsetid(*entry) for entry in self._opsets.items()]
        try:
            results = shape_inference.infer_node_outputs(schema, node, types, data, opset_imports=opsets)
        except (onnx.checker.ValidationError, shape_inference.InferenceError):  # they are stricter than runtimes
            return {}
        inferred = {}
        for name, found in results.items():
            lengths = found.tensor_type.shape.dim
            if found.tensor_type.HasField("shape") and all(
                length.HasField("dim_value") and length.dim_value >= 0 for length in lengths
            ):
                shape = tuple(length.dim_value for length in lengths)
                inferred[name] = Tensor(shape, type_name(found.tensor_type.elem_type))
        return inferred

    def _can_fold(self, node: Any, operands: Sequence[int], inferred: dict[str, Tensor]) -> bool:
        constant = all(index in self.builder.weights for index in operands)
        plain = not any(word in node.op_type for word in (*_HEAVY, *_RANDOM, "Dequantize", "Dropout"))
        return constant and plain and all(name in inferred for name in node.output)

    def _fold(self, node: Any, inferred: dict[str, Tensor]) -> list[int]:
        """Shape arithmetic uses many operators that a network's layers do not, so ONNX's own evaluator does those."""
        from onnx.reference import ReferenceEvaluator

        self.builder.reserve_folded(sum(tensor.bytes for tensor in inferred.values()))
        feeds = {name: self.builder.weights[self._indices[name]] for name in node.input if name}
        with np.errstate(all="ignore"):
            results = ReferenceEvaluator(node, opsets=self._opsets).run(None, feeds)
        return list(map(self.builder.constant, results))

    def _add_opaque(
        self, node: Any, kind: str, reason: str, operands: list[int], inferred: dict[str, Tensor], first: int = 0
    ) -> list[int]:
        light = not _domain(node.domain) and not any(word in kind for word in _HEAVY)
        results = []
        for name in node.output[first:]:
            self.unread.add(name)
            operator = Opaque(kind, reason, shaped=name in inferred, light=light)
            results.append(self.builder.opaque(operator, operands, inferred.get(name, Tensor(()))))
        return results


def _domain(name: str) -> str:
    return "" if name == "ai.onnx" else name


def _type_of(value: Any) -> str:
    try:
        return type_name(value.type.tensor_type.elem_type)
    except KeyError:
        return "unknown"


def _attributes(node: Any) -> dict[str, Any]:
    values = {attribute.name: helper.get_attribute_value(attribute) for attribute in node.attribute}
    return {name: value.decode() if isinstance(value, bytes) else value for name, value in values.items()}
