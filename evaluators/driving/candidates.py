"""What a design means: its networks, what each gives, and their timing."""

from collections.abc import Collection, Mapping, Sequence
from functools import cache, partial
from pathlib import Path
from typing import Any, TypeAlias

from dse.core.errors import InputError, suggest
from dse.core.parameters import Design, parse_parameter, with_direction
from dse.core.schema import Schema, parse
from dse.evaluators.closed_loop.scenario import COMMANDS, COMPONENTS, Timing
from dse.evaluators.driving.settings import DrivingSettings
from dse.evaluators.perception.architecture import Architecture, Reshaping
from dse.evaluators.perception.own_networks import OwnNetwork, open_own
from dse.study.own_function import OwnFunction
from dse.study.user_code import load_own_function, recording_users_code

Candidate: TypeAlias = Architecture | OwnFunction | OwnNetwork
"""An `OwnFunction` makes a torch module."""

POLICY = "policy"
_DEFAULT_SIZES = ["a", "b", "c"]
_WIDTHS_SIZES = ["a", "b", "c", "d", "e"]


def outputs_by_network(
    settings: DrivingSettings, specs: Mapping[str, Any], read: Sequence[str]
) -> dict[str, tuple[str, ...]]:
    """`read` is the estimates that the controller takes. Each gets a network of its own unless one gives it."""
    listed: dict[str, tuple[str, ...]] = dict(settings.networks)
    if not listed and POLICY in specs:
        listed = {POLICY: COMMANDS}
    given = {output for outputs in listed.values() for output in outputs}
    if given & set(COMMANDS):
        return listed
    missing = [name for name in COMPONENTS if name not in given and (name in read or name in specs)]
    if clashes := listed.keys() & set(missing):
        raise InputError(f"settings.networks: {min(clashes)} does not give that estimate; choose another name for it")
    if not listed and not missing:
        raise InputError(
            "settings.controller.function takes no estimate, so there is no network to size. Give it an argument "
            "width, distance or heading, or search a `policy` that imitates it"
        )
    return {name: (name,) for name in missing} | listed


class Candidates:
    def __init__(
        self,
        settings: DrivingSettings,
        specs: Mapping[str, Any],
        folder: Path,
        outputs: Mapping[str, tuple[str, ...]],
        others: Collection[str],
    ) -> None:
        """Checks every parameter that the study gives, but for the `others`."""
        self._settings = settings
        self._folder = folder
        self.outputs = outputs
        self.of_size = cache(self._of_size)
        self._module_kb = cache(self._weigh_module)
        self._optional: dict[str, tuple[type[Schema], str]] = {
            f"{network}_{key}": (table, key)
            for network in outputs
            for table in (Timing, Reshaping)
            for key in table.model_fields
        }
        for name in settings.timing.keys() - outputs.keys():
            raise InputError(f"settings.timing: no network is called {name!r}; {suggest(name, outputs)}")
        sizes = {network: _WIDTHS_SIZES if network == "width" else _DEFAULT_SIZES for network in outputs}
        for name, spec in specs.items():
            if name in outputs:
                sizes[name] = self._listed_sizes(name, spec)
            elif name in self._optional:
                self._check_values(name, spec)
            elif name not in others:
                advice = suggest(name, [*outputs, *self._optional, *others])
                raise InputError(f"parameters.{name}: unknown parameter; {advice}. settings.networks adds a network")
        self.sizes = {
            network: sorted(names, key=partial(self.size_kb, network=network)) for network, names in sizes.items()
        }
        """Each network's sizes, smallest first."""

        self.reshaped = any(table is Reshaping and name in specs for name, (table, _) in self._optional.items())

    @property
    def is_policy(self) -> bool:
        return any("steering" in outputs for outputs in self.outputs.values())

    @property
    def is_the_papers(self) -> bool:
        """Whether each of the three estimates has a network of its own."""
        return self.outputs == {name: (name,) for name in COMPONENTS}

    def sized(self, network: str, size: Any) -> Candidate:
        return self.of_size(size, len(self.outputs[network]))

    def network(self, network: str, design: Design) -> Candidate:
        """Parameters such as `width_filters` reshape the chosen size, unless that is the user's own."""
        base = self.sized(network, design[network])
        changes = _own(Reshaping, network, design)
        return Reshaping(**changes).apply(base) if changes and isinstance(base, Architecture) else base

    def timing(self, network: str, design: Design) -> Timing:
        """Parameters such as `width_delay_ms` take the place of the settings."""
        return Timing(**dict(self._settings.timing.get(network, Timing())) | _own(Timing, network, design))

    def directed(self, name: str, spec: Any) -> Any:
        """A study's entry for a parameter, in which a shorter delay or period is the upgrade."""
        is_timing = name in self._optional and self._optional[name][0] is Timing
        return with_direction(name, spec, "lower" if is_timing else None)

    def size_kb(self, size: Any, network: str) -> float:
        try:
            return self._kb(self.sized(network, size), network)
        except InputError as error:
            where = f"settings.sizes.{size}"
            raise error if str(error).startswith(where) else InputError(f"{where}: {error}") from None

    def known(self, design: Design) -> dict[str, float]:
        try:
            return {"memory_kb": round(sum(self._kb(self.network(each, design), each) for each in self.outputs), 6)}
        except InputError as error:  # an impossible shape fails its own trial, not the study
            raise ValueError(str(error)) from None

    def _listed_sizes(self, name: str, spec: Any) -> list[str]:
        parameter = parse_parameter(name, spec)
        if parameter.when or not parameter.values:
            raise InputError(f"parameters.{name}: should be a list of sizes, with no condition")
        for size in parameter.values:
            if size not in self._settings.sizes:
                advice = suggest(str(size), self._settings.sizes)
                raise InputError(f"parameters.{name}: settings.sizes has no size {size!r}; {advice}")
        return [str(size) for size in parameter.values]

    def _check_values(self, name: str, spec: Any) -> None:
        parameter = parse_parameter(name, spec)
        table, key = self._optional[name]
        for value in parameter.values or (parameter.from_unit(0), parameter.inner_value(), parameter.high):
            parse(table, {key: value}, f"parameters.{name}")

    def _kb(self, candidate: Candidate, network: str) -> float:
        outputs = len(self.outputs[network])
        if isinstance(candidate, OwnNetwork):
            return candidate.memory_kb
        if isinstance(candidate, OwnFunction):
            return self._module_kb(candidate, outputs)
        return candidate.memory_kb(self._settings.lidar.beams, outputs)

    def _weigh_module(self, function: OwnFunction, outputs: int) -> float:
        from dse.evaluators.perception.own_modules import module_memory_kb

        with recording_users_code(self._folder):
            return module_memory_kb(function, self._settings.lidar.beams, outputs)

    def _of_size(self, name: Any, outputs: int = 1) -> Candidate:
        size = self._settings.sizes[name]
        if size.is_file:
            return open_own(self._folder, size, outputs, self._settings.lidar.beams)
        if size.module:
            return load_own_function(self._folder, f"settings.sizes.{name}.module", size.module, ("beams", "outputs"))
        return Architecture(conv=size.conv, hidden=size.hidden)


def _own(table: type[Schema], network: str, design: Design) -> dict[str, Any]:
    return {key: design[f"{network}_{key}"] for key in table.model_fields if f"{network}_{key}" in design}
