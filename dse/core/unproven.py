"""What an evaluation gives in place of a metric's value where it cannot stand behind one."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

_NUMBERS = ("at_least", "samples", "seconds")


@dataclass(frozen=True)
class Unproven:
    """The metric has no value, as when a bound is refused. No limit on it is met, and the design has not failed."""

    reason: str
    at_least: float | None = None
    """What the value is known not to be below, such as the longest time seen. It can break a limit, never meet one."""

    samples: int | None = None
    """About how many samples would give a value. None if more would not help."""

    seconds: float | None = None
    """About how long those would take."""

    def __post_init__(self) -> None:
        if not isinstance(self.reason, str) or not self.reason.strip():
            raise ValueError(f"an unproven metric needs a reason in words, but has {self.reason!r:.80}")
        for name in _NUMBERS:
            value = getattr(self, name)
            if value is None:
                continue
            if not isinstance(value, Real) or not math.isfinite(value):
                raise ValueError(f"an unproven metric's {name} should be a finite number, but is {value!r:.80}")
            if name != "at_least" and value <= 0:
                raise ValueError(f"an unproven metric's {name} should be above 0, but is {value}")
            plain = math.ceil(value) if name == "samples" else float(value)  # JSON takes none of NumPy's numbers
            object.__setattr__(self, name, plain)

    def data(self) -> dict[str, Any]:
        """As it is stored and exported, and as a command prints it."""
        numbers = {name: getattr(self, name) for name in _NUMBERS}
        return {"unproven": self.reason} | {name: value for name, value in numbers.items() if value is not None}


def as_unproven(value: Any) -> Unproven | None:
    """The value itself, or what `Unproven.data` gives. None for anything else."""
    if isinstance(value, Unproven):
        return value
    if not isinstance(value, Mapping) or not isinstance(value.get("unproven"), str):
        return None
    return Unproven(value["unproven"], *map(value.get, _NUMBERS))


def joined(parts: Iterable[Unproven]) -> Unproven:
    """One for several that must all be mended. It has the reason of the hardest, and the highest `at_least`."""
    listed = list(parts)
    hardest = max(listed, key=lambda part: part.samples or math.inf)
    floors = [part.at_least for part in listed if part.at_least is not None]
    return replace(hardest, at_least=max(floors, default=None))


def joined_by_name(repeats: Iterable[Mapping[str, Unproven]]) -> dict[str, Unproven]:
    """A metric that is unproven in one repeat is so in all of them together."""
    found: dict[str, Unproven] = {}
    for repeat in repeats:
        for name, part in repeat.items():
            found[name] = joined([found[name], part]) if name in found else part
    return found


def floors_of(unproven: Mapping[str, Unproven]) -> dict[str, float]:
    return {name: each.at_least for name, each in unproven.items() if each.at_least is not None}
