"""What every reader gives."""

from collections.abc import Callable
from dataclasses import dataclass, field

from dse.evaluators.networks.graph import Graph
from dse.evaluators.networks.tensors import Array
from dse.evaluators.networks.verification import Runtime


@dataclass(frozen=True)
class Parsed:
    """A file's graph, before the passes."""

    graph: Graph
    format: str
    open_runtime: Callable[[list[str]], Runtime] | None
    """For the tensors of these names. None if there are no weights to run."""

    folded: list[str] = field(default_factory=list)
    """The file's nodes that only worked out constants or shapes."""

    bounds: tuple[Array, Array] | None = None
    """Of its input, if the file states them."""

    final: bool = False
    """True for a format whose layers are fused already, and whose scaling should stay apart from them."""
