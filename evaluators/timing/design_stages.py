"""The stages of one design that are the same whether its time is measured or counted."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Generic, TypeVar

from dse.core.stages import Call, Stage
from dse.evaluators.codegen.tiles import Geometry
from dse.evaluators.timing.deployment import ENDINGS
from dse.evaluators.timing.designs import Outline, Recipe
from dse.evaluators.timing.real_inputs import RealInputs

_EXPECT = Stage("dse.evaluators.timing.verification:expect")
_DEPLOY = Stage("dse.evaluators.timing.deployment:deployable", reuse="never", in_driver=True)

Tools = TypeVar("Tools")


@dataclass(frozen=True)
class DesignStages(ABC, Generic[Tools]):
    """One design of one network. `network` is the call that gives it."""

    toolchain: Tools
    network: Call
    outline: Outline
    design: Mapping[str, Any]
    real: RealInputs | Call = field(default_factory=RealInputs)

    @property
    @abstractmethod
    def recipe(self) -> Recipe: ...

    @property
    @abstractmethod
    def command(self) -> list[str]:
        """The compiler, with all its flags."""

    @abstractmethod
    def _tune(self, layer: Geometry) -> Any:
        """The fields of the layer's best tile, or a call that gives them."""

    @cached_property
    def tuned(self) -> dict[int, Any]:
        """The tiles of the layers for which the design has none. Equal layers share one race."""
        untiled = {n: layer for n, layer in self.outline.layers.items() if n not in self.recipe.tiling.tiles}
        tiles = {layer: self._tune(layer) for layer in dict.fromkeys(untiled.values())}
        return {number: tiles[layer] for number, layer in untiled.items()}

    @cached_property
    def expected(self) -> Call:
        return _EXPECT(self.network, self.recipe.arithmetic, self.real)

    def files(self, symbol: str, passes: Mapping[str, Sequence[str]] | None = None) -> dict[str, Call]:
        sources = _DEPLOY(*self._kernel, self.expected, symbol, self.command, passes or {})
        return {symbol + ending: sources[symbol + ending] for ending in ENDINGS}

    @property
    def _kernel(self) -> tuple[Call, Recipe, dict[int, Any]]:
        return self.network, self.recipe, self.tuned
