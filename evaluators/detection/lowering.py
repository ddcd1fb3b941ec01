"""A detector's body and a precision as flat tables that compiled code can walk."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from dse.core.arrays import Floats
from dse.evaluators.detection.detector import ACTIVATIONS
from dse.evaluators.detection.formats import FP32, Precision
from dse.evaluators.detection.rounding import RoundingRule, rounded, rule_of
from dse.evaluators.detection.tile import LANES, NONE, constants_for, variant_for
from dse.evaluators.networks.graph import Graph, Node
from dse.evaluators.networks.operators.elementwise import Activation, LeakyRelu
from dse.evaluators.networks.operators.moving import Concat, Resize, Slice
from dse.evaluators.networks.operators.products import Conv
from dse.evaluators.networks.operators.windows import MaxPool

CONV, POOL, SUM, COPY, QUANTISE = range(5)

TENSOR = np.dtype([(name, "i8") for name in ("at", "pixel_at", "height", "width", "channels")])
_WHOLE = "kind target source other size stride pad activation variant depthwise depth first last at other_at"
STEP = np.dtype([*((name, "i8") for name in _WHOLE.split()), ("slope", "f8")])
"""A convolution reads `depth` channels for a filter, and has the blocks `first` to `last`. A copy moves `depth`
channels from `other_at` to `at`. For a quantisation, `slope` is the number of steps in 1."""

BLOCK = np.dtype([(name, "i8") for name in ("weights_at", "channel", "filter", "filters")])


def activation_code(kind: Any) -> int:
    """0 is for none."""
    return 1 + ACTIVATIONS.index(kind)


class Program(NamedTuple):
    steps: Any
    tensors: Any
    blocks: Any
    weights: Floats
    constants: Any
    operand: RoundingRule
    accumulator: RoundingRule
    limit: float  # of an integer sum; 0 for floats
    integer_bits: int
    truncate: bool


class Lowering:
    def __init__(self, graph: Graph, precision: Precision, ranges: Sequence[float] = ()) -> None:
        """`ranges` holds the largest input of each convolution, which int8 needs."""
        self._precision = precision
        self._format = FP32 if precision.integer else precision.operand
        self.truncate = precision.truncate and not precision.integer
        self._steps: list[Any] = []
        self._blocks: list[tuple[int, ...]] = []
        self._weights: list[Floats] = []
        self._weights_at = 0
        self._tensors: list[tuple[int, ...]] = []
        widest = max(graph.nodes[index].shape[1] for index in graph.flowing)
        self.values = widest + LANES  # zeros, for the pixels outside an image
        self.pixels = 0
        self.tensor_of = {graph.inputs[0]: self._tensor_like(graph.nodes[graph.inputs[0]])}
        self.step_of: list[int] = []
        """For each convolution."""

        for index in graph.layers:
            node = graph.nodes[index]
            sources = [self.tensor_of[operand] for operand in node.operands if operand in graph.flowing]
            if isinstance(node.operator, Conv):
                weight, *bias = (graph.weights[operand].astype(np.float32) for operand in node.operands[1:])
                numbers = weight, bias[0] if bias else np.zeros(len(weight))
                largest = ranges[len(self.step_of)] if ranges else 0
                self.tensor_of[index] = self._convolution(node, sources[0], numbers, largest)
            else:
                self.tensor_of[index] = self._other(node, sources)
        self.program = Program(
            np.array(self._steps, STEP),
            np.array(self._tensors, TENSOR),
            np.array(self._blocks, BLOCK),
            np.concatenate(self._weights, axis=None),
            constants_for(precision),
            rule_of(self._format, self.truncate),
            rule_of(FP32 if precision.integer else precision.accumulator, self.truncate),
            float(precision.accumulator.largest) if precision.integer else 0.0,
            precision.accumulator.bits,
            precision.truncate,
        )

    def round(self, values: Any) -> Floats:
        """To the format in which activations are held."""
        return rounded(values, self._format, self.truncate)

    def _tensor(self, height: int, width: int, channels: int) -> int:
        self.values += -self.values % LANES
        self._tensors.append((self.values, self.pixels, height, width, channels))
        self.values += height * width * channels
        self.pixels += height * width
        return len(self._tensors) - 1

    def _tensor_like(self, node: Node) -> int:
        _, channels, height, width = node.shape
        return self._tensor(height, width, channels)

    def _step(self, node: Node | None, **fields: float) -> None:
        shared: dict[str, float] = {"size": 1, "stride": 1, "other": -1, "slope": 1}
        operator = node.operator if node else None
        if isinstance(operator, Conv | MaxPool):
            window = operator.window
            shared |= {"size": window.sizes[0], "stride": window.strides[0], "pad": window.pads_before[0]}
        activation = operator if isinstance(operator, Activation) else node and node.activation
        if activation:
            shared["activation"] = activation_code(type(activation))
        if isinstance(activation, LeakyRelu):
            shared["slope"] = self.round(activation.alpha).item()
        self._steps.append(tuple((shared | fields).get(name, 0) for name in STEP.names or ()))

    def _other(self, node: Node, sources: list[int]) -> int:
        target = self._tensor_like(node)
        match node.operator:
            case Concat():
                at = 0
                for source in sources:
                    channels = self._tensors[source][-1]
                    self._step(node, kind=COPY, target=target, source=source, at=at, depth=channels)
                    at += channels
            case Slice(first=first, count=count):
                self._step(node, kind=COPY, target=target, source=sources[0], other_at=first, depth=count)
            case Resize():
                stride = node.shape[2] // self._tensors[sources[0]][2]
                self._step(node, kind=COPY, target=target, source=sources[0], stride=stride, depth=node.shape[1])
            case MaxPool():
                self._step(node, kind=POOL, target=target, source=sources[0])
            case _:  # a sum of two, or an activation alone
                self._step(node, kind=SUM, target=target, source=sources[0], other=sources[1] if sources[1:] else -1)
        return target

    def _convolution(self, node: Node, source: int, numbers: Sequence[Floats], largest: float) -> int:
        weight, bias = numbers
        filters, depth = weight.shape[:2]
        rows = weight.transpose(0, 2, 3, 1).reshape(filters, -1)
        gain = np.ones(filters)
        variant = variant_for(self._precision)
        if self._precision.integer:
            steps = 127 / (largest or 1)
            quantised = self._tensor(*self._tensors[source][2:])
            self._step(None, kind=QUANTISE, target=quantised, source=source, slope=steps)
            source = quantised
            unit = np.maximum(np.abs(rows).max(axis=1), 1e-30) / 127
            rows = np.rint(rows / unit[:, None])
            gain = unit / steps
            exact = min(127 * np.abs(rows).sum(axis=1).max(), self._precision.accumulator.largest + 127**2) < 1 << 24
            if not exact:
                variant = NONE
        table = np.column_stack([gain.astype(np.float32), self.round(bias), self.round(rows)])
        groups = self._tensors[source][-1] // depth
        depthwise = groups == filters and depth == 1
        first = len(self._blocks)
        per_group = filters if depthwise else filters // groups
        for group in range(0, filters, per_group):
            for start in range(group, group + per_group, LANES):
                part = table[start : min(start + LANES, group + per_group)]
                self._blocks.append(
                    (self._weights_at, start if depthwise else group // per_group * depth, start, len(part))
                )
                self._weights.append(np.zeros((table.shape[1], LANES), np.float32))
                self._weights[-1][:, : len(part)] = part.T
                self._weights_at += self._weights[-1].size
        target = self._tensor_like(node)
        self.step_of.append(len(self._steps))
        self._step(
            node, kind=CONV, target=target, source=source, variant=variant, depthwise=depthwise, depth=depth,
            first=first, last=len(self._blocks),
        )  # fmt: skip
        return target
