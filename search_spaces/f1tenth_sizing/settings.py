"""The problem's settings and parameters, checked against each other."""

from collections.abc import Mapping
from typing import Any

from pydantic import Field, field_validator

from dse.errors import InputError, suggest
from dse.evaluators.closed_loop.scenario import COMPONENTS, Scenario, Timing
from dse.evaluators.perception.architecture import SIZES, Architecture, Training
from dse.parameters import Design, parse_parameter
from dse.schema import Table, parse

DEFAULT_SIZES = {"width": ["a", "b", "c", "d", "e"], "distance": ["a", "b", "c"], "heading": ["a", "b", "c"]}
TIMING_PARAMETERS = {f"{component}_{key}": key for component in COMPONENTS for key in Timing.model_fields}


class Timings(Table):
    width: Timing = Timing()
    distance: Timing = Timing()
    heading: Timing = Timing()


class Settings(Scenario):
    sizes: dict[str, Architecture] = Field(default_factory=lambda: dict(SIZES))
    training: Training = Training()
    timing: Timings = Timings()

    @field_validator("sizes")
    @classmethod
    def _add_built_in_sizes(cls, sizes: dict[str, Architecture]) -> dict[str, Architecture]:
        return {**SIZES, **sizes}

    @property
    def scenario(self) -> Scenario:
        """Only what the closed loop reads, so that other settings stay out of its cache key."""
        return Scenario(**{name: getattr(self, name) for name in Scenario.model_fields})

    def timing_of(self, component: str, design: Design) -> Timing:
        """A parameter such as `width_delay_ms` takes the place of the setting."""
        return Timing(
            **{key: design.get(f"{component}_{key}", value) for key, value in getattr(self.timing, component)}
        )

    def memory_kb(self, size: Any) -> float:
        try:
            return self.sizes[size].memory_kb(self.lidar.beams)
        except InputError as error:
            raise InputError(f"settings.sizes.{size}: {error}") from None


def candidate_sizes(settings: Settings, specs: Mapping[str, Any]) -> dict[str, list[str]]:
    """Each component's sizes, smallest first, after checking every parameter that the study gives."""
    sizes = dict(DEFAULT_SIZES)
    for name, spec in specs.items():
        parameter, where = parse_parameter(name, spec), f"parameters.{name}"
        if name in TIMING_PARAMETERS:
            for value in parameter.values or (parameter.low,):
                parse(Timing, {TIMING_PARAMETERS[name]: value}, where)
        elif name not in COMPONENTS:
            raise InputError(f"{where}: unknown parameter; {suggest(name, [*COMPONENTS, *TIMING_PARAMETERS])}")
        elif parameter.when or not parameter.values:
            raise InputError(f"{where}: should be a list of sizes, with no condition")
        else:
            for size in parameter.values:
                if size not in settings.sizes:
                    raise InputError(
                        f"{where}: settings.sizes has no size {size!r}; {suggest(str(size), settings.sizes)}"
                    )
            sizes[name] = [str(size) for size in parameter.values]
    return {component: sorted(names, key=settings.memory_kb) for component, names in sizes.items()}
