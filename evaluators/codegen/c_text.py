"""The small pieces of C from which functions are put together: numbers, indices, loops and templates."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined

from dse.evaluators.networks.tensors import Array

NAME = "@"  # stands for a function's own name, until it is known whether an equal one exists
_STRING_PREFIXES = {4: "U", 2: "u", 1: ""}


@dataclass(frozen=True)
class Loop:
    variable: str
    count: int
    strides: Mapping[str, int] = field(default_factory=dict)
    """By pointer."""


class Functions:
    """A file's functions, in the order of their definition. Equal ones are defined once."""

    def __init__(self) -> None:
        self._names: dict[str, str] = {}

    def define(self, stem: str, text: str) -> str:
        return self._names.setdefault(text, f"{stem}_{len(self._names) + 1}")

    def texts(self) -> list[str]:
        return [text.replace(NAME, name).strip() for text, name in self._names.items()]


def index(offset: int, *terms: tuple[str, int]) -> str:
    """An unsigned sum of variables times strides. It never passes below zero on the way."""
    added = [_times(variable, stride) for variable, stride in terms if stride > 0]
    if offset or not added:
        added.append(f"{offset}U")
    text = " + ".join(added)
    for variable, stride in terms:
        if stride < 0:
            text = f"({text}) - {_times(variable, -stride)}"
    return text


def _times(variable: str, stride: int) -> str:
    return variable if stride == 1 else f"({variable} * {stride}U)"


def restrict(is_portable: bool) -> str:
    """MISRA C forbids the qualifier, and the portable form does without it."""
    return "" if is_portable else "restrict "


def c_float(value: float) -> str:
    """Hexadecimal, which every compiler reads exactly."""
    return f"{_hexadecimal(float(np.float32(value)))}f"


def c_numbers(values: Array) -> list[str]:
    if values.dtype.kind != "f":
        return list(map(str, values.ravel().tolist()))
    suffix = "f" if values.dtype == np.float32 else ""
    special = {math.inf: "INFINITY", -math.inf: "-INFINITY"}
    return [_hexadecimal(x) + suffix if math.isfinite(x) else special.get(x, "NAN") for x in values.ravel().tolist()]


def _hexadecimal(value: float) -> str:
    digits, _, exponent = value.hex().partition("p")
    return f"{digits.rstrip('0').rstrip('.')}p{exponent}"


def string_lines(values: Array) -> str:
    """32 bytes to a line. A pool fills whole cache lines, so no line is short."""
    size = values.itemsize
    bits = values.view(f"u{size}").astype(f">u{size}")
    digits = np.frombuffer(bits.tobytes().hex().encode(), np.uint8).reshape(-1, 2 * size)

    def beside(text: str, rows: int) -> Any:
        return np.tile(np.frombuffer(text.encode(), np.uint8), (rows, 1))

    body = np.hstack([beside("\\x", len(digits)), digits]).reshape(len(digits) * size // 32, -1)
    opening = beside(f'    {_STRING_PREFIXES[size]}"', len(body))
    return np.hstack([opening, body, beside('"\n', len(body))]).tobytes().decode()


def render(template: str, **values: Any) -> str:
    return environment().get_template(template).render(**values)


@cache
def environment() -> Environment:
    made = Environment(
        loader=PackageLoader("dse.native"),
        trim_blocks=True,
        keep_trailing_newline=True,
        undefined=StrictUndefined,
        auto_reload=False,
    )
    made.filters.update(c_numbers=c_numbers, string_lines=string_lines)
    return made
