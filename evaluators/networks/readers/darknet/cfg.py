"""The sections of a .cfg file. They repeat, so it is no INI file."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from dse.core.errors import InputError
from dse.evaluators.networks.limits import MAX_NODES, require_within

_ALIASES = {"conv": "convolutional", "max": "maxpool", "network": "net", "avg": "avgpool", "soft": "softmax"}


@dataclass
class CfgSection:
    name: str
    line: int
    options: dict[str, str] = field(default_factory=dict)

    def numbers(self, key: str, default: float | None = None) -> list[float]:
        if key not in self.options:
            if default is None:
                raise InputError(f"needs {key}")
            return [default]
        try:
            values = [float(item) for item in self.options[key].rstrip(",").split(",")]
        except ValueError:
            values = [math.nan]
        if not all(abs(value) < 1e9 for value in values):
            raise InputError(f"{key} should hold numbers, but is {self.options[key]!r:.60}")
        return values

    def wholes(self, key: str, default: int | None = None) -> list[int]:
        if any(value % 1 for value in self.numbers(key, default)):
            raise InputError(f"{key} should hold whole numbers, but is {self.options[key]!r:.60}")
        return list(map(int, self.numbers(key, default)))

    def one(self, key: str, default: float | None = None) -> float:
        if len(values := self.numbers(key, default)) > 1:
            raise InputError(f"{key} should be one number, but is {self.options[key]!r:.60}")
        return values[0]

    def whole(self, key: str, default: int | None = None) -> int:
        self.one(key, default)
        return self.wholes(key, default)[0]

    @contextmanager
    def named_in_errors(self) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            raise type(error)(f"line {self.line}, [{self.name}]: {error}") from None


def read_sections(text: str) -> list[CfgSection]:
    """[net], and then the layers."""
    sections = list(_sections(text))
    if not sections or sections[0].name != "net":
        raise InputError("it should begin with a [net] section")
    require_within(len(sections), MAX_NODES, "layers")
    return sections


def _sections(text: str) -> Iterator[CfgSection]:
    section = None
    for number, raw in enumerate(text.split("\n"), 1):
        line = "".join(raw.partition("#")[0].split()).lower()
        if line.startswith("[") and line.endswith("]"):
            yield (section := CfgSection(_ALIASES.get(line[1:-1], line[1:-1]), number))
        elif section and "=" in line[1:] and not line.startswith((";", "[")):
            section.options.setdefault(*line.split("=", 1))
        elif line and not line.startswith(";"):
            raise InputError(f"line {number}: expected [section] or key=value, but found {raw.strip()!r:.60}")
