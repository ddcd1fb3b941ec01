"""The stages of the problem, and how they connect."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from dse.evaluators.closed_loop.scenario import COMPONENTS, Scenario
from dse.parameters import Design
from dse.search_spaces.f1tenth_sizing.settings import Settings
from dse.stages import Call, Stage

_TRAIN = Stage("dse.evaluators.perception.training:train")
_DRIVE = Stage("dse.evaluators.closed_loop.driving:drive")
_DRIVE_IDEAL = Stage("dse.evaluators.closed_loop.driving:drive_ideal")
_DRIVE_BIASED = Stage("dse.evaluators.closed_loop.driving:drive_biased")


@dataclass(frozen=True)
class Graph:
    settings: Settings
    sizes: dict[str, list[str]]
    """Each component's candidates, smallest first."""

    @cached_property
    def scenario(self) -> Scenario:
        return self.settings.scenario

    @cached_property
    def ideal(self) -> Call:
        return _DRIVE_IDEAL(self.scenario)

    def train(self, component: str, size: str, seed: int) -> Call:
        return _TRAIN(component, self.settings.sizes[size], self.settings.lidar, self.settings.training, seed)

    def drive(self, design: Design, seed: int) -> Call:
        networks = [self.train(component, str(design[component]), seed)["network"] for component in COMPONENTS]
        timings = [self.settings.timing_of(component, design) for component in COMPONENTS]
        return _DRIVE(self.scenario, self.ideal["positions"], networks, timings, seed)

    def drive_biased(self, bias: Sequence[float]) -> Call:
        return _DRIVE_BIASED(self.scenario, self.ideal["positions"], list(bias))

    def known(self, design: Design) -> dict[str, float]:
        return {"memory_kb": round(sum(self.settings.memory_kb(design[component]) for component in COMPONENTS), 6)}
