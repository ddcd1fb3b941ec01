"""What a file of execution times holds."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

from dse.core.arrays import Floats, Ints
from dse.core.errors import InputError
from dse.core.tables import fold


@dataclass(frozen=True)
class Trace:
    times: Floats
    """Of single runs in the order measured, or of a histogram's bins in ascending order."""

    unit: str | None = None
    """As the file states it."""

    counts: Ints | None = None
    """For a histogram, the runs in each bin."""


def choose(file: Path, kind: str, names: Collection[str], column: str | None) -> str:
    """The one of `names` that `column` asks for, or the only one. `kind` is a plural, such as "threads"."""
    if not names:
        raise InputError(f"{file.name} has no {kind}")
    offer = f"choose with --column from {', '.join(names)}"
    if not column:
        if len(names) > 1:
            raise InputError(f"{file.name} has several {kind}; {offer}")
        return next(iter(names))
    if column in names:
        return column
    alike = [name for name in names if fold(name) == fold(column)]
    if len(alike) != 1:
        raise InputError(f"{file.name}: column {column!r} is missing; {offer}")
    return alike[0]


def distinct(names: Sequence[str]) -> list[str]:
    """Names that can each be chosen: a blank or repeated one gives way to its place."""
    folded = list(map(fold, names))
    return [name if name and folded.count(fold(name)) == 1 else f"column {at}" for at, name in enumerate(names, 1)]
