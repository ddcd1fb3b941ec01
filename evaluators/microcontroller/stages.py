"""The stages that take a network to a verified kernel with a counted bound."""

from collections.abc import Mapping, Sequence
from dataclasses import astuple, replace
from functools import cached_property
from typing import Any

from dse.core.stages import Call, Stage
from dse.evaluators.codegen.tiles import Geometry
from dse.evaluators.microcontroller.race import CountedRace
from dse.evaluators.microcontroller.toolchain import CrossToolchain
from dse.evaluators.timing.design_stages import DesignStages
from dse.evaluators.timing.designs import Recipe, recipe_of

_TUNE = Stage("dse.evaluators.microcontroller.tuning:fewest_cycles", label="tune")
_COUNT = Stage("dse.evaluators.microcontroller.evaluation:count")
_BUILD_SCRIPT = Stage("dse.evaluators.microcontroller.build_script:build_script", reuse="never", in_driver=True)
_REGISTERS = 10  # from which `pixels` follows, for a study that sets `neurons` alone


class CountedStages(DesignStages[CrossToolchain]):
    @cached_property
    def recipe(self) -> Recipe:
        recipe = recipe_of(self.outline, {"layout": "panels", **self.design}, _REGISTERS)
        return replace(recipe, tiling=replace(recipe.tiling, dsp=self.toolchain.is_thumb))

    @property
    def command(self) -> list[str]:
        """For the self-test, which needs the C library that a user's firmware has."""
        flags = [flag for flag in self.toolchain.flags(self._level) if flag != "-ffreestanding"]
        return [*self.toolchain.compiler.command, *flags]

    def counted(self) -> Call:
        return _COUNT(*self._kernel, self.expected, self.toolchain, self._level)

    def files(self, symbol: str, passes: Mapping[str, Sequence[str]] | None = None) -> dict[str, Call]:
        script = _BUILD_SCRIPT(*self._kernel, symbol, self.toolchain, self._level)
        return {**super().files(symbol, passes), f"{symbol}_build.sh": script}

    @property
    def _level(self) -> str:
        return self.design.get("level", "O2")

    def _tune(self, layer: Geometry) -> Any:
        race = CountedRace.of(layer, self.toolchain)
        first, *others = race.tiles()
        has_one_path = layer.integer or self.toolchain.has_floats
        return _TUNE(race, self.toolchain) if others and has_one_path else list(astuple(first))
