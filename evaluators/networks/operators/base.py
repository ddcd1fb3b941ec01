"""What every operator states, and the three that compute nothing."""

from dataclasses import dataclass
from typing import Any, ClassVar

from dse.core.errors import InputError
from dse.evaluators.networks.tensors import Array, Shape


class Unsupported(InputError):
    """A node is well formed, but has no meaning here. Readers and back ends collect these, to name them all at once."""


@dataclass(frozen=True)
class Operator:
    """Its fields are its attributes. Each method takes the node's operands in order."""

    selects: ClassVar[bool] = False
    """Its result only holds values of its operands, so it acts on quantised integers as they are."""

    learned: ClassVar[bool] = False
    """Its constant operands count as parameters."""

    approximated: ClassVar[bool] = False
    """Runtimes compute it to within a small absolute error, not a relative one."""

    @property
    def kind(self) -> str:
        return type(self).__name__

    @property
    def has_integer_form(self) -> bool:
        return self.selects or type(self).compute_integers is not Operator.compute_integers

    def shape(self, *shapes: Any, **_: Any) -> Shape:
        """Of the result. Raises `InputError` if the operands do not fit."""
        raise NotImplementedError

    def multiply_adds(self, result: Shape, *shapes: Shape) -> int:
        return 0

    def compute(self, *arrays: Any, **_: Any) -> Array:
        raise NotImplementedError

    def compute_integers(self, *result_and_operands: Any, **_: Any) -> Array:
        """From the result's `Quantisation` and `Quantised` operands: steps from its zero point, before saturation."""
        raise NotImplementedError

    def reordered(self, axes: Shape) -> "Operator | None":
        """The same for operands whose axis i has moved to `axes[i]`, if there is such an operator."""
        return None


@dataclass(frozen=True)
class Input(Operator):
    pass


@dataclass(frozen=True)
class Constant(Operator):
    pass


@dataclass(frozen=True)
class Opaque(Operator):
    """One result of a file's operator that is not supported. It may have a shape and a cost, but has no meaning."""

    name: str
    reason: str
    """Empty if the only fault is an earlier node's."""

    shaped: bool
    """Whether the shape of its result is known."""

    light: bool
    """Whether its cost is that of moving its operands and result."""

    @property
    def kind(self) -> str:
        return self.name


def moved(values: tuple[Any, ...], axes: Shape) -> tuple[Any, ...]:
    """For `reordered`: one value for each axis, in the axes' new order."""
    return tuple(values[axes.index(place)] for place in range(len(axes)))
