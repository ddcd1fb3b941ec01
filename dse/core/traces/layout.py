"""Find the header, the delimiter and the first data of a table of times, which may have no header."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

from dse.core.errors import InputError
from dse.core.tables import (
    HEADER_WITHIN,
    Reading,
    Sheet,
    as_number,
    clean,
    data_rows,
    fold,
    is_number,
    is_workbook,
    open_text,
    readings,
)
from dse.core.traces.trace import distinct
from dse.core.traces.units import split_unit, unit_named

_Rows = dict[int, list[Any]]  # cells by row, counted from 0
_PANDAS_HEADER = ["", "0"]  # of a series without a name
_FAILED_SAMPLE = re.compile(
    r"nan|n/?a|null|none|-?inf(inity)?|#n/a|#[\w/]+[!?]|(about|approx\.?|ca\.?|[<>~]) ?[\d.,]+", re.IGNORECASE
)
_SPACES = " "
_CONVINCING_ROWS = 10  # a first column that counts so many rows is not the first digits of a number


@dataclass(frozen=True)
class Layout:
    file: Path
    reading: int
    """Which of the file's sheets or delimiters."""

    delimiter: str
    start: int
    """The row at which the data begin, counted from 0."""

    names: list[str]
    """Blank for a column that is left out."""

    def rows(self) -> Iterator[tuple[int, list[Any]]]:
        """Line numbers and cells, one row at a time, since a trace may have millions."""
        for reading, (_, read) in enumerate(_readings(self.file)):
            if reading == self.reading:
                rest = islice(enumerate(read(), 1), self.start, None)
                yield from data_rows(self.file, self.names, rest, self.delimiter)

    def head(self) -> Sheet:
        first = dict(islice(self.rows(), HEADER_WITHIN))
        if not first:
            raise InputError(f"{self.file.name} has no rows below its header")
        return Sheet(self.file, [name for name in self.names if name], [*first], [*first.values()], self.delimiter)


def layout_with(file: Path, required: Sequence[str]) -> Layout | None:
    """Below the first row that names all these columns."""
    wanted = set(map(fold, required))
    for reading, (delimiter, read) in enumerate(_readings(file)):
        for row, cells in _head(read()).items():
            names = [str(cell).lstrip("# ") for cell in cells]
            if wanted <= set(map(fold, names)):
                return Layout(file, reading, delimiter, row + 1, names)
    return None


def guess_layout(file: Path) -> Layout:
    """A workbook's first sheet with numbers, or text split by the delimiter that suits it best."""
    found = []
    for reading, (delimiter, read) in enumerate(_readings(file)):
        head = _head(read())
        if start_and_names := _start_and_names(file, head, delimiter):
            found.append(Layout(file, reading, delimiter, *start_and_names))
            if is_workbook(file):
                break
    if not found:
        raise InputError(f"{file.name} has no numbers in its first {HEADER_WITHIN} lines")
    return max(found, key=_preference)


def starts_as_number(cell: Any) -> bool:
    """Also a mistyped one, such as 1.5x, but not a title such as 1000 runs."""
    number, _ = split_unit(cell)
    return is_number(number) or bool(re.fullmatch(r"[+-]?[\d.]+\S?[\d. ]*", str(number)))


def counts_rows(cells: Sequence[Any]) -> bool:
    numbers = [as_number(cell, ".") for cell in cells]
    return len(cells) > 2 and numbers[0] in (0, 1) and numbers == [(numbers[0] or 0) + n for n in range(len(cells))]


def _readings(file: Path) -> Iterator[Reading]:
    yield from readings(file)
    if not is_workbook(file):
        yield _SPACES, partial(_spaced_rows, file)


def _spaced_rows(file: Path) -> Iterator[list[str]]:
    """A unit stays with its number or name, and a comment's mark with its first word."""
    with open_text(file) as text:
        for line in text:
            cells: list[str] = []
            for word in line.split():
                if cells and _continues(cells[-1], word):
                    cells[-1] += f" {word}"
                else:
                    cells.append(word)
            yield cells


def _continues(cell: str, word: str) -> bool:
    if unit_named(word.strip("()[]")):
        return cell[-1].isdigit() or word[0] in "(["
    return cell == "#"


def _preference(layout: Layout) -> tuple[int, int]:
    """A comma or a space may be part of a number, so any other delimiter that splits the rows wins."""
    if len(layout.names) == 1:
        return 0, 1
    return {",": 1, _SPACES: 2}.get(layout.delimiter, 3), len(layout.names)


def _head(rows: Iterable[Sequence[Any]]) -> _Rows:
    """The first rows, without the blank ones."""
    cleaned = ([clean(cell) for cell in row] for row in islice(rows, HEADER_WITHIN))
    return {row: cells for row, cells in enumerate(cleaned) if any(cell != "" for cell in cells)}


def _start_and_names(file: Path, head: _Rows, delimiter: str) -> tuple[int, list[str]] | None:
    """None if this reading of the file does not suit.

    The data begin at the first row with a number, and the row above names the columns if it is as long.
    """
    rows = {row: cells for row, cells in head.items() if not str(cells[0]).startswith("#") and cells != _PANDAS_HEADER}
    starts = [row for row, cells in rows.items() if any(map(starts_as_number, cells))]
    if delimiter == _SPACES:  # split into words, a title such as "Board 2" has a number too
        starts = [row for row in starts if starts_as_number(rows[row][0])] or starts
    if not starts:
        return None
    start = starts[0]
    for row in reversed([row for row in head if row < start]):
        if not any(_FAILED_SAMPLE.fullmatch(str(cell)) for cell in head[row]):
            break
        start = row  # it is no header, and must not be lost as one
        rows[row] = head[row]
    data = [cells for row, cells in rows.items() if row >= start]
    width = max(place + 1 for cells in data for place, cell in enumerate(cells) if cell != "")
    earlier = [cells for row, cells in head.items() if row < start]
    above = [str(cell).lstrip("# ") for cell in earlier[-1]] if earlier else []
    named = len(above) >= width and all(above[1:width])  # pandas leaves its index without a name
    if delimiter == _SPACES:
        named = len(above) == width
        if not _spaced_columns(data, width):
            return None
    several_names = named and width > 1
    if delimiter == "," and not several_names:
        one_name = len(above) == 1 and len(above[0].split()) < 3  # more words make a title
        if _decimal_commas(file, data, one_name):
            return None
    return start, distinct(above[:width] if named else [""] * width)


def _spaced_columns(data: list[list[str]], width: int) -> bool:
    """Whether spaces separate columns, rather than thousands as in 1 106, or words within another delimiter's cells."""
    if width == 1 or any(len(cells) != width for cells in data):
        return False
    words = [cell for cells in data for cell in cells]
    all_numbers = all(is_number(split_unit(word)[0]) and not word.endswith(",") for word in words)
    if not all_numbers and any(re.search(r"[,;|]", word) for word in words):
        return False
    single_numbers = sum(is_number(split_unit(" ".join(cells))[0]) for cells in data)
    return 2 * single_numbers < len(data) or _numbered(data)


def _decimal_commas(file: Path, data: list[list[Any]], headed: bool) -> bool:
    """Whether lines such as 12,5 are one number each. A header of one name, a whole number or a 12,05 says so."""
    numbers = [[*cells[:-1], split_unit(cells[-1])[0]] for cells in data]
    if not all(len(cells) <= 2 and all(cell.isdecimal() for cell in cells) for cells in numbers):
        return False
    if headed or any(len(cells) == 1 or re.match(r"0\d", cells[1]) for cells in numbers):
        return True
    if _numbered(data):
        return False
    raise InputError(f"{file.name}: {','.join(data[0])!r} may be one number or two; add a header line")


def _numbered(data: list[list[Any]]) -> bool:
    return len(data) >= _CONVINCING_ROWS and counts_rows([cells[0] for cells in data])
