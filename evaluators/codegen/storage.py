"""Weights in a storage format."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from dse.core.arrays import Floats

TINY = 2.0**-40  # 24 bits below it lies 2^-63, whose square is the least normal float


@dataclass(frozen=True)
class Stored:
    """One layer: [filter, term]."""

    numbers: Any
    """As they lie in memory. Halves are their bits."""

    values: Floats
    scale: Floats | None = None  # for each filter, with int8


def flushed(values: Any) -> Floats:
    single = np.asarray(values, np.float32)
    return np.where(np.abs(single) < TINY, np.float32(0), single)


def by_term(weight: Any) -> Any:
    """[filter, term] from a graph's weights. Terms run by the kernel's row, its column and then the channel."""
    return np.moveaxis(weight, 1, -1).reshape(len(weight), -1)


def store(matrix: Floats, storage: str) -> Stored:
    """Rounds to nearest. int8 is symmetric, with a scale for each filter."""
    weight = flushed(matrix)
    if storage == "int8":
        scale = np.maximum(np.abs(weight).max(axis=1) / np.float32(127), np.float32(TINY))
        steps = np.rint(weight / scale[:, None]).astype(np.int8)
        return Stored(steps, steps.astype(np.float32), scale)
    if storage == "bf16":
        bits: Any = weight.view(np.uint32)
        bits = (bits + 0x7FFF + (bits >> 16 & 1)) >> 16
        return Stored(bits.astype(np.uint16), (bits << 16).view(np.float32))
    if storage == "fp16":
        if np.abs(weight).max() > np.finfo(np.float16).max:
            raise OverflowError(f"a weight of {np.abs(weight).max():.3g} does not fit fp16")
        half = weight.astype(np.float16)
        return Stored(half.view(np.uint16), half.astype(np.float32))
    return Stored(weight, weight)
