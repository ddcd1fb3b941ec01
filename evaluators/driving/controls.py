"""The controller that a study names, and those of its settings that it searches."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeVar

from dse.core.errors import InputError, suggest
from dse.core.parameters import Design, parse_parameter
from dse.core.schema import parse
from dse.evaluators.closed_loop.scenario import (
    COMPONENTS,
    CONTROLLER_ARGUMENTS,
    SHIPPED_CONTROLLERS,
    Controller,
    Scenario,
)
from dse.evaluators.driving.settings import Drive
from dse.study.user_code import load_own_function

_SPEEDS = ("speed_m_s", "cornering_m_s2", "speed_scale")
_KEY = "settings.controller.function"

AnyScenario = TypeVar("AnyScenario", bound=Scenario)


def with_function(drive: Drive, folder: Path) -> Drive:
    """The user's own is loaded, and its arguments are checked."""
    controller = drive.controller
    function = controller.function
    is_shipped = function in SHIPPED_CONTROLLERS
    if isinstance(function, str) and not is_shipped and ".py" not in function:
        raise InputError(f"{_KEY}: {function!r} is no 'file.py:function'; {suggest(function, SHIPPED_CONTROLLERS)}")
    arguments: tuple[str, ...] = ()
    if not is_shipped:
        function = load_own_function(folder, _KEY, function, [*CONTROLLER_ARGUMENTS, *controller.parameters])
        arguments = function.arguments
        drive = drive.with_controller(function=function)
    if unread := controller.parameters.keys() - set(arguments):
        raise InputError(f"settings.controller.parameters: the controller has no argument {min(unread)!r}")
    return drive


def estimates_read(controller: Controller) -> list[str]:
    if controller.function == "pure_pursuit":  # known without importing Numba
        return list(COMPONENTS)
    from dse.evaluators.closed_loop.pilot import function_of

    return [name for name in COMPONENTS if name in function_of(controller).arguments]


class Controls:
    def __init__(self, controller: Controller, specs: Mapping[str, Any]) -> None:
        self._own_names = set(controller.parameters)
        self.offered = [*_SPEEDS, "lookahead_m", *controller.parameters]
        self.gentlest: dict[str, Any] = {}
        """For each searched setting: the lowest speed, or a middling value. The ideal car must manage with these."""

        for name in self.offered:
            if name not in specs:
                continue
            parameter = parse_parameter(name, specs[name])
            values = parameter.values or (parameter.from_unit(0), parameter.inner_value(), parameter.high)
            for value in values:
                changes = {"parameters": {name: value}} if name in self._own_names else {name: value}
                parse(Controller, changes, f"parameters.{name}")
            ordered: list[Any] = sorted(values)
            self.gentlest[name] = ordered[0 if name in _SPEEDS else len(ordered) // 2]

    def applied(self, scenario: AnyScenario, design: Design) -> AnyScenario:
        chosen: dict[str, Any] = {name: design[name] for name in self.gentlest if name in design}
        if not chosen:
            return scenario
        changes = {name: float(value) for name, value in chosen.items() if name not in self._own_names}
        own = {name: float(value) for name, value in chosen.items() if name in self._own_names}
        return scenario.with_controller(**changes, parameters=scenario.controller.parameters | own)
