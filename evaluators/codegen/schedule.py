"""From a simplified graph to steps on buffers. A convolution's result has its channels innermost."""

import math
from dataclasses import dataclass, replace

import numpy as np

from dse.evaluators.codegen import formulas
from dse.evaluators.codegen.float_functions import flush
from dse.evaluators.codegen.integer_functions import code_offset, scale_of, zero_code
from dse.evaluators.codegen.pools import Pools
from dse.evaluators.codegen.simplify import is_dense
from dse.evaluators.codegen.steps import Formula, Gathered, IntegerSoftmax, Operand, Product, Step, Sweep, leaves
from dse.evaluators.codegen.storage import by_term, flushed
from dse.evaluators.codegen.views import Buffer, View, channels_last
from dse.evaluators.networks.graph import Graph, Node
from dse.evaluators.networks.operators.casting import Quantise
from dse.evaluators.networks.operators.elementwise import Add
from dse.evaluators.networks.operators.moving import Concat, Expand, Gather, Pad, Reshape, Slice, Transpose
from dse.evaluators.networks.operators.products import Conv, Weighted
from dse.evaluators.networks.operators.statistics import Reduction, Softmax
from dse.evaluators.networks.operators.windows import Pool, Window
from dse.evaluators.networks.tensors import Shape, Tensor

QUAD = 4  # the bytes that one product of integers takes
_PORT_ELEMENTS = {"float16": "float", "float32": "float", "float64": "double", "int8": "int8", "uint8": "code"}
_WORTH_A_COPY = 8  # results of one reduction
_MOST_FUSED = 40  # operands and formulas in one sweep


@dataclass(frozen=True)
class Port:
    """One of `model_run`'s arguments."""

    buffer: Buffer
    tensor: Tensor


@dataclass(frozen=True)
class Schedule:
    steps: list[Step]
    inputs: list[Port]
    outputs: list[Port]
    pools: Pools


def schedule(graph: Graph, fusion: bool = True) -> Schedule:
    scheduler = _Scheduler(graph, fusion)
    steps = [step for step in scheduler.steps if step]
    return Schedule(steps, scheduler.inputs, scheduler.outputs, scheduler.pools)


class _Scheduler:
    def __init__(self, graph: Graph, fusion: bool) -> None:
        self._graph = graph
        self._fusion = fusion
        self.pools = Pools()
        self.steps: list[Step | None] = []
        self._views: dict[int, View] = {}
        self._only_step: dict[int, int] = {}
        """For a node that one step writes whole, and that only one other reads. That step may still be changed."""

        self._joined_names: dict[int, tuple[str, ...]] = {}
        self._layers = 0
        self._may_be_nan = False
        self.inputs = [_port(graph.nodes[index], "input", number) for number, index in enumerate(graph.inputs, 1)]
        self.outputs = [_port(graph.nodes[i], "output", number) for number, i in enumerate(graph.outputs.values(), 1)]
        for index, port in zip(graph.inputs, self.inputs, strict=True):
            if graph.uses[index]:
                self._read_input(index, port)
        for index in graph.layers:
            self._add(index, graph.nodes[index])
        for index, port in zip(graph.outputs.values(), self.outputs, strict=True):
            self._write_output(index, port)

    def _read_input(self, index: int, port: Port) -> None:
        node = self._graph.nodes[index]
        given: Operand = View.whole(port.buffer, node.shape)
        if node.result.is_float:
            given = Formula(flush, (given,))
        elif node.result.type == "int8":
            given = Formula(lambda m, a: m.call("iadd", a, 128), (given,))
        self._views[index] = _fresh(node.result)
        self._append(index, Sweep((), "read", self._views[index], given))

    def _write_output(self, index: int, port: Port) -> None:
        node = self._graph.nodes[index]
        whole = View.whole(port.buffer, node.shape)
        if port.buffer.element in ("float", "code") and self._redirect(index, whole):
            return
        value = self._operand(index, node.shape, whole.order)
        if port.buffer.element == "int8":  # its byte, which is stored as a code would be
            value = Formula(lambda m, code: m.call("iand", m.call("iadd", code, 128), 255), (value,))
        self.steps.append(Sweep(self._take_names(index), "write", whole, value))

    def _add(self, index: int, node: Node) -> None:
        operator = node.operator
        x = node.operands[0]
        source = self._graph.nodes[x].result
        if isinstance(operator, Weighted):
            self._add_layer(index, node)
        elif isinstance(operator, Reshape):
            self._views[index] = self._reshaped(self._views[x], node.shape, node)
            if node.shape == source.shape and x in self._only_step and self._graph.uses[index] == 1:
                self._only_step[index] = self._only_step[x]
        elif isinstance(operator, Transpose):
            self._views[index] = self._views[x].transposed(operator.axes)
        elif isinstance(operator, Slice):
            self._views[index] = self._views[x].sliced(operator.axis, operator.first, operator.count, operator.step)
        elif isinstance(operator, Expand):
            self._views[index] = self._views[x].broadcast(node.shape)
        elif isinstance(operator, Gather):
            self._add_gather(index, node, operator)
        elif isinstance(operator, Concat):
            self._add_concat(index, node, operator.axis)
        elif isinstance(operator, Pad):
            self._add_pad(index, node, operator)
        elif isinstance(operator, Pool):
            self._views[index] = result = _fresh(node.result, channels_last(len(node.shape)))
            for part, formula in formulas.pool_regions(node, source, self._views[x], result):
                self.steps.append(Sweep(node.names, operator.kind, part, formula))
        elif isinstance(operator, Reduction):
            self._add_reduction(index, node, operator)
        elif isinstance(operator, Softmax):
            self._add_softmax(index, node, operator)
        elif not (isinstance(operator, Add) and self._add_to_a_layer(index, node)):
            self._add_elementwise(index, node)

    def _sweep(self, index: int, node: Node, result: View, formula: Operand, names: tuple[str, ...] = ()) -> None:
        self._views[index] = result
        self._append(index, Sweep((*names, *node.names), node.operator.kind, result, formula))

    def _append(self, index: int, step: Step) -> None:
        if self._fusion and self._graph.uses[index] == 1:
            self._only_step[index] = len(self.steps)
        self.steps.append(step)

    def _add_elementwise(self, index: int, node: Node) -> None:
        flowing = [operand for operand in node.operands if operand in self._views]
        largest = max(flowing, key=lambda operand: self._graph.nodes[operand].result.size)
        result = _fresh(node.result, self._views[largest].broadcast(node.shape).order)
        operands = [self._operand(operand, node.shape, result.order) for operand in node.operands]
        tensors = [operand.result for operand in self._graph.operands_of(node)]
        formula = formulas.elementwise(node, tensors, operands, self.pools, self._may_be_nan)
        self._may_be_nan |= isinstance(node.operator, Quantise)
        names = tuple(name for operand in node.operands for name in self._take_names(operand))
        self._sweep(index, node, result, formula, names)

    def _operand(self, index: int, shape: Shape, order: Shape) -> Operand:
        """If the sweep that made it can join its reader's, that is taken out and its formula stands here."""
        if index in self._graph.weights:
            return self._constant(index, shape, order)
        if step := self._joinable(index, shape):
            self._joined_names[index] = step.names
            self.steps[self._only_step.pop(index)] = None
            return step.formula
        return self._views[index].broadcast(shape)

    def _take_names(self, index: int) -> tuple[str, ...]:
        return self._joined_names.pop(index, ())

    def _joinable(self, index: int, shape: Shape) -> Sweep | None:
        step = self.steps[self._only_step[index]] if index in self._only_step else None
        if not isinstance(step, Sweep) or step.result.shape != shape:
            return None
        parts = list(leaves(step.formula))
        is_plain = all(isinstance(part, Formula | View | float | int) for part in parts)
        moves_freely = step.kind not in ("Quantise", "Dequantise")  # those set and read the note of a NaN
        return step if is_plain and moves_freely and len(parts) < _MOST_FUSED else None

    def _constant(self, index: int, shape: Shape, order: Shape) -> Operand:
        tensor = self._graph.nodes[index].result
        given = self._graph.weights[index]
        values = flushed(given) if tensor.is_float else (given.astype(int) + code_offset(tensor)).astype(np.uint8)
        if values.size == 1 and np.isfinite(values).all():
            return values.item()
        values = values.reshape(*[1] * (len(shape) - values.ndim), *values.shape)
        return self.pools.add(values.transpose(order).copy()).transposed(np.argsort(order).tolist()).broadcast(shape)

    def _copy(self, view: View, node: Node, order: Shape | None = None) -> View:
        copy = View.whole(Buffer(view.buffer.element, math.prod(view.shape)), view.shape, order)
        self.steps.append(Sweep(node.names, "copy", copy, view))
        return copy

    def _reshaped(self, view: View, shape: Shape, node: Node) -> View:
        return view.reshaped(shape) or View.whole(self._copy(view, node).buffer, shape)

    def _redirect(self, index: int, place: View) -> bool:
        """Have the step that makes a node write it there."""
        step = self.steps[self._only_step[index]] if index in self._only_step else None
        if isinstance(step, Sweep) and step.result.order == place.order:
            self.steps[self._only_step.pop(index)] = replace(step, result=place)
            return True
        if isinstance(step, Product) and (image := _as_image(place, step)):
            self.steps[self._only_step.pop(index)] = replace(step, result=image)
            return True
        return False

    def _place(self, index: int, node: Node, place: View) -> None:
        if node.activation or not self._redirect(index, place):
            value = formulas.activated(node, self._operand(index, place.shape, place.order))
            self.steps.append(Sweep((*self._take_names(index), *node.names), node.operator.kind, place, value))

    def _add_concat(self, index: int, node: Node, axis: int) -> None:
        views = [self._views[operand] for operand in node.operands if operand in self._views]
        fullest = max(views, key=lambda view: sum(length > 1 for length in view.shape))
        self._views[index] = whole = _fresh(node.result, _order_of_whole(fullest, axis))
        first = 0
        for operand in node.operands:
            count = self._graph.nodes[operand].shape[axis]
            if count:
                self._place(operand, node, whole.sliced(axis, first, count))
            first += count

    def _add_pad(self, index: int, node: Node, pad: Pad) -> None:
        value = flushed(pad.value).item() if node.result.is_float else int(pad.value) + code_offset(node.result)
        self._views[index] = whole = _fresh(node.result, self._views[node.operands[0]].order)
        self._place(node.operands[0], node, self._fill_border(whole, pad.before, pad.after, value, node))

    def _fill_border(self, whole: View, before: Shape, after: Shape, value: float, node: Node) -> View:
        """Returns the inside."""
        for axis in whole.order:
            length = whole.shape[axis]
            for first, count in ((0, before[axis]), (length - after[axis], after[axis])):
                if count:
                    self.steps.append(Sweep(node.names, "fill", whole.sliced(axis, first, count), value))
            whole = whole.sliced(axis, before[axis], length - before[axis] - after[axis])
        return whole

    def _add_reduction(self, index: int, node: Node, reduction: Reduction) -> None:
        """A maximum of single values is slow without branches, so a copy puts the results side by side."""
        x = self._views[node.operands[0]]
        if reduction.selects and node.result.size >= _WORTH_A_COPY and x.order[-1] in reduction.axes:
            x = self._copy(x, node, (*reduction.axes, *(axis for axis in x.order if axis not in reduction.axes)))
        formula = formulas.reduction(node, self._graph.nodes[node.operands[0]].result, x)
        self._sweep(index, node, _fresh(node.result, x.order), formula)

    def _add_gather(self, index: int, node: Node, gather: Gather) -> None:
        x = self._views[node.operands[0]]
        if x.strides[gather.axis] < 0:
            x = self._copy(x, node, x.order)
        offsets = self.pools.add((np.array(gather.indices) * x.strides[gather.axis]).astype(np.int32))
        first = x.sliced(gather.axis, 0, 1).broadcast(node.shape)
        self._sweep(index, node, _fresh(node.result, x.order), Gathered(first, gather.axis, offsets))

    def _add_softmax(self, index: int, node: Node, softmax: Softmax) -> None:
        order = (*(axis for axis in range(len(node.shape)) if axis != softmax.axis), softmax.axis)
        x = self._copy(self._views[node.operands[0]], node, order)
        powers = softmax.integer_powers(scale_of(self._graph.nodes[node.operands[0]].result), -np.arange(256))
        self._views[index] = result = _fresh(node.result, order)
        table = self.pools.add(powers.astype(np.int32))
        self.steps.append(IntegerSoftmax(node.names, table, x.transposed(order), result.transposed(order)))

    def _add_layer(self, index: int, node: Node) -> None:
        graph = self._graph
        source, weight = (operand.result for operand in graph.operands_of(node)[:2])
        filters = weight.shape[0]
        x, window, groups = self._images(node)
        rank = len(node.shape)
        self._views[index] = result = _fresh(
            node.result, channels_last(rank) if isinstance(node.operator, Conv) else None
        )
        rows, columns = window.places((1, 1, *x.shape[1:3]))
        images = View.whole(result.buffer, (x.shape[0], rows, columns, filters))
        self._layers += 1
        step = Product(
            names=node.names,
            number=self._layers,
            node=node,
            source=source,
            weights=by_term(graph.weights[node.operands[1]]),
            weight_scales=weight.quantisation.scales if weight.quantisation else (),
            bias=graph.weights[node.operands[2]] if node.operands[2:] else np.zeros(filters, int),
            window=window,
            groups=groups,
            dense=is_dense(graph, node),
            x=_image(x, 0),
            result=_image(images, 0),
        )
        if x.shape[0] == 1:
            self._append(index, step)
        else:
            self.steps += [replace(step, x=_image(x, n), result=_image(images, n)) for n in range(x.shape[0])]

    def _images(self, node: Node) -> tuple[View, Window, int]:
        """A layer's input as [image, row, column, channel], as its tiles can read it, with its window and groups."""
        operator = node.operator
        x = self._views[node.operands[0]]
        size = math.prod(x.shape)
        window, groups = Window.even(2, 1), 1
        if isinstance(operator, Conv):
            x = x.transposed(channels_last(len(x.shape)))
            window, groups = operator.window, operator.groups
            if len(x.shape) == 3:
                x, window = self._reshaped(x, (x.shape[0], 1, *x.shape[1:]), node), window.as_one_row()
        else:
            x = self._reshaped(x, (1, 1, size // x.shape[-1], x.shape[-1]), node)
        if is_dense(self._graph, node):
            x, window = self._reshaped(x, (1, 1, 1, size), node), Window.even(2, 1)
        in_integers = not node.result.is_float
        depthwise = groups == x.shape[3] == node.shape[1] and groups > 1
        if in_integers and window.is_padded and groups == 1 and x.shape[3] % QUAD:  # so that a row's taps share quads
            return self._padded(x, window, node), replace(window, pads_before=(0, 0), pads_after=(0, 0)), groups
        if min(x.strides) < 0 or ((in_integers or depthwise) and not x.is_contiguous_along(3)):
            x = self._copy(x, node)
        return x, window, groups

    def _padded(self, x: View, window: Window, node: Node) -> View:
        before, after = (0, *window.pads_before, 0), (0, *window.pads_after, 0)
        shape = tuple(map(sum, zip(x.shape, before, after, strict=True)))
        whole = View.whole(Buffer("code", math.prod(shape)), shape)
        zero = zero_code(self._graph.nodes[node.operands[0]].result)
        self.steps.append(Sweep(node.names, "copy", self._fill_border(whole, before, after, zero, node), x))
        return whole

    def _add_to_a_layer(self, index: int, node: Node) -> bool:
        """A skip connection is added before the layer's sums leave their registers."""
        layer, other = sorted(node.operands, key=lambda operand: -self._only_step.get(operand, -1))
        step = self.steps[self._only_step[layer]] if layer in self._only_step else None
        if not isinstance(step, Product) or step.skip or other not in self._views:
            return False
        if {self._views[layer].shape, self._views[other].shape} != {node.shape}:
            return False
        skip = _as_image(self._views[other], step)
        if not skip:
            return False
        add = formulas.function_of(node, [operand.result for operand in self._graph.operands_of(node)])
        with_skip = add if node.operands[0] == layer else lambda m, own, skipped: add(m, skipped, own)
        self.steps[self._only_step.pop(layer)] = None  # it runs here, when the other operand is certainly complete
        self._only_step.pop(other, None)
        self._views[index] = self._views[layer]
        self._append(index, replace(step, names=step.names + node.names, skip=skip, with_skip=with_skip))
        return True


def _port(node: Node, direction: str, number: int) -> Port:
    name = direction if number == 1 else f"{direction}_{number}"
    return Port(Buffer(_PORT_ELEMENTS[node.result.type], node.result.size, name, is_callers=True), node.result)


def _fresh(tensor: Tensor, order: Shape | None = None) -> View:
    return View.whole(Buffer("float" if tensor.is_float else "code", tensor.size), tensor.shape, order)


def _order_of_whole(part: View, axis: int) -> Shape:
    """That of a part. If the part has one place along the axis of the joining, that axis comes where it likely was."""
    order = part.order
    if part.shape[axis] > 1 or axis != 1:
        return order
    return (*(other for other in order if other != axis), axis)


def _image(images: View, number: int) -> View:
    one = images.sliced(0, number, 1)
    return replace(one, shape=one.shape[1:], strides=one.strides[1:])


def _as_image(view: View, step: Product) -> View | None:
    """A view in the shape of the step's node, as its result is written. None if its channels are not side by side."""
    if isinstance(step.node.operator, Conv):
        view = view.transposed(channels_last(len(view.shape)))
    image = view.reshaped(step.result.shape)
    return image if image and image.is_contiguous_along(2) and min(image.strides) >= 0 else None
