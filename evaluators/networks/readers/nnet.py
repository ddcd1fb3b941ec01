"""Read Stanford's .nnet format, in which ACAS Xu is published."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise

import numpy as np

from dse.core.arrays import Floats
from dse.core.errors import InputError
from dse.evaluators.networks.builder import Builder
from dse.evaluators.networks.graph import Graph, Label
from dse.evaluators.networks.limits import MAX_NODES
from dse.evaluators.networks.operators.elementwise import Add, Div, Max, Min, Mul, Relu, Sub
from dse.evaluators.networks.operators.products import Dense
from dse.evaluators.networks.readers.parsed import Parsed
from dse.evaluators.networks.tensors import Array, Tensor
from dse.evaluators.networks.verification import Runtime

MAX_PARAMETERS = 20_000_000


@dataclass(frozen=True)
class _Numbers:
    """The last mean and range are the outputs'."""

    low: Floats
    high: Floats
    means: Floats
    ranges: Floats
    layers: list[tuple[Floats, Floats]]

    def evaluate(self, inputs: Sequence[Array]) -> dict[str, Array]:
        """The format has no runtime, so this states its definition without the graph."""
        x = (np.clip(inputs[0][0], self.low, self.high) - self.means[:-1]) / self.ranges[:-1]
        for weight, bias in self.layers[:-1]:
            x = np.maximum(weight @ x + bias, 0)
        weight, bias = self.layers[-1]
        with np.errstate(over="ignore"):
            return {"output": ((weight @ x + bias) * self.ranges[-1] + self.means[-1])[None].astype(np.float32)}


def parse_nnet(text: str) -> Parsed:
    """With the file's own bounds and normalisation."""
    numbers = _read_numbers(text)
    runtime = Runtime("the format's definition", partial(map, numbers.evaluate))
    return Parsed(_graph(numbers), "NNet", lambda _: runtime, bounds=(numbers.low, numbers.high), final=True)


def _graph(numbers: _Numbers) -> Graph:
    builder = Builder()

    def constant(values: Floats) -> int:
        return builder.constant(np.asarray(values, np.float32))

    x = builder.input("input", Tensor((1, len(numbers.low))))
    builder.name = "normalisation"
    before = (Max(), numbers.low), (Min(), numbers.high), (Sub(), numbers.means[:-1]), (Div(), numbers.ranges[:-1])
    for operator, values in before:
        x = builder.add(operator, x, constant(values))
    for number, (weight, bias) in enumerate(numbers.layers, 1):
        builder.name = f"layer {number}"
        hidden = number < len(numbers.layers)
        x = builder.add(Dense(), x, constant(weight), constant(bias), activation=Relu() if hidden else None)
    builder.name = "output scaling"
    x = builder.add(Add(), builder.add(Mul(), x, constant(numbers.ranges[-1])), constant(numbers.means[-1]))
    builder.label(x, Label("output"))
    return builder.finish({"output": x})


def _read_numbers(text: str) -> _Numbers:
    lines = _Lines(text)
    count, inputs, outputs, _ = lines.sizes("the numbers of layers, inputs and outputs, and the largest size", 4)
    if count > MAX_NODES:
        raise lines.error(f"the network has more than the limit of {MAX_NODES:,} layers")
    sizes = lines.sizes("the layer sizes", count + 1)
    if (sizes[0], sizes[-1]) != (inputs, outputs):
        raise lines.error(f"the layer sizes should run from {inputs} to {outputs}, as the line before says")
    if sum((before + 1) * after for before, after in pairwise(sizes)) > MAX_PARAMETERS:
        raise lines.error(f"the network has more than the limit of {MAX_PARAMETERS:,} parameters")
    lines.numbers("the unused flag", 1)
    low, high = (lines.numbers(f"the inputs' {what}", inputs) for what in ("minima", "maxima"))
    if (low > high).any():
        raise lines.error("an input's maximum is below its minimum")
    mean, spread = (
        lines.numbers(f"the {what} of the inputs and the output", inputs + 1) for what in ("means", "ranges")
    )
    if not spread.astype(np.float32).all():
        raise lines.error("a range is 0")
    layers = []
    for number, (before, after) in enumerate(pairwise(sizes), 1):
        weight = np.array([lines.numbers(f"a neuron's weights in layer {number}", before) for _ in range(after)], "f")
        bias = np.array([lines.numbers(f"a bias of layer {number}", 1)[0] for _ in range(after)], "f")
        layers.append((weight, bias))
    lines.require_end()
    return _Numbers(low, high, mean, spread, layers)


class _Lines:
    def __init__(self, text: str) -> None:
        numbered = ((n, line.partition("//")[0].strip(", \t")) for n, line in enumerate(text.split("\n"), 1))
        self._rest: Iterator[tuple[int, str]] = ((number, line) for number, line in numbered if line.strip())
        self._line = 0

    def error(self, problem: str) -> InputError:
        return InputError(f"line {self._line}: {problem}")

    def numbers(self, what: str, count: int) -> Floats:
        self._line, text = next(self._rest, (0, ""))
        if not text:
            raise InputError(f"it is cut short: it ends before {what}")
        try:
            values = np.array(text.split(","), np.float64)
        except ValueError:
            raise self.error(f"expected {what}, separated by commas, but found {text!r:.60}") from None
        if len(values) != count:
            raise self.error(f"expected {what}, which are {count} numbers, but found {len(values)}")
        if not (np.abs(values) <= np.finfo(np.float32).max).all():
            raise self.error(f"{what} should be finite in single precision")
        return values

    def sizes(self, what: str, count: int) -> list[int]:
        values = self.numbers(what, count)
        if (values < 1).any() or (values % 1).any():
            raise self.error(f"{what} should be positive whole numbers")
        return [int(value) for value in values]

    def require_end(self) -> None:
        self._line, text = next(self._rest, (0, ""))
        if text:
            raise self.error("there is more after the last layer's biases")
