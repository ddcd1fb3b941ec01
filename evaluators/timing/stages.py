"""The stages that take a network to a verified, timed kernel on one target."""

from dataclasses import astuple, dataclass
from functools import cached_property
from typing import Any

from dse.core.stages import Call, Stage
from dse.evaluators.codegen.choices import Arithmetic
from dse.evaluators.codegen.tiles import Geometry
from dse.evaluators.timing.counting import can_simulate
from dse.evaluators.timing.design_stages import DesignStages
from dse.evaluators.timing.designs import Recipe, recipe_of
from dse.evaluators.timing.measurement import Sampling, summarise
from dse.evaluators.timing.target import Toolchain
from dse.evaluators.timing.tuning import Race
from dse.native.toolchain import Compiler

RANDOM_NETWORK = Stage("dse.evaluators.timing.sources:random_network")
SIMULATED_WORK = 4_000_000  # multiply-adds; Valgrind would take minutes over a convolutional network with more
_RACE_SOURCES = Stage("dse.evaluators.timing.tuning:race_sources")
_TUNE = Stage("dse.evaluators.timing.tuning:fastest_tile", alone=True, label="tune")
_GENERATE = Stage("dse.evaluators.timing.verification:generate")
_CHECK = Stage("dse.evaluators.timing.verification:check_bits", pinned=True)
_BUILD = Stage("dse.native.toolchain:build", pinned=True)
_VERIFY = Stage("dse.evaluators.timing.verification:verify", pinned=True)
_TIME = Stage("dse.evaluators.timing.measurement:time_kernel", alone=True)
_SUMMARISE = Stage(summarise, reuse="never", in_driver=True)


@dataclass(frozen=True)
class KernelStages(DesignStages[Toolchain]):
    needs_misses: bool = False
    """Whether cache misses are simulated however large the network is."""

    @cached_property
    def recipe(self) -> Recipe:
        return recipe_of(self.outline, self.design, self._registers)

    @property
    def compiler(self) -> Compiler:
        return self.toolchain.compilers.get(self.design.get("compiler", ""), self.toolchain.host)

    @property
    def flags(self) -> list[str]:
        return self.compiler.flags(self.design.get("level", "O2"), self._lanes)

    @property
    def command(self) -> list[str]:
        return [*self.compiler.command, *self.flags]

    @cached_property
    def generated(self) -> Call:
        return _GENERATE(*self._kernel)

    @cached_property
    def program(self) -> Call:
        return self._build(self.generated["sources"], self.compiler, self.flags)

    def checked(self) -> Call:
        """The bits alone."""
        return _CHECK(self.program, *self._kernel, self.expected, self.toolchain.machine)

    def verified(self) -> Call:
        machine = self.toolchain.machine
        host = self.toolchain.host
        simulate = self.needs_misses or self.outline.is_dense or self.outline.work <= SIMULATED_WORK
        needed = simulate and self._lanes == 16 and can_simulate(machine) and not self.toolchain.counts_events
        stand_in = self._build(self.generated["sources"], host, host.flags("O1", 1)) if needed else None
        return _VERIFY(self.program, stand_in, simulate, *self._kernel, self.expected, machine)

    def timed(self, sampling: Sampling, seed: int, cold: bool = True) -> Call:
        """Only after `verified` or, for warm samples alone, `checked`."""
        counts: Any = self.verified() if cold else {}
        job = self.program, *self._kernel, self.expected["inputs"], self.toolchain.machine
        cold_runs = sampling.runs if cold else 0
        return _SUMMARISE(_TIME(*job, cold_runs, sampling.max_s, seed), sampling.probability, counts)

    @property
    def _lanes(self) -> int:
        return self.design.get("lanes", 1)

    @property
    def _registers(self) -> int:
        return 32 if self._lanes == 16 else self.toolchain.host.registers

    def _tune(self, layer: Geometry) -> Any:
        """In single precision and with the first compiler, so that all designs of one width share it."""
        host = self.toolchain.host
        sums = self.recipe.arithmetic.sums if layer.dense and not layer.integer else 1
        lanes = layer.lanes_for(self._lanes, self.recipe.tiling.layout)
        race = Race(layer, lanes, self._registers, Arithmetic("fp32", host.fma, sums))
        first, *others = race.tiles()
        if not others:
            return list(astuple(first))
        program = self._build(_RACE_SOURCES(race), host, host.flags("O2", self._lanes), tally=False)
        return _TUNE(program, race, self.toolchain.machine)

    def _build(self, sources: Call, compiler: Compiler, flags: list[str], tally: bool = True) -> Call:
        return _BUILD(sources, compiler, flags, self.toolchain.host, self.toolchain.harness, tally)
