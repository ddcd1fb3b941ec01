"""A figure by which designs are judged."""

import math
from collections.abc import Container, Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

from dse.core.failures import Failure, MetricError
from dse.core.unproven import Unproven, as_unproven

Basis: TypeAlias = Literal["measured", "simulated", "modelled"]
Combine: TypeAlias = Literal["mean", "max", "min"]

_NUMBER = (float, int, Real, np.bool_)  # the plain types first, since they are quicker to test


@dataclass(frozen=True)
class Metric:
    name: str
    unit: str = ""
    basis: Basis | None = None  # None where the user has not said
    description: str = ""
    caveat: str = ""
    """Another metric. Where that is above 0, its name is shown beside this one's value."""

    fatal: bool = False
    """A design in which this is ever above 0 is infeasible, whatever the study's limits."""

    volatile: bool | None = None
    """Whether a repeat on the same seed gives another value. By default, if it is measured and not known."""

    combine: Combine = "mean"
    """How the seeds' values make one figure. A worst case takes their "max", and a clearance their "min"."""

    resolution: float | None = None
    """In its unit. A difference up to this size puts no design on the front. By default, that of rounding."""

    if_unproven: str = ""
    """What the user can do where this is `Unproven`."""

    def is_volatile(self, known: Container[str]) -> bool:
        if self.volatile is None:
            return self.basis == "measured" and self.name not in known
        return self.volatile


class Parts(NamedTuple):
    """Of what an evaluation gave."""

    numbers: dict[str, float]
    unproven: dict[str, Unproven]
    rest: dict[str, Any]


def split_result(result: Any, needed: Container[str]) -> Parts:
    """Raises `MetricError` if a needed metric is neither a finite number nor unproven."""
    if not isinstance(result, Mapping):
        message = f"the evaluation should give a dictionary of metrics, but gave {result!r:.80}"
        raise MetricError(Failure(message, cause="no dictionary"))
    parts = Parts({}, {}, {})
    for name, value in result.items():
        number = value.item() if isinstance(value, np.ndarray) and value.size == 1 else value
        if isinstance(name, str) and isinstance(number, _NUMBER) and math.isfinite(number):
            parts.numbers[name] = float(number)
        elif unproven := _read_unproven(name, value):
            parts.unproven[str(name)] = unproven
        elif name in needed:
            message = f"metric {name!r} should be a finite number, but is {value!r:.80}"
            raise MetricError(Failure(message, cause=f"{name} is no number"))
        else:
            parts.rest[str(name)] = value
    return parts


def _read_unproven(name: str, value: Any) -> Unproven | None:
    try:
        return as_unproven(value)
    except ValueError as error:
        raise MetricError(Failure(f"metric {name!r}: {error}", cause=f"{name} is no number")) from None
