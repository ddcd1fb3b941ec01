"""Units of time, after a number or in a column's name."""

import re
from typing import Any

from dse.core.errors import InputError

NANOSECONDS = {"ns": 1, "us": 1000, "ms": 1_000_000, "s": 1_000_000_000}
_SPELLINGS = {
    "ns": "ns nsec nsecs nanosecond nanoseconds",
    "us": "us usec usecs \u03bcs \u03bcsec \u03bcsecs microsecond microseconds",  # casefold makes the micro sign a mu
    "ms": "ms msec msecs millisecond milliseconds",
    "s": "s sec secs second seconds",
    "cycles": "cycles",
}
_UNITS = {spelling: unit for unit, spellings in _SPELLINGS.items() for spelling in spellings.split()}
_ENDS_IN_WORD = re.compile(r"(.*[\d.])\s*([^\W\d_]+)")


def unit_named(word: str) -> str | None:
    return _UNITS.get(word.strip().casefold())


def known_unit(word: str) -> str:
    unit = unit_named(word)
    if unit is None:
        raise InputError(f"{word!r} is not a unit of time; choose from {', '.join(_SPELLINGS)}")
    return unit


def split_unit(cell: Any) -> tuple[Any, str | None]:
    """The cell without its unit, and that unit."""
    if isinstance(cell, str) and cell[-1:].isalpha():
        match = _ENDS_IN_WORD.fullmatch(cell)
        if match and (unit := unit_named(match[2])):
            return match[1], unit
    return cell, None


def unit_in_name(name: str) -> str | None:
    """Of `latency_us` or `Time (ms)`, but not of a rate such as `frames_per_s` or `ops/s`."""
    words = re.findall(r"[^\W_]+|/", name.casefold())
    if not words or "per" in words or "/" in words:
        return None
    return unit_named(words[-1])


def converted(time: float, unit: str, wanted: str) -> float:
    if unit == wanted:
        return time
    if "cycles" in (unit, wanted):
        raise InputError(f"{unit} cannot be converted to {wanted} without the clock's rate; give every time in one")
    return time * NANOSECONDS[unit] / NANOSECONDS[wanted]
