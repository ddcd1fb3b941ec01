"""Where faults strike. The same draws give the same operations in every precision."""

import math
from typing import Any, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from dse.core.errors import InputError
from dse.core.schema import Schema
from dse.evaluators.detection.detector import conv_sizes
from dse.evaluators.detection.formats import NumberFormat, Precision
from dse.evaluators.networks.graph import Graph

FAULT = np.dtype([(name, "i8") for name in ("step", "pixel", "filter", "term", "in_sum", "bit")])
"""One flipped bit in the product or the sum of one term of one output. Terms run by row, column and channel."""

NO_FAULTS = np.zeros(0, FAULT)
MAX_RATE = 1000
MODES = ("independent", "same_frame", "same_operation")


class Faults(Schema):
    """One frame in `period` is exposed on each accelerator, to faults at the given rate."""

    per_frame: float | None = Field(None, gt=0, le=MAX_RATE)
    per_operation: float | None = Field(None, gt=0, lt=1)
    mantissa: bool = False
    mode: Literal["independent", "same_frame", "same_operation", "mixed"] = "independent"
    period: int = Field(9, ge=9)  # three accelerators' exposed frames then never share a window of three
    trials: int = Field(6, ge=3, le=1000)

    @model_validator(mode="after")
    def _check_rate(self) -> Self:
        if self.per_frame and self.per_operation:
            raise ValueError("give per_frame or per_operation, not both")
        return self

    def rate(self, graph: Graph) -> float:
        """Faults in an exposed frame. The default is what YOLOv4 meets at the slides' 1e-10 an operation."""
        rate = self.per_frame or 13.0
        if self.per_operation:
            rate = 2 * graph.multiply_adds * self.per_operation
        if rate > MAX_RATE:
            raise InputError(f"settings.faults: that is {rate:,.0f} faults a frame; the limit is {MAX_RATE:,}")
        return rate


def struck_share(rate: float) -> float:
    """The chance that an exposed frame meets any fault."""
    return -math.expm1(-rate)


def draw_count(rate: float, rng: np.random.Generator) -> int:
    """Poisson, given at least one: the first arrives within the frame, and others in what is left of it."""
    return 1 + int(rng.poisson(max(rate + math.log1p(-rng.random() * struck_share(rate)), 0)))


class FaultSites:
    """Every multiplication and addition of the convolutions is equally likely."""

    def __init__(self, graph: Graph, precision: Precision, mantissa: bool) -> None:
        self._shapes = np.array([(size.pixels, size.filters, size.terms) for size in conv_sizes(graph)])
        self._ends = np.cumsum(self._shapes.prod(axis=1))
        product = NumberFormat(0, 15) if precision.integer else precision.operand
        results = product, precision.accumulator
        self._tops = np.array([format.bits - 1 for format in results])
        self._spans = np.array([_exposed_bits(format, mantissa) for format in results])

    def draw(self, count: int, rng: np.random.Generator) -> Any:
        faults = np.empty(count, FAULT)
        faults["step"] = np.searchsorted(self._ends, rng.integers(self._ends[-1], size=count), "right")
        faults["pixel"], faults["filter"], faults["term"] = rng.integers(self._shapes[faults["step"]]).T
        faults["in_sum"] = in_sum = rng.integers(2, size=count)
        faults["bit"] = self._tops[in_sum] - (rng.random(count) * self._spans[in_sum]).astype(int)
        return faults


def _exposed_bits(format: NumberFormat, mantissa: bool) -> int:
    """How many bits, from the top, a fault may flip."""
    if mantissa:
        return format.bits
    if format.exponent:
        return 1 + format.exponent
    return format.bits // 2  # an integer has no exponent, so its upper half stands for that
