"""What a kernel does, in order: sweeps, products and integer softmaxes, on views of buffers."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, TypeAlias

from dse.evaluators.codegen.views import View
from dse.evaluators.networks.graph import Node
from dse.evaluators.networks.operators.windows import Window
from dse.evaluators.networks.tensors import Array, Tensor


@dataclass(frozen=True)
class Formula:
    function: Callable[..., Any]
    """Takes the `Maths` and the operands' values."""

    operands: tuple["Operand", ...]
    scalar: bool = False
    """It has no form on vectors."""

    whole_vectors: bool = False
    """It must see no lane past its operands' end."""


@dataclass(frozen=True)
class Taps:
    """Values of a view, combined. The view gives each place's first tap."""

    view: View
    loops: tuple[tuple[int, int], ...]  # count and stride, from the outermost
    start: Callable[..., Any]
    combine: Callable[..., Any]


@dataclass(frozen=True)
class Gathered:
    """A view in which one axis has, in place of a stride, a table of offsets."""

    view: View
    axis: int
    offsets: View


@dataclass(frozen=True)
class Table:
    """The address of a table."""

    view: View


Operand: TypeAlias = Formula | View | Taps | Gathered | Table | float | int


@dataclass(frozen=True)
class Sweep:
    """A formula at each place of the result. Every view has the result's shape."""

    names: tuple[str, ...]
    kind: str
    result: View
    formula: Operand


@dataclass(frozen=True)
class Product:
    """A dense layer or a convolution, on one image. Views are [row, column, channel]."""

    names: tuple[str, ...]
    number: int
    node: Node
    source: Tensor
    weights: Array  # [filter, term]
    weight_scales: tuple[float, ...]
    bias: Array
    window: Window
    groups: int
    dense: bool
    x: View
    result: View
    skip: View | None = None
    with_skip: Callable[..., Any] | None = None
    """Takes the `Maths`, the layer's value and the skip connection's."""


@dataclass(frozen=True)
class IntegerSoftmax:
    """Along the rows of contiguous views."""

    names: tuple[str, ...]
    powers: View
    x: View
    result: View


Step: TypeAlias = Sweep | Product | IntegerSoftmax


def leaves(operand: Operand) -> Iterator[Operand]:
    """With the formulas themselves."""
    yield operand
    if isinstance(operand, Formula):
        for inner in operand.operands:
            yield from leaves(inner)


def views_of(step: Step) -> list[View]:
    if isinstance(step, Sweep):
        views = [leaf.view if isinstance(leaf, Taps | Gathered | Table) else leaf for leaf in leaves(step.formula)]
        return [step.result, *(view for view in views if isinstance(view, View))]
    if isinstance(step, Product) and step.skip:
        return [step.result, step.x, step.skip]
    return [step.result, step.x]
