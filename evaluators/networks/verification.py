"""Hold a graph against the runtime of the file that it was read from.

Every tensor that both can name is compared, and the graph then goes on from the runtime's values. So errors of
rounding do not add up, a saturated output hides nothing, and the node at fault is named.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np

from dse.core.errors import InputError
from dse.evaluators.networks.builder import Builder
from dse.evaluators.networks.graph import Graph, Label
from dse.evaluators.networks.interpreter import run
from dse.evaluators.networks.operators.statistics import Mean, Total
from dse.evaluators.networks.operators.windows import AveragePool
from dse.evaluators.networks.tensors import Array, Tensor

Cases: TypeAlias = list[list[Array]]  # each is an array for each input

TOLERANCE = 1e-3  # of how much an element varies
_RANGES = ((0.0, 1.0), (-4.0, 4.0), (0.0, 255.0))  # each is judged alone, since the widest would hide the others
_LEAST_CASES, _MOST_CASES = 3, 16  # in each range
_VALUE_BUDGET = 10_000_000  # activations over all cases, and multiply-adds, beyond which fewer cases are run
_WORK_BUDGET = 2_000_000_000
_MOST_COMPARED = 30_000_000  # values of one case that are held; beyond it, only some inner tensors are compared
_MANY_ELEMENTS = 256
_JITTER_ULPS = 2
_JITTER_PAIRS = 4
_NOISE_MARGIN = 8


class Misread(InputError):
    pass


class NoRuntime(Exception):
    """The runtime cannot be had for this file, which is no fault of the file's."""


@dataclass(frozen=True)
class Runtime:
    name: str
    run: Callable[[Cases], Iterable[Mapping[str, Array]]]
    """For each case, the tensors that it was opened for, by name. It may leave out inner ones."""

    integer_slack: int = 0
    """The steps by which its integers may differ, where the format leaves their rounding open."""


@dataclass(frozen=True)
class Agreement:
    runtime: str
    cases: int
    tensors: int
    identical: bool

    def __str__(self) -> str:
        how = "bit for bit" if self.identical else "element by element"
        return f"agrees with {self.runtime} {how}, in {self.tensors:,} tensor(s) on {self.cases} random inputs"


def verify(
    graph: Graph, open_runtime: Callable[[list[str]], Runtime], bounds: tuple[Array, Array] | None = None
) -> Agreement | None:
    """Raises `Misread`. None if nothing comes before the first node that has no meaning."""
    graph = _computable_part(_with_activations_apart(graph))
    labels = _labels_to_compare(graph)
    if not labels:
        return None
    runtime = open_runtime([label.name for label in labels.values()])
    rng = np.random.default_rng(0)
    agreement = Agreement(runtime.name, 0, 0, True)
    for inputs in _draw_inputs(graph, bounds, rng):
        comparison = _Comparison(graph, labels, runtime, inputs)
        if len(comparison.cases) < 2:
            continue
        identical = comparison.require_agreement(rng) and agreement.identical
        agreement = Agreement(
            runtime.name, agreement.cases + len(comparison.cases), len(comparison.cases[0][1]), identical
        )
    if not agreement.cases:
        raise InputError(f"it gives NaN or infinity on ordinary inputs, in {runtime.name} too")
    return agreement


def _with_activations_apart(graph: Graph) -> Graph:
    """A saturated activation would hide its layer's sums."""
    builder = Builder(graph)
    for index, node in enumerate(graph.nodes):
        if node.activation and node.inner_label:
            sums = builder.append(replace(node, activation=None, label=node.inner_label))
            builder.change(index, operator=node.activation, operands=(sums,), activation=None)
    return builder.finish(graph.outputs)


def _computable_part(graph: Graph) -> Graph:
    """What feeds a node without meaning counts as an output."""
    if not graph.opaque:
        return graph
    unknown = set(graph.opaque)
    outputs = dict(graph.outputs)
    for index, node in enumerate(graph.nodes):
        if not unknown.isdisjoint(node.operands):
            unknown.add(index)
        if node.label and not node.label.axes:
            outputs[node.label.name] = index
    builder = Builder(graph)
    for index, node in enumerate(graph.nodes):
        if node.label and node.label.axes and index not in unknown:
            outputs[node.label.name] = builder.transpose(index, *node.label.axes)
    read_by_unknown = {operand for index in unknown for operand in graph.nodes[index].operands}
    ends = read_by_unknown.union(graph.outputs.values(), range(len(graph.nodes), len(builder.nodes))) - unknown
    return builder.finish({name: index for name, index in outputs.items() if index in ends})


def _labels_to_compare(graph: Graph) -> dict[int, Label]:
    inner = {index: node.label for index, node in enumerate(graph.nodes) if node.label and index in graph.flowing}
    stride = 1 + sum(graph.nodes[index].result.size for index in inner) // _MOST_COMPARED
    outputs = {index: Label(name) for name, index in graph.outputs.items()}
    names = {label.name for label in outputs.values()}
    kept = {
        index: label
        for number, (index, label) in enumerate(inner.items())
        if label.name not in names and (number % stride == 0 or not graph.nodes[index].result.is_float)
    }
    return dict(sorted((kept | outputs).items()))


def _draw_inputs(graph: Graph, bounds: tuple[Array, Array] | None, rng: np.random.Generator) -> Iterator[Cases]:
    """For each range, its cases."""
    affordable = min(_VALUE_BUDGET // max(graph.activation_values, 1), _WORK_BUDGET // max(graph.multiply_adds, 1))
    ranges: Sequence[tuple[Any, Any]] = [bounds, *_RANGES] if bounds else _RANGES
    ranges = ranges[: max(affordable // _LEAST_CASES, 1)]
    count = int(np.clip(affordable // len(ranges), _LEAST_CASES, _MOST_CASES))
    for low, high in ranges:
        yield [[_draw(graph.nodes[index].result, low, high, rng) for index in graph.inputs] for _ in range(count)]


def _draw(tensor: Tensor, low: Any, high: Any, rng: np.random.Generator) -> Array:
    if tensor.is_float:
        return np.asarray(rng.uniform(low, high, tensor.shape)).astype(tensor.type)
    if tensor.type in ("int8", "uint8"):
        return np.asarray(rng.integers(256, size=tensor.shape)).astype(tensor.type)
    return np.asarray(rng.integers(2, size=tensor.shape)).astype(tensor.type)  # which may be an index


class _Comparison:
    """On the cases of one range."""

    def __init__(self, graph: Graph, labels: Mapping[int, Label], runtime: Runtime, inputs: Cases) -> None:
        self._graph = graph
        self._labels = labels
        self._runtime = runtime
        self.cases: list[tuple[list[Array], dict[int, Array]]] = []
        """Each one's inputs and the runtime's values, where none is NaN and no output infinite."""

        for case, given in zip(inputs, runtime.run(inputs), strict=True):
            theirs = {i: self._as_held(i, given[label.name]) for i, label in labels.items() if label.name in given}
            ends = [theirs[index] for index in graph.outputs.values() if index in theirs]
            if all(np.isfinite(x).all() for x in ends) and not any(np.isnan(x).any() for x in theirs.values()):
                self.cases.append((case, theirs))

    def require_agreement(self, rng: np.random.Generator) -> bool:
        """Returns whether every bit was the same."""
        errors: dict[int, Array] = {}
        for inputs, theirs in self.cases:
            for index, ours in self._run(inputs, theirs, lambda _, values: values).items():
                errors[index] = np.maximum(errors.get(index, 0), _distance(ours, theirs[index]))
        identical = not any(error.any() for error in errors.values())
        allowed = {index: self._allowed(index) for index in errors}
        doubtful = [index for index in errors if not (errors[index] <= allowed[index]).all()]

        # An element may vary no more than rounding moves it. Moving every operand by a few ulps shows how far that is.
        noise: dict[int, Any] = dict.fromkeys(doubtful, 0.0)
        for _ in range(_JITTER_PAIRS):
            if not doubtful:
                break
            for inputs, theirs in self.cases:
                seed = int(rng.integers(2**32))
                up, down = (self._run(inputs, theirs, self._jitter(seed, sign)) for sign in (1, -1))
                for index in doubtful:
                    if self._graph.nodes[index].result.is_float:
                        noise[index] = np.fmax(noise[index], _distance(up[index], down[index]))
            margins = {index: allowed[index] + _NOISE_MARGIN * _floored(noise[index], 1) for index in doubtful}
            doubtful = [index for index in doubtful if not (errors[index] <= margins[index]).all()]
        if doubtful:
            raise self._misread(doubtful[0], errors[doubtful[0]], margins[doubtful[0]])
        return identical

    def _as_held(self, index: int, values: Array) -> Array:
        label = self._labels[index]
        node = self._graph.nodes[index]
        expected = tuple(node.shape[axis] for axis in label.axes) if label.axes else node.shape
        if values.shape != expected or values.dtype != node.result.type:
            raise Misread(
                f"it is misread at {node.kind} {node.name!r}: {self._runtime.name} gives {values.dtype} "
                f"{list(values.shape)} there, not {replace(node.result, shape=expected)}"
            )
        return values.transpose(np.argsort(label.axes)) if label.axes else values

    def _run(
        self, inputs: list[Array], theirs: dict[int, Array], disturb: Callable[[int, Array], Array]
    ) -> dict[int, Array]:
        ours = {}

        def observe(index: int, values: Array) -> Array:
            if index in theirs:
                ours[index] = disturb(index, values)
            return disturb(index, theirs.get(index, values))

        run(self._graph, inputs, observe)
        return ours

    def _spread(self, index: int) -> Array:
        first, *others = (theirs[index] for _, theirs in self.cases)
        low = high = first
        for values in others:
            low, high = np.minimum(low, values), np.maximum(high, values)
        return np.nan_to_num(_distance(high, low), posinf=0)

    def _allowed(self, index: int) -> Any:
        if not self._graph.nodes[index].result.is_float:
            return self._runtime.integer_slack
        return TOLERANCE * _floored(self._spread(index), 0.03) + self._drift(index)

    def _drift(self, index: int) -> Any:
        """Adding n like terms in turn may lose n / 4 ulps, all one way, which no jitter of the terms shows."""
        node = self._graph.nodes[index]
        if isinstance(node.operator, Mean | Total):
            terms = self._graph.operands_of(node)[0].result.size // node.result.size
        elif isinstance(node.operator, AveragePool):
            terms = math.prod(node.operator.window.sizes)
        else:
            return 0
        _, theirs = self.cases[0]
        ulp = min(np.finfo(theirs[index].dtype).eps, np.finfo(np.float32).eps)  # halves are added as floats
        return terms / 4 * float(ulp) * np.nan_to_num(np.abs(theirs[index]), posinf=0)

    def _jitter(self, seed: int, sign: int) -> Callable[[int, Array], Array]:
        rng = np.random.default_rng(seed)

        def disturb(index: int, values: Array) -> Array:
            if values.dtype.kind != "f":
                return values
            node = self._graph.nodes[index]
            ulp = max(np.finfo(values.dtype).eps, np.finfo(np.float32).eps)
            shares = sign * _JITTER_ULPS * np.float32(ulp) * (2 * rng.random(values.shape, np.float32) - 1)
            approximated = node.operator.approximated or (node.activation and node.activation.approximated)
            floor = 1 if approximated else np.finfo(values.dtype).tiny / ulp  # subnormals may be flushed
            with np.errstate(all="ignore"):
                moved = np.where(np.isinf(values), values, values + shares * (np.abs(values) + floor))
                return moved.astype(values.dtype)

        return disturb

    def _misread(self, index: int, errors: Array, allowed: Any) -> Misread:
        node = self._graph.nodes[index]
        worst = np.unravel_index(np.argmax(np.nan_to_num(errors - allowed, nan=np.inf)), node.shape)
        return Misread(
            f"it is misread at {node.kind} {node.name!r}: an element of {self._labels[index].name!r} differs from "
            f"{self._runtime.name}'s by {errors[worst]:.3g}, and varies by {self._spread(index)[worst]:.3g}"
        )


def _distance(a: Array, b: Array) -> Array:
    wide = np.float32 if a.dtype.itemsize <= 4 and a.dtype.kind == "f" else np.float64
    with np.errstate(all="ignore"):
        return np.where(a == b, 0, np.abs(np.subtract(a, b, dtype=wide)))  # equal infinities too


def _floored(amounts: Any, share: float) -> Any:
    """Among many elements and few cases, some hardly move by chance. Those count as a share of the lower quartile."""
    if np.size(amounts) < _MANY_ELEMENTS:
        return amounts
    sample = np.ravel(amounts)[:: max(np.size(amounts) // 10_000, 1) | 1]
    moving = sample[sample > 0]
    return np.maximum(amounts, share * np.quantile(moving, 0.25)) if moving.size else amounts
