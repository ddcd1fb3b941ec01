"""What a design means: each component's network and timing."""

from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

from dse.core.errors import InputError, suggest
from dse.core.parameters import Design, parse_parameter, with_direction
from dse.core.schema import Schema, parse
from dse.evaluators.closed_loop.scenario import COMPONENTS, Timing
from dse.evaluators.driving.settings import DrivingSettings
from dse.evaluators.perception.architecture import Architecture, Reshaping
from dse.evaluators.perception.own_networks import OwnNetwork, open_own

_DEFAULT_SIZES = {"width": ["a", "b", "c", "d", "e"], "distance": ["a", "b", "c"], "heading": ["a", "b", "c"]}
_OPTIONAL: dict[str, tuple[type[Schema], str]] = {
    f"{component}_{key}": (table, key)
    for component in COMPONENTS
    for table in (Timing, Reshaping)
    for key in table.model_fields
}


class Candidates:
    def __init__(self, settings: DrivingSettings, specs: Mapping[str, Any], folder: Path) -> None:
        """Checks every parameter that the study gives."""
        self._settings = settings
        self._folder = folder
        self.of_size = cache(self._of_size)
        sizes = dict(_DEFAULT_SIZES)
        for name, spec in specs.items():
            parameter = parse_parameter(name, spec)
            where = f"parameters.{name}"
            if name in _OPTIONAL:
                for value in parameter.values or (parameter.from_unit(0), parameter.inner_value(), parameter.high):
                    parse(_OPTIONAL[name][0], {_OPTIONAL[name][1]: value}, where)
            elif name not in COMPONENTS:
                raise InputError(f"{where}: unknown parameter; {suggest(name, [*COMPONENTS, *_OPTIONAL])}")
            elif parameter.when or not parameter.values:
                raise InputError(f"{where}: should be a list of sizes, with no condition")
            else:
                for size in parameter.values:
                    if size not in settings.sizes:
                        advice = suggest(str(size), settings.sizes)
                        raise InputError(f"{where}: settings.sizes has no size {size!r}; {advice}")
                sizes[name] = [str(size) for size in parameter.values]
        self.sizes = {component: sorted(names, key=self.size_kb) for component, names in sizes.items()}
        """Each component's sizes, smallest first."""

        self.reshaped = any(table is Reshaping and name in specs for name, (table, _) in _OPTIONAL.items())

    def network(self, component: str, design: Design) -> Architecture | OwnNetwork:
        """Parameters such as `width_filters` reshape the chosen size, unless that is a file."""
        base = self.of_size(design[component])
        changes = _own(Reshaping, component, design)
        return Reshaping(**changes).apply(base) if changes and isinstance(base, Architecture) else base

    def timing(self, component: str, design: Design) -> Timing:
        """Parameters such as `width_delay_ms` take the place of the settings."""
        return Timing(**dict(getattr(self._settings.timing, component)) | _own(Timing, component, design))

    def size_kb(self, size: Any) -> float:
        try:
            return self._kb(self.of_size(size))
        except InputError as error:
            raise InputError(f"settings.sizes.{size}: {error}") from None

    def known(self, design: Design) -> dict[str, float]:
        try:
            return {"memory_kb": round(sum(self._kb(self.network(c, design)) for c in COMPONENTS), 6)}
        except InputError as error:  # an impossible shape fails its own trial, not the study
            raise ValueError(str(error)) from None

    def _kb(self, network: Architecture | OwnNetwork) -> float:
        return network.memory_kb if isinstance(network, OwnNetwork) else network.memory_kb(self._settings.lidar.beams)

    def _of_size(self, name: Any) -> Architecture | OwnNetwork:
        size = self._settings.sizes[name]
        file = size.network or size.onnx
        if file is None:
            return Architecture(conv=size.conv, hidden=size.hidden)
        return open_own(self._folder, file, size.input_shape, self._settings.lidar.beams, is_onnx=bool(size.onnx))


def directed(name: str, spec: Any) -> Any:
    """A study's entry for a parameter, in which a shorter delay or period is the upgrade."""
    is_timing = name in _OPTIONAL and _OPTIONAL[name][0] is Timing
    return with_direction(name, spec, "lower" if is_timing else None)


def _own(table: type[Schema], component: str, design: Design) -> dict[str, Any]:
    return {key: design[f"{component}_{key}"] for key in table.model_fields if f"{component}_{key}" in design}
