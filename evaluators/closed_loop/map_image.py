"""What each cell of an occupancy image is."""

from enum import IntEnum
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from dse.core.errors import InputError
from dse.evaluators.closed_loop.map_files import MapSpec

Cells = NDArray[np.uint8]

_MAX_CELLS = 80_000_000
_UNKNOWN_GREY = 205  # what map_saver writes for a cell that was never seen


class Cell(IntEnum):
    OUTSIDE = 0
    FREE = 1
    OCCUPIED = 2
    UNKNOWN = 3
    TRANSPARENT = 4


def read_cells(spec: MapSpec, file: Path) -> Cells:
    """[row from the bottom, column], by map_server's rules, but for two that turn unknown cells into free ones.

    ROS 2 saves a `free_thresh` of 0.25, by which its own grey for unknown is free. And in trinary mode it averages
    opacity with the colours, which brightens that grey in any image that has an alpha channel.
    """
    shade, opacity = _read_pixels(file)
    if spec.mode == "raw":
        occupancy = np.round(shade) / 100
        unknown = occupancy > 1
        free = occupancy <= spec.free_thresh
    else:
        brightness = 255 - shade if spec.negate else shade
        occupancy = 1 - brightness / 255
        unknown = brightness == _UNKNOWN_GREY
        free = occupancy < spec.free_thresh
    cells = np.full(shade.shape, Cell.UNKNOWN, np.uint8)
    cells[(occupancy > spec.occupied_thresh) & ~unknown] = Cell.OCCUPIED
    cells[free & ~unknown] = Cell.FREE
    if opacity is not None and spec.mode != "raw":
        # An image editor's soft brush leaves cells nearly opaque, which only scale mode gives a meaning.
        cells[opacity < (255 if spec.mode == "scale" else 128)] = Cell.TRANSPARENT
    return cells[::-1]


def _read_pixels(file: Path) -> tuple[NDArray[np.float32], Cells | None]:
    """The mean of the colours, and the opacity if there is one, each from 0 to 255."""
    try:
        with Image.open(file) as image:
            if image.width * image.height > _MAX_CELLS:
                raise InputError(f"{file.name} has more than the limit of {_MAX_CELLS:,} cells")
            if image.mode.startswith("I"):  # 16 bits
                return (np.asarray(image) // 257).astype(np.float32), None
            if image.mode == "L" and not image.has_transparency_data:
                return np.asarray(image, np.float32), None
            pixels = np.asarray(image.convert("RGBA"))
    except (OSError, Image.DecompressionBombError) as error:
        raise InputError(f"{file.name} is not a readable image: {error}") from None
    return pixels[..., :3].mean(axis=2, dtype=np.float32), pixels[..., 3]
