"""What is known of a tensor before anything runs."""

import math
from dataclasses import dataclass, replace
from typing import Any, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

from dse.core.errors import InputError

Shape: TypeAlias = tuple[int, ...]
Array: TypeAlias = NDArray[Any]

FLOAT_TYPES = ("float16", "float32", "float64")
TYPES = (*FLOAT_TYPES, "bool", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64")


@dataclass(frozen=True)
class Quantisation:
    """An integer q stands for scale (q - zero). With several scales, each is for one index along `axis`."""

    scales: tuple[float, ...]
    zeros: tuple[int, ...]
    axis: int = 0

    def __post_init__(self) -> None:
        if not self.scales or len(self.scales) != len(self.zeros):
            raise InputError(f"it has {len(self.scales)} scales and {len(self.zeros)} zero points")
        if not all(0 < scale < math.inf for scale in self.scales):
            raise InputError("a scale should be positive and finite")

    @property
    def scale(self) -> float:
        return self.scales[0]

    @property
    def zero(self) -> int:
        return self.zeros[0]

    def require_fits(self, shape: Shape) -> None:
        if len(self.scales) > 1 and (not 0 <= self.axis < len(shape) or shape[self.axis] != len(self.scales)):
            raise InputError(f"{len(self.scales)} scales do not fit axis {self.axis} of the shape {list(shape)}")

    def reordered(self, axes: Shape) -> Self:
        """For a tensor whose axis i has moved to `axes[i]`."""
        return replace(self, axis=axes[self.axis]) if len(self.scales) > 1 else self

    def spread(self, rank: int) -> tuple[Array, Array]:
        """The scales and zero points, shaped to broadcast over a tensor."""
        shape = [-1, *[1] * (rank - self.axis - 1)] if len(self.scales) > 1 else []
        return np.array(self.scales, np.float32).reshape(shape), np.array(self.zeros, np.int64).reshape(shape)


@dataclass(frozen=True)
class Tensor:
    shape: Shape
    type: str = "float32"
    quantisation: Quantisation | None = None
    """Operators on such tensors work in TFLite Micro's integer arithmetic."""

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def bytes(self) -> int:
        return self.size * np.dtype(self.type).itemsize

    @property
    def is_float(self) -> bool:
        return self.type in FLOAT_TYPES

    def __str__(self) -> str:
        return f"{self.type} {list(self.shape)}"


@dataclass(frozen=True)
class Quantised:
    """An operand of integer arithmetic."""

    integers: Array  # int64
    quantisation: Quantisation

    @property
    def scale(self) -> float:
        return self.quantisation.scale

    @property
    def steps(self) -> Array:
        """From the zero point."""
        return self.integers - self.quantisation.spread(self.integers.ndim)[1]


def axis_of(axis: int, rank: int) -> int:
    """Counted from the front."""
    if not -rank <= axis < rank:
        raise InputError(f"there is no axis {axis} among {rank}")
    return int(axis) % rank
