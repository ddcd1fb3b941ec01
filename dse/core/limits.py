"""Limits on metrics."""

import math
from collections.abc import Mapping
from typing import Self

from pydantic import model_validator

from dse.core.schema import Schema
from dse.core.unproven import Unproven

_ROUNDING = 1e-12  # 0.1 + 0.2 meets a limit of 0.3


class Limit(Schema):
    min: float | None = None
    max: float | None = None

    @model_validator(mode="after")
    def _check_bounds(self) -> Self:
        if self.min is None and self.max is None:
            raise ValueError("give min, max or both")
        if self.min is not None and self.max is not None and self.min > self.max:
            raise ValueError(f"min = {self.min:g} is above max = {self.max:g}")
        return self

    def excess(self, value: float) -> float:
        """Positive outside the limit, as a share of the bound (in the metric's unit where the bound is 0)."""
        above = -math.inf if self.max is None else _share(value - self.max, self.max)
        below = -math.inf if self.min is None else _share(self.min - value, self.min)
        return max(above, below)

    def rules_out(self, unproven: Unproven) -> bool:
        """Whether it would be broken whatever the value turned out to be."""
        if self.max is None or unproven.at_least is None:
            return False
        return _share(unproven.at_least - self.max, self.max) > 0

    def bounds(self) -> dict[str, float]:
        """As in a study file."""
        return self.model_dump(exclude_none=True)

    def __str__(self) -> str:
        bounds = (("at least", self.min), ("at most", self.max))
        return " and ".join(f"{words} {bound:g}" for words, bound in bounds if bound is not None)


def _share(overshoot: float, bound: float) -> float:
    return overshoot / abs(bound) - _ROUNDING if bound else overshoot


def first_missed(limits: Mapping[str, Limit], metrics: Mapping[str, float]) -> str | None:
    """The name of the first limit that the metrics at hand break."""
    for name, limit in limits.items():
        if name in metrics and limit.excess(metrics[name]) > 0:
            return name
    return None


def missed_limit(limits: Mapping[str, Limit], metrics: Mapping[str, float]) -> str:
    """The same in words; empty if they break none."""
    name = first_missed(limits, metrics)
    return "" if name is None else f"{name} is {metrics[name]:.6g}; the limit is {limits[name]}"


def violation(limits: Mapping[str, Limit], metrics: Mapping[str, float]) -> float:
    """How far the metrics at hand are outside the limits, summed as shares of each limit."""
    return sum(max(limit.excess(metrics[name]), 0) for name, limit in limits.items() if name in metrics)
