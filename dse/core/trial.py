"""One evaluated design."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any, Literal, TypeAlias

from dse.core.parameters import Design
from dse.core.unproven import Unproven, floors_of

State: TypeAlias = Literal["ok", "unproven", "infeasible", "failed"]


@dataclass(frozen=True)
class Trial:
    number: int
    design: Design
    state: State
    metrics: dict[str, float]
    """Known metrics, and each other one combined over the replicates: their mean, unless it is a worst case."""

    replicates: list[dict[str, float]] = field(default_factory=list)
    reason: str = ""
    """The limit missed, the metric that is unproven, or the failure; a traceback follows the first line."""

    fresh: bool = False
    """Whether these figures come from fresh seeds, which played no part in the search."""

    cause: str = field(default="", repr=False, compare=False)
    """Equal for trials that missed the same limit, or failed in the same way."""

    other_replicates: list[dict[str, float]] = field(default_factory=list, repr=False)
    """The design's further seeds, such as the search's for a finalist. They count for limits and worst cases."""

    unproven: dict[str, Unproven] = field(default_factory=dict)
    """The metrics that have no value on some seed. If the study has a limit or objective on one, so is the state."""

    @property
    def fresh_seeds(self) -> int:
        return len(self.replicates) if self.fresh else 0

    def data(self) -> dict[str, Any]:
        """As exported."""
        fields = {name: value for name, value in vars(self).items() if name != "cause"}
        return fields | {"unproven": {name: each.data() for name, each in self.unproven.items()}}

    def proves(self, metric: str) -> bool:
        """Whether it has a value on every seed."""
        return metric in self.metrics and metric not in self.unproven

    def assuming_proof(self, objectives: Iterable[str]) -> "Trial":
        """As if each unproven metric had its least possible value. It steers a search, and is never a result."""
        if not self.unproven:
            return self
        floors = floors_of(self.unproven)
        metrics = self.metrics | floors
        can_be_ranked = all(name in metrics for name in objectives)
        state: State = "ok" if self.state == "unproven" and can_be_ranked else self.state
        return replace(self, state=state, metrics=metrics, replicates=[floors | each for each in self.replicates])

    def samples(self, metric: str) -> list[float]:
        """The metric in each replicate, or its one known value."""
        return [r[metric] for r in self.replicates if metric in r] or [self.metrics[metric]]

    def every_sample(self, metric: str) -> list[float]:
        """The same on every seed that the design has been evaluated on."""
        return self.samples(metric) + [r[metric] for r in self.other_replicates if metric in r]


def describe(design: Design) -> str:
    return ", ".join(
        f"{name}={value:.6g}" if isinstance(value, float) else f"{name}={value}" for name, value in design.items()
    )
