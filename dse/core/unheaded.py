"""Tables of numbers that have no header."""

from collections.abc import Sequence
from itertools import islice
from pathlib import Path
from typing import Any

from dse.core.tables import HEADER_WITHIN, Sheet, clean, is_number, readings, sheet_from


def read_unheaded(file: Path) -> Sheet | None:
    """Two or more columns, which are named 1, 2 and so on. None if the file has a header, or is no such table."""
    for delimiter, read in readings(file, more_delimiters=" "):  # NumPy writes spaces
        top = [_filled(row) for row in islice(read(), HEADER_WITHIN)]
        numeric = [index for index, row in enumerate(top) if len(row) >= 2 and all(map(is_number, row.values()))]
        if not numeric:
            continue
        places = {place for index in numeric for place in top[index]}
        first = numeric[0]
        # A row of data with a faulty cell must not pass for a title.
        while first > 0 and top[first - 1].keys() <= places and any(map(is_number, top[first - 1].values())):
            first -= 1
        above: dict[int, Any] = next(filter(None, reversed(top[:first])), {})
        if above.keys() == places and delimiter != " ":  # with spaces, any title has several cells
            return None
        names = [str(place) if place in places else "" for place in range(1, max(places) + 1)]
        return sheet_from(file, names, islice(enumerate(read(), 1), first, None), delimiter)
    return None


def _filled(row: Sequence[Any]) -> dict[int, Any]:
    """The cells that are not empty, by their place from 1."""
    return {place: cell for place, cell in enumerate(map(clean, row), 1) if cell != ""}
