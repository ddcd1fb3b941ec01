"""Checks on the metrics that an evaluation gives."""

import math
from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np

from dse.study.definition import Limit


class MetricError(Exception):
    """A design has no usable metrics. Its trial fails with this as the reason."""


def finite_numbers(result: Any) -> dict[str, float]:
    if not isinstance(result, Mapping):
        raise MetricError(f"the evaluation should give a dictionary of metrics, but gave {result!r:.80}")
    for name, value in result.items():
        if not isinstance(name, str) or not isinstance(value, Real | np.bool_) or not math.isfinite(value):
            raise MetricError(f"metric {name!r} should be a finite number, but is {value!r:.80}")
    return {name: float(value) for name, value in result.items()}


def missed_limit(limits: Mapping[str, Limit], metrics: Mapping[str, float]) -> str:
    """The first limit that the metrics at hand break, in words; empty if none."""
    for name, limit in limits.items():
        if name in metrics and limit.excess(metrics[name]) > 0:
            return f"{name} is {metrics[name]:.6g}; the limit is {limit}"
    return ""


def violation(limits: Mapping[str, Limit], metrics: Mapping[str, float]) -> float:
    """How far the metrics at hand are outside the limits, summed as shares of each limit."""
    return sum(max(limit.excess(metrics[name]), 0) for name, limit in limits.items() if name in metrics)
