"""Turn an occupancy image into walls."""

from pathlib import Path
from typing import Any

import numpy as np
import shapely
from contourpy import contour_generator
from scipy import ndimage
from scipy.spatial import KDTree

from dse.core.arrays import Floats, Mask
from dse.core.errors import InputError
from dse.evaluators.closed_loop.map_files import MapSpec
from dse.evaluators.closed_loop.map_image import Cell, Cells, read_cells
from dse.evaluators.closed_loop.survey import resample, survey
from dse.evaluators.closed_loop.track import outline_walls

_STRAIGHTEN_CELLS = 0.75  # a wall may leave the image's staircase by this much
_SPECK_M = 0.15  # the most across
_DRIVEN_WITHIN_M = 0.5  # of the line: a car has been there, so a speck is no real obstacle
_MISPLACED_SHARE = 0.1  # with more of the line off the track, the fault is not a local one
_FURTHEST_WALL_M = 10.0  # the networks see no further
_IN_THE_WAY = {
    Cell.OUTSIDE: "leaves the image",
    Cell.FREE: "lies in a part that a wall cuts off from the rest",
    Cell.OCCUPIED: "crosses a wall or an obstacle",
    Cell.UNKNOWN: "crosses unknown (grey) cells, which count as walls",
    Cell.TRANSPARENT: "crosses transparent cells, which count as walls",
}


def map_track(spec: MapSpec, image: Path, points: Floats, closed: bool) -> dict[str, Any]:
    """The walls are the outline of the free region that holds the centre line. Unknown cells count as walls."""
    cells = np.pad(read_cells(spec, image), 1, constant_values=Cell.OUTSIDE)
    cell = spec.resolution * np.exp(1j * spec.origin[2])  # a step of one column
    corner = complex(*spec.origin[:2]) - (1 + 1j) * cell  # of the padded grid

    def on_map(places: Floats) -> Floats:
        """From [place, (column, row)], in which whole numbers are the cells' middles."""
        world = corner + (places @ [1, 1j] + 0.5 + 0.5j) * cell
        return np.column_stack([world.real, world.imag])

    line = resample(points, closed)
    on_grid = (line @ [1, 1j] - corner) / cell - (0.5 + 0.5j)
    line_cells = np.column_stack([on_grid.real, on_grid.imag])
    specks = _clear_specks(cells, line_cells, spec.resolution)
    region = _region_round(cells, line_cells, line, image.name)

    box = ndimage.find_objects(region.view(np.uint8))[0]
    free = np.pad(region[box], 1)
    low = np.array([box[1].start - 1, box[0].start - 1])
    # contourpy keeps the higher values on the left of each line, which is where the free side belongs.
    outlines = contour_generator(z=free.astype(float)).lines(0.5)
    rings = [shapely.simplify(shapely.LinearRing(outline), _STRAIGHTEN_CELLS) for outline in outlines]
    walls = np.concatenate([outline_walls(on_map(np.array(ring.coords)[:-1] + low)) for ring in rings])
    origin = [*on_map(low[None] - 0.5)[0].tolist(), spec.origin[2]]
    grid = {"free": np.packbits(free, axis=1), "cell_m": spec.resolution, "origin": origin}
    centre = survey(walls, line)
    _require_walls(centre, image.name)
    return {"walls": walls, "centre": centre, "grid": grid, "specks": on_map(specks)}


def _clear_specks(cells: Cells, line_cells: Floats, cell_m: float) -> Floats:
    """Frees the small islands that mapping leaves behind, and gives their places as [speck, (column, row)].

    An occupied one away from the line stays, since it may be a cone or a table's leg.
    """
    islands = ndimage.label(cells != Cell.FREE, np.ones((3, 3)))[0]
    most_cells = max(round(_SPECK_M / cell_m), 1)
    line = KDTree(line_cells)
    specks = []
    for number, (rows, columns) in enumerate(ndimage.find_objects(islands), 1):
        if max(rows.stop - rows.start, columns.stop - columns.start) > most_cells:
            continue
        patch = cells[rows, columns]
        island = islands[rows, columns] == number
        middle = ((columns.start + columns.stop - 1) / 2, (rows.start + rows.stop - 1) / 2)
        if Cell.OCCUPIED not in patch[island] or line.query(middle)[0] * cell_m <= _DRIVEN_WITHIN_M:
            patch[island] = Cell.FREE
            specks.append(middle)
    return np.reshape(specks, (-1, 2))


def _require_walls(centre: Floats, image_name: str) -> None:
    """The car steers for the middle between two walls, which is nowhere near the line if one is missing."""
    for side, distances_m in (("right", centre[:, 2]), ("left", centre[:, 3])):
        if distances_m.max() > _FURTHEST_WALL_M:
            x, y = centre[distances_m.argmax(), :2]
            raise InputError(
                f"{image_name} has no wall within {_FURTHEST_WALL_M:g} m to the {side} of the centre line at "
                f"x = {x:.2f}, y = {y:.2f}; draw the track's edge there"
            )


def _region_round(cells: Cells, line_cells: Floats, line: Floats, image_name: str) -> Mask:
    """The free cells that are connected with the line, all of which must lie among them."""
    columns, rows = np.round(line_cells).clip(0, np.array(cells.shape[::-1]) - 1).astype(int).T
    regions = ndimage.label(cells == Cell.FREE)[0]
    along = regions[rows, columns]
    off = (along == 0) | (along != np.bincount(along).argmax())
    if off.any():
        first = off.argmax()
        x, y = line[first]
        kind = Cell(cells[rows[first], columns[first]])
        advice = "paint the track white there, or move the line"
        if off.mean() > _MISPLACED_SHARE:
            advice = f"{off.mean():.0%} of it is off, so check the map's origin, resolution, negate and free_thresh"
        raise InputError(
            f"the centre line is off the free space of {image_name} at x = {x:.2f}, y = {y:.2f}, where it "
            f"{_IN_THE_WAY[kind]}; {advice}"
        )
    region: Mask = regions == along[0]
    return region
