"""A user's function that a problem's stages take as an argument, and call with whichever names it asks for."""

import inspect
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from typing import Any

from dse.core.digests import NOT_IN_DIGEST
from dse.core.errors import InputError, suggest
from dse.execution.file_function import FileFunction


@dataclass(frozen=True)
class OwnFunction:
    """It counts by its code, so an edit makes the stages that take it run again."""

    name: str
    digest: str
    arguments: tuple[str, ...]
    """Those of its arguments that it is to be given, by name."""

    given: Callable[..., Any] = field(metadata=NOT_IN_DIGEST)

    def load(self) -> Callable[..., Any]:
        if isinstance(self.given, FileFunction):
            return getattr(self.given.imported(), self.given.name)
        return self.given


def arguments_of(function: Callable[..., Any], offered: Collection[str]) -> tuple[str, ...]:
    """An argument that is not on offer keeps its default, and must have one."""
    wanted = []
    for name, parameter in inspect.signature(getattr(function, "py_func", function)).parameters.items():
        is_variadic = parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
        if name in offered and not is_variadic:
            wanted.append(name)
        elif parameter.default is parameter.empty and not is_variadic:
            raise InputError(f"its argument {name!r} is none that it can be given; {suggest(name, offered)}")
    return tuple(wanted)
