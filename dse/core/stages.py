"""Stages, and the calls to them that make up a design's evaluation."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pkgutil import resolve_name
from typing import Any, Literal


@dataclass(frozen=True, eq=False)
class Stage:
    """A pure function whose results are reused while its arguments, code and files are unchanged. Also a decorator.

    Calling a stage runs nothing. It returns a `Call`, which may be passed to another stage in place of its result.
    A `pathlib.Path` argument counts by the content of its file.
    """

    function: Callable[..., Any] | str
    """A function, or "module:function" so that only workers import a heavy module."""

    reuse: Literal["always", "study", "never"] = "always"
    """Results go into the shared cache, into the study's own store, or nowhere."""

    in_driver: bool = False
    """For work that takes less time than sending it to a worker."""

    label: str = ""

    version: str = ""
    """Stands in for the function's code and libraries. Whoever sets it must change it when the results would."""

    alone: bool = False
    """For a measurement: nothing else of this study runs meanwhile, nor any other study's stage that is alone.
    Its results stay within the study."""

    pinned: bool = False
    """Runs on the machine that measures, and is cached for that machine. One that runs alone always is."""

    cpus: float = 1
    gpus: float = 0
    resources: Mapping[str, float] = field(default_factory=dict)
    """Named resources of a Ray cluster. A study's [resources] replace these three."""

    identity: str = ""
    """All that tells this stage from the study's others, where the study's identity covers what it runs. Its results
    stay within the study."""

    calls_users_code: bool = False
    """For a built-in stage that is given a function of the user's. What that reads is then recorded."""

    def __call__(self, *args: Any, **kwargs: Any) -> "Call":
        return Call(self, args, kwargs)

    @cached_property
    def name(self) -> str:
        if isinstance(self.function, str):
            return self.label or self.function.partition(":")[2]
        return self.label or getattr(self.function, "__name__", type(self.function).__name__)

    def load(self) -> Callable[..., Any]:
        return resolve_name(self.function) if isinstance(self.function, str) else self.function


@dataclass(frozen=True, eq=False)
class Call:
    stage: Stage
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    path: tuple[str | int, ...] = ()

    def __getitem__(self, part: str | int) -> "Call":
        """One part of the result. A later stage then depends on that part alone."""
        return Call(self.stage, self.args, self.kwargs, (*self.path, part))

    __iter__ = None  # indexing never ends, so unpacking must fail at once
