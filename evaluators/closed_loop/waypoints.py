"""A user's waypoints: a centre line, or a race line with speeds."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np

from dse.core.arrays import Floats, Mask
from dse.core.errors import InputError
from dse.core.tables import Sheet, has_header, read_table, read_text
from dse.core.unheaded import read_unheaded

_MAX_LENGTH_M = 20_000
_SAME_PLACE_M = 1e-6
_POSITION_NAMES = (("x_m", "y_m"), ("x", "y"), ("x_ref_m", "y_ref_m"))
_SPEED_NAMES = ("vx_mps", "v_mps", "speed_m_s", "speed_mps", "speed", "velocity", "vx", "v")
_TUM_COLUMNS = ["s_m", "x_m", "y_m", "psi_rad", "kappa_radpm", "vx_mps", "ax_mps2"]
_WIDEST_HALF_WIDTH_M = 2.0  # of a track for 1:10 cars
_FORZA_FILE = "global_waypoints.json"


def find_centre_line(map_file: Path) -> Path:
    """Beside the map, as f1tenth_racetracks or ForzaETH's race stack keeps it."""
    usual = map_file.with_name(f"{map_file.stem.removesuffix('_map')}_centerline.csv")
    for file in (usual, map_file.with_name(_FORZA_FILE)):
        if file.is_file():
            return file
    raise InputError(f"{usual} does not exist; name the centre line's file in settings.centre_line")


def read_centre_line(file: Path) -> tuple[Floats, bool]:
    """Distinct points [point, (x, y)], and whether they form a loop."""
    points = _positions(_read_sheet(file, "centerline_waypoints"))
    points = points[_distinct(points, file)]
    return points, is_loop(points)


def read_race_line(file: Path) -> Floats:
    """[point, (x, y, speed)] in driving order. The points are distinct, so a loop does not repeat its first."""
    sheet = _read_sheet(file, "global_traj_wpnts_iqp")
    points = _positions(sheet)
    kept = _distinct(points, file)
    name = next(filter(sheet.has, _SPEED_NAMES), None) or _unnamed_speed(sheet, points)
    speeds = sheet.filled(name)
    for row, speed in enumerate(speeds):
        if speed <= 0:
            raise sheet.error(row, name, f"the speed is {speed:g}, so a car would get no further; it should be above 0")
    return np.column_stack([points, speeds])[kept]


def is_loop(points: Floats) -> bool:
    """Whether the ends of [point, (x, y, ...)] are no further apart than three usual steps."""
    steps = _steps(points)
    gap = _steps(points[[-1, 0]])[0]
    return bool(len(points) >= 3 and gap <= min(3 * np.median(steps), steps.sum() / 2))


def _steps(points: Floats) -> Floats:
    return np.linalg.norm(np.diff(points[:, :2], axis=0), axis=1)


def _distinct(points: Floats, file: Path) -> Mask:
    steps = _steps(points)
    if not _SAME_PLACE_M < steps.sum() <= _MAX_LENGTH_M:
        raise InputError(
            f"{file.name}: the line is {steps.sum():.0f} m long; it needs over 0 and at most {_MAX_LENGTH_M:,}"
        )
    kept = np.append(True, steps > _SAME_PLACE_M)
    last = np.flatnonzero(kept)[-1]
    if kept.sum() > 3 and _steps(points[[0, last]])[0] <= _SAME_PLACE_M:
        kept[last] = False
    return kept


def _read_sheet(file: Path, forza_key: str) -> Sheet:
    if file.suffix.lower() == ".json":
        return _read_forza(file, forza_key)
    for names in _POSITION_NAMES:
        if has_header(file, names):
            return read_table(file, names)
    sheet = read_unheaded(file)
    if sheet is None:
        return read_table(file, _POSITION_NAMES[0])  # for its account of what is wrong
    if len(sheet.columns) == len(_TUM_COLUMNS) and _starts_with_distance(sheet):
        return replace(sheet, columns=_TUM_COLUMNS)
    return replace(sheet, columns=["x", "y", *sheet.columns[2:]])


def _starts_with_distance(sheet: Sheet) -> bool:
    distance, x, y = (sheet.filled(name) for name in sheet.columns[:3])
    return bool(np.allclose(np.diff(distance), _steps(np.column_stack([x, y])), rtol=0.1, atol=0.01))


def _read_forza(file: Path, key: str) -> Sheet:
    names = ["x_m", "y_m", "vx_mps"]
    try:
        rows = [[point[name] for name in names] for point in json.loads(read_text(file))[key]["wpnts"]]
    except (json.JSONDecodeError, RecursionError) as error:
        raise InputError(f"{file.name} is not valid JSON: {error}") from None
    except (KeyError, TypeError):
        raise InputError(f"{file.name}: {key}.wpnts should list points with {', '.join(names)}") from None
    return Sheet(file, names, list(range(1, len(rows) + 1)), [list(map(str, row)) for row in rows], ",")


def _positions(sheet: Sheet) -> Floats:
    names = next(names for names in _POSITION_NAMES if all(map(sheet.has, names)))
    return np.column_stack([sheet.filled(name) for name in names])


def _unnamed_speed(sheet: Sheet, points: Floats) -> str:
    """Without a header, the speed is the only column after x and y that is not the heading."""
    after_y = sheet.columns[sheet.columns.index("y") + 1 :] if "y" in sheet.columns else []
    others = [name for name in after_y if name.isdigit() and not _is_heading(sheet.filled(name), points)]
    advice = "add the header x,y,v, with a name for every other column"
    if not others:
        raise InputError(f"{sheet.file.name} has no speeds; a race line needs a column such as v, speed or vx_mps")
    if len(others) > 1:
        columns = " and ".join(others)
        raise InputError(f"{sheet.file.name}: columns {columns} may be widths; if one is the speed, {advice}")
    largest = max(sheet.filled(others[0]))
    if largest <= _WIDEST_HALF_WIDTH_M:
        raise InputError(
            f"{sheet.file.name}: column {others[0]} is at most {largest:g}, so it may be a half-width in metres or a "
            f"speed in m/s; if it is the speed, {advice}"
        )
    return others[0]


def _is_heading(angles: list[float], points: Floats) -> bool:
    """Whether the angles turn as the line does, from whichever axis they are counted."""
    dx, dy = np.diff(points, axis=0).T
    directions = np.arctan2(dy, dx)
    agreement = abs(np.exp(1j * (np.array(angles[1:]) - directions)).mean())
    straightness = abs(np.exp(1j * directions).mean())  # which is how well any constant would agree
    return bool(agreement > max(0.9, straightness + 0.01))
