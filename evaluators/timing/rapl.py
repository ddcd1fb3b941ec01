"""Processor energy from Linux's powercap counters, which as a rule only root may read."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

POWERCAP = Path("/sys/class/powercap")

T = TypeVar("T")


def packages() -> list[Path]:
    """The readable zones that are whole packages. Their subzones and psys would count the same energy again."""
    zones = sorted(POWERCAP.glob("intel-rapl:*"))
    return [z for z in zones if os.access(z / "energy_uj", os.R_OK) and (z / "name").read_text().startswith("package")]


def joules_during(work: Callable[[], T]) -> tuple[float, T]:
    """Everything that the packages draw, idle cores included. A counter may wrap once."""
    before = {zone: _read(zone, "energy_uj") for zone in packages()}
    result = work()
    used = ((_read(zone, "energy_uj") - start) % _read(zone, "max_energy_range_uj") for zone, start in before.items())
    return sum(used) / 1e6, result


def _read(zone: Path, name: str) -> int:
    return int((zone / name).read_text())
