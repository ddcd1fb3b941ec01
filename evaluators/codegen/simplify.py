"""Rewrite a graph in the few operators that a kernel has loops for, and name what it has none for."""

from dataclasses import replace

import numpy as np

from dse.evaluators.codegen.float_functions import apply
from dse.evaluators.codegen.integer_functions import rescaling_table, scale_of
from dse.evaluators.codegen.numpy_maths import NumpyMaths
from dse.evaluators.networks.builder import Builder
from dse.evaluators.networks.fixed_point import Multiplier
from dse.evaluators.networks.graph import Graph, Node
from dse.evaluators.networks.interpreter import evaluate, works_in_integers
from dse.evaluators.networks.operators import elementwise as ops
from dse.evaluators.networks.operators.base import Unsupported
from dse.evaluators.networks.operators.casting import Cast, Conversion, Dequantise
from dse.evaluators.networks.operators.moving import Gather, Pad, Reshape, Resize
from dse.evaluators.networks.operators.products import Conv, Dense, MatMul, Weighted
from dse.evaluators.networks.operators.statistics import BatchNorm, Largest, LayerNorm, LogSoftmax, Mean, Softmax, Total
from dse.evaluators.networks.operators.windows import Pool, Window
from dse.evaluators.networks.passes.integers import fuse_quantisation
from dse.evaluators.networks.refusals import Refused, refuse_nodes, unread_nodes
from dse.evaluators.networks.tensors import Array, Quantisation

USE = "a C kernel"
_BYTES = ("int8", "uint8")


def simplify(graph: Graph) -> Graph:
    """Raises `Refused`."""
    if not graph.has_weights:
        raise Refused(f"{USE} needs the network's weights")
    graph = fuse_quantisation(graph)[0]
    for index in (*graph.inputs, *graph.outputs.values()):
        tensor = graph.nodes[index].result
        if not (tensor.is_float or tensor.type in _BYTES) and not graph.opaque:
            raise Refused(f"{USE} takes and gives only floats and bytes, not {tensor.type}")
    rewriter = _Rewriter(graph)
    refuse_nodes(graph, USE, rewriter.faults | unread_nodes(graph))
    return rewriter.builder.finish({name: rewriter.new[index] for name, index in graph.outputs.items()})


def is_dense(graph: Graph, node: Node) -> bool:
    """Whether a layer's every output reads its whole input."""
    x, weight = graph.operands_of(node)[:2]
    padded = isinstance(node.operator, Conv) and node.operator.window.is_padded
    return not padded and node.result.size == weight.shape[0] and x.result.size * weight.shape[0] == weight.result.size


class _Rewriter:
    def __init__(self, graph: Graph) -> None:
        self.builder = Builder()
        self.new: list[int] = []
        self.faults: dict[int, str] = {}
        self._graph = graph
        self._after_a_conv: set[int] = set()
        for index, node in enumerate(graph.nodes):
            if isinstance(node.operator, Conv) or not self._after_a_conv.isdisjoint(node.operands):
                self._after_a_conv.add(index)
            self.builder.name = node.name
            moved = replace(node, operands=tuple(self.new[operand] for operand in node.operands), label=None)
            try:
                self.new.append(self._rewrite(index, moved))
            except Unsupported as reason:
                self.faults[index] = str(reason)
                self.new.append(self.builder.append(moved))

    def _rewrite(self, index: int, node: Node) -> int:
        builder = self.builder
        if index in self._graph.weights:
            return builder.constant(self._graph.weights[index], node.result.quantisation)
        if not node.operands or index in self._graph.opaque:
            return builder.append(node)
        tensors = [builder.nodes[operand].result for operand in node.operands]
        if all(operand in builder.weights for operand in node.operands):  # dequantised weights
            values = evaluate(node, tensors, [builder.weights[operand] for operand in node.operands])
            return builder.constant(values, node.result.quantisation)
        flowing = [builder.nodes[operand].result for operand in node.operands if operand not in builder.weights]
        if not all(tensor.is_float or tensor.type in _BYTES for tensor in (*flowing, node.result)):
            raise Unsupported("it works on integers wider than a byte")
        if any(tensor.quantisation and len(tensor.quantisation.scales) > 1 for tensor in (*flowing, node.result)):
            raise Unsupported("its activations have several scales")
        if isinstance(node.operator, Weighted):
            return self._layer(index, node)
        return self._other(node)

    def _layer(self, index: int, node: Node) -> int:
        builder = self.builder
        if not all(operand in builder.weights for operand in node.operands[1:]):
            raise Unsupported("its weights are not constants")
        if isinstance(node.operator, Conv) and len(node.shape) > 4:
            raise Unsupported("it has more than two dimensions")
        if works_in_integers(node):
            self._require_sums_fit(node)
        else:
            self._require_floats(node)
        flat = self._graph.nodes[self._graph.nodes[index].operands[0]]
        if (
            isinstance(node.operator, Dense)
            and isinstance(flat.operator, Reshape)
            and flat.result.size == flat.shape[-1]
        ):
            image = self._graph.nodes[flat.operands[0]]
            if flat.operands[0] in self._after_a_conv and len(image.shape) in (3, 4) and image.shape[0] == 1:
                return self._dense_on_an_image(node, self.new[flat.operands[0]])
        return builder.append(node)

    def _dense_on_an_image(self, node: Node, image: int) -> int:
        """As a convolution, it reads the image as that lies in memory."""
        builder = self.builder
        _, channels, *lengths = builder.shape(image)
        window = replace(Window.even(len(lengths), 1), sizes=tuple(lengths))
        weight = builder.reshape(node.operands[1], (-1, channels, *lengths))
        result = replace(node.result, shape=(1, node.shape[-1], *[1] * len(lengths)))
        operands = (image, weight, *node.operands[2:])
        return builder.reshape(
            builder.append(replace(node, operator=Conv(window), operands=operands, result=result)), node.shape
        )

    def _require_sums_fit(self, node: Node) -> None:
        weight, *bias = (self.builder.weights[operand].astype(np.int64) for operand in node.operands[1:])
        quantisation = self.builder.nodes[node.operands[1]].result.quantisation
        if not quantisation or any(quantisation.zeros) or not -128 <= weight.min() <= weight.max() <= 127:
            raise Unsupported("its weights are not symmetric int8")
        products = 255 * np.abs(weight).reshape(len(weight), -1).sum(axis=1)
        largest = products + np.abs(bias[0] if bias else 0)  # a converter gives a dead filter a bias of 2^30
        source = self.builder.nodes[node.operands[0]].result
        reals = scale_of(source) * np.array(quantisation.scales) / scale_of(node.result)
        _, mantissas, _, halves = rescaling_table(Multiplier.of(reals))
        on_the_way = largest + products  # since the input's zero is taken off first
        when_rounded = largest * (mantissas / 2**31) + 1 + halves
        if max(on_the_way.max(), when_rounded.max()) >= 2**31:
            raise Unsupported("its sums could overflow 32 bits")

    def _require_floats(self, node: Node) -> None:
        if not node.result.is_float:
            raise Unsupported("it works on integers that have no scale")
        for operator in (node.operator, node.activation):
            if isinstance(operator, ops.Elementwise):
                operands = [np.ones(1, np.float32)] * (1 if isinstance(operator, ops.Activation) else 2)
                try:
                    apply(NumpyMaths(), operator, None, *operands)
                except NotImplementedError:
                    raise Unsupported(f"{operator.kind} has no form in C") from None

    def _other(self, node: Node) -> int:
        builder = self.builder
        operator = node.operator
        x = node.operands[0]
        if isinstance(operator, Conversion) and len(operator.quantisation.scales) > 1:
            raise Unsupported("its activations have several scales")
        if isinstance(operator, Pool) and len(node.shape) > 4:
            raise Unsupported("it has more than two dimensions")
        if isinstance(operator, Pad) and operator.mode != "constant":
            return self._mirrored(x, operator)
        if isinstance(operator, Resize):
            return self._resized(x, operator)
        if (
            works_in_integers(node)
            or isinstance(operator, Conversion)
            or (operator.selects and not node.result.is_float)
        ):
            if isinstance(operator, ops.Elementwise) and not node.result.quantisation:
                raise Unsupported("it works on integers that have no scale")
            return builder.append(node)
        if isinstance(operator, Cast):
            if not node.result.is_float:
                raise Unsupported("it casts to integers")
            if builder.nodes[x].result.is_float:
                return builder.append(replace(node, operator=Reshape(node.shape)))
            return builder.append(replace(node, operator=Dequantise(Quantisation((1.0,), (0,)))))
        if isinstance(operator, ops.Pow):
            return self._activated(self._power(*node.operands), node)
        self._require_floats(node)
        return self._composite(node)

    def _composite(self, node: Node) -> int:
        builder = self.builder
        add = builder.add
        x, *others = node.operands
        match node.operator:
            case Softmax(axis=axis, beta=beta):
                gaps = add(ops.Sub(), x, add(Largest((axis,)), x))
                powers = add(ops.Exp(), gaps if beta == 1 else add(ops.Mul(), gaps, self._number(beta)))
                return add(ops.Div(), powers, add(Total((axis,)), powers))
            case LogSoftmax(axis=axis):
                gaps = add(ops.Sub(), x, add(Largest((axis,)), x))
                return add(ops.Sub(), gaps, add(ops.Log(), add(Total((axis,)), add(ops.Exp(), gaps))))
            case BatchNorm() as norm:
                if not all(operand in builder.weights for operand in others):
                    raise Unsupported("its statistics are not constants")
                gain, offset = norm.as_affine(len(node.shape), *map(builder.weights.__getitem__, others))
                return add(ops.Add(), add(ops.Mul(), x, self._number(gain)), self._number(offset))
            case LayerNorm(axis=axis, epsilon=epsilon):
                mean = Mean(tuple(range(axis, len(node.shape))))
                centred = add(ops.Sub(), x, add(mean, x))
                variance = add(ops.Add(), add(mean, add(ops.Mul(), centred, centred)), self._number(epsilon))
                scaled = add(ops.Mul(), add(ops.Div(), centred, add(ops.Sqrt(), variance)), others[0])
                return add(ops.Add(), scaled, others[1]) if others[1:] else scaled
            case MatMul():
                return builder.reshape(self._matrix_product(x, others[0]), node.shape)
        return builder.append(node)

    def _matrix_product(self, a: int, b: int) -> int:
        builder = self.builder
        rows = builder.reshape(a, (*builder.shape(a), 1))
        if len(builder.shape(b)) == 1:
            columns = builder.reshape(b, (-1, 1))
        else:
            columns = builder.reshape(b, (*builder.shape(b)[:-2], 1, *builder.shape(b)[-2:]))
        products = builder.add(ops.Mul(), rows, columns)
        return builder.add(Total((len(builder.shape(products)) - 2,)), products)

    def _power(self, x: int, exponent: int) -> int:
        builder = self.builder
        values = builder.weights.get(exponent)
        if (
            values is None
            or values.size > 1
            or values.item() not in (0.5, 2, 3)
            or not builder.nodes[x].result.is_float
        ):
            raise Unsupported("only roots, squares and cubes of floats have a form in C")
        x = builder.reshape(x, np.broadcast_shapes(builder.shape(x), values.shape))
        if values.item() == 0.5:
            return builder.add(ops.Sqrt(), x)
        square = builder.add(ops.Mul(), x, x)
        return square if values.item() == 2 else builder.add(ops.Mul(), square, x)

    def _activated(self, x: int, node: Node) -> int:
        if not node.activation:
            return x
        self._require_floats(replace(node, operator=node.activation))
        return self.builder.add(node.activation, x)

    def _mirrored(self, x: int, pad: Pad) -> int:
        for axis, length in enumerate(self.builder.shape(x)):
            along = replace(pad, before=(pad.before[axis],), after=(pad.after[axis],))
            x = self._gathered(x, axis, along.compute(np.arange(length)))
        return x

    def _resized(self, x: int, resize: Resize) -> int:
        builder = self.builder
        for axis, listed in enumerate(resize.coordinates):
            places = np.array(listed)
            if not listed:
                continue
            below = self._gathered(x, axis, np.floor(places))
            if (places % 1).any():
                shares = self._number((places % 1).reshape(-1, *[1] * (len(resize.coordinates) - axis - 1)))
                rise = builder.add(ops.Sub(), self._gathered(x, axis, np.ceil(places)), below)
                below = builder.add(ops.Add(), builder.add(ops.Mul(), rise, shares), below)
            x = below
        return x

    def _gathered(self, x: int, axis: int, indices: Array) -> int:
        if np.array_equal(indices, np.arange(self.builder.shape(x)[axis])):
            return x
        return self.builder.add(Gather(axis, tuple(map(int, indices))), x)

    def _number(self, values: float | Array) -> int:
        return self.builder.constant(np.asarray(values, np.float32))
