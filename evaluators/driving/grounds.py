"""A study's scenarios with their tracks, and the tracks that its networks learn."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from dse.core.errors import InputError
from dse.core.imported import Imported
from dse.core.stages import Call, Stage
from dse.evaluators.closed_loop.map_files import read_map_spec
from dse.evaluators.closed_loop.scenario import Corridor, Scenario
from dse.evaluators.closed_loop.waypoints import find_centre_line, read_centre_line, read_race_line
from dse.evaluators.driving.settings import Drive

_CORRIDOR = Stage("dse.evaluators.closed_loop.track:corridor_track")
_CIRCUIT = Stage("dse.evaluators.closed_loop.circuit:generate_circuit")
_MAP = Stage("dse.evaluators.closed_loop.occupancy:map_track")
_WITH_RACE_LINE = Stage("dse.evaluators.closed_loop.speeds:with_race_line")


@dataclass(frozen=True)
class Ground:
    drive: Drive
    bare_track: Call
    track: Call
    """With the speeds of its race line, if it has one."""

    @property
    def scenario(self) -> Scenario:
        return self.drive.scenario

    @property
    def identity(self) -> list[Any]:
        race_line = self.track.args[1:2] if self.drive.race_line else ()
        return [*self.bare_track.args, *race_line]

    @property
    def place(self) -> Any:
        """Equal for the same track."""
        drive = self.drive
        return drive.circuit, drive.map, drive.centre_line, drive.race_line


def open_ground(drive: Drive, folder: Path) -> Ground:
    bare = _track(drive, folder)
    if drive.laps and drive.on_corridor:
        raise InputError("settings.laps: laps and their times need a closed track; give a circuit or a map")
    if not drive.race_line:
        return Ground(drive, bare, bare)
    file = folder / drive.race_line
    line = read_race_line(file)
    if "speed_m_s" not in drive.controller.model_fields_set:
        drive = drive.with_controller(speed_m_s=float(line[:, 2].max()))
    return Ground(drive, bare, _WITH_RACE_LINE(bare, line, file.name))


def fitted(grounds: Sequence[Ground]) -> tuple[list[Ground], dict[str, Imported]]:
    """With the settings chosen that the study leaves open, and an account of each track."""
    if all(ground.drive.on_corridor for ground in grounds):  # a study of a corridor opens without Numba
        return list(grounds), {}
    from dse.evaluators.driving.fitted_tracks import fit_drives

    drives, accounts = fit_drives([ground.drive for ground in grounds], [ground.track for ground in grounds])
    return [Ground(drive, each.bare_track, each.track) for drive, each in zip(drives, grounds, strict=True)], accounts


def varied(ground: Ground, drive: Drive, folder: Path) -> Ground:
    """A corridor's variation has another shape."""
    return open_ground(drive, folder) if drive.on_corridor else Ground(drive, ground.bare_track, ground.track)


def _track(drive: Drive, folder: Path) -> Call:
    if drive.map:
        spec, image = read_map_spec(folder / drive.map)
        line = folder / drive.centre_line if drive.centre_line else find_centre_line(folder / drive.map)
        return _MAP(spec, image, *read_centre_line(line))
    return _CIRCUIT(drive.circuit) if drive.circuit else _CORRIDOR(drive.corridor or Corridor())
