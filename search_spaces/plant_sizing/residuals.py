"""An estimator's recorded errors, each its estimate minus the truth."""

from itertools import islice
from pathlib import Path

import numpy as np

from dse.core.arrays import Floats
from dse.core.errors import InputError
from dse.core.tables import HEADER_WITHIN, Sheet, clean, is_number, read_table, readings, sheet_from

_MOST_RESIDUALS = 1_000_000


def read_residuals(folder: Path, reference: str) -> Floats:
    """From "FILE", whose column is called residual, or "FILE:COLUMN" with a column's name or its number from 1."""
    name, colon, column = reference.rpartition(":")
    if not colon or (folder / reference).is_file():
        name, column = reference, "residual"
    file = folder / name
    sheet = _by_position(file, int(column)) if column.isdecimal() else read_table(file, [column])
    if not 2 <= len(sheet.rows) <= _MOST_RESIDUALS:
        raise InputError(f"{file.name} has {len(sheet.rows):,} residual(s), but needs 2 to {_MOST_RESIDUALS:,}")
    return np.array(sheet.filled(sheet.columns[int(column) - 1] if column.isdecimal() else column))


def _by_position(file: Path, column: int) -> Sheet:
    """The table starts at the first row that has a number there."""
    found = []
    for delimiter, read in readings(file):
        for index, row in enumerate(islice(read(), HEADER_WITHIN)):
            if 0 < column <= len(row) and is_number(clean(row[column - 1])):
                found.append((delimiter, read, index, len(row)))
                break
    if not found:
        raise InputError(f"{file.name} has no numbers in column {column}")
    # A comma may be a decimal mark, so it separates the columns only if nothing else does.
    delimiter, read, index, width = max(found, key=lambda way: (way[3] > 1, way[0] != ","))
    names = [str(place) for place in range(1, width + 1)]
    return sheet_from(file, names, islice(enumerate(read(), 1), index, None), delimiter)
